//! What a result takes on trust.

use crate::error::Result;
use crate::market::bars_behind;
use crate::table::{DATE, Evaluator, MEMBER, Note, Plan, SYMBOL, column};

/// With fewer stocks than this, it is no surprise that all survive.
const MIN_STOCK_COUNT: usize = 5;
/// Real markets lose more than this share of their stocks in a year.
const MIN_YEARLY_ATTRITION: f64 = 0.01;
/// A stock whose last bar is this many calendar days before the dataset's has ended.
const END_TOLERANCE_DAYS: i32 = 30;

/// The assumptions among `notes`, after one on survivorship if the dataset behind `prices` seems to hold only survivors.
/// Fails if its prices cannot be computed.
pub(crate) fn list_assumptions<'a>(
    notes: impl Iterator<Item = &'a Note> + Clone,
    prices: &Plan,
    evaluator: &Evaluator,
) -> Result<Vec<String>> {
    let is_real = notes.clone().all(|note| *note != Note::Simulated);
    let bars = bars_behind(prices).filter(|bars| is_real && !column::has(bars.schema(), MEMBER));
    let survivorship = bars.map(|bars| describe_survivorship(bars, evaluator)).transpose()?.flatten();
    let noted = notes.filter_map(|note| if let Note::Assumption(text) = note { Some(text.clone()) } else { None });
    Ok(survivorship.into_iter().chain(noted).collect())
}

fn describe_survivorship(bars: &Plan, evaluator: &Evaluator) -> Result<Option<String>> {
    let bars = evaluator.evaluate(bars)?.table;
    let (symbols, dates) = (column::texts(&bars, SYMBOL)?, column::dates(&bars, DATE)?.values());
    let Some((first, last)) = dates.iter().min().zip(dates.iter().max()) else { return Ok(None) };
    let is_last_bar = |&row: &usize| row + 1 == dates.len() || symbols.value(row) != symbols.value(row + 1);
    let last_dates: Vec<i32> = (0..dates.len()).filter(is_last_bar).map(|row| dates[row]).collect();
    let (stock_count, years) = (last_dates.len(), f64::from(last - first) / 365.25);
    let ended_count = last_dates.iter().filter(|&&date| date < last - END_TOLERANCE_DAYS).count();
    let is_suspicious = stock_count >= MIN_STOCK_COUNT
        && years >= 1.0
        && (ended_count as f64) < MIN_YEARLY_ATTRITION * years * stock_count as f64;
    Ok(is_suspicious.then(|| {
        format!(
            "The stocks may be survivors only: {} of {stock_count} trade until the last date, and there is no members.parquet.",
            stock_count - ended_count
        )
    }))
}
