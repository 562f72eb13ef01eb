//! A study's comparisons as sentences and as a table.

use super::summary::rounded;
use crate::eval::{self, MAX_RECOMMENDED_SEEDS};
use crate::study::{Results, Verdict};
use crate::table::Grid;

/// With more comparisons than this in the leading family, only the significant ones get a sentence.
const MAX_SENTENCES: usize = 6;

fn is_significant(verdict: &Verdict) -> bool {
    verdict.judgement.verdict.is_significant() || verdict.information.verdict.is_significant()
}

/// The answer to each primary comparison, or to each exploratory one if there are no others.
pub(super) fn build_answers(results: &Results) -> Vec<String> {
    let (mut exploratory, mut leading): (Vec<&Verdict>, Vec<_>) =
        results.verdicts.iter().partition(|verdict| verdict.is_exploratory);
    if leading.is_empty() {
        leading = std::mem::take(&mut exploratory);
    }
    let is_shown = |verdict: &&&Verdict| leading.len() <= MAX_SENTENCES || is_significant(verdict);
    let mut answers: Vec<String> =
        leading.iter().filter(is_shown).take(MAX_SENTENCES).map(|v| build_answer(v)).collect();
    for (family, is_summarised, name) in
        [(&leading, answers.len() < leading.len(), "comparisons"), (&exploratory, true, "exploratory comparisons")]
    {
        let count = family.iter().filter(|verdict| is_significant(verdict)).count();
        if is_summarised && !family.is_empty() {
            answers.push(format!("{count} of {} {name} show a significant difference.", family.len()));
        }
    }
    answers
}

fn build_answer(verdict: &Verdict) -> String {
    let (judgement, metric) = (&verdict.judgement, verdict.metric.name());
    let (level, reference) = (verdict.describe_level(), &verdict.reference);
    let scope = if verdict.within.is_empty() { String::new() } else { format!(" for {}", verdict.within) };
    let [difference, low, high] = [judgement.difference, judgement.low, judgement.high].map(rounded);
    let figures = format!("difference {difference}, confidence interval {low} to {high}");
    let answer = match judgement.verdict {
        eval::Verdict::NotTested => {
            let reason = judgement.reason.as_deref().unwrap_or_default();
            return format!("{level} against {reference}{scope} is not tested: {reason}.");
        }
        eval::Verdict::NoDetectableDifference => format!(
            "{level} and {reference} show no detectable difference in {metric}{scope} ({figures}; \
            the study has 80% power for a difference of {}).",
            rounded(verdict.sensitivity.detectable)
        ),
        outcome => format!("{level} is {} than {reference} in {metric}{scope} ({figures}).", outcome.label()),
    };
    match verdict.information.verdict {
        outcome if outcome.is_significant() => {
            format!(
                "{answer} The forecast of {level} carries {} information about the outcome.",
                outcome.information_label()
            )
        }
        _ => answer,
    }
}

pub(super) fn build_table(results: &Results) -> Grid {
    let header =
        ["comparison", "metric", "difference", "low", "high", "p adjusted", "detectable", "verdict", "information"];
    let mut grid = Grid::new(header);
    let has_primary = results.verdicts.iter().any(|verdict| !verdict.is_exploratory);
    for verdict in &results.verdicts {
        let eval::Judgement { difference, low, high, p_adjusted, .. } = verdict.judgement;
        let mark = if has_primary && verdict.is_exploratory { " *" } else { "" };
        grid.rows.push(vec![
            format!("{}{mark}", verdict.describe()).into(),
            verdict.metric.name().into(),
            difference.into(),
            low.into(),
            high.into(),
            if p_adjusted < 1e-4 { "<0.0001".into() } else { p_adjusted.into() },
            verdict.sensitivity.detectable.into(),
            verdict.label().into(),
            verdict.information.verdict.information_label().into(),
        ]);
    }
    grid
}

/// How to read the table, and what limits it.
pub(super) fn build_notes(results: &Results) -> Vec<String> {
    let (verdicts, mut notes) = (&results.verdicts, Vec::new());
    if verdicts.is_empty() {
        return notes;
    }
    let exploratory_count = verdicts.iter().filter(|verdict| verdict.is_exploratory).count();
    let families = match (verdicts.len() - exploratory_count, exploratory_count) {
        (count, 0) | (0, count) => format!("{count} comparison(s)"),
        (primary, exploratory) => {
            format!("{primary} primary comparison(s), and separately {exploratory} exploratory one(s), marked *")
        }
    };
    notes.push(format!("Significance level {}, with Holm's correction over {families}.", results.study.alpha));
    notes.push(
        "\"detectable\" is the smallest true difference that the study finds with 80% power. \"information\" tests \
        which forecast is more correlated with the outcome, whatever its scale."
            .to_owned(),
    );
    if verdicts.iter().any(|verdict| verdict.judgement.seeds == 1 && !verdict.is_deterministic) {
        notes.push(
            "With one seed, an interval holds for these trained models only, not for training them again.".to_owned(),
        );
    }
    let leading = verdicts.iter().filter(|verdict| !verdict.is_exploratory || exploratory_count == verdicts.len());
    let undecided = leading.filter(|verdict| !verdict.judgement.verdict.is_significant());
    let recommended = undecided.filter_map(|verdict| verdict.sensitivity.recommended_seeds).max();
    if let Some(count) = recommended.filter(|&count| count > results.study.seeds) {
        let or_more = if count == MAX_RECOMMENDED_SEEDS { " or more" } else { "" };
        notes.push(format!("With {count}{or_more} seeds, seed variance would be small beside that of the dates."));
    }
    let reasons = verdicts.iter().filter_map(|verdict| Some((verdict.get_reason()?, verdict.describe())));
    for (reason, comparisons) in super::summary::gather(reasons) {
        let others = if comparisons.len() > 1 { format!(" and {} more", comparisons.len() - 1) } else { String::new() };
        notes.push(format!("Not tested: {}{others}, since {reason}.", comparisons[0]));
    }
    notes
}
