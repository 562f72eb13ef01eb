//! The variance of a cross-sectional statistic that is due to the choice of symbols.
//!
//! A score that stays the same for each symbol makes the same bet on every date, so more dates do not average out
//! which symbols happened to do well. This is the term that two-way clustering adds to clustering by date.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::estimate::match_rows;
use super::metrics::dot;
use super::noise::Variance;
use super::{Pair, Predictions, Values};

/// Eight weeks.
const MIN_PERIOD_DAYS: usize = 56;

/// Each symbol's contribution to the sum of a daily statistic, by period of the calendar.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SymbolEffects {
    symbols: Arc<[Arc<str>]>,
    period_days: i32,
    /// For each period, a sum for each of `symbols`.
    periods: BTreeMap<i32, Vec<f64>>,
    date_count: usize,
}

impl SymbolEffects {
    /// No contributions yet, for outcomes that `overlap` later dates share.
    pub fn new(symbols: Arc<[Arc<str>]>, overlap: usize) -> Self {
        let period_days = MIN_PERIOD_DAYS.max(6 * (overlap + 1)) as i32;
        Self { symbols, period_days, periods: BTreeMap::new(), date_count: 0 }
    }

    /// Adds the `contributions` of one `date`, each with the index of its symbol.
    pub fn add_date(&mut self, date: i32, contributions: impl Iterator<Item = (usize, f64)>) {
        let sums = self.periods.entry(date.div_euclid(self.period_days));
        let sums = sums.or_insert_with(|| vec![0.0; self.symbols.len()]);
        contributions.for_each(|(symbol, contribution)| sums[symbol] += contribution);
        self.date_count += 1;
    }

    /// No contributions yet, for the symbols of `predictions`; and the index of each symbol.
    fn for_predictions(predictions: &Predictions, overlap: usize) -> (Self, foldhash::HashMap<&str, usize>) {
        let (mut indices, mut symbols) = (foldhash::HashMap::default(), Vec::new());
        for symbol in &predictions.symbols {
            indices.entry(&**symbol).or_insert_with(|| {
                symbols.push(symbol.clone());
                symbols.len() - 1
            });
        }
        (Self::new(symbols.into(), overlap), indices)
    }

    /// The contributions to the mean of `terms`, of which there is one for each of the `rows` of `predictions`.
    pub fn from_terms(predictions: &Predictions, rows: &[usize], mut terms: &[f64], overlap: usize) -> Self {
        let (mut effects, indices) = Self::for_predictions(predictions, overlap);
        for rows in rows.chunk_by(|&row, &next| predictions.dates[row] == predictions.dates[next]) {
            let (terms, count) = (terms.split_off(..rows.len()).unwrap_or_default(), rows.len() as f64);
            let mean = terms.iter().sum::<f64>() / count;
            let symbols = rows.iter().map(|&row| indices[&*predictions.symbols[row]]);
            effects.add_date(predictions.dates[rows[0]], symbols.zip(terms.iter().map(|term| (term - mean) / count)));
        }
        effects
    }

    /// The contributions to the level's daily correlation, minus those to the reference's.
    pub fn from_pair(pair: &Pair, transform: fn(Vec<f64>) -> Vec<f64>, overlap: usize) -> Self {
        let [level_rows, reference_rows] = match_rows(pair.level, pair.reference);
        let (mut effects, indices) = Self::for_predictions(pair.level, overlap);
        let (Values::Returns { actual, predicted: level }, Values::Returns { predicted: reference, .. }) =
            (&pair.level.values, &pair.reference.values)
        else {
            return effects;
        };
        let (dates, mut reference_rows) = (&pair.level.dates, &reference_rows[..]);
        for rows in level_rows.chunk_by(|&row, &next| dates[row] == dates[next]) {
            let other_rows = reference_rows.split_off(..rows.len()).unwrap_or_default();
            let gather = |values: &[f64], rows: &[usize]| transform(rows.iter().map(|&row| values[row]).collect());
            let outcomes = gather(actual, rows);
            let [level, reference] = [gather(level, rows), gather(reference, other_rows)]
                .map(|scores| compute_correlation_influence(&outcomes, &scores));
            if let Some((level, reference)) = level.zip(reference) {
                let symbols = rows.iter().map(|&row| indices[&*pair.level.symbols[row]]);
                effects.add_date(dates[rows[0]], symbols.zip(level.iter().zip(reference).map(|(a, b)| a - b)));
            }
        }
        effects
    }
}

/// Each element's first-order effect on Pearson's correlation. `None` if the `outcomes` are all equal.
pub(super) fn compute_correlation_influence(outcomes: &[f64], scores: &[f64]) -> Option<Vec<f64>> {
    let normalize = |values: &[f64]| {
        let offset = values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
        let centred: Vec<f64> = values.iter().map(|value| value - values[0] - offset).collect();
        let norm = dot(&centred, &centred).sqrt();
        (norm > 0.0).then(|| centred.into_iter().map(|value| value / norm).collect::<Vec<_>>())
    };
    let outcomes = normalize(outcomes)?;
    let Some(scores) = normalize(scores) else { return Some(vec![0.0; outcomes.len()]) };
    let correlation = dot(&outcomes, &scores);
    Some(outcomes.iter().zip(scores).map(|(y, x)| x * y - correlation * (x * x + y * y) / 2.0).collect())
}

/// The variance that symbols add to the mean statistic of `arms[0]`, minus that of `arms[1]` if there is one.
///
/// It is the sum, over symbols, of the products of their contributions in different periods.
pub(super) fn compute_symbol_variance(arms: &[&[&SymbolEffects]]) -> Variance {
    let mut symbols: BTreeMap<&str, BTreeMap<i32, f64>> = BTreeMap::new();
    for (runs, sign) in arms.iter().zip([1.0, -1.0]) {
        let weight = sign / runs.iter().map(|run| run.date_count).sum::<usize>().max(1) as f64;
        for run in *runs {
            for (index, symbol) in run.symbols.iter().enumerate() {
                let periods = symbols.entry(symbol).or_default();
                run.periods
                    .iter()
                    .for_each(|(&period, sums)| *periods.entry(period).or_default() += weight * sums[index]);
            }
        }
    }
    let sum_cross_products = |periods: &BTreeMap<i32, f64>| {
        periods.values().sum::<f64>().powi(2) - periods.values().map(|sum| sum * sum).sum::<f64>()
    };
    let value = symbols.values().map(sum_cross_products).sum::<f64>().max(0.0);
    Variance { value, freedom: (symbols.len() as f64 - 1.0).max(1.0) }
}
