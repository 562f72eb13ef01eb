use std::time::{Duration, Instant};

use ablate::error::{ErrorKind, Result};
use ablate::store::Store;
use ablate::text::{Translation, translate};
use serde_json::{Value, json};

use super::server::{Request, Server, response, stopped};
use super::{files_under, new_store};

const KEY: &str = "k3y-0f-the-user";

fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

/// `POST /translate` as LibreTranslate documents it, with upper case for a language.
fn service(request: &Request) -> Vec<u8> {
    let body = body(request);
    let Some(texts) = body["q"].as_array().filter(|_| request.line == "POST /translate") else {
        return response(400, "", r#"{"error": "Invalid request: missing q parameter"}"#);
    };
    let translated: Vec<String> = texts.iter().map(|text| text.as_str().unwrap().to_uppercase()).collect();
    let detected = vec![json!({ "confidence": 90.0, "language": "id" }); texts.len()];
    response(200, "", json!({ "translatedText": translated, "detectedLanguage": detected }).to_string())
}

fn in_pairs(texts: &[&str], url: &str, store: &Store) -> Result<Vec<String>> {
    translate(texts, &Translation { batch: 2, ..Translation::new(url) }, Some(KEY), store, &|_, _| ())
}

fn sent(server: &Server) -> Value {
    server.take_requests().iter().map(|request| body(request)["q"].clone()).collect()
}

#[test]
fn each_distinct_text_is_sent_once_in_batches_and_the_key_is_not_stored() {
    let (server, (folder, store)) = (Server::start(service), new_store());
    let translated = in_pairs(&["laba", "", "naik", "laba", " ", "股价 é"], &server.url, &store).unwrap();
    assert_eq!(translated, ["LABA", "", "NAIK", "LABA", " ", "股价 É"]);
    let requests = server.take_requests();
    let first = json!({ "q": ["laba", "naik"], "source": "auto", "target": "en", "format": "text", "api_key": KEY });
    assert_eq!((requests.len(), body(&requests[0])), (2, first));

    assert_eq!(in_pairs(&["naik", "turun"], &format!("{}/translate/", server.url), &store).unwrap(), ["NAIK", "TURUN"]);
    assert_eq!(sent(&server), json!([["turun"]]));
    let german = Translation { target: "de".into(), ..Translation::new(&server.url) };
    translate(&["naik"], &german, None, &store, &|_, _| ()).unwrap();
    assert_eq!(sent(&server), json!([["naik"]]));
    for file in files_under(folder.path()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(KEY));
    }
}

#[test]
fn a_busy_or_failing_service_is_asked_again_after_the_pause_that_it_names() {
    let mut failures = vec![response(429, "retry-after: 1\r\n", "{}"), response(503, "retry-after: 0\r\n", ""), vec![]];
    let server = Server::start(move |request| failures.pop().unwrap_or_else(|| service(request)));
    let start = Instant::now();
    assert_eq!(in_pairs(&["laba"], &server.url, &new_store().1).unwrap(), ["LABA"]);
    assert!(start.elapsed() >= Duration::from_millis(500 + 1000));
    assert_eq!(server.take_requests().len(), 4);
}

#[test]
fn a_later_run_goes_on_from_the_batch_that_failed() {
    let mut count = 0;
    let server = Server::start(move |request| {
        count += 1;
        if count == 2 { response(429, "retry-after: 86400\r\n", "") } else { service(request) }
    });
    let ((_folder, store), texts) = (new_store(), ["a", "b", "c"]);
    assert!(in_pairs(&texts, &server.url, &store).unwrap_err().message().contains("a pause of 86400 s"));
    assert_eq!(in_pairs(&texts, &server.url, &store).unwrap(), ["A", "B", "C"]);
    assert_eq!(sent(&server), json!([["a", "b"], ["c"], ["c"]]));
}

#[test]
fn each_wrong_answer_is_named_without_the_key() {
    let cases = [
        (response(403, "", format!(r#"{{"error": "Invalid API key {KEY}"}}"#)), "403: Invalid API key [key]"),
        (response(400, "", r#"{"error": "xx is not supported"}"#), "400: xx is not supported"),
        (response(500, "retry-after: 0\r\n", "<html>"), "answered 500"),
        (response(307, "location: /moved\r\n", ""), "redirects"),
        (response(200, "", "<html>"), "not a `translatedText` list of 1 texts"),
        (response(200, "", r#"{"translatedText": ["A", "B"]}"#), "not a `translatedText` list of 1 texts"),
        (response(200, "", vec![b' '; 9 << 20]), "longer than 8388608 bytes"),
    ];
    for (answer, expected) in cases {
        let error = in_pairs(&["a"], &Server::start(move |_| answer.clone()).url, &new_store().1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Network);
        assert!(error.to_string().contains(expected) && !error.to_string().contains(KEY), "{error}");
    }
}

#[test]
fn a_stopped_service_a_bad_address_and_a_huge_text_are_named() {
    let (_folder, store) = new_store();
    let message = |text: &str, url: &str| in_pairs(&[text], url, &store).unwrap_err().to_string();
    assert!(message("a", &stopped()).contains("cannot be reached"));
    assert!(message("a", "not an address").contains("not an HTTP address"));
    assert!(message(&"a".repeat(100_001), &stopped()).contains("the limit is 100000"));
}
