//! Column expressions. None can look forward: they read a row, its symbol's past, or the rest of its day.

mod compute;
mod statistic;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

pub(crate) use compute::Scope;
pub use statistic::Statistic;

use super::column::{self, Day, FROM_NEWS, Type};
use super::{DATE, Value};
use crate::error::{Error, Result};

/// Expressions are walked recursively and written out in full, so their size has to be bounded.
const MAX_NODES: usize = 2_000;
const MAX_DEPTH: usize = 100;

/// A function applied to argument expressions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a column expression such as col(\"close\")")]
pub struct Expr {
    function: Function,
    arguments: Arc<[Expr]>,
}

/// What an [`Expr`] computes. Arithmetic on a missing value, or with no finite result, gives a missing value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the operators mean what they say")]
pub enum Function {
    Column(String),
    Literal(Value),
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Least,
    Greatest,
    Abs,
    Ln,
    Exp,
    Sqrt,
    Sign,
    Compare(Comparison),
    And,
    Or,
    Not,
    IsMissing,
    /// The first argument, or the second where it is missing.
    FillMissing,
    /// The second argument where the first is true, else the third.
    When,
    /// Whether text holds this text.
    Contains(String),
    /// Whether the value is one of these.
    IsIn(Vec<Value>),
    /// The symbol's value this many rows earlier.
    Lag(usize),
    /// A statistic of the symbol's last so many rows.
    Rolling(Statistic, usize),
    /// The symbol's exponential average with this span.
    Ema(usize),
    /// The symbol's last value that was not missing.
    FillForward,
    /// The rank among the day's rows as a share up to 1; ties share their mean rank.
    Rank,
    /// A statistic of the day's rows.
    Daily(Statistic),
    /// A statistic of a group's rows, in `group` only.
    Aggregate(Statistic),
}

/// How [`Function::Compare`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the operators mean what they say")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Expr {
    /// A column.
    pub fn column(name: &str) -> Self {
        Self { function: Function::Column(name.to_owned()), arguments: Arc::new([]) }
    }

    /// A constant.
    pub fn literal(value: impl Into<Value>) -> Self {
        Self { function: Function::Literal(value.into()), arguments: Arc::new([]) }
    }

    /// `function` of `arguments`. Fails if the expression grows past the limits on size.
    pub fn call(function: Function, arguments: impl IntoIterator<Item = Expr>) -> Result<Self> {
        let expr = Self { function, arguments: arguments.into_iter().collect() };
        match expr.size() {
            (nodes, depth) if nodes <= MAX_NODES && depth <= MAX_DEPTH => Ok(expr),
            _ => Err(Error::script(format!("an expression can have at most {MAX_NODES} parts, {MAX_DEPTH} deep"))
                .hint("add its parts as columns first")),
        }
    }

    fn size(&self) -> (usize, usize) {
        let sizes = self.arguments.iter().map(Self::size);
        sizes.fold((1, 1), |(nodes, depth), (more, below)| (nodes + more, depth.max(below + 1)))
    }

    /// The field for what is computed from it, which is made from news if any column that it reads is.
    pub(crate) fn field(&self, name: &str, kind: Type, schema: &Schema) -> Field {
        let is_news =
            |read: &str| schema.field_with_name(read).is_ok_and(|field| field.metadata().contains_key(FROM_NEWS));
        if self.reads(&is_news) { column::mark_as_news(kind.field(name)) } else { kind.field(name) }
    }

    fn reads(&self, test: &impl Fn(&str) -> bool) -> bool {
        matches!(&self.function, Function::Column(name) if test(name)) || self.arguments.iter().any(|a| a.reads(test))
    }

    /// The columns that it reads, as those of an operation's first input; with `include_lagged`, also under a lag.
    pub(crate) fn get_columns(&self, include_lagged: bool) -> Vec<(usize, String)> {
        match &self.function {
            Function::Column(name) => vec![(0, name.clone())],
            Function::Lag(1..) if !include_lagged => Vec::new(),
            _ => self.arguments.iter().flat_map(|argument| argument.get_columns(include_lagged)).collect(),
        }
    }

    /// The statistic and its argument, if this is an aggregate.
    pub fn as_aggregate(&self) -> Option<(Statistic, &Expr)> {
        match (&self.function, &*self.arguments) {
            (Function::Aggregate(statistic), [argument]) => Some((*statistic, argument)),
            _ => None,
        }
    }

    /// The type of its values in a table of `schema`. Fails on a missing column or on types that do not fit.
    pub fn check(&self, schema: &Schema) -> Result<Type> {
        use Function as F;
        use Type::{Flag, Number, Text};
        let types = self.arguments.iter().map(|argument| argument.check(schema)).collect::<Result<Vec<_>>>()?;
        if matches!(self.function, F::Rank | F::Daily(_)) {
            column::require(schema, DATE, Type::Date)
                .map_err(|error| error.within("a statistic per day needs days"))?;
        }
        Ok(match (&self.function, &types[..]) {
            (F::Column(name), []) => column::type_of(schema, name)?,
            (F::Literal(Value::Text(_)), []) => Text,
            (F::Literal(Value::Flag(_)), []) => Flag,
            (F::Literal(_), []) => Number,
            (
                F::Add | F::Subtract | F::Multiply | F::Divide | F::Power | F::Least | F::Greatest,
                [Number | Flag, Number | Flag],
            )
            | (F::Abs | F::Ln | F::Exp | F::Sqrt | F::Sign, [Number])
            | (F::Rolling(_, 1..) | F::Ema(1..) | F::Rank | F::Daily(_), [Number | Flag]) => Number,
            (F::Rolling(_, 0) | F::Ema(0), _) => return Err(Error::script("a window needs at least one row")),
            (F::And | F::Or, [Flag, Flag]) | (F::Not, [Flag]) | (F::IsMissing, [_]) | (F::Contains(_), [Text]) => Flag,
            (F::Compare(_), [left, right]) if left == right => Flag,
            (F::Compare(_), [Type::Date, Text]) => self.arguments[1].as_day().map(|_| Flag)?,
            (F::Compare(_), [Text, Type::Date]) => self.arguments[0].as_day().map(|_| Flag)?,
            (F::IsIn(values), [Text]) if values.iter().all(|value| matches!(value, Value::Text(_))) => Flag,
            (F::IsIn(values), [Number]) if values.iter().all(|value| value.number().is_some()) => Flag,
            (F::FillMissing, [first, second]) | (F::When, [Flag, first, second]) if first == second => *first,
            (F::Lag(_) | F::FillForward, [any]) => *any,
            (F::Aggregate(statistic), _) => {
                let name = statistic.name();
                return Err(Error::script(format!("the {name} of a whole column would look ahead")).hint(format!(
                    "use rolling_{name}(rows) for the past or daily_{name}() for the day; {name}() belongs directly in `group`"
                )));
            }
            (function, types) => {
                let types: Vec<&str> = types.iter().map(|found| found.plural()).collect();
                return Err(Error::script(format!("cannot apply `{}` to {}", function.name(), types.join(" and "))));
            }
        })
    }

    /// The date that a text constant spells.
    fn as_day(&self) -> Result<Day> {
        match &self.function {
            Function::Literal(Value::Text(text)) => Day::parse(text),
            _ => Err(Error::script("cannot compare dates with a column of text")),
        }
    }
}

impl Function {
    fn name(&self) -> String {
        match serde_json::json!(self) {
            serde_json::Value::Object(variant) => variant.keys().cloned().collect(),
            name => name.as_str().unwrap_or_default().to_owned(),
        }
    }
}
