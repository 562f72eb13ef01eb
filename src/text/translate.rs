//! Translation through a service that speaks the LibreTranslate HTTP API.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::http::{self, Client, Failure, Patience};
use crate::store::{Key, Memo, Store};

/// The pauses add up to over a minute, which is the period of the usual rate limit.
const PATIENCE: Patience =
    Patience { silence: Duration::from_secs(300), attempts: 8, pause: Duration::from_millis(500) };
const LONGEST_TEXT: usize = 100_000;
const LONGEST_ANSWER: u64 = 8 << 20;

/// Where and how to translate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Translation {
    /// The service's address, with or without `/translate`.
    pub url: String,
    /// The texts' language code, or `auto` (the default) to let the service detect it.
    #[serde(default = "auto")]
    pub source: String,
    /// The language code to translate to; `en` by default.
    #[serde(default = "english")]
    pub target: String,
    /// The most texts in one request; 32 by default.
    #[serde(default = "usual_batch")]
    pub batch: usize,
}

fn auto() -> String {
    "auto".into()
}

fn english() -> String {
    "en".into()
}

fn usual_batch() -> usize {
    32
}

impl Translation {
    /// The defaults, for the service at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), source: auto(), target: english(), batch: usual_batch() }
    }

    /// Fails with a script error, without any request, if the address or the batch size cannot be used.
    pub fn check(&self) -> Result<()> {
        if self.batch == 0 {
            return Err(Error::script("a translation's `batch` must be at least 1"));
        }
        self.public_address().map(drop)
    }

    fn endpoint(&self) -> String {
        format!("{}/translate", self.url.trim_end_matches('/').trim_end_matches("/translate"))
    }

    fn public_address(&self) -> Result<String> {
        http::public_address(&self.endpoint()).filter(|_| !self.url.contains(['?', '#'])).ok_or_else(|| {
            Error::script("the translation service's `url` is not an HTTP address without a query")
                .hint("write it as http://localhost:5000")
        })
    }
}

/// Translates each text. A distinct text is sent once and its translation kept in the store; a blank one is never sent.
///
/// Fails if a text is over 100,000 bytes, or if the service refuses, answers wrongly or is still failing after a
/// minute of retries; the batches done by then are kept. `api_key` reaches neither the store nor a message.
pub fn translate(
    texts: &[&str],
    translation: &Translation,
    api_key: Option<&str>,
    store: &Store,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<String>> {
    translation.check()?;
    if let Some(text) = texts.iter().find(|text| text.len() > LONGEST_TEXT) {
        return Err(Error::input(format!(
            "cannot translate a text of {} bytes: the limit is {LONGEST_TEXT}",
            text.len()
        )));
    }
    let address = translation.public_address()?;
    let (client, api_key) = (Client::new(PATIENCE), api_key.filter(|key| !key.is_empty()));
    let compute = |texts: &[&str]| {
        let translated = client.retrying(|agent| request(agent, texts, translation, api_key));
        translated.map_err(|failure| explain(failure, &address, api_key))
    };
    let shelf = format!("translations/{}", Key::of_json(&(&address, &translation.source, &translation.target)));
    let is_blank = |text: &str| text.trim().is_empty();
    let wanted: Vec<&str> = texts.iter().copied().filter(|text| !is_blank(text)).collect();
    let answers = Memo { store, shelf, chunk: translation.batch, jobs: 1 }.answer(&wanted, &compute, progress)?;
    let mut answers = answers.iter().map(String::from_utf8_lossy);
    let answer = |&text: &&str| if is_blank(text) { text.into() } else { answers.next().unwrap_or_default().into() };
    Ok(texts.iter().map(answer).collect())
}

fn request(
    agent: &ureq::Agent,
    texts: &[&str],
    translation: &Translation,
    api_key: Option<&str>,
) -> Result<Vec<Vec<u8>>, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        translated_text: Vec<String>,
    }
    let Translation { source, target, .. } = translation;
    let mut body = serde_json::json!({ "q": texts, "source": source, "target": target, "format": "text" });
    if let Some(key) = api_key {
        body["api_key"] = key.into();
    }
    // The key travels in the body, so a redirect is reported and not followed.
    let response = agent.post(translation.endpoint()).config().max_redirects(0).build().send_json(&body)?;
    let bytes = http::read_body(http::successful(response)?, LONGEST_ANSWER)?;
    match serde_json::from_slice::<Answer>(&bytes) {
        Ok(answer) if answer.translated_text.len() == texts.len() => {
            Ok(answer.translated_text.into_iter().map(String::into_bytes).collect())
        }
        _ => {
            let message = format!("the answer is not a `translatedText` list of {} texts", texts.len());
            Err(Error::new(ErrorKind::Network, message).hint("is this a LibreTranslate service?").into())
        }
    }
}

fn explain(failure: Failure, address: &str, api_key: Option<&str>) -> Error {
    let hint = match &failure {
        Failure::Final(error) => return error.clone().within(format!("cannot translate at {address}")),
        Failure::Status { code: 300..400, .. } => "give the address that it redirects to",
        Failure::Status { code: 400 | 413, .. } => "check `source`, `target` and the API key, or lower `batch`",
        Failure::Status { code: 401 | 403, .. } => "check the API key",
        Failure::Status { code: 404 | 405, .. } | Failure::Unreachable(_) => "check `url`, and that the service runs",
        _ => "what was translated is kept, so a later run goes on from here",
    };
    let error = failure.into_error(format!("translate at {address}"));
    // A service may quote the request in its complaint.
    let message = api_key.map_or_else(|| error.message().to_owned(), |key| error.message().replace(key, "[key]"));
    Error::new(ErrorKind::Network, message).hint(hint)
}
