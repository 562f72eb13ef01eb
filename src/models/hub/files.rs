//! Model files in the store. They are too large to pass through memory on the way in, so they lie there as plain
//! files named by their hash.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::error::{Error, Result};
use crate::store::{Key, Store};

fn folder(store: &Store) -> PathBuf {
    store.root().join("models").join("files")
}

/// A file known by its contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PinnedFile {
    pub key: Key,
    size: u64,
}

impl PinnedFile {
    fn of(hasher: &blake3::Hasher) -> Self {
        Self { key: hasher.finalize().into(), size: hasher.count() }
    }

    /// Copies the file at `path` into the store, unless it is there already.
    pub fn copy(path: &Path, store: &Store) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, error);
        let open = || File::open(path).map_err(unreadable);
        let pinned = Self::of(blake3::Hasher::new().update_reader(open()?).map_err(unreadable)?);
        if pinned.is_in(store) {
            return Ok(pinned);
        }
        let mut arrival = Arrival::new(store)?;
        for_each_block(open()?, unreadable, |block| arrival.write(block))?;
        arrival.finish(store)
    }

    pub fn path(&self, store: &Store) -> PathBuf {
        folder(store).join(self.key.to_string())
    }

    /// Whether the store has a file of this name and size. Its contents are checked when it is read.
    pub fn is_in(&self, store: &Store) -> bool {
        crate::store::mark_used(&self.path(store));
        self.path(store).metadata().is_ok_and(|found| found.len() == self.size)
    }

    /// The contents. A damaged file is removed, so that resolving the model again replaces it.
    pub fn read(&self, store: &Store) -> Result<Vec<u8>> {
        const CURE: &str = "run again to fetch it afresh";
        let path = self.path(store);
        let bytes = std::fs::read(&path).map_err(|error| Error::unreadable(&path, error).hint(CURE))?;
        if Self::of(blake3::Hasher::new().update(&bytes)) != *self {
            std::fs::remove_file(&path).map_err(|error| Error::unwritable(&path, error).within("it is damaged"))?;
            return Err(Error::input("the store's copy was damaged, and has been removed").hint(CURE));
        }
        Ok(bytes)
    }
}

/// A file on its way into the store. Dropped unfinished, it leaves nothing behind.
pub(super) struct Arrival {
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Arrival {
    pub fn new(store: &Store) -> Result<Self> {
        let folder = folder(store);
        // `File::create_new` gives the usual permissions, so that others can share the store.
        let create = |()| tempfile::Builder::new().prefix(".partial-").make_in(&folder, |path| File::create_new(path));
        let file =
            std::fs::create_dir_all(&folder).and_then(create).map_err(|error| Error::unwritable(&folder, error))?;
        Ok(Self { file, hasher: blake3::Hasher::new() })
    }

    pub fn size(&self) -> u64 {
        self.hasher.count()
    }

    pub fn write(&mut self, block: &[u8]) -> Result<()> {
        crate::cancel::check()?;
        self.hasher.update(block);
        self.file.as_file().write_all(block).map_err(|error| Error::unwritable(self.file.path(), error))
    }

    pub fn finish(self, store: &Store) -> Result<PinnedFile> {
        let pinned = PinnedFile::of(&self.hasher);
        let path = pinned.path(store);
        self.file.persist(&path).map_err(|error| Error::unwritable(&path, error.error))?;
        Ok(pinned)
    }
}

/// Reads to the end. Unlike `io::copy`, it keeps a failure to read apart from a failure to write.
pub(super) fn for_each_block<E>(
    mut reader: impl std::io::Read,
    unreadable: impl Fn(std::io::Error) -> E,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut block = vec![0; 1 << 18];
    loop {
        match reader.read(&mut block) {
            Ok(0) => return Ok(()),
            Ok(length) => visit(&block[..length])?,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(error)),
        }
    }
}
