//! Dropping collinear columns by their variance inflation factors.
//!
//! The factors are the diagonal of the inverse correlation matrix: one inverse, not a regression per column.

type Matrix = Vec<Vec<f64>>;

/// A combination of standardised columns, with weights of length 1, counts as constant below this variance.
const COLLINEAR: f64 = 1e-11;
/// Updating the inverse after dropping a factor above this would cancel too many digits, so it is computed anew.
const LARGEST_UPDATE: f64 = 1e6;

/// Drops the column with the largest variance inflation factor (with an intercept) until all are under `threshold`
/// or one is left, and returns the indices of the rest in order. The columns must be equally long and finite.
///
/// Of columns that tie within rounding error the last is dropped. So is any column that is an exact combination
/// of earlier ones, which covers constant columns and having more columns than rows.
pub fn select_by_vif(columns: &[&[f64]], threshold: f64) -> Vec<usize> {
    let correlations = correlations(columns);
    // The intercept uses up one row.
    let rank = columns.first().map_or(0, |column| column.len().saturating_sub(1));
    let mut inverse = Inverse::of(&correlations, 0..columns.len(), rank);
    while inverse.kept.len() > 1 {
        let factors = inverse.factors();
        let largest = factors.iter().copied().fold(1.0, f64::max);
        if largest < threshold {
            break;
        }
        // A factor's relative rounding error grows with the factor.
        let tied = largest * (1.0 - 1e-8 - 1e-14 * largest);
        inverse.remove(factors.iter().rposition(|&factor| factor >= tied).unwrap_or(factors.len() - 1));
        if largest > LARGEST_UPDATE {
            inverse = Inverse::of(&correlations, inverse.kept, rank);
        }
    }
    inverse.kept
}

/// The inverse of the correlation matrix of the `kept` columns.
struct Inverse {
    kept: Vec<usize>,
    matrix: Matrix,
}

impl Inverse {
    /// Takes up to `rank` of the `candidates` in order, passing over each that those taken so far explain.
    fn of(correlations: &Matrix, candidates: impl IntoIterator<Item = usize>, rank: usize) -> Self {
        let mut inverse = Self { kept: Vec::new(), matrix: Vec::new() };
        let mut cholesky = Matrix::new();
        for column in candidates {
            let mut loadings = Vec::new();
            for (row, &other) in cholesky.iter().zip(&inverse.kept) {
                let known = loadings.len();
                loadings.push((correlations[column][other] - dot(&row[..known], &loadings)) / row[known]);
            }
            let residual = correlations[column][column] - dot(&loadings, &loadings);
            let weights = residual_weights(&cholesky, &loadings);
            if inverse.kept.len() < rank && residual > COLLINEAR * dot(&weights, &weights) {
                loadings.push(residual.sqrt());
                cholesky.push(loadings);
                inverse.kept.push(column);
                inverse.matrix.iter_mut().for_each(|row| row.push(0.0));
                inverse.matrix.push(vec![0.0; weights.len()]);
                inverse.add_outer_product(&weights, 1.0 / residual);
            }
        }
        inverse
    }

    fn factors(&self) -> Vec<f64> {
        self.matrix.iter().enumerate().map(|(position, row)| row[position]).collect()
    }

    /// Takes out `kept[position]`: what remains is the Schur complement.
    fn remove(&mut self, position: usize) {
        self.kept.remove(position);
        let mut removed = self.matrix.remove(position);
        let pivot = removed.remove(position);
        for row in &mut self.matrix {
            row.remove(position);
        }
        self.add_outer_product(&removed, -1.0 / pivot);
    }

    fn add_outer_product(&mut self, vector: &[f64], scale: f64) {
        for (row, left) in self.matrix.iter_mut().zip(vector) {
            row.iter_mut().zip(vector).for_each(|(cell, right)| *cell += scale * left * right);
        }
    }
}

/// The weights on the earlier columns, then 1 on the new one, that give the new column's regression residual.
fn residual_weights(cholesky: &Matrix, loadings: &[f64]) -> Vec<f64> {
    let mut weights: Vec<f64> = loadings.iter().map(|loading| -loading).collect();
    for (position, row) in cholesky.iter().enumerate().rev() {
        let solved = weights[position] / row[position];
        weights[position] = solved;
        weights[..position].iter_mut().zip(row).for_each(|(weight, entry)| *weight -= entry * solved);
    }
    weights.push(1.0);
    weights
}

/// The lower triangle of the correlation matrix; NaN for a constant column.
fn correlations(columns: &[&[f64]]) -> Matrix {
    let units: Matrix = columns.iter().map(|column| unit_vector(column)).collect();
    (0..units.len()).map(|row| units[..=row].iter().map(|other| dot(&units[row], other)).collect()).collect()
}

/// The column centred and scaled to length 1.
fn unit_vector(column: &[f64]) -> Vec<f64> {
    // Scaled first, so that no square overflows or vanishes.
    let largest = column.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let mut unit: Vec<f64> = column.iter().map(|value| (value - column[0]) / largest).collect();
    let mean = unit.iter().sum::<f64>() / unit.len() as f64;
    unit.iter_mut().for_each(|value| *value -= mean);
    let scale = dot(&unit, &unit).sqrt().recip();
    unit.iter_mut().for_each(|value| *value *= scale);
    unit
}

/// Of equally long slices. Eight running sums let the compiler use SIMD while the order stays fixed.
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    sums.iter().sum::<f64>() + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::random::Random;

    fn noise(random: &mut Random, rows: usize) -> Vec<f64> {
        (0..rows).map(|_| random.normal()).collect()
    }

    fn slices(columns: &Matrix) -> Vec<&[f64]> {
        columns.iter().map(Vec::as_slice).collect()
    }

    #[test]
    fn factors_match_statsmodels_after_every_drop() {
        #[derive(Deserialize)]
        struct Reference {
            columns: Matrix,
            factors: Matrix,
            dropped: Vec<usize>,
            kept: Vec<usize>,
        }
        let reference: Reference = serde_json::from_str(include_str!("../../tests/reference/vif.json")).unwrap();
        let columns = slices(&reference.columns);
        let mut inverse = Inverse::of(&correlations(&columns), 0..columns.len(), usize::MAX);
        for (step, expected) in reference.factors.iter().enumerate() {
            assert_eq!(inverse.kept.len(), expected.len());
            for (got, expected) in inverse.factors().iter().zip(expected) {
                assert!((got / expected - 1.0).abs() < 1e-6, "step {step}: {got} is not {expected}");
            }
            reference.dropped.get(step).inspect(|&&position| inverse.remove(position));
        }
        assert_eq!(select_by_vif(&columns, 5.0), reference.kept);
    }

    #[test]
    fn ties_drop_the_later_column_whatever_the_rounding() {
        let mut random = Random::new(0);
        for _ in 0..200 {
            let [a, b, c] = [(); 3].map(|()| noise(&mut random, 100));
            let (scale, closeness) = (10f64.powf(random.normal()), 10f64.powf(-1.0 - 6.0 * random.uniform()));
            let blend =
                |weight: f64| -> Vec<f64> { (0..100).map(|t| scale * (a[t] + weight * b[t]) - 100.0).collect() };
            assert_eq!(select_by_vif(&[&a, &blend(0.0), &c, &b, &blend(2.0)], 5.0), [0, 2, 3]);
            // Two columns alone always have the same factor.
            assert_eq!(select_by_vif(&[&a, &blend(closeness)], 5.0), [0]);
        }
    }

    #[test]
    fn more_columns_than_rows_leave_at_most_the_rank() {
        let mut random = Random::new(1);
        let columns: Matrix = (0..40).map(|_| noise(&mut random, 6)).collect();
        assert_eq!(select_by_vif(&slices(&columns), f64::INFINITY), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn constant_columns_go_and_extreme_scales_stay() {
        let (huge, tiny) = ([1e200, -1e200, 1e200, -1e200], [1e-200, 1e-200, -1e-200, -1e-200]);
        assert_eq!(select_by_vif(&[&[0.1; 4], &huge, &[0.0; 4], &tiny], 5.0), [1, 3]);
        assert!(select_by_vif(&[], 5.0).is_empty() && select_by_vif(&[&[]], 5.0).is_empty());
    }
}
