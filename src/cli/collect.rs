//! `ablate collect`.

use std::path::PathBuf;
use std::time::Duration;

use ablate::ingest::Collect;
use ablate::{Error, Event, Result};
use clap::Args;

use super::{Ending, Screen};

#[derive(Args)]
pub struct CollectArguments {
    /// The addresses of RSS, Atom or JSON feeds
    #[arg(value_name = "URL", required_unless_present = "list")]
    feeds: Vec<String>,
    /// A file of more addresses, one a line; # starts a comment line
    #[arg(long = "feeds", value_name = "FILE")]
    list: Option<PathBuf>,
    /// The dataset folder
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// Also keep items that mention no company, as news about the whole market
    #[arg(long)]
    all: bool,
    /// Keep polling, with this pause between rounds, such as 15m [default: one round]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    every: Option<Duration>,
    /// Remove collected headlines older than this, such as 90d [default: none is removed]
    #[arg(long, value_name = "AGE", value_parser = duration)]
    prune: Option<Duration>,
    /// The longest that one feed may take
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30s")]
    timeout: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration =
        text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let duration = duration.and_then(Duration::try_from).ok().filter(|duration| duration.as_secs() > 0);
    duration.ok_or("expected a second or more, such as 30s, 15m, 12h or 90d")
}

pub(super) fn collect(arguments: CollectArguments, screen: &Screen) -> Result<Ending> {
    let CollectArguments { mut feeds, list, into, all, every, prune, timeout } = arguments;
    if let Some(path) = list {
        let text = std::fs::read_to_string(&path).map_err(|cause| Error::unreadable(&path, cause))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        feeds.extend(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned));
    }
    let collect = Collect { feeds, keep_all: all, max_age: prune, timeout };
    loop {
        let collected = collect.run(&into)?;
        screen.show(Event::Print(&collected.to_string()));
        match every {
            Some(pause) => std::thread::sleep(pause),
            None => return Ok(if collected.is_complete() { Ending::Done } else { Ending::Incomplete }),
        }
    }
}
