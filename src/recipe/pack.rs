//! Makes one file of a run.

use std::path::{Path, PathBuf};

use super::LOCK;
use super::archive::{self, Contents};
use super::lock::{File, Input, Kind, Lock};
use crate::error::{Error, Result};
use crate::store::{Key, walk};

/// The folder of a recipe that holds its scripts.
pub(super) const SCRIPTS: &str = "scripts";
/// How deep a table's folder of parts is searched.
const PART_DEPTH: usize = 16;

/// What goes into a recipe besides its lockfile and scripts.
#[derive(Clone, Debug, Default)]
pub struct Packing {
    /// Whether the dataset's tables, the other files and the pretrained models that the run read do.
    pub with_data: bool,
    /// Where the dataset is, if it has moved since the run.
    pub data: Option<PathBuf>,
}

/// What a recipe holds.
#[derive(Clone, Debug)]
pub struct Packed {
    /// The names of its files.
    pub files: Vec<String>,
    /// The inputs that whoever verifies it has to have.
    pub left_out: Vec<String>,
}

/// Packs the run whose output folder is `out` into the file `to`.
///
/// Fails if there is no lockfile, a result or an input is no longer what that says, `to` is a file but no recipe, or the
/// disk refuses.
pub fn pack(out: &Path, to: &Path, packing: &Packing) -> Result<Packed> {
    let mut lock = Lock::read(&out.join(LOCK))?;
    if let Some(change) =
        changed_results(lock.results.iter().filter(|file| !file.restates && out.join(&file.name).exists()), out).pop()
    {
        return Err(Error::input(change).hint("run the script again, which takes its trials from the store"));
    }
    if to.exists() && !archive::is_recipe(to) {
        return Err(
            Error::input(format!("{} is there already, and is no recipe", to.display())).hint("choose another name")
        );
    }
    let mut data = Vec::new();
    let is_packed = |input: &Input| packing.with_data && !input.is_from_host();
    for input in lock.inputs.iter().filter(|input| is_packed(input)) {
        data.extend(entries_of(input, packing)?);
    }
    let mut left_out: Vec<String> =
        lock.inputs.iter().filter(|input| !is_packed(input)).map(|input| input.name.clone()).collect();
    left_out.dedup();
    lock.inputs.iter_mut().for_each(|input| input.found_at = None);

    let mut entries = vec![(LOCK.to_owned(), Contents::Text(lock.text()?))];
    for script in &lock.scripts {
        entries.push((format!("{SCRIPTS}/{}", script.name), Contents::Text(script.text.clone().unwrap_or_default())));
    }
    entries.extend(data);
    archive::write(&entries, to)?;
    Ok(Packed { files: entries.into_iter().map(|(name, _)| name).collect(), left_out })
}

/// A sentence for each of `results` that is not in `out` as it was.
pub(super) fn changed_results<'a>(results: impl Iterator<Item = &'a File>, out: &Path) -> Vec<String> {
    let change = |file: &File| match Key::of_file(&out.join(&file.name)) {
        Ok(hash) if hash == file.hash => None,
        Ok(_) => Some(format!("{} in the output folder has changed since the run", file.name)),
        Err(_) => Some(format!("{} is missing from the output folder", file.name)),
    };
    results.filter_map(change).collect()
}

fn entries_of(input: &Input, packing: &Packing) -> Result<Vec<(String, Contents)>> {
    let moved = packing.data.as_ref().filter(|_| input.kind == Kind::Dataset).map(|folder| folder.join(&input.name));
    let hint = match input.kind {
        Kind::Dataset => "give the dataset as it was with --data DIR, or run the script again",
        _ => "run the script again",
    };
    let path = moved.or(input.found_at.as_ref().map(PathBuf::from));
    let path = path.ok_or_else(|| Error::input(format!("{} was not read from a file", input.label())).hint(hint))?;
    if input.hash_at(&path).map_err(|error| error.hint(hint))? != input.hash {
        return Err(Error::input(format!("{} has changed since the run", input.label())).hint(hint));
    }
    let home = input.model.as_ref().map_or(input.home(), |[_, file]| format!("{}/{file}", input.home()));
    if !path.is_dir() {
        return Ok(vec![(home, Contents::File(path))]);
    }
    let part = |file: PathBuf| {
        let within = file.strip_prefix(&path).unwrap_or(&file).iter().map(|name| name.to_string_lossy());
        (format!("{home}/{}", within.collect::<Vec<_>>().join("/")), Contents::File(file))
    };
    Ok(walk(&path, PART_DEPTH).into_iter().map(part).collect())
}
