//! Rearranges the steps of a text by its length, so that what follows does not depend on how much padding it has.

use std::sync::Arc;

use candle_core::Tensor;

use super::{Call, Gradient, Op, Pass};
use crate::error::Result;
use crate::models::net::kernels::chosen::row;
use crate::models::net::kernels::rows::add_scaled;
use crate::models::net::program::Words;
use crate::models::net::{Builder, Value};

/// Takes a sequence and the ids of its words.
struct Arrange {
    from: usize,
    steps: usize,
    width: usize,
    source: Box<dyn Fn(usize, usize) -> Option<usize> + Send + Sync>,
}

impl Builder {
    /// As [`Self::gather`], but `source` also gets the length of `x`: without padding if it is a text.
    /// It names only steps below that length. An empty text gives zeros.
    pub(in crate::models::net) fn arrange(
        &mut self,
        x: &Value,
        steps: usize,
        source: impl Fn(usize, usize) -> Option<usize> + Send + Sync + 'static,
    ) -> Result<Value> {
        let (from, width) = x.sequence()?;
        match x.text() {
            Some(text) => {
                self.apply(Arrange { from, steps, width, source: Box::new(source) }, &[x, &text.ids], &[steps, width])
            }
            None => self.gather(x, steps, move |step| source(step, from)),
        }
    }

    /// The text `x` from its last word to its first, then its padding.
    pub(in crate::models::net) fn reverse(&mut self, x: &Value) -> Result<Value> {
        let reversed = self.arrange(x, x.sequence()?.0, |step, length| length.checked_sub(step + 1))?;
        Ok(Value { words: x.words.clone(), ..reversed })
    }

    /// Marks the padding of `output`, which has a step for each window over `x`, if that is a text.
    /// A window counts if it is whole, or the first: a text shorter than `size` still has one.
    pub(in crate::models::net) fn in_windows(
        &mut self,
        output: Value,
        x: &Value,
        [size, stride]: [usize; 2],
    ) -> Result<Value> {
        let Some(text) = x.text() else { return Ok(output) };
        let (steps, last) = (output.sequence()?.0, move |step| if step == 0 { 0 } else { step * stride + size - 1 });
        let ids = self.gather_rows(&text.ids, 1, steps, move |step| (last(step), 1.0))?.reshaped(&[steps]);
        let words = Words { input: text.input.clone(), ids, lexicon: text.lexicon.clone() };
        Ok(Value { words: Some(Arc::new(words)), ..output })
    }
}

/// How many words a text has before its padding.
pub(super) fn length(ids: &[f32]) -> usize {
    ids.iter().rposition(|&id| id != 0.0).map_or(0, |last| last + 1)
}

impl Arrange {
    /// For each row of the result, the row that it copies, both counted through the batch.
    fn sources<'a>(&'a self, ids: &'a [f32]) -> impl Iterator<Item = Option<usize>> + 'a {
        ids.chunks_exact(self.from).enumerate().flat_map(move |(sample, ids)| {
            let length = Some(length(ids)).filter(|&length| length > 0);
            (0..self.steps).map(move |step| Some(sample * self.from + (self.source)(step, length?)?))
        })
    }
}

impl Op for Arrange {
    fn plain(&self, inputs: &[Tensor], _: &mut Pass) -> candle_core::Result<Tensor> {
        let (ids, device) = (inputs[1].flatten_all()?.to_vec1()?, inputs[0].device());
        let rows = Tensor::from_iter(self.sources(&ids).map(|source| source.unwrap_or(0) as u32), device)?;
        let factors = Tensor::from_iter(self.sources(&ids).map(|source| f32::from(source.is_some())), device)?;
        inputs[0].reshape(((), self.width))?.index_select(&rows, 0)?.broadcast_mul(&factors.unsqueeze(1)?)
    }

    fn forward(&self, Call { inputs, .. }: Call, output: &mut [f32]) {
        for (target, source) in output.chunks_exact_mut(self.width).zip(self.sources(inputs[1])) {
            match source {
                Some(source) => target.copy_from_slice(row(inputs[0], source, self.width)),
                None => target.fill(0.0),
            }
        }
    }

    fn backward(&self, Call { inputs, .. }: Call, _: &[f32], gradient: &mut [f32], targets: &mut [Gradient]) {
        let target = targets[0].sum();
        for (slopes, source) in gradient.chunks_exact(self.width).zip(self.sources(inputs[1])) {
            source.inspect(|source| add_scaled(&mut target[source * self.width..][..self.width], slopes, 1.0));
        }
    }
}
