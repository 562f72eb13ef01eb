//! Tables as plain text.

use unicode_width::UnicodeWidthStr;

use super::screening::describe_suspects;
use super::summary::{self, Layout, is_numeric, shown};
use super::{polarity, portfolios, verdicts};
use crate::eval::Review;
use crate::screening::Screening;
use crate::study::{Outline, Results};
use crate::table::Grid;

/// Longer tables are cut; the files have every row.
const MAX_ROWS: usize = 40;

/// A grid in aligned columns.
pub fn table_text(grid: &Grid) -> String {
    first_rows(grid, MAX_ROWS)
}

fn first_rows(grid: &Grid, most: usize) -> String {
    // A control character in a user's text could rewrite the screen.
    let printable = |text: String| text.replace(char::is_control, " ");
    let body = grid.rows.iter().take(most).map(|row| row.iter().map(shown).map(printable).collect());
    let lines: Vec<Vec<String>> =
        std::iter::once(grid.header.iter().cloned().map(printable).collect()).chain(body).collect();
    let columns: Vec<(usize, bool)> = (0..grid.header.len())
        .map(|at| (lines.iter().map(|line| line[at].width()).max().unwrap_or(0), is_numeric(grid, at)))
        .collect();
    let aligned = |line: &Vec<String>| {
        let cells = line.iter().zip(&columns).map(|(cell, &(width, numeric))| {
            let padding = " ".repeat(width - cell.width());
            if numeric { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let more = (grid.rows.len() > most).then(|| format!("... and {} more rows", grid.rows.len() - most));
    lines.iter().map(aligned).chain(more).collect::<Vec<_>>().join("\n")
}

/// `None` if there are no `lines`.
fn join_lines(lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = lines.into_iter().map(|line| line.replace(char::is_control, " ")).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn build_suspect_text(screening: &Screening) -> Option<String> {
    join_lines(describe_suspects(screening).into_iter().map(|line| format!("SUSPECT: {line}")))
}

fn build_assumption_text(screening: &Screening) -> Option<String> {
    join_lines(screening.assumptions.iter().map(|line| format!("- {line}"))).map(|list| format!("Assumptions\n{list}"))
}

/// A study's answers, arms, verdicts and failures.
pub fn study_text(results: &Results) -> String {
    let simulated = if results.is_simulated() { " (simulated data)" } else { "" };
    let mut parts = vec![format!("\n{}{simulated}", results.study.title.replace(char::is_control, " "))];
    parts.extend(build_suspect_text(&results.screening));
    parts.extend(join_lines(verdicts::build_answers(results)));
    parts.extend(join_lines(results.warnings.iter().map(|warning| format!("warning: {warning}"))));
    let unless_empty = |grid: Grid| (!grid.rows.is_empty()).then(|| table_text(&grid));
    parts.extend(unless_empty(Layout::pooled(results).table()));
    let classifiers = polarity::Arms::of(results);
    if !classifiers.is_empty() {
        parts.push([vec![polarity::HEADING.to_owned()], classifiers.legend()].concat().join("\n"));
        parts.extend([classifiers.accuracies(), classifiers.top_terms()].into_iter().filter_map(unless_empty));
    }
    for review in results.reviews.iter().filter(|review| !review.entries.is_empty()) {
        parts.push(findings_text(portfolios::heading(review), review));
    }
    parts.extend(unless_empty(verdicts::build_table(results)));
    parts.extend(join_lines(verdicts::build_notes(results)));
    parts.extend(build_assumption_text(&results.screening));
    parts.extend(unless_empty(summary::failures(results)));
    parts.join("\n\n") + "\n"
}

/// A study's arms, with how many of their trials are cached and how many are to do.
pub fn outline_text(outline: &Outline) -> String {
    let factors = &outline.study.factors;
    let varied: Vec<usize> = (0..factors.len()).filter(|&at| factors[at].levels.len() > 1).collect();
    let mut grid = Grid::new(varied.iter().map(|&at| factors[at].name.as_str()).chain(["cached", "to do"]));
    for (arm, counts) in outline.arms.iter().zip(&outline.counts) {
        grid.rows.push(varied.iter().map(|&at| arm.levels[at].clone()).chain(counts.map(Into::into)).collect());
    }
    let (title, trials, missing) =
        (outline.study.title.replace(char::is_control, " "), outline.trials, outline.missing.len());
    format!(
        "{title}: {trials} trials, {} cached, {missing} to do\n\n{}\n",
        trials - missing,
        first_rows(&grid, usize::MAX)
    )
}

/// A backtest or a factor test of a table.
pub fn review_text(review: &Review) -> String {
    let simulated = if review.is_simulated() { " (simulated data)" } else { "" };
    let findings = findings_text(&format!("{}{simulated}", portfolios::title(review)), review);
    let parts = [build_suspect_text(&review.screening), Some(findings), build_assumption_text(&review.screening)];
    format!("\n{}\n", parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
}

fn findings_text(heading: &str, review: &Review) -> String {
    let [main, _] = portfolios::tables(review);
    let mut parts = Vec::from_iter(join_lines([vec![heading.to_owned()], portfolios::conventions(review)].concat()));
    parts.extend(main.iter().map(table_text));
    parts.extend(join_lines(portfolios::remarks(review)));
    parts.join("\n\n")
}
