//! Some Fourier modes of a sequence, and what FEDformer (Zhou et al., 2022) does with them.
//!
//! At most a few dozen modes are kept, so the transform is a product with those rows of the Fourier matrix.

use std::f64::consts::TAU;

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::program::Role;
use crate::models::net::{Builder, Value};
use crate::random::Random;

/// A sequence `[steps, heads × size]` in the frequency domain.
pub struct Spectrum {
    /// `[heads, modes, 2 × size]`.
    values: Value,
    frequencies: Value,
    steps: usize,
    heads: usize,
    modes: usize,
    size: usize,
}

impl Builder {
    /// Up to `most` modes of `x`, drawn once from those below half its steps and saved as `{prefix}frequencies`.
    pub(crate) fn spectrum(&mut self, prefix: &str, x: &Value, heads: usize, most: usize) -> Result<Spectrum> {
        let (steps, width) = x.sequence()?;
        let (choices, size) = ((steps / 2).max(1), width / heads);
        let modes = choices.min(most);
        let draw = move |random: &mut Random, frequencies: &mut [f32]| {
            let mut all: Vec<f32> = (0..choices).map(|frequency| frequency as f32).collect();
            random.shuffle(&mut all);
            frequencies.copy_from_slice(&all[..modes]);
            frequencies.sort_by(f32::total_cmp);
        };
        let frequencies = self.declare(&format!("{prefix}frequencies"), &[modes], Role::Drawn, Box::new(draw))?;
        let basis = self.apply(Basis { steps, inverse: None }, &[&frequencies], &[2 * modes, steps])?;
        let by_mode = self.mix(&basis, x, None)?;
        let by_head = self.gather_rows(&by_mode, size, 2 * modes * heads, move |run| {
            (run % (2 * modes) * heads + run / (2 * modes), 1.0)
        })?;
        Ok(Spectrum { values: by_head.reshaped(&[heads, modes, 2 * size]), frequencies, steps, heads, modes, size })
    }

    /// tanh(queries × keys') × keys for each head: the keys serve as values too.
    pub(crate) fn attend_in_frequency(&mut self, queries: Spectrum, keys: &Spectrum) -> Result<Spectrum> {
        let scores = self.complex_product(&queries.values, &keys.values, true)?;
        let weights = self.complex_tanh(&scores)?;
        Ok(Spectrum { values: self.complex_product(&weights, &keys.values, false)?, ..queries })
    }

    /// Multiplies each head's each mode by a learned complex matrix, and returns to time, times `scale`.
    pub(crate) fn filter(&mut self, name: &str, spectrum: &Spectrum, scale: f64) -> Result<Value> {
        let &Spectrum { steps, heads, modes, size, .. } = spectrum;
        let largest = 1.0 / ((heads * size) as f64).powi(2);
        let draw =
            move |random: &mut Random, values: &mut [f32]| values.fill_with(|| (largest * random.uniform()) as f32);
        let weight = self.declare(name, &[heads, modes, size, 2, size], Role::Learned, Box::new(draw))?;
        let by_head = self.complex_product(
            &spectrum.values.reshaped(&[heads * modes, 1, 2 * size]),
            &weight.reshaped(&[heads * modes, size, 2 * size]),
            false,
        )?;
        let by_mode = self
            .gather_rows(&by_head, size, 2 * modes * heads, move |run| (run % heads * 2 * modes + run / heads, 1.0))?;
        let basis = self.apply(Basis { steps, inverse: Some(scale) }, &[&spectrum.frequencies], &[steps, 2 * modes])?;
        self.mix(&basis, &by_mode.reshaped(&[2 * modes, heads * size]), None)
    }
}

/// Takes frequencies, and gives a row for the real and one for the imaginary part of each.
struct Basis {
    steps: usize,
    /// Gives the matrix of the inverse transform instead, times this.
    inverse: Option<f64>,
}

impl Basis {
    fn fill(&self, frequencies: &[f32], matrix: &mut [f32]) {
        let steps = self.steps;
        let circle: Vec<(f64, f64)> = (0..steps).map(|step| (TAU * step as f64 / steps as f64).sin_cos()).collect();
        let (part_stride, step_stride) = if self.inverse.is_some() { (1, 2 * frequencies.len()) } else { (steps, 1) };
        for (mode, frequency) in frequencies.iter().map(|&frequency| frequency as usize % steps).enumerate() {
            // Every mode but the constant one also stands for its mirror image.
            let scale = self.inverse.map_or(1.0, |scale| scale * if frequency == 0 { 1.0 } else { 2.0 } / steps as f64);
            for step in 0..steps {
                let ((sine, cosine), at) =
                    (circle[frequency * step % steps], 2 * mode * part_stride + step * step_stride);
                (matrix[at], matrix[at + part_stride]) = ((scale * cosine) as f32, (-scale * sine) as f32);
            }
        }
    }
}

impl Op for Basis {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let mut matrix = vec![0.0; 2 * inputs[0].elem_count() * self.steps];
        self.fill(&inputs[0].to_vec1()?, &mut matrix);
        Tensor::new(matrix, inputs[0].device())
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        self.fill(call.inputs[0], output);
    }

    fn backward(&self, _: Call, _: &[f32], _: &mut [f32], _: &mut [Gradient]) {
        unreachable!("frequencies are not learned");
    }
}
