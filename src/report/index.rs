//! `index.html`: how each script of a suite ended, and its verdicts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::page::{self, Section};
use super::screening::describe_suspects;
use super::summary::{self, Layout};
use super::{portfolios, verdicts};
use crate::error::Result;
use crate::eval::Review;
use crate::store::write_atomically;
use crate::study::Results;
use crate::table::Grid;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One script of a suite.
pub struct Listing<'a> {
    /// The name of its folder beside the index.
    pub name: &'a str,
    /// The studies that it finished.
    pub studies: &'a [Arc<Results>],
    /// Its backtests and factor tests of tables.
    pub reviews: &'a [Arc<Review>],
    /// The error that ended it, as it was shown.
    pub error: Option<String>,
}

impl Listing<'_> {
    fn status(&self) -> &'static str {
        match self.error {
            Some(_) => "failed",
            None if self.studies.iter().all(|results| results.is_complete()) => "done",
            None => "some trials failed",
        }
    }

    fn part(&self) -> Json {
        let study = |results: &Arc<Results>| {
            let table = verdicts::build_table(results);
            let shown = if table.rows.is_empty() { Layout::pooled(results).table() } else { table };
            Section::new(
                &results.study.title,
                verdicts::build_answers(results),
                vec![],
                &[shown, summary::failures(results)],
            )
        };
        let review = |review: &Arc<Review>| {
            Section::new(&portfolios::title(review), vec![], vec![], &portfolios::tables(review)[0])
        };
        let sections: Vec<Section> = self.studies.iter().map(study).chain(self.reviews.iter().map(review)).collect();
        let screenings = self.studies.iter().map(|results| &results.screening);
        let screenings = screenings.chain(self.reviews.iter().map(|review| &review.screening));
        json!({
            "title": self.name,
            "link": (!sections.is_empty()).then(|| format!("./{}/report.html", utf8_percent_encode(self.name, ESCAPED))),
            "subtitle": self.status(),
            "simulated": self.studies.iter().any(|study| study.is_simulated()) || self.reviews.iter().any(|review| review.is_simulated()),
            "error": self.error,
            "suspects": screenings.flat_map(describe_suspects).collect::<Vec<_>>(),
            "sections": sections,
        })
    }
}

/// Writes the index into `folder`, and gives its path. Fails if the disk refuses.
pub fn write_index(listings: &[Listing<'_>], folder: &Path) -> Result<PathBuf> {
    let mut overview = Grid::new(["script", "status", "studies", "trials", "failed", "comparisons"]);
    for listing in listings {
        let counts: [fn(&Results) -> usize; 4] = [
            |_| 1,
            |results| results.rows.len(),
            |results| results.failures().count(),
            |results| results.verdicts.len(),
        ];
        let counts = counts.map(|count| listing.studies.iter().map(|results| count(results)).sum::<usize>().into());
        overview.rows.push([listing.name.into(), listing.status().into()].into_iter().chain(counts).collect());
    }
    let subtitle =
        "Each study corrects for its own comparisons, so over a suite a false verdict is likelier than in one.";
    let sections = [Section::new("Scripts", vec![], vec![], &[overview])];
    let first = json!({ "title": "Suite", "subtitle": subtitle, "sections": sections });
    let page = page::fill(std::iter::once(first).chain(listings.iter().map(Listing::part)).collect(), None)?;
    let path = folder.join("index.html");
    write_atomically(&path, &[page.as_bytes()]).map(|()| path)
}
