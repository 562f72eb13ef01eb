//! Operations that add, choose and rename columns.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::registry::Named;
use crate::table::column::{self, one_or_many};
use crate::table::expr::{Expr, Scope};
use crate::table::{Context, DATE, KNOWN_AT, MEMBER, Operation, SYMBOL};

/// Adds or replaces columns. Every expression sees the table as it was before.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// The expression of each column.
    pub columns: BTreeMap<String, Expr>,
}

impl Named for Add {
    const NAME: &'static str = "add";
    const DOC: &'static str = r#"
        (name, expression)
        More columns, or replaced ones. `add(#{ name: expression, ... })` adds several, each of which sees the table
        as it was before.
        > prices.add("range", col("high") / col("low") - 1)"#;
}

impl Operation for Add {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let schema = inputs[0];
        let mut fields = Vec::new();
        for (name, expr) in &self.columns {
            refuse_known_at(name)?;
            fields.push(expr.field(name, expr.check(schema)?, schema));
        }
        Ok(column::with_fields(schema, fields))
    }

    fn get_lineage(&self, column: &str, _: &[&Schema]) -> Option<Vec<(usize, String)>> {
        Some(self.columns.get(column).map_or_else(|| vec![(0, column.to_owned())], |expr| expr.get_columns(true)))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let mut scope = Scope::new(&inputs[0])?;
        let arrays = self.columns.iter().map(|(name, expr)| Ok((name.as_str(), scope.compute(expr)?)));
        let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
        arrays.push((KNOWN_AT, column::from_instants(scope.known_at)));
        Ok(column::with_arrays(&inputs[0], arrays))
    }
}

/// Keeps the given columns, and always `symbol`, `date`, `member` and `known_at`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Select {
    /// The columns, in the order wanted.
    #[serde(deserialize_with = "one_or_many")]
    pub columns: Vec<String>,
}

impl Named for Select {
    const NAME: &'static str = "select";
    const DOC: &'static str = r#"
        (columns)
        Keeps one column or an array of them, and always `symbol`, `date`, `member` and `known_at`.
        > prices.select(["close", "volume"])"#;
}

impl Operation for Select {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let implied = |name: &&str| column::has(inputs[0], name) && !self.columns.iter().any(|chosen| chosen == name);
        let keys = [SYMBOL, DATE].into_iter().filter(implied);
        let names =
            keys.chain(self.columns.iter().map(String::as_str)).chain([MEMBER, KNOWN_AT].into_iter().filter(implied));
        Ok(inputs[0].project(&names.map(|name| column::position(inputs[0], name)).collect::<Result<Vec<_>>>()?)?)
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        promised_columns(&inputs[0], context)
    }
}

/// Removes columns.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Without {
    /// The columns.
    #[serde(deserialize_with = "one_or_many")]
    pub columns: Vec<String>,
}

impl Named for Without {
    const NAME: &'static str = "without";
    const DOC: &'static str = r#"
        (columns)
        Removes one column or an array of them.
        > prices.without("volume")"#;
}

impl Operation for Without {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        for name in &self.columns {
            column::position(inputs[0], name)?;
            refuse_known_at(name)?;
        }
        let kept = inputs[0].fields().iter().filter(|field| !self.columns.contains(field.name()));
        Ok(Schema::new(kept.cloned().collect::<Vec<_>>()))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        promised_columns(&inputs[0], context)
    }
}

/// Renames a column.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// Its name now.
    pub from: String,
    /// Its new name.
    pub to: String,
}

impl Named for Rename {
    const NAME: &'static str = "rename";
    const DOC: &'static str = r#"
        (from, to)
        Renames a column.
        > prices.rename("volume", "shares")"#;
}

impl Operation for Rename {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        refuse_known_at(&self.from)?;
        refuse_known_at(&self.to)?;
        let position = column::position(inputs[0], &self.from)?;
        let mut fields = inputs[0].fields().to_vec();
        fields[position] = inputs[0].field(position).clone().with_name(&self.to).into();
        Ok(Schema::new(fields))
    }

    fn get_lineage(&self, column: &str, _: &[&Schema]) -> Option<Vec<(usize, String)>> {
        Some(vec![(0, if column == self.to { self.from.clone() } else { column.to_owned() })])
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        Ok(inputs[0].columns().to_vec())
    }
}

fn promised_columns(table: &RecordBatch, context: &Context<'_>) -> Result<Vec<ArrayRef>> {
    context.schema().fields().iter().map(|field| column::array(table, field.name()).cloned()).collect()
}

/// Fails if a script names [`KNOWN_AT`] as a column to write.
pub(crate) fn refuse_known_at(name: &str) -> Result<()> {
    if name == KNOWN_AT {
        return Err(Error::script(format!("a script cannot change `{KNOWN_AT}`"))
            .hint("it records when each row became known, which keeps the future out of samples"));
    }
    Ok(())
}
