//! Trains an encoder, or its top layers, to classify.

use serde::{Deserialize, Serialize};

use super::affine::Dropout;
use super::ends::Head;
use super::network::Stages;
use super::pass::{Pass, batches};
use super::tensors::Tuner;
use super::{Config, Encoder};
use crate::error::{Error, Result};
use crate::models::linear::check_labels;
use crate::models::net::kernels::FlushDenormals;
use crate::models::net::kernels::rows::softmax;
use crate::random::Random;

/// The frozen layers' outputs are kept up to this many numbers, 2 GiB; the rest are computed again in each epoch.
const KEPT_NUMBERS: usize = 1 << 29;

/// How to fine-tune. The optimiser is Adam, on a gradient clipped to length 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FineTuning {
    /// Passes over the texts; 3 by default.
    pub epochs: usize,
    /// Texts in each step; 32 by default.
    pub batch: usize,
    /// The peak, 5e-5 by default. The rate rises to it over the first tenth of the steps, then falls in a line.
    pub learning_rate: f64,
    /// How many of the top layers learn, beside the head. By default all do, and the embeddings too.
    pub layers: Option<usize>,
}

impl Default for FineTuning {
    fn default() -> Self {
        Self { epochs: 3, batch: 32, learning_rate: 5e-5, layers: None }
    }
}

impl FineTuning {
    /// Fails with a script error unless `epochs`, `batch` and `learning_rate` are above zero.
    pub fn check(&self) -> Result<()> {
        if self.epochs > 0 && self.batch > 0 && self.learning_rate > 0.0 {
            return Ok(());
        }
        Err(Error::script("`epochs`, `batch` and `learning_rate` of fine-tuning must be above zero"))
    }

    fn rate(&self, step: usize, steps: usize) -> f32 {
        let warm_up = steps / 10;
        let (part, whole) = if step < warm_up { (step + 1, warm_up + 1) } else { (steps - step, steps - warm_up) };
        (self.learning_rate * part as f64 / whole as f64) as f32
    }
}

impl Encoder {
    /// A copy trained on `texts`, whose `labels` index `classes`; `progress` counts steps. The head is kept if it has
    /// the same class names, in any order or case, and is otherwise drawn afresh.
    ///
    /// Fails if there are no texts, the labels or options do not fit, or training diverges.
    pub fn fine_tune(
        &self,
        texts: &[&str],
        labels: &[u32],
        classes: &[String],
        options: &FineTuning,
        random: &Random,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        options.check()?;
        check_labels(texts.len(), labels, classes.len())?;
        let config = Config { labels: classes.to_vec(), ..self.config.clone() };
        let ids = self.token_ids(texts)?;
        let mut stages = Stages { head: Some(self.head_for(classes, random)), ..self.stages.clone() };
        let schedule = |learn: &mut dyn FnMut(&[usize], f32) -> Result<()>| {
            let (mut order, mut shuffling): (Vec<usize>, _) = ((0..texts.len()).collect(), random.fork("order"));
            let (mut step, steps) = (0, options.epochs.saturating_mul(texts.len().div_ceil(options.batch)));
            for _ in 0..options.epochs {
                shuffling.shuffle(&mut order);
                for batch in order.chunks(options.batch) {
                    learn(batch, options.rate(step, steps))?;
                    step += 1;
                    progress(step as u64, steps as u64);
                }
            }
            Ok::<(), Error>(())
        };
        if let Some(device) = crate::models::device::open()? {
            let mut tuner = Tuner::new(&config, &stages, options.layers, random.fork("dropout"), &device)?;
            schedule(&mut |batch, rate| {
                let (texts, labels): (Vec<_>, Vec<_>) =
                    batch.iter().map(|&text| (&ids[text][..], labels[text])).unzip();
                tuner.step(&config, &texts, &labels, rate)
            })?;
            tuner.finish(&mut stages)?;
        } else {
            let (mut training, _flush) =
                (Training::new(&config, stages, options.layers, &ids, random), FlushDenormals::new());
            let mut adam = Adam::new(&training.top);
            schedule(&mut |batch, rate| {
                training.add_gradient(batch, labels)?;
                adam.step(&mut training.top, &mut training.gradient, rate)
            })?;
            stages = training.into_stages();
        }
        Ok(Self {
            name: self.name.clone(),
            config,
            tokenizer: self.tokenizer.clone(),
            stages,
            uploaded: Default::default(),
        })
    }

    fn head_for(&self, classes: &[String], random: &Random) -> Head {
        let own = |class: &String| self.labels().iter().position(|label| label.to_lowercase() == class.to_lowercase());
        match (&self.stages.head, classes.iter().map(own).collect::<Option<Vec<_>>>()) {
            (Some(head), Some(order)) if order.len() == self.labels().len() => head.reordered(&order),
            _ => Head::fresh(self.width(), classes.len(), random.fork("head")),
        }
    }
}

/// An encoder cut into frozen stages and the top ones that learn.
struct Training<'a> {
    config: &'a Config,
    ids: &'a [Vec<u32>],
    frozen: Stages,
    frozen_pass: Pass,
    /// Each text's output of the frozen stages; empty until it is computed.
    kept: Vec<Vec<f32>>,
    room: usize,
    top: Stages,
    top_pass: Pass,
    gradient: Stages,
}

impl<'a> Training<'a> {
    fn new(
        config: &'a Config,
        mut frozen: Stages,
        layers: Option<usize>,
        ids: &'a [Vec<u32>],
        random: &Random,
    ) -> Self {
        let top = Stages {
            embeddings: frozen.embeddings.take_if(|_| layers.is_none()),
            layers: frozen.layers.split_off(layers.map_or(0, |layers| config.layers.saturating_sub(layers))),
            head: frozen.head.take(),
        };
        let (frozen_pass, mut top_pass) = (Pass::default(), Pass::default());
        top_pass.dropout = Some(Dropout { rate: config.dropout, random: random.fork("dropout") });
        let (kept, gradient) = (vec![Vec::new(); ids.len()], zeros_like(&top));
        Self { config, ids, frozen, frozen_pass, kept, room: KEPT_NUMBERS, top, top_pass, gradient }
    }

    fn into_stages(self) -> Stages {
        let Self { mut frozen, top, .. } = self;
        frozen.layers.extend(top.layers);
        Stages { embeddings: frozen.embeddings.or(top.embeddings), layers: frozen.layers, head: top.head }
    }

    fn ids_of(&self, texts: &[usize]) -> Vec<&'a [u32]> {
        texts.iter().map(|&text| self.ids[text].as_slice()).collect()
    }

    /// Adds the gradient of the batch's mean cross-entropy. A batch of long texts goes in parts.
    fn add_gradient(&mut self, batch: &[usize], labels: &[u32]) -> Result<()> {
        let (classes, all_ids) = (self.config.labels.len(), self.ids);
        for part in batches(batch, |&text| all_ids[text].len()) {
            let ids = self.ids_of(part);
            if self.frozen.embeddings.is_some() {
                self.feed_top(part)?;
            }
            self.top_pass.forward(self.config, &self.top, &ids, true)?;
            let slopes = &mut self.top_pass.slopes.main;
            slopes.assign(&self.top_pass.head.logits);
            softmax(slopes, classes, 1.0);
            for (row, &text) in slopes.chunks_exact_mut(classes).zip(part) {
                row[labels[text] as usize] -= 1.0;
                row.iter_mut().for_each(|slope| *slope /= batch.len() as f32);
            }
            self.top_pass.backward(self.config, &self.top, &ids, &mut self.gradient)?;
        }
        Ok(())
    }

    /// Gives the top stages the frozen ones' output for `texts`.
    fn feed_top(&mut self, texts: &[usize]) -> Result<()> {
        let first_only = self.top.layers.is_empty();
        let missing: Vec<usize> = texts.iter().copied().filter(|&text| self.kept[text].is_empty()).collect();
        if !missing.is_empty() {
            self.frozen_pass.forward(self.config, &self.frozen, &self.ids_of(&missing), first_only)?;
        }
        let size = |text: usize| self.config.width * if first_only { 1 } else { self.ids[text].len() };
        let (mut fresh, mut input) = (&*self.frozen_pass.hidden, Vec::new());
        for &text in texts {
            if !self.kept[text].is_empty() {
                input.extend_from_slice(&self.kept[text]);
                continue;
            }
            let rows;
            (rows, fresh) = fresh.split_at(size(text));
            input.extend_from_slice(rows);
            if let Some(room) = self.room.checked_sub(rows.len()) {
                (self.kept[text], self.room) = (rows.to_vec(), room);
            }
        }
        self.top_pass.hidden.assign(&input);
        Ok(())
    }
}

fn zeros_like(stages: &Stages) -> Stages {
    let mut zeros = stages.clone();
    zeros.tensors_mut().into_iter().for_each(|tensor| tensor.fill(0.0));
    zeros
}

/// Adam with PyTorch's defaults.
struct Adam {
    means: Stages,
    squares: Stages,
    steps: i32,
}

impl Adam {
    fn new(stages: &Stages) -> Self {
        Self { means: zeros_like(stages), squares: zeros_like(stages), steps: 0 }
    }

    /// Moves the weights and clears the gradient.
    fn step(&mut self, stages: &mut Stages, gradient: &mut Stages, rate: f32) -> Result<()> {
        let square = |tensor: &&Vec<f32>| crate::models::linear::dot(tensor, tensor);
        let length = gradient.tensors().iter().map(square).sum::<f64>().sqrt();
        if !length.is_finite() {
            return Err(Error::trial("fine-tuning diverged").hint("lower `learning_rate`"));
        }
        let clip = (1.0 / length.max(1.0)) as f32;
        self.steps += 1;
        let (rate, unbias) = (rate / (1.0 - 0.9f32.powi(self.steps)), (1.0 - 0.999f32.powi(self.steps)).recip());
        let moments = self.means.tensors_mut().into_iter().zip(self.squares.tensors_mut());
        for ((weights, slopes), (means, squares)) in
            stages.tensors_mut().into_iter().zip(gradient.tensors_mut()).zip(moments)
        {
            for ((weight, slope), (mean, square)) in weights.iter_mut().zip(slopes).zip(means.iter_mut().zip(squares)) {
                let slope = clip * std::mem::take(slope);
                *mean = 0.9 * *mean + 0.1 * slope;
                *square = 0.999 * *square + 0.001 * slope * slope;
                *weight -= rate * *mean / ((*square * unbias).sqrt() + 1e-8);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
