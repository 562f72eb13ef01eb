//! What the GRU and the LSTM do for one sample in one step, with PyTorch's order of gates.
//!
//! A step leaves a record of rows as wide as the layer: the gates, one more row, then the state.

use candle_core::{Result, Tensor};

use super::sigmoid;
use crate::models::net::kernels::simd::{Simd, Vectors};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// Records reset, update, the state's term of the candidate, the candidate, and the state.
    Gru,
    /// Records input, forget, candidate, output, the memory, and the state.
    Lstm,
}

#[inline(always)]
fn rows<const N: usize>(values: &[f32], units: usize) -> [&[f32]; N] {
    std::array::from_fn(|row| &values[row * units..][..units])
}

#[inline(always)]
fn rows_mut<const N: usize>(mut values: &mut [f32], units: usize) -> [&mut [f32]; N] {
    std::array::from_fn(|_| values.split_off_mut(..units).expect("a record has this many rows"))
}

/// The gradients around one sample's step.
pub(super) struct Slopes<'a> {
    /// Of this step's output.
    pub output: &'a [f32],
    /// Of the memory and the state. Comes from the next step; leaves with what reaches the previous step directly.
    pub carried: &'a mut [f32],
    /// Of the input's terms of the gates, to be overwritten.
    pub input: &'a mut [f32],
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// The next memory and state from the gates' terms from the input and from the state.
    pub(super) fn plain(self, input: &Tensor, hidden: &Tensor, [memory, state]: [Tensor; 2]) -> Result<[Tensor; 2]> {
        let (input, hidden) = (input.chunk(self.gates(), 1)?, hidden.chunk(self.gates(), 1)?);
        let gate = |index: usize| sigmoid(&(&input[index] + &hidden[index])?);
        match self {
            Self::Gru => {
                let candidate = (&input[2] + (gate(0)? * &hidden[2])?)?.tanh()?;
                Ok([memory, (&candidate + (gate(1)? * (state - &candidate)?)?)?])
            }
            Self::Lstm => {
                let memory = ((gate(1)? * memory)? + (gate(0)? * (&input[2] + &hidden[2])?.tanh()?)?)?;
                Ok([memory.clone(), (gate(3)? * memory.tanh()?)?])
            }
        }
    }

    /// Completes `record`, whose gate rows hold the terms from the previous state.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(self, simd: S, input: &[f32], previous: &[f32], record: &mut [f32], units: usize) {
        let [old_memory, old_state] = rows(&previous[self.gates() * units..], units);
        // Short loops, so that the processor overlaps the long chains of several vectors.
        match self {
            Self::Gru => {
                let (gates, rest) = record.split_at_mut(2 * units);
                for at in simd.starts(2 * units) {
                    (simd.load(gates, at) + simd.load(&input[..2 * units], at)).sigmoid().store(gates, at);
                }
                let ([reset, update], [hidden, candidate, state]) = (rows(gates, units), rows_mut(rest, units));
                let input = &input[2 * units..][..units];
                for at in simd.starts(units) {
                    let new = simd.load(reset, at).mul_add(simd.load(hidden, at), simd.load(input, at)).tanh();
                    new.store(candidate, at);
                    simd.load(update, at).mul_add(simd.load(old_state, at) - new, new).store(state, at);
                }
            }
            Self::Lstm => {
                let [admit, forget, candidate, emit, memory, state] = rows_mut(record, units);
                let [x_admit, x_forget, x_candidate, x_emit] = rows(input, units);
                for (gate, input) in [(&mut *admit, x_admit), (&mut *forget, x_forget), (&mut *emit, x_emit)] {
                    for at in simd.starts(units) {
                        (simd.load(gate, at) + simd.load(input, at)).sigmoid().store(gate, at);
                    }
                }
                for at in simd.starts(units) {
                    let new = (simd.load(candidate, at) + simd.load(x_candidate, at)).tanh();
                    new.store(candidate, at);
                    let kept = simd.load(forget, at) * simd.load(old_memory, at);
                    simd.load(admit, at).mul_add(new, kept).store(memory, at);
                }
                for at in simd.starts(units) {
                    (simd.load(emit, at) * simd.load(memory, at).tanh()).store(state, at);
                }
            }
        }
    }

    /// Replaces the gate rows of `record` by the gradients of their terms from the previous state.
    #[inline(always)]
    pub(super) fn backward<S: Simd>(self, simd: S, previous: &[f32], record: &mut [f32], slopes: Slopes, units: usize) {
        let [old_memory, old_state] = rows(&previous[self.gates() * units..], units);
        let ([to_memory, to_state], output) = (rows_mut(slopes.carried, units), &slopes.output[..units]);
        match self {
            Self::Gru => {
                let [reset, update, hidden, candidate] = rows_mut(record, units);
                let [x_reset, x_update, x_candidate] = rows_mut(slopes.input, units);
                for at in simd.starts(units) {
                    let (r, z, new) = (simd.load(reset, at), simd.load(update, at), simd.load(candidate, at));
                    let state = simd.load(output, at) + simd.load(to_state, at);
                    let taken = state * (1.0 - z);
                    let to_new = taken * (1.0 - new * new);
                    let to_reset = to_new * r * (1.0 - r) * simd.load(hidden, at);
                    let to_update = taken * z * (simd.load(old_state, at) - new);
                    to_reset.store(reset, at);
                    to_reset.store(x_reset, at);
                    to_update.store(update, at);
                    to_update.store(x_update, at);
                    (to_new * r).store(hidden, at);
                    to_new.store(x_candidate, at);
                    (state * z).store(to_state, at);
                }
            }
            Self::Lstm => {
                let [admit, forget, candidate, emit, memory] = rows_mut(record, units);
                for at in simd.starts(units) {
                    simd.load(memory, at).tanh().store(memory, at);
                }
                for at in simd.starts(units) {
                    let (i, f, o) = (simd.load(admit, at), simd.load(forget, at), simd.load(emit, at));
                    let (new, squashed) = (simd.load(candidate, at), simd.load(memory, at));
                    let emitted = (simd.load(output, at) + simd.load(to_state, at)) * o;
                    let slope = emitted.mul_add(1.0 - squashed * squashed, simd.load(to_memory, at));
                    (slope * i * (1.0 - i) * new).store(admit, at);
                    (slope * f * (1.0 - f) * simd.load(old_memory, at)).store(forget, at);
                    (slope * i * (1.0 - new * new)).store(candidate, at);
                    (emitted * (1.0 - o) * squashed).store(emit, at);
                    (slope * f).store(to_memory, at);
                    simd.splat(0.0).store(to_state, at);
                }
                slopes.input.copy_from_slice(&record[..4 * units]);
            }
        }
    }
}
