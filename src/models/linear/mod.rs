//! Multinomial logistic regression with an L2 penalty, by L-BFGS. The objective is scikit-learn's.

mod lbfgs;
mod rows;

pub(crate) use lbfgs::dot;
pub use rows::{Product, Rows, SparseRows};

use crate::error::{Error, Result};

/// How to fit a logistic regression.
#[derive(Clone, Debug)]
pub struct Logistic {
    /// The inverse of the penalty's strength: scikit-learn's `C`. Intercepts are not penalised.
    pub c: f64,
    /// The weight of a row of each class in the loss; all 1 if `None`.
    pub class_weights: Option<Vec<f64>>,
    /// The search ends when a step promises less than this share of the loss.
    pub tolerance: f64,
    /// The search also ends after this many steps.
    pub steps: usize,
}

/// What a logistic regression learned.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients {
    /// Columns by classes, row-major.
    pub weights: Vec<f64>,
    /// One for each class. That of a class absent from training is minus infinity, so its probability is 0.
    pub intercepts: Vec<f64>,
}

impl Coefficients {
    /// The coefficients that know nothing, from which a first fit starts.
    pub fn zeros(columns: usize, classes: usize) -> Self {
        Self { weights: vec![0.0; columns * classes], intercepts: vec![0.0; classes] }
    }

    /// Each row's probability of each class, row-major. Fails if the number of columns is not that of training.
    pub fn probabilities(&self, rows: &impl Rows) -> Result<Vec<f64>> {
        let classes = self.classes_for(rows)?;
        let mut scores = vec![0.0; rows.rows() * classes];
        rows.multiply(&self.weights, classes, &mut scores);
        for row in scores.chunks_exact_mut(classes) {
            softmax(row, &self.intercepts);
        }
        Ok(scores)
    }

    fn classes_for(&self, rows: &impl Rows) -> Result<usize> {
        let (weights, columns, classes) = (self.weights.len(), rows.columns(), self.intercepts.len());
        if classes == 0 || weights != columns * classes {
            return Err(Error::input(format!("{weights} weights do not fit {columns} columns and {classes} classes")));
        }
        Ok(classes)
    }
}

impl Logistic {
    /// Learns from `rows` and their `labels`, searching from `start`, which also gives the number of classes.
    /// Fails if there are no rows, the shapes or labels do not fit, or a value is not finite.
    pub fn fit(&self, rows: &impl Rows, labels: &[u32], start: Coefficients) -> Result<Coefficients> {
        let classes = start.classes_for(rows)?;
        check_labels(rows.rows(), labels, classes)?;
        let class_weights = self.class_weights.clone().unwrap_or_else(|| vec![1.0; classes]);
        if class_weights.len() != classes || !class_weights.iter().chain([&self.c]).all(|&value| value > 0.0) {
            return Err(Error::script(format!("`c` and each of {classes} class weights must be positive")));
        }
        // Adding minus infinity to an absent class's score takes it out of the problem.
        let mut absence = vec![f64::NEG_INFINITY; classes];
        labels.iter().for_each(|&label| absence[label as usize] = 0.0);
        // For two classes scikit-learn penalises one vector, the difference of our two, which is twice as strict.
        let binary = absence.iter().filter(|value| value.is_finite()).count() == 2;
        let penalty = if binary { 2.0 } else { 1.0 } / self.c;

        let split = start.weights.len();
        let mut scores = vec![0.0; labels.len() * classes];
        let objective = |point: &[f64], gradient: &mut [f64]| {
            let (weights, intercepts) = point.split_at(split);
            let (weight_gradient, intercept_gradient) = gradient.split_at_mut(split);
            let intercepts: Vec<f64> = intercepts.iter().zip(&absence).map(|(a, b)| a + b).collect();
            rows.multiply(weights, classes, &mut scores);
            intercept_gradient.fill(0.0);
            let mut loss = 0.5 * penalty * dot(weights, weights);
            for (row, &label) in scores.chunks_exact_mut(classes).zip(labels) {
                let (label, weight) = (label as usize, class_weights[label as usize]);
                let score = row[label] + intercepts[label];
                loss += weight * (softmax(row, &intercepts) - score);
                row[label] -= 1.0;
                for (residual, total) in row.iter_mut().zip(&mut *intercept_gradient) {
                    *residual *= weight;
                    *total += *residual;
                }
            }
            weight_gradient.iter_mut().zip(weights).for_each(|(slope, weight)| *slope = penalty * weight);
            rows.add_transposed_product(&scores, classes, weight_gradient);
            loss
        };

        let mut point = start.weights;
        point.extend(start.intercepts.iter().map(|&value| if value.is_finite() { value } else { 0.0 }));
        let scales = step_scales(rows, classes, penalty);
        if !lbfgs::minimize(objective, &mut point, &scales, self.tolerance, self.steps).is_finite() {
            return Err(Error::trial("the inputs of a logistic regression hold a value that is not finite"));
        }
        crate::cancel::check()?;
        let intercepts = point.split_off(split).iter().zip(&absence).map(|(a, b)| a + b).collect();
        Ok(Coefficients { weights: point, intercepts })
    }
}

/// Fails unless there is one label below `classes` for each of `rows`, and at least one row.
pub(crate) fn check_labels(rows: usize, labels: &[u32], classes: usize) -> Result<()> {
    if rows != labels.len() {
        return Err(Error::input(format!("there are {rows} training rows but {} labels", labels.len())));
    }
    if rows == 0 {
        return Err(Error::trial("there are no labelled rows to train on"));
    }
    match labels.iter().find(|&&label| label as usize >= classes) {
        Some(label) => Err(Error::input(format!("label {label} is outside the {classes} classes"))),
        None => Ok(()),
    }
}

/// The inverse of a rough diagonal of the Hessian, so that rare and common columns converge together.
fn step_scales(rows: &impl Rows, classes: usize, penalty: f64) -> Vec<f32> {
    /// A usual value of p(1 - p).
    const VARIANCE: f64 = 0.2;
    let squares = rows.weighted_squares(&vec![1.0; rows.rows()]).into_iter().chain([rows.rows() as f64]);
    squares.flat_map(|square| std::iter::repeat_n((1.0 / (penalty + VARIANCE * square)) as f32, classes)).collect()
}

/// Turns `scores + intercepts` into probabilities, and returns the logarithm of their normaliser.
pub(crate) fn softmax(scores: &mut [f64], intercepts: &[f64]) -> f64 {
    scores.iter_mut().zip(intercepts).for_each(|(score, intercept)| *score += intercept);
    let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - top).exp());
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    top + total.ln()
}
