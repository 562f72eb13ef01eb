//! Content-addressed files: one mechanism for resuming, caching and sharing work.
//!
//! An entry is `ROOT/SHELF/KEY`: a format line, the hash of the payload, then the payload. It appears by
//! atomic rename, so a reader sees all of it or none, whatever kills the writer.

mod key;
mod memo;
mod upkeep;

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use key::Key;
pub(crate) use memo::Memo;
pub use upkeep::{Amount, Pruning};
pub(crate) use upkeep::{mark_used, walk};

use crate::error::{Error, Result};
use crate::progress::{Event, Observer};

const FORMAT: &[u8] = b"ablate store 1\n";
const CLAIMS: &str = "claims";
/// How the name of a file that is being written starts.
const PARTIAL: &str = ".partial-";
/// The shelf of costly tables.
pub(crate) const TABLES: &str = "tables";
/// The shelf of trials.
pub(crate) const TRIALS: &str = "trials";

/// A folder of finished work. Any number of threads and processes may share one.
#[derive(Clone)]
pub struct Store {
    root: Arc<Path>,
    /// Where tables and trials go: the root, unless they are of no use to other runs.
    work: Arc<Path>,
    observer: Observer,
}

impl Store {
    /// Opens the store in `root`, creating the folder. Fails if that is impossible.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        fs::create_dir_all(root).map_err(|cause| Error::unwritable(root, cause))?;
        Ok(Self { root: root.into(), work: root.into(), observer: Observer::default() })
    }

    /// Tells `observer` of damaged entries.
    #[must_use]
    pub fn observed_by(self, observer: Observer) -> Self {
        Self { observer, ..self }
    }

    /// This store's models and scores of texts, with tables and trials kept in `scratch`.
    pub(crate) fn with_scratch(self, scratch: &Path) -> Self {
        Self { work: scratch.into(), ..self }
    }

    /// Whether there is such an entry. Its contents are checked when it is read.
    pub fn has(&self, shelf: &str, key: Key) -> bool {
        self.path(shelf, key).exists()
    }

    /// The store's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// An entry's payload. A damaged entry is reported, removed and treated as missing, so that its work is redone.
    /// Fails if the file exists and cannot be read.
    pub fn get(&self, shelf: &str, key: Key) -> Result<Option<Vec<u8>>> {
        let path = self.path(shelf, key);
        let mut bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(Error::unreadable(&path, cause)),
        };
        let parts = bytes.strip_prefix(FORMAT).and_then(|rest| rest.split_first_chunk::<32>());
        if parts.is_some_and(|(checksum, payload)| Key::of(payload).bytes() == checksum) {
            bytes.drain(..FORMAT.len() + 32);
            mark_used(&path);
            return Ok(Some(bytes));
        }
        self.observer.tell(Event::Warning(&format!("store entry {} is damaged; redoing its work", path.display())));
        // If it cannot be removed, the next `put` replaces it or says why it cannot.
        let _ = fs::remove_file(&path);
        Ok(None)
    }

    /// Adds or replaces an entry. Fails, leaving the store as it was, if the disk refuses.
    pub fn put(&self, shelf: &str, key: Key, payload: &[u8]) -> Result<()> {
        write_atomically(&self.path(shelf, key), &[FORMAT, Key::of(payload).bytes(), payload])
    }

    /// Removes an entry that no later run needs. One that cannot be removed is left to pruning.
    pub(crate) fn remove(&self, namespace: &str, key: Key) {
        let _ = fs::remove_file(self.path(namespace, key));
    }

    /// The keys on a shelf, sorted.
    pub fn keys(&self, shelf: &str) -> Vec<Key> {
        let entries = fs::read_dir(self.folder(shelf)).into_iter().flatten().flatten();
        let mut keys: Vec<Key> = entries.filter_map(|entry| Key::parse(entry.file_name().to_str()?)).collect();
        keys.sort_unstable();
        keys
    }

    /// Announces that the caller is computing `key`, so that other processes do something else first.
    /// `None` means that another holds the claim and `wait` is false. A claim ends with its process.
    pub fn claim(&self, key: Key, wait: bool) -> Option<Claim> {
        let path = self.path(CLAIMS, key);
        // Claims only save repeated work, so a file system that cannot lock grants them all.
        let file = fs::create_dir_all(self.folder(CLAIMS)).and_then(|()| File::create(&path)).ok();
        if let Some(file) = &file
            && matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        {
            if !wait {
                return None;
            }
            let _ = file.lock();
        }
        Some(Claim { path, _lock: file })
    }

    fn path(&self, shelf: &str, key: Key) -> PathBuf {
        self.folder(shelf).join(key.to_string())
    }

    fn folder(&self, shelf: &str) -> PathBuf {
        if [TABLES, TRIALS, CLAIMS].contains(&shelf) { &self.work } else { &self.root }.join(shelf)
    }
}

/// Held while a piece of work is being computed.
pub struct Claim {
    path: PathBuf,
    _lock: Option<File>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Whether `name`, joined to a folder, is something inside that folder.
pub(crate) fn stays_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

/// Writes `parts` as the file `path`, creating its folder. On failure an earlier file is left whole.
pub(crate) fn write_atomically(path: &Path, parts: &[&[u8]]) -> Result<()> {
    fill_atomically(path, |file| parts.iter().try_for_each(|part| file.write_all(part)))
}

/// [`write_atomically`] for contents that are made piece by piece.
pub(crate) fn fill_atomically(path: &Path, fill: impl FnOnce(&mut File) -> std::io::Result<()>) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // `File::create_new` gives the usual permissions, where a default temporary file is private.
        let mut file = tempfile::Builder::new().prefix(PARTIAL).make_in(folder, |path| File::create_new(path))?;
        fill(file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::unwritable(path, cause))
}

/// Joins byte strings into one payload, each after its length.
pub(crate) fn pack(parts: &[&[u8]]) -> Vec<u8> {
    let mut payload = Vec::with_capacity(parts.iter().map(|part| part.len() + 8).sum());
    for part in parts {
        payload.extend((part.len() as u64).to_le_bytes());
        payload.extend(*part);
    }
    payload
}

/// Splits what [`pack`] joined.
pub(crate) fn unpack<const N: usize>(mut payload: &[u8]) -> Option<[&[u8]; N]> {
    let mut parts = [&payload[..0]; N];
    for part in &mut parts {
        let (length, rest) = payload.split_first_chunk::<8>()?;
        (*part, payload) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    }
    payload.is_empty().then_some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_byte_or_cut_makes_an_entry_missing() {
        let folder = tempfile::tempdir().unwrap();
        let (store, key) = (Store::open(folder.path()).unwrap(), Key::of(b"question"));
        store.put("shelf", key, b"answer").unwrap();
        assert_eq!(store.get("shelf", key).unwrap().unwrap(), b"answer");
        let whole = fs::read(store.path("shelf", key)).unwrap();
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped[..], &whole[..position]] {
                fs::write(store.path("shelf", key), damaged).unwrap();
                assert_eq!(store.get("shelf", key).unwrap(), None);
            }
        }
    }

    #[test]
    fn a_claim_excludes_others_until_it_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let (store, key) = (Store::open(folder.path()).unwrap(), Key::of(b"work"));
        let claim = store.claim(key, false).unwrap();
        assert!(store.claim(key, false).is_none());
        drop(claim);
        assert!(store.claim(key, false).is_some());
    }
}
