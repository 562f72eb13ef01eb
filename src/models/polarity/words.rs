//! Lets a model of word ids, such as a text CNN, classify single headlines.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Procedure;
use super::lessons::{self, Lesson, Lots, Text};
use crate::error::{Error, Result};
use crate::models::{Fitted, History, Model};
use crate::random::Random;
use crate::samples::{Examples, Input, Inputs, Labels, Lexicon, Shapes, Task};
use crate::text::{Vocabulary, is_phrase};

/// What the model calls its input.
const INPUT: &str = "words";
/// The share of a round's training days that decide when to stop, so that the round's validation days decide nothing.
const STOPPING_SHARE: f64 = 0.125;
pub(super) const TASK: Task = Task::Classification(2);

pub(super) fn shapes(length: usize, known_words: usize) -> Shapes {
    let mut shapes = Shapes::default();
    shapes.add(INPUT, vec![length], Some(Lexicon::of_words(known_words)));
    shapes
}

/// A trained model with the words that it knows.
pub(super) struct Reader {
    pub vocabulary: Vocabulary,
    /// How many of a headline's first words it reads.
    pub length: usize,
    pub model: Box<dyn Fitted>,
}

impl Reader {
    pub fn fit(
        (model, length): (&dyn Model, usize),
        train: &[&Lesson<'_>],
        procedure: &Procedure,
        random: &Random,
    ) -> Result<(Self, History)> {
        let (train, stopping) = Lots::new(train, random.fork("stopping")).split(0.0..STOPPING_SHARE);
        let mut counts = BTreeMap::new();
        for text in lessons::texts(&train) {
            let distinct: std::collections::BTreeSet<&str> = words(text, length).collect();
            distinct.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
        }
        let vocabulary = Vocabulary::fit(counts.into_iter(), procedure.terms, procedure.min_count);
        if vocabulary.words().is_empty() {
            let (count, least) = (train.len(), procedure.min_count);
            return Err(Error::trial(format!(
                "no terms are left: no word is in {least} or more of {count} training headlines"
            ))
            .hint("lower `min_count`, or raise `sample`"));
        }
        let (split, all) = (train.len() as u32, [train, stopping].concat());
        let examples = Examples {
            inputs: inputs(&vocabulary, length, &lessons::texts(&all)),
            labels: Labels::Classes { ids: all.iter().map(|lesson| u32::from(lesson.positive)).collect(), count: 2 },
            train: (0..split).collect(),
            validation: (split..all.len() as u32).collect(),
        };
        let (model, history) = model.fit(&examples, random, &|_| {})?;
        Ok((Self { vocabulary, length, model }, history))
    }

    /// Each text's log odds.
    pub fn scores(&self, texts: &[Text<'_>]) -> Result<Vec<f64>> {
        let all: Vec<u32> = (0..texts.len() as u32).collect();
        let probabilities = self.model.predict(&inputs(&self.vocabulary, self.length, texts), &all)?;
        let log = |probability: f32| f64::from(probability.max(f32::MIN_POSITIVE)).ln();
        Ok(probabilities.chunks(2).map(|classes| log(classes[1]) - log(classes[0])).collect())
    }
}

fn words(text: Text<'_>, length: usize) -> impl Iterator<Item = &str> {
    text.iter().copied().take_while(|term| !is_phrase(term)).take(length)
}

fn inputs(vocabulary: &Vocabulary, length: usize, texts: &[Text<'_>]) -> Inputs {
    let ids = vocabulary.ids(texts.iter().flat_map(|text| words(text, length)));
    let ends = texts.iter().scan(0, |end, text| {
        *end += words(text, length).count();
        Some(*end)
    });
    let input =
        WordIds { length, known_words: vocabulary.words().len(), starts: [0].into_iter().chain(ends).collect(), ids };
    Inputs(BTreeMap::from([(INPUT.to_owned(), Arc::new(input) as Arc<dyn Input>)]))
}

struct WordIds {
    length: usize,
    known_words: usize,
    starts: Vec<usize>,
    ids: Vec<u32>,
}

impl Input for WordIds {
    fn shape(&self) -> Vec<usize> {
        vec![self.length]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        batch.fill(0.0);
        for (&text, places) in samples.iter().zip(batch.chunks_exact_mut(self.length)) {
            let ids = &self.ids[self.starts[text as usize]..self.starts[text as usize + 1]];
            places.iter_mut().zip(ids).for_each(|(place, &id)| *place = id as f32);
        }
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(Lexicon::of_words(self.known_words))
    }
}
