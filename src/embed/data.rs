//! The values that pass between a script and the program that runs it.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A script's value, in Rust. `From` and `TryFrom` convert the types that it holds, and vectors and options of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Data {
    /// `()`.
    Missing,
    /// True or false.
    Flag(bool),
    /// A whole number.
    Integer(i64),
    /// A number. One that is not finite reaches a script as `()`.
    Number(f64),
    /// Text.
    Text(String),
    /// An array.
    List(Vec<Data>),
    /// A map.
    Map(BTreeMap<String, Data>),
    /// A table's rows. Serde refuses it.
    #[serde(skip)]
    Table(RecordBatch),
}

impl Data {
    /// The entry `name` of a map, as a `T`. Fails if this is no map, or the entry is absent or of another type.
    pub fn get<T: TryFrom<Self, Error: Into<Error>>>(&self, name: &str) -> Result<T> {
        let Self::Map(map) = self else { return Err(self.is_not("a map")) };
        let entry = map.get(name).ok_or_else(|| Error::unknown("entry", name, map.keys()))?;
        T::try_from(entry.clone()).map_err(|error| error.into().within(format_args!("entry `{name}`")))
    }

    /// Whether there is a table inside this array or map.
    pub(crate) fn nests_table(&self) -> bool {
        let is_or_nests = |item: &Self| matches!(item, Self::Table(_)) || item.nests_table();
        match self {
            Self::List(items) => items.iter().any(is_or_nests),
            Self::Map(map) => map.values().any(is_or_nests),
            _ => false,
        }
    }

    fn is_not(&self, wanted: &str) -> Error {
        let found = match self {
            Self::Missing => "nothing",
            Self::Flag(_) => "true or false",
            Self::Integer(_) => "a whole number",
            Self::Number(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "an array",
            Self::Map(_) => "a map",
            Self::Table(_) => "a table",
        };
        Error::script(format!("expected {wanted}, and got {found}"))
    }
}

/// Converts a type to and from its variant. Further arms say what else will do for it.
macro_rules! convert {
    ($($variant:ident($type:ty), $wanted:literal $(, $other:pat => $value:expr)?;)*) => {$(
        impl From<$type> for Data {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Data> for $type {
            type Error = Error;

            fn try_from(data: Data) -> Result<Self> {
                match data {
                    Data::$variant(value) => Ok(value),
                    $($other => Ok($value),)?
                    other => Err(other.is_not($wanted)),
                }
            }
        }

        impl TryFrom<Data> for Option<$type> {
            type Error = Error;

            fn try_from(data: Data) -> Result<Self> {
                if matches!(data, Data::Missing) { Ok(None) } else { <$type>::try_from(data).map(Some) }
            }
        }
    )*};
}

convert! {
    Flag(bool), "true or false";
    Integer(i64), "a whole number";
    Number(f64), "a number", Data::Integer(whole) => whole as f64;
    Text(String), "text";
    Map(BTreeMap<String, Data>), "a map";
    Table(RecordBatch), "a table";
}

impl From<()> for Data {
    fn from((): ()) -> Self {
        Self::Missing
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Self>> From<Option<T>> for Data {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Data {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: TryFrom<Data, Error: Into<Error>>> TryFrom<Data> for Vec<T> {
    type Error = Error;

    fn try_from(data: Data) -> Result<Self> {
        let Data::List(items) = data else { return Err(data.is_not("an array")) };
        let item = |(at, item)| T::try_from(item).map_err(|error| error.into().within(format_args!("item {at}")));
        items.into_iter().enumerate().map(item).collect()
    }
}
