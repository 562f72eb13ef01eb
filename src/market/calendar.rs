//! Trading days, and the moments in them at which decisions are taken.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::Market;
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, Day, Type};
use crate::table::{Context, DATE, KNOWN_AT, Operation};

/// The schema metadata in which a dataset's tables carry their market.
const MARKET: &str = "ablate.market";

/// A moment of day T.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cutoff {
    /// The close of T.
    #[default]
    Close,
    /// Just before the open of the next trading day.
    NextOpen,
}

/// A market's trading days, as the prices show them.
pub struct Calendar {
    /// The hours and the price limits.
    pub market: Market,
    /// The days, in order.
    pub days: Vec<i32>,
}

impl Calendar {
    /// The days of a table of bars. Fails if it has no dates or no market.
    pub fn of(bars: &RecordBatch) -> Result<Self> {
        Ok(Self { market: market_of(bars.schema_ref())?, days: distinct_days(bars)? })
    }

    /// The trading day that is `count` after `date`, if the prices reach that far.
    pub fn after(&self, date: i32, count: usize) -> Option<i32> {
        self.days.get((self.days.partition_point(|&day| day <= date) + count).checked_sub(1)?).copied()
    }

    /// The instant of `cutoff` on `date`.
    pub fn instant(&self, date: i32, cutoff: Cutoff) -> i64 {
        match cutoff {
            Cutoff::Close => self.market.close(date),
            Cutoff::NextOpen => {
                // Past the last price, the next weekday is the earliest that trading can resume.
                let next = self.after(date, 1).unwrap_or_else(|| next_weekday(date));
                self.market.close(date).max(self.market.open(next) - 1)
            }
        }
    }

    /// The instant of `cutoff` on each trading day.
    pub fn instants(&self, cutoff: Cutoff) -> Vec<i64> {
        self.days.iter().map(|&day| self.instant(day, cutoff)).collect()
    }
}

/// The distinct dates of a table, in order. Fails if it has no `date` column.
pub fn distinct_days(table: &RecordBatch) -> Result<Vec<i32>> {
    let distinct: foldhash::HashSet<i32> = column::dates(table, DATE)?.iter().flatten().collect();
    let mut days: Vec<i32> = distinct.into_iter().collect();
    days.sort_unstable();
    Ok(days)
}

pub(crate) fn next_weekday(date: i32) -> i32 {
    date + match Day(date).civil().weekday() {
        jiff::civil::Weekday::Friday => 3,
        jiff::civil::Weekday::Saturday => 2,
        _ => 1,
    }
}

/// The market of the dataset that a table comes from. Fails for a table that comes from none.
pub fn market_of(schema: &Schema) -> Result<Market> {
    let market = schema.metadata().get(MARKET).and_then(|json| serde_json::from_str(json).ok());
    market.ok_or_else(|| Error::script("this table does not come from a dataset, so its market is unknown"))
}

pub(super) fn in_market(schema: Schema, market: &Market) -> Schema {
    schema.with_metadata(std::collections::HashMap::from([(MARKET.to_owned(), serde_json::json!(market).to_string())]))
}

/// One row for each date of a table, so that many trials can share the work of finding them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TradingDays {}

impl Named for TradingDays {
    const NAME: &'static str = "trading_days";
    const DOC: &'static str = "
        A row for each date of the table, known at its close.
        > prices.trading_days()";
}

impl Operation for TradingDays {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[0], DATE, Type::Date)?;
        market_of(inputs[0])?;
        Ok(Schema::new(vec![Type::Date.field(DATE), Type::Instant.field(KNOWN_AT)]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let calendar = Calendar::of(&inputs[0])?;
        let closes = column::from_instants(calendar.instants(Cutoff::Close));
        Ok(vec![column::from_dates(calendar.days), closes])
    }
}
