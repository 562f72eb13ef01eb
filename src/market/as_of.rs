//! Operations that line tables up by what was known when.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Calendar, Cutoff, distinct_days, market_of};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, DAY, Type};
use crate::table::ops::{attach, attached_schema};
use crate::table::{Context, DATE, KNOWN_AT, Operation, SYMBOL, series};

/// The as-of join: adds to each row the latest row of a second table that was known by then, of the same symbol if
/// both have symbols.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JoinKnown {
    /// Look from this moment of the row's date, if it is later than when the row itself was known.
    pub at: Option<Cutoff>,
    /// Ignore rows that had been known for more calendar days than this.
    pub max_age: Option<u32>,
    /// Put before the names of the added columns.
    #[serde(default)]
    pub prefix: String,
}

impl Named for JoinKnown {
    const NAME: &'static str = "join_known";
    const DOC: &'static str = r#"
        (other, at = (), max_age = (), prefix = "")
        Adds the columns of the latest row of the table `other` that was known by then, of the same symbol if both
        have symbols. Of rows known together, the last `period_end` counts.
        - `at`: `"close"`, or `"next_open"` to look until just before the next weekday's open; by default, when the
          row itself was known
        - `max_age`: ignores rows that had been known for more calendar days
        - `prefix`: put before the added names
        > prices.join_known(data.fundamentals, #{ max_age: 200 })"#;
}

impl JoinKnown {
    fn by_symbol(left: &Schema, right: &Schema) -> bool {
        column::has(left, SYMBOL) && column::has(right, SYMBOL)
    }

    /// The second table's own keys say nothing new, unless a prefix asks for them.
    fn left_out(&self) -> &'static [&'static str] {
        if self.prefix.is_empty() { &[SYMBOL, DATE] } else { &[SYMBOL] }
    }
}

impl Operation for JoinKnown {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        if column::has(inputs[1], SYMBOL) {
            inputs.iter().try_for_each(|schema| column::require(schema, SYMBOL, Type::Text))?;
        }
        if self.at.is_some() {
            column::require(inputs[0], DATE, Type::Date)?;
            market_of(inputs[0])?;
        }
        attached_schema(inputs[0], inputs[1], self.left_out(), &self.prefix)
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (left, right) = (&inputs[0], &inputs[1]);
        let mut known_at = column::known_at(left)?;
        if let Some(cutoff) = self.at {
            // Without the dataset's calendar, the next weekday is the earliest that the market can open.
            let calendar = Calendar { market: market_of(left.schema_ref())?, days: Vec::new() };
            let instants: HashMap<i32, i64> =
                distinct_days(left)?.into_iter().map(|day| (day, calendar.instant(day, cutoff))).collect();
            for (known, date) in known_at.iter_mut().zip(column::dates(left, DATE)?) {
                *known = date.map_or(*known, |date| instants[&date].max(*known));
            }
        }
        let by_symbol = Self::by_symbol(left.schema_ref(), right.schema_ref());
        let symbols = |table| -> Result<Vec<Option<&str>>> {
            Ok(if by_symbol { column::texts(table, SYMBOL)?.iter().collect() } else { vec![None; table.num_rows()] })
        };
        let (right_known, right_symbols) = (column::known_at(right)?, symbols(right)?);
        // Of periods filed together, the last is the current one.
        let periods = column::dates(right, "period_end").ok();
        let mut histories: HashMap<Option<&str>, Vec<u32>> = HashMap::default();
        for mut rows in series::histories(right)? {
            rows.sort_by_key(|&row| (right_known[row as usize], periods.map(|periods| periods.value(row as usize))));
            if rows.get(1).is_some_and(|&row| right_known[row as usize] == column::ALWAYS) {
                return Err(Error::script(
                    "the joined table has several undated rows for one symbol, so none is the latest",
                )
                .hint("its time has to be in a column called date, published, filed or known_at"));
            }
            histories.insert(right_symbols[rows[0] as usize], rows);
        }
        let latest = |(symbol, &now): (Option<&str>, &i64)| {
            let rows = histories.get(&symbol)?;
            let row = *rows[..rows.partition_point(|&row| right_known[row as usize] <= now)].last()?;
            let age = now.saturating_sub(right_known[row as usize]);
            self.max_age.is_none_or(|days| age <= i64::from(days).saturating_mul(DAY)).then_some(row)
        };
        let matches: Vec<Option<u32>> = symbols(left)?.into_iter().zip(&known_at).map(latest).collect();
        attach(left, right, self.left_out(), &matches, known_at)
    }
}

/// Sets `date` to the first trading day of a second table by whose cutoff each row was known, and makes the row known
/// at that cutoff. Rows from before the first day, or after the last cutoff, are dropped.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ByTradingDay {
    /// Where one day's rows end.
    #[serde(default)]
    pub cutoff: Cutoff,
}

impl Named for ByTradingDay {
    const NAME: &'static str = "by_trading_day";
    const DOC: &'static str = r#"
        (prices, cutoff = "close")
        Sets `date` to the first trading day by whose `"close"` or `"next_open"` the row was known, and makes it known
        then. Rows outside the days of `prices` are dropped.
        > news.by_trading_day(prices).group(["symbol", "date"], #{ headlines: count() })"#;
}

impl ByTradingDay {
    /// For each time, the position in `calendar` of the day that it belongs to.
    pub fn positions(&self, calendar: &Calendar, known_at: &[i64]) -> Vec<Option<usize>> {
        let cutoffs = calendar.instants(self.cutoff);
        // Older rows would all pile up on the first day.
        let start = calendar.days.first().map_or(i64::MAX, |&first| calendar.market.close(first - 1));
        let position = |&time: &i64| {
            Some(cutoffs.partition_point(|&cutoff| cutoff < time)).filter(|&at| at < cutoffs.len() && time > start)
        };
        known_at.iter().map(position).collect()
    }
}

impl Operation for ByTradingDay {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[1], DATE, Type::Date)?;
        market_of(inputs[1])?;
        Ok(column::with_fields(inputs[0], [Type::Date.field(DATE)]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let calendar = Calendar::of(&inputs[1])?;
        let positions = (0..).zip(self.positions(&calendar, &column::known_at(&inputs[0])?));
        let (rows, positions): (Vec<u32>, Vec<u32>) = positions.filter_map(|(row, at)| Some((row, at? as u32))).unzip();
        context.count(Self::NAME, "dropped: outside the dates of the prices", inputs[0].num_rows() - rows.len());
        let dates = column::from_dates(series::pick(&calendar.days, &positions));
        let known_at = column::from_instants(series::pick(&calendar.instants(self.cutoff), &positions));
        Ok(column::with_arrays(&column::take_rows(&inputs[0], &rows)?, [(DATE, dates), (KNOWN_AT, known_at)]))
    }
}
