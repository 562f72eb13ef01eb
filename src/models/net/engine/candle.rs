//! Runs a program as a graph of candle tensors, which candle differentiates.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use candle_core::{CpuStorage, CustomOp1, Layout, Shape, Tensor, Var, bail};

use super::{Backend, Engine, Machine, Objective, lock};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::models::device;
use crate::models::net::kernels::FlushDenormals;
use crate::models::net::program::{Operation, Role, Step, Value};
use crate::samples::Inputs;

/// A tensor for each slot that has been computed.
type Tensors = Vec<Option<Tensor>>;

fn failure(error: candle_core::Error) -> Error {
    if Device::current() == Device::Cpu { Error::trial(error.to_string()) } else { device::failure(error) }
}

impl Engine {
    pub(super) fn run_in_candle(&self, inputs: &Inputs, samples: &[u32], objective: Objective) -> Result<()> {
        let mut tensors = self.leaves(inputs, samples).map_err(failure)?;
        let fuses = |step: &Step| self.backend == Backend::CustomOps && step.builtin().is_some();
        let mut first = 0;
        for layer in self.program.steps.chunk_by(|step, next| step.layer == next.layer) {
            let mut steps = first..first + layer.len();
            let done = if layer.iter().all(fuses) && self.has_one_output(steps.clone()) {
                self.fused(steps, &mut tensors)
            } else if layer.iter().all(fuses) {
                steps.try_for_each(|step| self.fused(step..step + 1, &mut tensors))
            } else {
                layer.iter().try_for_each(|step| self.plain(step, samples.len(), &mut tensors))
            };
            done.map_err(|error| failure(error).within(&layer[0].layer))?;
            first += layer.len();
        }
        let output = computed(&tensors, self.program.output).and_then(Tensor::flatten_all).map_err(failure)?;
        let mut gradient = vec![0.0; output.elem_count()];
        objective(samples, &output.to_vec1().map_err(failure)?, &mut gradient);
        if self.machine().pass.training.is_none() {
            return Ok(());
        }
        let weighted = Tensor::new(gradient, &self.device).and_then(|gradient| (output * gradient)?.sum_all());
        let gradients = weighted.and_then(|sum| sum.backward()).map_err(failure)?;
        for parameter in self.program.parameters(Role::Learned) {
            let leaf = computed(&tensors, parameter.value.slot).map_err(failure)?;
            let gradient = gradients.get(leaf).ok_or_else(|| parameter.gets_no_gradient())?;
            let kept = &mut self.machine().gradients[parameter.value.slot];
            kept.values.assign(&numbers(gradient).map_err(failure)?);
            if parameter.by_rows {
                kept.find_rows(parameter.value.width());
            }
        }
        Ok(())
    }

    /// Whether only the last of `steps` is of use to the rest of the program.
    fn has_one_output(&self, steps: Range<usize>) -> bool {
        let read_later = self.program.steps[steps.end..].iter().flat_map(|step| &step.inputs).map(|input| input.slot);
        let inner = &self.program.steps[steps.start..steps.end - 1];
        read_later.chain([self.program.output]).all(|slot| inner.iter().all(|step| step.output.slot != slot))
    }

    /// The tensors of the parameters and inputs.
    fn leaves(&self, inputs: &Inputs, samples: &[u32]) -> candle_core::Result<Tensors> {
        let mut machine = self.machine();
        (machine.pass.first, machine.pass.samples) = (0, samples.len());
        let mut tensors = vec![None; self.program.slots.len()];
        for parameter in &self.program.parameters {
            let values = &machine.values[parameter.value.slot][..];
            tensors[parameter.value.slot] = Some(match parameter.role {
                Role::Learned => Var::new(values, &self.device)?.into_inner(),
                _ => Tensor::new(values, &self.device)?,
            });
        }
        for (name, value) in &self.program.inputs {
            let mut batch = vec![0.0; machine.len(value.slot)];
            inputs.0[name].gather(samples, &mut batch);
            tensors[value.slot] = Some(Tensor::new(batch, &self.device)?);
        }
        Ok(tensors)
    }

    fn plain(&self, step: &Step, samples: usize, tensors: &mut Tensors) -> candle_core::Result<()> {
        let shape = |value: &Value| {
            let batch = self.program.slots[value.slot].per_sample.then_some(samples);
            batch.into_iter().chain(value.shape().iter().copied()).collect::<Vec<usize>>()
        };
        let inputs = step.inputs.iter().map(|input| computed(tensors, input.slot)?.reshape(shape(input)));
        let inputs = inputs.collect::<candle_core::Result<Vec<_>>>()?;
        tensors[step.output.slot] = Some(match &step.operation {
            Operation::Builtin(op) => {
                let pass = &mut self.machine().pass;
                pass.stream = step.stream;
                op.plain(&inputs, pass)?
            }
            Operation::Composed(compute) => {
                let (output, declared) = (compute(&inputs)?, shape(&step.output));
                if output.dims() != declared {
                    bail!("its result has shape {:?}, but it declared {declared:?}", output.dims());
                }
                output
            }
        });
        Ok(())
    }

    fn fused(&self, steps: Range<usize>, tensors: &mut Tensors) -> candle_core::Result<()> {
        let layer = &self.program.steps[steps.clone()];
        let read = layer.iter().flat_map(|step| &step.inputs).map(|input| input.slot);
        let mut inputs: Vec<usize> = read.filter(|&slot| layer.iter().all(|step| step.output.slot != slot)).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let parts = inputs.iter().map(|&slot| computed(tensors, slot)?.flatten_all());
        let packed = Tensor::cat(&parts.collect::<candle_core::Result<Vec<_>>>()?, 0)?;
        let output = layer[layer.len() - 1].output.slot;
        tensors[output] =
            Some(packed.apply_op1(FusedLayer { machine: self.machine.clone(), steps, inputs, output })?);
        Ok(())
    }
}

fn computed(tensors: &Tensors, slot: usize) -> candle_core::Result<&Tensor> {
    tensors[slot].as_ref().ok_or_else(|| candle_core::Error::msg("a value from inside another layer is used"))
}

fn numbers(tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

/// A whole layer's kernels as one operation on its inputs and parameters, packed end to end.
///
/// Denormals are flushed only in here: candle may start the process's thread pools, which would inherit that mode.
struct FusedLayer {
    machine: Arc<Mutex<Machine>>,
    steps: Range<usize>,
    inputs: Vec<usize>,
    output: usize,
}

impl CustomOp1 for FusedLayer {
    fn name(&self) -> &'static str {
        "fused layer"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        let Some((mut first, _)) = layout.contiguous_offsets() else { bail!("a fused layer needs contiguous input") };
        let (mut machine, _flush) = (lock(&self.machine), FlushDenormals::new());
        for &slot in &self.inputs {
            let len = machine.len(slot);
            machine.values[slot].assign(&storage.as_slice()?[first..first + len]);
            first += len;
        }
        self.steps.clone().for_each(|step| machine.forward(step, &[]));
        Ok((CpuStorage::F32(machine.values[self.output].to_vec()), machine.len(self.output).into()))
    }

    fn bwd(&self, packed: &Tensor, _: &Tensor, gradient: &Tensor) -> candle_core::Result<Option<Tensor>> {
        let (mut machine, _flush) = (lock(&self.machine), FlushDenormals::new());
        machine.forget_gradients();
        let mut seed = machine.take_gradient(self.output);
        seed.add(&numbers(gradient)?);
        machine.gradients[self.output] = seed;
        self.steps.clone().rev().for_each(|step| machine.backward(step, &[]));
        let mut slopes = Vec::with_capacity(packed.elem_count());
        for &slot in &self.inputs {
            let mut gradient = machine.take_gradient(slot);
            slopes.extend_from_slice(gradient.sum());
            machine.gradients[slot] = gradient;
        }
        Tensor::new(slopes, packed.device()).map(Some)
    }
}
