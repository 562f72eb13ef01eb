//! A batch on borrowed cores.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use serde_json::json;

use super::*;
use crate::cores::Cores;
use crate::models::Model;
use crate::models::net::{Network, Training};
use crate::random::Random;
use crate::samples::{Examples, Labels};

const SAMPLES: u32 = 30;

/// Notes who reads it, and keeps the first reader waiting for a second if there should be one.
struct Watched {
    stored: Stored,
    readers: Mutex<HashSet<ThreadId>>,
    expected: usize,
    poisoned: Option<u32>,
}

impl Input for Watched {
    fn shape(&self) -> Vec<usize> {
        self.stored.shape()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        let start = Instant::now();
        self.readers.lock().unwrap().insert(thread::current().id());
        while self.readers.lock().unwrap().len() < self.expected {
            assert!(start.elapsed() < Duration::from_secs(30), "no core was borrowed");
            thread::yield_now();
        }
        assert!(!samples.iter().any(|&sample| Some(sample) == self.poisoned), "a poisoned sample");
        self.stored.gather(samples, batch);
    }
}

/// The saved weights, the losses and the predictions, of a network with every kind of gradient that chunks share:
/// folded weights, a weight that two steps read, and tables of words. A batch makes five chunks.
fn trained(cores: usize, poisoned: Option<u32>) -> (Vec<u8>, Vec<f32>, Vec<f32>) {
    let nodes = json!([
        ["input", "window"],
        ["dense", 8],
        ["positions", "learned"],
        ["encoder", { "ffn": 48, "dropout": 0.1 }],
        ["lstm", { "units": 3, "bidirectional": true }],
        ["last", null],
        ["mean", null, [4]],
        ["input", "words"],
        ["embedding", 6],
        ["attention_pool", null],
        ["conv1d", { "units": 5, "activation": "relu" }, [8]],
        ["max", null],
        ["concat", null, [5, 6, 9, 11]],
        ["dense", 2],
    ]);
    let mut random = Random::new(1);
    let mut stored = |shape: Vec<usize>, draw: fn(&mut Random) -> f32| Stored {
        values: (0..SAMPLES as usize * shape.iter().product::<usize>()).map(|_| draw(&mut random)).collect(),
        shape,
    };
    let window = stored(vec![130, 2], |random| random.normal() as f32);
    let window = Watched { stored: window, readers: Mutex::default(), expected: cores.min(2), poisoned };
    let words = Ids(stored(vec![9], |random| 1.0 + random.below(99) as f32), 100);
    let inputs = [("window", Arc::new(window) as Arc<dyn Input>), ("words", Arc::new(words))];
    let examples = Examples {
        inputs: Inputs(inputs.map(|(name, input)| (name.to_owned(), input)).into()),
        labels: Labels::Classes { ids: (0..SAMPLES).map(|sample| sample % 2).collect(), count: 2 },
        train: (0..19).collect(),
        validation: (19..SAMPLES).collect(),
    };
    let training = Training { epochs: 3, learning_rate: 0.01, clip: Some(0.1), ..Training::default() };
    let cores = Arc::new(Cores::new(cores));
    let _core = cores.take(0);
    let (model, history) = Network::new(graph(&nodes), training).unwrap().fit(&examples, &random, &|_| ()).unwrap();
    let predictions = model.predict(&examples.inputs, &examples.train).unwrap();
    (model.save(&Default::default()).unwrap(), [history.train_loss, history.validation_loss].concat(), predictions)
}

#[test]
fn a_network_trains_and_predicts_to_the_same_bytes_on_any_number_of_cores() {
    let alone = trained(1, None);
    for cores in [2, 3, 8] {
        assert!(trained(cores, None) == alone, "{cores} cores");
    }
}

#[test]
fn a_panic_in_one_chunk_reaches_the_caller_and_leaves_nobody_waiting() {
    for sample in [0, 7, 18] {
        assert!(catch_unwind(AssertUnwindSafe(|| trained(3, Some(sample)))).is_err());
    }
}
