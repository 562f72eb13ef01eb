//! Samples without outcomes: those of one day of new data, through the steps that a saved model was fitted with.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use serde::Deserialize;
use serde_json::Value;

use super::fold::{Panel, look_ahead};
use super::{FittedSteps, Inputs, REVISION, Samples, Scene, StockBars, input_kinds};
use crate::error::{Error, Result};
use crate::market::REACTION_DAYS;
use crate::table::column::{self, Day};
use crate::table::{Evaluator, Note, Plan, SYMBOL};

/// A value that is carried for longer than this many rows is reported.
const CARRIED_DAYS: usize = 5;

/// The stocks that can be predicted on one day.
pub struct Unseen {
    /// The inputs, which hold just these samples.
    pub inputs: Inputs,
    /// One for each stock, in the order of symbols.
    pub stocks: Vec<UnseenStock>,
    /// When the prediction is made.
    pub decided_at: i64,
    /// The first day whose data a sample sees.
    pub earliest: Day,
    /// The other stocks, by the reason.
    pub left_out: BTreeMap<String, Vec<String>>,
    /// The stocks whose inputs look wrong, by the reason.
    pub doubtful: BTreeMap<String, Vec<String>>,
    /// How many more have no event to react to.
    pub without_event: usize,
    /// The notes of the tables.
    pub notes: Vec<Arc<Note>>,
}

/// A stock of [`Unseen`].
pub struct UnseenStock {
    /// Its sample's number.
    pub sample: u32,
    /// Its symbol.
    pub symbol: Arc<str>,
    /// The day's close.
    pub close: f64,
    /// Whether it had any volume that day.
    pub traded: bool,
}

#[derive(Deserialize)]
struct Description {
    revision: u32,
    windows: Vec<Value>,
    target: super::Target,
}

impl Samples {
    /// The samples that [`Self::describe`] described, over another `table` and the `news` of each input by its name.
    /// Fails if the description is damaged or of another revision, or a table lacks a column.
    pub fn restore(description: &Value, table: Plan, news: &BTreeMap<String, Plan>) -> Result<Self> {
        let damaged = |cause| Error::input(format!("the saved samples are damaged or from a newer release: {cause}"));
        let Description { revision, windows, target } = Description::deserialize(description).map_err(damaged)?;
        Error::unless_same_revision("samples", revision, REVISION)?;
        let (mut samples, kinds) = (Self::new(table, None)?, input_kinds());
        for input in windows {
            samples = match kinds.names().find(|kind| input.get(kind).is_some()) {
                Some(name) => {
                    let kind = kinds.build(name, input[name].clone())?;
                    Error::unless_same_revision(name, input["revision"].as_u64().unwrap_or(1) as u32, kind.revision)?;
                    let tables = news.get(kind.instance.input_name()).into_iter().cloned().collect();
                    samples.with_input(kind, tables)?
                }
                None => samples.with_window(serde_json::from_value(input).map_err(damaged)?)?,
            };
        }
        samples.with_target(target)
    }

    /// The samples of `date` for the stocks `wanted`, by default all that have prices.
    /// Fails if a table cannot be computed, a sample would look ahead, or `fitted` belongs to other samples.
    pub fn unseen(
        &self,
        evaluator: &Evaluator,
        fitted: &FittedSteps,
        date: Day,
        wanted: Option<&[String]>,
    ) -> Result<Unseen> {
        let (target, computed, calendar) =
            (self.target()?, evaluator.evaluate(&self.table)?, self.calendar(evaluator)?);
        let (panel, bars) = (Panel::new(&computed.table)?, evaluator.evaluate(&self.bars)?.table);
        let (rows, decided_at) = (panel.dates.len(), calendar.instant(date.0, target.decision()));
        let (mut inputs, mut whole) = (Inputs::default(), vec![true; rows]);
        for window in &self.windows {
            inputs.0.insert(window.name.clone(), Arc::new(window.refill(&panel, fitted, &mut whole)?));
        }

        let (known_at, names) = (column::known_at(&panel.table)?, column::texts(&panel.table, SYMBOL)?);
        let events = target.is_reaction().then(|| column::numbers(&panel.table, REACTION_DAYS)).transpose()?;
        let histories: BTreeMap<&str, _> = panel.stocks.iter().map(|rows| (names.value(rows.start), rows)).collect();
        let mut candidates: Vec<&str> = match wanted {
            Some(symbols) => symbols.iter().map(String::as_str).collect(),
            None => column::texts(&bars, SYMBOL)?.iter().flatten().collect(),
        };
        candidates.sort();
        candidates.dedup();
        let lookback = self.windows.iter().map(|window| window.lookback).max().unwrap_or(1);
        let days_back = self.sources.iter().map(|source| source.kind.instance.days_back()).max().unwrap_or(0);
        let today = calendar.days.partition_point(|&day| day < date.0);
        let mut earliest = calendar.days.get(today.saturating_sub(days_back)).copied().unwrap_or(date.0);
        let (mut stocks, mut left_out, mut without_event) = (Vec::new(), BTreeMap::<String, Vec<String>>::new(), 0);
        let mut doubtful = BTreeMap::<String, Vec<String>>::new();
        let carried = self.windows.iter().filter(|window| window.missing == super::Missing::Carry);
        let carried = carried
            .flat_map(|window| fitted.windows.iter().filter(|own| own.name == window.name))
            .flat_map(|own| &own.columns);
        let carried =
            carried.map(|(name, _)| Ok((name, column::array(&panel.table, name)?))).collect::<Result<Vec<_>>>()?;
        for symbol in candidates {
            let own = StockBars::find(&bars, symbol)?;
            let row = histories.get(symbol).and_then(|&rows| rows.clone().rfind(|&row| panel.dates[row] == date.0));
            let reason = match (own.member_row(date.0), row) {
                _ if own.dates.is_empty() => "the symbol is not in the prices".to_owned(),
                (Err(reason), _) => reason.to_owned(),
                (_, None) => "a filter, head or join of the script leaves no row on that date".to_owned(),
                (_, Some(row)) if events.as_ref().is_some_and(|days| days[row].is_nan()) => {
                    without_event += 1;
                    continue;
                }
                (_, Some(row)) if !whole[row] => {
                    format!("too little history: a window needs {lookback} rows with values, after any warm-up")
                }
                (Ok(bar), Some(row)) => {
                    if let Some(late) = (row + 1 - lookback..=row).find(|&row| known_at[row] > decided_at) {
                        return Err(look_ahead(symbol, panel.dates[late], known_at[late], decided_at));
                    }
                    earliest = earliest.min(panel.dates[row + 1 - lookback]);
                    let is_old =
                        |values: &ArrayRef| (row.saturating_sub(CARRIED_DAYS)..=row).all(|row| values.is_null(row));
                    let old = carried.iter().filter(|(_, values)| is_old(values));
                    let old = old.map(|(name, _)| {
                        format!("`{name}` has been missing for over {CARRIED_DAYS} days, and its last value is used")
                    });
                    for reason in old.take(1).chain(break_in(&own, bar.saturating_sub(lookback)..bar)) {
                        doubtful.entry(reason).or_default().push(symbol.to_owned());
                    }
                    let (close, traded) = (own.close[bar], own.traded(bar));
                    stocks.push(UnseenStock { sample: row as u32, symbol: symbol.into(), close, traded });
                    continue;
                }
            };
            left_out.entry(reason).or_default().push(symbol.to_owned());
        }

        let mut scene = Scene {
            evaluator,
            tables: &[],
            bars: &self.bars,
            calendar: &calendar,
            target,
            symbols: &panel.symbols()?,
            dates: &panel.dates,
            decided_at: &panel.decisions(&calendar, target),
            wanted: &stocks.iter().map(|stock| stock.sample).collect::<Vec<_>>(),
            notes: computed.notes,
        };
        for source in &self.sources {
            scene.tables = &source.tables;
            inputs.0.insert(source.name().to_owned(), source.kind.instance.apply_from(&mut scene, fitted)?);
        }
        let notes = Note::distinct(scene.notes);
        Ok(Unseen { inputs, stocks, decided_at, earliest: Day(earliest), left_out, doubtful, without_event, notes })
    }
}

/// What looks wrong between one of a stock's `bars` and the next.
fn break_in(stock: &StockBars<'_>, mut bars: std::ops::Range<usize>) -> Option<String> {
    bars.find_map(|bar| {
        match (stock.adjusted[bar + 1] / stock.adjusted[bar], stock.dates[bar + 1] - stock.dates[bar]) {
            (_, 22..) => Some("the window has a hole of over three weeks".to_owned()),
            (..0.6 | 1.67.., _) => Some("the window has a jump that may be an unadjusted split".to_owned()),
            _ => None,
        }
    })
}
