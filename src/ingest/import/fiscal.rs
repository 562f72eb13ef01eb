//! Keeps the figures of a fiscal year apart from those of its last quarter, which has the same dates.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::header::squeezed;
use crate::error::Result;
use crate::ingest::counted;
use crate::table::files::stack;
use crate::table::{SYMBOL, column};

/// Columns that say how long a row's period is, and what they call a year.
const LABELS: [&str; 7] =
    ["period", "fiscalperiod", "periodtype", "timeframe", "frequency", "quarter", "fiscalquarter"];
const YEARS: [&str; 7] = ["fy", "annual", "year", "yearly", "fullyear", "年度", "全年"];
/// Figures of one day, which are the same for the year and the quarter.
const BALANCES: [&str; 4] = ["total_assets", "equity", "debt", "fiscal_year"];
const SUFFIX: &str = "_fiscal_year";

/// The rows of `tables`, with the flows of annual ones moved to columns such as `revenue_fiscal_year`.
/// An annual row and a quarterly one with the same key complete each other, so that either can be kept.
pub(super) fn set_years_apart(tables: &[RecordBatch], notes: &mut Vec<String>) -> Result<RecordBatch> {
    let table = stack(tables)?;
    let (rows, fields) = (table.num_rows(), table.schema_ref().fields());
    let mut columns: Vec<(String, ArrayRef)> =
        fields.iter().map(|field| field.name().clone()).zip(table.columns().iter().cloned()).collect();
    let mut is_year = vec![false; rows];
    let labels = columns.iter().filter(|(name, _)| LABELS.contains(&squeezed(name).as_str()));
    for labels in labels.filter_map(|(_, array)| array.as_string_opt::<i32>()) {
        for (is_year, label) in is_year.iter_mut().zip(labels) {
            let label = squeezed(label.unwrap_or_default());
            *is_year |= YEARS.contains(&label.trim_end_matches(char::is_numeric));
        }
    }
    let years: Vec<usize> = (0..rows).filter(|&row| is_year[row]).collect();
    if years.is_empty() {
        return Ok(table);
    }

    let mut figures = BTreeMap::new();
    for (name, array) in columns.iter().filter(|(_, array)| *array.data_type() == DataType::Float64) {
        figures.insert(name.clone(), column::to_numbers(array)?);
    }
    let is_flow = |name: &&String| !BALANCES.contains(&name.as_str()) && !name.ends_with(SUFFIX);
    for name in figures.keys().filter(is_flow).cloned().collect::<Vec<_>>() {
        let mut quarterly = figures.remove(&name).unwrap_or_default();
        let yearly = figures.entry(format!("{name}{SUFFIX}")).or_insert_with(|| vec![f64::NAN; rows]);
        for &row in &years {
            if yearly[row].is_nan() {
                std::mem::swap(&mut yearly[row], &mut quarterly[row]);
            }
        }
        figures.insert(name, quarterly);
    }

    let (symbols, ends, filed) =
        (column::texts(&table, SYMBOL)?, column::dates(&table, "period_end")?, column::dates(&table, "filed")?);
    let key = |row: usize| (symbols.value(row), ends.value(row), filed.value(row));
    let quarters: HashMap<_, usize> = (0..rows).filter(|&row| !is_year[row]).map(|row| (key(row), row)).collect();
    let twins: Vec<(usize, usize)> = years.iter().filter_map(|&row| Some((row, *quarters.get(&key(row))?))).collect();
    for (name, mut values) in figures {
        for (to, from) in twins.iter().flat_map(|&(year, quarter)| [(year, quarter), (quarter, year)]) {
            if values[to].is_nan() {
                values[to] = values[from];
            }
        }
        match columns.iter().position(|(known, _)| *known == name) {
            Some(at) => columns[at].1 = column::from_numbers(values),
            None => columns.push((name, column::from_numbers(values))),
        }
    }
    notes.push(format!("the flows of {} went to columns that end in `{SUFFIX}`", counted(years.len(), "annual row")));
    Ok(RecordBatch::try_from_iter(columns)?)
}
