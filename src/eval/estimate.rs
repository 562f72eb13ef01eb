//! The difference between two arms and its variance, by a jackknife over blocks of dates and an analysis of seeds.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use super::metrics::Tally;
use super::noise::{Noise, Variance};
use super::symbol_effects::{SymbolEffects, compute_symbol_variance};
use super::{Metric, Predictions};

/// With fewer dates than this in common, which make four blocks, two arms get no interval and no verdict.
pub const FEWEST_DATES: usize = 25;
const MIN_BLOCK_COUNT: usize = 4;
/// A difference below this share of the metric is rounding error.
const ROUNDING: f64 = 1e-10;

/// Two arms' predictions for one seed, fold and combination of the other factors.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    /// The seed.
    pub seed: u64,
    /// The name of the trials' random stream. Pairs with different names have independent seed noise.
    pub stream: &'a str,
    /// The arm being judged.
    pub level: &'a Predictions,
    /// The arm or baseline that it is compared with.
    pub reference: &'a Predictions,
}

/// One comparison, ready to be [judged](super::judge) with the rest of its family.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub(super) lower_is_better: bool,
    pub(super) level_value: f64,
    pub(super) reference_value: f64,
    pub(super) difference: f64,
    /// The least and the greatest possible difference.
    pub(super) bounds: [f64; 2],
    /// The variance components, or why they cannot be estimated.
    pub(super) noise: Result<Noise, String>,
    pub(super) samples: usize,
    pub(super) dates: usize,
    pub(super) seeds: usize,
}

impl Estimate {
    /// A comparison that cannot be tested, for `reason`.
    pub fn from_reason(reason: impl Into<String>) -> Self {
        Self {
            lower_is_better: false,
            level_value: f64::NAN,
            reference_value: f64::NAN,
            difference: f64::NAN,
            bounds: [f64::NEG_INFINITY, f64::INFINITY],
            noise: Err(reason.into()),
            samples: 0,
            dates: 0,
            seeds: 0,
        }
    }

    /// The same, with `variance` as the component that is due to the choice of symbols.
    pub(super) fn with_symbol_variance(self, variance: Variance) -> Self {
        Self { noise: self.noise.map(|noise| Noise { persistent: variance, ..noise }), ..self }
    }
}

/// Measures by how much the level's `metric` exceeds the reference's, on the samples that both sides of a pair have.
///
/// An arm's value is the metric over all pairs of a seed, averaged over the seeds. It is NaN if there are no such
/// samples or the metric is undefined on them. `overlap` is how many later dates share some of a date's outcome.
pub fn estimate(pairs: &[Pair], metric: Metric, overlap: usize) -> Estimate {
    let estimate = estimate_for_fixed_symbols(pairs, metric, overlap);
    let Some(transform) = metric.cross_section_transform() else { return estimate };
    let compute_effects = |pair: &Pair| SymbolEffects::from_pair(pair, transform, overlap);
    let effects: Vec<SymbolEffects> = pairs.iter().map(compute_effects).collect();
    estimate.with_symbol_variance(compute_symbol_variance(&[&effects.iter().collect::<Vec<_>>()]))
}

/// [`estimate`] without the variance that is due to the choice of symbols.
pub(super) fn estimate_for_fixed_symbols(pairs: &[Pair], metric: Metric, overlap: usize) -> Estimate {
    estimate_matched(pairs.iter().map(|pair| Matched::from_pair(pair, metric)).collect(), metric, overlap, false)
}

/// `against_zero` puts 0 for the reference's value.
pub(super) fn estimate_matched(
    mut matched: Vec<Matched>,
    metric: Metric,
    overlap: usize,
    against_zero: bool,
) -> Estimate {
    matched.retain(|matched| !matched.dates.is_empty());
    if matched.is_empty() {
        return Estimate::from_reason("the arms have no test sample in common");
    }
    let mut dates: Vec<i32> = matched.iter().flat_map(|matched| &matched.dates).copied().collect();
    dates.sort_unstable();
    dates.dedup();
    let block_ends = compute_block_ends(&dates, overlap);

    let mut seeds: BTreeMap<u64, SeedTallies> = BTreeMap::new();
    let mut streams: BTreeMap<&str, BTreeMap<u64, ArmTallies>> = BTreeMap::new();
    let mut stream_blocks: BTreeMap<&str, BTreeMap<usize, ArmTallies>> = BTreeMap::new();
    for matched in &matched {
        let blocks = matched.tally_blocks(&block_ends);
        let [first, last] =
            [0, matched.dates.len() - 1].map(|row| block_ends.partition_point(|&end| end < matched.dates[row]));
        let totals = stream_blocks.entry(&matched.stream).or_default();
        (first..=last).for_each(|block| totals.entry(block).or_default().add(&blocks[block], 1.0));
        let stream_total = streams.entry(&matched.stream).or_default().entry(matched.seed).or_default();
        blocks.iter().for_each(|block| stream_total.add(block, 1.0));
        let seed = seeds.entry(matched.seed).or_default();
        seed.sample_count += matched.dates.len();
        seed.blocks.resize(blocks.len(), ArmTallies::default());
        seed.blocks.iter_mut().zip(&blocks).for_each(|(total, block)| total.add(block, 1.0));
    }
    let evaluate = |ArmTallies([level, reference]): &ArmTallies| {
        [metric.value(level), if against_zero { 0.0 } else { metric.value(reference) }]
    };
    let values: Vec<[f64; 2]> = seeds.values().map(|seed| evaluate(&seed.sum_except(None))).collect();
    let [level_value, reference_value] = [0, 1].map(|arm| compute_mean(values.iter().map(|values| values[arm])));
    let difference = subtract([level_value, reference_value]);

    let advice = metric.cross_section_transform().map_or("", |_| "; it needs several stocks in a trial, unlike `rmse`");
    let undefined = || format!("`{}` is undefined on the common test samples{advice}", metric.name());
    let noise = if difference.is_nan() {
        Err(undefined())
    } else if block_ends.len() < MIN_BLOCK_COUNT {
        let required = FEWEST_DATES.max(MIN_BLOCK_COUNT * get_min_block_length(overlap));
        Err(format!("the arms have {} test dates in common, and an interval needs {required}", dates.len()))
    } else {
        let compute_difference = |tallies: &ArmTallies| subtract(evaluate(tallies));
        let resample = |seed: &SeedTallies| {
            (0..block_ends.len()).map(|block| compute_difference(&seed.sum_except(Some(block)))).collect()
        };
        let resamples: Vec<Vec<f64>> = seeds.values().map(resample).collect();
        let inflation = compute_overlap_inflation(overlap, dates.len(), block_ends.len());
        let mut noise =
            Noise::from_resamples(&resamples, inflation, compute_seed_variance(&streams, compute_difference));
        // Correlations ignore the size of a forecast, which is where the estimation error of a model persists.
        if !against_zero && metric.cross_section_transform().is_none() {
            noise = noise.with_stream_variance(&compute_contributions(&stream_blocks, compute_difference));
        }
        if (noise.dates.value + noise.seeds.value).is_finite() { Ok(noise) } else { Err(undefined()) }
    };
    let [least, greatest] = metric.range();
    Estimate {
        lower_is_better: metric.lower_is_better(),
        level_value,
        reference_value,
        difference,
        bounds: if against_zero || (reference_value == 0.0 && least < 0.0) {
            [least, greatest]
        } else {
            [least - greatest, greatest - least]
        },
        noise,
        samples: seeds.values().map(|seed| seed.sample_count).max().unwrap_or(0),
        dates: dates.len(),
        seeds: seeds.len(),
    }
}

/// Twice the horizon, so that only neighbouring blocks share outcomes, and only at their edges.
fn get_min_block_length(overlap: usize) -> usize {
    2 * (overlap + 1)
}

/// Cuts `dates` into 0.8 √n even blocks: long enough to be nearly independent, and still more of them as n grows.
fn compute_block_ends(dates: &[i32], overlap: usize) -> Vec<i32> {
    let block_count = (16 * dates.len() / 25).isqrt().min(dates.len() / get_min_block_length(overlap)).max(1);
    (1..=block_count).map(|block| dates[block * dates.len() / block_count - 1]).collect()
}

/// The factor by which the jackknife understates the variance, at most, when neighbouring blocks share outcomes.
///
/// A block's sum of L overlapping h-day returns has the variance L h² − 2c, and the covariance c = (h³ − h) / 6 with
/// each neighbour.
fn compute_overlap_inflation(overlap: usize, date_count: usize, block_count: usize) -> f64 {
    let (horizon, blocks) = (overlap as f64 + 1.0, block_count as f64);
    let covariance = (horizon.powi(3) - horizon) / 6.0;
    let variance = date_count as f64 / blocks * horizon.powi(2) - 2.0 * covariance;
    (variance + 2.0 * covariance * (blocks - 1.0) / blocks) / (variance - 2.0 * covariance / blocks)
}

/// The variance of the mean difference over seeds, as the sum of each stream's own.
///
/// A stream's variance is measured by giving it one seed after another while all other streams stay at their mean.
fn compute_seed_variance(
    streams: &BTreeMap<&str, BTreeMap<u64, ArmTallies>>,
    compute_difference: impl Fn(&ArmTallies) -> f64,
) -> Variance {
    let add_mean = |total: &mut ArmTallies, seeds: &BTreeMap<u64, ArmTallies>, sign: f64| {
        seeds.values().for_each(|tallies| total.add(tallies, sign / seeds.len() as f64));
    };
    let mut total = ArmTallies::default();
    streams.values().for_each(|seeds| add_mean(&mut total, seeds, 1.0));
    let compute_stream_variance = |seeds: &BTreeMap<u64, ArmTallies>| {
        let mut others = ArmTallies::default();
        if streams.len() > 1 {
            others = total.clone();
            add_mean(&mut others, seeds, -1.0);
        }
        let substitute = |tallies: &ArmTallies| {
            let mut total = others.clone();
            total.add(tallies, 1.0);
            compute_difference(&total)
        };
        Variance::from_sample_mean(&seeds.values().map(substitute).collect::<Vec<_>>())
    };
    Variance::from_sum(streams.values().filter(|seeds| seeds.len() > 1).map(compute_stream_variance))
}

/// For each stream and block, by how much the difference falls when that block of the stream is left out.
fn compute_contributions(
    streams: &BTreeMap<&str, BTreeMap<usize, ArmTallies>>,
    compute_difference: impl Fn(&ArmTallies) -> f64,
) -> Vec<Vec<f64>> {
    let mut total = ArmTallies::default();
    streams.values().flat_map(BTreeMap::values).for_each(|block| total.add(block, 1.0));
    let difference = compute_difference(&total);
    let compute_contribution = |block: &ArmTallies| {
        let mut others = total.clone();
        others.add(block, -1.0);
        difference - compute_difference(&others)
    };
    streams.values().map(|blocks| blocks.values().map(compute_contribution).collect()).collect()
}

fn subtract([level, reference]: [f64; 2]) -> f64 {
    if (level - reference).abs() <= ROUNDING * reference.abs() { 0.0 } else { level - reference }
}

pub(super) fn compute_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// The rows of `level` and of `reference` that hold the samples which both have.
pub fn match_rows(level: &Predictions, reference: &Predictions) -> [Vec<usize>; 2] {
    let capacity = level.dates.len().min(reference.dates.len());
    let mut rows = [(); 2].map(|()| Vec::with_capacity(capacity));
    let (mut left, mut right) = (0, 0);
    while left < level.dates.len() && right < reference.dates.len() {
        let order = (level.dates[left], &level.symbols[left]).cmp(&(reference.dates[right], &reference.symbols[right]));
        if order == Ordering::Equal {
            rows[0].push(left);
            rows[1].push(right);
        }
        left += usize::from(order.is_le());
        right += usize::from(order.is_ge());
    }
    rows
}

/// The samples that both sides of a pair have.
pub(super) struct Matched<'a> {
    pub seed: u64,
    pub stream: String,
    /// The date of each, ascending.
    pub dates: Vec<i32>,
    /// Tallies some of them for the level (0) or the reference (1).
    pub tally: Box<dyn Fn(usize, Range<usize>) -> Tally + 'a>,
}

impl<'a> Matched<'a> {
    fn from_pair(&Pair { seed, stream, level, reference }: &Pair<'a>, metric: Metric) -> Self {
        let rows = match_rows(level, reference);
        let dates = rows[0].iter().map(|&row| level.dates[row]).collect();
        let tally = move |arm: usize, range: Range<usize>| metric.tally([level, reference][arm], &rows[arm][range]);
        Self { seed, stream: stream.to_owned(), dates, tally: Box::new(tally) }
    }

    fn tally_blocks(&self, block_ends: &[i32]) -> Vec<ArmTallies> {
        let mut start = 0;
        let tally_block = |last: &i32| {
            let end = self.dates.partition_point(|date| date <= last);
            let rows = std::mem::replace(&mut start, end)..end;
            ArmTallies([0, 1].map(|arm| (self.tally)(arm, rows.clone())))
        };
        block_ends.iter().map(tally_block).collect()
    }
}

/// The level's and the reference's tally.
#[derive(Clone, Default)]
struct ArmTallies([Tally; 2]);

impl ArmTallies {
    fn add(&mut self, other: &Self, weight: f64) {
        self.0.iter_mut().zip(&other.0).for_each(|(tally, other)| tally.add(other, weight));
    }
}

/// All pairs of one seed.
#[derive(Default)]
struct SeedTallies {
    blocks: Vec<ArmTallies>,
    sample_count: usize,
}

impl SeedTallies {
    fn sum_except(&self, excluded_block: Option<usize>) -> ArmTallies {
        let mut total = ArmTallies::default();
        let included = self.blocks.iter().enumerate().filter(|(block, _)| Some(*block) != excluded_block);
        included.for_each(|(_, tallies)| total.add(tallies, 1.0));
        total
    }
}
