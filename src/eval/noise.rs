//! The variance components of a difference between two arms, and the Student tests that follow from them.

use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::gamma::ln_gamma;

use super::estimate::compute_mean;
use crate::random::Random;

const POWER: f64 = 0.8;
/// How many reruns of a study are simulated to find the difference that has this [`POWER`].
const SIMULATION_DRAW_COUNT: usize = 4000;
/// Four standard normal draws for each rerun, the same for every comparison.
static SIMULATION_DRAWS: LazyLock<Vec<[f64; 4]>> = LazyLock::new(|| {
    let mut random = Random::new(0).fork("reruns");
    (0..SIMULATION_DRAW_COUNT).map(|_| [(); 4].map(|()| random.normal())).collect()
});
/// Seed variance counts as small at this share of the other variance, where it widens an interval by 12%.
const SMALL_SEED_SHARE: f64 = 0.25;
/// The largest number of seeds that is recommended.
pub const MAX_RECOMMENDED_SEEDS: usize = 100;

/// An estimated variance and its degrees of freedom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Variance {
    pub value: f64,
    pub freedom: f64,
}

/// The mean squares of a two-way table of blocks and seeds, each scaled to the variance of the mean difference.
/// With one seed, `seeds` and `interaction` are zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Noise {
    /// Between blocks of dates. Includes the interaction.
    pub dates: Variance,
    /// Between seeds. Includes the interaction.
    pub seeds: Variance,
    /// What differs between seeds from one block to the next.
    pub interaction: Variance,
    /// What outlasts the blocks: in single symbols if the statistic is cross-sectional, or else in single streams.
    pub persistent: Variance,
}

impl Variance {
    pub const ZERO: Self = Self { value: 0.0, freedom: 1.0 };

    /// The variance of the mean of two or more independent `values`.
    pub fn from_sample_mean(values: &[f64]) -> Self {
        let freedom = values.len() as f64 - 1.0;
        Self { value: sum_squared_deviations(values) / (values.len() as f64 * freedom), freedom }
    }

    /// The sum of independent `terms`, which may be negative, with Satterthwaite's degrees of freedom.
    pub fn from_sum(terms: impl IntoIterator<Item = Self>) -> Self {
        let terms: Vec<Self> = terms.into_iter().filter(|term| term.value != 0.0).collect();
        let Some(least_freedom) = terms.iter().map(|term| term.freedom).reduce(f64::min) else { return Self::ZERO };
        let value: f64 = terms.iter().map(|term| term.value).sum();
        let dispersion: f64 = terms.iter().map(|term| (term.value / value).powi(2) / term.freedom).sum();
        Self { value, freedom: dispersion.recip().max(least_freedom) }
    }

    fn scale(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
    }

    fn to_student(self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.freedom).expect("there is at least one degree of freedom")
    }

    /// A standard deviation from few values is too small on average, by a fifth from two.
    fn with_unbiased_root(self) -> Self {
        let half = self.freedom / 2.0;
        self.scale(half * (2.0 * (ln_gamma(half) - ln_gamma(half + 0.5))).exp())
    }

    /// Another estimate of this variance, from a standard normal draw by Wilson and Hilferty's cube.
    fn redraw(self, normal: f64) -> Self {
        let spread = 2.0 / (9.0 * self.freedom);
        self.scale((1.0 - spread + normal * spread.sqrt()).max(0.0).powi(3))
    }
}

/// Measured from the first value, so that equal values give exactly 0.
fn sum_squared_deviations(values: &[f64]) -> f64 {
    let offset = compute_mean(values.iter().map(|value| value - values[0]));
    values.iter().map(|value| (value - values[0] - offset).powi(2)).sum()
}

impl Noise {
    /// From each seed's differences with one block after another left out. `inflation` corrects for the correlation
    /// between blocks.
    pub fn from_resamples(resamples: &[Vec<f64>], inflation: f64, seeds: Variance) -> Self {
        let means: Vec<f64> = resamples.iter().map(|values| compute_mean(values.iter().copied())).collect();
        let get_shifts = |block: usize| resamples.iter().zip(&means).map(|(seed, mean)| seed[block] - mean).collect();
        let by_block: Vec<Vec<f64>> = (0..resamples[0].len()).map(get_shifts).collect();
        let shared: Vec<f64> = by_block.iter().map(|shifts| compute_mean(shifts.iter().copied())).collect();
        let unshared: f64 = by_block.iter().map(|shifts| sum_squared_deviations(shifts)).sum();

        let (block_count, seed_count) = (by_block.len() as f64, resamples.len() as f64);
        let (block_freedom, seed_freedom) = (block_count - 1.0, (seed_count - 1.0).max(1.0));
        // Resamples that leave one block out lie close together, hence the jackknife's factor.
        let jackknife = inflation * block_freedom / block_count;
        Self {
            dates: Variance { value: jackknife * sum_squared_deviations(&shared), freedom: block_freedom },
            seeds,
            interaction: Variance {
                value: jackknife * unshared / (seed_count * seed_freedom),
                freedom: block_freedom * seed_freedom,
            },
            persistent: Variance::ZERO,
        }
    }

    /// The same, with what the variance between `streams` adds to that between their blocks and their seeds.
    ///
    /// Each stream lists its blocks' contributions to the difference. A model's estimation error is the same in all
    /// blocks that it predicts, so the blocks alone do not show it.
    pub fn with_stream_variance(self, streams: &[Vec<f64>]) -> Self {
        let freedom = streams.len() as f64 - 1.0;
        if freedom < 1.0 {
            return self;
        }
        let totals: Vec<f64> = streams.iter().map(|blocks| blocks.iter().sum()).collect();
        let between = sum_squared_deviations(&totals) * (freedom + 1.0) / freedom;
        let within: f64 = streams.iter().flatten().map(|contribution| contribution * contribution).sum();
        let value = (between - within - (self.seeds.value - self.interaction.value).max(0.0)).max(0.0);
        Self { persistent: Variance { value, freedom }, ..self }
    }

    /// The variances of the Student tests that a difference has to pass: all noise together, and the seeds alone.
    ///
    /// The first is not enough: when two or three seeds agree by chance, Satterthwaite's formula takes their small
    /// spread as a sign that their few degrees of freedom do not matter.
    fn get_test_variances(&self) -> [Variance; 2] {
        [self.compute_total(), self.seeds]
    }

    /// The variance of the difference, counting the interaction once.
    fn compute_total(&self) -> Variance {
        let Self { dates, seeds, interaction, persistent } = *self;
        // A component that comes out negative is zero.
        let [date_weight, seed_weight] = [dates, seeds].map(|part| f64::from(part.value > interaction.value));
        let interaction = interaction.scale(1.0 - date_weight - seed_weight);
        Variance::from_sum([dates.scale(date_weight), seeds.scale(seed_weight), interaction, persistent])
    }

    fn compute_quantiles(&self, alpha: f64) -> [f64; 2] {
        self.get_test_variances().map(|test| test.to_student().inverse_cdf(1.0 - alpha / 2.0))
    }

    fn apply_quantiles(&self, quantiles: [f64; 2]) -> f64 {
        let [total, seeds] = self.get_test_variances().map(|test| test.value.sqrt());
        (quantiles[0] * total).max(quantiles[1] * seeds)
    }

    /// Half the width of the interval that misses with probability `alpha`.
    pub fn compute_margin(&self, alpha: f64) -> f64 {
        self.apply_quantiles(self.compute_quantiles(alpha))
    }

    /// The two-sided p-value of `difference`.
    pub fn compute_p_value(&self, difference: f64) -> f64 {
        let compute = |test: Variance| 2.0 * test.to_student().sf(difference.abs() / test.value.sqrt());
        if difference == 0.0 { 1.0 } else { self.get_test_variances().map(compute).into_iter().fold(0.0, f64::max) }
    }

    /// The true difference that exceeds the margin in [`POWER`] of the reruns with this noise, each of which has its
    /// own error and its own estimate of the noise.
    pub fn compute_required_difference(&self, alpha: f64) -> f64 {
        let quantiles = self.compute_quantiles(alpha);
        let [dates, seeds, interaction] = [self.dates, self.seeds, self.interaction].map(Variance::with_unbiased_root);
        let standard_error = Self { dates, seeds, interaction, ..*self }.compute_total().value.sqrt();
        let simulate = |draws: &[f64; 4]| {
            let rerun = Self {
                dates: dates.redraw(draws[0]),
                seeds: seeds.redraw(draws[1]),
                interaction: interaction.redraw(draws[2]),
                ..*self
            };
            rerun.apply_quantiles(quantiles) + standard_error * draws[3]
        };
        let mut required: Vec<f64> = SIMULATION_DRAWS.iter().map(simulate).collect();
        *required.select_nth_unstable_by((POWER * SIMULATION_DRAW_COUNT as f64) as usize, f64::total_cmp).1
    }

    /// The number of seeds whose variance is small beside all other variance, given that there are
    /// `seed_count` now. `None` if the seeds do not differ.
    pub fn recommend_seed_count(&self, seed_count: usize) -> Option<usize> {
        let single_seed = self.seeds.value.max(self.interaction.value) * seed_count as f64;
        let other = (self.dates.value - self.interaction.value).max(0.0) + self.persistent.value;
        let required = (single_seed / (SMALL_SEED_SHARE * other)).ceil() as usize;
        (single_seed > 0.0).then_some(required.clamp(2, MAX_RECOMMENDED_SEEDS))
    }
}
