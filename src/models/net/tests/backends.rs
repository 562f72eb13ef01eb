//! The kernels against the plain compositions, where PyTorch cannot follow: dropout masks, and batches cut in chunks.

use serde_json::json;

use super::*;
use crate::models::net::weights::Weights;
use crate::random::Random;

fn normal(random: &mut Random, len: usize) -> Vec<f32> {
    (0..len).map(|_| random.normal() as f32).collect()
}

fn windows(random: &mut Random, [samples, steps, columns]: [usize; 3]) -> Inputs {
    let input = Stored { values: normal(random, samples * steps * columns), shape: vec![steps, columns] };
    Inputs([("window".to_owned(), Arc::new(input) as Arc<dyn Input>)].into())
}

fn assert_all_agree(nodes: &Json, shape: [usize; 3], random: &mut Random) {
    assert_all_agree_on(nodes, &windows(random, shape), shape[0], random);
}

pub(super) fn assert_all_agree_on(nodes: &Json, inputs: &Inputs, samples: usize, random: &mut Random) {
    let (shape, mut expected) = (inputs.shapes(), None);
    each_engine(&graph(nodes), inputs, |engine, how| {
        let program = engine.program();
        Weights::initial(program, random).give_to(&engine);
        let slopes = normal(&mut random.fork("slopes"), samples * program.slots[program.output].len);
        // A smaller batch first, so that every buffer holds leftovers.
        differentiate(&engine, inputs, &slopes[..program.slots[program.output].len]);
        let actual = differentiate(&engine, inputs, &slopes);
        for ((name, actual), (_, expected)) in actual.iter().zip(expected.get_or_insert(actual.clone()).iter()) {
            assert_close(actual, expected, &format!("{nodes} on {shape:?}, {how}: {name}"));
        }
    });
}

#[test]
fn kernels_equal_the_plain_composition_on_random_shapes_with_dropout() {
    let mut random = Random::new(3);
    for case in 0..12 {
        let mut size = |most| 1 + random.below(most);
        let (heads, cell) = (size(3), ["gru", "lstm"][case % 2]);
        let nodes = json!([
            ["input", "window"],
            ["dense", heads * (1 + size(11))],
            ["positions", "learned"],
            ["encoder", { "heads": heads, "ffn": size(40), "dropout": 0.25, "activation": "gelu" }],
            [cell, { "units": size(20), "layers": 2, "dropout": 0.5, "bidirectional": case % 3 == 0 }],
            ["mean", null],
        ]);
        assert_all_agree(&nodes, [size(7), size(35), size(5)], &mut random);
    }
}

#[test]
fn a_batch_cut_into_chunks_has_the_gradients_of_the_whole() {
    // The attention weights alone are 4 x 170 x 170 numbers a sample, so eleven samples make three chunks.
    let nodes = json!([
        ["input", "window"],
        ["dense", 8],
        ["positions", "learned"],
        ["encoder", { "ffn": 5, "dropout": 0.1, "activation": "tanh" }],
        ["gru", 3],
        ["last", null],
    ]);
    assert_all_agree(&nodes, [11, 170, 2], &mut Random::new(4));
}

#[test]
fn dropout_drops_its_share_afresh_in_each_batch_and_nothing_when_predicting() {
    let inputs = windows(&mut Random::new(5), [4, 100, 100]);
    let engine = engine(&graph(&json!([["input", "window"], ["dropout", 0.2]])), &inputs, Backend::Kernels, false);
    let whole = engine.predict(&inputs, &[0, 1, 2, 3]).unwrap();
    let [first, second] = [0x1234_5678, 0x9abc_def0].map(|key| {
        let mut outputs = Vec::new();
        engine.learn(&inputs, &[0, 1, 2, 3], key, &mut |_, part, _| outputs.extend_from_slice(part)).unwrap();
        outputs
    });
    assert!(whole.iter().zip(&first).all(|(&whole, &kept)| whole != 0.0 && (kept == 0.0 || kept == whole * 1.25)));
    let both_dropped =
        |a: &[f32], b: &[f32]| a.iter().zip(b).filter(|(a, b)| **a == 0.0 && **b == 0.0).count() as f64 / 4e4;
    // Four standard errors: sqrt(0.2 * 0.8 / 40,000) = 0.002 and sqrt(0.04 * 0.96 / 40,000) = 0.001.
    assert!((both_dropped(&first, &first) - 0.2).abs() < 0.008);
    assert!((both_dropped(&first, &second) - 0.04).abs() < 0.004);
    assert!((both_dropped(&first, &first[1..]) - 0.04).abs() < 0.004);
}

#[test]
fn the_largest_values_of_a_product_have_the_plain_gradients_in_a_batch_cut_into_chunks() {
    // A sample's windows are 300 x 3 x 70 numbers, so nineteen samples make several chunks.
    let nodes = json!([["input", "window"], ["dense", 70], ["conv1d", 9], ["max", null]]);
    assert_all_agree(&nodes, [19, 300, 2], &mut Random::new(6));
}
