//! Multi-head scaled dot-product attention.

use std::ops::Range;

use candle_core::{D, Tensor};

use super::head::{Block, WeightNoise, block_size, padded};
use super::{Call, Gradient, Op, Pass, mask};
use crate::models::net::kernels::{Matrix, MatrixMut};
use crate::models::net::program::count;

/// Takes queries `[queries, width]`, and keys and values `[keys, width]`.
#[derive(Clone, Copy)]
pub struct Attention {
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
    pub heads: usize,
    /// Whether a query sees only the keys up to its own step.
    pub causal: bool,
    /// The share of weights dropped in training.
    pub dropout: f32,
}

/// Where one head of one sample, or some of its queries, lie in a batch's inputs.
#[derive(Clone)]
pub(super) struct Place {
    /// Counts the heads of all samples at hand.
    pub index: usize,
    pub queries: Range<usize>,
    pub keys: Range<usize>,
    pub columns: Range<usize>,
}

impl Attention {
    /// Each head of each sample.
    pub(super) fn places(self, samples: usize) -> impl Iterator<Item = Place> {
        let part = |index: usize, len: usize| index * len..(index + 1) * len;
        (0..samples * self.heads).map(move |index| Place {
            index,
            queries: part(index / self.heads, self.queries),
            keys: part(index / self.heads, self.keys),
            columns: part(index % self.heads, self.width / self.heads),
        })
    }

    /// [`Self::places`], cut into blocks of queries.
    fn blocks(self, samples: usize) -> impl Iterator<Item = Place> {
        let size = block_size();
        self.places(samples).flat_map(move |place| {
            let (firsts, end) = (place.queries.clone().step_by(size), place.queries.end);
            firsts.map(move |first| Place { queries: first..end.min(first + size), ..place.clone() })
        })
    }

    pub(super) fn block<'a>(&self, inputs: &[&'a [f32]], place: &Place, pass: &Pass) -> Block<'a> {
        let part = |input: usize, rows: &Range<usize>| {
            Matrix::new(inputs[input], self.width).rows(rows.clone()).columns(place.columns.clone())
        };
        let dropout = pass.noise(self.dropout).map(|noise| {
            let head = pass.first * self.heads + place.index;
            let first = head * self.keys * self.queries + place.queries.start % self.queries;
            WeightNoise { noise, first, stride: self.queries }
        });
        let (queries, keys, values) = (part(0, &place.queries), part(1, &place.keys), part(2, &place.keys));
        Block { queries, keys, values, count: place.queries.len(), size: place.columns.len(), dropout }
    }

    pub(super) fn part_mut<'a>(&self, values: &'a mut [f32], rows: &Range<usize>, place: &Place) -> MatrixMut<'a> {
        MatrixMut::new(values, self.width).rows(rows.clone()).columns(place.columns.clone())
    }

    /// `[batch, steps, width]` as `[batch, heads, steps, size]`.
    pub(super) fn split_heads(&self, x: &Tensor) -> candle_core::Result<Tensor> {
        x.reshape((x.dim(0)?, x.dim(1)?, self.heads, ()))?.transpose(1, 2)?.contiguous()
    }
}

impl Op for Attention {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        let [queries, keys, values] = [0, 1, 2].map(|input| self.split_heads(&inputs[input]));
        let mut scores = (queries?.matmul(&keys?.t()?)? / ((self.width / self.heads) as f64).sqrt())?;
        if self.causal {
            let seen = Tensor::tril2(self.keys, scores.dtype(), scores.device())?;
            scores = scores.broadcast_add(&seen.log()?)?;
        }
        // Candle's `softmax_last_dim` passes no gradient.
        let mut weights = candle_nn::ops::softmax(&scores, D::Minus1)?;
        if let Some(noise) = pass.noise(self.dropout) {
            weights = (mask(noise, &weights.t()?)?.t()? * &weights)?;
        }
        weights.matmul(&values?)?.transpose(1, 2)
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        let mut saved = scratch.saved.resize(pass.samples * self.heads * self.keys * padded(self.queries));
        for place in self.blocks(pass.samples) {
            let weights = saved.split_off_mut(..self.keys * padded(place.queries.len())).expect("sized above");
            let last_keys = place.queries.clone().take_while(|_| self.causal).map(|row| row % self.queries);
            let output = self.part_mut(output, &place.queries, &place);
            self.block(inputs, &place, pass).forward(last_keys, weights, output, &mut scratch.temporary);
        }
    }

    fn backward(
        &self,
        Call { inputs, pass, scratch }: Call,
        _: &[f32],
        gradient: &mut [f32],
        targets: &mut [Gradient],
    ) {
        let [to_queries, to_keys, to_values] = targets else { unreachable!("attention has three inputs") };
        let mut saved = &scratch.saved[..];
        for place in self.blocks(pass.samples) {
            let weights = saved.split_off(..self.keys * padded(place.queries.len())).expect("sized by `forward`");
            let gradient = Matrix::new(gradient, self.width).rows(place.queries.clone()).columns(place.columns.clone());
            let targets = [
                self.part_mut(to_queries.sum(), &place.queries, &place),
                self.part_mut(to_keys.sum(), &place.keys, &place),
                self.part_mut(to_values.sum(), &place.keys, &place),
            ];
            self.block(inputs, &place, pass).backward(weights, gradient, targets, &mut scratch.temporary);
        }
    }

    fn saved_numbers(&self) -> usize {
        count(&[self.heads, self.keys, self.queries])
    }
}
