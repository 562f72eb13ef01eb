//! Joins values side by side.

use candle_core::{D, Tensor};

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::add_scaled;
use crate::models::net::kernels::{Matrix, MatrixMut};
use crate::models::net::{Builder, Value};

impl Builder {
    /// Joins values along the last axis. Their other sizes agree.
    pub(crate) fn concat(&mut self, parts: &[&Value]) -> Result<Value> {
        let widths: Vec<usize> = parts.iter().map(|part| part.width()).collect();
        let shape = parts[0].shape_with_width(widths.iter().sum());
        self.apply(Concat { widths }, parts, &shape)
    }
}

pub(super) struct Concat {
    widths: Vec<usize>,
}

impl Op for Concat {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let parts = inputs.iter().zip(&self.widths).map(|(part, &width)| part.reshape(((), width)));
        Tensor::cat(&parts.collect::<candle_core::Result<Vec<_>>>()?, D::Minus1)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        let (total, mut first) = (self.widths.iter().sum(), 0);
        for (part, &width) in call.inputs.iter().zip(&self.widths) {
            Matrix::new(part, width).copy_to(MatrixMut::new(output, total).columns(first..first + width));
            first += width;
        }
    }

    fn backward(&self, _: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let (total, mut first) = (self.widths.iter().sum(), 0);
        for (target, &width) in targets.iter_mut().zip(&self.widths) {
            for (target, row) in target.sum().chunks_exact_mut(width).zip(gradient.chunks_exact(total)) {
                add_scaled(target, &row[first..first + width], 1.0);
            }
            first += width;
        }
    }
}
