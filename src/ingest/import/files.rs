//! Finds the files of an import, and reads each in its own format.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use super::header::Names;
use super::sheet::{Column, Sheet};
use super::{delimited, json, workbook};
use crate::error::{Error, Result};
use crate::ingest::folder::DESCRIPTION;
use crate::ingest::kind::Kind;
use crate::ingest::limits::{CELLS, FILE_BYTES, FILES, Limit, ROWS};
use crate::table::parts::{ParquetFile, files_in};

pub(super) const EXTENSIONS: [&str; 14] =
    ["csv", "tsv", "tab", "txt", "xlsx", "xlsm", "xls", "json", "jsonl", "ndjson", "parquet", "parq", "pq", "gz"];

/// The files to read, and those in folders that are passed over.
pub(super) fn find(paths: &[PathBuf], kind: Kind) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut files, mut ignored) = (Vec::new(), Vec::new());
    let is_wanted = |file: &PathBuf| {
        let extension = file.extension().unwrap_or_default();
        let stem = file.file_stem().unwrap_or_default();
        let is_other_table = stem != kind.name()
            && (stem == "members" || Kind::ALL.iter().any(|other| stem == other.name()))
            && file.with_file_name(DESCRIPTION).exists();
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            && !is_other_table
            && !stem.eq_ignore_ascii_case("readme")
    };
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let (wanted, others): (Vec<_>, Vec<_>) = files_in(path)?.into_iter().partition(is_wanted);
        if wanted.is_empty() {
            return Err(Error::input(format!("{} holds no file to import", path.display()))
                .hint(format!("names must end in one of {}", EXTENSIONS.join(", "))));
        }
        files.extend(wanted);
        ignored.extend(others);
    }
    FILES.check(files.len() as u64)?;
    Ok((files, ignored))
}

/// The sheets of a file. Its contents tell the format, since vendors give text files any ending.
pub(super) fn read(path: &Path, names: &Names) -> Result<Vec<Sheet>> {
    let within = |error: Error| error.within(path.display());
    let file = std::fs::File::open(path).map_err(|cause| Error::unreadable(path, cause))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    FILE_BYTES.check(size).map_err(within)?;
    // A pipe has no size until it is read.
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(FILE_BYTES.most + 1).read_to_end(&mut bytes).map_err(|cause| Error::unreadable(path, cause))?;
    FILE_BYTES.check(bytes.len() as u64).map_err(within)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = gunzip(&bytes).map_err(within)?;
    }
    match bytes[..] {
        [b'P', b'A', b'R', b'1', ..] => Ok(vec![parquet(path, bytes)?]),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => workbook::read(&bytes).map_err(within),
        _ => Ok(vec![text(&bytes, path, names).map_err(within)?]),
    }
}

/// Checks the limit against the part read so far, so that a bomb is refused at its start.
fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let (mut decoder, mut bytes) = (flate2::bufread::MultiGzDecoder::new(packed), Vec::new());
    let damaged = |cause| Error::input(format!("it is not a whole gzip file: {cause}"));
    while decoder.by_ref().take(8 << 20).read_to_end(&mut bytes).map_err(damaged)? > 0 {
        Limit::unpacked(packed.len() - decoder.get_ref().len()).check(bytes.len() as u64)?;
    }
    Ok(bytes)
}

fn parquet(path: &Path, bytes: Vec<u8>) -> Result<Sheet> {
    let file = ParquetFile::new(path, bytes)?;
    let (rows, unpacked) = file.size();
    let checked = ROWS.check(rows).and(FILE_BYTES.check(unpacked)).and(CELLS.check(rows.saturating_mul(file.width())));
    checked.map_err(|error| error.within(path.display()))?;
    let columns: Vec<_> = file.columns()?.into_iter().map(|(name, values)| Column::new(name, values)).collect();
    let lines = Arc::new((1..=columns.first().map_or(0, |column| column.values.len() as u32)).collect());
    Ok(Sheet { format: "Parquet".to_owned(), columns, is_named: true, lines, unit: "row", ..Sheet::default() })
}

fn text(bytes: &[u8], path: &Path, names: &Names) -> Result<Sheet> {
    let (text, encoding, is_damaged) = decode(bytes);
    if is_damaged {
        return Err(Error::input(format!("it is not valid {} text", encoding.name())).hint("save it as UTF-8"));
    }
    match text.trim_start().as_bytes().first() {
        None => Err(Error::input("the file is empty").hint("export it again")),
        Some(b'{' | b'[') if json::looks_like(&text) => json::read(&text),
        _ if path.extension().is_some_and(|end| end.to_string_lossy().contains("json")) => json::read(&text),
        _ => delimited::read(&text, encoding.name(), names),
    }
}

fn decode(bytes: &[u8]) -> (Cow<'_, str>, &'static Encoding, bool) {
    // The detector is slow, and sure after a few pages.
    let sample = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + (16 << 10));
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..sample], sample == bytes.len());
    detector.guess(None, Utf8Detection::Allow).decode(bytes)
}
