use ablate::samples::{Classes, Fold, Samples, Split, Target};
use ablate::study::Results;
use ablate::table::{Note, Plan};
use serde_json::json;

use super::*;

fn earnings(rows: &[(&str, &str, &str)]) -> RecordBatch {
    let column = |at: usize| texts(&rows.iter().map(|row| [row.0, row.1, row.2][at]).collect::<Vec<_>>());
    table([("symbol", column(0)), ("date", column(1)), ("timing", column(2))])
}

#[test]
fn a_window_ends_at_the_last_close_before_the_news_and_odd_events_are_counted() {
    let events = earnings(&[
        ("A", "2024-01-10", "before_open"),
        ("A", "2024-01-10", ""),
        ("A", "2024-01-12", "AMC"),
        ("A", "2024-01-15", "before_open"),
        ("A", "2024-01-17", ""),
        ("A", "2024-01-20", "after_close"),
        ("A", "2024-01-24", "before_open"),
        ("A", "2024-01-24", "After Close"),
        ("A", "2024-01-08", "before_open"),
        ("A", "2025-01-01", "before_open"),
        ("Z", "2024-01-10", "before_open"),
    ]);
    let lab = Lab::on([("prices", walks(&["A"], 20, 0)), ("earnings", events)]);
    let found = |column: &str| {
        lab.eval(&format!(
            r#"data.earnings.reactions(data.prices.filter(col("date") != "2024-01-09")).values("{column}")"#
        ))
    };
    // The 20th is a Saturday, and the accounts of the 24th disagree.
    assert_eq!(found("date"), json!(["2024-01-09", "2024-01-12", "2024-01-16", "2024-01-19", "2024-01-23"]));
    assert_eq!(found("reaction_days"), json!([1.0, 1.0, 2.0, 1.0, 2.0]));

    let data = lab.inputs.data.as_ref().unwrap();
    let plan =
        Plan::of(ablate::market::Reactions {}, &[&data.table("earnings").unwrap(), &data.table("prices").unwrap()]);
    let notes = lab.host.evaluator().evaluate(&plan.unwrap()).unwrap().notes;
    let count = |part: &str| {
        notes.iter().find_map(|note| match &**note {
            Note::Count { reason, rows, .. } if reason.contains(part) => Some(*rows),
            _ => None,
        })
    };
    let parts = ["closed day", "unknown timing", "a second event", "overlaps", "outside the dates", "no prices"];
    assert_eq!(parts.map(count), [1, 2, 2, 1, 2, 1].map(Some));
}

#[test]
fn ratios_follow_filings_and_restatements_from_the_day_after() {
    let ends = ["2022-09-30", "2022-12-31", "2023-03-31", "2023-06-30", "2023-09-30", "2023-06-30", "2023-09-30"];
    let filed = ["2022-11-01", "2023-02-01", "2023-05-01", "2023-08-01", "2024-01-08", "2024-01-09", "2024-01-10"];
    let gap = f64::NAN;
    let filings = table([
        ("symbol", texts(&["A"; 7])),
        ("period_end", dates(&ends)),
        ("filed", dates(&filed)),
        ("revenue", numbers(&[100.0, 100.0, 100.0, 100.0, 150.0, gap, gap])),
        ("net_income", numbers(&[-10.0, 10.0, 10.0, 10.0, 30.0, 40.0, 15.0])),
        ("equity", numbers(&[50.0, 50.0, 50.0, 50.0, -5.0, gap, 60.0])),
    ]);
    let lab = Lab::on([("prices", walks(&["A", "B"], 4, 0)), ("fundamentals", filings)]);
    let check = |name: &str, expected: [Option<f64>; 4]| {
        let found = lab.eval(&format!(r#"data.prices.ratios(data.fundamentals).values("ratio_{name}")"#));
        assert_close(&found, &[expected, [None; 4]].concat(), name);
    };
    // The 9th brings the third quarter, the 10th a restated second, and the 11th a restated third.
    check("net_margin", [0.1, 0.2, 0.2, 0.1].map(Some));
    check("return_on_equity", [Some(0.2), None, None, Some(0.25)]);
    check("annual_net_margin", [20.0 / 400.0, 60.0 / 450.0, 90.0 / 450.0, 75.0 / 450.0].map(Some));
    check("revenue_growth", [None, Some(0.5), Some(0.5), Some(0.5)]);
    check("income_growth", [None, Some(4.0), Some(4.0), Some(2.5)]);
    assert_eq!(
        lab.eval(r#"data.prices.ratios(data.fundamentals).values("no_filing")"#),
        json!([0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0])
    );
    assert_eq!(lab.eval(r#"data.prices.ratios(data.fundamentals).has("ratio_leverage")"#), json!(false));
}

#[test]
fn closed_days_repeat_the_last_bar() {
    let lab = Lab::on([("prices", bars(&[("A", 4, 1.0), ("A", 5, 2.0), ("B", 5, 3.0)]))]);
    assert_eq!(lab.eval(r#"data.prices.calendar_days().values("close")"#), json!([1.0, 1.0, 1.0, 2.0, 3.0]));
    assert_eq!(lab.eval(r#"data.prices.calendar_days().values("known_at")[2]"#), json!("2024-01-14T21:00:00Z"));
}

#[test]
fn nothing_after_the_windows_last_close_reaches_a_prediction() {
    use ablate::arrow::compute::kernels::zip::zip;
    use ablate::table::column;

    let simulated =
        Dataset::simulated(&ablate::market::Simulation { symbols: 8, days: 520, headlines: 1.0, ..Default::default() })
            .unwrap();
    let raw = |name: &str| (simulated.table(name).unwrap().sources()[name].load)().unwrap();
    let predictions = |prices, news, filings| {
        let lab =
            Lab::on([("prices", prices), ("news", news), ("fundamentals", filings), ("earnings", raw("earnings"))]);
        let run = lab
            .set("model", "logistic")
            .set("inputs", "sentiment")
            .set("seeds", "1")
            .set("lookback", "5")
            .run_file("experiments/earnings.rhai");
        run.studies[0].predictions_table().unwrap()
    };
    let before = predictions(raw("prices"), raw("news"), raw("fundamentals"));
    let (dates, up) = (column::dates(&before, "date").unwrap().values(), column::numbers(&before, "p_UP").unwrap());
    let day = dates[dates.len() / 2];
    let (close, early) = (simulated.market().close(day), dates.partition_point(|&date| date <= day));

    let replace = |table: &RecordBatch, later: Vec<bool>, names: &[&str], by: ArrayRef| {
        with(table, names.iter().map(|name| (*name, zip(&later.clone().into(), &by, &table[*name]).unwrap())))
    };
    let dated = |table: &RecordBatch, name, first: i32| {
        column::dates(table, name).unwrap().values().iter().map(|&date| date >= first).collect()
    };
    let (prices, news, filings) = (raw("prices"), raw("news"), raw("fundamentals"));
    let after_the_close = column::instants(&news, "published").unwrap().iter().map(|&time| time > close).collect();
    let after = predictions(
        replace(
            &prices,
            dated(&prices, "date", day + 1),
            &["open", "high", "low", "close", "adj_close"],
            prices["volume"].clone(),
        ),
        replace(&news, after_the_close, &["title"], texts(&vec!["profit slumps"; news.num_rows()])),
        // A filing of that very day is known only at its end.
        replace(&filings, dated(&filings, "filed", day), &["net_income", "equity"], filings["revenue"].clone()),
    );
    let changed = column::numbers(&after, "p_UP").unwrap();
    assert_eq!(up[..early], changed[..early]);
    assert_ne!(up[early..], changed[early..]);
}

/// Events on every fifth day, to which WILD reacts by ±6% and CALM hardly at all.
fn two_tempers(both_ways: bool) -> Lab {
    let (mut rows, mut events) = (Vec::new(), Vec::new());
    for (symbol, size) in [("CALM", 0.001), ("WILD", 0.06)] {
        let (mut random, mut close) = (ablate::random::Random::new(1).fork(symbol), 100.0);
        for day in 0..500 {
            if day % 5 == 2 {
                close *= if both_ways && random.below(2) == 0 { 1.0 - size } else { 1.0 + size };
                events.push((symbol, weekday(day).to_string()));
            }
            rows.push((symbol, day, close));
        }
    }
    let events: Vec<_> = events.iter().map(|(symbol, date)| (*symbol, date.as_str(), "before_open")).collect();
    Lab::on([("prices", bars(&rows)), ("earnings", earnings(&events))])
}

fn figure(results: &Results, baseline: &str, metric: &str) -> f64 {
    let grid = results.results_grid();
    let at = grid.header.iter().position(|name| name == metric).unwrap();
    grid.rows.iter().find(|row| row[1].to_string() == baseline).unwrap()[at].number().unwrap()
}

#[test]
fn past_volatility_finds_the_calm_stock_and_costs_are_the_scripts() {
    let script = r#"let data = dataset();
        study("s").seeds(1).costs([[0, 7, 0], [0, 0, 0], [0, 5, 0]]).trial(|v| data.prices.join(data.earnings.reactions(data.prices))
            .windows("close", 1).target(reaction().classes([-0.03, 0.03])).split(holdout()).fit(logistic())).run();"#;
    let results = &two_tempers(true).run(script).unwrap().studies[0];
    let rows = ablate::table::Grid::of(&results.predictions_table().unwrap()).unwrap().rows;
    let share = |class: &str| rows.iter().filter(|row| row[3].to_string() == class).count() as f64 / rows.len() as f64;
    assert_eq!((rows.len(), share("flat")), (40, 0.5));
    assert!((figure(results, "majority", "cost") - (7.0 * share("down") + 5.0 * share("up"))).abs() < 1e-12);
    // It never says flat of WILD, so it pays nothing, and is right about CALM always and about WILD half the time.
    assert_eq!(figure(results, "past_volatility", "cost"), 0.0);
    assert!((0.6..0.9).contains(&figure(results, "past_volatility", "accuracy")));
}

#[test]
fn a_class_that_never_happens_is_reported_and_every_model_copes() {
    let mut lab = two_tempers(false).set("inputs", "plain").set("seeds", "1").set("epochs", "1").set("lookback", "3");
    lab = lab.set("folds", "1");
    lab.inputs.out = Some(lab.folder.path().to_owned());
    let run = lab.run_file("experiments/earnings.rhai");
    assert!(run.is_complete() && run.studies[0].rows.len() == 3);
    let report = std::fs::read_to_string(lab.folder.path().join("report.html")).unwrap();
    ["training samples is of class DOWN", "predicted NEUTRAL", "Returns around the event"]
        .iter()
        .for_each(|part| assert_holds(&report, part));
    // Whatever was predicted, half of the events rise 6% on day 1 and half 0.1%.
    let aftermath = &run.studies[0].rows[0].done().unwrap().record.aftermath;
    let day_one: f64 = aftermath.iter().filter_map(|class| class.total_returns.get(11)).sum();
    assert!((day_one / aftermath.iter().map(|class| class.events).sum::<usize>() as f64 - 0.0305).abs() < 1e-9);
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_labels_of_us_agree_with_an_independent_count() {
    use ablate::table::expr::{Comparison, Expr, Function};
    use ablate::table::ops::{Filter, Join, Keep};

    let lab = real_data::on_real("us");
    let data = lab.inputs.data.as_ref().unwrap();
    let prices = data.table("prices").unwrap();
    let join = |left: &Plan, right: &Plan, keep| {
        Plan::of(Join { on: vec![], keep, prefix: String::new() }, &[left, right]).unwrap()
    };
    let timed =
        Expr::call(Function::Compare(Comparison::NotEqual), [Expr::column("timing"), Expr::literal("")]).unwrap();
    let timed = Plan::of(Filter { condition: timed }, &[&data.table("earnings").unwrap()]).unwrap();
    let events = Plan::of(ablate::market::Reactions {}, &[&join(&timed, &prices, Keep::Matched), &prices]).unwrap();

    let window =
        ablate::registry::Arguments::from(json!({ "columns": "close", "lookback": 1 })).parse("windows").unwrap();
    let samples = Samples::new(join(&prices, &events, Keep::All), None).unwrap().with_window(window).unwrap();
    let samples =
        samples.with_target(Target::reaction().in_classes(Classes::Cuts(vec![-0.03, 0.03])).unwrap()).unwrap();
    let Fold { examples, test, outcomes, fitted, .. } =
        samples.with_split(Split::Holdout(Default::default())).unwrap().fold(&lab.host.evaluator(), 0).unwrap();
    let all = [examples.train, examples.validation, test].concat();
    let count = |class| all.iter().filter(|&&sample| fitted.target.class(&outcomes[sample as usize]) == class).count();
    assert_eq!([0, 1, 2].map(count), [199, 616, 224]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_earnings_study_runs_on_us() {
    let labels = repository("../shared/data/sentiment/sentfin.parquet");
    let lab = real_data::on_real("us").set("labels", labels.to_str().unwrap()).set("seeds", "1").set("epochs", "2");
    let results = &lab.run_file("experiments/earnings.rhai").studies[0];
    assert!(results.is_complete() && results.verdicts.len() == 7);
    // Far above what volatility alone gives would be a leak.
    assert!(figure(results, "", "macro_f1") < 0.5 && figure(results, "past_volatility", "macro_f1") > 0.33);
}

#[test]
fn a_fourth_quarter_is_the_year_less_the_others_and_old_or_impossible_filings_do_not_count() {
    let gap = f64::NAN;
    let filings = table([
        ("symbol", texts(&["A", "A", "A", "A", "A", "A", "B", "B", "C"])),
        (
            "period_end",
            dates(&[
                "2022-09-30",
                "2022-12-31",
                "2023-03-31",
                "2023-06-30",
                "2023-09-30",
                "2109-12-31",
                "2023-06-30",
                "2023-09-30",
                "2021-12-31",
            ]),
        ),
        ("filed", dates(&["2023-11-01"; 9])),
        ("revenue", numbers(&[10.0, 20.0, 30.0, gap, 50.0, 1.0, gap, 70.0, 1.0])),
        ("net_income", numbers(&[1.0, 1.0, 1.0, 1.0, 11.0, 1.0, 1.0, 7.0, 1.0])),
        ("revenue_fiscal_year", numbers(&[gap, gap, gap, 100.0, gap, gap, 200.0, gap, gap])),
        ("net_income_fiscal_year", numbers(&[gap, gap, gap, 4.0, gap, gap, 50.0, gap, gap])),
    ]);
    let lab = Lab::on([("prices", walks(&["A", "B", "C"], 1, 0)), ("fundamentals", filings)]);
    let found = |name: &str| lab.eval(&format!(r#"data.prices.ratios(data.fundamentals).values("{name}")"#));
    // A's June revenue is 100 - 60, so its last four quarters are 20 + 30 + 40 + 50. B has only its fiscal year.
    assert_close(&found("ratio_annual_net_margin"), &[Some(14.0 / 140.0), Some(50.0 / 200.0), None], "margins");
    assert_eq!(found("no_filing"), json!([0.0, 0.0, 1.0]));
}

#[test]
fn a_backtest_replaces_each_sale_and_lasts_only_as_long_as_its_universe() {
    let rows: Vec<_> =
        ["A", "B", "C", "D"].iter().flat_map(|symbol| (0..8).map(move |day| (*symbol, day, 10.0))).collect();
    // A is bought, and is suspended when the second fold wants B alone. Then C becomes the best, and then D.
    let best = ["A", "A", "B", "C", "D", "D", "D", "D"];
    let column = |value: &dyn Fn(&(&str, usize, f64)) -> f64| from_numbers(rows.iter().map(value).collect());
    let extra = [
        ("volume", column(&|row| f64::from(!(row.0 == "A" && row.1 >= 3)))),
        ("score", column(&|row| f64::from(best[row.1] == row.0) + if row.0 == "B" { 0.5 } else { 0.0 })),
        ("fold", column(&|row| f64::from(row.1 >= 2))),
    ];
    let lab = Lab::on([("prices", with(&bars(&rows), extra))]);
    let cash = |universe: &str| {
        lab.eval(&format!(
            r#"data.prices.backtest({universe}, topk_dropout(2), #{{ fee: 0, random: 0 }}).daily.values("cash")"#
        ))
    };
    assert_close(&cash("data.prices"), &[Some(0.0); 7], "cash");
    assert_eq!(cash(r#"data.prices.between("2024-01-09", "2024-01-11")"#).as_array().unwrap().len(), 3);
}
