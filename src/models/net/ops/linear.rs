//! A product with a weight, with the bias and ReLU applied while the sums are still in registers.
//!
//! Where the input or the gradient is largely zeros, as around a ReLU, dropout or max pooling, those are skipped.

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::{Activation, add_rows};
use crate::models::net::kernels::{Matrix, MatrixMut, Start, multiply, multiply_packed};
use crate::models::net::{Builder, Init, Value};

/// Takes rows of `inputs` numbers, a weight `[inputs, outputs]` and perhaps a bias: one row, or one for each step.
#[derive(Clone, Copy)]
pub struct Linear {
    pub inputs: usize,
    pub outputs: usize,
    pub relu: bool,
}

impl Builder {
    /// `activation(x × weight + bias)` over the last axis.
    pub(crate) fn linear(
        &mut self,
        x: &Value,
        weight: &Value,
        bias: Option<&Value>,
        activation: Option<Activation>,
    ) -> Result<Value> {
        let linear = Linear { inputs: x.width(), outputs: weight.width(), relu: activation == Some(Activation::Relu) };
        let inputs: Vec<&Value> = [x, weight].into_iter().chain(bias).collect();
        let product = self.apply(linear, &inputs, &x.shape_with_width(linear.outputs))?;
        match activation {
            Some(function) if !linear.relu => self.activate(&product, function),
            _ => Ok(product),
        }
    }

    /// [`Self::linear`] with new parameters `{prefix}weight` and `{prefix}bias`, which start as in PyTorch.
    pub(crate) fn dense(
        &mut self,
        prefix: &str,
        x: &Value,
        units: usize,
        bias: bool,
        activation: Option<Activation>,
    ) -> Result<Value> {
        let init = Init::for_inputs(x.width());
        let weight = self.parameter(&format!("{prefix}weight"), &[x.width(), units], init)?;
        let bias = bias.then(|| self.parameter(&format!("{prefix}bias"), &[units], init)).transpose()?;
        self.linear(x, &weight, bias.as_ref(), activation)
    }
}

impl Op for Linear {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let mut output = inputs[0].reshape(((), self.inputs))?.matmul(&inputs[1])?;
        if let Some(bias) = inputs.get(2) {
            output = output.reshape(((), bias.elem_count()))?.broadcast_add(&bias.flatten_all()?)?;
        }
        if self.relu { super::elementwise::relu(&output) } else { Ok(output) }
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        if !pass.warm {
            scratch.weight.forget();
            scratch.transposed.forget();
        }
        let (start, chunk) = match inputs.get(2) {
            None => (Start::Zero, output.len()),
            Some(bias) if bias.len() == self.outputs => (Start::Row(bias), output.len()),
            Some(bias) => (Start::Rows(bias), bias.len()),
        };
        let weight = Matrix::new(inputs[1], self.outputs);
        let sparse = scratch.nonzeros[0].find(inputs[0], self.inputs, self.outputs);
        if let Some(x) = sparse.filter(|_| chunk == output.len()) {
            x.multiply(MatrixMut::new(output, self.outputs), weight, start);
            if self.relu {
                Activation::Relu.apply(output);
            }
            return;
        }
        for (output, x) in output.chunks_mut(chunk).zip(inputs[0].chunks(chunk / self.outputs * self.inputs)) {
            let (output, x) = (MatrixMut::new(output, self.outputs), Matrix::new(x, self.inputs));
            multiply_packed(output, x, scratch.weight.or_pack(weight), start, self.relu);
        }
    }

    fn backward(
        &self,
        Call { inputs, scratch, .. }: Call,
        output: &[f32],
        gradient: &mut [f32],
        targets: &mut [Gradient],
    ) {
        if self.relu {
            Activation::Relu.chain(output, gradient);
        }
        if let Some(bias) = targets.get_mut(2) {
            add_rows(bias.sum(), gradient, inputs[2].len());
        }
        let ([of_input, of_gradient], x) = (&mut scratch.nonzeros, Matrix::new(inputs[0], self.inputs));
        let (sparse, dense) =
            (of_gradient.find(gradient, self.outputs, self.inputs), Matrix::new(gradient, self.outputs));
        if targets[1].wanted {
            let sparse_x =
                of_input.of(inputs[0]).filter(|x| sparse.is_none_or(|gradient| x.count() <= gradient.count()));
            let (target, start) = targets[1].for_product(self.outputs);
            match (sparse_x, sparse) {
                (Some(x), _) => x.transposed().multiply(target, dense, start),
                (None, Some(gradient)) => gradient.multiply_from_right(target, x.transposed(), start),
                (None, None) => multiply(target, x.transposed(), dense, start),
            }
        }
        if targets[0].wanted {
            let weight = Matrix::new(inputs[1], self.outputs).transposed();
            let (target, start) = targets[0].for_product(self.inputs);
            match sparse {
                Some(gradient) => gradient.multiply(target, weight, start),
                None => multiply_packed(target, dense, scratch.transposed.or_pack(weight), start, false),
            }
        }
    }
}
