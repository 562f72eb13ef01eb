//! Levels, universes and backtests that must not depend on later events or on the scale of the data.

use ablate::market::Market;
use ablate::table::column::{self, from_numbers};
use serde_json::json;

use crate::pipeline::*;

#[test]
fn closes_adjusted_for_a_later_split_are_restored() {
    // A is adjusted for its 4-for-1 split, and B is not.
    let rows = [("A", 0, 25.0), ("A", 1, 26.0), ("A", 2, 27.0), ("B", 0, 100.0), ("B", 1, 104.0), ("B", 2, 27.0)];
    let lab = Lab::on([("prices", with(&bars(&rows), [("stock_splits", numbers(&[0.0, 0.0, 4.0].repeat(2)))]))]);
    assert_eq!(lab.eval(r#"data.prices.values("close")"#), json!([100.0, 104.0, 27.0, 100.0, 104.0, 27.0]));
    assert_eq!(lab.eval(r#"data.prices.only("A").values("adj_close")"#), json!([100.0, 104.0, 108.0]));
    assert_eq!(lab.eval(r#"data.prices.only("A").values("volume")"#), json!([25.0, 25.0, 100.0]));
}

#[test]
fn adjustment_factors_and_adjusted_levels_start_at_the_first_day() {
    let columns = [("adj_factor", numbers(&[0.25, 0.5, 1.0])), ("adj_open", numbers(&[20.0, 20.0, 20.0]))];
    let lab = Lab::on([("prices", with(&bars(&[("A", 0, 80.0), ("A", 1, 40.0), ("A", 2, 20.0)]), columns))]);
    assert_eq!(lab.eval(r#"data.prices.values("adj_factor")"#), json!([1.0, 2.0, 4.0]));
    assert_eq!(lab.eval(r#"data.prices.values("adj_open")"#), json!([80.0, 80.0, 80.0]));
}

#[test]
fn a_backtests_past_is_the_same_whether_a_halted_stock_resumes_or_not() {
    let prices = walks(&["A", "B", "C"], 100, 0);
    let compute_values = |resumption: u32| {
        let rows: Vec<u32> = (0..300).filter(|row| !(30..resumption).contains(row)).collect();
        let lab = Lab::on([("prices", column::take_rows(&prices, &rows).unwrap())]);
        lab.eval(r#"data.prices.backtest(data.prices, equal_weight(), #{ delisting_loss: 0.5 }).daily.values("value")"#)
    };
    let delisted = compute_values(100);
    for resumption in [40, 80] {
        let past = ..resumption as usize - 1;
        assert_eq!(compute_values(resumption).as_array().unwrap()[past], delisted.as_array().unwrap()[past]);
    }
}

#[test]
fn a_group_by_date_holds_only_members() {
    let members = table([
        ("symbol", texts(&["A", "B"])),
        ("from", dates(&["2024-01-08", "2024-01-09"])),
        ("to", dates(&["2024-12-31"; 2])),
    ]);
    let lab = Lab::on([
        ("prices", bars(&[("A", 0, 10.0), ("A", 1, 10.0), ("B", 0, 30.0), ("B", 1, 30.0)])),
        ("members", members),
    ]);
    assert_eq!(
        lab.eval(r#"data.prices.group("date", #{ mean: col("close").mean() }).values("mean")"#),
        json!([10.0, 20.0])
    );
    assert_eq!(lab.eval(r#"data.prices.group(["symbol", "date"], #{ n: count() }).rows()"#), json!(4));
}

#[test]
fn extreme_outliers_leave_a_columns_scale_as_it_is() {
    use ablate::samples::Scale;
    let values: Vec<f64> = (0..1000).map(|index| f64::from(index % 10)).collect();
    assert_eq!(Scale::fit_robust(values.iter().copied()), Scale::fit(values.iter().copied()));
    let spiked = values.iter().copied().chain([1e18; 30]);
    assert_eq!(Scale::fit_robust(spiked), Scale::fit(values.iter().copied()));
    // The rare values of a sparse column are no outliers.
    let sparse = (0..1000).map(|index| f64::from(index % 250 == 0) * 1e6);
    assert_eq!(Scale::fit_robust(sparse.clone()), Scale::fit(sparse));
}

#[test]
fn topk_dropout_rebuilds_at_a_new_fold_only_when_asked() {
    let prices = walks(&["A", "B", "C", "D"], 4, 0);
    // The order of the four stocks turns over with the fold, on the third day.
    let scores = (0..16).map(|row| f64::from(row / 4) * if row % 4 < 2 { 1.0 } else { -1.0 });
    let folds = (0..16).map(|row| f64::from(row % 4 >= 2));
    let lab = Lab::on([(
        "prices",
        with(&prices, [("score", from_numbers(scores.collect())), ("fold", from_numbers(folds.collect()))]),
    )]);
    let count_sales = |rebuild: bool| {
        let strategy = format!("topk_dropout(2, #{{ rebuild: {rebuild} }})");
        lab.eval(&format!(
            r#"data.prices.backtest(data.prices, {strategy}).orders.filter(col("side") == "sell").rows()"#
        ))
    };
    assert_eq!([count_sales(false), count_sales(true)], [json!(1), json!(2)]);
}

#[test]
fn price_limits_do_not_depend_on_the_scale_of_the_prices() {
    let market: Market = "XSHG".parse().unwrap();
    for scale in [1.0, 0.1, 0.021_37, 0.001, 37.3] {
        let is_locked = |price: f64| market.at_upper_limit("600000", weekday(0).0, 10.0 * scale, price * scale);
        assert_eq!([10.85, 10.9, 11.0].map(is_locked), [false, false, true], "{scale}");
        assert!(market.beyond_limit("600000", weekday(0).0, 10.0 * scale, 11.2 * scale), "{scale}");
    }
}

#[test]
fn a_cumulative_split_factor_changes_no_price_and_starts_at_one() {
    let rows = [("A", 0, 400.0), ("A", 1, 404.0), ("A", 2, 408.0), ("A", 3, 102.0)];
    let lab = Lab::on([("prices", with(&bars(&rows), [("split_factor", numbers(&[0.25, 0.25, 0.25, 1.0]))]))]);
    assert_eq!(lab.eval(r#"data.prices.values("close")"#), json!([400.0, 404.0, 408.0, 102.0]));
    assert_eq!(lab.eval(r#"data.prices.values("split_factor")"#), json!([1.0, 1.0, 1.0, 4.0]));
}
