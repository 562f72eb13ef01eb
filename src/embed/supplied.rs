//! A table of the host's as a step of a plan.
//!
//! A function runs when the script calls it, since only its result tells its columns. The step holds that result, and
//! is identified by it, so an edited function needs no revision. It also keeps the tables that the function was given
//! as its inputs: targets find their bars there, an audit descends through them, and a saved plan calls it again.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

use super::{Data, Function, Supplies};
use crate::error::{Error, Origin, Result};
use crate::market::Stamp;
use crate::registry::{Arguments, Configured, Named, Registry};
use crate::store::Key;
use crate::table::column::{self, Type};
use crate::table::{Context, KNOWN_AT, Operation, Plan, files};

/// A table in the types that scripts compute with, and its hash.
#[derive(Clone)]
pub(crate) struct Rows {
    table: RecordBatch,
    pub contents: Key,
}

impl Rows {
    /// A table from outside, whose names are read as a file's are. Fails if two columns share a name.
    pub fn foreign(table: &RecordBatch) -> Result<Self> {
        let plain = files::plain_schema(table.schema_ref())?;
        Self::named(table, plain.fields().iter().map(|field| field.name()))
    }

    /// A table made from the script's own, whose names stay as they are.
    fn derived(table: &RecordBatch) -> Result<Self> {
        column::require(table.schema_ref(), KNOWN_AT, Type::Instant).map_err(|error| {
            error.hint("a function of tables has to say when each row became known: keep `known_at`, or raise it")
        })?;
        Self::named(table, table.schema_ref().fields().iter().map(|field| field.name()))
    }

    fn named<'a>(table: &RecordBatch, names: impl Iterator<Item = &'a String>) -> Result<Self> {
        let plain =
            |(name, array): (_, &ArrayRef)| Ok((name, cast(array, &files::plain_type(array.data_type()))?, true));
        let columns = names.zip(table.columns()).map(plain).collect::<Result<Vec<_>>>()?;
        let table = RecordBatch::try_from_iter_with_nullable(columns)?;
        Ok(Self { contents: Key::of(&files::to_ipc(&table)?), table })
    }
}

/// Where a table comes from.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Supplier {
    Table(String),
    Function {
        name: String,
        /// Those that are no tables.
        arguments: Vec<Data>,
        /// The position of each table among all arguments.
        tables: Vec<usize>,
    },
}

impl Supplier {
    /// A call of the function `name`, less the rows of its tables.
    pub fn call(name: &str, all: &[Data]) -> Self {
        let is_table = |argument: &Data| matches!(argument, Data::Table(_));
        Self::Function {
            name: name.to_owned(),
            arguments: all.iter().filter(|argument| !is_table(argument)).cloned().collect(),
            tables: (0..all.len()).filter(|&at| is_table(&all[at])).collect(),
        }
    }

    /// What messages call its table.
    pub fn label(&self) -> String {
        match self {
            Self::Table(name) => format!("the host's table `{name}`"),
            Self::Function { name, .. } => format!("the table that `{name}` gave"),
        }
    }

    /// Takes in what it gave. Fails if that lacks `known_at` though it was made from tables, or repeats a name.
    pub fn rows(&self, table: &RecordBatch) -> Result<Rows> {
        let rows = if self.arity() == 0 { Rows::foreign(table) } else { Rows::derived(table) };
        rows.map_err(|error| error.within(self.label()))
    }

    fn arity(&self) -> usize {
        if let Self::Function { tables, .. } = self { tables.len() } else { 0 }
    }

    fn call_again(&self, function: &Function, inputs: &[RecordBatch]) -> Result<Rows> {
        let mut all = Vec::new();
        if let Self::Function { arguments, tables, .. } = self {
            all.clone_from(arguments);
            tables.iter().zip(inputs).for_each(|(&at, table)| all.insert(at.min(all.len()), table.clone().into()));
        }
        self.rows(&RecordBatch::try_from(function(all)?).map_err(|error| error.within(self.label()))?)
    }
}

/// The step.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Supplied {
    supplier: Supplier,
    /// Gives their times to rows that were not made from tables.
    stamp: Option<Stamp>,
    /// Each column's name and Arrow type.
    columns: Vec<(String, String)>,
    contents: Key,
    #[serde(skip)]
    supply: Option<Supply>,
}

enum Supply {
    Rows(RecordBatch),
    Function(Function),
}

impl Named for Supplied {
    const NAME: &'static str = "supplied";
}

impl Supplied {
    pub fn new(supplier: Supplier, stamp: Option<Stamp>, Rows { table, contents }: Rows) -> Self {
        let fields = table.schema_ref().fields().iter();
        let columns = fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect();
        Self { supplier, stamp, columns, contents, supply: Some(Supply::Rows(table)) }
    }

    /// The table, made from `inputs` at the script line `origin`.
    pub fn plan(self, inputs: Vec<Plan>, origin: Option<Origin>) -> Result<Plan> {
        Plan::apply(Configured::new(self, |step| step), inputs, origin)
    }

    /// Lets saved plans be rebuilt with today's `supplies`.
    pub fn register(operations: &mut Registry<dyn Operation>, supplies: Arc<Supplies>) {
        let build = move |saved: Arguments| {
            let saved: Self = saved.parse(Self::NAME)?;
            let step = match &saved.supplier {
                Supplier::Table(name) => {
                    let rows = supplies.table(name)?.clone();
                    Self::new(saved.supplier, saved.stamp, rows)
                }
                // With no inputs, only its rows can tell it from the saved step.
                Supplier::Function { name, tables, .. } if tables.is_empty() => {
                    let rows = saved.supplier.call_again(supplies.function(name)?, &[])?;
                    Self::new(saved.supplier, saved.stamp, rows)
                }
                Supplier::Function { name, .. } => {
                    Self { supply: Some(Supply::Function(supplies.function(name)?.clone())), ..saved }
                }
            };
            Ok(Configured::<dyn Operation>::new(step, |step| step))
        };
        operations.register_builder::<Self>(build);
    }

    /// The name of the function behind `plan`, if it is such a step.
    pub fn function_of(plan: &Plan) -> Option<&str> {
        plan.operation().filter(|_| plan.is::<Self>())?.options["supplier"]["function"]["name"].as_str()
    }
}

impl Operation for Supplied {
    fn arity(&self) -> usize {
        self.supplier.arity()
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        let field = |(name, data_type): &(String, String)| {
            // A column keeps its marks, such as that of being made from news.
            let marks = inputs.iter().find_map(|input| input.field_with_name(name).ok()).map(Field::metadata);
            Ok(Field::new(name, data_type.parse()?, true).with_metadata(marks.cloned().unwrap_or_default()))
        };
        let schema = Schema::new(self.columns.iter().map(field).collect::<Result<Vec<_>>>()?);
        self.stamp.iter().try_fold(schema, |schema, stamp| stamp.schema(&[&schema]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let table = match &self.supply {
            Some(Supply::Rows(table)) => table.clone(),
            Some(Supply::Function(function)) => self.supplier.call_again(function, inputs)?.table,
            None => return Err(Error::input(format!("{} is not at hand", self.supplier.label()))),
        };
        if let Some(stamp) = &self.stamp {
            return stamp.compute(&[table], context);
        }
        let arrays = self.columns.iter().map(|(name, _)| column::array(&table, name).cloned());
        arrays.collect::<Result<_>>().map_err(|error| error.within(self.supplier.label()))
    }
}
