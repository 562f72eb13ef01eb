//! How today's data differs from what a model was trained on.

use std::collections::BTreeSet;

use arrow::array::{Array, RecordBatch};

use super::saved::{Index, SavedModel};
use crate::error::Result;
use crate::market::Stamp;
use crate::samples::{StockBars, Unseen};
use crate::table::column::{self, ALWAYS, show_instant};
use crate::table::{Evaluator, Plan, SYMBOL};

/// How many symbols a message names.
const NAMED: usize = 10;
/// A smaller change in a stored close is a vendor's correction.
const RESTATED: f64 = 0.01;

/// Some symbols as a message names them; `None` if there are none.
pub(super) fn named<'a>(symbols: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let symbols: BTreeSet<&str> = symbols.into_iter().collect();
    let more = symbols.len().checked_sub(NAMED + 1).map(|more| format!(" and {} more", more + 1));
    let named = Vec::from_iter(symbols.into_iter().take(NAMED)).join(", ");
    (!named.is_empty()).then(|| format!("{named}{}", more.unwrap_or_default()))
}

/// Warnings of stocks that have come or gone since the run, or whose prices have been restated.
pub(super) fn in_prices(index: &Index, model: &SavedModel, bars: &RecordBatch) -> Result<Vec<String>> {
    let listed: BTreeSet<&str> = column::texts(bars, SYMBOL)?.iter().flatten().collect();
    let mut restated = Vec::new();
    for (symbol, (date, close)) in &index.closes {
        let stock = StockBars::find(bars, symbol)?;
        let differs =
            stock.dates.binary_search(&date.0).is_ok_and(|row| (stock.close[row] / close - 1.0).abs() > RESTATED);
        restated.extend(differs.then_some(symbol.as_str()));
    }
    let crosses = model.table.steps().any(|(_, step)| step.mentions("rank") || step.mentions("daily"));
    let gone = index.closes.keys().map(String::as_str).filter(|symbol| crosses && !listed.contains(symbol));
    let is_fixed = model.table.symbols().is_some() && !index.closes.is_empty();
    let new = listed.iter().copied().filter(|&symbol| is_fixed && !index.closes.contains_key(symbol));
    let warnings = [
        named(restated).map(|all| {
            format!("the past prices of {all} have changed since the run, as after a split: run the script again")
        }),
        named(gone)
            .map(|all| format!("the inputs compare stocks with each other, and the prices no longer have {all}")),
        named(new).map(|all| format!("no forecast for {all}: new since the run, whose script chose its stocks")),
    ];
    Ok(warnings.into_iter().flatten().collect())
}

/// A warning for each of the user's files behind `table` that has paused for longer than ever before.
pub(super) fn in_files(table: &Plan, decided_at: i64, evaluator: &Evaluator) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for file in table.nodes().into_iter().filter(|node| node.is::<Stamp>()) {
        let Some(name) = file.sources().into_keys().find(|name| name.ends_with(" file")) else { continue };
        let mut times = column::known_at(&evaluator.evaluate(file)?.table)?;
        times.retain(|&time| time != ALWAYS && time <= decided_at);
        let longest = times.windows(2).map(|pair| pair[1] - pair[0]).max();
        let last = times.last().filter(|&last| longest.is_some_and(|longest| decided_at - last > longest));
        warnings.extend(last.map(|&last| format!("{name} is stale: its last row is of {}", show_instant(last))));
    }
    Ok(warnings)
}

/// A warning of the stocks that have no headline among the recent `headlines`, while others do.
pub(super) fn without_news(headlines: &RecordBatch, unseen: &Unseen) -> Option<String> {
    // A headline that names no stock may count for all.
    let symbols =
        column::texts(headlines, SYMBOL).ok().filter(|symbols| symbols.null_count() == 0 && !symbols.is_empty())?;
    let covered: foldhash::HashSet<&str> = symbols.iter().flatten().collect();
    let bare = named(unseen.stocks.iter().map(|stock| &*stock.symbol).filter(|symbol| !covered.contains(symbol)))?;
    Some(format!("the model sees no recent headline of {bare}; does the news spell the symbols as the prices do?"))
}
