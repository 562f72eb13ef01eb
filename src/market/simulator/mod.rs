//! A made-up market whose only predictable part is a planted effect of news.

mod stock;
mod wording;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::calendar::next_weekday;
use super::{Calendar, Market};
use crate::error::{Error, Result};
use crate::random::Random;
use crate::store::Key;
use crate::table::column::{Day, Type};
use crate::table::{Note, Source};
use stock::Stock;

/// Raise this whenever the same options give other rows.
const REVISION: u32 = 1;
const FIRST_DAY: Day = Day(17_533);
const MAX_BARS: usize = 20_000_000;
const MAX_HEADLINES: f64 = 20e6;

/// The options of a simulated market.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    /// The correlation between the tone of the news up to a close and the stock's own move on the next day, 0 to 1.
    pub effect: f64,
    /// Another seed gives another market.
    pub seed: u64,
    /// How many stocks.
    pub symbols: usize,
    /// How many trading days, from 2018-01-02.
    pub days: usize,
    /// The mean number of headlines for a stock and trading day.
    pub headlines: f64,
    /// The share of headlines that move the price. The others are marked as hearsay by their wording alone.
    pub relevant: f64,
    /// The share of a headline's effect that is left a day later.
    pub decay: f64,
    /// The correlation between the tone of the news from an open to midnight and the stock's own move that day.
    /// Such news comes too late to trade on. Its square and that of `effect` can add up to 1.
    #[serde(skip_serializing_if = "is_zero")]
    pub same_day: f64,
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl Default for Simulation {
    fn default() -> Self {
        Self { effect: 0.5, seed: 0, symbols: 6, days: 750, headlines: 2.0, relevant: 1.0, decay: 0.0, same_day: 0.0 }
    }
}

type Columns = &'static [(&'static str, Type)];
type Rows = fn(&Stock<'_>) -> Vec<ArrayRef>;

impl Simulation {
    pub(super) fn market(&self) -> Result<Market> {
        serde_json::from_value("XNYS".into()).map_err(|cause| Error::input(cause.to_string()))
    }

    pub(super) fn sources(&self) -> Result<Vec<Source>> {
        self.check()?;
        let tables: [(&str, Columns, Rows); 5] = [
            ("prices", stock::PRICES, |stock| stock.prices()),
            ("news", stock::NEWS, |stock| stock.news()),
            ("earnings", stock::EARNINGS, |stock| stock.earnings()),
            ("fundamentals", stock::FUNDAMENTALS, |stock| stock.fundamentals()),
            ("symbols", stock::SYMBOLS, |stock| stock.names()),
        ];
        Ok(tables.into_iter().map(|(name, columns, rows)| self.source(name, columns, rows)).collect())
    }

    fn source(&self, name: &str, columns: Columns, rows: Rows) -> Source {
        let schema = Arc::new(Schema::new(columns.iter().map(|(name, kind)| kind.field(name)).collect::<Vec<_>>()));
        let (simulation, loaded_schema) = (self.clone(), schema.clone());
        let load = move || {
            let world = World::new(&simulation)?;
            let stocks = (0..simulation.symbols)
                .map(|number| RecordBatch::try_new(loaded_schema.clone(), rows(&Stock::new(&world, number))));
            Ok(concat_batches(&loaded_schema, &stocks.collect::<Result<Vec<_>, _>>()?)?)
        };
        let about =
            format!("The simulated market has seed {} and a planted news effect of {}.", self.seed, self.effect);
        let mut notes = vec![Note::Simulated, Note::PlantedEffect(self.effect), Note::Remark(about)];
        if self.same_day > 0.0 {
            notes.push(Note::Remark(format!(
                "Its news describes the same day's move with an effect of {}.",
                self.same_day
            )));
        }
        Source { name: name.to_owned(), contents: Key::of_json(&(REVISION, self)), schema, notes, load: Arc::new(load) }
    }

    fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::script(message).within("simulated market"));
        let Self { effect, relevant, decay, same_day, .. } = *self;
        for (name, share) in [("effect", effect), ("relevant", relevant), ("decay", decay), ("same_day", same_day)] {
            if !(0.0..=1.0).contains(&share) || (name == "decay" && share == 1.0) {
                return refuse(format!("`{name}` must be between 0 and 1, not {share}"));
            }
        }
        if effect * effect + same_day * same_day > 1.0 {
            return refuse("the squares of `effect` and `same_day` add up to more than 1".to_owned());
        }
        let bars = self.symbols.saturating_mul(self.days);
        if bars == 0 || bars > MAX_BARS || self.days > 25_000 {
            return refuse(format!("it needs 1 to 25000 days, and at most {MAX_BARS} bars in all"));
        }
        if !(0.0..=MAX_HEADLINES).contains(&(self.headlines * bars as f64)) {
            return refuse(format!("it can have 0 to {MAX_HEADLINES} headlines in all"));
        }
        Ok(())
    }
}

/// What all stocks share.
struct World<'a> {
    options: &'a Simulation,
    random: Random,
    days: Vec<i32>,
    closes: Vec<i64>,
    /// Each day's open and its local midnight.
    afternoons: Vec<(i64, i64)>,
    /// The market's own return on each day.
    common_returns: Vec<f64>,
}

impl<'a> World<'a> {
    fn new(options: &'a Simulation) -> Result<Self> {
        let days =
            std::iter::successors(Some(FIRST_DAY.0), |&day| Some(next_weekday(day))).take(options.days).collect();
        let calendar = Calendar { market: options.market()?, days };
        let random = Random::new(options.seed).fork("simulation");
        let mut market = random.fork("market");
        let common_returns = (0..options.days).map(|_| 0.0002 + 0.005 * market.normal()).collect();
        Ok(Self {
            options,
            random,
            closes: calendar.instants(super::Cutoff::Close),
            afternoons: calendar
                .days
                .iter()
                .map(|&day| (calendar.market.open(day), calendar.market.end_of_day(day)))
                .collect(),
            days: calendar.days,
            common_returns,
        })
    }
}
