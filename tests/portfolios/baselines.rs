//! Ridge and boosted trees against scikit-learn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ablate::models::ridge::Ridge;
use ablate::models::trees::Trees;
use ablate::models::{History, Model};
use ablate::random::Random;
use ablate::samples::{Examples, Input, Inputs, Labels};
use serde::Deserialize;

const TEST: Range<u32> = 1200..2000;

#[derive(Deserialize)]
struct Reference {
    x: Vec<f32>,
    y: Vec<f32>,
    classes: Vec<u32>,
    ridge: Vec<f64>,
    logistic: Vec<f64>,
    trees_mse: f64,
    trees_log_loss: f64,
}

fn reference() -> Reference {
    let mut reference: Reference = serde_json::from_str(include_str!("../reference/baselines.json")).unwrap();
    reference.x.iter_mut().chain(&mut reference.y).for_each(|value| *value /= 64.0);
    reference
}

/// Some of the six columns.
struct Columns(Vec<f32>, Range<usize>);

impl Input for Columns {
    fn shape(&self) -> Vec<usize> {
        vec![self.1.len() / 2, 2]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (&sample, row) in samples.iter().zip(batch.chunks_mut(self.1.len())) {
            row.copy_from_slice(&self.0[6 * sample as usize..][self.1.clone()]);
        }
    }
}

fn examples(reference: &Reference, classes: bool, train: Range<u32>, validation: Range<u32>) -> Examples {
    let input =
        |name: &str, columns| (name.to_owned(), Arc::new(Columns(reference.x.clone(), columns)) as Arc<dyn Input>);
    let labels = match classes {
        true => Labels::Classes { ids: reference.classes.clone(), count: 3 },
        false => Labels::Values { values: reference.y.clone(), unchanged: Vec::new() },
    };
    let inputs = Inputs([input("first", 0..4), input("second", 4..6)].into());
    Examples { inputs, labels, train: train.collect(), validation: validation.collect() }
}

/// The test predictions, which a saved and reloaded model has to repeat.
fn fit(model: &dyn Model, examples: &Examples, seed: u64) -> (Vec<f32>, History) {
    let (fitted, history) = model.fit(examples, &Random::new(seed), &|_| {}).unwrap();
    let (test, saved): (Vec<u32>, _) = (TEST.collect(), fitted.save(&BTreeMap::new()).unwrap());
    let (shapes, task) = (examples.inputs.shapes(), examples.labels.task());
    let predictions = fitted.predict(&examples.inputs, &test).unwrap();
    assert_eq!(model.load(&saved, &shapes, task).unwrap().predict(&examples.inputs, &test).unwrap(), predictions);
    assert!(model.load(&saved[..saved.len() - 1], &shapes, task).is_err());
    (predictions, history)
}

#[test]
fn ridge_predicts_as_scikit_learn_does_to_single_precision() {
    let reference = reference();
    for (classes, expected, tolerance) in [(false, &reference.ridge, 5e-7), (true, &reference.logistic, 1e-5)] {
        let (found, _) =
            fit(&Ridge { alpha: vec![30.0], ..Ridge::default() }, &examples(&reference, classes, 0..1200, 0..0), 0);
        for (&found, expected) in found.iter().zip(expected) {
            assert!((f64::from(found) - expected).abs() < tolerance, "{found}, expected {expected}");
        }
    }
}

#[test]
fn ridge_keeps_the_penalty_that_validates_best() {
    let examples = examples(&reference(), false, 0..900, 900..1200);
    let with = |alpha: &[f64]| fit(&Ridge { alpha: alpha.to_vec(), ..Ridge::default() }, &examples, 0).0;
    assert_eq!(with(&[1e7, 10.0, 1e5]), with(&[10.0]));
}

#[test]
fn trees_score_within_one_percent_of_scikit_learns() {
    let reference = reference();
    let trees = Trees { rounds: 80, learning_rate: 0.1, min_leaf: 20, rows: 1.0, columns: 1.0, ..Trees::default() };
    let (values, _) = fit(&trees, &examples(&reference, false, 0..1200, 0..0), 0);
    let (chances, _) = fit(&trees, &examples(&reference, true, 0..1200, 0..0), 0);
    let mean = |term: &dyn Fn(usize) -> f32| (0..800).map(|row| f64::from(term(row))).sum::<f64>() / 800.0;
    let mse = mean(&|row| (values[row] - reference.y[1200 + row]).powi(2));
    let log_loss = mean(&|row| -chances[3 * row + reference.classes[1200 + row] as usize].ln());
    for (found, expected) in [(mse, reference.trees_mse), (log_loss, reference.trees_log_loss)] {
        assert!((found / expected - 1.0).abs() < 0.01, "{found}, expected {expected}");
    }
}

#[test]
fn trees_stop_early_keep_the_best_round_and_follow_their_seed() {
    let examples = examples(&reference(), false, 0..200, 900..1200);
    let trees = Trees { learning_rate: 0.7, min_leaf: 2, patience: 5, ..Trees::default() };
    let (predictions, history) = fit(&trees, &examples, 1);
    assert_eq!(history.validation_loss.len(), history.best_epoch + 5);
    assert_eq!(fit(&Trees { rounds: history.best_epoch, ..trees.clone() }, &examples, 1).0, predictions);
    assert_ne!(fit(&trees, &examples, 2).0, predictions);
}
