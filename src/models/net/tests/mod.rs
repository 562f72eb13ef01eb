//! Tests that choose the backend or set weights, which the public interface does not allow.

mod backends;
mod cores;
mod pytorch;
mod words;

use std::sync::Arc;

use serde_json::Value as Json;

use super::engine::{Backend, Engine};
use super::kernels::simd::Level;
use super::program::Role;
use super::{Builder, Node, layers};
use crate::samples::{Input, Inputs, Lexicon};

/// Samples one after another.
struct Stored {
    values: Vec<f32>,
    shape: Vec<usize>,
}

impl Input for Stored {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        let len = batch.len() / samples.len();
        for (target, &sample) in batch.chunks_exact_mut(len).zip(samples) {
            target.copy_from_slice(&self.values[sample as usize * len..][..len]);
        }
    }
}

/// Stored word ids, and how many ids there are.
struct Ids(Stored, usize);

impl Input for Ids {
    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        self.0.gather(samples, batch);
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(Lexicon { ids: self.1, ..Lexicon::default() })
    }
}

/// The last of a list of `[layer, options, places of inputs]`. Without places, a layer reads the node before it.
fn graph(nodes: &Json) -> Node {
    let mut built: Vec<Node> = Vec::new();
    for node in nodes.as_array().unwrap() {
        built.push(match node[0].as_str().unwrap() {
            "input" => Node::input(node[1].as_str().unwrap(), None),
            name => {
                let places = serde_json::from_value(node[2].clone()).unwrap_or(vec![built.len() - 1]);
                let inputs = places.iter().map(|&place| built[place].clone()).collect();
                Node::apply(layers().build(name, node[1].clone()).unwrap(), inputs, None).unwrap()
            }
        });
    }
    built.pop().unwrap()
}

fn engine(output: &Node, inputs: &Inputs, backend: Backend, folded: bool) -> Engine {
    let (mut program, _) = Builder::build(output, &inputs.shapes()).unwrap();
    if folded {
        program.fold().unwrap();
    }
    Engine::new(Arc::new(program), backend)
}

/// Calls `test` with every way to run a graph, and a name for it.
fn each_engine(output: &Node, inputs: &Inputs, mut test: impl FnMut(Engine, String)) {
    for backend in [Backend::Plain, Backend::CustomOps, Backend::Kernels] {
        test(engine(output, inputs, backend, false), format!("{backend:?}"));
    }
    Level::each(|level| test(engine(output, inputs, Backend::Kernels, true), format!("folded, {level:?}")));
}

/// The outputs of a training pass over the first samples, then each parameter's gradient, given the outputs' gradient.
fn differentiate(engine: &Engine, inputs: &Inputs, slopes: &[f32]) -> Vec<(String, Vec<f32>)> {
    let program = engine.program();
    let batch: Vec<u32> = (0..(slopes.len() / program.slots[program.output].len) as u32).collect();
    let mut outputs = Vec::new();
    let mut objective = |_: &[u32], part: &[f32], gradient: &mut [f32]| {
        gradient.copy_from_slice(&slopes[outputs.len()..][..part.len()]);
        outputs.extend_from_slice(part);
    };
    engine.learn(inputs, &batch, 7, &mut objective).unwrap();
    let machine = engine.machine();
    let gradients = program.parameters(Role::Learned).map(|parameter| {
        (format!("gradient/{}", parameter.name), machine.gradients[parameter.value.slot].values.to_vec())
    });
    [("output".to_owned(), outputs)].into_iter().chain(gradients).collect()
}

/// Within 1e-4, or 1e-4 of the largest expected number where that is above one.
#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let tolerance = 1e-4 * expected.iter().fold(1f32, |largest, x| largest.max(x.abs()));
    for (place, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "{what}[{place}] is {actual}, not {expected}");
    }
}
