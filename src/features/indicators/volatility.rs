//! Bands and ranges.

use super::shared::{combine, percent_above, position, wilder};
use super::{Bars, Columns};
use crate::table::rolling::{max, mean, min, std};

pub(super) fn add(bars: &Bars, columns: &mut Columns) {
    let Bars { high, low, close, .. } = *bars;
    let width = |lower: &[f64], upper: &[f64], middle: &[f64]| bars.each(|t| (upper[t] - lower[t]) / middle[t] * 100.0);
    // Prices move in ticks, so a close often lies exactly on a band: rounding must not push it across.
    let above =
        |left: &[f64], right: &[f64]| combine(left, right, |left, right| f64::from(left - right > 1e-13 * right.abs()));

    // Bollinger bands.
    let (average, spread) = (mean(close, 20), std(close, 20, 0));
    let upper = bars.each(|t| average[t] + 2.0 * spread[t]);
    let lower = bars.each(|t| average[t] - 2.0 * spread[t]);
    columns.add_price("volatility_bbm", 19, average.clone());
    columns.add_price("volatility_bbh", 19, upper.clone());
    columns.add_price("volatility_bbl", 19, lower.clone());
    columns.add("volatility_bbw", 19, width(&lower, &upper, &average));
    columns.add_around(0.5, "volatility_bbp", 19, position(close, &lower, &upper, 1.0));
    columns.add("volatility_bbhi", 19, above(close, &upper));
    columns.add("volatility_bbli", 19, above(&lower, close));

    // Keltner's original channel: the typical price, plus and minus the range.
    let middle = mean(&bars.typical_price(), 10);
    let upper = mean(&bars.each(|t| (4.0 * high[t] - 2.0 * low[t] + close[t]) / 3.0), 10);
    let lower = mean(&bars.each(|t| (4.0 * low[t] - 2.0 * high[t] + close[t]) / 3.0), 10);
    columns.add_price("volatility_kcc", 9, middle.clone());
    columns.add_price("volatility_kch", 9, upper.clone());
    columns.add_price("volatility_kcl", 9, lower.clone());
    columns.add("volatility_kcw", 9, width(&lower, &upper, &middle));
    columns.add_around(0.5, "volatility_kcp", 9, position(close, &lower, &upper, 1.0));
    columns.add("volatility_kchi", 9, above(close, &upper));
    columns.add("volatility_kcli", 9, above(&lower, close));

    // Donchian channel.
    let (lower, upper) = (min(low, 20), max(high, 20));
    columns.add_price("volatility_dcl", 19, lower.clone());
    columns.add_price("volatility_dch", 19, upper.clone());
    columns.add_price("volatility_dcm", 19, combine(&lower, &upper, f64::midpoint));
    columns.add("volatility_dcw", 19, width(&lower, &upper, &average));
    columns.add_around(0.5, "volatility_dcp", 19, position(close, &lower, &upper, 1.0));

    columns.add("volatility_atr", 9, wilder(&bars.true_range(), 0, 10));

    let drawdown = percent_above(close, &max(close, 14));
    let mean_square = mean(&bars.each(|t| drawdown[t].powi(2)), 14);
    columns.add("volatility_ui", 26, bars.each(|t| mean_square[t].sqrt()));
}
