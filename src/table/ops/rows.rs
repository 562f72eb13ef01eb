//! Operations that choose and order rows.

use std::collections::BTreeSet;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, Day, Type, one_or_many};
use crate::table::expr::{Expr, Scope};
use crate::table::{Context, DATE, KNOWN_AT, Operation, SYMBOL};

/// Keeps the rows where a condition is true.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// The condition; a row where it is missing is dropped.
    pub condition: Expr,
}

impl Named for Filter {
    const NAME: &'static str = "filter";
    const DOC: &'static str = r#"
        (condition)
        The rows where the condition is true. Lag before you filter, since lags count the rows that are left.
        > prices.filter(col("volume") > 0 & col("date") >= "2018-03-01")"#;
}

impl Operation for Filter {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        match self.condition.check(inputs[0])? {
            Type::Flag => Ok(inputs[0].clone()),
            other => Err(Error::script(format!("filter needs a condition, and got {}", other.plural()))
                .hint("compare it with something, as in col(\"volume\") > 0")),
        }
    }

    fn get_screened_columns(&self) -> Vec<(usize, String)> {
        self.condition.get_columns(false)
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let mut scope = Scope::new(&inputs[0])?;
        let flags = scope.compute(&self.condition)?;
        let columns = column::with_arrays(&inputs[0], [(KNOWN_AT, column::from_instants(scope.known_at))]);
        keep(
            &RecordBatch::try_new(inputs[0].schema(), columns)?,
            flags.as_boolean().iter().map(|flag| flag == Some(true)),
        )
    }
}

/// Keeps the rows of some symbols. Fails when computed if one of them has none.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Only {
    /// The symbols.
    #[serde(deserialize_with = "one_or_many")]
    pub symbols: Vec<String>,
}

impl Named for Only {
    const NAME: &'static str = "only";
    const DOC: &'static str = "
        (symbols)
        The rows of one symbol or an array of them. A symbol with no rows is an error.
        > prices.only(prices.symbols()[0])";
}

impl Operation for Only {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[0], SYMBOL, Type::Text)?;
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let symbols = column::texts(&inputs[0], SYMBOL)?;
        let mut seen: HashMap<&str, bool> = self.symbols.iter().map(|symbol| (symbol.as_str(), false)).collect();
        let wanted =
            symbols.iter().map(|symbol| symbol.and_then(|s| seen.get_mut(s)).map(|seen| *seen = true).is_some());
        let columns = keep(&inputs[0], wanted)?;
        match self.symbols.iter().find(|symbol| !seen[symbol.as_str()]) {
            Some(absent) => Err(Error::unknown("symbol", absent, symbols.iter().flatten().collect::<BTreeSet<_>>())),
            None => Ok(columns),
        }
    }
}

/// [`Only`] for data that may lack some of the symbols.
#[derive(Serialize, Deserialize)]
pub(crate) struct Among {
    symbols: BTreeSet<String>,
}

impl Named for Among {
    const NAME: &'static str = "among";
}

impl Operation for Among {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Only { symbols: Vec::new() }.schema(inputs)
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let symbols = column::texts(&inputs[0], SYMBOL)?;
        keep(&inputs[0], symbols.iter().map(|symbol| symbol.is_some_and(|symbol| self.symbols.contains(symbol))))
    }
}

/// Keeps the rows dated within a range, both ends included.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Between {
    /// The first date; by default the table's.
    pub from: Option<Day>,
    /// The last date; by default the table's.
    pub until: Option<Day>,
}

impl Named for Between {
    const NAME: &'static str = "between";
    const DOC: &'static str = r#"
        (from = (), until = ())
        The rows dated within a range, both ends included. `()` leaves an end open. Finding none is an error.
        > prices.between("2018-03-01", "2018-03-31")"#;
}

impl Operation for Between {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        column::require(inputs[0], DATE, Type::Date)?;
        match (self.from, self.until) {
            (Some(from), Some(until)) if from > until => Err(Error::script(format!("{from} is after {until}"))),
            _ => Ok(inputs[0].clone()),
        }
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let range = self.from.map_or(i32::MIN, |day| day.0)..=self.until.map_or(i32::MAX, |day| day.0);
        let dates = column::dates(&inputs[0], DATE)?;
        let columns = keep(&inputs[0], dates.iter().map(|date| date.is_some_and(|date| range.contains(&date))))?;
        match (arrow::compute::min(dates), arrow::compute::max(dates)) {
            (Some(first), Some(last)) if columns[0].is_empty() => Err(Error::script(
                "no row is dated within this range",
            )
            .hint(format!("the table runs from {} to {}", Day(first), Day(last)))),
            _ => Ok(columns),
        }
    }
}

/// Orders rows by some columns. Ties keep their order, and missing values come last.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    /// The columns, most significant first.
    #[serde(deserialize_with = "one_or_many")]
    pub by: Vec<String>,
    /// Whether the largest come first.
    #[serde(default)]
    pub descending: bool,
}

impl Named for Sort {
    const NAME: &'static str = "sort";
    const DOC: &'static str = r#"
        (by, descending = false)
        The rows in the order of one column or an array of them. Ties keep their order, and missing values come last.
        > prices.sort("volume", true)"#;
}

impl Operation for Sort {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        if self.by.is_empty() {
            return Err(Error::script("sort needs a column"));
        }
        self.by.iter().try_for_each(|name| column::type_of(inputs[0], name).map(drop))?;
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let keys = self.by.iter().map(|name| column::array(&inputs[0], name).cloned()).collect::<Result<Vec<_>>>()?;
        let options = SortOptions { descending: self.descending, nulls_first: false };
        let fields = keys.iter().map(|key| SortField::new_with_options(key.data_type().clone(), options));
        let keys = RowConverter::new(fields.collect())?.convert_columns(&keys)?;
        let mut rows: Vec<u32> = (0..inputs[0].num_rows() as u32).collect();
        rows.sort_by_key(|&row| keys.row(row as usize));
        Ok(column::take_rows(&inputs[0], &rows)?.columns().to_vec())
    }
}

/// Keeps the first rows. Which rows are first can depend on all of them, so they are known only when all are.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    /// How many.
    pub rows: usize,
}

impl Named for Head {
    const NAME: &'static str = "head";
    const DOC: &'static str = "
        (rows)
        The first rows. Which are first can depend on all of them, so they are known only when all are.
        > prices.head(3)";
}

impl Operation for Head {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(inputs[0].clone())
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let latest = column::known_at(&inputs[0])?.into_iter().max().unwrap_or(column::ALWAYS);
        let first = inputs[0].slice(0, self.rows.min(inputs[0].num_rows()));
        Ok(column::with_arrays(&first, [(KNOWN_AT, column::from_instants(vec![latest; first.num_rows()]))]))
    }
}

/// The arrays of the rows that are `wanted`.
pub(crate) fn keep(table: &RecordBatch, wanted: impl Iterator<Item = bool>) -> Result<Vec<ArrayRef>> {
    let rows: Vec<u32> = (0..).zip(wanted).filter_map(|(row, wanted)| wanted.then_some(row)).collect();
    Ok(column::take_rows(table, &rows)?.columns().to_vec())
}
