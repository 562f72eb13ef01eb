//! A dataset's folder, as those who change it see it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, RecordBatch};

use super::kind::{Holds, Kind};
use crate::error::{Error, Result};
use crate::market::moments::{Moment, Moments, time_zone};
use crate::market::{Dataset, Market, raw};
use crate::table::SYMBOL;
use crate::table::column::{self, ALWAYS};
use crate::table::files::write_parquet;
use crate::table::parts::ParquetTable;

pub(super) const DESCRIPTION: &str = "dataset.toml";

pub(super) struct Folder {
    pub path: PathBuf,
    pub market: Market,
    /// The zone of times that name none.
    pub zone: Option<jiff::tz::TimeZone>,
}

/// The right to change a folder, which one process has at a time and which ends with it.
pub(super) struct Writer<'a> {
    folder: &'a Folder,
    _lock: File,
}

impl Folder {
    /// Fails unless `path` is a dataset.
    pub fn open(path: &Path) -> Result<Self> {
        let dataset = Dataset::open(path)?;
        let zone = dataset.time_zone().map(time_zone).transpose()?;
        Ok(Self { path: path.to_owned(), market: dataset.market().clone(), zone })
    }

    /// The dataset at `path`, or one of `market` that the first write will make.
    pub fn open_or_plan(path: &Path, market: Option<&Market>) -> Result<Self> {
        if !path.join(DESCRIPTION).exists() {
            let market = market.cloned().ok_or_else(|| {
                Error::input(format!("{} is not a dataset yet, so its market is unknown", path.display()))
                    .hint("give the exchange's code with --market, such as XNYS, XSHG, XHKG, XIDX or XETR")
            })?;
            return Ok(Self { path: path.to_owned(), market, zone: None });
        }
        let folder = Self::open(path)?;
        match market {
            Some(market) if *market != folder.market => {
                let (stored, given) = (folder.market.name(), market.name());
                Err(Error::input(format!("{} is a dataset of {stored}, not of {given}", path.display()))
                    .hint("leave out --market, or import into another folder"))
            }
            _ => Ok(folder),
        }
    }

    pub fn file(&self, table: &str) -> PathBuf {
        self.path.join(format!("{table}.parquet"))
    }

    /// Every stored row of a table, if there is one, with symbols, dates, times and numbers in one type each.
    pub fn read(&self, kind: Kind) -> Result<Option<RecordBatch>> {
        let path = self.file(kind.name());
        if !path.exists() {
            return Ok(None);
        }
        let table = ParquetTable::open(&path, kind.roles()[0].name)?.rows()?;
        let needed = kind.leading().iter().copied().filter(|name| kind != Kind::News || *name != "symbol");
        raw::require_columns(table.schema_ref(), &path.display().to_string(), &needed.collect::<Vec<_>>())?;
        let typed = |name: &str, array: &ArrayRef| -> Result<ArrayRef> {
            let moments = || Moments::read(&table, name, &self.market);
            Ok(match kind.roles().iter().find(|role| role.name == name) {
                Some(role) if role.holds == Holds::Date => Arc::new(Date32Array::from(moments()?.days(&self.market))),
                Some(role) if role.holds == Holds::Instant => {
                    self.instants(moments()?.instants(&self.market, self.zone.as_ref())?)
                }
                Some(role) if role.holds == Holds::Number => column::from_numbers(raw::numbers(&table, name)?),
                Some(role) if role.holds == Holds::Symbol || role.required => Arc::new(raw::trimmed(&table, name)?),
                _ => array.clone(),
            })
        };
        let columns = table.schema_ref().fields().iter().zip(table.columns());
        let columns = columns.map(|(field, array)| Ok((field.name(), typed(field.name(), array)?)));
        let columns = columns.collect::<Result<Vec<_>>>().map_err(|error| error.within(path.display()))?;
        Ok(Some(RecordBatch::try_from_iter(columns)?))
    }

    /// A column of true times. One that falls on a midnight gets a microsecond more, or it would be read as a date.
    pub fn instants(&self, times: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
        let kept = |time: i64| match Moment::Instant(time).settled(time, &self.market) {
            Moment::Instant(_) => time,
            _ => time + 1,
        };
        column::from_instants(times.into_iter().map(|time| time.map_or(ALWAYS, kept)))
    }

    /// Waits for the lock file `name`, and holds it until the result is dropped or the process ends.
    pub fn hold(&self, name: &str) -> Result<File> {
        let path = self.path.join(name);
        let file = fs::create_dir_all(&self.path).and_then(|()| File::options().append(true).create(true).open(&path));
        file.and_then(|file| file.lock().map(|()| file)).map_err(|cause| Error::unwritable(&path, cause))
    }

    /// Waits for any other writer. Fails if the folder cannot be made or locked.
    pub fn lock(&self) -> Result<Writer<'_>> {
        let lock = self.hold(".lock")?;
        // Another process may have made the dataset in the meantime.
        Self::open_or_plan(&self.path, Some(&self.market))?;
        Ok(Writer { folder: self, _lock: lock })
    }
}

impl Writer<'_> {
    /// Replaces a table, and describes the dataset if it is new.
    pub fn save(&self, kind: Kind, table: &RecordBatch) -> Result<()> {
        let Folder { path, market, .. } = self.folder;
        let file = self.folder.file(kind.name());
        if file.is_dir() {
            return Err(Error::input(format!(
                "{} is a folder of parts, which cannot be changed safely",
                file.display()
            ))
            .hint("move it out of the dataset and import it, which makes it one file"));
        }
        if !path.join(DESCRIPTION).exists() {
            let market = toml::Value::try_from(market).map_err(|cause| Error::input(cause.to_string()))?;
            self.replace(&path.join(DESCRIPTION), |file| writeln!(file, "market = {market}"))?;
        }
        self.replace(&file, |file| write_parquet(table, file).map(drop).map_err(std::io::Error::other))
    }

    /// Readers, and whoever comes after a crash, find the old file or the new one, whole.
    pub fn replace(&self, path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>) -> Result<()> {
        // One name will do under the lock, and so a killed writer's remains are overwritten by the next.
        let partial = self.folder.path.join(".partial");
        let written = File::create(&partial).and_then(|file| {
            if let Ok(earlier) = fs::metadata(path) {
                file.set_permissions(earlier.permissions())?;
            }
            let mut file = BufWriter::with_capacity(1 << 20, file);
            write(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::rename(&partial, path)
        });
        written.map_err(|cause| {
            let _ = fs::remove_file(&partial);
            Error::unwritable(path, cause)
        })
    }
}

/// The symbols of a table that [`Folder::read`] gave.
pub(super) fn distinct_symbols(table: Option<&RecordBatch>) -> Result<BTreeSet<String>> {
    let Some(table) = table.filter(|table| column::has(table.schema_ref(), SYMBOL)) else { return Ok(BTreeSet::new()) };
    let (mut distinct, mut last) = (foldhash::HashSet::default(), None);
    for symbol in column::texts(table, SYMBOL)?.iter().flatten().filter(|symbol| last.replace(*symbol) != Some(symbol))
    {
        distinct.insert(symbol);
    }
    Ok(distinct.into_iter().map(str::to_owned).collect())
}
