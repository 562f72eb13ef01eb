//! The encoder as candle's operations, for a GPU. Texts are padded into batches, and candle differentiates.

use candle_core::{D, Device, IndexOp, Result as Outcome, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};

use super::Config;
use super::ends::{head_activation, places};
use super::network::Stages;
use crate::cancel;
use crate::error::{Error, Result};
use crate::models::device::failure;
use crate::random::Random;

/// How many texts are padded together.
const BATCH: usize = 32;
/// How many of [`Stages::tensors`] the embeddings, a layer and the head have.
const EMBEDDINGS: usize = 5;
const LAYER: usize = 16;

/// A whole encoder's weights on a device, flat and in the order of [`Stages::tensors`].
pub(super) struct Tensors {
    weights: Vec<Tensor>,
    device: Device,
}

/// The dropout of a training pass. Candle's own cannot be seeded on every device.
type Masks<'a> = Option<&'a mut Random>;

impl Tensors {
    pub fn new(stages: &Stages, device: &Device) -> Result<Self> {
        // A model without token types adds a zero.
        let upload = |values: &Vec<f32>| Tensor::new(if values.is_empty() { &[0.0][..] } else { values }, device);
        Ok(Self {
            weights: stages.tensors().into_iter().map(upload).collect::<Outcome<_>>().map_err(failure)?,
            device: device.clone(),
        })
    }

    /// Each text's logits if `classify`, or else the mean of its last layer, row-major.
    pub fn run(&self, config: &Config, texts: &[&[u32]], classify: bool) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        for batch in texts.chunks(BATCH) {
            cancel::check()?;
            let rows = if classify { self.logits(config, batch, None) } else { self.means(config, batch) };
            values.extend(rows.and_then(|rows| rows.flatten_all()?.to_vec1::<f32>()).map_err(failure)?);
        }
        Ok(values)
    }

    fn means(&self, config: &Config, texts: &[&[u32]]) -> Outcome<Tensor> {
        let (hidden, present) = self.hidden(config, texts, &mut None)?;
        hidden.broadcast_mul(&present.unsqueeze(2)?)?.sum(1)?.broadcast_div(&present.sum_keepdim(1)?)
    }

    fn logits(&self, config: &Config, texts: &[&[u32]], mut masks: Masks<'_>) -> Outcome<Tensor> {
        let head = &self.weights[EMBEDDINGS + LAYER * config.layers..];
        let first = self.hidden(config, texts, &mut masks)?.0.i((.., 0))?.contiguous()?;
        let pooled = head_activation(config).of_tensor(&project(&first, &head[..2])?)?;
        project(&drop_out(pooled, config, &mut masks)?, &head[2..])
    }

    /// The last layer as `[texts, tokens, width]`, and 1 for each token that is no padding.
    fn hidden(&self, config: &Config, texts: &[&[u32]], masks: &mut Masks<'_>) -> Outcome<(Tensor, Tensor)> {
        let (count, length, width) = (texts.len(), texts.iter().map(|ids| ids.len()).max().unwrap_or(0), config.width);
        let (mut ids, mut present) = ([vec![0; count * length], vec![0; count * length]], vec![0f32; count * length]);
        for (text, tokens) in texts.chunks(1).enumerate() {
            for (at, (word, position)) in (text * length..).zip(places(config, tokens)) {
                (ids[0][at], ids[1][at], present[at]) = (word as u32, position as u32, 1.0);
            }
        }
        let rows = |table: usize| {
            self.weights[table].reshape(((), width))?.index_select(&Tensor::new(&ids[table][..], &self.device)?, 0)
        };
        let kind = self.weights[2].narrow(0, 0, self.weights[2].elem_count().min(width))?;
        let mut hidden = normalize(&(rows(0)? + rows(1)?)?.broadcast_add(&kind)?, &self.weights[3..], config)?;

        let present = Tensor::from_vec(present, (count, length), &self.device)?;
        let unseen = ((&present - 1.0)? * 1e30)?.reshape((count, 1, 1, length))?;
        for layer in self.weights[EMBEDDINGS..].chunks(LAYER).take(config.layers) {
            let step = |number: usize| &layer[2 * number..];
            let heads = |number| {
                project(&hidden, step(number))?
                    .reshape((count, length, config.heads, ()))?
                    .transpose(1, 2)?
                    .contiguous()
            };
            let scores = (heads(0)?.matmul(&heads(1)?.t()?)? / ((width / config.heads) as f64).sqrt())?;
            // `softmax_last_dim` passes no gradient.
            let weights = candle_nn::ops::softmax(&scores.broadcast_add(&unseen)?, D::Minus1)?;
            let context = weights.matmul(&heads(2)?)?.transpose(1, 2)?.reshape((count * length, width))?;
            let attended =
                normalize(&(drop_out(project(&context, step(3))?, config, masks)? + &hidden)?, step(4), config)?;
            let narrowed = project(&config.activation.of_tensor(&project(&attended, step(5))?)?, step(6))?;
            hidden = normalize(&(drop_out(narrowed, config, masks)? + attended)?, step(7), config)?;
        }
        Ok((hidden.reshape((count, length, width))?, present))
    }
}

/// `affine` starts with a weight of inputs by outputs, and a bias.
fn project(rows: &Tensor, affine: &[Tensor]) -> Outcome<Tensor> {
    rows.matmul(&affine[0].reshape(((), affine[1].elem_count()))?)?.broadcast_add(&affine[1])
}

/// Written out, since candle's `LayerNorm` passes no gradient.
fn normalize(rows: &Tensor, affine: &[Tensor], config: &Config) -> Outcome<Tensor> {
    let centred = rows.broadcast_sub(&rows.mean_keepdim(1)?)?;
    let deviation = (centred.sqr()?.mean_keepdim(1)? + f64::from(config.epsilon))?.sqrt()?;
    centred.broadcast_div(&deviation)?.broadcast_mul(&affine[0])?.broadcast_add(&affine[1])
}

fn drop_out(rows: Tensor, config: &Config, masks: &mut Masks<'_>) -> Outcome<Tensor> {
    let (Some(random), rate) = (masks, config.dropout) else { return Ok(rows) };
    let factors =
        (0..rows.elem_count()).map(|_| if random.uniform() < f64::from(rate) { 0.0 } else { 1.0 / (1.0 - rate) });
    &rows * Tensor::from_vec(factors.collect::<Vec<f32>>(), rows.shape(), rows.device())?
}

/// Fine-tuning on a device, where the weights and Adam's moments stay throughout.
pub(super) struct Tuner {
    tensors: Tensors,
    learning: Vec<Var>,
    adam: AdamW,
    masks: Random,
}

impl Tuner {
    /// The head and the top `layers` learn; by default everything does.
    pub fn new(
        config: &Config,
        stages: &Stages,
        layers: Option<usize>,
        masks: Random,
        device: &Device,
    ) -> Result<Self> {
        let mut tensors = Tensors::new(stages, device)?;
        let frozen = layers.map_or(0, |layers| EMBEDDINGS + LAYER * config.layers.saturating_sub(layers));
        let mut learning = Vec::new();
        for (weight, _) in
            tensors.weights.iter_mut().zip(stages.tensors()).skip(frozen).filter(|(_, own)| !own.is_empty())
        {
            let variable = Var::from_tensor(weight).map_err(failure)?;
            *weight = variable.as_tensor().clone();
            learning.push(variable);
        }
        let adam = AdamW::new(learning.clone(), ParamsAdamW { weight_decay: 0.0, ..ParamsAdamW::default() })
            .map_err(failure)?;
        Ok(Self { tensors, learning, adam, masks })
    }

    /// One step on the batch's mean cross-entropy, with the gradient clipped to length 1. Fails if it is not finite.
    pub fn step(&mut self, config: &Config, texts: &[&[u32]], labels: &[u32], rate: f32) -> Result<()> {
        cancel::check()?;
        let mut step = || -> Outcome<f32> {
            let logits = self.tensors.logits(config, texts, Some(&mut self.masks))?;
            let mut gradients =
                candle_nn::loss::cross_entropy(&logits, &Tensor::new(labels, logits.device())?)?.backward()?;
            let slopes: Vec<(&Var, Tensor)> =
                self.learning.iter().filter_map(|weight| Some((weight, gradients.remove(weight)?))).collect();
            let squares = slopes.iter().map(|(_, slope)| slope.sqr()?.sum_all()).collect::<Outcome<Vec<_>>>()?;
            let length = Tensor::stack(&squares, 0)?.sum_all()?.to_scalar::<f32>()?.sqrt();
            for (weight, slope) in slopes {
                gradients.insert(weight, (slope / f64::from(length.max(1.0)))?);
            }
            self.adam.set_learning_rate(rate.into());
            self.adam.step(&gradients).map(|()| length)
        };
        match step().map_err(failure)? {
            length if length.is_finite() => Ok(()),
            _ => Err(Error::trial("fine-tuning diverged").hint("lower `learning_rate`")),
        }
    }

    /// Copies the weights back.
    pub fn finish(self, stages: &mut Stages) -> Result<()> {
        for (own, weight) in
            stages.tensors_mut().into_iter().zip(&self.tensors.weights).filter(|(own, _)| !own.is_empty())
        {
            *own = weight.to_vec1().map_err(failure)?;
        }
        Ok(())
    }
}
