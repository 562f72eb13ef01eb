//! How a recomputed run's results differ from the recorded ones.

use std::collections::{BTreeMap, BTreeSet};

use super::Verification;
use super::lock::File;
use crate::table::Value;

/// The columns that tell the rows of result files apart, besides the factors.
const KEYS: [&str; 2] = ["seed", "fold"];
const SAME_FIGURES: &str = "has the same figures, under other trial ids or another hash";

/// Adds to `found` a sentence for each file that differs, and a row for each figure.
pub(super) fn compare(recorded: &[File], recomputed: &[File], found: &mut Verification) {
    let [recorded, recomputed] = [recorded, recomputed].map(|files| {
        files.iter().filter(|file| !file.restates).map(|file| (file.name.as_str(), file)).collect::<BTreeMap<_, _>>()
    });
    let mut models = Vec::new();
    found.figures_agree = recorded.values().any(|file| file.text.is_some());
    for name in recorded.keys().chain(recomputed.keys()).copied().collect::<BTreeSet<_>>() {
        let sentence = match (recorded.get(name), recomputed.get(name)) {
            (Some(was), Some(is)) if was.hash == is.hash && was.text == is.text => continue,
            (was, _) if name.split('/').rev().nth(1) == Some("models") => {
                models.extend(was.map(|_| name));
                continue;
            }
            (Some(File { text: Some(was), .. }), Some(File { text: Some(is), .. })) => table(name, was, is, found),
            (Some(_), Some(_)) => "differs".to_owned(),
            (Some(_), None) => "is no longer made".to_owned(),
            (None, _) => "is new".to_owned(),
        };
        found.figures_agree &= !name.ends_with(".csv") || sentence == SAME_FIGURES;
        found.results.push(format!("{name} {sentence}"));
    }
    if let Some(first) = models.first() {
        found.results.push(format!("{} saved model(s) differ or have other ids, such as {first}", models.len()));
    }
    let size = |row: &Vec<Value>| row.last().and_then(Value::number).map_or(f64::INFINITY, f64::abs);
    found.figures.rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
}

fn table(name: &str, was: &str, is: &str, found: &mut Verification) -> String {
    let [was, is] = [was, is].map(|text| {
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
        reader.into_records().flatten().collect::<Vec<_>>()
    });
    // A later release may append columns.
    let is_kept = |header: &&csv::StringRecord| is.first().is_some_and(|new| new.iter().take(header.len()).eq(*header));
    let Some(header) = was.first().filter(is_kept) else {
        return "has other columns".to_owned();
    };
    if was.len() != is.len() {
        return format!("has {} rows, and had {}", is.len() - 1, was.len() - 1);
    }
    let (before, mut figures, mut largest) = (found.figures.rows.len(), 0, 0f64);
    for (was, is) in was.iter().zip(&is).skip(1) {
        // An id hashes the inputs, which are compared themselves.
        let cells = || header.iter().zip(was.iter().zip(is)).filter(|(column, _)| *column != "trial");
        let names_row = |(column, (cell, _)): (&str, (&str, &str))| match cell.parse::<f64>() {
            Ok(_) => KEYS.contains(&column).then(|| format!("{column} {cell}")),
            Err(_) => (!["", "ok", "true"].contains(&cell)).then(|| format!("{cell:.20}")),
        };
        for (column, (old, new)) in cells() {
            figures += usize::from(old.parse::<f64>().is_ok());
            if old != new {
                let change = old.parse::<f64>().and_then(|old| Ok(new.parse::<f64>()? - old)).unwrap_or(f64::NAN);
                let row = cells().filter_map(names_row).take(6).collect::<Vec<_>>().join(", ");
                largest = largest.max(change.abs());
                found.figures.rows.push(vec![
                    name.into(),
                    row.into(),
                    column.into(),
                    old.into(),
                    new.into(),
                    change.into(),
                ]);
            }
        }
    }
    match found.figures.rows.len() - before {
        0 => SAME_FIGURES.to_owned(),
        cells => format!("differs in {cells} cells ({figures} hold figures), by at most {largest:.3e}"),
    }
}
