//! What the readers of a dataset's files share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Schema};

use crate::error::{Error, Result, suggest};
use crate::table::column;

/// Fails, naming the file, unless it has all of `names`.
pub(crate) fn require_columns(schema: &Schema, file: &str, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| !column::has(schema, name)) {
        Some(name) => Err(Error::input(format!("{file} has no column `{name}`")).hint(suggest(
            name,
            schema.fields().iter().map(|field| field.name()),
            &format!("it needs {}, and has", names.join(", ")),
        ))),
        None => Ok(()),
    }
}

/// A column as text without outer spaces; blank is missing, and so is all of an absent column.
pub(crate) fn trimmed(table: &RecordBatch, name: &str) -> Result<StringArray> {
    let Some(array) = table.column_by_name(name) else { return Ok(StringArray::new_null(table.num_rows())) };
    let texts = cast(array, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>();
    let trimmed = || texts.iter().map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
    // Ten million headlines are worth not copying.
    let is_trim = trimmed().zip(texts).all(|(trimmed, text)| trimmed.map(str::len) == text.map(str::len));
    Ok(if is_trim && texts.null_count() == 0 { texts.clone() } else { trimmed().collect() })
}

/// A column as numbers; an absent one is all missing. Fails on text that is not a plain number.
pub(crate) fn numbers(table: &RecordBatch, name: &str) -> Result<Vec<f64>> {
    let array: ArrayRef = match table.column_by_name(name) {
        Some(array) if array.data_type().is_numeric() => array.clone(),
        _ => Arc::new(trimmed(table, name)?),
    };
    let floats = cast_with_options(&array, &DataType::Float64, &CastOptions { safe: false, ..Default::default() });
    column::to_numbers(&floats.map_err(|cause| Error::input(format!("column `{name}` must hold numbers: {cause}")))?)
}

/// Each value, or an error that names the first row without one.
pub(super) fn all_present<T>(values: impl IntoIterator<Item = Option<T>>, name: &str) -> Result<Vec<T>> {
    let present =
        |(row, value): (usize, Option<T>)| value.ok_or_else(|| Error::input(format!("row {} has no {name}", row + 1)));
    values.into_iter().enumerate().map(present).collect()
}

/// A hash of each row's values in `names`, to break ties without regard to the order of the file.
pub(super) fn content_hasher(table: &RecordBatch, names: &[&str]) -> Result<impl Fn(u32) -> u64 + use<>> {
    let present = names.iter().filter_map(|name| table.column_by_name(name));
    let columns = present.map(|array| cast(array, &DataType::Utf8)).collect::<Result<Vec<_>, _>>()?;
    Ok(move |row: u32| {
        // FNV-1a: fixed for ever, and fast on a million short rows.
        let texts = columns.iter().map(|column| column.as_string::<i32>().value(row as usize));
        let bytes = texts.flat_map(|text| text.bytes().chain([0xff]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
    })
}
