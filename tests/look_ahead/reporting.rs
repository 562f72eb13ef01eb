//! How a run shows suspects and assumptions.

use super::fixture::*;
use crate::pipeline::*;
use crate::trust::Desk;

const STUDY: &str = r#"let prices = dataset().prices;
let days = prices.join(read(param("file"), #{ known: "close" }));
study("s").vary("input", ["volume", "low", "x"])
    .trial(|v| days.windows(v.input, 1).target(close_return()).fit(ridge(1)))
    .compare("input", "x", "volume").compare("input", "low", "volume").run();"#;

fn build_desk(script: &str) -> Desk {
    let (desk, stocks) = (Desk::new(), generate_stocks());
    save(&build_prices(&stocks), &desk.path("data/prices.parquet"));
    save(&table(build_columns(&list_values(&stocks, |s, t| s.get_return(t, 0, 1)))), &desk.path("x.parquet"));
    desk.write("study.rhai", script);
    desk
}

#[test]
fn a_suspect_leads_the_outputs_and_leaves_the_verdict() {
    let desk = build_desk(STUDY);
    let printed = desk.ablate("run study.rhai --data data --set file=x.parquet --out out", 0);
    let lead = printed.lines().filter(|line| !line.is_empty()).nth(1).unwrap();
    assert!(
        lead.starts_with("SUSPECT: Possible look-ahead in x (study.rhai:2): column `x` may hold the future"),
        "{printed}"
    );
    let rows: Vec<String> = desk.read("out/comparisons.csv").lines().map(String::from).collect();
    assert!(
        rows[1].contains(",better,") && rows[1].ends_with(",x (study.rhai:2)") && rows[2].ends_with(','),
        "{rows:?}"
    );
    let page = desk.read("out/report.html");
    assert!(page.find("Possible look-ahead").unwrap() < page.find("is better than").unwrap());
}

#[test]
fn a_suspect_fails_a_strict_run_and_the_audit_until_it_is_accepted() {
    for (prefix, code) in [("", 1), ("accept_signal([\"y\", \"x*\"]);", 0)] {
        let desk = build_desk(&format!("{prefix}{STUDY}"));
        for command in ["run --strict", "audit"] {
            desk.ablate(&format!("{command} study.rhai --data data --set file=x.parquet --out out"), code);
        }
    }
}

#[test]
fn assumptions_name_survivors_and_static_files() {
    let desk = build_desk(STUDY);
    let sizes = list_values(&generate_stocks(), |s, t| if t == 0 { s.noise[0] } else { f64::NAN });
    save(&table(build_columns(&sizes).into_iter().filter(|(name, _)| *name != "date")), &desk.path("x.parquet"));
    let printed = desk.ablate("run study.rhai --data data --set file=x.parquet --out out --strict", 0);
    for text in [printed, desk.read("out/report.html")] {
        let assumptions = text.split_once("Assumptions").unwrap().1;
        assert_holds(assumptions, "survivors only: 24 of 24 trade until the last date");
        assert_holds(assumptions, "The rows of the file file (x) have no dates");
    }
}

#[test]
fn the_simulators_planted_effect_is_no_suspect() {
    let script = r#"let data = simulate(#{ effect: 0.9, symbols: 12, days: 400 });
        let tone = when(col("label") == "positive", 1, 0) - when(col("label") == "negative", 1, 0);
        let daily = data.news.by_trading_day(data.prices).group(["symbol", "date"], #{ tone: tone.sum() });
        study("s").trial(|v| data.prices.join(daily).add("tone", col("tone").fill_missing(0)).windows("tone", 1)
            .target(close_return()).fit(ridge())).run();"#;
    let run = Lab::new().run(script).unwrap();
    let ablate::study::Status::Done { metrics, .. } = &run.studies[0].rows[4].status else {
        panic!("the trial failed")
    };
    assert!(metrics[0] > 0.75 && run.get_suspects().next().is_none(), "{metrics:?}");
}

#[test]
fn forecasts_of_events_are_not_suspect_for_the_size_of_their_moves() {
    let lab = Lab::new().set("effect", "0.9").set("model", "logistic").set("seeds", "1");
    assert_eq!(lab.run_file("experiments/earnings.rhai").get_suspects().count(), 0);
}
