//! A file's cells, before they have a meaning.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::error::{Error, Result};
use crate::ingest::limits::{CELLS, COLUMN_BYTES, COLUMNS, ROWS};

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// Text, or any type if the file is Parquet.
    pub values: ArrayRef,
    /// Which of the texts the file held as numbers, so that their point is a decimal point. May end early.
    pub exact: Arc<Vec<bool>>,
}

impl Column {
    pub fn new(name: String, values: ArrayRef) -> Self {
        Self { name, values, exact: Arc::default() }
    }

    pub fn is_text(&self) -> bool {
        *self.values.data_type() == DataType::Utf8
    }

    pub fn is_exact(&self, row: usize) -> bool {
        self.exact.get(row) == Some(&true)
    }

    pub fn cells(&self) -> Result<Cells> {
        if let Some(texts) = self.values.as_string_opt() {
            return Ok(Cells(texts.clone()));
        }
        let texts = cast(&self.values, &DataType::Utf8).map_err(|_| {
            Error::input(format!("column `{}` is of type {}, which cannot be read", self.name, self.values.data_type()))
        })?;
        Ok(Cells(texts.as_string().clone()))
    }
}

/// A column as text.
pub(super) struct Cells(StringArray);

impl Cells {
    /// The bytes of all cells.
    pub fn size(&self) -> usize {
        self.0.values().len()
    }

    /// Without outer spaces and the NULs that pad fixed widths; empty if missing.
    #[inline]
    pub fn get(&self, row: usize) -> &str {
        let text = if self.0.is_null(row) { "" } else { self.0.value(row) };
        match text.as_bytes() {
            [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
            _ => text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}')),
        }
    }
}

/// Whether `text` is what programs write for a missing value.
pub(super) fn is_missing(text: &str) -> bool {
    const MISSING: [&str; 14] =
        ["", "-", "--", "---", "–", "—", "null", "nan", "nat", "n/a", "na", "none", "<na>", "\\n"];
    const ERRORS: [&str; 9] = ["#n/a", "#nv", "#div/0!", "#value!", "#wert!", "#ref!", "#num!", "#name?", "#null!"];
    !text.starts_with(|c: char| c.is_ascii_digit())
        && MISSING.iter().chain(&ERRORS).any(|missing| missing.eq_ignore_ascii_case(text))
}

/// `text` with full-width letters and digits as ASCII, and the typographic minus as a hyphen.
pub(super) fn narrow(text: &str) -> std::borrow::Cow<'_, str> {
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((c as u32 - 0xfee0) as u8),
        '−' | '–' => '-',
        _ => c,
    };
    if text.is_ascii() { text.into() } else { composed(text).chars().map(narrow).collect::<String>().into() }
}

/// `text` with accents joined to their letters, which macOS keeps apart.
pub(super) fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    if text.is_ascii() { text.into() } else { icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text) }
}

#[derive(Clone, Default)]
pub(super) struct Sheet {
    /// Such as "comma-separated UTF-8".
    pub format: String,
    /// The name of a workbook's sheet.
    pub tab: Option<String>,
    pub columns: Vec<Column>,
    /// Whether the columns have names. If not, the header is among the rows.
    pub is_named: bool,
    /// The first row below the header.
    pub start: usize,
    /// The line or row of the file on which each row starts.
    pub lines: Arc<Vec<u32>>,
    /// What `lines` counts.
    pub unit: &'static str,
    /// What separates the cells of a text file.
    pub separator: Option<u8>,
    /// Whether a text file ends in the middle of its last row.
    pub is_cut_short: bool,
    /// The symbol that the header names.
    pub symbol: Option<String>,
}

impl Sheet {
    /// Such as "line 7".
    pub fn place(&self, row: usize) -> String {
        format!("{} {}", self.unit, self.lines[row])
    }
}

/// The cells of one column so far.
struct Growing {
    bytes: Vec<u8>,
    /// Where each cell starts, and the last ends.
    offsets: Vec<i32>,
    /// The rows that have no such cell, not even an empty one.
    absent: Vec<Range<usize>>,
    exact: Vec<bool>,
}

impl Growing {
    fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    fn pad(&mut self, rows: usize) {
        if self.rows() < rows {
            self.absent.push(self.rows()..rows);
            self.offsets.resize(rows + 1, self.bytes.len() as i32);
        }
    }

    fn finish(mut self, rows: usize) -> Result<Column> {
        self.pad(rows);
        let mut present = NullBufferBuilder::new(rows);
        for absent in self.absent {
            present.append_n_non_nulls(absent.start - present.len());
            present.append_n_nulls(absent.len());
        }
        present.append_n_non_nulls(rows - present.len());
        let texts = StringArray::try_new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), present.finish())?;
        Ok(Column { name: String::new(), values: Arc::new(texts), exact: Arc::new(self.exact) })
    }
}

/// Collects cells row by row, within the limits.
#[derive(Default)]
pub(super) struct SheetBuilder {
    columns: Vec<Growing>,
    lines: Vec<u32>,
}

impl SheetBuilder {
    pub fn start_row(&mut self, line: usize) -> Result<()> {
        self.lines.push(line as u32);
        ROWS.check(self.lines.len() as u64)?;
        self.check_cells()
    }

    fn check_cells(&self) -> Result<()> {
        CELLS.check(self.lines.len() as u64 * self.columns.len() as u64)
    }

    /// Makes room for `times` as much again, which spares the copies of growing step by step.
    pub fn expect(&mut self, times: usize) {
        for Growing { bytes, offsets, .. } in &mut self.columns {
            // Only a guess, so it is no fault if there is no such room.
            let _ = bytes.try_reserve(bytes.len() * times).and(offsets.try_reserve(offsets.len() * times));
        }
    }

    /// Sets a cell of the current row to UTF-8 text, unless it is set. `is_exact` marks a number that the file held as one.
    #[inline]
    pub fn set(&mut self, column: usize, text: impl AsRef<[u8]>, is_exact: bool) -> Result<()> {
        if column >= self.columns.len() {
            COLUMNS.check(column as u64 + 1)?;
            let empty = || Growing { bytes: Vec::new(), offsets: vec![0], absent: Vec::new(), exact: Vec::new() };
            self.columns.resize_with(column + 1, empty);
            self.check_cells()?;
        }
        let (row, cells, text) = (self.lines.len() - 1, &mut self.columns[column], text.as_ref());
        COLUMN_BYTES.check((cells.bytes.len() + text.len()) as u64)?;
        if cells.rows() > row {
            return Ok(());
        }
        cells.pad(row);
        cells.bytes.extend_from_slice(text);
        cells.offsets.push(cells.bytes.len() as i32);
        if is_exact {
            cells.exact.resize(row, false);
            cells.exact.push(true);
        }
        Ok(())
    }

    pub fn finish(self, format: String, unit: &'static str) -> Result<Sheet> {
        let columns = self.columns.into_iter().map(|cells| cells.finish(self.lines.len())).collect::<Result<_>>()?;
        Ok(Sheet { format, columns, lines: Arc::new(self.lines), unit, ..Sheet::default() })
    }
}
