//! Linear models with an L2 penalty on flattened windows: scikit-learn's `Ridge`, and for classes its
//! `LogisticRegression` with `C = 1 / alpha`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::linear::{Coefficients, Logistic, SparseRows, dot};
use super::net::ClassWeights;
use super::{Fitted, History, Model, flat, tensors};
use crate::error::{Error, Result};
use crate::random::Random;
use crate::samples::{Examples, Inputs, Labels, Shapes, Task};
use crate::table::column::one_or_many;
use crate::table::series::pick;

/// Raise this whenever the same options and samples give another model.
const REVISION: u32 = 1;
const MAX_PENALTIES: usize = 50;

/// The options of a ridge model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ridge {
    /// The penalty's strength, against the loss summed over samples; 1, 10, ..., 1,000,000.
    /// Of several, the one with the lowest validation loss counts, or the first if there is no validation part.
    #[serde(deserialize_with = "one_or_many")]
    pub alpha: Vec<f64>,
    /// For classes, how much a sample of each counts.
    pub class_weights: ClassWeights,
}

impl Ridge {
    /// scikit-learn's `LogisticRegression`. Fails unless `c` is above 0.
    pub fn logistic(c: f64, class_weights: ClassWeights) -> Result<Self> {
        if c <= 0.0 {
            return Err(Error::script(format!("`c` must be above 0, not {c}")));
        }
        Ok(Self { alpha: vec![1.0 / c], class_weights })
    }
}

impl Default for Ridge {
    fn default() -> Self {
        Self { alpha: vec![1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6], class_weights: ClassWeights::Equal }
    }
}

struct Linear {
    /// Columns by outputs, row-major.
    weights: Vec<f32>,
    intercepts: Vec<f32>,
}

impl Model for Ridge {
    fn describe(&self) -> serde_json::Value {
        json!({ "ridge": self, "revision": REVISION })
    }

    fn check(&self, shapes: &Shapes, task: Task) -> Result<()> {
        if task == Task::Regression && self.class_weights != ClassWeights::Equal {
            return Err(Error::script("`class_weights` needs a target of classes"));
        }
        if !(1..=MAX_PENALTIES).contains(&self.alpha.len()) || !self.alpha.iter().all(|&alpha| alpha > 0.0) {
            return Err(Error::script(format!("alpha must be above 0, or 1 to {MAX_PENALTIES} such numbers")));
        }
        flat::width(shapes).map(drop)
    }

    fn fit(&self, examples: &Examples, _: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)> {
        let Examples { inputs, labels, train, validation } = examples;
        self.check(&inputs.shapes(), labels.task())?;
        let (width, outputs) = (flat::width(&inputs.shapes())?, flat::outputs(labels.task()));
        let class_weights = self.class_weights.of(examples);
        let weight = |sample: u32| {
            if let Labels::Classes { ids, .. } = labels { class_weights[ids[sample as usize] as usize] } else { 1.0 }
        };
        let mut solve: Box<dyn FnMut(f64) -> Result<Coefficients>> = match labels {
            Labels::Values { values, .. } => {
                let moments = Moments::of(inputs, train, width, values)?;
                Box::new(move |alpha| moments.solve(alpha))
            }
            Labels::Classes { ids, count } => {
                flat::check_size(train.len(), width)?;
                let (mut rows, ids) = (SparseRows::new(width), pick(ids, train));
                flat::each_row(inputs, train, width, |_, row| rows.push((0..).zip(row.iter().copied())))?;
                let (mut last, class_weights) = (Coefficients::zeros(width, *count), Some(class_weights.clone()));
                Box::new(move |alpha| {
                    let logistic =
                        Logistic { c: 1.0 / alpha, class_weights: class_weights.clone(), tolerance: 1e-12, steps: 500 };
                    last = logistic.fit(&rows, &ids, last.clone())?;
                    Ok(last.clone())
                })
            }
        };
        let penalties = if validation.is_empty() { &self.alpha[..1] } else { &self.alpha };
        let mut candidates = Vec::new();
        for &alpha in penalties {
            let model = Linear::from(solve(alpha)?);
            let predictions = model.predict(inputs, validation)?;
            let losses = validation.iter().zip(predictions.chunks(outputs));
            candidates.push((
                losses.map(|(&sample, predicted)| weight(sample) * flat::loss(labels, sample, predicted)).sum::<f64>(),
                model,
            ));
            progress(candidates.len() as f64 / penalties.len() as f64);
        }
        let (_, best) = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a penalty");
        Ok((Box::new(best), History { parameters: (width + 1) * outputs, ..History::default() }))
    }

    fn is_deterministic(&self) -> bool {
        true
    }

    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>> {
        let (file, outputs) = (tensors::open(safetensors)?, flat::outputs(task));
        let weights = tensors::read(&file, "weights", &[flat::width(shapes)?, outputs])?;
        Ok(Box::new(Linear { weights, intercepts: tensors::read(&file, "intercepts", &[outputs])? }))
    }
}

impl From<Coefficients> for Linear {
    fn from(Coefficients { weights, intercepts }: Coefficients) -> Self {
        // An absent class has minus infinity, which a saved file must not hold.
        let [weights, intercepts] =
            [weights, intercepts].map(|values| values.into_iter().map(|value| value.max(-1e30) as f32).collect());
        Self { weights, intercepts }
    }
}

impl Fitted for Linear {
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        let outputs = self.intercepts.len();
        flat::predict(inputs, samples, self.weights.len() / outputs, &self.intercepts, |row, scores| {
            for (&value, weights) in row.iter().zip(self.weights.chunks(outputs)) {
                scores
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(score, &weight)| *score += f64::from(value) * f64::from(weight));
            }
        })
    }

    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let outputs = self.intercepts.len();
        let weights = ("weights", vec![self.weights.len() / outputs, outputs], self.weights.as_slice());
        tensors::save([weights, ("intercepts", vec![outputs], &self.intercepts)], metadata)
    }
}

/// The lower triangle of the sums of products of a constant, the columns and the outcome, in that order.
struct Moments(Vec<Vec<f64>>);

impl Moments {
    fn of(inputs: &Inputs, samples: &[u32], width: usize, outcomes: &[f32]) -> Result<Self> {
        let mut sums: Vec<Vec<f64>> = (1..=width + 2).map(|length| vec![0.0; length]).collect();
        let mut columns = vec![Vec::new(); width + 2];
        for batch in samples.chunks(256) {
            columns.iter_mut().for_each(Vec::clear);
            flat::each_row(inputs, batch, width, |sample, row| {
                let values = [&1.0].into_iter().chain(row).chain([&outcomes[sample as usize]]);
                columns.iter_mut().zip(values).for_each(|(column, &value)| column.push(f64::from(value)));
            })?;
            for (sums, column) in sums.iter_mut().zip(&columns) {
                sums.iter_mut().zip(&columns).for_each(|(sum, other)| *sum += dot(column, other));
            }
        }
        Ok(Self(sums))
    }

    /// The normal equations, by Cholesky's factor. Carried on into the outcome's row, it does the forward solve too.
    fn solve(&self, alpha: f64) -> Result<Coefficients> {
        let (mut factor, unknowns) = (self.0.clone(), self.0.len() - 1);
        for at in 0..=unknowns {
            crate::cancel::check()?;
            let (done, rest) = factor.split_at_mut(at);
            let row = &mut rest[0];
            for (column, earlier) in done.iter().enumerate() {
                row[column] = (row[column] - dot(&row[..column], &earlier[..column])) / earlier[column];
            }
            row[at] = (row[at] + if at == 0 { 0.0 } else { alpha } - dot(&row[..at], &row[..at])).sqrt();
        }
        let mut solution = factor[unknowns][..unknowns].to_vec();
        for at in (0..unknowns).rev() {
            solution[at] /= factor[at][at];
            let value = solution[at];
            solution[..at].iter_mut().zip(&factor[at]).for_each(|(earlier, entry)| *earlier -= entry * value);
        }
        if !solution.iter().all(|value| value.is_finite()) {
            return Err(Error::trial(format!("the columns are too collinear for an alpha of {alpha}")).hint("raise it"));
        }
        Ok(Coefficients { weights: solution.split_off(1), intercepts: solution })
    }
}
