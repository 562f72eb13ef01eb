//! One way to bind a function, so that every one checks its arguments and reports its line alike.

use std::any::TypeId;
use std::collections::VecDeque;
use std::sync::Arc;

use rhai::{Array, Dynamic, Engine, EvalAltResult, Map, NativeCallContext, Position};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::reference::{Entry, Form};
use super::{Session, diagnostic};
use crate::error::{Error, Origin, Result};
use crate::models::hub::Pretrained;
use crate::registry::Arguments;
use crate::samples::Vif;
use crate::table::Value;
use crate::table::expr::Expr;

const MAX_ARGUMENTS: usize = 6;
pub(super) const MAX_NESTING: usize = 32;

pub(super) type Outcome<T> = Result<T, Box<EvalAltResult>>;

pub(super) fn throw(error: Error, position: Position) -> Box<EvalAltResult> {
    Box::new(EvalAltResult::ErrorRuntime(Dynamic::from(error), position))
}

/// A Rust type that scripts hold.
pub(super) trait Held: Clone + Send + Sync + 'static {
    /// Its name in messages.
    const NAME: &'static str;
}

/// Binds functions, and keeps each one's `doc`, which has the form of [`Named::DOC`](crate::registry::Named::DOC).
pub(super) struct Binder<'a> {
    pub engine: &'a mut Engine,
    pub session: &'a Arc<Session>,
    /// The heading of what is bound next.
    pub topic: &'static str,
    pub entries: Vec<Entry>,
}

impl Binder<'_> {
    /// Adds to the reference. A function that does the same on several types has one entry.
    pub fn describe(&mut self, name: &str, form: Form, doc: &str) {
        let entry = Entry::parse(self.topic, name, form, doc);
        match self.entries.iter_mut().find(|twin| twin.name == name && twin.text == entry.text) {
            Some(twin) => twin.receivers.extend(entry.receivers),
            None => self.entries.push(entry),
        }
    }

    /// Binds `name(arguments...)`.
    pub fn function<R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        doc: &str,
        body: impl Fn(&mut Call<'_>) -> Result<R> + Send + Sync + 'static,
    ) {
        self.describe(name, Form::Function, doc);
        self.bind(name, &[], body);
    }

    /// Binds `receiver.name(arguments...)`.
    pub fn method<T: Held, R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        doc: &str,
        body: impl Fn(T, &mut Call<'_>) -> Result<R> + Send + Sync + 'static,
    ) {
        self.describe(name, Form::Method(T::NAME), doc);
        self.hook(name, body);
    }

    /// Binds a method that Rhai itself calls, and that the reference therefore leaves out.
    pub fn hook<T: Held, R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        body: impl Fn(T, &mut Call<'_>) -> Result<R> + Send + Sync + 'static,
    ) {
        self.engine.register_type_with_name::<T>(T::NAME);
        self.bind(name, &[TypeId::of::<T>()], move |call| body(call.held()?, call));
    }

    /// Binds `receiver.name`, and `receiver.name()` for those who expect it.
    pub fn property<T: Held, R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        doc: &str,
        body: impl Fn(T) -> Result<R> + Clone + Send + Sync + 'static,
    ) {
        self.describe(name, Form::Property(T::NAME), doc);
        let getter = body.clone();
        self.overload(
            &format!("get${name}"),
            &[TypeId::of::<T>()],
            Arc::new(move |call: &mut Call<'_>| getter(call.held()?)),
        );
        self.hook(name, move |receiver, _| body(receiver));
    }

    fn bind<R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        first: &[TypeId],
        body: impl Fn(&mut Call<'_>) -> Result<R> + Send + Sync + 'static,
    ) {
        let body = Arc::new(body);
        for count in 0..=MAX_ARGUMENTS {
            self.overload(name, &[first, &vec![TypeId::of::<Dynamic>(); count]].concat(), body.clone());
        }
    }

    /// Binds one exact signature.
    pub fn overload<R: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        types: &[TypeId],
        body: Arc<impl Fn(&mut Call<'_>) -> Result<R> + Send + Sync + 'static>,
    ) {
        // Erased here, so that rhai's large registration code is compiled once and not for each function.
        self.register(name, types, Box::new(move |call| body(call).map(Dynamic::from)));
    }

    fn register(&mut self, name: &str, types: &[TypeId], body: Box<Body>) {
        let session = self.session.clone();
        self.engine.register_raw_fn(name, types, move |context, arguments| {
            let origin = session.origin(context.call_source(), context.call_position());
            let arguments = arguments.iter().map(|argument| argument.flatten_clone()).collect();
            let mut call = Call { session: &session, context: &context, origin, arguments, thrown: None };
            let outcome = body(&mut call).and_then(|value| call.finish().map(|()| value));
            outcome.map_err(|error| {
                let error = call.origin.take().into_iter().fold(error, diagnostic::reached_from);
                call.thrown.take().unwrap_or_else(|| throw(error, context.call_position()))
            })
        });
    }
}

type Body = dyn Fn(&mut Call<'_>) -> Result<Dynamic> + Send + Sync;

/// A call in progress. Taking an argument removes it; any that are left over are an error.
pub(super) struct Call<'a> {
    pub session: &'a Session,
    context: &'a NativeCallContext<'a>,
    pub origin: Option<Origin>,
    arguments: VecDeque<Dynamic>,
    /// The error of a closure, which passes through unchanged.
    thrown: Option<Box<EvalAltResult>>,
}

impl Call<'_> {
    pub fn name(&self) -> &str {
        self.context.fn_name()
    }

    pub fn is_done(&self) -> bool {
        self.arguments.is_empty()
    }

    /// Fails if arguments are left.
    pub fn finish(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(Error::script(format!("too many arguments for {}", self.name()))) }
    }

    /// The next argument if it is a `T`.
    pub fn optional<T: Clone + Send + Sync + 'static>(&mut self) -> Option<T> {
        self.arguments.front().filter(|argument| argument.is::<T>())?;
        self.arguments.pop_front()?.try_cast()
    }

    /// The next argument, which has to be a `T`; `what` describes it.
    pub fn take<T: Clone + Send + Sync + 'static>(&mut self, what: &str) -> Result<T> {
        self.optional().ok_or_else(|| self.needs(what))
    }

    pub fn held<T: Held>(&mut self) -> Result<T> {
        self.take(&format!("a value of type {}", T::NAME))
    }

    pub fn text(&mut self, what: &str) -> Result<String> {
        self.take::<rhai::ImmutableString>(what).map(String::from)
    }

    pub fn count(&mut self, what: &str) -> Result<usize> {
        let count = self.take::<i64>(what)?;
        usize::try_from(count).map_err(|_| Error::script(format!("{} needs {what}, and got {count}", self.name())))
    }

    /// The next argument, whatever it is.
    pub fn any(&mut self, what: &str) -> Result<Dynamic> {
        self.arguments.pop_front().ok_or_else(|| self.needs(what))
    }

    /// The next argument as a number, text, flag or `()`.
    pub fn value(&mut self, what: &str) -> Result<Value> {
        let value = self.arguments.front().and_then(to_value).ok_or_else(|| self.needs(what))?;
        self.arguments.pop_front();
        Ok(value)
    }

    /// The next argument as an array of numbers, texts or flags.
    pub fn values(&mut self, what: &str) -> Result<Vec<Value>> {
        let items = self.take::<Array>(what)?;
        let plain = |item| to_value(item).filter(|value| *value != Value::Missing);
        items
            .iter()
            .map(plain)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::script(format!("{} needs {what}: numbers, text or true and false", self.name())))
    }

    /// All that is left: positional options, then perhaps a map of named ones.
    pub fn arguments(&mut self) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        if self.arguments.back().is_some_and(Dynamic::is_map) {
            arguments = self.arguments.pop_back().map(|map| self.json(&map, 0)).transpose()?.unwrap_or_default().into();
        }
        arguments.positional =
            std::mem::take(&mut self.arguments).iter().map(|value| self.json(value, 0)).collect::<Result<_>>()?;
        Ok(arguments)
    }

    /// All that is left, as an options struct.
    pub fn options<O: DeserializeOwned>(&mut self) -> Result<O> {
        self.arguments()?.parse(self.name())
    }

    /// Calls a closure of the script.
    pub fn invoke(&mut self, closure: &rhai::FnPtr, argument: Dynamic) -> Result<Dynamic> {
        closure.call_within_context(self.context, (argument,)).map_err(|error| {
            self.thrown = Some(error);
            Error::script("a closure failed")
        })
    }

    pub fn type_of(&self, value: &Dynamic) -> String {
        type_name(self.engine(), value)
    }

    pub fn engine(&self) -> &Engine {
        self.context.engine()
    }

    fn needs(&self, what: &str) -> Error {
        let found = self.arguments.front().map_or("nothing".to_owned(), |argument| self.type_of(argument));
        Error::script(format!("{} needs {what}, and got: {found}", self.name()))
    }

    pub fn json(&self, value: &Dynamic, depth: usize) -> Result<Json> {
        let value = value.flatten_clone();
        if depth > MAX_NESTING {
            return Err(Error::script(format!("an option of {} is nested too deeply", self.name())));
        }
        Ok(if let Some(items) = value.read_lock::<Array>() {
            Json::Array(items.iter().map(|item| self.json(item, depth + 1)).collect::<Result<_>>()?)
        } else if let Some(map) = value.read_lock::<Map>() {
            Json::Object(
                map.iter()
                    .map(|(key, item)| Ok((key.to_string(), self.json(item, depth + 1)?)))
                    .collect::<Result<_>>()?,
            )
        } else if let Some(expr) = value.read_lock::<Expr>() {
            json!(*expr)
        } else if let Some(model) = value.read_lock::<Pretrained>() {
            json!(*model)
        } else if let Some(vif) = value.read_lock::<Vif>() {
            json!(*vif)
        } else {
            json!(to_value(&value).ok_or_else(|| Error::script(format!(
                "{} cannot take this {} as an option",
                self.name(),
                self.type_of(&value)
            )))?)
        })
    }
}

/// What messages call the type of `value`.
pub(super) fn type_name(engine: &Engine, value: &Dynamic) -> String {
    engine.map_type_name(value.type_name()).replace("i64", "whole number").replace("f64", "number")
}

/// `None` for anything but a finite number, text, a flag or `()`.
pub(super) fn to_value(value: &Dynamic) -> Option<Value> {
    let text = || value.clone().into_string().ok().map(Value::Text);
    let number = || value.as_float().ok().filter(|number| number.is_finite()).map(Value::Number);
    let others = || value.as_bool().ok().map(Value::Flag).or(value.is_unit().then_some(Value::Missing));
    value.as_int().ok().map(Value::Integer).or_else(number).or_else(text).or_else(others)
}

pub(super) fn to_dynamic(value: Value) -> Dynamic {
    match value {
        Value::Missing => Dynamic::UNIT,
        Value::Flag(flag) => flag.into(),
        Value::Integer(whole) => whole.into(),
        Value::Number(number) => number.into(),
        Value::Text(text) => text.into(),
    }
}

pub(super) fn to_array(values: impl IntoIterator<Item = impl Into<Value>>) -> Array {
    values.into_iter().map(Into::into).map(to_dynamic).collect()
}
