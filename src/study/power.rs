//! The power of a study: how often it finds signals of known strength that are planted in the input that it tests.

use std::collections::BTreeMap;

use super::{Arm, Comparison, Study, Verdict, workers};
use crate::error::{Error, Result};
use crate::eval::{self, Tool};
use crate::progress::Observer;
use crate::table::{Evaluator, Value};

const DEFAULT_STRENGTHS: [f64; 9] = [0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8];
const MAX_REPLICATES: usize = 10_000;
/// The share of studies in which a signal has to be found to count as detectable.
const TARGET_POWER: f64 = 0.8;

/// What to plant, and how often.
#[derive(Clone, Debug)]
pub struct PowerOptions {
    /// The signals' correlations with the outcome. If empty: 0, then from about 1 / √samples up to the first that is
    /// always found.
    pub strengths: Vec<f64>,
    /// How many studies to run at each strength; 20.
    pub replicates: usize,
}

impl Default for PowerOptions {
    fn default() -> Self {
        Self { strengths: Vec::new(), replicates: 20 }
    }
}

/// The power of one comparison.
#[derive(Clone, Debug)]
pub struct PowerCurve {
    /// The study's title.
    pub title: String,
    /// Such as "CAS vs UNI".
    pub comparison: String,
    /// The name of its metric.
    pub metric: &'static str,
    /// Where the signal was planted.
    pub location: String,
    /// In ascending order of strength.
    pub points: Vec<PowerPoint>,
}

/// The results of the studies at one strength.
#[derive(Clone, Copy, Debug, Default)]
pub struct PowerPoint {
    /// The planted correlation.
    pub strength: f64,
    /// How many studies ran.
    pub study_count: usize,
    /// Their mean difference in the metric.
    pub mean_difference: f64,
    /// The share whose verdict is `better`.
    pub share_better: f64,
    /// The share whose information is `more`.
    pub share_more: f64,
}

impl PowerOptions {
    /// Fails if a strength or the number of replicates is out of range.
    pub fn check(&self) -> Result<()> {
        if let Some(strength) = self.strengths.iter().find(|strength| !(0.0..=1.0).contains(*strength)) {
            return Err(Error::script(format!("a strength is a correlation from 0 to 1, not {strength}")));
        }
        crate::samples::check_sizes(&[("replicates", self.replicates, MAX_REPLICATES)])
    }
}

impl PowerCurve {
    /// The weakest signal that at least 80% of the studies found, by the share that `get_share` selects.
    pub fn find_weakest_detected(&self, get_share: fn(&PowerPoint) -> f64) -> Option<&PowerPoint> {
        self.points.iter().find(|point| point.strength > 0.0 && get_share(point) >= TARGET_POWER)
    }

    /// Whether most studies have that finding at strength 0 too, so that it does not come from the signal.
    pub fn is_found_without_signal(&self, get_share: fn(&PowerPoint) -> f64) -> bool {
        self.points.iter().any(|point| point.strength == 0.0 && get_share(point) > 0.5)
    }
}

impl PowerPoint {
    fn from_verdicts(strength: f64, verdicts: &[Verdict]) -> Self {
        let average =
            |get_value: fn(&Verdict) -> f64| verdicts.iter().map(get_value).sum::<f64>() / verdicts.len() as f64;
        Self {
            strength,
            study_count: verdicts.len(),
            mean_difference: average(|verdict| verdict.judgement.difference),
            share_better: average(|verdict| f64::from(verdict.judgement.verdict == eval::Verdict::Better)),
            share_more: average(|verdict| f64::from(verdict.information.verdict == eval::Verdict::Better)),
        }
    }
}

impl Study {
    /// A curve for each primary comparison, or for each exploratory one if there are no others.
    ///
    /// The trials with a planted signal are not kept in the store. Fails as [`Study::run`] does, or if a comparison
    /// cannot be tested.
    pub fn measure_power(
        &self,
        arms: &[Arm],
        options: &PowerOptions,
        evaluator: &Evaluator,
    ) -> Result<Vec<PowerCurve>> {
        let (kind, metric) = self.check(arms)?;
        let mut family = Vec::new();
        for comparison in &self.comparisons {
            let factor = self.position(&comparison.factor)?;
            let is_running = |level: &Value| arms.iter().any(|arm| arm.levels[factor] == *level);
            let is_level = self.factors[factor].has_level(&comparison.reference);
            family.extend(
                (is_running(&comparison.level) && (!is_level || is_running(&comparison.reference)))
                    .then_some(comparison),
            );
        }
        if family.iter().any(|comparison| !comparison.is_exploratory) {
            family.retain(|comparison| !comparison.is_exploratory);
        }
        let mut curves = Vec::new();
        for &comparison in &family {
            let tool = self.figure(comparison, kind, metric.name()).map(|(index, _)| self.tools[index].clone());
            let study = Self {
                comparisons: vec![comparison.clone()],
                tools: tool.into_iter().map(Tool::without_random_portfolios).collect(),
                // The strictest level that Holm's correction can apply.
                alpha: self.alpha / family.len() as f64,
                ..self.clone()
            };
            curves.extend(study.measure_comparison(comparison, arms, options, evaluator)?);
        }
        Ok(curves)
    }

    /// A curve for each scope of this study's only comparison.
    fn measure_comparison(
        &self,
        comparison: &Comparison,
        arms: &[Arm],
        options: &PowerOptions,
        evaluator: &Evaluator,
    ) -> Result<Vec<PowerCurve>> {
        let is_adaptive = options.strengths.is_empty();
        let mut strengths = if is_adaptive { DEFAULT_STRENGTHS.to_vec() } else { options.strengths.clone() };
        strengths.sort_by(f64::total_cmp);
        strengths.dedup();
        let (mut curves, mut min_strength) = (BTreeMap::<usize, PowerCurve>::new(), 0.0);
        for strength in strengths {
            if strength < min_strength {
                continue;
            }
            let task = format!("{} vs {} at strength {strength}, studies", comparison.level, comparison.reference);
            let progress = evaluator.observer.progress(task);
            let mut scopes: BTreeMap<usize, Vec<Verdict>> = BTreeMap::new();
            let mut location = String::new();
            for replicate in 0..options.replicates {
                progress(replicate as u64, options.replicates as u64);
                let verdicts;
                (verdicts, location) = self.run_planted(comparison, arms, (strength, replicate), evaluator)?;
                verdicts
                    .into_iter()
                    .enumerate()
                    .for_each(|(scope, verdict)| scopes.entry(scope).or_default().push(verdict));
            }
            progress(1, 1);
            let mut is_always_found = true;
            for (scope, verdicts) in scopes {
                let (first, point) = (&verdicts[0], PowerPoint::from_verdicts(strength, &verdicts));
                if let Some(reason) = &first.judgement.reason {
                    return Err(
                        Error::script(format!("the comparison is not tested: {reason}")).at(comparison.origin.as_ref())
                    );
                }
                if is_adaptive {
                    min_strength = (first.judgement.samples as f64).sqrt().recip();
                }
                is_always_found &= point.share_better == 1.0 && point.share_more == 1.0;
                let new_curve = || PowerCurve {
                    title: self.title.clone(),
                    comparison: first.describe(),
                    metric: first.metric.name(),
                    location: location.clone(),
                    points: Vec::new(),
                };
                curves.entry(scope).or_insert_with(new_curve).points.push(point);
            }
            if is_adaptive && is_always_found && strength > 0.0 {
                break;
            }
        }
        Ok(curves.into_values().collect())
    }

    /// The verdicts with one planted signal, and where that was planted.
    fn run_planted(
        &self,
        comparison: &Comparison,
        arms: &[Arm],
        (strength, replicate): (f64, usize),
        evaluator: &Evaluator,
    ) -> Result<(Vec<Verdict>, String)> {
        let factor = self.position(&comparison.factor)?;
        let select = |level: &Value| arms.iter().filter(|arm| arm.levels[factor] == *level).collect::<Vec<_>>();
        let references = select(&comparison.reference);
        let (mut planted_arms, mut location) = (Vec::new(), String::new());
        for arm in select(&comparison.level) {
            let is_counterpart =
                |other: &&&Arm| (0..arm.levels.len()).all(|at| at == factor || other.levels[at] == arm.levels[at]);
            let reference = references.iter().find(is_counterpart).map(|other| other.fit.samples());
            let planting = arm.fit.samples().plant_signal(reference, strength, replicate)?;
            planted_arms.push(Arm { levels: arm.levels.clone(), fit: arm.fit.with_samples(planting.samples)? });
            location = planting.location;
        }
        let all_arms: Vec<Arm> = planted_arms.iter().chain(references).cloned().collect();
        let results = self.run(&all_arms, &evaluator.observed_by(Observer::default()));
        planted_arms
            .iter()
            .flat_map(|arm| self.trials(arm))
            .for_each(|(id, _)| evaluator.store.remove(workers::SHELF, id));
        let results = results?;
        results.store_error.map_or(Ok((results.verdicts, location)), Err)
    }
}
