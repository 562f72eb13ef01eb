//! A network built for given input shapes: numbered slots, and the steps that fill them in order.

use std::sync::Arc;

use candle_core::Tensor;

use super::ops::Op;
use crate::error::{Error, Origin, Result};
use crate::random::Random;
use crate::samples::Lexicon;

/// A parameter, or something computed for each sample, while a network is being built.
#[derive(Clone, Debug)]
pub struct Value {
    pub(super) slot: usize,
    pub(super) shape: Vec<usize>,
    /// The input of words that it is, or whose first axes are its own but for the last.
    pub(super) words: Option<Arc<Words>>,
}

/// An input of word ids.
#[derive(Debug)]
pub(super) struct Words {
    pub input: String,
    pub ids: Value,
    pub lexicon: Lexicon,
}

impl Value {
    /// The shape, without the batch.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of steps and of columns. Fails unless the shape has exactly those two sizes.
    pub fn sequence(&self) -> Result<(usize, usize)> {
        match self.shape[..] {
            [steps, columns] => Ok((steps, columns)),
            _ => Err(Error::script(format!("needs an input of shape [steps, columns], got {:?}", self.shape))),
        }
    }

    /// The last size.
    pub(super) fn width(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The sizes before the last.
    pub(super) fn leading(&self) -> &[usize] {
        &self.shape[..self.shape.len().saturating_sub(1)]
    }

    /// The input of words, if this is one.
    pub(super) fn as_words(&self) -> Option<&Words> {
        self.words.as_deref().filter(|words| words.ids.slot == self.slot)
    }

    /// The input of words, if this has a step for each word of one text, and so may end in padding.
    pub(super) fn text(&self) -> Option<&Words> {
        self.words.as_deref().filter(|words| self.shape.len() == 2 && words.ids.shape() == self.leading())
    }

    /// The shape with another last size.
    pub(super) fn shape_with_width(&self, width: usize) -> Vec<usize> {
        [self.leading(), &[width]].concat()
    }

    /// The same numbers in another shape; nothing is computed.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Self {
        assert_eq!(count(shape), count(&self.shape), "a reshape keeps every number");
        Self { slot: self.slot, shape: shape.to_vec(), words: None }
    }
}

/// How many numbers a shape holds; saturates, so that a limit catches any overflow.
pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// How many numbers it holds, for one sample if `per_sample`.
    pub len: usize,
    /// False for parameters and for what is computed from them alone.
    pub per_sample: bool,
    /// Whether it depends on a learned parameter, and so needs a gradient.
    pub learns: bool,
}

/// How a parameter gets its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// From the optimiser.
    Learned,
    /// From the random stream, once.
    Drawn,
    /// From a moving average of what training batches show.
    Running,
    /// From its shape alone, so it is not saved.
    Constant,
}

pub(super) type Fill = Box<dyn Fn(&mut Random, &mut [f32]) + Send + Sync>;

pub(super) struct Parameter {
    pub name: String,
    pub value: Value,
    pub role: Role,
    /// Whether a step changes only the rows that its batch used.
    pub by_rows: bool,
    /// Writes the first value.
    pub fill: Fill,
    pub origin: Option<Origin>,
}

impl Parameter {
    /// The error for a learned parameter that training would leave as it is.
    pub fn gets_no_gradient(&self) -> Error {
        Error::script(format!("parameter `{}` gets no gradient, so it would never be trained", self.name))
            .hint("its layer must use it, and only through operations that have a backward pass")
            .at(self.origin.as_ref())
    }
}

pub(super) type Composition = Box<dyn Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync>;

pub(super) enum Operation {
    Builtin(Arc<dyn Op>),
    /// An embedder's candle code, which has no kernel.
    Composed(Composition),
}

pub(super) struct Step {
    pub operation: Operation,
    /// No slot occurs twice.
    pub inputs: Vec<Value>,
    pub output: Value,
    /// The path of the layer that it belongs to.
    pub layer: Arc<str>,
    /// Tells its dropout masks from those of other steps.
    pub stream: u32,
}

impl Step {
    pub fn builtin(&self) -> Option<&dyn Op> {
        match &self.operation {
            Operation::Builtin(op) => Some(op.as_ref()),
            Operation::Composed(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Program {
    pub slots: Vec<Slot>,
    pub inputs: Vec<(String, Value)>,
    pub parameters: Vec<Parameter>,
    pub steps: Vec<Step>,
    pub output: usize,
    /// How many numbers one sample keeps between the forward and the backward pass.
    pub sample_numbers: usize,
}

impl Program {
    /// A new slot for the result of an operation on `inputs`.
    pub fn result_of(&mut self, inputs: &[Value], shape: &[usize]) -> Value {
        let any = |test: fn(&Slot) -> bool| inputs.iter().any(|input| test(&self.slots[input.slot]));
        let slot = Slot { len: count(shape), per_sample: any(|slot| slot.per_sample), learns: any(|slot| slot.learns) };
        self.add_slot(slot, shape)
    }

    pub fn add_slot(&mut self, slot: Slot, shape: &[usize]) -> Value {
        self.slots.push(slot);
        Value { slot: self.slots.len() - 1, shape: shape.to_vec(), words: None }
    }

    /// The parameters with this role, in order.
    pub fn parameters(&self, role: Role) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| parameter.role == role)
    }

    /// The numbers of the steps whose result varies by sample, or of the others.
    pub fn steps_where(&self, per_sample: bool) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.steps.len()).filter(move |&step| self.slots[self.steps[step].output.slot].per_sample == per_sample)
    }

    /// Whether every step has a kernel.
    pub fn is_builtin(&self) -> bool {
        self.steps.iter().all(|step| step.builtin().is_some())
    }

    /// Whether a training batch must go through in one piece.
    pub fn needs_whole_batch(&self) -> bool {
        !self.is_builtin() || self.parameters(Role::Running).next().is_some()
    }

    /// Drops the steps that the output does not need. Fails if that leaves a learned parameter unused.
    pub fn prune(&mut self) -> Result<()> {
        let mut needed = vec![false; self.slots.len()];
        needed[self.output] = true;
        for step in self.steps.iter().rev() {
            if needed[step.output.slot] {
                step.inputs.iter().for_each(|input| needed[input.slot] = true);
            }
        }
        for step in self.steps.extract_if(.., |step| !needed[step.output.slot]) {
            let output = self.slots[step.output.slot];
            self.sample_numbers -= if output.per_sample { output.len } else { 0 };
        }
        let unused = self.parameters(Role::Learned).find(|parameter| !needed[parameter.value.slot]);
        unused.map_or(Ok(()), |parameter| Err(parameter.gets_no_gradient()))
    }
}
