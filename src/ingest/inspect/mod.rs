//! What a dataset covers, and what is wrong with it.

mod prices;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use arrow::array::{Array, RecordBatch};
use foldhash::{HashMap, HashSet};

use super::folder::{Folder, distinct_symbols};
use super::kind::Kind;
use super::{counted, grouped, listed, write_lines};
use crate::error::{Error, Result};
use crate::market::{Market, TITLE, raw};
use crate::table::column::{self, ALWAYS, Day};
use crate::table::{DATE, SYMBOL};

const EXAMPLES: usize = 4;
/// A longer silence, in days, is a hole in the data and not a holiday.
const LONGEST_BREAK: i32 = 14;

/// A dataset's coverage and faults. `Display` gives them as the command prints them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The market's code.
    pub market: String,
    /// Each table that the dataset has or needs.
    pub tables: Vec<Inspected>,
}

/// One table's coverage and faults.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspected {
    /// Which table.
    pub kind: Kind,
    /// Its rows, symbols and dates, in words.
    pub coverage: Vec<String>,
    /// Each kind of fault that it has.
    pub findings: Vec<Finding>,
    /// Why a script could not load it.
    pub error: Option<Error>,
}

/// One kind of fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What is counted, such as "bars with no volume".
    pub what: &'static str,
    /// How many there are.
    pub count: usize,
    /// The first few.
    pub examples: Vec<String>,
}

impl Inspected {
    fn find<T>(&mut self, what: &'static str, cases: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) {
        let mut cases = cases.into_iter();
        let examples: Vec<String> = cases.by_ref().take(EXAMPLES).map(show).collect();
        if !examples.is_empty() {
            self.findings.push(Finding { what, count: examples.len() + cases.count(), examples });
        }
    }

    /// Finds the stretches between `days`, which are in order, that are too long for a holiday. The longest come first.
    fn find_breaks(&mut self, what: &'static str, days: &[i32]) {
        let mut breaks: Vec<_> = days.windows(2).filter(|pair| pair[1] - pair[0] > LONGEST_BREAK).collect();
        breaks.sort_by_key(|pair| pair[0] - pair[1]);
        self.find(what, breaks, |pair| format!("{} to {}", Day(pair[0] + 1), Day(pair[1] - 1)));
    }
}

/// What the other tables are checked against.
#[derive(Default)]
struct Priced {
    symbols: BTreeSet<String>,
    trading_days: Vec<i32>,
}

impl Inspection {
    /// Reads every table of the dataset in `folder`. Fails if it is no dataset; a table's own error is part of the result.
    pub fn of(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = Folder::open(folder.as_ref())?;
        let (mut priced, mut tables) = (Priced::default(), Vec::new());
        for kind in Kind::ALL.into_iter().filter(|kind| *kind == Kind::Prices || folder.file(kind.name()).exists()) {
            let mut inspected = Inspected { kind, coverage: Vec::new(), findings: Vec::new(), error: None };
            let outcome = folder.read(kind).and_then(|table| {
                let table =
                    table.ok_or_else(|| Error::input("there are no prices").hint("ablate import prices adds them"))?;
                inspect(&table, &folder.market, &mut priced, &mut inspected)
            });
            tables.push(Inspected { error: outcome.err(), ..inspected });
        }
        Ok(Self { market: folder.market.name().to_owned(), tables })
    }

    /// Whether scripts can load every table.
    pub fn is_usable(&self) -> bool {
        self.tables.iter().all(|table| table.error.is_none())
    }
}

fn inspect(table: &RecordBatch, market: &Market, priced: &mut Priced, found: &mut Inspected) -> Result<()> {
    let symbols = distinct_symbols(Some(table))?;
    let days: Vec<Option<i32>> = match found.kind {
        Kind::News => {
            let published = column::instants(table, "published")?.into_iter();
            published.map(|time| (time != ALWAYS).then(|| market.local_date(time))).collect()
        }
        Kind::Fundamentals => column::dates(table, "filed")?.iter().collect(),
        Kind::Symbols => Vec::new(),
        Kind::Prices | Kind::Earnings => column::dates(table, DATE)?.iter().collect(),
    };
    let span = days.iter().flatten().min().zip(days.iter().flatten().max());
    let span = span.map_or_else(String::new, |(&first, &last)| format!(", {} to {}", Day(first), Day(last)));
    found.coverage.push(format!("{}, {}{span}", counted(table.num_rows(), "row"), counted(symbols.len(), "symbol")));
    let empty =
        table.schema_ref().fields().iter().zip(table.columns()).filter(|(_, array)| array.null_count() == array.len());
    found.find("columns with no value", empty, |(field, _)| field.name().clone());
    match found.kind {
        Kind::Prices => {
            priced.symbols = symbols;
            return prices::inspect(table, market, &mut priced.trading_days, found);
        }
        Kind::News => news(table, &days, priced, found)?,
        Kind::Earnings => earnings(table, &days, priced, found)?,
        Kind::Fundamentals => filings(table, &days, found)?,
        Kind::Symbols => {
            let (symbols, mut seen) = (column::texts(table, SYMBOL)?, HashSet::default());
            let nameless = symbols.iter().zip(column::texts(table, "name")?).filter(|(_, name)| name.is_none());
            found.find("symbols with no name", nameless.filter_map(|(symbol, _)| symbol), str::to_owned);
            found.find(
                "repeated symbols",
                symbols.iter().flatten().filter(|symbol| !seen.insert(*symbol)),
                str::to_owned,
            );
        }
    }
    if !symbols.is_empty() && !priced.symbols.is_empty() {
        joins(&symbols, &priced.symbols, found);
    }
    Ok(())
}

/// A symbol without what vendors disagree about: case, leading zeros, punctuation and the exchange.
fn core(symbol: &str) -> String {
    let symbol = symbol.rsplit(':').next().unwrap_or(symbol);
    let code = symbol.split(|c: char| !c.is_ascii_digit()).find(|digits| digits.len() >= 3);
    let stem =
        symbol.rsplit_once(['.', ' ']).filter(|(_, exchange)| exchange.len() > 1).map_or(symbol, |(stem, _)| stem);
    code.unwrap_or(stem).trim_start_matches('0').replace(|c: char| !c.is_alphanumeric(), "").to_uppercase()
}

fn joins(symbols: &BTreeSet<String>, priced: &BTreeSet<String>, found: &mut Inspected) {
    let cores: HashMap<String, &String> = priced.iter().map(|symbol| (core(symbol), symbol)).collect();
    let (misspelt, unpriced): (Vec<_>, Vec<_>) =
        symbols.difference(priced).partition(|symbol| cores.contains_key(&core(symbol)));
    found.find("symbols that the prices spell differently", misspelt, |symbol| {
        format!("{symbol} (there {})", cores[&core(symbol)])
    });
    found.find("symbols with no prices", unpriced, String::clone);
    found.find("symbols of the prices with no row here", priced.difference(symbols), String::clone);
}

fn news(table: &RecordBatch, days: &[Option<i32>], priced: &Priced, found: &mut Inspected) -> Result<()> {
    let (symbols, titles) = (raw::trimmed(table, SYMBOL)?, column::texts(table, TITLE)?);
    let (usable, unusable): (Vec<usize>, Vec<usize>) =
        (0..days.len()).partition(|&row| days[row].is_some() && titles.is_valid(row));
    let day = |row: usize| days[row].unwrap_or_default();
    let mut by_day: BTreeMap<i32, usize> = BTreeMap::new();
    usable.iter().for_each(|&row| *by_day.entry(day(row)).or_default() += 1);
    let mut by_year: BTreeMap<i16, usize> = BTreeMap::new();
    by_day.iter().for_each(|(&day, count)| *by_year.entry(Day(day).civil().year()).or_default() += count);
    let distinct = titles.iter().flatten().collect::<HashSet<_>>().len();
    found.coverage.push(format!(
        "{}, {} with no symbol",
        counted(distinct, "distinct title"),
        counted(symbols.null_count(), "row")
    ));
    found.coverage.push(format!(
        "by year: {}",
        listed(by_year.iter().map(|(year, count)| format!("{year}: {}", grouped(count))), 40)
    ));

    found.find("rows with no title or time", unusable, |row| format!("row {}", row + 1));
    let (published, mut seen) = (column::instants(table, "published")?, HashSet::default());
    let copies = usable.iter().filter(|&&row| !seen.insert((symbols.value(row), published[row], titles.value(row))));
    found.coverage.push(format!("{} with the symbol, time and title of another", counted(copies.count(), "row")));
    let mut seen = HashSet::default();
    let repeats = usable.into_iter().filter(|&row| !seen.insert((symbols.value(row), day(row), titles.value(row))));
    found.find("repeats of a symbol, day and title", repeats, |row| format!("row {}", row + 1));
    // The ends of the prices count as days, so that news which starts late or stops early shows.
    let (first, last) = (by_day.keys().next().copied(), by_day.keys().next_back().copied());
    let before = priced.trading_days.first().map(|day| day - 1).filter(|&day| Some(day) < first);
    let after = priced.trading_days.last().map(|day| day + 1).filter(|&day| Some(day) > last);
    let covered = before.into_iter().chain(by_day.into_keys()).chain(after);
    found.find_breaks("gaps of two weeks or more with no news", &covered.collect::<Vec<_>>());
    Ok(())
}

/// Finds the rows with no symbol or day and those that repeat a key, and returns how to name a row.
fn keyed<'a>(
    table: &'a RecordBatch,
    days: &'a [Option<i32>],
    also: impl Fn(usize) -> i32,
    found: &mut Inspected,
) -> Result<impl Fn(usize) -> String + 'a> {
    let (symbols, mut seen) = (column::texts(table, SYMBOL)?, HashSet::default());
    let name = move |row: usize| format!("{} {}", symbols.value(row), Day(days[row].unwrap_or_default()));
    let (whole, partial): (Vec<usize>, Vec<usize>) =
        (0..days.len()).partition(|&row| symbols.is_valid(row) && days[row].is_some());
    found.find("rows with no symbol or date", partial, |row| format!("row {}", row + 1));
    found.find(
        "repeated rows",
        whole.into_iter().filter(|&row| !seen.insert((symbols.value(row), days[row], also(row)))),
        name,
    );
    Ok(name)
}

fn earnings(table: &RecordBatch, days: &[Option<i32>], priced: &Priced, found: &mut Inspected) -> Result<()> {
    let name = keyed(table, days, |_| 0, found)?;
    let (symbols, timings, trading) =
        (column::texts(table, SYMBOL)?, raw::trimmed(table, "timing")?, &priced.trading_days);
    let is_covered = |&row: &usize| {
        let is_within = days[row].is_some_and(|day| trading.first() <= Some(&day) && Some(&day) <= trading.last());
        is_within && priced.symbols.contains(symbols.value(row))
    };
    let is_open = |&row: &usize| days[row].is_some_and(|day| trading.binary_search(&day).is_ok());
    let (open, closed): (Vec<usize>, Vec<usize>) = (0..days.len()).filter(is_covered).partition(is_open);
    let stocks = open.iter().map(|&row| symbols.value(row)).collect::<HashSet<_>>().len();
    found.coverage.push(format!(
        "{} on trading days, of {} with prices",
        counted(open.len(), "event"),
        counted(stocks, "symbol")
    ));
    found.find("events on trading days with no timing", open.into_iter().filter(|&row| timings.is_null(row)), &name);
    found.find("events on closed days", closed, name);
    Ok(())
}

fn filings(table: &RecordBatch, filed: &[Option<i32>], found: &mut Inspected) -> Result<()> {
    let periods = column::dates(table, "period_end")?;
    let name = keyed(table, filed, |row| periods.value(row), found)?;
    let early = (0..filed.len())
        .filter(|&row| periods.is_valid(row) && filed[row].is_some_and(|day| day <= periods.value(row)));
    found.find("filings dated no later than the end of their period, which look ahead", early, name);
    Ok(())
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("market: {}", self.market)];
        for Inspected { kind, coverage, findings, error } in &self.tables {
            lines.extend([
                String::new(),
                format!("{}: {}", kind.name(), coverage.first().map_or("unusable", String::as_str)),
            ]);
            lines.extend(coverage.iter().skip(1).map(|line| format!("  {line}")));
            for Finding { what, count, examples } in findings {
                let more = if *count > examples.len() { ", ..." } else { "" };
                lines.push(format!("  {:>9}  {what}: {}{more}", grouped(count), examples.join(", ")));
            }
            lines.extend(error.iter().map(|error| format!("  error: {error}")));
        }
        write_lines(f, &lines)
    }
}
