//! Runs a study and gathers what came of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::trial::{self, Trained, Trial};
use super::{Arm, Study, Verdict, compare, degenerate, portfolios, workers};
use crate::error::{Error, Result};
use crate::eval::{self, Kind, Metric, Review};
use crate::samples::Target;
use crate::screening::Screening;
use crate::store::{Key, Store};
use crate::table::{Evaluator, Note, Value};

/// What came of a study.
pub struct Results {
    /// Its design.
    pub study: Study,
    /// What its trials predict.
    pub kind: Kind,
    /// The metric of choices, and of comparisons that name none.
    pub metric: Metric,
    /// A row for each arm, fold and seed, in that order.
    pub rows: Vec<Row>,
    /// The answers to its comparisons.
    pub verdicts: Vec<Verdict>,
    /// What its backtest and its factor test found.
    pub reviews: Vec<Arc<Review>>,
    /// The folds and inputs that some trials went without, as sentences.
    pub warnings: Vec<String>,
    /// What its results may owe to look-ahead. A script's run fills this in.
    pub screening: Screening,
    /// How many trials this run trained; the store had the others.
    pub trained: usize,
    /// Why the store took no more trials, if it refused one.
    pub store_error: Option<Error>,
    store: Store,
    unstored: HashMap<Key, Vec<u8>>,
}

/// One arm, fold and seed.
pub struct Row {
    /// The trial's id. Arms with the same plan share it.
    pub id: Key,
    /// A level for each factor.
    pub levels: Vec<Value>,
    /// The fold, from 0.
    pub fold: usize,
    /// The seed.
    pub seed: u64,
    /// What it predicts.
    pub target: Target,
    /// Whether its model is the same for every seed.
    pub is_deterministic: bool,
    /// How it ended.
    pub status: Status,
}

/// How a trial ended.
pub enum Status {
    /// It counts.
    Done {
        /// Its predictions and record.
        trained: Arc<Trained>,
        /// Its test figures, in the order of [`Metric::all`].
        metrics: Vec<f64>,
        /// The figures of each baseline on the same samples.
        baselines: Vec<(&'static str, Vec<f64>)>,
    },
    /// Another level of a chosen factor did better on validation, so its test figures are never looked at.
    NotChosen(Arc<Trained>),
    /// It could not be trained, for this cause.
    Failed(String),
    /// Its fold of the default split lacks rows or news, for this cause, and the study goes without that fold.
    Skipped(String),
}

impl Row {
    /// The trial's id as files show it.
    pub fn name(&self) -> String {
        format!("{:.16}", self.id)
    }

    /// Its predictions and record, if it counts.
    pub fn done(&self) -> Option<&Trained> {
        match &self.status {
            Status::Done { trained, .. } => Some(trained),
            _ => None,
        }
    }

    /// Its predictions and record, chosen or not.
    pub fn trained(&self) -> Option<&Trained> {
        match &self.status {
            Status::Done { trained, .. } | Status::NotChosen(trained) => Some(trained),
            Status::Failed(_) | Status::Skipped(_) => None,
        }
    }

    /// Its levels of the factors that `keep` accepts by position, as a key.
    pub fn levels_where(&self, keep: impl Fn(usize) -> bool) -> Vec<String> {
        self.levels.iter().enumerate().filter(|(at, _)| keep(*at)).map(|(_, level)| level.to_string()).collect()
    }
}

impl Study {
    /// Trains what the store lacks and judges the comparisons.
    ///
    /// A trial that fails is a row of the results. Fails on an error in the design or the data.
    pub fn run(&self, arms: &[Arm], evaluator: &Evaluator) -> Result<Results> {
        let (kind, metric) = self.check(arms)?;
        let of_arms = arms.iter().flat_map(|arm| self.trials(arm).map(move |trial| (trial, &arm.levels)));
        let (trials, levels): (Vec<_>, Vec<_>) = of_arms.unzip();
        let harvest = workers::run(&self.title, &trials, evaluator)?;
        let row = |(&(id, trial), levels): (&(Key, Trial<'_>), &Vec<Value>)| {
            let status = match harvest.finished[&id].clone() {
                Ok(trained) => Status::NotChosen(trained),
                Err(cause) if trial.is_skipped(evaluator) => Status::Skipped(cause),
                Err(cause) => Status::Failed(cause),
            };
            Row {
                id,
                levels: levels.clone(),
                fold: trial.fold,
                seed: trial.seed,
                target: trial.fit.target.clone(),
                is_deterministic: trial.fit.model().is_deterministic(),
                status,
            }
        };
        let mut rows: Vec<Row> = trials.iter().zip(levels).map(row).collect();
        for position in self.choose(&rows, metric)? {
            crate::cancel::check()?;
            if let Status::NotChosen(trained) = &rows[position].status {
                rows[position].status = score(trained.clone(), kind, self.costs);
            }
        }
        let warnings = degenerate::check_rows(self, &rows)?;
        let portfolios = portfolios::Portfolios::new(self, arms, &rows, evaluator);
        let reviews = portfolios.review()?;
        let verdicts = compare::judge(self, &rows, (&portfolios, &reviews), kind, metric)?;
        let workers::Harvest { trained, unstored, stopped: store_error, .. } = harvest;
        Ok(Results {
            study: self.clone(),
            kind,
            metric,
            rows,
            verdicts,
            reviews,
            warnings,
            screening: Screening::default(),
            trained,
            store_error,
            store: evaluator.store.clone(),
            unstored,
        })
    }

    /// The rows that count: for each arm and fold, those of the chosen levels with the best mean validation figure.
    fn choose(&self, rows: &[Row], metric: Metric) -> Result<Vec<usize>> {
        if self.factors.iter().all(|factor| !factor.chosen) {
            return Ok((0..rows.len()).collect());
        }
        let mut best: BTreeMap<_, (f64, std::ops::Range<usize>)> = BTreeMap::new();
        for (number, candidate) in rows.chunks(self.seeds).enumerate() {
            let figures: Vec<f64> =
                candidate.iter().filter_map(Row::trained).map(|trained| metric.of(&trained.validation)).collect();
            let mean = figures.iter().sum::<f64>() / figures.len() as f64;
            let loss = match mean {
                _ if figures.is_empty() => f64::INFINITY,
                _ if mean.is_nan() => {
                    return Err(Error::script(format!(
                        "`{}` is undefined on the validation part, so nothing can be chosen by it",
                        metric.name()
                    ))
                    .hint("a correlation across stocks needs several; name another, as in .metric(\"rmse\")"));
                }
                _ if metric.lower_is_better() => mean,
                _ => -mean,
            };
            let key = (candidate[0].levels_where(|at| !self.factors[at].chosen), candidate[0].fold);
            if best.get(&key).is_none_or(|(least, _)| loss < *least) {
                best.insert(key, (loss, number * self.seeds..(number + 1) * self.seeds));
            }
        }
        Ok(best.into_values().flat_map(|(_, rows)| rows).collect())
    }
}

fn score(trained: Arc<Trained>, kind: Kind, costs: Option<eval::Costs>) -> Status {
    let figures = |predictions: &eval::Predictions| {
        Metric::all(kind).iter().map(|metric| metric.with_costs(costs).of(predictions)).collect()
    };
    let baselines = trained.baselines();
    let baselines = baselines.iter().map(|(name, predictions)| (*name, figures(predictions))).collect();
    Status::Done { metrics: figures(&trained.test), baselines, trained }
}

impl Results {
    /// The trials that could not be trained, each with its cause.
    pub fn failures(&self) -> impl Iterator<Item = (&Row, &str)> {
        self.rows
            .iter()
            .filter_map(|row| if let Status::Failed(cause) = &row.status { Some((row, cause.as_str())) } else { None })
    }

    /// Whether every trial was trained and stored.
    pub fn is_complete(&self) -> bool {
        self.store_error.is_none() && self.failures().next().is_none()
    }

    /// Every distinct note of the trials' tables.
    pub fn notes(&self) -> Vec<&Note> {
        let mut notes: Vec<&Note> = Vec::new();
        for note in self.rows.iter().filter_map(Row::trained).flat_map(|trained| &trained.record.notes) {
            if !notes.contains(&&**note) {
                notes.push(note);
            }
        }
        notes
    }

    /// Whether the data was made up.
    pub fn is_simulated(&self) -> bool {
        self.notes().contains(&&Note::Simulated)
    }

    /// A trial's model as a safetensors file whose metadata holds its plan and fitted steps.
    /// Fails if the store no longer has it.
    pub fn model(&self, id: Key) -> Result<Vec<u8>> {
        let entry = match self.unstored.get(&id) {
            Some(entry) => Some(entry.clone()),
            None => self.store.get(workers::SHELF, id)?,
        };
        let weights = entry.as_deref().and_then(trial::weights).map(<[u8]>::to_vec);
        weights.ok_or_else(|| Error::input(format!("the store has lost trial {id:.16}")).hint("run the study again"))
    }
}
