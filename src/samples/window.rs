//! Windows over a table's columns, and the steps fitted to them on training rows.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::fold::Panel;
use super::vif::select_by_vif;
use super::{FittedSteps, Input, Scale};
use crate::error::{Error, Result};
use crate::market::ADJUSTED_CLOSE;
use crate::table::column::{self, Type, one_or_many};

const MAX_LOOKBACK: usize = 10_000;
const MOSTLY_MISSING: &str = "mostly missing in training";
const CONSTANT: &str = "constant in training";

/// An input of shape `[lookback, columns]`: a stock's last rows up to day T, z-scored on training rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The columns, or sets to choose from.
    #[serde(deserialize_with = "one_or_many")]
    pub columns: Vec<Columns>,
    /// How many rows.
    pub lookback: usize,
    /// The name by which a network asks for it.
    #[serde(default = "default_name")]
    pub name: String,
    /// Columns to divide by the window's last `base`, so that they show a shape and not a level.
    /// `adj_close` is always divided by its own last value.
    #[serde(default, deserialize_with = "one_or_many")]
    pub rebase: Vec<String>,
    /// The divisor of `rebase`; by default each column itself.
    #[serde(default)]
    pub base: Option<String>,
    /// What stands in for a missing value.
    #[serde(default)]
    pub missing: Missing,
    /// The largest z-score.
    #[serde(default = "default_clip")]
    pub clip: f64,
}

fn default_name() -> String {
    "window".to_owned()
}

fn default_clip() -> f64 {
    5.0
}

/// An entry of [`Window::columns`].
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Columns {
    /// One column.
    One(String),
    /// Those of a set that are not collinear in training.
    Vif(Vif),
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(name) => Ok(Self::One(name)),
            other => serde_json::from_value(other)
                .map(Self::Vif)
                .map_err(|_| de::Error::custom("expected a column's name or vif(names)")),
        }
    }
}

/// Drops the column with the largest variance inflation factor until all are under the threshold.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vif {
    /// The candidates.
    pub columns: Vec<String>,
    /// The threshold, above 1.
    #[serde(default = "default_threshold")]
    pub threshold: f64,
}

fn default_threshold() -> f64 {
    5.0
}

/// What stands in for a missing value in a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    /// The stock's last value; samples before the first are dropped.
    #[default]
    Carry,
    /// The training mean.
    Mean,
    /// Nothing: samples whose window holds it are dropped.
    Drop,
}

impl Columns {
    fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Vif(vif) => &vif.columns,
        }
    }
}

impl Window {
    /// Every column that it may use.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().flat_map(Columns::names)
    }

    /// Replaces each name that ends in `*` by the columns that start with the rest. Fails if there are none.
    pub(super) fn expand(mut self, schema: &Schema) -> Result<Self> {
        let matching = |name: &String| {
            let Some(start) = name.strip_suffix('*') else { return Ok(vec![name.clone()]) };
            let names = schema.fields().iter().map(|field| field.name()).filter(|name| name.starts_with(start));
            let names: Vec<String> = names.cloned().collect();
            if names.is_empty() { Err(Error::script(format!("no column matches `{name}`"))) } else { Ok(names) }
        };
        for entry in std::mem::take(&mut self.columns) {
            let columns = entry.names().iter().map(matching).collect::<Result<Vec<_>>>()?.concat();
            match entry {
                Columns::One(_) => self.columns.extend(columns.into_iter().map(Columns::One)),
                Columns::Vif(vif) => self.columns.push(Columns::Vif(Vif { columns, ..vif })),
            }
        }
        Ok(self)
    }

    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        let names: Vec<&String> = self.names().collect();
        for (position, name) in names.iter().enumerate() {
            if column::type_of(schema, name)? != Type::Flag {
                column::require(schema, name, Type::Number)?;
            }
            if names[..position].contains(name) {
                return Err(Error::script(format!("column `{name}` is in the window twice")));
            }
        }
        if let Some(name) = self.rebase.iter().find(|name| !names.contains(name)) {
            return Err(Error::unknown("column to rebase", name, names));
        }
        self.base.iter().try_for_each(|base| column::require(schema, base, Type::Number))?;
        let bad_threshold = self.columns.iter().any(|entry| matches!(entry, Columns::Vif(vif) if vif.threshold <= 1.0));
        let problem = match () {
            () if names.is_empty() => "a window needs a column".to_owned(),
            () if !(1..=MAX_LOOKBACK).contains(&self.lookback) => format!("lookback must be from 1 to {MAX_LOOKBACK}"),
            () if self.clip <= 0.0 => "clip must be above 0".to_owned(),
            () if bad_threshold => "the threshold of vif must be above 1".to_owned(),
            () => return Ok(()),
        };
        Err(Error::script(problem))
    }

    pub(super) fn base_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        match self.rebase.iter().any(|rebased| rebased == name) {
            true => Some(self.base.as_deref().unwrap_or(name)),
            false => (name == ADJUSTED_CLOSE).then_some(name),
        }
    }

    /// The column `name` of entry `set`, from a table whose `stocks` are runs of rows, oldest first.
    fn series(&self, table: &RecordBatch, stocks: &[Range<usize>], name: &str, set: usize) -> Result<Series> {
        let filled = |name| {
            let mut values = column::numbers(table, name)?;
            for row in stocks.iter().flat_map(|stock| stock.clone().skip(1)) {
                if self.missing == Missing::Carry && values[row].is_nan() {
                    values[row] = values[row - 1];
                }
            }
            Ok::<_, Error>(values)
        };
        Ok(Series {
            name: name.to_owned(),
            set,
            values: filled(name)?,
            base: self.base_of(name).map(filled).transpose()?,
        })
    }

    /// The input of other rows through what was `fitted`. Clears `usable` for rows that have no whole window.
    pub(super) fn refill(&self, panel: &Panel, fitted: &FittedSteps, usable: &mut [bool]) -> Result<WindowInput> {
        let own = fitted.windows.iter().find(|own| own.name == self.name && !own.columns.is_empty());
        let columns = &own.ok_or_else(|| Error::input(format!("nothing was fitted to input `{}`", self.name)))?.columns;
        let series = columns.iter().map(|(name, _)| self.series(&panel.table, &panel.stocks, name, 0));
        let loaded = Loaded { window: self, series: series.collect::<Result<_>>()?, dropped: Vec::new() };
        loaded.require_whole(&panel.stocks, usable);
        let scaled = loaded.series.into_iter().zip(columns.iter().map(|(_, scale)| *scale));
        Ok(WindowInput::new(self, scaled.collect(), usable.len()))
    }

    /// Reads the columns from a table whose `stocks` are runs of rows, oldest first.
    pub(super) fn load(&self, table: &RecordBatch, stocks: &[Range<usize>], training: &[bool]) -> Result<Loaded<'_>> {
        let mut loaded = Loaded { window: self, series: Vec::new(), dropped: Vec::new() };
        for (set, name) in
            self.columns.iter().enumerate().flat_map(|(set, entry)| entry.names().iter().map(move |name| (set, name)))
        {
            let values = column::numbers(table, name)?;
            let in_training = values.iter().zip(training).filter(|(_, training)| **training);
            let missing_less_present: isize = in_training.map(|(value, _)| if value.is_nan() { 1 } else { -1 }).sum();
            if self.missing == Missing::Carry && missing_less_present > 0 {
                loaded.dropped.push((name.clone(), MOSTLY_MISSING.to_owned()));
                continue;
            }
            loaded.series.push(self.series(table, stocks, name, set)?);
        }
        Ok(loaded)
    }
}

struct Series {
    name: String,
    /// Its entry in [`Window::columns`].
    set: usize,
    values: Vec<f64>,
    base: Option<Vec<f64>>,
}

impl Series {
    /// The value of `row` in the window that ends at `last`.
    fn seen_from(&self, row: usize, last: usize) -> f64 {
        let value = self.base.as_ref().map_or(self.values[row], |base| self.values[row] / base[last]);
        if value.is_finite() { value } else { f64::NAN }
    }
}

/// A window's columns before anything is fitted.
pub(super) struct Loaded<'a> {
    window: &'a Window,
    series: Vec<Series>,
    dropped: Vec<(String, String)>,
}

/// What was fitted to a window. It is saved with the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedWindow {
    /// The window's name.
    pub name: String,
    /// The columns that the model sees, in order.
    pub columns: Vec<(String, Scale)>,
    /// The others, each with the reason.
    pub dropped: Vec<(String, String)>,
}

impl FittedWindow {
    /// The columns that were dropped as sparse or constant, and not by selection, each with the reason.
    pub fn get_unusable_columns(&self) -> impl Iterator<Item = &(String, String)> {
        self.dropped.iter().filter(|(_, reason)| [MOSTLY_MISSING, CONSTANT].contains(&reason.as_str()))
    }
}

impl Loaded<'_> {
    /// Clears `usable` for rows that have no whole window.
    pub fn require_whole(&self, stocks: &[Range<usize>], usable: &mut [bool]) {
        for stock in stocks {
            let mut run = 0;
            for row in stock.clone() {
                let whole = self.window.missing == Missing::Mean
                    || self.series.iter().all(|series| !series.values[row].is_nan());
                run = if whole { run + 1 } else { 0 };
                usable[row] &= run >= self.window.lookback;
            }
        }
    }

    /// Fits scales and VIF to the rows that the windows of the `train` samples hold.
    pub fn fit(self, train: &[u32], rows: usize) -> Result<(FittedWindow, WindowInput)> {
        let Self { window, series, mut dropped } = self;
        let span =
            |&last: &u32| (last as usize + 1 - window.lookback..=last as usize).map(move |row| (row, last as usize));
        let mut held = vec![false; rows];
        train.iter().flat_map(span).for_each(|(row, _)| held[row] = true);
        let held: Vec<usize> = (0..rows).filter(|&row| held[row]).collect();

        let mut kept: Vec<(Series, Scale)> = Vec::new();
        for series in series {
            let scale = match series.base {
                Some(_) => {
                    Scale::fit_robust(train.iter().flat_map(span).map(|(row, last)| series.seen_from(row, last)))
                }
                None => Scale::fit_robust(held.iter().map(|&row| series.values[row])),
            };
            match scale {
                Some(scale) => kept.push((series, scale)),
                None => dropped.push((series.name, CONSTANT.to_owned())),
            }
        }
        for (set, entry) in window.columns.iter().enumerate() {
            if let Columns::Vif(vif) = entry {
                let collinear = collinear(
                    kept.iter().filter(|(series, _)| series.set == set).map(|(series, _)| series),
                    &held,
                    vif.threshold,
                );
                kept.retain(|(series, _)| !collinear.contains(&series.name));
                dropped.extend(collinear.into_iter().map(|name| (name, format!("VIF of {} or more", vif.threshold))));
            }
        }
        if kept.is_empty() {
            let reasons: Vec<String> =
                dropped.iter().take(5).map(|(name, reason)| format!("`{name}` is {reason}")).collect();
            return Err(Error::trial(format!("no column of `{}` is left: {}", window.name, reasons.join(", "))));
        }
        let columns = kept.iter().map(|(series, scale)| (series.name.clone(), *scale)).collect();
        Ok((FittedWindow { name: window.name.clone(), columns, dropped }, WindowInput::new(window, kept, rows)))
    }
}

/// The names that VIF selection drops, judged on `rows`.
fn collinear<'a>(candidates: impl Iterator<Item = &'a Series>, rows: &[usize], threshold: f64) -> Vec<String> {
    // Only an outlier that the scale left out can have a larger z-score.
    let max_score = (rows.len() as f64).sqrt();
    let standardised = candidates.filter_map(|series| {
        let values = rows.iter().map(|&row| series.values[row]);
        let scale = Scale::fit_robust(values.clone())?;
        Some((
            series.name.clone(),
            values
                .map(|value| Some(scale.apply(value)).filter(|z| z.abs() <= max_score).unwrap_or(0.0))
                .collect::<Vec<_>>(),
        ))
    });
    let (names, columns): (Vec<_>, Vec<_>) = standardised.unzip();
    let kept = select_by_vif(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), threshold);
    names.into_iter().enumerate().filter(|(at, _)| !kept.contains(at)).map(|(_, name)| name).collect()
}

/// Scaled rows, stored once. Sample `n` is the run of rows that ends at row `n`.
pub(super) struct WindowInput {
    lookback: usize,
    width: usize,
    clip: f64,
    rows: Vec<f32>,
    /// Columns whose values depend on the window's last row, with their positions.
    rebased: Vec<(usize, Series, Scale)>,
}

fn score(value: f64, scale: &Scale, clip: f64) -> f32 {
    if value.is_nan() { 0.0 } else { scale.apply(value).clamp(-clip, clip) as f32 }
}

impl WindowInput {
    fn new(window: &Window, columns: Vec<(Series, Scale)>, rows: usize) -> Self {
        let (width, clip) = (columns.len(), window.clip);
        let rows = (0..rows)
            .flat_map(|row| columns.iter().map(move |(series, scale)| score(series.values[row], scale, clip)))
            .collect();
        let rebased = columns.into_iter().enumerate().filter(|(_, (series, _))| series.base.is_some());
        Self {
            lookback: window.lookback,
            width,
            clip,
            rows,
            rebased: rebased.map(|(at, (series, scale))| (at, series, scale)).collect(),
        }
    }
}

impl Input for WindowInput {
    fn shape(&self) -> Vec<usize> {
        vec![self.lookback, self.width]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (&last, window) in samples.iter().zip(batch.chunks_exact_mut(self.lookback * self.width)) {
            let (first, last) = (last as usize + 1 - self.lookback, last as usize);
            window.copy_from_slice(&self.rows[first * self.width..(last + 1) * self.width]);
            for (position, series, scale) in &self.rebased {
                for row in first..=last {
                    window[(row - first) * self.width + position] =
                        score(series.seen_from(row, last), scale, self.clip);
                }
            }
        }
    }
}
