use std::collections::BTreeSet;

use ablate::eval::{Values, Verdict};
use ablate::random::Random;
use ablate::study::{Results, Status};
use ablate::table::column::{self, from_numbers};

use crate::pipeline::*;
use crate::trust::Desk;

const DAY_COUNT: usize = 400;

/// Twelve random walks with the columns `signal` (correlated 0.3 with the next day's return), `noise`, `partial` (noise
/// that only the first six stocks have), `sparse` (on a third of the rows) and `late` (missing in the first half).
pub fn build_lab() -> Lab {
    let symbols: Vec<String> = (0..12).map(|index| format!("S{index:02}")).collect();
    let prices = walks(&symbols.iter().map(String::as_str).collect::<Vec<_>>(), DAY_COUNT, 0);
    let (close, mut random) = (column::numbers(&prices, "close").unwrap(), Random::new(1));
    let get_return =
        |row: usize| if (row + 1).is_multiple_of(DAY_COUNT) { 0.0 } else { close[row + 1] / close[row] - 1.0 };
    let mut draw = |get_mean: &dyn Fn(usize) -> f64| {
        from_numbers((0..close.len()).map(|row| get_mean(row) + random.normal()).collect())
    };
    let keep_if = |is_kept: bool| if is_kept { 0.0 } else { f64::NAN };
    let columns = [
        ("signal", draw(&|row| 16.0 * get_return(row))),
        ("noise", draw(&|_| 0.0)),
        ("partial", draw(&|row| keep_if(row < 6 * DAY_COUNT))),
        ("sparse", draw(&|row| keep_if(row % 3 == 0))),
        ("late", draw(&|row| keep_if(row % DAY_COUNT > DAY_COUNT / 4))),
    ];
    Lab::on([("prices", with(&prices, columns))])
}

/// A ridge study of `noise` alone against `noise` and `column`, with more calls in `design`.
pub fn build_script(column: &str, design: &str) -> String {
    format!(
        r#"accept_signal("signal");
        study("s").vary("arm", ["base", "extended"])
            .trial(|v| dataset().prices.windows(if v.arm == "base" {{ ["noise"] }} else {{ ["noise", "{column}"] }}, 1)
                .target(close_return()).fit(ridge(1)))
            .compare("arm", "extended", "base"){design}.run();"#
    )
}

fn read_forecasts(path: &std::path::Path) -> Vec<f64> {
    column::numbers(&(ablate::table::Source::parquet("forecasts", path).unwrap().load)().unwrap(), "predicted").unwrap()
}

fn run_study(lab: &Lab, script: &str) -> std::sync::Arc<Results> {
    lab.run(script).unwrap_or_else(|error| panic!("{}", ablate::render(&error))).studies.remove(0)
}

#[test]
fn the_default_split_tests_on_the_last_three_quarters_in_five_folds() {
    let results = run_study(&build_lab(), &build_script("signal", ""));
    let tests = results.rows[..5].iter().map(|row| row.done().unwrap().record.periods[2].from);
    assert!(tests.eq([100, 160, 220, 280, 340].map(weekday)));
}

#[test]
fn the_default_split_skips_early_folds_that_a_chosen_split_would_fail() {
    let (lab, script) = (build_lab(), build_script("signal", "").replace("}, 1)", "}, 100)"));
    let results = run_study(&lab, &script);
    assert!(results.is_complete() && matches!(results.rows[0].status, Status::Skipped(_)));
    assert_holds(&lab.printed().concat(), "The default split skips 2 of 10 trials, in fold 0: too few rows");
    assert_eq!(run_study(&lab, &script.replace(".fit(", ".split(walk_forward(5, 0.75)).fit(")).failures().count(), 2);
}

#[test]
fn a_deterministic_model_trains_once_whatever_the_seeds() {
    let lab = build_lab();
    let explicit = run_study(&lab, &build_script("signal", ".seeds(4)"));
    assert_eq!((explicit.rows.len(), explicit.trained), (2 * 5 * 4, 2 * 5));
    let default = run_study(&lab, &build_script("signal", ""));
    assert_eq!((default.rows.len(), default.trained), (2 * 5, 0));
    assert_eq!(default.verdicts[0].judgement, explicit.verdicts[0].judgement);
}

#[test]
fn each_stock_has_its_own_initial_weights() {
    let twins: Vec<_> = ["A", "B"]
        .iter()
        .flat_map(|&symbol| (0..200).map(move |day| (symbol, day, 100.0 + (day as f64).sin())))
        .collect();
    let script = format!(
        r#"study("s").vary("symbol", ["A", "B"]).seeds(1)
            .trial(|v| dataset().prices.only(v.symbol).windows("close", 3).target(next_close()).split(holdout()).fit({TINY})).run();"#
    );
    let results = run_study(&Lab::on([("prices", bars(&twins))]), &script);
    assert_ne!(results.rows[0].done().unwrap().test.values, results.rows[1].done().unwrap().test.values);
}

#[test]
fn an_ensemble_has_less_seed_variance_than_its_member() {
    let script = format!(
        r#"study("s").vary("size", [1, 16]).seeds(2)
            .trial(|v| dataset().prices.windows("noise", 30).target(close_return()).split(holdout()).fit({TINY}).ensemble(v.size)).run();"#
    );
    let results = run_study(&build_lab(), &script);
    let get_forecasts = |index: usize| match &results.rows[index].done().unwrap().test.values {
        Values::Returns { predicted, .. } => predicted.clone(),
        _ => unreachable!(),
    };
    let [single, ensemble] = [0, 2].map(|first| {
        get_forecasts(first).iter().zip(get_forecasts(first + 1)).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
    });
    // The mean of 16 has a sixteenth of the variance.
    assert!((7.0..36.0).contains(&(single / ensemble)), "{single} and {ensemble}");
}

#[test]
fn a_saved_ensemble_forecasts() {
    let desk = Desk::new();
    let trial = format!(
        r#"dataset().prices.windows("close", 3).target(next_close()).split(holdout()).fit({TINY}).ensemble(3)"#
    );
    desk.write("study.rhai", &format!(r#"study("s").seeds(1).trial(|v| {trial}).run();"#));
    desk.ablate("run study.rhai --data data --out out", 0);
    let expected = *read_forecasts(&desk.path("out/predictions.parquet")).last().unwrap();
    desk.ablate(&format!("predict out --data data --date {} --out new", weekday(198)), 0);
    let forecasts = read_forecasts(&desk.path(&format!("new/{}.parquet", weekday(198))));
    assert!(forecasts.iter().any(|value| (value - expected).abs() < 1e-4), "{forecasts:?} lacks {expected}");
}

#[test]
fn exploratory_comparisons_leave_the_primary_ones_as_they_are() {
    let lab = build_lab();
    let get_first = |design: &str| run_study(&lab, &build_script("signal", design)).verdicts[0].judgement.clone();
    let second = r#".compare("arm", "base", "no_change", #{ exploratory: FLAG })"#;
    assert_eq!(get_first(&second.replace("FLAG", "true")), get_first(""));
    assert!(get_first(&second.replace("FLAG", "false")).low < get_first("").low);
}

#[test]
fn the_terminal_opens_with_the_answer() {
    let lab = build_lab();
    let results = run_study(&lab, &build_script("signal", ""));
    assert_eq!(
        (results.verdicts[0].judgement.verdict, results.verdicts[0].information.verdict),
        (Verdict::Better, Verdict::Better)
    );
    let text = lab.printed().remove(0);
    let answer = text.lines().filter(|line| !line.is_empty()).nth(1).unwrap();
    assert!(answer.starts_with("extended is better than base in ic (difference 0."), "{text}");
    assert!(answer.ends_with("The forecast of extended carries more information about the outcome."), "{text}");
}

#[test]
fn a_factor_test_changes_no_comparison_of_predictions() {
    let lab = build_lab();
    let script = build_script("partial", "TOOL").replace("close_return()", "close_return(5)");
    let [plain, tested] = ["", ".factor_test()"].map(|tool| run_study(&lab, &script.replace("TOOL", tool)));
    assert_eq!(plain.verdicts[0].judgement, tested.verdicts[0].judgement);
    assert_holds(&lab.printed().concat(), "to the open 5 day(s) later");
}

#[test]
fn figures_of_a_tool_are_compared_on_the_samples_that_both_arms_have() {
    // The arms have the same forecasts, but one only for half of the stocks.
    let script = r#"accept_signal("signal");
        let prices = dataset().prices;
        let half = prices.filter(!col("partial").is_missing());
        study("s").vary("arm", ["all", "half"])
            .trial(|v| (if v.arm == "all" { prices } else { half }).windows("signal", 1).target(close_return()).fit(ridge(1)))
            .factor_test(#{ layers: 2 }).backtest(top_k(2), #{ random: 0 })
            .compare("arm", "half", "all", #{ metric: "top_minus_bottom" })
            .compare("arm", "all", "half", #{ metric: "sharpe" }).run();"#;
    let results = run_study(&build_lab(), script);
    assert!(
        results.verdicts.iter().all(|verdict| verdict.judgement.difference == 0.0 && verdict.judgement.dates > 250)
    );
}

#[test]
fn an_arm_that_loses_its_own_inputs_in_every_trial_is_an_error() {
    let error = build_lab().run(&build_script("sparse", "")).err().unwrap();
    assert_holds(
        error.message(),
        "every trial of arm=extended lost the inputs that set it apart: `sparse` is mostly missing",
    );
    assert_eq!(error.origins()[0].line, 5);
}

#[test]
fn an_arm_that_loses_its_own_inputs_in_some_folds_gets_a_warning() {
    let lab = build_lab();
    run_study(&lab, &build_script("late", ""));
    assert_holds(
        &lab.printed().concat(),
        "3 of 5 trials of arm=extended lost the inputs that set it apart (fold 0, fold 1, fold 2)",
    );
}

#[test]
fn a_target_of_one_class_fails_every_trial() {
    let script = build_script("signal", "").replace("close_return()", "close_return().classes([-3, 3])");
    let results = run_study(&build_lab(), &script);
    let causes: BTreeSet<&str> = results.failures().map(|(_, cause)| cause).collect();
    assert!(!causes.is_empty() && causes.iter().all(|cause| cause.contains("samples are of class flat")), "{causes:?}");
    assert_eq!(results.verdicts[0].judgement.verdict, Verdict::NotTested);
    assert_holds(results.verdicts[0].get_reason().unwrap(), "of class flat");
}

#[test]
fn a_study_that_is_never_run_is_an_error() {
    let error = build_lab().run(&build_script("signal", "").replace(".run()", "")).err().unwrap();
    assert_eq!((error.message(), error.origins()[0].line), ("the study \"s\" is never run", 2));
}

#[test]
fn a_released_recipe_keeps_its_holdout_and_its_figures() {
    let recipe = repository("tests/released/recipe.zip");
    let verification = Lab::new().host.verify(&recipe, &Default::default()).unwrap();
    // Another processor may round differently, and the method of intervals has changed.
    for row in verification.figures.rows.iter().filter(|row| row[0] == "results.csv".into()) {
        assert!(row[5].number().is_some_and(|difference| difference.abs() < 1e-4), "{row:?}");
    }
    assert!(
        verification.results.iter().all(|line| !line.contains("rows") && !line.contains("columns")),
        "{:?}",
        verification.results
    );
}

#[test]
fn a_released_model_forecasts_as_it_did() {
    let (desk, released) = (Desk::new(), repository("tests/released"));
    desk.command("predict --out new --data").args([released.join("data"), released.join("run")]).output().unwrap();
    let [found, expected] =
        [desk.path("new/2018-06-18.parquet"), released.join("forecast.parquet")].map(|path| read_forecasts(&path));
    assert_eq!((found.len(), expected.len()), (2, 2));
    assert!(
        found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-3),
        "{found:?}\n{expected:?}"
    );
}
