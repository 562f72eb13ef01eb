//! Against the fixtures that tests/reference/networks.py, rivals.py, han.py and cstock.py write.

use std::collections::BTreeMap;

use safetensors::SafeTensors;

use super::*;
use crate::models::net::train::train;
use crate::models::net::weights::Weights;
use crate::random::Random;
use crate::samples::{Examples, Labels};

const NETWORKS: &[u8] = include_bytes!("../../../../tests/reference/networks.safetensors");
const RIVALS: &[u8] = include_bytes!("../../../../tests/reference/rivals.safetensors");
const HAN: &[u8] = include_bytes!("../../../../tests/reference/han.safetensors");
const CSTOCK: &[u8] = include_bytes!("../../../../tests/reference/cstock.safetensors");

struct Case {
    name: String,
    facts: Json,
    file: SafeTensors<'static>,
}

fn cases(file: &'static [u8]) -> impl Iterator<Item = Case> {
    let (_, header) = SafeTensors::read_metadata(file).unwrap();
    let cases: BTreeMap<String, Json> = serde_json::from_str(&header.metadata().as_ref().unwrap()["cases"]).unwrap();
    cases.into_iter().map(move |(name, facts)| Case { name, facts, file: SafeTensors::deserialize(file).unwrap() })
}

impl Case {
    fn numbers(&self, name: &str) -> Vec<f32> {
        let view = self.file.tensor(&format!("{}/{name}", self.name)).unwrap();
        view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }

    /// The tensors in one of the case's folders, by their names within it.
    fn folder(&self, folder: &str) -> Vec<(String, safetensors::tensor::TensorView<'static>)> {
        let prefix = format!("{}/{folder}/", self.name);
        self.file.iter().filter_map(|(name, view)| Some((name.strip_prefix(&prefix)?.to_owned(), view))).collect()
    }

    fn inputs(&self) -> Inputs {
        let inputs = self.folder("input").into_iter().map(|(name, view)| {
            let input = Stored { values: self.numbers(&format!("input/{name}")), shape: view.shape()[1..].to_vec() };
            let embedding = self.facts["embeddings"].get(&name).map_or(1, |number| number.as_u64().unwrap_or(0));
            match self.file.tensor(&format!("{}/weight/embedding_{embedding}.table", self.name)) {
                Ok(table) => (name, Arc::new(Ids(input, table.shape()[0])) as Arc<dyn Input>),
                Err(_) => (name, Arc::new(input) as Arc<dyn Input>),
            }
        });
        Inputs(inputs.collect())
    }

    /// Calls `test` with every kind of engine, each holding PyTorch's weights.
    fn each_engine(&self, test: impl Fn(&Engine, String)) {
        let weights = safetensors::serialize(self.folder("weight"), None).unwrap();
        each_engine(&graph(&self.facts["nodes"]), &self.inputs(), |engine, how| {
            Weights::load(engine.program(), &weights).unwrap().give_to(&engine);
            test(&engine, format!("{}, {how}", self.name));
        });
    }

    fn check_gradients(&self) {
        self.each_engine(|engine, how| {
            let results = differentiate(engine, &self.inputs(), &self.numbers("slope"));
            assert_eq!(results.len(), 1 + self.folder("gradient").len(), "{how}");
            for (name, actual) in results {
                assert_close(&actual, &self.numbers(&name), &format!("{how}: {name}"));
            }
            if self.file.tensor(&format!("{}/prediction", self.name)).is_ok() {
                let predicted = engine.predict(&self.inputs(), &[0, 1]).unwrap();
                assert_close(&predicted, &self.numbers("prediction"), &format!("{how}: prediction"));
            }
        });
    }
}

#[test]
fn every_layers_output_and_gradients_match_pytorch() {
    let checked = cases(NETWORKS).filter(|case| case.facts["training"].is_null()).map(|case| case.check_gradients());
    assert_eq!(checked.count(), 25);
}

#[test]
fn transformer_informer_and_fedformer_match_neuralforecast() {
    assert_eq!(cases(RIVALS).map(|case| case.check_gradients()).count(), 7);
}

#[test]
fn han_and_its_arms_match_pytorch_on_ragged_input() {
    let checked = cases(HAN).filter(|case| case.facts["training"].is_null()).map(|case| case.check_gradients());
    assert_eq!(checked.count(), 7);
}

#[test]
fn cstock_its_parts_and_layers_over_padded_texts_match_pytorch() {
    assert_eq!(cases(CSTOCK).map(|case| case.check_gradients()).count(), 7);
}

#[test]
fn ten_adam_steps_give_pytorchs_losses() {
    let checked = cases(NETWORKS).chain(cases(HAN)).filter(|case| !case.facts["training"].is_null()).map(|case| {
        let values = case.numbers("labels");
        let samples = (0..values.len() as u32).collect();
        let labels = match case.facts["outputs"].as_u64().unwrap() as usize {
            1 => Labels::Values { unchanged: vec![0.25; values.len()], values },
            count => Labels::Classes { ids: values.iter().map(|&id| id as u32).collect(), count },
        };
        let examples = Examples { inputs: case.inputs(), labels, train: samples, validation: Vec::new() };
        let training = serde_json::from_value(case.facts["training"].clone()).unwrap();
        case.each_engine(|engine, how| {
            let (_, history) = train(engine, &training, &examples, &Random::new(0), &|_| ()).unwrap();
            assert_close(&history.train_loss, &case.numbers("losses"), &how);
        });
    });
    assert_eq!(checked.count(), 7);
}
