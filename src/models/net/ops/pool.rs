//! Max pooling over time.

use std::ops::Range;

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::{Error, Result};
use crate::models::net::kernels::simd::{Simd, Vectors, dispatch};
use crate::models::net::{Builder, Value};

struct MaxPool {
    from: usize,
    steps: usize,
    width: usize,
    size: usize,
    stride: usize,
    padding: usize,
}

impl Builder {
    /// Each column's largest value in windows of `size` steps, which may hang `padding` steps over each end.
    pub(crate) fn max_pool(&mut self, x: &Value, size: usize, stride: usize, padding: usize) -> Result<Value> {
        let (from, width) = x.sequence()?;
        let steps = window_count(x, size, 2 * padding)?.div_ceil(stride);
        self.apply(MaxPool { from, steps, width, size, stride, padding }, &[x], &[steps, width])
    }
}

/// How many windows of `size` steps fit into a sequence lengthened by `padding`. Fails if none does.
pub fn window_count(x: &Value, size: usize, padding: usize) -> Result<usize> {
    let spare = (x.sequence()?.0 + padding).checked_sub(size);
    let refusal = || Error::script(format!("a window of {size} steps does not fit an input of shape {:?}", x.shape()));
    Ok(1 + spare.ok_or_else(refusal)?)
}

impl MaxPool {
    /// The input's rows for one row of the output, both counted through the batch.
    fn window(&self, row: usize) -> Range<usize> {
        let (base, start) = (row / self.steps * self.from, row % self.steps * self.stride);
        base + start.saturating_sub(self.padding)..base + self.from.min(start + self.size - self.padding)
    }
}

impl Op for MaxPool {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        // Candle's pooling has a wrong gradient, and its `max` gives a full one to each of several equal values.
        let tops = (0..self.steps).map(|step| self.window(step)).map(|rows| {
            let window = inputs[0].narrow(1, rows.start, rows.len())?.contiguous()?;
            window.gather(&window.argmax_keepdim(1)?, 1)
        });
        Tensor::cat(&tops.collect::<candle_core::Result<Vec<_>>>()?, 1)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, pool: &MaxPool, input: &[f32], output: &mut [f32]) {
            for (row, top) in output.chunks_exact_mut(pool.width).enumerate() {
                top.fill(f32::NEG_INFINITY);
                for source in pool.window(row).map(|source| &input[source * pool.width..][..pool.width]) {
                    for at in simd.starts(pool.width) {
                        simd.load(source, at).max(simd.load(top, at)).store(top, at);
                    }
                }
            }
        }
        dispatch!(run(self, call.inputs[0], output));
    }

    fn backward(&self, call: Call, output: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        #[inline(always)]
        fn run<S: Simd>(
            simd: S,
            pool: &MaxPool,
            [input, output]: [&[f32]; 2],
            gradient: &mut [f32],
            target: &mut [f32],
        ) {
            let (width, zero) = (pool.width, simd.splat(0.0));
            for (row, (top, slopes)) in output.chunks_exact(width).zip(gradient.chunks_exact_mut(width)).enumerate() {
                for source in pool.window(row) {
                    let (input, target) = (&input[source * width..][..width], &mut target[source * width..][..width]);
                    for at in simd.starts(width) {
                        // The first of several equal values uses the slope up, as in PyTorch.
                        let (short, slope) = (simd.load(top, at) - simd.load(input, at), simd.load(slopes, at));
                        short.if_positive(zero, slope).add_to(target, at);
                        short.if_positive(slope, zero).store(slopes, at);
                    }
                }
            }
        }
        dispatch!(run(self, [call.inputs[0], output], gradient, targets[0].sum()));
    }
}
