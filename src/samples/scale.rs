//! Standardising.

use serde::{Deserialize, Serialize};

/// A value is an extreme outlier if it lies this many times as far from the median as the [`SPREAD_QUANTILE`] does.
const OUTLIER_FACTOR: f64 = 100.0;
const SPREAD_QUANTILE: f64 = 0.9;
/// The median and the spread are estimated from at most this many values.
const MAX_QUANTILE_SAMPLE: usize = 4096;
/// Values closer than this share of their size differ only by rounding.
const ROUNDING: f64 = 1e-10;

/// A mean and a standard deviation above zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    mean: f64,
    deviation: f64,
}

impl Scale {
    /// The scale of the values that are not NaN, or `None` if they are constant but for rounding.
    pub fn fit(values: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let present = values.filter(|value| !value.is_nan());
        let (count, sum) = present.clone().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
        let mean = sum / count;
        let deviation = (present.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        (deviation.is_finite() && deviation > ROUNDING * mean.abs()).then_some(Self { mean, deviation })
    }

    /// As [`Scale::fit`] without extreme outliers, of which one would make all other z-scores equal.
    pub fn fit_robust(values: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let present = values.filter(|value| !value.is_nan());
        let stride = present.clone().count().div_ceil(MAX_QUANTILE_SAMPLE);
        let mut sample: Vec<f64> = present.clone().step_by(stride.max(1)).collect();
        let median = select_quantile(&mut sample, 0.5)?;
        // In a sparse column most values equal the median, and the others set the spread.
        let distances = sample.into_iter().map(|value| (value - median).abs());
        let mut distances: Vec<f64> = distances.filter(|&distance| distance > ROUNDING * median.abs()).collect();
        let limit =
            select_quantile(&mut distances, SPREAD_QUANTILE).map_or(f64::INFINITY, |spread| OUTLIER_FACTOR * spread);
        Self::fit(present.filter(move |value| (value - median).abs() <= limit))
    }

    /// The z-score of `value`.
    pub fn apply(&self, value: f64) -> f64 {
        (value - self.mean) / self.deviation
    }

    /// The value whose z-score is `score`.
    pub fn undo(&self, score: f64) -> f64 {
        score * self.deviation + self.mean
    }
}

fn select_quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let index = (share * values.len().checked_sub(1)? as f64) as usize;
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}
