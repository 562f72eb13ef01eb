use ablate::arrow::array::ArrayRef;
use ablate::arrow::datatypes::Schema;
use ablate::registry::Named;
use ablate::table::column::Type;
use ablate::table::{Context, Operation};
use serde::{Deserialize, Serialize};

use super::*;

/// An embedder's stage that adds a column `x` carelessly.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Carelessly {
    Honest,
    Tomorrow,
    Centred,
    Standardised,
    Suspension,
}

#[derive(Serialize, Deserialize)]
struct Custom {
    how: Carelessly,
}

impl Named for Custom {
    const NAME: &'static str = "custom";
}

impl Operation for Custom {
    fn schema(&self, inputs: &[&Schema]) -> ablate::Result<Schema> {
        Ok(column::with_fields(inputs[0], [Type::Number.field("x")]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> ablate::Result<Vec<ArrayRef>> {
        let (close, volume) = (column::numbers(&inputs[0], "close")?, column::numbers(&inputs[0], "volume")?);
        let symbols = column::texts(&inputs[0], "symbol")?;
        let mean = close.iter().sum::<f64>() / close.len() as f64;
        let near = |values: &[f64], row: usize, by: isize| match row.checked_add_signed(by) {
            Some(other) if other < values.len() && symbols.value(other) == symbols.value(row) => values[other],
            _ => values[row],
        };
        let x = (0..close.len()).map(|row| match self.how {
            Carelessly::Honest => close[row] / near(&close, row, -1),
            Carelessly::Tomorrow => close[row] / near(&close, row, -1) + 1e-6 * near(&close, row, 1),
            Carelessly::Centred => (-3..=3).map(|by| near(&close, row, by)).sum(),
            Carelessly::Standardised => close[row] - mean,
            Carelessly::Suspension => near(&volume, row, 1) + close[row],
        });
        Ok(column::with_arrays(&inputs[0], [("x", from_numbers(x.collect()))]))
    }
}

/// A stage that takes each filing as known when its period ended.
#[derive(Serialize, Deserialize)]
struct AtPeriodEnd {}

impl Named for AtPeriodEnd {
    const NAME: &'static str = "at_period_end";
}

impl Operation for AtPeriodEnd {
    fn schema(&self, inputs: &[&Schema]) -> ablate::Result<Schema> {
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> ablate::Result<Vec<ArrayRef>> {
        let ends = column::dates(&inputs[0], "period_end")?.values().iter().map(|&day| i64::from(day) * column::DAY);
        Ok(column::with_arrays(&inputs[0], [("known_at", column::from_instants(ends))]))
    }
}

const SYMBOLS: [&str; 6] = ["A", "B", "C", "D", "E", "F"];
const DAYS: usize = 300;

fn lab_on(prices: RecordBatch, titles: impl Fn(usize) -> String) -> Lab {
    let periods: Vec<(&str, usize)> =
        SYMBOLS.iter().flat_map(|&symbol| [20, 83, 146, 209].map(|day| (symbol, day))).collect();
    let fundamentals = table([
        ("symbol", from_texts(periods.iter().map(|(symbol, _)| symbol))),
        ("period_end", column::from_dates(periods.iter().map(|(_, day)| weekday(*day).0))),
        ("filed", column::from_dates(periods.iter().map(|(_, day)| weekday(day + 2).0))),
        ("x", from_numbers((0..periods.len()).map(|at| (at as f64).sin()).collect())),
    ]);
    let news = table([
        ("symbol", from_texts((0..2 * DAYS).map(|at| SYMBOLS[at % 2]))),
        ("published", column::from_dates((0..2 * DAYS).map(|at| weekday(at / 2).0))),
        ("title", from_texts((0..2 * DAYS).map(titles))),
    ]);
    let mut lab = Lab::on([("prices", prices), ("fundamentals", fundamentals), ("news", news)]);
    lab.host = lab.host.with_operation::<Custom>().with_operation::<AtPeriodEnd>();
    lab
}

fn unique_title(at: usize) -> String {
    format!("shares move again as story w{at} breaks")
}

fn lab() -> Lab {
    lab_on(walks(&SYMBOLS, DAYS, 1), unique_title)
}

/// A script whose lines from the second on make the table `days` with the column `x`.
fn script(lines: &str) -> String {
    format!(
        "let data = dataset(); let prices = data.prices;\n{lines}\n\
        study(\"s\").trial(|v| days.windows(\"x\", 3).target(next_close()).split(walk_forward(2)).fit({TINY})).run();"
    )
}

fn audit(lab: &Lab, script: &str) -> ablate::Audit {
    let audit = lab.host.audit(&Script::from_text("test.rhai", script), lab.inputs.clone());
    audit.unwrap_or_else(|error| panic!("{}", ablate::render(&error)))
}

#[track_caller]
fn assert_passes(audit: &ablate::Audit) {
    assert!(audit.leaks.is_empty(), "{}", audit.leaks.iter().map(ablate::render).collect::<Vec<_>>().join("\n"));
}

#[track_caller]
fn assert_caught(lab: &Lab, script: &str, line: usize, parts: &[&str]) {
    let leaks = audit(lab, script).leaks;
    let leak = leaks.first().expect("the leak should be found");
    parts.iter().for_each(|part| assert_holds(&leak.to_string(), part));
    assert_eq!(leak.origins()[0].line, line, "{}", ablate::render(leak));
}

#[test]
fn honest_features_pass_with_every_fold_compared() {
    let lab = lab();
    for lines in [
        r#"let days = prices.add("x", col("close").change(5).rank());"#,
        r#"let c = col("close"); let days = prices.add("x", (c - c.daily_mean()) / c.rolling_std(10));"#,
        r#"let days = prices.join_known(data.fundamentals);"#,
        r#"let days = prices.custom("honest");"#,
        r#"let days = prices.only(prices.symbols()).add("x", col("low"));"#,
        r#"let days = prices.join(data.news.by_trading_day(prices).group(["symbol", "date"], #{ n: count() })).add("x", col("n").fill_missing(0) + col("close"));"#,
    ] {
        let audit = audit(&lab, &script(lines));
        assert_passes(&audit);
        assert_eq!((audit.trials, audit.cautions), (2, Vec::new()), "{lines}");
    }
    assert_eq!(files_in(&lab.folder.path().join("store/trials")), 0);
}

#[test]
fn a_table_whose_dates_depend_on_its_values_passes() {
    let lines = r#"let days = prices.only("A").add("x", col("close").change()).filter(col("x") > -0.01);"#;
    assert_passes(&audit(&lab(), &script(lines)));
}

#[test]
fn a_study_of_another_studys_predictions_passes() {
    let audit = audit(&lab(), &format!("{STUDY}{SEQUEL}"));
    assert_passes(&audit);
    assert_eq!(audit.trials, 4 + 1);
}

#[test]
fn every_bundled_experiment_passes() {
    let (lab, experiments) = (Lab::new(), experiments());
    let scripts: Vec<&Script> = experiments.iter().map(|(_, script)| script.as_ref().unwrap()).collect();
    for script in &scripts {
        let audit = lab.host.audit(script, small().meant_for(script, &scripts)).unwrap();
        assert_passes(&audit);
        assert!(audit.trials > 0, "{}: {:?}", script.name(), audit.cautions);
    }
}

#[test]
fn a_whole_sample_z_score_is_refused_as_an_expression_and_caught_through_a_variable() {
    let (lab, by_symbol) = (lab(), r#"prices.group("symbol", #{ mean: col("close").mean() })"#);
    let refusal = |lines: &str| lab.run(&script(lines)).err().unwrap().to_string();
    assert_holds(&refusal(r#"let days = prices.add("x", col("close") - col("close").mean());"#), "would look ahead");
    let joined = format!(r#"let days = prices.join({by_symbol}).add("x", col("close") - col("mean"));"#);
    assert_holds(&refusal(&joined), "look-ahead: the row of A");
    let lines =
        format!("let mean = {by_symbol}.values(\"mean\")[0];\nlet days = prices.add(\"x\", col(\"close\") - mean);");
    assert_caught(&lab, &script(&lines), 3, &["column `x`", "later rows at test.rhai:2"]);
}

#[test]
fn a_join_on_period_end_is_refused_and_caught_in_a_custom_stage() {
    let lab = lab();
    let joined =
        r#"let days = prices.join(data.fundamentals.rename("period_end", "date")).add("x", col("x").fill_forward());"#;
    assert_holds(&lab.run(&script(joined)).err().unwrap().to_string(), "look-ahead: the row of A");
    let lines = "let filings = data.fundamentals.at_period_end();\nlet days = prices.join_known(filings);";
    assert_caught(&lab, &script(lines), 2, &["column `x`", "`at_period_end` lets later rows"]);
}

#[test]
fn a_universe_picked_by_final_price_is_caught_as_a_table_and_as_a_factor() {
    let pick =
        format!(r#"let best = prices.between("{}", ()).sort("close", true).head(2).symbols();"#, weekday(DAYS - 1));
    let lines = format!("{pick}\nlet days = prices.only(best).add(\"x\", col(\"close\"));");
    assert_caught(&lab(), &script(&lines), 3, &["choice of rows (column `symbol`)", "test.rhai:2"]);
    let varied = script(&format!("{pick} let days = prices.add(\"x\", col(\"close\"));"))
        .replace(".trial(|v| days", ".vary(\"symbol\", best).trial(|v| days.only(v.symbol)");
    assert_caught(&lab(), &varied, 3, &["the choice of `symbol`", "test.rhai:2"]);
}

#[test]
fn a_universe_of_survivors_is_caught() {
    let lines = format!(
        "let alive = prices.between(\"{}\", ()).symbols();\nlet days = prices.only(alive).add(\"x\", col(\"close\"));",
        weekday(DAYS - 1)
    );
    assert_caught(&lab(), &script(&lines), 3, &["choice of rows", "test.rhai:2"]);
}

#[test]
fn a_custom_stage_that_peeks_is_caught_however_faintly() {
    for how in ["tomorrow", "centred", "standardised", "suspension"] {
        let lines = format!("let marked = prices.custom(\"{how}\");\nlet days = marked.add(\"x\", col(\"x\") * 2);");
        assert_caught(&lab(), &script(&lines), 2, &["column `x`", "`custom` lets later rows"]);
    }
}

#[test]
fn a_setting_taken_from_the_whole_sample_is_caught() {
    let lines = r#"let top = prices.group("symbol", #{ m: col("close").max() }).values("m")[0]; let days = prices.add("x", col("close"));"#;
    let tuned = script(lines).replace("epochs: 2", "epochs: 2, learning_rate: 0.1 / top");
    assert_caught(&lab(), &tuned, 3, &["the model of this trial", "test.rhai:2"]);
}

#[test]
fn a_leaky_factor_is_caught_in_a_backtest_with_no_study() {
    let script = "let prices = dataset().prices;\nlet scores = prices.custom(\"centred\");\nscores.backtest(prices, top_k(2), #{ score: \"x\" });";
    assert_caught(&lab(), script, 2, &["column `x`"]);
}

#[test]
fn a_column_that_arrives_holding_the_future_is_caught_and_passes_once_lagged() {
    let prices = walks(&SYMBOLS, DAYS, 1);
    let close = column::numbers(&prices, "close").unwrap();
    let ahead = |row: usize, days: usize| if row % DAYS + days < DAYS { close[row + days] } else { f64::NAN };
    let mut random = ablate::random::Random::new(0);
    let noise: Vec<f64> = close.iter().map(|_| 0.015 * random.normal()).collect();
    let columns: [(&dyn Fn(usize) -> f64, &str); 5] = [
        (&|row| ahead(row, 1) / close[row] - 1.0, "with the return of the next day"),
        (&|row| ahead(row, 1) / close[row] + noise[row], "the return of the next day"),
        (&|row| f64::from(ahead(row, 1) > close[row]), "the return of the next day"),
        (&|row| ahead(row, 1), "its ratio to the close"),
        (&|row| ahead(row, 5) / close[row], "the return of the next 5 days"),
    ];
    for (value, expected) in columns {
        let lab = lab_on(with(&prices, [("x", from_numbers((0..close.len()).map(value).collect()))]), unique_title);
        assert_caught(&lab, &script("let days = prices;"), 3, &["column `x` may hold the future", expected]);
        assert_passes(&audit(&lab, &script(r#"let days = prices.add("x", col("x").lag(5));"#)));
    }
}

#[test]
fn text_duplicated_across_training_and_test_is_a_caution_when_rare_and_a_leak_when_common() {
    let script = r#"let data = dataset();
        let news = data.news.clean_text().segment();
        study("s").trial(|v| data.prices.only(["A", "B"]).headlines(news, #{ days: 2, words: 8 }).target(traded_return()).split(holdout())
            .fit(input("news").embedding(#{ width: 4 }).mean().mean().mean().dense(1), #{ epochs: 1 })).run();"#;
    // The test part is the last 60 days, which have 120 headlines.
    let repeating = |count: usize| {
        lab_on(walks(&SYMBOLS, DAYS, 1), move |at| {
            unique_title(if (500..500 + count).contains(&at) { at - 400 } else { at })
        })
    };
    let rare = audit(&repeating(6), script);
    assert_passes(&rare);
    assert_holds(&rare.cautions.concat(), "6 of 120 test headlines");
    assert_caught(&repeating(40), script, 2, &["duplicated across training and test", "40 of 120"]);
}

#[test]
fn a_later_row_cannot_be_reached_by_a_negative_lag_a_target_or_a_new_time() {
    let lab = lab();
    assert_holds(&lab.refusal(r#"data.prices.add("x", col("close").lag(-1))"#), "-1");
    assert_holds(&lab.refusal(r#"data.prices.add("x", next_close())"#), "target");
    assert_holds(&lab.refusal(r#"data.prices.add("known_at", 0)"#), "cannot change `known_at`");
}

#[test]
fn the_command_exits_with_1_on_a_leak_and_writes_nothing() {
    let desk = Desk::new();
    desk.write("honest.rhai", &format!("{STUDY} found.results.write(\"copy.csv\");"));
    assert_holds(&desk.ablate("audit honest.rhai --data data --out out --jobs 1", 0), "honest.rhai: passed");
    desk.write(
        "leaky.rhai",
        &script("let last = prices.values(\"close\").pop();\nlet days = prices.add(\"x\", col(\"close\") / last);"),
    );
    let printed = desk.ablate("audit leaky.rhai --data data", 1);
    ["leaky.rhai:3", "column `x`", "failed, with 1 leak"].iter().for_each(|part| assert_holds(&printed, part));
    assert!(!desk.path("out").exists());
    desk.write("idle.rhai", "print(1);");
    assert_holds(&desk.ablate("audit idle.rhai", 2), "nothing to audit");
}

/// A host whose functions read the table that they are given: honestly, and not.
fn lab_with_functions() -> Lab {
    use crate::embedding::with_x;
    let shifted = |table: RecordBatch, by: i64| {
        let (close, symbols) = (column::numbers(&table, "close")?, column::texts(&table, "symbol")?);
        let other = |row: usize| {
            row.checked_add_signed(by as isize)
                .filter(|&at| at < close.len() && symbols.value(at) == symbols.value(row))
        };
        with_x(&table, (0..close.len()).map(|row| close[row].sin() + 1e-6 * close[other(row).unwrap_or(row)]).collect())
    };
    let total = |table: RecordBatch| Ok(column::numbers(&table, "close")?.iter().sum::<f64>());
    let series = |level: f64| {
        let dates = column::from_dates((0..DAYS).map(|day| weekday(day).0));
        Ok(table([("date", dates), ("x", from_numbers((0..DAYS).map(|day| level + (day as f64).sin()).collect()))]))
    };
    let mut lab = lab();
    let host = lab.host.with_table("series", &series(0.0).unwrap()).unwrap();
    lab.host = host.with_function("shifted", shifted).with_function("total", total).with_function("series", series);
    lab
}

#[test]
fn an_honest_function_or_table_of_the_hosts_passes() {
    for days in ["prices.shifted(-1)", "prices.join_known(series(2))", r#"prices.join_known(table("series"))"#] {
        let audit = audit(&lab_with_functions(), &script(&format!("let days = {days};")));
        assert_passes(&audit);
        assert_eq!(audit.trials, 2, "{days}");
    }
}

#[test]
fn a_hosts_function_that_peeks_is_caught_in_a_column_and_in_a_plain_value() {
    let lab = lab_with_functions();
    let lines = "let early = prices.shifted(-1);\nlet days = early.shifted(1).filter(col(\"close\") > 0);";
    assert_caught(&lab, &script(lines), 3, &["column `x`", "`shifted` lets later rows reach earlier ones"]);
    assert_eq!(audit(&lab, &script(lines)).leaks[0].origins()[0].column, 18);

    let lines = "let all = prices.total();\nlet days = prices.add(\"x\", col(\"close\") / all);";
    assert_caught(&lab, &script(lines), 3, &["column `x`", "later rows at test.rhai:2"]);
    let lines = "let all = prices.total();\nlet levels = series(all);\nlet days = prices.join_known(levels);";
    assert_caught(&lab, &script(lines), 3, &["column `x`", "later rows at test.rhai:2"]);
}

#[test]
fn the_future_of_a_hosts_table_is_scrambled_too() {
    for source in ["series(2)", r#"table("series")"#] {
        let lines =
            format!("let last = {source}.values(\"x\")[-1];\nlet days = prices.add(\"x\", col(\"close\") + last);");
        assert_caught(&lab_with_functions(), &script(&lines), 3, &["column `x`", "later rows at test.rhai:2"]);
    }
}

#[test]
fn leaks_are_caught_in_scores_that_start_late_and_a_universe_formed_before_them_passes() {
    let (lab, late) = (lab(), weekday(240));
    let backtest = |pick: &str, score: &str| {
        format!(
            "let prices = dataset().prices; let held = prices.only({pick}.symbols());\n\
            held.between(\"{late}\", ()).add(\"score\", {score}).backtest(held, top_k(1));"
        )
    };
    let top_on = |day: usize| format!(r#"prices.between("{0}", "{0}").sort("close", true).head(3)"#, weekday(day));
    assert_caught(&lab, &backtest("prices", r#"col("close") / prices.values("close").pop()"#), 2, &["column `score`"]);
    assert_caught(&lab, &backtest(&top_on(DAYS - 1), r#"col("close")"#), 1, &["choice of rows"]);
    let survivors = format!(r#"prices.between("{}", ())"#, weekday(DAYS - 1));
    assert_caught(&lab, &backtest(&survivors, r#"col("close")"#), 1, &["choice of rows"]);
    assert_passes(&audit(&lab, &backtest(&top_on(200), r#"col("close")"#)));
}

#[test]
fn rows_chosen_by_a_column_that_holds_the_future_are_caught() {
    let prices = walks(&SYMBOLS, DAYS, 1);
    let close = column::numbers(&prices, "close").unwrap();
    let next = (0..close.len()).map(|row| if (row + 1) % DAYS > 0 { close[row + 1] / close[row] } else { f64::NAN });
    let lab = lab_on(with(&prices, [("next", from_numbers(next.collect()))]), unique_title);
    let lines = r#"let days = prices.filter(col("next") > 0.99).add("x", col("close"));"#;
    assert_caught(&lab, &script(lines), 2, &["column `next` may hold the future"]);
    assert_passes(&audit(&lab, &script(&lines.replace("\") > 0.99", "\").lag(1) > 0.9"))));
}

#[test]
fn files_keyed_by_ticker_and_late_periods_pass_and_what_cannot_be_tested_is_a_caution() {
    let prices = walks(&SYMBOLS, DAYS, 2);
    let column = |name| prices.column_by_name(name).unwrap().clone();
    let dated = table([("ticker", column("symbol")), ("date", column("date")), ("x", column("close"))]);
    let undated = table([("symbol", from_texts(SYMBOLS)), ("size", numbers(&[1.5, 2.5, 3.5, 4.5, 5.5, 6.5]))]);
    let lab = lab().with_file("dated", &dated).with_file("undated", &undated);
    let lines = format!(
        r#"let file = read(param("dated"), #{{ known: "close" }}).rename("ticker", "symbol");
        let seen = prices.values("close");
        let days = prices.join(file).join(read(param("undated"))).only("B").between("{}", ());"#,
        weekday(150)
    );
    let audit = audit(&lab, &script(&lines));
    assert_passes(&audit);
    assert_eq!((audit.trials, audit.cautions.len()), (2, 2), "{:?}", audit.cautions);
    assert_holds(&audit.cautions[0], "test.rhai:3 takes values from later rows");
    assert_holds(&audit.cautions[1], "the undated file have no dates");
}
