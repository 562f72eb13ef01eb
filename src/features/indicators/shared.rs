//! Formulas that several indicators are built from.

use super::Bars;
use crate::table::rolling::{ema, lag, max, min};

impl Bars<'_> {
    /// A series with `formula(t)` in each row `t`.
    pub(super) fn each(&self, formula: impl FnMut(usize) -> f64) -> Vec<f64> {
        (0..self.close.len()).map(formula).collect()
    }

    /// As [`Self::each`], for a formula that reads row `t - 1`: the first row is NaN.
    pub(super) fn each_after_first(&self, mut formula: impl FnMut(usize) -> f64) -> Vec<f64> {
        self.each(|t| if t == 0 { f64::NAN } else { formula(t) })
    }

    pub(super) fn typical_price(&self) -> Vec<f64> {
        self.each(|t| (self.high[t] + self.low[t] + self.close[t]) / 3.0)
    }

    /// The day's range, stretched to the previous close where there is one.
    pub(super) fn true_range(&self) -> Vec<f64> {
        let (high, low, previous) = (self.high, self.low, lag(self.close, 1));
        self.each(|t| (high[t] - low[t]).max((high[t] - previous[t]).abs()).max((low[t] - previous[t]).abs()))
    }
}

pub(super) fn combine(left: &[f64], right: &[f64], formula: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    left.iter().zip(right).map(|(&left, &right)| formula(left, right)).collect()
}

pub(super) fn difference(left: &[f64], right: &[f64]) -> Vec<f64> {
    combine(left, right, |left, right| left - right)
}

pub(super) fn ratio(left: &[f64], right: &[f64]) -> Vec<f64> {
    combine(left, right, |left, right| left / right)
}

/// How far `values` are above `base`, in percent.
pub(super) fn percent_above(values: &[f64], base: &[f64]) -> Vec<f64> {
    combine(values, base, |value, base| (value - base) / base * 100.0)
}

/// The change over `rows` rows, in percent.
pub(super) fn rate_of_change(values: &[f64], rows: usize) -> Vec<f64> {
    percent_above(values, &lag(values, rows))
}

/// Where `values` lie between `lower` (0) and `upper` (`scale`).
pub(super) fn position(values: &[f64], lower: &[f64], upper: &[f64], scale: f64) -> Vec<f64> {
    (0..values.len()).map(|t| scale * (values[t] - lower[t]) / (upper[t] - lower[t])).collect()
}

/// Where `values` lie within their own range over `window` rows, from 0 to `scale`.
pub(super) fn stochastic(values: &[f64], window: usize, scale: f64) -> Vec<f64> {
    position(values, &min(values, window), &max(values, window), scale)
}

/// The exponential average over `span` rows, from the row at which it has seen that many.
pub(super) fn smooth(values: &[f64], span: usize) -> Vec<f64> {
    ema(values, 2.0 / (span + 1) as f64, span)
}

/// Wilder's average of `values[first..]`: the plain mean of `window` rows, then exponential with weight `1 / window`.
pub(super) fn wilder(values: &[f64], first: usize, window: usize) -> Vec<f64> {
    let mut seeded = vec![f64::NAN; values.len()];
    let end = first + window;
    if end <= values.len() {
        seeded[end - 1] = values[first..end].iter().sum::<f64>() / window as f64;
        seeded[end..].copy_from_slice(&values[end..]);
    }
    ema(&seeded, 1.0 / window as f64, 1)
}

/// `formula` of each full window, for what has no running form.
pub(super) fn over_windows(values: &[f64], window: usize, formula: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let mut results = vec![f64::NAN; (window - 1).min(values.len())];
    results.extend(values.windows(window).map(formula));
    results
}
