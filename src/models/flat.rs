//! What the models share that see a sample as one row of numbers: all its inputs, flattened, in order of name.

use super::linear::softmax;
use crate::error::{Error, Result};
use crate::samples::{Inputs, Labels, Shapes, Task};

/// How many samples are gathered at a time.
const BATCH: usize = 512;
/// The most numbers in a row.
const MAX_WIDTH: usize = 4_096;
/// The most numbers that a model may copy out of the windows.
const MAX_CELLS: usize = 250_000_000;

/// How many numbers a row has. Fails if they are too many.
pub(super) fn width(shapes: &Shapes) -> Result<usize> {
    if let Some(name) = shapes.keys().find(|name| shapes.lexicon(name).is_some()) {
        return Err(Error::script(format!("input `{name}` holds words, and this model takes only numbers")));
    }
    match shapes.values().map(|shape| shape.iter().product::<usize>()).sum() {
        width @ 1..=MAX_WIDTH => Ok(width),
        width => Err(Error::script(format!("this model takes 1 to {MAX_WIDTH} numbers for a sample, not {width}"))
            .hint("shorten the lookback or use fewer columns")),
    }
}

/// Fails if so many rows are too large to hold.
pub(super) fn check_size(rows: usize, width: usize) -> Result<()> {
    if rows.saturating_mul(width) > MAX_CELLS {
        return Err(Error::trial(format!(
            "{rows} samples of {width} numbers are over this model's limit of {MAX_CELLS}"
        ))
        .hint("shorten the lookback or the training part"));
    }
    Ok(())
}

/// How many numbers a model outputs for a sample.
pub(super) fn outputs(task: Task) -> usize {
    if let Task::Classification(classes) = task { classes } else { 1 }
}

/// Calls `visit` with each sample and its row. Fails unless the rows are `expected` wide.
pub(super) fn each_row(
    inputs: &Inputs,
    samples: &[u32],
    expected: usize,
    mut visit: impl FnMut(u32, &[f32]),
) -> Result<()> {
    let found = width(&inputs.shapes())?;
    if found != expected {
        return Err(Error::input(format!("the model was trained on {expected} numbers for a sample, and got {found}")));
    }
    let sized: Vec<_> = inputs.0.values().map(|input| (input, input.shape().iter().product::<usize>())).collect();
    let (mut parts, mut row) = (vec![Vec::new(); sized.len()], Vec::new());
    for batch in samples.chunks(BATCH) {
        crate::cancel::check()?;
        for ((input, size), part) in sized.iter().zip(&mut parts) {
            part.resize(batch.len() * size, 0.0);
            input.gather(batch, part);
        }
        for (at, &sample) in batch.iter().enumerate() {
            row.clear();
            sized.iter().zip(&parts).for_each(|((_, size), part)| row.extend_from_slice(&part[at * size..][..*size]));
            visit(sample, &row);
        }
    }
    Ok(())
}

/// The prediction for each sample. `score` adds a row's scores to zeros; several become probabilities.
pub(super) fn predict(
    inputs: &Inputs,
    samples: &[u32],
    width: usize,
    intercepts: &[f32],
    score: impl Fn(&[f32], &mut [f64]),
) -> Result<Vec<f32>> {
    let intercepts: Vec<f64> = intercepts.iter().copied().map(f64::from).collect();
    let (mut predictions, mut scores) = (Vec::new(), intercepts.clone());
    each_row(inputs, samples, width, |_, row| {
        scores.fill(0.0);
        score(row, &mut scores);
        finish(&mut scores, &intercepts);
        predictions.extend(scores.iter().map(|&score| score as f32));
    })?;
    Ok(predictions)
}

/// Turns one sample's scores into its value or its probabilities.
pub(super) fn finish(scores: &mut [f64], intercepts: &[f64]) {
    match scores {
        [value] => *value += intercepts[0],
        _ => _ = softmax(scores, intercepts),
    }
}

/// The squared error or the cross-entropy of one sample's prediction.
pub(super) fn loss<T: Copy + Into<f64>>(labels: &Labels, sample: u32, prediction: &[T]) -> f64 {
    match labels {
        Labels::Values { values, .. } => (prediction[0].into() - f64::from(values[sample as usize])).powi(2),
        Labels::Classes { ids, .. } => -prediction[ids[sample as usize] as usize].into().max(f64::EPSILON).ln(),
    }
}
