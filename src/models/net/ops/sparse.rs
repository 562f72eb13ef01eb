//! Informer's ProbSparse attention (Zhou et al., 2021).
//!
//! Each query is scored against a small sample of keys. Only the queries whose best score stands out most attend; the
//! others get the mean of the values, or their running sum if attention is causal.

use candle_core::{D, Tensor};

use super::attention::{Attention, Place};
use super::head::{Block, padded};
use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::rows::{add_rows, add_scaled, dot};
use crate::models::net::kernels::simd::{Simd, dispatch};
use crate::models::net::kernels::{Matrix, MatrixMut};
use crate::models::net::program::{Role, count};
use crate::models::net::{Builder, Value};
use crate::random::Random;

/// Takes what [`Attention`] takes, and for each query the numbers of its sampled keys.
struct Sparse {
    full: Attention,
    /// How many queries of each head attend.
    active: usize,
    /// How many keys each query is scored against.
    sampled: usize,
}

impl Builder {
    /// Attention by `factor × ceil(ln steps)` queries. The sample of keys is drawn once and saved as `{prefix}sample`.
    pub(in crate::models::net) fn sparse_attention(
        &mut self,
        prefix: &str,
        full: Attention,
        [queries, keys, values]: [&Value; 3],
        factor: usize,
    ) -> Result<Value> {
        let few_of = |steps: usize| (factor * (steps as f64).ln().ceil() as usize).clamp(1, steps);
        let sparse = Sparse {
            full: Attention { dropout: 0.0, ..full },
            active: few_of(full.queries),
            sampled: few_of(full.keys),
        };
        let draw = move |random: &mut Random, sample: &mut [f32]| sample.fill_with(|| random.below(full.keys) as f32);
        let sample =
            self.declare(&format!("{prefix}sample"), &[full.queries, sparse.sampled], Role::Drawn, Box::new(draw))?;
        self.apply(sparse, &[queries, keys, values, &sample], queries.shape())
    }
}

impl Sparse {
    /// The queries with the highest measures, in order of time.
    fn most_active(&self, measures: &[f32]) -> Vec<usize> {
        let mut queries: Vec<usize> = (0..measures.len()).collect();
        queries.select_nth_unstable_by(self.active - 1, |&a, &b| measures[b].total_cmp(&measures[a]).then(a.cmp(&b)));
        queries.truncate(self.active);
        queries.sort_unstable();
        queries
    }

    /// Where a head's part of one row lies.
    fn part(&self, row: usize, place: &Place) -> std::ops::Range<usize> {
        row * self.full.width + place.columns.start..row * self.full.width + place.columns.end
    }

    /// The head's parts of the rows of the chosen queries, one after another.
    fn collect(&self, values: &[f32], chosen: &[usize], place: &Place, into: &mut Vec<f32>) {
        into.clear();
        chosen.iter().for_each(|query| into.extend(&values[self.part(place.queries.start + query, place)]));
    }

    fn block<'a>(&self, inputs: &[&'a [f32]], queries: &'a [f32], place: &Place, pass: &Pass) -> Block<'a> {
        Block {
            queries: Matrix::new(queries, place.columns.len()),
            count: self.active,
            ..self.full.block(inputs, place, pass)
        }
    }

    /// Gives every query the output of one that does not attend.
    fn summarise(&self, values: &[f32], output: &mut [f32]) {
        let Attention { keys, width, causal, .. } = self.full;
        if causal {
            output.copy_from_slice(values);
            running_sum(output.chunks_exact_mut(width));
        } else {
            let mean = share_of_sum(values, width, keys);
            output.chunks_exact_mut(width).for_each(|row| row.copy_from_slice(&mean));
        }
    }

    fn summarise_backward(&self, gradient: &mut [f32], target: &mut [f32]) {
        let Attention { keys, width, causal, .. } = self.full;
        if causal {
            running_sum(gradient.chunks_exact_mut(width).rev());
            add_scaled(target, gradient, 1.0);
        } else {
            let share = share_of_sum(gradient, width, keys);
            target.chunks_exact_mut(width).for_each(|row| add_scaled(row, &share, 1.0));
        }
    }
}

fn running_sum<'a>(rows: impl Iterator<Item = &'a mut [f32]>) {
    rows.reduce(|previous, row| {
        add_scaled(row, previous, 1.0);
        row
    });
}

fn share_of_sum(rows: &[f32], width: usize, divisor: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    add_rows(&mut sum, rows, width);
    sum.iter().map(|sum| sum / divisor as f32).collect()
}

/// How far each query's best sampled score lies above the sampled scores' sum over the number of keys.
#[inline(always)]
fn measure<S: Simd>(simd: S, sparse: &Sparse, inputs: &[&[f32]], place: &Place, measures: &mut [f32]) {
    for ((measure, row), sample) in
        measures.iter_mut().zip(place.queries.clone()).zip(inputs[3].chunks_exact(sparse.sampled))
    {
        let (query, mut best, mut sum) = (&inputs[0][sparse.part(row, place)], f32::MIN, 0.0);
        for &key in sample {
            let row = place.keys.start + (key as u32 as usize).min(sparse.full.keys - 1);
            let score = dot(simd, query, &inputs[1][sparse.part(row, place)]);
            (best, sum) = (best.max(score), sum + score);
        }
        *measure = best - sum / sparse.full.keys as f32;
    }
}

impl Op for Sparse {
    fn plain(&self, inputs: &[Tensor], pass: &mut Pass) -> candle_core::Result<Tensor> {
        let Attention { queries, keys, heads, causal, .. } = self.full;
        let scores = self.full.split_heads(&inputs[0])?.matmul(&self.full.split_heads(&inputs[1])?.t()?)?.detach();
        let sample =
            inputs[3].to_dtype(candle_core::DType::U32)?.broadcast_left((pass.samples, heads))?.contiguous()?;
        let scores = scores.gather(&sample, D::Minus1)?;
        let measures: Vec<f32> =
            (scores.max(D::Minus1)? - (scores.sum(D::Minus1)? / keys as f64)?)?.flatten_all()?.to_vec1()?;
        let mut attends = vec![0f32; measures.len()];
        for (attends, measures) in attends.chunks_exact_mut(queries).zip(measures.chunks_exact(queries)) {
            self.most_active(measures).into_iter().for_each(|query| attends[query] = 1.0);
        }
        let attends = Tensor::from_vec(attends, (pass.samples, heads, queries, 1), scores.device())?.transpose(1, 2)?;
        let values = self.full.split_heads(&inputs[2])?;
        let summary = if causal { values.cumsum(2)? } else { values.mean_keepdim(2)? }.transpose(1, 2)?;
        self.full.plain(inputs, pass)?.broadcast_sub(&summary)?.broadcast_mul(&attends)?.broadcast_add(&summary)
    }

    fn forward(&self, Call { inputs, pass, scratch }: Call, output: &mut [f32]) {
        let Attention { queries, keys, width, heads, causal, .. } = self.full;
        for (values, output) in inputs[2].chunks_exact(keys * width).zip(output.chunks_exact_mut(queries * width)) {
            self.summarise(values, output);
        }
        let (size, each) = (width / heads, keys * padded(self.active));
        let saved = scratch.saved.resize(pass.samples * heads * each);
        let (mut measures, mut picked, mut results) = (vec![0.0; queries], Vec::new(), vec![0.0; self.active * size]);
        scratch.chosen.clear();
        for (place, weights) in self.full.places(pass.samples).zip(saved.chunks_exact_mut(each)) {
            if self.active < queries {
                dispatch!(measure(self, inputs, &place, &mut measures));
            }
            let chosen = self.most_active(&measures);
            self.collect(inputs[0], &chosen, &place, &mut picked);
            let (last_keys, block) =
                (chosen.iter().copied().take_while(|_| causal), self.block(inputs, &picked, &place, pass));
            block.forward(last_keys, weights, MatrixMut::new(&mut results, size), &mut scratch.temporary);
            for (query, result) in chosen.iter().zip(results.chunks_exact(size)) {
                output[self.part(place.queries.start + query, &place)].copy_from_slice(result);
            }
            scratch.chosen.extend(chosen);
        }
    }

    fn backward(
        &self,
        Call { inputs, pass, scratch }: Call,
        _: &[f32],
        gradient: &mut [f32],
        targets: &mut [Gradient],
    ) {
        let [to_queries, to_keys, to_values, _] = targets else { unreachable!("sparse attention has four inputs") };
        let Attention { queries, keys, width, heads, .. } = self.full;
        let saved =
            scratch.saved.chunks_exact(keys * padded(self.active)).zip(scratch.chosen.chunks_exact(self.active));
        let (size, mut picked, mut slopes) = (width / heads, Vec::new(), Vec::new());
        for (place, (weights, chosen)) in self.full.places(pass.samples).zip(saved) {
            self.collect(inputs[0], chosen, &place, &mut picked);
            self.collect(gradient, chosen, &place, &mut slopes);
            let mut to_picked = vec![0.0; picked.len()];
            let targets = [
                MatrixMut::new(&mut to_picked, size),
                self.full.part_mut(to_keys.sum(), &place.keys, &place),
                self.full.part_mut(to_values.sum(), &place.keys, &place),
            ];
            let block = self.block(inputs, &picked, &place, pass);
            block.backward(weights, Matrix::new(&slopes, size), targets, &mut scratch.temporary);
            for (query, slope) in chosen.iter().zip(to_picked.chunks_exact(size)) {
                let part = self.part(place.queries.start + query, &place);
                add_scaled(&mut to_queries.sum()[part.clone()], slope, 1.0);
                // What is left of the gradient belongs to the queries that got the summary.
                gradient[part].fill(0.0);
            }
        }
        for (gradient, target) in
            gradient.chunks_exact_mut(queries * width).zip(to_values.sum().chunks_exact_mut(keys * width))
        {
            self.summarise_backward(gradient, target);
        }
    }

    fn saved_numbers(&self) -> usize {
        count(&[self.full.heads, self.full.keys, self.active])
    }
}
