//! Lazy tables: plans of operations over Arrow batches, column expressions and table files.
//!
//! Every table has a [`KNOWN_AT`] column: the instant by which everything that went into the row was known.
//! Operations only ever raise it, which is what lets samples refuse a row from the future.

pub mod column;
mod evaluate;
pub mod expr;
pub mod files;
mod memory;
mod note;
pub mod ops;
pub(crate) mod parts;
mod plan;
pub mod rolling;
pub mod series;
mod source;

pub(crate) use evaluate::lock;
pub use evaluate::{Computed, Context, Evaluator};
pub use note::{Grid, Note, Value};
pub(crate) use plan::SavedNode;
pub use plan::{Operation, Plan};
pub use source::Source;

/// The column that says when a row became known. Null means always.
pub const KNOWN_AT: &str = "known_at";
/// The column that names the stock.
pub const SYMBOL: &str = "symbol";
/// The column that holds the trading day.
pub const DATE: &str = "date";
/// The column that says whether a stock was in the universe; only datasets with members have it.
pub const MEMBER: &str = "member";
