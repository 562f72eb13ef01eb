use ablate::eval::{
    Estimate, Kind, Metric, Pair, Predictions, Values, Verdict, compute_metric_sensitivity, estimate,
    estimate_information, judge,
};
use ablate::random::Random;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::eval::{alone, assert_close, classes, compare, grid, noisy, off_by};

fn get_metric(name: &str) -> Metric {
    Metric::named(name, Kind::Returns).unwrap()
}

fn pair<'a>(level: &'a Predictions, reference: &'a Predictions) -> Pair<'a> {
    Pair { seed: 0, stream: "", level, reference }
}

fn forecast(symbols: &str, actual: &[f64], predicted: Vec<f64>) -> Predictions {
    grid(symbols, 0..(actual.len() / symbols.len()) as i32, Values::Returns { actual: actual.to_vec(), predicted })
}

fn compute_t_quantile(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).unwrap().inverse_cdf(0.975)
}

#[test]
fn adjusted_p_values_are_holms() {
    let (errors, reference) = (noisy(100, 9.0, &mut Random::new(0)), off_by("A", 0, vec![9.0; 100]));
    let mean = errors.iter().sum::<f64>() / 100.0 - 9.0;
    let shift_by =
        |shift: f64| compare("mae", &[off_by("A", 0, errors.iter().map(|e| e - mean + shift).collect())], &reference);
    let family = [0.15, 0.9, 0.5, 0.16].map(shift_by);
    let raw = family.clone().map(|estimate| alone(estimate).p_adjusted);
    // From the smallest up, the factors are 4, 3, 2 and 1, and no adjusted value is below an earlier one.
    let expected = [raw[0].max(2.0 * raw[3]), 4.0 * raw[1], 3.0 * raw[2], 2.0 * raw[3]];
    judge(&family, 0.05)
        .iter()
        .zip(expected)
        .for_each(|(judgement, expected)| assert_close(judgement.p_adjusted, expected));

    // Bonferroni's correction would miss the second smallest at this level.
    let judgements = judge(&family, 3.5 * raw[2]);
    let significant: Vec<bool> = judgements.iter().map(|judgement| judgement.verdict.is_significant()).collect();
    assert_eq!(significant, [false, true, true, false]);
    assert!(judgements.iter().all(|judgement| (judgement.low > 0.0) == judgement.verdict.is_significant()));
}

/// Four stocks, each of whose three seeds is off by 8, 9 and 10 on every date.
fn compare_seeds(streams: [&str; 4]) -> Estimate {
    let arms: Vec<(u64, &str, [Predictions; 2])> = ["A", "B", "C", "D"]
        .into_iter()
        .zip(streams)
        .flat_map(|(symbol, stream)| {
            (0..3).map(move |seed| {
                (seed, stream, [8.0 + seed as f64, 9.0].map(|error| off_by(symbol, 0, vec![error; 100])))
            })
        })
        .collect();
    let pairs = arms.iter().map(|(seed, stream, [level, reference])| Pair { seed: *seed, stream, level, reference });
    estimate(&pairs.collect::<Vec<_>>(), get_metric("mae"), 0)
}

#[test]
fn each_independent_stream_adds_degrees_of_freedom_for_the_seeds() {
    // A seed's standard deviation is 1. One stream has 3 values, and four streams have 12 with 8 degrees of freedom.
    assert_close(alone(compare_seeds([""; 4])).high, compute_t_quantile(2.0) / 3f64.sqrt());
    assert_close(alone(compare_seeds(["A", "B", "C", "D"])).high, compute_t_quantile(8.0) / 12f64.sqrt());
}

#[test]
fn the_recommended_seeds_have_a_quarter_of_the_variance_of_the_dates() {
    // Ten blocks are off by ±3, so the dates' variance is 9 / 9. The variance of one seed is 4, which takes 16.
    let get_error = |offset: f64, date: usize| 20.0 + offset + if (date / 16).is_multiple_of(2) { 3.0 } else { -3.0 };
    let levels =
        [-1.999, 0.0, 1.999].map(|offset| off_by("A", 0, (0..160).map(|date| get_error(offset, date)).collect()));
    let estimate = compare("mae", &levels, &off_by("A", 0, vec![20.0; 160]));
    assert_eq!(estimate.compute_observed_sensitivity(0.05).recommended_seeds, Some(16));
}

#[test]
fn an_interval_stays_within_the_range_of_its_metric() {
    let always = |class: usize| grid("A", 0..50, classes(2, vec![0; 50], [[1.0, 0.0], [0.0, 1.0]][class].repeat(50)));
    let judgement = alone(compare("accuracy", &[always(0), always(1)], &always(0)));
    assert_eq!((judgement.difference, judgement.low, judgement.high), (-0.5, -1.0, 1.0));
}

#[test]
fn a_20_day_horizon_gets_an_interval_from_160_dates() {
    let judge_dates = |count: usize| {
        let (level, reference) =
            (off_by("A", 0, noisy(count, 9.0, &mut Random::new(0))), off_by("A", 0, vec![9.0; count]));
        alone(estimate(&[pair(&level, &reference)], get_metric("mae"), 19))
    };
    assert!(judge_dates(160).low < judge_dates(160).high);
    assert_eq!(judge_dates(159).reason.unwrap(), "the arms have 159 test dates in common, and an interval needs 160");
}

#[test]
fn a_static_score_is_rarely_significant_when_stocks_differ_in_their_mean() {
    const SYMBOLS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmn";
    let mut random = Random::new(0);
    // Over 400 dates, these means have four times the variance that chance alone would give them.
    let means = noisy(40, 0.0, &mut random);
    let actual: Vec<f64> = (0..400 * 40).map(|row| 0.1 * means[row % 40] + random.normal()).collect();
    let zero = forecast(SYMBOLS, &actual, vec![0.0; actual.len()]);
    let mut is_significant = || {
        let scores = forecast(SYMBOLS, &actual, noisy(40, 0.0, &mut random).repeat(400));
        alone(estimate(&[pair(&scores, &zero)], get_metric("ic"), 0)).verdict.is_significant()
    };
    // Without the variance of the symbols, 38% would be.
    let count = (0..200).filter(|_| is_significant()).count();
    assert!(count <= 18, "{count} of 200");
}

#[test]
fn the_detectable_difference_of_equal_forecasts_is_that_of_a_real_signal() {
    // A forecast with correlation c lowers the RMSE by c² / 2, with a standard error of c / √n. At 2.85 standard errors,
    // which give 80% power with 79 degrees of freedom, that is 2 × 2.85² / n.
    let actual = noisy(10_000, 0.0, &mut Random::new(0));
    let zero = forecast("A", &actual, vec![0.0; actual.len()]);
    let (pairs, metric) = ([pair(&zero, &zero)], get_metric("rmse"));
    let observed = estimate(&pairs, metric, 0);
    assert_eq!(observed.compute_observed_sensitivity(0.05).detectable, 0.0);
    let detectable = compute_metric_sensitivity(&observed, &pairs, metric, 0, 0.05).unwrap().detectable;
    let ratio = detectable / (2.0 * 2.85f64.powi(2) / 10_000.0);
    assert!((0.7..1.4).contains(&ratio), "{ratio}");
}

#[test]
fn information_is_antisymmetric_and_ignores_scale() {
    for (seed, symbols) in [(0, "A"), (1, "ABCDE")] {
        let mut random = Random::new(seed);
        let actual = noisy(1000, 0.0, &mut random);
        let mut blur = |weight: f64| actual.iter().map(|value| weight * value + random.normal()).collect::<Vec<_>>();
        let (strong, weak) = (blur(0.5), blur(0.1));
        let rescale = |values: &[f64]| values.iter().map(|value| 0.01 * value + 3.0).collect::<Vec<_>>();
        let test = |level: &[f64], reference: &[f64]| {
            let [level, reference] = [level, reference].map(|values| forecast(symbols, &actual, values.to_vec()));
            alone(estimate_information(&[(pair(&level, &reference), &[])], 0))
        };
        let forward = test(&strong, &weak);
        assert_eq!(forward.verdict, Verdict::Better);
        assert_close(test(&weak, &strong).difference, -forward.difference);
        assert_close(test(&rescale(&strong), &weak).difference, forward.difference);
        assert_eq!(test(&rescale(&strong), &strong).difference, 0.0);
    }
}

#[test]
fn heavy_tails_leave_the_detectable_absolute_error_small() {
    // Products of two normal draws, three times as volatile on a tenth of the dates.
    let mut random = Random::new(3);
    let draw_return = |row: usize| random.normal() * random.normal() * if row < 600 { 3.0 } else { 1.0 };
    let actual: Vec<f64> = (0..6000).map(draw_return).collect();
    let mut draw_forecast = || forecast("ABCDEFGH", &actual, actual.iter().map(|_| 0.01 * random.normal()).collect());
    let (level, reference, metric) = (draw_forecast(), draw_forecast(), get_metric("mae"));
    let pairs = [pair(&level, &reference)];
    let detectable =
        compute_metric_sensitivity(&estimate(&pairs, metric, 0), &pairs, metric, 0, 0.05).unwrap().detectable;
    // A correlation of 0.2 is 15 standard errors here, and lowers the absolute error by under 2%.
    let mean_error = actual.iter().map(|value| value.abs()).sum::<f64>() / 6000.0;
    assert!(detectable < 0.02 * mean_error, "{detectable} of {mean_error}");
}
