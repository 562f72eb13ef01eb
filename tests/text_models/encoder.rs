use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use ablate::error::{ErrorKind, Result};
use ablate::models::encoder::{Encoder, FineTuning};
use ablate::models::hub::{resolve, resolve_folder};
use ablate::models::scoring::{classify_cached, embed_cached};
use ablate::random::Random;
use ablate::store::Store;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{borrowed, copy_of, largest_gap, new_store, read_reference, tiny, winners};

const MODELS: [&str; 4] = ["bert", "distilbert", "roberta", "xlm-roberta"];

/// What `transformers` gives for the reference texts.
#[derive(Deserialize)]
struct Expected {
    ids: Vec<Vec<u32>>,
    embeddings: Vec<f32>,
    logits: Option<Vec<f32>>,
    #[serde(default)]
    tuned_whole: Vec<f32>,
    #[serde(default)]
    tuned_top: Vec<f32>,
}

fn expected(model: &str) -> Expected {
    read_reference(&format!("encoders/{model}/expected.json"))
}

fn texts() -> Vec<String> {
    read_reference("encoders/texts.json")
}

fn load(folder: &Path) -> Result<Encoder> {
    let (_folder, store) = new_store();
    Encoder::load(&resolve_folder(folder, &store)?, &store)
}

/// A tiny model with some settings of its configuration replaced.
fn load_edited(model: &str, changes: Value) -> Result<Encoder> {
    let mut config: serde_json::Map<_, _> = read_reference(&format!("encoders/{model}/config.json"));
    config.extend(changes.as_object().unwrap().clone());
    let folder = copy_of(model);
    std::fs::write(folder.path().join("config.json"), json!(config).to_string()).unwrap();
    load(folder.path())
}

fn check(encoder: &Encoder, expected: &Expected, tolerance: f64) {
    let texts = texts();
    assert_eq!(encoder.token_ids(&borrowed(&texts)).unwrap(), expected.ids, "{encoder:?}");
    let embeddings = encoder.embed(&borrowed(&texts)).unwrap();
    let starts: Vec<f32> = embeddings.chunks(encoder.width()).flat_map(|row| row.iter().take(24)).copied().collect();
    let mut gap = largest_gap(&starts, &expected.embeddings);
    if let Some(logits) = &expected.logits {
        gap += largest_gap(&encoder.logits(&borrowed(&texts)).unwrap(), logits);
    }
    println!("{gap:e}");
    assert!(gap < tolerance, "{encoder:?}: {gap}");
}

#[test]
fn each_architecture_and_file_format_matches_transformers() {
    MODELS.iter().for_each(|model| check(&load(&tiny(model)).unwrap(), &expected(model), 2e-5));
}

#[test]
#[ignore = "downloads 2.3 GB"]
fn pretrained_models_match_transformers() {
    let store = Store::open(Path::new(env!("CARGO_TARGET_TMPDIR")).join("downloads")).unwrap();
    for (name, expected) in read_reference::<BTreeMap<String, Expected>>("encoders/pretrained.json") {
        let model = resolve(&name, &store, &|_, _| ()).unwrap();
        assert_eq!(model.labels().ok(), expected.logits.as_ref().map(|_| vec!["NEGATIVE".into(), "POSITIVE".into()]));
        check(&Encoder::load(&model, &store).unwrap(), &expected, 1e-3);
    }
}

#[test]
fn probabilities_are_the_softmax_of_the_logits() {
    let softmax = |row: &[f32]| [0, 1, 2].map(|class| row[class].exp() / row.iter().map(|x| x.exp()).sum::<f32>());
    let expected: Vec<f32> = expected("bert").logits.unwrap().chunks(3).flat_map(softmax).collect();
    let encoder = load(&tiny("bert")).unwrap();
    assert!(largest_gap(&encoder.classify(&borrowed(&texts())).unwrap(), &expected) < 1e-5);
    assert!(encoder.classify(&[]).unwrap().is_empty());
}

/// Pieces of the reference texts, from empty to beyond the tiny models' limit.
fn pieces(count: usize, random: &mut Random) -> Vec<String> {
    let letters: Vec<char> = texts().concat().chars().collect();
    (0..count).map(|_| letters[random.below(250)..].iter().take(random.below(60)).collect()).collect()
}

#[test]
fn a_texts_result_has_the_same_bits_in_any_batch() {
    let texts = pieces(200, &mut Random::new(0));
    for model in MODELS {
        let encoder = load(&tiny(model)).unwrap();
        for method in [Encoder::classify, Encoder::embed] {
            let together = method(&encoder, &borrowed(&texts)).unwrap();
            for size in [1, 7] {
                let apart =
                    borrowed(&texts).chunks(size).flat_map(|part| method(&encoder, part).unwrap()).collect::<Vec<_>>();
                assert_eq!(together, apart, "{model}");
            }
        }
    }
}

#[test]
fn a_huge_text_is_read_up_to_the_limit() {
    let (encoder, huge) = (load(&tiny("distilbert")).unwrap(), "股价 profit ".repeat(2_000_000));
    assert_eq!(encoder.token_ids(&[&huge]).unwrap()[0].len(), 40);
    assert_eq!(encoder.logits(&[&huge]).unwrap(), encoder.logits(&[&"股价 profit ".repeat(13)]).unwrap());
}

#[test]
fn a_model_without_a_classifier_embeds_and_refuses_to_classify() {
    let changes = [
        json!({ "architectures": ["BertForMaskedLM"] }),
        json!({ "architectures": ["BertForTokenClassification"] }),
        json!({ "problem_type": "multi_label_classification" }),
    ];
    for change in changes {
        let encoder = load_edited("bert", change).unwrap();
        assert!(encoder.classify(&["up"]).unwrap_err().message().contains("has no classifier"));
        assert_eq!(encoder.embed(&["up"]).unwrap().len(), 18);
    }
}

#[test]
fn a_configuration_that_does_not_fit_is_named() {
    let cases = [
        (json!({ "model_type": "deberta-v2" }), "architecture `deberta-v2` is not supported"),
        (json!({ "hidden_act": "silu" }), "activation `silu` is not supported"),
        (json!({ "position_embedding_type": "relative_key" }), "`relative_key` is not supported"),
        (json!({ "hidden_size": "wide" }), "hidden_size: invalid type"),
        (json!({ "num_attention_heads": 0 }), "a size is zero"),
        (json!({ "num_attention_heads": 4 }), "4 heads do not divide the width 18"),
        (json!({ "num_hidden_layers": 3 }), "the weights lack `encoder.layer.2.attention.self.query.weight`"),
        (json!({ "intermediate_size": 34 }), "is [33, 18] of f32, where config.json implies [34, 18]"),
        (json!({ "id2label": { "0": "a", "2": "b" } }), "`id2label` does not count from 0"),
    ];
    for (change, expected) in cases {
        let error = load_edited("bert", change).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn missing_and_cut_files_are_named() {
    let files = [("bert", "pytorch_model.bin"), ("roberta", "pytorch_model.bin"), ("distilbert", "model.safetensors")];
    for (model, file) in files {
        let (folder, whole) = (copy_of(model), std::fs::read(tiny(model).join(file)).unwrap());
        for length in (0..whole.len()).step_by(whole.len() / 13) {
            std::fs::write(folder.path().join(file), &whole[..length]).unwrap();
            assert!(load(folder.path()).unwrap_err().message().contains("the weights cannot be read"), "{model}");
        }
        std::fs::remove_file(folder.path().join(file)).unwrap();
        assert!(load(folder.path()).unwrap_err().message().contains("found no weights"));
    }
    let folder = copy_of("distilbert");
    std::fs::write(folder.path().join("vocab.txt"), "a\nb\n").unwrap();
    assert!(load(folder.path()).unwrap_err().message().contains("the vocabulary lacks [CLS]"));
    std::fs::write(folder.path().join("vocab.txt"), "x\n".repeat(900) + "[CLS]\n[SEP]\n").unwrap();
    assert!(load(folder.path()).unwrap().embed(&[""]).unwrap_err().message().contains("the tokenizer gives id 900"));
}

fn tune(encoder: &Encoder, labels: &[u32], classes: &[&str], options: &FineTuning, seed: u64) -> Result<Encoder> {
    let classes: Vec<String> = classes.iter().map(|&class| class.into()).collect();
    encoder.fine_tune(&borrowed(&texts()), labels, &classes, options, &Random::new(seed), &|_, _| ())
}

const LABELS: [u32; 10] = [0, 1, 2, 0, 1, 2, 0, 1, 2, 0];

#[test]
fn ten_steps_of_fine_tuning_match_pytorch_whatever_the_order_of_the_classes() {
    for model in MODELS {
        let (encoder, expected) = (load(&tiny(model)).unwrap(), expected(model));
        for (layers, expected) in [(None, expected.tuned_whole), (Some(1), expected.tuned_top)] {
            let options = FineTuning { epochs: 10, learning_rate: 0.003, layers, ..FineTuning::default() };
            let turned = LABELS.map(|label| (label + 1) % 3);
            let tuned = tune(&encoder, &turned, &["POSITIVE", "negative", "neutral"], &options, 0).unwrap();
            let expected: Vec<f32> = expected.chunks(3).flat_map(|row| [row[2], row[0], row[1]]).collect();
            let gap = largest_gap(&tuned.logits(&borrowed(&texts())).unwrap(), &expected);
            assert!(gap < 1e-3, "{model}, {layers:?}: {gap}");
        }
    }
}

#[test]
fn a_fresh_head_learns_new_classes_repeatably_and_survives_saving() {
    let encoder =
        load_edited("roberta", json!({ "architectures": ["RobertaModel"], "hidden_dropout_prob": 0.05 })).unwrap();
    let options = FineTuning { epochs: 60, batch: 4, learning_rate: 0.01, layers: None };
    let labels = [0, 0, 1, 1, 2, 2, 3, 3, 0, 0];
    let bytes = |seed| tune(&encoder, &labels, &["en", "id", "zh", "none"], &options, seed).unwrap().to_bytes();
    let saved = bytes(1);
    assert!(saved == bytes(1) && saved != bytes(2));
    let loaded = Encoder::from_bytes(&saved).unwrap();
    assert_eq!(winners(&loaded.classify(&borrowed(&texts())).unwrap(), loaded.labels().len()), labels);
    assert!(loaded.to_bytes() == saved);
    assert!(Encoder::from_bytes(&saved[..saved.len() - 1]).unwrap_err().message().contains("damaged"));
}

#[test]
fn fine_tuning_names_bad_labels_bad_options_and_divergence() {
    let (encoder, usual) = (load(&tiny("bert")).unwrap(), FineTuning::default());
    let error = |classes: &[&str], options| tune(&encoder, &LABELS, classes, &options, 0).unwrap_err();
    assert!(error(&["a", "b"], usual.clone()).message().contains("label 2 is outside"));
    assert_eq!(error(&["a", "b", "c"], FineTuning { batch: 0, ..usual }).kind(), ErrorKind::Script);
    assert!(error(&["a", "b", "c"], FineTuning { learning_rate: 1e30, ..usual }).message().contains("diverged"));
}

#[test]
fn cached_scores_are_the_encoders_at_any_jobs_and_only_new_texts_are_scored() {
    let (texts, encoder) = (pieces(700, &mut Random::new(1)), load(&tiny("bert")).unwrap());
    let texts = borrowed(&texts);
    let distinct = |texts: &[&str]| texts.iter().collect::<std::collections::BTreeSet<_>>().len() as u64;
    for jobs in [1, 3] {
        let (folder, store) = new_store();
        let (model, scored) = (resolve_folder(&tiny("bert"), &store).unwrap(), Mutex::new(0));
        let classify = |texts| classify_cached(&model, texts, &store, jobs, &|done, _| *scored.lock().unwrap() = done);
        classify(&texts[..400]).unwrap();
        assert_eq!(classify(&texts).unwrap(), encoder.classify(&texts).unwrap());
        assert_eq!(*scored.lock().unwrap(), distinct(&texts) - distinct(&texts[..400]));
        assert_eq!(embed_cached(&model, &texts, &store, jobs, &|_, _| ()).unwrap(), encoder.embed(&texts).unwrap());

        std::fs::remove_dir_all(folder.path().join("models")).unwrap();
        assert_eq!(classify(&texts[100..]).unwrap(), encoder.classify(&texts[100..]).unwrap());
        assert!(classify(&["never seen"]).unwrap_err().to_string().contains("run again"));
    }
}

#[test]
fn two_users_of_one_store_can_score_at_once() {
    let (texts, (folder, _)) = (pieces(600, &mut Random::new(2)), new_store());
    let encoder = load(&tiny("roberta")).unwrap();
    std::thread::scope(|scope| {
        for part in [&texts[..500], &texts[100..]] {
            scope.spawn(|| {
                let store = Store::open(folder.path()).unwrap();
                let model = resolve_folder(&tiny("roberta"), &store).unwrap();
                let scores = classify_cached(&model, &borrowed(part), &store, 2, &|_, _| ()).unwrap();
                assert_eq!(scores, encoder.classify(&borrowed(part)).unwrap());
            });
        }
    });
}
