//! Runs a batch of texts through stages, forward and backward.

use super::Config;
use super::affine::Dropout;
use super::attention::Texts;
use super::ends::HeadTape;
use super::layer::{Slopes, Tape};
use super::network::Stages;
use crate::cancel;
use crate::error::Result;
use crate::models::net::kernels::Buffer;

/// Enough that copying the weights into the product's layout costs little, and few enough to stay in cache.
const BATCH_TOKENS: usize = 2048;

/// Cuts `items` into runs that are small enough for one pass.
pub(super) fn batches<T>(mut items: &[T], tokens: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += tokens(item);
            total <= BATCH_TOKENS
        });
        items.split_off(..fitting.count().max(1))
    })
}

/// The memory of a pass, which the next one reuses.
#[derive(Default)]
pub(super) struct Pass {
    /// Set for training, which also keeps every layer's values for [`Pass::backward`].
    pub dropout: Option<Dropout>,
    /// The output of the last layer. Stages without embeddings take their input from here too.
    pub hidden: Buffer,
    pub head: HeadTape,
    pub slopes: Slopes,
    lengths: Vec<usize>,
    embedded: Buffer,
    tapes: Vec<Tape>,
}

impl Pass {
    /// Computes a row of `hidden` for each token. If `first_only`, it computes one for each text's first token, and
    /// the head's logits if there is a head. Fails only if the run is cancelled.
    pub fn forward(&mut self, config: &Config, stages: &Stages, texts: &[&[u32]], first_only: bool) -> Result<()> {
        self.lengths = texts.iter().map(|ids| ids.len()).collect();
        if let Some(embeddings) = &stages.embeddings {
            embeddings.forward(config, texts, &mut self.embedded, &mut self.hidden);
        }
        let (count, training) = (stages.layers.len(), self.dropout.is_some());
        self.tapes.resize_with(count, Tape::default);
        for (index, layer) in stages.layers.iter().enumerate() {
            cancel::check()?;
            let texts = Texts { lengths: &self.lengths, first_only: first_only && index + 1 == count };
            let tape = &mut self.tapes[if training { index } else { 0 }];
            layer.forward(config, texts, &mut self.hidden, tape, &mut self.dropout);
        }
        if let Some(head) = stages.head.as_ref().filter(|_| first_only) {
            head.forward(config, &self.hidden, &mut self.head, &mut self.dropout);
        }
        Ok(())
    }

    /// After a training pass that gave logits, and with their slopes in `slopes.main`, adds to `gradient`.
    pub fn backward(
        &mut self,
        config: &Config,
        stages: &Stages,
        texts: &[&[u32]],
        gradient: &mut Stages,
    ) -> Result<()> {
        if let (Some(head), Some(gradient)) = (&stages.head, &mut gradient.head) {
            head.backward(config, &self.hidden, &self.head, &mut self.slopes.main, gradient);
        }
        for (index, (layer, gradient)) in stages.layers.iter().zip(&mut gradient.layers).enumerate().rev() {
            cancel::check()?;
            let texts = Texts { lengths: &self.lengths, first_only: index + 1 == stages.layers.len() };
            let learns = index > 0 || stages.embeddings.is_some();
            layer.backward(config, texts, &self.tapes[index], &mut self.slopes, gradient, learns);
        }
        if let (Some(embeddings), Some(gradient)) = (&stages.embeddings, &mut gradient.embeddings) {
            embeddings.backward(config, texts, &self.embedded, &mut self.slopes.main, gradient);
        }
        Ok(())
    }
}
