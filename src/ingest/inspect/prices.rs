//! The faults of daily bars.

use std::collections::BTreeSet;

use arrow::array::{Array, RecordBatch};
use foldhash::HashSet;

use super::Inspected;
use crate::error::{Error, Result};
use crate::ingest::counted;
use crate::market::{ADJUSTED_CLOSE, Market, raw};
use crate::table::column::{self, Day};
use crate::table::{DATE, SYMBOL};

/// The least ratio of two closes that is reported: a three-for-two split, on a day on which the stock rose.
const JUMP: f64 = 1.4;

/// Whether a jump by `ratio` is a split's, give or take an ordinary day's move.
fn is_split_ratio(ratio: f64) -> bool {
    let is_near = |split: f64| (ratio.max(1.0 / ratio) / split - 1.0).abs() < 0.07;
    // Reverse splits are by whole numbers.
    is_near(ratio.max(1.0 / ratio).round()) || ratio < 1.0 && (is_near(1.5) || is_near(2.5))
}

/// Also gives the trading days. Fails, once all faults are found, if scripts cannot load the table.
pub(super) fn inspect(
    table: &RecordBatch,
    market: &Market,
    trading_days: &mut Vec<i32>,
    found: &mut Inspected,
) -> Result<()> {
    let (symbols, dates) = (column::texts(table, SYMBOL)?, column::dates(table, DATE)?);
    let [open, high, low, close, adjusted, volume] =
        ["open", "high", "low", "close", ADJUSTED_CLOSE, "volume"].map(|name| raw::numbers(table, name));
    let [open, high, low, close, adjusted, volume] = [open?, high?, low?, close?, adjusted?, volume?];
    let key = |row: &usize| (symbols.value(*row), dates.value(*row));
    let name = |row: &usize| format!("{} {}", symbols.value(*row), Day(dates.value(*row)));

    let (mut rows, keyless): (Vec<usize>, Vec<usize>) =
        (0..table.num_rows()).partition(|&row| symbols.is_valid(row) && dates.is_valid(row));
    found.find("rows with no symbol or date", &keyless, |row| format!("row {}", row + 1));
    rows.sort_by_key(key);
    let repeats: Vec<usize> =
        rows.windows(2).filter(|pair| key(&pair[0]) == key(&pair[1])).map(|pair| pair[1]).collect();
    found.find("repeats of a symbol and date", &repeats, name);
    rows.dedup_by_key(|row| key(row));

    let has_traded = |row: &&usize| volume[**row] > 0.0 && close[**row] > 0.0;
    let traded: HashSet<i32> = rows.iter().filter(has_traded).map(|row| key(row).1).collect();
    *trading_days = traded.iter().copied().collect();
    trading_days.sort_unstable();
    found.coverage.push(counted(traded.len(), "trading day"));
    let fillers: BTreeSet<i32> = rows.iter().map(|row| key(row).1).filter(|day| !traded.contains(day)).collect();
    found.find("dates on which no stock has volume", fillers, |day| Day(day).to_string());
    found.find_breaks("gaps of two weeks or more with no trading day", trading_days);
    let weekends = trading_days.iter().filter(|&&day| Day(day).civil().weekday().to_monday_one_offset() > 5);
    found.find("trading days on a weekend", weekends.filter(|_| market.name() != "UTC"), |&day| Day(day).to_string());

    let is_price = |price: f64| price > 0.0;
    let mut bars = |what, test: &dyn Fn(usize) -> bool| found.find(what, rows.iter().filter(|&&row| test(row)), name);
    let has_range = |row: usize| is_price(high[row]) && is_price(low[row]);
    let is_outside =
        |price: f64, row: usize| is_price(price) && has_range(row) && (price > high[row] || price < low[row]);
    bars("bars with an open or close outside their high and low", &|row| {
        is_outside(open[row], row) || is_outside(close[row], row)
    });
    bars("bars with no close above zero", &|row| !is_price(close[row]));
    bars("bars with no open above zero", &|row| !is_price(open[row]));
    bars("bars with no high or low above zero", &|row| !has_range(row));
    bars("bars with a volume of zero (suspended)", &|row| volume[row] == 0.0 && traded.contains(&key(&row).1));
    bars("bars with a missing or negative volume", &|row| volume[row].is_nan() || volume[row] < 0.0);

    rows.retain(|row| traded.contains(&key(row).1) && is_price(close[*row]));
    let position = |row: &usize| trading_days.partition_point(|&day| day < key(row).1);
    let histories = || rows.chunk_by(|a, b| key(a).0 == key(b).0);
    let steps = || histories().flat_map(|history| history.windows(2)).map(|pair| (pair[0], pair[1]));
    let missing = steps().flat_map(|(before, row)| (position(&before) + 1..position(&row)).map(move |day| (row, day)));
    found.find("bars missing within a symbol's history", missing, |(row, day)| {
        format!("{} {}", key(&row).0, Day(trading_days[day]))
    });
    found.find(
        "symbols that start late",
        histories().map(|history| &history[0]).filter(|first| position(first) > 0),
        name,
    );
    let lasts = histories().filter_map(<[usize]>::last);
    found.find("symbols that end early", lasts.filter(|last| position(last) + 1 < trading_days.len()), name);

    let change = |(before, row): (usize, usize)| match is_price(adjusted[before]) && is_price(adjusted[row]) {
        true => adjusted[row] / adjusted[before],
        false => close[row] / close[before],
    };
    let name_change = |step: (usize, usize)| format!("{} ({:+.0}%)", name(&step.1), 100.0 * (change(step) - 1.0));
    // A split happens overnight, so the open has jumped already.
    let is_overnight = |(_, row): (usize, usize)| !is_price(open[row]) || (close[row] / open[row]).ln().abs() < 0.2;
    let jumps = steps().filter(|&step| !(1.0 / JUMP..=JUMP).contains(&change(step)));
    let (splits, others): (Vec<_>, Vec<_>) =
        jumps.partition(|&step| is_split_ratio(change(step)) && is_overnight(step));
    found.find("jumps that look like unadjusted splits", splits, name_change);
    found.find("other jumps by a factor of 1.4 or more", others, name_change);
    let is_beyond = |&step: &(usize, usize)| {
        let (symbol, day) = key(&step.1);
        market.beyond_limit(symbol, day, close[step.1] / change(step), close[step.1])
            && position(&step.0) + 1 == position(&step.1)
    };
    found.find("moves beyond the price limit", steps().filter(is_beyond), name_change);

    match (keyless.len() + repeats.len(), traded.len()) {
        (1.., _) => {
            Err(Error::input("scripts refuse prices with repeated bars, or with rows that have no symbol or date")
                .hint("import the file into a new dataset, which drops or names them"))
        }
        (_, 0) => Err(Error::input("no bar has both a close and a volume above zero, so there is no trading day")),
        _ => Ok(()),
    }
}
