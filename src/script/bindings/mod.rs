//! The functions that scripts call. Each converts its arguments and calls Rust, and does nothing else.
//!
//! Each has its text and example beside it. After changing one: `ablate doc --markdown > docs/reference.md`.

mod data;
mod embedded;
mod expressions;
mod models;
mod polarity;
mod portfolios;
mod studies;
mod tables;

use std::any::TypeId;
use std::sync::Arc;

use rhai::Engine;

use super::call::{Binder, Call, Held};
use super::{Entry, Session};
use crate::error::{Error, Result};

impl Held for Error {
    const NAME: &'static str = "error";
}

/// Binds them all, and gives their entries. Fails if a host's function has a bad name.
pub(super) fn register(engine: &mut Engine, session: &Arc<Session>) -> Result<Vec<Entry>> {
    let mut binder = Binder { engine, session, topic: "", entries: Vec::new() };
    binder.hook("to_string", |error: Error, _| Ok(error.to_string()));
    // Time asleep would escape the limit on steps.
    let refuse = Arc::new(|_: &mut Call<'_>| Err::<(), _>(Error::script("a script cannot sleep")));
    [TypeId::of::<i64>(), TypeId::of::<f64>()]
        .into_iter()
        .for_each(|time| binder.overload("sleep", &[time], refuse.clone()));
    data::bind(&mut binder);
    expressions::bind(&mut binder);
    tables::bind(&mut binder);
    models::bind(&mut binder);
    polarity::bind(&mut binder);
    portfolios::bind(&mut binder);
    studies::bind(&mut binder);
    embedded::bind(&mut binder)?;
    Ok(binder.entries)
}
