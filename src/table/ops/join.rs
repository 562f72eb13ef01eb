//! The join on equal keys.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::market::Completion;
use crate::registry::Named;
use crate::table::column::{self, ALWAYS, one_or_many};
use crate::table::{Context, DATE, Grid, KNOWN_AT, Operation, SYMBOL, series};

/// Adds the columns of the one row of a second table that has the same keys. The result is known when both rows are.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The key columns; by default those of `symbol` and `date` that both tables have.
    #[serde(default, deserialize_with = "one_or_many")]
    pub on: Vec<String>,
    /// What becomes of rows with no match.
    #[serde(default)]
    pub keep: Keep,
    /// Put before the names of the added columns.
    #[serde(default)]
    pub prefix: String,
}

/// Which rows of the first table a [`Join`] keeps.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// All, with missing values where nothing matches.
    #[default]
    All,
    /// Those with a match.
    Matched,
}

impl Named for Join {
    const NAME: &'static str = "join";
    const DOC: &'static str = r#"
        (other, on = [], keep = "all", prefix = "")
        Adds the columns of the one row of the table `other` that has the same keys. A matched row is known when both
        rows are. An unmatched row is known at the latest time at which a match could have arrived.
        - `on`: the keys; by default those of `symbol` and `date` that both tables have
        - `keep`: `"all"` rows, or the `"matched"` ones
        - `prefix`: put before the added names
        > prices.join(prices.group("date", #{ traded: col("volume").sum() }))"#;
}

impl Join {
    fn keys(&self, left: &Schema, right: &Schema) -> Vec<&str> {
        if self.on.is_empty() {
            return [SYMBOL, DATE]
                .into_iter()
                .filter(|key| column::has(left, key) && column::has(right, key))
                .collect();
        }
        self.on.iter().map(String::as_str).collect()
    }
}

impl Operation for Join {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let keys = self.keys(inputs[0], inputs[1]);
        if keys.is_empty() {
            return Err(Error::script("the tables share neither `symbol` nor `date`").hint("name the keys with `on`"));
        }
        for key in &keys {
            column::require(inputs[1], key, column::type_of(inputs[0], key)?)
                .map_err(|e| e.within("the joined table"))?;
        }
        attached_schema(inputs[0], inputs[1], &keys, &self.prefix)
    }

    fn get_screened_columns(&self) -> Vec<(usize, String)> {
        if self.keep == Keep::Matched { vec![(1, SYMBOL.to_owned())] } else { Vec::new() }
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (left, right) = (&inputs[0], &inputs[1]);
        let keys = self.keys(left.schema_ref(), right.schema_ref());
        let encoded = series::encode_keys([left, right], &keys)?;
        let key_columns = keys.iter().map(|key| column::array(right, key)).collect::<Result<Vec<_>>>()?;
        let mut rows_by_key = HashMap::default();
        for (row, key) in encoded[1].iter().enumerate() {
            if key_columns.iter().all(|column| column.is_valid(row)) && rows_by_key.insert(key, row as u32).is_some() {
                let shown = key_columns.iter().map(|column| Ok(Grid::cells(&column.slice(row, 1))?[0].to_string()));
                let shown = shown.collect::<Result<Vec<_>>>()?.join(", ");
                return Err(Error::script(format!("the joined table has several rows for {shown}"))
                    .hint("group it first, or use join_known for the latest row known at the time"));
            }
        }
        let matches: Vec<Option<u32>> = encoded[0].iter().map(|key| rows_by_key.get(&key).copied()).collect();

        // That a row has no match is itself news: it is known only once every row that could have matched is.
        let right_known = column::known_at(right)?;
        let mut known_at = column::known_at(left)?;
        let dates = [left, right].map(|table| column::dates(table, DATE).ok().filter(|_| keys.contains(&DATE)));
        let mut get_unmatched_time: Box<dyn FnMut(usize) -> i64> = match dates {
            [Some(left_dates), Some(right_dates)] => {
                let completion = Completion::new(right_dates, &right_known, &[left.schema_ref(), right.schema_ref()]);
                let mut times: HashMap<i32, i64> = HashMap::default();
                Box::new(move |row| {
                    *times.entry(left_dates.value(row)).or_insert_with_key(|&date| completion.get_time(date))
                })
            }
            _ => {
                let latest = right_known.iter().copied().max().unwrap_or(ALWAYS);
                Box::new(move |_| latest)
            }
        };
        for (row, (known, matched)) in known_at.iter_mut().zip(&matches).enumerate() {
            *known = matched.map_or_else(|| get_unmatched_time(row), |other| right_known[other as usize]).max(*known);
        }

        let columns = attach(left, right, &keys, &matches, known_at)?;
        if self.keep == Keep::All {
            return Ok(columns);
        }
        let rows: Vec<u32> = (0..).zip(&matches).filter_map(|(row, matched)| matched.map(|_| row)).collect();
        context.count("join", "dropped: no match in the joined table", matches.len() - rows.len());
        Ok(column::take_rows(&RecordBatch::try_new(context.schema().clone(), columns)?, &rows)?.columns().to_vec())
    }
}

/// The columns of `left`, then those of `right` besides `keys` and the time. Fails if two share a name.
pub(crate) fn attached_schema(left: &Schema, right: &Schema, keys: &[&str], prefix: &str) -> Result<Schema> {
    let mut fields = left.fields().to_vec();
    for field in right.fields().iter().filter(|field| is_attached(field.name(), keys)) {
        let name = format!("{prefix}{}", field.name());
        if column::has(left, &name) {
            return Err(Error::script(format!("both tables have a column `{name}`"))
                .hint("select or rename columns first, or pass #{ prefix: \"other_\" }"));
        }
        fields.push(field.as_ref().clone().with_name(name).into());
    }
    Ok(Schema::new(fields))
}

/// The arrays of [`attached_schema`], given the row of `right` that each row of `left` matches.
pub(crate) fn attach(
    left: &RecordBatch,
    right: &RecordBatch,
    keys: &[&str],
    matches: &[Option<u32>],
    known_at: Vec<i64>,
) -> Result<Vec<ArrayRef>> {
    let matches = UInt32Array::from_iter(matches);
    let mut columns = column::with_arrays(left, [(KNOWN_AT, column::from_instants(known_at))]);
    for (field, array) in right.schema_ref().fields().iter().zip(right.columns()) {
        if is_attached(field.name(), keys) {
            columns.push(take(array, &matches, None)?);
        }
    }
    Ok(columns)
}

fn is_attached(name: &str, keys: &[&str]) -> bool {
    name != KNOWN_AT && !keys.contains(&name)
}
