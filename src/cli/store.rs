//! `ablate store`.

use std::collections::BTreeMap;
use std::time::Duration;

use ablate::Result;
use ablate::report::table_text;
use ablate::store::{Amount, Pruning, Store};
use ablate::table::Grid;
use clap::{Args, Subcommand};
use indicatif::HumanBytes;

use super::screen::Screen;
use super::{Ending, StoreFolder};

#[derive(Args)]
pub struct StoreArguments {
    #[command(flatten)]
    folder: StoreFolder,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Remove the leftovers of killed runs, and the entries that the flags choose
    Prune {
        /// Entries that no run has used for this long, such as 30d or 12h
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Option<Duration>,
        /// The least recently used entries, down to this size, such as 10GB; 0 empties the store
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
        /// Show what would go, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
}

fn age(text: &str) -> Result<Duration, String> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let age = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days)).and_then(Duration::try_from);
    // `6m` is six minutes, and whoever means months would empty the store.
    age.ok().filter(|_| !text.ends_with(['m', 'M'])).ok_or_else(|| "expected an age such as 4w, 30d or 12h".to_owned())
}

fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let unit = unit.to_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|prefix| *prefix == unit.trim_end_matches(['I', 'B']));
    // A bare 10 is far likelier to mean gigabytes than bytes, and would empty the store.
    let size = number.zip(power).filter(|(number, _)| *number == 0.0 || !unit.is_empty());
    let size = size.map(|(number, power)| (number * 1024f64.powi(power as i32)) as u64);
    size.ok_or_else(|| "expected a size such as 500MB or 10GB".to_owned())
}

pub fn store(arguments: &StoreArguments, screen: &Screen) -> Result<Ending> {
    let folder = &arguments.folder.store;
    if !folder.exists() {
        screen.print(&format!("There is no store in {} yet.", folder.display()));
        return Ok(Ending::Done);
    }
    let store = Store::open(folder)?;
    if let Some(Action::Prune { older_than, max_size, dry_run }) = arguments.action {
        let removed = store.prune(Pruning { older_than, max_bytes: max_size, dry_run })?;
        screen.print(&format!("{}\n{}\n", if dry_run { "Would remove" } else { "Removed" }, amounts(removed)));
    }
    screen.print(&format!("Store {}\n{}", folder.display(), amounts(store.usage())));
    Ok(Ending::Done)
}

fn amounts(amounts: BTreeMap<String, Amount>) -> String {
    let add = |sum: Amount, one: &Amount| Amount { entries: sum.entries + one.entries, bytes: sum.bytes + one.bytes };
    let (mut grid, total) = (Grid::new(["kind", "entries", "size"]), amounts.values().fold(Amount::default(), add));
    for (kind, Amount { entries, bytes }) in amounts.into_iter().chain([("total".to_owned(), total)]) {
        grid.rows.push(vec![kind.into(), entries.into(), HumanBytes(bytes).to_string().into()]);
    }
    table_text(&grid)
}
