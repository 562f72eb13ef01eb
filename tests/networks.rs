//! Networks through the public interface: checks, training, saving and embedders' layers.

use std::collections::BTreeMap;
use std::sync::Arc;

use ablate::error::{Error, ErrorKind, Origin, Result};
use ablate::models::net::{Builder, Init, Layer, Network, Node, Training, Value, layers};
use ablate::models::{Fitted, History, Model};
use ablate::random::Random;
use ablate::registry::{Arguments, Named};
use ablate::samples::{Examples, Input, Inputs, Labels, Shapes, Task};
use ablate::{Host, Script};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

const SAMPLES: u32 = 160;
const STEPS: usize = 6;

/// Overlapping windows of two columns.
struct Windows(Vec<f32>);

impl Input for Windows {
    fn shape(&self) -> Vec<usize> {
        vec![STEPS, 2]
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (window, &sample) in batch.as_chunks_mut::<{ 2 * STEPS }>().0.iter_mut().zip(samples) {
            window.copy_from_slice(&self.0[2 * sample as usize..][..2 * STEPS]);
        }
    }
}

/// The outcome is the first column's value in a window's last step; a quarter of the samples validate.
fn examples() -> Examples {
    let mut random = Random::new(0);
    let table: Vec<f32> = (0..2 * (SAMPLES as usize + STEPS)).map(|_| random.normal() as f32).collect();
    let values: Vec<f32> = (0..SAMPLES as usize).map(|sample| table[2 * (sample + STEPS - 1)]).collect();
    Examples {
        inputs: Inputs([("window".to_owned(), Arc::new(Windows(table)) as Arc<dyn Input>)].into()),
        labels: Labels::Values { unchanged: vec![0.0; values.len()], values },
        train: (0..120).collect(),
        validation: (120..SAMPLES).collect(),
    }
}

fn outcomes(examples: &mut Examples) -> &mut [f32] {
    let Labels::Values { values, .. } = &mut examples.labels else { panic!("the outcomes are values") };
    values
}

/// Multiplies each column by a learned factor, perhaps wrongly.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rescale {
    fault: Option<String>,
}

impl Named for Rescale {
    const NAME: &'static str = "rescale";
}

impl Layer for Rescale {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let factors = net.parameter("factors", &[inputs[0].sequence()?.1], Init::Constant(1.0))?;
        let (both, shape) = ([&inputs[0], &factors], inputs[0].shape());
        match self.fault.as_deref() {
            Some("unused") => Ok(inputs[0].clone()),
            Some("detached") => net.compose(&both, shape, |x| x[0].broadcast_mul(&x[1].detach())),
            Some("misshapen") => net.compose(&both, shape, |x| x[0].broadcast_mul(&x[1])?.t()),
            _ => net.compose(&both, shape, |x| x[0].broadcast_mul(&x[1])),
        }
    }
}

fn apply(name: &str, options: Json, inputs: &[&Node], line: usize) -> Result<Node> {
    let mut registry = layers();
    registry.register::<Rescale>(|layer| layer);
    let origin = Origin { file: "test".into(), text: "".into(), line, column: 1 };
    Node::apply(registry.build(name, options)?, inputs.iter().copied().cloned().collect(), Some(origin))
}

/// Layers one after another, each a name or `[name, options]`, on lines 1, 2, ...
fn chain(steps: Json) -> Result<Node> {
    steps.as_array().unwrap().iter().zip(1..).try_fold(Node::input("window", None), |node, (step, line)| {
        apply(step.as_str().or(step[0].as_str()).unwrap(), step[1].clone(), &[&node], line)
    })
}

fn network(steps: Json, training: Json) -> Result<Network> {
    Network::new(chain(steps)?, Arguments::from(training).parse("fit")?)
}

fn small_tegru() -> Json {
    json!([["dense", 8], "positions", ["encoder", { "heads": 2, "dropout": 0.1 }], ["gru", 9], "last", ["dense", 1]])
}

fn fit(network: &Network, examples: &Examples) -> Result<(Box<dyn Fitted>, History)> {
    network.fit(examples, &Random::new(1), &|_| ())
}

fn shapes(steps: usize) -> Shapes {
    [("window".to_owned(), vec![steps, 2])].into()
}

#[track_caller]
fn refusal<T>(result: Result<T>) -> Error {
    result.err().expect("it should be refused")
}

#[test]
fn training_learns_a_planted_rule() {
    let network = network(small_tegru(), json!({ "epochs": 30, "learning_rate": 0.01 })).unwrap();
    let (_, history) = fit(&network, &examples()).unwrap();
    // The outcome has variance 1.
    assert!(history.validation_loss[history.best_epoch - 1] < 0.05, "{history:?}");
    // dense 24, positions 48, attention 4 x 72, feed-forward 288 + 264, norms 32, GRU 27 x (8 + 9 + 2), dense 10.
    assert_eq!(history.parameters, 1467);
}

#[test]
fn training_stops_after_its_patience_and_keeps_the_best_weights() {
    // Validation outcomes have the opposite sign, so each epoch is worse than the one before.
    let mut examples = examples();
    outcomes(&mut examples)[120..].iter_mut().for_each(|value| *value = -*value);
    let network = network(json!(["last", ["dense", 1]]), json!({ "learning_rate": 0.01, "patience": 3 })).unwrap();
    let (fitted, history) = fit(&network, &examples).unwrap();
    assert_eq!((history.best_epoch, history.train_loss.len(), history.validation_loss.len()), (1, 4, 4));
    let predicted = fitted.predict(&examples.inputs, &examples.validation).unwrap();
    let squares = predicted.iter().zip(&outcomes(&mut examples)[120..]).map(|(a, b)| (a - b).powi(2));
    assert!((squares.sum::<f32>() / 40.0 - history.validation_loss[0]).abs() < 1e-5);
}

#[test]
fn without_validation_every_epoch_runs_and_the_last_is_kept() {
    let examples = Examples { validation: Vec::new(), ..examples() };
    let network = network(small_tegru(), json!({ "epochs": 3, "steps": 7, "patience": 1 })).unwrap();
    let reports = std::cell::RefCell::new(Vec::new());
    let (_, history) = network.fit(&examples, &Random::new(1), &|share| reports.borrow_mut().push(share)).unwrap();
    assert_eq!((history.best_epoch, history.train_loss.len(), history.validation_loss.len()), (3, 3, 0));
    let reports = reports.into_inner();
    assert!(reports.len() == 21 && reports.is_sorted() && reports[20] == 1.0);
}

#[test]
fn a_classifier_predicts_probabilities() {
    let mut examples = examples();
    let ids: Vec<u32> = outcomes(&mut examples).iter().map(|&value| u32::from(value > 0.0)).collect();
    examples.labels = Labels::Classes { ids: ids.clone(), count: 3 };
    let training = json!({ "epochs": 30, "learning_rate": 0.03, "class_weights": "balanced" });
    let (fitted, _) = fit(&network(json!([["lstm", 5], "last", ["dense", 3]]), training).unwrap(), &examples).unwrap();
    let predicted = fitted.predict(&examples.inputs, &examples.validation).unwrap();
    assert!(predicted.chunks(3).all(|row| (row.iter().sum::<f32>() - 1.0).abs() < 1e-6));
    assert!(predicted.chunks(3).zip(&ids[120..]).filter(|(row, id)| row[**id as usize] > 0.5).count() >= 36);
}

#[test]
fn divergence_is_a_trial_error_that_names_the_epoch() {
    let error = refusal(fit(&network(small_tegru(), json!({ "learning_rate": 1e30 })).unwrap(), &examples()));
    assert_eq!(error.kind(), ErrorKind::Trial);
    assert_eq!(error.message(), "training diverged in epoch 1: the loss is not finite");
}

#[test]
fn a_prediction_does_not_depend_on_the_rest_of_its_batch() {
    let informer = json!([["conv1d", 6], ["encoder", { "heads": 2, "sparse": 1 }], "distil", "max", ["dense", 1]]);
    let fedformer = json!([["dense", 6], ["fourier", 2], ["seasonal", 3], "rescale", "flatten", ["dense", 1]]);
    let (examples, all) = (examples(), Vec::from_iter(0..SAMPLES));
    for steps in [small_tegru(), informer, fedformer] {
        let (fitted, _) = fit(&network(steps, json!({ "epochs": 1 })).unwrap(), &examples).unwrap();
        let together = fitted.predict(&examples.inputs, &all).unwrap();
        for size in [1, 7] {
            let apart = all.chunks(size).flat_map(|part| fitted.predict(&examples.inputs, part).unwrap());
            assert_eq!(apart.collect::<Vec<_>>(), together);
        }
        assert!(fitted.predict(&examples.inputs, &[]).unwrap().is_empty());
    }
}

#[test]
fn trials_on_several_threads_save_the_same_bytes_which_load_to_the_same_predictions() {
    let steps = json!([["conv1d", 4], ["encoder", { "sparse": 1, "dropout": 0.1 }], "distil", "mean", ["dense", 1]]);
    let (network, examples) = (network(steps, json!({ "epochs": 2 })).unwrap(), examples());
    let metadata: BTreeMap<String, String> =
        (0..20).map(|key| (format!("key \"{key}\""), "välue".to_owned())).collect();
    let (fitted, _) = fit(&network, &examples).unwrap();
    let saved = fitted.save(&metadata).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(fit(&network, &examples).unwrap().0.save(&metadata).unwrap(), saved));
        }
    });
    let (_, header) = safetensors::SafeTensors::read_metadata(&saved).unwrap();
    assert_eq!(BTreeMap::from_iter(header.metadata().clone().unwrap()), metadata);
    let loaded = network.load(&saved, &shapes(STEPS), Task::Regression).unwrap();
    let [before, after] = [fitted, loaded].map(|model| model.predict(&examples.inputs, &examples.validation).unwrap());
    assert_eq!(before, after);
}

#[test]
fn damaged_or_foreign_weights_are_refused() {
    let tegru = network(small_tegru(), json!({ "epochs": 1 })).unwrap();
    let (fitted, _) = fit(&tegru, &examples()).unwrap();
    let saved = fitted.save(&BTreeMap::new()).unwrap();
    let message = |network: &Network, bytes: &[u8], steps| {
        refusal(network.load(bytes, &shapes(steps), Task::Regression)).to_string()
    };
    assert!(message(&tegru, &saved[..saved.len() - 1], STEPS).starts_with("the saved weights are damaged"));
    assert!(message(&tegru, &[&saved[..saved.len() - 4], &[0xff; 4]].concat(), STEPS).ends_with("is not finite"));
    assert!(message(&tegru, &saved, 7).ends_with("`positions_1.table` is F32 [6, 8], not F32 [7, 8]"));
    let other = network(json!(["last", ["dense", 1]]), json!({})).unwrap();
    assert!(message(&other, &saved, STEPS).ends_with("another model: this one has no `dense_2.bias`"));
    let absent = refusal(fitted.predict(&Inputs::default(), &[0]));
    assert_eq!(absent.message(), "the network needs an input `window` of shape [6, 2], but there is none");
}

#[test]
fn removing_a_layer_leaves_the_others_names_and_first_weights() {
    let [with, without] = [small_tegru(), json!([["dense", 8], ["gru", 9], "last", ["dense", 1]])].map(|steps| {
        let still = network(steps, json!({ "epochs": 1, "learning_rate": 1e-30 })).unwrap();
        fit(&still, &examples()).unwrap().0.save(&BTreeMap::new()).unwrap()
    });
    let [with, without] = [&with, &without].map(|bytes| safetensors::SafeTensors::deserialize(bytes).unwrap());
    assert_eq!(without.len(), 8);
    assert!(without.iter().all(|(name, view)| with.tensor(name).unwrap().data() == view.data()));
}

#[test]
fn an_embedders_layer_trains_among_fused_ones_and_its_faults_are_named() {
    let fit_with = |fault: Json| {
        let steps = json!([["dense", 4], ["rescale", fault], ["gru", 5], "last", ["dense", 1]]);
        fit(&network(steps, json!({ "epochs": 25, "learning_rate": 0.02 }))?, &examples())
    };
    let (_, history) = fit_with(Json::Null).unwrap();
    assert!(history.validation_loss[history.best_epoch - 1] < 0.05, "{history:?}");
    for fault in ["unused", "detached"] {
        let error = refusal(fit_with(json!(fault)));
        assert_eq!(error.message(), "parameter `rescale_1.factors` gets no gradient, so it would never be trained");
        assert_eq!(error.origins()[0].line, 2);
    }
    let misshapen = refusal(fit_with(json!("misshapen")));
    assert!(misshapen.message().starts_with("rescale_1: its result has shape [32, 4, 6], but it declared [32, 6, 4]"));
}

#[test]
fn a_network_that_does_not_fit_is_refused_at_its_line() {
    let cases = [
        (json!(["last", ["gru", 3], "relu"]), 6, 2, "gru_1: needs an input of shape [steps, columns], got [2]"),
        (json!([["dense", 6], "encoder"]), 6, 2, "encoder_1: cannot share an input of shape [6, 6] among 4 heads"),
        (json!([["dense", 1]]), 6, 1, "the network's output has shape [6, 1], but the target needs [1]"),
        (json!([["max_pool", 7]]), 6, 1, "max_pool_1: a window of 7 steps does not fit an input of shape [6, 2]"),
        (json!([["dense", 1_000_000_000_000u64]]), 6, 1, "dense: `units` must be from 1 to 65536, got 1000000000000"),
        (json!([["dense", 60_000], ["dense", 60_000]]), 6, 2, "dense_2: a weight of shape [60000, 60000] takes"),
        (json!([["dense", 4], "encoder"]), 100_000, 2, "encoder_1: at shape [100000, 4] one sample needs 152"),
        (json!(["trend"]), 100_000, 1, "trend_1: a weight of shape [100000, 100000] takes"),
        (json!([["trend", 4]]), 6, 1, "trend: `size` must be odd"),
        (json!([["dropout", 1.0]]), 6, 1, "dropout: `rate` must be from 0 to 0.99, got 1"),
        (json!([["lstm", { "units": 2, "dropout": 0.5 }]]), 6, 1, "lstm: `dropout` acts between stacked layers"),
        (json!(["decoder"]), 6, 1, "decoder takes 2 inputs, got 1"),
        (json!(vec!["relu"; 300]), 6, 257, "a network can be at most 256 layers deep"),
    ];
    for (steps, lookback, line, message) in cases {
        let error =
            refusal(network(steps, json!({})).and_then(|network| network.check(&shapes(lookback), Task::Regression)));
        assert!(error.message().starts_with(message), "{error}");
        assert_eq!((error.kind(), error.origins()[0].line), (ErrorKind::Script, line), "{error}");
    }
}

#[test]
fn joining_unlike_shapes_or_an_unknown_input_names_them() {
    let (window, last) = (Node::input("window", None), chain(json!(["last"])).unwrap());
    let check =
        |output| refusal(Network::new(output, Training::default()).unwrap().check(&shapes(6), Task::Regression));
    let join = |name| check(apply(name, Json::Null, &[&window, &last], 1).unwrap());
    assert_eq!(join("add").message(), "add_1: cannot add shapes [6, 2] and [2]");
    assert_eq!(join("concat").message(), "concat_1: cannot join shapes [6, 2] and [2]");
    assert!(
        check(Node::input("windows", None)).to_string().starts_with("unknown input `windows` (did you mean `window`?")
    );
}

#[test]
fn a_node_used_twice_is_described_once_and_a_graph_has_a_limit() {
    let doubled =
        (0..200).try_fold(Node::input("window", None), |x, _| apply("add", Json::Null, &[&x, &x], 1)).unwrap();
    assert_eq!(Network::new(doubled, Training::default()).unwrap().describe()["nodes"].as_array().unwrap().len(), 201);
    let branches: Vec<Node> = (0..6).map(|_| chain(json!(vec!["relu"; 200])).unwrap()).collect();
    let error = refusal(apply("add", Json::Null, &Vec::from_iter(&branches), 1));
    assert_eq!(error.message(), "a network can have at most 1024 layers and inputs");
}

#[test]
fn training_options_out_of_range_are_named() {
    let cases = [
        (json!({ "epochs": 0 }), "`epochs` must be from 1 to 1000000, got 0"),
        (json!({ "learning_rate": -1 }), "`learning_rate` must be above 0, got -1"),
        (json!({ "plateau_factor": 10 }), "`plateau_factor` must be above 0 and at most 1, got 10"),
        (json!({ "clip": 0 }), "`clip` must be above 0, got 0"),
        (json!({ "loss": "cross_entropy" }), "the loss `cross_entropy` needs a target of classes"),
        (json!({ "class_weights": "balanced" }), "`class_weights` needs a target of classes"),
    ];
    for (training, message) in cases {
        let checked = network(small_tegru(), training).and_then(|network| network.check(&shapes(6), Task::Regression));
        assert_eq!(refusal(checked).message(), message);
    }
}

fn run_models(models: &str, sizes: &str) -> Result<ablate::Run> {
    let text = format!(
        r#"import "std/models" as models;
        study("Every model at every lookback").vary("model", {models}).vary("lookback", [5, 6, 7, 50, 200]).seeds(1)
            .trial(|v| dataset(#{{ symbols: 1 }}).prices.windows(["close", "volume"], v.lookback).target(next_close()).split(holdout())
                .fit(models::named(v.model, #{{ {sizes} }}), #{{ epochs: 1, steps: 2, batch: 3 }}))
            .run();"#
    );
    let store = tempfile::tempdir().unwrap();
    Host::new(store.path())?.run(&Script::from_text("models", &text), ablate::Inputs::default())
}

#[test]
fn the_standard_models_train_at_short_odd_and_long_lookbacks() {
    let run = run_models(r#"["tegru", "transformer", "informer", "fedformer"]"#, "width: 8, heads: 2, ffn: 4").unwrap();
    assert!(run.is_complete());
    assert_eq!(run.studies[0].rows.len(), 4 * 5);
}

#[test]
fn a_misspelt_model_or_size_is_refused() {
    assert!(refusal(run_models(r#"["tegro"]"#, "")).message().contains(r#"unknown model "tegro""#));
    assert!(refusal(run_models(r#"["informer"]"#, "head: 2")).message().contains(r#"unknown size "head""#));
}
