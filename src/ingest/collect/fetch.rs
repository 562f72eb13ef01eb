//! Asks servers for feeds, no more often and no further than they allow.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use texting_robots::Robot;
use ureq::Body;
use ureq::http::Response;
use url::Url;

use crate::error::{Error, ErrorKind};
use crate::http::{Client, Failure, Patience, header, public_address, read_body, successful};
use crate::store::Key;

const FEED_BYTES: u64 = 20 << 20;
const ROBOTS_BYTES: u64 = 2 << 20;
const REDIRECTS: usize = 5;
/// A shorter pause is waited out; a longer one leaves the feed to a later round.
const SHORT_PAUSE: Duration = Duration::from_secs(10);
/// After a 429 or 503 that does not say how long to stay away.
const DEFAULT_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 86_400);

/// What one round has to tell the next. Addresses appear as hashes, since they may hold keys.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memory {
    /// For each server, when it may be asked again.
    not_before: BTreeMap<String, Timestamp>,
    /// When each feed last answered.
    answered: BTreeMap<String, Timestamp>,
    pub versions: BTreeMap<String, Version>,
}

/// How a server identifies the copy of a feed whose items are stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Version {
    etag: Option<String>,
    last_modified: Option<String>,
}

fn hashed(url: &Url) -> String {
    Key::of(url.as_str().as_bytes()).to_string()
}

impl Memory {
    pub fn answered(&self, feed: &Url) -> Option<Timestamp> {
        self.answered.get(&hashed(feed)).copied()
    }
}

/// Why a feed gave nothing.
pub(super) enum Halt {
    Unchanged,
    Waiting(Timestamp),
    Forbidden,
    Failed(Failure),
}

impl<F: Into<Failure>> From<F> for Halt {
    fn from(failure: F) -> Self {
        Self::Failed(failure.into())
    }
}

fn failed(message: String) -> Halt {
    Error::new(ErrorKind::Network, message).into()
}

pub(super) struct Fetched {
    pub bytes: Vec<u8>,
    /// To be remembered once the bytes have proved to be a feed.
    pub version: (String, Version),
}

/// One round of requests.
pub(super) struct Fetcher {
    client: Client,
    timeout: Duration,
    deadline: Instant,
    /// The rules of each server that was asked for them, or why it gave none.
    robots: BTreeMap<String, Result<Option<Robot>, Error>>,
    pub memory: Memory,
}

impl Fetcher {
    pub fn new(memory: Memory, timeout: Duration) -> Self {
        let client = Client::new(Patience { silence: timeout, attempts: 1, pause: Duration::ZERO });
        Self { client, timeout, deadline: Instant::now(), robots: BTreeMap::new(), memory }
    }

    /// Asks a second time if the server wants only a short pause.
    pub fn fetch(&mut self, feed: &Url) -> Result<Fetched, Halt> {
        match self.attempt(feed) {
            Err(Halt::Waiting(until)) if until <= Timestamp::now() + SHORT_PAUSE => self.attempt(feed),
            outcome => outcome,
        }
    }

    fn attempt(&mut self, feed: &Url) -> Result<Fetched, Halt> {
        self.deadline = Instant::now() + self.timeout;
        let (url, response) = self.follow(feed.clone(), true)?;
        self.memory.answered.insert(hashed(feed), Timestamp::now());
        if response.status() == 304 {
            return Err(Halt::Unchanged);
        }
        let response = self.accepted(&url, response)?;
        let [etag, last_modified] = ["etag", "last-modified"].map(|name| header(&response, name).map(str::to_owned));
        Ok(Fetched {
            bytes: read_body(response, FEED_BYTES)?,
            version: (hashed(&url), Version { etag, last_modified }),
        })
    }

    /// Follows redirects itself, so that each address on the way is checked against its own server's rules.
    fn follow(&mut self, mut url: Url, is_feed: bool) -> Result<(Url, Response<Body>), Halt> {
        for _ in 0..=REDIRECTS {
            self.wait_for(&url)?;
            let delay = if is_feed { self.permission(&url)? } else { None };
            let version = self.memory.versions.get(&hashed(&url)).cloned().unwrap_or_default();
            let left = self.deadline.saturating_duration_since(Instant::now());
            let response = self.client.retrying(|agent| {
                let mut request = agent.get(url.as_str()).config().max_redirects(0).timeout_global(Some(left)).build();
                for (name, value) in [("if-none-match", &version.etag), ("if-modified-since", &version.last_modified)] {
                    if let Some(value) = value {
                        request = request.header(name, value);
                    }
                }
                Ok(request.call()?)
            })?;
            if let Some(delay) = delay {
                self.pause(&url, delay);
            }
            let is_redirect = [301, 302, 303, 307, 308].contains(&response.status().as_u16());
            let Some(location) = header(&response, "location").filter(|_| is_redirect) else {
                return Ok((url, response));
            };
            let next = url.join(location).ok().filter(|next| public_address(next.as_str()).is_some());
            url = next.ok_or_else(|| failed("it redirects to something other than an HTTP address".to_owned()))?;
        }
        Err(failed(format!("it redirects more than {REDIRECTS} times")))
    }

    /// The pause that the server wants after a request, if its robots.txt allows `url`.
    fn permission(&mut self, url: &Url) -> Result<Option<Duration>, Halt> {
        if !self.robots.contains_key(&server(url)) {
            let rules = match self.rules(url) {
                Ok(rules) => Ok(rules),
                Err(Halt::Failed(failure)) => Err(failure.into_error("read robots.txt")),
                Err(other) => return Err(other),
            };
            self.robots.insert(server(url), rules);
        }
        match &self.robots[&server(url)] {
            Err(error) => Err(error.clone().into()),
            Ok(Some(robot)) if !robot.allowed(url.as_str()) => Err(Halt::Forbidden),
            Ok(robot) => Ok(robot.as_ref().and_then(|robot| Duration::try_from_secs_f32(robot.delay?).ok())),
        }
    }

    /// A server with no robots.txt allows everything, and one that fails to give it allows nothing (RFC 9309).
    fn rules(&mut self, url: &Url) -> Result<Option<Robot>, Halt> {
        let address = url.join("/robots.txt").map_err(|cause| failed(cause.to_string()))?;
        let (address, response) = self.follow(address, false)?;
        if response.status().is_client_error() && response.status() != 429 {
            return Ok(None);
        }
        let bytes = read_body(self.accepted(&address, response)?, ROBOTS_BYTES)?;
        Robot::new("ablate", &bytes).map(Some).map_err(|cause| failed(format!("robots.txt is malformed: {cause}")))
    }

    /// The response, if it is a success. A request to stay away is remembered.
    fn accepted(&mut self, url: &Url, response: Response<Body>) -> Result<Response<Body>, Halt> {
        successful(response).map_err(|failure| match failure {
            Failure::Status { retry_after: Some(pause), .. } => Halt::Waiting(self.pause(url, pause)),
            Failure::Status { code: 429 | 503, .. } => {
                self.pause(url, DEFAULT_PAUSE);
                failure.into()
            }
            other => other.into(),
        })
    }

    fn pause(&mut self, url: &Url, pause: Duration) -> Timestamp {
        let until = Timestamp::now() + pause.min(LONGEST_PAUSE);
        *self.memory.not_before.entry(server(url)).and_modify(|known| *known = until.max(*known)).or_insert(until)
    }

    fn wait_for(&mut self, url: &Url) -> Result<(), Halt> {
        let Some(&until) = self.memory.not_before.get(&server(url)) else { return Ok(()) };
        let pause = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
        if pause > SHORT_PAUSE {
            return Err(Halt::Waiting(until));
        }
        std::thread::sleep(pause);
        self.deadline += pause;
        self.memory.not_before.remove(&server(url));
        Ok(())
    }
}

fn server(url: &Url) -> String {
    url.origin().ascii_serialization()
}
