use std::path::{Path, PathBuf};

use super::super::checkpoint::Checkpoint;
use super::super::network::Names;
use super::*;
use crate::models::hub::resolve_folder;
use crate::store::Store;

fn reference(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference/encoders").join(name)
}

/// A tiny model, the token ids of the reference texts, and their labels.
fn tiny(model: &str) -> (Encoder, Vec<Vec<u32>>, Vec<u32>) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let encoder = Encoder::load(&resolve_folder(&reference(model), &store).unwrap(), &store).unwrap();
    let expected = std::fs::read(reference(model).join("expected.json")).unwrap();
    let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
    let ids: Vec<Vec<u32>> = serde_json::from_value(expected["ids"].clone()).unwrap();
    let labels = (0..ids.len() as u32).map(|text| text % 3).collect();
    (encoder, ids, labels)
}

#[test]
fn gradients_match_pytorch_for_each_architecture_and_depth() {
    for model in ["bert", "distilbert", "roberta", "xlm-roberta"] {
        let (Encoder { config, stages, .. }, ids, labels) = tiny(model);
        let file =
            Checkpoint::safetensors(std::fs::read(reference(model).join("gradient.safetensors")).unwrap()).unwrap();
        let expected = Stages::read(&config, |wanted| file.read(Names::of(config.family).prefix, wanted)).unwrap();
        for (layers, tensors) in [(None, 41), (Some(9), 36), (Some(1), 20), (Some(0), 4)] {
            let mut training = Training::new(&config, stages.clone(), layers, &ids, &Random::new(0));
            // Only some frozen outputs are kept, and the second round mixes them with recomputed ones.
            training.room = 40;
            let all: Vec<usize> = (0..ids.len()).collect();
            training.add_gradient(&all, &labels).unwrap();
            training.add_gradient(&all, &labels).unwrap();
            assert_eq!(training.gradient.tensors().len(), tensors);
            for (found, expected) in training.gradient.tensors().iter().rev().zip(expected.tensors().iter().rev()) {
                for (found, expected) in found.iter().zip(*expected) {
                    assert!((found / 2.0 - expected).abs() < 1e-5, "{model}, {layers:?}: {found} / 2, {expected}");
                }
            }
        }
    }
}

#[test]
fn the_gradient_under_dropout_is_the_slope_of_the_loss() {
    let (Encoder { config, stages, .. }, ids, labels) = tiny("bert");
    let config = Config { dropout: 0.3, ..config };
    let loss_and_gradient = |stages: Stages| {
        let mut training = Training::new(&config, stages, None, &ids, &Random::new(0));
        training.add_gradient(&[0, 1, 2], &labels).unwrap();
        let loss = |(row, label): (&[f32], usize)| row.iter().map(|logit| logit.exp()).sum::<f32>().ln() - row[label];
        (training.top_pass.head.logits.chunks(3).zip(0..).map(loss).sum::<f32>() / 3.0, training.gradient)
    };
    let (_, gradient) = loss_and_gradient(stages.clone());
    let loss_at = |distance: f32| {
        let mut moved = stages.clone();
        for (weights, slopes) in moved.tensors_mut().into_iter().zip(gradient.tensors()) {
            weights.iter_mut().zip(slopes).for_each(|(weight, slope)| *weight += distance * slope);
        }
        loss_and_gradient(moved).0
    };
    // Along the gradient, the slope of the loss is the gradient's squared length.
    let expected: f32 = gradient.tensors().into_iter().flatten().map(|slope| slope * slope).sum();
    let found = (loss_at(1e-4) - loss_at(-1e-4)) / 2e-4;
    assert!((found / expected - 1.0).abs() < 2e-3, "{found}, {expected}");
}
