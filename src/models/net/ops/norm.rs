//! Layer normalisation, fused with the residual sum that usually comes before it.

use candle_core::{D, Tensor};

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::centre;
use crate::models::net::kernels::simd::{Simd, Vectors, dispatch};
use crate::models::net::program::count;
use crate::models::net::{Builder, Init, Value};

const EPSILON: f32 = 1e-6;

/// Takes rows, a gain, a bias, and perhaps more rows to add first.
struct LayerNorm {
    numbers: usize,
}

impl Builder {
    /// Normalises the last axis of `x + residual`, with new parameters `{prefix}gain` and `{prefix}bias`.
    pub(crate) fn layer_norm(&mut self, prefix: &str, x: &Value, residual: Option<&Value>) -> Result<Value> {
        let gain = self.parameter(&format!("{prefix}gain"), &[x.width()], Init::Constant(1.0))?;
        let bias = self.parameter(&format!("{prefix}bias"), &[x.width()], Init::Constant(0.0))?;
        let inputs: Vec<&Value> = [x, &gain, &bias].into_iter().chain(residual).collect();
        self.apply(LayerNorm { numbers: count(x.shape()) }, &inputs, x.shape())
    }
}

impl Op for LayerNorm {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        // Candle's own layer norm passes no gradient.
        let x = inputs.get(3).map_or(Ok(inputs[0].clone()), |residual| &inputs[0] + residual)?;
        let centred = x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(D::Minus1)? + f64::from(EPSILON))?.sqrt()?;
        centred.broadcast_div(&deviation)?.broadcast_mul(&inputs[1])?.broadcast_add(&inputs[2])
    }

    fn forward(&self, Call { inputs, scratch, .. }: Call, output: &mut [f32]) {
        let saved = scratch.saved.resize(output.len() + output.len() / inputs[1].len());
        dispatch!(forward(inputs, saved, output));
    }

    fn backward(&self, Call { inputs, scratch, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let [x, gain, bias, residual @ ..] = targets else { unreachable!("a layer norm has three inputs or four") };
        dispatch!(backward(inputs[1], &scratch.saved, gradient, gain.sum(), bias.sum()));
        x.add(gradient);
        residual.iter_mut().for_each(|residual| residual.add(gradient));
    }

    fn saved_numbers(&self) -> usize {
        self.numbers
    }
}

/// `saved` gets the centred rows, then each row's inverse deviation.
#[inline(always)]
fn forward<S: Simd>(simd: S, inputs: &[&[f32]], saved: &mut [f32], output: &mut [f32]) {
    let width = inputs[1].len();
    let (gain, bias) = (inputs[1], &inputs[2][..width]);
    let (centred, scales) = saved.split_at_mut(output.len());
    for (row, (centred, output)) in centred.chunks_exact_mut(width).zip(output.chunks_exact_mut(width)).enumerate() {
        let x = &inputs[0][row * width..][..width];
        match inputs.get(3) {
            Some(residual) => {
                let residual = &residual[row * width..][..width];
                for at in simd.starts(width) {
                    (simd.load(x, at) + simd.load(residual, at)).store(centred, at);
                }
            }
            None => centred.copy_from_slice(x),
        }
        let scale = centre(simd, centred, EPSILON);
        scales[row] = scale;
        for at in simd.starts(width) {
            (simd.load(centred, at) * scale).mul_add(simd.load(gain, at), simd.load(bias, at)).store(output, at);
        }
    }
}

/// With n the normalised row and g the gradient times the gain, the input's is scale (g - mean(g) - n mean(g n)).
#[inline(always)]
fn backward<S: Simd>(
    simd: S,
    gain: &[f32],
    saved: &[f32],
    gradient: &mut [f32],
    to_gain: &mut [f32],
    to_bias: &mut [f32],
) {
    let width = gain.len();
    let (to_gain, to_bias, share) = (&mut to_gain[..width], &mut to_bias[..width], 1.0 / width as f32);
    let (centred, scales) = saved.split_at(gradient.len());
    for ((gradient, centred), &scale) in gradient.chunks_exact_mut(width).zip(centred.chunks_exact(width)).zip(scales) {
        let (mut sum, mut along) = (simd.splat(0.0), simd.splat(0.0));
        for at in simd.starts(width) {
            let (slope, normal) = (simd.load(gradient, at), simd.load(centred, at) * scale);
            slope.add_to(to_bias, at);
            slope.mul_add(normal, simd.load(to_gain, at)).store(to_gain, at);
            let g = slope * simd.load(gain, at);
            (sum, along) = (sum + g, g.mul_add(normal, along));
        }
        let (mean, along) = (sum.sum() * share, along.sum() * share * scale);
        for at in simd.starts(width) {
            let g = simd.load(gradient, at) * simd.load(gain, at);
            ((g - mean - simd.load(centred, at) * along) * scale).store(gradient, at);
        }
    }
}
