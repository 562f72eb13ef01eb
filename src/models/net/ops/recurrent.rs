//! The time loop of the GRU and the LSTM.
//!
//! Only the product with the previous state is inside the loop. The input's terms come from one product before it,
//! and the weight's gradient from one product after it.

use candle_core::Tensor;

use super::cells::{Cell, Slopes};
use super::concat::Concat;
use super::{Call, Gradient, Linear, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::{add_rows, add_scaled};
use crate::models::net::kernels::simd::{Simd, dispatch};
use crate::models::net::kernels::{Matrix, MatrixMut, Start, multiply_packed};
use crate::models::net::program::count;
use crate::models::net::{Builder, Init, Value};

/// Takes the input's terms `[steps, gates × units]`, and the state's weight and bias, which may differ by sample.
/// Gives the state at each step.
#[derive(Clone, Copy)]
struct Recurrent {
    cell: Cell,
    steps: usize,
    units: usize,
    backwards: bool,
}

impl Builder {
    /// One direction of one recurrent layer, with new parameters whose names begin with `prefix`.
    pub(in crate::models::net) fn recurrent(
        &mut self,
        prefix: &str,
        x: &Value,
        topic: Option<&Value>,
        cell: Cell,
        units: usize,
        backwards: bool,
    ) -> Result<Value> {
        let ((steps, columns), gates) = (x.sequence()?, cell.gates() * units);
        let mut parameter =
            |name, shape: &[usize]| self.parameter(&format!("{prefix}{name}"), shape, Init::for_inputs(units));
        let (weight, bias) = (parameter("input.weight", &[columns, gates])?, parameter("input.bias", &[gates])?);
        let (state_weight, state_bias) =
            (parameter("state.weight", &[units, gates])?, parameter("state.bias", &[gates])?);
        // The topic's terms are the same at every step, so they are a bias of the sample's own.
        let state_bias = match topic {
            Some(topic) => {
                let weight = parameter("topic.weight", &[topic.width(), gates])?;
                self.linear(topic, &weight, Some(&state_bias), None)?
            }
            None => state_bias,
        };
        let terms = self.linear(x, &weight, Some(&bias), None)?;
        self.apply(Recurrent { cell, steps, units, backwards }, &[&terms, &state_weight, &state_bias], &[steps, units])
    }

    /// The last step of `x`, as a sequence of one. A layer that reads backwards gives that first, so its other steps
    /// are not computed unless something else needs them.
    pub(in crate::models::net) fn last_step(&mut self, x: &Value) -> Result<Value> {
        if let Some([forwards, backwards]) = self.inputs_of::<Concat>(x)
            && let Some((&op, [terms, weight, bias])) = self.step_of::<Recurrent>(backwards)
            && let Some((&linear, factors)) = self.step_of::<Linear>(terms).filter(|_| op.backwards)
        {
            let ([forwards, weight, bias], factors) = ([forwards, weight, bias].map(Value::clone), factors.to_vec());
            let input = self.gather(&factors[0], 1, move |_| Some(op.steps - 1))?;
            let terms = self.apply(linear, &[&input, &factors[1], &factors[2]], &[1, linear.outputs])?;
            let backwards = self.apply(Recurrent { steps: 1, ..op }, &[&terms, &weight, &bias], &[1, op.units])?;
            let forwards = self.last_step(&forwards)?;
            return self.concat(&[&forwards, &backwards]);
        }
        self.arrange(x, 1, |_, length| Some(length - 1))
    }
}

impl Recurrent {
    /// The step that is visited in this turn.
    fn step(&self, turn: usize) -> usize {
        if self.backwards { self.steps - 1 - turn } else { turn }
    }

    /// The widths of the gates together and of a record.
    fn widths(&self) -> (usize, usize) {
        (self.cell.gates() * self.units, (self.cell.gates() + 2) * self.units)
    }

    #[inline(always)]
    fn advance<S: Simd>(simd: S, op: &Self, turn: usize, terms: &[f32], records: &mut [f32], output: &mut [f32]) {
        let ((gates, width), units) = (op.widths(), op.units);
        let (previous, records) = records.split_at_mut(records.len() / 2);
        for (sample, (previous, record)) in
            previous.chunks_exact(width).zip(records.chunks_exact_mut(width)).enumerate()
        {
            let row = sample * op.steps + op.step(turn);
            op.cell.forward(simd, &terms[row * gates..][..gates], previous, record, units);
            output[row * units..][..units].copy_from_slice(&record[width - units..]);
        }
    }

    #[inline(always)]
    fn retreat<S: Simd>(simd: S, op: &Self, turn: usize, records: &mut [f32], all: Slopes) {
        let ((gates, width), units) = (op.widths(), op.units);
        let (previous, records) = records.split_at_mut(records.len() / 2);
        for (sample, (previous, record)) in
            previous.chunks_exact(width).zip(records.chunks_exact_mut(width)).enumerate()
        {
            let row = sample * op.steps + op.step(turn);
            let slopes = Slopes {
                output: &all.output[row * units..][..units],
                carried: &mut all.carried[sample * 2 * units..][..2 * units],
                input: &mut all.input[row * gates..][..gates],
            };
            op.cell.backward(simd, previous, record, slopes, units);
        }
    }
}

impl Op for Recurrent {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        let zeros = Tensor::zeros((pass.samples, self.units), inputs[0].dtype(), inputs[0].device())?;
        let (mut carried, mut states) = ([zeros.clone(), zeros.clone()], vec![zeros; self.steps]);
        for step in (0..self.steps).map(|turn| self.step(turn)) {
            let hidden = carried[1].matmul(&inputs[1])?.broadcast_add(&inputs[2])?;
            carried = self.cell.plain(&inputs[0].narrow(1, step, 1)?.squeeze(1)?, &hidden, carried)?;
            states[step] = carried[1].clone();
        }
        Tensor::stack(&states, 1)
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        let (gates, width) = self.widths();
        if !pass.warm {
            scratch.weight.pack(Matrix::new(inputs[1], gates));
        }
        // The records of all samples for one turn lie together, after a set of zeros for the start.
        let set = pass.samples * width;
        let records = scratch.saved.resize((self.steps + 1) * set);
        records[..set].fill(0.0);
        let bias = if inputs[2].len() == gates { Start::Row(inputs[2]) } else { Start::Rows(inputs[2]) };
        for turn in 0..self.steps {
            let pair = &mut records[turn * set..][..2 * set];
            let (previous, next) = pair.split_at_mut(set);
            let states = Matrix::new(previous, width).columns(width - self.units..width);
            let terms = MatrixMut::new(next, width).columns(0..gates);
            multiply_packed(terms, states, &scratch.weight, bias, false);
            dispatch!(Self::advance(self, turn, inputs[0], pair, output));
        }
    }

    fn backward(
        &self,
        Call { inputs, pass, scratch }: Call,
        _: &[f32],
        gradient: &mut [f32],
        targets: &mut [Gradient],
    ) {
        let ((gates, width), units) = (self.widths(), self.units);
        if !pass.warm {
            scratch.transposed.pack(Matrix::new(inputs[1], gates).transposed());
        }
        assert!(!std::mem::replace(&mut targets[0].written, true), "only this operation reads the input's terms");
        let (set, records) = (pass.samples * width, &mut scratch.saved[..]);
        let carried = scratch.temporary[0].zeroed(pass.samples * 2 * units);
        for turn in (0..self.steps).rev() {
            let pair = &mut records[turn * set..][..2 * set];
            dispatch!(Self::retreat(
                self,
                turn,
                pair,
                Slopes { output: gradient, carried, input: &mut targets[0].values }
            ));
            if turn > 0 {
                let to_states = MatrixMut::new(carried, 2 * units).columns(units..2 * units);
                let slopes = Matrix::new(&pair[set..], width).columns(0..gates);
                multiply_packed(to_states, slopes, &scratch.transposed, Start::Output, false);
            }
        }
        let states = Matrix::new(&records[..self.steps * set], width).columns(width - units..width);
        targets[1].add_product(states.transposed(), Matrix::new(&records[set..], width).columns(0..gates), gates);
        if inputs[2].len() == gates {
            return add_rows(targets[2].sum(), &records[set..], width);
        }
        for turn in records[set..].chunks_exact(set) {
            for (bias, record) in targets[2].sum().chunks_exact_mut(gates).zip(turn.chunks_exact(width)) {
                add_scaled(bias, &record[..gates], 1.0);
            }
        }
    }

    fn saved_numbers(&self) -> usize {
        count(&[self.steps + 1, self.widths().1])
    }
}
