//! Compares what two executions asked for, and the past of their tables, down to the operation that differs.

use std::collections::BTreeMap;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use foldhash::{HashMap, HashSet};
use serde_json::{Value as Json, json};

use super::{Rehearsal, placed, tables_of};
use crate::embed::Supplied;
use crate::error::{Error, ErrorKind, Origin, Result};
use crate::market::Scramble;
use crate::script::{Question, Subject};
use crate::store::Key;
use crate::study::{Arm, Study};
use crate::table::column::{self, show_instant};
use crate::table::{DATE, Grid, KNOWN_AT, Plan, SYMBOL, Value, series};

/// The leaks that show when the data after `cutoff` is that of `other`, and the first table that fails there.
pub(super) fn compare(truth: &Rehearsal, other: &Rehearsal, cutoff: i64) -> Result<(Vec<Error>, Option<Error>)> {
    let mut comparer = Comparer { truth, other, cutoff, culprits: HashMap::default(), failure: None };
    let mut leaks = Vec::new();
    for (question, changed) in truth.trace.questions.iter().zip(&other.trace.questions) {
        let found = comparer.question(question, changed)?;
        leaks.extend(found.into_iter().map(|leak| placed(leak, None, question)));
    }
    let (asked, changed) = (&truth.trace.questions, &other.trace.questions);
    if other.ending.is_ok() && asked.len() != changed.len() {
        let extra = asked.get(changed.len()).or(changed.get(asked.len()));
        leaks.push(comparer.steered("whether this runs at all", extra.and_then(|question| question.origin.as_ref())));
    }
    Ok((leaks, comparer.failure))
}

struct Comparer<'a> {
    truth: &'a Rehearsal,
    other: &'a Rehearsal,
    cutoff: i64,
    culprits: HashMap<(Key, Key), Option<Error>>,
    failure: Option<Error>,
}

impl Comparer<'_> {
    fn question(&mut self, question: &Question, changed: &Question) -> Result<Vec<Error>> {
        match (&question.subject, &changed.subject) {
            (Subject::Study(study, arms), Subject::Study(other_study, other_arms)) => {
                self.study((study, arms), (other_study, other_arms))
            }
            (Subject::Scores { tool, scores, prices }, Subject::Scores { tool: other, scores: a, prices: b }) => {
                let options = (format!("{tool:?}") != format!("{other:?}")).then(|| self.steered("an option", None));
                // A universe may be formed on the days before its first score.
                let first = column::known_at(&self.truth.evaluator.evaluate(scores)?.table)?.into_iter().min();
                let universe =
                    if first.is_some_and(|first| first <= self.cutoff) { self.culprit(prices, b)? } else { None };
                Ok([self.culprit(scores, a)?, universe, options].into_iter().flatten().collect())
            }
            _ => Ok(vec![self.steered("whether this runs at all", None)]),
        }
    }

    fn study(&mut self, (study, arms): (&Study, &[Arm]), (other, other_arms): (&Study, &[Arm])) -> Result<Vec<Error>> {
        // The order of levels changes no result.
        let by_levels = |arms: &'_ [Arm]| -> BTreeMap<String, Arm> {
            arms.iter().map(|arm| (json!(arm.levels).to_string(), arm.clone())).collect()
        };
        let (arms, other_arms) = (by_levels(arms), by_levels(other_arms));
        if !arms.keys().eq(other_arms.keys()) {
            let mut factors = study.factors.iter().zip(&other.factors);
            let factor =
                factors.find(|(a, b)| a.levels != b.levels).map(|(a, _)| format!("the choice of `{}`", a.name));
            return Ok(vec![self.steered(&factor.unwrap_or("the choice of arms".to_owned()), None)]);
        }
        let mut leaks = Vec::new();
        if format!("{:?}", study.tools) != format!("{:?}", other.tools) {
            leaks.push(self.steered("an option of the backtest or the factor test", None));
        }
        for (arm, changed) in arms.values().zip(other_arms.values()) {
            for (table, changed) in tables_of(arm).into_iter().zip(tables_of(changed)) {
                leaks.extend(self.culprit(table, changed)?);
            }
            let describe = |arm: &Arm| without_ids(json!([arm.fit.samples().describe(), arm.fit.model().describe()]));
            if describe(arm) != describe(changed) {
                let origin = arm.fit.samples().origin();
                leaks.push(self.steered("an input, the target, the split or the model of this trial", origin));
            }
        }
        Ok(leaks)
    }

    /// If the past of two tables differs, the leak at the first operation whose inputs agree.
    fn culprit(&mut self, plan: &Plan, changed: &Plan) -> Result<Option<Error>> {
        if let Some(known) = self.culprits.get(&(plan.id(), changed.id())) {
            return Ok(known.clone());
        }
        let loaded = |plan: &Plan| plan.is::<Scramble>().then(|| plan.inputs()[0].id());
        let difference = match self.other.evaluator.evaluate(changed) {
            _ if loaded(plan).is_some_and(|table| loaded(changed) == Some(table)) => None,
            Ok(computed) => difference(&self.truth.evaluator.evaluate(plan)?.table, &computed.table, self.cutoff)?,
            Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
            // Scrambling can empty a selection, and a table of predictions may have no rows here. Its plan can still tell.
            Err(error) => {
                self.failure = self.failure.take().or((error.kind() != ErrorKind::Untrained).then_some(error));
                let first = column::known_at(&self.truth.evaluator.evaluate(plan)?.table)?.into_iter().min();
                let step = |plan: &Plan| plan.operation().map(|step| (step.name, without_ids(step.options.clone())));
                let mut steps = plan.nodes().into_iter().zip(changed.nodes()).filter(|(own, _)| !own.is::<Scramble>());
                let steered = steps
                    .find(|(own, other)| step(own) != step(other))
                    .filter(|_| first.is_some_and(|first| first <= self.cutoff));
                return Ok(steered.map(|(own, _)| self.steered("the arguments of this call", own.origin())));
            }
        };
        let mut leak = None;
        if let Some((subject, example)) = difference {
            let [step, other_step] =
                [plan, changed].map(|plan| plan.operation().map(|step| (step.name, without_ids(step.options.clone()))));
            let same_kind = step.as_ref().map(|step| step.0) == other_step.as_ref().map(|step| step.0);
            for (input, other) in plan.inputs().iter().zip(changed.inputs()).filter(|_| same_kind) {
                leak = if leak.is_none() { self.culprit(input, other)? } else { leak };
            }
            let hint = match &step {
                Some((name, _)) if step == other_step => {
                    format!("`{}` lets later rows reach earlier ones", Supplied::function_of(plan).unwrap_or(name))
                }
                _ => self.readings(),
            };
            let message = format!(
                "look-ahead in {subject}, which changes with data after {}: {example}",
                show_instant(self.cutoff)
            );
            leak = Some(leak.unwrap_or_else(|| Error::script(message).hint(hint)).at(plan.origin()));
        }
        self.culprits.insert((plan.id(), changed.id()), leak.clone());
        Ok(leak)
    }

    /// A leak through the script's own variables.
    fn steered(&self, subject: &str, origin: Option<&Origin>) -> Error {
        let message = format!("look-ahead in {subject}, which changes with data after {}", show_instant(self.cutoff));
        Error::script(message).hint(self.readings()).at(origin)
    }

    fn readings(&self) -> String {
        let places = changed_readings(self.truth, self.other).map(|(place, _)| place).collect::<Vec<_>>();
        match places.is_empty() {
            true => "a value that the script computed from later rows reaches it".to_owned(),
            false => format!("the script takes values from later rows at {}", places.join(", ")),
        }
    }
}

/// The lines that took other values out of tables, each with how many questions came before it.
pub(super) fn changed_readings<'a>(
    truth: &'a Rehearsal,
    other: &'a Rehearsal,
) -> impl Iterator<Item = (String, usize)> {
    let changed = truth
        .trace
        .readings
        .iter()
        .filter(|(place, read)| other.trace.readings.get(place).is_some_and(|other| other != *read));
    changed.map(|((file, line), (_, questions))| (format!("{file}:{line}"), *questions))
}

/// A description without the ids of its tables, which differ with the data.
fn without_ids(description: Json) -> Json {
    match description {
        Json::String(text) if Key::parse(&text).is_some() => Json::Null,
        Json::Array(items) => items.into_iter().map(without_ids).collect(),
        Json::Object(map) => Json::Object(map.into_iter().map(|(key, item)| (key, without_ids(item))).collect()),
        other => other,
    }
}

/// What differs among the rows known by `cutoff`, and an example.
fn difference(table: &RecordBatch, changed: &RecordBatch, cutoff: i64) -> Result<Option<(String, String)>> {
    if table.schema_ref().fields() != changed.schema_ref().fields() {
        return Ok(Some(("the choice of columns".to_owned(), "they differ".to_owned())));
    }
    let keys: Vec<&str> = [SYMBOL, DATE].into_iter().filter(|key| column::has(table.schema_ref(), key)).collect();
    let [is_past, mut is_also_past] = [column::known_at(table)?, column::known_at(changed)?]
        .map(|times| times.into_iter().map(|time| time <= cutoff).collect::<Vec<bool>>());
    let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count();
    if count(&is_also_past) > count(&is_past) && keys.contains(&DATE) {
        // A row that waits for a later match is known sooner where scrambling removed the match.
        let encoded = series::encode_keys([table, changed], &keys)?;
        let (own, others) = (&encoded[0], &encoded[1]);
        let waiting: HashSet<_> = own.iter().zip(&is_past).filter(|(_, past)| !**past).map(|(key, _)| key).collect();
        others.iter().zip(&mut is_also_past).for_each(|(key, past)| *past &= !waiting.contains(&key));
    }
    let past = filter_record_batch(table, &BooleanArray::from(is_past))?;
    let also_past = filter_record_batch(changed, &BooleanArray::from(is_also_past))?;

    let cell = |table: &RecordBatch, name: &str, row: usize| -> Result<String> {
        let cell = Grid::cells(&column::array(table, name)?.slice(row, 1))?.swap_remove(0);
        Ok(if cell == Value::Missing { "missing".to_owned() } else { format!("{:.60}", cell.to_string()) })
    };
    let place = |table, row| {
        Ok::<_, Error>(keys.iter().map(|key| cell(table, key, row)).collect::<Result<Vec<_>>>()?.join(" on "))
    };
    let first_change = |name: &str| first_unequal(past.column_by_name(name)?, also_past.column_by_name(name)?);
    if let Some((row, key)) = keys.iter().chain([&KNOWN_AT]).filter_map(|key| Some((first_change(key)?, key))).min() {
        let example = match (row < past.num_rows(), row < also_past.num_rows()) {
            (true, true) => {
                format!("the row of {} gives way to that of {}", place(&past, row)?, place(&also_past, row)?)
            }
            (true, false) => format!("the row of {} goes", place(&past, row)?),
            _ => format!("a row of {} appears", place(&also_past, row)?),
        };
        let key = if keys.contains(&SYMBOL) { SYMBOL } else { key };
        return Ok(Some((format!("the choice of rows (column `{key}`)"), example)));
    }
    // A trial's id hashes all of its data.
    for name in table.schema_ref().fields().iter().map(|field| field.name()).filter(|name| !name.ends_with("trial")) {
        if let Some(row) = first_change(name) {
            let (was, is) = (cell(&past, name, row)?, cell(&also_past, name, row)?);
            let whose = if keys.is_empty() { format!("row {}", row + 1) } else { place(&past, row)? };
            return Ok(Some((format!("column `{name}`"), format!("for {whose} it goes from {was} to {is}"))));
        }
    }
    Ok(None)
}

/// The first row in which two arrays differ, or at which one ends before the other.
fn first_unequal(left: &dyn Array, right: &dyn Array) -> Option<usize> {
    let agree = |rows: usize| left.slice(0, rows).to_data() == right.slice(0, rows).to_data();
    let (mut equal, mut unequal) = (0, left.len().min(right.len()));
    if agree(unequal) {
        return (left.len() != right.len()).then_some(unequal);
    }
    while equal + 1 < unequal {
        let middle = equal.midpoint(unequal);
        if agree(middle) { equal = middle } else { unequal = middle }
    }
    Some(equal)
}
