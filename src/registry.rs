//! Named, versioned things that scripts configure: table operations and network layers.
//!
//! Each is a serde struct that denies unknown fields and *is* its own options, so defaults, validation,
//! hashing and saved plans share one definition. A script's positional arguments fill its fields in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Serialize, Serializer, forward_to_deserialize_any};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result, suggest};

/// The identity of something in a [`Registry`].
pub trait Named: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What scripts call it.
    const NAME: &'static str;
    /// Raise this whenever the same options and inputs give another output, so that stored work is redone.
    const REVISION: u32 = 1;
    /// Its entry in the [`Reference`](crate::Reference): perhaps a topic, then its parameters unless it has none, its
    /// text with any bullets, and the lines of an example.
    ///
    /// ```text
    /// # Text
    /// (by, descending = false)
    /// The rows in order.
    /// - `by`: one column or several
    /// > prices.sort("volume")
    /// ```
    const DOC: &'static str = "";
}

/// An instance together with the name, revision and complete options that identify it.
pub struct Configured<T: ?Sized> {
    /// [`Named::NAME`].
    pub name: &'static str,
    /// [`Named::REVISION`].
    pub revision: u32,
    /// Every option, defaults included.
    pub options: Value,
    /// The thing itself.
    pub instance: Arc<T>,
}

impl<T: ?Sized> Configured<T> {
    /// Wraps `value`; `erase` turns it into the trait object.
    pub fn new<N: Named>(value: N, erase: fn(Arc<N>) -> Arc<T>) -> Self {
        Self { name: N::NAME, revision: N::REVISION, options: json!(value), instance: erase(Arc::new(value)) }
    }
}

impl<T: ?Sized> Clone for Configured<T> {
    fn clone(&self) -> Self {
        Self { options: self.options.clone(), instance: self.instance.clone(), ..*self }
    }
}

impl<T: ?Sized> Serialize for Configured<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({ "name": self.name, "revision": self.revision, "options": self.options }).serialize(serializer)
    }
}

type Builder<T> = Arc<dyn Fn(Arguments) -> Result<Configured<T>> + Send + Sync>;

/// Builds trait objects of type `T` by name.
pub struct Registry<T: ?Sized> {
    what: &'static str,
    builders: BTreeMap<&'static str, (Builder<T>, &'static str)>,
}

impl<T: ?Sized + 'static> Registry<T> {
    /// An empty registry. `what` names its members in messages, as in "unknown layer".
    pub fn new(what: &'static str) -> Self {
        Self { what, builders: BTreeMap::new() }
    }

    /// Adds `N`, in place of any member of that name: `registry.register::<Dense>(|layer| layer)`.
    pub fn register<N: Named>(&mut self, erase: fn(Arc<N>) -> Arc<T>) {
        let build = move |arguments: Arguments| Ok(Configured::new(arguments.parse::<N>(N::NAME)?, erase));
        self.register_builder::<N>(build);
    }

    /// Adds an `N` that takes more to build than its options.
    pub(crate) fn register_builder<N: Named>(
        &mut self,
        build: impl Fn(Arguments) -> Result<Configured<T>> + Send + Sync + 'static,
    ) {
        self.builders.insert(N::NAME, (Arc::new(build), N::DOC));
    }

    /// The members' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.builders.keys().copied()
    }

    /// Each member's name and [`Named::DOC`], likewise.
    pub(crate) fn documented(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.builders.iter().map(|(name, (_, doc))| (*name, *doc))
    }

    /// Builds the member called `name`. Fails if there is none, or if an option is unknown, missing or mistyped.
    pub fn build(&self, name: &str, arguments: impl Into<Arguments>) -> Result<Configured<T>> {
        let (build, _) = self.builders.get(name).ok_or_else(|| Error::unknown(self.what, name, self.names()))?;
        build(arguments.into())
    }
}

impl<T: ?Sized> Clone for Registry<T> {
    fn clone(&self) -> Self {
        Self { what: self.what, builders: self.builders.clone() }
    }
}

/// The arguments of a call such as `dense(64, #{ activation: "relu" })`.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// Values for the first fields, in order.
    pub positional: Vec<Value>,
    /// Values by field name.
    pub named: Map<String, Value>,
}

impl From<Value> for Arguments {
    /// An object gives named options, null none, and any other value the first positional one.
    fn from(value: Value) -> Self {
        match value {
            Value::Object(named) => Self { positional: Vec::new(), named },
            Value::Null => Self::default(),
            other => Self { positional: vec![other], named: Map::new() },
        }
    }
}

impl Arguments {
    /// Reads the options struct of the function `owner`. Fails on an unknown, missing, repeated or mistyped option.
    pub fn parse<O: DeserializeOwned>(self, owner: &str) -> Result<O> {
        let fields = field_names::<O>();
        let takes = || if fields.is_empty() { "no options".to_owned() } else { fields.join(", ") };
        let usage = |message: String| Error::script(message).hint(format!("{owner} takes {}", takes()));
        let Self { positional, mut named } = self;
        if let Some(name) = named.keys().find(|name| !fields.contains(&name.as_str())) {
            let error = usage(format!("unknown option `{name}` for {owner}"));
            return Err(if fields.is_empty() {
                error
            } else {
                error.hint(suggest(name, fields, &format!("{owner} takes")))
            });
        }
        if positional.len() > fields.len() {
            return Err(usage(format!("too many arguments for {owner}")));
        }
        for (field, value) in fields.iter().zip(positional) {
            if named.insert((*field).to_owned(), value).is_some() {
                return Err(usage(format!("option `{field}` of {owner} is given twice")));
            }
        }
        serde_path_to_error::deserialize(Value::Object(named)).map_err(|error| {
            let cause = in_script_terms(&error.inner().to_string());
            match error.path().iter().next() {
                Some(_) => Error::script(format!("bad option `{}` for {owner}: {cause}", error.path())),
                None => usage(format!("{owner}: {cause}")),
            }
        })
    }
}

/// Replaces serde's Rust vocabulary by the words of the manual.
fn in_script_terms(message: &str) -> String {
    const TERMS: [(&str, &str); 13] = [
        ("invalid type: ", "got "),
        ("invalid value: ", "got "),
        ("expected usize", "expected a whole number, 0 or more"),
        ("expected u64", "expected a whole number, 0 or more"),
        ("expected u32", "expected a whole number, 0 or more"),
        ("expected a nonzero usize", "expected a whole number, 1 or more"),
        ("expected f64", "expected a number"),
        ("expected f32", "expected a number"),
        ("a sequence", "an array"),
        ("got sequence", "got an array"),
        ("unknown variant", "unknown choice"),
        ("unknown field", "unknown option"),
        ("missing field", "missing option"),
    ];
    TERMS.iter().fold(message.to_owned(), |message, (rust, script)| message.replace(rust, script))
}

/// A struct's field names in order, which its derived `Deserialize` passes to any deserializer.
fn field_names<O: DeserializeOwned>() -> &'static [&'static str] {
    struct Probe<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the field names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    let _ = O::deserialize(Probe(&mut fields));
    fields
}
