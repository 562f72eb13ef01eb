//! Splits by date into training, validation and test parts.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::error::{Error, Result};
use crate::table::column::Day;

const MAX_FOLDS: usize = 5_000;

/// How a table's dates are divided. Shares count distinct dates, before any row is dropped for warm-up or lookback.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// One fold.
    Holdout(Holdout),
    /// Consecutive test parts, each with its own training.
    WalkForward(WalkForward),
}

impl Default for Split {
    /// Five folds that test on the last three quarters of the dates.
    fn default() -> Self {
        Self::WalkForward(WalkForward { folds: 5, test: Extent::Share(0.75), ..WalkForward::default() })
    }
}

/// Training, then validation, then the test.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Holdout {
    /// The size of the training part, or its last date.
    pub train: Extent,
    /// The size of the validation part, or its last date.
    pub validation: Extent,
}

impl Default for Holdout {
    fn default() -> Self {
        Self { train: Extent::Share(0.7), validation: Extent::Share(0.1) }
    }
}

/// The last dates are cut into equal test parts. Each fold validates on the dates just before its test.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WalkForward {
    /// How many times the model is trained.
    pub folds: usize,
    /// The size of all test parts together.
    pub test: Extent,
    /// The size of each validation part.
    pub validation: Extent,
    /// The size of each training part; by default all earlier dates.
    pub train: Option<Extent>,
}

impl Default for WalkForward {
    fn default() -> Self {
        Self { folds: 4, test: Extent::Share(0.2), validation: Extent::Share(0.1), train: None }
    }
}

/// The size of a part.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Extent {
    /// A number of trading days.
    Days(usize),
    /// A share of all dates, below 1.
    Share(f64),
    /// Up to and including this date.
    Until(Day),
}

impl<'de> Deserialize<'de> for Extent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_u64(), value.as_f64()) {
            (Some(date), ..) => Day::parse(date).map(Self::Until).map_err(de::Error::custom),
            (_, Some(days), _) => Ok(Self::Days(u32::try_from(days).unwrap_or(u32::MAX) as usize)),
            (.., Some(share)) if (0.0..1.0).contains(&share) => Ok(Self::Share(share)),
            _ => Err(de::Error::custom(format!(
                "got {value}, expected a share below 1, a whole number of days or a date"
            ))),
        }
    }
}

impl Extent {
    /// Where a part that starts at `start` ends, both as (fractional) positions in `days`.
    fn end(self, start: f64, days: &[i32]) -> f64 {
        match self {
            Self::Days(count) => start + count as f64,
            Self::Share(share) => start + share * days.len() as f64,
            Self::Until(last) => days.partition_point(|&day| day <= last.0) as f64,
        }
    }

    fn is_empty(self) -> bool {
        matches!(self, Self::Days(0) | Self::Share(0.0))
    }
}

/// The positions, among a table's distinct dates, of one fold's parts.
pub(super) type Parts = [Range<usize>; 3];

/// The names of [`Parts`].
pub(super) const PART_NAMES: [&str; 3] = ["training", "validation", "test"];

impl Split {
    /// Fails if the parts cannot fit any table.
    pub fn check(&self) -> Result<()> {
        let (sizes, counted_back) = match self {
            Self::Holdout(Holdout { train, validation }) => (vec![*train, *validation], false),
            Self::WalkForward(walk) => ([walk.test, walk.validation].into_iter().chain(walk.train).collect(), true),
        };
        let share: f64 = sizes[..2].iter().map(|size| if let Extent::Share(share) = size { *share } else { 0.0 }).sum();
        let problem = match sizes[..] {
            _ if !(1..=MAX_FOLDS).contains(&self.folds()) => format!("walk_forward needs 1 to {MAX_FOLDS} folds"),
            _ if share > 1.0 - 1e-9 || sizes[0].is_empty() => {
                "the split leaves no dates for training or none for the test".to_owned()
            }
            _ if counted_back && sizes.iter().any(|size| matches!(size, Extent::Until(_))) => {
                "walk_forward takes shares or numbers of days, not dates".to_owned()
            }
            [Extent::Until(train), Extent::Until(validation)] if validation < train => {
                format!("validation ends on {validation}, before training does on {train}")
            }
            _ => return Ok(()),
        };
        Err(Error::script(problem))
    }

    /// How many folds there are.
    pub fn folds(&self) -> usize {
        match self {
            Self::Holdout(_) => 1,
            Self::WalkForward(walk) => walk.folds,
        }
    }

    /// Whether there is a validation part.
    pub fn validates(&self) -> bool {
        let (Self::Holdout(Holdout { validation, .. }) | Self::WalkForward(WalkForward { validation, .. })) = self;
        !validation.is_empty()
    }

    /// The parts of `fold`, which may be empty if `days` are too few.
    pub(super) fn parts(&self, days: &[i32], fold: usize) -> Parts {
        let count = days.len() as f64;
        let size = |extent: Extent| extent.end(0.0, days);
        let edges = match self {
            Self::Holdout(Holdout { train, validation }) => {
                [0.0, size(*train), validation.end(size(*train), days).max(size(*train)), count]
            }
            Self::WalkForward(walk) => {
                let test_edge = |fold: usize| count - size(walk.test) * (walk.folds - fold) as f64 / walk.folds as f64;
                let trained = test_edge(fold) - size(walk.validation);
                [walk.train.map_or(0.0, |train| trained - size(train)), trained, test_edge(fold), test_edge(fold + 1)]
            }
        };
        // 0.7 + 0.1 of 100 dates is 80, though the floats fall just short of it.
        let edges = edges.map(|edge| ((edge + 1e-6) as usize).min(days.len()));
        [edges[0]..edges[1], edges[1]..edges[2], edges[2]..edges[3]]
    }
}
