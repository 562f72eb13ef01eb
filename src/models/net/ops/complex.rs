//! Products and tanh of complex matrices, whose rows hold all real parts and then all imaginary parts.

use std::f32::consts::FRAC_1_PI;

use candle_core::{D, Tensor};

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::simd::{ROUNDER, Simd, Vector, Vectors, dispatch};
use crate::models::net::kernels::{Matrix, MatrixMut, Start, multiply};
use crate::models::net::{Builder, Value};

impl Builder {
    /// For each matrix of `left`, `[matrices, rows, 2 × depth]`, its product with that of `right` or its transpose.
    pub(super) fn complex_product(&mut self, left: &Value, right: &Value, transposed: bool) -> Result<Value> {
        // (a + ib)(c + id) is the real product [a b] [c d; -d c]. Transposed, [c -d; d c] gives that for (c + id)'.
        let (matrices, rows, columns) = (right.shape()[0], right.shape()[1], right.width() / 2);
        let real = self.gather_rows(right, columns, 4 * matrices * rows, move |run| {
            let (matrix, lower, row, second) =
                (run / (4 * rows), run / (2 * rows) % 2 == 1, run / 2 % rows, run % 2 == 1);
            let imaginary = lower != second;
            let sign = if imaginary && second == transposed { -1.0 } else { 1.0 };
            (2 * (matrix * rows + row) + usize::from(imaginary), sign)
        })?;
        let (depth, columns) = (left.width(), 2 * if transposed { rows } else { columns });
        let product =
            Products { matrices, rows: left.shape()[1], depth, columns, transposed, shared: self.is_shared(right) };
        self.apply(product, &[left, &real], &left.shape_with_width(columns))
    }

    pub(super) fn complex_tanh(&mut self, x: &Value) -> Result<Value> {
        self.apply(ComplexTanh { columns: x.width() / 2 }, &[x], x.shape())
    }
}

/// Takes stacks `[matrices, rows, depth]` and `[matrices, depth, columns]`, and multiplies them pair by pair.
struct Products {
    matrices: usize,
    rows: usize,
    depth: usize,
    columns: usize,
    /// Whether the right matrices are stored `[columns, depth]`.
    transposed: bool,
    /// Whether they are the same for all samples. Then `rows` is 1, and the samples' rows make one product.
    shared: bool,
}

impl Products {
    fn part<'a>(&self, values: &'a [f32], index: usize, width: usize) -> Matrix<'a> {
        match self.shared {
            true => Matrix::new(values, self.matrices * width).columns(index * width..(index + 1) * width),
            false => Matrix::new(values, width).rows(index * self.rows..(index + 1) * self.rows),
        }
    }

    fn part_mut<'a>(&self, values: &'a mut [f32], index: usize, width: usize) -> MatrixMut<'a> {
        match self.shared {
            true => MatrixMut::new(values, self.matrices * width).columns(index * width..(index + 1) * width),
            false => MatrixMut::new(values, width).rows(index * self.rows..(index + 1) * self.rows),
        }
    }

    fn rights<'a>(&self, values: &'a [f32]) -> impl Iterator<Item = Matrix<'a>> {
        values.chunks_exact(self.depth * self.columns).map(|right| match self.transposed {
            true => Matrix::new(right, self.depth).transposed(),
            false => Matrix::new(right, self.columns),
        })
    }
}

impl Op for Products {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let right = match self.transposed {
            true => inputs[1].reshape(((), self.matrices, self.columns, self.depth))?.t()?,
            false => inputs[1].reshape(((), self.matrices, self.depth, self.columns))?,
        };
        inputs[0].broadcast_matmul(&right)
    }

    fn forward(&self, Call { inputs, .. }: Call, output: &mut [f32]) {
        for (index, right) in self.rights(inputs[1]).enumerate() {
            multiply(
                self.part_mut(output, index, self.columns),
                self.part(inputs[0], index, self.depth),
                right,
                Start::Zero,
            );
        }
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let [to_lefts, to_rights] = targets else { unreachable!("a product has two inputs") };
        let rights = self.rights(inputs[1]).zip(to_rights.sum().chunks_exact_mut(self.depth * self.columns));
        for (index, (right, to_right)) in rights.enumerate() {
            let (left, slopes) = (self.part(inputs[0], index, self.depth), self.part(gradient, index, self.columns));
            multiply(self.part_mut(to_lefts.sum(), index, self.depth), slopes, right.transposed(), Start::Output);
            match self.transposed {
                true => multiply(MatrixMut::new(to_right, self.depth), slopes.transposed(), left, Start::Output),
                false => multiply(MatrixMut::new(to_right, self.columns), left.transposed(), slopes, Start::Output),
            }
        }
    }
}

/// tanh(a + ib) = (t + i s c (1 - t²)) / (c² + t² s²), with t = tanh a, s = sin b and c = cos b. Nothing overflows.
struct ComplexTanh {
    columns: usize,
}

/// The sine and cosine, or both negated, by Taylor's series after removing whole half turns.
#[inline(always)]
fn sine_and_cosine<S: Simd>(simd: S, angle: Vector<S>) -> (Vector<S>, Vector<S>) {
    let turns = angle * FRAC_1_PI + ROUNDER - ROUNDER;
    // Pi in two parts, the first exact when times `turns`.
    let x = turns.mul_add(simd.splat(-9.676_536e-4), turns.mul_add(simd.splat(-201.0 / 64.0), angle));
    let sine = [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let cosine = [1.0 / 479_001_600.0, -1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];
    // Beyond 2^22 half turns an angle has no fraction left; any bounded value serves.
    let x = -(-x.max(simd.splat(-2.0))).max(simd.splat(-2.0));
    ((x * x).polynomial(sine) * x, (x * x).polynomial(cosine))
}

impl Op for ComplexTanh {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let parts = inputs[0].chunk(2, D::Minus1)?;
        let (t, s, c) = (parts[0].tanh()?, parts[1].sin()?, parts[1].cos()?);
        let divisor = (c.sqr()? + (&t * &s)?.sqr()?)?;
        Tensor::cat(&[(&t / &divisor)?, ((s * c)? * (1.0 - t.sqr()?)? / divisor)?], D::Minus1)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, columns: usize, input: &[f32], output: &mut [f32]) {
            for (input, output) in input.chunks_exact(2 * columns).zip(output.chunks_exact_mut(2 * columns)) {
                let ((a, b), (real, imaginary)) = (input.split_at(columns), output.split_at_mut(columns));
                for at in simd.starts(columns) {
                    let (t, (s, c)) = (simd.load(a, at).tanh(), sine_and_cosine(simd, simd.load(b, at)));
                    let share = 1.0 / (c * c + t * t * s * s);
                    (t * share).store(real, at);
                    (s * c * (1.0 - t * t) * share).store(imaginary, at);
                }
            }
        }
        dispatch!(run(self.columns, call.inputs[0], output));
    }

    /// The gradient is multiplied by the conjugate of the derivative, 1 - tanh².
    fn backward(&self, _: Call, output: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, columns: usize, output: &[f32], gradient: &mut [f32]) {
            for (output, gradient) in output.chunks_exact(2 * columns).zip(gradient.chunks_exact_mut(2 * columns)) {
                let ((real, imaginary), (to_a, to_b)) = (output.split_at(columns), gradient.split_at_mut(columns));
                for at in simd.starts(columns) {
                    let (x, y, a, b) =
                        (simd.load(real, at), simd.load(imaginary, at), simd.load(to_a, at), simd.load(to_b, at));
                    let (straight, crossed) = (1.0 - x * x + y * y, 2.0 * x * y);
                    (a * straight - b * crossed).store(to_a, at);
                    (a * crossed + b * straight).store(to_b, at);
                }
            }
        }
        dispatch!(run(self.columns, output, gradient));
        targets[0].add(gradient);
    }
}
