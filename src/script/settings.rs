//! The values of `--set`, and which of them the script has claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::error::{Error, Result, suggest};
use crate::table::{Value, lock};

pub(crate) struct Settings {
    values: BTreeMap<String, String>,
    /// Every name that the script has asked for.
    asked: Mutex<BTreeSet<String>>,
}

impl Settings {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        Self { values, asked: Mutex::default() }
    }

    pub fn given(&self) -> Vec<(String, String)> {
        self.values.clone().into_iter().collect()
    }

    /// The name under which the user gave exactly this text, alone or in a list.
    pub(super) fn name_of(&self, text: &str) -> Option<&str> {
        let holds = |value: &str| value == text || value.split(',').any(|item| item.trim() == text);
        self.values.iter().find(|(_, value)| holds(value)).map(|(name, _)| name.as_str())
    }

    /// The value given for `name`, read as the type of `like`.
    pub(super) fn value(&self, name: &str, like: &Value) -> Result<Option<Value>> {
        self.text(name).map(|text| parse(name, text, like)).transpose()
    }

    /// The comma-separated values given for `name`. Each is the one of `known` that it spells, or else of their type.
    pub(super) fn list(&self, name: &str, known: &[Value]) -> Result<Option<Vec<Value>>> {
        let like =
            known.iter().find(|value| matches!(value, Value::Number(_))).or(known.first()).unwrap_or(&Value::Missing);
        let item = |text: &str| match known.iter().find(|value| value.to_string() == text) {
            Some(value) => Ok(value.clone()),
            None if text.is_empty() => Err(Error::script(format!("--set {name} has an empty item"))),
            None => parse(name, text, like),
        };
        self.text(name).map(|text| text.split(',').map(str::trim).map(item).collect()).transpose()
    }

    fn text(&self, name: &str) -> Option<&str> {
        lock(&self.asked).insert(name.to_owned());
        self.values.get(name).map(String::as_str)
    }

    /// Fails on a name that the script has not asked for, unless it `may_yet`.
    pub(super) fn require_all_used(&self, may_yet: impl Fn(&str) -> bool) -> Result<()> {
        let asked = lock(&self.asked);
        match self.values.keys().find(|name| !asked.contains(*name) && !may_yet(name)) {
            Some(name) => Err(Error::script(format!("--set {name}: the script has no such parameter or factor"))
                .hint(suggest(name, asked.iter(), "it has"))),
            None => Ok(()),
        }
    }
}

fn parse(name: &str, text: &str, like: &Value) -> Result<Value> {
    let (value, expected) = match like {
        Value::Flag(_) => (text.trim().parse().ok().map(Value::Flag), "true or false"),
        Value::Integer(_) => (text.trim().parse().ok().map(Value::Integer), "a whole number"),
        Value::Number(_) => (text.trim().parse().ok().filter(|n: &f64| n.is_finite()).map(Value::Number), "a number"),
        Value::Text(_) | Value::Missing => return Ok(text.into()),
    };
    value.ok_or_else(|| Error::script(format!("--set {name}: expected {expected}, and got `{text}`")))
}
