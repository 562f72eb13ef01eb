//! Whole trials: planted effects, hard cases, look-ahead, saved models and the experiment.

use std::sync::Arc;

use ablate::Dataset;
use ablate::eval::{Predictions, Values, Verdict};
use ablate::market::Simulation;
use ablate::models::Model;
use ablate::models::bayes::NaiveBayes;
use ablate::models::net::{Network, Node, Training, layers};
use ablate::models::polarity::{Classifier, Polarity, Procedure, SvmGrid};
use ablate::random::Random;
use ablate::study::{Results, SameDay, Trained};
use ablate::table::column;
use serde_json::json;

use super::*;
use crate::pipeline::{assert_holds, numbers, walks, with};

const SAMPLES: &str = "data.prices.fresh_headlines(data.news.clean_text().phrases()).target(traded_return().classes([0.0])).split(holdout())";
const SVM: &str = r#"svm("rbf", #{ c: 1, gamma: 0.1 })"#;
const CNN: &str = "per_headline(models::text_cnn(#{ width: 16, filters: 16, size: 1, dropout: 0.0 }), 12, #{ epochs: 3, learning_rate: 0.01 })";

/// One arm for each of the arguments of `fit`, each held against the majority by Matthews' correlation.
fn study(lab: &Lab, fits: &[&str]) -> Arc<Results> {
    study_of(SAMPLES, lab, fits)
}

fn study_of(samples: &str, lab: &Lab, fits: &[&str]) -> Arc<Results> {
    let arms: Vec<String> = fits.iter().map(|fit| format!("samples.fit({fit})")).collect();
    let levels: Vec<usize> = (0..fits.len()).collect();
    let comparisons: String =
        levels.iter().map(|arm| format!(r#".compare("arm", {arm}, "majority", #{{ metric: "mcc" }})"#)).collect();
    let script = format!(
        r#"import "std/models" as models; let data = dataset(); let samples = {samples}; let arms = [{}];
        study("Polarity").vary("arm", {levels:?}).seeds(1).trial(|v| arms[v.arm]){comparisons}.run();"#,
        arms.join(", ")
    );
    lab.run(&script).unwrap_or_else(|error| panic!("{}", ablate::render(&error))).studies.remove(0)
}

fn simulated(symbols: usize, effect: f64, same_day: f64) -> Lab {
    let mut lab = Lab::new();
    let market = Simulation { symbols, days: 600, headlines: 1.0, effect, same_day, ..Simulation::default() };
    lab.inputs.data = Some(Dataset::simulated(&market).unwrap());
    lab
}

fn trained(results: &Results, arm: usize) -> (&Trained, &SameDay) {
    let trained =
        results.rows[arm].done().unwrap_or_else(|| panic!("{:?}", results.failures().next().map(|one| one.1)));
    (trained, trained.record.same_day.as_ref().unwrap())
}

fn same_day_accuracy(results: &Results, arm: usize) -> f64 {
    let [[no, false_yes], [false_no, yes]] = trained(results, arm).1.confusion;
    (no + yes) as f64 / (no + false_yes + false_no + yes) as f64
}

/// The probability of up for each forecast that `keep` accepts by stock and date.
fn ups(forecasts: &Predictions, keep: impl Fn(&str, i32) -> bool) -> Vec<f64> {
    let Values::Classes { probabilities, .. } = &forecasts.values else { panic!("calls are classes") };
    let rows = forecasts.symbols.iter().zip(&forecasts.dates).zip(probabilities.chunks(2));
    rows.filter(|((symbol, date), _)| keep(symbol, **date)).map(|(_, classes)| classes[1]).collect()
}

#[test]
fn each_classifier_finds_a_planted_effect() {
    let fits = [SVM, "naive_bayes()", CNN]
        .map(|classifier| format!("{classifier}, #{{ rounds: 1, sample: 3000, terms: 200 }}"));
    // The simulator plants its effect in the news from close to close.
    let from_close = format!("{SAMPLES}.target(close_return().classes([0.0]))");
    let results = study_of(&from_close, &simulated(12, 0.7, 0.7), &fits.each_ref().map(String::as_str));
    for (arm, verdict) in results.verdicts.iter().enumerate() {
        assert_eq!(verdict.judgement.verdict, Verdict::Better, "{arm}: {:?}", verdict.judgement);
        assert!(same_day_accuracy(&results, arm) > 0.55, "{arm}");
    }
    let top = &trained(&results, 0).1.search.top_terms;
    let leans = |word: &str| top.iter().find(|ranked| ranked.term == word).map(|ranked| ranked.leans_positive);
    assert_eq!([leans("soars"), leans("slumps")], [Some(true), Some(false)]);
}

#[test]
fn news_that_only_describes_its_day_is_learned_and_cannot_be_traded_and_noise_is_neither() {
    for (same_day, accuracies) in [(0.9, 0.56..0.7), (0.0, 0.47..0.53)] {
        let results =
            study(&simulated(12, 0.0, same_day), &[&format!("{SVM}, #{{ rounds: 1, sample: 2000, terms: 100 }}")]);
        assert!(accuracies.contains(&same_day_accuracy(&results, 0)), "{}", same_day_accuracy(&results, 0));
        assert!(results.verdicts[0].judgement.low < 0.0 && results.verdicts[0].judgement.high > 0.0);
        // The probabilities claim nothing either.
        let calls = ups(&trained(&results, 0).0.forecasts, |_, _| true);
        assert!(calls.iter().map(|up| (up - 0.5).abs()).sum::<f64>() / (calls.len() as f64) < 0.03);
    }
}

const DAYS: usize = 100;

/// Random walks that open at the last close, with a headline at each noon that `title` makes from the day's change.
fn described(
    symbols: &[&'static str],
    title: impl Fn(&str, usize, f64) -> Option<String>,
) -> (RecordBatch, Vec<Story>) {
    let prices = walks(symbols, DAYS, 0);
    let closes = column::numbers(&prices, "close").unwrap();
    let opens: Vec<f64> = (0..closes.len()).map(|row| if row % DAYS == 0 { 100.0 } else { closes[row - 1] }).collect();
    let stories = (0..closes.len()).filter_map(|row| {
        let (symbol, day) = (symbols[row / DAYS], row % DAYS);
        Some((symbol, at(day, 17.0), title(symbol, day, closes[row] / opens[row] - 1.0)?))
    });
    (with(&prices, [("open", numbers(&opens))]), stories.collect())
}

fn lab_of((prices, stories): &(RecordBatch, Vec<Story>)) -> Lab {
    Lab::on([("prices", prices.clone()), ("news", news(stories))])
}

fn truthful(_: &str, _: usize, change: f64) -> Option<String> {
    Some(if change > 0.0 { "shares climb" } else { "shares sink" }.to_owned())
}

const STOCKS: [&str; 4] = ["A", "B", "C", "D"];

#[test]
fn the_loop_stops_at_its_goal_and_else_keeps_its_best_round_and_says_so() {
    let lab = lab_of(&described(&STOCKS, truthful));
    let results = study(&lab, &["svm(), #{ goal: 0.6, sample: 100 }", "svm(), #{ goal: 1.0, rounds: 4 }"]);
    let [reached, missed] = [0, 1].map(|arm| trained(&results, arm).1);
    assert_eq!((reached.search.accuracies.len(), reached.search.missed_goal()), (1, false));
    assert_eq!((missed.search.accuracies.len(), missed.search.missed_goal()), (4, true));
    assert!(missed.search.accuracies.iter().all(|&other| other <= missed.search.accuracies[missed.search.kept]));
    // Whatever the sample, each of the 20 test days' headlines is judged.
    assert_eq!([reached, missed].map(|found| found.confusion.as_flattened().iter().sum::<usize>()), [4 * 20; 2]);
    assert_eq!((reached.search.headlines, missed.search.headlines), (100, 4 * 69));

    let printed = lab.printed().concat();
    ["0.6 reached", "1 missed", "The loop missed its goal in 1 of 2 trials", "climb"]
        .iter()
        .for_each(|part| assert_holds(&printed, part));
}

#[test]
fn one_class_no_terms_and_too_few_headlines_each_fail_with_their_cause() {
    let cases = [
        (described(&["A"], truthful), "one class only: all 69 training headlines are negative"),
        (described(&STOCKS, |_, _, _| Some("the same words".to_owned())), "no terms are left"),
        (described(&STOCKS, |symbol, day, _| Some(format!("{symbol}{day}"))), "no terms are left"),
        (described(&STOCKS, |_, day, _| (day % 10 == 5).then(|| "rare".to_owned())), "cover 7 trading day(s)"),
    ];
    for (market, cause) in cases {
        let results = study(&lab_of(&market), &["svm()", "naive_bayes()"]);
        assert_eq!(results.failures().count(), 2, "{cause}");
        results.failures().for_each(|(_, found)| assert_holds(found, cause));
    }
}

#[test]
fn a_stock_unseen_in_training_is_called_from_its_words_and_one_without_news_gets_the_base_rate() {
    let title = |symbol: &str, day, change| {
        truthful(symbol, day, change).filter(|_| symbol < "D" || symbol == "D" && day >= 80)
    };
    let (prices, stories) = described(&["A", "B", "C", "D", "E"], title);
    // D is listed on day 80.
    let rows: Vec<u32> = (0..5 * DAYS as u32).filter(|row| !(300..380).contains(row)).collect();
    let results = study(&lab_of(&(column::take_rows(&prices, &rows).unwrap(), stories.clone())), &["svm()"]);
    let (trained, _) = trained(&results, 0);

    let calls: Vec<bool> = ups(&trained.forecasts, |symbol, _| symbol == "D").iter().map(|&up| up > 0.5).collect();
    let climbs: Vec<bool> =
        stories.iter().filter(|story| story.0 == "D").map(|story| story.2.contains("climb")).collect();
    assert_eq!((calls.len(), calls), (20, climbs));
    let base_rate = f64::from(trained.record.class_shares[1] as f32);
    assert_eq!(ups(&trained.forecasts, |symbol, _| symbol == "E"), [base_rate; 20]);
}

#[test]
fn later_prices_and_headlines_leave_earlier_calls_alone() {
    let noisy = |symbol: &str, day, change| {
        let mut random = Random::new(day as u64).fork(symbol);
        truthful(symbol, day, change).map(|title| format!("{title} w{} w{}", random.below(9), random.below(9)))
    };
    let (prices, mut stories) = described(&STOCKS, noisy);
    let fits = ["svm(), #{ terms: 8 }", "naive_bayes()", CNN];
    let before = study(&lab_of(&(prices.clone(), stories.clone())), &fits);

    // The first test day, 80, is decided before the open of day 81. All from then on changes, and with it the numbers
    // of the words.
    let scaled = |name: &'static str| {
        let (values, mut random) = (column::numbers(&prices, name).unwrap(), Random::new(1).fork(name));
        let factors = (0..values.len()).map(|row| if row % DAYS > 80 { 0.8 + 0.4 * random.uniform() } else { 1.0 });
        (name, numbers(&values.iter().zip(factors).map(|(value, factor)| value * factor).collect::<Vec<_>>()))
    };
    stories
        .iter_mut()
        .filter(|story| story.1 > at(81, 0.0))
        .for_each(|story| story.2 = "fresh w8 w7 w6 sink".to_owned());
    let after = study(&lab_of(&(with(&prices, ["open", "close"].map(scaled)), stories)), &fits);
    for arm in 0..fits.len() {
        let calls =
            |results, later: bool| ups(&trained(results, arm).0.forecasts, |_, date| (date > weekday(80).0) == later);
        assert_eq!((calls(&before, false).len(), calls(&before, false)), (4, calls(&after, false)));
        assert_ne!(calls(&before, true), calls(&after, true));
    }
}

#[test]
fn a_saved_model_gives_the_same_calls_and_another_kind_refuses_it() {
    let lab = simulated(3, 0.5, 0.5);
    let (_, fold) = fold(&lab, lab.inputs.data.as_ref().unwrap().table("prices").unwrap());
    let layer = |node, (name, options)| Node::apply(layers().build(name, options).unwrap(), vec![node], None).unwrap();
    let steps = [("embedding", json!(4)), ("mean", json!(null)), ("dense", json!(2))];
    let network = Network::new(
        steps.into_iter().fold(Node::input("words", None), layer),
        Training { epochs: 1, ..Training::default() },
    );
    let classifiers = [
        Classifier::Svm(SvmGrid::default()),
        Classifier::NaiveBayes(NaiveBayes::default()),
        Classifier::Network { model: Arc::new(network.unwrap()), words: 10 },
    ];
    let procedure = Procedure { sample: 300, rounds: 2, ..Procedure::default() };
    let models = classifiers.map(|classifier| Polarity { classifier, procedure: procedure.clone() });
    let (inputs, task) = (&fold.examples.inputs, fold.examples.labels.task());
    for (model, other) in models.iter().zip(models.iter().cycle().skip(1)) {
        let (fitted, _) = model.fit(&fold.examples, &Random::new(0), &|_| {}).unwrap();
        let file = fitted.save(&Default::default()).unwrap();
        let loaded = model.load(&file, &inputs.shapes(), task).unwrap();
        assert_eq!(loaded.predict(inputs, &fold.test).unwrap(), fitted.predict(inputs, &fold.test).unwrap());
        assert_holds(other.load(&file, &inputs.shapes(), task).err().unwrap().message(), "another kind of classifier");
        assert_holds(model.load(&file[..file.len() - 1], &inputs.shapes(), task).err().unwrap().message(), "damaged");
    }
}

#[test]
fn misuse_is_refused_before_training() {
    let lab = Lab::new();
    for (code, part) in [
        (r#"data.prices.windows("close", 5).target(close_return().classes(2)).fit(svm())"#, "fresh_headlines("),
        ("SAMPLES.target(traded_return().classes(3)).fit(naive_bayes())", "a target of two classes"),
        (r#"svm("gaussian")"#, "expected one of `linear`, `rbf`, `polynomial`, `sigmoid`"),
        ("SAMPLES.fit(svm(#{ c: [1, 0] }))", "`c` must be above 0"),
        ("SAMPLES.fit(svm(#{ gamma: [] }))", "1 to 200 combinations"),
        ("SAMPLES.fit(svm(), #{ rounds: 0 })", "`rounds` must be from 1 to 100"),
        ("SAMPLES.fit(svm(), #{ goal: 65 })", "`goal` must be between 0 and 1"),
        (r#"SAMPLES.fit(per_headline(input("words").embedding(4).mean().dense(3), 10))"#, "needs [2]"),
        ("simulate(#{ effect: 0.8, same_day: 0.8 })", "add up to more than 1"),
    ] {
        assert_holds(&lab.refusal(&code.replace("SAMPLES", SAMPLES)), part);
    }
}

#[test]
fn the_experiment_compares_three_classifiers_and_sweeps_kernels_for_one_stock() {
    let lab = Lab::new().set("symbol", "SIM03").set("seeds", "1").set("epochs", "1").set("rounds", "1");
    let mut lab = lab.set("sample", "200").set("terms", "200,800").set("mentions", "1");
    lab.inputs.out = Some(lab.folder.path().join("out"));
    let run = lab.run_file("experiments/polarity.rhai");
    assert!(run.is_complete());
    assert_eq!(
        run.studies.iter().map(|study| (study.rows.len(), study.verdicts.len())).collect::<Vec<_>>(),
        [(3 * 3, 6), (8 * 3, 4)]
    );
    let page = std::fs::read_to_string(lab.folder.path().join("out/report.html")).unwrap();
    for part in ["what can be traded", "Top terms", "Precision and recall", "Daily calls by stock", "buy_and_hold"] {
        assert_holds(&page, part);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn real_headlines_tell_little_of_their_own_day_and_less_of_the_next() {
    for set in ["cn", "us"] {
        let lab = crate::pipeline::real_data::on_real(set);
        let results = study(&lab, &["svm()"]);
        assert!((0.49..0.58).contains(&same_day_accuracy(&results, 0)), "{set}");
        // A correlation of 0.08 is an accuracy of 54%, about the best published. Far more would be a leak.
        assert!(results.verdicts[0].judgement.difference < 0.08, "{set}");
    }
}
