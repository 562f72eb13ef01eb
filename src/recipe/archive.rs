//! A recipe's container: a zip file, unpacked as a stranger's.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::lock::outside;
use crate::error::{Error, Result};
use crate::store::{fill_atomically, stays_inside};

const MAX_ENTRIES: usize = 100_000;
/// Only text is compressed, so a recipe unpacks to little more than its own size.
const MAX_GROWTH: u64 = 20;
const ALLOWANCE: u64 = 300 << 20;

pub(super) enum Contents {
    Text(String),
    File(PathBuf),
}

/// The same entries give the same bytes. Fails, leaving any earlier file whole, if a file cannot be read or written.
pub(super) fn write(entries: &[(String, Contents)], path: &Path) -> Result<()> {
    fill_atomically(path, |file| {
        let mut archive = ZipWriter::new(BufWriter::new(file));
        for (name, contents) in entries {
            match contents {
                Contents::Text(text) => {
                    archive
                        .start_file(name, SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated))?;
                    archive.write_all(text.as_bytes())?;
                }
                Contents::File(path) => {
                    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
                    archive.start_file(name, options.large_file(true))?;
                    io::copy(&mut File::open(path)?, &mut archive)?;
                }
            }
        }
        archive.finish()?.flush()
    })
}

pub(super) fn is_archive(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"PK"
}

/// Whether it is a zip file with a lockfile. Spreadsheets and data come as zip files too.
pub(super) fn is_recipe(path: &Path) -> bool {
    let archive = File::open(path).ok().and_then(|file| ZipArchive::new(BufReader::new(file)).ok());
    archive.is_some_and(|archive| archive.index_for_name(super::LOCK).is_some())
}

/// Unpacks plain files into the empty `folder`.
/// Fails on a link, a path that leads outside, or more bytes than were declared or are plausible.
pub(super) fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let damaged =
        |cause: &dyn std::fmt::Display| Error::unreadable(path, cause).hint("the recipe is damaged or cut short");
    let refuse = |reason: String| Err(Error::input(format!("the recipe is refused: {reason}")));
    let file = File::open(path).map_err(|cause| damaged(&cause))?;
    let most = ALLOWANCE + MAX_GROWTH * file.metadata().map_err(|cause| damaged(&cause))?.len();
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|cause| damaged(&cause))?;
    if archive.len() > MAX_ENTRIES {
        return refuse(format!("it has more than {MAX_ENTRIES} files"));
    }
    let (mut files, mut total) = (Vec::new(), 0u64);
    for at in 0..archive.len() {
        let entry = archive.by_index_raw(at).map_err(|cause| damaged(&cause))?;
        let name = entry.name().map_err(|cause| damaged(&cause))?.into_owned();
        // Windows reads a backslash as a slash, and a recipe means the same everywhere.
        if !stays_inside(&name) || name.contains('\\') || entry.is_symlink() {
            return Err(outside(&name));
        }
        total = total.saturating_add(entry.size());
        files.extend((!entry.is_dir()).then_some((at, name, entry.size())));
    }
    if total > most {
        return refuse(format!("it would unpack to {total} bytes, and one of its size can to at most {most}"));
    }
    for (at, name, size) in files {
        let target = folder.join(&name);
        let created = fs::create_dir_all(target.parent().unwrap_or(folder)).and_then(|()| File::create_new(&target));
        let mut created = created.map_err(|cause| damaged(&format_args!("cannot unpack {name:?}: {cause}")))?;
        let entry = archive.by_index(at).map_err(|cause| damaged(&cause))?;
        match io::copy(&mut entry.take(size + 1), &mut created) {
            Ok(copied) if copied <= size => {}
            Ok(_) => return refuse(format!("{name:?} unpacks to more than the {size} bytes that it declares")),
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => return Err(Error::unwritable(&target, cause)),
            Err(cause) => return refuse(format!("{name:?} is not the {size} bytes that it declares: {cause}")),
        }
    }
    Ok(())
}
