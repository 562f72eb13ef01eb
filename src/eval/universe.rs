//! The stocks that a portfolio may choose from on each day, and the prices at which they trade.

use std::ops::RangeInclusive;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::market::{Calendar, Cutoff, Market, TradingDays, bars_behind};
use crate::samples::StockBars;
use crate::table::column::{self, Day, Type, show_instant};
use crate::table::{DATE, Evaluator, Plan, SYMBOL};

/// A stock counts as delisted once it has had no bar for this many trading days.
const DELISTING_DAYS: usize = 20;

/// A grid of trading days by stocks. A cell's number is `day * stocks + stock`.
pub struct Universe {
    /// The table that says which stocks belong on which days.
    pub(super) table: RecordBatch,
    /// The dataset's own bars, whatever a script did to its table.
    pub(super) bars: RecordBatch,
    pub(super) calendar: Calendar,
    pub(super) symbols: Vec<String>,
    /// The days of the scores, and the one after the last if the prices have it.
    pub(super) days: Vec<i32>,
    /// When each day closes.
    pub(super) closes: Vec<i64>,
    /// The last instant before the open that follows each day.
    deadlines: Vec<i64>,
    pub(super) quotes: Vec<Quote>,
    /// Whether the table has the stock on that day, and the stock is a member.
    pub(super) listed: Vec<bool>,
}

/// One stock on one day. Prices are adjusted, and NaN where there are none.
#[derive(Clone, Copy)]
pub(super) struct Quote {
    pub open: f64,
    pub close: f64,
    pub state: State,
    /// Whether the open or the close lies outside the day's price limits.
    pub beyond_limit: bool,
}

/// What can be done at the open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Trading,
    LockedUp,
    LockedDown,
    NoOpen,
    /// No volume, or no bar.
    Suspended,
    /// No bar for [`DELISTING_DAYS`]. Whether one comes later cannot be known yet.
    Gone,
}

impl Universe {
    /// Fails unless `prices` has symbols and dates and comes from a dataset's prices.
    pub fn check(prices: &Plan) -> Result<&Plan> {
        require_keys(prices.schema())?;
        bars_behind(prices).ok_or_else(|| {
            Error::script("the table of prices does not come from a dataset")
                .hint("give data.prices, or the part of it that the portfolio may choose from")
        })
    }

    /// The rows of `prices` over the trading days that cover `dates`.
    /// Fails as [`Universe::check`] does, if the prices have none of those days, or if a row was known too late.
    pub fn new(prices: &Plan, evaluator: &Evaluator, dates: RangeInclusive<i32>) -> Result<Self> {
        let bars = Self::check(prices)?;
        let days = evaluator.evaluate(&Plan::of(TradingDays {}, &[bars])?)?.table;
        let bars = evaluator.evaluate(bars)?.table;
        let (table, calendar) = (evaluator.evaluate(prices)?.table, Calendar::of(&days)?);
        let [first, last] = [dates.start(), dates.end()].map(|date| calendar.days.partition_point(|day| day <= date));
        let days = calendar.days[first.saturating_sub(1)..calendar.days.len().min(last + 1)].to_vec();
        if days.len() < 2 {
            let [from, until] = [*dates.start(), *dates.end()].map(Day);
            let [start, end] = [0, calendar.days.len() - 1].map(|at| Day(calendar.days[at]));
            return Err(Error::input(format!(
                "no score can be traded: the scores run from {from} to {until}, and the prices from {start} to {end}"
            )));
        }
        let (runs, mut last) = (column::texts(&table, SYMBOL)?.iter().flatten(), None);
        let distinct: foldhash::HashSet<&str> = runs.filter(|&symbol| last.replace(symbol) != Some(symbol)).collect();
        let mut symbols: Vec<String> = distinct.into_iter().map(str::to_owned).collect();
        symbols.sort_unstable();
        if symbols.is_empty() {
            return Err(Error::input("the table of prices has no rows"));
        }

        let absent = Quote { open: f64::NAN, close: f64::NAN, state: State::Suspended, beyond_limit: false };
        let cells = days.len() * symbols.len();
        let (mut quotes, mut member) = (vec![absent; cells], vec![false; cells]);
        for (stock, symbol) in symbols.iter().enumerate() {
            let bars = StockBars::find(&bars, symbol)?;
            let mut row = bars.dates.partition_point(|&date| date < days[0]);
            for (cell, day) in (stock..).step_by(symbols.len()).zip(&days) {
                match bars.dates.get(row) {
                    Some(date) if date == day => {
                        (quotes[cell], member[cell]) = (Quote::of(&bars, row, &calendar.market), bars.is_member(row));
                        row += 1;
                    }
                    _ => {
                        let deadline =
                            row.checked_sub(1).and_then(|last| calendar.after(bars.dates[last], DELISTING_DAYS));
                        if deadline.is_some_and(|deadline| *day > deadline) {
                            quotes[cell].state = State::Gone;
                        }
                    }
                }
            }
        }
        let deadlines = days.iter().map(|&day| calendar.instant(day, Cutoff::NextOpen)).collect();
        let (closes, listed) = (days.iter().map(|&day| calendar.market.close(day)).collect(), vec![false; cells]);
        let mut universe = Self { table, bars, calendar, symbols, days, closes, deadlines, quotes, listed };
        for cell in universe.cells(&universe.table, |_| true)?.into_iter().flatten() {
            universe.listed[cell] = member[cell];
        }
        Ok(universe)
    }

    /// The cell of each row that `wanted` accepts, or why it has none. A closed day counts as the trading day before.
    /// Fails if such a row was not known before the next open.
    pub(super) fn cells(
        &self,
        table: &RecordBatch,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<Result<usize, &'static str>>> {
        let (symbols, dates) = (column::texts(table, SYMBOL)?, column::dates(table, DATE)?);
        let stocks: HashMap<&str, usize> = self.symbols.iter().map(String::as_str).zip(0..).collect();
        let spans = self.days.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
        let day_of: Vec<usize> = spans.enumerate().flat_map(|(day, span)| std::iter::repeat_n(day, span)).collect();
        let place = |row: usize| {
            if !wanted(row) || symbols.is_null(row) || dates.is_null(row) {
                return Err("the symbol, the date or the score is missing");
            }
            let stock = *stocks.get(symbols.value(row)).ok_or("the symbol is not among the prices")?;
            let offset =
                usize::try_from(dates.value(row) - self.days[0]).map_err(|_| "dated before the first price")?;
            Ok((*day_of.get(offset).ok_or("the prices have no later open")?, stock))
        };
        let cell = |(row, known_at): (usize, i64)| match place(row) {
            Ok((day, stock)) if known_at > self.deadlines[day] => Err(Error::script(format!(
                "look-ahead: the row of {} for {} is known only at {}, and is traded at the open of {}",
                self.symbols[stock],
                Day(dates.value(row)),
                show_instant(known_at),
                Day(self.days[day + 1])
            ))
            .hint("date a score by the last day whose data it uses; join_known takes only what was known at the time")),
            placed => Ok(placed.map(|(day, stock)| day * self.symbols.len() + stock)),
        };
        column::known_at(table)?.into_iter().enumerate().map(cell).collect()
    }

    /// How many days have a next open.
    pub(super) fn decision_days(&self) -> usize {
        self.days.len() - 1
    }

    /// One day's part of a grid.
    pub(super) fn on<'a, T>(&self, day: usize, grid: &'a [T]) -> &'a [T] {
        &grid[day * self.symbols.len()..][..self.symbols.len()]
    }
}

/// Fails unless there are symbols and dates.
pub(super) fn require_keys(schema: &Schema) -> Result<()> {
    column::require(schema, SYMBOL, Type::Text).and_then(|()| column::require(schema, DATE, Type::Date))
}

impl Quote {
    fn of(bars: &StockBars<'_>, row: usize, market: &Market) -> Self {
        let (open, close) = (bars.open[row], bars.close[row]);
        let reference = row.checked_sub(1).map_or(f64::NAN, |before| bars.limit_reference(before, row));
        let state = match bars.locks(market, reference, row) {
            _ if !bars.traded(row) => State::Suspended,
            _ if open.is_nan() => State::NoOpen,
            [true, _] => State::LockedUp,
            [_, true] => State::LockedDown,
            _ => State::Trading,
        };
        let beyond = |price| market.beyond_limit(bars.symbol, bars.dates[row], reference, price);
        Self {
            open: if state == State::Suspended { f64::NAN } else { open * (bars.adjusted[row] / close) },
            close: bars.adjusted[row],
            state,
            beyond_limit: beyond(open) || beyond(close),
        }
    }
}
