use ablate::study::Status;
use ablate::table::Value as Cell;
use serde_json::json;

use super::*;

/// Prices with a column `hint` that gives away the next return, and a column of noise.
fn telling() -> Lab {
    let prices = walks(&["A", "B"], 400, 3);
    let close = ablate::table::column::to_numbers(&prices["close"]).unwrap();
    let hint: Vec<f64> = (0..800)
        .map(|row| close.get(row + 1).filter(|_| row != 399).map_or(0.0, |next| next / close[row] - 1.0))
        .collect();
    Lab::on([(
        "prices",
        with(&prices, [("hint", numbers(&hint)), ("noise", walks(&["A", "B"], 400, 4)["close"].clone())]),
    )])
}

const LINEAR: &str = r#"input("window").flatten().dense(1), #{ epochs: 15, learning_rate: 0.03 }"#;

#[test]
fn verdicts_find_a_real_effect_overall_within_a_factor_and_against_a_baseline() {
    let run = telling().run(&format!(
        r#"study("s").vary("symbol", ["A", "B"]).vary("input", ["hint", "noise"])
            .trial(|v| dataset().prices.only(v.symbol).windows(v.input, 1).target(next_close()).split(holdout()).fit({LINEAR}))
            .compare("input", "hint", "noise")
            .compare("input", "noise", "hint", #{{ within: "symbol", metric: "trend_accuracy" }})
            .compare("input", "hint", "no_change")
            .run();"#
    ));
    let results = &run.unwrap().studies[0];
    let found: Vec<_> =
        results.verdicts.iter().map(|v| (v.within.as_str(), v.metric.name(), v.judgement.verdict.label())).collect();
    let worse = |within| (within, "trend_accuracy", "worse");
    assert_eq!(found, [("", "mape", "better"), worse("symbol=A"), worse("symbol=B"), ("", "mape", "better")]);

    // The no-change MAPE of A's last 79 predictable days, by hand.
    let close = ablate::table::column::to_numbers(&walks(&["A"], 400, 3)["close"]).unwrap();
    let expected = (320..399).map(|day| 100.0 * (close[day] / close[day + 1] - 1.0).abs()).sum::<f64>() / 79.0;
    let grid = results.results_grid();
    let baseline = grid.rows.iter().find(|row| row[1] == Cell::from("no_change")).unwrap();
    assert_eq!(grid.header[..8], ["trial", "baseline", "symbol", "input", "seed", "fold", "status", "mape"]);
    assert!((baseline[7].number().unwrap() - expected).abs() < 1e-12);
}

#[test]
fn a_setting_is_chosen_on_validation_even_if_another_wins_on_the_test() {
    let lab = telling();
    let split_at = weekday(320);
    let run = lab.run(&format!(
        r#"let late = col("date") >= "{split_at}";
        let middle = col("date") >= "{}" & !late;
        let days = dataset().prices.add(#{{ early: when(late, -col("hint"), col("hint")), late: when(middle, -col("hint"), col("hint")) }});
        study("s").choose("input", ["late", "early"]).seeds(2).trial(|v| days.windows(v.input, 1).target(next_close()).split(holdout()).fit({LINEAR})).run();"#,
        weekday(280)
    ));
    let results = &run.unwrap().studies[0];
    let chosen: Vec<_> =
        results.rows.iter().map(|row| (row.levels[0].to_string(), matches!(row.status, Status::Done { .. }))).collect();
    assert_eq!(json!(chosen), json!([["late", false], ["late", false], ["early", true], ["early", true]]));
    assert_eq!(results.predictions_table().unwrap().num_rows(), 2 * 2 * 79);
    assert!(results.results_grid().rows[0][6..9].iter().all(|cell| *cell == Cell::Missing));
}

#[test]
fn a_classifier_reports_class_names_probabilities_and_baselines() {
    let run = telling().run(
        r#"study("s").seeds(1).trial(|v| dataset().prices.windows("hint", 1).target(close_return().classes([0])).split(walk_forward(2))
            .fit(input("window").flatten().dense(2), #{ epochs: 15, learning_rate: 0.05 })).run();"#,
    );
    let results = &run.unwrap().studies[0];
    let predictions = results.predictions_table().unwrap();
    let names: Vec<&String> = predictions.schema_ref().fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["trial", "symbol", "date", "actual", "predicted", "p_down", "p_up"]);
    let rows = ablate::table::Grid::of(&predictions).unwrap().rows;
    assert!(rows.len() == 158 && rows.iter().filter(|row| row[3] == row[4]).count() > 145);
    let baselines: Vec<String> = results.results_grid().rows.iter().map(|row| row[1].to_string()).collect();
    assert_eq!(baselines, ["", "", "majority", "random", "majority", "random"]);
}

#[test]
fn a_second_study_builds_on_the_first_ones_predictions_but_not_on_its_outcomes() {
    let script = |table: &str, column: &str| {
        format!(
            r#"let prices = dataset().prices;
        let first = study("first").seeds(1).trial(|v| prices.windows("hint", 1).target(next_close()).split(holdout(0.3, 0.1)).fit({LINEAR})).run();
        let days = prices.join(first.{table}, #{{ keep: "matched" }}).add("x", col("{column}") / col("close"));
        study("second").vary("input", ["x"]).trial(|v| days.windows(v.input, 1).target(next_close()).fit({LINEAR})).compare("input", "x", "no_change").run();"#
        )
    };
    let mut lab = telling();
    lab.inputs.out = Some(lab.folder.path().join("out"));
    assert_eq!(
        lab.run(&script("predictions", "predicted")).unwrap().studies[1].verdicts[0].judgement.verdict.label(),
        "better"
    );
    assert!(
        lab.folder.path().join("out/results.csv").exists()
            && lab.folder.path().join("out/study-2/results.csv").exists()
    );
    assert_holds(lab.run(&script("predictions", "actual")).err().unwrap().message(), "no column `actual`");
    assert_holds(lab.run(&script("outcomes", "actual")).err().unwrap().message(), "look-ahead");
}

#[test]
fn settings_replace_levels_and_skip_the_comparisons_that_lose_one() {
    let script = format!(
        r#"study("s").vary("lookback", [1, 2, 3]).trial(|v| dataset().prices.windows(param("column", "close"), v.lookback).target(next_close()).split(holdout()).fit({TINY}))
            .compare("lookback", 2, 1).compare("lookback", 3, 1).run();"#
    );
    let run = telling().set("lookback", "1, 3,7").set("seeds", "2").set("column", "hint").run(&script).unwrap();
    let results = &run.studies[0];
    assert_eq!(
        results.rows.iter().map(|row| row.levels[0].to_string()).collect::<Vec<_>>(),
        ["1", "1", "3", "3", "7", "7"]
    );
    assert_eq!(results.verdicts.iter().map(|verdict| &verdict.level).collect::<Vec<_>>(), [&Cell::Integer(3)]);
    assert_eq!(results.rows[0].done().unwrap().record.fitted.windows[0].columns[0].0, "hint");

    let misspelt = telling().set("lookbak", "1");
    assert_holds(
        &misspelt.run(&script).err().unwrap().to_string(),
        "--set lookbak: the script has no such parameter or factor (did you mean `lookback`?",
    );
    assert!(!misspelt.folder.path().join("store/trials").exists(), "the mistake was found only after training");
    assert_holds(
        telling().set("lookback", "x").run(&script).err().unwrap().message(),
        "expected a whole number, and got `x`",
    );
}

#[test]
fn arms_with_one_plan_are_trained_once_and_a_closure_can_skip_an_arm() {
    let script = format!(
        r#"study("s").vary("a", [1, 2, 3]).trial(|v| if v.a < 3 {{ dataset().prices.windows("close", 1).target(next_close()).split(holdout()).fit({TINY}) }}).run();"#
    );
    let results = &telling().run(&script).unwrap().studies[0];
    assert_eq!((results.rows.len(), results.trained), (6, 3));
}

#[test]
fn a_network_can_read_several_windows() {
    let run = telling().run(
        r#"let both = input("window").gru(4).last().concat(input("today").flatten()).dense(1);
        study("s").vary("arm", ["both"]).trial(|v| dataset().prices.windows("noise", 6).windows("hint", 1, #{ name: "today" }).target(next_close())
            .fit(both, #{ epochs: 10, learning_rate: 0.03 })).compare("arm", "both", "no_change").run();"#,
    );
    assert_eq!(run.unwrap().studies[0].verdicts[0].judgement.verdict.label(), "better");
}

#[test]
fn users_text_stays_text_in_the_report() {
    let mut lab = Lab::on([("prices", walks(&["<img src=x>"], 200, 0))]);
    lab.inputs.out = Some(lab.folder.path().join("out"));
    let script = format!(
        r#"study("<script>alert(1)</script>").vary("a", ["\"><b>", "=cmd()"]).trial(|v| dataset().prices.windows("close", 1).target(next_close()).fit({TINY}))
            .compare("a", "\"><b>", "=cmd()").run();"#
    );
    lab.run(&script).unwrap();
    let read = |name: &str| std::fs::read_to_string(lab.folder.path().join("out").join(name)).unwrap();
    assert_holds(&read("report.html"), "&lt;img src=x&gt;: next close");
    assert!(["<script", "<img", "<b>", "://"].iter().all(|markup| !read("report.html").contains(markup)));
    assert_holds(&read("results.csv"), ",'=cmd(),");
}

#[test]
fn the_how_to_scripts_run() {
    let mut lab = Lab::new().set("epochs", "1");
    lab.inputs.data =
        Some(Dataset::simulated(&ablate::market::Simulation { symbols: 3, days: 260, ..Default::default() }).unwrap());
    lab.inputs.out = Some(lab.folder.path().to_owned());
    let custom = lab.run_file("scripts/custom_model.rhai");
    assert!(custom.is_complete() && custom.studies[0].verdicts.len() == 2);

    lab.inputs.settings.clear();
    lab.run_file("scripts/active_learning.rhai");
    let learned = |select: &str| {
        let periods = std::fs::read_to_string(lab.folder.path().join(format!("{select}.csv"))).unwrap();
        periods.lines().last().unwrap().split(',').nth(6).unwrap().parse::<usize>().unwrap()
    };
    assert!(learned("entropy") < learned("all") && learned("random") < learned("all"));
}

#[test]
fn the_tegru_experiment_runs_every_factor_on_the_simulator() {
    let levels = [
        ("symbol", "SIM01"),
        ("scenario", "UNI,CAS"),
        ("target", "return,level"),
        ("loss", "mse,directional"),
        ("select", "entropy,random"),
    ];
    let lab = levels
        .into_iter()
        .chain([("lookback", "2,3"), ("folds", "2"), ("seeds", "1"), ("epochs", "1")])
        .fold(Lab::new(), |lab, (name, value)| lab.set(name, value));
    let results = &lab.run_file("experiments/tegru.rhai").studies[0];
    // UNI reads no news, so both ways of selecting share its trials.
    assert_eq!((results.rows.len(), results.trained, results.is_complete()), (64, 48, true));
    assert_eq!(
        results.verdicts.iter().map(|verdict| verdict.factor.as_str()).collect::<Vec<_>>(),
        ["scenario", "scenario", "target", "loss", "select"]
    );
}

#[test]
fn other_outcomes_have_their_own_baselines_and_long_ones_need_more_dates() {
    let study = r#"study("s").vary("days", [1, 10]).seeds(1).metric("rmse")
        .trial(|v| dataset().prices.windows("noise", 1).target(close_return(v.days)).split(holdout()).fit(ridge()))"#;
    let lab = telling();
    assert_holds(&lab.refusal(&format!(r#"{study}.compare("days", 1, 10).run()"#)), "predict different outcomes");
    let run = lab
        .run(&format!(r#"{study}.compare("days", 1, "no_change").compare("days", 10, "no_change").run();"#))
        .unwrap();
    assert_holds(&lab.printed()[0], "(no_change, as for days=10)");
    // 70 test dates make one block of 4 × 9, where four are needed.
    assert_eq!(
        run.studies[0].verdicts.iter().map(|verdict| verdict.judgement.low.is_nan()).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn nothing_is_chosen_by_an_undefined_metric() {
    let script = r#"study("s").choose("n", [1, 2]).trial(|v| data.prices.only("A").windows("noise", v.n).target(close_return()).fit(ridge())).run()"#;
    assert_holds(&telling().refusal(script), "`ic` is undefined on the validation part");
}

#[test]
fn a_rerun_leaves_no_result_of_the_last_one_and_every_file_of_the_user() {
    let mut lab = telling();
    let out = lab.folder.path().join("out");
    lab.inputs.out = Some(out.clone());
    let study = |column: &str| {
        format!(
            r#"study("s").seeds(1).trial(|v| dataset().prices.windows("{column}", 1).target(next_close()).split(holdout()).fit(ridge())).run();"#
        )
    };
    lab.run(&[study("hint"), study("noise")].concat()).unwrap();
    std::fs::write(out.join("models/mine.txt"), "").unwrap();
    let kept = lab.run(&study("close")).unwrap().studies[0].rows[0].name();
    let mut models: Vec<_> =
        std::fs::read_dir(out.join("models")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    models.sort();
    assert_eq!(models, [format!("{kept}.safetensors").as_str(), "index.json", "mine.txt"]);
    assert!(!out.join("study-2").exists());
}
