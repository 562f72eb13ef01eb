//! The smallest true difference that a study finds with a power of 80%.
//!
//! The observed noise understates it: an arm with a useless input forecasts almost as its reference does, while one with
//! a useful input would not. So a signal is planted in the level's forecasts, and the noise is measured with it.

use foldhash::HashMap;
use statrs::distribution::{ContinuousCDF, Normal};

use super::estimate::estimate_for_fixed_symbols;
use super::metrics::dot;
use super::noise::Variance;
use super::{Estimate, Metric, Pair, Predictions, Values};
use crate::error::Result;
use crate::random::Random;

/// The largest signal-to-noise ratio that is planted. It makes a forecast almost perfect.
const MAX_STRENGTH: f64 = 8.0;
const MIN_PROBABILITY: f64 = 1e-6;

/// What a comparison could have found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sensitivity {
    /// The smallest true difference that it finds four times in five; NaN if it is not tested.
    pub detectable: f64,
    /// The number of seeds whose noise would be small beside that of the dates; `None` if seeds make no difference.
    pub recommended_seeds: Option<usize>,
}

impl Estimate {
    /// Its sensitivity at the level `alpha`, if a true difference left its noise as it is.
    pub fn compute_observed_sensitivity(&self, alpha: f64) -> Sensitivity {
        let Ok(noise) = &self.noise else { return Sensitivity { detectable: f64::NAN, recommended_seeds: None } };
        Sensitivity {
            detectable: noise.compute_required_difference(alpha).min(self.bounds[1]),
            recommended_seeds: noise.recommend_seed_count(self.seeds),
        }
    }

    /// Its sensitivity at the level `alpha`. `estimate_planted` repeats the comparison with a [`PlantedSignal`] of
    /// the given strength, which doubles until its gain is detectable. Fails as that does.
    pub fn compute_sensitivity(
        &self,
        alpha: f64,
        mut estimate_planted: impl FnMut(f64) -> Result<Self>,
    ) -> Result<Sensitivity> {
        let observed = self.compute_observed_sensitivity(alpha);
        let Ok(noise) = &self.noise else { return Ok(observed) };
        let (mut last, mut last_shortfall) = (observed, observed.detectable);
        let mut strength = 3.0 / (self.samples as f64).sqrt();
        while strength <= MAX_STRENGTH {
            crate::cancel::check()?;
            let mut planted = estimate_planted(strength)?;
            if planted.noise.as_ref().is_ok_and(|noise| noise.persistent == Variance::ZERO) {
                planted = planted.with_symbol_variance(noise.persistent);
            }
            let current = planted.compute_observed_sensitivity(alpha);
            let gain = (planted.difference - self.difference) * if self.lower_is_better { -1.0 } else { 1.0 };
            let shortfall = current.detectable - gain;
            if shortfall < 0.0 {
                let share = last_shortfall / (last_shortfall - shortfall);
                last = Sensitivity {
                    detectable: last.detectable + share * (current.detectable - last.detectable),
                    ..current
                };
                break;
            }
            if planted.is_testable() {
                (last, last_shortfall) = (current, shortfall);
            }
            strength *= 2.0;
        }
        Ok(Sensitivity { detectable: last.detectable.max(observed.detectable), ..last })
    }
}

/// The sensitivity of `observed`, which is the [`estimate`](super::estimate) of the same arguments.
/// Fails only if the run is cancelled.
pub fn compute_metric_sensitivity(
    observed: &Estimate,
    pairs: &[Pair],
    metric: Metric,
    overlap: usize,
    alpha: f64,
) -> Result<Sensitivity> {
    let signals: Vec<PlantedSignal> = pairs.iter().map(|pair| PlantedSignal::new(pair.level, overlap)).collect();
    observed.compute_sensitivity(alpha, |strength| {
        let levels: Vec<Predictions> = signals.iter().map(|signal| signal.plant(strength)).collect();
        let pairs: Vec<Pair> = pairs.iter().zip(&levels).map(|(&pair, level)| Pair { level, ..pair }).collect();
        Ok(estimate_for_fixed_symbols(&pairs, metric, overlap))
    })
}

/// A noisy observation of the outcomes of some predictions, which [`PlantedSignal::plant`] adds to their forecasts.
pub struct PlantedSignal<'a> {
    predictions: &'a Predictions,
    /// The normal score of the return, or the centred indicator of each class.
    outcomes: Vec<Vec<f64>>,
    /// Standard normal noise for each of those, uncorrelated with it.
    noise: Vec<Vec<f64>>,
    /// The returns in ascending order; empty for classes.
    sorted_returns: Vec<f64>,
}

impl<'a> PlantedSignal<'a> {
    /// The noise depends only on symbol and date, so all seeds share it. It persists as long as outcomes `overlap`.
    pub fn new(predictions: &'a Predictions, overlap: usize) -> Self {
        let mut outcomes: Vec<Vec<f64>> = match &predictions.values {
            Values::Prices { last, actual, .. } => vec![actual.iter().zip(last).map(|(a, last)| a / last).collect()],
            Values::Returns { actual, .. } => vec![actual.clone()],
            Values::Classes { names, actual, .. } => {
                (0..names.len() as u32).map(|class| actual.iter().map(|&a| f64::from(a == class)).collect()).collect()
            }
        };
        let mut sorted_returns = Vec::new();
        if let [returns] = &mut outcomes[..] {
            // Under heavy tails, a linear signal would hardly lower the absolute error.
            let mut sorted: Vec<(f64, usize)> = returns.iter().copied().zip(0..).collect();
            sorted.sort_by(|left, right| left.0.total_cmp(&right.0));
            for (rank, &(_, row)) in sorted.iter().enumerate() {
                returns[row] = Normal::standard().inverse_cdf((rank as f64 + 0.5) / sorted.len() as f64);
            }
            sorted_returns = sorted.into_iter().map(|(value, _)| value).collect();
        }
        for column in &mut outcomes {
            let mean = column.iter().sum::<f64>() / column.len() as f64;
            column.iter_mut().for_each(|value| *value -= mean);
        }
        let root = Random::new(0).fork("planted signal");
        let draw_noise = |(index, outcome): (usize, &Vec<f64>)| {
            let mut noise = draw_persistent_noise(predictions, overlap, &root.fork(index));
            // A chance correlation would be mistaken for strength.
            let slope = dot(&noise, outcome) / dot(outcome, outcome).max(f64::MIN_POSITIVE);
            noise.iter_mut().zip(outcome).for_each(|(noise, outcome)| *noise -= slope * outcome);
            noise
        };
        Self { predictions, noise: outcomes.iter().enumerate().map(draw_noise).collect(), outcomes, sorted_returns }
    }

    /// The predictions after the Bayesian update on observing `strength` × outcome + noise.
    pub fn plant(&self, strength: f64) -> Predictions {
        let observe = |column: usize, row: usize| strength * self.outcomes[column][row] + self.noise[column][row];
        let get_quantile = |score: f64| {
            self.sorted_returns
                [(Normal::standard().cdf(score) * (self.sorted_returns.len() - 1) as f64).round() as usize]
        };
        let shrinkage = strength / (1.0 + strength * strength);
        let compute_shift = |row: usize| get_quantile(shrinkage * observe(0, row)) - get_quantile(0.0);
        let mut planted = self.predictions.clone();
        match &mut planted.values {
            Values::Prices { last, predicted, .. } => {
                predicted.iter_mut().enumerate().for_each(|(row, price)| *price += last[row] * compute_shift(row));
            }
            Values::Returns { predicted, .. } => {
                predicted.iter_mut().enumerate().for_each(|(row, value)| *value += compute_shift(row));
            }
            Values::Classes { names, probabilities, .. } => {
                for (row, probabilities) in probabilities.chunks_mut(names.len()).enumerate() {
                    for (class, probability) in probabilities.iter_mut().enumerate() {
                        *probability = probability.max(MIN_PROBABILITY) * (strength * observe(class, row)).exp();
                    }
                    let total: f64 = probabilities.iter().sum();
                    probabilities.iter_mut().for_each(|probability| *probability /= total);
                }
            }
        }
        planted
    }
}

fn draw_persistent_noise(predictions: &Predictions, overlap: usize, random: &Random) -> Vec<f64> {
    // Five trading days are seven of the calendar.
    let period_days = (1 + overlap * 7 / 5) as i32;
    let mut streams: HashMap<&str, Random> = HashMap::default();
    let rows = predictions.symbols.iter().zip(&predictions.dates);
    rows.map(|(symbol, date)| {
        let stream = streams.entry(symbol).or_insert_with(|| random.fork(symbol));
        stream.skip_draws((2 * date.div_euclid(period_days)) as u64).normal()
    })
    .collect()
}
