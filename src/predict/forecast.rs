//! One day's forecasts, as a table, as text and as a page.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;

use super::Choice;
use crate::error::Result;
use crate::report::Notice;
use crate::store::write_atomically;
use crate::table::column::Day;
use crate::table::{DATE, Grid, Value, files};

pub(super) const WEIGHT: &str = "weight";
pub(super) const TRIAL: &str = "trial";

/// What a study's models expect after one day.
pub struct Forecast {
    /// The study's title.
    pub title: String,
    /// Day T, whose data is the last that went in.
    pub date: Day,
    /// A row for each stock, highest score first: `symbol`, `date`, `close`, `predicted` (a price, a return or a class),
    /// `p_CLASS` for classes, `score`, `weight` if the study has a backtest, and `trial`.
    pub table: RecordBatch,
    /// The trials that made it.
    pub choices: Vec<Choice>,
    /// Why those, as a sentence.
    pub reason: String,
    /// The name of the metric in [`Choice::validation`].
    pub metric: String,
    /// What is predicted, and how the weights are to be read.
    pub remarks: Vec<String>,
    /// Stale data, stocks that were left out, and whatever else makes it less than it seems.
    pub warnings: Vec<String>,
    /// Whether the model or the data is made up.
    pub simulated: bool,
}

impl Forecast {
    fn notice(&self) -> Result<Notice<'_>> {
        let mut all = Grid::of(&self.table)?;
        let repeated = |name: &String| name == DATE || name == TRIAL && self.choices.len() == 1;
        while let Some(at) = all.header.iter().position(repeated) {
            all.header.remove(at);
            all.rows.iter_mut().for_each(|row| _ = row.remove(at));
        }
        let mut picks = Grid::new(&all.header);
        if let Some(at) = all.header.iter().position(|name| name == WEIGHT) {
            picks.rows.extend(all.rows.iter().filter(|row| row[at].number() != Some(0.0)).cloned());
        }
        let mut trials = Grid::new([TRIAL, "arm", "fold", "seed", &format!("validation {}", self.metric)]);
        trials.rows.extend(self.choices.iter().map(|Choice { trial, arm, fold, seed, validation }| {
            let seed = Value::from(*seed as usize);
            vec![trial.as_str().into(), arm.as_str().into(), (*fold).into(), seed, (*validation).into()]
        }));
        let mut sections = vec![("Forecasts", &self.remarks[..], all)];
        if !picks.rows.is_empty() {
            sections = vec![("Picks", &self.remarks[..], picks), ("All forecasts", &[], sections.remove(0).2)];
        }
        sections.push(("Model", std::slice::from_ref(&self.reason), trials));
        let title = format!("Forecast from the data of {}", self.date);
        Ok(Notice { title, subtitle: &self.title, simulated: self.simulated, warnings: &self.warnings, sections })
    }

    /// The picks, or else the forecasts, and the trials that made them, for a terminal. Long tables are cut.
    /// Fails if the table has been given a column that cannot be printed.
    pub fn text(&self) -> Result<String> {
        let mut notice = self.notice()?;
        notice.sections.retain(|(heading, ..)| *heading != "All forecasts");
        Ok(notice.text())
    }

    /// All of it as one HTML file, with no script and nothing to fetch. Fails as [`Self::text`] does.
    pub fn page(&self) -> Result<String> {
        self.notice()?.page()
    }

    /// Writes `DATE.parquet` and `DATE.html` into `folder`, and gives their paths. Fails if they cannot be written.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<[PathBuf; 2]> {
        let [table, page] = ["parquet", "html"].map(|ending| folder.as_ref().join(format!("{}.{ending}", self.date)));
        write_atomically(&table, &[&files::to_parquet(&self.table)?])?;
        write_atomically(&page, &[self.page()?.as_bytes()])?;
        Ok([table, page])
    }
}
