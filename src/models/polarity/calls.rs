//! Turns the scores of a stock's fresh headlines into one call, with a probability.

use std::collections::BTreeMap;

use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::classifier::{Outline, Scorer};
use super::{Polarity, Search, fresh_input};
use crate::error::Result;
use crate::models::linear::{Coefficients, Logistic, SparseRows};
use crate::models::{Fitted, tensors};
use crate::samples::{Examples, FreshInput, Inputs, Labels};

/// The key in a saved file's metadata.
const METADATA: &str = "polarity";
/// How many headlines are spelled out and scored together.
const BATCH: usize = 50_000;
/// The slope is fitted on at most this many samples, the latest.
const CALIBRATED_ON: usize = 5_000;
/// The least slope for scores of size 1. It keeps the side of a call, and claims a probability of about 0.5025.
const LEAST_SLOPE: f64 = 0.01;

/// A trained [`Polarity`].
pub struct Trained {
    pub(super) scorer: Scorer,
    pub(super) caller: Caller,
    /// How its search went.
    pub search: Search,
}

/// The call is the side of the mean score. Its probability is a logistic curve through one half at zero, whose slope is
/// fitted to the *target*: confidence in the same day's move is not confidence in what can be traded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Caller {
    slope: f64,
    /// The probability without any headline: the upper class's share of the training samples.
    base_rate: f64,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    classifier: Outline,
    caller: Caller,
    search: Search,
}

impl Caller {
    /// Fits the slope on the validation samples, or without any on the training samples.
    pub fn fit(scorer: &Scorer, input: &FreshInput, examples: &Examples) -> Result<Self> {
        let is_up = |sample: u32| matches!(&examples.labels, Labels::Classes { ids, .. } if ids[sample as usize] == 1);
        let ups = examples.train.iter().filter(|&&sample| is_up(sample)).count();
        let part = if examples.validation.is_empty() { &examples.train } else { &examples.validation };
        let samples = &part[part.len().saturating_sub(CALIBRATED_ON)..];
        // Scores with the sign of their outcomes: above zero where the call was right.
        let signed = |(mean, &sample): (Option<f64>, &u32)| Some(if is_up(sample) { mean? } else { -mean? });
        let margins: Vec<f64> =
            mean_scores(scorer, input, samples)?.into_iter().zip(samples).filter_map(signed).collect();
        Ok(Self { slope: slope(&margins)?, base_rate: ups as f64 / examples.train.len() as f64 })
    }

    fn probability(self, mean_score: Option<f64>) -> f32 {
        let Some(score) = mean_score else { return self.base_rate as f32 };
        let probability = (1.0 / (1.0 + (-self.slope * score).exp())) as f32;
        // Rounding must not change a call.
        if score > 0.0 { probability.max(0.5_f32.next_up()) } else { probability }
    }
}

/// Logistic regression without an intercept, which is what it comes to when each row also counts mirrored.
fn slope(margins: &[f64]) -> Result<f64> {
    let size = (margins.iter().map(|margin| margin * margin).sum::<f64>() / margins.len() as f64).sqrt();
    if !size.is_normal() {
        return Ok(LEAST_SLOPE);
    }
    let mut rows = SparseRows::new(1);
    margins.iter().flat_map(|margin| [-margin, *margin]).for_each(|value| rows.push([(0, (value / size) as f32)]));
    let logistic = Logistic { c: 0.5, class_weights: None, tolerance: 1e-10, steps: 100 };
    let weights = logistic.fit(&rows, &[0, 1].repeat(margins.len()), Coefficients::zeros(1, 2))?.weights;
    Ok((weights[1] - weights[0]).max(LEAST_SLOPE) / size)
}

fn scores(scorer: &Scorer, input: &FreshInput, headlines: &[usize]) -> Result<Vec<f64>> {
    let batches = headlines.chunks(BATCH).map(|batch| {
        let terms: Vec<Vec<&str>> = batch.iter().map(|&headline| input.terms(headline)).collect();
        scorer.scores(&terms.iter().map(Vec::as_slice).collect::<Vec<_>>())
    });
    Ok(batches.collect::<Result<Vec<_>>>()?.concat())
}

/// The mean over all of each sample's headlines, if it has any.
fn mean_scores(scorer: &Scorer, input: &FreshInput, samples: &[u32]) -> Result<Vec<Option<f64>>> {
    let headlines: Vec<usize> = samples.iter().flat_map(|&sample| input.headlines(sample)).collect();
    let mut scores = scores(scorer, input, &headlines)?.into_iter();
    let counts = samples.iter().map(|&sample| input.headlines(sample).len());
    Ok(counts.map(|count| (count > 0).then(|| scores.by_ref().take(count).sum::<f64>() / count as f64)).collect())
}

impl Trained {
    /// The score of each of these headlines of the [`FreshInput`]: above zero if it is taken to be positive.
    /// Fails if `inputs` have no fresh headlines.
    pub fn scores(&self, inputs: &Inputs, headlines: &[usize]) -> Result<Vec<f64>> {
        scores(&self.scorer, &*fresh_input(inputs)?, headlines)
    }

    pub(super) fn load(model: &Polarity, file: &[u8]) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(file).map_err(tensors::damaged)?;
        let saved = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA));
        let saved = saved.ok_or_else(|| tensors::foreign("it classifies no headlines".to_owned()))?;
        let Saved { classifier, caller, search } = serde_json::from_str(saved).map_err(tensors::damaged)?;
        if !(caller.slope > 0.0 && (0.0..=1.0).contains(&caller.base_rate)) {
            return Err(tensors::damaged("the slope or the base rate is out of range"));
        }
        Ok(Self { scorer: Scorer::load(model, classifier, file)?, caller, search })
    }
}

impl Fitted for Trained {
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        let means = mean_scores(&self.scorer, &*fresh_input(inputs)?, samples)?;
        Ok(means.into_iter().map(|mean| self.caller.probability(mean)).flat_map(|up| [1.0 - up, up]).collect())
    }

    fn polarity(&self) -> Option<&Trained> {
        Some(self)
    }

    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let saved = Saved { classifier: self.scorer.outline(), caller: self.caller, search: self.search.clone() };
        let mut metadata = metadata.clone();
        metadata.insert(METADATA.to_owned(), json!(saved).to_string());
        self.scorer.save(&metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_are_right_three_times_in_four_get_that_probability_and_wrong_ones_keep_their_side() {
        let probability = |margins: [f64; 4]| {
            Caller { slope: slope(&margins.repeat(1_000)).unwrap(), base_rate: 0.4 }.probability(Some(3.0))
        };
        assert!((probability([3.0, 3.0, 3.0, -3.0]) - 0.75).abs() < 1e-3);
        // 1 / (1 + e^-0.01)
        assert!((probability([3.0, -3.0, -3.0, -3.0]) - 0.5025).abs() < 1e-5);
    }
}
