//! Each bundled study forecasts a test day from the data of that moment as its run did.

use std::time::Instant;

use super::*;
use crate::pipeline::repository;

/// Runs an experiment, and forecasts a day of its test with each trial of the last fold and with the default ones.
/// The label files and the first store are gone by then.
fn check(desk: Desk, experiment: &str, conventions: &str) -> Forecast {
    let results = desk.lab.run_file(&format!("experiments/{experiment}.rhai")).studies.remove(0);
    assert_eq!(results.failures().next().map(|(_, cause)| cause), None);
    let last = results.rows.last().unwrap().done().unwrap();
    // Before a Tuesday to Friday with prices, so that no holiday hides the next open.
    let dates = &last.forecasts.dates;
    let at = (0..dates.len())
        .rev()
        .skip(dates.len() / 4)
        .find(|&at| experiment == "earnings" || dates.contains(&(dates[at] + 1)))
        .unwrap();
    let (date, decided_at) = (Day(dates[at]), last.decided_at[at]);
    let today = desk.as_of(conventions, date, decided_at);
    std::fs::remove_dir_all(desk.path("store")).unwrap();
    let _ = std::fs::remove_file(desk.path("labels.parquet"));

    let last_fold = results.rows.last().unwrap().fold;
    for row in results.rows.iter().filter(|row| row.fold == last_fold) {
        let predictor = desk.predictor(Some(&row.name())).unwrap();
        assert_agrees(&predictor.predict(&today, None).unwrap(), &results);
    }
    let predictor = desk.predictor(None).unwrap();
    let started = Instant::now();
    assert_agrees(&predictor.predict(desk.data(), Some(date)).unwrap(), &results);
    println!("{experiment}: {:?} for a forecast", started.elapsed());
    predictor.predict(&today, None).unwrap()
}

fn market(symbols: usize, days: usize) -> Desk {
    Desk::simulated(Simulation { symbols, days, headlines: 1.0, ..Simulation::default() })
}

#[test]
fn tegru_forecasts_every_symbol_with_its_own_model_and_the_saved_sentiment() {
    let mut desk = market(2, 260).set("seeds=1 epochs=1 lookback=5 scenario=ETS,CAS");
    let news = stored(&Dataset::simulated(&Simulation { seed: 9, days: 30, ..Simulation::default() }).unwrap(), "news");
    let labels = ["title", "label"].map(|name| news.column_by_name(name).unwrap().clone());
    desk.lab = desk.lab.with_file("labels", &crate::pipeline::table(["text", "label"].into_iter().zip(labels)));
    let forecast = check(desk, "tegru", NEW_YORK);
    assert_eq!((forecast.table.num_rows(), forecast.choices.len()), (2, 2));
}

#[test]
fn han_forecasts_as_its_latest_fold_did() {
    let forecast = check(market(6, 150).set("seeds=1 epochs=1 steps=2 arm=full k=2"), "han", NEW_YORK);
    assert_eq!(forecast.choices[0].fold, 2);
    assert_eq!(column::numbers(&forecast.table, "weight").unwrap(), [0.5, 0.5, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn earnings_forecasts_the_events_that_follow_the_last_bar() {
    let forecast = check(market(16, 400).set("seeds=1 epochs=1 lookback=5 model=logistic"), "earnings", NEW_YORK);
    assert!(forecast.table.num_rows() < 16, "only stocks with an event");
}

#[test]
fn cstock_weighs_its_picks_by_their_probabilities() {
    let forecast = check(market(4, 260).set("seeds=1 epochs=1 steps=2 days=3 k=2"), "cstock", NEW_YORK);
    let [up, weights] = ["p_up", "weight"].map(|name| column::numbers(&forecast.table, name).unwrap());
    assert_eq!(weights, [up[0] / (up[0] + up[1]), up[1] / (up[0] + up[1]), 0.0, 0.0]);
}

#[test]
fn polarity_calls_each_stock_with_all_three_classifiers() {
    let desk = market(4, 120).set("seeds=1 epochs=1 sample=200 rounds=1 kernel=linear terms=200");
    let forecast = check(desk, "polarity", NEW_YORK);
    for pick in rows(&forecast.table) {
        assert_eq!(pick["weight"].number(), Some(if pick["predicted"] == "up".into() { 0.25 } else { 0.0 }));
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_studies_forecast_real_data_as_their_runs_did() {
    let labels = repository("../shared/data/sentiment/sentfin.parquet").display().to_string();
    for (set, experiment, settings) in [
        ("us", "tegru", format!("symbol=ADBE,BABA scenario=ETS labels={labels}")),
        ("us", "earnings", format!("model=logistic inputs=sentiment labels={labels}")),
        ("cn", "han", "arm=full steps=2 stocks=999".to_owned()),
        ("us", "cstock", "arm=full steps=2".to_owned()),
        ("cn", "polarity", "classifier=svm kernel=rbf terms=800 rounds=1".to_owned()),
    ] {
        let data = repository("../shared/data").join(set);
        let conventions = std::fs::read_to_string(data.join("dataset.toml")).unwrap();
        check(Desk { lab: Lab::new() }.on(data).set("seeds=1 epochs=1").set(&settings), experiment, &conventions);
    }
}
