//! One attention head for a block of queries.
//!
//! Weights are laid out as `[key, query]`, so that softmax runs down the columns with a query in each lane and never
//! sums across a vector. A block is narrow enough for its weights to stay in the first-level cache.

use std::f32::consts::LOG2_E;

use crate::models::net::kernels::simd::{Simd, Vectors, dispatch, lanes};
use crate::models::net::kernels::{Buffer, Matrix, MatrixMut, Noise, Start, multiply};

/// The most queries in a block.
pub(super) fn block_size() -> usize {
    if lanes() == 16 { 32 } else { 24 }
}

/// The columns that the weights of `queries` queries take.
pub(super) fn padded(queries: usize) -> usize {
    queries.next_multiple_of(lanes())
}

/// Dropout of a block's weights.
#[derive(Clone, Copy)]
pub(super) struct WeightNoise {
    pub noise: Noise,
    /// The place in the batch of the first query's weight on the first key.
    pub first: usize,
    /// How far apart the places of two keys are.
    pub stride: usize,
}

pub(super) struct Block<'a> {
    /// `[count, size]`.
    pub queries: Matrix<'a>,
    /// `[keys, size]`.
    pub keys: Matrix<'a>,
    /// `[keys, size]`.
    pub values: Matrix<'a>,
    pub count: usize,
    pub size: usize,
    pub dropout: Option<WeightNoise>,
}

impl Block<'_> {
    /// Fills `weights`, `[keys, padded(count)]`, and `output`. `last_keys` gives the last key that each query may see,
    /// and is empty if they see all.
    pub fn forward(
        &self,
        last_keys: impl Iterator<Item = usize>,
        weights: &mut [f32],
        output: MatrixMut,
        [columns, dropped, _]: &mut [Buffer; 3],
    ) {
        let width = padded(self.count);
        multiply(MatrixMut::new(weights, width), self.keys, self.as_columns(self.queries, columns), Start::Zero);
        for (query, last) in last_keys.enumerate() {
            weights[query..].iter_mut().step_by(width).skip(last + 1).for_each(|score| *score = f32::NEG_INFINITY);
        }
        dispatch!(softmax_down(weights, width, self.scale()));
        multiply(output, self.after_dropout(weights, dropped).transposed(), self.values, Start::Zero);
    }

    /// Adds to the gradients of the queries, keys and values, given that of the output.
    pub fn backward(
        &self,
        weights: &[f32],
        gradient: Matrix,
        [to_queries, to_keys, to_values]: [MatrixMut; 3],
        [columns, dropped, slopes]: &mut [Buffer; 3],
    ) {
        let (width, slopes) = (padded(self.count), slopes.resize(weights.len()));
        multiply(MatrixMut::new(slopes, width), self.values, self.as_columns(gradient, columns), Start::Zero);
        multiply(to_values, self.after_dropout(weights, dropped), gradient, Start::Output);
        if let Some(dropout) = self.dropout {
            dispatch!(drop_weights(dropout, slopes, width));
        }
        dispatch!(softmax_down_backward(weights, slopes, width, self.scale()));
        let slopes = Matrix::new(slopes, width).columns(0..self.count);
        multiply(to_keys, slopes, self.queries, Start::Output);
        multiply(to_queries, slopes.transposed(), self.keys, Start::Output);
    }

    fn scale(&self) -> f32 {
        1.0 / (self.size as f32).sqrt()
    }

    /// `rows` transposed, with columns of zeros up to a whole vector.
    fn as_columns<'b>(&self, rows: Matrix, buffer: &'b mut Buffer) -> Matrix<'b> {
        let width = padded(self.count);
        rows.transposed().copy_to(MatrixMut::new(buffer.zeroed(self.size * width), width).columns(0..self.count));
        Matrix::new(buffer, width)
    }

    fn after_dropout<'b>(&self, mut weights: &'b [f32], buffer: &'b mut Buffer) -> Matrix<'b> {
        let width = padded(self.count);
        if let Some(dropout) = self.dropout {
            buffer.assign(weights);
            dispatch!(drop_weights(dropout, buffer, width));
            weights = buffer;
        }
        Matrix::new(weights, width).columns(0..self.count)
    }
}

#[inline(always)]
fn drop_weights<S: Simd>(simd: S, dropout: WeightNoise, weights: &mut [f32], width: usize) {
    for (key, row) in weights.chunks_exact_mut(width).enumerate() {
        for at in simd.starts(width) {
            (simd.load(row, at) * dropout.noise.factors(simd, dropout.first + key * dropout.stride + at))
                .store(row, at);
        }
    }
}

#[inline(always)]
fn softmax_down<S: Simd>(simd: S, scores: &mut [f32], width: usize, scale: f32) {
    for at in simd.starts(width) {
        let (mut top, mut total) = (simd.splat(f32::MIN), simd.splat(0.0));
        for row in scores.chunks_exact(width) {
            top = top.max(simd.load(row, at));
        }
        for row in scores.chunks_exact_mut(width) {
            let weight = ((simd.load(row, at) - top) * (scale * LOG2_E)).exp2();
            weight.store(row, at);
            total = total + weight;
        }
        let share = 1.0 / total;
        for row in scores.chunks_exact_mut(width) {
            (simd.load(row, at) * share).store(row, at);
        }
    }
}

/// Turns the gradient g of the weights w into that of the scores: scale w (g - sum(w g)).
#[inline(always)]
fn softmax_down_backward<S: Simd>(simd: S, weights: &[f32], slopes: &mut [f32], width: usize, scale: f32) {
    for at in simd.starts(width) {
        // Three sums take turns, so that none waits for its own last addition.
        let mut sums = [simd.splat(0.0); 3];
        for (weights, slopes) in weights.chunks_exact(width).zip(slopes.chunks_exact(width)) {
            sums = [sums[1], sums[2], simd.load(weights, at).mul_add(simd.load(slopes, at), sums[0])];
        }
        let mean = sums[0] + sums[1] + sums[2];
        for (weights, slopes) in weights.chunks_exact(width).zip(slopes.chunks_exact_mut(width)) {
            ((simd.load(slopes, at) - mean) * simd.load(weights, at) * scale).store(slopes, at);
        }
    }
}
