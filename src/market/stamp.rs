//! Gives any other file its times of becoming known.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::calendar::in_market;
use super::moments::{Moment, Moments, time_zone};
use super::{Market, PUBLISHED, raw};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, ALWAYS, Day, Type};
use crate::table::series::{self, pick};
use crate::table::{Context, DATE, KNOWN_AT, Note, Operation, SYMBOL};

const FILED: &str = "filed";
const PERIOD_END: &str = "period_end";
const COLLECTED: &str = "collected";
/// The columns that can say when a row was known; the first that the file has decides.
const TIMES: [&str; 4] = [KNOWN_AT, PUBLISHED, FILED, DATE];
const DATES: [&str; 3] = [DATE, FILED, PERIOD_END];
/// A column holds times, whatever its type, if the last word of its name is one of these.
const TIME_WORDS: &str =
    "year fyear quarter month week day period yyyymm yyyymmdd date datetime timestamp time epoch ts dt at";
const MAX_LISTED_COLUMNS: usize = 3;

/// A file's rows in the order in which they became known. Rows of a file with no time count as always known.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stamp {
    /// The file's name in messages.
    pub name: String,
    /// Whose local days count.
    pub market: Market,
    /// The zone of times that name none.
    pub time_zone: Option<String>,
    /// When in its day a row with only a date was known.
    pub known: Known,
    /// The column that dates the rows, if the script names one.
    #[serde(default)]
    pub dated_by: Option<String>,
    /// How much later than `published` a row could be read.
    #[serde(default)]
    pub delay: SignedDuration,
    /// Whether the file is no table of the dataset, so that the meaning of its other columns is unknown.
    #[serde(default)]
    pub is_external: bool,
}

/// When in its day a dated row was known. A time of day in the file is never moved earlier.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Known {
    /// At the end of the local day.
    #[default]
    EndOfDay,
    /// At the close, as a figure computed from that day's bars is.
    Close,
    /// At the open if the column `timing` says `before_open`, else at the end of the day.
    ByTiming,
    /// The file is static: its dates do not say when a row was known.
    Always,
}

impl Named for Stamp {
    const NAME: &'static str = "stamp";
}

impl Operation for Stamp {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let file = inputs[0];
        self.get_time_columns(file).map_err(|error| error.within(&self.name))?;
        let dates = self.get_date_columns(file).map(|(name, _)| Type::Date.field(name));
        let symbol = column::has(file, SYMBOL).then(|| Type::Text.field(SYMBOL));
        Ok(in_market(
            column::with_fields(file, dates.chain(symbol).chain([Type::Instant.field(KNOWN_AT)])),
            &self.market,
        ))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        self.stamp(&inputs[0], context).map_err(|error| error.within(&self.name))
    }
}

impl Stamp {
    /// The columns of which the latest says when a row was known; none for a static file.
    /// Fails if the options contradict the file or each other.
    fn get_time_columns(&self, file: &Schema) -> Result<Vec<&str>> {
        let standard = TIMES.into_iter().find(|name| column::has(file, name));
        let explicit = standard.filter(|name| *name != DATE);
        match (self.dated_by.as_deref(), self.known) {
            (Some(_), Known::Always) => Err(Error::script("give `dated_by` or known: \"always\", not both")),
            (None, Known::Always) => explicit.map_or(Ok(Vec::new()), |name| {
                Err(Error::script(format!("it cannot be always known, since column `{name}` says when each row was")))
            }),
            (Some(name), _) => column::position(file, name).map(|_| std::iter::once(name).chain(explicit).collect()),
            (None, _) => Ok(standard.into_iter().collect()),
        }
    }

    /// The output's columns of dates, each with the column of `file` that it is read from.
    fn get_date_columns<'a>(&'a self, file: &'a Schema) -> impl Iterator<Item = (&'static str, &'a str)> {
        DATES.into_iter().filter_map(|name| match column::has(file, name) {
            true => Some((name, name)),
            false => self.dated_by.as_deref().filter(|_| name == DATE).map(|source| (name, source)),
        })
    }

    fn stamp(&self, file: &RecordBatch, context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (schema, row_count) = (file.schema_ref(), file.num_rows());
        let time_columns = self.get_time_columns(schema)?;
        let (mut known_at, mut times_of_day) = (vec![Some(ALWAYS); row_count], vec![ALWAYS; row_count]);
        for name in &time_columns {
            let moments = Moments::read(file, name, &self.market)?;
            let times = self.compute_known_at(file, &moments)?;
            known_at.iter_mut().zip(times).for_each(|(known, time)| *known = known.zip(time).map(|(a, b)| a.max(b)));
            for (order, moment) in times_of_day.iter_mut().zip(&moments.values) {
                if let Some(Moment::Instant(time) | Moment::Clock(time)) = *moment {
                    *order = time;
                }
            }
        }
        if self.is_external && self.dated_by.is_none() && self.known != Known::Always {
            self.refuse_other_times(file, time_columns.first().copied(), &known_at)?;
        }
        if time_columns.is_empty() {
            let names = schema.fields().iter().map(|field| field.name().as_str()).filter(|name| *name != SYMBOL);
            let names: Vec<&str> = names.collect();
            let more = if names.len() > MAX_LISTED_COLUMNS { ", ..." } else { "" };
            let names = names[..names.len().min(MAX_LISTED_COLUMNS)].join(", ");
            context.note(Note::Assumption(format!(
                "The rows of {} ({names}{more}) have no dates, and are assumed to have been known all along.",
                self.name
            )));
        }
        let mut rows: Vec<u32> = (0..row_count as u32).filter(|&row| known_at[row as usize].is_some()).collect();
        context.count(&self.name, "dropped: no date", row_count - rows.len());
        let printable = schema.fields().iter().filter(|field| Type::of(field.data_type()).is_some());
        let hash = raw::content_hasher(file, &printable.map(|field| field.name().as_str()).collect::<Vec<_>>())?;
        rows.sort_by_cached_key(|&row| (known_at[row as usize], times_of_day[row as usize], hash(row)));

        let table = column::take_rows(file, &rows)?;
        let mut arrays: Vec<(&str, ArrayRef)> = Vec::new();
        for (name, source) in self.get_date_columns(schema) {
            let days = Moments::read(&table, source, &self.market)?.days(&self.market);
            arrays.push((name, Arc::new(Date32Array::from(days))));
        }
        if column::has(schema, SYMBOL) {
            arrays.push((SYMBOL, Arc::new(raw::trimmed(&table, SYMBOL)?)));
        }
        arrays.push((KNOWN_AT, column::from_instants(pick(&known_at, &rows).into_iter().flatten())));
        let table = RecordBatch::try_new(Arc::new(self.schema(&[schema])?), column::with_arrays(&table, arrays))?;
        self.refuse_conflicting_filings(&table)?;
        Ok(table.columns().to_vec())
    }

    fn compute_known_at(&self, file: &RecordBatch, moments: &Moments) -> Result<Vec<Option<i64>>> {
        let (market, name) = (&self.market, moments.name.as_str());
        let zone = self.time_zone.as_deref().map(time_zone).transpose()?;
        // A time in a column of dates may be the start of a bar, so the day's own rule applies to it as well.
        let is_date_column = DATES.contains(&name);
        let needs_zone = !is_date_column || self.known != Known::EndOfDay;
        let zone = zone.or_else(|| (!needs_zone).then(|| market.get_time_zone().clone()));
        let (instants, timings) = (moments.instants(market, zone.as_ref())?, raw::trimmed(file, "timing")?);
        let mut day_times = foldhash::HashMap::default();
        let mut known_at = Vec::with_capacity(instants.len());
        for (row, (day, instant)) in moments.days(market).into_iter().zip(instants).enumerate() {
            let is_before_open = timings.is_valid(row) && timings.value(row) == "before_open";
            known_at.push(day.zip(instant).map(|(day, instant)| {
                let day_time = *day_times.entry((day, is_before_open)).or_insert_with(|| match self.known {
                    Known::Close => market.close(day),
                    Known::ByTiming if is_before_open => market.open(day),
                    _ => market.end_of_day(day),
                });
                match moments.values[row] {
                    Some(Moment::Day(_)) => day_time,
                    _ if self.known == Known::EndOfDay && !is_date_column => instant,
                    _ => instant.max(day_time),
                }
            }));
        }
        if name == PUBLISHED {
            known_at.iter_mut().flatten().for_each(|time| *time += self.delay.as_micros() as i64);
            if column::has(file.schema_ref(), COLLECTED) {
                let collected = Moments::read(file, COLLECTED, market)?.instants(market, zone.as_ref())?;
                known_at
                    .iter_mut()
                    .zip(collected)
                    .for_each(|(time, other)| *time = time.map(|time| other.unwrap_or(time).max(time)));
            }
        }
        Ok(known_at)
    }

    /// Fails if a column besides `time_column` may be the one that says when a row was known.
    fn refuse_other_times(
        &self,
        file: &RecordBatch,
        time_column: Option<&str>,
        known_at: &[Option<i64>],
    ) -> Result<()> {
        let read_moments = |field: &Field| {
            let is_readable =
                field.data_type().is_temporal() || matches!(field.data_type(), DataType::Utf8 | DataType::Int64);
            let moments = is_readable.then(|| Moments::read(file, field.name(), &self.market).ok()).flatten();
            moments.filter(|moments| moments.values.iter().any(Option::is_some))
        };
        let is_later = |(moment, known): (&Option<Moment>, &Option<i64>)| match moment.zip(*known) {
            Some((Moment::Day(day), known)) => day > self.market.local_date(known - 1),
            Some((Moment::Instant(time), known)) => time > known,
            Some((Moment::Clock(clock), known)) => self.market.end_of_day(clock.div_euclid(column::DAY) as i32) > known,
            None => false,
        };
        for field in file.schema_ref().fields().iter().filter(|field| !TIMES.contains(&field.name().as_str())) {
            let name = field.name();
            let last_word = name.rsplit('_').next().unwrap_or(name);
            let is_time_of_day = matches!(field.data_type(), DataType::Time32(_) | DataType::Time64(_))
                || (last_word == "time" && read_moments(field).is_none());
            let problem = match time_column {
                Some(KNOWN_AT) => None,
                Some(own) if is_time_of_day && self.known != Known::EndOfDay => {
                    let message =
                        format!("column `{name}` holds times of day, so it is unclear when each row was known");
                    let hint = format!("leave out the option `known`, or combine `{own}` and `{name}` into `known_at`");
                    return Err(Error::script(message).hint(hint));
                }
                Some(own) => read_moments(field)
                    .filter(|moments| name != PERIOD_END && moments.values.iter().zip(known_at).any(is_later))
                    .map(|_| (format!("is later than `{own}`"), format!("or dated_by: \"{own}\""))),
                None => {
                    let has_time_name = TIME_WORDS.split(' ').any(|word| word == last_word);
                    (has_time_name || field.data_type().is_temporal() || read_moments(field).is_some())
                        .then(|| ("holds dates or times".to_owned(), "or known: \"always\" if it is static".to_owned()))
                }
            };
            if let Some((problem, alternative)) = problem {
                return Err(Error::script(format!(
                    "column `{name}` {problem}, so it is unclear when each row was known"
                ))
                .hint(format!("read it with the option dated_by: \"{name}\", {alternative}")));
            }
        }
        Ok(())
    }

    /// Fails if one period has different figures under one date, since a restatement would then be known too early.
    fn refuse_conflicting_filings(&self, table: &RecordBatch) -> Result<()> {
        let (mut keys, fields) = (vec![SYMBOL, PERIOD_END, FILED, KNOWN_AT], table.schema_ref().fields());
        if !keys.iter().all(|key| column::has(table.schema_ref(), key)) {
            return Ok(());
        }
        // Another file may have a row for each segment or item of a filing.
        let texts = fields.iter().filter(|field| self.is_external && *field.data_type() == DataType::Utf8);
        keys.extend(texts.map(|field| field.name().as_str()));
        let mut repeated = series::groups(table, &keys)?;
        repeated.retain(|rows| rows.len() > 1);
        for name in fields.iter().filter(|field| field.data_type().is_numeric()).map(|field| field.name()) {
            let values = column::numbers(table, name)?;
            for rows in &repeated {
                let present: Vec<f64> = pick(&values, rows).into_iter().filter(|value| !value.is_nan()).collect();
                let Some(other) = present.iter().find(|value| **value != present[0]) else { continue };
                let row = rows[0] as usize;
                let get_day = |name| column::dates(table, name).map(|dates| Day(dates.value(row)));
                return Err(Error::input(format!(
                    "two versions of the filing of {} for {} are both filed on {}: `{name}` is {} and {other}",
                    column::texts(table, SYMBOL)?.value(row),
                    get_day(PERIOD_END)?,
                    get_day(FILED)?,
                    present[0]
                ))
                .hint("give a restatement the date of its own filing, or remove it"));
            }
        }
        Ok(())
    }
}
