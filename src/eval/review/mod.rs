//! Puts sets of scores through a backtest or a factor test, beside the baselines, and gives each figure an interval.

mod prepared;
mod tables;

use std::sync::Arc;

use arrow::array::RecordBatch;

pub use self::prepared::PreparedTool;
use super::backtest::{self, Backtest, Strategy};
use super::factor::{self, FactorTest};
use super::universe::require_keys;
use super::{Counts, Daily, DailyPair, Figure, Scores, Universe, judge};
use crate::error::{Error, Result};
use crate::screening::Screening;
use crate::table::column::{self, Type};
use crate::table::expr::Statistic;
use crate::table::{Evaluator, Note, Plan, Value};

/// The column of scores, unless an option names another.
pub const SCORE: &str = "score";
/// The name of the band of random portfolios.
pub const RANDOM: &str = "random";

/// A way to judge scores.
#[derive(Clone, Debug)]
pub enum Tool {
    /// By trading on them.
    Backtest(Strategy, Backtest),
    /// By how they order the returns that follow.
    FactorTest(FactorTest),
}

/// What came of one set of scores.
pub struct Trace {
    /// Its days.
    pub daily: Daily,
    /// Its other tables, by name.
    pub tables: Vec<(&'static str, RecordBatch)>,
    /// What was left out or unusual.
    pub counts: Counts,
}

/// One arm: a set of scores for each seed, over one universe.
pub struct Entry {
    /// Its level of each of the review's factors.
    pub levels: Vec<Value>,
    /// What came of each seed.
    pub seeds: Vec<(u64, Trace)>,
    /// The trivial portfolios on its universe and days.
    pub baselines: Vec<(&'static str, Daily)>,
    /// Random portfolios made from the first seed's scores.
    pub random: Vec<Daily>,
}

/// What a tool found for each arm.
pub struct Review {
    /// What was judged.
    pub title: String,
    /// How.
    pub tool: Tool,
    /// The names of what tells arms apart.
    pub factors: Vec<String>,
    /// The arms.
    pub entries: Vec<Entry>,
    /// The chance that an interval misses.
    pub alpha: f64,
    /// The notes of the tables that went in.
    pub notes: Vec<Arc<Note>>,
    /// What a table's scores may owe to look-ahead. A script's run fills this in.
    pub screening: Screening,
}

/// A figure with its interval, whose ends are NaN if it has none.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The mean over the seeds, or the median of random portfolios.
    pub value: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Tool {
    /// What scripts call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Backtest(..) => "backtest",
            Self::FactorTest(_) => "factor_test",
        }
    }

    /// Its `score` option.
    pub fn score(&self) -> Option<&str> {
        let (Self::Backtest(_, Backtest { score, .. }) | Self::FactorTest(FactorTest { score, .. })) = self;
        score.as_deref()
    }

    /// Whether its figures are the same whatever outcome the scores were trained to predict.
    pub fn has_own_outcomes(&self) -> bool {
        matches!(self, Self::Backtest(..))
    }

    /// The same for scores that predict returns over `horizon` days, which becomes a factor test's main horizon unless
    /// it was given others.
    #[must_use]
    pub fn with_target_horizon(mut self, horizon: std::num::NonZeroUsize) -> Self {
        if let Self::FactorTest(options) = &mut self {
            options.default_to_horizon(horizon);
        }
        self
    }

    /// The same without the band of random portfolios.
    #[must_use]
    pub fn without_random_portfolios(mut self) -> Self {
        if let Self::Backtest(_, options) = &mut self {
            options.random = 0;
        }
        self
    }

    /// How many later days share some of a day's return in its main figures.
    pub fn get_overlap(&self) -> usize {
        if let Self::FactorTest(options) = self { options.get_horizons()[0].get() - 1 } else { 0 }
    }

    /// Its figures.
    pub fn figures(&self) -> &'static [Figure] {
        match self {
            Self::Backtest(..) => backtest::FIGURES,
            Self::FactorTest(_) => factor::FIGURES,
        }
    }

    /// The names of the portfolios that its figures can be compared with.
    pub fn baseline_names(&self) -> Vec<&'static str> {
        match self {
            Self::Backtest(..) => backtest::BASELINES.map(|(name, _)| name).into(),
            Self::FactorTest(_) => Vec::new(),
        }
    }

    /// Fails if an option is out of range, or `prices` and the table of `scores`, if there is one, lack a column.
    pub fn check(&self, prices: &Plan, scores: Option<&Plan>) -> Result<()> {
        Universe::check(prices)?;
        match self {
            Self::Backtest(_, options) => options.check(),
            Self::FactorTest(options) => {
                options.check()?;
                options.neutralise.iter().try_for_each(|name| {
                    let schema = scores.filter(|table| column::has(table.schema(), name)).unwrap_or(prices).schema();
                    match column::type_of(schema, name)? {
                        Type::Text | Type::Flag => Ok(()),
                        _ => column::require(schema, name, Type::Number),
                    }
                })
            }
        }
    }

    /// Fails as [`Tool::check`] does, or if `scores` lacks its keys or its scores.
    pub fn check_scores(&self, scores: &Plan, prices: &Plan) -> Result<()> {
        require_keys(scores.schema())?;
        self.check(prices, Some(scores))?;
        let column = self.reads_scores().then(|| column::type_of(scores.schema(), self.score().unwrap_or(SCORE)));
        column.transpose().map(drop).map_err(|error| error.within("the scores"))
    }

    /// Judges one table of scores over the universe `prices`.
    ///
    /// Fails as [`Tool::check`] and [`Scores::read`] do, and on target weights that add up to more than 1.
    pub fn review(self, scores: &Plan, prices: &Plan, evaluator: &Evaluator) -> Result<Review> {
        self.check_scores(scores, prices)?;
        let (name, computed) = (self.score().unwrap_or(SCORE), evaluator.evaluate(scores)?);
        let (mut notes, mut table) = (computed.notes, computed.table);
        let title = if self.reads_scores() {
            // A factor's warm-up is no part of its record.
            let values = column::numbers(&table, name).map_err(|error| error.within("the scores"))?;
            let all = values.len();
            let rows = (0..).zip(values).filter(|(_, value)| !value.is_nan()).map(|(row, _)| row);
            table = column::take_rows(&table, &rows.collect::<Vec<u32>>())?;
            if let rows @ 1.. = all - table.num_rows() {
                let reason = "left out: missing or infinite".to_owned();
                notes.push(Arc::new(Note::Count { table: "scores".to_owned(), reason, rows }));
            }
            if table.num_rows() == 0 {
                return Err(Error::input(format!("column `{name}` has no scores")));
            }
            name
        } else {
            "universe"
        };
        // Days on which the universe has nothing to hold are no part of the record either.
        let (scored, listed) = (Scores::span(&table)?, Scores::span(&evaluator.evaluate(prices)?.table));
        let shared = listed.ok().map(|listed| *scored.start().max(listed.start())..=*scored.end().min(listed.end()));
        let universe = Universe::new(prices, evaluator, shared.filter(|dates| !dates.is_empty()).unwrap_or(scored))?;
        let entries = vec![self.entry(Vec::new(), &universe, &[(0, table)], name)?];
        let more: Vec<_> = evaluator.evaluate(prices)?.notes.into_iter().filter(|note| !notes.contains(note)).collect();
        notes.extend(more);
        Ok(Review {
            title: title.to_owned(),
            tool: self,
            factors: Vec::new(),
            entries,
            alpha: 0.05,
            notes,
            screening: Screening::default(),
        })
    }

    /// Judges the column `name` of each seed's table. Fails as [`Tool::review`] does.
    pub fn entry(
        &self,
        levels: Vec<Value>,
        universe: &Universe,
        seeds: &[(u64, RecordBatch)],
        name: &str,
    ) -> Result<Entry> {
        let mut entry = Entry { levels, seeds: Vec::new(), baselines: Vec::new(), random: Vec::new() };
        let read = |table| {
            crate::cancel::check()?;
            if self.reads_scores() { Scores::read(universe, table, name) } else { Ok(Scores::none(universe)) }
        };
        match self {
            Self::Backtest(strategy, options) => {
                entry.baselines = options.baselines(universe)?;
                let benchmark = entry.baselines[0].1.get("benchmark");
                for (seed, table) in seeds {
                    let scores = read(table)?;
                    entry.seeds.push((*seed, options.run(strategy, universe, &scores, benchmark)?));
                    if entry.seeds.len() == 1 {
                        entry.random = options.random_portfolios(strategy, universe, &scores, benchmark)?;
                    }
                }
            }
            Self::FactorTest(options) => {
                let forward = options.forward(universe)?;
                for (seed, table) in seeds {
                    entry.seeds.push((*seed, options.run(universe, &forward, table, read(table)?)?));
                }
            }
        }
        Ok(entry)
    }

    /// Whether it reads a column of scores.
    pub fn reads_scores(&self) -> bool {
        !matches!(self, Self::Backtest(strategy, _) if !strategy.reads_scores())
    }
}

impl Entry {
    /// Each seed's days, held against zero.
    pub fn alone(&self) -> Vec<DailyPair<'_>> {
        self.seeds
            .iter()
            .map(|(seed, trace)| DailyPair { seed: *seed, stream: "", level: &trace.daily, reference: None })
            .collect()
    }
}

impl Reading {
    /// A figure over `runs`, with an interval over their dates and seeds that misses with the chance `alpha`.
    pub fn of(figure: &Figure, runs: &[DailyPair<'_>], alpha: f64) -> Self {
        if figure.has_interval() {
            return Self::judged(figure.estimate(runs), alpha);
        }
        Self { value: Statistic::Mean.of(runs.iter().map(|run| figure.of(run.level))), low: f64::NAN, high: f64::NAN }
    }

    fn judged(estimate: super::Estimate, alpha: f64) -> Self {
        let judgement = &judge(&[estimate], alpha)[0];
        Self { value: judgement.level_value, low: judgement.low, high: judgement.high }
    }

    /// The median of `values`, and the band that holds the middle nine tenths of them.
    pub fn band(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
        values.sort_unstable_by(f64::total_cmp);
        let [low, value, high] = [0.05, 0.5, 0.95].map(|share| {
            let at = share * (values.len() as f64 - 1.0);
            let ends = values.get(at.floor() as usize).zip(values.get(at.ceil() as usize));
            ends.map_or(f64::NAN, |(below, above)| below + at.fract() * (above - below))
        });
        Self { value, low, high }
    }
}

impl Review {
    /// The figures of an entry, then those of each of its baselines by name.
    pub fn readings(&self, entry: &Entry) -> Vec<(Option<&'static str>, Vec<Reading>)> {
        let figures = self.tool.figures().iter();
        let over =
            |runs: &[DailyPair<'_>]| figures.clone().map(|figure| Reading::of(figure, runs, self.alpha)).collect();
        let mut readings = vec![(None, over(&entry.alone()))];
        if !entry.random.is_empty() {
            let band = |figure: &Figure| Reading::band(entry.random.iter().map(|daily| figure.of(daily)));
            readings.push((Some(RANDOM), figures.clone().map(band).collect()));
        }
        for (name, level) in &entry.baselines {
            readings.push((Some(*name), over(&[DailyPair { seed: 0, stream: "", level, reference: None }])));
        }
        readings
    }

    /// Whether the data was made up.
    pub fn is_simulated(&self) -> bool {
        self.notes.iter().any(|note| **note == Note::Simulated)
    }
}
