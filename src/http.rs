//! The HTTP client of downloads and translation: system certificates, timeouts and retries.

use std::io::ErrorKind as IoKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Timeout};

use crate::cancel;
use crate::error::{Error, ErrorKind};

/// A server that asks for a longer pause than this is reported, not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const LONGEST_CONNECT: Duration = Duration::from_secs(30);

/// How long to wait for a server, and how often to ask again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// The longest wait for the next bytes of an answer.
    pub silence: Duration,
    pub attempts: u32,
    /// The pause after the first failure. It doubles with each further one.
    pub pause: Duration,
}

/// Why one attempt failed.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The server answered with a status other than success.
    Status { code: u16, body: String, retry_after: Option<Duration> },
    /// The answer stopped half way, or was damaged.
    Broken(String),
    /// There is no way to the server.
    Unreachable(String),
    /// Asking again would not help.
    Final(Error),
}

impl Failure {
    /// A network error that says what happened while trying to do `action`.
    pub fn into_error(self, action: impl std::fmt::Display) -> Error {
        let cause = match self {
            Self::Final(error) => return error,
            Self::Broken(cause) => format!("the transfer broke: {cause}"),
            Self::Unreachable(cause) => format!("the server cannot be reached: {cause}"),
            Self::Status { code, body, retry_after } => {
                // Both services explain themselves as {"error": "..."}.
                let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
                let reason =
                    json["error"].as_str().map(|reason| format!(": {}", reason.replace(char::is_control, " ")));
                let pause = retry_after.map(|pause| format!(", and asks for a pause of {} s", pause.as_secs()));
                format!("the server answered {code}{}{}", reason.unwrap_or_default(), pause.unwrap_or_default())
            }
        };
        Error::new(ErrorKind::Network, format!("cannot {action}: {cause}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        let broken = match &error {
            ureq::Error::Timeout(phase) => !matches!(phase, Timeout::Resolve | Timeout::Connect),
            ureq::Error::Io(error) => matches!(
                error.kind(),
                IoKind::UnexpectedEof | IoKind::ConnectionReset | IoKind::ConnectionAborted | IoKind::BrokenPipe
            ),
            ureq::Error::Protocol(_) | ureq::Error::Decompress(..) => true,
            _ => false,
        };
        if broken { Self::Broken(error.to_string()) } else { Self::Unreachable(error.to_string()) }
    }
}

/// A connection pool. It takes proxies from the usual variables.
pub(crate) struct Client {
    agent: Agent,
    patience: Patience,
}

impl Client {
    pub fn new(patience: Patience) -> Self {
        // Passed explicitly, since installing a default provider would change the whole process.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .user_agent(concat!("ablate/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(Some(LONGEST_CONNECT))
            .timeout_connect(Some(patience.silence.min(LONGEST_CONNECT)))
            .timeout_per_read(Some(patience.silence))
            .timeout_per_write(Some(patience.silence));
        Self { agent: config.build().new_agent(), patience }
    }

    /// Runs `attempt` again after a broken transfer, a 429 or a 5xx, pausing as long as the server asks.
    pub fn retrying<T>(&self, mut attempt: impl FnMut(&Agent) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut attempt = |agent: &Agent| cancel::interruptible(|| attempt(agent), || agent.clone().shutdown())?;
        let mut backoff = self.patience.pause;
        for _ in 1..self.patience.attempts {
            let outcome = attempt(&self.agent);
            let pause = match &outcome {
                Err(Failure::Broken(_)) => backoff,
                Err(Failure::Status { code: 429 | 500.., retry_after, .. }) => retry_after.unwrap_or(backoff),
                _ => return outcome,
            };
            if pause > LONGEST_PAUSE {
                return outcome;
            }
            cancel::sleep(pause)?;
            backoff *= 2;
        }
        attempt(&self.agent)
    }
}

/// The response, if its status is a success.
pub(crate) fn successful(response: Response<Body>) -> Result<Response<Body>, Failure> {
    if response.status().is_success() {
        return Ok(response);
    }
    let (code, retry_after) = (response.status().as_u16(), header(&response, "retry-after").and_then(parse_pause));
    let body = read_body(response, 2000).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    Err(Failure::Status { code, body, retry_after })
}

/// Retry-After holds seconds or a date.
fn parse_pause(value: &str) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let until = jiff::fmt::rfc2822::parse(value).ok()?.timestamp();
        Some(until.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

pub(crate) fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The whole body. Fails if it is longer than `limit` bytes once decompressed.
pub(crate) fn read_body(response: Response<Body>, limit: u64) -> Result<Vec<u8>, Failure> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let mut reader = response.into_body().into_reader().take(limit + 1);
    reader.read_to_end(&mut bytes).map_err(|error| Failure::Broken(error.to_string()))?;
    if bytes.len() as u64 > limit {
        return Err(Error::new(ErrorKind::Network, format!("the server's answer is longer than {limit} bytes")).into());
    }
    Ok(bytes)
}

/// An address as messages show it, without password or query. `None` unless it is an HTTP or HTTPS address.
pub(crate) fn public_address(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let host = uri.authority()?.as_str().rsplit('@').next()?;
    Some(format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        assert_eq!(parse_pause("7"), Some(Duration::from_secs(7)));
        assert_eq!(parse_pause("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(parse_pause("Fri, 31 Dec 2100 00:00:00 GMT").unwrap() > LONGEST_PAUSE);
        assert_eq!(parse_pause("soon"), None);
    }

    #[test]
    fn a_shown_address_has_no_password_or_query() {
        assert_eq!(public_address("https://me:secret@host:5000/api/?key=secret").unwrap(), "https://host:5000/api");
        assert_eq!(public_address("host:5000"), None);
    }
}
