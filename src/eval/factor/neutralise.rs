//! Takes out of each day's scores what given columns explain.

use arrow::array::RecordBatch;

use crate::error::Result;
use crate::eval::metrics::dot;
use crate::eval::{Scores, Universe};
use crate::table::column::{self, Type};
use crate::table::series;

/// What is left of a vector below this share of its length is rounding error.
const ROUNDING: f64 = 1e-9;

/// A column on the grid of a universe, NaN where it is missing.
pub(super) struct Exposure {
    values: Vec<f64>,
    /// Whether the values number groups, such as industries.
    groups: bool,
}

impl Exposure {
    /// Fails if a row was not known before the next open.
    pub fn read(universe: &Universe, table: &RecordBatch, name: &str) -> Result<Self> {
        let groups = column::type_of(table.schema_ref(), name)? == Type::Text;
        let by_row = if groups { group_numbers(table, name)? } else { column::numbers(table, name)? };
        let mut values = vec![f64::NAN; universe.quotes.len()];
        let cells = universe.cells(table, |row| !by_row[row].is_nan())?;
        cells.into_iter().zip(by_row).for_each(|(cell, value)| cell.into_iter().for_each(|cell| values[cell] = value));
        Ok(Self { values, groups })
    }

    /// Its regressors on `cells`: itself, or an indicator for each group.
    fn regressors(&self, cells: &[usize]) -> Vec<Vec<f64>> {
        let values: Vec<f64> = cells.iter().map(|&cell| self.values[cell]).collect();
        if !self.groups {
            return vec![values];
        }
        let mut groups = values.clone();
        groups.sort_unstable_by(f64::total_cmp);
        groups.dedup();
        groups.into_iter().map(|group| values.iter().map(|&value| f64::from(value == group)).collect()).collect()
    }
}

fn group_numbers(table: &RecordBatch, name: &str) -> Result<Vec<f64>> {
    let mut numbers: Vec<f64> = column::texts(table, name)?.iter().map(|text| text.map_or(f64::NAN, |_| 0.0)).collect();
    for (number, rows) in series::groups(table, &[name])?.into_iter().enumerate() {
        rows.into_iter().for_each(|row| numbers[row as usize] += number as f64);
    }
    Ok(numbers)
}

/// Replaces each day's scores by the residuals of their least-squares fit on an intercept and the exposures.
pub(super) fn neutralise(scores: &mut Scores, stocks: usize, exposures: &[Exposure]) {
    for first in (0..scores.values.len()).step_by(stocks) {
        let scored = (first..first + stocks).filter(|&cell| !scores.values[cell].is_nan());
        let (cells, lacking): (Vec<usize>, Vec<usize>) =
            scored.partition(|&cell| exposures.iter().all(|exposure| !exposure.values[cell].is_nan()));
        scores.counts.add("scores left out: a column to neutralise against is missing", lacking.len());
        lacking.into_iter().for_each(|cell| scores.values[cell] = f64::NAN);

        let mut basis: Vec<Vec<f64>> = Vec::new();
        let regressors = exposures.iter().flat_map(|exposure| exposure.regressors(&cells));
        for regressor in [vec![1.0; cells.len()]].into_iter().chain(regressors) {
            let rest = residual(regressor, &basis);
            let length = dot(&rest, &rest).sqrt();
            basis.extend((length > 0.0).then(|| rest.iter().map(|value| value / length).collect()));
        }
        let rest = residual(cells.iter().map(|&cell| scores.values[cell]).collect(), &basis);
        cells.into_iter().zip(rest).for_each(|(cell, value)| scores.values[cell] = value);
    }
}

/// The part of `vector` that an orthonormal `basis` does not span, by Gram and Schmidt.
fn residual(mut vector: Vec<f64>, basis: &[Vec<f64>]) -> Vec<f64> {
    let length = dot(&vector, &vector).sqrt();
    for unit in basis {
        let loading = dot(&vector, unit);
        vector.iter_mut().zip(unit).for_each(|(value, unit)| *value -= loading * unit);
    }
    if dot(&vector, &vector).sqrt() <= ROUNDING * length {
        vector.fill(0.0);
    }
    vector
}
