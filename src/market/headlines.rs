//! Turns a news file into distinct headlines in the order in which they became known.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashSet;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::calendar::in_market;
use super::moments::{Moments, time_zone};
use super::{Market, raw};
use crate::error::Result;
use crate::registry::Named;
use crate::table::column::{self, Type};
use crate::table::{Context, KNOWN_AT, Operation, SYMBOL};

/// The column that holds a headline.
pub const TITLE: &str = "title";
/// The column that says when it was published.
pub const PUBLISHED: &str = "published";

/// Headlines, each known when it was published plus the delay, or when it was collected if that is later.
/// Of those with the same symbol, local day and title, the first known stays.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Headlines {
    /// Whose local days count.
    pub market: Market,
    /// How much later than its stamp a headline could be read.
    pub delay: SignedDuration,
    /// The zone of times that name none.
    pub time_zone: Option<String>,
}

impl Named for Headlines {
    const NAME: &'static str = "headlines";
}

impl Operation for Headlines {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        raw::require_columns(inputs[0], "news.parquet", &[PUBLISHED, TITLE])?;
        let fields = [
            Type::Text.field(SYMBOL),
            Type::Text.field(TITLE),
            Type::Instant.field(PUBLISHED),
            Type::Instant.field(KNOWN_AT),
        ];
        Ok(in_market(column::with_fields(inputs[0], fields), &self.market))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        self.clean(&inputs[0], context).map_err(|error| error.within("news.parquet"))
    }
}

/// The [`Headlines`] that became known within a span of time, and perhaps others, without the work of cleaning them all.
#[derive(Serialize, Deserialize)]
pub(super) struct HeadlinesWithin {
    pub all: Headlines,
    pub span: std::ops::RangeInclusive<i64>,
    /// Columns to add, empty, unless the file has them.
    pub optional: Vec<String>,
}

impl Named for HeadlinesWithin {
    const NAME: &'static str = "headlines within";
}

impl Operation for HeadlinesWithin {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let schema = self.all.schema(inputs)?;
        let absent = self.optional.iter().filter(|name| !column::has(&schema, name));
        Ok(in_market(column::with_fields(&schema, absent.map(|name| Type::Text.field(name))), &self.all.market))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let [published, known_at] = self.all.times(&inputs[0]).map_err(|error| error.within("news.parquet"))?;
        let dated = || (0..).zip(published.iter().zip(&known_at)).filter(|(_, (stamp, _))| **stamp != column::ALWAYS);
        // One that was collected late may repeat a headline of its own day that was known long before.
        let oldest = dated().filter(|(_, (_, known))| self.span.contains(known)).map(|(_, (&stamp, _))| stamp).min();
        let needed = dated().filter(|(_, (stamp, known))| {
            oldest.is_some_and(|oldest| **stamp >= oldest - 2 * column::DAY) && *known <= self.span.end()
        });
        let rows: Vec<u32> = needed.map(|(row, _)| row).collect();
        let mut arrays = self.all.compute(&[column::take_rows(&inputs[0], &rows)?], context)?;
        let empty = arrow::array::new_null_array(&Type::Text.arrow(), arrays[0].len());
        arrays.resize(context.schema().fields().len(), empty);
        Ok(arrays)
    }
}

impl Headlines {
    /// When each row was published, and when it was known.
    fn times(&self, file: &RecordBatch) -> Result<[Vec<i64>; 2]> {
        let zone = self.time_zone.as_deref().map(time_zone).transpose()?;
        let instants = |name| -> Result<Vec<i64>> {
            if !column::has(file.schema_ref(), name) {
                return Ok(vec![column::ALWAYS; file.num_rows()]);
            }
            let instants = Moments::read(file, name, &self.market)?.instants(&self.market, zone.as_ref())?;
            Ok(instants.into_iter().map(|instant| instant.unwrap_or(column::ALWAYS)).collect())
        };
        let (published, delay) = (instants(PUBLISHED)?, self.delay.as_micros() as i64);
        let known_at: Vec<i64> = published
            .iter()
            .zip(instants("collected")?)
            .map(|(stamp, collected)| stamp.saturating_add(delay).max(collected))
            .collect();
        Ok([published, known_at])
    }

    fn clean(&self, file: &RecordBatch, context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let [published, known_at] = self.times(file)?;
        let (symbols, titles) = (raw::trimmed(file, SYMBOL)?, raw::trimmed(file, TITLE)?);

        let usable = |&row: &u32| published[row as usize] != column::ALWAYS && titles.is_valid(row as usize);
        let mut rows: Vec<u32> = (0..file.num_rows() as u32).filter(usable).collect();
        context.count("news", "dropped: no title or no time of publication", file.num_rows() - rows.len());
        let hash = raw::content_hasher(file, &[SYMBOL, TITLE, "body", "source", "category", "label"])?;
        rows.sort_by_cached_key(|&row| (known_at[row as usize], hash(row), published[row as usize]));

        let before = rows.len();
        let mut seen = HashSet::with_capacity_and_hasher(before, Default::default());
        rows.retain(|&row| {
            let row = row as usize;
            seen.insert((symbols.value(row), self.market.local_date(published[row]), titles.value(row)))
        });
        context.count("news", "dropped: same symbol, day and title as an earlier headline", before - rows.len());
        drop(seen);

        let arrays = [
            (SYMBOL, Arc::new(symbols) as ArrayRef),
            (TITLE, Arc::new(titles)),
            (PUBLISHED, column::from_instants(published)),
            (KNOWN_AT, column::from_instants(known_at)),
        ];
        let table =
            RecordBatch::try_new(Arc::new(self.schema(&[file.schema_ref()])?), column::with_arrays(file, arrays))?;
        Ok(column::take_rows(&table, &rows)?.columns().to_vec())
    }
}
