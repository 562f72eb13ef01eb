//! The output folder, which shows one run and nothing left over from an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::store::{Key, stays_inside, write_atomically};
use crate::table::lock;

/// Lists the files of the last run, so that only those are ever removed.
const MANIFEST: &str = ".ablate-files";
/// The largest CSV file whose text a lockfile holds.
const MAX_KEPT: usize = 16 << 20;

type Saved = BTreeMap<String, (Key, Option<String>)>;

/// Where one run's results go.
pub struct Output {
    root: PathBuf,
    /// The names of the results.
    files: Mutex<BTreeSet<String>>,
    saved: Mutex<Saved>,
}

impl Output {
    /// Nothing is created until the first file is saved.
    pub fn new(root: PathBuf) -> Self {
        Self { root, files: Mutex::default(), saved: Mutex::default() }
    }

    /// Where the file `name` goes; `None` unless that is inside the folder.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        stays_inside(name).then(|| self.root.join(name))
    }

    pub(crate) fn save(&self, name: &str, bytes: Result<Vec<u8>>) -> Result<PathBuf> {
        if lock(&self.files).insert(name.to_owned()) && lock(&self.saved).contains_key(name) {
            return Err(taken(name));
        }
        self.put(name, &bytes?)
    }

    /// For a file that the script itself names, which no later run removes.
    pub(crate) fn save_for_script(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        if self.is_result(name) { Err(taken(name)) } else { self.put(name, bytes) }
    }

    /// Whether the run itself made the file `name`, and not its script.
    pub(crate) fn is_result(&self, name: &str) -> bool {
        lock(&self.files).contains(name)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let (path, hash) = (self.root.join(name), Key::of(bytes));
        // Models seldom change between runs, and reading one costs less than replacing it.
        if !Key::of_file(&path).is_ok_and(|found| found == hash) {
            write_atomically(&path, &[bytes])?;
        }
        let text =
            (name.ends_with(".csv") && bytes.len() <= MAX_KEPT).then(|| String::from_utf8_lossy(bytes).into_owned());
        lock(&self.saved).insert(name.to_owned(), (hash, text));
        Ok(path)
    }

    /// For a file that several trials or studies may share.
    pub(crate) fn save_once(&self, name: &str, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        if lock(&self.saved).contains_key(name) { Ok(()) } else { self.save(name, bytes()).map(drop) }
    }

    /// The hash of each file that this run saved, with the text of tables of figures.
    pub(crate) fn saved(&self) -> Saved {
        lock(&self.saved).clone()
    }

    /// Removes the results of the last run that this one did not replace, unless this one saved none.
    /// Fails if the list of files cannot be written.
    pub fn tidy(&self) -> Result<()> {
        let files = lock(&self.files);
        if files.is_empty() {
            return Ok(());
        }
        let earlier = std::fs::read_to_string(self.root.join(MANIFEST)).unwrap_or_default();
        let saved = lock(&self.saved);
        for path in earlier
            .lines()
            .filter(|name| !files.contains(*name) && !saved.contains_key(*name))
            .filter_map(|name| self.path(name))
        {
            let _ = std::fs::remove_file(&path);
            // Folders go only when empty.
            path.ancestors()
                .skip(1)
                .take_while(|folder| *folder != self.root)
                .for_each(|folder| _ = std::fs::remove_dir(folder));
        }
        write_atomically(&self.root.join(MANIFEST), &[files.iter().cloned().collect::<Vec<_>>().join("\n").as_bytes()])
    }
}

fn taken(name: &str) -> Error {
    Error::script(format!("the script writes `{name}`, which is one of the run's own results"))
        .hint("choose another name")
}
