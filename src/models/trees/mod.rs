//! Gradient-boosted trees on flattened windows, for the squared error or the cross-entropy.

mod grow;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::grow::{Binned, Sums, Tree};
use super::{Fitted, History, Model, flat, tensors};
use crate::error::{Error, Result};
use crate::random::Random;
use crate::samples::{Examples, Inputs, Labels, Shapes, Task};

/// Raise this whenever the same options and samples give another model.
const REVISION: u32 = 1;
const MAX_ROUNDS: usize = 10_000;
const MAX_DEPTH: usize = 10;

/// The options of boosting.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trees {
    /// The most rounds, each of which adds a tree for each output; 300.
    pub rounds: usize,
    /// The levels of splits in a tree; 4.
    pub depth: usize,
    /// The share of each tree's Newton step that is taken; 0.05.
    pub learning_rate: f64,
    /// The fewest sampled rows in a leaf; 50.
    pub min_leaf: usize,
    /// The L2 penalty on a leaf's value; 1.
    pub l2: f64,
    /// The share of rows that a round samples; 0.8.
    pub rows: f64,
    /// The share of columns that a round samples; 0.8.
    pub columns: f64,
    /// Stop after this many rounds without a better validation loss; 30.
    pub patience: usize,
}

impl Default for Trees {
    fn default() -> Self {
        Self {
            rounds: 300,
            depth: 4,
            learning_rate: 0.05,
            min_leaf: 50,
            l2: 1.0,
            rows: 0.8,
            columns: 0.8,
            patience: 30,
        }
    }
}

struct Forest {
    width: usize,
    intercepts: Vec<f32>,
    /// For each round, a tree for each output.
    trees: Vec<Tree>,
}

impl Model for Trees {
    fn describe(&self) -> serde_json::Value {
        json!({ "trees": self, "revision": REVISION })
    }

    fn check(&self, shapes: &Shapes, _: Task) -> Result<()> {
        let is_share = |share: &f64| *share > 0.0 && *share <= 1.0;
        let problem = match () {
            () if !(1..=MAX_ROUNDS).contains(&self.rounds) => format!("rounds must be from 1 to {MAX_ROUNDS}"),
            () if !(1..=MAX_DEPTH).contains(&self.depth) => format!("depth must be from 1 to {MAX_DEPTH}"),
            () if ![self.learning_rate, self.rows, self.columns].iter().all(is_share) => {
                "learning_rate, rows and columns must be above 0 and at most 1".to_owned()
            }
            () if self.min_leaf == 0 || self.patience == 0 => "min_leaf and patience must be at least 1".to_owned(),
            () if self.l2 < 0.0 => "l2 cannot be negative".to_owned(),
            () => return flat::width(shapes).map(drop),
        };
        Err(Error::script(problem))
    }

    fn fit(&self, examples: &Examples, random: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)> {
        let Examples { inputs, labels, train, validation } = examples;
        self.check(&inputs.shapes(), labels.task())?;
        let (width, outputs) = (flat::width(&inputs.shapes())?, flat::outputs(labels.task()));
        let samples = [train.as_slice(), validation].concat();
        flat::check_size(samples.len(), width)?;
        let binned = Binned::new(examples, &samples, width)?;
        let mut forest = Forest { width, intercepts: intercepts(labels, train), trees: Vec::new() };

        let intercepts: Vec<f64> = forest.intercepts.iter().copied().map(f64::from).collect();
        let (mut scores, mut predictions) = (vec![0.0; samples.len() * outputs], Vec::new());
        let predict = |scores: &Vec<f64>, predictions: &mut Vec<f64>| {
            predictions.clone_from(scores);
            predictions.chunks_mut(outputs).for_each(|row| flat::finish(row, &intercepts));
        };
        predict(&scores, &mut predictions);
        let (mut random, mut history) = (random.fork("trees"), History::default());
        let (mut columns, mut least): (Vec<usize>, _) = ((0..width).collect(), f64::INFINITY);
        for round in 1..=self.rounds {
            random.shuffle(&mut columns);
            let columns = &columns[..(self.columns * width as f64).ceil() as usize];
            let sampled: Vec<bool> = train.iter().map(|_| random.uniform() < self.rows).collect();
            for output in 0..outputs {
                crate::cancel::check()?;
                let rows = train.iter().zip(predictions.chunks(outputs)).zip(&sampled);
                let sums = rows.map(|((&sample, predicted), &sampled)| match sampled {
                    true => derivatives(labels, sample, output, predicted[output]),
                    false => Sums::default(),
                });
                let (tree, leaves) = Tree::grow(self, &binned, columns, &sums.collect::<Vec<_>>());
                for (scores, leaf) in scores.chunks_mut(outputs).zip(leaves) {
                    scores[output] += f64::from(tree.leaves[usize::from(leaf)]);
                }
                forest.trees.push(tree);
            }
            predict(&scores, &mut predictions);
            let mut losses =
                samples.iter().zip(predictions.chunks(outputs)).map(|(&at, row)| flat::loss(labels, at, row));
            history.train_loss.push((losses.by_ref().take(train.len()).sum::<f64>() / train.len() as f64) as f32);
            let loss = losses.sum::<f64>() / validation.len() as f64;
            history.validation_loss.extend((!validation.is_empty()).then_some(loss as f32));
            if validation.is_empty() || loss < least {
                (least, history.best_epoch) = (loss, round);
            } else if round - history.best_epoch >= self.patience {
                break;
            }
            progress(round as f64 / self.rounds as f64);
        }
        forest.trees.truncate(history.best_epoch * outputs);
        history.parameters = forest.trees.len() << self.depth;
        Ok((Box::new(forest), history))
    }

    fn shortened(&self) -> Option<std::sync::Arc<dyn Model>> {
        Some(std::sync::Arc::new(Self { rounds: self.rounds.min(3), ..self.clone() }))
    }

    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>> {
        self.check(shapes, task)?;
        let (file, width, size) = (tensors::open(safetensors)?, flat::width(shapes)?, 1 << self.depth);
        let count = file.tensor("leaves").ok().and_then(|view| view.shape().first().copied()).unwrap_or(0);
        let (leaves, splits) =
            (tensors::read(&file, "leaves", &[count, size])?, tensors::read(&file, "splits", &[count, size - 1, 2])?);
        let splits: Vec<(usize, f32)> = splits.chunks(2).map(|split| (split[0] as usize, split[1])).collect();
        if let Some((column, _)) = splits.iter().find(|(column, _)| *column >= width) {
            return Err(tensors::foreign(format!("a tree splits on column {column} of {width}")));
        }
        let trees = splits.chunks(size - 1).zip(leaves.chunks(size));
        let trees = trees.map(|(splits, leaves)| Tree { splits: splits.to_vec(), leaves: leaves.to_vec() }).collect();
        Ok(Box::new(Forest { width, intercepts: tensors::read(&file, "intercepts", &[flat::outputs(task)])?, trees }))
    }
}

/// The best constant scores: the mean, or the logarithm of each class's share.
fn intercepts(labels: &Labels, train: &[u32]) -> Vec<f32> {
    let mean =
        |term: &dyn Fn(usize) -> f64| train.iter().map(|&at| term(at as usize)).sum::<f64>() / train.len() as f64;
    match labels {
        Labels::Values { values, .. } => vec![mean(&|at| values[at].into()) as f32],
        Labels::Classes { ids, count } => {
            (0..*count as u32).map(|class| mean(&|at| f64::from(ids[at] == class)).max(1e-9).ln() as f32).collect()
        }
    }
}

fn derivatives(labels: &Labels, sample: u32, output: usize, predicted: f64) -> Sums {
    let (actual, curvature) = match labels {
        Labels::Values { values, .. } => (f64::from(values[sample as usize]), 1.0),
        Labels::Classes { ids, .. } => {
            (f64::from(ids[sample as usize] as usize == output), predicted * (1.0 - predicted))
        }
    };
    Sums { slope: predicted - actual, curvature, rows: 1.0 }
}

impl Fitted for Forest {
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        flat::predict(inputs, samples, self.width, &self.intercepts, |row, scores| {
            for round in self.trees.chunks(scores.len()) {
                scores.iter_mut().zip(round).for_each(|(score, tree)| *score += f64::from(tree.value(row)));
            }
        })
    }

    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let (count, size) = (self.trees.len(), self.trees.first().map_or(1, |tree| tree.leaves.len()));
        let splits = self.trees.iter().flat_map(|tree| &tree.splits);
        let splits: Vec<f32> = splits.flat_map(|&(column, threshold)| [column as f32, threshold]).collect();
        let leaves: Vec<f32> = self.trees.iter().flat_map(|tree| &tree.leaves).copied().collect();
        let all = [
            ("intercepts", vec![self.intercepts.len()], self.intercepts.as_slice()),
            ("splits", vec![count, size - 1, 2], &splits),
            ("leaves", vec![count, size], &leaves),
        ];
        tensors::save(all, metadata)
    }
}
