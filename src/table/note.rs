//! What a computation has to tell the reader of the report.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::{Deserialize, Serialize};

use super::KNOWN_AT;
use super::column::{from_instants, from_numbers, to_numbers};
use crate::error::Result;

/// A fact about the data that belongs beside the results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Rows were dropped or changed.
    Count {
        /// Which table's rows.
        table: String,
        /// What happened and why, as in "dropped: no close".
        reason: String,
        /// How many.
        rows: usize,
    },
    /// A fact or a limit.
    Remark(String),
    /// Something that cannot be checked, and is look-ahead if it is false.
    Assumption(String),
    /// The correlation between news and returns that a simulation has planted.
    PlantedEffect(f64),
    /// The data is made up.
    Simulated,
    /// Figures that a stage measured.
    Figures {
        /// What they show.
        title: String,
        /// The figures.
        grid: Grid,
    },
}

/// One cell of a [`Grid`], or the level of a factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// Nothing.
    Missing,
    /// True or false.
    Flag(bool),
    /// A whole number.
    Integer(i64),
    /// A finite number.
    Number(f64),
    /// Text.
    Text(String),
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Missing }
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Value {
    /// The number, whole or not.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(whole) => Some(whole as f64),
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Flag(flag) => flag.fmt(f),
            Self::Integer(whole) => whole.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// A small table held by rows, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    /// The column names.
    pub header: Vec<String>,
    /// The rows, each as long as the header.
    pub rows: Vec<Vec<Value>>,
}

impl Grid {
    /// A grid with no rows.
    pub fn new<S: Into<String>>(header: impl IntoIterator<Item = S>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// A table's cells; dates and other types become text. Fails on a type that Arrow cannot print.
    pub fn of(table: &RecordBatch) -> Result<Self> {
        let mut grid = Self::new(table.schema_ref().fields().iter().map(|field| field.name()));
        grid.rows = vec![Vec::with_capacity(table.num_columns()); table.num_rows()];
        for column in table.columns() {
            grid.rows.iter_mut().zip(Self::cells(column)?).for_each(|(row, cell)| row.push(cell));
        }
        Ok(grid)
    }

    /// One column's cells.
    pub fn cells(column: &ArrayRef) -> Result<Vec<Value>> {
        Ok(match column.data_type() {
            DataType::Boolean => {
                column.as_boolean().iter().map(|flag| flag.map_or(Value::Missing, Value::Flag)).collect()
            }
            DataType::Int64 => {
                column.as_primitive::<Int64Type>().iter().map(|n| n.map_or(Value::Missing, Value::Integer)).collect()
            }
            other if other.is_numeric() => to_numbers(column)?.into_iter().map(Value::from).collect(),
            _ => {
                let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
                let text = |row| Ok(Value::Text(formatter.value(row).try_to_string()?));
                let cell = |row| if column.is_null(row) { Ok(Value::Missing) } else { text(row) };
                (0..column.len()).map(cell).collect::<Result<_>>()?
            }
        })
    }

    /// The grid as a table whose rows are all known at `known_at`.
    pub fn to_table(&self, known_at: i64) -> Result<RecordBatch> {
        let columns = self
            .header
            .iter()
            .enumerate()
            .map(|(at, name)| (name.as_str(), Self::array(self.rows.iter().map(|row| &row[at]))));
        Ok(RecordBatch::try_from_iter(columns.chain([(KNOWN_AT, from_instants(vec![known_at; self.rows.len()]))]))?)
    }

    /// Cells as an array of the narrowest type that holds them.
    pub fn array<'a>(cells: impl Iterator<Item = &'a Value> + Clone) -> ArrayRef {
        let present = cells.clone().filter(|cell| **cell != Value::Missing);
        let all = |test: fn(&Value) -> bool| present.clone().next().is_some() && present.clone().all(test);
        if all(|cell| matches!(cell, Value::Flag(_))) {
            Arc::new(
                cells
                    .map(|cell| if let Value::Flag(flag) = cell { Some(*flag) } else { None })
                    .collect::<BooleanArray>(),
            )
        } else if all(|cell| matches!(cell, Value::Integer(_))) {
            Arc::new(
                cells.map(|cell| if let Value::Integer(n) = cell { Some(*n) } else { None }).collect::<Int64Array>(),
            )
        } else if all(|cell| cell.number().is_some()) {
            from_numbers(cells.map(|cell| cell.number().unwrap_or(f64::NAN)).collect())
        } else {
            Arc::new(cells.map(|cell| (*cell != Value::Missing).then(|| cell.to_string())).collect::<StringArray>())
        }
    }
}
