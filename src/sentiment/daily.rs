//! The daily sentiment indicators: seven for each aspect.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Question;
use super::classes::Names;
use crate::error::Result;
use crate::market::{ByTradingDay, Calendar, Cutoff, market_of};
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::{Context, DATE, KNOWN_AT, Operation, SYMBOL, series};

const FIGURES: [&str; 7] =
    ["confidence", "positive_mean", "positive_max", "positive_min", "negative_mean", "negative_max", "negative_min"];

/// For each symbol and date of a second table, figures of the scored headlines that became known since the last
/// trading day's cutoff: the stock's own, and those that name no stock. A figure of no headlines is 0.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DailySentiment {
    /// Where one day's news ends.
    #[serde(default)]
    pub cutoff: Cutoff,
    /// Whether every stock gets all of the market's headlines.
    #[serde(default)]
    pub pooled: bool,
    /// Whether to group by aspect; by default, if the headlines have one.
    pub aspects: Option<bool>,
}

impl Named for DailySentiment {
    const NAME: &'static str = "daily_sentiment";
    const DOC: &'static str = r#"
        # Text
        (prices, cutoff = "close", pooled = false, aspects = ())
        A row for each row of `prices`, with the `news_*` figures of the scored headlines since the last trading day's
        cutoff.
        - `cutoff`: `"close"` or `"next_open"`
        - `pooled`: gives every stock all of the market's headlines
        - `aspects`: whether to group by aspect; by default, if the headlines have one
        > news.learn("label").daily_sentiment(prices)"#;
}

/// Count, sum, largest and smallest of some confidences.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: f64,
    sum: f64,
    max: f64,
    min: f64,
}

impl Tally {
    fn of(confidence: f64) -> Self {
        Self { count: 1.0, sum: confidence, max: confidence, min: confidence }
    }

    fn and(self, other: Self) -> Self {
        let min = if self.count == 0.0 || other.count == 0.0 { self.min + other.min } else { self.min.min(other.min) };
        Self { count: self.count + other.count, sum: self.sum + other.sum, max: self.max.max(other.max), min }
    }

    fn mean(self) -> f64 {
        self.sum / self.count.max(1.0)
    }
}

/// Of all of a group's headlines, the positive ones and the negative ones.
type Group = [Tally; 3];

impl DailySentiment {
    fn by_aspect(&self, headlines: &Schema) -> bool {
        self.aspects.unwrap_or_else(|| column::has(headlines, Question::Aspect.confidence()))
    }

    fn groups(&self, headlines: &Schema) -> Vec<String> {
        let aspects = Question::Aspect.classes().into_iter().map(|aspect| format!("news_{aspect}"));
        if self.by_aspect(headlines) { aspects.collect() } else { vec!["news".to_owned()] }
    }
}

impl Operation for DailySentiment {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        for question in [Question::Polarity].into_iter().chain(self.by_aspect(inputs[0]).then_some(Question::Aspect)) {
            let checked = column::require(inputs[0], question.confidence(), Type::Number).and(column::require(
                inputs[0],
                question.name(),
                Type::Text,
            ));
            checked.map_err(|error| error.hint("score the headlines first, with learn, classify or classify_like"))?;
        }
        column::require(inputs[1], SYMBOL, Type::Text)?;
        column::require(inputs[1], DATE, Type::Date)?;
        market_of(inputs[1])?;
        let groups = self.groups(inputs[0]);
        let figures = groups.iter().flat_map(|group| {
            FIGURES.map(|figure| column::mark_as_news(Type::Number.field(&format!("{group}_{figure}"))))
        });
        let keys = [Type::Text.field(SYMBOL), Type::Date.field(DATE)].into_iter();
        Ok(Schema::new(keys.chain(figures).chain([Type::Instant.field(KNOWN_AT)]).collect::<Vec<_>>()))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (headlines, bars) = (&inputs[0], &inputs[1]);
        let (calendar, group_count) = (Calendar::of(bars)?, self.groups(headlines.schema_ref()).len());
        let tallies = self.tally(headlines, &calendar, context)?;
        let (symbols, dates) = (column::texts(bars, SYMBOL)?, column::dates(bars, DATE)?);
        let days: Vec<u32> = dates
            .values()
            .iter()
            .map(|date| {
                calendar.days.partition_point(|day| day < date).min(calendar.days.len().saturating_sub(1)) as u32
            })
            .collect();
        let priced: foldhash::HashSet<&str> = symbols.iter().flatten().collect();
        let named = column::texts(headlines, SYMBOL).into_iter().flatten().flatten();
        let strays: Vec<&str> = named.filter(|symbol| !self.pooled && !priced.contains(symbol)).collect();
        let examples: Vec<&str> =
            std::collections::BTreeSet::from_iter(strays.iter().copied()).into_iter().take(5).collect();
        context.count(
            Self::NAME,
            &format!("headlines left out: their symbol has no prices, as {}", examples.join(", ")),
            strays.len(),
        );
        let mut columns = vec![Vec::with_capacity(bars.num_rows()); group_count * FIGURES.len()];
        for (symbol, &day) in symbols.iter().zip(&days) {
            let [own, shared] = [symbol.map(Some), Some(None)].map(|owner| tallies.get(&(owner?, day as usize)));
            for (group, columns) in columns.chunks_mut(FIGURES.len()).enumerate() {
                let both = |at: usize| {
                    [own, shared].into_iter().flatten().fold(Tally::default(), |sum, groups| sum.and(groups[group][at]))
                };
                let [all, positive, negative] = [0, 1, 2].map(both);
                let figures = [
                    all.mean(),
                    positive.mean(),
                    positive.max,
                    positive.min,
                    negative.mean(),
                    negative.max,
                    negative.min,
                ];
                columns.iter_mut().zip(figures).for_each(|(column, figure)| column.push(figure));
            }
        }
        let cutoffs = series::pick(&calendar.instants(self.cutoff), &days);
        let known_at = column::from_instants(
            column::known_at(bars)?.into_iter().zip(cutoffs).map(|(own, cutoff)| own.max(cutoff)),
        );
        let keys = [column::array(bars, SYMBOL)?.clone(), column::array(bars, DATE)?.clone()];
        Ok(keys.into_iter().chain(columns.into_iter().map(column::from_numbers)).chain([known_at]).collect())
    }

    fn costly(&self) -> bool {
        true
    }
}

/// The groups of each symbol (`None` for the whole market) and position in the calendar.
type Tallies<'a> = HashMap<(Option<&'a str>, usize), Vec<Group>>;

impl DailySentiment {
    fn tally<'a>(&self, headlines: &'a RecordBatch, calendar: &Calendar, context: &Context<'_>) -> Result<Tallies<'a>> {
        let (by_aspect, group_count) =
            (self.by_aspect(headlines.schema_ref()), self.groups(headlines.schema_ref()).len());
        let answers = |question: Question| -> Result<Vec<Option<(u32, f64)>>> {
            let classes = question.read_labels(headlines, question.name(), &Names::new(), context)?;
            let confidences = column::numbers(headlines, question.confidence())?;
            Ok(classes
                .into_iter()
                .zip(confidences)
                .map(|(class, confidence)| class.zip(Some(confidence).filter(|c| !c.is_nan())))
                .collect())
        };
        let polarities = answers(Question::Polarity)?;
        let aspects = if by_aspect {
            answers(Question::Aspect)?
        } else {
            polarities.iter().map(|answer| answer.map(|(_, sure)| (0, sure))).collect()
        };
        let symbols = column::texts(headlines, SYMBOL).ok().filter(|_| !self.pooled);
        let days = ByTradingDay { cutoff: self.cutoff }.positions(calendar, &column::known_at(headlines)?);
        let (mut tallies, mut unscored) = (Tallies::default(), 0);
        for (row, day) in days.iter().enumerate().filter_map(|(row, day)| Some((row, (*day)?))) {
            let Some(((polarity, confidence), (aspect, aspect_confidence))) = polarities[row].zip(aspects[row]) else {
                unscored += 1;
                continue;
            };
            let symbol = symbols.filter(|symbols| symbols.is_valid(row)).map(|symbols| symbols.value(row));
            let [all, positive, negative] = &mut tallies
                .entry((symbol, day))
                .or_insert_with(|| vec![Group::default(); group_count])[aspect as usize];
            *all = all.and(Tally::of(aspect_confidence));
            if let Some(side) = [Some(negative), None, Some(positive)].into_iter().nth(polarity as usize).flatten() {
                *side = side.and(Tally::of(confidence));
            }
        }
        context.count(
            Self::NAME,
            "headlines left out: outside the dates of the prices",
            days.iter().filter(|day| day.is_none()).count(),
        );
        context.count(Self::NAME, "headlines left out: no score", unscored);
        Ok(tallies)
    }
}
