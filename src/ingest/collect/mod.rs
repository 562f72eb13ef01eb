//! Adds the items of news feeds to a dataset.

mod fetch;
mod items;
mod mentions;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow::array::RecordBatch;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use self::fetch::{Fetcher, Halt, Memory};
use self::items::Item;
use self::mentions::Companies;
use super::folder::Folder;
use super::kind::{COLLECTED_FROM, Kind};
use super::limits::FEEDS;
use super::merge::merge;
use super::{counted, grouped, write_lines};
use crate::error::{Error, Result};
use crate::http::public_address;
use crate::store::Key;
use crate::table::column::{self, ALWAYS};

const STATE: &str = ".collect.json";
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// Feeds to read, and what to keep of them.
#[derive(Clone, Debug)]
pub struct Collect {
    /// The addresses of RSS, Atom or JSON feeds.
    pub feeds: Vec<String>,
    /// Also keep items that mention no company, with no symbol.
    pub keep_all: bool,
    /// Remove collected headlines that were published longer ago than this. Imported rows always stay.
    pub max_age: Option<Duration>,
    /// The longest that one feed may take, with its redirects and its robots.txt.
    pub timeout: Duration,
}

/// The account of one round. `Display` gives it as the command prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collected {
    /// The table's file.
    pub file: PathBuf,
    /// Each feed's address, without password or query, and what came of it.
    pub feeds: Vec<(String, Polled)>,
    /// New rows: one for each item and company.
    pub added: usize,
    /// Rows that the table had already.
    pub repeated: usize,
    /// Rows removed for their age.
    pub pruned: usize,
}

/// What came of asking for a feed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Polled {
    /// It was read.
    Read {
        /// Its items.
        items: usize,
        /// Those that mention a company.
        relevant: usize,
    },
    /// It has not changed since it was last read.
    Unchanged,
    /// Its server has asked not to be disturbed before this instant, in microseconds since 1970.
    Waiting(i64),
    /// Its server's robots.txt forbids it.
    Forbidden,
    /// It cannot be had, or is no feed.
    Failed(Error),
}

/// The contents of [`STATE`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// What decided which items were kept.
    selection: Option<Key>,
    memory: Memory,
}

impl Collect {
    /// Keeps what mentions a company, prunes nothing and gives each feed 30 s.
    pub fn new<S: Into<String>>(feeds: impl IntoIterator<Item = S>) -> Self {
        let feeds = feeds.into_iter().map(Into::into).collect();
        Self { feeds, keep_all: false, max_age: None, timeout: Duration::from_secs(30) }
    }

    /// Reads each feed once, and adds its new items to the news of the dataset in `folder`. Waits for any other collector.
    /// Fails on a malformed address, or if the dataset cannot be read or written. A feed's own failure is part of the result.
    pub fn run(&self, folder: impl AsRef<Path>) -> Result<Collected> {
        let feeds = self.addresses()?;
        let folder = Folder::open(folder.as_ref())?;
        let companies = Companies::of(&folder)?;
        if companies.is_empty() && !self.keep_all {
            return Err(Error::input("the dataset has no companies to look for")
                .hint("import its prices or symbols first, or keep every item with --all"));
        }
        // A lock of its own, so that an import need not wait for slow servers.
        let _turn = folder.hold(".collect.lock")?;
        // A damaged state costs only one full download.
        let state = std::fs::read(folder.path.join(STATE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let State { selection: earlier, mut memory } = state.unwrap_or_default();
        let selection = Some(Key::of_json(&(companies.key(), self.keep_all)));
        if selection != earlier {
            memory.versions.clear();
        }

        // Longest unanswered first, so that a server's crawl delay starves none of its feeds.
        let mut order: Vec<usize> = (0..feeds.len()).collect();
        order.sort_by_cached_key(|&feed| memory.answered(&feeds[feed].1));
        let mut fetcher = Fetcher::new(memory, self.timeout);
        let oldest = self
            .max_age
            .and_then(|age| Timestamp::now().checked_sub(age).ok())
            .map_or(ALWAYS, Timestamp::as_microsecond);
        let (mut outcomes, mut kept) = (vec![Polled::Unchanged; feeds.len()], Vec::new());
        for feed in order {
            outcomes[feed] = match read(&mut fetcher, &feeds[feed].1) {
                Ok(items) => {
                    let mentions = |item: &Item| {
                        &companies.in_text(&item.title) | &companies.in_text(item.body.as_deref().unwrap_or_default())
                    };
                    let items: Vec<_> = items.into_iter().map(|item| (mentions(&item), item)).collect();
                    let polled = Polled::Read {
                        items: items.len(),
                        relevant: items.iter().filter(|(symbols, _)| !symbols.is_empty()).count(),
                    };
                    kept.extend(
                        items.into_iter().filter(|(symbols, item)| {
                            item.published >= oldest && (self.keep_all || !symbols.is_empty())
                        }),
                    );
                    polled
                }
                Err(Halt::Unchanged) => Polled::Unchanged,
                Err(Halt::Waiting(until)) => Polled::Waiting(until.as_microsecond()),
                Err(Halt::Forbidden) => Polled::Forbidden,
                Err(Halt::Failed(failure)) => Polled::Failed(failure.into_error("read it")),
            };
        }
        let rows = kept.iter().flat_map(|(symbols, item)| {
            symbols
                .iter()
                .copied()
                .map(Some)
                .chain(symbols.is_empty().then_some(None))
                .map(move |symbol| (symbol, item))
        });
        let new = items::table(&rows.collect::<Vec<_>>(), &folder)?;

        let writer = folder.lock()?;
        let stored = if new.num_rows() > 0 || self.max_age.is_some() { folder.read(Kind::News)? } else { None };
        let unseen = column::take_rows(&new, &items::unseen(stored.as_ref(), &new, &folder.market)?)?;
        let young = stored.as_ref().map(|stored| without_older(stored, oldest)).transpose()?;
        let pruned = stored.zip(young.as_ref()).map_or(0, |(stored, young)| stored.num_rows() - young.num_rows());
        let added = unseen.num_rows();
        if added + pruned > 0 {
            writer.save(Kind::News, &merge(Kind::News, young, vec![unseen], false, &|_| "a feed".to_owned())?.table)?;
        }
        // Last, so that a kill never leaves a feed marked as read whose items are not stored.
        let state = State { selection, memory: fetcher.memory };
        writer.replace(&folder.path.join(STATE), |file| Ok(serde_json::to_writer(file, &state)?))?;
        let feeds = feeds.into_iter().map(|(address, _)| address).zip(outcomes).collect();
        Ok(Collected { file: folder.file(Kind::News.name()), feeds, added, repeated: new.num_rows() - added, pruned })
    }

    /// Each distinct feed, as it is shown and as it is asked for.
    fn addresses(&self) -> Result<Vec<(String, Url)>> {
        FEEDS.check(self.feeds.len() as u64)?;
        if self.feeds.is_empty() {
            return Err(Error::script("no feed is given").hint("list their addresses, or a file of them with --feeds"));
        }
        if self.timeout.is_zero() || self.timeout > LONGEST_TIMEOUT {
            return Err(Error::script("the timeout must be above zero and at most an hour"));
        }
        let address = |(at, feed): (usize, &String)| {
            let url = Url::parse(feed.trim()).ok();
            url.and_then(|url| Some((public_address(url.as_str())?, url))).ok_or_else(|| {
                Error::script(format!("feed {} is not an address that starts with https:// or http://", at + 1))
            })
        };
        let (mut feeds, mut seen) =
            (self.feeds.iter().enumerate().map(address).collect::<Result<Vec<_>>>()?, foldhash::HashSet::default());
        feeds.retain(|(_, url)| seen.insert(url.clone()));
        Ok(feeds)
    }
}

fn read(fetcher: &mut Fetcher, feed: &Url) -> Result<Vec<Item>, Halt> {
    let fetched = fetcher.fetch(feed)?;
    let items = items::parse(&fetched.bytes, feed.host_str().unwrap_or_default())?;
    fetcher.memory.versions.extend([fetched.version]);
    Ok(items)
}

/// `news` without the collected rows that were published before `oldest`.
fn without_older(news: &RecordBatch, oldest: i64) -> Result<RecordBatch> {
    let Some(hosts) = news.column_by_name(COLLECTED_FROM) else { return Ok(news.clone()) };
    let rows = (0..).zip(column::instants(news, "published")?);
    let rows = rows.filter(|&(row, published)| hosts.is_null(row as usize) || published >= oldest);
    column::take_rows(news, &rows.map(|(row, _)| row).collect::<Vec<_>>())
}

impl Collected {
    /// Whether no feed failed or was forbidden.
    pub fn is_complete(&self) -> bool {
        !self.feeds.iter().any(|(_, polled)| matches!(polled, Polled::Failed(_) | Polled::Forbidden))
    }
}

impl fmt::Display for Collected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(address, polled): &(String, Polled)| match polled {
            Polled::Read { items, relevant } => {
                format!("{address}: {}, {} about the dataset's companies", counted(*items, "item"), grouped(relevant))
            }
            Polled::Unchanged => format!("{address}: unchanged"),
            Polled::Waiting(until) => {
                format!(
                    "{address}: its server asks for a pause until {}",
                    column::show_instant(until - until % 1_000_000)
                )
            }
            Polled::Forbidden => format!("{address}: not read, since robots.txt forbids it"),
            Polled::Failed(error) => format!("{address}: failed: {error}"),
        };
        let [added, repeated, pruned] = [self.added, self.repeated, self.pruned].map(grouped);
        let total = format!("{}: {added} added, {repeated} already there, {pruned} pruned", self.file.display());
        write_lines(f, &self.feeds.iter().map(line).chain([total]).collect::<Vec<_>>())
    }
}
