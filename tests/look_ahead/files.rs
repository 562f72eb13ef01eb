//! When the rows of a file that a script reads are known.

use ablate::arrow::array::{ArrayRef, Int64Array};
use serde_json::json;

use crate::pipeline::*;
use crate::trust::Desk;

fn build_lab<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Lab {
    Lab::on([("prices", bars(&[("A", 0, 10.0), ("A", 1, 11.0)]))]).with_file("file", &table(columns))
}

fn get_known_at(lab: &Lab, options: &str) -> serde_json::Value {
    lab.eval(&format!(r#"read(param("file"), #{{ {options} }}).values("known_at")"#))
}

#[test]
fn a_file_with_only_another_column_of_times_is_refused() {
    let integers = |value: i64| std::sync::Arc::new(Int64Array::from(vec![value])) as ArrayRef;
    for (name, times) in [
        ("timestamp", instants(&["2024-01-08T15:00:00Z"])),
        ("trade_date", integers(20_240_108)),
        ("日期", texts(&["2024-01-08"])),
        ("created_at", integers(1_704_726_000)),
        ("year", integers(2024)),
    ] {
        let refusal = build_lab([(name, times), ("x", numbers(&[1.0]))]).refusal(r#"read(param("file")).rows()"#);
        assert_holds(&refusal, &format!("column `{name}` holds dates or times"));
        assert_holds(&refusal, &format!("dated_by: \"{name}\""));
    }
}

#[test]
fn dated_by_names_the_column_that_dates_a_file() {
    let lab = build_lab([("trade_date", texts(&["2024-01-08"])), ("x", numbers(&[1.0]))]);
    assert_eq!(get_known_at(&lab, r#"dated_by: "trade_date", known: "close""#), json!(["2024-01-08T21:00:00Z"]));
    assert_eq!(lab.eval(r#"read(param("file"), #{ dated_by: "trade_date" }).values("date")"#), json!(["2024-01-08"]));
    assert_eq!(get_known_at(&lab, r#"known: "always""#), json!([null]));
}

#[test]
fn a_second_column_of_times_is_refused_only_if_it_is_later() {
    let build = |other: &str| build_lab([("date", dates(&["2024-01-08"])), ("revised", dates(&[other]))]);
    assert_eq!(get_known_at(&build("2024-01-08"), r#"known: "close""#), json!(["2024-01-08T21:00:00Z"]));
    assert_holds(
        &build("2024-01-09").refusal(r#"read(param("file")).rows()"#),
        "column `revised` is later than `date`",
    );
}

#[test]
fn no_option_moves_a_stated_time_earlier() {
    // 20:00 in New York.
    let evening = "2024-01-09T01:00:00Z";
    let lab = build_lab([
        ("date", dates(&["2024-01-08"])),
        ("known_at", instants(&[evening])),
        ("timing", texts(&["before_open"])),
    ]);
    for options in [r#"known: "close""#, r#"known: "by_timing""#, r#"known: "close", dated_by: "date""#] {
        assert_eq!(get_known_at(&lab, options), json!([evening]), "{options}");
    }
    assert_eq!(get_known_at(&build_lab([("date", instants(&[evening]))]), r#"known: "close""#), json!([evening]));
}

#[test]
fn join_known_takes_the_last_bar_of_a_day() {
    let hours = [17, 20, 15, 19, 16, 18];
    let times = hours.map(|hour| format!("2024-01-08T{hour}:00:00Z"));
    let lab = build_lab([
        ("date", instants(&times.each_ref().map(String::as_str))),
        ("hour", numbers(&hours.map(f64::from))),
    ]);
    assert_eq!(lab.eval(r#"data.prices.join_known(read(param("file"))).values("hour")"#), json!([null, 20.0]));
}

#[test]
fn a_published_file_gets_the_news_delay() {
    let desk = Desk::new();
    desk.write("data/dataset.toml", "market = \"XNYS\"\nnews_delay = \"5h\"\n");
    save(&table([("published", instants(&["2024-01-08T18:00:00Z"]))]), &desk.path("scores.parquet"));
    desk.write("show.rhai", r#"print(read(param("file")).values("known_at")[0]);"#);
    assert_holds(&desk.ablate("run show.rhai --data data --set file=scores.parquet", 0), "2024-01-08T23:00:00Z");
}

#[test]
fn a_date_without_a_match_is_known_when_a_match_could_have_arrived() {
    let lab = build_lab([("date", dates(&["2024-01-08"])), ("x", numbers(&[1.0]))]);
    let get_times = |known: &str| {
        lab.eval(&format!(r#"data.prices.join(read(param("file"), #{{ known: "{known}" }})).values("known_at")"#))
    };
    assert_eq!(get_times("close"), json!(["2024-01-08T21:00:00Z", "2024-01-09T21:00:00Z"]));
    let late = get_times("end_of_day");
    assert_eq!(late[1].as_str().unwrap().replace("01-10", "01-09"), late[0].as_str().unwrap());
}

#[test]
fn a_time_of_day_or_a_period_in_a_column_of_its_own_is_refused() {
    let get_refusal = |file, options: &str| {
        let lab = Lab::on([("prices", walks(&["A"], 3, 0))]).with_file("file", &file);
        lab.refusal(&format!(r#"read(param("file"), #{{ {options} }}).rows()"#))
    };
    let timed = table([("date", dates(&["2024-01-08"])), ("time", texts(&["20:00:00"]))]);
    assert_holds(&get_refusal(timed, r#"known: "close""#), "column `time` holds times of day");
    for name in ["fiscal_year", "yyyymm", "epoch"] {
        assert_holds(&get_refusal(table([(name, numbers(&[2024.0]))]), ""), "unclear when each row was known");
    }
}
