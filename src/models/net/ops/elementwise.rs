//! Operations on each number alone: activations, sums and dropout.

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass, mask, sigmoid};
use crate::error::Result;
use crate::models::net::kernels::rows::{Activation, add_rows, add_scaled};
use crate::models::net::{Builder, Value};

impl Builder {
    pub(crate) fn activate(&mut self, x: &Value, function: Activation) -> Result<Value> {
        self.apply(function, &[x], x.shape())
    }

    /// `x + factor * term`. `term` has the shape of `x` or its last sizes, and may be the same for every sample.
    pub(crate) fn add(&mut self, x: &Value, term: &Value, factor: f32) -> Result<Value> {
        self.apply(Add { factor }, &[x, term], x.shape())
    }

    pub(crate) fn dropout(&mut self, x: &Value, rate: f64) -> Result<Value> {
        if rate == 0.0 { Ok(x.clone()) } else { self.apply(Dropout { rate: rate as f32 }, &[x], x.shape()) }
    }
}

/// Candle's own has slope 1 at zero, where PyTorch's and the kernel's have 0.
pub(super) fn relu(x: &Tensor) -> candle_core::Result<Tensor> {
    x * x.gt(0.0)?.to_dtype(x.dtype())?.detach()
}

impl Activation {
    /// As candle's operations.
    pub(crate) fn of_tensor(self, x: &Tensor) -> candle_core::Result<Tensor> {
        match self {
            Self::Relu => relu(x),
            Self::Gelu => x.gelu_erf(),
            Self::Elu => x.elu(1.0),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => sigmoid(x),
        }
    }
}

impl Op for Activation {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        self.of_tensor(&inputs[0])
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        output.copy_from_slice(call.inputs[0]);
        self.apply(output);
    }

    fn backward(&self, call: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        self.chain(call.inputs[0], gradient);
        targets[0].add(gradient);
    }
}

/// The first input plus `factor` times the second, which repeats if it is shorter.
pub struct Add {
    pub factor: f32,
}

impl Op for Add {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        inputs[0].broadcast_add(&(&inputs[1] * f64::from(self.factor))?)
    }

    fn forward(&self, Call { inputs, .. }: Call, output: &mut [f32]) {
        output.copy_from_slice(inputs[0]);
        output.chunks_exact_mut(inputs[1].len()).for_each(|part| add_scaled(part, inputs[1], self.factor));
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        targets[0].add(gradient);
        if self.factor != 1.0 {
            gradient.iter_mut().for_each(|slope| *slope *= self.factor);
        }
        if targets[1].wanted {
            add_rows(targets[1].sum(), gradient, inputs[1].len());
        }
    }
}

struct Dropout {
    rate: f32,
}

impl Dropout {
    fn drop_from(&self, values: &mut [f32], pass: &Pass) {
        if let Some(noise) = pass.noise(self.rate) {
            noise.apply(values, values.len() / pass.samples * pass.first);
        }
    }
}

impl Op for Dropout {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        pass.noise(self.rate).map_or(Ok(inputs[0].clone()), |noise| &inputs[0] * mask(noise, &inputs[0])?)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        output.copy_from_slice(call.inputs[0]);
        self.drop_from(output, call.pass);
    }

    fn backward(&self, call: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        self.drop_from(gradient, call.pass);
        targets[0].add(gradient);
    }
}
