use std::collections::BTreeMap;

use ablate::arrow::array::Int32Array;
use ablate::recipe::{Packing, Verifying, pack};
use ablate::table::Plan;
use ablate::{Dataset, Error, Host};

use super::*;

fn times(prices: RecordBatch, by: f64) -> Result<RecordBatch> {
    with_x(&prices, column::numbers(&prices, "close")?.iter().map(|close| close * by).collect())
}

fn rates(values: &[f64]) -> RecordBatch {
    table([("Date", dates(&["2024-01-05", "2024-01-09"])), ("Rate", numbers(values))])
}

fn lab() -> Lab {
    let mut lab = Lab::on([("prices", bars(&[("A", 0, 1.0), ("A", 1, 2.0), ("A", 2, 3.0)]))]);
    lab.host = lab.host.with_function("times", times).with_table("rates", &rates(&[5.0, 4.0])).unwrap();
    lab
}

fn column_of(lab: &Lab, script: &str, name: &str) -> Vec<f64> {
    column::numbers(&value(lab, script).try_into().unwrap(), name).unwrap()
}

#[test]
fn a_table_from_memory_is_dated_as_a_file_is_and_a_result_comes_back_as_arrow() {
    let lab = lab();
    // The second rate is dated on the second day: known after its close, or at it.
    assert_eq!(column_of(&lab, r#"dataset().prices.join_known(table("rates"))"#, "rate"), [5.0, 5.0, 4.0]);
    assert_eq!(column_of(&lab, r#"dataset().prices.join_known(table("rates", "close"))"#, "rate"), [5.0, 4.0, 4.0]);
    assert_holds(&lab.refusal(r#"table("rate")"#), "did you mean `rates`?");
    assert_holds(&Lab::new().refusal(r#"table("rates")"#), "Host::with_table");
    assert!(files_below(lab.folder.path()).is_empty());
}

#[test]
fn a_scripts_value_holds_tables_and_plain_values_and_nothing_else() {
    let lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let study = r#"study("s").seeds(2).trial(|v| dataset().prices.windows("close", 2).target(next_close()).split(holdout()).fit(ridge())).run()"#;
    let found = value(&lab, &format!(r#"#{{ results: {study}.results, more: [1, 2.5, "a", (), true] }}"#));
    // Two trials and two baselines.
    assert_eq!(found.get::<RecordBatch>("results").unwrap().num_rows(), 4);
    assert_eq!(found.get::<Vec<Data>>("more").unwrap(), [1.into(), 2.5.into(), "a".into(), Data::Missing, true.into()]);
    let refusal = found.get::<Vec<f64>>("more").unwrap_err();
    assert_eq!(refusal.message(), "entry `more`: item 2: expected a number, and got text");

    let script = Script::from_text("test.rhai", study);
    assert_holds(
        lab.host.eval(&script, lab.inputs.clone()).err().unwrap().message(),
        "cannot take this finished study",
    );
    assert!(lab.host.run(&script, lab.inputs.clone()).is_ok());
}

#[test]
fn a_function_takes_and_gives_plain_values_and_tables() {
    let mut lab = lab();
    let narrow = std::sync::Arc::new(Int32Array::from(vec![7, 8]));
    lab.host = (lab.host)
        .with_function("total", |items: Vec<f64>, start: Option<f64>| {
            Ok(items.iter().sum::<f64>() + start.unwrap_or(0.0))
        })
        .with_function("echo", |anything: Data| Ok(anything))
        .with_function("keys_of", |map: BTreeMap<String, Data>| Ok(map.into_keys().collect::<Vec<_>>()))
        .with_function("undefined", || Ok(f64::NAN))
        .with_function("fetch", move || Ok(with(&rates(&[0.0, 0.0]), [("Count", narrow.clone() as _)])));
    let plain = r#"[total([1, 2.5]), [1].total(2), echo(#{ a: [1, "b"] }).a[1], keys_of(#{ k: 1 }), undefined()]"#;
    assert_eq!(lab.eval(plain), serde_json::json!([3.5, 3.0, "b", ["k"], null]));
    assert_eq!(column_of(&lab, "dataset().prices.times(2)", "x"), [2.0, 4.0, 6.0]);
    assert_eq!(column_of(&lab, r#"dataset().prices.add("RSI", 1).echo().select("RSI")"#, "RSI"), [1.0; 3]);
    assert_eq!(column_of(&lab, "dataset().prices.join_known(fetch())", "count"), [7.0, 7.0, 8.0]);
}

#[test]
fn a_functions_error_keeps_its_kind_and_points_at_the_call() {
    let mut lab = lab();
    lab.host = (lab.host)
        .with_function("quote", |_: String| Err::<f64, _>(Error::new(ErrorKind::Network, "it is down").hint("wait")))
        .with_function("bare", |table: RecordBatch| Ok(table.project(&[0])?))
        .with_function("pair", |table: RecordBatch| Ok(vec![table.clone(), table]));
    let error = lab.run("let a = 1;\nlet b = quote(\"A\");").err().unwrap();
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::Network, "quote: it is down (wait)".to_owned()));
    assert_eq!((error.origins()[0].line, error.origins()[0].column), (2, 9));
    for (code, message) in [
        (r#"data.prices.times("2")"#, "times: argument 2: expected a number, and got text"),
        ("data.prices.times()", "times: argument 2: expected a number, and got nothing"),
        ("data.prices.times(1, 2)", "times: it takes 2 argument(s), and got 3"),
        (r#"times(col("a"), 2)"#, "times: the host cannot take this expression"),
        ("times([data.prices], 2)", "cannot take a table inside an array"),
        ("data.prices.bare()", "the table that `bare` gave: no column `known_at`"),
        ("data.prices.pair()", "pair: a function gives one table"),
        ("data.prices.timez(2)", "did you mean `times`?"),
        ("data.prices.supplied()", "unknown function"),
    ] {
        assert_holds(&lab.refusal(code), message);
    }
}

#[test]
fn a_function_cannot_have_a_built_in_or_uncallable_name() {
    for (name, reason) in
        [("windows", "built-in"), ("my-score", "could call"), ("while", "could call"), ("", "could call")]
    {
        let mut lab = Lab::new();
        lab.host = lab.host.with_function(name, || Ok(1));
        assert_holds(&lab.refusal(""), reason);
    }
}

const STUDY: &str = r#"
    let days = dataset().prices.times(2).join_known(table("rates")).add("x", col("x").change() + col("rate"));
    study("s").seeds(1).trial(|v| days.windows("x", 2).target(next_close()).split(holdout()).fit(ridge())).run();
"#;

fn host(lab: &Lab, rate: f64, factor: f64) -> Host {
    let host = lab.host.clone().with_function("times", move |prices: RecordBatch, by: f64| times(prices, by * factor));
    host.with_table("rates", &rates(&[5.0, rate])).unwrap()
}

#[test]
fn a_trial_is_trained_again_only_if_a_table_or_a_functions_result_changes() {
    let lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let trained = |(rate, factor)| {
        host(&lab, rate, factor).run(&Script::from_text("s", STUDY), lab.inputs.clone()).unwrap().studies[0].trained
    };
    assert_eq!([(4.0, 1.0), (4.0, 1.0), (3.0, 1.0), (4.0, 2.0)].map(trained), [1, 0, 1, 1]);
}

#[test]
fn a_saved_plan_calls_the_function_again_and_reads_todays_table() {
    let lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let results = &host(&lab, 4.0, 1.0).run(&Script::from_text("s", STUDY), lab.inputs.clone()).unwrap().studies[0];
    let bytes = results.model(results.rows[0].id).unwrap();
    let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    let saved: serde_json::Value = serde_json::from_str(&header.metadata().as_ref().unwrap()["ablate"]).unwrap();

    let today = [("prices", bars(&[("B", 2, 1.0), ("B", 3, 1.5)]))];
    let sources = Dataset::from_tables("XNYS".parse().unwrap(), today).unwrap().table("prices").unwrap().sources();
    let later = host(&lab, 9.0, 1.0);
    let plan = Plan::from_json(&saved["plan"], later.operations(), &sources).unwrap();
    assert_eq!(column::numbers(&later.evaluator().evaluate(&plan).unwrap().table, "x").unwrap()[1], 0.5 + 9.0);
    let refusal = Plan::from_json(&saved["plan"], lab.host.operations(), &sources).err().unwrap();
    assert_eq!(refusal.message(), "the host has no function `times`");
}

#[test]
fn verifying_names_the_table_or_the_function_that_differs() {
    let mut lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let out = lab.folder.path().join("out");
    lab.inputs.out = Some(out.clone());
    host(&lab, 4.0, 1.0).run(&Script::from_text("s.rhai", STUDY), lab.inputs.clone()).unwrap();
    let given = Verifying { data: lab.inputs.data.clone(), ..Verifying::default() };
    let differing = |rate, factor| Vec::from_iter(host(&lab, rate, factor).verify(&out, &given).unwrap().inputs);

    assert!(host(&lab, 4.0, 1.0).verify(&out, &given).unwrap().is_identical());
    assert_eq!(differing(3.0, 1.0), ["the host's table `rates` differs"]);
    assert_eq!(differing(4.0, 2.0), ["the result of the host's function `times` differs"]);
    assert_eq!(lab.host.verify(&out, &given).err().unwrap().message(), "the host has no table `rates`");
    let packed = pack(&out, &lab.folder.path().join("recipe.zip"), &Packing::default()).unwrap();
    assert!(packed.left_out.contains(&"rates".to_owned()));
}

#[test]
fn a_forecast_through_a_hosts_function_and_table_is_the_runs_own() {
    let mut lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let (host, out) = (host(&lab, 4.0, 1.0), lab.folder.path().join("out"));
    lab.inputs.out = Some(out.clone());
    let run = host.run(&Script::from_text("s.rhai", STUDY), lab.inputs.clone()).unwrap();
    let predicted = column::numbers(&run.studies[0].predictions_table().unwrap(), "predicted").unwrap();

    // The last day that has an outcome.
    let forecast = host.predictor(&out, None).unwrap().predict(&lab.inputs.data.unwrap(), Some(weekday(118))).unwrap();
    assert!((column::numbers(&forecast.table, "predicted").unwrap()[0] - predicted.last().unwrap()).abs() < 1e-9);
}
