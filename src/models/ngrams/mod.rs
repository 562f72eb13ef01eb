//! The light student: logistic regression on the TF-IDF of words, word pairs and character n-grams.

mod features;
mod learner;

use foldhash::HashMap;

pub use learner::LightLearner;

use super::linear::softmax;
use crate::error::{Error, Result};

const FORMAT: &[u8] = b"ablate light classifier 1\n";

/// A text classifier that trains in seconds and needs no download.
///
/// ```
/// use ablate::models::ngrams::LightClassifier;
///
/// let texts = ["profit rises", "sales rise", "profit falls", "sales fall"];
/// let model = LightClassifier::fit(&texts, &[1, 1, 0, 0], 2)?;
/// assert!(model.probabilities(&["orders rising"])[1] > 0.5);
/// # Ok::<(), ablate::error::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LightClassifier {
    intercepts: Vec<f64>,
    /// Each feature's row in `table`.
    rows: HashMap<u64, u32>,
    /// For each feature, what one occurrence adds to a text's squared length and to each class's score.
    table: Vec<f32>,
}

impl LightClassifier {
    /// Learns `labels`, which are below `classes`. A class with no text gets probability 0.
    /// Fails if there are no texts or the labels do not fit.
    pub fn fit(texts: &[&str], labels: &[u32], classes: usize) -> Result<Self> {
        let mut learner = LightLearner::new(classes);
        learner.add(texts, labels)?;
        learner.fit()
    }

    /// How many classes it tells apart.
    pub fn classes(&self) -> usize {
        self.intercepts.len()
    }

    /// Each text's probability of each class, row-major. Only a text's first 20,000 bytes are read.
    pub fn probabilities(&self, texts: &[&str]) -> Vec<f32> {
        let width = self.classes() + 1;
        let mut probabilities = Vec::with_capacity(texts.len() * self.classes());
        let (mut found, mut sums) = (Vec::new(), vec![0.0; width]);
        for text in texts {
            // All rows are found before any is read, so that their cache misses overlap.
            found.clear();
            features::terms(text, |term| term.features(|feature| found.extend(self.rows.get(&feature).copied())));
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = found.iter().map(|&row| f64::from(self.table[row as usize * width + column])).sum();
            }
            let (length, scores) = (sums[0].sqrt().max(f64::MIN_POSITIVE), &mut sums[1..]);
            scores.iter_mut().for_each(|score| *score /= length);
            softmax(scores, &self.intercepts);
            probabilities.extend(scores.iter().map(|&probability| probability as f32));
        }
        probabilities
    }

    /// The model as bytes. The same model gives the same bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut features = vec![0; self.rows.len()];
        self.rows.iter().for_each(|(&feature, &row)| features[row as usize] = feature);
        let mut bytes = FORMAT.to_vec();
        bytes.extend([self.classes(), features.len()].iter().flat_map(|&count| (count as u32).to_le_bytes()));
        bytes.extend(self.intercepts.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(features.iter().flat_map(|feature| feature.to_le_bytes()));
        bytes.extend(self.table.iter().flat_map(|value| value.to_le_bytes()));
        bytes
    }

    /// Reads what [`Self::to_bytes`] wrote. Fails if the bytes are cut short or of another format or version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let (classes, rest) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
            let (count, rest) = rest.split_first_chunk()?;
            let [classes, count] = [classes, count].map(|bytes| u32::from_le_bytes(*bytes) as usize);
            let (intercepts, rest) = rest.split_at_checked(classes * 8)?;
            let (features, table) = rest.split_at_checked(count * 8)?;
            let model = Self {
                intercepts: intercepts.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
                rows: features.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).zip(0..).collect(),
                table: table.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            };
            (classes > 0 && model.rows.len() == count && table.len() == count * (classes + 1) * 4).then_some(model)
        };
        read().ok_or_else(|| Error::input("the saved light classifier is damaged, or from another version"))
    }
}
