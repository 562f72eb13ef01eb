//! Finds texts that a trial both learns from and is tested on.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{Audit, Rehearsal, placed, tables_of};
use crate::error::{Error, Result};
use crate::market::{TITLE, market_of};
use crate::samples::Period;
use crate::script::Subject;
use crate::table::column::{self, Type};
use crate::table::{Note, Plan, SYMBOL};
use crate::text::TEXT;

/// Real feeds repeat a few percent of their headlines, such as those of weekly columns.
const NATURAL_SHARE: f64 = 0.1;

/// Adds a caution for test headlines that their stock had in training too, or a leak if they are many.
pub(super) fn find(truth: &Rehearsal, audit: &mut Audit) -> Result<()> {
    let studies = truth.trace.questions.iter().filter_map(|question| match &question.subject {
        Subject::Study(_, arms) => Some((question, arms)),
        Subject::Scores { .. } => None,
    });
    let (mut seen, mut caution) = (BTreeSet::new(), None::<(f64, String)>);
    for ((question, arms), results) in studies.zip(&truth.studies) {
        for (arm, rows) in arms.iter().zip(results.rows.chunk_by(|a, b| a.levels == b.levels)) {
            let texts = tables_of(arm).into_iter().filter_map(last_texts);
            for ((plan, name), trained) in
                texts.flat_map(|texts| rows.iter().filter_map(move |row| Some((texts, row.trained()?))))
            {
                let [train, .., test] = &trained.record.periods[..] else { continue };
                if !seen.insert((plan.id(), train.from, train.until, test.from, test.until)) {
                    continue;
                }
                let Some(Repeats { count, of, example }) = repeats(truth, plan, name, [train, test])? else { continue };
                let share = count as f64 / of as f64;
                let message = format!(
                    "text in column `{name}` is duplicated across training and test, {count} of {of} test headlines ({:.1}%) such as {example:?}",
                    100.0 * share
                );
                // The simulator has few words.
                if share > NATURAL_SHARE && !trained.record.notes.iter().any(|note| **note == Note::Simulated) {
                    let hint = "a model can learn these by heart, and a copy dated too early tells the future; check the feed's times";
                    audit.add(placed(Error::input(message).hint(hint), plan.origin(), question));
                } else if caution.as_ref().is_none_or(|(largest, _)| share > *largest) {
                    caution = Some((share, format!("Some {message}.")));
                }
            }
        }
    }
    audit.cautions.extend(caution.map(|(_, message)| message));
    Ok(())
}

/// The last table behind `plan` that holds the news as text, and that column.
fn last_texts(plan: &Plan) -> Option<(&Plan, &'static str)> {
    plan.nodes().into_iter().rev().find_map(|node| {
        let name = [TEXT, TITLE].into_iter().find(|name| column::require(node.schema(), name, Type::Text).is_ok())?;
        (node.sources().contains_key("news") && market_of(node.schema()).is_ok()).then_some((node, name))
    })
}

struct Repeats {
    count: usize,
    of: usize,
    example: String,
}

fn repeats(truth: &Rehearsal, plan: &Plan, name: &str, parts: [&Period; 2]) -> Result<Option<Repeats>> {
    let (table, market) = (truth.evaluator.evaluate(plan)?.table, market_of(plan.schema())?);
    let (texts, known_at, symbols) =
        (column::texts(&table, name)?, column::known_at(&table)?, column::texts(&table, SYMBOL).ok());
    let [train, test] = parts.map(|part| {
        let span = market.end_of_day(part.from.0 - 1) + 1..=market.end_of_day(part.until.0);
        let rows = (0..table.num_rows()).filter(|&row| span.contains(&known_at[row]) && !texts.value(row).is_empty());
        rows.map(|row| (symbols.map(|symbols| symbols.value(row)), texts.value(row))).collect::<Vec<_>>()
    });
    let train: HashSet<_> = train.into_iter().collect();
    let repeated: Vec<&str> = test.iter().filter(|key| train.contains(key)).map(|(_, text)| *text).collect();
    Ok(repeated.first().map(|example| Repeats {
        count: repeated.len(),
        of: test.len(),
        example: format!("{example:.80}"),
    }))
}
