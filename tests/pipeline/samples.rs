use std::num::NonZeroUsize;

use ablate::registry::Arguments;
use ablate::samples::{Classes, Fold, Labels, Learn, Samples, Split, Target};
use ablate::table::column::to_numbers;
use serde_json::json;

use super::*;

fn fold_in(data: &Dataset, window: Value, target: Target, split: Value, fold: usize) -> Result<Fold> {
    let samples = Samples::new(data.table("prices")?, None)?.with_window(Arguments::from(window).parse("windows")?)?;
    let samples = samples.with_target(target)?.with_split(serde_json::from_value::<Split>(split).unwrap())?;
    samples.fold(&Lab::new().host.evaluator(), fold)
}

fn fold_of(prices: &RecordBatch, window: Value, target: Target) -> Fold {
    let data = Dataset::from_tables("XNYS".parse().unwrap(), [("prices", prices.clone())]).unwrap();
    fold_in(&data, window, target, json!({ "holdout": {} }), 0).unwrap()
}

fn next_close() -> Target {
    Target::next_close(Learn::Return)
}

fn gathered(fold: &Fold, sample: u32) -> Vec<f32> {
    let input = &fold.examples.inputs.0["window"];
    let mut values = vec![0.0; input.shape().iter().product()];
    input.gather(&[sample], &mut values);
    values
}

fn range(numbers: std::ops::Range<u32>) -> Vec<u32> {
    numbers.collect()
}

/// Closes of 1, 2, ..., 100.
fn ramp() -> RecordBatch {
    bars(&(0..100).map(|day| ("A", day, day as f64 + 1.0)).collect::<Vec<_>>())
}

#[test]
fn every_lookback_shares_the_dates_of_the_split() {
    for lookback in [1, 30] {
        let fold = fold_of(&ramp(), json!({ "columns": "close", "lookback": lookback }), next_close());
        assert_eq!(fold.examples.train, range(lookback - 1..70));
        assert_eq!(fold.examples.validation, range(70..80));
        // The last day has no next close.
        assert_eq!(fold.test, range(80..99));
    }
}

#[test]
fn a_sample_whose_outcome_is_after_the_next_parts_first_decision_is_dropped() {
    let window = json!({ "columns": "close", "lookback": 1 });
    let five_days = fold_of(&ramp(), window.clone(), Target::close_return(NonZeroUsize::new(5).unwrap()));
    // Day 65's outcome is the close of day 70, at which validation first decides.
    assert_eq!((five_days.examples.train, five_days.examples.validation), (range(0..66), range(70..76)));
    // Day 69's outcome is the open of day 71, just after the decision of day 70.
    let traded = fold_of(&ramp(), window, Target::traded_return(NonZeroUsize::MIN));
    assert_eq!(traded.examples.train, range(0..69));
    assert_eq!(traded.outcomes[3].change(), 6.0 / 5.0 - 1.0);
}

#[test]
fn walk_forward_folds_tile_the_test_dates_and_train_on_the_past() {
    let data = Dataset::from_tables("XNYS".parse().unwrap(), [("prices", ramp())]).unwrap();
    let split = json!({ "walk_forward": { "folds": 3, "test": 0.3, "validation": 5, "train": 40 } });
    for (number, start) in [70, 80, 90].into_iter().enumerate() {
        let fold =
            fold_in(&data, json!({ "columns": "close", "lookback": 1 }), next_close(), split.clone(), number).unwrap();
        assert_eq!(
            (fold.examples.train, fold.examples.validation),
            (range(start - 45..start - 5), range(start - 5..start))
        );
        assert_eq!(fold.test, range(start..(start + 10).min(99)));
    }
    let dated = json!({ "holdout": { "train": weekday(49).to_string(), "validation": weekday(59).to_string() } });
    assert_eq!(
        fold_in(&data, json!({ "columns": "close", "lookback": 1 }), next_close(), dated, 0).unwrap().test,
        range(60..99)
    );
}

#[test]
fn inputs_are_scaled_on_training_rows_and_clipped() {
    let fold = fold_of(&ramp(), json!({ "columns": ["close", "volume"], "lookback": 2, "clip": 3 }), next_close());
    // The training rows hold 1 to 70: mean 35.5, variance (70² - 1) / 12. The volume never changes.
    let score = |close: f64| ((close - 35.5) / (4899.0f64 / 12.0).sqrt()) as f32;
    assert_eq!(gathered(&fold, 80), [score(80.0), score(81.0)]);
    assert_eq!(gathered(&fold, 98), [3.0, 3.0]);
    assert_eq!(fold.fitted.windows[0].dropped, [("volume".to_owned(), "constant in training".to_owned())]);
}

#[test]
fn nothing_fitted_and_no_label_changes_with_the_test_part() {
    for (seed, target) in
        [next_close(), Target::next_close(Learn::Level), next_close().in_classes(Classes::Quantiles(3)).unwrap()]
            .into_iter()
            .enumerate()
    {
        let prices = walks(&["A", "B"], 100, seed as u64);
        let noise = |salt| walks(&["A", "B"], 100, salt)["close"].clone();
        let prices = with(&prices, [("x", noise(10)), ("y", noise(11))]);
        // Day 80's close is still the outcome of the last validation sample.
        let scaled = |name| {
            from_numbers(
                to_numbers(&prices[name])
                    .unwrap()
                    .iter()
                    .enumerate()
                    .map(|(row, v)| if row % 100 > 80 { v * row as f64 } else { *v })
                    .collect(),
            )
        };
        let changed = with(&prices, ["close", "open", "x", "y"].map(|name| (name, scaled(name))));
        let window = json!({ "columns": ["adj_close", { "columns": ["close", "open", "x", "y"] }], "lookback": 5 });
        let [before, after] = [&prices, &changed].map(|prices| fold_of(prices, window.clone(), target.clone()));
        assert_eq!(json!(before.fitted), json!(after.fitted));
        assert_eq!(before.fitted.windows[0].dropped[0], ("open".to_owned(), "VIF of 5 or more".to_owned()));
        match (&before.examples.labels, &after.examples.labels) {
            (Labels::Values { values: a, .. }, Labels::Values { values: b, .. }) => assert_eq!(a, b),
            (Labels::Classes { ids: a, .. }, Labels::Classes { ids: b, .. }) => {
                assert_eq!(a, b);
                assert_eq!(before.examples.train.iter().filter(|&&sample| a[sample as usize] == 1).count(), 132 / 3);
            }
            _ => unreachable!(),
        }
    }
}

#[test]
fn an_adjusted_level_is_rebased_within_its_window() {
    let doubling = bars(&(0..100).map(|day| ("A", day, 2f64.powi(day as i32))).collect::<Vec<_>>());
    let prices = with(
        &doubling,
        [(
            "close",
            numbers(&(0..100).map(|day| 2f64.powi(day) * if day == 98 { 1.5 } else { 1.0 }).collect::<Vec<_>>()),
        )],
    );
    let data = Dataset::from_tables("XNYS".parse().unwrap(), [("prices", prices)]).unwrap();
    let fold = fold_in(
        &data,
        json!({ "columns": "adj_close", "lookback": 2 }),
        Target::next_close(Learn::Level),
        json!({ "holdout": {} }),
        0,
    )
    .unwrap();
    // Every training window is [1/2, 1], whatever its level: mean 3/4, deviation 1/4.
    assert_eq!((gathered(&fold, 5), gathered(&fold, 90)), (vec![-1.0, 1.0], vec![-1.0, 1.0]));
    assert_eq!(gathered(&fold, 98), [((1.0 / 3.0 - 0.75) / 0.25) as f32, 1.0]);
}

#[test]
fn missing_values_are_carried_averaged_or_dropped() {
    let holed = |missing: &dyn Fn(usize) -> bool| {
        from_numbers((0..100).map(|day| if missing(day) { f64::NAN } else { (day % 2) as f64 }).collect())
    };
    let prices =
        with(&ramp(), [("x", holed(&|day| day < 10 || day == 84)), ("rare", holed(&|day| day != 3 && day != 4))]);
    let fold =
        |missing: &str| fold_of(&prices, json!({ "columns": "x", "lookback": 2, "missing": missing }), next_close());
    assert_eq!((fold("carry").examples.train[0], gathered(&fold("carry"), 84)), (11, vec![1.0, 1.0]));
    assert_eq!((fold("mean").examples.train[0], gathered(&fold("mean"), 84)), (1, vec![1.0, 0.0]));
    assert_eq!(fold("drop").test[3..5], [83, 86]);
    let sparse = fold_of(&prices, json!({ "columns": ["close", "rare"], "lookback": 2 }), next_close());
    assert_eq!(sparse.fitted.windows[0].dropped, [("rare".to_owned(), "mostly missing in training".to_owned())]);
}

#[test]
fn suspended_locked_and_non_member_days_leave_the_labels_and_are_counted() {
    let close = |day: usize| if day < 90 { 10.0 + 0.01 * (day % 7) as f64 } else { 11.06 };
    let rows: Vec<_> = ["600000.SS", "600001.SS"]
        .into_iter()
        .flat_map(|symbol| (0..100).map(move |day| (symbol, day, close(day))))
        .collect();
    let volume: Vec<f64> = (0..200).map(|row| if row == 85 { 0.0 } else { 1.0 }).collect();
    let members = table([
        ("symbol", texts(&["600000.SS", "600001.SS"])),
        ("from", texts(&["", ""])),
        ("to", texts(&["", &weekday(79).to_string()])),
    ]);
    let tables = [("prices", with(&bars(&rows), [("volume", numbers(&volume))])), ("members", members)];
    let data = Dataset::from_tables("XSHG".parse().unwrap(), tables).unwrap();
    let fold = fold_in(
        &data,
        json!({ "columns": "close", "lookback": 1 }),
        Target::traded_return(NonZeroUsize::MIN),
        json!({ "holdout": {} }),
        0,
    )
    .unwrap();
    // Day 85 is the exit of 83 and the entry of 84. Day 90 opens at 110% of 10.05, rounded to a cent.
    assert_eq!(fold.test, [80, 81, 82, 85, 86, 87, 88, 90, 91, 92, 93, 94, 95, 96, 97]);
    let count = |part: &str| fold.dropped.iter().find(|(reason, _)| reason.contains(part)).map(|(_, rows)| *rows);
    assert_eq!([count("did not trade"), count("price limit"), count("not a member")], [Some(2), Some(1), Some(20)]);
}

#[test]
fn a_row_from_the_future_is_refused_at_its_script_line() {
    let news = table([
        ("published", instants(&["2024-01-08T22:00Z"])),
        ("title", texts(&["evening"])),
        ("symbol", texts(&["A"])),
    ]);
    let lab = Lab::on([("prices", walks(&["A", "B"], 100, 0)), ("news", news)]);
    let finals = r#"data.prices.group("symbol", #{ x: col("close").mean() })"#;
    let leaks = [
        format!("data.prices.join({finals})"),
        format!(
            r#"data.prices.join({finals}.filter(col("x") < 0).join({finals}.without("x"))).join({finals}.filter(col("symbol") == "A"), #{{ prefix: "a" }}).filter(col("ax").is_missing())"#
        ),
        r#"data.prices.sort("close").head(190)"#.to_owned(),
        r#"data.prices.join_known(data.news, #{ at: "next_open" })"#.to_owned(),
        r#"data.prices.add("date", col("date").lag()).filter(!col("date").is_missing())"#.to_owned(),
    ];
    for leak in leaks {
        let script = format!(
            "let data = dataset();\nstudy(\"leak\").trial(|v| {leak}\n.windows(\"close\", 2).target(next_close()).fit({TINY})).run();"
        );
        let error = lab.run(&script).err().expect(&leak);
        assert_holds(error.message(), "look-ahead: the row of");
        assert_eq!(error.origins()[0].line, 3);
    }
    let in_time = format!(
        r#"study("ok").trial(|v| dataset().prices.join_known(dataset().news, #{{ at: "next_open" }}).windows("close", 2).target(traded_return()).fit({TINY})).run();"#
    );
    assert!(lab.run(&in_time).unwrap().is_complete());
}

#[test]
fn the_target_ignores_what_a_script_did_to_its_table() {
    let lab = Lab::on([("prices", ramp())]);
    let days = r#"data.prices.filter(col("close") != 91).add("close", col("close") * 1000)"#;
    let found = lab.eval(&format!(r#"study("s").seeds(1).trial(|v| {days}.windows("close", 1).target(next_close()).split(holdout()).fit({TINY})).run().outcomes.values("actual")"#));
    assert_eq!(found, json!((81..=100).filter(|&close| close != 92).map(f64::from).collect::<Vec<_>>()));
}
