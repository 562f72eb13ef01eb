//! Limited-memory BFGS for smooth convex functions (Nocedal and Wright, algorithm 7.5).

use std::collections::VecDeque;
use std::ops::{AddAssign, Mul};

/// How many steps the curvature estimate remembers.
const MEMORY: usize = 6;
/// The share of the promised decrease that a step must deliver.
const SUFFICIENT_DECREASE: f64 = 1e-4;
const HALVINGS: usize = 50;

/// One step and the change of the gradient over it. Single precision is enough to choose a direction, and halves
/// the memory traffic, which is most of the cost with a million weights.
#[derive(Default)]
struct Secant {
    step: Vec<f32>,
    change: Vec<f32>,
    curvature: f64,
}

/// Moves `point` towards the minimum of `objective`, which returns the value and writes the gradient, and returns
/// the value there. `scales` is the first guess at the inverse Hessian's diagonal. It ends early in a cancelled run.
pub(super) fn minimize(
    mut objective: impl FnMut(&[f64], &mut [f64]) -> f64,
    point: &mut Vec<f64>,
    scales: &[f32],
    tolerance: f64,
    steps: usize,
) -> f64 {
    let zeros = || vec![0.0; scales.len()];
    let (mut gradient, mut next_gradient, mut next_point) = (zeros(), zeros(), zeros());
    let mut value = objective(point, &mut gradient);
    let (mut history, mut stretch) = (VecDeque::<Secant>::new(), 1.0);
    let mut ascent = vec![0.0; scales.len()];
    for _ in 0..steps {
        let promise = precondition(&gradient, &history, scales, stretch, &mut ascent);
        if promise.is_nan() || promise <= tolerance * value || crate::cancel::is_requested() {
            break;
        }
        // The loss is not negative, so a first step that promises more than all of it is too long.
        let longest = if history.is_empty() { (value / promise).min(1.0) } else { 1.0 };
        let found =
            std::iter::successors(Some(longest), |length| Some(length / 2.0)).take(HALVINGS).find_map(|length| {
                for ((next, now), &up) in next_point.iter_mut().zip(&*point).zip(&ascent) {
                    *next = now - length * f64::from(up);
                }
                let next_value = objective(&next_point, &mut next_gradient);
                (next_value < value - SUFFICIENT_DECREASE * length * promise).then_some((length, next_value))
            });
        let Some((length, next_value)) = found else { break };

        let mut secant = if history.len() == MEMORY { history.pop_front() } else { None }.unwrap_or_default();
        secant.step.clear();
        secant.step.extend(ascent.iter().map(|up| -length as f32 * up));
        secant.change.clear();
        secant.change.extend(next_gradient.iter().zip(&gradient).map(|(next, now)| (next - now) as f32));
        secant.curvature = dot(&secant.step, &secant.change);
        if secant.curvature > 0.0 {
            ascent.iter_mut().zip(&secant.change).zip(scales).for_each(|((out, change), scale)| *out = change * scale);
            stretch = secant.curvature / dot(&ascent, &secant.change);
            history.push_back(secant);
        }
        std::mem::swap(point, &mut next_point);
        std::mem::swap(&mut gradient, &mut next_gradient);
        value = next_value;
    }
    value
}

/// The two-loop recursion: writes the inverse Hessian times the gradient, and returns its product with the gradient.
fn precondition(gradient: &[f64], history: &VecDeque<Secant>, scales: &[f32], stretch: f64, out: &mut [f32]) -> f64 {
    out.iter_mut().zip(gradient).for_each(|(out, &slope)| *out = slope as f32);
    let add = |out: &mut [f32], factor: f64, other: &[f32]| {
        out.iter_mut().zip(other).for_each(|(out, other)| *out += factor as f32 * other);
    };
    let mut shares = Vec::with_capacity(history.len());
    for secant in history.iter().rev() {
        let share = dot(&secant.step, out) / secant.curvature;
        add(out, -share, &secant.change);
        shares.push(share);
    }
    out.iter_mut().zip(scales).for_each(|(out, scale)| *out *= stretch as f32 * scale);
    for (secant, share) in history.iter().zip(shares.into_iter().rev()) {
        add(out, share - dot(&secant.change, out) / secant.curvature, &secant.step);
    }
    gradient.iter().zip(&*out).map(|(slope, &up)| slope * f64::from(up)).sum()
}

/// Sums in a fixed order that vectorises: lanes within blocks, and the blocks in double precision.
pub(crate) fn dot<T: Copy + Default + Mul<Output = T> + AddAssign + Into<f64>>(a: &[T], b: &[T]) -> f64 {
    const LANES: usize = 16;
    let block = |(a, b): (&[T], &[T])| {
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let mut sums = [T::default(); LANES];
        for (a, b) in a.iter().zip(b) {
            (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
        }
        let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| a * b);
        sums.into_iter().chain(rest).map(Into::into).sum::<f64>()
    };
    a.chunks(4096).zip(b.chunks(4096)).map(block).sum()
}
