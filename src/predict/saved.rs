//! What a run leaves for forecasts besides its models, and how a model is read back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::recipe::{Recipe, Role};
use crate::error::{Error, Result};
use crate::eval::{Strategy, Tool};
use crate::market::bars_behind;
use crate::registry::Named;
use crate::report::Output;
use crate::samples::FittedSteps;
use crate::sentiment::Stage;
use crate::store::Key;
use crate::study::{Arm, MODEL_FORMAT, Results};
use crate::table::column::{self, Day};
use crate::table::ops::Filter;
use crate::table::{DATE, Evaluator, Plan, SYMBOL};

const INDEX: &str = "models/index.json";
const INDEX_FORMAT: u32 = 1;
const RUN_AGAIN: &str = "run the script again, which takes its trials from the store";

/// What a study's folder says of its models. That of an earlier release has none.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    format: u32,
    pub title: String,
    /// Whether it was trained on made-up data.
    pub simulated: bool,
    /// The backtest's strategy.
    pub strategy: Option<Strategy>,
    /// Its option `score`.
    pub score: Option<String>,
    /// The last day that each trial trained or validated on.
    pub seen_until: BTreeMap<String, Day>,
    /// The date and close of each stock's last bar in the run's prices.
    #[serde(default)]
    pub closes: BTreeMap<String, (Day, f64)>,
    /// The stocks that a trial was tested on, if a filter on `symbol` chose them.
    #[serde(default)]
    pub filtered: BTreeMap<String, Vec<String>>,
    /// The hash of each file.
    files: BTreeMap<String, Key>,
}

fn model_file(trial: &str) -> String {
    format!("models/{trial}.safetensors")
}

fn stage_file(id: Key) -> String {
    format!("models/{id:.16}.sentiment")
}

/// Adds the sentiment models and the index to the models of a study, which lie under `folder` in `out`.
pub(crate) fn save(results: &Results, arms: &[Arm], evaluator: &Evaluator, out: &Output, folder: &str) -> Result<()> {
    let backtest = results.study.tools.iter().find(|tool| matches!(tool, Tool::Backtest(..)));
    let mut index = Index {
        format: INDEX_FORMAT,
        title: results.study.title.clone(),
        simulated: results.is_simulated(),
        strategy: backtest.and_then(|tool| if let Tool::Backtest(rule, _) = tool { Some(rule.clone()) } else { None }),
        score: backtest.and_then(Tool::score).map(str::to_owned),
        ..Index::default()
    };
    let (mut files, mut rows) = (std::collections::BTreeSet::new(), &results.rows[..]);
    for samples in arms.iter().map(|arm| arm.fit.samples()) {
        let own = rows.split_off(..samples.split().folds() * results.study.seeds).unwrap_or_default();
        let mut steps =
            std::iter::successors(Some(samples.table()), |plan| plan.inputs().first()).filter_map(Plan::operation);
        let filters_symbols =
            steps.any(|step| step.name == Filter::NAME && step.options.to_string().contains("\"symbol\""));
        for (row, trained) in own.iter().filter_map(|row| Some((row, row.done()?))) {
            index.seen_until.extend(trained.record.periods.iter().nth_back(1).map(|part| (row.name(), part.until)));
            files.insert(model_file(&row.name()));
            if filters_symbols {
                let symbols: std::collections::BTreeSet<&str> =
                    trained.forecasts.symbols.iter().map(|symbol| &**symbol).collect();
                index.filtered.insert(row.name(), symbols.into_iter().map(String::from).collect());
            }
        }
        let tables = std::iter::once(samples.table()).chain(samples.news_tables().map(|(_, news)| news));
        for table in tables.filter(|_| own.iter().any(|row| row.done().is_some())) {
            let (recipe, plans) = (Recipe::parse(&table.to_json())?, table.nodes());
            for (at, step) in recipe.steps().filter(|(_, step)| step.role == Role::Stage) {
                out.save_once(&format!("{folder}{}", stage_file(step.id)), || evaluator.kept(plans[at]))?;
                files.insert(stage_file(step.id));
            }
        }
    }
    if let Some(bars) = arms.first().and_then(|arm| bars_behind(arm.fit.samples().table())) {
        let bars = evaluator.evaluate(bars)?.table;
        let (symbols, dates, closes) =
            (column::texts(&bars, SYMBOL)?, column::dates(&bars, DATE)?, column::numbers(&bars, "close")?);
        let last =
            (0..closes.len()).filter(|&row| row + 1 == closes.len() || symbols.value(row) != symbols.value(row + 1));
        index.closes = last.map(|row| (symbols.value(row).to_owned(), (Day(dates.value(row)), closes[row]))).collect();
    }
    let hashes = out.saved();
    index
        .files
        .extend(files.into_iter().filter_map(|name| hashes.get(&format!("{folder}{name}")).map(|of| (name, of.0))));
    out.save(&format!("{folder}{INDEX}"), Ok(serde_json::json!(index).to_string().into_bytes())).map(drop)
}

/// A study's output folder.
pub(super) struct Folder {
    pub path: PathBuf,
    pub index: Index,
}

/// A trial's model.
pub(super) struct SavedModel {
    pub weights: Vec<u8>,
    pub table: Recipe,
    /// By the name of the input that reads it.
    pub news: BTreeMap<String, Recipe>,
    pub samples: Value,
    pub model: Value,
    pub fitted: FittedSteps,
}

#[derive(Deserialize)]
struct Metadata {
    plan: Value,
    #[serde(default)]
    news: BTreeMap<String, Value>,
    samples: Value,
    model: Value,
    fitted: FittedSteps,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("the file is damaged: {cause}")).hint(format!("copy it afresh, or {RUN_AGAIN}"))
}

/// Fails if `json` is damaged, or states a newer format than `newest`.
fn read_json<T: serde::de::DeserializeOwned>(json: &[u8], newest: u32) -> Result<T> {
    let value: Value = serde_json::from_slice(json).map_err(damaged)?;
    match value["format"].as_u64() {
        Some(format) if format > u64::from(newest) => {
            Err(Error::input(format!("it has format {format}, and this release reads up to {newest}"))
                .hint("upgrade ablate"))
        }
        _ => serde_json::from_value(value).map_err(damaged),
    }
}

impl Folder {
    /// Fails if the index is there but cannot be read.
    pub fn open(path: &Path) -> Result<Self> {
        let file = path.join(INDEX);
        let index = match std::fs::read(&file) {
            Ok(json) => read_json(&json, INDEX_FORMAT).map_err(|error| error.within(file.display()))?,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Index::default(),
            Err(cause) => return Err(Error::unreadable(&file, cause)),
        };
        Ok(Self { path: path.to_owned(), index })
    }

    /// Whether an earlier release wrote it.
    pub fn lacks_index(&self) -> bool {
        self.index.format == 0
    }

    /// Parses a file, and checks that it is still the one which the run wrote.
    fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let path = self.path.join(name);
        let bytes = std::fs::read(&path).map_err(|cause| Error::unreadable(&path, cause).hint(RUN_AGAIN))?;
        let is_intact = self.index.files.get(name).is_none_or(|&hash| hash == Key::of(&bytes));
        let checked = |parsed| if is_intact { Ok(parsed) } else { Err(damaged("it has changed since the run")) };
        parse(bytes).and_then(checked).map_err(|error| error.within(path.display()))
    }

    /// Fails if the file is missing, damaged or of a newer format.
    pub fn model(&self, trial: &str) -> Result<SavedModel> {
        self.read(&model_file(trial), |weights| {
            let (_, header) = SafeTensors::read_metadata(&weights).map_err(damaged)?;
            let json = header.metadata().as_ref().and_then(|entries| entries.get("ablate"));
            let json = json.ok_or_else(|| damaged("it has no description"))?;
            let Metadata { plan, news, samples, model, fitted } = read_json(json.as_bytes(), MODEL_FORMAT)?;
            let news = news.into_iter().map(|(name, plan)| Ok((name, Recipe::parse(&plan)?))).collect::<Result<_>>()?;
            Ok(SavedModel { weights, table: Recipe::parse(&plan)?, news, samples, model, fitted })
        })
    }

    /// The sentiment models that `models` need, by the id of their step. Fails if one is missing or damaged.
    pub fn stages<'a>(&self, models: impl Iterator<Item = &'a SavedModel>) -> Result<BTreeMap<Key, Arc<Stage>>> {
        let mut stages = BTreeMap::new();
        for (_, step) in models.flat_map(SavedModel::recipes).flat_map(Recipe::steps) {
            if step.role != Role::Stage || stages.contains_key(&step.id) {
                continue;
            }
            if self.lacks_index() {
                let cause = "the model reads learned sentiment, which the release that wrote this folder did not save";
                return Err(Error::input(cause).hint(RUN_AGAIN));
            }
            stages.insert(step.id, Arc::new(self.read(&stage_file(step.id), |bytes| Stage::from_bytes(&bytes))?));
        }
        Ok(stages)
    }
}

impl SavedModel {
    /// That of the samples' table, then those of news.
    pub fn recipes(&self) -> impl Iterator<Item = &Recipe> {
        std::iter::once(&self.table).chain(self.news.values())
    }
}
