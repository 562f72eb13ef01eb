//! The daily series of a backtest or a factor test, and the figures that sum them up.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;

use super::estimate::{Estimate, Matched, estimate_matched};
use super::metrics::{Metric, NON_NEGATIVE, Tally};
use super::noise::Variance;
use super::symbol_effects::{SymbolEffects, compute_symbol_variance};
use crate::error::Result;
use crate::table::column::{from_dates, from_instants, from_numbers};
use crate::table::{DATE, KNOWN_AT};

/// Trading days in a year.
const YEAR: f64 = 252.0;

/// Named series with a value for each date, NaN where there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Daily {
    /// The dates, ascending.
    pub dates: Vec<i32>,
    pub(super) known_at: Vec<i64>,
    /// How many later days share some of a day's returns.
    pub(super) overlap: usize,
    pub(super) series: Vec<(String, Vec<f64>)>,
    /// The index of the first date of each fold.
    pub(super) fold_starts: Vec<usize>,
    /// Each symbol's contribution to the cross-sectional series, by their names.
    pub(super) symbol_effects: BTreeMap<String, SymbolEffects>,
}

impl Daily {
    /// The series called `name`; empty if there is none.
    pub fn get(&self, name: &str) -> &[f64] {
        self.series.iter().find(|(known, _)| known == name).map_or(&[], |(_, values)| values)
    }

    /// Adds a day. Every day has the same names in the same order.
    pub(super) fn push<S: AsRef<str>>(&mut self, date: i32, known_at: i64, values: impl IntoIterator<Item = (S, f64)>) {
        self.dates.push(date);
        self.known_at.push(known_at);
        for (at, (name, value)) in values.into_iter().enumerate() {
            if at == self.series.len() {
                self.series.push((name.as_ref().to_owned(), Vec::new()));
            }
            self.series[at].1.push(value);
        }
    }

    pub(super) fn table(&self) -> Result<RecordBatch> {
        let series = self.series.iter().map(|(name, values)| (name.as_str(), from_numbers(values.clone())));
        let columns = [(DATE, from_dates(self.dates.clone()))].into_iter().chain(series);
        let columns = columns.chain([(KNOWN_AT, from_instants(self.known_at.clone()))]);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))?)
    }
}

/// A figure of merit that sums up one series of a [`Daily`].
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    metric: Metric,
    series: &'static str,
    /// For a figure that depends on the order or the number of days, and so cannot be resampled.
    of_path: Option<fn(&[f64], usize) -> f64>,
}

/// Two runs of one seed. Without a reference, the level is held against zero.
#[derive(Clone, Copy, Debug)]
pub struct DailyPair<'a> {
    /// The seed. Pairs that share one are pooled.
    pub seed: u64,
    /// As [`Pair::stream`](super::Pair::stream), for all folds.
    pub stream: &'a str,
    /// The run being judged.
    pub level: &'a Daily,
    /// The run that it is compared with.
    pub reference: Option<&'a Daily>,
}

impl Figure {
    /// `value` takes the [`sums`] of the series.
    pub(super) const fn summed(name: &'static str, series: &'static str, value: fn(&[f64]) -> f64) -> Self {
        Self { metric: Metric::of_sums(name, false, value), series, of_path: None }
    }

    /// `value` takes the series without its gaps, and the overlap.
    pub(super) const fn of_path(name: &'static str, series: &'static str, value: fn(&[f64], usize) -> f64) -> Self {
        Self { of_path: Some(value), ..Self::summed(name, series, mean) }
    }

    /// As [`Figure::summed`], where lower is better.
    pub(super) const fn cost(name: &'static str, series: &'static str, value: fn(&[f64]) -> f64) -> Self {
        Self { metric: Metric::of_sums(name, true, value).with_range(NON_NEGATIVE), series, of_path: None }
    }

    /// The same, with its least and greatest possible value.
    pub(super) const fn with_range(self, range: [f64; 2]) -> Self {
        Self { metric: self.metric.with_range(range), ..self }
    }

    /// Its name and which way is better.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// Whether it can have an interval and be compared.
    pub fn has_interval(&self) -> bool {
        self.of_path.is_none()
    }

    /// Its value for one run; NaN where it is undefined.
    pub fn of(&self, daily: &Daily) -> f64 {
        self.of_series(daily.get(self.series), daily.overlap)
    }

    pub(super) fn of_series(&self, series: &[f64], overlap: usize) -> f64 {
        let present: Vec<f64> = series.iter().copied().filter(|value| !value.is_nan()).collect();
        self.of_path.map_or_else(|| self.metric.value(&sums(&present)), |value| value(&present, overlap))
    }

    /// By how much the level's figure exceeds the reference's on the days that both have, as [`super::estimate`] does.
    pub fn estimate(&self, pairs: &[DailyPair<'_>]) -> Estimate {
        self.estimate_of(self.series, pairs.iter().map(|pair| pair.level.overlap).max().unwrap_or(0), pairs)
    }

    /// The same for any series.
    pub(super) fn estimate_of(&self, series: &str, overlap: usize, pairs: &[DailyPair<'_>]) -> Estimate {
        let against_zero = pairs.iter().all(|pair| pair.reference.is_none());
        let matched = pairs.iter().flat_map(|pair| pair.match_folds(series)).collect();
        let estimate = estimate_matched(matched, self.metric, overlap, against_zero);

        let levels: Vec<_> = pairs.iter().filter_map(|pair| pair.level.symbol_effects.get(series)).collect();
        let references: Vec<_> = pairs.iter().filter_map(|pair| pair.reference?.symbol_effects.get(series)).collect();
        let variance = compute_symbol_variance(&[&levels, &references]);
        if variance.value == 0.0 {
            return estimate;
        }
        // That is the variance of the series' mean, to which the figure responds with its own slope.
        let evaluate_shifted = |shift: f64| {
            let values = pairs.iter().flat_map(|pair| pair.level.get(series)).map(|value| value + shift);
            self.of_series(&values.collect::<Vec<_>>(), overlap)
        };
        let deviation = (evaluate_shifted(variance.value.sqrt()) - evaluate_shifted(-variance.value.sqrt())) / 2.0;
        estimate.with_symbol_variance(Variance { value: deviation.powi(2).max(0.0), ..variance })
    }
}

impl DailyPair<'_> {
    /// For each fold, the dates on which both runs have a value of `series`.
    fn match_folds(&self, series: &str) -> Vec<Matched<'static>> {
        let Self { seed, stream, level, reference } = *self;
        let mut folds = vec![(Vec::new(), [Vec::new(), Vec::new()]); level.fold_starts.len() + 1];
        let reference = reference.map(|daily| (&daily.dates, daily.get(series)));
        for (index, (date, &value)) in level.dates.iter().zip(level.get(series)).enumerate() {
            let other =
                reference.map_or(Some(0.0), |(dates, values)| values.get(dates.binary_search(date).ok()?).copied());
            if let Some(other) = other.filter(|other| !(other + value).is_nan()) {
                let (dates, values) = &mut folds[level.fold_starts.partition_point(|&start| start <= index)];
                dates.push(*date);
                values[0].push(value);
                values[1].push(other);
            }
        }
        let to_matched = |(fold, (dates, values)): (usize, (Vec<i32>, [Vec<f64>; 2]))| Matched {
            seed,
            stream: format!("{stream}/{fold}"),
            dates,
            tally: Box::new(move |arm, rows| sums(&values[arm][rows])),
        };
        folds.into_iter().enumerate().map(to_matched).collect()
    }
}

/// The count, the sum, the sum of squares, the sum of ln(1 + x), and how many are above zero and are not zero.
fn sums(values: &[f64]) -> Tally {
    let mut sums = vec![0.0; 6];
    for &value in values {
        let terms = [1.0, value, value * value, value.ln_1p(), f64::from(value > 0.0), f64::from(value != 0.0)];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    Tally(sums)
}

pub(super) fn mean(sums: &[f64]) -> f64 {
    sums[1] / sums[0]
}

pub(super) fn deviation(sums: &[f64]) -> f64 {
    ((sums[2] - sums[1] * mean(sums)) / (sums[0] - 1.0)).abs().sqrt()
}

pub(super) fn mean_over_deviation(sums: &[f64]) -> f64 {
    mean(sums) / deviation(sums)
}

pub(super) fn share_above_zero(sums: &[f64]) -> f64 {
    sums[4] / sums[0]
}

pub(super) fn share_of_moves_up(sums: &[f64]) -> f64 {
    sums[4] / sums[5]
}

pub(super) fn annual_mean(sums: &[f64]) -> f64 {
    YEAR * mean(sums)
}

pub(super) fn annual_growth(sums: &[f64]) -> f64 {
    (YEAR * sums[3] / sums[0]).exp_m1()
}

pub(super) fn annual_deviation(sums: &[f64]) -> f64 {
    YEAR.sqrt() * deviation(sums)
}

pub(super) fn sharpe(sums: &[f64]) -> f64 {
    YEAR.sqrt() * mean_over_deviation(sums)
}

/// What 1 has grown to after each of `returns`.
pub fn growth(returns: &[f64]) -> impl Iterator<Item = f64> {
    returns.iter().scan(1.0, |value, change| {
        *value *= 1.0 + change;
        Some(*value)
    })
}

/// After each of `returns`, the share of the highest value so far that has been lost.
pub fn drawdowns(returns: &[f64]) -> impl Iterator<Item = f64> {
    growth(returns).scan(1.0, |peak: &mut f64, value| {
        *peak = peak.max(value);
        Some(1.0 - value / *peak)
    })
}

pub(super) fn total_growth(returns: &[f64], _: usize) -> f64 {
    growth(returns).last().unwrap_or(f64::NAN) - 1.0
}

pub(super) fn max_drawdown(returns: &[f64], _: usize) -> f64 {
    drawdowns(returns).fold(0.0, f64::max)
}

pub(super) fn calmar(returns: &[f64], overlap: usize) -> f64 {
    annual_growth(&sums(returns).0) / max_drawdown(returns, overlap)
}

/// The mean over its standard error by Newey and West, with Bartlett's weights. The lags are the overlap plus their
/// rule of thumb, 4 (n / 100)^(2/9).
pub(super) fn newey_west_t(values: &[f64], overlap: usize) -> f64 {
    let (count, centre) = (values.len() as f64, mean(&sums(values).0));
    let lags = overlap + (4.0 * (count / 100.0).powf(2.0 / 9.0)) as usize;
    if values.len() <= lags + 1 {
        return f64::NAN;
    }
    let product = |lag: usize| values.iter().zip(&values[lag..]).map(|(a, b)| (a - centre) * (b - centre)).sum::<f64>();
    let lagged: f64 = (1..=lags).map(|lag| (1.0 - lag as f64 / (lags + 1) as f64) * product(lag)).sum();
    centre * count / (product(0) + 2.0 * lagged).sqrt()
}
