//! Two-class multinomial naive Bayes: scikit-learn's `MultinomialNB`.

use std::collections::BTreeMap;

use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use super::linear::{Rows, SparseRows};
use super::svm::{check_two_classes, require_positive};
use super::tensors;
use crate::error::{Error, Result};

/// How to fit naive Bayes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NaiveBayes {
    /// What is added to each column's count in each class; 1.
    pub alpha: f64,
}

impl Default for NaiveBayes {
    fn default() -> Self {
        Self { alpha: 1.0 }
    }
}

/// What naive Bayes learned: the log odds of the positive class are linear in a row.
pub struct LogOdds {
    weights: Vec<f32>,
    prior: f32,
}

impl NaiveBayes {
    /// Fails with a script error unless `alpha` is above 0.
    pub fn check(&self) -> Result<()> {
        require_positive("alpha", self.alpha)
    }

    /// Learns which of `rows` of counts are `positive`.
    /// Fails as [`Self::check`] does, or if the rows and labels differ in number, a class is absent or a count is negative.
    pub fn fit(&self, rows: &SparseRows, positive: &[bool]) -> Result<LogOdds> {
        self.check()?;
        check_two_classes(rows.rows(), positive)?;
        if !rows.iter().flatten().all(|entry| (0.0..f32::INFINITY).contains(&entry.1)) {
            return Err(Error::input("naive Bayes needs finite counts of 0 or more"));
        }
        let [(yes, with), (no, without)] = [true, false].map(|class| {
            let members: Vec<f64> = positive.iter().map(|&own| f64::from(own == class)).collect();
            let mut counts = vec![self.alpha; rows.columns()];
            rows.add_transposed_product(&members, 1, &mut counts);
            let total: f64 = counts.iter().sum();
            (members.iter().sum::<f64>(), counts.into_iter().map(move |count| count.ln() - total.ln()))
        });
        let weights = with.zip(without).map(|(with, without)| (with - without) as f32).collect();
        Ok(LogOdds { weights, prior: (yes / no).ln() as f32 })
    }
}

impl LogOdds {
    /// Each row's log odds. Fails if the number of columns is not that of training.
    pub fn of(&self, rows: &SparseRows) -> Result<Vec<f64>> {
        let (columns, trained) = (rows.columns(), self.weights.len());
        if columns != trained {
            return Err(Error::input(format!(
                "the rows have {columns} columns, and naive Bayes was trained on {trained}"
            )));
        }
        let mut odds = vec![0.0; rows.rows()];
        rows.multiply(&self.weights.iter().map(|&weight| f64::from(weight)).collect::<Vec<_>>(), 1, &mut odds);
        Ok(odds.into_iter().map(|odds| odds + f64::from(self.prior)).collect())
    }

    pub(super) fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let weights = ("weights", vec![self.weights.len()], self.weights.as_slice());
        tensors::save([weights, ("prior", vec![1], &[self.prior])], metadata)
    }

    pub(super) fn load(file: &SafeTensors<'_>, columns: usize) -> Result<Self> {
        Ok(Self { weights: tensors::read(file, "weights", &[columns])?, prior: tensors::read(file, "prior", &[1])?[0] })
    }
}
