//! Reads Parquet as pandas, polars, DuckDB and Spark write it: one file, or a folder of parts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::column;
use super::files::{common_schema, plain_name, plain_schema, plain_type, stack_as};
use crate::error::{Error, Result};
use crate::store::Key;

/// What pandas calls an index that has no name.
pub(crate) const UNNAMED_INDEX: &str = "__index_level_0__";
/// Deeper than any partitioning, so this is a link that leads back.
const DEEPEST: usize = 24;

/// The files in and below `folder` in order of name, without hidden ones and the markers that programs leave.
pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
        if depth > DEEPEST {
            return Err(Error::unreadable(folder, format!("it lies more than {DEEPEST} folders deep")));
        }
        let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|cause| Error::unreadable(folder, cause))?;
        entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_', '~']));
        entries.sort_by_cached_key(std::fs::DirEntry::file_name);
        for path in entries.iter().map(std::fs::DirEntry::path) {
            if path.is_dir() { walk(&path, depth + 1, files)? } else { files.push(path) }
        }
        Ok(())
    }
    let mut files = Vec::new();
    walk(folder, 0, &mut files).map(|()| files)
}

/// The columns that the folders of `path` stand for, as `symbol=0700/` does. They are text, so leading zeros stay.
pub(crate) fn partitions(path: &Path) -> Vec<(String, Option<String>)> {
    let folders = path.parent().into_iter().flat_map(Path::iter).filter_map(|name| name.to_str()?.split_once('='));
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let is_present = |value: &str| !["__HIVE_DEFAULT_PARTITION__", "NULL"].contains(&value);
    folders.map(|(name, value)| (decoded(name), is_present(value).then(|| decoded(value)))).collect()
}

/// A Parquet file in memory whose footer has been read.
pub(crate) struct ParquetFile {
    path: PathBuf,
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn new(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let bytes = Bytes::from(bytes);
        let metadata = decode(path, || Ok(ArrowReaderMetadata::load(&bytes, Default::default())?))?;
        Ok(Self { path: path.to_owned(), bytes, metadata })
    }

    /// Its rows, and its bytes once unpacked, as the footer states them.
    pub fn size(&self) -> (u64, u64) {
        let sum = |sum: u64, part: i64| sum.saturating_add(part.unsigned_abs());
        let groups = self.metadata.metadata().row_groups().iter();
        groups.fold((0, 0), |(rows, bytes), group| (sum(rows, group.num_rows()), sum(bytes, group.total_byte_size())))
    }

    pub fn width(&self) -> u64 {
        self.metadata.schema().fields().len() as u64
    }

    /// Its columns in plain types, under the names that the file gives them.
    pub fn columns(&self) -> Result<Vec<(String, ArrayRef)>> {
        let fields = self.metadata.schema().fields().iter();
        let schema = common_schema(fields.map(|field| (field.name().as_str(), plain_type(field.data_type()))));
        let table = stack_as(schema.clone(), &self.batches()?).map_err(|error| error.within(self.path.display()))?;
        Ok(schema.fields().iter().map(|field| field.name().clone()).zip(table.columns().iter().cloned()).collect())
    }

    fn batches(&self) -> Result<Vec<RecordBatch>> {
        decode(&self.path, || {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone());
            Ok(builder.with_batch_size(1 << 20).build()?.collect::<Result<_, _>>()?)
        })
    }
}

/// Runs a decoder, which may also panic on a corrupt page.
fn decode<T>(path: &Path, run: impl FnOnce() -> Result<T, Box<dyn std::error::Error>>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("its data is corrupt".into())).map_err(|cause| {
        Error::unreadable(path, cause).hint("the file is cut short, damaged or not Parquet; copy or export it again")
    })
}

struct Part {
    file: ParquetFile,
    /// The plain name of each of its columns.
    names: Vec<String>,
    /// The columns that only its folders give.
    partitions: Vec<(String, Option<String>)>,
}

/// A table of one or more Parquet files, with plain names and types.
pub(crate) struct ParquetTable {
    parts: Vec<Part>,
    schema: SchemaRef,
}

impl ParquetTable {
    /// A pandas index of dates or times that has no name becomes the column `index`, unless there is one.
    pub fn open(path: &Path, index: &str) -> Result<Self> {
        let mut paths = vec![path.to_owned()];
        if path.is_dir() {
            paths = files_in(path)?;
            paths.retain(|part| part.extension().is_none_or(|end| end == "parquet" || end == "pq" || end == "parq"));
            if paths.is_empty() {
                return Err(Error::unreadable(path, "it is a folder with no Parquet files"));
            }
        }
        let open = |part: &PathBuf| {
            let file = ParquetFile::new(part, std::fs::read(part).map_err(|cause| Error::unreadable(part, cause))?)?;
            let schema = plain_schema(file.metadata.schema()).map_err(|error| error.within(part.display()))?;
            let names = schema.fields().iter().map(|field| {
                let is_index = field.name() == UNNAMED_INDEX && field.data_type().is_temporal();
                if is_index && !column::has(&schema, index) { index.to_owned() } else { field.name().clone() }
            });
            let names: Vec<String> = names.collect();
            let partitions = partitions(part.strip_prefix(path).unwrap_or(part)).into_iter();
            let partitions = partitions.map(|(name, value)| (plain_name(&name), value));
            Ok(Part { partitions: partitions.filter(|(name, _)| !names.contains(name)).collect(), file, names })
        };
        let parts = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
        let schema = common_schema(parts.iter().flat_map(|part| {
            let types = part.file.metadata.schema().fields().iter().map(|field| match field.data_type() {
                DataType::Null => DataType::Null,
                other => plain_type(other),
            });
            let partitions = part.partitions.iter().map(|(name, _)| (name.as_str(), DataType::Utf8));
            part.names.iter().map(String::as_str).zip(types).chain(partitions)
        }));
        Ok(Self { parts, schema })
    }

    pub fn contents(&self) -> Key {
        match &self.parts[..] {
            [only] if only.partitions.is_empty() => Key::of(&only.file.bytes),
            parts => Key::of_json(
                &parts.iter().map(|part| (Key::of(&part.file.bytes), &part.partitions)).collect::<Vec<_>>(),
            ),
        }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn rows(&self) -> Result<RecordBatch> {
        let mut tables = Vec::new();
        for part in &self.parts {
            for batch in part.file.batches()? {
                let partitions =
                    part.partitions.iter().map(|(name, value)| (name, repeated(value.as_deref(), batch.num_rows())));
                let columns = part.names.iter().zip(batch.columns().iter().cloned());
                tables.push(RecordBatch::try_from_iter(columns.chain(partitions))?);
            }
        }
        stack_as(self.schema(), &tables)
    }
}

/// A text column with the same value in each row.
pub(crate) fn repeated(value: Option<&str>, rows: usize) -> ArrayRef {
    match value {
        Some(value) => column::from_texts(std::iter::repeat_n(value, rows)),
        None => new_null_array(&DataType::Utf8, rows),
    }
}
