//! Which of a study's trials forecast. Of results.csv it reads the validation figure, and no test figure.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::saved::{Folder, SavedModel};
use crate::error::{Error, Result};
use crate::eval::{Kind, Metric};
use crate::registry::Named;
use crate::samples::Target;
use crate::sentiment::Placebo;

/// A trial that forecasts.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Its id, as results.csv has it.
    pub trial: String,
    /// Its levels, as in `scenario=ETI, lookback=20`.
    pub arm: String,
    /// Its fold, from 0.
    pub fold: usize,
    /// Its seed.
    pub seed: u64,
    /// The study's metric on its validation part; NaN if that is undefined.
    pub validation: f64,
}

/// The trials that forecast, each with its model.
pub(super) struct Chosen {
    pub trials: Vec<(Choice, SavedModel)>,
    /// The name of the study's metric.
    pub metric: String,
    /// Why these, as a sentence.
    pub reason: String,
}

/// The metric's name, and each trial that has a model.
fn read_results(folder: &Folder) -> Result<(String, Vec<Choice>)> {
    let path = folder.path.join("results.csv");
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::unreadable(&path, cause).hint("give the output folder of a run, such as out/SCRIPT")
    };
    let records = csv::Reader::from_path(&path)
        .and_then(|mut reader| Ok((reader.headers()?.clone(), reader.into_records().collect::<Result<Vec<_>, _>>()?)));
    let (header, records) = records.map_err(|cause| unreadable(&cause))?;
    let read = || {
        let place = |name: &str| header.iter().position(|column| column == name);
        let (trial, factors, seed) = (place("trial")?, place("baseline")? + 1, place("seed")?);
        let (fold, status, figure) = (place("fold")?, place("status")?, place("cause")?.checked_sub(1)?);
        let choice = |row: &csv::StringRecord| {
            let levels: Vec<String> = (factors..seed).map(|at| format!("{}={}", &header[at], &row[at])).collect();
            Some(Choice {
                trial: Some(row[trial].to_owned()).filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()))?,
                arm: levels.join(", "),
                fold: row[fold].parse().ok()?,
                seed: row[seed].parse().ok()?,
                validation: row[figure].parse().unwrap_or(f64::NAN),
            })
        };
        let trials = records.iter().filter(|row| !row[trial].is_empty() && &row[status] == "ok").map(choice);
        Some((header[figure].strip_prefix("validation_")?.to_owned(), trials.collect::<Option<_>>()?))
    };
    read().ok_or_else(|| unreadable(&"it is not as a run writes it"))
}

/// The trial whose id starts with `wanted`, or else the best on validation for each set of symbols that arms cover.
pub(super) fn choose(folder: &Folder, wanted: Option<&str>) -> Result<Chosen> {
    let (metric, trials) = read_results(folder)?;
    if trials.is_empty() {
        return Err(Error::input("no trial of this study was trained").hint("results.csv has the causes"));
    }
    let (choices, reason) = match wanted {
        Some(wanted) => (vec![by_id(trials, wanted)?], "The trial was asked for.".to_owned()),
        None => best(folder, trials, &metric)?,
    };
    let with_model = |choice: Choice| folder.model(&choice.trial).map(|model| (choice, model));
    Ok(Chosen { trials: choices.into_iter().map(with_model).collect::<Result<_>>()?, metric, reason })
}

fn by_id(mut trials: Vec<Choice>, wanted: &str) -> Result<Choice> {
    trials.retain(|choice| choice.trial.starts_with(wanted));
    match &trials[..] {
        [] => Err(Error::input(format!("this study has no model of a trial `{wanted:.70}`"))
            .hint("take the id of a row of results.csv whose status is ok; a later study's are in study-N")),
        [first, rest @ ..] if rest.iter().all(|other| other.trial == first.trial) => Ok(first.clone()),
        _ => Err(Error::input(format!("several trials start with `{wanted}`")).hint("give more of the id")),
    }
}

fn best(folder: &Folder, trials: Vec<Choice>, name: &str) -> Result<(Vec<Choice>, String)> {
    let metric =
        [Kind::Prices, Kind::Returns, Kind::Classes].into_iter().find_map(|kind| Metric::named(name, kind).ok());
    let metric = metric.ok_or_else(|| Error::input(format!("unknown metric `{name}`")).hint("upgrade ablate"))?;
    let loss = |seeds: &[Choice]| {
        let mean = seeds.iter().map(|choice| choice.validation).sum::<f64>() / seeds.len() as f64;
        // `min` takes NaN for infinity, so an undefined figure never wins.
        (if metric.lower_is_better() { mean } else { -mean }).min(f64::INFINITY)
    };
    // Figures on other stocks or other dates cannot be compared. An arm's folds are in order, so its last comes first.
    let mut rivals: BTreeMap<Option<Vec<String>>, Vec<&[Choice]>> = BTreeMap::new();
    let mut first_target = None;
    let by_hand = |reason: &str| Err(Error::input(reason).hint("name one with --trial ID, from results.csv"));
    for arm in trials.chunk_by(|a, b| a.arm == b.arm) {
        let model = folder.model(&arm[0].trial)?;
        if model.recipes().flat_map(|recipe| recipe.steps()).all(|(_, step)| step.name != Placebo::NAME) {
            let target =
                Target::deserialize(&model.samples["target"]).map_err(|cause| Error::input(cause.to_string()))?;
            if !first_target.get_or_insert_with(|| target.clone()).has_outcomes_of(&target) {
                return by_hand("the arms predict different things, so none is the best");
            }
            let symbols = folder.index.filtered.get(&arm[0].trial).cloned().or(model.table.symbols());
            rivals.entry(symbols).or_default().extend(arm.chunk_by(|a, b| a.fold == b.fold).next_back());
        }
    }
    let mut covered = std::collections::BTreeSet::new();
    let are_apart = |symbols: &'_ Option<Vec<String>>| {
        symbols.as_ref().is_some_and(|all| all.iter().all(|one| covered.insert(one.clone())))
    };
    if rivals.len() > 1 && !rivals.keys().all(are_apart) {
        return by_hand("the arms cover overlapping sets of stocks, so their figures cannot be compared");
    }
    let (mut choices, mut contested) = (Vec::new(), false);
    for arms in rivals.values_mut() {
        // Arms on calendar days and on trading days end a weekend apart.
        let age = |seeds: &[Choice]| {
            folder.index.seen_until.get(&seeds[0].trial).map_or(100 * seeds[0].fold as i32, |day| day.0)
        };
        let latest = arms.iter().map(|seeds| age(seeds)).max().unwrap_or_default();
        arms.retain(|seeds| latest - age(seeds) <= 4);
        let seeds = arms.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).expect("a group has an arm");
        if arms.len() > 1 && loss(seeds).is_infinite() {
            return by_hand(&format!("no arm has a validation {name}, so none is the best"));
        }
        contested |= arms.len() > 1;
        choices.extend(seeds.chunks(1).min_by(|a, b| loss(a).total_cmp(&loss(b))).map(|seed| seed[0].clone()));
    }
    if choices.is_empty() {
        return by_hand("every trained arm is a placebo");
    }
    let scope = if choices.len() > 1 { "For each stock or set of stocks" } else { "Of the study's trials" };
    let fold = if choices.iter().any(|choice| choice.fold > 0) { " in the latest fold" } else { "" };
    let rule = match () {
        () if choices.iter().all(|choice| choice.validation.is_nan()) => {
            format!("the first seed{fold}, since there is no validation {name}")
        }
        () if contested => format!("the arm with the best mean validation {name}{fold}, and its best seed by that"),
        () => format!("the seed with the best validation {name}{fold}"),
    };
    Ok((choices, format!("{scope}: {rule}. No test figure was used.")))
}
