//! A product and each column's largest value over the steps, as one operation.
//!
//! Only the step that wins a column gets its gradient, so the backward pass costs one row for each column where that of
//! the product costs one for each column and step. The padding of a text is never multiplied.

use candle_core::Tensor;

use super::text::length;
use super::{Call, Gradient, Linear, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::chosen::row;
use crate::models::net::kernels::rows::{Activation, add_rows, add_scaled, add_times};
use crate::models::net::kernels::simd::{Simd, Vectors, dispatch};
use crate::models::net::kernels::{Matrix, MatrixMut, Start, multiply_packed};
use crate::models::net::{Builder, Value};

/// Takes a sequence, a weight, a bias and, for a text, the ids of its words.
struct LinearMax {
    linear: Linear,
    steps: usize,
}

impl Builder {
    /// Each column's largest value over the steps of `x`, if that is a product with a bias.
    pub(in crate::models::net) fn max_of_product(&mut self, x: &Value) -> Option<Result<Value>> {
        let (&linear, factors) = self.step_of::<Linear>(x).filter(|(_, factors)| factors.len() == 3)?;
        let inputs: Vec<Value> = factors.iter().chain(x.text().map(|text| &text.ids)).cloned().collect();
        Some(self.apply(LinearMax { linear, steps: x.shape()[0] }, &Vec::from_iter(&inputs), &[linear.outputs]))
    }
}

impl LinearMax {
    fn length(&self, ids: Option<&[f32]>, sample: usize) -> usize {
        ids.map_or(self.steps, |ids| length(row(ids, sample, self.steps)))
    }

    /// The first of several equal values wins, as in PyTorch.
    #[inline(always)]
    fn find_tops<S: Simd>(simd: S, products: &[f32], tops: &mut [f32], winners: &mut [f32]) {
        for at in simd.starts(tops.len()) {
            let (mut top, mut winner) = (simd.load(&products[..tops.len()], at), simd.splat(0.0));
            for (step, values) in products.chunks_exact(tops.len()).enumerate().skip(1) {
                let value = simd.load(values, at);
                (winner, top) = ((value - top).if_positive(simd.splat(step as f32), winner), value.max(top));
            }
            top.store(tops, at);
            winner.store(winners, at);
        }
    }

    /// The weight and its gradient have a row for each column of the product. `to_x` is empty if it is not wanted.
    #[inline(always)]
    fn spread<S: Simd>(simd: S, op: &Self, [x, weight, winners, gradient]: [&[f32]; 4], to: [&mut [f32]; 2]) {
        let (Linear { inputs: width, outputs, .. }, [to_x, to_weight]) = (op.linear, to);
        for (sample, (winners, slopes)) in winners.chunks_exact(outputs).zip(gradient.chunks_exact(outputs)).enumerate()
        {
            for (column, (&winner, &slope)) in winners.iter().zip(slopes).enumerate().filter(|(_, (_, s))| **s != 0.0) {
                let step = sample * op.steps + winner as usize;
                add_times(simd, &mut to_weight[column * width..][..width], row(x, step, width), slope);
                if !to_x.is_empty() {
                    add_times(simd, &mut to_x[step * width..][..width], row(weight, column, width), slope);
                }
            }
        }
    }
}

impl Op for LinearMax {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        let products = self.linear.plain(&inputs[..3], pass)?.reshape(((), self.steps, self.linear.outputs))?;
        let ids = inputs.get(3).map(|ids| ids.flatten_all()?.to_vec1()).transpose()?;
        let top = |sample| {
            let length = self.length(ids.as_deref(), sample);
            let words = products.get(sample)?.narrow(0, 0, length.max(1))?.contiguous()?;
            words.gather(&words.argmax_keepdim(0)?, 0)? * f64::from(length > 0)
        };
        Tensor::cat(&(0..pass.samples).map(top).collect::<candle_core::Result<Vec<_>>>()?, 0)
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        let Linear { inputs: width, outputs, relu } = self.linear;
        if !pass.warm {
            scratch.weight.pack(Matrix::new(inputs[1], outputs));
        }
        let winners = scratch.saved.resize(output.len()).chunks_exact_mut(outputs);
        for (sample, (tops, winners)) in output.chunks_exact_mut(outputs).zip(winners).enumerate() {
            let length = self.length(inputs.get(3).copied(), sample);
            if length == 0 {
                tops.fill(0.0);
                continue;
            }
            let x = Matrix::new(&inputs[0][sample * self.steps * width..][..length * width], width);
            let products = scratch.temporary[0].resize(length * outputs);
            multiply_packed(MatrixMut::new(products, outputs), x, &scratch.weight, Start::Row(inputs[2]), relu);
            dispatch!(Self::find_tops(products, tops, winners));
        }
    }

    fn backward(
        &self,
        Call { inputs, pass, scratch }: Call,
        output: &[f32],
        gradient: &mut [f32],
        to: &mut [Gradient],
    ) {
        let (Linear { inputs: width, outputs, relu }, [turned_back, weight, to_weight]) =
            (self.linear, &mut scratch.temporary);
        if relu {
            Activation::Relu.chain(output, gradient);
        }
        for sample in (0..pass.samples).filter(|&sample| self.length(inputs.get(3).copied(), sample) == 0) {
            gradient[sample * outputs..][..outputs].fill(0.0);
        }
        add_rows(to[2].sum(), gradient, outputs);
        if !pass.warm {
            Matrix::new(inputs[1], outputs).transposed().copy_to(MatrixMut::new(weight.resize(inputs[1].len()), width));
        }
        let (to_x, to_weight) = (if to[0].wanted { to[0].sum() } else { &mut [] }, to_weight.zeroed(inputs[1].len()));
        dispatch!(Self::spread(self, [inputs[0], weight, &scratch.saved, gradient], [to_x, to_weight]));
        let turned_back = turned_back.resize(inputs[1].len());
        Matrix::new(to_weight, width).transposed().copy_to(MatrixMut::new(turned_back, outputs));
        add_scaled(to[1].sum(), turned_back, 1.0);
    }

    fn saved_numbers(&self) -> usize {
        self.linear.outputs
    }
}
