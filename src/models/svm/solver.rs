//! Sequential minimal optimisation with second-order choice of pairs (Fan, Chen and Lin, 2005) and shrinking.
//!
//! With `y` a row's class as ±1, it maximises Σ yᵢwᵢ − ½ Σ wᵢwⱼKᵢⱼ over weights that sum to zero, each between zero
//! and its limit. The slope along one weight is yᵢ − Σ wⱼKᵢⱼ. At the optimum, no weight that can rise has a steeper
//! slope than one that can fall.

use super::Svc;
use super::cache::Cache;
use super::kernel::{Index, LANES, Row, zeros};
use crate::cancel;
use crate::error::{Error, Result};
use crate::models::net::kernels::simd::{Simd, Vector, Vectors, dispatch};

/// Added to a slope, or taken from it, to put a row out of the running.
const BARRED: f32 = 1e30;
/// Stands in for a curvature that is not above zero, as between equal rows or with the sigmoid kernel.
const LEAST_CURVATURE: f32 = 1e-12;
const STEPS_BETWEEN_SHRINKING: usize = 500;

/// The weights and the bias. `limits` have the sign of their rows' classes, and both signs occur.
pub(super) fn solve(options: &Svc, rows: &[&Row], columns: usize, limits: &[f64]) -> Result<(Vec<f64>, f64)> {
    let cache = Cache::new(options.cache_bytes, rows.len().next_multiple_of(LANES));
    let mut solver = Solver { options, rows, columns, limits, weights: vec![0.0; rows.len()], cache };
    let mut slopes: Vec<f64> = limits.iter().map(|limit| limit.signum()).collect();
    let (most_steps, mut steps) = (10_000_000.max(100 * rows.len()), 0);
    // Rows that were set aside on early slopes get a second look before the last digit is worked out.
    let mut tolerance = 10.0 * options.tolerance;
    loop {
        let mut active = solver.activate((0..rows.len()).collect(), slopes.clone());
        if !(slopes.iter().all(|slope| slope.abs() < 1e20) && active.diagonal.iter().all(|value| value.abs() < 1e20)) {
            return Err(Error::trial("the SVM's kernel values overflow").hint("lower `gamma` or `degree`"));
        }
        if active.extremes().gap() < options.tolerance {
            let bias = solver.bias(&mut active);
            return Ok((solver.weights, bias));
        }
        let before = solver.weights.clone();
        active = solver.shrink(active);
        while solver.step(&mut active, tolerance) {
            steps += 1;
            if steps > most_steps {
                return Err(Error::trial(format!("the SVM did not converge in {most_steps} steps"))
                    .hint("lower `c`, `gamma` or `degree`"));
            }
            if steps % STEPS_BETWEEN_SHRINKING == 0 {
                cancel::check()?;
                active = solver.shrink(active);
            }
        }
        solver.catch_up(&mut slopes, &active, &before);
        tolerance = options.tolerance;
    }
}

struct Solver<'a> {
    options: &'a Svc,
    rows: &'a [&'a Row],
    columns: usize,
    limits: &'a [f64],
    weights: Vec<f64>,
    cache: Cache,
}

/// The rows still in the search, packed so that a step runs over whole vectors. All but `members` are padded.
struct Active {
    members: Vec<usize>,
    index: Index,
    diagonal: Vec<f32>,
    slopes: Vec<f64>,
    /// The slopes in single precision, which is enough to choose by.
    rounded: Vec<f32>,
    /// [`BARRED`] for a weight that cannot rise, else 0.
    no_rise: Vec<f32>,
    /// The same for one that cannot fall.
    no_fall: Vec<f32>,
    /// Working space: what each row would be worth as the one chosen.
    merits: Vec<f32>,
}

struct Extremes {
    /// The steepest slope of a weight that can rise.
    highest: f32,
    /// The least slope of a weight that can fall.
    lowest: f32,
}

impl Extremes {
    fn gap(&self) -> f64 {
        f64::from(self.highest) - f64::from(self.lowest)
    }
}

impl Active {
    /// Leaves the slopes of the weights that can rise in `merits`.
    fn extremes(&mut self) -> Extremes {
        dispatch!(extremes(self))
    }
}

impl Solver<'_> {
    fn index(&self, members: &[usize]) -> Index {
        Index::new(self.options.kernel, &members.iter().map(|&row| self.rows[row]).collect::<Vec<_>>(), self.columns)
    }

    fn activate(&mut self, members: Vec<usize>, mut slopes: Vec<f64>) -> Active {
        let index = self.index(&members);
        let width = index.width();
        self.cache.reset(width);
        slopes.resize(width, 0.0);
        let mut active = Active {
            diagonal: index.diagonal(),
            rounded: slopes.iter().map(|&slope| slope as f32).collect(),
            no_rise: vec![BARRED; width],
            no_fall: vec![BARRED; width],
            merits: vec![0.0; width],
            members,
            index,
            slopes,
        };
        (0..active.members.len()).for_each(|at| self.mark(&mut active, at));
        active
    }

    /// The least and the greatest weight of a row.
    fn bounds(&self, row: usize) -> (f64, f64) {
        (self.limits[row].min(0.0), self.limits[row].max(0.0))
    }

    fn mark(&self, active: &mut Active, at: usize) {
        let row = active.members[at];
        let (weight, (least, greatest)) = (self.weights[row], self.bounds(row));
        active.no_rise[at] = if weight < greatest { 0.0 } else { BARRED };
        active.no_fall[at] = if weight > least { 0.0 } else { BARRED };
    }

    /// Moves weight between the best pair. False if no pair is `tolerance` apart.
    fn step(&mut self, active: &mut Active, tolerance: f64) -> bool {
        let extremes = active.extremes();
        let Some(up) = dispatch!(position(&active.merits, extremes.highest)).filter(|_| extremes.gap() >= tolerance)
        else {
            return false;
        };
        let up_slot = self.fetch(active, up);
        let gain = dispatch!(gains(active, up, self.cache.row(up_slot)));
        let down = dispatch!(position(&active.merits, gain)).unwrap_or(up);
        let down_slot = self.fetch(active, down);
        let (up_values, down_values) = (self.cache.row(up_slot), self.cache.row(down_slot));

        let (riser, faller) = (active.members[up], active.members[down]);
        let (ceiling, floor) = (self.bounds(riser).1, self.bounds(faller).0);
        let (room_up, room_down) = (ceiling - self.weights[riser], self.weights[faller] - floor);
        let curvature = f64::from(up_values[up]) + f64::from(down_values[down]) - 2.0 * f64::from(up_values[down]);
        let wanted = (active.slopes[up] - active.slopes[down]) / curvature.max(f64::from(LEAST_CURVATURE));
        let moved = wanted.min(room_up).min(room_down);
        // A weight that reaches its bound has to be exactly there.
        self.weights[riser] = if moved < room_up { self.weights[riser] + moved } else { ceiling };
        self.weights[faller] = if moved < room_down { self.weights[faller] - moved } else { floor };
        dispatch!(tilt(active, moved, up_values, down_values));
        self.mark(active, up);
        self.mark(active, down);
        true
    }

    fn fetch(&mut self, active: &Active, at: usize) -> usize {
        self.cache.fetch(at, |values| active.index.values(self.rows[active.members[at]], values))
    }

    /// Sets aside the rows that sit at a bound and are in no violating pair, if that repays a new index and cache.
    fn shrink(&mut self, mut active: Active) -> Active {
        let Extremes { highest, lowest } = active.extremes();
        let in_play = |&at: &usize| {
            let slope = active.rounded[at];
            slope - active.no_rise[at] >= lowest || slope + active.no_fall[at] <= highest
        };
        let kept = (0..active.members.len()).filter(in_play);
        let (members, slopes): (Vec<usize>, Vec<f64>) = kept.map(|at| (active.members[at], active.slopes[at])).unzip();
        if members.is_empty() || 8 * members.len() > 7 * active.members.len() {
            return active;
        }
        self.activate(members, slopes)
    }

    /// Brings up to date the `slopes` of all rows, which are those of the weights `before`.
    fn catch_up(&self, slopes: &mut [f64], active: &Active, before: &[f64]) {
        let aside: Vec<usize> = (0..slopes.len()).filter(|row| active.members.binary_search(row).is_err()).collect();
        let index = self.index(&aside);
        let (mut values, mut changes) = (zeros(index.width()), vec![0.0; index.width()]);
        for (row, (now, before)) in self.rows.iter().zip(self.weights.iter().zip(before)) {
            if now != before {
                index.values(row, &mut values);
                dispatch!(add_scaled(&mut changes, now - before, &values));
            }
        }
        aside.iter().zip(changes).for_each(|(&row, change)| slopes[row] -= change);
        active.members.iter().zip(&active.slopes).for_each(|(&row, &slope)| slopes[row] = slope);
    }

    /// Rows between their bounds lie on the margin, so their slope is the bias. Without any, it is the gap's middle.
    fn bias(&self, all: &mut Active) -> f64 {
        let is_free = |&at: &usize| all.no_rise[at] == 0.0 && all.no_fall[at] == 0.0;
        let free: Vec<f64> = (0..self.rows.len()).filter(is_free).map(|at| all.slopes[at]).collect();
        if free.is_empty() {
            let Extremes { highest, lowest } = all.extremes();
            return f64::from(highest.midpoint(lowest));
        }
        free.iter().sum::<f64>() / free.len() as f64
    }
}

#[inline(always)]
fn extremes<S: Simd>(simd: S, active: &mut Active) -> Extremes {
    let [slopes, no_rise, no_fall] =
        [&active.rounded, &active.no_rise, &active.no_fall].map(|all| S::as_simd_f32s(all).0);
    let (mut highest, mut minus_lowest) = (simd.splat(-BARRED), simd.splat(-BARRED));
    let merits = S::as_mut_simd_f32s(&mut active.merits).0;
    for (((merit, &slope), &no_rise), &no_fall) in merits.iter_mut().zip(slopes).zip(no_rise).zip(no_fall) {
        let slope = Vector(simd, slope);
        let rising = slope - Vector(simd, no_rise);
        (*merit, highest) = (rising.1, highest.max(rising));
        minus_lowest = minus_lowest.max(-(slope + Vector(simd, no_fall)));
    }
    Extremes { highest: simd.reduce_max_f32s(highest.1), lowest: -simd.reduce_max_f32s(minus_lowest.1) }
}

/// Leaves in `merits` what each row would gain as the partner of `up`, whose kernel `values` these are; gives the most.
#[inline(always)]
fn gains<S: Simd>(simd: S, active: &mut Active, up: usize, values: &[f32]) -> f32 {
    let (own_slope, own, mut most) = (active.rounded[up], active.diagonal[up], simd.splat(0.0));
    let [slopes, no_fall, diagonal, values] =
        [&active.rounded, &active.no_fall, &active.diagonal, values].map(|all| S::as_simd_f32s(all).0);
    let rows = S::as_mut_simd_f32s(&mut active.merits).0.iter_mut().zip(slopes).zip(no_fall).zip(diagonal).zip(values);
    for ((((merit, &slope), &no_fall), &diagonal), &value) in rows {
        let gap = (own_slope - Vector(simd, slope) - Vector(simd, no_fall)).max(simd.splat(0.0));
        let curvature = Vector(simd, value).mul_add(simd.splat(-2.0), Vector(simd, diagonal) + own);
        let gain = gap * gap / curvature.max(simd.splat(LEAST_CURVATURE));
        (*merit, most) = (gain.1, most.max(gain));
    }
    simd.reduce_max_f32s(most.1)
}

/// Where `largest`, the largest of `values`, first occurs.
#[inline(always)]
fn position<S: Simd>(simd: S, values: &[f32], largest: f32) -> Option<usize> {
    const RUN: usize = 128;
    for (number, run) in values.chunks(RUN).enumerate() {
        let mut most = simd.splat(-BARRED);
        for &value in S::as_simd_f32s(run).0 {
            most = most.max(Vector(simd, value));
        }
        if simd.reduce_max_f32s(most.1) == largest {
            return run.iter().position(|&value| value == largest).map(|at| number * RUN + at);
        }
    }
    None
}

/// Changes the slopes for weight `moved` to the row with the kernel values `up` from the one with `down`.
#[inline(always)]
fn tilt<S: Simd>(_: S, active: &mut Active, moved: f64, up: &[f32], down: &[f32]) {
    for ((slope, rounded), (&up, &down)) in active.slopes.iter_mut().zip(&mut active.rounded).zip(up.iter().zip(down)) {
        *slope -= moved * (f64::from(up) - f64::from(down));
        *rounded = *slope as f32;
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(_: S, totals: &mut [f64], factor: f64, values: &[f32]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total += factor * f64::from(value);
    }
}
