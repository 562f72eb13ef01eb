//! Turns a prices file into daily bars that can be trusted.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::calendar::in_market;
use super::moments::Moments;
use super::{Market, adjustments, raw};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, Day, Type};
use crate::table::series::pick;
use crate::table::{Context, DATE, KNOWN_AT, MEMBER, Operation, Plan, SYMBOL};

/// The column of closes adjusted for dividends and splits.
pub const ADJUSTED_CLOSE: &str = "adj_close";
const NUMBERS: [&str; 6] = ["open", "high", "low", "close", ADJUSTED_CLOSE, "volume"];
/// A smaller relative change in the adjustment factor is the vendor's rounding, and must not move a flat day.
const FACTOR_NOISE: f64 = 1e-5;

/// The dataset's own bars that `table` comes from, if it does, with their membership.
pub fn bars_behind(table: &Plan) -> Option<&Plan> {
    let bars = table.ancestor::<Membership>().or_else(|| table.ancestor::<Bars>())?;
    // In an audit, targets have to see the same future as inputs.
    let scrambled = |plan: &&Plan| plan.is::<super::Scramble>() && plan.inputs()[0].id() == bars.id();
    Some(table.nodes().into_iter().find(scrambled).unwrap_or(bars))
}

/// Bars by symbol and date, each known at its close. Other columns of the file are carried along.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bars {
    /// Where they trade.
    pub market: Market,
}

impl Named for Bars {
    const NAME: &'static str = "bars";
}

impl Operation for Bars {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        raw::require_columns(inputs[0], "prices.parquet", &[SYMBOL, DATE, "open", "high", "low", "close", "volume"])?;
        let keys = [Type::Text.field(SYMBOL), Type::Date.field(DATE), Type::Instant.field(KNOWN_AT)];
        let numbers = NUMBERS.into_iter().chain(adjustments::find_adjusted_columns(inputs[0]).map(|(name, _)| name));
        let numbers = numbers.chain(adjustments::find_split_column(inputs[0]));
        let fields = numbers.map(|name| Type::Number.field(name)).chain(keys);
        Ok(in_market(column::with_fields(inputs[0], fields), &self.market))
    }

    fn get_lineage(&self, column: &str, _: &[&Schema]) -> Option<Vec<(usize, String)>> {
        (NUMBERS.contains(&column) || [SYMBOL, DATE].contains(&column)).then(Vec::new)
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        self.clean(&inputs[0], context).map_err(|error| error.within("prices.parquet"))
    }
}

impl Bars {
    fn clean(&self, file: &RecordBatch, context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let count = |reason: &str, rows: usize| context.count("prices", reason, rows);
        let symbols = raw::trimmed(file, SYMBOL)?;
        let symbols = raw::all_present(&symbols, SYMBOL)?;
        let dates = raw::all_present(Moments::read(file, DATE, &self.market)?.days(&self.market), DATE)?;
        let mut rows = sorted_unique(&symbols, &dates)?;
        let [open, high, low, close, adjusted, volume] = NUMBERS.map(|name| raw::numbers(file, name));
        let (close, volume) = (close?, volume?);

        let traded = rows.iter().map(|&row| row as usize).filter(|&row| volume[row] > 0.0 && close[row] > 0.0);
        let mut closes_at: HashMap<i32, i64> = HashMap::default();
        traded.for_each(|row| _ = closes_at.entry(dates[row]).or_insert_with(|| self.market.close(dates[row])));
        if closes_at.is_empty() {
            return Err(Error::input("no bar has both a close and a volume above zero, so there is no trading day"));
        }
        let mut drop_unless = |reason: &str, keep: &dyn Fn(usize) -> bool| {
            let before = rows.len();
            rows.retain(|&row| keep(row as usize));
            count(reason, before - rows.len());
        };
        drop_unless("dropped: no stock traded on that date", &|row| closes_at.contains_key(&dates[row]));
        drop_unless("dropped: the close is missing or not above zero", &|row| close[row] > 0.0);

        let (symbols, dates) = (pick(&symbols, &rows), pick(&dates, &rows));
        let positive = |prices: Vec<f64>| -> Vec<f64> {
            pick(&prices, &rows).into_iter().map(|price| if price > 0.0 { price } else { f64::NAN }).collect()
        };
        let [open, high, low, close, adjusted] = [open?, high?, low?, close, adjusted?].map(positive);
        let volume: Vec<f64> = pick(&volume, &rows).into_iter().map(|v| if v < 0.0 { f64::NAN } else { v }).collect();
        let those = |test: &dyn Fn(usize) -> bool| (0..rows.len()).filter(|&row| test(row)).count();
        count(
            "kept, with an open, high or low that is missing or zero",
            those(&|row| (open[row] + high[row] + low[row]).is_nan()),
        );
        count("kept, with no volume (suspended)", those(&|row| volume[row] == 0.0));
        count(
            "kept, with an open or close outside the bar's own high and low",
            those(&|row| open[row].max(close[row]) > high[row] || open[row].min(close[row]) < low[row]),
        );
        count("kept, with no adj_close: the last adjustment, or none, applies", those(&|row| adjusted[row].is_nan()));

        let adjusted = adjust_forward(&symbols, &close, &adjusted);
        let mut numbers: Vec<(&str, Vec<f64>)> =
            NUMBERS.into_iter().zip([open, high, low, close, adjusted, volume]).collect();
        let stocks = adjustments::find_stock_ranges(&symbols);
        if let Some(name) = adjustments::find_split_column(file.schema_ref()) {
            let mut ratios = pick(&raw::numbers(file, name)?, &rows);
            if adjustments::is_cumulative(&stocks, &ratios) {
                adjustments::reanchor(&stocks, &mut ratios, None);
            } else {
                let splits = adjustments::compute_later_splits(&stocks, &numbers[3].1, &ratios);
                count("restored: adjusted for a later split", splits.iter().filter(|&&product| product != 1.0).count());
                for (first, row) in stocks.iter().flat_map(|stock| stock.clone().map(|row| (stock.start, row))) {
                    let factors =
                        [splits[row], splits[row], splits[row], splits[row], splits[first], splits[row].recip()];
                    numbers.iter_mut().zip(factors).for_each(|((_, values), factor)| values[row] *= factor);
                }
            }
            numbers.push((name, ratios));
        }
        for (name, base) in adjustments::find_adjusted_columns(file.schema_ref()) {
            let mut values = pick(&raw::numbers(file, name)?, &rows);
            let base = numbers.iter().find(|(own, _)| Some(*own) == base).map(|(_, values)| values.as_slice());
            adjustments::reanchor(&stocks, &mut values, base);
            numbers.push((name, values));
        }
        let numbers = numbers.into_iter().map(|(name, values)| (name, column::from_numbers(values)));
        let known_at = column::from_instants(dates.iter().map(|date| closes_at[date]));
        let keys = [(SYMBOL, column::from_texts(symbols)), (DATE, column::from_dates(dates)), (KNOWN_AT, known_at)];
        Ok(column::with_arrays(&column::take_rows(file, &rows)?, numbers.chain(keys)))
    }
}

fn sorted_unique(symbols: &[&str], dates: &[i32]) -> Result<Vec<u32>> {
    let key = |row: &u32| (symbols[*row as usize], dates[*row as usize]);
    let mut rows: Vec<u32> = (0..symbols.len() as u32).collect();
    rows.sort_by_key(key);
    let mut repeats = rows.windows(2).filter(|pair| key(&pair[0]) == key(&pair[1]));
    match repeats.next() {
        Some(pair) => {
            let (symbol, date) = key(&pair[0]);
            Err(Error::input(format!(
                "duplicate bar for {symbol} on {}, in rows {} and {}",
                Day(date),
                pair[0] + 1,
                pair[1] + 1
            ))
            .hint(format!(
                "keep one daily bar for each symbol and date; the file has {} too many",
                1 + repeats.count()
            )))
        }
        None => Ok(rows),
    }
}

/// Vendors adjust backward from their last day, so each level holds later dividends. Anchored at the symbol's first
/// day instead, the same returns come from levels that hold only the past.
fn adjust_forward(symbols: &[&str], close: &[f64], adjusted: &[f64]) -> Vec<f64> {
    let (mut first, mut current) = (f64::NAN, f64::NAN);
    let level = |row: usize| {
        let factor = adjusted[row] / close[row];
        if row == 0 || symbols[row] != symbols[row - 1] || first.is_nan() {
            (first, current) = (factor, factor);
        } else if (factor / current - 1.0).abs() > FACTOR_NOISE {
            current = factor;
        }
        if first.is_nan() { close[row] } else { close[row] * (current / first) }
    };
    (0..close.len()).map(level).collect()
}

/// Adds [`MEMBER`] to bars, from a table of `symbol`, `from` and `to` (both included; missing means open-ended).
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Membership {}

impl Named for Membership {
    const NAME: &'static str = "membership";
}

impl Operation for Membership {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        raw::require_columns(inputs[1], "members.parquet", &[SYMBOL, "from", "to"])?;
        Ok(column::with_fields(inputs[0], [Type::Flag.field(MEMBER)]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (bars, members) = (&inputs[0], &inputs[1]);
        let market = super::market_of(bars.schema_ref())?;
        let days = |name| {
            Moments::read(members, name, &market)
                .map(|moments| moments.days(&market))
                .map_err(|e| e.within("members.parquet"))
        };
        let symbols = raw::trimmed(members, SYMBOL)?;
        let mut spans: HashMap<Option<&str>, Vec<_>> = HashMap::default();
        for ((symbol, from), to) in symbols.iter().zip(days("from")?).zip(days("to")?) {
            spans.entry(symbol).or_default().push(from.unwrap_or(i32::MIN)..=to.unwrap_or(i32::MAX));
        }
        let rows = column::texts(bars, SYMBOL)?.iter().zip(column::dates(bars, DATE)?.values());
        let member = rows
            .map(|(symbol, date)| spans.get(&symbol).is_some_and(|spans| spans.iter().any(|span| span.contains(date))));
        let member: ArrayRef = Arc::new(arrow::array::BooleanArray::from(member.collect::<Vec<_>>()));
        Ok(column::with_arrays(bars, [(MEMBER, member)]))
    }
}
