//! Functions of each number or each row of a slice.

use std::f32::consts::LOG2_E;

use serde::{Deserialize, Serialize};

use super::simd::{Simd, Vector, Vectors, dispatch};

/// A function applied to each number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// max(x, 0).
    Relu,
    /// x times the normal distribution function, the exact form.
    Gelu,
    /// x above zero, e^x − 1 below.
    Elu,
    /// The hyperbolic tangent.
    Tanh,
    /// 1 / (1 + e^−x).
    Sigmoid,
}

impl Activation {
    /// Replaces each number by its value.
    pub(crate) fn apply(self, values: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, function: Activation, values: &mut [f32]) {
            for at in simd.starts(values.len()) {
                function.value_and_slope(simd.load(values, at)).0.store(values, at);
            }
        }
        dispatch!(run(self, values));
    }

    /// Multiplies each of `gradient` by the slope at its input.
    pub(crate) fn chain(self, inputs: &[f32], gradient: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, function: Activation, inputs: &[f32], gradient: &mut [f32]) {
            for at in simd.starts(inputs.len()) {
                (function.value_and_slope(simd.load(inputs, at)).1 * simd.load(gradient, at)).store(gradient, at);
            }
        }
        assert_eq!(inputs.len(), gradient.len());
        dispatch!(run(self, inputs, gradient));
    }

    #[inline(always)]
    fn value_and_slope<S: Simd>(self, x: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (zero, one) = (x.0.splat(0.0), x.0.splat(1.0));
        match self {
            Self::Relu => (x.max(zero), x.if_positive(one, zero)),
            Self::Gelu => {
                let (below, density) = x.normal();
                (x * below, x.mul_add(density, below))
            }
            Self::Elu => {
                let exp = (x.if_positive(zero, x) * LOG2_E).exp2();
                (x.if_positive(x, exp - 1.0), exp)
            }
            Self::Tanh => {
                let y = x.tanh();
                (y, 1.0 - y * y)
            }
            Self::Sigmoid => {
                let y = x.sigmoid();
                (y, y * (1.0 - y))
            }
        }
    }
}

/// `target += factor * source`.
pub(crate) fn add_scaled(target: &mut [f32], source: &[f32], factor: f32) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, target: &mut [f32], source: &[f32], factor: f32) {
        for at in simd.starts(source.len()) {
            simd.load(source, at).mul_add(simd.splat(factor), simd.load(target, at)).store(target, at);
        }
    }
    assert_eq!(target.len(), source.len());
    dispatch!(run(target, source, factor));
}

/// Adds the first `total.len()` numbers of each row of `rows` to `total`.
pub(crate) fn add_rows(total: &mut [f32], rows: &[f32], width: usize) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, total: &mut [f32], rows: &[f32], width: usize) {
        // Four rows at a time, so that the total is read and written a quarter as often.
        let (len, fours) = (total.len(), rows.chunks_exact(4 * width));
        for row in fours.remainder().chunks_exact(width) {
            for at in simd.starts(len) {
                simd.load(&row[..len], at).add_to(total, at);
            }
        }
        for four in fours {
            let (a, b) = (&four[..len], &four[width..][..len]);
            let (c, d) = (&four[2 * width..][..len], &four[3 * width..][..len]);
            for at in simd.starts(len) {
                ((simd.load(a, at) + simd.load(b, at)) + (simd.load(c, at) + simd.load(d, at))).add_to(total, at);
            }
        }
    }
    assert!(total.len() <= width && rows.len().is_multiple_of(width));
    dispatch!(run(total, rows, width));
}

/// `target += factor * term`, for use inside a kernel.
#[inline(always)]
pub(crate) fn add_times<S: Simd>(simd: S, target: &mut [f32], term: &[f32], factor: f32) {
    let term = &term[..target.len()];
    for at in simd.starts(target.len()) {
        simd.load(term, at).mul_add(simd.splat(factor), simd.load(target, at)).store(target, at);
    }
}

/// The sum of products, for use inside a kernel.
#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sum = simd.splat(0.0);
    for at in simd.starts(left.len()) {
        sum = simd.load(left, at).mul_add(simd.load(right, at), sum);
    }
    sum.sum()
}

/// Replaces each row of `width` numbers by the softmax of `scale` times the row. `scale` is positive.
pub(crate) fn softmax(values: &mut [f32], width: usize, scale: f32) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, values: &mut [f32], width: usize, scale: f32) {
        for row in values.chunks_exact_mut(width) {
            let top = row.iter().copied().fold(f32::MIN, f32::max);
            for at in simd.starts(width) {
                ((simd.load(row, at) - top) * (scale * LOG2_E)).exp2().store(row, at);
            }
            let share = 1.0 / total(simd, row);
            for at in simd.starts(width) {
                (simd.load(row, at) * share).store(row, at);
            }
        }
    }
    assert!(values.len().is_multiple_of(width));
    dispatch!(run(values, width, scale));
}

#[inline(always)]
fn total<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut sum = simd.splat(0.0);
    for at in simd.starts(values.len()) {
        sum = sum + simd.load(values, at);
    }
    sum.sum()
}

/// Gives `row` mean zero, and returns what to multiply it by for variance one. For use inside a kernel.
#[inline(always)]
pub(crate) fn centre<S: Simd>(simd: S, row: &mut [f32], epsilon: f32) -> f32 {
    let share = 1.0 / row.len() as f32;
    let mean = total(simd, row) * share;
    for at in simd.starts(row.len()) {
        (simd.load(row, at) - mean).store(row, at);
    }
    1.0 / (dot(simd, row, row) * share + epsilon).sqrt()
}

/// Gives each row of `gain.len()` numbers mean zero and variance one, then applies `gain` and `bias`.
pub(crate) fn layer_norm(values: &mut [f32], gain: &[f32], bias: &[f32], epsilon: f32) {
    #[inline(always)]
    fn run<S: Simd>(simd: S, values: &mut [f32], gain: &[f32], bias: &[f32], epsilon: f32) {
        for row in values.chunks_exact_mut(gain.len()) {
            let scale = centre(simd, row, epsilon);
            for at in simd.starts(gain.len()) {
                (simd.load(row, at) * scale).mul_add(simd.load(gain, at), simd.load(bias, at)).store(row, at);
            }
        }
    }
    assert!(gain.len() == bias.len() && values.len().is_multiple_of(gain.len()));
    dispatch!(run(values, gain, bias, epsilon));
}
