//! A graph of layers and its training options as a [`Model`].

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::engine::{Backend, Engine};
use super::kernels::rows::softmax;
use super::program::{Program, Role};
use super::train::{Training, train};
use super::weights::Weights;
use super::{Builder, Node};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::models::device;
use crate::models::{Attention, Fitted, History, Model};
use crate::random::Random;
use crate::samples::{Examples, Inputs, Shapes, Task};

/// Raise this when the same graph, options and seed would train to other weights.
const REVISION: u32 = 1;
/// 2 GB, for a network that takes its batch in one piece.
const MAX_BATCH_NUMBERS: usize = 1 << 29;

/// A neural network and how to train it. It outputs one standardised value, or a logit for each class.
#[derive(Clone, Debug)]
pub struct Network {
    output: Node,
    training: Training,
}

impl Network {
    /// The network that ends in `output`. Fails with a script error if a training option is out of range.
    pub fn new(output: Node, training: Training) -> Result<Self> {
        training.validate()?;
        Ok(Self { output, training })
    }

    fn program(&self, shapes: &Shapes, task: Task) -> Result<Arc<Program>> {
        let refuse = |error: Error| Err(error.at(self.output.origin()));
        self.training.check_task(task)?;
        let (mut program, shape) = Builder::build(&self.output, shapes)?;
        let units = match task {
            Task::Regression => 1,
            Task::Classification(classes) => classes,
        };
        if shape != [units] {
            let ending = if shape.len() > 1 { "last().dense" } else { "dense" };
            return refuse(
                Error::script(format!("the network's output has shape {shape:?}, but the target needs [{units}]"))
                    .hint(format!("end it with `.{ending}({units})`")),
            );
        }
        if program.parameters(Role::Learned).next().is_none() {
            return refuse(
                Error::script("the network has nothing to learn").hint(format!("end it with `.dense({units})`")),
            );
        }
        let (batch, most) = (self.training.batch, MAX_BATCH_NUMBERS / program.sample_numbers);
        if program.needs_whole_batch() && batch > most {
            return refuse(
                Error::script(format!("a batch of {batch} through this network needs over 2 GB"))
                    .hint(format!("set `batch` to {most} or less")),
            );
        }
        if program.is_builtin() && Device::current() == Device::Cpu {
            program.fold()?;
        }
        Ok(Arc::new(program))
    }
}

fn engine(program: &Arc<Program>, weights: &Weights, device: Option<candle_core::Device>) -> Engine {
    let backend = if program.is_builtin() { Backend::Kernels } else { Backend::CustomOps };
    let engine =
        device.map_or_else(|| Engine::new(program.clone(), backend), |device| Engine::on(program.clone(), device));
    weights.give_to(&engine);
    engine
}

impl Model for Network {
    fn describe(&self) -> serde_json::Value {
        json!({ "model": "network", "revision": REVISION, "nodes": self.output.describe(), "training": self.training })
    }

    fn check(&self, shapes: &Shapes, task: Task) -> Result<()> {
        self.program(shapes, task).map(drop)
    }

    fn fit(&self, examples: &Examples, random: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)> {
        let task = examples.labels.task();
        let program = self.program(&examples.inputs.shapes(), task)?;
        let engine = engine(&program, &Weights::initial(&program, &random.fork("weights")), device::open()?);
        let (weights, history) = train(&engine, &self.training, examples, random, progress)?;
        Ok((Box::new(Trained { program, weights, task }), history))
    }

    fn shortened(&self) -> Option<Arc<dyn Model>> {
        let training = Training { epochs: 1, steps: Some(8), ..self.training.clone() };
        Some(Arc::new(Self { output: self.output.clone(), training }))
    }

    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>> {
        let program = self.program(shapes, task)?;
        Ok(Box::new(Trained { weights: Weights::load(&program, safetensors)?, program, task }))
    }
}

struct Trained {
    program: Arc<Program>,
    weights: Weights,
    task: Task,
}

impl Fitted for Trained {
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        let mut outputs = engine(&self.program, &self.weights, device::open()?).predict(inputs, samples)?;
        if !outputs.iter().all(|output| output.is_finite()) {
            return Err(Error::trial("the network's prediction is not finite"));
        }
        if let Task::Classification(classes) = self.task {
            softmax(&mut outputs, classes, 1.0);
        }
        Ok(outputs)
    }

    fn attention(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<Attention>> {
        let engine = engine(&self.program, &self.weights, None);
        engine.machine().pass.attention = Some(Vec::new());
        engine.predict(inputs, samples)?;
        let seen = engine.machine().pass.attention.take();
        Ok(seen.into_iter().flatten().map(|(_, attention)| attention).collect())
    }

    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        self.weights.save(&self.program, metadata)
    }
}
