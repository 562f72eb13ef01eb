//! Where an audit cuts time.

use std::collections::BTreeMap;

use super::Rehearsal;
use crate::error::Result;
use crate::market::{Scramble, Stamp};
use crate::script::{Effort, Subject};
use crate::table::Plan;
use crate::table::column::{self, ALWAYS};

/// Each table of samples or scores gets a cutoff in each of these spans of its times, in tenths; the first one delists.
const SPANS: [(usize, usize, bool); 3] = [(1, 4, true), (3, 7, false), (6, 9, false)];

/// The cutoffs, each with whether the script trains there.
///
/// Each is the very instant of a row or a decision, since a leak may reach only a day ahead.
pub(super) fn choose(truth: &Rehearsal) -> Result<Vec<(Scramble, Effort)>> {
    let times = |plan: &Plan| -> Result<Vec<i64>> {
        let mut times = column::known_at(&truth.evaluator.evaluate(plan)?.table)?;
        times.retain(|&time| time != ALWAYS);
        times.sort_unstable();
        times.dedup();
        Ok(times)
    };
    let mut cutoffs = BTreeMap::new();
    for results in &truth.studies {
        let decisions = || results.rows.iter().filter_map(|row| Some((row.fold, &row.trained()?.decided_at)));
        // From the first decision on, all of a first fold's test is scrambled; by the other, every fold has trained.
        let first_fold = decisions().map(|(fold, _)| fold).min();
        let first =
            decisions().filter(|(fold, _)| Some(*fold) == first_fold).filter_map(|(_, times)| times.first()).max();
        let halfway = decisions().filter_map(|(_, times)| times.get(times.len() / 2)).max();
        cutoffs.extend(first.into_iter().chain(halfway).map(|&time| ((time, false), Effort::Short)));
    }
    // What a script builds on results is reached only by training. Delisting moves splits, and so every prediction.
    let effort = |delist: bool| if truth.trace.uses_results && !delist { Effort::Short } else { Effort::Check };
    let tables = truth.trace.questions.iter().flat_map(|question| match &question.subject {
        Subject::Study(_, arms) => arms.iter().map(|arm| arm.fit.samples().table()).collect(),
        Subject::Scores { scores, .. } => vec![scores],
    });
    let (mut seen, mut files) = (foldhash::HashSet::default(), foldhash::HashSet::default());
    for table in tables.filter(|table| seen.insert(table.id())) {
        let moments = times(table)?;
        let (Some(&first), Some(&last)) = (moments.first(), moments.last()) else { continue };
        for (from, until, delist) in SPANS {
            let span = &moments[moments.len() * from / 10..=(moments.len() - 1).min(moments.len() * until / 10)];
            if !span.iter().any(|&moment| cutoffs.contains_key(&(moment, delist))) {
                cutoffs.insert((span[span.len() / 2], delist), effort(delist));
            }
        }
        // Filings are rare, so other cutoffs may miss the days on which one is used too early.
        for file in table.nodes().into_iter().filter(|node| node.is::<Stamp>() && files.insert(node.id())) {
            let mut times = times(file)?;
            times.retain(|time| (first + 1..=last).contains(time));
            cutoffs.extend(times.get(times.len() / 2).map(|time| ((time - 1, false), effort(false))));
        }
    }
    Ok(cutoffs
        .into_iter()
        .map(|((cutoff, delist), effort)| (Scramble { cutoff, delist, bars: false }, effort))
        .collect())
}
