//! The classifiers of single headlines, from their description to their saved form.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lessons::{self, Lesson, Text};
use super::terms::Terms;
use super::words::{self, Reader};
use super::{Polarity, Procedure, SvmGrid};
use crate::error::Result;
use crate::models::bayes::{LogOdds, NaiveBayes};
use crate::models::svm::{Kernel, Machine, Svc};
use crate::models::{History, Model, tensors};
use crate::random::Random;
use crate::samples::check_sizes;
use crate::text::Vocabulary;

/// Something that learns whether a headline is positive.
#[derive(Clone)]
pub enum Classifier {
    /// A support vector machine over the chosen terms.
    Svm(SvmGrid),
    /// Naive Bayes over the same.
    NaiveBayes(NaiveBayes),
    /// A model with two outputs and an input of word ids called `words`.
    Network {
        /// The model.
        model: Arc<dyn Model>,
        /// How many of a headline's first words it reads.
        words: usize,
    },
}

impl Classifier {
    pub(super) fn describe(&self) -> serde_json::Value {
        match self {
            Self::Svm(grid) => json!({ "svm": grid }),
            Self::NaiveBayes(bayes) => json!({ "naive_bayes": bayes }),
            Self::Network { model, words } => json!({ "network": { "model": model.describe(), "words": words } }),
        }
    }

    pub(super) fn check(&self, procedure: &Procedure) -> Result<()> {
        match self {
            Self::Svm(grid) => grid.check(),
            Self::NaiveBayes(bayes) => bayes.check(),
            Self::Network { model, words } => {
                check_sizes(&[("words", *words, 10_000)])?;
                model.check(&words::shapes(*words, procedure.terms), words::TASK)
            }
        }
    }

    /// Settles its parameters, once for all rounds.
    pub(super) fn tune(&self, sample: &[&Lesson<'_>], procedure: &Procedure, random: Random) -> Result<Learner<'_>> {
        Ok(match self {
            Self::Svm(grid) => Learner::Svm(grid.search(sample, procedure, random)?),
            Self::NaiveBayes(bayes) => Learner::NaiveBayes(*bayes),
            Self::Network { model, words } => Learner::Network(&**model, *words),
        })
    }
}

/// A [`Classifier`] with its parameters settled.
pub(super) enum Learner<'a> {
    Svm(Svc),
    NaiveBayes(NaiveBayes),
    Network(&'a dyn Model, usize),
}

impl Learner<'_> {
    pub fn setting(&self) -> String {
        if let Self::Svm(svc) = self { format!("{}, c {}", svc.kernel, svc.c) } else { String::new() }
    }

    pub fn fit(&self, train: &[&Lesson<'_>], procedure: &Procedure, random: &Random) -> Result<(Scorer, History)> {
        let as_rows = || Terms::select(train, procedure).map(|terms| (terms.rows(&lessons::texts(train)), terms));
        let history = |weights: usize| History { parameters: weights + 1, ..History::default() };
        match self {
            Self::Svm(svc) => {
                let (rows, terms) = as_rows()?;
                let machine = svc.fit(&rows, &lessons::classes(train))?;
                let support = machine.support();
                Ok((Scorer::Svm(terms, machine), history(support)))
            }
            Self::NaiveBayes(bayes) => {
                let (rows, terms) = as_rows()?;
                let columns = terms.names.len();
                Ok((Scorer::NaiveBayes(terms, bayes.fit(&rows, &lessons::classes(train))?), history(columns)))
            }
            Self::Network(model, length) => {
                let (reader, history) = Reader::fit((*model, *length), train, procedure, random)?;
                Ok((Scorer::Network(reader), history))
            }
        }
    }
}

/// A trained [`Classifier`].
pub(super) enum Scorer {
    Svm(Terms, Machine),
    NaiveBayes(Terms, LogOdds),
    Network(Reader),
}

/// What a [`Scorer`] has besides its tensors.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outline {
    Svm { terms: Vec<String>, kernel: Kernel, support: usize },
    NaiveBayes { terms: Vec<String> },
    Network { vocabulary: Vocabulary },
}

impl Scorer {
    /// Decision values or log odds: above zero for a positive headline.
    pub fn scores(&self, texts: &[Text<'_>]) -> Result<Vec<f64>> {
        match self {
            Self::Svm(terms, machine) => machine.decisions(&terms.rows(texts)),
            Self::NaiveBayes(terms, odds) => odds.of(&terms.rows(texts)),
            Self::Network(reader) => reader.scores(texts),
        }
    }

    pub fn outline(&self) -> Outline {
        match self {
            Self::Svm(terms, machine) => {
                Outline::Svm { terms: terms.names.clone(), kernel: machine.kernel(), support: machine.support() }
            }
            Self::NaiveBayes(terms, _) => Outline::NaiveBayes { terms: terms.names.clone() },
            Self::Network(reader) => Outline::Network { vocabulary: reader.vocabulary.clone() },
        }
    }

    pub fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        match self {
            Self::Svm(_, machine) => machine.save(metadata),
            Self::NaiveBayes(_, odds) => odds.save(metadata),
            Self::Network(reader) => reader.model.save(metadata),
        }
    }

    pub fn load(Polarity { classifier, procedure }: &Polarity, outline: Outline, file: &[u8]) -> Result<Self> {
        Ok(match (classifier, outline) {
            (Classifier::Svm(_), Outline::Svm { terms, kernel, support }) => {
                let machine = Machine::load(&tensors::open(file)?, kernel, terms.len(), support)?;
                Self::Svm(Terms::new(terms, procedure), machine)
            }
            (Classifier::NaiveBayes(_), Outline::NaiveBayes { terms }) => {
                let odds = LogOdds::load(&tensors::open(file)?, terms.len())?;
                Self::NaiveBayes(Terms::new(terms, procedure), odds)
            }
            (Classifier::Network { model, words: length }, Outline::Network { vocabulary }) => {
                let model = model.load(file, &words::shapes(*length, vocabulary.words().len()), words::TASK)?;
                Self::Network(Reader { vocabulary, length: *length, model })
            }
            _ => return Err(tensors::foreign("it has another kind of classifier".to_owned())),
        })
    }
}
