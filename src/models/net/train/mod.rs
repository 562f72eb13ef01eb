//! The training loop.

mod adam;
mod loss;
mod options;
mod schedule;

pub use options::{ClassWeights, Loss, Training};

use self::adam::Adam;
use self::loss::Criterion;
use self::schedule::Plateau;
use super::engine::Engine;
use super::program::Role;
use super::weights::Weights;
use crate::error::{Error, Result};
use crate::models::History;
use crate::random::Random;
use crate::samples::Examples;

/// Trains from the weights that `engine` holds, and returns those of the best epoch.
pub(super) fn train(
    engine: &Engine,
    training: &Training,
    examples: &Examples,
    random: &Random,
    progress: &dyn Fn(f64),
) -> Result<(Weights, History)> {
    if examples.train.is_empty() {
        return Err(Error::trial("there are no training samples"));
    }
    let program = engine.program();
    let criterion = Criterion::new(training, examples);
    let (mut adam, mut plateau) = (Adam::new(program, training), Plateau::new(training));
    let mut batches = Batches::new(&examples.train, training.batch, random.fork("batches"));
    let mut masks = random.fork("dropout");
    let steps = training.steps.unwrap_or(examples.train.len().div_ceil(training.batch));
    let parameters = program.parameters(Role::Learned).map(|parameter| program.slots[parameter.value.slot].len).sum();
    let mut history = History { parameters, ..History::default() };
    let (mut best, mut best_loss) = (Weights::of(engine), f64::INFINITY);

    for epoch in 1..=training.epochs {
        let mut total = 0.0;
        for step in 1..=steps {
            let batch = batches.next();
            let (share, mut loss) = (1.0 / criterion.weight_of(batch), 0.0);
            engine.learn(&examples.inputs, batch, masks.bits() as u32, &mut |samples, outputs, gradient| {
                loss += criterion.evaluate(samples, outputs, share, gradient);
            })?;
            total += finite(loss, "the loss", epoch)?;
            adam.step(&mut engine.machine(), plateau.rate());
            progress(((epoch - 1) as f64 + step as f64 / steps as f64) / training.epochs as f64);
        }
        history.train_loss.push((total / steps as f64) as f32);
        let weights = Weights::of(engine);
        finite(weights.sum(), "a weight", epoch)?;
        if examples.validation.is_empty() {
            (best, history.best_epoch) = (weights, epoch);
            continue;
        }
        let mut outputs = engine.predict(&examples.inputs, &examples.validation)?;
        let share = 1.0 / criterion.weight_of(&examples.validation);
        let loss = criterion.evaluate(&examples.validation, &outputs.clone(), share, &mut outputs);
        history.validation_loss.push(finite(loss, "the validation loss", epoch)? as f32);
        plateau.observe(loss);
        if loss < best_loss {
            (best, best_loss, history.best_epoch) = (weights, loss, epoch);
        } else if epoch - history.best_epoch >= training.patience {
            progress(1.0);
            break;
        }
    }
    Ok((best, history))
}

fn finite(value: f64, what: &str, epoch: usize) -> Result<f64> {
    if (value as f32).is_finite() {
        return Ok(value);
    }
    Err(Error::trial(format!("training diverged in epoch {epoch}: {what} is not finite"))
        .hint("lower `learning_rate`, or set `clip`"))
}

/// An endless series of shuffled passes over the samples, each cut into batches, of which the last may be short.
struct Batches {
    samples: Vec<u32>,
    size: usize,
    next: usize,
    random: Random,
}

impl Batches {
    fn new(samples: &[u32], size: usize, random: Random) -> Self {
        Self { samples: samples.to_vec(), size, next: samples.len(), random }
    }

    fn next(&mut self) -> &[u32] {
        if self.next == self.samples.len() {
            self.random.shuffle(&mut self.samples);
            self.next = 0;
        }
        let first = self.next;
        self.next = self.samples.len().min(first + self.size);
        &self.samples[first..self.next]
    }
}
