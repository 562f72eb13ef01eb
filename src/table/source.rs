//! The leaves of plans: named tables, identified by their contents.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::parts::ParquetTable;
use super::{DATE, Note, files};
use crate::error::Result;
use crate::store::Key;

/// A table from outside. Its schema and hash are known at once; its rows are read on demand.
#[derive(Clone)]
pub struct Source {
    /// Its role, such as `prices`. Where it lies is no part of its identity.
    pub name: String,
    /// The hash of its contents.
    pub contents: Key,
    /// Its columns.
    pub schema: SchemaRef,
    /// What readers of any result made from it should know.
    pub notes: Vec<Note>,
    /// Gives its rows.
    pub load: Arc<dyn Fn() -> Result<RecordBatch> + Send + Sync>,
}

impl Source {
    /// A Parquet file, or a folder of parts. It is read once, so the hash and the rows agree even if it changes during
    /// a run. Fails if it cannot be read or is not Parquet.
    pub fn parquet(name: &str, path: &Path) -> Result<Self> {
        let file = ParquetTable::open(path, if name == "news" { "published" } else { DATE })?;
        let (contents, schema) = (file.contents(), file.schema());
        Ok(Self { name: name.to_owned(), contents, schema, notes: Vec::new(), load: Arc::new(move || file.rows()) })
    }

    /// A table in memory. Fails if two columns share a name.
    pub fn table(name: &str, table: &RecordBatch) -> Result<Self> {
        let table = files::in_plain_types(table)?;
        let (contents, schema) = (Key::of(&files::to_ipc(&table)?), table.schema());
        Ok(Self {
            name: name.to_owned(),
            contents,
            schema,
            notes: Vec::new(),
            load: Arc::new(move || Ok(table.clone())),
        })
    }
}
