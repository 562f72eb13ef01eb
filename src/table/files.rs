//! Tables as bytes: Parquet and CSV for users, Arrow IPC for the store.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::ipc::{reader::StreamReader, writer::StreamWriter};
use foldhash::HashMap;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Grid, Value};
use crate::error::{Error, Result};

/// A column's name as tables hold it: in lower case, with `_` for spaces.
pub(crate) fn plain_name(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "_")
}

/// One Arrow type for each kind of value, whichever program wrote the file.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => DataType::Utf8,
        DataType::Date64 => DataType::Date32,
        other if other.is_integer() => DataType::Int64,
        other if other.is_numeric() => DataType::Float64,
        other => other.clone(),
    }
}

pub(crate) fn plain_schema(schema: &Schema) -> Result<SchemaRef> {
    let mut fields: Vec<Field> = Vec::new();
    for field in schema.fields() {
        let name = plain_name(field.name());
        if fields.iter().any(|earlier| *earlier.name() == name) {
            return Err(Error::input(format!("two columns are called `{name}`")));
        }
        fields.push(Field::new(name, plain_type(field.data_type()), true));
    }
    Ok(Arc::new(Schema::new(fields)))
}

pub(super) fn in_plain_types(table: &RecordBatch) -> Result<RecordBatch> {
    let schema = plain_schema(table.schema_ref())?;
    let columns = table.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
}

/// Each name once, in order of appearance, with a type that holds the values of all its columns.
pub(super) fn common_schema<'a>(columns: impl IntoIterator<Item = (&'a str, DataType)>) -> SchemaRef {
    let (mut fields, mut positions) = (Vec::<(&str, DataType)>::new(), HashMap::default());
    for (name, found) in columns {
        let position = *positions.entry(name).or_insert(fields.len());
        if position == fields.len() {
            fields.push((name, DataType::Null));
        }
        fields[position].1 = match (fields[position].1.clone(), found) {
            (only, DataType::Null) | (DataType::Null, only) => only,
            (first, second) if first == second => first,
            (first, second) if first.is_numeric() && second.is_numeric() => DataType::Float64,
            (DataType::Timestamp(_, first), DataType::Timestamp(_, second)) if first == second => {
                DataType::Timestamp(TimeUnit::Microsecond, first)
            }
            _ => DataType::Utf8,
        };
    }
    let field = |(name, data_type)| Field::new(name, plain_type(&data_type), true);
    Arc::new(Schema::new(fields.into_iter().map(field).collect::<Vec<_>>()))
}

/// The rows of all `tables` under `schema`, by column name. A column that a table lacks is missing in its rows.
pub(super) fn stack_as(schema: SchemaRef, tables: &[RecordBatch]) -> Result<RecordBatch> {
    let stacked = |field: &Arc<Field>| -> Result<ArrayRef> {
        let part = |table: &RecordBatch| match table.column_by_name(field.name()) {
            Some(array) if array.logical_null_count() < array.len() => cast(array, field.data_type()),
            _ => Ok(new_null_array(field.data_type(), table.num_rows())),
        };
        let whole = tables.iter().map(part).collect::<Result<Vec<_>, _>>().and_then(|parts| match &parts[..] {
            [] => Ok(new_null_array(field.data_type(), 0)),
            _ => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()),
        });
        whole.map_err(|cause| Error::input(format!("cannot join the parts of column `{}`: {cause}", field.name())))
    };
    let columns = schema.fields().iter().map(stacked).collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(tables.iter().map(RecordBatch::num_rows).sum()));
    Ok(RecordBatch::try_new_with_options(schema, columns, &rows)?)
}

/// The rows of all `tables`, with every column that any of them has.
pub(crate) fn stack(tables: &[RecordBatch]) -> Result<RecordBatch> {
    let columns = || tables.iter().flat_map(|table| table.schema_ref().fields().iter().zip(table.columns()));
    // A column with no values has no say in the type, unless that is so in every table.
    let is_filled = |array: &ArrayRef| array.null_count() < array.len();
    let filled: foldhash::HashSet<&String> =
        columns().filter(|(_, array)| is_filled(array)).map(|(field, _)| field.name()).collect();
    let types = columns().map(|(field, array)| {
        let has_say = is_filled(array) || !filled.contains(field.name());
        (field.name().as_str(), if has_say { field.data_type().clone() } else { DataType::Null })
    });
    stack_as(common_schema(types), tables)
}

/// A table as a Parquet file. Fails on a column type that Parquet lacks.
pub fn to_parquet(table: &RecordBatch) -> Result<Vec<u8>> {
    write_parquet(table, Vec::new()).map_err(|cause| Error::script(format!("cannot make a Parquet file: {cause}")))
}

pub(crate) fn write_parquet<W: Write + Send>(table: &RecordBatch, sink: W) -> parquet::errors::Result<W> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    // Measurements and times seldom repeat, and finding that out takes longer than writing them.
    let is_varied = |field: &&Arc<Field>| matches!(field.data_type(), DataType::Float64 | DataType::Timestamp(..));
    for field in table.schema_ref().fields().iter().filter(is_varied) {
        properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
    }
    let mut writer = ArrowWriter::try_new(sink, table.schema(), Some(properties.build()))?;
    writer.write(table)?;
    writer.into_inner()
}

/// A grid as a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn to_csv(grid: &Grid) -> Result<Vec<u8>> {
    fn inert(text: &str) -> String {
        let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
        if is_formula { format!("'{text}") } else { text.to_owned() }
    }
    let write = || -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(grid.header.iter().map(|name| inert(name)))?;
        for row in &grid.rows {
            writer.write_record(row.iter().map(|cell| match cell {
                Value::Text(text) => inert(text),
                other => other.to_string(),
            }))?;
        }
        Ok(writer.into_inner()?)
    };
    write().map_err(|cause| Error::script(format!("cannot make a CSV file: {cause}")))
}

pub(crate) fn to_ipc(table: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), table.schema_ref())?;
    writer.write(table)?;
    Ok(writer.into_inner()?)
}

pub(crate) fn from_ipc(bytes: &[u8]) -> Option<RecordBatch> {
    StreamReader::try_new(bytes, None).ok()?.next()?.ok()
}
