//! The words that stand out in each day of a stock's news, by TF-IDF.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::{MAX_VOCABULARY, check_sizes, damaged};
use super::{Input, InputKind, Lesson, Lexicon, NEWS, Scene};
use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::DAY;
use crate::table::{Note, Plan};
use crate::text::{Corpus, Vocabulary};

/// An input of word ids, of shape `[days, per_day]`: oldest day first, highest TF-IDF first, padded with zeros.
///
/// A document is all of a stock's headlines that became known between the decisions of two trading days. A word scores
/// its count there times ln((1 + documents) / (1 + documents that hold it)) + 1, both counted in training. Of words
/// with equal scores the one in more documents comes first, then the first by spelling.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keywords {
    /// How many trading days; 50.
    pub days: usize,
    /// How many keywords of each; 10.
    pub per_day: usize,
    /// The most words that can be keywords: those in the most training documents; 20,000.
    pub vocabulary: usize,
    /// How many training documents must hold a word for it to be one of them; 5.
    pub min_count: usize,
    /// The name by which a network asks for it; `keywords`.
    pub name: String,
}

impl Default for Keywords {
    fn default() -> Self {
        Self { days: 50, per_day: 10, vocabulary: 20_000, min_count: 5, name: "keywords".to_owned() }
    }
}

impl Named for Keywords {
    const NAME: &'static str = "keywords";
    const DOC: &'static str = r#"
        (news, days = 50, per_day = 10, vocabulary = 20000, min_count = 5, name = "keywords")
        Adds an input of word ids of shape `[days, per_day]`: each trading day's words with the highest TF-IDF, as
        fitted on training. The other options are those of `headlines`.
        > samples.keywords(news.segment(), 5).fit(input("keywords").embedding(8).mean().mean().dense(1))"#;
}

/// The documents that some samples see.
struct Documents {
    corpus: Corpus,
    /// The headlines of each. A stock's lie together, a trading day apart.
    headlines: Vec<Range<usize>>,
    /// By sample, the first of its documents.
    first: Vec<usize>,
}

impl Documents {
    fn of(scene: &Scene<'_>, samples: &[u32], days: usize) -> Result<Self> {
        let corpus = Corpus::of(&scene.tables[0], scene.evaluator)?;
        let decisions = scene.calendar.instants(scene.target.decision());
        let days_until = |sample: usize| scene.calendar.days.partition_point(|&day| day <= scene.dates[sample]);
        let mut samples: Vec<usize> = samples.iter().map(|&sample| sample as usize).collect();
        samples.sort_unstable();
        let (mut headlines, mut first) = (Vec::new(), vec![0; scene.symbols.len()]);
        for stock in samples.chunk_by(|&a, &b| scene.symbols[a] == scene.symbols[b]) {
            let (earliest, latest) = (days_until(stock[0]), days_until(stock[stock.len() - 1]));
            stock.iter().for_each(|&sample| first[sample] = headlines.len() + days_until(sample) - earliest);
            headlines.extend(std::iter::repeat_n(0..0, days.saturating_sub(earliest)));
            let all = corpus.stock(&scene.symbols[stock[0]]);
            headlines.extend((earliest.saturating_sub(days)..latest).map(|day| {
                let after = day.checked_sub(1).map_or(decisions[0] - DAY, |before| decisions[before]);
                corpus.between(all.clone(), after, decisions[day])
            }));
        }
        Ok(Self { corpus, headlines, first })
    }

    /// Calls `visit` for each document with its distinct words, by their numbers in the corpus, and their counts.
    fn each(&self, mut visit: impl FnMut(&[(u32, u32)])) {
        // Where each word last stood in `counts`, which is believed only if it still stands there.
        let (mut places, mut counts) = (vec![0; self.corpus.spellings().iter().len()], Vec::<(u32, u32)>::new());
        for document in &self.headlines {
            counts.clear();
            for &word in document.clone().flat_map(|headline| self.corpus.words(headline)) {
                let (place, next) = (&mut places[word as usize], counts.len() as u32);
                match counts.get_mut(*place as usize).filter(|(found, _)| *found == word) {
                    Some((_, count)) => *count += 1,
                    None => {
                        *place = next;
                        counts.push((word, 1));
                    }
                }
            }
            visit(&counts);
        }
    }
}

impl InputKind for Keywords {
    const TABLES: &'static [&'static str] = &[NEWS];
    /// The inverse document frequency of each word of the vocabulary.
    type State = Vec<f64>;

    fn name(&self) -> &str {
        &self.name
    }

    fn reach(&self) -> usize {
        self.days
    }

    fn check(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)> {
        check_sizes(&[
            ("days", self.days, 1_000),
            ("per_day", self.per_day, 100),
            ("vocabulary", self.vocabulary, MAX_VOCABULARY),
        ])?;
        Corpus::check(&tables[0])?;
        Ok((vec![self.days, self.per_day], Some(Lexicon::of_words(self.vocabulary))))
    }

    fn fit(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>) -> Result<(Vocabulary, Vec<f64>)> {
        let documents = Documents::of(scene, lesson.train, self.days)?;
        let spellings = || documents.corpus.spellings().iter().flatten();
        let (mut holding, mut all) = (vec![0; documents.corpus.spellings().iter().len()], 0);
        documents.each(|words| {
            all += usize::from(!words.is_empty());
            words.iter().for_each(|&(word, _)| holding[word as usize] += 1);
        });
        let vocabulary = Vocabulary::fit(spellings().zip(holding.iter().copied()), self.vocabulary, self.min_count);
        if vocabulary.words().is_empty() {
            return Err(Error::trial(format!(
                "no keywords are left for `{}`: no word is in the news of {} or more stocks and days in training",
                self.name, self.min_count
            ))
            .hint("lower `min_count`, or check that the symbols of the news are those of the prices"));
        }
        let mut rarities = vec![0.0; vocabulary.words().len()];
        for (id, holding) in vocabulary.ids(spellings()).into_iter().zip(holding) {
            if let Some(place) = (id as usize).checked_sub(Vocabulary::RESERVED) {
                rarities[place] = ((1 + all) as f64 / (1 + holding) as f64).ln() + 1.0;
            }
        }
        Ok((vocabulary, rarities))
    }

    fn apply(&self, scene: &mut Scene<'_>, vocabulary: &Vocabulary, rarities: Vec<f64>) -> Result<Arc<dyn Input>> {
        if rarities.len() != vocabulary.words().len() {
            return Err(damaged(self));
        }
        let documents = Documents::of(scene, scene.wanted, self.days)?;
        let id_of = vocabulary.ids(documents.corpus.spellings().iter().flatten());
        let (mut ids, mut scored) = (Vec::with_capacity(documents.headlines.len() * self.per_day), Vec::new());
        documents.each(|words| {
            scored.clear();
            scored.extend(words.iter().filter_map(|&(word, count)| {
                let id = id_of[word as usize];
                let score = f64::from(count) * rarities[(id as usize).checked_sub(Vocabulary::RESERVED)?];
                // Positive floats have the order of their bits.
                Some((!score.to_bits(), id))
            }));
            if scored.len() > self.per_day {
                scored.select_nth_unstable(self.per_day);
                scored.truncate(self.per_day);
            }
            scored.sort_unstable();
            ids.extend((0..self.per_day).map(|rank| scored.get(rank).map_or(0.0, |&(_, id)| id as f32)));
        });
        let input = KeywordInput { options: self.clone(), ids, first: documents.first, words: rarities.len() };
        let bare = scene.wanted.iter().filter(|&&sample| input.of(sample).iter().all(|&id| id == 0.0)).count();
        let reason = format!("kept without any keyword in their {} days", self.days);
        scene.notes.extend(documents.corpus.notes);
        scene
            .notes
            .extend((bare > 0).then(|| Arc::new(Note::Count { table: "samples".to_owned(), reason, rows: bare })));
        Ok(Arc::new(input))
    }
}

/// The keywords of each stock and day, stored once. A sample is a run of them.
struct KeywordInput {
    options: Keywords,
    ids: Vec<f32>,
    /// By sample, its first day.
    first: Vec<usize>,
    /// The size of the vocabulary.
    words: usize,
}

impl KeywordInput {
    fn of(&self, sample: u32) -> &[f32] {
        let Keywords { days, per_day, .. } = self.options;
        &self.ids[self.first[sample as usize] * per_day..][..days * per_day]
    }
}

impl Input for KeywordInput {
    fn shape(&self) -> Vec<usize> {
        vec![self.options.days, self.options.per_day]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (&sample, ids) in samples.iter().zip(batch.chunks_exact_mut(self.options.days * self.options.per_day)) {
            ids.copy_from_slice(self.of(sample));
        }
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(Lexicon::of_words(self.words))
    }
}
