//! `ablate.lock`: all that went into a run, and what came out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::LOCK;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::market::Dataset;
use crate::report::Output;
use crate::script::{Defaults, Session};
use crate::store::{Key, stays_inside};
use crate::table::{Source, lock};

const FORMAT: u32 = 2;
const MAX_BYTES: u64 = 256 << 20;
pub(super) const DESCRIPTION: &str = "dataset.toml";
/// The pages and exports of a run, which only restate its other files.
const RESTATEMENTS: [&str; 3] = [".html", ".md", ".tex"];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lock {
    version: u32,
    pub engine: String,
    pub cpu: String,
    /// Which of `scripts` was run.
    pub script: String,
    /// The addresses that it sent text to.
    pub services: BTreeSet<String>,
    pub settings: BTreeMap<String, String>,
    pub studies: Vec<StudyRecord>,
    /// The hashes of the `std/*` modules that it imported.
    pub standard: BTreeMap<String, Key>,
    pub inputs: Vec<Input>,
    /// By their paths from the script's folder.
    pub scripts: Vec<File>,
    /// By their paths from the output folder.
    pub results: Vec<File>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StudyRecord {
    title: String,
    seeds: Vec<usize>,
    trials: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct File {
    pub name: String,
    pub hash: Key,
    pub text: Option<String>,
    /// Whether it is a page or an export, which another release may lay out differently.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restates: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Input {
    pub kind: Kind,
    /// A file of the dataset, or a path or a model's name as the script got it.
    pub name: String,
    /// For a model, its own name and which of its files this is.
    pub model: Option<[String; 2]>,
    pub hash: Key,
    /// Where it lay. Only packing looks there, and a recipe leaves it out.
    pub found_at: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Dataset,
    Table,
    File,
    Model,
    /// A table that the host gave from memory.
    HostTable,
    /// All that a function of the host's gave back.
    HostFunction,
}

impl Input {
    /// What messages call it.
    pub fn label(&self) -> String {
        match (&self.model, self.kind) {
            (Some([_, file]), _) => format!("{file} of model {}", self.name),
            (_, Kind::Dataset) => format!("{} of the dataset", self.name),
            (_, Kind::HostTable) => format!("the host's table `{}`", self.name),
            (_, Kind::HostFunction) => format!("the result of the host's function `{}`", self.name),
            _ => self.name.clone(),
        }
    }

    /// Whether it comes from the program that embeds ablate, and so from no file.
    pub fn is_from_host(&self) -> bool {
        matches!(self.kind, Kind::HostTable | Kind::HostFunction)
    }

    /// Where a recipe has what the script calls `name`. That may be any path, so it is hashed.
    pub fn home(&self) -> String {
        match self.kind {
            Kind::Dataset => format!("data/{}", self.name),
            _ => format!("inputs/{:.16}", Key::of(self.name.as_bytes())),
        }
    }

    /// The hash of what is at `path`, taken as this input's was. Fails if that cannot be read.
    pub fn hash_at(&self, path: &Path) -> Result<Key> {
        match self.kind {
            Kind::Dataset if self.name == DESCRIPTION => {
                Ok(Dataset::open(path.parent().unwrap_or(path))?.conventions())
            }
            Kind::Dataset | Kind::Table => Ok(Source::parquet(&self.name, path)?.contents),
            _ => Key::of_file(path),
        }
    }
}

/// Writes the lockfile of a run that has ended, unless it saved nothing. Fails if the disk refuses.
pub(crate) fn write_lock(session: &Session, out: &Output) -> Result<()> {
    if out.saved().is_empty() {
        Ok(())
    } else {
        out.save_for_script(LOCK, Lock::of(session, out)?.text()?.as_bytes()).map(drop)
    }
}

impl Lock {
    pub fn of(session: &Session, out: &Output) -> Result<Self> {
        let (mut standard, mut scripts) = (BTreeMap::new(), Vec::new());
        for script in lock(&session.files).values() {
            let hash = Key::of(script.text().as_bytes());
            match session.script.path_of(script) {
                Some(name) => scripts.push(File { name, hash, text: Some(script.text().to_owned()), restates: false }),
                None => _ = standard.insert(script.name().to_owned(), hash),
            }
        }
        scripts.sort_by(|a, b| a.name.cmp(&b.name));
        let studies = lock(&session.studies);
        let studies = studies.iter().map(|results| StudyRecord {
            title: results.study.title.clone(),
            seeds: (0..results.study.seeds).collect(),
            trials: results.rows.len(),
        });
        let mut results = out.saved();
        results.remove(LOCK);
        let restates = |name: &str| out.is_result(name) && RESTATEMENTS.iter().any(|end| name.ends_with(end));
        let services = lock(&session.trace).services.clone();
        Ok(Self {
            version: if session.defaults == Defaults::LockFormat1 { 1 } else { FORMAT },
            engine: env!("CARGO_PKG_VERSION").to_owned(),
            cpu: cpu(session.evaluator.device),
            script: session.script.path_of(&session.script).unwrap_or_default(),
            services,
            settings: session.settings.given().into_iter().collect(),
            studies: studies.collect(),
            standard,
            inputs: inputs(session)?,
            scripts,
            results: results
                .into_iter()
                .map(|(name, (hash, text))| File { restates: restates(&name), name, hash, text })
                .collect(),
        })
    }

    /// The defaults that its script was run with.
    pub fn get_defaults(&self) -> Defaults {
        if self.version < 2 { Defaults::LockFormat1 } else { Defaults::Current }
    }

    pub fn text(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| Error::input(format!("cannot make the lockfile: {cause}")))
    }

    /// Fails if the file is unreadable, too large, of a later version or damaged, or names a path outside its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let hint = "a run that ends writes it into its output folder";
        let file = std::fs::File::open(path).map_err(|cause| Error::unreadable(path, cause).hint(hint))?;
        if file.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
            return Err(Error::input(format!("{LOCK} can be at most {} MiB", MAX_BYTES >> 20)));
        }
        let damaged = |cause: &str| Error::input(format!("{LOCK} is damaged, or this is no recipe: {cause:.200}"));
        let text = std::io::read_to_string(file.take(MAX_BYTES)).map_err(|cause| damaged(&cause.to_string()))?;
        let table: toml::Table = toml::from_str(&text).map_err(|cause| damaged(cause.message()))?;
        if table.get("version").and_then(toml::Value::as_integer).is_some_and(|version| version > FORMAT.into()) {
            return Err(
                Error::input(format!("this release reads lockfiles up to version {FORMAT}")).hint("upgrade ablate")
            );
        }
        let lock: Self = table.try_into().map_err(|cause: toml::de::Error| damaged(cause.message()))?;
        let files = lock.scripts.iter().chain(&lock.results).map(|file| &file.name);
        let of_inputs = lock.inputs.iter().filter_map(|input| match &input.model {
            Some([_, file]) => Some(file),
            None => (input.kind == Kind::Dataset).then_some(&input.name),
        });
        let refusal =
            files.chain(of_inputs).chain([&lock.script]).find(|name| !stays_inside(name)).map(|name| outside(name));
        refusal.map_or(Ok(lock), Err)
    }
}

pub(super) fn outside(name: &str) -> Error {
    Error::input(format!("the recipe is refused: the path {name:?} leads outside it"))
}

fn inputs(session: &Session) -> Result<Vec<Input>> {
    let trace = lock(&session.trace);
    let input = |kind, name: &str, hash, path: Option<&Path>| {
        let found_at = path.and_then(|path| std::path::absolute(path).ok()?.into_os_string().into_string().ok());
        Input { kind, name: name.to_owned(), model: None, hash, found_at }
    };
    let mut inputs = Vec::new();
    if let Some(data) = &session.data {
        // A script may ask whether there is a table, and never read it.
        let tables =
            trace.tables.iter().filter_map(|name| Some((format!("{name}.parquet"), data.contents(name).ok()?)));
        for (name, hash) in [(DESCRIPTION.to_owned(), data.conventions())].into_iter().chain(tables) {
            inputs.push(input(Kind::Dataset, &name, hash, data.folder().map(|folder| folder.join(&name)).as_deref()));
        }
    }
    for (name, file) in &trace.files {
        inputs.push(match file.contents {
            Some(hash) => input(Kind::Table, name, hash, Some(&file.path)),
            None => input(Kind::File, name, Key::of_file(&file.path)?, Some(&file.path)),
        });
    }
    for (kind, hashes) in [(Kind::HostTable, &trace.host_tables), (Kind::HostFunction, &trace.host_results)] {
        inputs.extend(hashes.iter().map(|(name, &hash)| input(kind, name, hash, None)));
    }
    for (name, model) in &trace.models {
        for (file, hash, path) in model.pinned_files(&session.evaluator.store) {
            let model = Some([model.name().to_owned(), file.to_owned()]);
            inputs.push(Input { model, ..input(Kind::Model, name, hash, Some(&path)) });
        }
    }
    Ok(inputs)
}

fn cpu(device: Device) -> String {
    let model = sysinfo::System::new().ok().and_then(|mut system| {
        system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
        Some(system.cpus().first()?.brand().trim().to_owned())
    });
    let model = model.unwrap_or_default();
    let device = if device == Device::Cpu { String::new() } else { format!(" with device {device}") };
    format!("{model} ({}, {} lanes){device}", std::env::consts::ARCH, crate::models::net::kernels::simd::lanes())
}
