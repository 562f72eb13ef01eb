//! What an embedder hands to scripts from memory, and gets back: tables, functions and their values.

mod data;
mod function;
mod supplied;

use std::collections::BTreeMap;

pub use data::Data;
pub(crate) use function::Function;
pub use function::HostFunction;
pub(crate) use supplied::{Rows, Supplied, Supplier};

use crate::error::{Error, Result};

/// A host's tables and functions, by name.
#[derive(Clone, Default)]
pub(crate) struct Supplies {
    pub tables: BTreeMap<String, Rows>,
    pub functions: BTreeMap<String, Function>,
}

impl Supplies {
    pub fn table(&self, name: &str) -> Result<&Rows> {
        self.tables.get(name).ok_or_else(|| match self.tables.is_empty() {
            true => Error::input(format!("the host has no table `{name}`"))
                .hint("a program that embeds ablate gives one with Host::with_table; a file is read with read(path)"),
            false => Error::unknown("table of the host", name, self.tables.keys()),
        })
    }

    pub fn function(&self, name: &str) -> Result<&Function> {
        self.functions.get(name).ok_or_else(|| {
            Error::input(format!("the host has no function `{name}`"))
                .hint("a program that embeds ablate gives one with Host::with_function")
        })
    }
}
