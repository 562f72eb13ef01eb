//! Folds a narrow embedding into the products that read it.
//!
//! With e = x A + p, a product e B + b equals x (A B) + (p B + b). The brackets are computed once a batch, the product
//! is then as narrow as x, and no gradient flows back through it. In TEGRU that saves a seventh of the arithmetic.

use std::any::Any;
use std::sync::Arc;

use super::ops::{Add, Linear};
use super::program::{Operation, Program, Step, Value};
use crate::error::Result;

/// `input × weight` plus the sum of `offsets`, none of which varies by sample.
struct Embedding {
    input: Value,
    weight: Value,
    offsets: Vec<Value>,
}

fn op<T: Any>(step: &Step) -> Option<&T> {
    (step.builtin()? as &dyn Any).downcast_ref()
}

impl Program {
    /// Computes the same function with less work.
    pub(super) fn fold(&mut self) -> Result<()> {
        for mut step in std::mem::take(&mut self.steps) {
            if let Some(&linear) = op::<Linear>(&step)
                && let Some(Embedding { input, weight, offsets }) = self.embedding(&step.inputs[0])
                && input.width() < linear.inputs
            {
                let plain = Linear { relu: false, ..linear };
                let (outer, mut bias) = (step.inputs[1].clone(), step.inputs.get(2).cloned());
                let weight = self.multiply(&step, plain, vec![weight, outer.clone()]);
                for offset in offsets {
                    bias = Some(self.multiply(&step, plain, [offset, outer.clone()].into_iter().chain(bias).collect()));
                }
                step.operation = Operation::Builtin(Arc::new(Linear { inputs: input.width(), ..linear }));
                step.inputs = [input, weight].into_iter().chain(bias).collect();
            }
            self.steps.push(step);
        }
        self.prune()
    }

    /// How `value` comes from a sequence of data by a product and additions alone, if it does.
    fn embedding(&self, value: &Value) -> Option<Embedding> {
        let step = self.steps.iter().find(|step| step.output.slot == value.slot && step.output.shape == value.shape)?;
        let (first, rest) = step.inputs.split_first()?;
        if value.shape.len() != 2 || rest.iter().any(|input| self.slots[input.slot].per_sample) {
            return None;
        }
        if op::<Add>(step).is_some_and(|add| add.factor == 1.0) {
            let mut embedding = self.embedding(first)?;
            embedding.offsets.push(rest[0].clone());
            return Some(embedding);
        }
        let reads_data = self.slots[first.slot].per_sample && !self.slots[first.slot].learns;
        op::<Linear>(step).filter(|linear| reads_data && !linear.relu)?;
        Some(Embedding { input: first.clone(), weight: rest[0].clone(), offsets: rest[1..].to_vec() })
    }

    fn multiply(&mut self, like: &Step, linear: Linear, inputs: Vec<Value>) -> Value {
        let output = self.result_of(&inputs, &inputs[0].shape_with_width(linear.outputs));
        let operation = Operation::Builtin(Arc::new(linear));
        self.steps.push(Step { operation, inputs, output: output.clone(), layer: like.layer.clone(), ..*like });
        output
    }
}
