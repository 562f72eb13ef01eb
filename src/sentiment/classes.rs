//! What is asked of a headline, how labels spell the answers, and the columns that hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::table::column::{self, Type};
use crate::table::{Context, Grid};

/// What is asked of a headline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Is it bad, neutral or good news?
    #[default]
    Polarity,
    /// Which section of the paper is it from?
    Aspect,
}

/// Each class's name, then its other spellings. Numbers are not among them: data sets disagree on what 0 means.
const POLARITIES: &[&[&str]] = &[
    &["negative", "neg", "bearish", "negatif", "负面", "消极", "利空"],
    &["neutral", "neu", "netral", "中性"],
    &["positive", "pos", "bullish", "positif", "正面", "积极", "利好"],
];
const ASPECTS: &[&[&str]] = &[
    &["investment", "investasi"],
    &["finance", "keuangan"],
    &["industry", "industri"],
    &["national", "nasional"],
    &["international", "internasional"],
];

/// A script's own spellings of classes.
pub(super) type Names = BTreeMap<String, String>;

impl Question {
    /// The column of the most probable class.
    pub fn name(self) -> &'static str {
        ["polarity", "aspect"][self as usize]
    }

    /// The column of that class's probability.
    pub fn confidence(self) -> &'static str {
        ["polarity_confidence", "aspect_confidence"][self as usize]
    }

    fn spellings(self) -> &'static [&'static [&'static str]] {
        [POLARITIES, ASPECTS][self as usize]
    }

    /// The names of the classes.
    pub fn classes(self) -> Vec<&'static str> {
        self.spellings().iter().map(|spellings| spellings[0]).collect()
    }

    /// The class that `label` spells.
    pub(super) fn class(self, label: &str, names: &Names) -> Option<u32> {
        let label = names.get(label.trim()).map_or(label, String::as_str).trim().to_lowercase();
        self.spellings().iter().position(|spellings| spellings.contains(&label.as_str())).map(|class| class as u32)
    }

    pub(super) fn unknown(self, label: &str) -> Error {
        let classes = self.classes();
        Error::input(format!("the label `{label:.40}` is not one of {}", classes.join(", ")))
            .hint(format!("say what it means: #{{ names: #{{ \"{label:.40}\": \"{}\" }} }}", classes[0]))
    }

    /// The class of each row of a column of labels. A site has more sections than there are aspects, so those that
    /// are none count as unlabelled; an unknown polarity is an error.
    pub(super) fn read_labels(
        self,
        table: &RecordBatch,
        name: &str,
        names: &Names,
        context: &Context<'_>,
    ) -> Result<Vec<Option<u32>>> {
        let (mut known, mut others) = (foldhash::HashMap::default(), 0);
        let mut classes = Vec::with_capacity(table.num_rows());
        for cell in Grid::cells(column::array(table, name)?)? {
            let label = cell.to_string();
            let class = *known.entry(label.clone()).or_insert_with(|| self.class(&label, names));
            if class.is_none() && !label.trim().is_empty() {
                if self == Self::Polarity {
                    return Err(self.unknown(&label).within(format_args!("column `{name}`")));
                }
                others += 1;
            }
            classes.push(class);
        }
        context.count(&format!("column {name}"), "kept unlabelled: not one of the five aspects", others);
        Ok(classes)
    }

    /// `schema` with the class, its confidence and `p_CLASS` for each class. Fails if `names` points at no class.
    pub(super) fn answered(self, schema: &Schema, names: &Names) -> Result<Schema> {
        if let Some(class) = names.values().find(|class| self.class(class, &Names::new()).is_none()) {
            return Err(Error::unknown(self.name(), class, self.classes()));
        }
        let numbers = std::iter::once(self.confidence().to_owned()).chain(self.probability_columns());
        Ok(column::with_fields(
            schema,
            std::iter::once(Type::Text.field(self.name()))
                .chain(numbers.map(|name| column::mark_as_news(Type::Number.field(&name)))),
        ))
    }

    fn probability_columns(self) -> Vec<String> {
        self.classes().iter().map(|class| format!("p_{class}")).collect()
    }
}

/// Each row's probability of each class; NaN while a row has no score.
pub(super) struct Answers {
    question: Question,
    width: usize,
    probabilities: Vec<f32>,
}

impl Answers {
    pub fn new(question: Question, rows: usize) -> Self {
        let width = question.spellings().len();
        Self { question, width, probabilities: vec![f32::NAN; rows * width] }
    }

    pub fn set(&mut self, row: u32, probabilities: &[f32]) {
        self.probabilities[row as usize * self.width..][..self.width].copy_from_slice(probabilities);
    }

    pub fn of(&self, row: u32) -> &[f32] {
        &self.probabilities[row as usize * self.width..][..self.width]
    }

    pub fn unscored(&self) -> usize {
        self.probabilities.chunks(self.width).filter(|row| row[0].is_nan()).count()
    }

    /// The arrays of [`Question::answered`].
    pub fn attach_to(&self, table: &RecordBatch) -> Vec<ArrayRef> {
        let (rows, classes, names) =
            (self.probabilities.chunks(self.width), self.question.classes(), self.question.probability_columns());
        let numbers =
            |pick: &dyn Fn(&[f32]) -> f32| column::from_numbers(rows.clone().map(|row| f64::from(pick(row))).collect());
        let best: StringArray =
            rows.clone().map(|row| (!row[0].is_nan()).then(|| classes[most_probable(row) as usize])).collect();
        let leading = [
            (self.question.name(), Arc::new(best) as ArrayRef),
            (self.question.confidence(), numbers(&|row| row[most_probable(row) as usize])),
        ];
        column::with_arrays(
            table,
            leading
                .into_iter()
                .chain(names.iter().enumerate().map(|(class, name)| (name.as_str(), numbers(&|row| row[class])))),
        )
    }
}

pub(super) fn most_probable(probabilities: &[f32]) -> u32 {
    crate::eval::Values::most_probable(probabilities) as u32
}
