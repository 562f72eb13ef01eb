//! How a network is trained.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::models::net::layers::check_size;
use crate::samples::Task;

/// The options of training with Adam.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Training {
    /// The most epochs; 200.
    pub epochs: usize,
    /// Samples in a step; 32.
    pub batch: usize,
    /// Adam's rate at the start; 0.0001.
    pub learning_rate: f64,
    /// Stop after this many epochs without a better validation loss; 20.
    pub patience: usize,
    /// Cut the rate after more than this many epochs without a better validation loss; 10.
    pub plateau_patience: usize,
    /// What the rate is then multiplied by; 0.1.
    pub plateau_factor: f64,
    /// This much of each parameter is added to its gradient, as in PyTorch's `Adam`; 0.
    pub weight_decay: f64,
    /// The largest norm of all gradients together; none.
    pub clip: Option<f64>,
    /// Steps in an epoch; by default one pass over the training samples.
    pub steps: Option<usize>,
    /// What is minimised; by default the squared error for values and the cross-entropy for classes.
    pub loss: Option<Loss>,
    /// How much a sample of each class counts; all the same.
    pub class_weights: ClassWeights,
}

/// What training minimises. With `e` the error of a standardised value:
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// e².
    Mse,
    /// |e|.
    Mae,
    /// e² / 2 up to |e| = 1, then |e| − 1/2.
    Huber,
    /// e², plus the product of the sizes of the predicted and the actual move where their directions are opposite.
    Directional,
    /// Minus the logarithm of the probability of the right class.
    CrossEntropy,
}

/// How much a sample of each class counts in the loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClassWeights {
    /// All the same.
    Equal,
    /// In inverse proportion to its class's number of training samples.
    Balanced,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            epochs: 200,
            batch: 32,
            learning_rate: 1e-4,
            patience: 20,
            plateau_patience: 10,
            plateau_factor: 0.1,
            weight_decay: 0.0,
            clip: None,
            steps: None,
            loss: None,
            class_weights: ClassWeights::Equal,
        }
    }
}

impl Training {
    /// Fails with a script error that names the first option out of range.
    pub fn validate(&self) -> Result<()> {
        const MOST: usize = 1_000_000;
        let sizes = [("epochs", self.epochs), ("batch", self.batch), ("patience", self.patience)];
        for (option, value) in sizes.into_iter().chain(self.steps.map(|steps| ("steps", steps))) {
            check_size(option, value, MOST)?;
        }
        let require = |option: &str, value: f64, holds: bool, rule: &str| match holds && value.is_finite() {
            true => Ok(()),
            false => Err(Error::script(format!("`{option}` must be {rule}, got {value}"))),
        };
        let (factor, clip) = (self.plateau_factor, self.clip.unwrap_or(1.0));
        require("learning_rate", self.learning_rate, self.learning_rate > 0.0, "above 0")?;
        require("plateau_factor", factor, factor > 0.0 && factor <= 1.0, "above 0 and at most 1")?;
        require("weight_decay", self.weight_decay, self.weight_decay >= 0.0, "0 or more")?;
        require("clip", clip, clip > 0.0, "above 0")
    }

    /// Fails with a script error if the loss or the class weights are for another task.
    pub(crate) fn check_task(&self, task: Task) -> Result<()> {
        let problem = match (task, self.loss) {
            (Task::Regression, Some(Loss::CrossEntropy)) => "the loss `cross_entropy` needs a target of classes",
            (Task::Regression, _) if self.class_weights != ClassWeights::Equal => {
                "`class_weights` needs a target of classes"
            }
            (Task::Classification(_), Some(loss)) if loss != Loss::CrossEntropy => {
                "a target of classes needs the loss `cross_entropy`"
            }
            _ => return Ok(()),
        };
        Err(Error::script(problem))
    }
}
