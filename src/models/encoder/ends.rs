//! The two ends of the network: token embeddings before the layers, and the classifier after them.

use super::Config;
use super::affine::{Affine, Dropout, Mask};
use super::config::Family;
use crate::models::net::kernels::Buffer;
use crate::models::net::kernels::rows::{Activation, add_rows, add_scaled};
use crate::random::Random;

#[derive(Clone)]
pub(super) struct Embeddings {
    pub words: Vec<f32>,
    pub positions: Vec<f32>,
    /// Empty if the model has no token types.
    pub kinds: Vec<f32>,
    pub norm: Affine,
}

/// The word and the position of each token.
pub(super) fn places<'a>(config: &'a Config, texts: &'a [&[u32]]) -> impl Iterator<Item = (usize, usize)> + 'a {
    texts.iter().flat_map(move |ids| {
        ids.iter().scan(config.first_position(), move |next, &id| {
            // RoBERTa does not count a padding token, even one that the text spells out.
            let counts = config.family != Family::Roberta || id != config.padding_id;
            *next += usize::from(counts);
            Some((id as usize, if counts { *next - 1 } else { id as usize }))
        })
    })
}

impl Embeddings {
    /// A row for each token, and in `sums` the rows before their norm.
    pub fn forward(&self, config: &Config, texts: &[&[u32]], sums: &mut Buffer, output: &mut Buffer) {
        let width = config.width;
        let rows = sums.resize(texts.iter().map(|ids| ids.len() * width).sum()).chunks_exact_mut(width);
        for (row, (word, position)) in rows.zip(places(config, texts)) {
            row.copy_from_slice(&self.words[word * width..][..width]);
            if let Some(kind) = self.kinds.get(..width) {
                add_scaled(row, kind, 1.0);
            }
            add_scaled(row, &self.positions[position * width..][..width], 1.0);
        }
        self.norm.normalize(sums, config.epsilon, output);
    }

    pub fn backward(&self, config: &Config, texts: &[&[u32]], sums: &[f32], slopes: &mut [f32], gradient: &mut Self) {
        let width = config.width;
        self.norm.normalize_back(sums, config.epsilon, slopes, &mut gradient.norm);
        if let Some(kind) = gradient.kinds.get_mut(..width) {
            add_rows(kind, slopes, width);
        }
        for (row, (word, position)) in slopes.chunks_exact(width).zip(places(config, texts)) {
            add_scaled(&mut gradient.words[word * width..][..width], row, 1.0);
            add_scaled(&mut gradient.positions[position * width..][..width], row, 1.0);
        }
    }
}

/// Two projections of a text's first token, with an activation between them.
#[derive(Clone)]
pub(super) struct Head(pub [Affine; 2]);

#[derive(Default)]
pub(super) struct HeadTape {
    pooled: Buffer,
    activated: Buffer,
    mask: Mask,
    pub logits: Buffer,
}

pub(super) fn head_activation(config: &Config) -> Activation {
    if config.family == Family::DistilBert { Activation::Relu } else { Activation::Tanh }
}

impl Head {
    /// Drawn as BERT's weights were before pretraining.
    pub fn fresh(width: usize, classes: usize, mut random: Random) -> Self {
        Self([width, classes].map(|outputs| Affine {
            weight: (0..width * outputs).map(|_| 0.02 * random.normal() as f32).collect(),
            bias: vec![0.0; outputs],
        }))
    }

    /// The same head, whose class `i` is this one's `order[i]`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let [pool, Affine { weight, bias }] = &self.0;
        let reorder = |values: &[f32]| {
            values.chunks_exact(order.len()).flat_map(|row| order.iter().map(|&class| row[class])).collect()
        };
        Self([pool.clone(), Affine { weight: reorder(weight), bias: reorder(bias) }])
    }

    /// Writes `tape.logits`.
    pub fn forward(&self, config: &Config, input: &[f32], tape: &mut HeadTape, dropout: &mut Option<Dropout>) {
        let [pool, score] = &self.0;
        pool.project(input, &mut tape.pooled);
        tape.activated.assign(&tape.pooled);
        head_activation(config).apply(&mut tape.activated);
        tape.mask.drop_out(&mut tape.activated, dropout);
        score.project(&tape.activated, &mut tape.logits);
    }

    /// Adds the slopes of the weights to `gradient`, and turns `slopes` from those of the logits into the input's.
    pub fn backward(&self, config: &Config, input: &[f32], tape: &HeadTape, slopes: &mut Buffer, gradient: &mut Self) {
        let ([pool, score], [d_pool, d_score]) = (&self.0, &mut gradient.0);
        let (mut inner, mut spare) = (Buffer::default(), Buffer::default());
        d_score.add_projection_gradient(&tape.activated, slopes, &mut spare);
        score.project_back(slopes, inner.zeroed(input.len()));
        tape.mask.apply(&mut inner);
        head_activation(config).chain(&tape.pooled, &mut inner);
        d_pool.add_projection_gradient(input, &inner, &mut spare);
        pool.project_back(&inner, slopes.zeroed(input.len()));
    }
}
