//! Compares the trials that had finished learning by a cutoff.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::{Rehearsal, placed};
use crate::error::Error;
use crate::eval::Values;
use crate::script::Subject;
use crate::store::Key;
use crate::study::{Row, Trained};
use crate::table::column::{Day, show_instant};

/// The leaks in fitted steps, choices and predictions. Adds the trials that could be compared to `compared`.
pub(super) fn compare(truth: &Rehearsal, other: &Rehearsal, cutoff: i64, compared: &mut BTreeSet<Key>) -> Vec<Error> {
    let questions = truth.trace.questions.iter().filter(|question| matches!(question.subject, Subject::Study(..)));
    let mut leaks = Vec::new();
    for ((results, changed), question) in truth.studies.iter().zip(&other.studies).zip(questions) {
        let key = |row: &Row| (row.levels_where(|_| true), row.fold, row.seed);
        let changed: HashMap<_, _> = changed.rows.iter().map(|row| (key(row), row)).collect();
        for row in &results.rows {
            let Some(other_row) = changed.get(&key(row)) else { continue };
            let (Some(trained), Some(other)) = (row.trained(), other_row.trained()) else { continue };
            let dates = |trained: &Trained| trained.record.periods.iter().map(|part| part.from).collect::<Vec<_>>();
            // Whatever a trial learns from was known by its first decision.
            if trained.decided_at.first().is_none_or(|&first| first > cutoff) || dates(trained) != dates(other) {
                continue;
            }
            compared.insert(row.id);
            if let Some(subject) = difference(trained, other, cutoff) {
                let (levels, cutoff) = (row.levels_where(|_| true).join(" "), show_instant(cutoff));
                let leak = Error::script(format!("look-ahead in {subject}, which changes with data after {cutoff}"));
                let hint = format!(
                    "in fold {} of the arm [{levels}]; its tables agree, so suspect a custom layer or model",
                    row.fold
                );
                leaks.push(placed(leak.hint(hint), None, question));
                break;
            }
        }
    }
    leaks
}

fn difference(trained: &Trained, other: &Trained, cutoff: i64) -> Option<String> {
    let (fitted, changed) = (json!(trained.record.fitted), json!(other.record.fitted));
    if let Some((step, _)) = fitted.as_object()?.iter().find(|(step, fitted)| changed[step] != **fitted) {
        return Some(format!("the fitted {step}"));
    }
    if json!(trained.record.history) != json!(other.record.history) {
        return Some("the training".to_owned());
    }
    let forecast = |trained: &'_ Trained, at: usize| {
        let outputs = match &trained.forecasts.values {
            Values::Prices { predicted, .. } | Values::Returns { predicted, .. } => predicted.get(at..=at),
            Values::Classes { names, probabilities, .. } => probabilities.chunks(names.len()).nth(at),
        };
        Some((trained.forecasts.symbols.get(at)?.clone(), *trained.forecasts.dates.get(at)?, outputs?.to_vec()))
    };
    let mut early = 0..trained.decided_at.partition_point(|&decided| decided <= cutoff);
    let (symbol, date, _) = forecast(trained, early.find(|&at| forecast(trained, at) != forecast(other, at))?)?;
    Some(format!("column `predicted`, first for {symbol} on {}", Day(date)))
}
