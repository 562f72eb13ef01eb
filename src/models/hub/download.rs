//! The two requests that the hub is asked: a model's list of files, and one file.

use std::time::Duration;

use ring::digest;
use serde::Deserialize;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::HubSettings;
use super::files::{Arrival, PinnedFile, for_each_block};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{self, Client, Failure, Patience};
use crate::store::Store;

const LONGEST_LISTING: u64 = 16 << 20;
/// Several times the largest encoder. It stops an endless answer before it fills the disk.
const LARGEST_FILE: u64 = 16 << 30;

/// A model's name on the hub, and a branch, tag or commit. Both are safe to put in an address or a path.
pub(super) struct Repository {
    pub name: String,
    pub revision: String,
}

impl Repository {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
        if name.split('/').count() > 2 || !name.split('/').chain(revision.split('/')).all(is_plain) {
            return Err(Error::script(format!("`{text}` is neither a folder nor the name of a model"))
                .hint("a name looks like ProsusAI/finbert, or ProsusAI/finbert@REVISION"));
        }
        Ok(Self { name: name.into(), revision: revision.into() })
    }
}

fn is_plain(part: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !part.is_empty() && !part.starts_with('.') && part.chars().all(allowed)
}

/// The files of one commit.
#[derive(Deserialize)]
pub(super) struct Listing {
    #[serde(rename = "sha")]
    pub commit: String,
    siblings: Vec<ListedFile>,
}

#[derive(Deserialize)]
pub(super) struct ListedFile {
    rfilename: String,
    size: Option<u64>,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    sha256: Option<String>,
}

impl Listing {
    pub fn file(&self, name: &str) -> Option<&ListedFile> {
        self.siblings.iter().find(|file| file.rfilename == name)
    }
}

/// One model on the hub.
pub(super) struct Hub<'a> {
    settings: &'a HubSettings,
    name: &'a str,
    shown_endpoint: String,
}

impl<'a> Hub<'a> {
    pub fn new(settings: &'a HubSettings, name: &'a str) -> Result<Self> {
        let shown_endpoint = http::public_address(&settings.endpoint);
        let shown_endpoint = shown_endpoint.ok_or_else(|| Error::script("HF_ENDPOINT is not an HTTP address"))?;
        Ok(Self { settings, name, shown_endpoint })
    }

    pub fn list(&self, revision: &str) -> Result<Listing> {
        let path = format!("api/models/{}/revision/{}?blobs=true", self.name, revision.replace('/', "%2F"));
        let bytes = self.get("model", &path, self.settings.listing_timeout, |response| {
            http::read_body(response, LONGEST_LISTING)
        })?;
        serde_json::from_slice(&bytes).ok().filter(|listing: &Listing| is_plain(&listing.commit)).ok_or_else(|| {
            let message = format!("{} did not answer with the files of model `{}`", self.shown_endpoint, self.name);
            Error::new(ErrorKind::Network, message).hint("check HF_ENDPOINT and the proxy")
        })
    }

    /// Streams a file into the store, and checks it against the size and SHA-256 that the hub gives.
    pub fn download(
        &self,
        listing: &Listing,
        file: &str,
        store: &Store,
        progress: &dyn Fn(u64, u64),
    ) -> Result<PinnedFile> {
        let listed = listing.file(file);
        let path = format!("{}/resolve/{}/{file}", self.name, listing.commit);
        self.get(&format!("{file} of model"), &path, self.settings.download_timeout, |response| {
            let size = listed.and_then(|file| file.size).or(response.body().content_length());
            let sha256 = listed.and_then(|file| file.lfs.as_ref()?.sha256.clone()).or_else(|| tagged_sha256(&response));
            let (mut arrival, mut digest) = (Arrival::new(store)?, digest::Context::new(&digest::SHA256));
            let broken = |error: std::io::Error| Failure::Broken(error.to_string());
            for_each_block(response.into_body().into_reader(), broken, |block| {
                digest.update(block);
                arrival.write(block)?;
                let limit = size.unwrap_or(LARGEST_FILE).min(LARGEST_FILE);
                if arrival.size() > limit {
                    return Err(Failure::Broken(format!("the file is longer than {limit} bytes")));
                }
                if let Some(size) = size {
                    progress(arrival.size(), size);
                }
                Ok(())
            })?;
            if let Some(size) = size.filter(|&size| size != arrival.size()) {
                return Err(Failure::Broken(format!("{} of {size} bytes arrived", arrival.size())));
            }
            let found: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            if sha256.is_some_and(|sha256| !sha256.eq_ignore_ascii_case(&found)) {
                return Err(Failure::Broken("the file's SHA-256 is not the one that the hub gives".into()));
            }
            Ok(arrival.finish(store)?)
        })
    }

    fn get<T>(
        &self,
        what: &str,
        path: &str,
        silence: Duration,
        read: impl Fn(Response<Body>) -> Result<T, Failure>,
    ) -> Result<T> {
        let attempt = |agent: &Agent| {
            let mut request = agent.get(format!("{}/{path}", self.settings.endpoint.trim_end_matches('/')));
            if let Some(token) = &self.settings.token {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            read(http::successful(request.call()?)?)
        };
        let client = Client::new(Patience { silence, attempts: 4, pause: Duration::from_millis(250) });
        client.retrying(attempt).map_err(|failure| {
            let hint = match failure {
                Failure::Final(error) => return error.within(format!("cannot download {what} `{}`", self.name)),
                // The hub also answers 401 for a name that does not exist.
                Failure::Status { code: 401 | 403, .. } => "check the name; a private or gated model needs HF_TOKEN",
                Failure::Status { code: 404, .. } => "there is no such model, revision or file",
                Failure::Unreachable(_) => "connect to a network once, or give a folder that holds the model",
                _ => "try again, or give a folder that holds the model",
            };
            failure.into_error(format!("download {what} `{}` from {}", self.name, self.shown_endpoint)).hint(hint)
        })
    }
}

/// The hub's own tag for a large file is its SHA-256. That of a storage host, which names no commit, may not be.
fn tagged_sha256(response: &Response<Body>) -> Option<String> {
    http::header(response, "x-repo-commit")?;
    let tag = http::header(response, "x-linked-etag").or(http::header(response, "etag"))?;
    Some(tag.trim_start_matches("W/").trim_matches('"').to_owned()).filter(|tag| tag.len() == 64)
}
