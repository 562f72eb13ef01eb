//! Recomputes a recipe in a sandbox, and says what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lock::{DESCRIPTION, Input, Kind, Lock};
use super::pack::{SCRIPTS, changed_results};
use super::{LOCK, archive, figures};
use crate::error::{Error, ErrorKind, Result};
use crate::market::Dataset;
use crate::progress::{Event, Observer};
use crate::report::Output;
use crate::script::{Defaults, Sandbox, Session};
use crate::store::{Key, Store, write_atomically};
use crate::table::{Evaluator, Grid};
use crate::{Host, Inputs, Script};

/// What the one who verifies a recipe gives it.
#[derive(Clone, Default)]
pub struct Verifying {
    /// The dataset, in place of any in the recipe.
    pub data: Option<Dataset>,
    /// Where its other files and its model folders are, by the name of their parameter or model.
    pub files: BTreeMap<String, PathBuf>,
    /// Whether it may download its models and contact its services.
    pub network: bool,
    /// Where to keep the recomputed results; by default nowhere.
    pub out: Option<PathBuf>,
}

/// How a recomputed recipe differs from its record.
pub struct Verification {
    /// A sentence for each script, data file or model file that is not the recorded one.
    pub inputs: BTreeSet<String>,
    /// A sentence for each result that is not.
    pub results: Vec<String>,
    /// Each figure that differs, the largest difference first.
    pub figures: Grid,
    /// How the engine and the processor differ, which may explain a difference and is none itself.
    pub circumstances: Vec<String>,
    /// Whether every recorded table of figures came out the same, but perhaps for the trials' ids.
    pub figures_agree: bool,
    /// How many result files the recipe records.
    pub files: usize,
}

impl Verification {
    /// Whether the same inputs gave the same bytes.
    pub fn is_identical(&self) -> bool {
        self.inputs.is_empty() && self.results.is_empty()
    }

    fn compare(&mut self, input: &Input, found: Option<Key>) {
        match found {
            Some(hash) if hash == input.hash => {}
            Some(_) => _ = self.inputs.insert(format!("{} differs", input.label())),
            None => _ = self.inputs.insert(format!("{} is missing or unreadable", input.label())),
        }
    }
}

impl Host {
    /// Recomputes a recipe, an output folder or a lockfile with an empty store. Its scripts reach only its own files,
    /// what `given` has, and this host's tables and functions.
    ///
    /// Fails if the recipe is damaged or unsafe, lacks an input that is not given, or its unchanged script fails.
    pub fn verify(&self, recipe: &Path, given: &Verifying) -> Result<Verification> {
        if let Some(out) = given.out.as_ref().filter(|out| out.join(LOCK).exists()) {
            return Err(Error::script(format!("{} holds a run, which verifying would overwrite", out.display()))
                .hint("choose another folder"));
        }
        let scratch = tempfile::tempdir().map_err(|cause| Error::unwritable(&std::env::temp_dir(), cause))?;
        let folder = scratch.path().join("recipe");
        let lock = open(recipe, &folder)?;
        let mut found = Verification {
            inputs: changed_scripts(&lock, &folder.join(SCRIPTS)),
            results: if recipe.is_dir() { changed_results(lock.results.iter(), recipe) } else { Vec::new() },
            figures: Grid::new(["file", "row", "column", "recorded", "recomputed", "difference"]),
            circumstances: Vec::new(),
            files: lock.results.iter().filter(|file| !file.restates).count(),
            figures_agree: false,
        };
        let data = dataset(&lock, &folder, given, &mut found)?;
        let sandbox = sandbox(&lock, &folder, given, &mut found)?;
        for input in &lock.inputs {
            match input.kind {
                Kind::HostTable => found.compare(input, Some(self.supplies.table(&input.name)?.contents)),
                Kind::HostFunction => _ = self.supplies.function(&input.name)?,
                _ => {}
            }
        }

        let Evaluator { cores, observer, device, .. } = self.evaluator();
        let quiet = Observer::new(move |event| {
            if !matches!(event, Event::Print(_)) {
                observer.tell(event);
            }
        });
        let evaluator = Evaluator::on(cores, Store::open(scratch.path().join("store"))?, quiet).using(device);
        let out = Some(given.out.clone().unwrap_or_else(|| scratch.path().join("out")));
        let recomputed = Script::from_file(folder.join(SCRIPTS).join(&lock.script)).and_then(|script| {
            let session = self.session(&script, Inputs { data, settings: lock.settings.clone(), out }, evaluator);
            let session =
                Arc::new(Session { sandbox: Some(sandbox), slurm: None, defaults: lock.get_defaults(), ..session });
            Self::complete(&session)?;
            Lock::of(&session, session.out.as_ref().unwrap_or(&Output::new(PathBuf::new())))
        });
        match recomputed {
            Ok(recomputed) => compare(&lock, &recomputed, &mut found),
            Err(error)
                if found.inputs.is_empty() || matches!(error.kind(), ErrorKind::Storage | ErrorKind::Cancelled) =>
            {
                return Err(error);
            }
            Err(error) => found.results.push(format!("none could be recomputed: {error}")),
        }
        Ok(found)
    }
}

/// Reads the lockfile, and leaves in `folder` what the recipe holds.
fn open(recipe: &Path, folder: &Path) -> Result<Lock> {
    if archive::is_archive(recipe) {
        archive::unpack(recipe, folder)?;
        return match folder.join(LOCK) {
            path if path.is_file() => Lock::read(&path),
            _ => Err(Error::input(format!("{} is no recipe: it has no {LOCK}", recipe.display()))),
        };
    }
    let lock = Lock::read(&if recipe.is_dir() { recipe.join(LOCK) } else { recipe.to_owned() })?;
    for script in &lock.scripts {
        write_atomically(
            &folder.join(SCRIPTS).join(&script.name),
            &[script.text.as_deref().unwrap_or_default().as_bytes()],
        )?;
    }
    Ok(lock)
}

fn changed_scripts(lock: &Lock, folder: &Path) -> BTreeSet<String> {
    let changes = lock.scripts.iter().filter_map(|script| {
        let (recorded, name) = (script.text.as_deref().unwrap_or_default(), &script.name);
        let Ok(found) = Script::from_file(folder.join(name)) else {
            return Some(format!("script {name} is missing or unreadable"));
        };
        if found.text() == recorded {
            return (Key::of(recorded.as_bytes()) != script.hash)
                .then(|| format!("script {name} differs from its hash"));
        }
        let same = found.text().split_inclusive('\n').zip(recorded.split_inclusive('\n')).take_while(|(a, b)| a == b);
        Some(format!("script {name} differs, first in line {}", same.count() + 1))
    });
    changes.collect()
}

fn dataset(lock: &Lock, folder: &Path, given: &Verifying, found: &mut Verification) -> Result<Option<Dataset>> {
    let recorded: Vec<&Input> = lock.inputs.iter().filter(|input| input.kind == Kind::Dataset).collect();
    let data = match (&given.data, folder.join("data")) {
        (Some(_), _) if recorded.is_empty() => {
            return Err(Error::script("the recipe was run on a simulated market").hint("leave out --data"));
        }
        _ if recorded.is_empty() => return Ok(None),
        (Some(data), _) => data.clone(),
        (None, packed) if packed.is_dir() => Dataset::open(packed)?,
        _ => return Err(Error::input("the recipe does not hold its dataset").hint("give it with --data DIR")),
    };
    for input in recorded {
        let table = || data.contents(input.name.strip_suffix(".parquet")?).ok();
        found.compare(input, if input.name == DESCRIPTION { Some(data.conventions()) } else { table() });
    }
    Ok(Some(data))
}

fn sandbox(lock: &Lock, folder: &Path, given: &Verifying, found: &mut Verification) -> Result<Sandbox> {
    let inputs = || lock.inputs.iter().filter(|input| input.kind != Kind::Dataset && !input.is_from_host());
    let parameter = |input: &Input| {
        let setting = lock.settings.iter().find(|(_, value)| **value == input.name);
        setting.map_or(&input.name, |(name, _)| name).clone()
    };
    if let Some(name) = given.files.keys().find(|name| !inputs().any(|input| parameter(input) == **name)) {
        let known: BTreeSet<String> = inputs().map(parameter).collect();
        return Err(Error::unknown("file or model of the recipe", name, known));
    }
    if let Some(address) = lock.services.first().filter(|_| !given.network) {
        return Err(Error::input(format!("the recipe sends text to {address:?}, and has no network"))
            .hint("if you trust that address, pass --allow-network"));
    }
    let mut sandbox = Sandbox { network: given.network, ..Sandbox::default() };
    for input in inputs() {
        let (name, packed) = (parameter(input), folder.join(input.home()));
        sandbox.models.extend(input.model.as_ref().map(|[known_as, _]| (input.name.clone(), known_as.clone())));
        let Some(place) = given.files.get(&name).cloned().or(packed.exists().then_some(packed)) else {
            let download = match input.kind {
                Kind::Model if given.network => continue,
                Kind::Model => ", or let it be downloaded with --allow-network",
                _ => "",
            };
            return Err(Error::input(format!("the recipe does not hold {:?}", input.name))
                .hint(format!("give it with --set {name}=PATH{download}")));
        };
        let file = input.model.as_ref().map_or(place.clone(), |[_, file]| place.join(file));
        found.compare(input, input.hash_at(&file).ok());
        sandbox.places.insert(input.name.clone(), place);
    }
    Ok(sandbox)
}

fn compare(recorded: &Lock, recomputed: &Lock, found: &mut Verification) {
    for input in &recomputed.inputs {
        match recorded.inputs.iter().find(|other| other.label() == input.label()) {
            Some(other) => found.compare(other, Some(input.hash)),
            None => _ = found.inputs.insert(format!("{} was not there in the recorded run", input.label())),
        }
    }
    figures::compare(&recorded.results, &recomputed.results, found);
    for (what, was, is) in
        [("engine", &recorded.engine, &recomputed.engine), ("processor", &recorded.cpu, &recomputed.cpu)]
    {
        found.circumstances.extend((was != is).then(|| format!("the {what} was {was}, and is {is}")));
    }
    if recorded.get_defaults() == Defaults::LockFormat1 {
        found
            .circumstances
            .push("the lockfile has format 1, whose intervals were computed by another method".to_owned());
    }
    let modules =
        recomputed.standard.iter().filter(|(name, hash)| recorded.standard.get(*name).is_some_and(|was| was != *hash));
    found.circumstances.extend(modules.map(|(name, _)| format!("module {name} has changed")));
}
