//! The `HF_*` variables.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// Where models come from. It has no `Debug`, so that the token cannot be printed by accident.
#[derive(Clone)]
pub struct HubSettings {
    /// The hub's address: `HF_ENDPOINT`.
    pub endpoint: String,
    /// Sent to the hub's host and to no other: `HF_TOKEN`.
    pub token: Option<String>,
    /// Whether downloads are forbidden: `HF_HUB_OFFLINE`.
    pub offline: bool,
    /// The cache of Hugging Face's own libraries, which is only read: `HF_HUB_CACHE`, or `hub` in `HF_HOME`.
    pub cache: Option<PathBuf>,
    /// The longest silence while asking for a model's list of files: `HF_HUB_ETAG_TIMEOUT`.
    pub listing_timeout: Duration,
    /// The longest silence in a download: `HF_HUB_DOWNLOAD_TIMEOUT`.
    pub download_timeout: Duration,
}

impl HubSettings {
    /// The settings of this process's environment.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// The settings that `variable` gives. An empty or unreadable value counts as unset.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let under = |name: &str, rest: &str| get(name).map(|folder| Path::new(&folder).join(rest));
        let timeout = |name: &str| {
            let seconds = get(name).and_then(|value| value.parse::<f64>().ok()).filter(|&seconds| seconds > 0.0);
            Duration::from_secs_f64(seconds.unwrap_or(10.0).min(86_400.0))
        };
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        Self {
            endpoint: get("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: get("HF_TOKEN"),
            offline: get("HF_HUB_OFFLINE").is_some_and(is_true),
            cache: (get("HF_HUB_CACHE").map(PathBuf::from))
                .or_else(|| under("HF_HOME", "hub"))
                .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
                .or_else(|| under("HOME", ".cache/huggingface/hub"))
                .or_else(|| under("USERPROFILE", ".cache/huggingface/hub")),
            listing_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
        }
    }
}
