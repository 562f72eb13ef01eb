//! Whether one forecast carries more information about the outcome than another, whatever their scales.
//!
//! The statistic is the correlation of the outcome with the level's residual on the reference, minus the same with the
//! arms swapped. For standardised forecasts a and b with correlation ρ, that is the mean of
//! y (a − b) √((1 + ρ) / (1 − ρ)). It is antisymmetric, so training noise favours neither arm.

use std::ops::Range;

use super::estimate::{Matched, estimate_matched, match_rows};
use super::metrics::{Tally, dot};
use super::symbol_effects::{SymbolEffects, compute_symbol_variance};
use super::{Estimate, Metric, Pair, Predictions, Values};

const INFORMATION: Metric = Metric::of_sums("information", false, |sums| sums[0] / sums[1]);
/// Forecasts whose correlation is this near to 1 differ only by the rounding of single precision.
const COLLINEARITY_TOLERANCE: f64 = 1e-9;
/// A forecast with a smaller root mean square after centring is constant.
const CONSTANT_TOLERANCE: f64 = 1e-12;
/// The span, in dates, of the trailing mean by which forecasts are centred.
const CENTRING_SPAN: f64 = 40.0;
/// How many samples the trailing variance of returns counts as, beside those of the current date.
const VOLATILITY_PRIOR_WEIGHT: f64 = 10.0;
const MIN_PROBABILITY: f64 = 1e-6;

/// Estimates how much more information the level's forecasts carry than the reference's.
///
/// Each pair comes with the classes' shares of its training samples, which are empty for prices and returns.
pub fn estimate_information(pairs: &[(Pair, &[f64])], overlap: usize) -> Estimate {
    let mut effects = Vec::new();
    let to_matched = |&(Pair { seed, stream, level, reference }, class_shares): &(Pair, &[f64])| {
        let rows = match_rows(level, reference);
        let dates: Vec<i32> = rows[0].iter().map(|&row| level.dates[row]).collect();
        let terms = compute_terms([level, reference], &rows, &dates, class_shares);
        effects.push(SymbolEffects::from_terms(level, &rows[0], &terms, overlap));
        let tally = move |_, range: Range<usize>| Tally(vec![terms[range.clone()].iter().sum(), range.len() as f64]);
        Matched { seed, stream: stream.to_owned(), dates, tally: Box::new(tally) }
    };
    estimate_matched(pairs.iter().map(to_matched).collect(), INFORMATION, overlap, true)
        .with_symbol_variance(compute_symbol_variance(&[&effects.iter().collect::<Vec<_>>()]))
}

/// Each common sample's term of the statistic.
fn compute_terms(arms: [&Predictions; 2], rows: &[Vec<usize>; 2], dates: &[i32], class_shares: &[f64]) -> Vec<f64> {
    let date_sizes: Vec<usize> = dates.chunk_by(|left, right| left == right).map(<[i32]>::len).collect();
    let mut outcomes = extract_outcomes(&arms[0].values, &rows[0], class_shares);
    let mut forecasts = [0, 1].map(|arm| extract_forecasts(&arms[arm].values, &rows[arm]));
    for (index, outcome) in outcomes.iter_mut().enumerate() {
        let market_weights = compute_market_weights(outcome, &date_sizes);
        whiten(outcome, &date_sizes, &market_weights, false);
        forecasts.iter_mut().for_each(|columns| whiten(&mut columns[index], &date_sizes, &market_weights, true));
    }
    if let [returns] = &mut outcomes[..] {
        divide_by_volatility(returns, &date_sizes);
    }
    forecasts.iter_mut().for_each(|columns| divide_by_trailing_size(columns, &date_sizes, CONSTANT_TOLERANCE));
    let [outcomes, level, reference] = [&outcomes, &forecasts[0], &forecasts[1]].map(|columns| normalize(columns));
    let correlation = (dot(&level, &reference) / level.len() as f64).max(-1.0);
    let mut terms = vec![0.0; dates.len()];
    if correlation < 1.0 - COLLINEARITY_TOLERANCE {
        let [mut differences, reference] = forecasts;
        differences.iter_mut().flatten().zip(reference.iter().flatten()).for_each(|(value, other)| *value -= other);
        divide_by_trailing_size(&mut differences, &date_sizes, COLLINEARITY_TOLERANCE.sqrt());
        let weight = (2.0 * (1.0 + correlation)).sqrt();
        for (cell, (outcome, difference)) in outcomes.iter().zip(differences.iter().flatten()).enumerate() {
            terms[cell % dates.len()] += weight * outcome * difference;
        }
    }
    terms
}

/// One column of returns, or for each class its indicator less its share in training.
fn extract_outcomes(values: &Values, rows: &[usize], class_shares: &[f64]) -> Vec<Vec<f64>> {
    let gather = |value: &dyn Fn(usize) -> f64| rows.iter().map(|&row| value(row)).collect();
    match values {
        Values::Prices { last, actual, .. } => vec![gather(&|row| actual[row] / last[row] - 1.0)],
        Values::Returns { actual, .. } => vec![gather(&|row| actual[row])],
        Values::Classes { names, actual, .. } => {
            let get_share = |class: usize| class_shares.get(class).copied().unwrap_or(1.0 / names.len() as f64);
            let indicate = |class| gather(&|row| f64::from(actual[row] as usize == class) - get_share(class));
            (0..names.len()).map(indicate).collect()
        }
    }
}

/// One column of predicted returns, or for each class its logit, which temperature and class weights change linearly.
fn extract_forecasts(values: &Values, rows: &[usize]) -> Vec<Vec<f64>> {
    match values {
        Values::Prices { last, predicted, .. } => {
            vec![rows.iter().map(|&row| predicted[row] / last[row] - 1.0).collect()]
        }
        Values::Returns { predicted, .. } => vec![rows.iter().map(|&row| predicted[row]).collect()],
        Values::Classes { names, probabilities, .. } => {
            let (mut columns, mut logits) = (vec![Vec::with_capacity(rows.len()); names.len()], Vec::new());
            for &row in rows {
                let row = &probabilities[row * names.len()..][..names.len()];
                logits.clear();
                logits.extend(row.iter().map(|probability| probability.max(MIN_PROBABILITY).ln()));
                let mean = logits.iter().sum::<f64>() / names.len() as f64;
                columns.iter_mut().zip(&logits).for_each(|(column, logit)| column.push(logit - mean));
            }
            columns
        }
    }
}

fn split_by_date<'a>(mut values: &'a mut [f64], date_sizes: &[usize]) -> impl Iterator<Item = &'a mut [f64]> {
    date_sizes.iter().map(move |&size| values.split_off_mut(..size).unwrap_or_default())
}

/// For each date, the factor on its mean that makes the outcomes of its symbols uncorrelated:
/// √(σ² / (σ² + n σₘ²)), for the variances σ² of a symbol's own move and σₘ² of the market's.
fn compute_market_weights(outcomes: &mut [f64], date_sizes: &[usize]) -> Vec<f64> {
    let (sample_count, date_count) = (outcomes.len() as f64, date_sizes.len() as f64);
    let total = dot(outcomes, outcomes);
    let between: f64 =
        split_by_date(outcomes, date_sizes).map(|day| day.iter().sum::<f64>().powi(2) / day.len() as f64).sum();
    let own = (total - between) / (sample_count - date_count);
    let market = ((between - date_count * own) / sample_count).max(0.0);
    let is_estimable = sample_count > date_count && own > 0.0;
    date_sizes
        .iter()
        .map(|&size| if is_estimable { (own / (own + size as f64 * market)).sqrt() } else { 1.0 })
        .collect()
}

/// Multiplies each date's mean by its weight, if `is_centred` after subtracting the trailing mean of those means.
///
/// Centring by the mean of all dates would be look-ahead: a forecast that follows the price level would then seem to
/// predict returns.
fn whiten(values: &mut [f64], date_sizes: &[usize], market_weights: &[f64], is_centred: bool) {
    let mut centre = 0.0;
    for (index, (day, weight)) in split_by_date(values, date_sizes).zip(market_weights).enumerate() {
        let mean = day.iter().sum::<f64>() / day.len() as f64;
        if is_centred {
            centre += (mean - centre) / CENTRING_SPAN.min(index as f64 + 1.0);
        }
        day.iter_mut().for_each(|value| *value = *value - mean + weight * (mean - centre));
    }
}

/// Gives volatile and quiet dates the same weight.
fn divide_by_volatility(returns: &mut [f64], date_sizes: &[usize]) {
    let (mut variance, mut prior_weight) = (0.0, 0.0);
    for day in split_by_date(returns, date_sizes) {
        let weight = prior_weight + day.len() as f64;
        variance = (prior_weight * variance + dot(day, day)) / weight;
        prior_weight = weight.min(VOLATILITY_PRIOR_WEIGHT);
        day.iter_mut().filter(|_| variance > 0.0).for_each(|value| *value /= variance.sqrt());
    }
}

/// Divides each date's values by the root mean square of all `columns` up to that date; zeros while it is under
/// `tolerance`.
///
/// Dividing by that of all dates would be look-ahead: a forecast that follows the price level would weigh most in the
/// periods in which the price reverts.
fn divide_by_trailing_size(columns: &mut [Vec<f64>], date_sizes: &[usize], tolerance: f64) {
    let (mut square_sum, mut end) = (0.0, 0);
    for date_size in date_sizes {
        let rows = end..end + date_size;
        end = rows.end;
        square_sum += columns.iter().flat_map(|column| &column[rows.clone()]).map(|value| value * value).sum::<f64>();
        let size = (square_sum / (end * columns.len()) as f64).sqrt();
        let values = columns.iter_mut().flat_map(|column| &mut column[rows.clone()]);
        values.for_each(|value| *value = if size > tolerance { *value / size } else { 0.0 });
    }
}

/// The `columns` one after another, with a root mean square of 1; zeros if they are constant.
fn normalize(columns: &[Vec<f64>]) -> Vec<f64> {
    let mut values = columns.concat();
    let size = (dot(&values, &values) / values.len() as f64).sqrt();
    values.iter_mut().for_each(|value| *value = if size > CONSTANT_TOLERANCE { *value / size } else { 0.0 });
    values
}
