//! Vendor files and feeds into datasets, and a check of what a dataset holds.
//!
//! ```no_run
//! use ablate::ingest::{Import, Kind};
//!
//! let import = Import { market: Some("XNYS".parse()?), ..Import::new(Kind::Prices, ["downloads"]) };
//! println!("{}", import.run("data")?);
//! # Ok::<(), ablate::Error>(())
//! ```

mod collect;
mod folder;
mod import;
mod inspect;
mod kind;
mod limits;
mod merge;
mod splice;

pub use collect::{Collect, Collected, Polled};
pub use import::{DateOrder, DecimalMark, Import, Imported, Reading, Skipped};
pub use inspect::{Finding, Inspected, Inspection};
pub use kind::Kind;

/// `count` with thousands commas.
fn grouped(count: impl ToString) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// As in "1 row" and "1,200 rows".
fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The first few of `items`, and how many more there are.
fn listed<S: AsRef<str>>(items: impl IntoIterator<Item = S>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), grouped(more)),
    }
}

/// Writes lines of a report. A control character in a user's text could rewrite the screen.
fn write_lines(f: &mut std::fmt::Formatter<'_>, lines: &[String]) -> std::fmt::Result {
    f.write_str(&lines.iter().map(|line| line.replace(char::is_control, " ")).collect::<Vec<_>>().join("\n"))
}
