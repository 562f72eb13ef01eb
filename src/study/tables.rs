//! A study's results as tables: the files of the public contract, and what a script can build on.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema};

use super::{Outline, Results, Row, Status, Trained};
use crate::error::Result;
use crate::eval::{Kind, Metric, Predictions, Values};
use crate::screening::Suspect;
use crate::store::Key;
use crate::table::column::{self, Type, from_dates, from_instants, from_numbers, from_texts};
use crate::table::{DATE, Grid, KNOWN_AT, Plan, SYMBOL, Source, Value, files};

/// Which of a trial's predictions.
type Part = fn(&Trained) -> &Predictions;

impl Results {
    /// `results.csv`: a row for each trial, then for each arm, fold and baseline.
    pub fn results_grid(&self) -> Grid {
        let (factors, metrics) = (&self.study.factors, Metric::all(self.kind));
        let names = ["trial", "baseline"].into_iter().chain(factors.iter().map(|factor| factor.name.as_str()));
        let names = names.chain(["seed", "fold", "status"]).chain(metrics.iter().map(|metric| metric.name()));
        let mut grid = Grid::new(names.chain([format!("validation_{}", self.metric.name()).as_str(), "cause"]));
        let line = |names: [Value; 2], row: &Row, seed: Value, status: &str, figures: &[f64], tail: [Value; 2]| {
            let figures = (0..metrics.len()).map(|at| figures.get(at).map_or(Value::Missing, |&figure| figure.into()));
            let keys =
                names.into_iter().chain(row.levels.iter().cloned()).chain([seed, row.fold.into(), status.into()]);
            keys.chain(figures).chain(tail).collect()
        };
        for row in &self.rows {
            let (status, figures, cause) = match &row.status {
                Status::Done { metrics, .. } => ("ok", &metrics[..], Value::Missing),
                Status::NotChosen(_) => ("not_chosen", &[][..], Value::Missing),
                Status::Failed(cause) => ("failed", &[][..], cause.as_str().into()),
                Status::Skipped(cause) => ("skipped", &[][..], cause.as_str().into()),
            };
            let validation = row.trained().map_or(f64::NAN, |trained| self.metric.of(&trained.validation));
            let seed = (row.seed as usize).into();
            grid.rows.push(line(
                [row.name().into(), Value::Missing],
                row,
                seed,
                status,
                figures,
                [validation.into(), cause],
            ));
        }
        for row in self.one_seed_each() {
            let Status::Done { baselines, .. } = &row.status else { continue };
            for (name, figures) in baselines {
                grid.rows.push(line(
                    [Value::Missing, (*name).into()],
                    row,
                    Value::Missing,
                    "ok",
                    figures,
                    [Value::Missing, Value::Missing],
                ));
            }
        }
        if self.is_simulated() {
            grid.header.push("simulated".to_owned());
            grid.rows.iter_mut().for_each(|row| row.push(Value::Flag(true)));
        }
        grid
    }

    /// For each arm and fold, the first seed that counts. All seeds have the same samples.
    pub fn one_seed_each(&self) -> impl Iterator<Item = &Row> {
        self.rows.chunks(self.study.seeds).filter_map(|seeds| seeds.iter().find(|row| row.done().is_some()))
    }

    /// `comparisons.csv`.
    pub fn comparisons_grid(&self) -> Grid {
        let mut grid = Grid::new([
            "factor",
            "level",
            "reference",
            "within",
            "metric",
            "difference",
            "low",
            "high",
            "p_adjusted",
            "detectable",
            "verdict",
            "information",
            "information_p_adjusted",
            "family",
            "recommended_seeds",
            "reason",
            "suspect",
        ]);
        for verdict in &self.verdicts {
            let found = &verdict.judgement;
            let mut row = vec![verdict.factor.as_str().into(), verdict.level.clone(), verdict.reference.clone()];
            row.extend([verdict.within.as_str(), verdict.metric.name()].map(Value::from));
            row.extend([found.difference, found.low, found.high, found.p_adjusted].map(Value::from));
            row.extend([
                verdict.sensitivity.detectable.into(),
                verdict.label().into(),
                verdict.information.verdict.information_label().into(),
                verdict.information.p_adjusted.into(),
                verdict.get_family_name().into(),
                verdict.sensitivity.recommended_seeds.map_or(Value::Missing, Value::from),
                verdict.get_reason().map_or(Value::Missing, Value::from),
                self.get_suspects(verdict).map(Suspect::describe_location).collect::<Vec<_>>().join("; ").into(),
            ]);
            grid.rows.push(row);
        }
        grid
    }

    /// `predictions.parquet`: the test predictions of each distinct trial that counts.
    pub fn predictions_table(&self) -> Result<RecordBatch> {
        let mut seen = foldhash::HashSet::default();
        let rows: Vec<&Row> = self.rows.iter().filter(|row| row.done().is_some() && seen.insert(row.id)).collect();
        Ok(RecordBatch::try_from_iter_with_nullable(
            self.prediction_columns(&rows, |trained| &trained.test)?
                .into_iter()
                .map(|(name, array)| (name, array, true)),
        )?)
    }

    /// The table `name` for a script: `results`, `comparisons`, `predictions` or `outcomes`.
    ///
    /// Predictions are known when they were made, lack `actual`, and include those that never got an outcome.
    /// Outcomes have it, and are known only when it was.
    /// The other two are known when the last outcome was.
    pub fn plan(&self, name: &str) -> Result<Plan> {
        let rows: Vec<&Row> = self.rows.iter().filter(|row| row.done().is_some()).collect();
        let times = |of: fn(&Trained) -> &Vec<i64>| rows.iter().filter_map(|row| row.done()).flat_map(of).copied();
        let table = if let "predictions" | "outcomes" = name {
            let part: Part = if name == "outcomes" { |trained| &trained.test } else { |trained| &trained.forecasts };
            let mut columns = self.prediction_columns(&rows, part)?;
            columns.retain(|(column, _)| name == "outcomes" || column != "actual");
            for (at, factor) in self.study.factors.iter().enumerate().filter(|(_, factor)| factor.name != SYMBOL) {
                columns.push((factor.name.clone(), per_prediction(&rows, part, |row| row.levels[at].clone())?));
            }
            columns.push(("seed".to_owned(), per_prediction(&rows, part, |row| (row.seed as usize).into())?));
            columns.push(("fold".to_owned(), per_prediction(&rows, part, |row| row.fold.into())?));
            let known_at = if name == "outcomes" {
                times(|trained| &trained.resolved_at)
            } else {
                times(|trained| &trained.decided_at)
            };
            RecordBatch::try_from_iter(columns.into_iter().chain([(KNOWN_AT.to_owned(), from_instants(known_at))]))?
        } else {
            let grid = if name == "results" { self.results_grid() } else { self.comparisons_grid() };
            let last = times(|trained| &trained.resolved_at).max().unwrap_or(column::ALWAYS);
            grid.to_table(last)?
        };
        let mut source = Source::table(name, &table)?;
        source.notes = self.notes().into_iter().cloned().collect();
        Ok(Plan::read(source))
    }

    fn prediction_columns(&self, rows: &[&Row], part: Part) -> Result<Vec<(String, ArrayRef)>> {
        let tests = || rows.iter().filter_map(|row| row.done()).map(part);
        let mut columns = vec![
            ("trial".to_owned(), per_prediction(rows, part, |row| row.name().into())?),
            (SYMBOL.to_owned(), from_texts(tests().flat_map(|test| &test.symbols))),
            (DATE.to_owned(), from_dates(tests().flat_map(|test| &test.dates).copied().collect::<Vec<_>>())),
        ];
        let (mut numbers, mut classes): ([Vec<f64>; 2], [Vec<&str>; 2]) = Default::default();
        let mut chances: Vec<(String, Vec<f64>)> = Vec::new();
        for test in tests() {
            match &test.values {
                Values::Prices { actual, predicted, .. } | Values::Returns { actual, predicted } => {
                    numbers[0].extend(actual);
                    numbers[1].extend(predicted);
                }
                Values::Classes { names, actual, probabilities } => {
                    chances.extend(names[chances.len()..].iter().map(|name| (format!("p_{name}"), Vec::new())));
                    for (&actual, row) in actual.iter().zip(probabilities.chunks(names.len())) {
                        classes[0].push(&names[actual as usize]);
                        classes[1].push(&names[Values::most_probable(row)]);
                        chances.iter_mut().zip(row).for_each(|((_, column), chance)| column.push(*chance));
                    }
                }
            }
        }
        let arrays = if self.kind == Kind::Classes { classes.map(from_texts) } else { numbers.map(from_numbers) };
        columns.extend(["actual", "predicted"].map(String::from).into_iter().zip(arrays));
        columns.extend(chances.into_iter().map(|(name, values)| (name, from_numbers(values))));
        Ok(columns)
    }
}

/// A value of each trial, repeated for each of its predictions.
fn per_prediction(rows: &[&Row], part: Part, value: impl Fn(&Row) -> Value) -> Result<ArrayRef> {
    let values: Vec<Value> = rows.iter().map(|row| value(row)).collect();
    let repeats =
        |(at, row): (u32, &&Row)| std::iter::repeat_n(at, row.done().map_or(0, |trained| part(trained).dates.len()));
    let positions = UInt32Array::from_iter_values((0..).zip(rows).flat_map(repeats));
    Ok(take(&Grid::array(values.iter()), &(Arc::new(positions) as ArrayRef), None)?)
}

impl Outline {
    /// A table with the columns of [`Results::plan`]'s `predictions` or `outcomes`, whose rows cannot be had.
    pub(crate) fn promised(&self, name: &str) -> Plan {
        let fit = &self.arms[0].fit;
        let value = if fit.kind() == Kind::Classes { Type::Text } else { Type::Number };
        let mut fields = vec![Type::Text.field("trial"), Type::Text.field(SYMBOL), Type::Date.field(DATE)];
        fields.extend((name == "outcomes").then(|| value.field("actual")));
        fields.push(value.field("predicted"));
        fields.extend(fit.class_names().iter().map(|class| Type::Number.field(&format!("p_{class}"))));
        for factor in self.study.factors.iter().filter(|factor| factor.name != SYMBOL) {
            fields.push(Field::new(&factor.name, Grid::array(factor.levels.iter()).data_type().clone(), true));
        }
        fields.extend(["seed", "fold"].map(|name| Field::new(name, DataType::Int64, true)));
        fields.push(Type::Instant.field(KNOWN_AT));
        let (contents, error) = (Key::of_json(&(&self.study.title, self.trials)), self.untrained());
        let (schema, load) = (files::plain_schema(&Schema::new(fields.clone())), Arc::new(move || Err(error.clone())));
        let schema = schema.unwrap_or_else(|_| Arc::new(Schema::new(fields)));
        Plan::read(Source { name: name.to_owned(), contents, schema, notes: Vec::new(), load })
    }
}
