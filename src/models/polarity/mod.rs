//! Learns the polarity of single headlines from their own day's price moves, and makes one call for each stock and day.

mod calls;
mod classifier;
mod grid;
mod lessons;
mod terms;
mod words;

use std::sync::Arc;

use calls::Caller;
pub use calls::Trained;
pub use classifier::Classifier;
pub use grid::{KernelKind, SvmGrid};
use lessons::{Lesson, Lots};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::svm::require_positive;
use super::{Fitted, History, Model};
use crate::error::{Error, Result};
use crate::random::Random;
use crate::registry::Named;
use crate::samples::{Examples, FreshHeadlines, FreshInput, Inputs, Shapes, Task, check_sizes};
use crate::text::{RankedTerm, rank_terms};

/// Raise this whenever the same options and samples give another model.
const REVISION: u32 = 1;
/// How many of the best terms a [`Search`] lists.
const LISTED_TERMS: usize = 50;

/// How a [`Classifier`] of headlines is trained.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Procedure {
    /// How many terms it sees: those with the largest chi-square, or for a network the commonest words; 800.
    pub terms: usize,
    /// The value of a phrase in a headline's row, where a word has 1. A network reads no phrases; 2.
    pub phrase_weight: f64,
    /// How many headlines must hold a term for it to be chosen; 2.
    pub min_count: usize,
    /// How many of the training part's headlines are drawn to learn from; 5,000.
    pub sample: usize,
    /// The share of their days on which a round validates; 0.2.
    pub held_out: f64,
    /// The validation accuracy that ends the loop; 0.65.
    pub goal: f64,
    /// The most rounds; 10.
    pub rounds: usize,
}

impl Default for Procedure {
    fn default() -> Self {
        Self { terms: 800, phrase_weight: 2.0, min_count: 2, sample: 5_000, held_out: 0.2, goal: 0.65, rounds: 10 }
    }
}

impl Procedure {
    fn check(&self) -> Result<()> {
        check_sizes(&[
            ("terms", self.terms, 1_000_000),
            ("sample", self.sample, 200_000),
            ("rounds", self.rounds, 100),
        ])?;
        require_positive("phrase_weight", self.phrase_weight)?;
        require_positive("held_out", self.held_out)?;
        let ranges =
            [("phrase_weight", self.phrase_weight, 100.0), ("held_out", self.held_out, 0.5), ("goal", self.goal, 1.0)];
        match ranges.into_iter().find(|(_, value, most)| !(0.0..=*most).contains(value)) {
            Some((name, value, most)) => {
                Err(Error::script(format!("`{name}` must be between 0 and {most}, not {value}")))
            }
            None => Ok(()),
        }
    }
}

/// A model of [`FreshHeadlines`] for a target of two classes.
///
/// It splits the days of a sample of training headlines at random, trains the classifier on one part and validates it
/// on the other, until the accuracy reaches the goal or the rounds run out. The best round's classifier is kept.
#[derive(Clone)]
pub struct Polarity {
    /// What learns.
    pub classifier: Classifier,
    /// How.
    pub procedure: Procedure,
}

/// How the search for a classifier went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    /// How many headlines were drawn.
    pub headlines: usize,
    /// What the grid chose; empty for a classifier without one.
    pub setting: String,
    /// The accuracy that would end the loop.
    pub goal: f64,
    /// Each round's validation accuracy.
    pub accuracies: Vec<f64>,
    /// The round that was kept, from 0.
    pub kept: usize,
    /// Whether most of the training part's headlines, drawn or not, were positive.
    pub mostly_positive: bool,
    /// The validation accuracy of always saying so, in that round.
    pub majority_accuracy: f64,
    /// The terms with the largest chi-square in that round's training headlines.
    pub top_terms: Vec<RankedTerm>,
}

impl Search {
    /// Whether no round reached the goal.
    pub fn missed_goal(&self) -> bool {
        self.accuracies.iter().all(|&accuracy| accuracy < self.goal)
    }
}

impl Model for Polarity {
    fn describe(&self) -> serde_json::Value {
        json!({ "polarity": self.procedure, "classifier": self.classifier.describe(), "revision": REVISION })
    }

    fn shortened(&self) -> Option<Arc<dyn Model>> {
        let (mut short, Procedure { sample, rounds, .. }) = (self.clone(), self.procedure.clone());
        (short.procedure.sample, short.procedure.rounds) = (sample.min(500), rounds.min(2));
        if let Classifier::Network { model, .. } = &mut short.classifier {
            *model = model.shortened().unwrap_or_else(|| model.clone());
        }
        Some(Arc::new(short))
    }

    fn check(&self, shapes: &Shapes, task: Task) -> Result<()> {
        if !shapes.keys().eq([FreshHeadlines::NAME]) {
            return Err(other_inputs());
        }
        if task != Task::Classification(2) {
            return Err(Error::script(
                "a classifier of headlines calls up or down, so it needs a target of two classes",
            )
            .hint("such as traded_return().classes([0.0])"));
        }
        self.procedure.check()?;
        self.classifier.check(&self.procedure)
    }

    fn fit(&self, examples: &Examples, random: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)> {
        self.check(&examples.inputs.shapes(), examples.labels.task())?;
        let (input, procedure) = (fresh_input(&examples.inputs)?, &self.procedure);
        let sample = lessons::draw(&input, procedure.sample, random.fork("sample"))?;
        let sample: Vec<&Lesson<'_>> = sample.iter().collect();
        let learner = self.classifier.tune(&sample, procedure, random.fork("grid"))?;

        let (mut accuracies, mut best) = (Vec::<f64>::new(), None);
        while accuracies.len() < procedure.rounds && accuracies.last().is_none_or(|&last| last < procedure.goal) {
            let random = random.fork(format_args!("round {}", accuracies.len()));
            let (train, validation) = Lots::new(&sample, random.fork("days")).split(0.0..procedure.held_out);
            let (scorer, history) = learner.fit(&train, procedure, &random)?;
            let accuracy = lessons::accuracy(&validation, scorer.scores(&lessons::texts(&validation))?);
            if accuracies.iter().all(|&earlier| earlier < accuracy) {
                best = Some((accuracies.len(), scorer, history, train, validation));
            }
            accuracies.push(accuracy);
            progress(accuracies.len() as f64 / procedure.rounds as f64);
        }
        let (kept, scorer, history, train, validation) = best.expect("there is a round");
        let mostly_positive = 2 * input.lessons().iter().filter(|one| one.positive).count() > input.lessons().len();
        let search = Search {
            headlines: sample.len(),
            setting: learner.setting(),
            goal: procedure.goal,
            accuracies,
            kept,
            mostly_positive,
            majority_accuracy: lessons::accuracy(&validation, std::iter::repeat(f64::from(mostly_positive))),
            top_terms: rank_terms(lessons::labelled(&train), LISTED_TERMS, procedure.min_count),
        };
        let caller = Caller::fit(&scorer, &input, examples)?;
        Ok((Box::new(Trained { scorer, caller, search }), history))
    }

    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>> {
        self.check(shapes, task)?;
        Ok(Box::new(Trained::load(self, safetensors)?))
    }
}

fn fresh_input(inputs: &Inputs) -> Result<Arc<FreshInput>> {
    inputs.get(FreshHeadlines::NAME).ok_or_else(other_inputs)
}

fn other_inputs() -> Error {
    Error::script("svm, naive_bayes and per_headline read single headlines, and no other input").hint(
        "make the samples with days.fresh_headlines(data.news.clean_text().phrases()); \
         for windows of numbers there are logistic() and trees()",
    )
}
