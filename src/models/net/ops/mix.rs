//! Weighted sums over time with weights that are not learned: means, moving averages and Fourier transforms.

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::{Matrix, MatrixMut, Start, multiply};
use crate::models::net::{Builder, Value};

impl Builder {
    /// `weights × x` for each sample, where `weights` is not learned.
    pub(super) fn mix(&mut self, weights: &Value, x: &Value, reach: Option<usize>) -> Result<Value> {
        let ((steps, from), width) = (weights.sequence()?, x.width());
        self.apply(Mix { from, steps, width, reach }, &[x, weights], &[steps, width])
    }

    /// The mean over time, as a sequence of one step.
    pub(crate) fn mean(&mut self, x: &Value) -> Result<Value> {
        let (steps, _) = x.sequence()?;
        let weights = self.constant([1, steps], move |_, _| 1.0 / steps as f64)?;
        self.mix(&weights, x, None)
    }

    /// The mean of each step and the `reach` steps on each side, with the first and last step repeated past the ends.
    pub(crate) fn moving_average(&mut self, x: &Value, reach: usize) -> Result<Value> {
        let (steps, _) = x.sequence()?;
        let weights = self.constant([steps, steps], move |step, source| {
            let Some(past_source) = reach.checked_sub(step.abs_diff(source)) else { return 0.0 };
            let ends = usize::from(source == 0) + usize::from(source == steps - 1);
            (1 + ends * past_source) as f64 / (2 * reach + 1) as f64
        })?;
        self.mix(&weights, x, Some(reach))
    }
}

/// Takes a sequence of `from` steps and weights `[steps, from]`.
struct Mix {
    from: usize,
    steps: usize,
    width: usize,
    /// If the weights are square and zero beyond some distance from the diagonal, that distance.
    reach: Option<usize>,
}

impl Mix {
    /// Adds `weights × sample` for each sample, where `weights` is `[to, from]`.
    fn add(&self, weights: Matrix, [to, from]: [usize; 2], input: &[f32], output: &mut [f32]) {
        let (height, reach) = self.reach.map_or((to, from), |reach| (6, reach));
        for (output, input) in output.chunks_exact_mut(to * self.width).zip(input.chunks_exact(from * self.width)) {
            for first in (0..to).step_by(height) {
                let rows = first..to.min(first + height);
                let near = first.saturating_sub(reach)..from.min(rows.end + reach);
                let output = MatrixMut::new(output, self.width).rows(rows.clone());
                let input = Matrix::new(input, self.width).rows(near.clone());
                multiply(output, weights.rows(rows).columns(near), input, Start::Output);
            }
        }
    }
}

impl Op for Mix {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        inputs[1].broadcast_matmul(&inputs[0])
    }

    fn forward(&self, Call { inputs, .. }: Call, output: &mut [f32]) {
        output.fill(0.0);
        self.add(Matrix::new(inputs[1], self.from), [self.steps, self.from], inputs[0], output);
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        self.add(Matrix::new(inputs[1], self.from).transposed(), [self.from, self.steps], gradient, targets[0].sum());
    }
}
