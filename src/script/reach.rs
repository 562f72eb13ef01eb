//! The files, models and addresses that a script may reach.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Session;
use super::trace::ReadFile;
use crate::error::{Error, Result};
use crate::models::hub::{self, HubSettings, Pretrained};
use crate::store::Key;
use crate::table::{Plan, lock};

/// Someone else wrote a recipe's settings, so they grant nothing: it reaches only what is listed here.
#[derive(Clone, Default)]
pub(crate) struct Sandbox {
    /// Where the files and model folders are, by the recipe's spelling of them.
    pub places: BTreeMap<String, PathBuf>,
    /// The recipe's models likewise, each with the name that it had.
    pub models: BTreeMap<String, String>,
    pub network: bool,
}

impl Session {
    /// The table that `read` makes of the file spelled `path`, given what plans and messages call it and where it is.
    /// Fails unless the user gave that path.
    pub(super) fn read_file(
        &self,
        path: &str,
        read: impl FnOnce(&str, &std::path::Path) -> Result<(Plan, Option<Key>)>,
    ) -> Result<Plan> {
        let refuse = |reason: &str| Error::script(format!("cannot read `{path}`: {reason}"));
        let name = self.settings.name_of(path).ok_or_else(|| {
            refuse("a script reads only its dataset and paths that the user gives")
                .hint("take the path from param(\"name\"), and run with --set name=PATH")
        })?;
        let place = match &self.sandbox {
            Some(sandbox) => sandbox.places.get(path).cloned().ok_or_else(|| refuse("it is outside the recipe"))?,
            None => PathBuf::from(path),
        };
        let (plan, contents) = read(&format!("the {name} file"), &place)?;
        lock(&self.trace).files.insert(path.to_owned(), ReadFile { path: place, contents });
        Ok(plan)
    }

    /// A model from the hub, or from a folder that the user gave.
    pub(super) fn pretrained(&self, name: &str) -> Result<Pretrained> {
        if let Some(model) = lock(&self.trace).models.get(name) {
            return Ok(model.clone());
        }
        let (store, progress) =
            (&self.evaluator.store, self.evaluator.observer.progress(format!("Downloading {name}, bytes")));
        let from_hub = || hub::resolve_name(name, &HubSettings::from_env(), store, &progress);
        let model = match &self.sandbox {
            Some(sandbox) => match (sandbox.models.get(name), sandbox.places.get(name)) {
                (Some(known_as), Some(folder)) => hub::resolve_folder(folder, store)?.named(known_as),
                (Some(known_as), None) if sandbox.network => from_hub()?.named(known_as),
                _ => return Err(Error::script(format!("cannot use model `{name}`: it is outside the recipe"))),
            },
            None if self.settings.name_of(name).is_some() => hub::resolve(name, store, &progress)?,
            None => from_hub()?,
        };
        lock(&self.trace).models.insert(name.to_owned(), model.clone());
        Ok(model)
    }

    /// Fails unless the user gave this address, or allowed a recipe the network.
    pub(super) fn permit_address(&self, address: &str) -> Result<()> {
        let refuse = |reason: &str| Error::script(format!("cannot contact `{address}`: {reason}"));
        if self.settings.name_of(address).is_none() {
            return Err(refuse("a script reaches only addresses that the user gives")
                .hint("take the address from param(\"name\"), and run with --set name=URL"));
        }
        if self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.network) {
            return Err(refuse("a recipe has no network").hint("if you trust that address, pass --allow-network"));
        }
        lock(&self.trace).services.insert(address.to_owned());
        Ok(())
    }
}
