//! Calls the kernels on buffers that last from batch to batch, so that a step allocates nothing large.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use super::Objective;
use super::team::{self, Turn};
use crate::models::net::kernels::Buffer;
use crate::models::net::ops::{Call, Gradient, Pass, Scratch};
use crate::models::net::program::{Program, Role, Step};
use crate::samples::Inputs;

/// A batch goes through the whole network a few samples at a time, so that the backward pass finds their values in
/// the cache. This many numbers are 2 MB. It fixes the order of sums, so it must not depend on the processor.
pub(super) const CHUNK_NUMBERS: usize = 1 << 19;

pub struct Machine {
    pub(super) program: Arc<Program>,
    /// By slot.
    pub values: Vec<Buffer>,
    /// By slot.
    pub gradients: Vec<Gradient>,
    pub pass: Pass,
    /// By step.
    scratch: Vec<Scratch>,
    /// The storage of gradients that have been passed on, most recently used last.
    spare: Vec<Buffer>,
    /// The working memory of borrowed cores. They hold no parameters.
    pub(super) helpers: Vec<Machine>,
}

pub(super) fn defaults<T: Default>(count: usize) -> Vec<T> {
    (0..count).map(|_| T::default()).collect()
}

impl Machine {
    pub(super) fn new(program: Arc<Program>) -> Self {
        let mut machine = Self::without_parameters(program.clone());
        for slot in program.parameters.iter().map(|parameter| parameter.value.slot) {
            machine.values[slot].zeroed(program.slots[slot].len);
        }
        machine
    }

    pub(super) fn without_parameters(program: Arc<Program>) -> Self {
        let (slots, scratch) = (program.slots.len(), defaults(program.steps.len()));
        let (values, gradients) = (defaults(slots), defaults(slots));
        Self { program, values, gradients, pass: Pass::default(), scratch, spare: Vec::new(), helpers: Vec::new() }
    }

    /// Runs a batch forward and, if training, backward.
    pub(super) fn run(&mut self, inputs: &Inputs, samples: &[u32], objective: Objective) {
        let (program, training) = (self.program.clone(), self.pass.training.is_some());
        self.forget_gradients();
        (self.pass.first, self.pass.samples, self.pass.warm) = (0, 1, false);
        program.steps_where(false).for_each(|step| self.forward(step, &[]));
        team::run(self, inputs, samples, &chunks(&program, samples.len(), training), objective);
        if training && !crate::cancel::is_requested() {
            (self.pass.first, self.pass.samples, self.pass.warm) = (0, 1, false);
            program.steps_where(false).rev().for_each(|step| self.backward(step, &[]));
        }
    }

    /// Runs the samples from place `first` of a batch on. `None` if another chunk has panicked.
    pub(super) fn run_chunk(
        &mut self,
        inputs: &Inputs,
        (first, samples): (usize, &[u32]),
        common: &[Buffer],
        turn: &mut impl Turn,
    ) -> Option<()> {
        let program = self.program.clone();
        (self.pass.first, self.pass.samples) = (first, samples.len());
        for (name, value) in &program.inputs {
            let len = self.len(value.slot);
            inputs.0[name].gather(samples, self.values[value.slot].resize(len));
        }
        program.steps_where(true).for_each(|step| self.forward(step, common));
        let mut gradient = self.take_gradient(program.output);
        turn.judge(samples, &self.values[program.output], gradient.sum())?;
        self.gradients[program.output] = gradient;
        if self.pass.training.is_some() {
            for step in program.steps_where(true).rev() {
                turn.before(step, &mut self.gradients)?;
                self.backward(step, common);
                turn.after(step, &mut self.gradients);
            }
        }
        self.pass.warm = true;
        Some(())
    }

    /// Moves each running statistic a tenth of the way to what the batch showed, as PyTorch does.
    pub(super) fn follow_statistics(&mut self) {
        let mut observed = self.pass.observed.drain(..);
        for parameter in self.program.parameters(Role::Running) {
            for (running, observed) in self.values[parameter.value.slot].iter_mut().zip(&mut observed) {
                *running += 0.1 * (observed - *running);
            }
        }
    }

    /// How many numbers a slot holds for the samples at hand.
    pub(super) fn len(&self, slot: usize) -> usize {
        let slot = self.program.slots[slot];
        if slot.per_sample { slot.len * self.pass.samples } else { slot.len }
    }

    pub(super) fn forget_gradients(&mut self) {
        self.gradients.iter_mut().for_each(|gradient| gradient.written = false);
    }

    /// Takes a slot's gradient out, with storage of the right size.
    pub(super) fn take_gradient(&mut self, slot: usize) -> Gradient {
        let mut gradient = take(&mut self.gradients[slot]);
        if gradient.values.is_empty() && self.program.slots[slot].per_sample {
            gradient.values = self.spare.pop().unwrap_or_default();
        }
        gradient.values.resize(self.len(slot));
        gradient.wanted = self.program.slots[slot].learns;
        gradient
    }

    /// `common` is by slot. It may hold values that are the same for every sample, in place of this machine.
    pub(super) fn forward(&mut self, index: usize, common: &[Buffer]) {
        let step = &self.program.steps[index];
        let mut output = take(&mut self.values[step.output.slot]);
        output.resize(self.len(step.output.slot));
        let inputs = inputs_of(step, &self.values, common);
        self.pass.stream = step.stream;
        let call = Call { inputs: &inputs, pass: &mut self.pass, scratch: &mut self.scratch[index] };
        step.builtin().expect("the machine is given built-in steps").forward(call, &mut output);
        self.values[step.output.slot] = output;
    }

    pub(super) fn backward(&mut self, index: usize, common: &[Buffer]) {
        let program = self.program.clone();
        let (step, output) = (&program.steps[index], program.steps[index].output.slot);
        if !program.slots[output].learns {
            return;
        }
        let mut gradient = self.take_gradient(output);
        let mut targets: Vec<Gradient> = step.inputs.iter().map(|input| self.take_gradient(input.slot)).collect();
        let inputs = inputs_of(step, &self.values, common);
        self.pass.stream = step.stream;
        let call = Call { inputs: &inputs, pass: &mut self.pass, scratch: &mut self.scratch[index] };
        let op = step.builtin().expect("the machine is given built-in steps");
        op.backward(call, &self.values[output], gradient.sum(), &mut targets);
        for (input, target) in step.inputs.iter().zip(targets) {
            self.gradients[input.slot] = target;
        }
        if program.slots[output].per_sample {
            self.spare.push(gradient.values);
        } else {
            self.gradients[output] = gradient;
        }
    }
}

fn inputs_of<'a>(step: &Step, own: &'a [Buffer], common: &'a [Buffer]) -> Vec<&'a [f32]> {
    let value = |slot: usize| common.get(slot).filter(|value| !value.is_empty()).unwrap_or(&own[slot]);
    step.inputs.iter().map(|input| &value(input.slot)[..]).collect()
}

fn chunks(program: &Program, samples: usize, training: bool) -> Vec<Range<usize>> {
    // Four samples are the fewest that keep the multipliers busy in a time loop.
    let fitting = (CHUNK_NUMBERS / program.sample_numbers).clamp(4, 1024) / 4 * 4;
    let size = if training && program.needs_whole_batch() { samples } else { fitting };
    let size = samples.div_ceil(samples.div_ceil(size).max(1)).max(1);
    (0..samples).step_by(size).map(|first| first..samples.min(first + size)).collect()
}
