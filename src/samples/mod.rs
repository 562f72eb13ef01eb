//! Targets, windows, splits and the steps fitted on training rows.

mod examples;
mod fold;
mod fresh;
mod headlines;
mod keywords;
mod planting;
mod scale;
mod source;
mod split;
mod stock;
mod target;
mod unseen;
pub mod vif;
mod window;

pub use examples::{Examples, Input, Inputs, Labels, Lexicon, Shapes, Task};
pub use fold::{FittedSteps, Fold, Period};
pub use fresh::{FreshHeadlines, FreshInput, Labelled};
pub use headlines::{HeadlineInput, HeadlineWindow};
pub use keywords::Keywords;
pub use planting::Planting;
pub use scale::Scale;
use serde_json::{Value, json};
use source::InputSource;
pub(crate) use source::check_sizes;
pub use source::{AnyKind, InputKind, Lesson, NEWS, Scene, input_kinds};
pub use split::{Extent, Holdout, Split, WalkForward};
pub use stock::StockId;
pub(crate) use target::StockBars;
pub use target::{Classes, FittedTarget, Learn, Outcome, Target};
pub use unseen::{Unseen, UnseenStock};
pub use window::{Columns, FittedWindow, Missing, Vif, Window};

use crate::error::{Error, Origin, Result};
use crate::market::bars_behind;
use crate::registry::Configured;
use crate::table::column::{self, Type};
use crate::table::{DATE, Plan, SYMBOL};

/// Raise this whenever the same description gives other samples.
const REVISION: u32 = 1;

/// The description of samples: one for each row of a table, with its windows, a target and a split.
#[derive(Clone)]
pub struct Samples {
    table: Plan,
    bars: Plan,
    windows: Vec<Window>,
    sources: Vec<InputSource>,
    target: Option<Target>,
    split: Split,
    has_default_split: bool,
    origin: Option<Origin>,
}

impl Samples {
    /// Samples with no inputs yet, and the default split.
    /// Fails unless the table has symbols and dates and comes from a dataset's prices.
    pub fn new(table: Plan, origin: Option<Origin>) -> Result<Self> {
        column::require(table.schema(), SYMBOL, Type::Text)?;
        column::require(table.schema(), DATE, Type::Date)?;
        let bars = bars_behind(&table).cloned().ok_or_else(|| {
            Error::script("samples need prices for their target")
                .hint("start from the dataset's prices and join this table to them")
        })?;
        Ok(Self {
            table,
            bars,
            windows: Vec::new(),
            sources: Vec::new(),
            target: None,
            split: Split::default(),
            has_default_split: true,
            origin,
        })
    }

    /// Adds an input. Fails if a column is missing or not numeric, or the name is taken.
    pub fn with_window(mut self, window: Window) -> Result<Self> {
        let window = window.expand(self.table.schema())?;
        window.check(self.table.schema())?;
        self.require_free(&window.name, "windows(columns, lookback, #{ name: \"recent\" })")?;
        self.windows.push(window);
        Ok(self)
    }

    /// Adds an input of each stock's headlines from the segmented table `news`, perhaps with pretrained `vectors`.
    /// Fails if a table lacks a column, a size is out of range, or the name is taken.
    pub fn with_headlines(self, window: HeadlineWindow, news: Plan, vectors: Option<Plan>) -> Result<Self> {
        self.with_input(Configured::new(window, |kind| kind), [news].into_iter().chain(vectors).collect())
    }

    /// Adds an input of one of the [`input_kinds`], which reads `tables`.
    /// Fails if a table is missing or lacks a column, an option is out of range, or the name is taken.
    pub fn with_input(mut self, kind: Configured<dyn AnyKind>, tables: Vec<Plan>) -> Result<Self> {
        self.require_free(kind.instance.input_name(), &format!("{}(..., #{{ name: \"other\" }})", kind.name))?;
        self.sources.push(InputSource::new(kind, tables)?);
        Ok(self)
    }

    fn require_free(&self, name: &str, example: &str) -> Result<()> {
        if !self.shapes().contains_key(name) {
            return Ok(());
        }
        Err(Error::script(format!("there already is an input called `{name}`"))
            .hint(format!("give the second one a name: {example}")))
    }

    /// The segmented table behind each input of headlines, by the input's name.
    pub fn news_tables(&self) -> impl Iterator<Item = (&str, &Plan)> {
        self.sources.iter().filter_map(|source| Some((source.name(), source.news()?)))
    }

    /// Sets what is predicted. Fails if that is a reaction and the table has no events.
    pub fn with_target(self, target: Target) -> Result<Self> {
        if target.is_reaction() {
            column::require(self.table.schema(), crate::market::REACTION_DAYS, Type::Number).map_err(|error| {
                error.hint("join the events first: days.join(data.earnings.reactions(data.prices))")
            })?;
        }
        Ok(Self { target: Some(target), ..self })
    }

    /// Sets how dates are divided. Fails if the parts cannot fit any table.
    pub fn with_split(self, split: Split) -> Result<Self> {
        split.check()?;
        Ok(Self { split, has_default_split: false, ..self })
    }

    /// The table that the inputs come from.
    pub fn table(&self) -> &Plan {
        &self.table
    }

    /// The columns of the table that are inputs.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.windows.iter().flat_map(Window::names).map(String::as_str)
    }

    /// The script line that began them.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// What is predicted. Fails if that has not been set.
    pub fn target(&self) -> Result<&Target> {
        self.target
            .as_ref()
            .ok_or_else(|| Error::script("the samples have no target").hint("add .target(next_close()) before .fit"))
    }

    /// How many trading days back a sample of a stock without gaps may see.
    pub fn reach(&self) -> usize {
        let of_sources = self.sources.iter().map(|source| source.kind.instance.days_back());
        self.windows.iter().map(|window| window.lookback).chain(of_sources).max().unwrap_or(0)
    }

    /// Whether a window fills a missing value with an earlier one, however old.
    pub fn carries(&self) -> bool {
        self.windows.iter().any(|window| window.missing == Missing::Carry)
    }

    /// How dates are divided.
    pub fn split(&self) -> &Split {
        &self.split
    }

    /// Whether no split has been set.
    pub fn has_default_split(&self) -> bool {
        self.has_default_split
    }

    /// The folds that have to be trainable. The default split skips any fold but its last that lacks rows or news.
    pub fn get_required_folds(&self) -> std::ops::Range<usize> {
        let count = self.split.folds();
        if self.has_default_split { count - 1..count } else { 0..count }
    }

    /// The shape of each input if no column is dropped and each vocabulary is full.
    pub fn shapes(&self) -> Shapes {
        let mut shapes = Shapes::default();
        for window in &self.windows {
            shapes.add(&window.name, vec![window.lookback, window.names().count()], None);
        }
        for source in &self.sources {
            shapes.add(source.name(), source.shape.clone(), source.lexicon.clone());
        }
        shapes
    }

    /// Everything that determines the samples, with the table as its id.
    pub fn describe(&self) -> Value {
        let windows =
            self.windows.iter().map(|window| json!(window)).chain(self.sources.iter().map(InputSource::describe));
        let windows: Value = windows.collect();
        json!({ "revision": REVISION, "table": self.table.id(), "windows": windows, "target": self.target, "split": self.split })
    }
}
