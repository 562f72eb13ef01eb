//! The trivial forecasts that a model has to beat.

use super::{Kind, Predictions, Values};
use crate::random::Random;

/// The names of the [`baselines`] of a kind of prediction.
pub fn baseline_names(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Prices => &["no_change", "always_down"],
        Kind::Returns => &["no_change"],
        Kind::Classes => &["majority", "random"],
    }
}

/// The named baselines' predictions for the samples of `test`.
///
/// - Prices: `no_change`, and `always_down` by the least amount possible. They score alike, since no change counts
///   as "not up"; the second name shows where that trend accuracy comes from.
/// - Returns: `no_change`.
/// - Classes: `majority`, whose probabilities are `train_class_shares` (a class beyond its end has none), and
///   `random`, a uniform guess that depends only on the symbol and the date.
pub fn baselines(test: &Predictions, train_class_shares: &[f64]) -> Vec<(&'static str, Predictions)> {
    let values = match &test.values {
        Values::Prices { last, actual, .. } => {
            let forecast = |predicted| Values::Prices { last: last.clone(), actual: actual.clone(), predicted };
            let lower = last.iter().map(|price| price.next_down()).collect();
            vec![forecast(last.clone()), forecast(lower)]
        }
        Values::Returns { actual, .. } => {
            vec![Values::Returns { actual: actual.clone(), predicted: vec![0.0; actual.len()] }]
        }
        Values::Classes { names, actual, .. } => {
            let forecast =
                |probabilities| Values::Classes { names: names.clone(), actual: actual.clone(), probabilities };
            let mut shares = train_class_shares.to_vec();
            shares.resize(names.len(), 0.0);
            vec![forecast(shares.repeat(actual.len())), forecast(guesses(test, names.len()))]
        }
    };
    let on_test = |values| Predictions { symbols: test.symbols.clone(), dates: test.dates.clone(), values };
    baseline_names(test.kind()).iter().copied().zip(values.into_iter().map(on_test)).collect()
}

/// The name of the baseline that [`past_volatility`] gives.
pub const PAST_VOLATILITY: &str = "past_volatility";

/// For three classes, what volatility alone can do: the middle class for `calm` rows, else a guess at either end.
pub fn past_volatility(test: &Predictions, calm: &[bool]) -> Option<Predictions> {
    let Values::Classes { names, actual, .. } = &test.values else { return None };
    let coins = guesses(test, 2);
    let rows = calm
        .iter()
        .zip(coins.chunks(2))
        .flat_map(|(&calm, coin)| tilted(3, if calm { 1 } else { 2 * Values::most_probable(coin) }));
    let values = Values::Classes { names: names.clone(), actual: actual.clone(), probabilities: rows.collect() };
    (names.len() == 3 && calm.len() == actual.len()).then(|| Predictions {
        symbols: test.symbols.clone(),
        dates: test.dates.clone(),
        values,
    })
}

/// Uniform probabilities, tilted just enough to pick a class, so that the log loss is that of knowing nothing.
fn tilted(classes: usize, guess: usize) -> impl Iterator<Item = f64> {
    const TILT: f64 = 1e-6;
    (0..classes).map(move |class| (1.0 - TILT) / classes as f64 + if class == guess { TILT } else { 0.0 })
}

/// A uniform guess for each row.
fn guesses(test: &Predictions, classes: usize) -> Vec<f64> {
    let root = Random::new(0).fork("random baseline");
    let guess = |(symbol, date)| tilted(classes, root.fork(format_args!("{symbol}/{date}")).below(classes));
    test.symbols.iter().zip(&test.dates).flat_map(guess).collect()
}
