//! Statistics of a set of numbers: a rolling window, a day or a group.

use serde::{Deserialize, Serialize};

use crate::table::rolling;

/// A summary of some numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// Their sample standard deviation.
    Std,
    /// The smallest.
    Min,
    /// The largest.
    Max,
}

impl Statistic {
    /// All of them.
    pub const ALL: [Self; 5] = [Self::Sum, Self::Mean, Self::Std, Self::Min, Self::Max];

    /// Its name in scripts.
    pub fn name(self) -> &'static str {
        ["sum", "mean", "std", "min", "max"][self as usize]
    }

    /// The statistic of each `window` consecutive values; NaN while the window is short or holds a NaN.
    pub fn rolling(self, values: &[f64], window: usize) -> Vec<f64> {
        match self {
            Self::Sum => rolling::sum(values, window),
            Self::Mean => rolling::mean(values, window),
            Self::Std => rolling::std(values, window, 1),
            Self::Min => rolling::min(values, window),
            Self::Max => rolling::max(values, window),
        }
    }

    /// The statistic of the values that are not NaN. Of none, the sum is 0 and the others are NaN.
    pub fn of(self, values: impl IntoIterator<Item = f64>) -> f64 {
        let present: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
        if present.is_empty() {
            return if self == Self::Sum { 0.0 } else { f64::NAN };
        }
        self.rolling(&present, present.len())[present.len() - 1]
    }
}
