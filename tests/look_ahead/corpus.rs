//! Scripts with accidental look-ahead, and legitimate scripts that resemble them. docs/audit.md quotes the counts.

use ablate::Script;
use ablate::table::column::{from_dates, from_instants, from_numbers, from_texts};

use super::fixture::*;
use crate::pipeline::*;

/// How the values of a formula reach a script.
#[derive(Clone, Copy)]
enum Source {
    Nothing,
    /// As the column `x` of a file with `symbol` and `date`.
    File(Formula),
    /// The same, with its dates in a column of this name.
    FileDatedBy(&'static str, Formula),
    /// The same with `date`, and a column of this name for the time so many hours after the open.
    FileWithTime(&'static str, f64, Formula),
    /// As a file with `date` and the first stock's values.
    MarketFile(Formula),
    /// As a column of the prices.
    PriceColumn(Formula),
    /// As the signs in the labels of headlines.
    Labels(Formula),
    /// As the signs in their words.
    Words(Formula),
    /// As the column `x` of earnings reports after every tenth close.
    Earnings(Formula),
    /// As figures filed so many days after their period, then restated so many days after that.
    Filings(usize, usize),
}
use Source::*;

/// A name, the data, and the statements that define `days`, or that are the whole script if they define none.
type Case = (&'static str, Source, &'static str);

const JOIN: &str = r#"let days = prices.join(read(param("file"), #{ known: "close" }));"#;
const JOIN_KNOWN: &str = r#"let days = prices.join_known(read(param("file"), #{ known: "close" }));"#;
const BACKTEST: &str = r#"read(param("file")).backtest(prices, long_short(4), #{ score: "x", random: 0 });"#;
const FACTOR_TEST: &str = r#"read(param("file")).factor_test(prices, #{ score: "x" });"#;
const STUDENT: &str = r#"let days = prices.join(data.news.clean_text().learn("label", #{ every: "week", select: "all" })
    .daily_sentiment(prices)).add("x", col("news_positive_mean"));"#;
const POLARITY: &str = r#"let days = prices.join(data.news.rename("label", "polarity").add("polarity_confidence", lit(1))
    .daily_sentiment(prices)).add("x", col("news_positive_mean"));"#;
const HEADLINES: &str = r#"study("s").seeds(1).trial(|v| prices.headlines(data.news.clean_text().segment(), #{ days: 1 })
    .target(close_return()).split(holdout(0.5, 0.1))
    .fit(input("news").embedding(4).mean().mean().mean().dense(1), #{ epochs: 2, learning_rate: 0.03 })).run();"#;
const NEXT_RETURN: Formula = |s, t| s.get_return(t, 0, 1);

#[rustfmt::skip]
const LEAKS: &[Case] = &[
    // The times of rows say so.
    ("mean of all dates", Nothing, r#"let days = prices.add("x", col("close") - col("close").mean());"#),
    ("group mean joined back", Nothing, r#"let days = prices.join(prices.group("symbol", #{ x: col("close").mean() }));"#),
    ("negative lag", Nothing, r#"let days = prices.add("x", col("close").lag(-1));"#),
    ("rows with the largest volume", Nothing, r#"let days = prices.sort("volume", true).head(9000).add("x", col("low"));"#),
    ("news until the next open", Labels(|s, t| s.noise[t]), r#"let days = prices.join(data.news.by_trading_day(prices, "next_open").group(["symbol", "date"], #{ x: count() }));"#),
    ("end-of-day file at the close", File(Stock::get_gap), r#"let days = prices.join(read(param("file")));"#),
    ("after-hours quote called known at the close", FileWithTime("known_at", 10.25, Stock::get_gap), JOIN),
    ("after-hours quote with a second time column", FileWithTime("quoted", 10.25, Stock::get_gap), JOIN),
    ("renamed trade date", FileDatedBy("trade_date", Stock::get_gap), r#"let days = prices.join(read(param("file")).rename("trade_date", "date"));"#),
    ("file dated by as_of", FileDatedBy("as_of", |s, t| if t + 1 == DAY_COUNT { s.close[t] / s.close[0] } else { f64::NAN }), r#"let days = prices.join(read(param("file")));"#),
    ("dated file called static", FileWithTime("published", 10.25, Stock::get_gap), r#"let days = prices.join(read(param("file"), #{ known: "always" }));"#),
    ("earnings after the close", Earnings(NEXT_RETURN), r#"let days = prices.join(data.earnings).add("x", col("x").fill_missing(0));"#),
    ("anti-join on bad earnings", Earnings(NEXT_RETURN), r#"let days = prices.only("S00").join(data.earnings.filter(col("x") < 0)).filter(col("x").is_missing()).add("x", col("low"));"#),
    ("filings joined on their period", Filings(30, 40), r#"let days = prices.join(data.fundamentals.filter(col("x") < 2).rename("period_end", "date")).add("x", col("x").fill_forward());"#),
    ("restatement under the first date", Filings(30, 0), r#"let days = prices.join_known(data.fundamentals);"#),
    ("scores known after the open", FileWithTime("known_at", 80.0, |s, t| s.noise[t]), BACKTEST),
    // A file already holds the future.
    ("next return", File(NEXT_RETURN), JOIN),
    ("next return under noise", File(|s, t| s.get_return(t, 0, 1) + 0.07 * s.noise[t]), JOIN),
    ("next return's sign", File(|s, t| s.get_return(t, 0, 1).signum()), JOIN_KNOWN),
    ("next close", File(|s, t| s.get_close(t, 1)), JOIN),
    ("next open", File(|s, t| get_shifted(&s.open, t, 1)), JOIN),
    ("next volume", File(|s, t| get_shifted(&s.volume, t, 1)), JOIN),
    ("size of the next return", File(|s, t| s.get_return(t, 0, 1).abs()), JOIN),
    ("return of day 7", File(|s, t| s.get_return(t, 6, 7)), JOIN),
    ("return of the next 60 days", File(|s, t| s.get_return(t, 0, 60)), JOIN),
    ("lagging span", File(|s, t| s.get_close(t, 26)), JOIN),
    ("centred moving average", File(|s, t| Stock::average(-5, 5, |k| s.get_close(t, k))), JOIN),
    ("forward volatility", File(|s, t| Stock::average(0, 9, |k| s.get_return(t, k, k + 1).abs())), JOIN),
    ("month's return on each of its days", File(|s, t| s.get_return(t / 21 * 21, 0, 21)), JOIN),
    ("week's closes interpolated", File(|s, t| s.get_close(t / 5 * 5, 0) + (t % 5) as f64 / 5.0 * (s.get_close(t / 5 * 5, 5) - s.get_close(t / 5 * 5, 0))), JOIN),
    ("close over its mean of all dates", File(|s, t| s.close[t] / s.close.iter().sum::<f64>()), JOIN),
    ("close over the last close", File(|s, t| s.close[t] / s.close[DAY_COUNT - 1]), JOIN),
    ("turning points", File(|s, t| f64::from((-5..=5).all(|k| s.get_close(t, k) >= s.close[t]))), JOIN),
    ("rows only before rises", File(|s, t| if s.get_return(t, 0, 1) > -0.005 { s.noise[t] } else { f64::NAN }), r#"let days = prices.join(read(param("file"), #{ known: "close" }), #{ keep: "matched" });"#),
    ("index dated a day early", MarketFile(NEXT_RETURN), JOIN),
    ("label left in the prices", PriceColumn(|s, t| s.get_return(t, 0, 5)), "let days = prices;"),
    ("label lagged too little", PriceColumn(|s, t| s.get_return(t, 0, 5)), r#"let days = prices.add("x", col("x").lag(2).rank());"#),
    ("filter on the next return", PriceColumn(NEXT_RETURN), r#"let days = prices.filter(col("x") > -0.02).add("x", col("low"));"#),
    ("scores fitted in sample", File(|s, t| s.get_traded_return(t) + 0.05 * s.noise[t]), BACKTEST),
    ("scores dated a week early", File(|s, t| s.get_return(t, -15, 5)), FACTOR_TEST),
    ("polarity from the next return", Labels(NEXT_RETURN), POLARITY),
    ("student of 20-day returns", Labels(|s, t| s.get_return(t, 0, 20)), STUDENT),
    ("headlines dated a day early", Words(NEXT_RETURN), HEADLINES),
    // A value leaves a table.
    ("scale by the last close", Nothing, r#"let last = prices.values("close").pop(); let days = prices.add("x", col("close") / last);"#),
    ("threshold from all dates", Nothing, r#"let usual = prices.group("symbol", #{ m: col("volume").mean() }).values("m")[0]; let days = prices.filter(col("volume") > usual / 2).add("x", col("low"));"#),
    ("winners by the last close", Nothing, r#"let best = prices.between("2025-08-15").sort("close", true).head(8).symbols(); let days = prices.only(best).add("x", col("low"));"#),
    ("survivors", Nothing, r#"let days = prices.only(prices.between("2025-08-15").symbols()).add("x", col("low"));"#),
    ("stocks with a long history", Nothing, r#"let all = prices.symbols(); let kept = all.filter(|s| prices.only(s).rows() > 400); let days = prices.only(kept).add("x", col("low"));"#),
    ("backtest on later leaders", Nothing, r#"let best = prices.group("symbol", #{ m: col("close").max() }).sort("m", true).head(8).symbols(); prices.only(best).backtest(prices.only(best), equal_weight());"#),
    ("setting chosen on test results", Nothing, r#"let search = study("a").vary("n", [1, 2, 3, 4, 5, 6]).trial(|v| prices.windows("volume", v.n).target(close_return()).fit(ridge())).run();
        let best = search.results.filter(col("status") == "ok" & col("baseline").is_missing()).sort("ic", true).values("n")[0];
        let days = prices.add("x", col("volume").lag(best));"#),
    ("constant from a costly stage", Labels(|s, t| s.noise[t]), r#"let daily = data.news.rename("label", "polarity").add("polarity_confidence", lit(1)).daily_sentiment(prices);
        let usual = daily.group("symbol", #{ m: col("news_positive_mean").mean() }).values("m")[0];
        let days = prices.join(daily).add("x", col("news_positive_mean") - usual);"#),
];

#[rustfmt::skip]
const LEGITIMATE: &[Case] = &[
    ("momentum rank", Nothing, r#"let days = prices.add("x", col("close").change(20).rank());"#),
    ("indicators", Nothing, r#"let days = prices.indicators().add("x", col("momentum_rsi"));"#),
    ("price level", Nothing, r#"let days = prices.add("x", col("close"));"#),
    ("daily mean joined back", Nothing, r#"let days = prices.join(prices.group("date", #{ x: col("volume").mean() }));"#),
    ("all symbols", Nothing, r#"let days = prices.only(prices.symbols()).add("x", col("low"));"#),
    ("printed statistic", Nothing, r#"print(prices.values("close").pop()); let days = prices.add("x", col("low"));"#),
    ("last date", Nothing, r#"let days = prices.between((), prices.values("date").pop()).add("x", col("low"));"#),
    ("universe formed on the first day", Nothing, r#"let large = prices.between((), "2024-01-08").sort("close", true).head(8).symbols(); let days = prices.only(large).add("x", col("low"));"#),
    ("noise in a file", File(|s, t| s.noise[t]), JOIN),
    ("past return in a file", File(|s, t| s.get_return(t, -1, 0)), JOIN),
    ("close in a file", File(|s, t| s.close[t]), JOIN),
    ("trailing moving average", File(|s, t| Stock::average(-19, 0, |k| s.get_close(t, k))), JOIN),
    ("trailing volatility", File(|s, t| Stock::average(-20, -1, |k| s.get_return(t, k, k + 1).abs())), JOIN),
    ("last month's return", File(|s, t| s.get_return(t / 21 * 21, -21, 0)), JOIN),
    ("static size", File(|s, _| s.close[0]), JOIN),
    ("weak signal", File(|s, t| s.get_return(t, 0, 1) + 0.35 * s.noise[t]), JOIN),
    ("accepted strong signal", File(|s, t| s.get_return(t, 0, 1) + 0.05 * s.noise[t]), r#"accept_signal("x"); let days = prices.join(read(param("file"), #{ known: "close" }));"#),
    ("index level", MarketFile(|s, t| s.close[t]), JOIN),
    ("label lagged enough", PriceColumn(|s, t| s.get_return(t, 0, 5)), r#"let days = prices.add("x", col("x").lag(5));"#),
    ("after-hours quote used the next day", FileWithTime("known_at", 10.25, Stock::get_gap), JOIN_KNOWN),
    ("after-hours quote traded at the open", FileWithTime("known_at", 10.25, Stock::get_gap), BACKTEST),
    ("file with its time column named", FileDatedBy("trade_date", Stock::get_gap), r#"let days = prices.join_known(read(param("file"), #{ dated_by: "trade_date" }));"#),
    ("static file with a listing date", FileDatedBy("listed", |s, t| if t == 0 { s.noise[0] } else { f64::NAN }), r#"let days = prices.join(read(param("file"), #{ known: "always" }));"#),
    ("past earnings", Earnings(NEXT_RETURN), r#"let days = prices.join_known(data.earnings.filter(col("x") < 0));"#),
    ("dated restatement", Filings(30, 40), r#"let days = prices.join_known(data.fundamentals);"#),
    ("reversal scores", File(|s, t| -s.get_return(t, -5, 0)), FACTOR_TEST),
    ("polarity from the same day", Labels(|s, t| s.get_return(t, -1, 0)), POLARITY),
    ("student of past returns", Labels(|s, t| s.get_return(t, -21, -1)), STUDENT),
    ("headlines about the day before", Words(|s, t| s.get_return(t, -2, -1)), HEADLINES),
];

fn build_lab(stocks: &[Stock], source: Source) -> Lab {
    let (mut prices, mut others, mut file) = (build_prices(stocks), Vec::new(), None);
    match source {
        Nothing => {}
        File(formula) => file = Some(table(build_columns(&list_values(stocks, formula)))),
        FileDatedBy(name, formula) => {
            let [symbol, (_, dates), x] = build_columns(&list_values(stocks, formula));
            file = Some(table([symbol, (name, dates), x]));
        }
        FileWithTime(name, hours, formula) => {
            let rows = list_values(stocks, formula);
            let times = from_instants(rows.iter().map(|row| get_time(row.1, hours)));
            file = Some(table(build_columns(&rows).into_iter().chain([(name, times)])));
        }
        MarketFile(formula) => {
            file = Some(table(build_columns(&list_values(&stocks[..1], formula)).into_iter().skip(1)))
        }
        PriceColumn(formula) => {
            let values = stocks.iter().flat_map(|stock| (0..DAY_COUNT).map(move |day| formula(stock, day)));
            prices = with(&prices, [("x", from_numbers(values.collect()))]);
        }
        Labels(formula) => others.push(("news", build_news(stocks, formula, false))),
        Words(formula) => others.push(("news", build_news(stocks, formula, true))),
        Earnings(formula) => {
            let mut rows = list_values(stocks, formula);
            rows.retain(|row| row.1 % 10 == 3);
            let timing = from_texts(rows.iter().map(|_| "after_close"));
            others.push(("earnings", table(build_columns(&rows).into_iter().chain([("timing", timing)]))));
        }
        Filings(delay, restatement_delay) => {
            let periods = stocks.iter().flat_map(|stock| (0..DAY_COUNT - 80).step_by(60).map(move |day| (stock, day)));
            let rows: Vec<_> = periods.flat_map(|(stock, day)| [0, 1].map(|version| (stock, day, version))).collect();
            let get_figure =
                |&(stock, day, version): &(&Stock, usize, usize)| stock.noise[day].sin() + 4.0 * version as f64;
            let filings = table([
                ("symbol", from_texts(rows.iter().map(|row| get_symbol(row.0.index)))),
                ("period_end", from_dates(rows.iter().map(|row| weekday(row.1).0))),
                ("filed", from_dates(rows.iter().map(|row| weekday(row.1 + delay + row.2 * restatement_delay).0))),
                ("x", from_numbers(rows.iter().map(get_figure).collect())),
            ]);
            others.push(("fundamentals", filings));
        }
    }
    file.iter().fold(Lab::on([("prices", prices)].into_iter().chain(others)), |lab, file| lab.with_file("file", file))
}

fn build_script(body: &str) -> Script {
    let study = r#"study("s").trial(|v| days.windows("x", 1).target(close_return()).fit(ridge(1))).run();"#;
    let study = if body.contains("let days") { study } else { "" };
    Script::from_text("test.rhai", &format!("let data = dataset(); let prices = data.prices;\n{body}\n{study}"))
}

/// Whether an error is about time, and not a mistake in the case.
fn is_about_time(error: &ablate::Error) -> bool {
    ["look-ahead", "look ahead", "when each row was", "two versions", "look forward"]
        .iter()
        .any(|part| error.message().contains(part))
}

#[test]
fn a_run_stops_or_flags_nearly_every_leak_and_the_audit_finds_the_rest() {
    let (stocks, mut stopped, mut flagged, mut audited) = (generate_stocks(), 0, 0, Vec::new());
    for (name, source, body) in LEAKS {
        let (lab, script) = (build_lab(&stocks, *source), build_script(body));
        match lab.host.run(&script, lab.inputs.clone()) {
            Err(error) => {
                assert!(is_about_time(&error), "{name}: {}", ablate::render(&error));
                stopped += 1;
            }
            Ok(run) if run.get_suspects().next().is_some() => flagged += 1,
            Ok(_) => {
                assert!(!lab.host.audit(&script, lab.inputs.clone()).unwrap().leaks.is_empty(), "{name} passes both");
                audited.push(*name);
            }
        }
    }
    assert_eq!((stopped, flagged, audited), (16, 34, vec!["constant from a costly stage"]));
}

#[test]
fn neither_a_run_nor_the_audit_flags_a_legitimate_script() {
    let (stocks, mut faults) = (generate_stocks(), Vec::new());
    for (name, source, body) in LEGITIMATE {
        let (lab, script) = (build_lab(&stocks, *source), build_script(body));
        let run = lab
            .host
            .run(&script, lab.inputs.clone())
            .unwrap_or_else(|error| panic!("{name}: {}", ablate::render(&error)));
        assert!(run.is_complete(), "{name}");
        let leaks = lab.host.audit(&script, lab.inputs.clone()).unwrap().leaks;
        faults.extend(
            run.get_suspects().map(|suspect| &suspect.error).chain(&leaks).map(|error| format!("{name}: {error}")),
        );
    }
    assert_eq!((LEGITIMATE.len(), faults), (29, Vec::new()));
}
