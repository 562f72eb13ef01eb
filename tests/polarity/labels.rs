//! Which sample a headline belongs to, and how it is labelled.

use ablate::samples::{FreshInput, Labelled};
use ablate::table::ops::Only;

use super::*;
use crate::pipeline::{bars, numbers, with};

/// Of 60 days, 42 train, 6 validate and 12 test.
const DAYS: usize = 60;

/// Every day A gains 1% from its open and B nothing. C gains 5% on even days and loses 5% on odd ones, so the mean is
/// 2% or −1.3%, and A beats it on odd days alone. A is suspended on day 9. Sample `n` is day `n` of A.
fn market(stories: &[(i64, &str)]) -> (Lab, Samples, Fold) {
    let gain = |symbol, day: usize| match symbol {
        "A" => 1.01,
        "B" => 1.0,
        _ => [1.05, 0.95][day % 2],
    };
    let rows = ["A", "B", "C"]
        .into_iter()
        .flat_map(|symbol| (0..DAYS).map(move |day| (symbol, day, 100.0 + (day % 3) as f64)));
    let rows: Vec<_> = rows.collect();
    let closes: Vec<f64> = rows.iter().map(|&(symbol, day, open)| open * gain(symbol, day)).collect();
    let volumes: Vec<f64> = rows.iter().map(|row| f64::from((row.0, row.1) != ("A", 9))).collect();
    let prices = with(&bars(&rows), [("close", numbers(&closes)), ("volume", numbers(&volumes))]);
    let daily = (0..DAYS).map(|day| ("A", at(day, 18.0), format!("noon{day}")));
    let stories: Vec<Story> = stories.iter().map(|&(time, title)| ("A", time, title.to_owned())).chain(daily).collect();
    let lab = Lab::on([("prices", prices), ("news", news(&stories))]);
    let prices = lab.inputs.data.as_ref().unwrap().table("prices").unwrap();
    let (samples, fold) = fold(&lab, Plan::of(Only { symbols: vec!["A".to_owned()] }, &[&prices]).unwrap());
    (lab, samples, fold)
}

fn input(fold: &Fold) -> std::sync::Arc<FreshInput> {
    fold.examples.inputs.get("fresh_headlines").unwrap()
}

fn label_of(fold: &Fold, labelled: &[Labelled], title: &str) -> Option<(i32, bool)> {
    labelled.iter().find(|one| input(fold).terms(one.headline) == [title]).map(|one| (one.day, one.positive))
}

#[test]
fn a_headline_belongs_to_the_first_decision_after_it() {
    let (_, _, fold) = market(&[(at(4, 14.4), "early"), (at(4, 14.5), "bell"), (at(4, 50.0), "weekend")]);
    let input = input(&fold);
    let seen = |sample| input.headlines(sample).flat_map(|headline| input.terms(headline)).collect::<Vec<_>>();
    assert_eq!([seen(3), seen(4), seen(5)], [vec!["noon3", "early"], vec!["bell", "noon4", "weekend"], vec!["noon5"]]);
}

#[test]
fn labels_are_moves_against_all_stocks_on_the_local_day_and_a_closed_day_joins_the_next() {
    let (_, _, fold) = market(&[(at(2, 28.9), "evening"), (at(2, 29.1), "night"), (at(4, 50.0), "weekend")]);
    let label = |title| label_of(&fold, input(&fold).lessons(), title);
    for (title, day) in [("noon2", 2), ("noon3", 3), ("evening", 2), ("night", 3), ("weekend", 5)] {
        assert_eq!(label(title), Some((weekday(day).0, day % 2 == 1)), "{title}");
    }
    assert_eq!(label("noon9"), None);
}

#[test]
fn a_model_gets_no_label_that_was_unknown_at_the_last_training_decision() {
    // The last training sample is day 40, decided before the open of day 41, whose close labels this headline.
    let (lab, samples, fold) = market(&[(at(41, 12.0), "dawn")]);
    let input = input(&fold);
    assert_eq!(input.headlines(*fold.examples.train.last().unwrap()).len(), 2);
    assert_eq!(input.lessons().iter().map(|one| one.day).max(), Some(weekday(40).0));

    let tested = samples.test_headlines(&lab.host.evaluator(), &fold).unwrap();
    let expected: Vec<_> = (48..DAYS).map(|day| (weekday(day).0, day % 2 == 1)).collect();
    assert_eq!(tested.iter().map(|one| (one.day, one.positive)).collect::<Vec<_>>(), expected);
}
