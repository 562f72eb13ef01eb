//! The two kinds of weighted step, projection and layer norm, and dropout: each forward and backward.

use crate::models::net::kernels::rows::{add_rows, layer_norm};
use crate::models::net::kernels::{Buffer, Matrix, MatrixMut, Start, multiply};
use crate::random::Random;

/// A weight and a bias. A projection's weight is inputs by outputs; a layer norm's is a gain for each column.
#[derive(Clone, Debug, Default)]
pub(super) struct Affine {
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Affine {
    fn outputs(&self) -> usize {
        self.bias.len()
    }

    fn inputs(&self) -> usize {
        self.weight.len() / self.outputs()
    }

    pub fn project(&self, input: &[f32], output: &mut Buffer) {
        let output = MatrixMut::new(output.resize(input.len() / self.inputs() * self.outputs()), self.outputs());
        let weight = Matrix::new(&self.weight, self.outputs());
        multiply(output, Matrix::new(input, self.inputs()), weight, Start::Row(&self.bias));
    }

    /// Adds to this gradient the slopes of a projection's weights, given the `slopes` of its output.
    pub fn add_projection_gradient(&mut self, input: &[f32], slopes: &[f32], spare: &mut Buffer) {
        let (inputs, outputs) = (self.inputs(), self.outputs());
        // A transposed view would put each number of a row on a cache line of its own.
        transpose(input, inputs, spare.resize(input.len()));
        let input = Matrix::new(spare, input.len() / inputs);
        multiply(MatrixMut::new(&mut self.weight, outputs), input, Matrix::new(slopes, outputs), Start::Output);
        add_rows(&mut self.bias, slopes, outputs);
    }

    /// Adds to `input_slopes` what reaches them from the `slopes` of the output.
    pub fn project_back(&self, slopes: &[f32], input_slopes: &mut [f32]) {
        let (slopes, weight) = (Matrix::new(slopes, self.outputs()), Matrix::new(&self.weight, self.outputs()));
        multiply(MatrixMut::new(input_slopes, self.inputs()), slopes, weight.transposed(), Start::Output);
    }

    pub fn normalize(&self, input: &[f32], epsilon: f32, output: &mut Buffer) {
        output.assign(input);
        layer_norm(output, &self.weight, &self.bias, epsilon);
    }

    /// Turns the `slopes` of a layer norm's output into those of its input, and adds the weights' to `gradient`.
    pub fn normalize_back(&self, input: &[f32], epsilon: f32, slopes: &mut [f32], gradient: &mut Self) {
        let width = self.outputs();
        add_rows(&mut gradient.bias, slopes, width);
        for (input, slopes) in input.chunks_exact(width).zip(slopes.chunks_exact_mut(width)) {
            let mean = input.iter().sum::<f32>() / width as f32;
            let scale = (input.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / width as f32 + epsilon).sqrt().recip();
            let standard = input.iter().map(|x| (x - mean) * scale);
            // With z the standardised input and g the slopes times the gain: dx = scale (g - mean(g) - z mean(g z)).
            let (mut level, mut tilt) = (0.0, 0.0);
            let gains = self.weight.iter().zip(&mut gradient.weight);
            for ((slope, z), (gain, gain_slope)) in slopes.iter_mut().zip(standard.clone()).zip(gains) {
                *gain_slope += *slope * z;
                *slope *= gain;
                level += *slope;
                tilt += *slope * z;
            }
            let (level, tilt) = (level / width as f32, tilt / width as f32);
            slopes.iter_mut().zip(standard).for_each(|(slope, z)| *slope = scale * (*slope - level - z * tilt));
        }
    }
}

/// Writes the transpose of `matrix`, whose rows have `columns` numbers.
pub(super) fn transpose(matrix: &[f32], columns: usize, out: &mut [f32]) {
    // A few rows at a time, so that both sides use whole cache lines.
    const BAND: usize = 16;
    let rows = matrix.len() / columns;
    for first in (0..rows).step_by(BAND) {
        let band = first..rows.min(first + BAND);
        Matrix::new(matrix, columns).rows(band.clone()).transposed().copy_to(MatrixMut::new(out, rows).columns(band));
    }
}

/// The dropout of a training run.
pub(super) struct Dropout {
    pub rate: f32,
    pub random: Random,
}

/// What one use of dropout multiplied each number by. Empty outside training.
#[derive(Default)]
pub(super) struct Mask(Vec<f32>);

impl Mask {
    /// Draws a new mask and applies it.
    pub fn drop_out(&mut self, values: &mut [f32], dropout: &mut Option<Dropout>) {
        self.0.clear();
        if let Some(Dropout { rate, random }) = dropout {
            let kept = 1.0 / (1.0 - *rate);
            self.0.extend(values.iter().map(|_| if random.uniform() < f64::from(*rate) { 0.0 } else { kept }));
        }
        self.apply(values);
    }

    pub fn apply(&self, values: &mut [f32]) {
        values.iter_mut().zip(&self.0).for_each(|(value, factor)| *value *= factor);
    }
}
