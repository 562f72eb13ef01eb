//! What people read: terminal tables, the HTML report and the files of the output folder.

mod chart;
mod export;
mod figures;
mod index;
mod notice;
mod output;
mod page;
mod polarity;
mod portfolios;
mod power;
mod reading;
mod screening;
mod summary;
mod terminal;
mod verdicts;

use std::path::PathBuf;
use std::sync::Arc;

pub use export::Markup;
pub use index::{Listing, write_index};
pub(crate) use notice::Notice;
pub use output::Output;
pub use page::Provenance;
pub use power::{power_text, write_power};
pub use terminal::{outline_text, review_text, study_text, table_text};

use crate::error::Result;
use crate::eval::Review;
use crate::study::Results;
use crate::table::files;

/// All that a script has found so far.
pub struct Findings<'a> {
    /// Its studies.
    pub studies: &'a [Arc<Results>],
    /// Its backtests and factor tests of tables.
    pub reviews: &'a [Arc<Review>],
    /// The script itself.
    pub provenance: Provenance,
}

/// What the names of the files of a script's study number `count`, from 1, start with.
pub(crate) fn study_folder(count: usize) -> String {
    if count == 1 { String::new() } else { format!("study-{count}/") }
}

/// Writes the files of the last study, and the report on all findings, whose path it gives.
///
/// The first study's files go into `out`, and those of study N into `out/study-N`. Every file is attempted, smallest
/// first, so that a nearly full disk costs the least; the first failure is the error.
pub fn write_study(findings: &Findings<'_>, out: &Output) -> Result<PathBuf> {
    let Some(results) = findings.studies.last() else { return write_page(findings, out) };
    let folder = study_folder(findings.studies.len());
    let save = |name: &str, bytes| out.save(&format!("{folder}{name}"), bytes).map(drop);
    let tables = [
        save("results.csv", files::to_csv(&results.results_grid())),
        save("comparisons.csv", files::to_csv(&results.comparisons_grid())),
        save("tables.md", Ok(Markup::Markdown.study(results).into_bytes())),
        save("tables.tex", Ok(Markup::Latex.study(results).into_bytes())),
    ];
    let report = write_page(findings, out);
    let details = [
        save("predictions.parquet", results.predictions_table().and_then(|table| files::to_parquet(&table))),
        results
            .reviews
            .iter()
            .try_for_each(|review| save_review(review, &format!("{folder}{}", review.tool.name()), out)),
    ];
    tables.into_iter().chain(details).collect::<Result<()>>()?;
    for row in results.rows.iter().filter(|row| row.done().is_some()) {
        out.save_once(&format!("{folder}models/{}.safetensors", row.name()), || results.model(row.id))?;
    }
    report
}

/// Writes the files of the last of a script's backtests and factor tests of tables.
///
/// Those of its Nth backtest go into `out/backtest-N`, and likewise for `factor_test`.
pub fn write_review(reviews: &[Arc<Review>], out: &Output) -> Result<()> {
    let Some(review) = reviews.last() else { return Ok(()) };
    let name = review.tool.name();
    let number = reviews.iter().filter(|other| other.tool.name() == name).count();
    save_review(review, &format!("{name}-{number}"), out)?;
    [("md", Markup::Markdown), ("tex", Markup::Latex)].into_iter().try_for_each(|(extension, markup)| {
        out.save(&format!("{name}-{number}/tables.{extension}"), Ok(markup.review(review).into_bytes())).map(drop)
    })
}

/// Writes only the report on all findings, and gives its path.
pub fn write_page(findings: &Findings<'_>, out: &Output) -> Result<PathBuf> {
    out.save("report.html", page::render(findings).map(String::into_bytes))
}

fn save_review(review: &Review, folder: &str, out: &Output) -> Result<()> {
    for (name, grid) in review.summaries() {
        out.save(&format!("{folder}/{name}.csv"), files::to_csv(&grid))?;
    }
    for name in review.tool.dated_tables().iter().filter(|_| !review.entries.is_empty()) {
        out.save(&format!("{folder}/{name}.parquet"), files::to_parquet(&review.dated_table(name)?))?;
    }
    Ok(())
}
