//! Finds the folds and the inputs that a study's trials went without.

use std::collections::{BTreeMap, BTreeSet};

use super::{Row, Status, Study};
use crate::error::{Error, Origin, Result};
use crate::table::{SYMBOL, Value};

/// Longer lists of names are cut.
const MAX_NAMES: usize = 6;

/// A sentence on each kind of loss. Fails if every trial of a level lost all the inputs that set it apart.
pub(super) fn check_rows(study: &Study, rows: &[Row]) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(describe_skipped_folds(rows));
    let mut reported = BTreeSet::new();
    for (index, factor) in study.factors.iter().enumerate().filter(|(_, factor)| !factor.chosen) {
        let mut levels: BTreeMap<String, (Vec<&Row>, BTreeSet<&str>)> = BTreeMap::new();
        for row in rows.iter().filter(|row| row.trained().is_some()) {
            let (rows, columns) = levels.entry(row.levels[index].to_string()).or_default();
            rows.push(row);
            columns.extend(get_declared_columns(row));
        }
        let shared = levels.values().map(|(_, columns)| columns.clone()).reduce(|left, right| &left & &right);
        // Each level is set against those that it is compared with, and against what all levels share.
        let comparisons = study.comparisons.iter().filter(|comparison| comparison.factor == factor.name);
        let compared = comparisons.flat_map(|comparison| {
            let pairs = [(&comparison.level, &comparison.reference), (&comparison.reference, &comparison.level)];
            pairs.map(|(level, other)| Some((level, &levels.get(&other.to_string())?.1, comparison.origin.as_ref())))
        });
        let against_all = factor.levels.iter().filter_map(|level| Some((level, shared.as_ref()?, None)));
        for (level, other_columns, origin) in compared.flatten().chain(against_all) {
            let Some((rows, columns)) = levels.get(&level.to_string()) else { continue };
            let distinguishing = columns - other_columns;
            if let Some(warning) = check_level(study, (&factor.name, level), rows, &distinguishing, origin)? {
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
                reported.extend(distinguishing);
            }
        }
    }
    let unusable = rows.iter().flat_map(get_unusable_columns).filter(|(name, _)| !reported.contains(name));
    let unusable: BTreeSet<String> = unusable.map(|(name, _)| format!("`{name}`")).collect();
    if !unusable.is_empty() {
        let names = list_names(unusable);
        warnings.push(format!("Some or all models go without {names}: mostly missing or constant in training."));
    }
    Ok(warnings)
}

fn get_declared_columns(row: &Row) -> impl Iterator<Item = &str> {
    row.trained().into_iter().flat_map(|trained| &trained.record.fitted.windows).flat_map(|window| {
        window.columns.iter().map(|(name, _)| name.as_str()).chain(window.dropped.iter().map(|(name, _)| name.as_str()))
    })
}

/// Each with the reason.
fn get_unusable_columns(row: &Row) -> impl Iterator<Item = (&str, &str)> {
    let windows = row.trained().into_iter().flat_map(|trained| &trained.record.fitted.windows);
    windows.flat_map(|window| window.get_unusable_columns()).map(|(name, reason)| (name.as_str(), reason.as_str()))
}

/// A warning if some of a level's `rows` lost all of the `distinguishing` columns. Fails if all of them did.
fn check_level(
    study: &Study,
    (factor, level): (&str, &Value),
    rows: &[&Row],
    distinguishing: &BTreeSet<&str>,
    origin: Option<&Origin>,
) -> Result<Option<String>> {
    let get_lost = |row| get_unusable_columns(row).filter(|(name, _)| distinguishing.contains(name));
    let has_lost_all = |row: &&Row| {
        let declared_count = get_declared_columns(row).filter(|name| distinguishing.contains(name)).count();
        declared_count > 0
            && get_unusable_columns(row).filter(|(name, _)| distinguishing.contains(name)).count() == declared_count
    };
    let affected: Vec<&Row> = rows.iter().copied().filter(has_lost_all).collect();
    let Some(&first) = affected.first() else { return Ok(None) };
    let causes = list_names(get_lost(first).map(|(name, reason)| format!("`{name}` is {reason}")));
    if affected.len() == rows.len() {
        let message = format!("every trial of {factor}={level} lost the inputs that set it apart: {causes}");
        let hint =
            "give a sparse column a value with #{ missing: \"mean\" } or fill_missing(0), and check a constant one";
        return Err(Error::script(message).hint(hint).at(origin));
    }
    let symbol = study.position(SYMBOL).ok();
    let describe = |row: &&Row| {
        let symbol = symbol.map(|index| format!("{} ", row.levels[index])).unwrap_or_default();
        format!("{symbol}fold {}", row.fold)
    };
    let locations = list_names(affected.iter().map(describe).collect::<BTreeSet<_>>());
    Ok(Some(format!(
        "{} of {} trials of {factor}={level} lost the inputs that set it apart ({locations}): {causes}.",
        affected.len(),
        rows.len()
    )))
}

fn describe_skipped_folds(rows: &[Row]) -> Option<String> {
    let skipped = rows
        .iter()
        .filter_map(|row| if let Status::Skipped(cause) = &row.status { Some((row.fold, cause)) } else { None });
    let skipped: Vec<(usize, &String)> = skipped.collect();
    let (_, first_cause) = skipped.first()?;
    let folds = list_names(skipped.iter().map(|(fold, _)| fold.to_string()).collect::<BTreeSet<_>>());
    Some(format!("The default split skips {} of {} trials, in fold {folds}: {first_cause}.", skipped.len(), rows.len()))
}

fn list_names(names: impl IntoIterator<Item = String>) -> String {
    let names: Vec<String> = names.into_iter().collect();
    let listed = names[..names.len().min(MAX_NAMES)].join(", ");
    if names.len() > MAX_NAMES { format!("{listed} and {} more", names.len() - MAX_NAMES) } else { listed }
}
