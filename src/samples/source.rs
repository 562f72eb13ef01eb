//! Inputs that are no windows: each kind reads tables of its own, and gives ids to the words that training saw.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{FittedSteps, HeadlineWindow, Input, Keywords, Labels, Lexicon, Outcome, StockId, Target};
use crate::error::{Error, Result};
use crate::market::Calendar;
use crate::registry::{Configured, Named, Registry};
use crate::table::{Evaluator, Note, Plan};
use crate::text::Vocabulary;

/// The kinds of input, by the name that scripts call: `samples.NAME(tables..., options)`.
pub fn input_kinds() -> Registry<dyn AnyKind> {
    let mut kinds = Registry::<dyn AnyKind>::new("kind of input");
    kinds.register::<super::FreshHeadlines>(|kind| kind);
    kinds.register::<HeadlineWindow>(|kind| kind);
    kinds.register::<Keywords>(|kind| kind);
    kinds.register::<StockId>(|kind| kind);
    kinds
}

/// The table of segmented headlines that a kind may read, as a member of [`InputKind::TABLES`].
pub const NEWS: &str = "news";

/// The options of a kind of input. To add one, implement this and [`Named`], and list it in [`input_kinds`].
pub trait InputKind: Named {
    /// The roles of the tables that it reads, in order.
    const TABLES: &'static [&'static str];
    /// How many of them it needs. The others are optional and serve training alone, so a saved model goes without them.
    const NEEDED: usize = Self::TABLES.len();
    /// What it fits besides a vocabulary. Both are saved with the model.
    type State: Serialize + DeserializeOwned;

    /// The name by which a network asks for it.
    fn name(&self) -> &str;

    /// How many trading days back from its own a sample may see; by default any number.
    fn reach(&self) -> usize {
        usize::MAX
    }

    /// The shape of a sample, and the lexicon of an input of word ids, if the vocabulary is full.
    /// Fails with a script error if an option is out of range or a table lacks a column.
    fn check(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)>;

    /// Learns from what the training samples see, and from nothing else.
    fn fit(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>) -> Result<(Vocabulary, Self::State)>;

    /// The input of the scene's samples, whose stocks, dates and tables may be others than those of `fit`.
    /// Fails if a saved state does not fit its vocabulary.
    fn apply(&self, scene: &mut Scene<'_>, vocabulary: &Vocabulary, state: Self::State) -> Result<Arc<dyn Input>>;
}

/// Samples without their outcomes. A sample's number indexes `symbols`, `dates` and `decided_at`.
pub struct Scene<'a> {
    /// Computes tables.
    pub evaluator: &'a Evaluator,
    /// The input's tables, in the order of [`InputKind::TABLES`].
    pub tables: &'a [Plan],
    /// The dataset's bars, of all its stocks.
    pub bars: &'a Plan,
    /// The dataset's trading days.
    pub calendar: &'a Calendar,
    /// What is predicted.
    pub target: &'a Target,
    /// Each sample's stock. Those of one stock lie together, oldest first.
    pub symbols: &'a [Arc<str>],
    /// Each sample's day T.
    pub dates: &'a [i32],
    /// When each sample's prediction is made.
    pub decided_at: &'a [i64],
    /// The samples that will be asked for.
    pub wanted: &'a [u32],
    /// What the report should say. A note that is repeated is shown once.
    pub notes: Vec<Arc<Note>>,
}

/// What fitting may know besides the [`Scene`].
pub struct Lesson<'a> {
    /// The training samples, oldest first.
    pub train: &'a [u32],
    /// The labels, by sample.
    pub labels: &'a Labels,
    /// The outcomes, by sample. Only those of `train` may be read.
    pub outcomes: &'a [Outcome],
}

/// Any [`InputKind`].
pub trait AnyKind: Send + Sync {
    /// [`InputKind::name`].
    fn input_name(&self) -> &str;

    /// [`InputKind::TABLES`] and [`InputKind::NEEDED`].
    fn roles(&self) -> (&'static [&'static str], usize);

    /// [`InputKind::reach`].
    fn days_back(&self) -> usize;

    /// [`InputKind::check`].
    fn largest(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)>;

    /// [`InputKind::fit`], with the result added to `fitted`.
    fn fit_into(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>, fitted: &mut FittedSteps) -> Result<()>;

    /// [`InputKind::apply`], with what `fitted` holds.
    fn apply_from(&self, scene: &mut Scene<'_>, fitted: &FittedSteps) -> Result<Arc<dyn Input>>;
}

impl<K: InputKind> AnyKind for K {
    fn input_name(&self) -> &str {
        self.name()
    }

    fn roles(&self) -> (&'static [&'static str], usize) {
        (K::TABLES, K::NEEDED)
    }

    fn days_back(&self) -> usize {
        self.reach()
    }

    fn largest(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)> {
        self.check(tables)
    }

    fn fit_into(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>, fitted: &mut FittedSteps) -> Result<()> {
        let (vocabulary, state) = self.fit(scene, lesson)?;
        fitted.vocabularies.insert(self.name().to_owned(), vocabulary);
        fitted.states.extend(Some((self.name().to_owned(), json!(state))).filter(|(_, state)| !state.is_null()));
        Ok(())
    }

    fn apply_from(&self, scene: &mut Scene<'_>, fitted: &FittedSteps) -> Result<Arc<dyn Input>> {
        let state = serde_json::from_value(fitted.states.get(self.name()).cloned().unwrap_or_default());
        let (vocabulary, state) = fitted.vocabularies.get(self.name()).zip(state.ok()).ok_or_else(|| damaged(self))?;
        self.apply(scene, vocabulary, state)
    }
}

/// The error for a saved state that cannot be that of `kind`.
pub(super) fn damaged(kind: &impl InputKind) -> Error {
    Error::input(format!("what was fitted to input `{}` is damaged", kind.name()))
}

/// Fails unless each option, given with its value and its limit, is from 1 to that limit.
pub(crate) fn check_sizes(options: &[(&str, usize, usize)]) -> Result<()> {
    match options.iter().find(|(_, value, most)| !(1..=*most).contains(value)) {
        Some((option, value, most)) => Err(Error::script(format!("`{option}` must be from 1 to {most}, got {value}"))),
        None => Ok(()),
    }
}

/// Ids travel as 32-bit floats, which are exact up to 2^24.
pub(super) const MAX_VOCABULARY: usize = 10_000_000;

/// A kind of input with the tables that it reads.
#[derive(Clone)]
pub(super) struct InputSource {
    pub kind: Configured<dyn AnyKind>,
    pub tables: Vec<Plan>,
    pub shape: Vec<usize>,
    pub lexicon: Option<Lexicon>,
}

impl InputSource {
    pub fn new(kind: Configured<dyn AnyKind>, tables: Vec<Plan>) -> Result<Self> {
        let ((roles, needed), name) = (kind.instance.roles(), kind.name);
        if let Some(role) = roles[..needed].get(tables.len()) {
            return Err(Error::script(format!("{name} needs a table of {role}")).hint(if *role == NEWS {
                "such as data.news.clean_text().segment()"
            } else {
                ""
            }));
        }
        if tables.len() > roles.len() {
            return Err(Error::script(format!("{name} takes {} table(s), and got {}", roles.len(), tables.len())));
        }
        let (shape, lexicon) = kind.instance.largest(&tables)?;
        Ok(Self { kind, tables, shape, lexicon })
    }

    pub fn name(&self) -> &str {
        self.kind.instance.input_name()
    }

    /// Its table of segmented headlines, if it reads one.
    pub fn news(&self) -> Option<&Plan> {
        self.tables.get(self.kind.instance.roles().0.iter().position(|role| *role == NEWS)?)
    }

    pub fn describe(&self) -> Value {
        let mut description = json!({ self.kind.name: self.kind.options });
        for (place, role) in self.kind.instance.roles().0.iter().enumerate() {
            description[*role] = json!(self.tables.get(place).map(Plan::id));
        }
        if self.kind.revision > 1 {
            description["revision"] = json!(self.kind.revision);
        }
        description
    }
}
