//! The placebo arm: features that look real and belong to other dates.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::random::Random;
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::{Context, DATE, KNOWN_AT, Operation, SYMBOL, series};

/// Gives each row the values of a random earlier row of its symbol. A plain shuffle would bring in the future.
/// The draw depends on the date alone, so stocks that share their news still do.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placebo {
    /// Another seed gives another placebo.
    pub seed: u64,
    /// The fewest rows to reach back. Earlier rows than this get missing values.
    pub gap: usize,
}

impl Default for Placebo {
    fn default() -> Self {
        Self { seed: 0, gap: 20 }
    }
}

impl Named for Placebo {
    const NAME: &'static str = "placebo";
    const DOC: &'static str = r#"
        # Text
        (seed = 0, gap = 20)
        Gives each row the values of a random row of its symbol, at least `gap` rows earlier. A plain shuffle would
        bring in the future.
        > news.learn("label").daily_sentiment(prices).placebo()"#;
}

impl Operation for Placebo {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        if self.gap == 0 {
            return Err(Error::script("a placebo's `gap` must be at least 1"));
        }
        column::require(inputs[0], DATE, Type::Date)
            .map_err(|error| error.hint("apply placebo() to daily features"))?;
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, random) = (&inputs[0], Random::new(self.seed).fork(Self::NAME));
        let (dates, mut known_at) = (column::dates(table, DATE)?.values(), column::known_at(table)?);
        let mut sources = vec![None; table.num_rows()];
        for history in series::histories(table)? {
            for (at, &row) in history.iter().enumerate().skip(self.gap) {
                sources[row as usize] = Some(history[random.fork(dates[row as usize]).below(at + 1 - self.gap)]);
            }
            series::know_after_the_past(&mut known_at, &history);
        }
        let (sources, known_at) = (UInt32Array::from(sources), column::from_instants(known_at));
        let moved = |(field, array): (&arrow::datatypes::FieldRef, &ArrayRef)| match field.name().as_str() {
            SYMBOL | DATE => Ok(array.clone()),
            KNOWN_AT => Ok(known_at.clone()),
            _ => Ok(take(array, &sources, None)?),
        };
        table.schema_ref().fields().iter().zip(table.columns()).map(moved).collect()
    }
}
