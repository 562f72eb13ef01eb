//! Comparisons by a figure of a backtest or a factor test, on the samples that both arms have.

use std::borrow::Cow;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use super::Comparison;
use super::portfolios::{Folds, Portfolio, Portfolios, build_score_table};
use crate::error::Result;
use crate::eval::{Daily, DailyPair, Estimate, Figure, PreparedTool, Review, Scores, Universe};
use crate::table::{DATE, SYMBOL, Value, series};

/// The runs of one comparison, paired by seed and by the levels of the other factors.
pub(super) struct PortfolioPairs<'a> {
    review: &'a Review,
    figure: Figure,
    groups: Vec<Group<'a>>,
}

/// The pairs of one arm, which are all judged over its universe.
struct Group<'a> {
    tool: PreparedTool,
    runs: Vec<Run<'a>>,
}

struct Run<'a> {
    seed: u64,
    stream: &'a str,
    folds: &'a Folds<'a>,
    /// Which of the level's forecasts the reference has too; `None` if both have the same ones.
    common_rows: Option<BooleanArray>,
    level: Cow<'a, Daily>,
    /// `None` stands for zero.
    reference: Option<Cow<'a, Daily>>,
}

impl<'a> PortfolioPairs<'a> {
    /// Pairs the arms of `comparison` that have `scope_level` of its factor `within`, if it names one.
    /// `is_against_baseline` says that its reference is no level.
    pub fn new(
        (portfolios, review): (&'a Portfolios<'a>, &'a Review),
        figure: Figure,
        comparison: &Comparison,
        scope_level: Option<&Value>,
        is_against_baseline: bool,
    ) -> Result<Self> {
        let mut pairs = Self { review, figure, groups: Vec::new() };
        let Some(factor) = portfolios.get_factor_index(&comparison.factor) else { return Ok(pairs) };
        let scope = comparison.within.as_ref().and_then(|name| portfolios.get_factor_index(name)).zip(scope_level);
        let is_in_scope = |arm: &&Portfolio| scope.is_none_or(|(index, level)| arm.levels[index] == *level);
        for level in portfolios.arms.iter().filter(is_in_scope).filter(|arm| arm.levels[factor] == comparison.level) {
            let mut levels = level.levels.clone();
            levels[factor] = comparison.reference.clone();
            let reference = portfolios.arms.iter().find(|arm| arm.levels == levels);
            if reference.is_some() || is_against_baseline {
                let group = pairs.pair_arms(portfolios, level, reference, &comparison.reference.to_string())?;
                pairs.groups.extend(group);
            }
        }
        Ok(pairs)
    }

    fn pair_arms(
        &self,
        portfolios: &Portfolios<'_>,
        level: &'a Portfolio<'a>,
        reference: Option<&'a Portfolio<'a>>,
        baseline_name: &str,
    ) -> Result<Option<Group<'a>>> {
        let is_deterministic = level.is_deterministic && reference.is_none_or(|arm| arm.is_deterministic);
        let (mut prepared, mut runs) = (None::<PreparedTool>, Vec::new());
        for (&seed, folds) in level.seeds.iter().take(if is_deterministic { 1 } else { usize::MAX }) {
            let other_folds = reference.map(|arm| arm.seeds.get(&seed));
            if let Some(None) = other_folds {
                continue;
            }
            let mut scores = build_score_table(folds, &self.review.tool, None)?;
            let (mut common_rows, mut other_scores) = (None, None);
            if let Some(other_folds) = other_folds.flatten().filter(|other| !has_same_samples(folds, other)) {
                let other = build_score_table(other_folds, &self.review.tool, None)?;
                let [own_rows, other_rows] = find_common_rows([&scores, &other])?;
                scores = filter_record_batch(&scores, &own_rows)?;
                (common_rows, other_scores) = (Some(own_rows), Some(filter_record_batch(&other, &other_rows)?));
            }
            if scores.num_rows() == 0 {
                continue;
            }
            let tool = match &mut prepared {
                Some(tool) => tool,
                empty => {
                    let universe = Universe::new(level.table, portfolios.evaluator, Scores::span(&scores)?)?;
                    empty.insert(self.review.tool.prepare(universe)?)
                }
            };
            let (level_daily, reference_daily) = match (other_scores, reference) {
                (Some(other), _) => {
                    (Some(Cow::Owned(tool.compute_daily(&scores)?)), Some(Cow::Owned(tool.compute_daily(&other)?)))
                }
                (None, Some(arm)) => (self.find_daily(level, seed), self.find_daily(arm, seed)),
                (None, None) => {
                    (self.find_daily(level, seed), tool.get_baseline(baseline_name).cloned().map(Cow::Owned))
                }
            };
            let get_stream = |folds: &'a Folds<'a>| folds.values().next()?.record.stream_symbol.as_deref();
            let stream =
                get_stream(folds).filter(|_| other_folds.flatten().is_none_or(|other| get_stream(other).is_some()));
            let stream = stream.unwrap_or_default();
            runs.extend(level_daily.map(|level| Run {
                seed,
                stream,
                folds,
                common_rows,
                level,
                reference: reference_daily,
            }));
        }
        Ok(prepared.map(|tool| Group { tool, runs }))
    }

    fn find_daily(&self, arm: &Portfolio<'_>, seed: u64) -> Option<Cow<'a, Daily>> {
        let entry = self.review.entries.iter().find(|entry| entry.levels == arm.levels)?;
        entry.seeds.iter().find(|(own, _)| *own == seed).map(|(_, trace)| Cow::Borrowed(&trace.daily))
    }

    /// The difference in the figure; with `planted_strength`, after planting a signal in the level's forecasts.
    pub fn estimate(&self, planted_strength: Option<f64>) -> Result<Estimate> {
        let runs = || self.groups.iter().flat_map(|group| group.runs.iter().map(move |run| (&group.tool, run)));
        let compute_level = |(tool, run): (&PreparedTool, &Run<'_>)| {
            let mut scores = build_score_table(run.folds, &self.review.tool, planted_strength)?;
            if let Some(common_rows) = &run.common_rows {
                scores = filter_record_batch(&scores, common_rows)?;
            }
            tool.compute_daily(&scores)
        };
        let planted = runs().filter(|_| planted_strength.is_some()).map(compute_level).collect::<Result<Vec<_>>>()?;
        let pairs = runs().enumerate().map(|(index, (_, run))| DailyPair {
            seed: run.seed,
            stream: run.stream,
            level: planted.get(index).unwrap_or(&run.level),
            reference: run.reference.as_deref(),
        });
        Ok(self.figure.estimate(&pairs.collect::<Vec<_>>()))
    }
}

fn has_same_samples(left: &Folds<'_>, right: &Folds<'_>) -> bool {
    let mut forecasts = left.values().zip(right.values()).map(|(left, right)| (&left.forecasts, &right.forecasts));
    left.len() == right.len()
        && forecasts.all(|(left, right)| left.dates == right.dates && left.symbols == right.symbols)
}

/// For each table, whether the other has the symbol and date of each of its rows.
fn find_common_rows(tables: [&RecordBatch; 2]) -> Result<[BooleanArray; 2]> {
    let keys = series::encode_keys(tables, &[SYMBOL, DATE])?;
    Ok([0, 1].map(|index| {
        let other: foldhash::HashSet<_> = keys[1 - index].iter().collect();
        keys[index].iter().map(|key| Some(other.contains(&key))).collect()
    }))
}
