//! Losses and their gradients.

use super::{ClassWeights, Loss, Training};
use crate::samples::{Examples, Labels};

/// A loss bound to the outcomes.
pub struct Criterion<'a> {
    loss: Loss,
    labels: &'a Labels,
    /// By class; empty for values.
    class_weights: Vec<f64>,
}

impl<'a> Criterion<'a> {
    pub fn new(training: &Training, examples: &'a Examples) -> Self {
        let class_weights = training.class_weights.of(examples);
        Self { loss: training.loss.unwrap_or(Loss::Mse), labels: &examples.labels, class_weights }
    }

    /// What the sum of these samples' losses is divided by.
    pub fn weight_of(&self, samples: &[u32]) -> f64 {
        match self.labels {
            Labels::Values { .. } => samples.len() as f64,
            Labels::Classes { ids, .. } => {
                samples.iter().map(|&sample| self.class_weights[ids[sample as usize] as usize]).sum()
            }
        }
    }

    /// Returns `share` times the sum of the samples' losses, and writes its gradient for each output.
    pub fn evaluate(&self, samples: &[u32], outputs: &[f32], share: f64, gradient: &mut [f32]) -> f64 {
        let width = outputs.len() / samples.len();
        let rows = samples.iter().zip(outputs.chunks_exact(width)).zip(gradient.chunks_exact_mut(width));
        let losses = rows.map(|((&sample, output), gradient)| match self.labels {
            Labels::Values { values, unchanged } => {
                let [predicted, actual, unchanged] =
                    [output[0], values[sample as usize], unchanged[sample as usize]].map(f64::from);
                let (loss, slope) = self.of_move(predicted - unchanged, actual - unchanged);
                gradient[0] = (share * slope) as f32;
                share * loss
            }
            Labels::Classes { ids, .. } => {
                let class = ids[sample as usize] as usize;
                cross_entropy(output, class, share * self.class_weights[class], gradient)
            }
        });
        losses.sum()
    }

    /// The loss of a predicted move, and its slope.
    fn of_move(&self, predicted: f64, actual: f64) -> (f64, f64) {
        let error = predicted - actual;
        match self.loss {
            Loss::Mae => (error.abs(), if error == 0.0 { 0.0 } else { error.signum() }),
            Loss::Huber if error.abs() > 1.0 => (error.abs() - 0.5, error.signum()),
            Loss::Huber => (0.5 * error * error, error),
            Loss::Directional if predicted * actual < 0.0 => (error * error - predicted * actual, 2.0 * error - actual),
            _ => (error * error, 2.0 * error),
        }
    }
}

fn cross_entropy(logits: &[f32], class: usize, weight: f64, gradient: &mut [f32]) -> f64 {
    let top = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
    let log_total = top + logits.iter().map(|&logit| (f64::from(logit) - top).exp()).sum::<f64>().ln();
    for (index, (slope, &logit)) in gradient.iter_mut().zip(logits).enumerate() {
        *slope = (weight * ((f64::from(logit) - log_total).exp() - f64::from(index == class))) as f32;
    }
    weight * (log_total - f64::from(logits[class]))
}

impl ClassWeights {
    /// The weight of a sample of each class; none for values.
    pub(crate) fn of(self, examples: &Examples) -> Vec<f64> {
        let Labels::Classes { ids, count } = &examples.labels else { return Vec::new() };
        let mut sizes = vec![0; *count];
        examples.train.iter().for_each(|&sample| sizes[ids[sample as usize] as usize] += 1);
        let weight = |size| match self {
            // A class that only validation has counts as an average one.
            Self::Balanced if size > 0 => examples.train.len() as f64 / (count * size) as f64,
            _ => 1.0,
        };
        sizes.into_iter().map(weight).collect()
    }
}
