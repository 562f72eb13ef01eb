use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use ablate::error::{ErrorKind, Result};
use ablate::models::encoder::Encoder;
use ablate::models::hub::{HubSettings, Pretrained, resolve_folder, resolve_name};
use ablate::store::Store;
use serde_json::json;

use super::server::{Request, Server, response, stopped};
use super::{copy_of, files_under, new_store, tiny};

const FILES: [&str; 4] = ["config.json", "vocab.txt", "tokenizer_config.json", "model.safetensors"];

fn contents(file: &str) -> Vec<u8> {
    std::fs::read(tiny("distilbert").join(file)).unwrap()
}

fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A hub with one model, `acme/tiny`, whose every revision is the commit `c0ffee`.
fn hub(request: &Request) -> Vec<u8> {
    if request.line.starts_with("GET /api/models/acme/tiny/revision/") {
        let describe = |file| json!({ "rfilename": file, "size": contents(file).len(), "lfs": { "sha256": sha256(&contents(file)) } });
        return response(200, "", json!({ "sha": "c0ffee", "siblings": FILES.map(describe) }).to_string());
    }
    match request.line.strip_prefix("GET /acme/tiny/resolve/c0ffee/") {
        Some(file) => response(200, "", contents(file)),
        None => response(404, "", r#"{"error": "Repository not found"}"#),
    }
}

/// The hub, but for what it answers when asked for the weights.
fn hub_with_weights(mut answer: impl FnMut(&Request) -> Vec<u8> + Send + 'static) -> Server {
    Server::start(move |request| if request.line.ends_with(".safetensors") { answer(request) } else { hub(request) })
}

fn settings(variables: &[(&str, &str)]) -> HubSettings {
    HubSettings::from_variables(|name| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
    })
}

fn fetch(name: &str, url: &str, store: &Store) -> Result<Pretrained> {
    resolve_name(name, &settings(&[("HF_ENDPOINT", url), ("HF_TOKEN", "hf_secret")]), store, &|_, _| ())
}

fn asked(server: &Server) -> Vec<String> {
    server.take_requests().into_iter().map(|request| request.line).collect()
}

#[test]
fn a_name_is_downloaded_once_and_has_the_id_of_the_same_files_in_a_folder() {
    let (server, (_folder, store), last) = (Server::start(hub), new_store(), Cell::new((0, 0)));
    let progress = |done, total| last.set((done, total));
    let model = resolve_name("acme/tiny", &settings(&[("HF_ENDPOINT", &server.url)]), &store, &progress).unwrap();
    let size = contents("model.safetensors").len() as u64;
    assert_eq!((asked(&server).len(), last.get()), (1 + FILES.len(), (size, size)));
    assert_eq!(model.labels().unwrap(), ["negative", "neutral", "positive"]);
    assert_eq!(model.id(), resolve_folder(&tiny("distilbert"), &new_store().1).unwrap().id());

    assert_eq!(fetch("acme/tiny@main", &stopped(), &store).unwrap(), model);
    assert_eq!(serde_json::from_value::<Pretrained>(json!(model)).unwrap(), model);
    fetch("acme/tiny@refs/pr/1", &server.url, &store).unwrap();
    assert_eq!(asked(&server)[0], "GET /api/models/acme/tiny/revision/refs%2Fpr%2F1?blobs=true");
}

#[test]
fn one_changed_byte_in_any_file_changes_the_id() {
    let (_folder, store) = new_store();
    let original = resolve_folder(&tiny("distilbert"), &store).unwrap().id();
    for file in FILES {
        let copy = copy_of("distilbert");
        assert_eq!(resolve_folder(copy.path(), &store).unwrap().id(), original);
        let mut bytes = contents(file);
        *bytes.last_mut().unwrap() = b' ';
        std::fs::write(copy.path().join(file), bytes).unwrap();
        assert_ne!(resolve_folder(copy.path(), &store).unwrap().id(), original, "{file}");
    }
}

#[test]
fn a_cut_or_altered_download_is_tried_again() {
    let weights = contents("model.safetensors");
    let (whole, altered) = (response(200, "", &weights), response(200, "", vec![0; weights.len()]));
    let mut failures = vec![whole[..2000].to_vec(), altered];
    let server = hub_with_weights(move |request| failures.pop().unwrap_or_else(|| hub(request)));
    let (_folder, store) = new_store();
    let model = fetch("acme/tiny", &server.url, &store).unwrap();
    assert_eq!(model.id(), resolve_folder(&tiny("distilbert"), &store).unwrap().id());
}

#[test]
fn a_download_that_stays_broken_is_named_and_leaves_no_weights() {
    let size = contents("model.safetensors").len();
    let cases =
        [(size, "SHA-256".into()), (100, format!("100 of {size} bytes")), (size + 1, format!("longer than {size}"))];
    std::thread::scope(|scope| {
        for (length, expected) in cases {
            scope.spawn(move || {
                let (server, (folder, store)) =
                    (hub_with_weights(move |_| response(200, "", vec![0; length])), new_store());
                let error = fetch("acme/tiny", &server.url, &store).unwrap_err().to_string();
                assert!(error.contains("cannot download model.safetensors") && error.contains(&expected), "{error}");
                assert_eq!(files_under(folder.path()).len(), FILES.len() - 1);
            });
        }
    });
}

#[test]
fn a_silent_hub_is_given_up_on() {
    let server = Server::start(|request| {
        std::thread::sleep(Duration::from_millis(400));
        hub(request)
    });
    let settings = settings(&[("HF_ENDPOINT", &server.url), ("HF_HUB_ETAG_TIMEOUT", "0.05")]);
    let error = resolve_name("acme/tiny", &settings, &new_store().1, &|_, _| ()).unwrap_err();
    assert!(error.message().contains("timeout"), "{error}");
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_the_host_that_it_redirects_to() {
    let storage = Server::start(|_| response(200, "", contents("model.safetensors")));
    let location = format!("location: {}/blob\r\n", storage.url.replace("127.0.0.1", "localhost"));
    let server = hub_with_weights(move |_| response(302, &location, ""));
    fetch("acme/tiny", &server.url, &new_store().1).unwrap();
    assert!(server.take_requests().iter().all(|request| request.headers["authorization"] == "Bearer hf_secret"));
    assert!(!storage.take_requests()[0].headers.contains_key("authorization"));
}

#[test]
fn refusals_and_no_network_are_named() {
    let (server, (_folder, store)) = (Server::start(hub), new_store());
    let message = |name, url: &str| fetch(name, url, &store).unwrap_err().to_string();
    assert!(message("acme/other", &server.url).contains("404: Repository not found"));
    assert!(message("acme/tiny", &stopped()).contains("cannot be reached"));
    assert!(message("acme/tiny", &Server::start(|_| response(200, "", "<html>")).url).contains("check HF_ENDPOINT"));
    for status in [401, 403] {
        let message = message("acme/tiny", &Server::start(move |_| response(status, "", "")).url);
        assert!(message.contains("needs HF_TOKEN") && !message.contains("hf_secret"));
    }
    for name in ["", "a/b/c", "../tiny", "acme/tiny@..", "acme/tiny?x", "acme tiny"] {
        assert!(message(name, &server.url).contains("neither a folder nor the name of a model"), "{name}");
    }
}

#[test]
fn a_store_that_cannot_be_written_is_a_storage_error() {
    let (folder, store) = new_store();
    std::fs::create_dir(folder.path().join("models")).unwrap();
    std::fs::write(folder.path().join("models/files"), "in the way").unwrap();
    let error = fetch("acme/tiny", &Server::start(hub).url, &store).unwrap_err();
    assert_eq!((error.kind(), error.message().contains("cannot write")), (ErrorKind::Storage, true));
}

#[test]
fn an_unknown_architecture_is_refused_before_its_weights_are_downloaded() {
    let server = Server::start(|request| match request.line.contains("/api/") {
        true => response(
            200,
            "",
            json!({ "sha": "1", "siblings": FILES.map(|file| json!({ "rfilename": file })) }).to_string(),
        ),
        false => response(200, "", r#"{"model_type": "gpt2"}"#),
    });
    let error = fetch("acme/tiny", &server.url, &new_store().1).unwrap_err();
    assert_eq!(error.message(), "model `acme/tiny`: architecture `gpt2` is not supported");
    assert_eq!(asked(&server).len(), 2);
}

#[test]
fn offline_a_model_comes_from_the_hugging_face_cache_or_is_named_as_missing() {
    let (server, home, (_folder, store)) = (Server::start(hub), tempfile::tempdir().unwrap(), new_store());
    let variables =
        [("HF_ENDPOINT", &*server.url), ("HF_HUB_OFFLINE", "1"), ("HF_HOME", home.path().to_str().unwrap())];
    let resolve = || resolve_name("acme/tiny", &settings(&variables), &store, &|_, _| ());
    assert!(resolve().unwrap_err().to_string().contains("HF_HUB_OFFLINE"));

    let root = home.path().join("hub/models--acme--tiny");
    ["refs", "snapshots/c0ffee"].iter().for_each(|folder| std::fs::create_dir_all(root.join(folder)).unwrap());
    std::fs::write(root.join("refs/main"), "c0ffee").unwrap();
    FILES.iter().for_each(|file| std::fs::write(root.join("snapshots/c0ffee").join(file), contents(file)).unwrap());
    assert_eq!(Encoder::load(&resolve().unwrap(), &store).unwrap().width(), 20);
    assert!(asked(&server).is_empty());
}

#[test]
fn damage_in_the_store_is_noticed_at_loading_and_cured_from_the_pinned_commit() {
    let (server, (folder, store)) = (Server::start(hub), new_store());
    let model = fetch("acme/tiny", &server.url, &store).unwrap();
    let weights = files_under(folder.path()).into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    std::fs::write(weights, vec![0; contents("model.safetensors").len()]).unwrap();
    assert!(
        Encoder::load(&model, &store)
            .unwrap_err()
            .message()
            .contains("model.safetensors: the store's copy was damaged")
    );
    asked(&server);
    assert_eq!(fetch("acme/tiny", &server.url, &store).unwrap(), model);
    assert!(asked(&server)[0].contains("revision/c0ffee"));
    assert_eq!(Encoder::load(&model, &store).unwrap().width(), 20);
}

#[test]
fn the_most_specific_cache_variable_wins() {
    let variables = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c"), ("HOME", "/d")];
    for (first, expected) in ["/a", "/b/hub", "/c/huggingface/hub", "/d/.cache/huggingface/hub"].iter().enumerate() {
        assert_eq!(settings(&variables[first..]).cache.unwrap(), Path::new(expected));
    }
}
