//! What a store holds, and the removal of what has gone unused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{CLAIMS, Key, PARTIAL, Store};
use crate::error::{Error, Result};

/// A file that has not been written to for this long has lost its writer.
const ABANDONED: Duration = Duration::from_secs(3600);
/// They take no room, and without them a model's name could come to stand for other weights.
const PINS: &str = "models/pins";
/// The name under which unfinished files and dead claims are counted.
const LEFTOVERS: &str = "leftovers";

/// A number of entries and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// How many files.
    pub entries: usize,
    /// Their bytes together.
    pub bytes: u64,
}

/// What to remove besides the leftovers of killed runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruning {
    /// Entries that no run has used for this long.
    pub older_than: Option<Duration>,
    /// The least recently used entries, until no more than this many bytes are left.
    pub max_bytes: Option<u64>,
    /// Count what would go, and remove nothing.
    pub dry_run: bool,
}

struct Entry {
    path: PathBuf,
    kind: String,
    bytes: u64,
    unused_for: Duration,
}

impl Store {
    /// What it holds of each kind of work.
    pub fn usage(&self) -> BTreeMap<String, Amount> {
        tally(&self.entries())
    }

    /// Removes entries, and gives what went. Files that the store did not name are never touched.
    /// Fails if a file cannot be removed.
    pub fn prune(&self, pruning: Pruning) -> Result<BTreeMap<String, Amount>> {
        let mut entries = self.entries();
        entries.retain(|entry| !entry.path.starts_with(self.root.join(PINS)));
        entries.sort_by_key(|entry| entry.unused_for);
        let mut newer = 0;
        entries.retain(|entry| {
            newer += if entry.kind == LEFTOVERS { 0 } else { entry.bytes };
            entry.kind == LEFTOVERS
                || pruning.older_than.is_some_and(|age| entry.unused_for >= age)
                || pruning.max_bytes.is_some_and(|most| newer > most)
        });
        for entry in entries.iter().filter(|_| !pruning.dry_run) {
            match fs::remove_file(&entry.path) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                    return Err(Error::unwritable(&entry.path, cause));
                }
                _ => {}
            }
        }
        Ok(tally(&entries))
    }

    fn entries(&self) -> Vec<Entry> {
        let shelves = walk(&self.root, 3).into_iter().filter_map(|path| {
            let shelf = path.parent()?.strip_prefix(&self.root).ok()?.iter().next()?.to_str()?.to_owned();
            let (name, metadata) = (path.file_name()?.to_str()?, path.metadata().ok()?);
            let unused_for = metadata.modified().ok()?.elapsed().unwrap_or_default();
            let kind = match Key::parse(name) {
                Some(_) if shelf == CLAIMS => File::open(&path).ok()?.try_lock().ok().map(|()| LEFTOVERS.to_owned())?,
                Some(key) if is_entry(&path, key, &self.root) => shelf,
                None if name.starts_with(PARTIAL) && unused_for > ABANDONED => LEFTOVERS.to_owned(),
                _ => return None,
            };
            Some(Entry { bytes: metadata.len(), path, kind, unused_for })
        });
        shelves.collect()
    }
}

/// Other programs name files by hashes too, and a store may have been pointed at any folder.
fn is_entry(path: &Path, key: Key, root: &Path) -> bool {
    let mut start = [0; b"ablate store".len()];
    let read = File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    path == root.join("models/files").join(key.to_string()) || read.is_ok() && super::FORMAT.starts_with(&start)
}

/// The plain files down to `depth` folders below `folder`, sorted. Links are not followed.
pub(crate) fn walk(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_file() => files.push(entry.path()),
            Ok(kind) if kind.is_dir() && depth > 0 => files.extend(walk(&entry.path(), depth - 1)),
            _ => {}
        }
    }
    files.sort();
    files
}

fn tally(entries: &[Entry]) -> BTreeMap<String, Amount> {
    let mut amounts = BTreeMap::<String, Amount>::new();
    for entry in entries {
        let amount = amounts.entry(entry.kind.clone()).or_default();
        *amount = Amount { entries: amount.entries + 1, bytes: amount.bytes + entry.bytes };
    }
    amounts
}

/// Records that a file was used, for pruning. A store that cannot be written can still be read.
pub(crate) fn mark_used(path: &Path) {
    let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
}
