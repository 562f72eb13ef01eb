//! Kernel values of one row against many, through an inverted index.

use std::f64::consts::LOG2_E;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::require_positive;
use crate::error::{Error, Result};
use crate::models::net::kernels::Buffer;
use crate::models::net::kernels::simd::{Simd, Vector, Vectors, dispatch};

/// Entries of (column, value), with no column twice.
pub(super) type Row = [(u32, f32)];

/// Lengths are padded to a multiple of this, which every vector's length divides.
pub(super) const LANES: usize = 16;
/// A column that more than one row in this many has is faster to add as a whole.
const DENSE_FROM: usize = 12;
const MAX_DEGREE: u32 = 10;

/// How alike two rows `x` and `y` are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kernel {
    /// x · y.
    Linear,
    /// exp(−gamma |x − y|²).
    Rbf {
        /// Above 0.
        gamma: f64,
    },
    /// (gamma x · y + coef0)^degree.
    Polynomial {
        /// Above 0.
        gamma: f64,
        /// Any number.
        coef0: f64,
        /// From 1 to 10.
        degree: u32,
    },
    /// tanh(gamma x · y + coef0). It is not positive definite, so a fit is one of several local optima.
    Sigmoid {
        /// Above 0.
        gamma: f64,
        /// Any number.
        coef0: f64,
    },
}

impl Kernel {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::Linear => Ok(()),
            Self::Polynomial { degree, .. } if !(1..=MAX_DEGREE).contains(&degree) => {
                Err(Error::script(format!("`degree` must be from 1 to {MAX_DEGREE}, not {degree}")))
            }
            Self::Polynomial { coef0, .. } | Self::Sigmoid { coef0, .. } if !coef0.is_finite() => {
                Err(Error::script(format!("`coef0` must be finite, not {coef0}")))
            }
            Self::Rbf { gamma } | Self::Polynomial { gamma, .. } | Self::Sigmoid { gamma, .. } => {
                require_positive("gamma", gamma)
            }
        }
    }

    /// Turns dot products into kernel values. The squared lengths of each pair's rows are `own` and one of `squares`.
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, dots: &mut [f32], own: f32, squares: &[f32]) {
        let dots = S::as_mut_simd_f32s(dots).0;
        match self {
            Self::Linear => {}
            Self::Rbf { gamma } => {
                let scale = (-gamma * LOG2_E) as f32;
                for (dot, &square) in dots.iter_mut().zip(S::as_simd_f32s(squares).0) {
                    let distance = Vector(simd, *dot).mul_add(simd.splat(-2.0), Vector(simd, square) + own);
                    *dot = (distance.max(simd.splat(0.0)) * scale).exp2().1;
                }
            }
            Self::Polynomial { gamma, coef0, degree } => {
                for dot in dots {
                    let base = Vector(simd, *dot).polynomial([gamma as f32, coef0 as f32]);
                    let mut power = base;
                    for _ in 1..degree {
                        power = power * base;
                    }
                    *dot = power.1;
                }
            }
            Self::Sigmoid { gamma, coef0 } => {
                for dot in dots {
                    *dot = Vector(simd, *dot).polynomial([gamma as f32, coef0 as f32]).tanh().1;
                }
            }
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linear => write!(f, "linear"),
            Self::Rbf { gamma } => write!(f, "rbf, gamma {gamma}"),
            Self::Polynomial { gamma, coef0, degree } => {
                write!(f, "polynomial, gamma {gamma}, coef0 {coef0}, degree {degree}")
            }
            Self::Sigmoid { gamma, coef0 } => write!(f, "sigmoid, gamma {gamma}, coef0 {coef0}"),
        }
    }
}

/// Rows stored by column, so that a dot product costs only the columns that two rows share.
pub(super) struct Index {
    kernel: Kernel,
    columns: Vec<Column>,
    /// Each row's squared length, padded with those of empty rows.
    squares: Buffer,
}

enum Column {
    Sparse(Vec<(u32, f32)>),
    Dense(Buffer),
}

impl Index {
    pub fn new(kernel: Kernel, rows: &[&Row], columns: usize) -> Self {
        let width = rows.len().next_multiple_of(LANES);
        let mut counts = vec![0; columns];
        rows.iter().copied().flatten().for_each(|entry| counts[entry.0 as usize] += 1);
        let empty = |count: usize| match count * DENSE_FROM > width {
            true => Column::Dense(zeros(width)),
            false => Column::Sparse(Vec::with_capacity(count)),
        };
        let mut index = Self { kernel, columns: counts.into_iter().map(empty).collect(), squares: zeros(width) };
        for (number, row) in rows.iter().enumerate() {
            index.squares[number] = square(row);
            for &(column, value) in *row {
                match &mut index.columns[column as usize] {
                    Column::Sparse(entries) => entries.push((number as u32, value)),
                    Column::Dense(values) => values[number] = value,
                }
            }
        }
        index
    }

    /// The number of rows, padded.
    pub fn width(&self) -> usize {
        self.squares.len()
    }

    /// Each row's kernel value with itself.
    pub fn diagonal(&self) -> Vec<f32> {
        if let Kernel::Rbf { .. } = self.kernel {
            return vec![1.0; self.width()];
        }
        let mut values = self.squares.to_vec();
        dispatch!(on_diagonal(self, &mut values));
        values
    }

    /// Writes the kernel value of `row` with each row into `values`, which is [`Self::width`] long.
    pub fn values(&self, row: &Row, values: &mut [f32]) {
        assert_eq!(values.len(), self.width());
        dispatch!(against(self, row, values));
    }

    /// The sum of those values times `weights`, which are as many. `values` is for working space.
    pub fn weighted_sum(&self, row: &Row, weights: &[f32], values: &mut [f32]) -> f64 {
        self.values(row, values);
        dispatch!(dot(weights, values))
    }
}

pub(super) fn zeros(count: usize) -> Buffer {
    let mut buffer = Buffer::default();
    buffer.resize(count);
    buffer
}

fn square(row: &Row) -> f32 {
    row.iter().map(|entry| entry.1 * entry.1).sum()
}

#[inline(always)]
fn on_diagonal<S: Simd>(simd: S, index: &Index, squares: &mut [f32]) {
    index.kernel.apply(simd, squares, 0.0, &index.squares);
}

#[inline(always)]
fn against<S: Simd>(simd: S, index: &Index, row: &Row, values: &mut [f32]) {
    values.fill(0.0);
    // Dense columns are added three at a time, to pass over the sums less often.
    let (mut waiting, mut count) = ([(0.0, &index.squares[..]); 3], 0);
    for &(column, own) in row {
        match &index.columns[column as usize] {
            Column::Sparse(entries) => {
                for &(number, value) in entries {
                    values[number as usize] += own * value;
                }
            }
            Column::Dense(column) => {
                (waiting[count], count) = ((own, &column[..]), (count + 1) % 3);
                if count == 0 {
                    add_three(simd, values, waiting);
                }
            }
        }
    }
    if count > 0 {
        let first = waiting[0].1;
        waiting[count..].fill((0.0, first));
        add_three(simd, values, waiting);
    }
    index.kernel.apply(simd, values, square(row), &index.squares);
}

#[inline(always)]
fn add_three<S: Simd>(simd: S, sums: &mut [f32], columns: [(f32, &[f32]); 3]) {
    let ([a, b, c], [x, y, z]) = (columns.map(|one| one.0), columns.map(|one| S::as_simd_f32s(one.1).0));
    for (((sum, &x), &y), &z) in S::as_mut_simd_f32s(sums).0.iter_mut().zip(x).zip(y).zip(z) {
        let first = Vector(simd, x).mul_add(simd.splat(a), Vector(simd, *sum));
        *sum = Vector(simd, z).mul_add(simd.splat(c), Vector(simd, y).mul_add(simd.splat(b), first)).1;
    }
}

/// Terms of both signs cancel, so single precision adds only short runs of them.
#[inline(always)]
fn dot<S: Simd>(simd: S, weights: &[f32], values: &[f32]) -> f64 {
    const RUN: usize = 256;
    let mut total = 0.0;
    for (weights, values) in weights.chunks(RUN).zip(values.chunks(RUN)) {
        let mut sums = simd.splat(0.0);
        for (&weight, &value) in S::as_simd_f32s(weights).0.iter().zip(S::as_simd_f32s(values).0) {
            sums = Vector(simd, weight).mul_add(Vector(simd, value), sums);
        }
        total += f64::from(sums.sum());
    }
    total
}
