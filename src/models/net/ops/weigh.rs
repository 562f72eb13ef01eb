//! Attention pooling and the mean: a weighted sum over the last axis but one that leaves padding out.
//!
//! Straight after an embedding it reads the table itself, so no word's vector is ever copied. Each distinct word is then
//! scored once a batch, and a headline that recurs among the samples at hand is pooled once.

use std::ops::Range;
use std::sync::Arc;

use candle_core::Tensor;
use foldhash::HashMap;
use pulp::bytemuck::cast_slice;

use super::embed::{Embed, look_up};
use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::Attention;
use crate::models::net::kernels::chosen::{Chosen, add_two, row};
use crate::models::net::kernels::rows::{Activation, add_scaled, dot, softmax};
use crate::models::net::kernels::simd::{Simd, dispatch};
use crate::models::net::program::{Words, count};
use crate::models::net::{Builder, Init, Value};
use crate::table::series::scatter;

/// What gives a group's items their weights.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighting {
    /// Nothing: they are equal.
    Equal,
    /// The softmax of one learned score for each, after this function if there is one.
    Scored(Option<Activation>),
}

/// Takes the items, or the table that they come from; the word ids, if they mark padding; and the score's weight and
/// bias, as far as there are any.
struct Weigh {
    weighting: Weighting,
    /// The shape of a sample's items. The last size is that of a group.
    items: Vec<usize>,
    width: usize,
    words: Option<Arc<Words>>,
    /// How many word ids stand behind an item, which is padding if all are 0. `None` if no item is.
    ids_per_item: Option<usize>,
    from_table: bool,
}

/// Which rows the groups at hand hold, and what the forward pass found for them.
#[derive(Default)]
pub struct Groups {
    /// The row of the first input for each member of each group.
    rows: Vec<u32>,
    /// Each member's score before its function.
    scores: Vec<f32>,
    weights: Vec<f32>,
    /// The distinct groups that are not empty, each with its members.
    distinct: Vec<(usize, Range<usize>)>,
    /// The groups that repeat another, each with that one's place in `distinct`.
    repeats: Vec<(usize, usize)>,
    /// By row of the first input; NaN until computed.
    known_scores: Vec<f32>,
    /// The rows that the groups at hand are the first to hold.
    unscored: Vec<u32>,
}

impl Builder {
    /// Pools the last axis but one of `x`.
    pub(in crate::models::net) fn weigh(&mut self, x: &Value, weighting: Weighting) -> Result<Value> {
        if x.shape().len() < 2 {
            x.sequence()?;
        }
        let (items, width) = (x.leading().to_vec(), x.width());
        // Days, the first of several axes of ids, are never padding: an empty one is a vector of zeros.
        let ids = x.words.as_ref().map(|words| &words.ids).filter(|ids| items.len() > 1 || ids.shape().len() == 1);
        let table = self.inputs_of::<Embed>(x).map(|inputs| inputs[0].clone());
        let mut inputs: Vec<Value> = [table.as_ref().unwrap_or(x)].into_iter().chain(ids).cloned().collect();
        if let Weighting::Scored(function) = weighting {
            inputs.push(self.parameter("weight", &[width, 1], Init::for_inputs(width))?);
            // A softmax ignores what is added to all scores, so a linear score has no use for a bias.
            inputs.extend(function.map(|_| self.parameter("bias", &[1], Init::for_inputs(width))).transpose()?);
        }
        let shape = [&items[..items.len() - 1], &[width]].concat();
        let ids_per_item = ids.map(|ids| count(ids.shape()) / count(&items));
        let op = Weigh { weighting, items, width, words: x.words.clone(), ids_per_item, from_table: table.is_some() };
        let pooled = self.apply(op, &inputs.iter().collect::<Vec<_>>(), &shape)?;
        Ok(Value { words: x.words.clone(), ..pooled })
    }
}

impl Weigh {
    fn group_size(&self) -> usize {
        self.items[self.items.len() - 1]
    }

    /// The place among the inputs of the score's weight, which the bias follows.
    fn weight_place(&self) -> usize {
        1 + usize::from(self.ids_per_item.is_some())
    }

    fn is_present(&self, inputs: &[&[f32]], item: usize) -> bool {
        self.ids_per_item.is_none_or(|ids| row(inputs[1], item, ids).iter().any(|&id| id != 0.0))
    }

    fn list(&self, inputs: &[&[f32]], count: usize, groups: &mut Groups) {
        let Groups { rows, distinct, repeats, .. } = groups;
        rows.clear();
        distinct.clear();
        repeats.clear();
        let (size, mut seen) = (self.group_size(), HashMap::<&[u32], usize>::default());
        seen.reserve(if self.from_table { count } else { 0 });
        for group in 0..count {
            let first = rows.len();
            if self.from_table {
                let ids = row(inputs[1], group, size);
                if ids.iter().all(|&id| id == 0.0) {
                    continue;
                }
                let place = *seen.entry(cast_slice(ids)).or_insert(distinct.len());
                if place < distinct.len() {
                    repeats.push((group, place));
                    continue;
                }
                rows.extend(ids.iter().filter(|&&id| id != 0.0).map(|&id| id as u32));
            } else {
                let present = (group * size..(group + 1) * size).filter(|&item| self.is_present(inputs, item));
                rows.extend(present.map(|item| item as u32));
            }
            distinct.extend((first < rows.len()).then_some((group, first..rows.len())));
        }
    }

    fn score(&self, inputs: &[&[f32]], groups: &mut Groups) {
        let (weight, bias) =
            (inputs[self.weight_place()], inputs.get(self.weight_place() + 1).map_or(0.0, |bias| bias[0]));
        let Groups { rows, scores, known_scores, unscored, .. } = groups;
        unscored.clear();
        for &row in &*rows {
            if known_scores[row as usize].is_nan() {
                known_scores[row as usize] = 0.0;
                unscored.push(row);
            }
        }
        scores.clear();
        scores.resize(unscored.len(), bias);
        dispatch!(Self::add_scores(Chosen { matrix: inputs[0], width: self.width, rows: unscored }, weight, scores));
        scatter(known_scores, unscored, scores.drain(..));
        scores.extend(rows.iter().map(|&row| known_scores[row as usize]));
    }

    #[inline(always)]
    fn add_scores<S: Simd>(simd: S, items: Chosen, weight: &[f32], scores: &mut [f32]) {
        items.add_products(simd, weight, scores);
    }

    #[inline(always)]
    fn sum<S: Simd>(simd: S, items: Chosen, groups: &Groups, output: &mut [f32]) {
        for (group, members) in &groups.distinct {
            let total = &mut output[group * items.width..][..items.width];
            items.skip(members.start).add_weighted(simd, &groups.weights[members.clone()], total);
        }
    }

    /// Multiplies each member's entry of `slopes` by the gradient of its score after the function, and adds up the
    /// gradient of the weight. `products` has room for a group.
    #[inline(always)]
    fn differentiate_scores<S: Simd>(
        simd: S,
        items: Chosen,
        [output, gradient]: [&[f32]; 2],
        groups: &Groups,
        [slopes, products, to_weight]: [&mut [f32]; 3],
    ) {
        for (group, members) in &groups.distinct {
            // Through a softmax, the score of item x with weight a gets a (x - output) . gradient.
            let (items, gradient) = (items.skip(members.start), row(gradient, *group, items.width));
            let (slopes, products) = (&mut slopes[members.clone()], &mut products[..members.len()]);
            products.fill(-dot(simd, row(output, *group, items.width), gradient));
            items.add_products(simd, gradient, products);
            for ((slope, product), weight) in slopes.iter_mut().zip(&*products).zip(&groups.weights[members.clone()]) {
                *slope *= weight * product;
            }
            items.add_weighted(simd, slopes, to_weight);
        }
    }

    /// An item gets its share of its group's gradient, and its score's slope times the score's weight.
    #[inline(always)]
    fn differentiate_items<S: Simd>(simd: S, [gradient, slopes, weight]: [&[f32]; 3], groups: &Groups, to: &mut [f32]) {
        let width = weight.len();
        for (group, members) in &groups.distinct {
            for member in members.clone() {
                let terms = [(groups.weights[member], row(gradient, *group, width)), (slopes[member], weight)];
                add_two(simd, &mut to[groups.rows[member] as usize * width..][..width], terms);
            }
        }
    }

    /// Appends each item's weight, and zeros for padding, to this step's entry of `seen`.
    fn show(&self, call: &Call, input: &str, seen: &mut Vec<(u32, Attention)>) {
        let (groups, size, stream) = (&call.scratch.groups, self.group_size(), call.pass.stream);
        let mut weights = vec![0.0; call.pass.samples * count(&self.items)];
        let repeats = groups.repeats.iter().map(|&(group, place)| (group, groups.distinct[place].1.clone()));
        for (group, members) in groups.distinct.iter().cloned().chain(repeats) {
            let present = (group * size..(group + 1) * size).filter(|&item| self.is_present(call.inputs, item));
            present.zip(members).for_each(|(item, member)| weights[item] = groups.weights[member]);
        }
        match seen.iter_mut().find(|(step, _)| *step == stream) {
            Some((_, attention)) => attention.weights.extend(weights),
            None => seen.push((stream, Attention { input: input.to_owned(), shape: self.items.clone(), weights })),
        }
    }
}

impl Op for Weigh {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let items = if self.from_table { look_up(&inputs[0], &inputs[1])? } else { inputs[0].clone() };
        let items = items.reshape(((), self.group_size(), self.width))?;
        let shape = (items.dim(0)?, self.group_size(), 1);
        let present = match self.ids_per_item {
            Some(ids) => inputs[1].reshape(((), ids))?.max(1)?.gt(0.0)?.to_dtype(items.dtype())?.reshape(shape)?,
            None => Tensor::ones(shape, items.dtype(), items.device())?,
        };
        let (present, mut shares) = (present.detach(), present.detach());
        if let Weighting::Scored(function) = self.weighting {
            let mut scores = items.reshape(((), self.width))?.matmul(&inputs[self.weight_place()])?.reshape(shape)?;
            if let Some(function) = function {
                let biased = scores.broadcast_add(&inputs[self.weight_place() + 1])?;
                scores = function.plain(&[biased], &mut Pass::default())?;
            }
            let scores = (scores + present.affine(1e9, -1e9)?)?;
            shares = (scores.broadcast_sub(&scores.max_keepdim(1)?.detach())?.exp()? * &present)?;
        }
        let is_empty = present.max_keepdim(1)?.affine(-1.0, 1.0)?;
        items.broadcast_mul(&shares.broadcast_div(&(shares.sum_keepdim(1)? + is_empty)?)?)?.sum(1)
    }

    fn forward(&self, call: Call, output: &mut [f32]) {
        let (inputs, groups, width) = (call.inputs, &mut call.scratch.groups, self.width);
        self.list(inputs, output.len() / width, groups);
        if let Weighting::Scored(function) = self.weighting {
            if !call.pass.warm || !self.from_table {
                groups.known_scores.clear();
                groups.known_scores.resize(inputs[0].len() / width, f32::NAN);
            }
            self.score(inputs, groups);
            groups.weights.clone_from(&groups.scores);
            function.inspect(|function| function.apply(&mut groups.weights));
            for (_, members) in &groups.distinct {
                softmax(&mut groups.weights[members.clone()], members.len(), 1.0);
            }
        } else {
            groups.weights.clear();
            for (_, members) in &groups.distinct {
                groups.weights.resize(members.end, 1.0 / members.len() as f32);
            }
        }
        output.fill(0.0);
        dispatch!(Self::sum(Chosen { matrix: inputs[0], width, rows: &groups.rows }, groups, output));
        for &(group, place) in &groups.repeats {
            let first = groups.distinct[place].0 * width;
            output.copy_within(first..first + width, group * width);
        }
        if let Some(words) = self.words.as_ref().filter(|_| self.weighting != Weighting::Equal)
            && let Some(mut seen) = call.pass.attention.take()
        {
            self.show(&call, &words.input, &mut seen);
            call.pass.attention = Some(seen);
        }
    }

    fn backward(&self, Call { inputs, scratch, .. }: Call, output: &[f32], gradient: &mut [f32], to: &mut [Gradient]) {
        let (groups, width, [slopes, zeros, products]) = (&scratch.groups, self.width, &mut scratch.temporary);
        for &(group, place) in &groups.repeats {
            let (earlier, repeat) = gradient.split_at_mut(group * width);
            add_scaled(&mut earlier[groups.distinct[place].0 * width..][..width], &repeat[..width], 1.0);
        }
        let (slopes, mut weight) = (slopes.zeroed(groups.rows.len()), &*zeros.zeroed(width));
        if let Weighting::Scored(function) = self.weighting {
            weight = inputs[self.weight_place()];
            slopes.fill(1.0);
            function.inspect(|function| function.chain(&groups.scores, slopes));
            let items = Chosen { matrix: inputs[0], width, rows: &groups.rows };
            let written = [&mut *slopes, products.resize(self.group_size()), to[self.weight_place()].sum()];
            dispatch!(Self::differentiate_scores(items, [output, gradient], groups, written));
            if let Some(bias) = to.get_mut(self.weight_place() + 1) {
                let by_group = groups.distinct.iter().map(|(_, members)| slopes[members.clone()].iter().sum::<f32>());
                bias.sum()[0] += by_group.sum::<f32>();
            }
        }
        if to[0].wanted {
            let to_items = match self.from_table {
                true => to[0].rows(width, groups.rows.iter().map(|&member| member as usize)),
                false => to[0].sum(),
            };
            dispatch!(Self::differentiate_items([gradient, slopes, weight], groups, to_items));
        }
    }

    fn saved_numbers(&self) -> usize {
        4 * count(&self.items)
    }
}
