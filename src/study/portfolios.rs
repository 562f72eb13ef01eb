//! Backtests and factor tests of a study's arms.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Arm, Comparison, Row, Status, Study, Trained};
use crate::error::{Error, Result};
use crate::eval::{self, FOLD, Figure, Kind, Metric, PlantedSignal, Review, SCORE, Scores, Tool, Universe, Values};
use crate::table::column::{from_dates, from_instants, from_numbers, from_texts};
use crate::table::{DATE, Evaluator, KNOWN_AT, Note, Plan, SYMBOL, Value};

pub(super) const UP_MINUS_DOWN: &str = "up_minus_down";

impl Study {
    /// Has `tool` judge every arm. Fails if the study already has one of its kind.
    pub fn judge_by(&mut self, tool: Tool) -> Result<()> {
        if self.tools.iter().any(|other| other.name() == tool.name()) {
            return Err(Error::script(format!("a study can have one {}", tool.name()))
                .hint("for more, call it on the finished study's predictions, filtered to one arm and seed"));
        }
        self.tools.push(tool);
        Ok(())
    }

    pub(super) fn check_tools(&self, arms: &[Arm], kind: Kind) -> Result<()> {
        let choices = if kind == Kind::Classes { &["up", UP_MINUS_DOWN][..] } else { &["predicted"] };
        for tool in &self.tools {
            if let Some(score) = tool.score().filter(|score| !choices.contains(score)) {
                return Err(Error::unknown("score", score, choices).within(tool.name()));
            }
            arms.iter()
                .try_for_each(|arm| tool.check(arm.fit.samples().table(), None))
                .map_err(|e| e.within(tool.name()))?;
        }
        Ok(())
    }

    /// The figure that a comparison asks for, and the position of its tool. `usual` is the study's own metric.
    /// A metric of the predictions themselves is never taken from a tool.
    pub(super) fn figure(&self, comparison: &Comparison, kind: Kind, usual: &str) -> Option<(usize, Figure)> {
        let name =
            Some(comparison.metric.as_deref().unwrap_or(usual)).filter(|name| Metric::named(name, kind).is_err())?;
        let find = |tool: &Tool| tool.figures().iter().copied().find(|figure| figure.metric().name() == name);
        self.tools.iter().enumerate().find_map(|(at, tool)| Some((at, find(tool)?)))
    }

    /// The baselines that a comparison can name. Fails if its metric is unknown or cannot be compared.
    pub(super) fn baselines_for(&self, comparison: &Comparison, kind: Kind, usual: &str) -> Result<Vec<&'static str>> {
        let mut trivial = eval::baseline_names(kind).to_vec();
        trivial.extend((kind == Kind::Classes).then_some(eval::PAST_VOLATILITY));
        match self.figure(comparison, kind, usual) {
            Some((_, figure)) if !figure.has_interval() => {
                Err(Error::script(format!("`{}` has no interval, so it cannot be compared", figure.metric().name()))
                    .hint("it depends on the order or the number of days; try annual_return, sharpe or ic"))
            }
            Some((at, _)) => {
                Ok(Some(self.tools[at].baseline_names()).filter(|names| !names.is_empty()).unwrap_or(trivial))
            }
            None => {
                let name = comparison.metric.as_deref().unwrap_or(usual);
                eval::Metric::named(name, kind).map(|_| trivial).map_err(|error| {
                    let figures = self.tools.iter().flat_map(Tool::figures).filter(|figure| figure.has_interval());
                    let known = eval::Metric::all(kind).into_iter().chain(figures.map(Figure::metric));
                    if self.tools.is_empty() { error } else { Error::unknown("metric", name, known.map(|m| m.name())) }
                })
            }
        }
    }

    /// The positions of the factors that tell portfolios apart: a chosen level can differ from fold to fold.
    fn varied(&self) -> impl Iterator<Item = usize> {
        (0..self.factors.len()).filter(|&at| !self.factors[at].chosen)
    }
}

/// A study's arms as runs over all folds, and the tools that judge them.
pub(super) struct Portfolios<'a> {
    study: &'a Study,
    pub evaluator: &'a Evaluator,
    pub tools: Vec<Tool>,
    pub arms: Vec<Portfolio<'a>>,
}

/// An arm's trials that count.
pub(super) struct Portfolio<'a> {
    /// Its level of each factor that is not chosen.
    pub levels: Vec<Value>,
    pub table: &'a Plan,
    pub is_deterministic: bool,
    /// A seed with a failed fold is left out, since it would sit on stale holdings meanwhile.
    pub seeds: BTreeMap<u64, Folds<'a>>,
}

/// The trials of one arm and seed, by fold.
pub(super) type Folds<'a> = BTreeMap<usize, &'a Trained>;

impl<'a> Portfolios<'a> {
    pub fn new(study: &'a Study, arms: &'a [Arm], mut rows: &'a [Row], evaluator: &'a Evaluator) -> Self {
        let (mut indices, mut portfolios) = (BTreeMap::new(), Vec::<(BTreeSet<usize>, Portfolio<'a>)>::new());
        for arm in arms {
            let samples = arm.fit.samples();
            let own = rows.split_off(..samples.split().folds() * study.seeds).unwrap_or_default();
            let index = *indices.entry(own[0].levels_where(|at| !study.factors[at].chosen)).or_insert(portfolios.len());
            if index == portfolios.len() {
                let levels = study.varied().map(|at| arm.levels[at].clone()).collect();
                let portfolio =
                    Portfolio { levels, table: samples.table(), is_deterministic: true, seeds: BTreeMap::new() };
                portfolios.push((BTreeSet::new(), portfolio));
            }
            let (expected_folds, portfolio) = &mut portfolios[index];
            for row in own.iter().filter(|row| !matches!(row.status, Status::Skipped(_))) {
                expected_folds.insert(row.fold);
                portfolio.is_deterministic &= row.is_deterministic;
                if let Some(trained) = row.done() {
                    portfolio.seeds.entry(row.seed).or_default().insert(row.fold, trained);
                }
            }
        }
        let drop_incomplete_seeds = |(expected_folds, mut portfolio): (BTreeSet<usize>, Portfolio<'a>)| {
            portfolio.seeds.retain(|_, folds| folds.len() == expected_folds.len());
            portfolio
        };
        let overlap = arms.iter().map(|arm| arm.fit.target.overlap()).min().unwrap_or(0);
        let horizon = NonZeroUsize::MIN.saturating_add(overlap);
        let tools = study.tools.iter().map(|tool| tool.clone().with_target_horizon(horizon)).collect();
        Self { study, evaluator, tools, arms: portfolios.into_iter().map(drop_incomplete_seeds).collect() }
    }

    /// The index of `factor` in [`Portfolio::levels`].
    pub fn get_factor_index(&self, factor: &str) -> Option<usize> {
        self.study.varied().position(|index| self.study.factors[index].name == factor)
    }

    /// Puts each arm and seed through each tool.
    pub fn review(&self) -> Result<Vec<Arc<Review>>> {
        let Self { study, evaluator, .. } = *self;
        let trials = || self.arms.iter().flat_map(|arm| arm.seeds.values()).flat_map(Folds::values);
        let factors: Vec<String> = study.varied().map(|at| study.factors[at].name.clone()).collect();
        let mut reviews = Vec::new();
        for tool in &self.tools {
            let mut entries = Vec::new();
            // Neighbouring arms mostly share their universe.
            let mut last: Option<(_, Universe)> = None;
            for Portfolio { levels, table, seeds, .. } in &self.arms {
                let tables = seeds.iter().map(|(&seed, folds)| Ok((seed, build_score_table(folds, tool, None)?)));
                let tables = tables.collect::<Result<Vec<_>>>()?;
                let Some((_, first)) = tables.first() else { continue };
                let key = (table.id(), Scores::span(first)?);
                let universe = match last.take().filter(|(known, _)| *known == key) {
                    Some((_, universe)) => universe,
                    None => Universe::new(table, evaluator, key.1.clone())?,
                };
                entries.push(tool.entry(levels.clone(), &universe, &tables, SCORE).map_err(|e| e.within(tool.name()))?);
                last = Some((key, universe));
            }
            let notes = Note::distinct(trials().flat_map(|trained| &trained.record.notes).cloned());
            let (title, tool, factors) = (study.title.clone(), tool.clone(), factors.clone());
            reviews.push(Arc::new(Review {
                title,
                tool,
                factors,
                entries,
                alpha: study.alpha,
                notes,
                screening: Default::default(),
            }));
        }
        Ok(reviews)
    }
}

/// What a tool with the option `score` ranks predictions by.
pub(crate) fn scores_of(values: &Values, score: Option<&str>) -> Vec<f64> {
    match values {
        Values::Prices { last, predicted, .. } => {
            predicted.iter().zip(last).map(|(next, last)| next / last - 1.0).collect()
        }
        Values::Returns { predicted, .. } => predicted.clone(),
        Values::Classes { names, probabilities, .. } => {
            let against = f64::from(score == Some(UP_MINUS_DOWN));
            probabilities.chunks(names.len()).map(|row| row[names.len() - 1] - against * row[0]).collect()
        }
    }
}

/// Every forecast of the folds, with or without an outcome: a portfolio cannot know which will have one.
///
/// With `planted_strength`, the forecasts hold a [`PlantedSignal`] of that strength.
pub(super) fn build_score_table(folds: &Folds<'_>, tool: &Tool, planted_strength: Option<f64>) -> Result<RecordBatch> {
    let get_scores = |trained: &&Trained| match planted_strength {
        Some(strength) => {
            scores_of(&PlantedSignal::new(&trained.forecasts, tool.get_overlap()).plant(strength).values, tool.score())
        }
        None => scores_of(&trained.forecasts.values, tool.score()),
    };
    let numbers = folds.iter().flat_map(|(&fold, trained)| vec![fold as f64; trained.decided_at.len()]);
    Ok(RecordBatch::try_from_iter([
        (SYMBOL, from_texts(folds.values().flat_map(|trained| &trained.forecasts.symbols))),
        (DATE, from_dates(folds.values().flat_map(|trained| &trained.forecasts.dates).copied().collect::<Vec<_>>())),
        (SCORE, from_numbers(folds.values().flat_map(get_scores).collect())),
        (FOLD, from_numbers(numbers.collect())),
        (KNOWN_AT, from_instants(folds.values().flat_map(|trained| &trained.decided_at).copied())),
    ])?)
}
