//! Embeddings and pooling where PyTorch cannot follow: batches cut in chunks, and steps that update only some rows.

use serde_json::json;

use super::backends::assert_all_agree_on;
use super::*;
use crate::models::net::train::train;
use crate::models::net::weights::Weights;
use crate::random::Random;
use crate::samples::{Examples, Labels};

/// Ids below `ids`, about half of them padding, anywhere.
fn news(random: &mut Random, samples: usize, shape: &[usize], ids: usize) -> Inputs {
    let len = samples * shape.iter().product::<usize>();
    let values = (0..len).map(|_| (random.below(2) * random.below(ids)) as f32).collect();
    let input = Ids(Stored { values, shape: shape.to_vec() }, ids);
    Inputs([("news".to_owned(), Arc::new(input) as Arc<dyn Input>)].into())
}

fn han(width: usize, pools: [Json; 3]) -> Json {
    let [word, news, day] = pools;
    json!([["input", "news"], ["embedding", width], word, news, ["gru", 3], day, ["dense", 1]])
}

fn pool(choice: usize) -> Json {
    ["sigmoid", "tanh", "linear"].get(choice).map_or(json!(["mean", null]), |score| json!(["attention_pool", score]))
}

#[test]
fn pooling_kernels_equal_the_plain_composition_on_random_shapes() {
    let mut random = Random::new(6);
    for _ in 0..16 {
        let [samples, days, per_day, words, ids, width] = [6, 4, 4, 20, 30, 170].map(|most| 1 + random.below(most));
        let nodes = han(width, [(); 3].map(|()| pool(random.below(4))));
        let inputs = news(&mut random, samples, &[days, per_day, words], 1 + ids);
        assert_all_agree_on(&nodes, &inputs, samples, &mut random);
    }
}

#[test]
fn words_scored_in_one_chunk_of_a_batch_serve_the_next() {
    // 4 x 100 headlines of 400 numbers each, so nine samples make three chunks.
    let mut random = Random::new(7);
    let inputs = news(&mut random, 9, &[4, 100, 2], 9);
    assert_all_agree_on(&han(400, [2, 0, 1].map(pool)), &inputs, 9, &mut random);
}

#[test]
fn steps_change_the_vectors_of_the_words_in_their_batches_alone_on_every_backend() {
    let (ids, width) = (200, 4);
    let inputs = news(&mut Random::new(8), 12, &[2, 2, 3], ids);
    let mut used = vec![0.0; 12 * 12];
    inputs.0["news"].gather(&(0..12).collect::<Vec<_>>(), &mut used);
    let labels = Labels::Values { values: (0..12).map(|n| n as f32).collect(), unchanged: vec![0.0; 12] };
    let examples = Examples { inputs: inputs.clone(), labels, train: (0..12).collect(), validation: Vec::new() };
    let training = json!({ "epochs": 3, "batch": 2, "learning_rate": 0.01, "weight_decay": 0.1, "clip": 1.0 });
    let (training, mut expected) = (serde_json::from_value(training).unwrap(), None);
    each_engine(&graph(&han(width, [2, 2, 2].map(pool))), &inputs, |engine, how| {
        let table = || engine.machine().values[engine.program().parameters[0].value.slot].to_vec();
        Weights::initial(engine.program(), &Random::new(9)).give_to(&engine);
        let before = table();
        train(&engine, &training, &examples, &Random::new(0), &|_| ()).unwrap();
        let after = table();
        for (id, (before, after)) in before.chunks(width).zip(after.chunks(width)).enumerate() {
            assert_eq!(before != after, id > 0 && used.contains(&(id as f32)), "{how}: word {id}");
        }
        assert_close(&after, expected.get_or_insert(after.clone()), &how);
    });
}

#[test]
fn a_text_gives_the_same_output_and_gradients_however_much_padding_follows() {
    let texts: [&[f32]; 5] = [&[3., 5., 2., 7., 4.], &[6.], &[], &[2., 8.], &[4., 4., 3., 1.]];
    let padded = |words: usize| {
        let values = texts.iter().flat_map(|text| (0..words).map(|at| text.get(at).copied().unwrap_or(0.0))).collect();
        let input = Ids(Stored { values, shape: vec![words] }, 9);
        Inputs([("words".to_owned(), Arc::new(input) as Arc<dyn Input>)].into())
    };
    let both_ways = json!({ "units": 3, "layers": 2, "bidirectional": true });
    for layers in [
        json!([["conv1d", { "units": 5, "activation": "relu" }], ["max", null]]),
        json!([["conv1d", { "units": 21, "padding": "none" }], ["max", null]]),
        json!([["dense", 3], ["conv1d", { "units": 5, "size": 4 }], ["conv1d", 2], ["mean", null]]),
        json!([["conv1d", { "units": 5, "padding": "none" }], ["max_pool", 2], ["mean", null]]),
        json!([["conv1d", { "units": 5, "padding": "circular" }], ["last", null]]),
        json!([["lstm", both_ways], ["last", null]]),
        json!([["gru", both_ways], ["max", null]]),
    ] {
        let start = [json!(["input", "words"]), json!(["embedding", 4])];
        let nodes: Json = start.iter().chain(layers.as_array().unwrap()).cloned().collect();
        let [short, long] = [5, 12].map(|words| {
            let engine = engine(&graph(&nodes), &padded(words), Backend::Kernels, true);
            let program = engine.program();
            Weights::initial(program, &Random::new(1)).give_to(&engine);
            differentiate(&engine, &padded(words), &vec![1.0; 5 * program.slots[program.output].len])
        });
        short.iter().zip(&long).for_each(|(short, long)| assert_close(&short.1, &long.1, &format!("{nodes}")));
        assert_all_agree_on(&nodes, &padded(7), 5, &mut Random::new(2));
    }
    let blind = graph(&json!([["input", "words"], ["embedding", 4], ["encoder", null]]));
    let refusal = Builder::build(&blind, &padded(5).shapes()).err().unwrap();
    assert_eq!(refusal.message(), "encoder_1: it cannot tell the words of `words` from their padding");
}
