//! Reads vendors' files into a dataset: from bytes to sheets, to named columns, to typed rows, to the stored table.

mod dates;
mod delimited;
mod figures;
mod files;
mod fiscal;
mod header;
mod json;
mod numbers;
mod report;
mod rows;
mod scan;
mod sheet;
mod symbols;
mod table;
mod times;
mod workbook;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
pub use numbers::DecimalMark;
pub use report::{Imported, Reading, Skipped};
pub use times::DateOrder;

use self::header::Names;
use self::sheet::{Column, Sheet};
use self::table::Table;
use super::folder::{DESCRIPTION, Folder, distinct_symbols};
use super::kind::{Holds, Kind};
use super::limits::ROWS;
use super::listed;
use super::merge::merge;
use crate::error::{Error, Result};
use crate::market::Market;
use crate::market::moments::time_zone;
use crate::table::parts::{partitions, repeated};
use crate::table::{SYMBOL, column, series};

/// Files to import, and the answers to whatever they leave open. Messages name each answer by its flag of the command.
#[derive(Clone, Debug)]
pub struct Import {
    /// The table that they go into.
    pub kind: Kind,
    /// Files, and folders of them.
    pub paths: Vec<PathBuf>,
    /// The market of a new dataset. If the dataset exists, this must be its market.
    pub market: Option<Market>,
    /// The symbol of every row.
    pub symbol: Option<String>,
    /// Columns of the table, each with its name in the files.
    pub columns: Vec<(String, String)>,
    /// The names of the columns, for files that have no header.
    pub header: Option<Vec<String>>,
    /// The order of day, month and year.
    pub date_order: Option<DateOrder>,
    /// The decimal mark.
    pub decimal: Option<DecimalMark>,
    /// The zone of times that name none, in place of the dataset's `time_zone`.
    pub time_zone: Option<String>,
    /// The only sheet to read of each workbook.
    pub sheet: Option<String>,
    /// Take values as they are: of rows that disagree the last wins, and no price is rescaled or refused.
    pub replace: bool,
}

impl Import {
    /// An import that leaves everything to the files.
    pub fn new<P: Into<PathBuf>>(kind: Kind, paths: impl IntoIterator<Item = P>) -> Self {
        Self {
            kind,
            paths: paths.into_iter().map(Into::into).collect(),
            market: None,
            symbol: None,
            columns: Vec::new(),
            header: None,
            date_order: None,
            decimal: None,
            time_zone: None,
            sheet: None,
            replace: false,
        }
    }

    /// Merges the files into the dataset in `folder`, which is made if need be. Waits for any other writer.
    /// Fails, and changes nothing, if any file is unreadable, ambiguous, contradictory or over a limit.
    pub fn run(&self, folder: impl AsRef<Path>) -> Result<Imported> {
        if self.symbol.as_ref().is_some_and(|symbol| symbol.trim().is_empty()) {
            return Err(Error::script("--symbol is empty"));
        }
        let folder = Folder::open_or_plan(folder.as_ref(), self.market.as_ref())?;
        let (paths, ignored) = files::find(&self.paths, self.kind)?;
        let mut batch = Batch {
            import: self,
            names: Names::new(self)?,
            zone: self.time_zone.as_deref().map(time_zone).transpose()?,
            folder: &folder,
            priced: OnceCell::new(),
            tables: Vec::new(),
            places: Vec::new(),
            report: Imported { file: folder.file(self.kind.name()), ..Imported::default() },
        };
        if !ignored.is_empty() {
            batch
                .report
                .notes
                .push(format!("passed over {}", listed(ignored.iter().map(|path| path.to_string_lossy()), 5)));
        }
        paths.iter().try_for_each(|path| batch.read(path))?;
        batch.store()
    }
}

/// Where the rows of one table are from.
struct Places {
    /// How many rows were read before.
    offset: usize,
    unit: &'static str,
    lines: Vec<u32>,
}

/// An import under way.
struct Batch<'a> {
    import: &'a Import,
    names: Names,
    zone: Option<jiff::tz::TimeZone>,
    folder: &'a Folder,
    /// The symbols that have stored prices, by their spelling in capitals.
    priced: OnceCell<BTreeMap<String, String>>,
    tables: Vec<RecordBatch>,
    places: Vec<Places>,
    report: Imported,
}

impl Batch<'_> {
    fn read(&mut self, path: &Path) -> Result<()> {
        let mut sheets = files::read(path, &self.names)?;
        if let Some(wanted) = self.import.sheet.as_ref().filter(|_| sheets.iter().any(|sheet| sheet.tab.is_some())) {
            let tabs: Vec<String> = sheets.iter().filter_map(|sheet| sheet.tab.clone()).collect();
            sheets.retain(|sheet| sheet.tab.as_ref() == Some(wanted));
            if sheets.is_empty() {
                return Err(Error::unknown("sheet", wanted, tabs).within(path.display()));
            }
        }
        let (mut found, mut refused) = (Vec::new(), Vec::new());
        for sheet in sheets {
            let source =
                format!("{}{}", path.display(), sheet.tab.as_ref().map_or_else(String::new, |tab| format!(" [{tab}]")));
            let size = sheet.lines.len();
            match self.tables_of(sheet, path) {
                Ok(tables) => found.push((source, tables)),
                Err(error) => refused.push((size, error.within(source))),
            }
        }
        if found.is_empty() {
            let largest = refused.into_iter().max_by_key(|(size, _)| *size);
            return Err(largest.map_or_else(|| Error::unreadable(path, "it has no visible sheet"), |(_, error)| error));
        }
        let with_cells = refused.iter().filter(|(size, _)| *size > 0);
        self.report.notes.extend(with_cells.map(|(_, error)| format!("passed over {}", error.message())));
        let has_siblings = found.len() > 1;
        for (source, tables) in found {
            for (sheet, assigned) in tables {
                self.add(path, &source, &sheet, &assigned, has_siblings).map_err(|error| error.within(&source))?;
            }
        }
        Ok(())
    }

    /// The tables in a sheet, each with the column of each role.
    fn tables_of(&self, sheet: Sheet, path: &Path) -> Result<Vec<(Sheet, Vec<Option<usize>>)>> {
        // Only the folders that the user's paths lead into, and the file's own, are partitions.
        let root =
            self.import.paths.iter().find(|root| path.starts_with(root)).and_then(|root| root.parent()?.parent());
        let partitions = partitions(root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path));
        let assigned = |mut table: Sheet| {
            for (name, value) in &partitions {
                if table.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name)) {
                    table.columns.insert(0, Column::new(name.clone(), repeated(value.as_deref(), table.lines.len())));
                }
            }
            self.names.assign(&table).map(|assigned| (table, assigned))
        };
        self.names.tables(sheet, self.import.header.as_deref())?.into_iter().map(assigned).collect()
    }

    fn add(
        &mut self,
        path: &Path,
        source: &str,
        sheet: &Sheet,
        assigned: &[Option<usize>],
        has_siblings: bool,
    ) -> Result<()> {
        let roles = self.import.kind.roles().iter().zip(assigned);
        let has_column = roles.into_iter().any(|(role, column)| role.holds == Holds::Symbol && column.is_some());
        let (symbol, origin) = match (&self.import.symbol, &sheet.symbol) {
            (Some(symbol), _) => (Some(symbol.trim().to_owned()), "from --symbol"),
            _ if has_column => (None, "from its column"),
            (_, Some(symbol)) => (Some(symbols::tidy(symbol).into_owned()), "from the header"),
            _ => self.symbol_in_names(path, sheet.tab.as_deref(), has_siblings)?,
        };
        let facts = vec![("format", sheet.format.clone()), ("symbol", origin.to_owned())];
        let (import, folder, zone) = (self.import, self.folder, self.zone.as_ref());
        let mut table = Table { import, folder, zone, sheet, assigned, symbol: symbol.as_deref(), facts };
        let (typed, rows) = table.read()?;
        for (reason, (count, first)) in rows.skipped {
            self.report.skip(&reason, count, || format!("{source}, {}", sheet.place(first)));
        }
        let offset = self.places.last().map_or(0, |last| last.offset + last.lines.len());
        ROWS.check((offset + rows.kept.len()) as u64)?;
        self.places.push(Places { offset, unit: sheet.unit, lines: series::pick(&sheet.lines, &rows.kept) });
        let facts = table.facts;
        self.report.readings.push(Reading { source: source.to_owned(), symbol, rows: typed.num_rows(), facts });
        self.tables.push(typed);
        Ok(())
    }

    /// The symbol in the name of the file or the sheet, and which of them it is from.
    fn symbol_in_names(
        &self,
        path: &Path,
        tab: Option<&str>,
        has_siblings: bool,
    ) -> Result<(Option<String>, &'static str)> {
        let of_file = symbols::in_name(&symbols::stem(path)).map(|name| (name, "from the file's name"));
        let of_tab = tab
            .and_then(symbols::in_name)
            .filter(|name| !symbols::is_date(name))
            .map(|name| (name, "from the sheet's name"));
        let is_plain = |found: &Option<(String, _)>| found.as_ref().is_some_and(|(name, _)| symbols::is_ticker(name));
        let found = if has_siblings || is_plain(&of_tab) && !is_plain(&of_file) {
            of_tab.or(of_file)
        } else {
            of_file.or(of_tab)
        };
        let is_news = self.import.kind == Kind::News;
        let is_whole =
            |name: &str| (symbols::stem(path) == name || tab == Some(name)) && symbols::is_only_a_ticker(name);
        match found {
            Some((name, origin)) if symbols::is_ticker(&name) && (!is_news || is_whole(&name)) => {
                return Ok((Some(name), origin));
            }
            Some((name, origin)) => {
                // A file of news is more often named after its source than after a stock.
                let capitals = name.to_uppercase();
                let symbol = self.priced()?.get(&capitals).cloned().or((!is_news).then_some(capitals));
                if symbol.is_some() {
                    return Ok((symbol, origin));
                }
            }
            None => {}
        }
        if is_news {
            return Ok((None, "none, so the news is about the whole market (--symbol gives one)"));
        }
        Err(Error::input("no column, header or file name gives the symbol")
            .hint("give it with --symbol, or --column symbol=NAME"))
    }

    fn priced(&self) -> Result<&BTreeMap<String, String>> {
        if let Some(priced) = self.priced.get() {
            return Ok(priced);
        }
        let symbols = distinct_symbols(self.folder.read(Kind::Prices)?.as_ref())?;
        Ok(self.priced.get_or_init(|| symbols.into_iter().map(|symbol| (symbol.to_uppercase(), symbol)).collect()))
    }

    /// Spells symbols as the dataset does: with the leading zeros that a spreadsheet took, and `aapl` as a known `AAPL`.
    fn respell(&mut self, stored: Option<&RecordBatch>) -> Result<()> {
        let mut new = BTreeSet::new();
        self.tables.iter().try_for_each(|table| distinct_symbols(Some(table)).map(|symbols| new.extend(symbols)))?;
        let padded = |symbol: &str| symbols::with_zeros(symbol, &self.folder.market);
        // Mixed case has a meaning, as in the preferred share BCpC.
        let is_lower = |symbol: &str| symbol.contains(char::is_lowercase) && !symbol.contains(char::is_uppercase);
        if !new.iter().any(|symbol| is_lower(symbol) || padded(symbol).is_some()) {
            return Ok(());
        }
        let mut known = distinct_symbols(stored)?;
        known.extend(self.priced()?.values().cloned());
        let respelt = |symbol: &String| {
            let capitals = Some(symbol.to_uppercase())
                .filter(|twin| is_lower(symbol) && (known.contains(twin) || new.contains(twin)));
            Some((symbol.clone(), padded(symbol).or(capitals)?))
        };
        let changes: BTreeMap<String, String> = new.difference(&known).filter_map(respelt).collect();
        if changes.is_empty() {
            return Ok(());
        }
        for table in &mut self.tables {
            let changed = |symbol| changes.get(symbol).map_or(symbol, String::as_str);
            let symbols: StringArray = column::texts(table, SYMBOL)?.iter().map(|symbol| symbol.map(changed)).collect();
            *table =
                RecordBatch::try_new(table.schema(), column::with_arrays(table, [(SYMBOL, Arc::new(symbols) as _)]))?;
        }
        let changes = changes.iter().map(|(written, stored)| format!("{written} as {stored}"));
        self.report.notes.push(format!("stored the symbol {}", listed(changes, 5)));
        Ok(())
    }

    fn store(mut self) -> Result<Imported> {
        let (kind, folder) = (self.import.kind, self.folder);
        if self.tables.iter().all(|table| table.num_rows() == 0) {
            let sources = listed(self.report.readings.iter().map(|reading| &reading.source), 3);
            let reasons =
                self.report.skipped.iter().map(|skipped| format!("{} skipped: {}", skipped.rows, skipped.reason));
            return Err(Error::input(format!("there are no rows to import in {sources}")).hint(listed(reasons, 5)));
        }
        let writer = folder.lock()?;
        let stored = folder.read(kind)?;
        let stored_width = stored.as_ref().map(RecordBatch::num_columns);
        self.respell(stored.as_ref())?;
        if kind == Kind::Fundamentals {
            self.tables = vec![fiscal::set_years_apart(&self.tables, &mut self.report.notes)?];
        }
        let Self { import, tables, places, mut report, .. } = self;
        let readings = std::mem::take(&mut report.readings);
        let place = |row: usize| {
            let at = places.partition_point(|places| places.offset <= row) - 1;
            format!("{}, {} {}", readings[at].source, places[at].unit, places[at].lines[row - places[at].offset])
        };
        let merged = merge(kind, stored, tables, import.replace, &place)?;
        let is_same = merged.added + merged.replaced == 0 && stored_width == Some(merged.table.num_columns());
        if !is_same || !folder.path.join(DESCRIPTION).exists() {
            writer.save(kind, &merged.table)?;
        }
        if let Some(&first) = merged.repeats.first() {
            report.skip("a repeat of another row", merged.repeats.len(), || place(first));
        }
        report.notes.extend(merged.notes);
        let (added, replaced, unchanged) = (merged.added, merged.replaced, merged.unchanged);
        Ok(Imported { readings, added, replaced, unchanged, total: merged.table.num_rows(), ..report })
    }
}
