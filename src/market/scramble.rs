//! Another future: replaces what became known after a cutoff, so that an audit can see what depends on it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Schema};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{ADJUSTED_CLOSE, TITLE};
use crate::error::Result;
use crate::random::Random;
use crate::registry::Named;
use crate::table::column::{self, DAY};
use crate::table::series::pick;
use crate::table::{Context, DATE, KNOWN_AT, MEMBER, Operation, SYMBOL, series};

/// Splits count dates and events count as scheduled, so the times of rows stay.
const KEPT: [&str; 8] = [SYMBOL, DATE, KNOWN_AT, MEMBER, "published", "filed", "period_end", "timing"];
/// A delisted stock trades for this long after the cutoff, so that no earlier row looks like its last.
const NOTICE: i64 = 30 * DAY;

/// A table as it was loaded, with other values in the rows known after the cutoff.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Scramble {
    pub cutoff: i64,
    /// Whether stocks also vanish or change membership. That moves splits, so trials cannot be compared.
    pub delist: bool,
    /// Whether the table is the dataset's prices.
    pub bars: bool,
}

impl Named for Scramble {
    const NAME: &'static str = "scramble";
}

impl Operation for Scramble {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, known_at) = (&inputs[0], column::known_at(&inputs[0])?);
        let future: Vec<bool> = known_at.iter().map(|&known| known > self.cutoff).collect();
        if !future.contains(&true) {
            return Ok(table.columns().to_vec());
        }
        let random = Random::new(0).fork(self.cutoff);
        let mut table = borrow_values(table, &future, random.fork("values"))?;
        if self.bars {
            table = self.invent_bars(&table, &future, &random)?;
        }
        let kept = match (self.bars, column::has(table.schema_ref(), TITLE)) {
            (true, _) if self.delist => self.surviving_bars(&table, &known_at, &random)?,
            (false, true) => thinned(&table, &future, random.fork("rows"))?,
            _ => return Ok(table.columns().to_vec()),
        };
        Ok(column::take_rows(&table, &kept)?.columns().to_vec())
    }
}

/// Each future row takes the values of a random row, with fractions rescaled. Whole numbers may be codes, and texts
/// that exist already have their scores in the store.
fn borrow_values(table: &RecordBatch, future: &[bool], mut random: Random) -> Result<RecordBatch> {
    let donor = |(row, &future): (usize, &bool)| if future { random.below(table.num_rows()) } else { row } as u32;
    let donors = UInt32Array::from_iter_values(future.iter().enumerate().map(donor));
    let mut columns = Vec::new();
    for (field, array) in table.schema_ref().fields().iter().zip(table.columns()) {
        if KEPT.contains(&field.name().as_str()) || is_key(table, field.name())? {
            columns.push(array.clone());
            continue;
        }
        let mut array = take(array, &donors, None)?;
        if *array.data_type() == DataType::Float64 {
            let mut values = column::to_numbers(&array)?;
            let moved = values.iter_mut().zip(future).filter(|(value, future)| **future && value.fract() != 0.0);
            moved.for_each(|(value, _)| *value *= 0.25 + random.uniform());
            array = column::from_numbers(values);
        }
        columns.push(array);
    }
    Ok(RecordBatch::try_new(table.schema(), columns)?)
}

/// Whether a column such as a ticker or a sector tells apart the rows that became known together.
fn is_key(table: &RecordBatch, name: &str) -> Result<bool> {
    let is_code = matches!(column::array(table, name)?.data_type(), DataType::Utf8 | DataType::Int64);
    if !is_code || [TITLE, ADJUSTED_CLOSE].iter().any(|own| column::has(table.schema_ref(), own)) {
        return Ok(false);
    }
    let (rows, distinct) = (table.num_rows(), |keys: &[&str]| series::groups(table, keys).map(|groups| groups.len()));
    Ok(distinct(&[KNOWN_AT])? < rows && 2 * distinct(&[name])? <= rows && distinct(&[name, KNOWN_AT])? == rows)
}

/// Headlines without a share of the future ones, which differs from stock to stock.
fn thinned(table: &RecordBatch, future: &[bool], mut random: Random) -> Result<Vec<u32>> {
    let mut kept = Vec::new();
    for rows in series::groups(table, if column::has(table.schema_ref(), SYMBOL) { &[SYMBOL] } else { &[] })? {
        let lost = 0.5 * random.uniform();
        kept.extend(rows.into_iter().filter(|&row| !future[row as usize] || random.uniform() >= lost));
    }
    kept.sort_unstable();
    Ok(kept)
}

impl Scramble {
    /// Sound bars from a walk that starts at any level, so that no stock's later price follows from its earlier ones.
    fn invent_bars(&self, table: &RecordBatch, future: &[bool], random: &Random) -> Result<RecordBatch> {
        const NAMES: [&str; 6] = ["open", "high", "low", "close", ADJUSTED_CLOSE, "volume"];
        let mut columns = NAMES.iter().map(|name| column::numbers(table, name)).collect::<Result<Vec<_>>>()?;
        let mut members = column::numbers(table, MEMBER).ok().filter(|_| self.delist);
        for (stock, rows) in series::histories(table)?.into_iter().enumerate() {
            let mut random = random.fork(stock);
            let (mut close, liquidity) = (10f64.powf(5.0 * random.uniform()), 10f64.powf(3.0 + 6.0 * random.uniform()));
            let (adjustment, is_member) = (0.5 + random.uniform(), random.uniform() < 0.5);
            for row in rows.into_iter().map(|row| row as usize).filter(|&row| future[row]) {
                let open = close * (0.01 * random.normal()).exp();
                close = open * (0.02 * random.normal()).exp();
                let high = open.max(close) * (1.0 + 0.02 * random.uniform());
                let low = open.min(close) * (1.0 - 0.02 * random.uniform());
                let volume = if random.uniform() < 0.05 { 0.0 } else { (liquidity * random.normal().exp()).ceil() };
                let bar = [open, high, low, close, close * adjustment, volume];
                columns.iter_mut().zip(bar).for_each(|(column, value)| column[row] = value);
                members.iter_mut().for_each(|members| members[row] = f64::from(is_member));
            }
        }
        let flags = |members: Vec<f64>| BooleanArray::from_iter(members.iter().map(|&member| Some(member != 0.0)));
        let members = members.map(|members| (MEMBER, Arc::new(flags(members)) as ArrayRef));
        let arrays = NAMES.into_iter().zip(columns.into_iter().map(column::from_numbers)).chain(members);
        Ok(RecordBatch::try_new(table.schema(), column::with_arrays(table, arrays))?)
    }

    /// The bars that are left when about half of the stocks are delisted. Every date keeps one.
    fn surviving_bars(&self, table: &RecordBatch, known_at: &[i64], random: &Random) -> Result<Vec<u32>> {
        let (mut kept, mut lost, mut random) = (Vec::new(), Vec::new(), random.fork("delisting"));
        for rows in series::histories(table)? {
            let noticed = rows.partition_point(|&row| known_at[row as usize] <= self.cutoff.saturating_add(NOTICE));
            let last = if random.uniform() < 0.5 { rows.len().min(noticed + 1) } else { rows.len() };
            kept.extend(&rows[..last]);
            lost.extend(&rows[last..]);
        }
        let mut covered: HashSet<i64> = pick(known_at, &kept).into_iter().collect();
        kept.extend(lost.into_iter().filter(|&row: &u32| covered.insert(known_at[row as usize])));
        kept.sort_unstable();
        Ok(kept)
    }
}
