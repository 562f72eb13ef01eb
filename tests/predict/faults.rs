//! Old dates, stale or short data, and damaged files.

use super::*;
use crate::pipeline::{dates, numbers, table, texts};

fn study(samples: &str) -> String {
    format!(r#"study("S").seeds(1).trial(|v| {samples}.target(next_close()).fit(ridge())).run()"#)
}

const WORDS: &str = r#"study("S").seeds(1)
    .trial(|v| data.prices.headlines(data.news.FILTER.clean_text().segment(), 2).target(next_close())
        .fit(input("news").embedding(2).mean().mean().mean().dense(1), #{ epochs: 1 })).run()"#;

fn day(date: &str) -> Day {
    Day::parse(date).unwrap()
}

fn refusal(outcome: Result<Forecast>) -> String {
    outcome.err().expect("the forecast should fail").to_string()
}

fn keep(table: &RecordBatch, wanted: impl Fn(&Row) -> bool) -> RecordBatch {
    filter_record_batch(table, &rows(table).iter().map(|row| Some(wanted(row))).collect()).unwrap()
}

#[test]
fn the_end_of_between_is_lifted_and_any_other_end_is_an_error() {
    let desk = Desk::small();
    desk.run(&study(r#"data.prices.between("2018-02-01", "2018-08-01").windows("volume", 3)"#));
    let forecast = desk.forecast(desk.data()).unwrap();
    assert_eq!((forecast.date, forecast.table.num_rows()), (day("2018-10-08"), 3));

    desk.run(&study(r#"data.prices.filter(col("date") < "2018-08-01").windows("volume", 3)"#));
    let message = refusal(desk.forecast(desk.data()));
    assert_holds(&message, "no stock can be predicted on 2018-10-08");
    assert_holds(&message, "a filter, head or join of the script leaves no row on that date");
}

#[test]
fn old_prices_silent_news_and_days_of_training_are_warned_of() {
    let desk = Desk::small();
    desk.run(&WORDS.replace("FILTER.", ""));
    let stale = "the prices are stale: the last bar is of 2018-10-08";
    let warnings = desk.forecast(desk.data()).unwrap().warnings;
    assert!(warnings.len() == 1 && warnings[0].starts_with(stale), "{warnings:?}");

    let on = |data: &Dataset, date| desk.predictor(None).unwrap().predict(data, Some(day(date)));
    assert_eq!(on(desk.data(), "2018-10-08").unwrap().warnings, [""; 0]);
    assert_holds(&on(desk.data(), "2018-03-01").unwrap().warnings[0], "up to 2018-08-27, so it has seen this day");
    assert_holds(&refusal(on(desk.data(), "2018-10-07")), "2018-10-07 is not a trading day of the prices");
    for (last, warning) in
        [("2018-10-03", "3 trading day(s) up to 2018-10-08 have none"), ("2018-05-01", "no headline from")]
    {
        let end = desk.data().market().close(day(last).0);
        let data =
            desk.changed(NEW_YORK, |name, table| if name == "news" { until(&table, "published", end) } else { table });
        assert_holds(&on(&data, "2018-10-08").unwrap().warnings[0], warning);
    }
    let elsewhere = desk.changed("market = \"XSHG\"", |_, table| table);
    assert_holds(&on(&elsewhere, "2018-10-08").unwrap().warnings.concat(), "trained on another market than XSHG");

    // The script's own filter ends the news, though the dataset has more.
    desk.run(&WORDS.replace("FILTER", r#"by_trading_day(data.prices).filter(col("date") < "2018-09-28")"#));
    assert_holds(&on(desk.data(), "2018-10-08").unwrap().warnings[0], "the news is stale");
}

#[test]
fn a_missing_symbol_a_missing_bar_and_a_short_history_are_named() {
    let desk = Desk::simulated(Simulation { symbols: 4, days: 200, ..Simulation::default() });
    desk.run(&study(r#"data.prices.only(data.prices.symbols()).windows("volume", 10)"#));
    let with_prices = |wanted: &dyn Fn(&str, &str) -> bool| {
        let wanted = |row: &Row| wanted(&row["symbol"].to_string(), &row["date"].to_string());
        desk.forecast(
            &desk.changed(NEW_YORK, |name, table| if name == "prices" { keep(&table, wanted) } else { table }),
        )
    };
    let ragged = with_prices(&|symbol, date| match symbol {
        "SIM01" => false,
        "SIM02" => date < "2018-10-08",
        "SIM03" => date > "2018-10-01",
        _ => true,
    });
    let Forecast { table, warnings, .. } = ragged.unwrap();
    assert_eq!(table.num_rows(), 1);
    assert_eq!(
        warnings[1..],
        [
            "no forecast for SIM02: the stock has no bar on that date",
            "no forecast for SIM01: the symbol is not in the prices",
            "no forecast for SIM03: too little history: a window needs 10 rows with values, after any warm-up",
        ]
    );
    assert_holds(&refusal(with_prices(&|_, date| date > "2018-10-01")), "SIM03, SIM04: too little history");
}

#[test]
fn a_window_across_a_long_gap_still_gets_its_old_headlines() {
    let mut desk = Desk::small();
    let is_halted =
        |row: &Row| row["symbol"] == "SIM01".into() && ("2018-06".."2018-10-05").contains(&&*row["date"].to_string());
    let data = desk
        .changed(NEW_YORK, |name, table| if name == "prices" { keep(&table, |row| !is_halted(row)) } else { table });
    desk.lab.inputs.data = Some(data);
    let days = r#"data.prices.join(data.news.clean_text().learn("label").daily_sentiment(data.prices))"#;
    let results = desk.run(&study(&format!(r#"{days}.windows("news_*", 5)"#)));
    assert_agrees(&desk.forecast(desk.data()).unwrap(), &results);
}

#[test]
fn a_table_that_the_user_gave_is_asked_for_again_and_word_vectors_are_not() {
    let mut desk = Desk::small();
    let rates =
        table([("date", dates(&["2018-01-01", "2018-03-01", "2018-09-01"])), ("rate", numbers(&[1.0, 2.0, 3.0]))]);
    desk.lab = desk.lab.with_file("rates", &rates);
    let results = desk.run(&study(r#"data.prices.join_known(read(param("rates"))).windows("rate", 2)"#));
    assert_holds(
        &refusal(desk.forecast(desk.data())),
        "the model reads the rates file (give today's with --set rates=PATH)",
    );
    let predictor = desk.predictor(None).unwrap().with_setting("rates", desk.path("rates.parquet").to_str().unwrap());
    assert_agrees(&predictor.predict(desk.data(), None).unwrap(), &results);

    let desk = Desk::small();
    let vectors = desk.path("vectors.txt");
    std::fs::write(&vectors, "2 3\nsoars 1 2 3\nslumps -1 -2 0\n").unwrap();
    let desk = Desk { lab: desk.lab.set("vectors", vectors.to_str().unwrap()) };
    let with_vectors =
        WORDS.replace("FILTER.", "").replace("segment(), 2", r#"segment(), word_vectors(param("vectors")), 2"#);
    let results = desk.run(&with_vectors.replace("embedding(2)", "embedding()"));
    std::fs::remove_file(vectors).unwrap();
    assert_agrees(&desk.forecast(desk.data()).unwrap(), &results);
}

#[test]
fn a_day_without_events_gives_an_empty_forecast_that_says_why() {
    let desk = Desk::simulated(Simulation { symbols: 20, days: 300, ..Simulation::default() });
    desk.run(
        r#"study("S").seeds(1).trial(|v| data.prices.join(data.earnings.reactions(data.prices))
        .windows("volume", 2).target(reaction()).fit(ridge())).run()"#,
    );
    let one_event = table([("symbol", texts(&["SIM01"])), ("date", dates(&["2018-06-01"]))]);
    let quiet = desk.changed(NEW_YORK, |name, table| if name == "earnings" { one_event.clone() } else { table });
    let forecast = desk.forecast(&quiet).unwrap();
    assert_eq!(forecast.table.num_rows(), 0);
    assert_holds(&forecast.text().unwrap(), "No stock has an event before the next close");
    forecast.save(desk.path("empty")).unwrap();
}

#[test]
fn damaged_newer_and_older_folders_are_told_apart() {
    let desk = Desk::small();
    assert_holds(&refusal(desk.forecast(desk.data())), "give the output folder of a run");
    let results = desk.run(&study(r#"data.prices.indicators().windows("volume", 3)"#));
    let file = desk.path(&format!("out/models/{}.safetensors", results.rows[0].name()));
    let whole = std::fs::read(&file).unwrap();
    let with = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        desk.forecast(desk.data())
    };
    let replaced = |old: &str, new: &str| {
        let at = whole.windows(old.len()).position(|part| part == old.as_bytes()).unwrap();
        [&whole[..at], new.as_bytes(), &whole[at + old.len()..]].concat()
    };
    let flipped = [&whole[..whole.len() - 2], &[whole[whole.len() - 2] ^ 1, whole[whole.len() - 1]]].concat();
    assert_holds(&refusal(with(&flipped)), "the file is damaged: it has changed since the run");
    assert_holds(&refusal(with(&whole[..100])), "the file is damaged");
    assert_holds(
        &refusal(with(&replaced(r#"format\":1"#, r#"format\":2"#))),
        "it has format 2, and this release reads up to 1",
    );

    // The first release wrote the same models, and no index.
    std::fs::remove_file(desk.path("out/models/index.json")).unwrap();
    assert_agrees(&with(&whole).unwrap(), &results);
    let changed = replaced(r#"}],\"samples"#, r#"}],\"sample_"#);
    assert_holds(&refusal(with(&changed)), "missing field `samples`");
    // Without the index's hashes, any change must still end in a result or a message.
    let mut random = ablate::random::Random::new(1);
    let header = 8 + u64::from_le_bytes(*whole.first_chunk().unwrap()) as usize;
    let digits: Vec<usize> = (8..header).filter(|&at| whole[at].is_ascii_digit()).collect();
    let refused = (0..60).filter(|_| {
        let mut bytes = whole.clone();
        bytes[digits[random.below(digits.len())]] = b'0' + random.below(10) as u8;
        with(&bytes).is_err()
    });
    assert!(refused.count() > 0);
}

#[test]
fn a_summary_of_a_fixed_period_keeps_its_end() {
    let desk = Desk::small();
    let usual = r#"data.prices.between((), "2018-02-28").group("symbol", #{ usual: col("volume").mean() })"#;
    let samples = format!(
        r#"data.prices.between("2018-03-01", ()).join({usual}).add("x", col("volume") / col("usual")).windows("x", 2)"#
    );
    let predictions = desk.run(&study(&samples)).predictions_table().unwrap();
    let date = Day(*column::dates(&predictions, "date").unwrap().values().last().unwrap());
    let forecast = desk.predictor(None).unwrap().predict(desk.data(), Some(date)).unwrap();
    let expected = *column::numbers(&predictions, "predicted").unwrap().last().unwrap();
    assert!(column::numbers(&forecast.table, "predicted").unwrap().iter().any(|found| (found - expected).abs() < 1e-9));
}

#[test]
fn restated_prices_a_jump_a_carried_column_and_unmatched_news_are_warned_of() {
    let desk = Desk::small();
    let warnings = |table: &str, name: &str, change: &dyn Fn(&RecordBatch) -> ablate::arrow::array::ArrayRef| {
        let data = desk.changed(NEW_YORK, |own, rows| {
            if own == table { crate::pipeline::with(&rows, [(name, change(&rows))]) } else { rows }
        });
        desk.forecast(&data).unwrap().warnings.join("\n")
    };
    // The last stock's last `days` values of a column, times `factor`.
    let scaled = |name: &'static str, days: usize, factor: f64| {
        move |rows: &RecordBatch| {
            let mut values = column::numbers(rows, name).unwrap();
            values.iter_mut().rev().take(days).for_each(|value| *value *= factor);
            column::from_numbers(values)
        }
    };
    desk.run(&study(r#"data.prices.windows(["open", "volume"], 5)"#));
    assert_holds(&warnings("prices", "close", &scaled("close", 200, 0.25)), "have changed since the run");
    assert_holds(&warnings("prices", "adj_close", &scaled("adj_close", 2, 0.25)), "may be an unadjusted split");
    assert_holds(&warnings("prices", "open", &scaled("open", 9, f64::NAN)), "`open` has been missing for over 5 days");
    desk.run(&WORDS.replace("FILTER.", ""));
    let respelled = |rows: &RecordBatch| {
        column::from_texts(column::texts(rows, "symbol").unwrap().iter().map(|one| format!("{}.US", one.unwrap())))
    };
    assert_holds(&warnings("news", "symbol", &respelled), "sees no recent headline of");
}

#[test]
fn arms_that_cannot_be_compared_need_a_trial_and_filtered_stocks_each_get_their_own() {
    let desk = Desk::small();
    let run = |table: &str, days: &str| {
        desk.run(&format!(
            r#"let all = data.prices.symbols(); study("S").vary("n", [1, 2]).seeds(1).metric("rmse")
                .trial(|v| data.prices{table}.windows("volume", 2).target(close_return({days})).fit(ridge())).run()"#
        ));
        desk.forecast(desk.data())
    };
    assert_holds(&refusal(run("", "v.n")), "the arms predict different things");
    assert_holds(&refusal(run(".only(all.extract(0, v.n))", "1")), "overlapping sets of stocks");
    assert_eq!(run(r#".filter(col("symbol") == all[v.n])"#, "1").unwrap().table.num_rows(), 2);
}
