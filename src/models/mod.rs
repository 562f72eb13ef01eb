//! Everything that learns. The only user of candle.

pub mod bayes;
pub(crate) mod device;
pub mod encoder;
pub mod ensemble;
mod flat;
pub mod hub;
pub mod linear;
pub mod net;
pub mod ngrams;
pub mod polarity;
mod restore;
pub mod ridge;
pub mod scoring;
pub mod svm;
mod tensors;
pub mod trees;

use std::collections::BTreeMap;

pub use restore::restore;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::random::Random;
use crate::samples::{Examples, Inputs, Shapes, Task};

/// The description of a model and of how to train it.
pub trait Model: Send + Sync {
    /// Everything that determines what [`Model::fit`] learns, revisions included. Goes into the trial's id.
    fn describe(&self) -> serde_json::Value;

    /// Fails with a script error, without training, if the model does not fit these inputs or this task.
    fn check(&self, shapes: &Shapes, task: Task) -> Result<()>;

    /// Trains on the calling thread, and in a study perhaps on idle cores too, telling `progress` the share done, from 0 to 1.
    /// Fails with a trial error if training diverges.
    fn fit(&self, examples: &Examples, random: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)>;

    /// Whether [`Model::fit`] ignores its random stream, so that all seeds can share one trial.
    fn is_deterministic(&self) -> bool {
        false
    }

    /// The same model with as little training as still uses its training and validation samples, for an audit.
    /// `None` if it trains quickly as it is.
    fn shortened(&self) -> Option<std::sync::Arc<dyn Model>> {
        None
    }

    /// Reads what [`Fitted::save`] wrote. Fails if the bytes are damaged or belong to another model.
    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>>;
}

/// A trained model.
pub trait Fitted: Send {
    /// One value, or one probability per class, for each of `samples`, row-major.
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>>;

    /// What each of its attention layers over an input of words makes of `samples`. Fails as [`Fitted::predict`] does.
    fn attention(&self, _inputs: &Inputs, _samples: &[u32]) -> Result<Vec<Attention>> {
        Ok(Vec::new())
    }

    /// Itself, if it classifies single headlines.
    fn polarity(&self) -> Option<&polarity::Trained> {
        None
    }

    /// The weights as a safetensors file that carries `metadata`. The same model gives the same bytes.
    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>>;
}

/// The weights of one attention layer.
#[derive(Clone, Debug)]
pub struct Attention {
    /// The input of words that it reads.
    pub input: String,
    /// The first sizes of that input's shape, down to the axis that it pools.
    pub shape: Vec<usize>,
    /// That shape for each sample, row-major. They sum to 1 over the last axis, and are 0 for padding.
    pub weights: Vec<f32>,
}

/// How training went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The mean loss over each epoch's batches.
    pub train_loss: Vec<f32>,
    /// The loss on the validation samples after each epoch; empty if there are none.
    pub validation_loss: Vec<f32>,
    /// The epoch whose weights were kept, from 1; 0 for a model without epochs.
    pub best_epoch: usize,
    /// How many numbers were learned.
    pub parameters: usize,
}
