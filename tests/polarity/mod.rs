//! Polarity learned from price moves: its classifiers, its text steps, its labels, and whole trials.

mod classifiers;
mod labels;
mod text;
mod trials;

use ablate::arrow::array::RecordBatch;
use ablate::registry::Configured;
use ablate::samples::{Classes, Fold, FreshHeadlines, Holdout, Samples, Split, Target};
use ablate::table::Plan;
use ablate::table::column::{DAY, from_instants, from_texts};
use ablate::text::{CleanText, Phrases};

use crate::pipeline::{Lab, table, weekday};

/// An instant of a weekday in hours of UTC. Until day 44 New York opens at 14.5, closes at 21 and has midnight at 29.
fn at(day: usize, hours: f64) -> i64 {
    i64::from(weekday(day).0) * DAY + (hours * (DAY / 24) as f64) as i64
}

type Story = (&'static str, i64, String);

fn news(stories: &[Story]) -> RecordBatch {
    table([
        ("symbol", from_texts(stories.iter().map(|story| story.0))),
        ("published", from_instants(stories.iter().map(|story| story.1))),
        ("title", from_texts(stories.iter().map(|story| &story.2))),
    ])
}

/// Up or down from the next open, on a holdout.
fn fold(lab: &Lab, prices: Plan) -> (Samples, Fold) {
    let news = lab.inputs.data.as_ref().unwrap().table("news").unwrap();
    let terms = Plan::of(Phrases {}, &[&Plan::of(CleanText { columns: Vec::new() }, &[&news]).unwrap()]).unwrap();
    let target = Target::traded_return(1.try_into().unwrap()).in_classes(Classes::Cuts(vec![0.0])).unwrap();
    let samples = Samples::new(prices, None).unwrap();
    let samples = samples.with_input(Configured::new(FreshHeadlines {}, |kind| kind), vec![terms]).unwrap();
    let samples = samples.with_target(target).unwrap().with_split(Split::Holdout(Holdout::default())).unwrap();
    let fold = samples.fold(&lab.host.evaluator(), 0).unwrap();
    (samples, fold)
}
