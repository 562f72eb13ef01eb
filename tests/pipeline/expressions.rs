use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

#[test]
fn expressions_match_pandas() {
    #[derive(serde::Deserialize)]
    struct Reference {
        symbol: Vec<String>,
        day: Vec<usize>,
        close: Vec<f64>,
        x: Vec<Option<f64>>,
        expected: BTreeMap<String, Vec<Option<f64>>>,
    }
    let Reference { symbol, day, close, x, expected } =
        serde_json::from_str(include_str!("../reference/expressions.json")).unwrap();
    let rows: Vec<_> = (0..day.len()).map(|row| (symbol[row].as_str(), day[row], close[row])).collect();
    let lab = Lab::on([("prices", with(&bars(&rows), [("x", Arc::new(Float64Array::from(x)) as ArrayRef)]))]);
    for (code, values) in expected {
        // The order of the rows must not matter.
        let found =
            lab.eval(&format!(r#"data.prices.sort("close").add("y", {code}).sort(["symbol", "date"]).values("y")"#));
        assert_close(&found, &values, &code);
    }
}

#[test]
fn whole_numbers_and_dates_compare_with_columns_on_either_side() {
    let lab = Lab::on([("prices", bars(&[("A", 0, 1.0), ("A", 1, 2.0), ("A", 2, 3.0)]))]);
    let kept = |condition: &str| lab.eval(&format!(r#"data.prices.filter({condition}).values("close")"#));
    assert_eq!(kept(r#"col("close") > 2"#), json!([3.0]));
    assert_eq!(kept(r#"2 > col("close")"#), json!([1.0]));
    assert_eq!(kept(r#"!(col("close") == 2.0)"#), json!([1.0, 3.0]));
    assert_eq!(kept(r#"col("date") >= "2024-01-09""#), json!([2.0, 3.0]));
    assert_eq!(kept(r#"(col("close") - 2) * -1 == 0"#), json!([2.0]));
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(vec![r#"col("close")"#, r#"col("momentum_rsi")"#, r#"col("trend_psar")"#])
        .prop_map(String::from);
    let methods = vec![
        "lag(2)",
        "diff()",
        "change(3)",
        "ema(3)",
        "rank()",
        "zscore()",
        "daily_max()",
        "daily_std()",
        "rolling_mean(4)",
        "rolling_std(3)",
        "rolling_min(2)",
        "rolling_max(5)",
        "rolling_sum(2)",
        "fill_forward()",
        "ln()",
        "fill_missing(0)",
    ];
    leaf.prop_recursive(4, 12, 2, move |inner| {
        prop_oneof![
            (inner.clone(), prop::sample::select(methods.clone())).prop_map(|(x, method)| format!("{x}.{method}")),
            (inner.clone(), prop::sample::select(vec!["+", "-", "*", "/"]), inner.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (inner.clone(), inner).prop_map(|(a, b)| format!("when({a} > {b}, {a}, 0)")),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_expression_changes_when_later_rows_change(code in expression(), cut in 20usize..40, seed in 0u64..100) {
        let whole = walks(&["A", "B", "C"], 45, seed);
        let is_later: Vec<bool> = (0..135).map(|row| row % 45 > cut).collect();
        let other = walks(&["A", "B", "C"], 45, seed + 1);
        let mixed = |name| ablate::arrow::compute::kernels::zip::zip(&is_later.clone().into(), &other[name], &whole[name]).unwrap();
        // A later dividend changes every earlier adjusted close.
        let adjusted = ablate::table::column::to_numbers(&mixed("close")).unwrap();
        let adjusted: Vec<f64> = adjusted.iter().zip(&is_later).map(|(close, later)| if *later { *close } else { close / 2.0 }).collect();
        let changed = with(&whole, ["open", "high", "low", "close"].map(|name| (name, mixed(name))).into_iter().chain([("adj_close", numbers(&adjusted))]));
        let script = format!(r#"data.prices.indicators().add("y", {code} + col("adj_close")).between((), "{}").values("y")"#, weekday(cut));
        prop_assert_eq!(Lab::on([("prices", whole.clone())]).eval(&script), Lab::on([("prices", changed)]).eval(&script));
    }
}
