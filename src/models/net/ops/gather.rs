//! Rearranges rows in a fixed pattern. Selecting steps, padding and a convolution's windows are all this.

use std::sync::OnceLock;

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::simd::{Simd, Vectors, dispatch};
use crate::models::net::program::count;
use crate::models::net::{Builder, Value};

/// The row that a row of the result copies, and what it is multiplied by.
pub(super) type Source = (usize, f32);

impl Builder {
    /// A sequence of `steps` steps, each a copy of step `source(step)` of `x`, or zeros for `None`.
    pub(crate) fn gather(
        &mut self,
        x: &Value,
        steps: usize,
        source: impl Fn(usize) -> Option<usize> + Send + Sync + 'static,
    ) -> Result<Value> {
        self.gather_rows(x, x.sequence()?.1, steps, move |step| source(step).map_or((0, 0.0), |step| (step, 1.0)))
    }

    /// `rows` rows of `width` numbers, taken from `x` seen as rows of that width.
    pub(super) fn gather_rows(
        &mut self,
        x: &Value,
        width: usize,
        rows: usize,
        source: impl Fn(usize) -> Source + Send + Sync + 'static,
    ) -> Result<Value> {
        let from = count(x.shape()) / width;
        self.apply(
            Gather { from, rows, width, source: Box::new(source), sources: OnceLock::new() },
            &[x],
            &[rows, width],
        )
    }
}

struct Gather {
    from: usize,
    rows: usize,
    width: usize,
    source: Box<dyn Fn(usize) -> Source + Send + Sync>,
    /// Listed on first use, when the sizes have passed their checks.
    sources: OnceLock<Vec<Source>>,
}

impl Gather {
    fn sources(&self) -> &[Source] {
        self.sources.get_or_init(|| (0..self.rows).map(&self.source).collect())
    }
}

impl Op for Gather {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let rows = Tensor::from_iter(self.sources().iter().map(|&(row, _)| row as u32), inputs[0].device())?;
        let factors = Tensor::from_iter(self.sources().iter().map(|&(_, factor)| factor), inputs[0].device())?;
        let x = inputs[0].reshape(((), self.from, self.width))?;
        x.index_select(&rows, 1)?.broadcast_mul(&factors.unsqueeze(1)?)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, sources: &[Source], width: usize, input: &[f32], output: &mut [f32]) {
            for (row, &(source, factor)) in output.chunks_exact_mut(width).zip(sources) {
                for at in simd.starts(width) {
                    (simd.load(&input[source * width..][..width], at) * factor).store(row, at);
                }
            }
        }
        let inputs = call.inputs[0].chunks_exact(self.from * self.width);
        for (input, output) in inputs.zip(output.chunks_exact_mut(self.rows * self.width)) {
            dispatch!(run(self.sources(), self.width, input, output));
        }
    }

    fn backward(&self, _: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, sources: &[Source], width: usize, target: &mut [f32], gradient: &[f32]) {
            for (row, &(source, factor)) in gradient.chunks_exact(width).zip(sources) {
                for at in simd.starts(width) {
                    (simd.load(row, at) * factor).add_to(&mut target[source * width..][..width], at);
                }
            }
        }
        let targets = targets[0].sum().chunks_exact_mut(self.from * self.width);
        for (target, gradient) in targets.zip(gradient.chunks_exact(self.rows * self.width)) {
            dispatch!(run(self.sources(), self.width, target, gradient));
        }
    }
}
