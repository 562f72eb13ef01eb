//! Values that leave a table for the script, and whether a trial depends on the test period through them.
//!
//! Each value is read again from a table whose test period is scrambled. If one changes, the script is replayed with the
//! changed values and without training, to see whether it then asks another question.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Session, Subject};
use crate::error::{Error, ErrorKind, Origin, Result};
use crate::market::{LOADERS, Scramble};
use crate::screening::{Suspect, describe_origin};
use crate::store::Key;
use crate::table::{Grid, Plan, SYMBOL, Value, column, lock};

/// A run replays its script at most this often.
const MAX_REPLAYS: usize = 8;
/// A second scrambling is tried for a table with at most this many bytes in its sources.
const MAX_RETRY_BYTES: usize = 16 << 20;
/// A table with at most this many, such as a study's results, is scrambled until each of its values changes.
const MAX_SEARCH_BYTES: usize = 64 << 10;

/// What a script takes out of a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reader {
    RowCount,
    Values(String),
    Symbols,
}

/// The id of a table, and what is taken out of it.
pub(crate) type ReadingKey = (Key, Reader);
pub(crate) type ReadValues = BTreeMap<ReadingKey, Vec<Value>>;

/// A value that the user's own script has read.
#[derive(Clone)]
pub(crate) struct Reading {
    table: Plan,
    origin: Origin,
    values: Vec<Value>,
}

/// How a session replays a script.
pub(crate) struct Replay {
    pub values: ReadValues,
    /// It ends after this many questions.
    pub question_count: usize,
}

impl Reader {
    fn read(&self, table: &RecordBatch) -> Result<Vec<Value>> {
        match self {
            Self::RowCount => Ok(vec![table.num_rows().into()]),
            Self::Values(name) => Grid::cells(column::array(table, name)?),
            Self::Symbols => {
                let symbols: BTreeSet<&str> = column::texts(table, SYMBOL)?.iter().flatten().collect();
                Ok(symbols.into_iter().map(Value::from).collect())
            }
        }
    }

    fn get_column_name(&self) -> &str {
        match self {
            Self::RowCount => "rows",
            Self::Values(name) => name,
            Self::Symbols => SYMBOL,
        }
    }
}

impl Session {
    /// Takes values out of `table` for the script line `origin`. Fails if the table cannot be computed.
    pub(super) fn read_values(&self, table: &Plan, reader: Reader, origin: Option<&Origin>) -> Result<Vec<Value>> {
        let key = (table.id(), reader);
        if let Some(values) = self.replay.as_ref().and_then(|replay| replay.values.get(&key)) {
            return Ok(values.clone());
        }
        let values = key.1.read(&self.evaluator.evaluate(table)?.table)?;
        self.note_reading(origin, &values);
        // Computing a costly stage again is left to the audit.
        let is_costly = |node: &&Plan| node.operation().is_some_and(|step| step.instance.costly());
        if let Some(origin) =
            origin.filter(|origin| !origin.file.starts_with("std/") && !table.nodes().iter().any(is_costly))
        {
            let reading = || Reading { table: table.clone(), origin: origin.clone(), values: values.clone() };
            lock(&self.trace).table_readings.entry(key).or_insert_with(reading);
        }
        Ok(values)
    }

    /// A suspect if the script's latest question changes with values that it read from rows known after `cutoff`.
    pub(super) fn trace_readings(&self, cutoff: i64) -> Result<Option<Suspect>> {
        let (readings, question_count, fingerprint) = {
            let trace = lock(&self.trace);
            if trace.replay_count >= MAX_REPLAYS {
                return Ok(None);
            }
            (
                trace.table_readings.clone(),
                trace.questions.len(),
                trace.questions.last().map(|last| last.subject.compute_fingerprint()),
            )
        };
        let mut values = ReadValues::new();
        for (key, reading) in &readings {
            let cached = lock(&self.trace).scrambled_readings.get(&(key.clone(), cutoff)).cloned();
            let changed = cached.map_or_else(|| self.read_scrambled(reading, &key.1, cutoff), Ok)?;
            lock(&self.trace).scrambled_readings.insert((key.clone(), cutoff), changed.clone());
            values.extend(changed.map(|changed| (key.clone(), changed)));
        }
        let changed: Vec<(&Reader, &Origin)> = readings
            .iter()
            .filter(|(key, _)| values.contains_key(key))
            .map(|(key, reading)| (&key.1, &reading.origin))
            .collect();
        let Some(&(reader, origin)) = changed.iter().max_by_key(|(_, origin)| origin.line) else { return Ok(None) };

        lock(&self.trace).replay_count += 1;
        let replay = Arc::new(self.to_replay(Replay { values, question_count }));
        let ending = super::run(&replay);
        crate::cancel::check()?;
        let is_changed = match lock(&replay.trace).questions.get(question_count - 1) {
            Some(question) => Some(question.subject.compute_fingerprint()) != fingerprint,
            None => ending.is_ok(),
        };
        let (column, lines) =
            (reader.get_column_name(), BTreeSet::from_iter(changed.iter().map(|(_, origin)| describe_origin(origin))));
        let error = Error::script(format!(
            "look-ahead through `{column}`: values read at {} depend on the test period, and change what is tested",
            Vec::from_iter(lines).join(", ")
        ));
        let first_day = column::Day(cutoff.div_euclid(column::DAY) as i32);
        let error =
            error.hint(format!("read them from dates before {first_day}, with between((), until)")).at(Some(origin));
        Ok(is_changed.then(|| Suspect { column: column.to_owned(), error, arms: Vec::new() }))
    }

    /// The values of `reading` with another future after `cutoff`, if they differ.
    fn read_scrambled(&self, reading: &Reading, reader: &Reader, cutoff: i64) -> Result<Option<Vec<Value>>> {
        // Dates count as scheduled, so only a count or a list of stocks is tested against delistings.
        let delist = *reader == Reader::RowCount || reader.get_column_name() == SYMBOL;
        let loaded = reading.table.nodes().into_iter().filter(|node| node.inputs().is_empty());
        let byte_count =
            loaded.map(|node| Ok(column::bytes(&self.evaluator.evaluate(node)?.table))).sum::<Result<usize>>()?;
        let (is_searched, mut most_changed) = (byte_count <= MAX_SEARCH_BYTES, (0, None));
        let attempt_count = if is_searched { 16 } else { 1 + 2 * i64::from(byte_count <= MAX_RETRY_BYTES) };
        for attempt in 0..attempt_count {
            let scramble = Scramble { cutoff: cutoff + attempt, delist, bars: false };
            let table = scramble_sources(&reading.table, scramble, &mut BTreeMap::new());
            match table.and_then(|table| reader.read(&self.evaluator.evaluate(&table)?.table)) {
                Ok(values) if values != reading.values => {
                    let change_count = values.iter().zip(&reading.values).filter(|(new, old)| new != old).count();
                    if !is_searched || values.len() != reading.values.len() || change_count == values.len() {
                        return Ok(Some(values));
                    }
                    if change_count > most_changed.0 {
                        most_changed = (change_count, Some(values));
                    }
                }
                Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Storage) => return Err(error),
                // Scrambling can empty a selection, which says nothing.
                _ => {}
            }
        }
        Ok(most_changed.1)
    }
}

/// `plan` over tables that are scrambled as they are loaded.
fn scramble_sources(plan: &Plan, scramble: Scramble, rebuilt: &mut BTreeMap<Key, Plan>) -> Result<Plan> {
    if let Some(known) = rebuilt.get(&plan.id()) {
        return Ok(known.clone());
    }
    let scrambled = match plan.operation().filter(|step| !LOADERS.contains(&step.name) && !plan.inputs().is_empty()) {
        Some(step) => {
            let inputs =
                plan.inputs().iter().map(|input| scramble_sources(input, scramble, rebuilt)).collect::<Result<_>>()?;
            Plan::apply(step.clone(), inputs, None)?
        }
        None => Plan::of(Scramble { bars: crate::market::bars_behind(plan).is_some(), ..scramble }, &[plan])?,
    };
    rebuilt.insert(plan.id(), scrambled.clone());
    Ok(scrambled)
}

impl Subject {
    /// A hash of all that is trained and tested.
    fn compute_fingerprint(&self) -> Key {
        match self {
            Self::Study(study, arms) => {
                let fits: BTreeSet<Key> = arms.iter().map(|arm| arm.fit.id()).collect();
                Key::of_json(&(fits, format!("{:?}", study.tools)))
            }
            Self::Scores { tool, scores, prices } => Key::of_json(&(format!("{tool:?}"), scores.id(), prices.id())),
        }
    }
}
