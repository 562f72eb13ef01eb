//! Teachers: a pretrained classifier, or a model trained on a labelled file.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::classes::{Answers, Names};
use super::periods::Period;
use super::student::{Recipe, Student};
use super::{Every, Question, Stage};
use crate::error::{Error, Result};
use crate::market::market_of;
use crate::models::encoder::FineTuning;
use crate::models::hub::Pretrained;
use crate::models::scoring::classify_cached;
use crate::registry::Named;
use crate::store::Key;
use crate::table::column;
use crate::table::{Context, Note, Operation};
use crate::text::{TEXT, require_text};

/// Scores each row's text with a pretrained classifier, whose classes are matched by their names.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classify {
    /// The model.
    pub model: Pretrained,
    /// What it answers.
    #[serde(default)]
    pub of: Question,
    /// The column to read; `text` by default.
    pub column: Option<String>,
    /// Score only the first so many distinct texts of each day, as labels for a student.
    pub per_day: Option<usize>,
    /// What the model's own labels mean, where their names do not say.
    #[serde(default)]
    pub names: Names,
}

impl Named for Classify {
    const NAME: &'static str = "classify";
    const REVISION: u32 = crate::models::encoder::REVISION;
    const DOC: &'static str = r#"
        # Text
        (model, of = "polarity", column = "text", per_day = (), names = #{})
        Scores each text with a pretrained classifier. Adds `polarity`, `polarity_confidence` and `p_CLASS`.
        - `of`: `"polarity"`, or `"aspect"` for the same columns of aspects
        - `per_day`: scores only each day's first distinct texts, as labels for a student
        - `names`: what the model's labels mean, as in `#{ LABEL_0: "negative" }`
        > news.head(5).classify(pretrained(param("model")))"#;
}

impl Classify {
    /// The class of each of the model's outputs.
    fn classes(&self) -> Result<Vec<u32>> {
        let class = |label: &String| self.of.class(label, &self.names).ok_or_else(|| self.of.unknown(label));
        self.model
            .labels()?
            .iter()
            .map(class)
            .collect::<Result<_>>()
            .map_err(|e| e.within(format_args!("model `{}`", self.model.name())))
    }
}

impl Operation for Classify {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], self.column.as_deref().unwrap_or(TEXT))?;
        market_of(inputs[0])?;
        self.classes()?;
        self.of.answered(inputs[0], &self.names)
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, name, classes) = (&inputs[0], self.model.name(), self.classes()?);
        let days = Every::Day.split(table, self.column.as_deref().unwrap_or(TEXT), &market_of(table.schema_ref())?)?;
        let wanted = days
            .iter()
            .flat_map(|day| day.texts.iter().copied().zip(&day.rows).take(self.per_day.unwrap_or(usize::MAX)));
        let (texts, rows): (Vec<&str>, Vec<&Vec<u32>>) = wanted.unzip();
        let progress = context.progress(format!("Scoring headlines with {name}"));
        let outputs = classify_cached(&self.model, &texts, context.store(), context.jobs(), &progress)?;

        let mut answers = Answers::new(self.of, table.num_rows());
        for (rows, output) in rows.into_iter().zip(outputs.chunks(classes.len())) {
            let mut probabilities = vec![0.0; self.of.classes().len()];
            classes.iter().zip(output).for_each(|(&class, share)| probabilities[class as usize] += share);
            rows.iter().for_each(|&row| answers.set(row, &probabilities));
        }
        context.count(Self::NAME, "kept unscored: no text, or past the day's limit", answers.unscored());
        context.note(Note::Assumption(format!(
            "The pretrained model {name} is assumed to have been known all along, though it may have learned from later text."
        )));
        Ok(answers.attach_to(table))
    }
}

/// Scores each row's text with a model trained on a second table of `text` and `label`.
///
/// Dated labels serve only periods that begin after they were known. No row is scored by a model that learned its own text.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassifyLike {
    /// What the labels answer.
    #[serde(default)]
    pub of: Question,
    /// How often to retrain on dated labels.
    #[serde(default)]
    pub every: Every,
    /// The encoder to fine-tune; by default the light student.
    pub student: Option<Pretrained>,
    /// How to fine-tune it.
    #[serde(default)]
    pub tuning: FineTuning,
    /// The seed of fine-tuning.
    #[serde(default)]
    pub seed: u64,
    /// What the labels mean, where their names do not say.
    #[serde(default)]
    pub names: Names,
}

impl Named for ClassifyLike {
    const NAME: &'static str = "classify_like";
    const DOC: &'static str = r#"
        # Text
        (labelled, of = "polarity", every = "month", student = (), tuning = #{}, seed = 0, names = #{})
        Scores each text with a model trained on the table `labelled`, of `text` and `label`. Dated labels serve only
        later periods, and no text is scored by a model that learned it. The options are those of `learn`.
        > news.select("text").classify_like(news.select(["text", "label"]))"#;
}

const LABEL: &str = "label";
/// A text that is in the training set is scored by a model trained without its share of the texts. Leaving out
/// just the texts that recur would make earlier scores depend on later headlines.
const SHARES: usize = 4;

fn share_of(text: &str) -> usize {
    usize::from(Key::of(text.as_bytes()).bytes()[0]) % SHARES
}

impl Operation for ClassifyLike {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        market_of(inputs[0])?;
        require_text(inputs[1], TEXT)
            .and_then(|()| column::type_of(inputs[1], LABEL))
            .map_err(|e| e.within("the labelled table"))?;
        self.tuning.check()?;
        self.of.answered(inputs[0], &self.names)
    }

    fn get_screened_columns(&self) -> Vec<(usize, String)> {
        vec![(1, LABEL.to_owned())]
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, market) = (&inputs[0], market_of(inputs[0].schema_ref())?);
        let labels = self.of.read_labels(&inputs[1], LABEL, &self.names, context)?;
        if labels.iter().all(Option::is_none) {
            return Err(Error::input(format!(
                "the labelled table has no label among {}",
                self.of.classes().join(", ")
            )));
        }
        let (lessons, periods) =
            (self.every.split(&inputs[1], TEXT, &market)?, self.every.split(table, TEXT, &market)?);
        let known_before = |period: &Period<'_>| {
            lessons.partition_point(|lesson| lesson.start.is_none() || lesson.start < period.start)
        };

        let recipe =
            Recipe { question: self.of, encoder: self.student.as_ref(), tuning: &self.tuning, seed: self.seed };
        // The last student learns everything.
        let mut students: Vec<Student<'_>> = (0..=SHARES).map(|_| Student::new(recipe)).collect();
        let (mut learned, mut taught, mut recurring) = (HashSet::default(), 0, 0);
        let mut answers = Answers::new(self.of, table.num_rows());
        for stretch in periods.chunk_by(|a, b| known_before(a) == known_before(b)) {
            let newly_known = &lessons[std::mem::replace(&mut taught, known_before(&stretch[0]))..taught];
            for (&text, rows) in newly_known.iter().flat_map(|lesson| lesson.texts.iter().zip(&lesson.rows)) {
                for label in rows.iter().filter_map(|&row| labels[row as usize]) {
                    let share = share_of(text);
                    students
                        .iter_mut()
                        .enumerate()
                        .filter(|(at, _)| *at != share)
                        .for_each(|(_, student)| student.teach(text, label));
                    learned.insert(text);
                }
            }
            let mut work: Vec<(Vec<&str>, Vec<&Vec<u32>>)> = vec![Default::default(); SHARES + 1];
            for (&text, rows) in stretch.iter().flat_map(|period| period.texts.iter().zip(&period.rows)) {
                let student = if learned.contains(text) { share_of(text) } else { SHARES };
                recurring += if student < SHARES { rows.len() } else { 0 };
                work[student].extend([(text, rows)]);
            }
            for (student, (texts, rows)) in students.iter_mut().zip(work) {
                let scores = student.score(&texts, context)?.unwrap_or_default();
                for (rows, probabilities) in rows.into_iter().zip(scores.chunks(self.of.classes().len())) {
                    rows.iter().for_each(|&row| answers.set(row, probabilities));
                }
            }
        }
        let stage = format!("{} ({})", Self::NAME, self.of.name());
        context.count(&stage, "kept, and scored without their own label: the text is in the labelled table", recurring);
        context.count(&stage, "kept unscored: no label was known before their period", answers.unscored());
        students[SHARES].retrain()?;
        Stage::keep(&periods, &answers, &students[SHARES], context)?;
        Ok(answers.attach_to(table))
    }

    fn costly(&self) -> bool {
        true
    }
}
