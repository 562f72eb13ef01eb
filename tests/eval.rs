//! Metrics against scikit-learn and pandas, baselines, and the honesty of verdicts.

use std::collections::BTreeMap;
use std::ops::Range;

use ablate::eval::{Estimate, Judgement, Kind, Metric, Pair, Predictions, Values, Verdict, baselines, estimate, judge};
use ablate::random::Random;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    metrics: BTreeMap<String, MetricCase>,
    verdicts: Vec<VerdictCase>,
}

#[derive(Deserialize)]
struct MetricCase {
    #[serde(default)]
    last: Vec<f64>,
    actual: Vec<f64>,
    predicted: Vec<f64>,
    expected: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct VerdictCase {
    errors: Vec<Vec<f64>>,
    difference: f64,
    margin: f64,
    p: f64,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("reference/metrics.json")).unwrap()
}

/// A row for each of `symbols`, one letter each, on each of `dates`.
pub fn grid(symbols: &str, dates: Range<i32>, values: Values) -> Predictions {
    let (dates, symbols) =
        dates.flat_map(|date| symbols.chars().map(move |symbol| (date, symbol.to_string().into()))).unzip();
    Predictions { symbols, dates, values }
}

/// Predictions from date `first` on that are off by `errors`.
pub fn off_by(symbols: &str, first: i32, errors: Vec<f64>) -> Predictions {
    let dates = first..first + (errors.len() / symbols.len()) as i32;
    grid(symbols, dates, Values::Returns { actual: vec![0.0; errors.len()], predicted: errors })
}

pub fn noisy(rows: usize, mean: f64, random: &mut Random) -> Vec<f64> {
    (0..rows).map(|_| mean + random.normal()).collect()
}

pub fn classes(count: usize, actual: Vec<u32>, probabilities: Vec<f64>) -> Values {
    Values::Classes { names: (0..count).map(|class| class.to_string()).collect(), actual, probabilities }
}

fn score(name: &str, predictions: &Predictions) -> f64 {
    Metric::named(name, predictions.kind()).unwrap().of(predictions)
}

/// Compares `levels`, one for each seed, with one reference.
pub fn compare(name: &str, levels: &[Predictions], reference: &Predictions) -> Estimate {
    let pairs: Vec<Pair> = (0..).zip(levels).map(|(seed, level)| Pair { seed, stream: "", level, reference }).collect();
    estimate(&pairs, Metric::named(name, reference.kind()).unwrap(), 0)
}

pub fn alone(estimate: Estimate) -> Judgement {
    judge(&[estimate], 0.05).remove(0)
}

#[track_caller]
pub fn assert_close(got: f64, expected: f64) {
    assert!((got - expected).abs() < 1e-9, "{got} is not {expected}");
}

#[test]
fn every_metric_matches_scikit_learn_or_pandas_whole_and_summed_over_blocks() {
    for (kind, MetricCase { last, actual, predicted, expected }) in reference().metrics {
        let values = match kind.as_str() {
            "prices" => Values::Prices { last, actual, predicted },
            "returns" => Values::Returns { actual, predicted },
            _ => classes(5, actual.iter().map(|&class| class as u32).collect(), predicted),
        };
        let predictions = [grid("ABCDEF", 0..12, values)];
        assert_eq!(Metric::all(predictions[0].kind()).len(), expected.len());
        for (name, expected) in expected {
            assert_close(score(&name, &predictions[0]), expected);
            assert_close(alone(compare(&name, &predictions, &predictions[0])).level_value, expected);
        }
    }
}

#[test]
fn an_undefined_metric_is_nan_and_a_wrong_name_lists_the_choices() {
    let one_stock = off_by("A", 0, vec![1.0, 2.0]);
    assert!(score("ic", &one_stock).is_nan());
    let empty = grid("A", 0..0, classes(2, vec![], vec![]));
    for metric in [Kind::Prices, Kind::Returns, Kind::Classes].into_iter().flat_map(Metric::all) {
        assert!(metric.of(&empty).is_nan(), "{}", metric.name());
    }
    let error = Metric::named("macro-f1", Kind::Classes).unwrap_err().to_string();
    assert!(error.starts_with("no metric `macro-f1` for predicted classes (did you mean `macro_f1`?"), "{error}");
}

#[test]
fn numeric_baselines_never_call_a_rise() {
    let values = Values::Prices { last: vec![10.0; 4], actual: vec![8.0, 10.0, 10.0, 12.5], predicted: vec![11.0; 4] };
    let found = baselines(&grid("A", 0..4, values), &[]);
    assert_eq!(found.iter().map(|(name, _)| *name).collect::<Vec<_>>(), ["no_change", "always_down"]);
    for (_, baseline) in &found {
        // (2 / 8 + 2.5 / 12.5) / 4; three of the four days and one of the two moves are not up.
        assert_close(score("mape", baseline), 11.25);
        assert_eq!([score("trend_accuracy", baseline), score("trend_accuracy_moving", baseline)], [0.75, 0.5]);
    }
    let returns = grid("AB", 0..1, Values::Returns { actual: vec![0.1, -0.3], predicted: vec![1.0, 0.0] });
    let no_change = &baselines(&returns, &[])[0].1;
    assert_eq!([score("ic", no_change), score("mae", no_change)], [0.0, 0.2]);
}

#[test]
fn class_baselines_use_training_shares_and_guess_alike_in_every_arm() {
    let test = |symbols: &str, dates: Range<i32>| {
        let rows = symbols.len() * dates.len();
        baselines(&grid(symbols, dates, classes(3, vec![0; rows], vec![0.0; 3 * rows])), &[0.2, 0.5, 0.3])
    };
    let (whole, part) = (test("AB", 0..2000), test("B", 1000..2000));
    assert_eq!((whole[0].0, score("accuracy", &whole[0].1)), ("majority", 0.0));
    assert_close(score("log_loss", &whole[0].1), 5f64.ln());
    // Four standard errors of a third over 4,000 guesses.
    assert!((score("accuracy", &whole[1].1) - 1.0 / 3.0).abs() < 0.03);
    assert!((score("log_loss", &whole[1].1) - 3f64.ln()).abs() < 1e-5);
    let same = alone(compare("accuracy", &[part[1].1.clone()], &whole[1].1));
    assert_eq!((same.samples, same.low, same.high), (1000, 0.0, 0.0));
}

#[test]
fn intervals_and_p_values_match_an_analysis_of_variance() {
    for case in reference().verdicts {
        let levels: Vec<_> = case.errors.into_iter().map(|errors| off_by("A", 0, errors)).collect();
        let judgement = alone(compare("mae", &levels, &off_by("A", 0, vec![9.0; 160])));
        assert_close(judgement.difference, case.difference);
        assert_close(judgement.low, case.difference - case.margin);
        assert_close(judgement.high, case.difference + case.margin);
        assert_close(judgement.p_adjusted, case.p);
    }
}

#[test]
fn only_samples_that_both_arms_have_count_and_trials_may_be_missing() {
    // The level is off by 1 on B, and by 50 on A, which the reference lacks. They share dates 10 to 59.
    let (level, reference) = (off_by("AB", 0, [50.0, 1.0].repeat(60)), off_by("BC", 10, [3.0, 70.0].repeat(60)));
    let (later_level, later_reference) = (off_by("B", 100, vec![1.0; 20]), off_by("B", 100, vec![3.0; 20]));
    let pairs = [
        Pair { seed: 7, stream: "", level: &level, reference: &reference },
        Pair { seed: 7, stream: "", level: &later_level, reference: &later_reference },
        Pair { seed: 8, stream: "", level: &level, reference: &reference },
        Pair { seed: 9, stream: "", level: &level, reference: &later_reference },
    ];
    let judgement = alone(estimate(&pairs, Metric::named("mae", Kind::Returns).unwrap(), 0));
    assert_eq!((judgement.level_value, judgement.reference_value, judgement.verdict), (1.0, 3.0, Verdict::Better));
    assert_eq!((judgement.samples, judgement.dates, judgement.seeds), (70, 70, 2));
}

#[test]
fn copies_of_a_stock_or_of_a_seed_do_not_narrow_the_interval() {
    let errors = noisy(100, 9.0, &mut Random::new(0));
    let one = alone(compare("mae", &[off_by("A", 0, errors.clone())], &off_by("A", 0, vec![9.0; 100])));
    let copies = off_by("ABC", 0, errors.iter().flat_map(|&error| [error; 3]).collect());
    let many = alone(compare("mae", &vec![copies; 4], &off_by("ABC", 0, vec![9.0; 300])));
    assert_close(many.high, one.high);
}

#[test]
fn arms_that_are_identical_or_differ_by_rounding_get_no_verdict() {
    let errors = noisy(100, 9.0, &mut Random::new(0));
    let nudged = off_by("A", 0, errors.iter().map(|error| error * (1.0 + 1e-14)).collect());
    let reference = off_by("A", 0, errors);
    for level in [reference.clone(), nudged] {
        let Judgement { difference, p_adjusted, verdict, .. } = alone(compare("rmse", &vec![level; 3], &reference));
        assert_eq!((difference, p_adjusted, verdict), (0.0, 1.0, Verdict::NoDetectableDifference));
    }
}

#[test]
fn too_few_dates_or_an_undefined_metric_give_no_interval_and_cost_the_family_nothing() {
    let against_nine =
        |name, errors: Vec<f64>| compare(name, &[off_by("A", 0, errors)], &off_by("A", 0, vec![9.0; 50]));
    let sound = against_nine("mae", noisy(25, 8.0, &mut Random::new(0)));
    let unsound =
        [("mae", 24), ("mae", 1), ("mae", 0), ("ic", 50)].map(|(name, rows)| against_nine(name, vec![1.0; rows]));
    let judgements = judge(&[std::slice::from_ref(&sound), &unsound].concat(), 0.05);
    assert_eq!((&judgements[0], judgements[1].difference), (&alone(sound), -8.0));
    for judgement in &judgements[1..] {
        assert!([judgement.low, judgement.high, judgement.p_adjusted].iter().all(|x| x.is_nan()));
        assert_eq!(judgement.verdict, Verdict::NotTested);
    }
    let reasons: Vec<&str> = judgements.iter().filter_map(|judgement| judgement.reason.as_deref()).collect();
    assert_eq!(reasons[0], "the arms have 24 test dates in common, and an interval needs 25");
    assert_eq!(
        reasons[2..],
        [
            "the arms have no test sample in common",
            "`ic` is undefined on the common test samples; it needs several stocks in a trial, unlike `rmse`"
        ]
    );
}

#[test]
fn interval_p_value_and_verdict_agree_even_at_the_edge() {
    let mut random = Random::new(0);
    let reference = off_by("A", 0, vec![9.0; 60]);
    let mut verdicts = BTreeMap::new();
    for _ in 0..200 {
        let (seeds, mean, size) = (1 + random.below(5), 9.0 + 0.5 * random.normal(), 1 + random.below(3));
        let levels: Vec<_> = (0..seeds).map(|_| off_by("A", 0, noisy(60, mean, &mut random))).collect();
        let family = vec![compare("mae", &levels, &reference); size];
        let p = judge(&family, 0.05)[0].p_adjusted;
        assert_close(p, (alone(family[0].clone()).p_adjusted * size as f64).min(1.0));
        for alpha in [0.05, p.clamp(1e-12, 0.5)] {
            let Judgement { low, high, p_adjusted, verdict, .. } = judge(&family, alpha)[0].clone();
            assert!((p_adjusted / p - 1.0).abs() < 1e-6, "{p_adjusted} is not {p}");
            assert_eq!((verdict == Verdict::Better, verdict == Verdict::Worse), (high < 0.0, low > 0.0));
            assert_eq!(verdict == Verdict::NoDetectableDifference, p_adjusted >= alpha);
            *verdicts.entry(verdict.label()).or_insert(0) += 1;
        }
    }
    assert!(verdicts.keys().eq(&["better", "no detectable difference", "worse"]));
}
