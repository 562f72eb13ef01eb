//! The operation that adds the technical indicators to a table of bars.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::indicators::{self, Bars};
use crate::error::{Error, Result};
use crate::market::ADJUSTED_CLOSE;
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::series::{self, pick};
use crate::table::{Context, KNOWN_AT, Operation};

/// Adds every indicator, computed for each symbol.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Indicators {
    /// Whether to adjust the bars for dividends and splits first, so that a split is not taken for a crash.
    pub adjusted: bool,
}

impl Default for Indicators {
    fn default() -> Self {
        Self { adjusted: true }
    }
}

impl Named for Indicators {
    const NAME: &'static str = "indicators";
    const DOC: &'static str = r#"
        # Indicators and events
        (adjusted = true)
        Adds each symbol's technical indicators, from bars adjusted for dividends and splits unless `adjusted` is
        false. A missing open is the last close, and a missing high or low the larger or smaller of open and close.
        > prices.indicators().select("momentum_rsi")"#;
}

const BAR: [&str; 5] = ["open", "high", "low", "close", "volume"];

impl Operation for Indicators {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        BAR.iter().try_for_each(|name| column::require(inputs[0], name, Type::Number))?;
        Ok(column::with_fields(inputs[0], indicators::names().iter().map(|name| Type::Number.field(name))))
    }

    fn get_lineage(&self, column: &str, inputs: &[&Schema]) -> Option<Vec<(usize, String)>> {
        let bar = BAR.into_iter().chain([ADJUSTED_CLOSE]).filter(|name| column::has(inputs[0], name));
        let names: Vec<&str> = if indicators::names().contains(&column) { bar.collect() } else { vec![column] };
        Some(names.into_iter().map(|name| (0, name.to_owned())).collect())
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let table = &inputs[0];
        let bar = BAR.iter().map(|name| column::numbers(table, name)).collect::<Result<Vec<_>>>()?;
        let adjust = self.adjusted && column::has(table.schema_ref(), ADJUSTED_CLOSE);
        let adjusted = column::numbers(table, if adjust { ADJUSTED_CLOSE } else { "close" })?;
        if adjusted.iter().chain(&bar[3]).any(|close| close.is_nan()) {
            return Err(Error::script("indicators need a close in every row"));
        }
        let mut known_at = column::known_at(table)?;
        let mut columns = vec![vec![f64::NAN; table.num_rows()]; indicators::names().len()];
        for rows in series::histories(table)? {
            context.check_cancelled()?;
            let [mut open, mut high, mut low, mut close, mut volume] = [0, 1, 2, 3, 4].map(|at| pick(&bar[at], &rows));
            for (day, adjusted) in pick(&adjusted, &rows).into_iter().enumerate() {
                let factor = adjusted / close[day];
                let or = |value: f64, stand_in: f64| if value.is_nan() { stand_in } else { value };
                // Scaling each price alike keeps a close that equals its high equal to it.
                close[day] *= factor;
                open[day] = or(open[day] * factor, close[day.saturating_sub(1)]);
                high[day] = or(high[day] * factor, open[day].max(close[day]));
                low[day] = or(low[day] * factor, open[day].min(close[day]));
                volume[day] = or(volume[day], 0.0);
            }
            let computed =
                indicators::compute(&Bars { open: &open, high: &high, low: &low, close: &close, volume: &volume });
            columns.iter_mut().zip(computed).for_each(|(column, values)| series::scatter(column, &rows, values));
            series::know_after_the_past(&mut known_at, &rows);
        }
        let arrays = indicators::names().iter().copied().zip(columns.into_iter().map(column::from_numbers));
        Ok(column::with_arrays(table, arrays.chain([(KNOWN_AT, column::from_instants(known_at))])))
    }
}
