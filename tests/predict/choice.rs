//! Which trials forecast.

use super::*;

const STUDY: &str = r#"
    let sentiment = data.news.clean_text().learn("label").daily_sentiment(data.prices);
    study("Choice").vary("symbol", ["SIM01", "SIM02"]).vary("column", ["volume", "open", "placebo"]).seeds(2).metric("rmse")
        .trial(|v| {
            let days = data.prices.join(if v.column == "placebo" { sentiment.placebo() } else { sentiment });
            days.only(v.symbol).windows(if v.column == "placebo" { "news_*" } else { v.column }, 2)
                .target(next_close()).split(walk_forward(2))
                .fit(input("window").flatten().dense(1), #{ epochs: 1 })
        })
        .run();
"#;

#[test]
fn each_symbol_gets_the_latest_folds_best_arm_and_seed_on_validation_and_never_a_placebo() {
    let desk = Desk::small();
    let results = desk.run(STUDY);
    // Test figures say the opposite of validation figures, and the first fold and the placebo look best of all.
    let figure = |column: &str, fold: &str, seed: &str, symbol: &str| match (column, fold, seed) {
        ("placebo", ..) | (_, "0", _) => 0.1,
        ("volume", _, "0") => 1.0,
        ("volume", ..) if symbol == "SIM01" => 9.0,
        (.., "1") => 2.0,
        _ => 3.0,
    };
    let mut grid = results.results_grid();
    let place = |name: &str| grid.header.iter().position(|column| column == name).unwrap();
    let ([test, validation], keys) =
        (["rmse", "validation_rmse"].map(place), ["column", "fold", "seed", "symbol"].map(place));
    for row in &mut grid.rows {
        let [column, fold, seed, symbol] = keys.map(|at| row[at].to_string());
        let figure = figure(&column, &fold, &seed, &symbol);
        (row[validation], row[test]) = (figure.into(), (10.0 - figure).into());
    }
    std::fs::write(desk.path("out/results.csv"), ablate::table::files::to_csv(&grid).unwrap()).unwrap();

    // For SIM01 volume has the best seed but the worse mean, 5 against 2.5. For SIM02 its mean is 1.5.
    let forecast = desk.forecast(desk.data()).unwrap();
    let chosen: Vec<_> =
        forecast.choices.iter().map(|choice| (choice.arm.as_str(), choice.fold, choice.seed)).collect();
    assert_eq!(chosen, [("symbol=SIM01, column=open", 1, 1), ("symbol=SIM02, column=volume", 1, 0)]);
    assert_holds(&forecast.reason, "the arm with the best mean validation rmse in the latest fold");
    assert_agrees(&forecast, &results);

    let wanted = results.rows[0].name();
    let forecast = desk.predictor(Some(&wanted[..8])).unwrap().predict(desk.data(), None).unwrap();
    assert_eq!(rows(&forecast.table).iter().map(|row| row["trial"].to_string()).collect::<Vec<_>>(), [wanted]);
    assert_holds(&desk.predictor(Some("xyz")).err().unwrap().to_string(), "no model of a trial `xyz`");
    assert_holds(&desk.predictor(Some("")).err().unwrap().to_string(), "several trials start with");
}

#[test]
fn without_a_validation_part_one_arm_forecasts_and_several_need_a_choice() {
    let study = r#"study("S").vary("lookback", [2, 3])
        .trial(|v| data.prices.windows("volume", v.lookback).target(next_close()).split(holdout(0.8, 0)).fit(trees(3))).run()"#;
    let desk = Desk::small();
    desk.run(study);
    assert_holds(&desk.predictor(None).err().unwrap().to_string(), "no arm has a validation mape");
    let desk = desk.set("lookback=3");
    let results = desk.run(study);
    let forecast = desk.forecast(desk.data()).unwrap();
    assert_holds(&forecast.reason, "the first seed, since there is no validation mape");
    assert_agrees(&forecast, &results);
}

#[test]
fn the_weights_are_those_that_the_backtest_opens_with() {
    let desk = Desk::simulated(Simulation { symbols: 8, days: 120, ..Simulation::default() });
    for strategy in [
        "top_k(3)",
        r#"top_k(3, "score")"#,
        "topk_dropout(3)",
        "long_short(2)",
        "long_flat(0.33)",
        "top_k(3, #{ min_stocks: 9 })",
    ] {
        let results = desk.run(&format!(
            r#"study("S").seeds(1).trial(|v| data.prices.windows(["volume", "open"], 3).target(traded_return().classes(3)).split(holdout()).fit(logistic()))
                .backtest({strategy}, #{{ fee: 0.0, random: 0 }}).run()"#
        ));
        let first = Day(results.rows[0].done().unwrap().forecasts.dates[0]);
        let forecast = desk.predictor(None).unwrap().predict(desk.data(), Some(first)).unwrap();
        // Capital starts at 1, so the money of the first day's orders is their weight.
        let orders = rows(&results.reviews[0].dated_table("orders").unwrap());
        let opening = orders.iter().filter(|order| order["date"] == orders[0]["date"]);
        for pick in rows(&forecast.table) {
            let order = opening.clone().find(|order| order["symbol"] == pick["symbol"]);
            let side = |order: &Row| if order["side"] == "buy".into() { 1.0 } else { -1.0 };
            let money = order.map_or(0.0, |order| side(order) * order["wanted"].number().unwrap().abs());
            assert!((pick["weight"].number().unwrap() - money).abs() < 1e-9, "{strategy}: {pick:?} against {order:?}");
        }
        assert_eq!(orders.is_empty(), strategy.contains("min_stocks"));
    }
}
