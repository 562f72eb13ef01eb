//! A sum over the last axis but one with a learned weight for each place, as of keywords in the order of their rank.

use candle_core::Tensor;

use super::embed::{Embed, look_up};
use super::{Call, Gradient, Op, Pass};
use crate::error::{Error, Result};
use crate::models::net::kernels::chosen::{row, words};
use crate::models::net::kernels::rows::{add_times, dot};
use crate::models::net::kernels::simd::{Simd, dispatch};
use crate::models::net::{Builder, Init, Value};

/// Takes a table of word vectors, word ids and the weights. It reads the table itself, so no vector is copied.
struct Ranked {
    places: usize,
    width: usize,
}

impl Builder {
    /// The weighted sum of the word vectors `x`, plus a bias. Fails unless they come straight from an embedding.
    pub(in crate::models::net) fn ranked_sum(&mut self, x: &Value) -> Result<Value> {
        let Some([table, ids]) = self.inputs_of::<Embed>(x).map(|inputs| [inputs[0].clone(), inputs[1].clone()]) else {
            return Err(Error::script("needs word vectors").hint("call it straight after embedding()"));
        };
        let (places, width) = (ids.width(), x.width());
        // Of words with unit variance the sum starts with unit variance too, and no rank counts against another.
        let weight = self.parameter("weight", &[places], Init::Constant(1.0 / (places as f32).sqrt()))?;
        let bias = self.parameter("bias", &[width], Init::Constant(0.0))?;
        let sum = self.apply(Ranked { places, width }, &[&table, &ids, &weight], &ids.shape_with_width(width))?;
        self.add(&sum, &bias, 1.0)
    }
}

impl Op for Ranked {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let vectors = look_up(&inputs[0], &inputs[1])?.reshape(((), self.places, self.width))?;
        vectors.broadcast_mul(&inputs[2].unsqueeze(1)?)?.sum(1)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, op: &Ranked, inputs: &[&[f32]], output: &mut [f32]) {
            for (at, id) in words(inputs[1], inputs[0].as_ptr(), op.width) {
                let sum = &mut output[at / op.places * op.width..][..op.width];
                add_times(simd, sum, row(inputs[0], id, op.width), inputs[2][at % op.places]);
            }
        }
        output.fill(0.0);
        dispatch!(run(self, call.inputs, output));
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, op: &Ranked, inputs: &[&[f32]], gradient: &[f32], [table, weights]: [&mut [f32]; 2]) {
            for (at, id) in words(inputs[1], inputs[0].as_ptr(), op.width) {
                weights[at % op.places] +=
                    dot(simd, row(inputs[0], id, op.width), row(gradient, at / op.places, op.width));
            }
            for (at, id) in words(if table.is_empty() { &[] } else { inputs[1] }, table.as_ptr(), op.width) {
                let slopes = row(gradient, at / op.places, op.width);
                add_times(simd, &mut table[id * op.width..][..op.width], slopes, inputs[2][at % op.places]);
            }
        }
        let [table, _, weights] = targets else { unreachable!("the sum has three inputs") };
        let reached = inputs[1].iter().map(|&id| id as usize).filter(|&id| id > 0);
        let table = if table.wanted { table.rows(self.width, reached) } else { &mut [] };
        dispatch!(run(self, inputs, gradient, [table, weights.sum()]));
    }
}
