//! Text as vectors.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::models::hub::Pretrained;
use crate::models::scoring::embed_cached;
use crate::registry::Named;
use crate::table::{Context, Operation, column};
use crate::text::{TEXT, require_text};

const EMBEDDING: &str = "embedding";

/// Adds `embedding`, a list of numbers: the mean of a pretrained encoder's last layer over the row's text.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embed {
    /// The encoder; it needs no classifier.
    pub model: Pretrained,
}

impl Named for Embed {
    const NAME: &'static str = "embed";
    const REVISION: u32 = crate::models::encoder::REVISION;
    const DOC: &'static str = r#"
        # Text
        (model)
        Adds `embedding`, the mean of an encoder's last layer as a list of numbers, for writing to Parquet.
        > news.head(5).embed(pretrained(param("model")))"#;
}

fn item() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Float32, true))
}

impl Operation for Embed {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        Ok(column::with_fields(inputs[0], [Field::new(EMBEDDING, DataType::List(item()), true)]))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let texts: Vec<&str> = column::texts(&inputs[0], TEXT)?.iter().map(Option::unwrap_or_default).collect();
        let progress = context.progress(format!("Embedding headlines with {}", self.model.name()));
        let values = embed_cached(&self.model, &texts, context.store(), context.jobs(), &progress)?;
        if i32::try_from(values.len()).is_err() {
            return Err(Error::script("one table can hold 2 billion numbers of embeddings").hint("embed it in parts"));
        }
        let lengths =
            OffsetBuffer::from_repeated_length(values.len().checked_div(texts.len()).unwrap_or(0), texts.len());
        let lists = ListArray::try_new(item(), lengths, Arc::new(Float32Array::from(values)), None)?;
        Ok(column::with_arrays(&inputs[0], [(EMBEDDING, Arc::new(lists) as ArrayRef)]))
    }
}
