//! What a trial records of how its model read the headlines of the test part.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::models::{Attention, Fitted};
use crate::samples::{Fold, HeadlineInput};
use crate::table::column::Day;

/// The mean weight of each day is taken over at most this many samples.
const SURVEYED: usize = 1_000;
const EXAMPLES: usize = 3;

/// The use of one input of headlines.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// The input's name.
    pub input: String,
    /// For each test date, the share of its samples that see a headline.
    pub coverage: Vec<(Day, f64)>,
    /// The mean weight of each day of the window, oldest first; empty without attention over days.
    pub by_day: Vec<f64>,
    /// A few samples with news, evenly spaced and so the same for every arm; none without any attention.
    pub examples: Vec<Example>,
}

/// One sample.
#[derive(Serialize, Deserialize)]
pub struct Example {
    /// Its stock.
    pub symbol: String,
    /// Its day T.
    pub date: Day,
    /// Its days, oldest first, their headlines, and the words of those.
    pub days: Vec<Weighted<Vec<Weighted<Headline>>>>,
}

/// A headline's words.
pub type Headline = Vec<Weighted<String>>;

/// An item with its weight among its neighbours, unless the model has no attention over them.
#[derive(Serialize, Deserialize)]
pub struct Weighted<T>(pub T, pub Option<f32>);

/// A reading for each of the fold's inputs of headlines. Fails if the model cannot predict.
pub(super) fn of(fold: &Fold, model: &dyn Fitted) -> Result<Vec<Reading>> {
    fold.headlines.iter().map(|input| read(fold, model, input)).collect()
}

fn read(fold: &Fold, model: &dyn Fitted, input: &HeadlineInput) -> Result<Reading> {
    let (name, date) = (&input.window().name, |sample: u32| Day(fold.dates[sample as usize]));
    let coverage = fold.forecast.chunk_by(|&a, &b| date(a) == date(b)).map(|samples| {
        let with_news = samples.iter().filter(|&&sample| input.has_news(sample)).count();
        (date(samples[0]), with_news as f64 / samples.len() as f64)
    });
    let with_news: Vec<u32> = fold.test.iter().copied().filter(|&sample| input.has_news(sample)).collect();
    let surveyed: Vec<u32> = spread(with_news.len(), SURVEYED).map(|at| with_news[at]).collect();
    let layers = if surveyed.is_empty() { Vec::new() } else { model.attention(&fold.examples.inputs, &surveyed)? };
    let levels = [1, 2, 3].map(|axes| layers.iter().find(|layer| layer.input == *name && layer.shape.len() == axes));

    let by_day = levels[0].iter().flat_map(|Attention { shape, weights, .. }| {
        let total = |day| weights.iter().skip(day).step_by(shape[0]).copied().map(f64::from).sum::<f64>();
        (0..shape[0]).map(total).map(|total| total / surveyed.len() as f64)
    });
    let example = |place: usize| {
        let (sample, window) = (surveyed[place], input.window());
        let days = weigh(levels[0], place * window.days, input.read(sample), |day, headlines| {
            weigh(levels[1], day * window.per_day, headlines, |headline, words| {
                weigh(levels[2], headline * window.words, words, |_, word| word.to_owned())
            })
        });
        Example { symbol: fold.symbols[sample as usize].to_string(), date: date(sample), days }
    };
    let examples = spread(surveyed.len(), if levels.iter().any(Option::is_some) { EXAMPLES } else { 0 }).map(example);
    Ok(Reading {
        input: name.clone(),
        coverage: coverage.collect(),
        by_day: by_day.collect(),
        examples: examples.collect(),
    })
}

/// Up to `most` evenly spaced positions below `count`.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    (0..taken).map(move |part| (2 * part + 1) * count / (2 * taken))
}

/// `items` with the layer's weights from position `first` on. `open` gets each one's position.
fn weigh<T, U>(
    layer: Option<&Attention>,
    first: usize,
    items: Vec<T>,
    open: impl Fn(usize, T) -> U,
) -> Vec<Weighted<U>> {
    (first..).zip(items).map(|(at, item)| Weighted(open(at, item), layer.map(|layer| layer.weights[at]))).collect()
}
