//! Screens inputs, scores and forecasts for correlations with the future that are too strong to be honest.
//!
//! A row's `known_at` cannot show that a file's column already holds the future. Only statistics can.

mod assumptions;
mod panel;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use arrow::array::{AsArray, RecordBatch};
pub(crate) use assumptions::list_assumptions;
use foldhash::HashSet;

use self::panel::{Finding, Panel};
use crate::error::{Error, Origin, Result};
use crate::eval::{SCORE, Tool};
use crate::market::{Cutoff, bars_behind, distinct_days};
use crate::samples::Samples;
use crate::store::Key;
use crate::table::column::{self, Type};
use crate::table::ops::Only;
use crate::table::{Evaluator, Note, Plan, SYMBOL, Value};

/// What a suspect forecast is called.
pub(crate) const PREDICTED: &str = "predicted";
/// How many cells of stocks by days a run screens in full. Beyond that it screens fewer stocks.
pub(crate) const RUN_CELL_BUDGET: usize = 1_000_000;
const CELLS_PER_COLUMN: std::ops::RangeInclusive<usize> = 8_000..=100_000;
const MIN_STOCK_COUNT: usize = 4;
/// A column of text with more distinct values than this is no label.
const MAX_LABEL_COUNT: usize = 8;

/// An input or a result that may be look-ahead.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// The column, as a script can accept it.
    pub column: String,
    /// The evidence, at its script line.
    pub error: Error,
    /// The levels of each arm that it reaches; empty if it reaches all.
    pub arms: Vec<Vec<Value>>,
}

/// What a study or a test of scores may owe to look-ahead.
#[derive(Clone, Debug, Default)]
pub struct Screening {
    /// The suspects that the script has not accepted.
    pub suspects: Vec<Suspect>,
    /// What cannot be checked, as sentences.
    pub assumptions: Vec<String>,
}

impl Suspect {
    /// Such as "x (study.rhai:3)".
    pub fn describe_location(&self) -> String {
        match self.error.origins().iter().find(|origin| !origin.file.starts_with("std/")) {
            Some(origin) => format!("{} ({})", self.column, describe_origin(origin)),
            None => self.column.clone(),
        }
    }

    /// Whether its column is one of `patterns`, of which one that ends in `*` stands for all that start so.
    pub(crate) fn matches(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| {
            pattern.strip_suffix('*').map_or(self.column == *pattern, |start| self.column.starts_with(start))
        })
    }

    fn from_finding(column: &str, Finding { correlation, form, outcome }: Finding) -> Self {
        let error = Error::input(format!(
            "column `{column}` may hold the future, as {form} has a rank correlation of {correlation:.2} with {outcome}"
        ));
        let hint = format!(
            "if it is an outcome or is dated too early, drop it or lag it; if it is real, call accept_signal(\"{column}\")"
        );
        Self { column: column.to_owned(), error: error.hint(hint), arms: Vec::new() }
    }
}

/// Such as "study.rhai:3", without the directory, so that outputs do not depend on it.
pub(crate) fn describe_origin(origin: &Origin) -> String {
    format!("{}:{}", Path::new(&*origin.file).file_name().unwrap_or_default().display(), origin.line)
}

/// Columns of one table that decide something, with the prices and the moment of that decision.
pub(crate) struct Request<'a> {
    pub table: &'a Plan,
    pub columns: Vec<&'a str>,
    /// Other tables whose selections of rows and whose labels count too.
    pub related: Vec<&'a Plan>,
    pub prices: &'a Plan,
    pub cutoff: Cutoff,
    pub origin: Option<&'a Origin>,
}

impl<'a> Request<'a> {
    /// Fails if `samples` have no target.
    pub fn from_samples(samples: &'a Samples) -> Result<Self> {
        Ok(Self {
            table: samples.table(),
            columns: samples.columns().collect(),
            related: samples.news_tables().map(|(_, table)| table).collect(),
            prices: samples.table(),
            cutoff: samples.target()?.decision(),
            origin: samples.origin(),
        })
    }

    /// The `scores` that `tool` trades on at the next open, within the universe `prices`.
    pub fn from_scores(tool: &'a Tool, scores: &'a Plan, prices: &'a Plan) -> Self {
        let columns = Vec::from_iter(tool.reads_scores().then(|| tool.score().unwrap_or(SCORE)));
        Self { table: scores, columns, related: vec![prices], prices, cutoff: Cutoff::NextOpen, origin: None }
    }
}

/// Screens the tables of one script.
pub(crate) struct Screener {
    remaining_cells: usize,
    /// The last panel, with the id of its bars and its cutoff.
    panel: Option<((Key, Cutoff), Panel)>,
}

/// One table's columns to screen, each with the indices of the requests that it reaches.
struct Job<'a> {
    table: &'a Plan,
    request: &'a Request<'a>,
    columns: BTreeMap<String, (Option<&'a Origin>, BTreeSet<usize>)>,
}

impl Screener {
    pub fn new(cell_budget: usize) -> Self {
        Self { remaining_cells: cell_budget, panel: None }
    }

    /// The suspect columns of `requests`, each with the indices of those that it reaches. Columns that are computed
    /// from the dataset's bars alone are causal by construction, and are skipped.
    pub fn screen_columns(
        &mut self,
        requests: &[Request<'_>],
        evaluator: &Evaluator,
    ) -> Result<Vec<(Suspect, BTreeSet<usize>)>> {
        let jobs = collect_jobs(requests);
        let column_count = jobs.iter().map(|job| job.columns.len()).sum::<usize>();
        let (cell_limit, mut suspects) =
            (self.remaining_cells / column_count.max(1), Vec::<(Suspect, BTreeSet<usize>)>::new());
        for Job { table, request, columns } in jobs {
            let table = evaluator.evaluate(table)?.table;
            let Some((panel, planted_effect)) = self.get_panel(&table, request, cell_limit, evaluator)? else {
                continue;
            };
            let (locations, cell_count) = (panel.locate_rows(&table)?, panel.get_cell_count() * columns.len());
            for (name, (origin, reached)) in columns {
                crate::cancel::check()?;
                let test = |values: Vec<f64>| match panel.to_cells(&locations, &values) {
                    cells if name == SYMBOL => panel.test_presence(&cells, planted_effect),
                    cells => panel.test_column(&cells, planted_effect),
                };
                let Some(finding) = encode_column(&table, &name)?.into_iter().find_map(test) else { continue };
                match suspects
                    .iter_mut()
                    .find(|(known, _)| known.column == name && known.error.origins().first() == origin)
                {
                    Some((_, known)) => known.extend(reached),
                    None => {
                        let suspect = Suspect::from_finding(&name, finding);
                        suspects.push((Suspect { error: suspect.error.at(origin), ..suspect }, reached));
                    }
                }
            }
            self.remaining_cells = self.remaining_cells.saturating_sub(cell_count);
        }
        Ok(suspects)
    }

    /// A suspect if the column [`PREDICTED`] of `forecasts` follows the returns of the next `horizon` days too closely.
    pub fn screen_forecasts(
        &mut self,
        forecasts: &RecordBatch,
        request: &Request<'_>,
        horizon: usize,
        evaluator: &Evaluator,
    ) -> Result<Option<Suspect>> {
        let cell_limit = self.remaining_cells / 10;
        let Some((panel, planted_effect)) = self.get_panel(forecasts, request, cell_limit, evaluator)? else {
            return Ok(None);
        };
        let cells = panel.to_cells(&panel.locate_rows(forecasts)?, &column::numbers(forecasts, PREDICTED)?);
        let suspect = panel
            .test_forecasts(&cells, horizon, planted_effect)
            .map(|finding| Suspect::from_finding(PREDICTED, finding));
        self.remaining_cells = self.remaining_cells.saturating_sub(cells.len() / 4);
        let hint = "check the times of the inputs and of the news, and run ablate audit; if it is real, call accept_signal(\"predicted\")";
        Ok(suspect.map(|suspect| Suspect { error: suspect.error.hint(hint).at(request.origin), ..suspect }))
    }

    /// A panel of evenly spaced stocks of `table`, and the effect that is planted in the prices.
    fn get_panel(
        &mut self,
        table: &RecordBatch,
        request: &Request<'_>,
        cell_limit: usize,
        evaluator: &Evaluator,
    ) -> Result<Option<(&Panel, f64)>> {
        let Some(bars) = bars_behind(request.prices) else { return Ok(None) };
        let (key, bars) = ((bars.id(), request.cutoff), evaluator.evaluate(bars)?);
        let get_effect = |note: &Note| if let Note::PlantedEffect(effect) = note { Some(*effect) } else { None };
        let planted_effect = bars.notes.iter().find_map(|note| get_effect(note)).unwrap_or(0.0);
        let [own, priced] = [table, &bars.table].map(|table| {
            column::texts(table, SYMBOL).map(|symbols| symbols.iter().flatten().collect::<HashSet<&str>>())
        });
        let mut symbols: Vec<&str> = own?.intersection(&priced?).copied().collect();
        symbols.sort_unstable();
        let cell_limit = cell_limit.clamp(*CELLS_PER_COLUMN.start(), *CELLS_PER_COLUMN.end());
        let stock_limit = (cell_limit / distinct_days(&bars.table)?.len().max(1)).max(MIN_STOCK_COUNT);
        let stride = symbols.len().div_ceil(stock_limit).max(1);
        let symbols: Vec<String> = symbols.into_iter().step_by(stride).map(String::from).collect();
        if self.panel.as_ref().is_none_or(|(known, panel)| *known != key || panel.symbols != symbols) {
            self.panel = Some((key, Panel::new(&bars.table, symbols, request.cutoff)?));
        }
        Ok(self.panel.as_ref().map(|(_, panel)| (panel, planted_effect)))
    }
}

fn collect_jobs<'a>(requests: &'a [Request<'a>]) -> Vec<Job<'a>> {
    let (mut jobs, mut indices) = (Vec::<Job>::new(), foldhash::HashMap::default());
    for (index, request) in requests.iter().enumerate() {
        let mut columns: Vec<(&Plan, String, Option<&Origin>)> = Vec::new();
        // All stocks together say more than each alone.
        let pooled = if request.table.is::<Only>() { &request.table.inputs()[0] } else { request.table };
        for &name in &request.columns {
            let nodes = pooled.nodes().into_iter().filter(|node| column::has(node.schema(), name));
            columns.push((pooled, name.to_owned(), nodes.filter_map(Plan::origin).next().or(request.origin)));
        }
        for node in std::iter::once(request.table).chain(request.related.iter().copied()).flat_map(Plan::nodes) {
            let screened = node.operation().into_iter().flat_map(|step| step.instance.get_screened_columns());
            columns.extend(screened.map(|(input, name)| (&node.inputs()[input], name, node.origin())));
        }
        for (table, name, origin) in columns {
            if column::require(table.schema(), SYMBOL, Type::Text).is_ok()
                && is_external(table, &name, &mut HashSet::default())
            {
                let job = *indices.entry((table.id(), request.cutoff == Cutoff::Close)).or_insert_with(|| {
                    jobs.push(Job { table, request, columns: BTreeMap::new() });
                    jobs.len() - 1
                });
                jobs[job].columns.entry(name).or_insert((origin, BTreeSet::new())).1.insert(index);
            }
        }
    }
    jobs
}

/// Whether the column `name` of `table` depends on anything but the dataset's bars.
fn is_external(table: &Plan, name: &str, visited: &mut HashSet<(Key, String)>) -> bool {
    if !visited.insert((table.id(), name.to_owned())) {
        return false;
    }
    let schemas: Vec<_> = table.inputs().iter().map(|input| input.schema().as_ref()).collect();
    let lineage = table.operation().and_then(|step| step.instance.get_lineage(name, &schemas));
    lineage
        .is_none_or(|sources| sources.iter().any(|(input, name)| is_external(&table.inputs()[*input], name, visited)))
}

/// A column of numbers as it is, one of labels as an indicator for each label, and any other as whether it has a value.
fn encode_column(table: &RecordBatch, name: &str) -> Result<Vec<Vec<f64>>> {
    if let Ok(values) = column::numbers(table, name) {
        return Ok(vec![values]);
    }
    let array = column::array(table, name)?;
    let texts = array.as_string_opt::<i32>().filter(|_| name != SYMBOL);
    let mut labels = BTreeSet::new();
    let is_label = texts.is_some_and(|texts| {
        texts.iter().flatten().all(|text| {
            labels.insert(text);
            labels.len() <= MAX_LABEL_COUNT
        })
    });
    Ok(match texts.filter(|_| is_label) {
        Some(texts) => {
            let indicate =
                |label: &str| texts.iter().map(|text| text.map_or(f64::NAN, |text| f64::from(text == label))).collect();
            labels.into_iter().map(indicate).collect()
        }
        None => vec![(0..array.len()).map(|row| if array.is_valid(row) { 0.0 } else { f64::NAN }).collect()],
    })
}
