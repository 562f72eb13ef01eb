//! A classifier that is taught labelled texts and retrained when it is next asked to score.

use std::sync::OnceLock;

use foldhash::HashSet;

use super::Question;
use crate::error::Result;
use crate::models::encoder::{Encoder, FineTuning};
use crate::models::hub::Pretrained;
use crate::models::ngrams::{LightClassifier, LightLearner};
use crate::models::scoring::classify_made;
use crate::random::Random;
use crate::store::Key;
use crate::table::Context;

/// Which model learns, and how.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub question: Question,
    /// The encoder to fine-tune; without one, the light student.
    pub encoder: Option<&'a Pretrained>,
    pub tuning: &'a FineTuning,
    pub seed: u64,
}

pub(super) struct Student<'a> {
    recipe: Recipe<'a>,
    texts: Vec<&'a str>,
    labels: Vec<u32>,
    lessons: HashSet<(&'a str, u32)>,
    light: LightLearner,
    /// How many of the texts its model has learned.
    learned: usize,
    /// That model, if it is the light one.
    fitted: Option<LightClassifier>,
    /// Its bytes if it is an encoder, once a text has needed it.
    tuned: OnceLock<Vec<u8>>,
}

impl<'a> Student<'a> {
    pub fn new(recipe: Recipe<'a>) -> Self {
        let light = LightLearner::new(recipe.question.classes().len());
        let (texts, labels, lessons, tuned) = Default::default();
        Self { recipe, texts, labels, lessons, light, learned: 0, fitted: None, tuned }
    }

    /// Adds a text to the training set, unless it is there with that label.
    pub fn teach(&mut self, text: &'a str, label: u32) {
        if self.lessons.insert((text, label)) {
            self.texts.push(text);
            self.labels.push(label);
        }
    }

    /// The size of the training set.
    pub fn taught(&self) -> usize {
        self.texts.len()
    }

    /// Each text's probability of each class, row-major; `None` if it has been taught nothing.
    pub fn score(&mut self, texts: &[&str], context: &Context<'_>) -> Result<Option<Vec<f32>>> {
        if self.texts.is_empty() || texts.is_empty() {
            return Ok(None);
        }
        self.retrain()?;
        match self.recipe.encoder {
            Some(encoder) => self.score_with(encoder, texts, context).map(Some),
            None => Ok(self.fitted.as_ref().map(|model| model.probabilities(texts))),
        }
    }

    /// Has its model learn all that it has been taught. An encoder is fine-tuned only when it is needed.
    pub fn retrain(&mut self) -> Result<()> {
        let learned = std::mem::replace(&mut self.learned, self.texts.len());
        if learned < self.learned {
            self.tuned.take();
            if self.recipe.encoder.is_none() {
                self.light.add(&self.texts[learned..], &self.labels[learned..])?;
                self.fitted = Some(self.light.fit()?);
            }
        }
        Ok(())
    }

    /// Its model as last retrained: the bytes of the light one and of the encoder, of which at most one has any.
    pub fn to_bytes(&self, context: &Context<'_>) -> Result<[Vec<u8>; 2]> {
        if let Some(base) = self.recipe.encoder.filter(|_| self.learned > 0 && self.tuned.get().is_none()) {
            self.tune(base, context)?;
        }
        Ok([self.fitted.as_ref().map(LightClassifier::to_bytes), self.tuned.get().cloned()]
            .map(Option::unwrap_or_default))
    }

    /// The scores are stored under everything that makes the model, so a rerun fine-tunes only for new texts.
    fn score_with(&self, base: &Pretrained, texts: &[&str], context: &Context<'_>) -> Result<Vec<f32>> {
        let Recipe { question, tuning, seed, .. } = self.recipe;
        let id = Key::of_json(&(base.id(), tuning, seed, question.classes(), &self.texts, &self.labels));
        let progress = context.progress("Scoring headlines".to_owned());
        classify_made(id, &|| self.tune(base, context), texts, context.store(), context.jobs(), &progress)
    }

    fn tune(&self, base: &Pretrained, context: &Context<'_>) -> Result<Encoder> {
        let Recipe { question, tuning, seed, .. } = self.recipe;
        let classes: Vec<String> = question.classes().into_iter().map(String::from).collect();
        let (texts, labels) = (&self.texts[..self.learned], &self.labels[..self.learned]);
        let steps = context.progress(format!("Fine-tuning {} on {} texts, steps", base.name(), self.learned));
        let base = Encoder::load(base, context.store())?;
        let encoder = base.fine_tune(texts, labels, &classes, tuning, &Random::new(seed), &steps)?;
        self.tuned.get_or_init(|| encoder.to_bytes());
        Ok(encoder)
    }
}
