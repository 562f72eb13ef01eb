//! `report.html`: one file, with no script and nothing to fetch.

use std::sync::Arc;

use serde::Serialize;

use super::chart::Chart;
use super::figures::{self, MAX_ARMS, MAX_STOCKS};
use super::reading::{self, Shaded};
use super::screening::describe_suspects;
use super::summary::{self, Layout, is_numeric, shown};
use super::{Findings, polarity, portfolios, verdicts};
use crate::error::{Error, Result};
use crate::eval::Review;
use crate::study::Results;
use crate::table::{Grid, Note};

/// Longer tables are cut; the files have every row.
const MAX_ROWS: usize = 1_000;

/// What produced a report.
#[derive(Serialize)]
pub struct Provenance {
    /// The script's file name.
    pub name: String,
    /// The script.
    pub text: String,
    /// The names and values of `--set`.
    pub settings: Vec<(String, String)>,
}

#[derive(Default, Serialize)]
pub(super) struct Section {
    heading: String,
    paragraphs: Vec<String>,
    charts: Vec<Chart>,
    tables: Vec<Table>,
    examples: Vec<Shaded>,
    /// Whether it starts closed.
    folded: bool,
}

#[derive(Serialize)]
struct Table {
    header: Vec<String>,
    numeric: Vec<bool>,
    rows: Vec<Vec<String>>,
    omitted: usize,
}

impl Section {
    pub fn new(heading: &str, paragraphs: Vec<String>, charts: Vec<Chart>, grids: &[Grid]) -> Self {
        let table = |grid: &Grid| Table {
            header: grid.header.clone(),
            numeric: (0..grid.header.len()).map(|at| is_numeric(grid, at)).collect(),
            rows: grid.rows.iter().take(MAX_ROWS).map(|row| row.iter().map(shown).collect()).collect(),
            omitted: grid.rows.len().saturating_sub(MAX_ROWS),
        };
        let tables = grids.iter().filter(|grid| !grid.rows.is_empty()).map(table).collect();
        Self { heading: heading.to_owned(), paragraphs, charts, tables, examples: Vec::new(), folded: false }
    }

    fn folded(self) -> Self {
        Self { folded: true, ..self }
    }
}

fn remarks<'a>(notes: impl Iterator<Item = &'a Note>) -> Vec<String> {
    notes.filter_map(|note| if let Note::Remark(remark) = note { Some(remark.clone()) } else { None }).collect()
}

fn headlines(results: &Results) -> Section {
    let examples = reading::examples(results);
    let legend = examples.iter().take(1).map(|_| reading::LEGEND.to_owned()).collect();
    Section { examples, ..Section::new("Headlines and attention", legend, reading::charts(results), &[]) }
}

fn sections(results: &Results) -> Vec<Section> {
    let (pooled, detailed) = (Layout::pooled(results), Layout::detailed(results));
    let by_stock = if pooled.names() == detailed.names() { Grid::default() } else { detailed.table() };
    let arms = "Test figures, averaged over each arm's trials. Baselines are in brackets, on the same samples.";
    let shown = format!(
        "The first seed of up to {MAX_ARMS} arms and {MAX_STOCKS} stocks; predictions.parquet has every trial."
    );
    let (notes, classifiers) = (results.notes(), polarity::Arms::of(results));
    let mut sections = vec![
        Section::new("Failed trials", vec![], vec![], &[summary::failures(results)]),
        Section::new("Arms", vec![arms.to_owned()], vec![], &[pooled.table()]),
        Section::new(polarity::HEADING, classifiers.legend(), vec![], &[classifiers.accuracies()]),
        Section::new(
            "Verdicts",
            verdicts::build_notes(results),
            figures::comparisons(results),
            &[verdicts::build_table(results)],
        ),
    ];
    sections.extend(results.reviews.iter().flat_map(|review| review_sections(review)));
    sections.extend([
        Section::new("Top terms", vec![], vec![], &[classifiers.top_terms()]),
        Section::new("Precision and recall", vec![], vec![], &[classifiers.classes()]).folded(),
        Section::new("The grid and the loop", vec![], vec![], &[classifiers.searches()]).folded(),
        Section::new("Daily calls by stock", vec![], vec![], &[classifiers.stocks()]).folded(),
        Section::new("Arms by stock", vec![], vec![], &[by_stock]).folded(),
        Section::new("Chosen on validation", vec![], vec![], &[summary::choices(results)]),
        Section::new(
            "Predicted against actual",
            vec![shown],
            figures::predictions(results),
            &[figures::confusion(results)],
        ),
        headlines(results),
        Section::new(
            "Returns around the event",
            vec!["The mean return from the window's last close, by predicted class, over all seeds. The reaction follows day 0.".to_owned()],
            figures::aftermath(results),
            &[],
        ),
        Section::new("Loss curves", vec![], figures::losses(results), &[]),
    ]);
    for note in &notes {
        if let Note::Figures { title, grid } = note {
            sections.push(Section::new(
                title,
                vec![],
                figures::shares_over_time(title, grid).into_iter().collect(),
                std::slice::from_ref(grid),
            ));
        }
    }
    sections.push(Section::new(
        "Data",
        remarks(notes.iter().copied()),
        vec![],
        &[summary::dropped_rows(results), summary::periods(results)],
    ));
    sections.push(Section::new("Inputs", vec![], vec![], &[summary::inputs(results)]).folded());
    sections.retain(|section| !(section.charts.is_empty() && section.tables.is_empty()));
    sections
}

/// The figures of a backtest or a factor test with their charts, then its details.
fn review_sections(review: &Review) -> Vec<Section> {
    let ([main, mut details], heading) = (portfolios::tables(review), portfolios::heading(review));
    if review.entries.is_empty() {
        return Vec::new();
    }
    let is_detail = |name: &str| ["layers", "decay"].contains(&name);
    details.extend(review.summaries().into_iter().filter(|(name, _)| is_detail(name)).map(|(_, grid)| grid));
    let mut paragraphs = portfolios::conventions(review);
    paragraphs.extend(
        (review.entries[0].seeds.len() > 1).then(|| format!("Curves are means over seeds, for up to {MAX_ARMS} arms.")),
    );
    vec![
        Section::new(heading, paragraphs, portfolios::charts(review), &main),
        Section::new(&format!("{heading}: details"), portfolios::remarks(review), vec![], &details),
    ]
}

pub(super) fn render(findings: &Findings<'_>) -> Result<String> {
    let study = |results: &Arc<Results>| {
        serde_json::json!({
            "title": results.study.title,
            "subtitle": format!("{} trial(s), {} seed(s) for each arm and fold.", results.rows.len(), results.study.seeds),
            "simulated": results.is_simulated(),
            "suspects": describe_suspects(&results.screening),
            "assumptions": results.screening.assumptions,
            "answers": verdicts::build_answers(results),
            "warnings": results.warnings,
            "sections": sections(results),
        })
    };
    let review = |review: &Arc<Review>| {
        let notes = || review.notes.iter().map(|note| &**note);
        let data = Section::new("Data", remarks(notes()), vec![], &[summary::noted_rows(notes())]).folded();
        let has_data = !(data.paragraphs.is_empty() && data.tables.is_empty());
        serde_json::json!({
            "title": portfolios::title(review),
            "subtitle": "",
            "suspects": describe_suspects(&review.screening),
            "assumptions": review.screening.assumptions,
            "simulated": review.is_simulated(),
            "sections": review_sections(review).into_iter().chain(has_data.then_some(data)).collect::<Vec<_>>(),
        })
    };
    let parts = findings.studies.iter().map(study).chain(findings.reviews.iter().map(review));
    fill(parts.collect(), Some(&findings.provenance))
}

/// A page of `parts`, each with a `title`, a `subtitle` and `sections`, and perhaps `simulated`, a `link` and an `error`.
pub(super) fn fill(parts: Vec<serde_json::Value>, script: Option<&Provenance>) -> Result<String> {
    let page = serde_json::json!({ "parts": parts, "script": script, "version": env!("CARGO_PKG_VERSION") });
    // The `.html` in the name turns escaping on.
    let rendered = minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("page.html"),
        minijinja::value::Serde(&page),
    );
    rendered.map_err(|cause| Error::script(format!("cannot render the report: {cause}")))
}
