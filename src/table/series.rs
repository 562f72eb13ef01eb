//! Splits a table's rows into groups: by key columns, or into each symbol's history.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;

use super::column::{self, has};
use super::{DATE, SYMBOL};
use crate::error::Result;

/// The key columns of several tables as byte strings that compare and sort as the keys do.
pub fn encode_keys<const N: usize>(tables: [&RecordBatch; N], keys: &[&str]) -> Result<Vec<Rows>> {
    let columns = |table: &RecordBatch| -> Result<Vec<ArrayRef>> {
        keys.iter().map(|key| column::array(table, key).cloned()).collect()
    };
    let fields = columns(tables[0])?.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let converter = RowConverter::new(fields)?;
    tables.iter().map(|table| Ok(converter.convert_columns(&columns(table)?)?)).collect()
}

/// The rows of each distinct key, in the table's order; groups are sorted by key. With no keys, one group.
pub fn groups(table: &RecordBatch, keys: &[&str]) -> Result<Vec<Vec<u32>>> {
    if keys.is_empty() {
        return Ok(if table.num_rows() == 0 { Vec::new() } else { vec![(0..table.num_rows() as u32).collect()] });
    }
    let encoded = encode_keys([table], keys)?;
    let mut groups: HashMap<_, Vec<u32>> = HashMap::default();
    for (row, key) in encoded[0].iter().enumerate() {
        groups.entry(key).or_default().push(row as u32);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_unstable_by_key(|(key, _)| *key);
    Ok(groups.into_iter().map(|(_, rows)| rows).collect())
}

/// Each symbol's rows, oldest first: by date if the table has one, then by when they became known.
/// A table without symbols is one history.
pub fn histories(table: &RecordBatch) -> Result<Vec<Vec<u32>>> {
    let schema = table.schema_ref();
    let mut histories = groups(table, if has(schema, SYMBOL) { &[SYMBOL] } else { &[] })?;
    let known_at = column::known_at(table)?;
    let dates = if has(schema, DATE) { Some(column::dates(table, DATE)?.values()) } else { None };
    for rows in &mut histories {
        rows.sort_by_key(|&row| (dates.map(|dates| dates[row as usize]), known_at[row as usize]));
    }
    Ok(histories)
}

/// The values at `rows`.
pub fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

/// Writes `values` to their `rows` of `target`.
pub fn scatter<T>(target: &mut [T], rows: &[u32], values: impl IntoIterator<Item = T>) {
    rows.iter().zip(values).for_each(|(&row, value)| target[row as usize] = value);
}

/// A value that draws on a row's past is known no earlier than any of that past.
pub fn know_after_the_past(known_at: &mut [i64], history: &[u32]) {
    for pair in history.windows(2) {
        known_at[pair[1] as usize] = known_at[pair[1] as usize].max(known_at[pair[0] as usize]);
    }
}

/// The latest of `known_at` at `rows`.
pub fn latest(known_at: &[i64], rows: &[u32]) -> i64 {
    rows.iter().map(|&row| known_at[row as usize]).max().unwrap_or(column::ALWAYS)
}
