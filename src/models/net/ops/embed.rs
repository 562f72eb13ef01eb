//! Looks up word vectors. Their gradient names the rows that it reaches, so that a step leaves the others alone.

use std::iter::{once, successors};
use std::mem::replace;
use std::ops::Range;

use candle_core::{DType, Tensor};

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::chosen::{AHEAD, prefetch, row, words};
use crate::models::net::kernels::rows::add_scaled;
use crate::models::net::{Builder, Value};

/// Takes a table and word ids. Gives each id's row, and zeros for id 0.
pub(super) struct Embed {
    width: usize,
}

impl Builder {
    pub(in crate::models::net) fn embed(&mut self, table: &Value, ids: &Value) -> Result<Value> {
        let width = table.width();
        let vectors = self.apply(Embed { width }, &[table, ids], &[ids.shape(), &[width]].concat())?;
        Ok(Value { words: ids.words.clone(), ..vectors })
    }
}

/// The rows of `table` for `ids`, as a matrix.
pub(super) fn look_up(table: &Tensor, ids: &Tensor) -> candle_core::Result<Tensor> {
    let ids = ids.flatten_all()?.detach();
    let is_word = ids.gt(0.0)?.to_dtype(table.dtype())?.unsqueeze(1)?;
    table.index_select(&ids.to_dtype(DType::U32)?, 0)?.broadcast_mul(&is_word)
}

impl Op for Embed {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        look_up(&inputs[0], &inputs[1])
    }

    fn forward(&self, Call { inputs, .. }: Call, output: &mut [f32]) {
        output.fill(0.0);
        for (place, id) in words(inputs[1], inputs[0].as_ptr(), self.width) {
            output[place * self.width..][..self.width].copy_from_slice(row(inputs[0], id, self.width));
        }
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let table = targets[0].rows(self.width, inputs[1].iter().map(|&id| id as usize).filter(|&id| id > 0));
        for (place, id) in words(inputs[1], table.as_ptr(), self.width) {
            add_scaled(&mut table[id * self.width..][..self.width], row(gradient, place, self.width), 1.0);
        }
    }
}

/// The rows of a table's gradient that a batch has reached. Every other row is zero.
pub struct Reached {
    width: usize,
    /// A bit for each row.
    marks: Vec<u64>,
}

impl Reached {
    fn none(rows: usize, width: usize) -> Self {
        Self { width, marks: vec![0; rows.div_ceil(64)] }
    }

    fn mark(&mut self, rows: impl Iterator<Item = usize>) {
        rows.for_each(|row| self.marks[row / 64] |= 1 << (row % 64));
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let rows = self.marks.iter().enumerate().flat_map(|(word, &marks)| {
            let left = successors(Some(marks), |marks| Some(marks & marks.wrapping_sub(1)));
            left.take_while(|&marks| marks != 0).map(move |marks| 64 * word + marks.trailing_zeros() as usize)
        });
        rows.map(|row| row * self.width..(row + 1) * self.width)
    }
}

/// `spans`, while asking memory for later ones of each of `tables`.
pub fn prefetched<const N: usize>(
    spans: impl Iterator<Item = Range<usize>> + Clone,
    tables: [*const f32; N],
) -> impl Iterator<Item = Range<usize>> {
    let mut ahead = spans.clone().skip(AHEAD.div_ceil(N));
    spans.inspect(move |_| {
        if let Some(later) = ahead.next() {
            tables.iter().for_each(|table| prefetch(table.wrapping_add(later.start), later.len()));
        }
    })
}

impl Gradient {
    /// The sum so far of a table of this width, to add to in `rows` alone.
    pub(super) fn rows(&mut self, width: usize, rows: impl Iterator<Item = usize>) -> &mut [f32] {
        let reached = self.reached.get_or_insert_with(|| {
            self.values.fill(0.0);
            Reached::none(self.values.len() / width, width)
        });
        if !replace(&mut self.written, true) {
            prefetched(reached.spans(), [self.values.as_ptr()]).for_each(|span| self.values[span].fill(0.0));
            reached.marks.fill(0);
        }
        reached.mark(rows);
        &mut self.values
    }

    /// Takes the values to be those of a table of this width, whose rows count as reached unless they are zero.
    pub fn find_rows(&mut self, width: usize) {
        let rows = 0..self.values.len() / width;
        let reached = self.reached.insert(Reached::none(rows.len(), width));
        reached.mark(rows.filter(|&at| row(&self.values, at, width).iter().any(|&slope| slope != 0.0)));
    }

    /// The parts that a step updates: the rows reached of a table, and the whole of anything else.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let whole = once(0..self.values.len()).filter(|_| self.reached.is_none());
        whole.chain(self.reached.iter().flat_map(Reached::spans))
    }
}
