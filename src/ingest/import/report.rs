//! What an import understood and did.

use std::fmt;
use std::path::PathBuf;

use crate::ingest::{counted, grouped, listed, write_lines};

/// The account of an import. `Display` gives it as the command prints it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Imported {
    /// The table's file.
    pub file: PathBuf,
    /// How each file or sheet was read.
    pub readings: Vec<Reading>,
    /// Rows with a new key.
    pub added: usize,
    /// Stored rows in which a value changed or was filled in.
    pub replaced: usize,
    /// Stored rows that the files only repeated.
    pub unchanged: usize,
    /// Rows of the files that were left out.
    pub skipped: Vec<Skipped>,
    /// The rows that the table now has.
    pub total: usize,
    /// Anything else that the user should know.
    pub notes: Vec<String>,
}

/// How one file or sheet was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The file, and the sheet of a workbook.
    pub source: String,
    /// The symbol of all its rows, unless a column gives them.
    pub symbol: Option<String>,
    /// How many rows it gave.
    pub rows: usize,
    /// Subjects such as `columns` and `numbers`, and what was understood of each.
    pub facts: Vec<(&'static str, String)>,
}

/// Rows that were left out for one reason.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// Such as "no close".
    pub reason: String,
    /// How many.
    pub rows: usize,
    /// The file and line of the first.
    pub first: String,
}

impl Imported {
    pub(super) fn skip(&mut self, reason: &str, rows: usize, first: impl FnOnce() -> String) {
        match self.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => skipped.rows += rows,
            None => self.skipped.push(Skipped { reason: reason.to_owned(), rows, first: first() }),
        }
    }
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Files that were read alike are shown together.
        let (mut groups, mut positions) = (Vec::<Vec<&Reading>>::new(), foldhash::HashMap::default());
        for reading in &self.readings {
            let position = *positions.entry(&reading.facts).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(reading);
        }
        let mut lines = Vec::new();
        for group in groups {
            let mut sources: Vec<&String> = group.iter().map(|reading| &reading.source).collect();
            sources.dedup();
            lines.push(format!(
                "{}: {}",
                listed(sources, 3),
                counted(group.iter().map(|reading| reading.rows).sum(), "row")
            ));
            let symbols = listed(group.iter().filter_map(|reading| reading.symbol.as_ref()), 8);
            for (subject, fact) in &group[0].facts {
                let named =
                    if *subject == "symbol" && !symbols.is_empty() { format!("{symbols}, ") } else { String::new() };
                lines.push(format!("  {subject:<11}{named}{fact}"));
            }
        }
        let skipped = self.skipped.iter().map(|skipped| skipped.rows).sum();
        let [added, replaced, unchanged, skipped] = [self.added, self.replaced, self.unchanged, skipped].map(grouped);
        let (file, total) = (self.file.display(), counted(self.total, "row"));
        lines.push(format!(
            "{file}: {added} added, {replaced} replaced, {unchanged} unchanged, {skipped} skipped; it has {total}"
        ));
        for Skipped { reason, rows, first } in &self.skipped {
            lines.push(format!("  {:<11}{}: {reason}, first in {first}", "skipped", counted(*rows, "row")));
        }
        lines.extend(self.notes.iter().map(|note| format!("  {:<11}{note}", "note")));
        write_lines(f, &lines)
    }
}
