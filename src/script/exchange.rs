//! Rhai's values as [`Data`], and back.

use rhai::{Array, Dynamic, Engine, Map};

use super::call::{MAX_NESTING, to_dynamic, type_name};
use crate::embed::Data;
use crate::error::{Error, Result};
use crate::table::{Evaluator, Plan};

/// `value`, with the rows of its tables computed. Fails as those do, or on a type that [`Data`] lacks.
pub(super) fn to_data(value: &Dynamic, engine: &Engine, evaluator: &Evaluator) -> Result<Data> {
    fn convert(value: &Dynamic, depth: usize, engine: &Engine, evaluator: &Evaluator) -> Result<Data> {
        if depth > MAX_NESTING {
            return Err(Error::script("a value for the host is nested too deeply"));
        }
        let (value, inner) = (value.flatten_clone(), |item| convert(item, depth + 1, engine, evaluator));
        if let Some(items) = value.read_lock::<Array>() {
            return items.iter().map(inner).collect::<Result<_>>().map(Data::List);
        }
        if let Some(map) = value.read_lock::<Map>() {
            let entries = map.iter().map(|(key, item)| Ok((key.to_string(), inner(item)?)));
            return entries.collect::<Result<_>>().map(Data::Map);
        }
        if let Some(table) = value.read_lock::<Plan>() {
            return Ok(evaluator.evaluate(&table)?.table.into());
        }
        let numbers = value.as_int().map(Data::from).or_else(|_| value.as_float().map(Data::from));
        let others = || value.as_bool().map(Data::from).or_else(|_| value.as_unit().map(Data::from));
        numbers.or_else(|_| others()).or_else(|_| value.clone().into_string().map(Data::from)).map_err(|_| {
            Error::script(format!("the host cannot take this {}", type_name(engine, &value)))
                .hint("it takes tables, such as a finished study's .results, numbers, text, flags, arrays and maps")
        })
    }
    convert(value, 0, engine, evaluator)
}

/// Fails on a table, which needs a place in a plan.
pub(super) fn from_data(data: &Data) -> Result<Dynamic> {
    Ok(match data {
        Data::Missing => Dynamic::UNIT,
        Data::Flag(flag) => (*flag).into(),
        Data::Integer(whole) => (*whole).into(),
        Data::Number(number) => to_dynamic((*number).into()),
        Data::Text(text) => text.into(),
        Data::List(items) => items.iter().map(from_data).collect::<Result<Array>>()?.into(),
        Data::Map(map) => {
            map.iter().map(|(key, item)| Ok((key.into(), from_data(item)?))).collect::<Result<Map>>()?.into()
        }
        Data::Table(_) => return Err(Error::script("a function gives one table, or values with no table among them")),
    })
}
