//! A column of scores, laid out on a universe's grid.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use arrow::array::RecordBatch;
use arrow::compute::{max, min};

use super::Universe;
use crate::error::{Error, Result};
use crate::random::Random;
use crate::table::column::{self, Day};
use crate::table::{DATE, SYMBOL};

/// The column that numbers a model's trainings.
pub const FOLD: &str = "fold";

/// How many times each notable thing happened.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts(pub BTreeMap<String, usize>);

impl Counts {
    /// Adds `times`, unless that is zero.
    pub fn add(&mut self, what: &str, times: usize) {
        if times > 0 {
            *self.0.entry(what.to_owned()).or_default() += times;
        }
    }
}

/// A score for some cells of a [`Universe`]. A higher one says that the stock will do better.
#[derive(Clone)]
pub struct Scores {
    /// NaN where there is none.
    pub(super) values: Vec<f64>,
    /// Whether each day is the first of a fold.
    pub(super) retrained: Vec<bool>,
    /// The rows that were left out, by reason.
    pub(super) counts: Counts,
}

impl Scores {
    /// The first and last date of a table. Fails if it has none.
    pub fn span(table: &RecordBatch) -> Result<RangeInclusive<i32>> {
        let dates = column::dates(table, DATE)?;
        let (first, last) =
            min(dates).zip(max(dates)).ok_or_else(|| Error::input("the table of scores has no rows"))?;
        Ok(first..=last)
    }

    /// Reads the column `name`. Of a stock's scores between two opens, the one with the latest date counts.
    ///
    /// Fails if a score was not known before the open that follows its date, a stock has two for one date, or none is
    /// for a stock of the universe.
    pub fn read(universe: &Universe, table: &RecordBatch, name: &str) -> Result<Self> {
        let (values, dates) = (column::numbers(table, name)?, column::dates(table, DATE)?.values());
        let folds = column::numbers(table, FOLD).ok();
        let mut scores = Self::none(universe);
        let mut dated = vec![i32::MIN; scores.values.len()];
        let mut fold_on = vec![f64::NAN; universe.days.len()];
        for (row, cell) in universe.cells(table, |row| !values[row].is_nan())?.into_iter().enumerate() {
            match cell {
                Err(reason) => scores.counts.add(&format!("scores left out: {reason}"), 1),
                Ok(cell) if dated[cell] == dates[row] => {
                    let symbol = column::texts(table, SYMBOL)?.value(row);
                    return Err(Error::script(format!("{symbol} has several scores on {}", Day(dates[row])))
                        .hint("filter the table to one arm and seed, or group it by symbol and date"));
                }
                Ok(cell) if !universe.listed[cell] => {
                    scores.counts.add("scores left out: the stock was not in the universe that day", 1);
                }
                Ok(cell) => {
                    let replaced = usize::from(dated[cell] != i32::MIN);
                    scores.counts.add("scores left out: a later one came before the same open", replaced);
                    if dates[row] > dated[cell] {
                        (scores.values[cell], dated[cell]) = (values[row], dates[row]);
                    }
                    let fold = &mut fold_on[cell / universe.symbols.len()];
                    *fold = fold.max(folds.as_ref().map_or(0.0, |folds| folds[row]));
                }
            }
        }
        let stocks = universe.symbols.len();
        let has = |stock: usize, test: &dyn Fn(usize) -> bool| (stock..dated.len()).step_by(stocks).any(test);
        let unscored = |&stock: &usize| !has(stock, &|cell| dated[cell] != i32::MIN);
        if (0..stocks).all(|stock| unscored(&stock)) {
            let causes: Vec<String> = scores.counts.0.iter().map(|(what, rows)| format!("{rows} {what}")).collect();
            return Err(Error::input(format!("no score in `{name}` can be traded")).hint(causes.join("; ")));
        }
        let never = (0..stocks).filter(unscored).filter(|&stock| has(stock, &|cell| universe.listed[cell])).count();
        scores.counts.add("stocks of the universe that never have a score", never);
        let mut current = f64::NAN;
        for (retrained, fold) in scores.retrained.iter_mut().zip(fold_on).filter(|(_, fold)| !fold.is_nan()) {
            *retrained = fold != std::mem::replace(&mut current, fold);
        }
        Ok(scores)
    }

    /// The index of the first day of each fold.
    pub(super) fn get_fold_starts(&self) -> Vec<usize> {
        (0..self.retrained.len()).filter(|&day| self.retrained[day]).collect()
    }

    /// No scores, for the strategies that need none.
    pub fn none(universe: &Universe) -> Self {
        let values = vec![f64::NAN; universe.quotes.len()];
        Self { values, retrained: vec![false; universe.days.len()], counts: Counts::default() }
    }

    /// Each stock takes another's scores. It is the same other on every day, so turnover stays much as it was.
    pub(super) fn of_other_stocks(&self, stocks: usize, random: &mut Random) -> Self {
        let mut other: Vec<usize> = (0..stocks).collect();
        random.shuffle(&mut other);
        let mut shuffled = self.clone();
        for (scores, day) in shuffled.values.chunks_mut(stocks).zip(self.values.chunks(stocks)) {
            for (stock, score) in scores.iter_mut().enumerate().filter(|(_, score)| !score.is_nan()) {
                // Following the permutation past unscored stocks gives a permutation of the scored ones.
                let mut source = other[stock];
                while day[source].is_nan() {
                    source = other[source];
                }
                *score = day[source];
            }
        }
        shuffled
    }

    /// Each stock's scores, rotated in time by a random number of days.
    pub(super) fn of_other_days(&self, stocks: usize, random: &mut Random) -> Self {
        let mut shuffled = self.clone();
        for stock in 0..stocks {
            let cells = (stock..self.values.len()).step_by(stocks).filter(|&cell| !self.values[cell].is_nan());
            let cells: Vec<usize> = cells.collect();
            let sources = cells.iter().cycle().skip(random.below(cells.len()));
            cells.iter().zip(sources).for_each(|(&cell, &source)| shuffled.values[cell] = self.values[source]);
        }
        shuffled
    }
}
