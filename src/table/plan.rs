//! Plans: what a table is before anyone needs its rows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::column::{self, Type};
use super::{Context, KNOWN_AT, Source};
use crate::error::{Error, Origin, Result};
use crate::registry::{Configured, Named, Registry};
use crate::store::Key;

/// Plans are walked recursively, so their depth has to be bounded.
const MAX_DEPTH: usize = 400;

/// A pure function from tables to a table. Implement [`Named`] too, and register it with the host.
///
/// The output needs a [`KNOWN_AT`] column that is no earlier than that of any row which went into it.
pub trait Operation: Send + Sync {
    /// How many tables it takes.
    fn arity(&self) -> usize {
        1
    }

    /// The tables that it reads when it is given these. Applying this twice must change nothing.
    fn resolve(&self, inputs: Vec<Plan>) -> Result<Vec<Plan>> {
        Ok(inputs)
    }

    /// The output's columns. Fails if the options or the inputs' columns do not fit.
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema>;

    /// The output's arrays, in the order of [`Operation::schema`].
    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>>;

    /// The columns that the output's `column` is computed from, each with the index of its input. `None` if its values
    /// may come from outside, so that a run screens it for look-ahead. By default an input's column passes through.
    fn get_lineage(&self, column: &str, inputs: &[&Schema]) -> Option<Vec<(usize, String)>> {
        inputs.iter().position(|input| column::has(input, column)).map(|index| vec![(index, column.to_owned())])
    }

    /// The columns by which it selects rows or from which it learns, each with the index of its input. A run screens
    /// them for look-ahead as it does a model's inputs.
    fn get_screened_columns(&self) -> Vec<(usize, String)> {
        Vec::new()
    }

    /// The service that it sends rows to, if any. Scripts may name only an address that the user gave.
    fn address(&self) -> Option<&str> {
        None
    }

    /// Whether the output is worth keeping in the store.
    fn costly(&self) -> bool {
        false
    }
}

/// A table that has a schema and an identity, and whose rows an [`Evaluator`](super::Evaluator) computes.
#[derive(Clone)]
pub struct Plan(Arc<Node>);

struct Node {
    id: Key,
    step: Step,
    inputs: Vec<Plan>,
    schema: SchemaRef,
    origin: Option<Origin>,
    depth: usize,
}

pub(super) enum Step {
    Read(Source),
    Apply(Configured<dyn Operation>),
}

/// A node as [`Plan::to_json`] writes it; `inputs` are positions of earlier nodes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum SavedNode {
    Read { source: String, contents: Key },
    Apply { operation: String, revision: u32, options: Value, inputs: Vec<usize> },
}

impl Plan {
    /// A leaf.
    pub fn read(source: Source) -> Self {
        let id = Key::of_json(&json!({ "source": source.name, "contents": source.contents }));
        let schema = source.schema.clone();
        Self(Arc::new(Node { id, step: Step::Read(source), inputs: Vec::new(), schema, origin: None, depth: 0 }))
    }

    /// `operation` over `inputs`. Fails if they are too few or too many or lack what it needs.
    pub fn apply(operation: Configured<dyn Operation>, inputs: Vec<Plan>, origin: Option<Origin>) -> Result<Self> {
        let (name, arity) = (operation.name, operation.instance.arity());
        if inputs.len() != arity {
            return Err(Error::script(format!("{name} takes {arity} table(s), and got {}", inputs.len())));
        }
        let inputs = operation.instance.resolve(inputs)?;
        let depth = 1 + inputs.iter().map(|input| input.0.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(Error::script(format!("a table can be at most {MAX_DEPTH} operations deep"))
                .hint("`add` takes a map of many columns at once"));
        }
        let schemas: Vec<&Schema> = inputs.iter().map(|input| input.schema().as_ref()).collect();
        let mut schema = operation.instance.schema(&schemas)?;
        column::require(&schema, KNOWN_AT, Type::Instant).map_err(|error| error.within(name))?;
        for (position, field) in schema.fields().iter().enumerate() {
            if schema.index_of(field.name())? != position {
                return Err(Error::script(format!("{name} would give two columns called `{}`", field.name())));
            }
        }
        if let Some(first) = schemas.first().filter(|_| schema.metadata().is_empty()) {
            schema = schema.with_metadata(first.metadata().clone());
        }
        let id = Key::of_json(&(&operation, inputs.iter().map(Plan::id).collect::<Vec<_>>()));
        Ok(Self(Arc::new(Node { id, step: Step::Apply(operation), inputs, schema: Arc::new(schema), origin, depth })))
    }

    /// [`Plan::apply`] for an operation that Rust code has built.
    pub fn of<O: Operation + Named>(operation: O, inputs: &[&Plan]) -> Result<Self> {
        Self::apply(Configured::new(operation, |operation| operation), inputs.iter().copied().cloned().collect(), None)
    }

    /// The hash of the operations, their options and revisions, and the sources' contents.
    pub fn id(&self) -> Key {
        self.0.id
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    /// The script line that made it.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// The tables it is made from.
    pub fn inputs(&self) -> &[Plan] {
        &self.0.inputs
    }

    /// The first table made by the operation `O` that this one is or comes from, first inputs first.
    pub fn ancestor<O: Named>(&self) -> Option<&Plan> {
        self.nodes().into_iter().find(|plan| plan.is::<O>())
    }

    /// Whether the operation `O` made it.
    pub(crate) fn is<O: Named>(&self) -> bool {
        self.operation().is_some_and(|operation| operation.name == O::NAME)
    }

    /// What made it, unless it is a source.
    pub(crate) fn operation(&self) -> Option<&Configured<dyn Operation>> {
        if let Step::Apply(operation) = self.step() { Some(operation) } else { None }
    }

    pub(super) fn step(&self) -> &Step {
        &self.0.step
    }

    /// Every distinct node, each after its inputs.
    pub(crate) fn nodes(&self) -> Vec<&Plan> {
        fn visit<'a>(plan: &'a Plan, seen: &mut foldhash::HashSet<Key>, nodes: &mut Vec<&'a Plan>) {
            if seen.insert(plan.id()) {
                plan.inputs().iter().for_each(|input| visit(input, seen, nodes));
                nodes.push(plan);
            }
        }
        let mut nodes = Vec::new();
        visit(self, &mut Default::default(), &mut nodes);
        nodes
    }

    /// The plan as a list of nodes, the last of which is this table.
    pub fn to_json(&self) -> Value {
        let nodes = self.nodes();
        let positions: HashMap<Key, usize> = nodes.iter().enumerate().map(|(at, plan)| (plan.id(), at)).collect();
        let saved = nodes.iter().map(|plan| match plan.step() {
            Step::Read(source) => SavedNode::Read { source: source.name.clone(), contents: source.contents },
            Step::Apply(operation) => SavedNode::Apply {
                operation: operation.name.to_owned(),
                revision: operation.revision,
                options: operation.options.clone(),
                inputs: plan.inputs().iter().map(|input| positions[&input.id()]).collect(),
            },
        });
        json!(saved.collect::<Vec<_>>())
    }

    /// The sources that it reads, by name.
    pub fn sources(&self) -> BTreeMap<String, Source> {
        let leaves = self.nodes().into_iter().filter_map(|plan| match plan.step() {
            Step::Read(source) => Some((source.name.clone(), source.clone())),
            Step::Apply(_) => None,
        });
        leaves.collect()
    }

    /// Rebuilds what [`Plan::to_json`] wrote over `sources`, which may hold other data than the original's.
    /// Fails if a source or an operation is missing, or the new data lacks a column.
    pub fn from_json(
        saved: &Value,
        operations: &Registry<dyn Operation>,
        sources: &BTreeMap<String, Source>,
    ) -> Result<Self> {
        let damaged = || Error::input("the saved plan is damaged");
        let mut plans: Vec<Plan> = Vec::new();
        for node in Vec::<SavedNode>::deserialize(saved).map_err(|_| damaged())? {
            plans.push(match node {
                SavedNode::Read { source, .. } => Self::read(
                    sources.get(&source).ok_or_else(|| Error::unknown("source", &source, sources.keys()))?.clone(),
                ),
                SavedNode::Apply { operation, options, inputs, .. } => {
                    let inputs = inputs.iter().map(|&at| plans.get(at).cloned()).collect::<Option<_>>();
                    Self::apply(operations.build(&operation, options)?, inputs.ok_or_else(damaged)?, None)?
                }
            });
        }
        plans.pop().ok_or_else(damaged)
    }
}
