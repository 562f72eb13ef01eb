//! A study's results condensed into small tables, for the terminal and the page alike.

use std::collections::BTreeSet;

use crate::eval::{Kind, Metric};
use crate::study::{Results, Row, Status};
use crate::table::expr::Statistic;
use crate::table::{Grid, Note, SYMBOL, Value};

/// A number to four significant digits.
pub(super) fn rounded(number: f64) -> String {
    match number.abs() {
        size if !size.is_finite() => "n/a".to_owned(),
        0.0 => "0".to_owned(),
        size if !(1e-5..1e9).contains(&size) => format!("{number:.2e}"),
        size => format!("{number:.*}", (3 - size.log10().floor() as i32).max(0) as usize),
    }
}

/// A cell as people read it.
pub(super) fn shown(cell: &Value) -> String {
    if let Value::Number(number) = cell { rounded(*number) } else { cell.to_string() }
}

/// Items gathered by key, in order of first appearance.
pub(super) fn gather<K: std::hash::Hash + Eq + Clone, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let (mut positions, mut groups) = (foldhash::HashMap::default(), Vec::<(K, Vec<T>)>::new());
    for (key, item) in items {
        let at = *positions.entry(key.clone()).or_insert(groups.len());
        if at == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[at].1.push(item);
    }
    groups
}

/// The factors that a table of arms has columns for.
pub(super) struct Layout<'a> {
    results: &'a Results,
    positions: Vec<usize>,
}

impl<'a> Layout<'a> {
    /// Every factor that has several levels to tell apart.
    pub fn detailed(results: &'a Results) -> Self {
        let factors = results.study.factors.iter().enumerate();
        Self {
            results,
            positions: factors
                .filter(|(_, factor)| factor.levels.len() > 1 && !factor.chosen)
                .map(|(at, _)| at)
                .collect(),
        }
    }

    /// The same with stocks pooled, unless they are all that varies.
    pub fn pooled(results: &'a Results) -> Self {
        let mut layout = Self::detailed(results);
        if layout.positions.len() > 1 {
            layout.positions.retain(|&at| results.study.factors[at].name != SYMBOL);
        }
        layout
    }

    pub fn names(&self) -> Vec<String> {
        let names = self.positions.iter().map(|&at| self.results.study.factors[at].name.clone());
        if self.positions.is_empty() { vec!["arm".to_owned()] } else { names.collect() }
    }

    pub fn levels(&self, row: &Row) -> Vec<String> {
        if self.positions.is_empty() {
            vec!["model".to_owned()]
        } else {
            row.levels_where(|at| self.positions.contains(&at))
        }
    }

    /// The rows that are chosen or failed, by arm.
    pub fn arms(&self) -> Vec<(Vec<String>, Vec<&'a Row>)> {
        let rows =
            self.results.rows.iter().filter(|row| !matches!(row.status, Status::NotChosen(_) | Status::Skipped(_)));
        gather(rows.map(|row| (self.levels(row), row)))
    }

    /// Each arm's mean figures, with the spread of the main one over seeds, then the baselines'.
    pub fn table(&self) -> Grid {
        let (results, all) = (self.results, Metric::all(self.results.kind));
        let main = all.iter().position(|metric| metric.name() == results.metric.name()).unwrap_or(0);
        let others: Vec<usize> = (0..all.len()).filter(|&at| at != main && all[at].name() != "mae").collect();
        let with_ratio = results.kind == Kind::Prices && results.metric.lower_is_better();
        let mut header = self.names();
        header.extend(["trials", all[main].name(), "seed sd"].map(String::from));
        header.extend(with_ratio.then(|| "median / no_change".to_owned()));
        let mut grid = Grid::new(header.into_iter().chain(others.iter().map(|&at| all[at].name().to_owned())));
        let mut add = |names: Vec<String>, count: Value, figures: &[&[f64]], spread: f64, ratio: f64| {
            let mean = |at: usize| Value::from(Statistic::Mean.of(figures.iter().map(|figures| figures[at])));
            let row = names.into_iter().map(Value::from).chain([count, mean(main), spread.into()]);
            grid.rows
                .push(row.chain(with_ratio.then_some(ratio.into())).chain(others.iter().map(|&at| mean(at))).collect());
        };
        for (levels, rows) in self.arms() {
            let done: Vec<_> =
                rows.iter().filter_map(|row| figures(row).map(|(own, baselines)| (row.seed, own, baselines))).collect();
            let by_seed = gather(done.iter().map(|(seed, own, _)| (*seed, own[main])));
            let spread = Statistic::Std.of(by_seed.into_iter().map(|(_, figures)| Statistic::Mean.of(figures)));
            let ratio = median(done.iter().map(|(_, own, baselines)| own[main] / baselines[0].1[main]).collect());
            let count = if done.len() == rows.len() {
                rows.len().into()
            } else {
                format!("{} of {}", done.len(), rows.len()).into()
            };
            add(levels, count, &done.iter().map(|(_, own, _)| *own).collect::<Vec<_>>(), spread, ratio);
        }
        let symbol = self.positions.iter().position(|&at| results.study.factors[at].name == SYMBOL);
        // Arms that predict other outcomes have other baselines, named after the first such arm.
        let mut targets: Vec<&Row> = Vec::new();
        for row in results.one_seed_each() {
            targets.extend(targets.iter().all(|first| !first.target.has_outcomes_of(&row.target)).then_some(row));
        }
        let baselines =
            results.one_seed_each().filter_map(|row| Some((row, figures(row)?.1))).flat_map(|(row, baselines)| {
                let stock = symbol.map(|at| self.levels(row).swap_remove(at));
                let first = targets.iter().find(|first| targets.len() > 1 && first.target.has_outcomes_of(&row.target));
                let of = first.map(|first| format!(", as for {}", arm_name(results, first))).unwrap_or_default();
                baselines
                    .iter()
                    .map(move |(name, figures)| ((stock.clone(), format!("{name}{of}")), figures.as_slice()))
            });
        for ((stock, name), figures) in gather(baselines) {
            let mut names = vec![String::new(); self.names().len()];
            names
                .iter_mut()
                .enumerate()
                .filter(|(at, _)| Some(*at) == symbol)
                .for_each(|(_, cell)| *cell = stock.clone().unwrap_or_default());
            let cell = &mut names[usize::from(symbol == Some(0) && self.positions.len() > 1)];
            *cell = format!("{cell} ({name})").trim().to_owned();
            add(names, Value::Missing, &figures, f64::NAN, f64::NAN);
        }
        if let Some(at) = symbol {
            let order: Vec<String> =
                results.study.factors[self.positions[at]].levels.iter().map(Value::to_string).collect();
            grid.rows.sort_by_cached_key(|row| {
                order.iter().position(|stock| row[at].to_string().split(" (").next() == Some(stock))
            });
        }
        grid
    }
}

type Baselines = [(&'static str, Vec<f64>)];

fn figures(row: &Row) -> Option<(&[f64], &Baselines)> {
    if let Status::Done { metrics, baselines, .. } = &row.status { Some((metrics, baselines)) } else { None }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.retain(|value| value.is_finite());
    values.sort_unstable_by(f64::total_cmp);
    if values.is_empty() { f64::NAN } else { values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]) }
}

/// Such as "symbol=BBCA scenario=UNI".
pub(super) fn arm_name(results: &Results, row: &Row) -> String {
    let varied = results.study.factors.iter().zip(&row.levels).filter(|(factor, _)| factor.levels.len() > 1);
    varied.map(|(factor, level)| format!("{}={level}", factor.name)).collect::<Vec<_>>().join(" ")
}

pub(super) fn failures(results: &Results) -> Grid {
    let mut grid = Grid::new(["failed arm", "trials", "cause"]);
    for ((arm, cause), trials) in gather(results.failures().map(|(row, cause)| ((arm_name(results, row), cause), ()))) {
        grid.rows.push(vec![arm.into(), trials.len().into(), cause.into()]);
    }
    grid
}

/// The level of each chosen factor that won, by arm and fold.
pub(super) fn choices(results: &Results) -> Grid {
    let (layout, factors) = (Layout::detailed(results), &results.study.factors);
    let chosen = factors.iter().filter(|factor| factor.chosen).map(|factor| factor.name.clone());
    let mut grid = Grid::new(layout.names().into_iter().chain(["fold".to_owned()]).chain(chosen));
    for row in results.one_seed_each().filter(|_| factors.iter().any(|factor| factor.chosen)) {
        let cells = layout
            .levels(row)
            .into_iter()
            .chain([row.fold.to_string()])
            .chain(row.levels_where(|at| factors[at].chosen));
        grid.rows.push(cells.map(Value::from).collect());
    }
    grid
}

/// Rows that the tables lost or repaired.
pub(super) fn noted_rows<'a>(notes: impl IntoIterator<Item = &'a Note>) -> Grid {
    let mut grid = Grid::new(["where", "rows", "what happened"]);
    for note in notes {
        if let Note::Count { table, reason, rows } = note {
            grid.rows.push(vec![table.as_str().into(), (*rows).into(), reason.as_str().into()]);
        }
    }
    grid
}

/// The [`noted_rows`], then the rows that each arm could not use as samples.
pub(super) fn dropped_rows(results: &Results) -> Grid {
    let mut grid = noted_rows(results.notes());
    let layout = Layout::pooled(results);
    let reasons = results.one_seed_each().filter_map(|row| Some((layout.levels(row).join(" "), row.done()?)));
    let reasons = reasons.flat_map(|(arm, trained)| {
        trained.record.dropped.iter().map(move |(reason, rows)| ((arm.clone(), reason), *rows))
    });
    let totals =
        gather(reasons).into_iter().map(|((arm, reason), rows)| ((reason, rows.into_iter().sum::<usize>()), arm));
    for ((reason, rows), arms) in gather(totals) {
        grid.rows.push(vec![
            format!("samples of {}", arms.join(", ")).into(),
            rows.into(),
            format!("dropped: {reason}").into(),
        ]);
    }
    grid
}

/// The dates of each fold's parts, once for all arms that share them.
pub(super) fn periods(results: &Results) -> Grid {
    let mut grid = Grid::new(["stocks", "fold", "part", "from", "until", "samples in a trial"]);
    let symbol = results.study.position(SYMBOL).ok();
    let parts = results.one_seed_each().filter_map(|row| Some((row, row.done()?))).flat_map(|(row, trained)| {
        let stock = symbol.map_or("all".to_owned(), |at| row.levels[at].to_string());
        trained
            .record
            .periods
            .iter()
            .map(move |part| ((row.fold, part.name.as_str(), part.from.0, part.until.0), (stock.clone(), part)))
    });
    for ((fold, name, ..), parts) in gather(parts) {
        let stocks: BTreeSet<&str> = parts.iter().map(|(stock, _)| stock.as_str()).collect();
        let stocks =
            if stocks.len() > 8 { format!("{} stocks", stocks.len()) } else { Vec::from_iter(stocks).join(", ") };
        let sizes: BTreeSet<usize> = parts.iter().map(|(_, part)| part.samples).collect();
        let sizes: Vec<String> =
            sizes.first().into_iter().chain(sizes.last().filter(|_| sizes.len() > 1)).map(usize::to_string).collect();
        let part = parts[0].1;
        grid.rows.push(vec![
            stocks.into(),
            fold.into(),
            name.into(),
            part.from.to_string().into(),
            part.until.to_string().into(),
            sizes.join(" to ").into(),
        ]);
    }
    grid
}

/// The columns that each arm's model saw in its last fold, and those that it did not.
pub(super) fn inputs(results: &Results) -> Grid {
    let mut grid = Grid::new(["arm", "input", "columns used", "left out"]);
    let last_fold = results.one_seed_each().map(|row| row.fold).max();
    for (row, trained) in
        results.one_seed_each().filter(|row| Some(row.fold) == last_fold).filter_map(|row| Some((row, row.done()?)))
    {
        for window in &trained.record.fitted.windows {
            let used: Vec<&str> = window.columns.iter().map(|(name, _)| name.as_str()).collect();
            let left_out = gather(window.dropped.iter().map(|(name, reason)| (reason, name.as_str())));
            let left_out: Vec<String> =
                left_out.into_iter().map(|(reason, names)| format!("{reason}: {}", names.join(", "))).collect();
            grid.rows.push(
                [arm_name(results, row), window.name.clone(), used.join(", "), left_out.join("; ")]
                    .map(Value::from)
                    .into(),
            );
        }
    }
    grid
}

/// Whether a column holds numbers, which line up on the right.
pub(super) fn is_numeric(grid: &Grid, column: usize) -> bool {
    grid.rows.iter().any(|row| row[column].number().is_some())
}
