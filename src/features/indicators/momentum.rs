//! Oscillators and returns.

use super::shared::{combine, difference, percent_above, position, rate_of_change, ratio, smooth, stochastic};
use super::{Bars, Columns};
use crate::table::rolling::{ema, lag, max, mean, min, sum};

pub(super) fn add(bars: &Bars, columns: &mut Columns) {
    let Bars { high, low, close, volume, .. } = *bars;
    let change = difference(close, &lag(close, 1));
    let distance = bars.each(|t| change[t].abs());
    relative_strength(bars, &change, columns);

    let [net, gross] = [&change, &distance].map(|values| smooth(&smooth(values, 25), 13));
    columns.add("momentum_tsi", 37, combine(&net, &gross, |net, gross| net / gross * 100.0));

    let (pressure, range) = (bars.each_after_first(|t| close[t] - low[t].min(close[t - 1])), bars.true_range());
    let [short, medium, long] = [7, 14, 28].map(|window| ratio(&sum(&pressure, window), &sum(&range, window)));
    columns.add_around(
        50.0,
        "momentum_uo",
        28,
        bars.each(|t| 100.0 * (4.0 * short[t] + 2.0 * medium[t] + long[t]) / 7.0),
    );

    let stoch = position(close, &min(low, 14), &max(high, 14), 100.0);
    columns.add_around(50.0, "momentum_stoch", 13, stoch.clone());
    columns.add_around(50.0, "momentum_stoch_signal", 15, mean(&stoch, 3));
    columns.add_around(-50.0, "momentum_wr", 13, bars.each(|t| stoch[t] - 100.0));

    let median = combine(high, low, f64::midpoint);
    columns.add("momentum_ao", 33, difference(&mean(&median, 5), &mean(&median, 34)));
    columns.add("momentum_roc", 12, rate_of_change(close, 12));
    percentage_oscillator(["momentum_ppo", "momentum_ppo_signal", "momentum_ppo_hist"], close, columns);
    percentage_oscillator(["momentum_pvo", "momentum_pvo_signal", "momentum_pvo_hist"], volume, columns);
    columns.add_price("momentum_kama", 9, adaptive_average(bars, &distance));

    columns.add("others_dr", 1, rate_of_change(close, 1));
    columns.add("others_dlr", 1, bars.each_after_first(|t| (close[t] / close[t - 1]).ln() * 100.0));
    columns.add("others_cr", 0, bars.each(|t| (close[t] / close[0] - 1.0) * 100.0));
}

fn relative_strength(bars: &Bars, change: &[f64], columns: &mut Columns) {
    let [gains, losses] = [1.0, -1.0].map(|sign| ema(&bars.each(|t| (sign * change[t]).max(0.0)), 1.0 / 14.0, 14));
    let index =
        combine(&gains, &losses, |gain, loss| if loss == 0.0 { 100.0 } else { 100.0 - 100.0 / (1.0 + gain / loss) });
    let stoch = stochastic(&index, 14, 1.0);
    let fast = mean(&stoch, 3);
    let slow = mean(&fast, 3);
    columns.add_around(50.0, "momentum_rsi", 13, index);
    columns.add_around(0.5, "momentum_stoch_rsi", 26, stoch);
    columns.add_around(0.5, "momentum_stoch_rsi_k", 28, fast);
    columns.add_around(0.5, "momentum_stoch_rsi_d", 30, slow);
}

fn percentage_oscillator([line_name, signal_name, gap_name]: [&'static str; 3], values: &[f64], columns: &mut Columns) {
    let line = percent_above(&smooth(values, 12), &smooth(values, 26));
    let signal = smooth(&line, 9);
    let gap = difference(&line, &signal);
    columns.add(line_name, 25, line);
    columns.add(signal_name, 33, signal);
    columns.add(gap_name, 33, gap);
}

/// Kaufman's average, which speeds up from a span of 30 to one of 2 as the last 10 days' path gets straighter.
fn adaptive_average(bars: &Bars, distance: &[f64]) -> Vec<f64> {
    const FAST: f64 = 2.0 / 3.0;
    const SLOW: f64 = 2.0 / 31.0;
    let (close, path) = (bars.close, sum(distance, 10));
    let mut average = f64::NAN;
    bars.each(|t| {
        if t < 10 {
            average = close[t];
        } else {
            let efficiency = if path[t] == 0.0 { 0.0 } else { (close[t] - close[t - 10]).abs() / path[t] };
            average += (efficiency * (FAST - SLOW) + SLOW).powi(2) * (close[t] - average);
        }
        average
    })
}
