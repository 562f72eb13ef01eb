//! Plants a signal of known strength in the input that a comparison tests, to measure the power of a study.
//!
//! This is look-ahead on purpose, so scripts cannot call these operations.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Columns, NEWS, Samples, StockBars, Target};
use crate::error::Result;
use crate::eval::ranks;
use crate::market::{ByTradingDay, Calendar, Cutoff, REACTION_DAYS};
use crate::random::Random;
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::{Context, DATE, Operation, Plan, SYMBOL, series};
use crate::text::WORDS;

const SIGNAL_COLUMN: &str = "planted_signal";
/// The word that a headline gets if the signal is negative, and if it is positive.
const SIGNAL_WORDS: [&str; 2] = ["plantedfall", "plantedrise"];
/// The correlation of a normal variable with its own sign, √(2 / π).
const SIGN_CORRELATION: f64 = 0.797_884_560_802_865_4;

/// Samples with a planted signal.
pub struct Planting {
    /// The samples.
    pub samples: Samples,
    /// Where the signal is, such as "column `x`".
    pub location: String,
}

impl Samples {
    /// These samples with a signal whose rank correlation with the outcome is about `strength`, in the input that
    /// `reference` lacks. Each `replicate` has other noise.
    ///
    /// Headlines get a word. Otherwise the columns that `reference` lacks become noise, and the first holds the signal;
    /// if there are none, a column is added. Fails if the samples have no target.
    pub fn plant_signal(&self, reference: Option<&Self>, strength: f64, replicate: usize) -> Result<Planting> {
        let add_signal = |strength: f64, column: &str, noise_columns: Vec<String>| {
            let (target, column) = (self.target()?.clone(), column.to_owned());
            Plan::of(PlantColumn { target, strength, replicate, column, noise_columns }, &[&self.table, &self.bars])
        };
        let mut samples = self.clone();
        let is_tested =
            |name: &str| self.windows.is_empty() || reference.is_none_or(|other| !other.shapes().contains_key(name));
        if let Some(source) =
            samples.sources.iter_mut().find(|source| source.news().is_some() && is_tested(source.name()))
        {
            let signal = add_signal((strength / SIGN_CORRELATION).min(1.0), SIGNAL_COLUMN, Vec::new())?;
            let roles = source.kind.instance.roles().0;
            for (news, _) in source.tables.iter_mut().zip(roles).filter(|(_, role)| **role == NEWS) {
                *news = Plan::of(PlantWord { cutoff: self.target()?.decision() }, &[news, &signal, &self.bars])?;
            }
            let location = format!("a word of input `{}`", source.name());
            return Ok(Planting { samples, location });
        }
        let is_shared = |name: &str| reference.is_some_and(|other| other.columns().any(|column| column == name));
        let tested: Vec<String> = self.columns().filter(|name| !is_shared(name)).map(String::from).collect();
        let is_plain = |name: &&String| self.windows.iter().all(|window| window.base_of(name).is_none());
        let column = tested.iter().find(is_plain).map_or(SIGNAL_COLUMN, String::as_str).to_owned();
        if let Some(window) = samples.windows.first_mut().filter(|_| !tested.contains(&column)) {
            window.columns.push(Columns::One(column.clone()));
        }
        samples.table = add_signal(strength, &column, tested.into_iter().filter(|name| *name != column).collect())?;
        Ok(Planting { samples, location: format!("column `{column}`") })
    }
}

/// Sets `column` to the signal and `noise_columns` to noise. Missing values stay missing.
#[derive(Serialize, Deserialize)]
struct PlantColumn {
    target: Target,
    strength: f64,
    replicate: usize,
    column: String,
    noise_columns: Vec<String>,
}

impl Named for PlantColumn {
    const NAME: &'static str = "plant_column";
}

impl PlantColumn {
    fn get_columns(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.column).chain(&self.noise_columns)
    }

    /// The rank of each row's outcome, with mean 0 and variance 1; 0 for a row without one.
    fn rank_outcomes(&self, table: &RecordBatch, bars: &RecordBatch) -> Result<Vec<f64>> {
        let (symbols, dates, calendar) =
            (column::texts(table, SYMBOL)?, column::dates(table, DATE)?, Calendar::of(bars)?);
        let events = self.target.is_reaction().then(|| column::numbers(table, REACTION_DAYS)).transpose()?;
        let (mut rows, mut returns) = (Vec::new(), Vec::new());
        for history in series::histories(table)? {
            let stock = StockBars::find(bars, symbols.value(history[0] as usize))?;
            for row in history {
                let target = events
                    .as_ref()
                    .map_or_else(|| Some(self.target.clone()), |days| Target::of_event(days[row as usize]));
                if let Some(Ok(outcome)) =
                    target.map(|target| target.outcome(&stock, &calendar, dates.value(row as usize)))
                {
                    rows.push(row);
                    returns.push(outcome.change());
                }
            }
        }
        let (mut scores, count) = (vec![0.0; table.num_rows()], rows.len() as f64);
        let standardize = |rank: f64| 12f64.sqrt() * ((rank - 0.5) / count - 0.5);
        series::scatter(&mut scores, &rows, ranks(returns).into_iter().map(standardize));
        Ok(scores)
    }
}

impl Operation for PlantColumn {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(column::with_fields(inputs[0], self.get_columns().map(|name| Type::Number.field(name))))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, outcomes) = (&inputs[0], self.rank_outcomes(&inputs[0], &inputs[1])?);
        let (symbols, histories) = (column::texts(table, SYMBOL)?, series::histories(table)?);
        let mut arrays = Vec::new();
        for name in self.get_columns() {
            let strength = if *name == self.column { self.strength } else { 0.0 };
            let mut values = column::numbers(table, name).unwrap_or_else(|_| vec![0.0; table.num_rows()]);
            for history in &histories {
                let symbol = symbols.value(history[0] as usize);
                let mut random = Random::new(self.replicate as u64).fork(format_args!("power/{name}/{symbol}"));
                for row in history.iter().map(|&row| row as usize) {
                    let value = strength * outcomes[row] + (1.0 - strength * strength).sqrt() * random.normal();
                    values[row] = if values[row].is_nan() { f64::NAN } else { value };
                }
            }
            arrays.push((name.as_str(), column::from_numbers(values)));
        }
        Ok(column::with_arrays(table, arrays))
    }
}

/// Puts one of [`SIGNAL_WORDS`] before each headline, by the sign of [`SIGNAL_COLUMN`] for its stock at the next decision.
#[derive(Serialize, Deserialize)]
struct PlantWord {
    cutoff: Cutoff,
}

impl Named for PlantWord {
    const NAME: &'static str = "plant_word";
}

impl Operation for PlantWord {
    fn arity(&self) -> usize {
        3
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (news, table, calendar) = (&inputs[0], &inputs[1], Calendar::of(&inputs[2])?);
        let keys = column::texts(table, SYMBOL)?.iter().zip(column::dates(table, DATE)?);
        let signals: HashMap<_, f64> = keys.zip(column::numbers(table, SIGNAL_COLUMN)?).collect();
        let days = ByTradingDay { cutoff: self.cutoff }.positions(&calendar, &column::known_at(news)?);
        let rows = column::texts(news, SYMBOL)?.iter().zip(days).zip(column::texts(news, WORDS)?);
        let words =
            rows.map(|((symbol, day), words)| match signals.get(&(symbol, day.map(|day| calendar.days[day]))) {
                Some(&signal) => format!("{} {}", SIGNAL_WORDS[usize::from(signal > 0.0)], words.unwrap_or_default())
                    .trim_end()
                    .to_owned(),
                None => words.unwrap_or_default().to_owned(),
            });
        Ok(column::with_arrays(news, [(WORDS, column::from_texts(words))]))
    }
}
