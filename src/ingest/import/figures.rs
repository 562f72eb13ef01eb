//! Gives the number columns of a sheet one reading, or says what is ambiguous about them.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder, UInt32Array};
use arrow::compute::take;

use super::header::split_unit;
use super::numbers::{self, DecimalMark, Evidence};
use super::sheet::{Column, Sheet, composed, is_missing};
use crate::error::{Error, Result};
use crate::ingest::kind::{Holds, Role};
use crate::ingest::limits::COLUMN_BYTES;
use crate::market::ADJUSTED_CLOSE;
use crate::table::column;
use crate::table::series::pick;

fn fault(sheet: &Sheet, column: &Column, row: usize, text: &str, what: &str) -> Error {
    Error::input(format!("{}: `{text:.40}` in column `{}` {what}", sheet.place(row), column.name))
}

/// The decimal mark that the cells show, or `None` if none has a mark. The `others` count only as evidence.
/// Fails if a figure could be read both ways and no cell settles it.
pub(super) fn find_mark(
    sheet: &Sheet,
    figures: &[&Column],
    others: &[&Column],
    rows: &[u32],
) -> Result<Option<DecimalMark>> {
    let (mut doubt, mut has_ungrouped) = (None, false);
    for (position, column) in figures.iter().chain(others).enumerate().filter(|(_, column)| column.is_text()) {
        let (cells, is_figure) = (column.cells()?, position < figures.len());
        // A text column may hold anything, so it counts only if its first cell is a number.
        let first = rows.iter().map(|&row| cells.get(row as usize)).find(|text| !is_missing(text)).unwrap_or_default();
        if !is_figure
            && [DecimalMark::Point, DecimalMark::Comma].iter().all(|&mark| numbers::parse(first, mark).is_none())
        {
            continue;
        }
        for row in rows.iter().map(|&row| row as usize).filter(|&row| !column.is_exact(row)) {
            let text = cells.get(row);
            match numbers::evidence(text) {
                Evidence::For(mark) => return Ok(Some(mark)),
                Evidence::Ambiguous if is_figure && doubt.is_none() => doubt = Some((column, row, text.to_owned())),
                _ => has_ungrouped |= is_figure && text.len() > 3 && text.bytes().all(|byte| byte.is_ascii_digit()),
            }
        }
    }
    match doubt {
        None => Ok(None),
        // A file that separates by commas and leaves thousands ungrouped has no other use for a point.
        Some((.., text)) if sheet.separator == Some(b',') && has_ungrouped && text.contains('.') => {
            Ok(Some(DecimalMark::Point))
        }
        Some((column, row, text)) => {
            let [point, comma] =
                [DecimalMark::Point, DecimalMark::Comma].map(|mark| numbers::parse(&text, mark).unwrap_or(f64::NAN));
            Err(fault(
                sheet,
                column,
                row,
                &text,
                &format!("could be {point} or {comma}, and no other number settles it"),
            )
            .hint("give the decimal mark with --decimal point or --decimal comma"))
        }
    }
}

/// The power of ten that a column's header names. A price has none: the B of `Close (B)` is a class of share.
pub(super) fn power(role: &Role, column: &Column) -> i32 {
    let is_price = ["open", "high", "low", "close", ADJUSTED_CLOSE].contains(&role.name);
    if role.holds == Holds::Number && !is_price { numbers::power_of(split_unit(&column.name).1) } else { 0 }
}

/// The numbers in `rows`, times the thousands or millions that the header names. Fails on a cell that is no number.
pub(super) fn figures(
    sheet: &Sheet,
    role: &Role,
    column: &Column,
    rows: &[u32],
    mark: DecimalMark,
) -> Result<ArrayRef> {
    let mut values = values(sheet, column, rows, mark)?;
    let power = power(role, column);
    if power != 0 {
        values.iter_mut().for_each(|value| *value *= 10f64.powi(power));
    }
    Ok(column::from_numbers(values))
}

fn values(sheet: &Sheet, column: &Column, rows: &[u32], mark: DecimalMark) -> Result<Vec<f64>> {
    if column.values.data_type().is_numeric() {
        return Ok(pick(&column::to_numbers(&column.values)?, rows));
    }
    let (cells, mut values) = (column.cells()?, Vec::with_capacity(rows.len()));
    for row in rows.iter().map(|&row| row as usize) {
        let text = cells.get(row);
        values.push(match numbers::parse(text, if column.is_exact(row) { DecimalMark::Point } else { mark }) {
            Some(value) => value,
            None if is_missing(text) => f64::NAN,
            None => {
                let (what, hint) = match numbers::evidence(text) {
                    Evidence::For(_) => {
                        ("has another decimal mark than the rest", "a file must keep to one, which --decimal names")
                    }
                    _ => ("is not a number", "correct the cell or empty it; --column chooses another column"),
                };
                return Err(fault(sheet, column, row, text, what).hint(hint));
            }
        });
    }
    Ok(values)
}

/// The texts in `rows`; an empty one is missing.
pub(super) fn texts(column: &Column, rows: &[u32]) -> Result<ArrayRef> {
    let cells = column.cells()?;
    let texts = rows.iter().map(|&row| Some(cells.get(row as usize)).filter(|text| !text.is_empty()).map(composed));
    let mut all = StringBuilder::with_capacity(rows.len(), cells.size());
    for text in texts {
        COLUMN_BYTES.check((all.values_slice().len() + text.as_ref().map_or(0, |text| text.len())) as u64)?;
        all.append_option(text);
    }
    Ok(Arc::new(all.finish()))
}

/// A column that has no role: numbers if all its cells are, and otherwise as it is.
pub(super) fn carried(sheet: &Sheet, column: &Column, rows: &[u32], mark: DecimalMark) -> Result<ArrayRef> {
    if !column.is_text() {
        return Ok(take(&column.values, &UInt32Array::from(rows.to_vec()), None)?);
    }
    let cells = column.cells()?;
    // Leading zeros, and more digits than a float holds, make a code.
    let is_code = |text: &str| {
        let digits = text.trim_start_matches('\'');
        (digits.len() > 15 || digits.len() > 1 && digits.starts_with('0'))
            && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    match values(sheet, column, rows, mark) {
        Ok(values) if !rows.iter().any(|&row| is_code(cells.get(row as usize))) => Ok(column::from_numbers(values)),
        _ => texts(column, rows),
    }
}
