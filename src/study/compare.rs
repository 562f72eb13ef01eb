//! Pairs the trials of two arms, and tests whether their metric and their information differ.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::portfolio_pairs::PortfolioPairs;
use super::portfolios::Portfolios;
use super::{Comparison, Row, Status, Study};
use crate::error::Result;
use crate::eval::{self, Estimate, Judgement, Kind, Metric, Pair, Predictions, Review, Sensitivity};
use crate::table::Value;

/// The answer to a comparison, overall or at one level of another factor.
pub struct Verdict {
    /// The factor.
    pub factor: String,
    /// The level in question.
    pub level: Value,
    /// The level or baseline that it is held against.
    pub reference: Value,
    /// Empty, or such as `symbol=BBCA`.
    pub within: String,
    /// The metric.
    pub metric: Metric,
    /// Whether it is corrected with the exploratory comparisons, and not with the primary ones.
    pub is_exploratory: bool,
    /// Whether no model of its trials depends on the seed.
    pub is_deterministic: bool,
    /// The difference in the metric, its interval and what it means.
    pub judgement: Judgement,
    /// The same for the information that the forecasts carry about the outcome.
    pub information: Judgement,
    /// What difference in the metric it could have found.
    pub sensitivity: Sensitivity,
}

impl Verdict {
    /// The verdict in words.
    pub fn label(&self) -> &'static str {
        self.judgement.verdict.label()
    }

    /// Such as "ETI", or "lookback 5".
    pub fn describe_level(&self) -> String {
        match &self.level {
            Value::Text(level) => level.clone(),
            level => format!("{} {level}", self.factor),
        }
    }

    /// Such as "ETI vs UNI, symbol=BBCA".
    pub fn describe(&self) -> String {
        let within = if self.within.is_empty() { String::new() } else { format!(", {}", self.within) };
        format!("{} vs {}{within}", self.describe_level(), self.reference)
    }

    /// `primary` or `exploratory`.
    pub fn get_family_name(&self) -> &'static str {
        if self.is_exploratory { "exploratory" } else { "primary" }
    }

    /// Why the metric, or else the information, is not tested.
    pub fn get_reason(&self) -> Option<&str> {
        self.judgement.reason.as_deref().or(self.information.reason.as_deref())
    }
}

/// One row of comparisons.csv before the correction for its family.
struct Hypothesis<'a> {
    comparison: &'a Comparison,
    within: String,
    metric: Metric,
    trials: TrialPairs<'a>,
    portfolios: Option<PortfolioPairs<'a>>,
    estimate: Estimate,
}

impl Hypothesis<'_> {
    fn has_arms_of(&self, comparison: &Comparison, within: &str) -> bool {
        let Comparison { factor, level, reference, .. } = self.comparison;
        (factor, level, reference, self.within.as_str())
            == (&comparison.factor, &comparison.level, &comparison.reference, within)
    }

    fn compute_sensitivity(&self, alpha: f64) -> Result<Sensitivity> {
        let Self { estimate, trials, metric, .. } = self;
        match &self.portfolios {
            // A signal does not lower turnover or volatility.
            Some(_) if metric.lower_is_better() => Ok(estimate.compute_observed_sensitivity(alpha)),
            Some(pairs) => estimate.compute_sensitivity(alpha, |strength| pairs.estimate(Some(strength))),
            None => eval::compute_metric_sensitivity(estimate, &trials.to_pairs(), *metric, trials.overlap, alpha),
        }
    }
}

/// Judges the primary comparisons as one family and the exploratory ones as another, leaving out those with a level
/// that does not run.
pub(super) fn judge<'a>(
    study: &'a Study,
    rows: &'a [Row],
    (portfolios, reviews): (&'a Portfolios<'a>, &'a [Arc<Review>]),
    kind: Kind,
    default_metric: Metric,
) -> Result<Vec<Verdict>> {
    let mut hypotheses: Vec<Hypothesis> = Vec::new();
    for comparison in &study.comparisons {
        let figure = study.figure(comparison, kind, default_metric.name());
        let metric = match (figure, &comparison.metric) {
            (Some((_, figure)), _) => figure.metric(),
            (None, Some(name)) => Metric::named(name, kind)?.with_costs(study.costs),
            (None, None) => default_metric,
        };
        for (within, scope_level, rows) in split_scopes(study, comparison, rows)? {
            crate::cancel::check()?;
            if hypotheses.iter().any(|earlier| earlier.has_arms_of(comparison, &within) && earlier.metric == metric) {
                continue;
            }
            let Some(trials) = TrialPairs::new(study, comparison, &rows)? else { continue };
            let pair_portfolios = |(tool, figure): (usize, _)| {
                let reviewed = (portfolios, &*reviews[tool]);
                PortfolioPairs::new(reviewed, figure, comparison, scope_level, trials.is_against_baseline)
            };
            let portfolios = figure.map(pair_portfolios).transpose()?;
            let estimate = match (&trials.obstacle, &portfolios) {
                (Some(reason), _) => Estimate::from_reason(reason),
                (None, Some(pairs)) => pairs.estimate(None)?,
                (None, None) => eval::estimate(&trials.to_pairs(), metric, trials.overlap),
            };
            hypotheses.push(Hypothesis { comparison, within, metric, trials, portfolios, estimate });
        }
    }
    let mut verdicts = BTreeMap::new();
    for is_exploratory in [false, true] {
        let members = hypotheses.iter().enumerate().filter(|(_, own)| own.comparison.is_exploratory == is_exploratory);
        let (indices, family): (Vec<usize>, Vec<&Hypothesis>) = members.unzip();
        verdicts.extend(indices.into_iter().zip(judge_family(&family, study.alpha)?));
    }
    Ok(verdicts.into_values().collect())
}

type Scope<'a> = (String, Option<&'a Value>, Vec<&'a Row>);

/// All `rows`, or those of each level of the factor `within`.
fn split_scopes<'a>(study: &'a Study, comparison: &Comparison, rows: &'a [Row]) -> Result<Vec<Scope<'a>>> {
    let Some(name) = &comparison.within else { return Ok(vec![(String::new(), None, rows.iter().collect())]) };
    let factor = study.position(name)?;
    let select_rows = |level: &Value| rows.iter().filter(|row| row.levels[factor] == *level).collect();
    Ok(study.factors[factor]
        .levels
        .iter()
        .map(|level| (format!("{name}={level}"), Some(level), select_rows(level)))
        .collect())
}

fn judge_family(family: &[&Hypothesis], alpha: f64) -> Result<Vec<Verdict>> {
    let estimates: Vec<Estimate> = family.iter().map(|hypothesis| hypothesis.estimate.clone()).collect();
    let strictest_alpha = alpha / estimates.iter().filter(|estimate| estimate.is_testable()).count().max(1) as f64;
    // Information does not depend on the metric, so two arms are tested once.
    let mut distinct: Vec<&Hypothesis> = Vec::new();
    let mut indices = Vec::new();
    for &own in family {
        let earlier = distinct.iter().position(|other| other.has_arms_of(own.comparison, &own.within));
        indices.push(earlier.unwrap_or(distinct.len()));
        distinct.extend(earlier.is_none().then_some(own));
    }
    let information: Vec<Estimate> = distinct.iter().map(|own| own.trials.estimate_information()).collect();
    let information = eval::judge(&information, alpha);

    let build_verdict = |((hypothesis, judgement), index): ((&&Hypothesis, Judgement), usize)| {
        let Comparison { factor, level, reference, is_exploratory, .. } = hypothesis.comparison.clone();
        Ok(Verdict {
            factor,
            level,
            reference,
            within: hypothesis.within.clone(),
            metric: hypothesis.metric,
            is_exploratory,
            is_deterministic: hypothesis.trials.is_deterministic,
            judgement,
            information: information[index].clone(),
            sensitivity: hypothesis.compute_sensitivity(strictest_alpha)?,
        })
    };
    family.iter().zip(eval::judge(&estimates, alpha)).zip(indices).map(build_verdict).collect()
}

/// The test predictions of a comparison's arms, paired by seed, fold and the levels of the other factors.
struct TrialPairs<'a> {
    pairs: Vec<TrialPair<'a>>,
    overlap: usize,
    is_against_baseline: bool,
    is_deterministic: bool,
    has_same_outcomes: bool,
    /// Why nothing can be tested.
    obstacle: Option<String>,
}

struct TrialPair<'a> {
    seed: u64,
    stream: String,
    level: &'a Predictions,
    reference: Cow<'a, Predictions>,
    class_shares: &'a [f64],
}

impl<'a> TrialPairs<'a> {
    /// `None` if one of the levels has no trial among `rows`.
    fn new(study: &Study, comparison: &Comparison, rows: &[&'a Row]) -> Result<Option<Self>> {
        let index = study.position(&comparison.factor)?;
        let is_against_baseline = !study.factors[index].has_level(&comparison.reference);
        let [levels, references] = [&comparison.level, &comparison.reference]
            .map(|level| rows.iter().copied().filter(|row| row.levels[index] == *level).collect::<Vec<_>>());
        if levels.is_empty() || references.is_empty() && !is_against_baseline {
            return Ok(None);
        }
        let is_deterministic = levels.iter().chain(&references).all(|row| row.is_deterministic);
        let get_key =
            |row: &Row| (row.levels_where(|other| other != index && !study.factors[other].chosen), row.fold, row.seed);
        let by_key: BTreeMap<_, _> =
            references.iter().filter_map(|row| Some((get_key(row), (row, row.done()?)))).collect();
        let (mut pairs, mut has_same_outcomes) = (Vec::new(), true);
        for row in levels.iter().filter(|row| row.seed == 0 || !is_deterministic) {
            let Some(level) = row.done() else { continue };
            let mut stream_symbol = level.record.stream_symbol.as_deref();
            let reference = if is_against_baseline {
                let mut baselines = level.baselines().into_iter();
                // The baselines of a backtest have no forecast, so its information is held against the first one.
                let first = baselines.next();
                let named = baselines.find(|(name, _)| comparison.reference == Value::from(*name));
                named.or(first).map(|(_, predictions)| Cow::Owned(predictions))
            } else {
                by_key.get(&get_key(row)).map(|(other_row, other)| {
                    has_same_outcomes &= other_row.target.has_outcomes_of(&row.target);
                    stream_symbol = stream_symbol.filter(|_| other.record.stream_symbol.is_some());
                    Cow::Borrowed(&other.test)
                })
            };
            pairs.extend(reference.map(|reference| TrialPair {
                seed: row.seed,
                stream: format!("{}/{}", stream_symbol.unwrap_or_default(), row.fold),
                level: &level.test,
                reference,
                class_shares: &level.record.class_shares,
            }));
        }
        let sole_class = pairs.first().and_then(|first| first.level.get_sole_class());
        let obstacle = match sole_class.filter(|_| pairs.iter().all(|pair| pair.level.get_sole_class() == sole_class)) {
            Some(class) => Some(format!("all test samples are of class {class}")),
            None if pairs.is_empty() => {
                let mut causes = levels.iter().chain(&references).filter_map(|row| match &row.status {
                    Status::Failed(cause) => Some(format!("; a trial of {} failed: {cause}", row.levels[index])),
                    _ => None,
                });
                Some(format!("the arms have no finished trials to pair{}", causes.next().unwrap_or_default()))
            }
            None => None,
        };
        let overlap = levels.iter().map(|row| row.target.overlap()).max().unwrap_or(0);
        Ok(Some(Self { pairs, overlap, is_against_baseline, is_deterministic, has_same_outcomes, obstacle }))
    }

    fn to_pairs(&self) -> Vec<Pair<'_>> {
        let pairs = self.pairs.iter();
        pairs
            .map(|pair| Pair { seed: pair.seed, stream: &pair.stream, level: pair.level, reference: &pair.reference })
            .collect()
    }

    fn estimate_information(&self) -> Estimate {
        match &self.obstacle {
            Some(reason) => Estimate::from_reason(reason),
            None if !self.has_same_outcomes => Estimate::from_reason("the arms predict different outcomes"),
            None => {
                let class_shares = self.pairs.iter().map(|pair| pair.class_shares);
                eval::estimate_information(
                    &self.to_pairs().into_iter().zip(class_shares).collect::<Vec<_>>(),
                    self.overlap,
                )
            }
        }
    }
}
