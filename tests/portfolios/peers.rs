//! Against pandas, alphalens-reloaded, statsmodels and bt, to 1e-9.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;

const STOCKS: usize = 14;

#[derive(Deserialize)]
struct Reference {
    dates: Vec<i32>,
    columns: BTreeMap<String, Vec<Option<f64>>>,
    factor_test: Factor,
    backtests: BTreeMap<String, Portfolio>,
}

#[derive(Deserialize)]
struct Factor {
    daily: BTreeMap<String, Vec<f64>>,
    metrics: BTreeMap<String, f64>,
    ic_t_5: f64,
    neutral_ic: Vec<f64>,
}

#[derive(Deserialize)]
struct Portfolio {
    value: Vec<f64>,
    holdings: Vec<f64>,
    metrics: BTreeMap<String, f64>,
}

fn reference() -> (Reference, Vec<Bar>) {
    let reference: Reference = serde_json::from_str(include_str!("../reference/portfolios.json")).unwrap();
    let bar = |cell: usize| {
        let [open, close, adjusted, score, size] =
            ["open", "close", "adj_close", "score", "size"].map(|name| reference.columns[name][cell].unwrap_or(NONE));
        let (symbol, date) = (format!("S{:02}", cell % STOCKS), reference.dates[cell / STOCKS]);
        Bar { symbol, date, open, close, adjusted, volume: 1.0, score, size }
    };
    let bars = (0..reference.dates.len() * STOCKS).map(bar).collect();
    (reference, bars)
}

#[test]
fn ic_matches_pandas_and_rank_ic_and_layers_match_alphalens() {
    let (Reference { factor_test: expected, .. }, bars) = reference();
    let found = review(&bars, "p.factor_test(p, #{ layers: 4, horizons: [1, 5] })");
    for (name, expected) in &expected.daily {
        assert_close(&numbers(&found, "daily", name), expected, name);
    }
    for (name, expected) in expected.metrics {
        assert_close(&[figure(&found, &name)], &[expected], &name);
    }
    assert_close(&[summary(&found, "decay").rows[1][4].number().unwrap()], &[expected.ic_t_5], "ic_t at 5 days");
}

#[test]
fn neutralised_scores_are_the_residuals_of_statsmodels() {
    let (reference, bars) = reference();
    let script = r#"p.select(["symbol", "date", "score", "size"]).factor_test(p, #{ neutralise: ["sector", "size"] })"#;
    let found = review(&bars, script);
    assert_close(&numbers(&found, "daily", "ic"), &reference.factor_test.neutral_ic, "ic");
    assert_eq!(figure(&review(&bars, r#"p.factor_test(p, #{ neutralise: "score" })"#), "ic"), 0.0);
}

#[test]
fn values_and_holdings_of_each_strategy_match_bt() {
    let (reference, bars) = reference();
    for (call, expected) in &reference.backtests {
        let found = review(&bars, &format!(r#"p.filter(!col("score").is_missing()).backtest(p, {call})"#));
        assert_close(&numbers(&found, "daily", "value"), &expected.value, call);
        let (table, mut held) = (found.dated_table("holdings").unwrap(), vec![0.0; expected.holdings.len()]);
        for (row, value) in numbers(&found, "holdings", "value").into_iter().enumerate() {
            let day = reference.dates.binary_search(&column::dates(&table, "date").unwrap().value(row)).unwrap();
            let stock: usize = column::texts(&table, "symbol").unwrap().value(row)[1..].parse().unwrap();
            held[(day - 1) * STOCKS + stock] = value;
        }
        assert_close(&held, &expected.holdings, call);
        for (name, &expected) in &expected.metrics {
            assert_close(&[figure(&found, name)], &[expected], name);
        }
    }
}

#[test]
fn weights_that_a_script_computes_trade_as_the_same_built_in_strategy() {
    let (reference, bars) = reference();
    let script = r#"let scored = p.filter(!col("score").is_missing());
        let top = (-col("score")).rank() * lit(1).daily_sum() < 4.5;
        scored.add("weight", top / 4).backtest(p, target_weights(), #{ score: "weight", fee: 0, random: 0 })"#;
    let expected = &reference.backtests["top_k(4), #{ fee: 0 }"].value;
    assert_close(&numbers(&review(&bars, script), "daily", "value"), expected, "value");
}
