//! Finds a pretrained model, in a folder or on the Hugging Face hub, and pins its files in the store by content.

mod download;
mod files;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use settings::HubSettings;

use self::download::{Hub, Repository};
use self::files::PinnedFile;
use super::encoder::Config;
use crate::error::{Error, Result};
use crate::store::{Key, Store};

pub(super) const CONFIG: &str = "config.json";
pub(super) const SAFETENSORS: &str = "model.safetensors";
pub(super) const PICKLE: &str = "pytorch_model.bin";
const PINS: &str = "models/pins";

/// A pretrained model whose files are in a store. It serialises to a few lines that name them by content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pretrained {
    name: String,
    /// Empty if the model has no classifier.
    labels: Vec<String>,
    files: BTreeMap<String, PinnedFile>,
}

impl Pretrained {
    /// Its name on the hub, or its folder's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The hash of its configuration, tokenizer and weights, whatever its name or origin.
    pub fn id(&self) -> Key {
        Key::of_json(&self.files)
    }

    /// The names of its classes, in the order of its probabilities. Fails if it has no classifier.
    pub fn labels(&self) -> Result<Vec<String>> {
        if self.labels.is_empty() { Err(no_classifier(&self.name)) } else { Ok(self.labels.clone()) }
    }

    /// The same model under another name.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// The name, the hash and the place in `store` of each of its files.
    pub(crate) fn pinned_files<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = (&'a str, Key, PathBuf)> {
        self.files.iter().map(|(name, file)| (name.as_str(), file.key, file.path(store)))
    }

    pub(super) fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// One of its files, checked against its hash, and where it lies.
    pub(super) fn read(&self, file: &str, store: &Store) -> Result<(Vec<u8>, PathBuf)> {
        let pinned = self.files.get(file).ok_or_else(|| Error::input(format!("there is no {file}")))?;
        Ok((pinned.read(store).map_err(|error| error.within(file))?, pinned.path(store)))
    }

    /// Brings `names` into the store with `fetch`. The first is the configuration, so that a model that cannot be
    /// used is refused before its weights are fetched.
    fn gather(
        name: &str,
        names: &[&str],
        store: &Store,
        mut fetch: impl FnMut(&str) -> Result<PinnedFile>,
    ) -> Result<Self> {
        let mut model = Self { name: name.into(), labels: Vec::new(), files: BTreeMap::new() };
        for &file in names {
            model.files.insert(file.into(), fetch(file)?);
            if file == CONFIG {
                let config = model.read(file, store).and_then(|(bytes, _)| Config::parse(&bytes));
                model.labels = config.map_err(|error| error.within(format!("model `{name}`")))?.labels;
            }
        }
        Ok(model)
    }
}

pub(super) fn no_classifier(name: &str) -> Error {
    Error::input(format!("model `{name}` has no classifier that picks one class for a text"))
        .hint("fine-tune it on labelled texts, or choose a model trained for text classification")
}

/// The model in the folder `name_or_folder` if there is one, or else the one of that name on the hub, as the `HF_*`
/// variables set it. Fails as [`resolve_folder`] and [`resolve_name`] do.
pub fn resolve(name_or_folder: &str, store: &Store, progress: &dyn Fn(u64, u64)) -> Result<Pretrained> {
    let folder = Path::new(name_or_folder);
    if folder.is_dir() || folder.is_absolute() || name_or_folder.starts_with('.') {
        resolve_folder(folder, store)
    } else {
        resolve_name(name_or_folder, &HubSettings::from_env(), store, progress)
    }
}

/// Hashes the model in `folder`, and copies into the store the files that it lacks.
/// Fails if a file is missing or unreadable, or the architecture is unknown.
pub fn resolve_folder(folder: &Path, store: &Store) -> Result<Pretrained> {
    let folder = folder.canonicalize().map_err(|error| Error::unreadable(folder, error))?;
    let names = choose_files(|file| folder.join(file).is_file()).map_err(|error| error.within(folder.display()))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Pretrained::gather(&name, &names, store, |file| PinnedFile::copy(&folder.join(file), store))
}

/// Brings the very files of `model` into the store: from one of `folders`, or else from the hub by its name.
/// Fails if neither has them.
pub fn restore<'a>(
    model: &Pretrained,
    mut folders: impl Iterator<Item = &'a Path>,
    store: &Store,
    progress: &dyn Fn(u64, u64),
) -> Result<()> {
    let is_there = || model.files.values().all(|file| file.is_in(store));
    if is_there() || folders.any(|folder| resolve_folder(folder, store).is_ok() && is_there()) {
        return Ok(());
    }
    let cause = match resolve_name(&model.name, &HubSettings::from_env(), store, progress) {
        Ok(_) if is_there() => return Ok(()),
        Ok(_) => Error::input("the hub has other files under that name now"),
        Err(error) => error,
    };
    Err(cause
        .within(format_args!("the saved model needs the pretrained `{}`", model.name))
        .hint("give the folder that holds it with --set teacher=FOLDER"))
}

/// What a name stood for when it was first used.
#[derive(Serialize, Deserialize)]
struct Pin {
    commit: String,
    model: Pretrained,
}

/// The hub's model `name`, or `name@revision`. The first call takes it from the Hugging Face cache or downloads it,
/// telling `progress` the bytes of each file; later calls give the same files with no network.
///
/// Fails if the name is malformed or unknown, the hub cannot be reached, a download stays broken, the architecture is
/// unknown, or the store cannot be written.
pub fn resolve_name(
    name: &str,
    settings: &HubSettings,
    store: &Store,
    progress: &dyn Fn(u64, u64),
) -> Result<Pretrained> {
    let mut repository = Repository::parse(name)?;
    let key = Key::of_json(&(&repository.name, &repository.revision));
    if let Some(pin) = store.get(PINS, key)?.and_then(|bytes| serde_json::from_slice::<Pin>(&bytes).ok()) {
        if pin.model.files.values().all(|file| file.is_in(store)) {
            return Ok(pin.model);
        }
        // A lost file comes back from the same commit, wherever the branch has moved since.
        repository.revision = pin.commit;
    }
    let pin = match from_cache(&repository, settings, store)? {
        Some(pin) => pin,
        None => from_hub(&repository, settings, store, progress)?,
    };
    store.put(PINS, key, serde_json::json!(pin).to_string().as_bytes())?;
    Ok(pin.model)
}

/// The model as Hugging Face's own libraries left it, if it is there whole.
fn from_cache(repository: &Repository, settings: &HubSettings, store: &Store) -> Result<Option<Pin>> {
    let Some(cache) = &settings.cache else { return Ok(None) };
    let root = cache.join(format!("models--{}", repository.name.replace('/', "--")));
    let commit = std::fs::read_to_string(root.join("refs").join(&repository.revision));
    let commit = commit.map_or_else(|_| repository.revision.clone(), |commit| commit.trim().into());
    let folder = root.join("snapshots").join(&commit);
    let Ok(names) = choose_files(|file| folder.join(file).is_file()) else { return Ok(None) };
    let model =
        Pretrained::gather(&repository.name, &names, store, |file| PinnedFile::copy(&folder.join(file), store))?;
    Ok(Some(Pin { commit, model }))
}

fn from_hub(
    repository: &Repository,
    settings: &HubSettings,
    store: &Store,
    progress: &dyn Fn(u64, u64),
) -> Result<Pin> {
    let name = &repository.name;
    if settings.offline {
        return Err(Error::input(format!("model `{name}` is in neither the store nor the Hugging Face cache"))
            .hint("unset HF_HUB_OFFLINE to download it, or give a folder that holds it"));
    }
    let hub = Hub::new(settings, name)?;
    let listing = hub.list(&repository.revision)?;
    let names = choose_files(|file| listing.file(file).is_some());
    let names = names.map_err(|error| error.within(format!("model `{name}`")))?;
    let model = Pretrained::gather(name, &names, store, |file| hub.download(&listing, file, store, progress))?;
    Ok(Pin { commit: listing.commit, model })
}

/// The files that make a model, out of those that it `has`: the configuration first and the weights last.
fn choose_files(has: impl Fn(&str) -> bool) -> Result<Vec<&'static str>> {
    let first_of = |what: &str, choices: &[&[&'static str]]| {
        let found = choices.iter().find(|files| files.iter().all(|file| has(file)));
        found.map(|files| files.to_vec()).ok_or_else(|| {
            let choices: Vec<String> = choices.iter().map(|files| files.join(" with ")).collect();
            Error::input(format!("found no {what}: expected {}", choices.join(", or ")))
        })
    };
    let mut files = first_of("configuration", &[&[CONFIG]])?;
    files.extend(first_of("tokenizer", &[&["tokenizer.json"], &["vocab.txt"], &["vocab.json", "merges.txt"]])?);
    files.extend(["tokenizer_config.json", "added_tokens.json"].into_iter().filter(|file| has(file)));
    files.extend(first_of("weights", &[&[SAFETENSORS], &[PICKLE]])?);
    Ok(files)
}
