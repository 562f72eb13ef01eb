//! Grouping.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::columns::refuse_known_at;
use crate::error::{Error, Result};
use crate::market::Completion;
use crate::registry::Named;
use crate::table::column::{self, Type, one_or_many};
use crate::table::expr::{Expr, Scope, Statistic};
use crate::table::{Context, DATE, KNOWN_AT, MEMBER, Operation, SYMBOL, series};

/// One row for each distinct key, sorted by key.
///
/// A group of one date is known when that date is complete. Any other could still have grown until the table's last row.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// The key columns.
    #[serde(deserialize_with = "one_or_many")]
    pub by: Vec<String>,
    /// The aggregate of each new column.
    pub columns: BTreeMap<String, Expr>,
}

impl Named for Group {
    const NAME: &'static str = "group";
    const DOC: &'static str = r#"
        (by, aggregates)
        A row for each distinct key in the columns `by`, with a column for each entry of the map `aggregates`. It is
        known when no more rows of the day can arrive if `date` is a key, and else with the table's last row. A group
        across a date's symbols holds only that date's members.
        > prices.group("date", #{ traded: col("volume").sum(), stocks: count() })"#;
}

impl Group {
    fn aggregates(&self) -> impl Iterator<Item = Result<(&str, Statistic, &Expr)>> {
        self.columns.iter().map(|(name, expr)| match expr.as_aggregate() {
            Some((statistic, argument)) => Ok((name.as_str(), statistic, argument)),
            None => Err(Error::script(format!("column `{name}` of group is not an aggregate"))
                .hint("end it in .sum(), .mean(), .std(), .min() or .max(), or use count()")),
        })
    }
}

impl Operation for Group {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let mut fields = Vec::new();
        for key in &self.by {
            refuse_known_at(key)?;
            column::type_of(inputs[0], key)?;
            fields.push(inputs[0].field_with_name(key)?.clone());
        }
        for aggregate in self.aggregates() {
            let (name, statistic, argument) = aggregate?;
            refuse_known_at(name)?;
            match argument.check(inputs[0])? {
                Type::Number | Type::Flag => fields.push(argument.field(name, Type::Number, inputs[0])),
                other => {
                    return Err(Error::script(format!("cannot take the {} of {}", statistic.name(), other.plural())));
                }
            }
        }
        fields.push(Type::Instant.field(KNOWN_AT));
        Ok(Schema::new(fields))
    }

    fn get_lineage(&self, column: &str, _: &[&Schema]) -> Option<Vec<(usize, String)>> {
        Some(self.columns.get(column).map_or_else(|| vec![(0, column.to_owned())], |expr| expr.get_columns(true)))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let table = &inputs[0];
        let keys: Vec<&str> = self.by.iter().map(String::as_str).collect();
        let mut groups = series::groups(table, &keys)?;
        // The presence of any other stock would tell of the universe to come.
        let is_cross_section = keys.contains(&DATE) && !keys.contains(&SYMBOL) && !keys.contains(&MEMBER);
        if let Some(member) = column::numbers(table, MEMBER).ok().filter(|_| is_cross_section) {
            groups.iter_mut().for_each(|rows| rows.retain(|&row| member[row as usize] != 0.0));
            groups.retain(|rows| !rows.is_empty());
        }
        let first_rows: UInt32Array = groups.iter().map(|rows| rows[0]).collect();
        let mut columns = Vec::new();
        for key in &keys {
            columns.push(take(column::array(table, key)?, &first_rows, None)?);
        }
        let mut scope = Scope::new(table)?;
        for aggregate in self.aggregates() {
            let (_, statistic, argument) = aggregate?;
            let values = column::to_numbers(&scope.compute(argument)?)?;
            columns.push(column::from_numbers(
                groups.iter().map(|rows| statistic.of(series::pick(&values, rows))).collect(),
            ));
        }
        let mut known_at: Vec<i64> = groups.iter().map(|rows| series::latest(&scope.known_at, rows)).collect();
        if let Some(dates) = column::dates(table, DATE).ok().filter(|_| keys.contains(&DATE)) {
            let completion = Completion::new(dates, &scope.known_at, &[table.schema_ref()]);
            let mut times = foldhash::HashMap::default();
            for (known, rows) in known_at.iter_mut().zip(&groups) {
                let complete_at =
                    times.entry(dates.value(rows[0] as usize)).or_insert_with_key(|&date| completion.get_time(date));
                *known = (*complete_at).max(*known);
            }
        } else {
            let last = known_at.iter().copied().max().unwrap_or(column::ALWAYS);
            known_at.fill(last);
        }
        columns.push(column::from_instants(known_at));
        Ok(columns)
    }
}
