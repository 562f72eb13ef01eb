use ablate::arrow::compute::cast;
use ablate::arrow::datatypes::{DataType, TimeUnit};
use serde_json::json;

use super::*;

#[test]
fn filler_dates_go_and_zero_prices_are_missing() {
    let prices = bars(&[
        ("A", 0, 1.0),
        ("A", 1, 1.0),
        ("A", 2, 0.0),
        ("A", 3, 4.0),
        ("B", 1, 7.0),
        ("B", 2, 7.0),
        ("B", 3, 7.0),
    ]);
    let changes = [
        ("volume", numbers(&[5.0, 0.0, 5.0, 0.0, 0.0, 5.0, 5.0])),
        ("open", numbers(&[0.0, 1.0, 1.0, 4.0, 7.0, 7.0, 7.0])),
    ];
    let lab = Lab::on([("prices", with(&prices, changes))]);
    // Nobody traded on the 9th; A has no close on the 10th, and is only suspended on the 11th.
    assert_eq!(
        lab.eval(r#"data.prices.values("date")"#),
        json!(["2024-01-08", "2024-01-11", "2024-01-10", "2024-01-11"])
    );
    assert_eq!(lab.eval(r#"data.prices.values("open")"#), json!([null, 4.0, 7.0, 7.0]));
    assert_eq!(lab.eval(r#"data.prices.values("adj_close")"#), json!([1.0, 4.0, 7.0, 7.0]));
}

#[test]
fn adjusted_levels_hold_no_later_split_and_no_rounding_noise() {
    let prices = bars(&[("A", 0, 100.0), ("A", 1, 100.0), ("A", 2, 51.0), ("A", 3, 52.0)]);
    let lab = Lab::on([("prices", with(&prices, [("adj_close", numbers(&[50.0, 50.000_01, 51.0, f64::NAN]))]))]);
    assert_eq!(lab.eval(r#"data.prices.values("adj_close")"#), json!([100.0, 100.0, 102.0, 104.0]));
    assert_close(
        &lab.eval(r#"data.prices.indicators().values("others_dr")"#),
        &[None, Some(0.0), Some(2.0), Some(100.0 / 51.0)],
        "returns",
    );
}

#[test]
fn dates_read_alike_in_every_type_that_programs_save() {
    let prices = bars(&[("A", 0, 1.0), ("A", 1, 2.0)]);
    let midnights = |times: [&str; 2], zone: Option<&str>| {
        let instants = cast(&instants(&times), &DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))).unwrap();
        cast(
            &cast(&instants, &DataType::Int64).unwrap(),
            &DataType::Timestamp(TimeUnit::Nanosecond, zone.map(Into::into)),
        )
        .unwrap()
    };
    let (utc, local) = (["2024-01-08T00:00Z", "2024-01-09T00:00Z"], ["2024-01-08T05:00Z", "2024-01-09T05:00Z"]);
    let spellings = [
        midnights(utc, None),
        midnights(utc, Some("UTC")),
        midnights(local, Some("America/New_York")),
        midnights(local, Some("-05:00")),
        midnights(local, Some("UTC")),
        texts(&["2024-01-08", " 2024-01-09 "]),
        texts(&["20240108", "20240109"]),
        cast(&numbers(&[20_240_108.0, 20_240_109.0]), &DataType::Int32).unwrap(),
        texts(&["2024-01-08 00:00:00-05:00", "2024-01-09 00:00:00-05:00"]),
        cast(&prices["date"], &DataType::Date64).unwrap(),
    ];
    for spelling in spellings {
        let lab = Lab::on([("prices", with(&prices, [("date", spelling.clone())]))]);
        assert_eq!(lab.eval(r#"data.prices.values("date")"#), json!(["2024-01-08", "2024-01-09"]), "{spelling:?}");
    }
    let ambiguous = Lab::on([("prices", with(&prices, [("date", texts(&["01/02/2024", "02/02/2024"]))]))]);
    assert_holds(&ambiguous.refusal("data.prices.rows()"), "column `date`: `01/02/2024` is not a date");
}

#[test]
fn column_names_and_types_read_alike_from_any_program() {
    let symbols =
        cast(&texts(&[" A"]), &DataType::Dictionary(DataType::Int8.into(), DataType::LargeUtf8.into())).unwrap();
    let whole = cast(&numbers(&[8.0]), &DataType::UInt16).unwrap();
    let names = ["Open", "HIGH", "Low ", "Adj Close", "Volume"].map(|name| (name, whole.clone()));
    let prices = table(
        [("Symbol", symbols), ("Date", dates(&["2024-01-08"])), ("Close", texts(&["8.0"]))].into_iter().chain(names),
    );
    assert_eq!(Lab::on([("prices", prices)]).eval(r#"data.prices.only("A").values("close")"#), json!([8.0]));
}

#[test]
fn faulty_prices_are_refused_with_their_cause() {
    let prices = bars(&[("A", 0, 1.0), ("B", 0, 1.0), ("A", 1, 2.0)]);
    let cases = [
        (
            bars(&[("A", 0, 1.0), ("B", 0, 1.0), ("A", 0, 2.0)]),
            "prices.parquet: duplicate bar for A on 2024-01-08, in rows 1 and 3",
        ),
        (prices.project(&[0, 1, 2, 3, 4, 6]).unwrap(), "prices.parquet has no column `close`"),
        (with(&prices, [("symbol", texts(&["A", "", "A"]))]), "row 2 has no symbol"),
        (with(&prices, [("close", texts(&["1", "1,5", "2"]))]), "column `close` must hold numbers"),
        (with(&prices, [("volume", numbers(&[0.0; 3]))]), "there is no trading day"),
        (with(&prices, [("date", from_dates([0, 0, i32::MAX]))]), "row 3 is not between the years 1800 and 2299"),
        (with(&prices, [("date", numbers(&[1.0; 3]))]), "not a date or a time"),
        (prices.slice(0, 0), "there is no trading day"),
    ];
    for (prices, cause) in cases {
        assert_holds(&Lab::on([("prices", prices)]).refusal("data.prices.rows()"), cause);
    }
}

fn in_folder(description: &str, news: &RecordBatch) -> Result<Lab> {
    let mut lab = Lab::new();
    std::fs::write(lab.folder.path().join("dataset.toml"), description).unwrap();
    save(news, &lab.folder.path().join("news.parquet"));
    lab.inputs.data = Some(Dataset::open(lab.folder.path())?);
    Ok(lab)
}

#[test]
fn a_headline_is_known_when_published_plus_the_delay_or_when_collected() {
    let known = |description: &str, columns: Vec<(&str, ArrayRef)>| {
        let news = table(columns.into_iter().chain([("title", texts(&["x"]))]));
        in_folder(description, &news).unwrap().eval(r#"data.news.values("known_at")[0]"#)
    };
    let (new_york, noon) = ("market = 'XNYS'", ("published", instants(&["2024-01-08T12:00Z"])));
    assert_eq!(known("market = 'XNYS'\nnews_delay = '1d'", vec![noon.clone()]), "2024-01-09T12:00:00Z");
    assert_eq!(known("market = 'XNYS'\nnews_delay = '5h'", vec![noon.clone()]), "2024-01-08T17:00:00Z");
    assert_eq!(
        known(new_york, vec![noon.clone(), ("collected", instants(&["2024-01-09T03:00Z"]))]),
        "2024-01-09T03:00:00Z"
    );
    assert_eq!(known(new_york, vec![noon, ("collected", instants(&["2024-01-07T03:00Z"]))]), "2024-01-08T12:00:00Z");
    for day in [dates(&["2024-01-08"]), instants(&["2024-01-08T00:00Z"]), texts(&["2024-01-08"])] {
        assert_eq!(known(new_york, vec![("published", day.clone())]), "2024-01-09T04:59:59.999999Z");
        assert_eq!(known("market = 'XSHG'", vec![("published", day)]), "2024-01-08T15:59:59.999999Z");
    }
    let no_zone = ("published", texts(&["2024-01-08 09:30"]));
    assert_eq!(known("market = 'XNYS'\ntime_zone = 'Asia/Jakarta'", vec![no_zone.clone()]), "2024-01-08T02:30:00Z");
    let unsettled = in_folder(new_york, &table([no_zone, ("title", texts(&["x"]))])).unwrap();
    assert_holds(&unsettled.refusal("data.news.rows()"), "have no time zone");
}

#[test]
fn duplicates_go_and_the_order_of_the_file_does_not_matter() {
    let rows = [
        ("A", "08T15", "same"),
        ("A", "08T18", "same"),
        ("B", "08T15", "same"),
        ("A", "09T15", "same"),
        ("A", "08T15", "tie"),
        ("A", "08T15", ""),
    ];
    let read = |rows: Vec<(&str, &str, &str)>| {
        let times: Vec<String> = rows.iter().map(|row| format!("2024-01-{}:00Z", row.1)).collect();
        let news = table([
            ("symbol", from_texts(rows.iter().map(|row| row.0))),
            ("published", instants(&times.iter().map(String::as_str).collect::<Vec<_>>())),
            ("title", from_texts(rows.iter().map(|row| row.2))),
        ]);
        Lab::on([("news", news)]).eval(r#"["symbol", "title", "known_at"].map(|name| data.news.values(name))"#)
    };
    let forward = read(rows.to_vec());
    assert_eq!(
        forward[2],
        json!(["2024-01-08T15:00:00Z", "2024-01-08T15:00:00Z", "2024-01-08T15:00:00Z", "2024-01-09T15:00:00Z"])
    );
    assert_eq!(forward, read(rows.into_iter().rev().collect()));
}

#[test]
fn filings_and_earnings_are_known_when_public() {
    let earnings = table([
        ("symbol", texts(&["A", "A"])),
        ("date", dates(&["2024-01-08", "2024-01-10"])),
        ("timing", texts(&["before_open", "after_close"])),
        ("eps", numbers(&[1.0, 2.0])),
    ]);
    let filings = table([
        ("symbol", texts(&["A"])),
        ("period_end", dates(&["2023-12-31"])),
        ("filed", dates(&["2024-01-09"])),
        ("revenue", numbers(&[5.0])),
    ]);
    let lab = Lab::on([("prices", walks(&["A"], 4, 0)), ("earnings", earnings), ("fundamentals", filings)]);
    assert_eq!(lab.eval(r#"data.prices.join_known(data.earnings).values("eps")"#), json!([1.0, 1.0, 1.0, 2.0]));
    assert_eq!(
        lab.eval(r#"data.prices.join_known(data.fundamentals).values("revenue")"#),
        json!([null, null, 5.0, 5.0])
    );
}

#[test]
fn a_wrong_description_is_refused() {
    let cases = [
        ("market = 'XNYSE'", "did you mean `XNYS`?"),
        ("market = 'XNYS'\nnews_dalay = '1h'", "line 2: unknown field `news_dalay`"),
        ("market = 'XNYS'\nnews_delay = '-1h'", "a negative delay would look ahead"),
        ("market = 'XNYS'\nversion = 2", "this release reads datasets of version 1"),
        ("", "missing field `market`"),
    ];
    for (description, cause) in cases {
        assert_holds(&in_folder(description, &walks(&["A"], 1, 0)).err().unwrap().to_string(), cause);
    }
}

#[test]
fn the_simulator_plants_the_effect_that_it_is_asked_for() {
    let correlation = |effect: f64| {
        let found = Lab::new().eval(&format!(
            r#"let data = simulate(#{{ effect: {effect:?}, symbols: 10 }});
            let tone = when(col("label") == "positive", 1, 0) - when(col("label") == "negative", 1, 0);
            let daily = data.news.by_trading_day(data.prices).group(["symbol", "date"], #{{ tone: tone.sum() }});
            let x = col("tone").fill_missing(0).lag();
            let y = col("adj_close").change();
            let sums = data.prices.join(daily).group([], #{{ xy: (x * y).mean(), x: x.std(), y: y.std() }});
            sums.values("xy")[0] / sums.values("x")[0] / sums.values("y")[0]"#
        ));
        found.as_f64().unwrap()
    };
    // 7,500 days give a standard error of 0.012. The market's move and earnings days dilute the effect by about a tenth.
    assert!(correlation(0.0).abs() < 0.04);
    assert!((0.39..0.5).contains(&correlation(0.5)), "{}", correlation(0.5));
    assert_eq!(
        Lab::new()
            .eval("[data.earnings.rows() > 60, data.fundamentals.rows() > 60, data.symbols.rows(), data.simulated]"),
        json!([true, true, 6, true])
    );
}

#[test]
fn a_midnight_is_a_date_in_any_zone_and_among_other_times() {
    let end_of_the_8th = "2024-01-09T04:59:59.999999Z";
    let times = instants(&["2024-01-08T00:00Z", "2024-01-08T05:00Z", "2024-01-10T15:00Z"]);
    let lab = Lab::on([("news", table([("published", times.clone()), ("title", texts(&["a", "b", "c"]))]))]);
    assert_eq!(
        lab.eval(r#"data.news.values("known_at")"#),
        json!([end_of_the_8th, end_of_the_8th, "2024-01-10T15:00:00Z"])
    );
    let lab = lab.with_file("extra", &table([("date", times)]));
    assert_eq!(
        lab.eval(r#"read(param("extra")).values("known_at")"#),
        json!([end_of_the_8th, end_of_the_8th, "2024-01-11T04:59:59.999999Z"])
    );
}

#[test]
fn a_stock_that_joins_the_universe_later_changes_no_earlier_rank() {
    let members = table([
        ("symbol", texts(&["A", "B", "C"])),
        ("from", texts(&["", "", "2024-01-09"])),
        ("to", dates(&["9999-12-31"; 3])),
    ]);
    let rows = [("A", 0, 1.0), ("A", 1, 1.0), ("B", 0, 3.0), ("B", 1, 3.0), ("C", 0, 8.0), ("C", 1, 8.0)];
    let lab = Lab::on([("prices", bars(&rows)), ("members", members)]);
    let of =
        |code: &str| lab.eval(&format!(r#"data.prices.select("close").add("y", col("close").{code}).values("y")"#));
    assert_close(&of("rank()"), &[0.5, 1.0 / 3.0, 1.0, 2.0 / 3.0, 1.0, 1.0].map(Some), "rank");
    assert_eq!(of("daily_mean()"), json!([2.0, 4.0, 2.0, 4.0, 2.0, 4.0]));
}

#[test]
fn the_latest_known_row_is_never_a_matter_of_chance() {
    let ends = dates(&["2023-03-31", "2023-12-31", "2023-06-30", "2023-09-30"]);
    let filings = table([("symbol", texts(&["A"; 4])), ("period_end", ends), ("filed", dates(&["2024-01-05"; 4]))]);
    let undated = table([("timestamp", dates(&["2024-01-08", "2024-04-01"]))]);
    let lab = Lab::on([("prices", walks(&["A"], 1, 0)), ("fundamentals", filings)]);
    assert_eq!(lab.eval(r#"data.prices.join_known(data.fundamentals).values("period_end")"#), json!(["2023-12-31"]));
    let lab = lab.with_file("extra", &undated);
    assert_holds(
        &lab.refusal(r#"data.prices.join_known(read(param("extra"), #{ known: "always" })).rows()"#),
        "several undated rows",
    );
}
