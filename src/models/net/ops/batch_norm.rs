//! Normalises each column: in training over the whole batch, and when predicting by running statistics alone.

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::add_rows;
use crate::models::net::program::Role;
use crate::models::net::{Builder, Init, Value};

const EPSILON: f32 = 1e-5;

/// Takes rows, a gain, a bias, and the running mean and variance. A batch has at least two rows.
struct BatchNorm;

impl Builder {
    /// PyTorch's `BatchNorm1d` over the last axis, with new parameters whose names begin with `prefix`.
    pub(crate) fn batch_norm(&mut self, prefix: &str, x: &Value) -> Result<Value> {
        let mut declare = |name, role, first| {
            self.declare(&format!("{prefix}{name}"), &[x.width()], role, Init::Constant(first).fill())
        };
        let (gain, bias) = (declare("gain", Role::Learned, 1.0)?, declare("bias", Role::Learned, 0.0)?);
        let (mean, variance) = (declare("mean", Role::Running, 0.0)?, declare("variance", Role::Running, 1.0)?);
        self.apply(BatchNorm, &[x, &gain, &bias, &mean, &variance], x.shape())
    }
}

/// Reports a batch's statistics, the variance without bias, for the running ones to follow.
fn observe(pass: &mut Pass, rows: usize, means: &[f32], variances: &[f32]) {
    pass.observed.extend(means);
    pass.observed.extend(variances.iter().map(|variance| variance * rows as f32 / (rows - 1) as f32));
}

/// For each column, the mean of `(x - centre) * (y - y_centre)`.
fn mean_products([x, centres]: [&[f32]; 2], [y, y_centres]: [&[f32]; 2]) -> Vec<f32> {
    let mut sums = vec![0.0; centres.len()];
    for (x, y) in x.chunks_exact(centres.len()).zip(y.chunks_exact(centres.len())) {
        for (sum, ((x, centre), (y, y_centre))) in
            sums.iter_mut().zip(x.iter().zip(centres).zip(y.iter().zip(y_centres)))
        {
            *sum += (x - centre) * (y - y_centre);
        }
    }
    sums.iter().map(|sum| sum / (x.len() / centres.len()) as f32).collect()
}

fn column_means(x: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    add_rows(&mut sums, x, width);
    sums.iter().map(|sum| sum / (x.len() / width) as f32).collect()
}

impl Op for BatchNorm {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        let x = inputs[0].reshape(((), inputs[1].elem_count()))?;
        let (mut mean, mut variance) = (inputs[3].clone(), inputs[4].clone());
        if pass.training.is_some() {
            mean = x.mean(0)?;
            variance = x.broadcast_sub(&mean)?.sqr()?.mean(0)?;
            observe(pass, x.dim(0)?, &mean.to_vec1()?, &variance.to_vec1()?);
        }
        let normal = x.broadcast_sub(&mean)?.broadcast_div(&(variance + f64::from(EPSILON))?.sqrt()?)?;
        normal.broadcast_mul(&inputs[1])?.broadcast_add(&inputs[2])
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        let (x, width) = (inputs[0], inputs[1].len());
        let (gain, bias) = (inputs[1], &inputs[2][..width]);
        let (mut means, mut variances) = (inputs[3].to_vec(), inputs[4].to_vec());
        if pass.training.is_some() {
            means = column_means(x, width);
            variances = mean_products([x, &means], [x, &means]);
            observe(pass, x.len() / width, &means, &variances);
        }
        means.extend(variances.iter().map(|variance| 1.0 / (variance + EPSILON).sqrt()));
        scratch.saved.assign(&means);
        let (means, scales) = (&means[..width], &means[width..][..width]);
        for (output, x) in output.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
            for column in 0..width {
                output[column] = (x[column] - means[column]) * scales[column] * gain[column] + bias[column];
            }
        }
    }

    /// As for layer normalisation, with the means taken down each column.
    fn backward(&self, Call { inputs, scratch, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let (x, gain, width) = (inputs[0], inputs[1], inputs[1].len());
        let (means, scales) = (&scratch.saved[..width], &scratch.saved[width..][..width]);
        let (slopes, rows) = (column_means(gradient, width), (x.len() / width) as f32);
        let along = mean_products([x, means], [gradient, &slopes]);
        targets[1].add(&along.iter().zip(scales).map(|(along, scale)| along * scale * rows).collect::<Vec<_>>());
        add_rows(targets[2].sum(), gradient, width);
        let (slopes, along) = (&slopes[..width], &along[..width]);
        for (gradient, x) in gradient.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
            for column in 0..width {
                let explained = (x[column] - means[column]) * along[column] * scales[column] * scales[column];
                gradient[column] = (gradient[column] - slopes[column] - explained) * gain[column] * scales[column];
            }
        }
        targets[0].add(gradient);
    }
}
