//! One training run: a pure function of its plan, seed and fold.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::{self, Aftermath};
use super::polarity::{self, SameDay};
use super::reading::{self, Reading};
use crate::error::{Error, ErrorKind, Result};
use crate::eval::{self, Kind, Predictions, Values};
use crate::models::ensemble::Ensemble;
use crate::models::{Fitted, History, Model};
use crate::random::Random;
use crate::samples::{FittedSteps, FittedTarget, Fold, Labels, Outcome, Period, Samples, Target};
use crate::store::{self, Key};
use crate::table::column::{self, from_dates, from_instants, from_numbers, from_texts};
use crate::table::series::pick;
use crate::table::{DATE, Evaluator, KNOWN_AT, Note, SYMBOL, files};

/// Raise this whenever the same plan gives another entry.
const REVISION: u32 = 4;
/// The version of the metadata in a saved model.
pub(crate) const MODEL_FORMAT: u32 = 1;

/// Samples and the model to train on them.
#[derive(Clone)]
pub struct Fit {
    samples: Samples,
    pub(super) target: Target,
    model: Arc<dyn Model>,
    /// Whether a trial on one symbol draws from a random stream of that symbol's own.
    has_symbol_streams: bool,
    id: Key,
}

impl Fit {
    /// Fails if the samples have no target, or the model does not fit their shapes.
    pub fn new(samples: Samples, model: Arc<dyn Model>) -> Result<Self> {
        Self::build(samples, model, true)
    }

    fn build(samples: Samples, model: Arc<dyn Model>, has_symbol_streams: bool) -> Result<Self> {
        let target = samples.target()?.clone();
        model.check(&samples.shapes(), target.task())?;
        let id = Key::of_json(&(REVISION, samples.describe(), model.describe(), has_symbol_streams));
        Ok(Self { samples, target, model, has_symbol_streams, id })
    }

    /// The same with one random stream for all symbols. Fails as [`Fit::new`] does.
    pub(crate) fn with_shared_stream(self) -> Result<Self> {
        Self::build(self.samples, self.model, false)
    }

    /// The same model on other `samples`. Fails as [`Fit::new`] does.
    pub fn with_samples(&self, samples: Samples) -> Result<Self> {
        Self::build(samples, self.model.clone(), self.has_symbol_streams)
    }

    /// The mean forecast of `size` trainings of its model. Fails as [`Ensemble::new`] does.
    pub fn to_ensemble(&self, size: usize) -> Result<Self> {
        self.with_model(Arc::new(Ensemble::new(self.model.clone(), size)?))
    }

    fn with_model(&self, model: Arc<dyn Model>) -> Result<Self> {
        Self::build(self.samples.clone(), model, self.has_symbol_streams)
    }

    /// The hash of its samples and its model.
    pub(crate) fn id(&self) -> Key {
        self.id
    }

    /// The samples.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// The model.
    pub fn model(&self) -> &dyn Model {
        &*self.model
    }

    /// The same with its training cut short. Fails as [`Fit::new`] does.
    pub(crate) fn shortened(&self) -> Result<Self> {
        self.model.shortened().map_or_else(|| Ok(self.clone()), |model| self.with_model(model))
    }

    pub(super) fn kind(&self) -> Kind {
        kind_of(&self.target)
    }

    pub(super) fn class_names(&self) -> Vec<String> {
        self.target.class_names()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub fit: &'a Fit,
    pub seed: u64,
    pub fold: usize,
}

/// What a finished trial leaves, besides its weights.
pub struct Trained {
    /// The facts of its training.
    pub record: Record,
    /// Its predictions for the validation part.
    pub validation: Predictions,
    /// Its predictions for the test samples that have an outcome.
    pub test: Predictions,
    /// Its predictions for all test samples. Where there is no outcome, the actual value stands at no change.
    pub forecasts: Predictions,
    /// When each of the forecasts was made.
    pub decided_at: Vec<i64>,
    /// When each test outcome was known.
    pub resolved_at: Vec<i64>,
}

impl Trained {
    /// The trivial forecasts of its test samples, by name.
    pub fn baselines(&self) -> Vec<(&'static str, Predictions)> {
        let mut baselines = eval::baselines(&self.test, &self.record.class_shares);
        baselines
            .extend(eval::past_volatility(&self.test, &self.record.calm).map(|guess| (eval::PAST_VOLATILITY, guess)));
        baselines
    }
}

/// The facts of one training run.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The symbol whose own random stream it drew from, if it has a single symbol.
    pub stream_symbol: Option<String>,
    /// The losses.
    pub history: History,
    /// The fitted steps.
    pub fitted: FittedSteps,
    /// The parts.
    pub periods: Vec<Period>,
    /// The rows that did not become samples, by reason.
    pub dropped: BTreeMap<String, usize>,
    /// The notes of the table.
    pub notes: Vec<Arc<Note>>,
    /// Each class's share of the training samples.
    pub class_shares: Vec<f64>,
    /// What the model made of each input of headlines in the test part.
    pub readings: Vec<Reading>,
    /// For three classes, whether each test sample's stock had been moving little.
    pub calm: Vec<bool>,
    /// For classes of reactions, how prices moved around the test events.
    pub aftermath: Vec<Aftermath>,
    /// For a classifier of headlines, its search and how it did on their own days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_day: Option<SameDay>,
}

impl Trial<'_> {
    pub fn id(&self) -> Key {
        Key::of_json(&(self.fit.id, self.get_effective_seed(), self.fold))
    }

    /// All seeds of a deterministic model share the trial of seed 0.
    fn get_effective_seed(&self) -> u64 {
        if self.fit.model.is_deterministic() { 0 } else { self.seed }
    }

    /// Trains, and gives the store entry: the record, the validation and test outputs, and the model.
    /// A divergence is an entry too, since it would happen again.
    pub fn run(&self, evaluator: &Evaluator, progress: &dyn Fn(f64)) -> Result<Vec<u8>> {
        let fold = self.fit.samples.fold(evaluator, self.fold)?;
        match evaluator.device.govern(|| self.train(fold, evaluator, progress)) {
            Err(error) if error.kind() == ErrorKind::Trial => {
                // An embedder's model may report being cut short as a failure, which must not be kept.
                crate::cancel::check()?;
                Ok(store::pack(&[json!(Err::<Record, _>(error.to_string())).to_string().as_bytes(), &[], &[], &[]]))
            }
            entry => entry,
        }
    }

    fn train(&self, mut fold: Fold, evaluator: &Evaluator, progress: &dyn Fn(f64)) -> Result<Vec<u8>> {
        let seed = self.get_effective_seed();
        // Independent streams make each symbol's trials a replicate of the seed noise.
        let has_own_stream = self.fit.has_symbol_streams && fold.symbols.first() == fold.symbols.last();
        let stream_symbol = fold.symbols.first().filter(|_| has_own_stream).map(ToString::to_string);
        let random = Random::new(seed).fork(format_args!("fold {}", self.fold));
        let random = stream_symbol.iter().fold(random, |random, symbol| random.fork(symbol));
        let (model, history) = self.fit.model.fit(&fold.examples, &random, progress)?;
        let [validation, test] =
            [&fold.examples.validation, &fold.forecast].map(|samples| outputs(&fold, &*model, samples));
        let same_day = polarity::of(&self.fit.samples, evaluator, &fold, &*model)?;
        let readings = reading::of(&fold, &*model)?;
        let news: BTreeMap<_, _> = self.fit.samples.news_tables().map(|(name, plan)| (name, plan.to_json())).collect();
        let description = json!({
            "format": MODEL_FORMAT,
            "trial": self.id(),
            "seed": seed,
            "fold": self.fold,
            "plan": self.fit.samples.table().to_json(),
            "news": news,
            "samples": self.fit.samples.describe(),
            "model": self.fit.model.describe(),
            "fitted": fold.fitted,
        });
        let weights = model.save(&BTreeMap::from([("ablate".to_owned(), description.to_string())]))?;
        let class_shares = class_shares(&fold.examples.labels, &fold.examples.train);
        let (names, paths) = (self.fit.class_names(), self.fit.samples.paths(evaluator, &fold)?);
        let aftermath = match paths.is_empty() || names.is_empty() {
            true => Vec::new(),
            false => context::aftermath(&paths, &model.predict(&fold.examples.inputs, &fold.test)?, &names),
        };
        let (calm, absent) = (context::calm(&fold), context::absent_classes(&fold, self.fold, &names));
        fold.notes.extend(absent.into_iter().map(Arc::new));
        let Fold { fitted, periods, dropped, notes, .. } = fold;
        let record = json!(Ok::<_, String>(Record {
            stream_symbol,
            history,
            fitted,
            periods,
            dropped,
            notes,
            class_shares,
            readings,
            calm,
            aftermath,
            same_day
        }))
        .to_string();
        Ok(store::pack(&[record.as_bytes(), &validation?, &test?, &weights]))
    }

    /// Reads an entry: the trial's results, or why it failed.
    pub fn read(&self, entry: &[u8]) -> Option<Result<Trained, String>> {
        let [record, validation, test, _] = store::unpack(entry)?;
        let record = match serde_json::from_slice::<Result<Record, String>>(record).ok()? {
            Ok(record) => record,
            Err(cause) => return Some(Err(cause)),
        };
        let (validation, forecasts) = (files::from_ipc(validation)?, files::from_ipc(test)?);
        let test = filter_record_batch(&forecasts, &is_not_null(forecasts.column_by_name(KNOWN_AT)?).ok()?).ok()?;
        Some(Ok(Trained {
            validation: self.predictions(&validation, &record.fitted.target).ok()?,
            test: self.predictions(&test, &record.fitted.target).ok()?,
            forecasts: self.predictions(&forecasts, &record.fitted.target).ok()?,
            decided_at: column::instants(&forecasts, "decided_at").ok()?,
            resolved_at: column::known_at(&test).ok()?,
            record,
        }))
    }

    fn predictions(&self, table: &RecordBatch, fitted: &FittedTarget) -> Result<Predictions> {
        let (start, end) = (column::numbers(table, "start")?, column::numbers(table, "end")?);
        let outputs =
            table.columns()[KEY_COLUMNS..].iter().map(|array| column::to_numbers(array)).collect::<Result<Vec<_>>>()?;
        let values = values(&self.fit.target, fitted, [start, end], &outputs);
        let mut shared: foldhash::HashMap<&str, Arc<str>> = Default::default();
        let symbols = column::texts(table, SYMBOL)?
            .iter()
            .flatten()
            .map(|name| shared.entry(name).or_insert_with(|| name.into()).clone());
        Ok(Predictions { symbols: symbols.collect(), dates: column::dates(table, DATE)?.values().to_vec(), values })
    }
}

fn kind_of(target: &Target) -> Kind {
    match target.is_price() {
        true => Kind::Prices,
        false if target.class_names().is_empty() => Kind::Returns,
        false => Kind::Classes,
    }
}

/// What a model's `outputs`, a column for each, stand for, beside the returns from the prices `start` to `end`.
pub(crate) fn values(
    target: &Target,
    fitted: &FittedTarget,
    [start, end]: [Vec<f64>; 2],
    outputs: &[Vec<f64>],
) -> Values {
    let outcomes = start.iter().zip(&end).map(|(&start, &end)| Outcome { start, end, ..Outcome::default() });
    let changes = || start.iter().zip(&outputs[0]).map(|(&start, &output)| fitted.change(output, start));
    match kind_of(target) {
        Kind::Prices => {
            let predicted = changes().zip(&start).map(|(change, start)| start * (1.0 + change)).collect();
            Values::Prices { predicted, last: start, actual: end }
        }
        Kind::Returns => Values::Returns {
            actual: outcomes.map(|outcome| outcome.change()).collect(),
            predicted: changes().collect(),
        },
        Kind::Classes => Values::Classes {
            names: target.class_names(),
            actual: outcomes.map(|outcome| fitted.class(&outcome)).collect(),
            probabilities: (0..start.len()).flat_map(|row| outputs.iter().map(move |class| class[row])).collect(),
        },
    }
}

/// The safetensors file within an entry.
pub(super) fn weights(entry: &[u8]) -> Option<&[u8]> {
    store::unpack::<4>(entry).map(|parts| parts[3])
}

/// How many columns of [`outputs`] come before the model's.
const KEY_COLUMNS: usize = 6;

/// The samples' keys and outcomes, and what the model says of them.
fn outputs(fold: &Fold, model: &dyn Fitted, samples: &[u32]) -> Result<Vec<u8>> {
    let outputs = if samples.is_empty() { Vec::new() } else { model.predict(&fold.examples.inputs, samples)? };
    if outputs.iter().any(|output| !output.is_finite()) {
        return Err(Error::trial("training diverged: some predictions are not finite").hint("lower the learning rate"));
    }
    let outcomes = pick(&fold.outcomes, samples);
    let keys: [(&str, ArrayRef); KEY_COLUMNS] = [
        (SYMBOL, from_texts(samples.iter().map(|&sample| &fold.symbols[sample as usize]))),
        (DATE, from_dates(pick(&fold.dates, samples))),
        ("decided_at", from_instants(pick(&fold.decided_at, samples))),
        (KNOWN_AT, from_instants(outcomes.iter().map(|outcome| outcome.known_at))),
        ("start", from_numbers(outcomes.iter().map(|outcome| outcome.start).collect())),
        ("end", from_numbers(outcomes.iter().map(|outcome| outcome.end).collect())),
    ];
    let width = outputs.len().checked_div(samples.len()).unwrap_or(1);
    let output =
        |at: usize| from_numbers(outputs.iter().skip(at).step_by(width).map(|&value| f64::from(value)).collect());
    let columns = keys
        .into_iter()
        .map(|(name, array)| (name.to_owned(), array))
        .chain((0..width).map(|at| (format!("output_{at}"), output(at))));
    files::to_ipc(&RecordBatch::try_from_iter(columns)?)
}

fn class_shares(labels: &Labels, train: &[u32]) -> Vec<f64> {
    let Labels::Classes { ids, count } = labels else { return Vec::new() };
    let ids = pick(ids, train);
    (0..*count as u32).map(|class| ids.iter().filter(|&&id| id == class).count() as f64 / ids.len() as f64).collect()
}
