//! A stock's recent headlines as an input: days of headlines of words, which point into one shared corpus.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::{MAX_VOCABULARY, check_sizes};
use super::{Input, InputKind, Lesson, Lexicon, NEWS, Scene};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::DAY;
use crate::table::{Note, Plan};
use crate::text::{Corpus, Vocabulary, vector_width, vectors_of};

/// An input of word ids, of shape `[days, per_day, words]`, oldest day first and padded with zeros.
///
/// Days are periods of 24 hours counted back from the moment of the prediction, so that closed days count, the last day
/// is as long as the others, and a headline is seen if it was known at or before that moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HeadlineWindow {
    /// How many calendar days; 10.
    pub days: usize,
    /// How many of each day's first headlines; 5.
    pub per_day: usize,
    /// How many of each headline's first words; 30.
    pub words: usize,
    /// The most words in the vocabulary; 20,000.
    pub vocabulary: usize,
    /// How often training headlines must hold a word for it to be in the vocabulary; 2.
    pub min_count: usize,
    /// The name by which a network asks for it; `news`.
    pub name: String,
}

impl Default for HeadlineWindow {
    fn default() -> Self {
        Self { days: 10, per_day: 5, words: 30, vocabulary: 20_000, min_count: 2, name: "news".to_owned() }
    }
}

impl Named for HeadlineWindow {
    const NAME: &'static str = "headlines";
    const DOC: &'static str = r#"
        (news, vectors = (), days = 10, per_day = 5, words = 30, vocabulary = 20000, min_count = 2, name = "news")
        Adds an input of word ids of shape `[days, per_day, words]`, from segmented `news`. Days are calendar days,
        counted back from the prediction.
        - `vectors`: a table from `word_vectors` to start the embedding from
        - `vocabulary`, `min_count`: the most words that the model knows, and how often training must show each
        - `name`: what a network calls it
        > prices.headlines(news.segment(), #{ days: 3 }).target(traded_return())
        >     .fit(input("news").embedding(8).mean().mean().mean().dense(1))"#;
}

impl HeadlineWindow {
    fn shape(&self) -> Vec<usize> {
        vec![self.days, self.per_day, self.words]
    }

    /// The headlines of the scene's samples, whose words have no ids yet.
    fn find(&self, scene: &Scene<'_>) -> Result<HeadlineInput> {
        let corpus = Corpus::of(&scene.tables[0], scene.evaluator)?;
        let mut samples = vec![(0..0, 0); scene.symbols.len()];
        for sample in scene.wanted.iter().map(|&sample| sample as usize) {
            let (stock, until) = (corpus.stock(&scene.symbols[sample]), scene.decided_at[sample]);
            samples[sample] = (corpus.between(stock, until - self.days as i64 * DAY, until), until);
        }
        Ok(HeadlineInput { window: self.clone(), corpus, samples, ids: Vec::new(), lexicon: Lexicon::default() })
    }
}

impl InputKind for HeadlineWindow {
    const TABLES: &'static [&'static str] = &[NEWS, "vectors"];
    const NEEDED: usize = 1;
    type State = ();

    fn name(&self) -> &str {
        &self.name
    }

    fn reach(&self) -> usize {
        self.days
    }

    fn check(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)> {
        check_sizes(&[
            ("days", self.days, 1_000),
            ("per_day", self.per_day, 1_000),
            ("words", self.words, 10_000),
            ("vocabulary", self.vocabulary, MAX_VOCABULARY),
        ])?;
        Corpus::check(&tables[0])?;
        let width = tables.get(1).map(|vectors| vector_width(vectors.schema())).transpose()?;
        Ok((self.shape(), Some(Lexicon { width, ..Lexicon::of_words(self.vocabulary) })))
    }

    fn fit(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>) -> Result<(Vocabulary, ())> {
        let input = self.find(scene)?;
        let counts = input.corpus.spellings().iter().flatten().zip(input.count_words(lesson.train));
        let vocabulary = Vocabulary::fit(counts, self.vocabulary, self.min_count);
        if vocabulary.words().is_empty() {
            return Err(Error::trial(format!(
                "no word occurs {} or more times in the training headlines of `{}`",
                self.min_count, self.name
            )));
        }
        Ok((vocabulary, ()))
    }

    fn apply(&self, scene: &mut Scene<'_>, vocabulary: &Vocabulary, (): ()) -> Result<Arc<dyn Input>> {
        let (mut input, all) = (self.find(scene)?, vocabulary.words().len());
        input.ids = vocabulary.ids(input.corpus.spellings().iter().flatten());
        input.lexicon = Lexicon::of_words(all);
        scene.notes.extend(input.corpus.notes.clone());
        if let Some(plan) = scene.tables.get(1) {
            let (computed, width) = (scene.evaluator.evaluate(plan)?, vector_width(plan.schema())?);
            let vectors = vectors_of(vocabulary, &computed.table)?;
            let missing = vectors.iter().filter(|x| x.is_nan()).count() / width;
            if missing == all {
                return Err(Error::trial(format!("none of the {all} words of `{}` has a word vector", self.name))
                    .hint("are the vectors for another language?"));
            }
            let remark =
                format!("{} of a vocabulary of {all} words have a vector; the rest start at random.", all - missing);
            scene.notes.extend(computed.notes.into_iter().chain([Arc::new(Note::Remark(remark))]));
            input.lexicon.width = Some(width);
            input.lexicon.vectors = [vec![f32::NAN; Vocabulary::RESERVED * width], vectors].concat().into();
        }
        Ok(Arc::new(input))
    }
}

/// The headlines that each sample sees.
pub struct HeadlineInput {
    window: HeadlineWindow,
    corpus: Corpus,
    /// For each sample, the stock's headlines within its window, and the window's end.
    samples: Vec<(Range<usize>, i64)>,
    /// The vocabulary's id for each of the corpus's words.
    ids: Vec<u32>,
    lexicon: Lexicon,
}

impl HeadlineInput {
    /// Its options.
    pub fn window(&self) -> &HeadlineWindow {
        &self.window
    }

    /// Whether a sample sees any headline.
    pub fn has_news(&self, sample: u32) -> bool {
        !self.samples[sample as usize].0.is_empty()
    }

    /// The words that a sample sees, by day and headline, as they are spelled.
    pub fn read(&self, sample: u32) -> Vec<Vec<Vec<&str>>> {
        let spell = |&word: &u32| self.corpus.spellings().value(word as usize);
        let headline = |headline| self.words(headline).iter().map(spell).collect();
        self.days(sample).map(|day| day.map(headline).collect()).collect()
    }

    /// The headlines that a sample sees on each day.
    fn days(&self, sample: u32) -> impl Iterator<Item = Range<usize>> {
        let (reach, end) = &self.samples[sample as usize];
        (0..self.window.days as i64).rev().map(move |back| {
            let day = self.corpus.between(reach.clone(), end - (back + 1) * DAY, end - back * DAY);
            day.start..day.end.min(day.start + self.window.per_day)
        })
    }

    fn words(&self, headline: usize) -> &[u32] {
        let words = self.corpus.words(headline);
        &words[..words.len().min(self.window.words)]
    }

    /// How often each of the corpus's words occurs in the headlines that `samples` see, taking each headline once.
    fn count_words(&self, samples: &[u32]) -> Vec<usize> {
        let mut seen = vec![false; self.corpus.headlines()];
        samples.iter().flat_map(|&sample| self.days(sample)).for_each(|day| seen[day].fill(true));
        let mut counts = vec![0; self.corpus.spellings().iter().len()];
        for headline in (0..seen.len()).filter(|&headline| seen[headline]) {
            self.words(headline).iter().for_each(|&word| counts[word as usize] += 1);
        }
        counts
    }
}

impl Input for HeadlineInput {
    fn shape(&self) -> Vec<usize> {
        self.window.shape()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        let HeadlineWindow { per_day, words, .. } = self.window;
        batch.fill(0.0);
        let days = samples.iter().flat_map(|&sample| self.days(sample));
        for (day, places) in days.zip(batch.chunks_exact_mut(per_day * words)) {
            for (headline, places) in day.zip(places.chunks_exact_mut(words)) {
                for (&word, place) in self.words(headline).iter().zip(places) {
                    *place = self.ids[word as usize] as f32;
                }
            }
        }
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(self.lexicon.clone())
    }
}
