//! JSON Lines, and JSON that holds a list of records.

use foldhash::HashMap;
use serde_json::{Deserializer, Map, Value};

use super::sheet::{Sheet, SheetBuilder};
use crate::error::{Error, Result};

/// Tells JSON from a table whose first cell starts with a bracket.
pub(super) fn looks_like(text: &str) -> bool {
    text.trim_start().starts_with('{') || text.trim_start()[1..].trim_start().starts_with(['{', '[', ']'])
}

#[derive(Default)]
struct Records {
    sheet: SheetBuilder,
    columns: HashMap<String, usize>,
}

pub(super) fn read(text: &str) -> Result<Sheet> {
    let (mut records, mut values) = (Records::default(), Deserializer::from_str(text).into_iter::<Value>());
    let (mut end, mut line, mut items) = (0, 1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|cause| Error::input(format!("it is not valid JSON: {cause}")))?;
        let is_alone = end == 0 && text[values.byte_offset()..].trim().is_empty();
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[end..values.byte_offset()]).count();
        end = values.byte_offset();
        match value.as_array().or_else(|| wrapped_list(&value).filter(|_| is_alone)) {
            Some(list) => list.iter().try_for_each(|item| {
                items += 1;
                records.add(item, items).map_err(|error| error.within(format_args!("item {items}")))
            })?,
            None => records.add(&value, line).map_err(|error| error.within(format_args!("line {line}")))?,
        }
    }
    let mut sheet = records.sheet.finish("JSON".to_owned(), if items > 0 { "item" } else { "line" })?;
    records.columns.into_iter().for_each(|(name, position)| sheet.columns[position].name = name);
    Ok(Sheet { is_named: true, ..sheet })
}

/// The records in a service's answer, such as `{"status": "ok", "articles": [...]}`.
fn wrapped_list(answer: &Value) -> Option<&Vec<Value>> {
    const KEYS: [&str; 9] = ["data", "results", "articles", "items", "feed", "news", "historical", "values", "records"];
    KEYS.iter().find_map(|key| answer[key].as_array().filter(|list| list.iter().all(Value::is_object)))
}

impl Records {
    fn add(&mut self, record: &Value, line: usize) -> Result<()> {
        let fields = record.as_object().ok_or_else(|| Error::input("expected an object with a key for each column"))?;
        self.sheet.start_row(line)?;
        self.add_fields("", fields)
    }

    /// The keys of a nested object follow its own, as in `source_name`.
    fn add_fields(&mut self, prefix: &str, fields: &Map<String, Value>) -> Result<()> {
        for (key, value) in fields {
            let name = format!("{prefix}{key}");
            if let Value::Object(fields) = value {
                self.add_fields(&format!("{name}_"), fields)?;
                continue;
            }
            let next = self.columns.len();
            let column = *self.columns.entry(name).or_insert(next);
            match value {
                Value::Null => self.sheet.set(column, "", false),
                Value::String(text) => self.sheet.set(column, text, false),
                Value::Array(items) if items.iter().all(Value::is_string) => {
                    self.sheet.set(column, items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "), false)
                }
                other => self.sheet.set(column, other.to_string(), other.is_number()),
            }?;
        }
        Ok(())
    }
}
