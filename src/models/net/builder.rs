//! Turns a graph of layers into a program, checking shapes and sizes without allocating anything large.

use std::any::Any;
use std::sync::Arc;

use candle_core::Tensor;

use super::graph::{Node, Source};
use super::layers::BLIND_TO_PADDING;
use super::ops::Op;
use super::program::{Fill, Operation, Parameter, Program, Role, Slot, Step, Value, Words, count};
use crate::error::{Error, Origin, Result};
use crate::random::Random;
use crate::samples::Shapes;

/// Training keeps about six copies of each parameter, so this is 1.5 GB.
const MAX_PARAMETERS: usize = 1 << 26;
/// 256 MB, and as much again for gradients.
const MAX_SAMPLE_NUMBERS: usize = 1 << 26;

/// How a learned parameter starts.
#[derive(Clone, Copy, Debug)]
pub enum Init {
    /// This number everywhere.
    Constant(f32),
    /// Uniform between minus and plus this bound.
    Uniform(f64),
    /// Normal with mean zero and this standard deviation.
    Normal(f64),
}

impl Init {
    /// PyTorch's default for a weight that sums over `inputs` numbers.
    pub fn for_inputs(inputs: usize) -> Self {
        Self::Uniform(1.0 / (inputs as f64).sqrt())
    }

    pub(super) fn fill(self) -> Fill {
        Box::new(move |random, values| {
            values.fill_with(|| match self {
                Self::Constant(value) => value,
                Self::Uniform(bound) => (bound * (2.0 * random.uniform() - 1.0)) as f32,
                Self::Normal(deviation) => (deviation * random.normal()) as f32,
            });
        })
    }
}

/// What a [`Layer`](super::Layer) declares its parameters and its computation to.
#[derive(Default)]
pub struct Builder {
    program: Program,
    path: Arc<str>,
    origin: Option<Origin>,
    first_step: usize,
    parameter_numbers: usize,
}

impl Builder {
    /// Builds the graph that ends in `output`, and returns the output's shape with the program.
    pub(super) fn build(output: &Node, shapes: &Shapes) -> Result<(Program, Vec<usize>)> {
        let mut builder = Self::default();
        let mut values: Vec<Value> = Vec::new();
        for node in output.placed() {
            (builder.path, builder.origin) = (node.path.as_str().into(), node.origin.cloned());
            builder.first_step = builder.program.steps.len();
            let inputs: Vec<Value> = node.inputs.iter().map(|&place| values[place].clone()).collect();
            let value = match node.source {
                Source::Input(name) => builder.input(name, shapes),
                Source::Layer(layer) => builder.layer(layer.name, layer.instance.as_ref(), &inputs),
            };
            values.push(value.map_err(|error| error.at(node.origin))?);
        }
        let Value { slot, shape, .. } = values.pop().expect("a graph has a node");
        builder.program.output = slot;
        builder.program.prune()?;
        Ok((builder.program, shape))
    }

    fn input(&mut self, name: &str, shapes: &Shapes) -> Result<Value> {
        if let Some((_, value)) = self.program.inputs.iter().find(|(known, _)| known == name) {
            return Ok(value.clone());
        }
        let shape = shapes.get(name).ok_or_else(|| Error::unknown("input", name, shapes.keys()))?;
        self.reserve(shape, 0).map_err(|error| error.within(&self.path))?;
        let mut value = self.program.add_slot(Slot { len: count(shape), per_sample: true, learns: false }, shape);
        if let Some(lexicon) = shapes.lexicon(name).cloned() {
            value.words = Some(Arc::new(Words { input: name.to_owned(), ids: value.clone(), lexicon }));
        }
        self.program.inputs.push((name.to_owned(), value.clone()));
        Ok(value)
    }

    fn layer(&mut self, name: &str, layer: &dyn super::Layer, inputs: &[Value]) -> Result<Value> {
        if let Some(words) = inputs.iter().find_map(Value::as_words).filter(|_| !layer.reads_words()) {
            let error = Error::script(format!("input `{}` holds words, not numbers", words.input));
            return Err(error.hint("put `.embedding()` after it").within(&self.path));
        }
        if let Some(text) = inputs.iter().find_map(Value::text).filter(|_| BLIND_TO_PADDING.contains(&name)) {
            let error = Error::script(format!("it cannot tell the words of `{}` from their padding", text.input));
            return Err(error.hint("read a text with conv1d, gru, lstm or attention_pool").within(&self.path));
        }
        let mut value = layer.build(self, inputs).map_err(|error| error.within(&self.path))?;
        // Padding stays padding through a layer that keeps its place.
        let alike = inputs.iter().find(|input| input.words.is_some() && input.leading() == value.leading());
        value.words = value.words.take().or_else(|| alike?.words.clone());
        if self.is_shared(&value) {
            return Err(Error::script("its output does not depend on its inputs").within(&self.path));
        }
        Ok(value)
    }

    /// Declares a learned parameter, saved as `LAYER_PATH.name`.
    ///
    /// Fails if the layer already has one of that name, or if the network would have over 2^26 parameters.
    pub fn parameter(&mut self, name: &str, shape: &[usize], init: Init) -> Result<Value> {
        self.declare(name, shape, Role::Learned, init.fill())
    }

    /// Computes a value of the given shape with candle operations, which candle also differentiates.
    ///
    /// `compute` gets a tensor for each of `inputs`. Those that vary by sample have the batch as an added first
    /// dimension, as the result must. It should treat each sample on its own. Fails if the result is empty or too large.
    pub fn compose(
        &mut self,
        inputs: &[&Value],
        shape: &[usize],
        compute: impl Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Value> {
        self.step(Operation::Composed(Box::new(compute)), inputs, shape)
    }

    /// Applies a built-in operation.
    pub(super) fn apply(&mut self, op: impl Op, inputs: &[&Value], shape: &[usize]) -> Result<Value> {
        self.step(Operation::Builtin(Arc::new(op)), inputs, shape)
    }

    /// The inputs of the step that computes `value`, if its operation is an `O`.
    pub(super) fn inputs_of<O: Op>(&self, value: &Value) -> Option<&[Value]> {
        self.step_of::<O>(value).map(|(_, inputs)| inputs)
    }

    /// The operation and the inputs of the step that computes `value`, if that is an `O`.
    pub(super) fn step_of<O: Op>(&self, value: &Value) -> Option<(&O, &[Value])> {
        let step = self.program.steps.iter().find(|step| step.output.slot == value.slot)?;
        let op = (step.builtin()? as &dyn Any).downcast_ref()?;
        (step.output.shape == value.shape).then_some((op, &step.inputs))
    }

    /// Whether `value` is the same for every sample.
    pub(super) fn is_shared(&self, value: &Value) -> bool {
        !self.program.slots[value.slot].per_sample
    }

    /// A matrix whose entries are a function of row and column.
    pub(super) fn constant(
        &mut self,
        [rows, columns]: [usize; 2],
        entry: impl Fn(usize, usize) -> f64 + Send + Sync + 'static,
    ) -> Result<Value> {
        let fill = move |_: &mut Random, values: &mut [f32]| {
            values.iter_mut().enumerate().for_each(|(at, value)| *value = entry(at / columns, at % columns) as f32);
        };
        self.declare(
            &format!("constant_{}", self.program.slots.len()),
            &[rows, columns],
            Role::Constant,
            Box::new(fill),
        )
    }

    /// Declares a table of word vectors, saved as `LAYER_PATH.table`.
    pub(super) fn declare_table(&mut self, shape: &[usize], role: Role, fill: Fill) -> Result<Value> {
        let table =
            self.declare("table", shape, role, fill).map_err(|error| error.hint("use a smaller `vocabulary`"))?;
        self.program.parameters.last_mut().expect("it was just declared").by_rows = true;
        Ok(table)
    }

    pub(super) fn declare(&mut self, name: &str, shape: &[usize], role: Role, fill: Fill) -> Result<Value> {
        let name = format!("{}.{name}", self.path);
        if self.program.parameters.iter().any(|parameter| parameter.name == name) {
            return Err(Error::script(format!("parameter `{name}` is declared twice")));
        }
        self.parameter_numbers = self.parameter_numbers.saturating_add(size(shape)?);
        if self.parameter_numbers > MAX_PARAMETERS {
            let message = format!("a weight of shape {shape:?} takes the network past {MAX_PARAMETERS} parameters");
            return Err(Error::script(message).hint("use fewer units or a shorter lookback"));
        }
        let slot = Slot { len: count(shape), per_sample: false, learns: role == Role::Learned };
        let value = self.program.add_slot(slot, shape);
        self.program.parameters.push(Parameter {
            name,
            value: value.clone(),
            role,
            by_rows: false,
            fill,
            origin: self.origin.clone(),
        });
        Ok(value)
    }

    fn step(&mut self, operation: Operation, inputs: &[&Value], shape: &[usize]) -> Result<Value> {
        let mut distinct: Vec<Value> = Vec::new();
        for &input in inputs {
            // A kernel writes each input's gradient to a buffer of its own.
            let repeated = distinct.iter().any(|earlier| earlier.slot == input.slot);
            distinct.push(if repeated { self.concat(&[input])? } else { input.clone() });
        }
        let output = self.program.result_of(&distinct, shape);
        let place = self.program.steps.len() - self.first_step;
        let stream = Random::new(place as u64).fork(&self.path).bits() as u32;
        let step = Step { operation, inputs: distinct, output: output.clone(), layer: self.path.clone(), stream };
        self.reserve(shape, step.builtin().map_or(0, Op::saved_numbers))?;
        self.program.steps.push(step);
        Ok(output)
    }

    /// Counts a value of this shape, and `more` numbers, towards what one sample needs.
    fn reserve(&mut self, shape: &[usize], more: usize) -> Result<()> {
        let total = self.program.sample_numbers.saturating_add(size(shape)?).saturating_add(more);
        if total > MAX_SAMPLE_NUMBERS {
            let (needed, most) = (total >> 18, MAX_SAMPLE_NUMBERS >> 18);
            return Err(Error::script(format!(
                "at shape {shape:?} one sample needs {needed} MB, over the limit of {most}"
            ))
            .hint("use fewer units or a shorter lookback"));
        }
        self.program.sample_numbers = total;
        Ok(())
    }
}

fn size(shape: &[usize]) -> Result<usize> {
    Some(count(shape)).filter(|&size| size > 0).ok_or_else(|| Error::script(format!("shape {shape:?} is empty")))
}
