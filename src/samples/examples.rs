//! What a model learns from: numbered samples whose inputs are gathered a batch at a time.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::text::Vocabulary;

/// The shape of one sample of each named input, such as `window: [lookback, columns]`.
#[derive(Clone, Debug, Default)]
pub struct Shapes {
    sizes: BTreeMap<String, Vec<usize>>,
    lexicons: BTreeMap<String, Lexicon>,
}

impl Shapes {
    /// Adds an input, of words if it has a lexicon.
    pub fn add(&mut self, name: &str, shape: Vec<usize>, lexicon: Option<Lexicon>) {
        self.sizes.insert(name.to_owned(), shape);
        self.lexicons.extend(lexicon.map(|lexicon| (name.to_owned(), lexicon)));
    }

    /// The lexicon of an input of words; `None` for one of numbers.
    pub fn lexicon(&self, name: &str) -> Option<&Lexicon> {
        self.lexicons.get(name)
    }
}

impl Deref for Shapes {
    type Target = BTreeMap<String, Vec<usize>>;

    fn deref(&self) -> &Self::Target {
        &self.sizes
    }
}

impl<const N: usize> From<[(String, Vec<usize>); N]> for Shapes {
    /// Inputs of numbers.
    fn from(sizes: [(String, Vec<usize>); N]) -> Self {
        Self { sizes: sizes.into(), lexicons: BTreeMap::new() }
    }
}

/// What the numbers of an input of words stand for. Each is a whole number, the id of a word, and 0 is padding.
#[derive(Clone, Debug, Default)]
pub struct Lexicon {
    /// How many ids there are.
    pub ids: usize,
    /// The width of the pretrained vectors, if there are any.
    pub width: Option<usize>,
    /// A row of that width for each id, of NaN where there is no vector. Empty until the vocabulary is fitted.
    pub vectors: Arc<[f32]>,
}

impl Lexicon {
    /// That of a [`Vocabulary`] of so many words, without pretrained vectors.
    pub fn of_words(words: usize) -> Self {
        Self { ids: Vocabulary::RESERVED + words, ..Self::default() }
    }
}

/// One input of every sample, already scaled. A view: nothing is copied until a batch asks.
pub trait Input: Any + Send + Sync {
    /// The shape of one sample.
    fn shape(&self) -> Vec<usize>;

    /// Writes the given samples one after another, row-major, into `batch`, which has exactly that size.
    fn gather(&self, samples: &[u32], batch: &mut [f32]);

    /// For an input of words, what its numbers stand for.
    fn lexicon(&self) -> Option<Lexicon> {
        None
    }
}

/// The named inputs of every sample.
#[derive(Clone, Default)]
pub struct Inputs(pub BTreeMap<String, Arc<dyn Input>>);

impl Inputs {
    /// The input called `name`, if it is an `I`.
    pub fn get<I: Input>(&self, name: &str) -> Option<Arc<I>> {
        (self.0.get(name)?.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The shape of one sample of each input.
    pub fn shapes(&self) -> Shapes {
        let mut shapes = Shapes::default();
        self.0.iter().for_each(|(name, input)| shapes.add(name, input.shape(), input.lexicon()));
        shapes
    }
}

/// What a model has to output for one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// One number.
    Regression,
    /// A probability for each of this many classes.
    Classification(usize),
}

/// The outcomes, indexed by sample. Only those of training and validation samples are filled in.
pub enum Labels {
    /// Numbers, standardised on the training samples.
    Values {
        /// The outcome.
        values: Vec<f32>,
        /// The outcome that would mean "the price did not move", on the same scale.
        unchanged: Vec<f32>,
    },
    /// Classes.
    Classes {
        /// The class, below `count`.
        ids: Vec<u32>,
        /// How many classes there are.
        count: usize,
    },
}

impl Labels {
    /// What a model has to output.
    pub fn task(&self) -> Task {
        match self {
            Self::Values { .. } => Task::Regression,
            Self::Classes { count, .. } => Task::Classification(*count),
        }
    }
}

/// One fold's samples as a model may see them: no test outcome is in here.
pub struct Examples {
    /// The inputs of all samples.
    pub inputs: Inputs,
    /// The outcomes.
    pub labels: Labels,
    /// The samples to learn from, oldest first. Never empty.
    pub train: Vec<u32>,
    /// The samples to stop and choose on, oldest first. Empty if the split has no validation part.
    pub validation: Vec<u32>,
}
