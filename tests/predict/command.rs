//! `ablate predict`.

use std::process::Command;

use ablate::arrow::array::StringArray;

use super::*;
use crate::pipeline::with;
use crate::text_models::server::{Server, response};

impl Desk {
    /// What `ablate predict out --data data FLAGS` prints on standard output and error, given that it ends with `code`.
    #[track_caller]
    pub fn predict_by_command(&self, flags: &str, code: i32) -> [String; 2] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ablate"));
        command.current_dir(self.path("")).env_remove("ABLATE_STORE");
        let output =
            command.args("predict out --data data".split(' ')).args(flags.split_whitespace()).output().unwrap();
        let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{printed:?}");
        printed
    }

    /// The page that the command wrote for `date`.
    pub fn page_of_picks(&self, date: &str) -> String {
        std::fs::read_to_string(self.path(&format!("out/forecasts/{date}.html"))).unwrap()
    }
}

#[test]
fn the_command_gives_picks_as_text_as_parquet_and_as_a_page_on_which_text_stays_text() {
    let desk = Desk::small();
    let prices = stored(desk.data(), "prices");
    let marked = |symbol: Option<&str>| Some(symbol?.replace("SIM", "<i>\u{1b}"));
    let symbols: StringArray = column::texts(&prices, "symbol").unwrap().iter().map(marked).collect();
    save(&with(&prices, [("symbol", std::sync::Arc::new(symbols) as _)]), &desk.path("data/prices.parquet"));
    let data = desk.path("data");
    let desk = desk.on(data);
    desk.run(
        r#"study("<script>alert(1)</script>").seeds(1)
            .trial(|v| data.prices.windows("volume", 3).target(traded_return()).fit(ridge())).backtest(top_k(2)).run()"#,
    );

    let [text, warnings] = desk.predict_by_command("", 0);
    assert_holds(&text, "Forecast from the data of 2018-10-08");
    assert_holds(&text, "the return from the next open to the one after, from the data up to 2018-10-09T13:29:59");
    assert_eq!((text.matches("<i> 0").count(), text.contains('\u{1b}')), (2, false), "{text}");
    assert_holds(&warnings, "warning: the prices are stale");

    let saved = ablate::table::Source::parquet("picks", &desk.path("out/forecasts/2018-10-08.parquet")).unwrap();
    let names: Vec<&String> = saved.schema.fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["symbol", "date", "close", "predicted", "score", "weight", "trial"]);
    assert_eq!(column::numbers(&(saved.load)().unwrap(), "weight").unwrap(), [0.5, 0.5, 0.0]);

    let page = desk.page_of_picks("2018-10-08");
    ["Picks", "&lt;script&gt;", "&lt;i&gt;", "the prices are stale"].iter().for_each(|part| assert_holds(&page, part));
    assert!(!["<script", "<i>", "://"].iter().any(|part| page.contains(part)));

    assert_holds(&desk.predict_by_command("--date 2018-09-04 --out picks", 0)[0], "picks/2018-09-04.html");
    assert_holds(&desk.predict_by_command("--date 2030-01-01", 2)[1], "they run from 2018-01-02 to 2018-10-08");
    assert_holds(&desk.predict_by_command("--date soon", 2)[1], "soon");
}

#[test]
fn a_headline_from_a_feed_reaches_the_page_of_picks() {
    // The prices are moved to end on the day of the last open, so that what is collected now is that day's news.
    let desk = Desk::simulated(Simulation { symbols: 3, days: 400, effect: 0.9, ..Simulation::default() });
    desk.run(
        r#"let sentiment = data.news.clean_text().learn("label").daily_sentiment(data.prices, "next_open");
        study("Feed").seeds(1).backtest(top_k(1))
            .trial(|v| data.prices.join(sentiment).windows("news_*", 1).target(traded_return()).fit(ridge(1))).run()"#,
    );
    let (market, now) = (desk.data().market(), jiff::Timestamp::now().as_microsecond());
    let today = Day(market.local_date(now) - i32::from(now < market.open(market.local_date(now))));
    let prices = stored(desk.data(), "prices");
    let dates = column::dates(&prices, "date").unwrap().values();
    let moved = column::from_dates(dates.iter().map(|date| date + today.0 - dates[dates.len() - 1]));
    save(&with(&prices, [("date", moved)]), &desk.path("data/prices.parquet"));

    let item = |title: &str| format!("<item><title>{title} this week, filing shows</title></item>");
    let items =
        ["SIM01 quarterly profit slumps", "SIM02 quarterly profit slumps", "SIM03 quarterly profit soars"].map(item);
    let feed = format!("<rss version=\"2.0\"><channel><title>Wire</title>{}</channel></rss>", items.concat());
    let server = Server::start(move |request| match request.line.as_str() {
        "GET /robots.txt" => response(404, "", ""),
        _ => response(200, "", &feed),
    });
    let pick = || {
        desk.predict_by_command("", 0);
        let page = desk.page_of_picks(&today.to_string());
        let (picks, _) = page.split_once("All forecasts").unwrap_or_default();
        (["SIM01", "SIM02", "SIM03"].map(|symbol| picks.contains(symbol)), page.contains("the news is stale"))
    };
    assert_eq!(pick(), ([false; 3], true), "without news all scores are equal");
    ablate::ingest::Collect::new([format!("{}/feed", server.url).as_str()]).run(desk.path("data")).unwrap();
    assert_eq!(pick(), ([false, false, true], false));
}
