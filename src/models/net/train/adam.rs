//! Adam with PyTorch's constants, in one pass over each parameter.
//!
//! The rows of a table of word vectors that a batch did not use keep their values and moments, as in `SparseAdam`.

use super::Training;
use crate::models::net::engine::Machine;
use crate::models::net::kernels::rows::dot;
use crate::models::net::kernels::simd::{Simd, Vectors, dispatch};
use crate::models::net::kernels::{Buffer, FlushDenormals};
use crate::models::net::ops::prefetched;
use crate::models::net::program::{Program, Role};

const MEAN_KEPT: f64 = 0.9;
const SQUARE_KEPT: f64 = 0.999;
const EPSILON: f32 = 1e-8;

pub struct Adam {
    /// Each learned slot, with the moving means of its gradient and of the gradient's square.
    moments: Vec<(usize, [Buffer; 2])>,
    steps: f64,
    weight_decay: f32,
    clip: Option<f64>,
}

/// What one step does to every parameter alike.
#[derive(Clone, Copy)]
struct Factors {
    gradient: f32,
    weight_decay: f32,
    rate: f32,
    root: f32,
}

impl Adam {
    pub fn new(program: &Program, training: &Training) -> Self {
        let moments = program.parameters(Role::Learned).map(|parameter| {
            let mut moments = <[Buffer; 2]>::default();
            for moment in &mut moments {
                moment.zeroed(program.slots[parameter.value.slot].len);
            }
            (parameter.value.slot, moments)
        });
        Self { moments: moments.collect(), steps: 0.0, weight_decay: training.weight_decay as f32, clip: training.clip }
    }

    /// Moves the machine's parameters against its gradients.
    pub fn step(&mut self, machine: &mut Machine, rate: f64) {
        let _flush = FlushDenormals::new();
        self.steps += 1.0;
        let shrink = self.clip.map_or(1.0, |clip| {
            let gradients = self.moments.iter().map(|&(slot, _)| &machine.gradients[slot]);
            let gradients = gradients.flat_map(|gradient| gradient.spans().map(|span| &gradient.values[span]));
            let squares: f64 = gradients.map(|gradient| f64::from(dispatch!(dot(gradient, gradient)))).sum();
            (clip / (squares.sqrt() + 1e-6)).min(1.0)
        });
        let factors = Factors {
            gradient: shrink as f32,
            weight_decay: self.weight_decay,
            rate: (rate / (1.0 - MEAN_KEPT.powf(self.steps))) as f32,
            root: (1.0 - SQUARE_KEPT.powf(self.steps)).sqrt().recip() as f32,
        };
        for (slot, [means, squares]) in &mut self.moments {
            let (weights, gradient) = (&mut machine.values[*slot], &machine.gradients[*slot]);
            for span in
                prefetched(gradient.spans(), [&*weights, &gradient.values, means, squares].map(|all| all.as_ptr()))
            {
                let [weights, means, squares] = [&mut *weights, means, squares].map(|all| &mut all[span.clone()]);
                dispatch!(update(factors, weights, &gradient.values[span], means, squares));
            }
        }
    }
}

#[inline(always)]
fn update<S: Simd>(
    simd: S,
    factors: Factors,
    weights: &mut [f32],
    gradient: &[f32],
    means: &mut [f32],
    squares: &mut [f32],
) {
    for at in simd.starts(weights.len()) {
        let weight = simd.load(weights, at);
        let slope = simd.load(gradient, at) * factors.gradient + weight * factors.weight_decay;
        let mean = simd.load(means, at) * MEAN_KEPT as f32 + slope * (1.0 - MEAN_KEPT) as f32;
        let square = simd.load(squares, at) * SQUARE_KEPT as f32 + slope * slope * (1.0 - SQUARE_KEPT) as f32;
        mean.store(means, at);
        square.store(squares, at);
        (weight - mean * factors.rate / (square.sqrt() * factors.root + EPSILON)).store(weights, at);
    }
}
