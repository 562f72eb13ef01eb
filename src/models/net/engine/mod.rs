//! Runs a program forward and backward over a batch.

mod candle;
mod machine;
mod team;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) use machine::Machine;

use super::kernels::FlushDenormals;
use super::program::Program;
use crate::cancel;
use crate::error::{Error, Result};
use crate::samples::Inputs;

/// How a program is run. All give the same numbers but for rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backend {
    /// The kernels, called directly. Candle's backward pass would allocate, clear and add to a tensor for every
    /// gradient, and would share the large ones out to a process-wide pool, on whose lock trials then queue.
    Kernels,
    /// Candle's graph, with each built-in layer as one fused `CustomOp`. For networks with an embedder's layer.
    CustomOps,
    /// Candle's own operations alone, which run on any device.
    Plain,
}

/// Given some samples and the network's outputs for them, writes the gradient of the loss for each output.
pub(super) type Objective<'a> = &'a mut (dyn FnMut(&[u32], &[f32], &mut [f32]) + Send);

/// A program with its parameters and working memory.
pub(super) struct Engine {
    program: Arc<Program>,
    backend: Backend,
    device: candle_core::Device,
    /// Shared with the `CustomOp`s of the batch at hand, on this thread alone.
    machine: Arc<Mutex<Machine>>,
}

impl Engine {
    /// Every parameter starts at zero.
    pub fn new(program: Arc<Program>, backend: Backend) -> Self {
        Self {
            machine: Arc::new(Mutex::new(Machine::new(program.clone()))),
            program,
            backend,
            device: candle_core::Device::Cpu,
        }
    }

    /// One that computes on `device`. The parameters and the optimiser stay with the processor.
    pub fn on(program: Arc<Program>, device: candle_core::Device) -> Self {
        Self { device, ..Self::new(program, Backend::Plain) }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// The holder of the parameters and, after [`Self::learn`], of their gradients.
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        lock(&self.machine)
    }

    /// The outputs for `samples`, row-major. Fails if `inputs` are not those that the program was built for.
    pub fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        let mut outputs = Vec::new();
        self.run(inputs, samples, None, &mut |_, part, _| outputs.extend_from_slice(part))?;
        Ok(outputs)
    }

    /// Computes the gradient of every learned parameter over one batch, whose dropout masks `key` chooses.
    pub fn learn(&self, inputs: &Inputs, batch: &[u32], key: u32, objective: Objective) -> Result<()> {
        self.run(inputs, batch, Some(key), objective)?;
        self.machine().follow_statistics();
        Ok(())
    }

    fn run(&self, inputs: &Inputs, samples: &[u32], training: Option<u32>, objective: Objective) -> Result<()> {
        for (name, value) in &self.program.inputs {
            let found = inputs.0.get(name).map(|input| input.shape());
            if found.as_deref() != Some(value.shape()) {
                let found = found.map_or("there is none".to_owned(), |shape| format!("it has shape {shape:?}"));
                return Err(Error::script(format!(
                    "the network needs an input `{name}` of shape {:?}, but {found}",
                    value.shape()
                )));
            }
        }
        self.machine().pass.training = training;
        if self.backend == Backend::Kernels {
            let _flush = FlushDenormals::new();
            self.machine().run(inputs, samples, objective);
            return cancel::check();
        }
        // One at a time when predicting: candle's rounding, or an embedder's layer, may depend on the rest of a batch.
        // That would leave a GPU idle.
        let size = match training {
            Some(_) => samples.len(),
            None if self.backend == Backend::Plain && self.program.is_builtin() => 64,
            None => 1,
        };
        samples
            .chunks(size)
            .try_for_each(|part| cancel::check().and_then(|()| self.run_in_candle(inputs, part, objective)))
    }
}

fn lock(machine: &Mutex<Machine>) -> MutexGuard<'_, Machine> {
    machine.lock().unwrap_or_else(PoisonError::into_inner)
}
