//! A stage that learns, as a run left it: the scores that it gave, and its last student for headlines that came since.
//!
//! That student alone would not do. It has learned the labels of earlier periods, and would be surer of their headlines
//! than any student was whose scores a model trained on.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::classes::{Answers, Names};
use super::periods::Period;
use super::student::Student;
use super::{Every, Question};
use crate::error::{Error, Result};
use crate::market::market_of;
use crate::models::encoder::Encoder;
use crate::models::ngrams::LightClassifier;
use crate::models::scoring::classify_made;
use crate::registry::Named;
use crate::store::{Key, pack, unpack};
use crate::table::column::Day;
use crate::table::{Context, Operation};
use crate::text::{TEXT, require_text};

const FORMAT: &[u8] = b"ablate stage 1";

/// What a stage keeps of one run.
#[derive(Default)]
pub struct Stage {
    /// The hash of the bytes that it was read from.
    id: Option<Key>,
    /// The first day of the last period that it scored.
    since: Option<Day>,
    /// Each period's texts by [`key`], in order, and their probabilities.
    keys: Vec<u64>,
    probabilities: Vec<f32>,
    light: Option<LightClassifier>,
    /// Empty unless the student is a fine-tuned encoder, which is read only if a text needs it.
    encoder: Vec<u8>,
}

fn key(period: &Period<'_>, text: &str) -> u64 {
    let start = period.start.map_or(i32::MIN, |day| day.0);
    let hash = blake3::Hasher::new().update(&start.to_le_bytes()).update(text.as_bytes()).finalize();
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

impl Stage {
    /// Has `context` keep the `answers` to the texts of `periods`, and the model that `student` last trained.
    pub(super) fn keep(
        periods: &[Period<'_>],
        answers: &Answers,
        student: &Student<'_>,
        context: &Context<'_>,
    ) -> Result<()> {
        let texts = periods.iter().flat_map(|period| {
            period.texts.iter().zip(&period.rows).map(move |(text, rows)| (key(period, text), rows[0]))
        });
        let mut texts: Vec<(u64, u32)> = texts.collect();
        texts.sort_unstable();
        let keys: Vec<u8> = texts.iter().flat_map(|(key, _)| key.to_le_bytes()).collect();
        let scores: Vec<u8> =
            texts.iter().flat_map(|&(_, row)| answers.of(row)).flat_map(|p| p.to_le_bytes()).collect();
        let since = serde_json::json!(periods.last().and_then(|period| period.start)).to_string();
        let [light, encoder] = student.to_bytes(context)?;
        context.keep(&pack(&[FORMAT, since.as_bytes(), &keys, &scores, &light, &encoder]))
    }

    /// Reads what a stage kept. Fails if that is damaged or of another version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::input("the saved sentiment model is damaged, or from another version");
        let Some([FORMAT, since, keys, scores, light, encoder]) = unpack(bytes) else { return Err(damaged()) };
        Ok(Self {
            id: Some(Key::of(bytes)),
            since: serde_json::from_slice(since).map_err(|_| damaged())?,
            keys: keys.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect(),
            probabilities: scores.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            light: (!light.is_empty()).then(|| LightClassifier::from_bytes(light)).transpose()?,
            encoder: encoder.to_vec(),
        })
    }

    /// The student's probabilities, row-major; none if it never learned anything.
    fn score(&self, texts: &[&str], context: &Context<'_>) -> Result<Vec<f32>> {
        match (&self.light, self.id) {
            (Some(light), _) => Ok(light.probabilities(texts)),
            (None, Some(id)) if !self.encoder.is_empty() => {
                let (read, progress) = (|| Encoder::from_bytes(&self.encoder), "Scoring headlines".to_owned());
                classify_made(id, &read, texts, context.store(), context.jobs(), &context.progress(progress))
            }
            _ => Ok(Vec::new()),
        }
    }
}

/// Stands in for [`Learn`](super::Learn) or [`ClassifyLike`](super::ClassifyLike). It reads no labels and learns nothing.
#[derive(Serialize, Deserialize)]
pub struct Frozen {
    of: Question,
    every: Every,
    #[serde(default)]
    id: Option<Key>,
    #[serde(skip)]
    stage: Arc<Stage>,
}

impl Frozen {
    /// For the operation with these `options` that kept `stage`. Fails if they do not belong together.
    pub fn new(options: &serde_json::Value, stage: Arc<Stage>) -> Result<Self> {
        let fits = |frozen: &Self| {
            let classes = frozen.of.classes().len();
            stage.probabilities.len() == stage.keys.len() * classes
                && stage.light.as_ref().is_none_or(|light| light.classes() == classes)
        };
        let frozen = Self::deserialize(options).ok().filter(fits);
        let frozen = frozen.ok_or_else(|| Error::input("the saved sentiment model belongs to another stage"))?;
        Ok(Self { id: stage.id, stage, ..frozen })
    }
}

impl Named for Frozen {
    const NAME: &'static str = "saved sentiment";
}

impl Operation for Frozen {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        market_of(inputs[0])?;
        self.of.answered(inputs[0], &Names::new())
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, stage, classes) = (&inputs[0], &self.stage, self.of.classes().len());
        let periods = self.every.split(table, TEXT, &market_of(table.schema_ref())?)?;
        let (mut answers, mut backdated) = (Answers::new(self.of, table.num_rows()), 0);
        let mut new: (Vec<&str>, Vec<&Vec<u32>>) = Default::default();
        for period in &periods {
            for (&text, rows) in period.texts.iter().zip(&period.rows) {
                if let Ok(at) = stage.keys.binary_search(&key(period, text)) {
                    rows.iter().for_each(|&row| answers.set(row, &stage.probabilities[at * classes..][..classes]));
                } else {
                    backdated += if period.start < stage.since { rows.len() } else { 0 };
                    new.extend([(text, rows)]);
                }
            }
        }
        for (rows, probabilities) in new.1.into_iter().zip(stage.score(&new.0, context)?.chunks_exact(classes)) {
            rows.iter().for_each(|&row| answers.set(row, probabilities));
        }
        let reason = "kept: the run did not have them, and its last student, trained on later labels, scored them";
        context.count(&format!("headlines ({})", self.of.name()), reason, backdated);
        Ok(answers.attach_to(table))
    }
}
