//! What one trial or baseline predicted, beside what happened.

use std::sync::Arc;

/// Out-of-sample predictions. Rows are sorted by date and then symbol, and no two share both.
///
/// Every field has an entry for each row, and every number is finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// The symbol of each row.
    pub symbols: Vec<Arc<str>>,
    /// The day on which each prediction was made, in days since 1970.
    pub dates: Vec<i32>,
    /// The predictions and outcomes.
    pub values: Values,
}

/// The predictions and outcomes of each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Price levels.
    Prices {
        /// The last price known when predicting.
        last: Vec<f64>,
        /// The price that followed.
        actual: Vec<f64>,
        /// The forecast of it.
        predicted: Vec<f64>,
    },
    /// Returns, or scores that stand for them.
    Returns {
        /// The return that followed.
        actual: Vec<f64>,
        /// The forecast of it.
        predicted: Vec<f64>,
    },
    /// Classes.
    Classes {
        /// The name of each class.
        names: Vec<String>,
        /// The class that followed, as an index into `names`.
        actual: Vec<u32>,
        /// A probability for each class, row-major.
        probabilities: Vec<f64>,
    },
}

/// What is predicted, which settles the metrics and baselines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// See [`Values::Prices`].
    Prices,
    /// See [`Values::Returns`].
    Returns,
    /// See [`Values::Classes`].
    Classes,
}

impl Predictions {
    /// What is predicted.
    pub fn kind(&self) -> Kind {
        match self.values {
            Values::Prices { .. } => Kind::Prices,
            Values::Returns { .. } => Kind::Returns,
            Values::Classes { .. } => Kind::Classes,
        }
    }

    /// The class of all outcomes, if they are classes and all the same.
    pub fn get_sole_class(&self) -> Option<&str> {
        let Values::Classes { names, actual, .. } = &self.values else { return None };
        actual.first().filter(|first| actual.iter().all(|class| class == *first)).map(|&first| &*names[first as usize])
    }
}

impl Values {
    /// The class that one row of probabilities predicts: the most probable, and of equals the first.
    pub fn most_probable<T: PartialOrd>(probabilities: &[T]) -> usize {
        (1..probabilities.len())
            .fold(0, |best, class| if probabilities[class] > probabilities[best] { class } else { best })
    }
}
