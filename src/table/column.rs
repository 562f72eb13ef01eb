//! The column types of a table, and checked passage between them and plain slices.
//!
//! In slices a missing number is NaN, a date is days since 1970 and an instant is microseconds in UTC.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, Float64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
    UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Date32Type, Field, Float64Type, Schema, TimeUnit, TimestampMicrosecondType};
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::KNOWN_AT;
use crate::error::{Error, Result, suggest};

/// What a null [`KNOWN_AT`] becomes in a slice, so that the later of two times is their maximum.
pub const ALWAYS: i64 = i64::MIN;
/// Microseconds in a day.
pub const DAY: i64 = 86_400_000_000;
/// Field metadata that marks a column as made from news, where 0 means that there was none.
pub const FROM_NEWS: &str = "ablate.from_news";

/// The types that scripts compute with. Columns of other Arrow types are carried along untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// 64-bit floats; integer columns are read as these.
    Number,
    /// UTF-8 text.
    Text,
    /// True or false.
    Flag,
    /// A local calendar date.
    Date,
    /// An instant.
    Instant,
}

impl Type {
    /// The type of a column, if scripts can compute with it.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let exact = [Self::Text, Self::Flag, Self::Date, Self::Instant].into_iter().find(|t| t.arrow() == *data_type);
        exact.or(data_type.is_numeric().then_some(Self::Number))
    }

    /// The Arrow type that holds it.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Number => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Flag => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        }
    }

    /// A nullable field of this type.
    pub fn field(self, name: &str) -> Field {
        Field::new(name, self.arrow(), true)
    }

    /// Its name in messages.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Text => "text",
            Self::Flag => "true or false",
            Self::Date => "dates",
            Self::Instant => "times",
        }
    }
}

/// The position of a column. Fails with the nearest name if there is none.
pub fn position(schema: &Schema, name: &str) -> Result<usize> {
    schema.index_of(name).map_err(|_| {
        let names = schema.fields().iter().map(|field| field.name());
        Error::script(format!("no column `{name}`")).hint(suggest(name, names, "the table has"))
    })
}

/// The type of a column. Fails if it is missing or of a type that scripts cannot compute with.
pub fn type_of(schema: &Schema, name: &str) -> Result<Type> {
    let data_type = schema.field(position(schema, name)?).data_type();
    Type::of(data_type).ok_or_else(|| Error::script(format!("cannot compute with column `{name}` of type {data_type}")))
}

/// Fails unless the column exists and has the type `wanted`.
pub fn require(schema: &Schema, name: &str, wanted: Type) -> Result<()> {
    match type_of(schema, name)? {
        found if found == wanted => Ok(()),
        found => Err(Error::script(format!("column `{name}` holds {}, not {}", found.plural(), wanted.plural()))),
    }
}

/// Whether the column exists.
pub fn has(schema: &Schema, name: &str) -> bool {
    schema.index_of(name).is_ok()
}

/// `schema` with `fields` added, each in place of any column of its name.
pub fn with_fields(schema: &Schema, fields: impl IntoIterator<Item = Field>) -> Schema {
    let mut all = schema.fields().to_vec();
    for field in fields {
        match all.iter().position(|existing| existing.name() == field.name()) {
            Some(position) => all[position] = Arc::new(field),
            None => all.push(Arc::new(field)),
        }
    }
    Schema::new(all)
}

/// The columns of `table` with `arrays` added, in the order of [`with_fields`].
pub fn with_arrays<'a>(table: &RecordBatch, arrays: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Vec<ArrayRef> {
    let mut all = table.columns().to_vec();
    for (name, array) in arrays {
        match table.schema_ref().index_of(name) {
            Ok(position) => all[position] = array,
            Err(_) => all.push(array),
        }
    }
    all
}

/// A column of any type. Fails if it is missing.
pub fn array<'a>(table: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    Ok(table.column(position(table.schema_ref(), name)?))
}

fn typed<'a>(table: &'a RecordBatch, name: &str, wanted: Type) -> Result<&'a ArrayRef> {
    require(table.schema_ref(), name, wanted)?;
    array(table, name)
}

/// A text column. Fails if it is missing or of another type, as do its siblings.
pub fn texts<'a>(table: &'a RecordBatch, name: &str) -> Result<&'a StringArray> {
    Ok(typed(table, name, Type::Text)?.as_string())
}

/// A date column.
pub fn dates<'a>(table: &'a RecordBatch, name: &str) -> Result<&'a Date32Array> {
    Ok(typed(table, name, Type::Date)?.as_primitive::<Date32Type>())
}

/// A column of instants, with [`ALWAYS`] for null.
pub fn instants(table: &RecordBatch, name: &str) -> Result<Vec<i64>> {
    let column = typed(table, name, Type::Instant)?.as_primitive::<TimestampMicrosecondType>();
    Ok(column.iter().map(|instant| instant.unwrap_or(ALWAYS)).collect())
}

/// When each row became known.
pub fn known_at(table: &RecordBatch) -> Result<Vec<i64>> {
    instants(table, KNOWN_AT)
}

/// A column of numbers, or of flags as 1 and 0.
pub fn numbers(table: &RecordBatch, name: &str) -> Result<Vec<f64>> {
    if type_of(table.schema_ref(), name)? != Type::Flag {
        require(table.schema_ref(), name, Type::Number)?;
    }
    to_numbers(array(table, name)?)
}

/// An array as floats, with NaN for null and for infinity. Fails if Arrow has no such cast.
pub fn to_numbers(array: &dyn Array) -> Result<Vec<f64>> {
    let floats = cast(array, &DataType::Float64)?;
    let floats = floats.as_primitive::<Float64Type>().iter();
    Ok(floats.map(|value| value.filter(|value| value.is_finite()).unwrap_or(f64::NAN)).collect())
}

/// A number column in which NaN and infinity are null.
pub fn from_numbers(values: Vec<f64>) -> ArrayRef {
    let present: NullBuffer = values.iter().map(|value| value.is_finite()).collect();
    Arc::new(Float64Array::new(values.into(), Some(present).filter(|present| present.null_count() > 0)))
}

/// A column of instants in which [`ALWAYS`] is null.
pub fn from_instants(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    let values = values.into_iter().map(|instant| (instant != ALWAYS).then_some(instant));
    Arc::new(TimestampMicrosecondArray::from_iter(values).with_timezone("UTC"))
}

/// A date column.
pub fn from_dates(values: impl IntoIterator<Item = i32>) -> ArrayRef {
    Arc::new(Date32Array::from_iter_values(values))
}

/// A text column.
pub fn from_texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

/// The given rows of every column. A run of consecutive rows shares the table's memory.
pub fn take_rows(table: &RecordBatch, rows: &[u32]) -> Result<RecordBatch> {
    if rows.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
        return Ok(table.slice(rows.first().map_or(0, |&first| first as usize), rows.len()));
    }
    let rows = UInt32Array::from(rows.to_vec());
    let columns = table.columns().iter().map(|column| take(column, &rows, None)).collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new(table.schema(), columns)?)
}

/// A date in an option or a message, written `2024-01-31`. Holds days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(pub i32);

const EPOCH: Date = Date::constant(1970, 1, 1);

impl Day {
    /// Reads `2024-01-31`. Fails on any other spelling, since the order of day and month would be a guess.
    pub fn parse(text: &str) -> Result<Self> {
        let date = text.parse::<Date>().ok().filter(|_| text.len() == 10);
        date.map(Self::from).ok_or_else(|| Error::script(format!("`{text}` is not a date of the form 2024-01-31")))
    }

    /// The calendar date, or the nearest one that exists.
    pub fn civil(self) -> Date {
        EPOCH.saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(self.0)))
    }
}

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self((date.duration_since(EPOCH).as_hours() / 24) as i32)
    }
}

impl std::fmt::Display for Day {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.civil().fmt(f)
    }
}

impl Serialize for Day {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Day {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// An instant as `2024-01-31T21:00:00Z`.
pub fn show_instant(instant: i64) -> String {
    jiff::Timestamp::from_microsecond(instant).map_or_else(|_| instant.to_string(), |time| time.to_string())
}

/// Reads an option that is one item or an array of them.
pub fn one_or_many<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Array(items) => items,
        item => vec![item],
    };
    items.into_iter().map(|item| serde_json::from_value(item).map_err(de::Error::custom)).collect()
}

/// `field` with the [`FROM_NEWS`] mark.
pub fn mark_as_news(field: Field) -> Field {
    field.with_metadata(std::collections::HashMap::from([(FROM_NEWS.to_owned(), String::new())]))
}

/// The memory that a table's own rows take.
pub(crate) fn bytes(table: &RecordBatch) -> usize {
    table.columns().iter().filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum()
}
