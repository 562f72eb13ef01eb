//! A market's tables: a folder of Parquet files, tables in memory, or a simulation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, de};

use super::{Bars, Headlines, Known, Market, Membership, Simulation, Stamp, moments, raw};
use crate::error::{Error, Result};
use crate::store::Key;
use crate::table::{Plan, Source, lock};

/// The tables that scripts can ask for.
pub const TABLES: [&str; 5] = ["prices", "news", "earnings", "fundamentals", "symbols"];
const MEMBERS: &str = "members";
const FORMAT: u32 = 1;

/// The contents of `dataset.toml`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    version: Option<u32>,
    market: Market,
    #[serde(default, deserialize_with = "duration")]
    news_delay: SignedDuration,
    time_zone: Option<String>,
}

/// Such as `90m`, `5h` or `1d`.
fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SignedDuration, D::Error> {
    let span = String::deserialize(deserializer)?.parse::<jiff::Span>();
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    duration.map_err(|_| de::Error::custom("expected a delay such as \"90m\", \"5h\" or \"1d\""))
}

/// Prices and, optionally, news, earnings, fundamentals, symbols and members.
#[derive(Clone)]
pub struct Dataset {
    description: Description,
    folder: Option<PathBuf>,
    simulated: bool,
    sources: Arc<Mutex<BTreeMap<String, Source>>>,
}

impl Dataset {
    /// The dataset in `folder`. Its tables are read when first asked for.
    /// Fails if `dataset.toml` is missing or wrong.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join("dataset.toml");
        let text = std::fs::read_to_string(&path).map_err(|cause| {
            Error::unreadable(&path, cause)
                .hint("a dataset is a folder with prices.parquet and a dataset.toml such as: market = \"XNYS\"")
        })?;
        let description = toml::from_str::<Description>(&text).map_err(|cause| {
            let line = cause
                .span()
                .map_or(1, |span| 1 + text.as_bytes()[..span.start].iter().filter(|&&b| b == b'\n').count());
            Error::input(format!("line {line}: {}", cause.message()))
        });
        let description = description.and_then(Description::checked).map_err(|error| error.within(path.display()))?;
        Ok(Self { description, folder: Some(folder.as_ref().to_owned()), simulated: false, sources: Arc::default() })
    }

    /// A dataset of tables in memory, named and laid out as the files are. Fails on an unknown name.
    pub fn from_tables<'a>(market: Market, tables: impl IntoIterator<Item = (&'a str, RecordBatch)>) -> Result<Self> {
        let known = || TABLES.into_iter().chain([MEMBERS]);
        let source = |(name, table): (&str, RecordBatch)| match known().any(|known| known == name) {
            true => Source::table(name, &table),
            false => Err(Error::unknown("table", name, known())),
        };
        Ok(Self::of_sources(market, tables.into_iter().map(source).collect::<Result<_>>()?, false))
    }

    /// A simulated market. Fails if the options are out of range.
    pub fn simulated(simulation: &Simulation) -> Result<Self> {
        Ok(Self::of_sources(simulation.market()?, simulation.sources()?, true))
    }

    fn of_sources(market: Market, sources: Vec<Source>, simulated: bool) -> Self {
        let description = Description { version: None, market, news_delay: SignedDuration::ZERO, time_zone: None };
        let sources = sources.into_iter().map(|source| (source.name.clone(), source)).collect();
        Self { description, folder: None, simulated, sources: Arc::new(Mutex::new(sources)) }
    }

    /// Where its stocks trade.
    pub fn market(&self) -> &Market {
        &self.description.market
    }

    /// The zone of times that name none.
    pub(crate) fn time_zone(&self) -> Option<&str> {
        self.description.time_zone.as_deref()
    }

    /// Whether it is made up.
    pub fn is_simulated(&self) -> bool {
        self.simulated
    }

    /// Whether it has the table `name`.
    pub fn has(&self, name: &str) -> bool {
        lock(&self.sources).contains_key(name) || self.path(name).is_some_and(|path| path.exists())
    }

    /// One of [`TABLES`], cleaned and with its times of becoming known.
    /// Fails if the dataset lacks it, or its file is unreadable or lacks a column.
    pub fn table(&self, name: &str) -> Result<Plan> {
        if !TABLES.contains(&name) {
            return Err(Error::unknown("table", name, TABLES));
        }
        let (file, market) = (self.read(name)?, self.market().clone());
        let stamped = |required: &[&str], known| {
            let name = format!("{name}.parquet");
            raw::require_columns(file.schema(), &name, required)?;
            Plan::of(Stamp { is_external: false, ..self.stamp_for(name, known, None) }, &[&file])
        };
        match name {
            "prices" if self.has(MEMBERS) => {
                Plan::of(Membership {}, &[&Plan::of(Bars { market }, &[&file])?, &self.read(MEMBERS)?])
            }
            "prices" => Plan::of(Bars { market }, &[&file]),
            "news" => Plan::of(self.headlines(), &[&file]),
            "earnings" => stamped(&["symbol", "date"], Known::ByTiming),
            "fundamentals" => stamped(&["symbol", "period_end", "filed"], Known::EndOfDay),
            _ => stamped(&["symbol", "name"], Known::EndOfDay),
        }
    }

    /// The table `news`, which may lack the rows not known within `span`, and has at least empty `optional` columns.
    pub(crate) fn news_within(&self, span: std::ops::RangeInclusive<i64>, optional: Vec<String>) -> Result<Plan> {
        Plan::of(super::headlines::HeadlinesWithin { all: self.headlines(), span, optional }, &[&self.read("news")?])
    }

    fn headlines(&self) -> Headlines {
        let Description { market, news_delay: delay, time_zone, .. } = self.description.clone();
        Headlines { market, delay, time_zone }
    }

    /// Any other Parquet file, with its dates taken as days of this market. `role` stands for it in plans and messages,
    /// and `dated_by` names the column that dates it. Fails if it cannot be read.
    pub fn extra_table(&self, role: &str, path: &Path, known: Known, dated_by: Option<String>) -> Result<Plan> {
        Plan::of(self.stamp_for(role.to_owned(), known, dated_by), &[&Plan::read(Source::parquet(role, path)?)])
    }

    /// The hash of what `dataset.toml` says, however it is written.
    pub(crate) fn conventions(&self) -> Key {
        let Description { market, news_delay, time_zone, .. } = &self.description;
        Key::of_json(&(market, news_delay, time_zone))
    }

    /// The folder that it was opened from.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The hash of the table `name` as it is stored. Fails if there is none, or it cannot be read.
    pub(crate) fn contents(&self, name: &str) -> Result<Key> {
        Ok(self.read(name)?.sources()[name].contents)
    }

    /// What takes the dates of the table `name` as days of this market.
    pub(crate) fn stamp_for(&self, name: String, known: Known, dated_by: Option<String>) -> Stamp {
        let Description { market, time_zone, news_delay: delay, .. } = self.description.clone();
        Stamp { name, market, time_zone, known, dated_by, delay, is_external: true }
    }

    fn read(&self, name: &str) -> Result<Plan> {
        let mut sources = lock(&self.sources);
        let source = match (sources.get(name), self.path(name)) {
            (Some(source), _) => source.clone(),
            (None, Some(path)) => Source::parquet(name, &path)?,
            (None, None) => return Err(Error::input(format!("the dataset has no {name}"))),
        };
        sources.insert(name.to_owned(), source.clone());
        Ok(Plan::read(source))
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(format!("{name}.parquet")))
    }
}

impl Description {
    fn checked(self) -> Result<Self> {
        if self.version.is_some_and(|version| version != FORMAT) {
            return Err(Error::input(format!("this release reads datasets of version {FORMAT}")).hint("upgrade ablate"));
        }
        if self.news_delay.is_negative() || self.news_delay > SignedDuration::from_hours(24 * 366) {
            return Err(
                Error::input("news_delay must be between 0 and a year").hint("a negative delay would look ahead")
            );
        }
        self.time_zone.as_deref().map(moments::time_zone).transpose()?;
        Ok(self)
    }
}
