//! Dated events on a market's calendar, and that calendar with its closed days filled in.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{Calendar, bars_behind, market_of, raw};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, Day, Type};
use crate::table::{Context, DATE, KNOWN_AT, Note, Operation, Plan, SYMBOL, series};

/// The column that says how many trading days after its row's close an event has been priced in.
pub const REACTION_DAYS: &str = "reaction_days";

/// A row for each event of a table of `symbol`, `date` and perhaps `timing`, dated at the last close of a second table
/// before the event was public. Its date and timing count as scheduled; its other columns are left behind.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reactions {}

impl Named for Reactions {
    const NAME: &'static str = "reactions";
    const DOC: &'static str = "
        # Indicators and events
        (prices)
        A row for each event of a table of `symbol`, `date` and perhaps `timing`, dated at the last close before it
        was public. Joined to a table, these are the samples of `reaction()`. Events count as scheduled.
        > data.earnings.reactions(prices)";
}

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    BeforeOpen,
    AfterClose,
    Unknown,
    /// Two accounts disagree, so neither can be trusted.
    Disputed,
}

impl Operation for Reactions {
    fn arity(&self) -> usize {
        2
    }

    /// Targets count the dataset's own trading days, whatever a script did to its table, so events must too.
    fn resolve(&self, inputs: Vec<Plan>) -> Result<Vec<Plan>> {
        let bars = bars_behind(&inputs[1]).ok_or_else(|| Error::script("reactions needs the dataset's prices"))?;
        Ok(vec![inputs[0].clone(), bars.clone()])
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        for schema in inputs {
            column::require(schema, SYMBOL, Type::Text)?;
            column::require(schema, DATE, Type::Date)?;
        }
        market_of(inputs[1])?;
        let fields = [
            (SYMBOL, Type::Text),
            (DATE, Type::Date),
            ("event_date", Type::Date),
            (REACTION_DAYS, Type::Number),
            (KNOWN_AT, Type::Instant),
        ];
        Ok(Schema::new(fields.map(|(name, kind)| kind.field(name)).to_vec()))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        Self::place(inputs, &Calendar::of(&inputs[1])?, context)
    }
}

/// [`Reactions`] with the events just after the last bar, taking the next weekday for a trading day.
#[derive(Serialize, Deserialize)]
pub(crate) struct Upcoming {}

impl Named for Upcoming {
    const NAME: &'static str = "upcoming reactions";
}

impl Operation for Upcoming {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Reactions {}.schema(inputs)
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let mut calendar = Calendar::of(&inputs[1])?;
        calendar.days.extend(calendar.days.last().copied().map(super::next_weekday));
        Reactions::place(inputs, &calendar, context)
    }
}

impl Reactions {
    fn place(inputs: &[RecordBatch], calendar: &Calendar, context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let events = &inputs[0];
        let priced: HashSet<&str> = column::texts(&inputs[1], SYMBOL)?.iter().flatten().collect();
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        let mut count = |reason| *counts.entry(reason).or_default() += 1;

        let (timings, known_at) = (raw::trimmed(events, "timing")?, column::known_at(events)?);
        let mut unread = std::collections::BTreeSet::new();
        let mut distinct: BTreeMap<(&str, i32), Timing> = BTreeMap::new();
        for (row, (symbol, date)) in column::texts(events, SYMBOL)?.iter().zip(column::dates(events, DATE)?).enumerate()
        {
            let Some(key) = symbol.filter(|symbol| priced.contains(symbol)).zip(date) else {
                count("dropped: the stock has no prices");
                continue;
            };
            if known_at[row] > calendar.market.end_of_day(key.1) {
                return Err(Error::script(format!(
                    "look-ahead: the event of {} on {} is known only after that day",
                    key.0,
                    Day(key.1)
                ))
                .hint("a join, group or head brought in later data"));
            }
            let timing = match timings.value(row).to_lowercase().replace([' ', '-'], "_").as_str() {
                "before_open" | "bmo" => Timing::BeforeOpen,
                "after_close" | "amc" => Timing::AfterClose,
                other => {
                    unread.extend((!other.is_empty()).then(|| format!("{other:.30}")));
                    Timing::Unknown
                }
            };
            let merge = |earlier: &mut Timing| {
                count("dropped: a second event of that stock and date");
                *earlier = match (*earlier, timing) {
                    (Timing::Unknown, only) | (only, Timing::Unknown) => only,
                    (first, second) if first == second => first,
                    _ => Timing::Disputed,
                };
            };
            distinct.entry(key).and_modify(merge).or_insert(timing);
        }

        // Each is a symbol, the positions of the last close before and the first close after, and the event's date.
        let mut placed: Vec<(&str, usize, usize, i32)> = Vec::new();
        for ((symbol, date), timing) in distinct {
            let (is_open, at) = calendar.days.binary_search(&date).map_or_else(|next| (false, next), |at| (true, at));
            let before = if is_open && timing == Timing::AfterClose { Some(at) } else { at.checked_sub(1) };
            let after = if is_open && timing != Timing::BeforeOpen { at + 1 } else { at };
            let Some(before) = before.filter(|_| at < calendar.days.len()) else {
                count("dropped: outside the dates of the prices");
                continue;
            };
            if placed.last().is_some_and(|&(other, _, priced_in, _)| other == symbol && before < priced_in) {
                count("dropped: its reaction overlaps that of the stock's last event");
                continue;
            }
            if !is_open {
                count("kept, on a closed day: the reaction is the next trading day");
            } else if matches!(timing, Timing::Unknown | Timing::Disputed) {
                count("kept, with unknown timing: the reaction spans that day and the next");
            }
            placed.push((symbol, before, after, date));
        }
        if placed.is_empty() {
            let causes: Vec<String> = counts.iter().map(|(reason, rows)| format!("{rows} {reason}")).collect();
            return Err(Error::input("no event falls within the prices").hint(causes.join("; ")));
        }
        if !unread.is_empty() {
            let examples = unread.into_iter().take(5).collect::<Vec<_>>().join(", ");
            context.note(Note::Remark(format!(
                "These timings count as unknown, being neither before_open nor after_close: {examples}."
            )));
        }
        counts.into_iter().for_each(|(reason, rows)| context.count("events", reason, rows));
        context.note(Note::Assumption(
            "The date and timing of each event are assumed to have been scheduled in advance.".to_owned(),
        ));
        let last_closes = || placed.iter().map(|&(_, before, ..)| calendar.days[before]);
        Ok(vec![
            column::from_texts(placed.iter().map(|&(symbol, ..)| symbol)),
            column::from_dates(last_closes()),
            column::from_dates(placed.iter().map(|&(.., date)| date)),
            column::from_numbers(placed.iter().map(|&(_, before, after, _)| (after - before) as f64).collect()),
            column::from_instants(last_closes().map(|day| calendar.market.close(day))),
        ])
    }
}

/// A row for every calendar day from each symbol's first to its last. A day that had none repeats the row before it,
/// and is known at the hour at which the market would have closed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalendarDays {}

impl Named for CalendarDays {
    const NAME: &'static str = "calendar_days";
    const DOC: &'static str = "
        # Indicators and events
        Repeats each symbol's last row on the days that have none, so that a lookback counts calendar days. Compute
        indicators before it, and join events and news after it.
        > prices.calendar_days()";
}

impl Operation for CalendarDays {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[0], DATE, Type::Date)?;
        market_of(inputs[0])?;
        if column::has(inputs[0], REACTION_DAYS) {
            return Err(Error::script("calendar_days would repeat each event on the following days")
                .hint("join the reactions afterwards"));
        }
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, market) = (&inputs[0], market_of(inputs[0].schema_ref())?);
        let (dates, mut known_at) = (raw::all_present(column::dates(table, DATE)?, DATE)?, column::known_at(table)?);
        let (mut rows, mut days, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for history in series::histories(table)? {
            series::know_after_the_past(&mut known_at, &history);
            for (at, &row) in history.iter().enumerate() {
                let date = dates[row as usize];
                let next = history.get(at + 1).map_or(date, |&next| dates[next as usize]);
                for day in date..next.max(date + 1) {
                    rows.push(row);
                    days.push(day);
                    times.push(known_at[row as usize].max(market.close(day)));
                }
            }
        }
        let keys = [(DATE, column::from_dates(days)), (KNOWN_AT, column::from_instants(times))];
        Ok(column::with_arrays(&column::take_rows(table, &rows)?, keys))
    }
}
