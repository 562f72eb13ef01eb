//! Text with separators.

use std::borrow::Cow;

use super::header::{Names, SEARCHED_ROWS, SURE_SCORE};
use super::sheet::{Sheet, SheetBuilder};
use crate::error::{Error, Result};

const SEPARATORS: [(u8, &str); 4] = [(b',', "comma"), (b';', "semicolon"), (b'\t', "tab"), (b'|', "bar")];

pub(super) fn read(text: &str, encoding: &str, names: &Names) -> Result<Sheet> {
    let ((separator, word), header) = find_separator(text, names);
    let is_spaced = header.as_bytes().windows(2).any(|pair| pair == [separator, b' ']) && text.contains(" \"");
    let text = if is_spaced { Cow::Owned(without_spaces_before_quotes(text, separator)) } else { Cow::Borrowed(text) };
    let bytes = text.as_bytes();
    let line_end = if memchr::memchr(b'\n', bytes).is_some() { b'\n' } else { b'\r' };
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(bytes);
    let (mut sheet, mut record) = (SheetBuilder::default(), csv::ByteRecord::new());
    let (mut start, mut line, mut widths) = (0, 1, (0, 0));
    while reader.read_byte_record(&mut record).map_err(|cause| Error::input(cause.to_string()))? {
        let raw = &bytes[start..reader.position().byte() as usize];
        start += raw.len();
        let (blank, raw) = raw.split_at(raw.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
        line += blank.iter().filter(|&&byte| byte == line_end).count();
        // Without quotes, a row is its cells and a byte after each.
        let is_plain = raw.len() == record.as_slice().len() + record.len() && start < bytes.len();
        let inner_lines = if is_plain { 0 } else { memchr::memchr_iter(line_end, record.as_slice()).count() };
        if inner_lines > 0 && has_stray_quote(&record, &String::from_utf8_lossy(raw)) {
            return Err(Error::input(format!(
                "line {line}: a quote opens and is not closed, so it swallows the next lines"
            ))
            .hint("put the cell in quotes, and double the quotes inside it"));
        }
        sheet.start_row(line)?;
        if separator == b'\t' && memchr::memchr(b'"', raw).is_some() {
            keep_quotations(&String::from_utf8_lossy(raw), record.len(), &mut sheet)?;
        }
        record.iter().enumerate().try_for_each(|(column, cell)| sheet.set(column, cell, false))?;
        line += inner_lines + usize::from(raw.last() == Some(&line_end));
        widths = (widths.1, record.len());
        if line == SEARCHED_ROWS * 2 {
            sheet.expect(bytes.len() / start * 5 / 4);
        }
    }
    let is_cut_short = widths.1 < widths.0 && !text.ends_with(['\n', '\r']);
    let sheet = sheet.finish(format!("{word}-separated {encoding}"), "line")?;
    Ok(Sheet { separator: Some(separator), is_cut_short, ..sheet })
}

/// The separator that makes a line look most like a header, and that line. With no header, the one that most lines have.
fn find_separator<'a>(text: &'a str, names: &Names) -> ((u8, &'static str), &'a str) {
    let head = &text[..text.floor_char_boundary(1 << 20)];
    let mut lines = Vec::new();
    for line in head.split(['\n', '\r']).filter(|line| !line.is_empty()).take(SEARCHED_ROWS) {
        let is_header = |(separator, _): &(u8, &str)| names.score(line.split(char::from(*separator))) >= SURE_SCORE;
        if let Some(separator) = SEPARATORS.into_iter().find(is_header) {
            return (separator, line);
        }
        lines.push(line);
    }
    let rated = SEPARATORS.map(|separator| {
        let cut = char::from(separator.0);
        let holding = || lines.iter().filter(|line| line.contains(cut));
        let best = holding().rev().map(|line| (names.score(line.split(cut)), *line)).max_by_key(|(score, _)| *score);
        let (score, line) = best.unwrap_or_default();
        ((score, holding().count()), (separator, line))
    });
    // Of equals the last wins, since a comma may be a decimal mark.
    rated.into_iter().max_by_key(|(rating, _)| *rating).map_or((SEPARATORS[0], ""), |(_, found)| found)
}

/// A quote opens a cell only straight after the separator, so `a, "b, c"` would be three cells.
fn without_spaces_before_quotes(text: &str, separator: u8) -> String {
    let mut tight = String::with_capacity(text.len());
    let (mut is_quoted, mut just_closed) = (false, false);
    for piece in text.split_inclusive('"') {
        let before = piece.strip_suffix('"').map(|before| before.trim_end_matches(' '));
        let opens = |before: &&str| {
            !is_quoted
                && (before.ends_with([char::from(separator), '\n', '\r'])
                    || piece == "\"" && (just_closed || tight.is_empty()))
        };
        let opening = before.filter(opens);
        tight.extend(opening.map_or([piece, ""], |before| [before, "\""]));
        (is_quoted, just_closed) = (opening.is_some(), is_quoted);
    }
    tight
}

/// Whether a cell of several lines is not written as a whole in quotes.
fn has_stray_quote(record: &csv::ByteRecord, raw: &str) -> bool {
    let mut long = record.iter().map(String::from_utf8_lossy).filter(|cell| cell.contains(['\n', '\r']));
    long.any(|cell| {
        !raw.contains(&format!("\"{}\"", cell.trim_end_matches(' ').replace('"', "\"\"")))
            && !raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
    })
}

/// Programs write tab-separated text without quoting, so the quotes of `"Buy" says analyst` are part of the cell.
fn keep_quotations(line: &str, cells: usize, sheet: &mut SheetBuilder) -> Result<()> {
    let parts = || line.split('\t').map(str::trim).enumerate();
    let mut quotations = parts().filter(|(_, part)| part.starts_with('"') && !part.ends_with('"'));
    if parts().count() != cells {
        return Ok(());
    }
    quotations.try_for_each(|(column, part)| sheet.set(column, part, false))
}
