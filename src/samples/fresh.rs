//! The headlines that became known since a stock's previous decision, one by one, and what its price did on their day.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::{Input, InputKind, Lesson, Lexicon, NEWS, Scene, StockBars};
use crate::error::Result;
use crate::market::{Calendar, Cutoff};
use crate::registry::Named;
use crate::table::column::{self, ALWAYS, DAY, Type};
use crate::table::{Context, DATE, Evaluator, KNOWN_AT, Note, Operation, Plan};
use crate::text::{Corpus, Vocabulary};

const BASKET: &str = "basket";

/// An input of the headlines that became known after the decision of the trading day before, up to the sample's own.
/// Each headline therefore belongs to one sample. It has no options, and is called by its own name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FreshHeadlines {}

impl Named for FreshHeadlines {
    const NAME: &'static str = "fresh_headlines";
    const DOC: &'static str = "
        (news)
        Adds the headlines that became known since the last trading day's decision, for `svm`, `naive_bayes` or
        `per_headline`. `news` has been through `segment` or `phrases`.
        > prices.fresh_headlines(news.phrases()).target(traded_return().classes([0.0])).fit(naive_bayes())";
}

impl InputKind for FreshHeadlines {
    const TABLES: &'static [&'static str] = &[NEWS];
    /// The last decision of training. No later label is given to a model.
    type State = i64;

    fn name(&self) -> &str {
        Self::NAME
    }

    fn reach(&self) -> usize {
        1
    }

    fn check(&self, tables: &[Plan]) -> Result<(Vec<usize>, Option<Lexicon>)> {
        Corpus::check(&tables[0]).map(|()| (vec![1], None))
    }

    fn fit(&self, scene: &mut Scene<'_>, lesson: &Lesson<'_>) -> Result<(Vocabulary, i64)> {
        let last = lesson.train.iter().map(|&sample| scene.decided_at[sample as usize]).max();
        // Terms depend on how a model splits the headlines, so it chooses and saves them itself.
        Ok((Vocabulary::default(), last.unwrap_or(ALWAYS)))
    }

    fn apply(&self, scene: &mut Scene<'_>, _: &Vocabulary, trained_until: i64) -> Result<Arc<dyn Input>> {
        let corpus = Corpus::of(&scene.tables[0], scene.evaluator)?;
        let decisions = scene.calendar.instants(scene.target.decision());
        let mut samples = vec![0..0; scene.symbols.len()];
        for sample in scene.wanted.iter().map(|&sample| sample as usize) {
            let until = scene.decided_at[sample];
            let previous = decisions[..decisions.partition_point(|&decision| decision < until)].last();
            let stock = corpus.stock(&scene.symbols[sample]);
            samples[sample] = corpus.between(stock, previous.copied().unwrap_or(until - DAY), until);
        }
        let mut input = FreshInput { corpus, samples, lessons: Vec::new() };
        let training: Vec<u32> =
            scene.wanted.iter().copied().filter(|&sample| scene.decided_at[sample as usize] <= trained_until).collect();
        input.lessons = input.label(scene.evaluator, scene.bars, scene.symbols, &training, trained_until)?;

        let seen: usize = training.iter().map(|&sample| input.headlines(sample).len()).sum();
        let unlabelled = (seen > input.lessons.len()).then(|| Note::Count {
            table: "training headlines".to_owned(),
            reason: "not learned from: on their day the stock had no open or no trade, or training had ended"
                .to_owned(),
            rows: seen - input.lessons.len(),
        });
        scene.notes.extend(input.corpus.notes.iter().cloned().chain(unlabelled.map(Arc::new)));
        Ok(Arc::new(input))
    }
}

/// The fresh headlines of each sample. To a model that reads numbers it is ln(1 + their count).
pub struct FreshInput {
    corpus: Corpus,
    samples: Vec<Range<usize>>,
    lessons: Vec<Labelled>,
}

/// A headline with what its stock did on its day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Labelled {
    /// Its number, for [`FreshInput::terms`].
    pub headline: usize,
    /// The trading day of its local date of publication; for a closed day, the next.
    pub day: i32,
    /// Whether the stock's change from that day's open to its close exceeded the mean over all of the dataset's stocks.
    pub positive: bool,
}

impl FreshInput {
    /// The numbers of a sample's headlines, oldest first.
    pub fn headlines(&self, sample: u32) -> Range<usize> {
        self.samples[sample as usize].clone()
    }

    /// A headline's words, then its phrases if it has any.
    pub fn terms(&self, headline: usize) -> Vec<&str> {
        self.corpus.words(headline).iter().map(|&word| self.corpus.spellings().value(word as usize)).collect()
    }

    /// The training samples' headlines whose label was known by the last training decision, by stock and then time.
    pub fn lessons(&self) -> &[Labelled] {
        &self.lessons
    }

    /// The headlines of `samples` that have a label which is known by `until`.
    pub(super) fn label(
        &self,
        evaluator: &Evaluator,
        bars: &Plan,
        symbols: &[Arc<str>],
        samples: &[u32],
        until: i64,
    ) -> Result<Vec<Labelled>> {
        let basket = evaluator.evaluate(&Plan::of(BasketMoves {}, &[bars])?)?.table;
        let (Calendar { market, days }, bars) = (Calendar::of(&basket)?, evaluator.evaluate(bars)?.table);
        let (means, known_at) = (column::numbers(&basket, BASKET)?, column::known_at(&basket)?);
        let midnights: Vec<i64> = days.iter().map(|&day| market.end_of_day(day)).collect();
        let start = days.first().map_or(ALWAYS, |&first| market.end_of_day(first - 1));
        let (mut samples, mut labelled) = (samples.to_vec(), Vec::new());
        samples.sort_unstable();
        for own in samples.chunk_by(|&a, &b| symbols[a as usize] == symbols[b as usize]) {
            let stock = StockBars::find(&bars, &symbols[own[0] as usize])?;
            labelled.extend(own.iter().flat_map(|&sample| self.headlines(sample)).filter_map(|headline| {
                let published = Some(self.corpus.published(headline)).filter(|&published| published > start)?;
                let at = midnights.partition_point(|&midnight| midnight < published);
                known_at.get(at).filter(|&&known| known <= until)?;
                let row = stock.dates.binary_search(&days[at]).ok()?;
                let change = day_change(stock.open[row], stock.close[row], stock.traded(row))?;
                Some(Labelled { headline, day: days[at], positive: change > means[at] })
            }));
        }
        Ok(labelled)
    }
}

impl Input for FreshInput {
    fn shape(&self) -> Vec<usize> {
        vec![1]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        samples.iter().zip(batch).for_each(|(&sample, value)| *value = (self.headlines(sample).len() as f32).ln_1p());
    }
}

/// The change from open to close of a bar that has both and was traded.
fn day_change(open: f64, close: f64, traded: bool) -> Option<f64> {
    Some(close / open - 1.0).filter(|change| traded && change.is_finite())
}

/// For each trading day, the mean [`day_change`] over all bars. It is a table, so that trials share it.
#[derive(Serialize, Deserialize)]
struct BasketMoves {}

impl Named for BasketMoves {
    const NAME: &'static str = "basket_moves";
}

impl Operation for BasketMoves {
    fn schema(&self, _: &[&Schema]) -> Result<Schema> {
        Ok(Schema::new(vec![Type::Date.field(DATE), Type::Instant.field(KNOWN_AT), Type::Number.field(BASKET)]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (calendar, numbers) = (Calendar::of(&inputs[0])?, |name| column::numbers(&inputs[0], name));
        let (open, close, volume) = (numbers("open")?, numbers("close")?, numbers("volume")?);
        let mut totals = vec![(0.0, 0.0); calendar.days.len()];
        for (row, date) in column::dates(&inputs[0], DATE)?.values().iter().enumerate() {
            if let Some(change) = day_change(open[row], close[row], volume[row] != 0.0) {
                let (sum, count) = &mut totals[calendar.days.partition_point(|day| day < date)];
                (*sum, *count) = (*sum + change, *count + 1.0);
            }
        }
        let closes = column::from_instants(calendar.instants(Cutoff::Close));
        let means = column::from_numbers(totals.into_iter().map(|(sum, count)| sum / count).collect());
        Ok(vec![column::from_dates(calendar.days), closes, means])
    }
}

impl super::Samples {
    /// The headlines of a fold's test samples with their labels, for judging a model once it is fitted.
    /// Empty if the samples have no [`FreshHeadlines`]. Fails if the prices cannot be read.
    pub fn test_headlines(&self, evaluator: &Evaluator, fold: &super::Fold) -> Result<Vec<Labelled>> {
        let Some(input) = fold.examples.inputs.get::<FreshInput>(FreshHeadlines::NAME) else { return Ok(Vec::new()) };
        input.label(evaluator, &self.bars, &fold.symbols, &fold.forecast, i64::MAX)
    }
}
