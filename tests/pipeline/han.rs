//! HAN finds a planted effect, and its experiment runs.

use ablate::eval::Verdict;
use ablate::market::Simulation;
use ablate::models::Model;
use ablate::models::net::{Network, Node, Training, layers};
use ablate::samples::{Classes, Target};
use serde_json::json;

use super::headlines::fold;
use super::*;

const PLANTED: &str = r#"
    import "std/han" as han;
    let data = dataset();
    let samples = data.prices.headlines(data.news.clean_text().segment(), #{ days: 5, per_day: 8, words: 14 })
        .target(close_return().classes(3)).split(holdout());
    study("Planted")
        .vary("arm", ["full", "none"])
        .seeds(5)
        .trial(|v| samples.fit(han::network(v.arm, #{ score: "linear", width: 16, units: 8 }),
            #{ epochs: 12, batch: 64, learning_rate: 0.005 }))
        .compare("arm", "full", "none", #{ metric: "accuracy" })
        .run();
"#;

/// The script's full arm, to load its weights into.
fn full_arm() -> Network {
    let attention = || ("attention_pool", json!("linear"));
    let dense = |units: usize| ("dense", json!({ "units": units, "activation": "relu" }));
    let gru = ("gru", json!({ "units": 8, "bidirectional": true }));
    let steps = [
        ("embedding", json!(16)),
        attention(),
        attention(),
        gru,
        attention(),
        dense(64),
        dense(32),
        ("dense", json!(3)),
    ];
    let apply = |node, (name, options)| Node::apply(layers().build(name, options).unwrap(), vec![node], None).unwrap();
    Network::new(steps.into_iter().fold(Node::input("news", None), apply), Training::default()).unwrap()
}

#[test]
fn full_han_beats_plain_means_and_attends_to_the_headlines_and_days_that_matter() {
    // One headline in five moves the price, and half of its effect is left a day later.
    let market = Simulation {
        symbols: 16,
        days: 500,
        headlines: 4.0,
        relevant: 0.2,
        decay: 0.5,
        effect: 0.9,
        ..Simulation::default()
    };
    let mut lab = Lab::new();
    lab.inputs.data = Some(Dataset::simulated(&market).unwrap());
    let results = &lab.run(PLANTED).unwrap().studies[0];
    let judgement = &results.verdicts[0].judgement;
    assert_eq!(judgement.verdict, Verdict::Better, "{judgement:?}");

    let target = Target::close_return(1.try_into().unwrap()).in_classes(Classes::Quantiles(3)).unwrap();
    let task = target.task();
    let fold = fold(&lab, json!({ "days": 5, "per_day": 8, "words": 14 }), target, None).unwrap();
    let inputs = &fold.examples.inputs;
    // The simulator marks the headlines that matter by their last words alone.
    let matters = |words: &Vec<&str>| ["shows", "confirms", "finds", "says"].contains(words.last().unwrap());
    for row in &results.rows[..5] {
        let by_day = &row.done().unwrap().record.readings[0].by_day;
        assert!(by_day[..4].iter().all(|&earlier| earlier < by_day[4]), "{by_day:?}");

        let model = full_arm().load(&results.model(row.id).unwrap(), &inputs.shapes(), task).unwrap();
        let over_headlines = &model.attention(inputs, &fold.test).unwrap()[1];
        let days = fold.test.iter().flat_map(|&sample| fold.headlines[0].read(sample));
        let (mut attended, mut by_chance, mut mixed_days) = (0.0, 0.0, 0.0);
        for (headlines, weights) in days.zip(over_headlines.weights.chunks(8)) {
            let weights: Vec<f32> =
                headlines.iter().zip(weights).filter(|one| matters(one.0)).map(|one| *one.1).collect();
            if (1..headlines.len()).contains(&weights.len()) {
                attended += weights.iter().sum::<f32>();
                by_chance += weights.len() as f32 / headlines.len() as f32;
                mixed_days += 1.0;
            }
        }
        let (attended, by_chance) = (attended / mixed_days, by_chance / mixed_days);
        assert!(by_chance < 0.4 && attended > 0.8, "{attended} of the weight, against {by_chance} by chance");
    }
}

#[test]
fn the_han_experiment_gives_five_arms_with_factor_tests_and_backtests() {
    let lab = Lab::new().set("stocks", "12").set("seeds", "1").set("epochs", "1").set("steps", "2");
    let run = lab.set("until", "2018-07-31").run_file("experiments/han.rhai");
    assert!(run.is_complete());
    assert_eq!(run.studies[0].rows.len(), 5 * 3);
    assert_eq!(
        run.studies[0].reviews.iter().map(|review| review.tool.name()).collect::<Vec<_>>(),
        ["factor_test", "backtest"]
    );
    // The full arm against the four others and the majority class by IC, and two comparisons of Sharpe ratios.
    assert_eq!(run.studies[0].verdicts.len(), 7);
}

#[test]
#[ignore = "needs ../shared/data"]
fn han_runs_on_chinese_and_english_headlines_and_finds_no_large_effect() {
    for set in ["cn", "us"] {
        let lab = super::real_data::on_real(set).set("arm", "full").set("seeds", "1").set("epochs", "2");
        let run = lab.run_file("experiments/han.rhai");
        assert!(run.is_complete(), "{set}");
        for row in &run.studies[0].rows {
            let record = &row.done().unwrap().record;
            // Guessing tertiles costs ln 3 = 1.099. Far less would be a leak.
            assert!(record.history.validation_loss.iter().all(|loss| (1.05..1.2).contains(loss)), "{set}");
            assert!(record.readings[0].coverage.iter().all(|(_, share)| *share > 0.5), "{set}");
        }
    }
}
