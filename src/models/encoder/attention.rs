//! Self-attention over texts that lie end to end, with no padding and so no mask.

use std::ops::Range;

use super::Config;
use crate::models::net::kernels::rows::softmax;
use crate::models::net::kernels::{Buffer, Matrix, MatrixMut, Start, multiply};

/// Which rows belong to which text.
#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    /// Each text's number of tokens.
    pub lengths: &'a [usize],
    /// Whether only each text's first token has an output, as in a classifier's last layer.
    pub first_only: bool,
}

impl Texts<'_> {
    /// Each text's rows in the input.
    pub fn spans(self) -> impl Iterator<Item = Range<usize>> {
        self.lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
    }

    /// The input's rows that have an output.
    pub fn outputs(self) -> impl Iterator<Item = usize> {
        self.spans().flat_map(move |span| span.take(if self.first_only { 1 } else { usize::MAX }))
    }

    /// Copies those rows.
    pub fn gather(self, input: &[f32], width: usize, out: &mut Buffer) {
        let out = out.resize(self.outputs().count() * width).chunks_exact_mut(width);
        out.zip(self.outputs()).for_each(|(out, row)| out.copy_from_slice(&input[row * width..][..width]));
    }

    /// Each head of each text.
    fn blocks(self, config: &Config) -> Vec<Block> {
        let (head_width, mut end) = (config.width / config.heads, 0);
        let mut blocks = Vec::new();
        for (text, keys) in self.spans().enumerate() {
            let queries = if self.first_only { text..text + 1 } else { keys.clone() };
            for head in 0..config.heads {
                let (columns, start) = (head * head_width..(head + 1) * head_width, end);
                end += queries.len() * keys.len();
                let (queries, keys, width) = (queries.clone(), keys.clone(), config.width);
                let part = |rows| Part { rows, columns: columns.clone(), width };
                blocks.push(Block { queries: part(queries), keys: part(keys), weights: start..end });
            }
        }
        blocks
    }
}

/// Where one head of one text has its queries, its keys and values, and its attention weights.
struct Block {
    queries: Part,
    keys: Part,
    weights: Range<usize>,
}

struct Part {
    rows: Range<usize>,
    columns: Range<usize>,
    width: usize,
}

impl Part {
    fn of<'a>(&self, values: &'a [f32]) -> Matrix<'a> {
        Matrix::new(values, self.width).rows(self.rows.clone()).columns(self.columns.clone())
    }

    fn of_mut<'a>(&self, values: &'a mut [f32]) -> MatrixMut<'a> {
        MatrixMut::new(values, self.width).rows(self.rows.clone()).columns(self.columns.clone())
    }
}

/// Queries, keys and values, or their slopes.
#[derive(Default)]
pub(super) struct Projections {
    pub query: Buffer,
    pub key: Buffer,
    pub value: Buffer,
}

fn scale(config: &Config) -> f32 {
    ((config.width / config.heads) as f32).sqrt().recip()
}

impl Projections {
    /// `context = softmax(query keyᵀ / √d) value`, keeping the softmax in `weights`.
    pub fn attend(&self, config: &Config, texts: Texts<'_>, weights: &mut Buffer, context: &mut Buffer) {
        let blocks = texts.blocks(config);
        weights.resize(blocks.last().map_or(0, |block| block.weights.end));
        context.resize(self.query.len());
        for Block { queries, keys, weights: place } in blocks {
            let (weights, length) = (&mut weights[place], keys.rows.len());
            let (query, key) = (queries.of(&self.query), keys.of(&self.key));
            multiply(MatrixMut::new(weights, length), query, key.transposed(), Start::Zero);
            softmax(weights, length, scale(config));
            multiply(queries.of_mut(context), Matrix::new(weights, length), keys.of(&self.value), Start::Zero);
        }
    }

    /// Writes to `out` the slopes of the three projections, given the `slopes` of the context.
    pub fn attend_back(&self, config: &Config, texts: Texts<'_>, weights: &[f32], slopes: &[f32], out: &mut Self) {
        out.query.resize(self.query.len());
        out.key.resize(self.key.len());
        out.value.resize(self.value.len());
        let (mut scores, scale) = (Buffer::default(), scale(config));
        for Block { queries, keys, weights: place } in texts.blocks(config) {
            let (weights, length, slopes) = (&weights[place], keys.rows.len(), queries.of(slopes));
            multiply(keys.of_mut(&mut out.value), Matrix::new(weights, length).transposed(), slopes, Start::Zero);
            let scores = scores.resize(weights.len());
            multiply(MatrixMut::new(scores, length), slopes, keys.of(&self.value).transposed(), Start::Zero);
            // Through the softmax: ds = p (dp - Σ p dp).
            for (row, weights) in scores.chunks_exact_mut(length).zip(weights.chunks_exact(length)) {
                let mean: f32 = row.iter().zip(weights).map(|(slope, weight)| slope * weight).sum();
                row.iter_mut().zip(weights).for_each(|(slope, weight)| *slope = scale * weight * (*slope - mean));
            }
            let scores = Matrix::new(scores, length);
            multiply(queries.of_mut(&mut out.query), scores, keys.of(&self.key), Start::Zero);
            multiply(keys.of_mut(&mut out.key), scores.transposed(), queries.of(&self.query), Start::Zero);
        }
    }
}
