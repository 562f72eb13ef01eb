//! Backtests and factor tests of a study's arms.

use ablate::eval::Verdict;
use ablate::random::Random;

use super::*;

const DAYS: usize = 200;
/// The day on which S0 is suspended, late in the test part.
const SUSPENSION: usize = 190;

/// Twelve stocks whose `score` foretells the return from the next open to the one after, and whose `size` is noise.
fn planted() -> Dataset {
    let mut random = Random::new(1);
    let mut bars = Vec::new();
    for number in 0..12 {
        let (mut open, mut foretold) = (20.0, 0.0);
        for day in 0..DAYS {
            let is_tempting = number == 0 && day + 1 == SUSPENSION;
            let score = if is_tempting { 4.0 } else { random.normal() };
            let close = open * (1.0 + 0.004 * foretold + 0.01 * random.normal());
            let (symbol, volume) = (format!("S{number}"), f64::from((number, day) != (0, SUSPENSION)));
            bars.push(Bar {
                symbol,
                date: date(day),
                open,
                close,
                adjusted: close,
                volume,
                score,
                size: random.normal(),
            });
            (open, foretold) = (close, score);
        }
    }
    dataset(&bars, None)
}

fn study(target: &str, rest: &str) -> String {
    format!(
        r#"let found = study("Planted").vary("input", ["score", "size"]).seeds(2)
            .trial(|v| p.windows(v.input, 1).target({target}).split(walk_forward(2, 0.5)).fit(ridge(1))){rest}.run();"#
    )
}

#[test]
fn a_planted_signal_wins_by_portfolio_figures_in_one_family_with_the_other_metrics() {
    let rest = r#".backtest(top_k(3), #{ random: 5 }).factor_test(#{ layers: 3 })
        .compare("input", "score", "size", #{ metric: "sharpe" })
        .compare("input", "score", "equal_weight", #{ metric: "annual_return_before_fees" })
        .compare("input", "score", "no_change", #{ metric: "top_minus_bottom" })
        .compare("input", "score", "size", #{ metric: "rmse" })
        .compare("input", "size", "no_change", #{ metric: "rank_ic" })"#;
    let results = run(&planted(), &study("traded_return()", rest)).unwrap().studies.remove(0);
    let verdicts: Vec<Verdict> = results.verdicts.iter().map(|verdict| verdict.judgement.verdict).collect();
    assert_eq!(verdicts, [[Verdict::Better; 4].as_slice(), &[Verdict::NoDetectableDifference]].concat());

    let sharpe = &results.verdicts[0].judgement;
    assert_eq!((sharpe.dates, sharpe.seeds), (DAYS / 2 - 1, 1), "both folds make one run");
    assert_close(&[sharpe.level_value], &[figure(&results.reviews[0], "sharpe")], "sharpe");
    // The true correlation is 0.004 / sqrt(0.004² + 0.01²).
    let ic = results.reviews[1].readings(&results.reviews[1].entries[0])[0].1[0];
    assert!(ic.low < 0.37 && 0.37 < ic.high && ic.low > 0.2, "{ic:?}");
}

#[test]
fn a_portfolio_does_not_know_tomorrows_suspension() {
    let script = study("traded_return().classes(3)", r#".backtest(top_k(1), #{ score: "up_minus_down", random: 0 })"#)
        + r#"found.predictions.filter((col("input") == "score") & (col("seed") == 0))
            .add("score", col("p_up") - col("p_down")).backtest(p, top_k(1), #{ random: 0 });"#;
    let found = run(&planted(), &script).unwrap();
    let (results, by_hand) = (&found.studies[0], &found.reviews[0]);
    assert!(orders(&results.reviews[0]).contains(&format!("{SUSPENSION} S0 buy suspended")));
    assert_eq!(results.reviews[0].entries[0].seeds[0].1.daily, by_hand.entries[0].seeds[0].1.daily);
    // The seeds share a trial. Both arms lack the last two days of each stock, and the two days of S0 that need its suspended open.
    assert_eq!(results.predictions_table().unwrap().num_rows(), 2 * (12 * (DAYS / 2 - 2) - 2));
}

#[test]
fn the_output_folder_has_each_arms_orders_days_and_figures() {
    let out = tempfile::tempdir().unwrap();
    let script = study("next_close()", ".backtest(topk_dropout(3), #{ random: 3 }).factor_test()");
    let inputs = Inputs { data: Some(planted()), out: Some(out.path().to_owned()), ..Inputs::default() };
    run_with(inputs, &format!("let p = dataset().prices; {script}")).unwrap();
    let text = |name: &str| std::fs::read_to_string(out.path().join(name)).unwrap();
    assert!(text("backtest/metrics.csv").starts_with("input,baseline,metric,value,low,high\nscore,,total_return,"));
    assert!(text("backtest/metrics.csv").contains("\nsize,random,sharpe,"));
    assert_eq!(text("factor_test/layers.csv").lines().count(), 1 + 2 * 5);
    for name in ["backtest/orders", "backtest/daily", "backtest/holdings", "factor_test/daily"] {
        assert!(out.path().join(format!("{name}.parquet")).exists(), "{name}");
    }
    for title in ["Net value", "Summed excess", "Drawdown", "Turnover", "Cumulative IC", "Top layer", "Coverage"] {
        assert!(text("report.html").contains(title), "{title}");
    }
}

#[test]
fn a_study_refuses_what_its_tools_cannot_answer() {
    let cases = [
        (r#".compare("input", "score", "size", #{ metric: "sharpe" })"#, "no metric `sharpe`"),
        (r#".backtest(top_k(3)).compare("input", "score", "size", #{ metric: "sharp" })"#, "did you mean `sharpe`"),
        (r#".backtest(top_k(3)).compare("input", "score", "size", #{ metric: "calmar" })"#, "has no interval"),
        (r#".backtest(top_k(3)).compare("input", "score", "no_change", #{ metric: "sharpe" })"#, "equal_weight"),
        (r#".backtest(top_k(3), #{ score: "up" })"#, "unknown score `up`"),
        (r#".factor_test(#{ neutralise: "industry" })"#, "no column `industry`"),
        (".factor_test().factor_test()", "can have one factor_test"),
    ];
    let data = planted();
    for (rest, cause) in cases {
        let message = run(&data, &study("traded_return()", rest)).err().expect(rest).to_string();
        assert!(message.contains(cause), "{rest}: {message}");
    }
}

#[test]
fn price_factors_follow_their_definitions() {
    let bars = stock("A", &[(10., 10., NONE), (10., 12., NONE), (12., 9., NONE), (10., 11., NONE)]);
    let returns = [0.2, -0.25, 11.0 / 9.0 - 1.0];
    let cases = [
        ("past_return(3)", 0.1),
        ("momentum(3, 1)", -0.1),
        ("volatility(2)", (returns[2] - returns[1]) / 2f64.sqrt()),
        ("best_day(3)", returns[2]),
        ("below_high(3)", 1.0 / 12.0),
        ("volume_surge(1, 2)", 11.0 / 10.0),
        ("illiquidity(2)", (returns[2] - returns[1]) / 20.0),
        ("intraday()", 0.1),
    ];
    let check = |(call, expected): (&str, f64)| {
        format!(r#"if abs(p.add("x", factors::{call}).values("x")[3] - {expected:?}) > 1e-12 {{ throw "{call}"; }}"#)
    };
    run(&dataset(&bars, None), &format!(r#"import "std/factors" as factors; {}"#, cases.map(check).concat())).unwrap();
}

#[test]
fn the_factor_baselines_find_nothing_where_prices_predict_nothing() {
    let results = run_with(Inputs::default(), include_str!("../../scripts/factor_baselines.rhai")).unwrap();
    let verdicts: Vec<Verdict> = results.studies[0].verdicts.iter().map(|verdict| verdict.judgement.verdict).collect();
    assert_eq!(verdicts, [Verdict::NoDetectableDifference; 3]);
}
