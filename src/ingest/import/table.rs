//! Turns a sheet with named columns into rows of a dataset's table.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, RecordBatch, StringArray, StringBuilder, new_null_array};
use arrow::datatypes::DataType;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;

use super::dates::{Assumed, DateColumn, find_order};
use super::header::{is_unnamed, squeezed};
use super::rows::{Rows, require_daily};
use super::sheet::{Column, Sheet, is_missing};
use super::{DateOrder, DecimalMark, Import, figures, symbols};
use crate::error::{Error, Result};
use crate::ingest::folder::Folder;
use crate::ingest::kind::{COLLECTED_FROM, Holds, Kind, Role};
use crate::ingest::{counted, listed};
use crate::market::moments::{Moment, Moments};
use crate::table::column::{DAY, Day};
use crate::table::files::plain_name;
use crate::table::parts::repeated;
use crate::table::{DATE, KNOWN_AT, MEMBER, SYMBOL};

/// Columns that would change when a row counts as known, whether it is in the universe, or whether it is pruned.
const RESERVED: [&str; 6] = [KNOWN_AT, "published", "filed", DATE, MEMBER, COLLECTED_FROM];

/// A sheet whose columns have their roles.
pub(super) struct Table<'a> {
    pub import: &'a Import,
    pub folder: &'a Folder,
    /// The zone that the user gave.
    pub zone: Option<&'a TimeZone>,
    pub sheet: &'a Sheet,
    /// The column of each role.
    pub assigned: &'a [Option<usize>],
    /// The symbol of all rows, unless a column gives it.
    pub symbol: Option<&'a str>,
    /// What was understood, as a subject and a statement.
    pub facts: Vec<(&'static str, String)>,
}

impl<'a> Table<'a> {
    fn roles(&self) -> impl Iterator<Item = (&'static Role, usize)> + use<'a> {
        self.import.kind.roles().iter().zip(self.assigned).filter_map(|(role, column)| Some((role, (*column)?)))
    }

    fn holding(&self, holds: Holds) -> impl Iterator<Item = &'a Column> + use<'a> {
        let columns = &self.sheet.columns;
        self.roles().filter(move |(role, _)| role.holds == holds).map(|(_, column)| &columns[column])
    }

    /// The time on a bar or a filing is seldom more than decoration, so only the user's zone moves its date.
    fn time_matters(&self) -> bool {
        matches!(self.import.kind, Kind::News | Kind::Earnings)
    }

    /// The typed rows, and where in the sheet they are from.
    pub fn read(&mut self) -> Result<(RecordBatch, Rows)> {
        let (sheet, kind) = (self.sheet, self.import.kind);
        let dated = self.roles().filter(|(role, _)| matches!(role.holds, Holds::Date | Holds::Instant));
        let mut dates = dated
            .map(|(role, column)| Ok((role, DateColumn::read(sheet, column, self.time_matters())?)))
            .collect::<Result<Vec<_>>>()?;
        let mut rows = Rows::of(sheet)?;
        if let Some(((_, first), column)) = dates.first().zip(self.assigned[0]) {
            rows.skip_remarks(sheet, column, first)?;
            rows.skip(
                &format!("no {}", if kind == Kind::News { "time of publication" } else { kind.roles()[0].name }),
                |row| first.spelled[row].is_none(),
            );
        }
        rows.check_shape(sheet)?;
        let needs_symbol = kind != Kind::News && self.symbol.is_none();
        for (role, column) in self.roles().skip(usize::from(!dates.is_empty())) {
            if role.required || role.holds == Holds::Symbol && needs_symbol {
                rows.skip_missing(role.name, role.holds, &sheet.columns[column])?;
            }
        }
        if kind == Kind::Prices {
            self.holding(Holds::Number).try_for_each(|column| rows.require_cells(sheet, column))?;
        }
        for (role, column) in self.roles().filter(|(role, _)| matches!(role.holds, Holds::TimeOfDay | Holds::Timing)) {
            dates[0].1.add_times(column, &rows.kept, role.holds == Holds::TimeOfDay)?;
        }
        for (_, column) in self.roles().filter(|(role, _)| role.holds == Holds::Zone) {
            dates[0].1.add_zones(column)?;
        }
        let order = match self.import.date_order {
            Some(order) => order,
            None => find_order(&dates.iter().map(|(_, column)| column).collect::<Vec<_>>(), &rows.kept)?,
        };
        if let (Kind::Fundamentals, [(_, period), (_, filed)]) = (kind, &dates[..]) {
            let day = |column: &DateColumn<'_>, row: usize| column.spelled[row]?.date.day(order);
            rows.skip("filed before its period ended", |row| {
                day(filed, row).zip(day(period, row)).is_some_and(|(filed, end)| filed < end)
            });
        }

        self.describe_columns();
        let symbols = self.symbols(&mut rows.kept)?;
        let mut columns = vec![(SYMBOL.to_owned(), symbols.clone())];
        for (role, column) in &dates {
            self.add_dates(role, column, &rows.kept, order, symbols.as_string(), &mut columns)?;
        }
        self.add_values(&rows.kept, &mut columns)?;
        for name in kind.leading() {
            if columns.iter().all(|(known, _)| known != name) {
                columns.push(((*name).to_owned(), new_null_array(&DataType::Float64, rows.kept.len())));
            }
        }
        columns.sort_by_key(|(name, _)| kind.leading().iter().position(|known| known == name).unwrap_or(usize::MAX));
        Ok((RecordBatch::try_from_iter(columns)?, rows))
    }

    fn describe_columns(&mut self) {
        let described = self.roles().map(|(role, column)| {
            let name = &self.sheet.columns[column].name;
            match figures::power(role, &self.sheet.columns[column]) {
                _ if name.eq_ignore_ascii_case(role.name) => role.name.to_owned(),
                _ if is_unnamed(name) => format!("{} = the index", role.name),
                power @ 1.. => format!("{} = {name} times 1e{power}", role.name),
                _ => format!("{} = {name}", role.name),
            }
        });
        self.facts.push(("columns", described.collect::<Vec<_>>().join(", ")));
        let is_absent = |name: &&&str| **name != SYMBOL && self.roles().all(|(role, _)| role.name != **name);
        let absent = listed(self.import.kind.leading().iter().filter(is_absent), 8);
        if !absent.is_empty() {
            let warning =
                if absent.contains("volume") { "; a day on which no stock has volume is no trading day" } else { "" };
            self.facts.push(("not found", format!("{absent} (--column names one{warning})")));
        }
    }

    /// Each row's symbol. A headline about several stocks becomes a row for each.
    fn symbols(&self, rows: &mut Vec<u32>) -> Result<ArrayRef> {
        let Some(column) = self.holding(Holds::Symbol).next() else { return Ok(repeated(self.symbol, rows.len())) };
        let (cells, is_news) = (column.cells()?, self.import.kind == Kind::News);
        let (mut symbols, mut spread) = (StringBuilder::with_capacity(rows.len(), 0), Vec::with_capacity(rows.len()));
        let (mut last, mut found, mut first) = ("", Vec::new(), None);
        for &row in rows.iter() {
            let cell = cells.get(row as usize);
            if cell != last {
                if cell.contains(char::is_control) {
                    let (place, shown) = (self.sheet.place(row as usize), format!("{cell:.40}"));
                    return Err(Error::input(format!("{place}: the symbol {shown:?} holds a control character")));
                }
                let parts = cell.split(|c| is_news && matches!(c, ',' | ';' | '|' | '，')).map(symbols::tidy);
                let is_symbol =
                    |symbol: &Cow<'_, str>| !is_news || !is_missing(symbol) || ["NA", "NAN"].contains(&&**symbol);
                last = cell;
                found.clear();
                found.extend(parts.filter(is_symbol));
            }
            if let (Some(given), false) = (self.symbol, found.is_empty()) {
                let first = *first.get_or_insert(cell);
                if first != cell {
                    return Err(Error::input(format!(
                        "column `{}` holds both {first:.20} and {cell:.20}, so not all rows are {given}",
                        column.name
                    ))
                    .hint("leave out --symbol"));
                }
            }
            for at in 0..if self.symbol.is_some() { 1 } else { found.len().max(1) } {
                symbols.append_option(self.symbol.or(found.get(at).map(Cow::as_ref)));
                spread.push(row);
            }
        }
        *rows = spread;
        Ok(Arc::new(symbols.finish()))
    }

    fn add_dates(
        &mut self,
        role: &Role,
        column: &DateColumn<'_>,
        rows: &[u32],
        order: DateOrder,
        symbols: &StringArray,
        columns: &mut Vec<(String, ArrayRef)>,
    ) -> Result<()> {
        let (kind, market) = (self.import.kind, &self.folder.market);
        let time_matters = self.time_matters();
        let assumed = Assumed { given: self.zone, usual: self.folder.zone.as_ref().filter(|_| time_matters) };
        let moments = column.moments(rows, order, market, assumed, role.holds == Holds::Instant)?;
        // A bar on a Sunday evening is Monday's, in the clock of another zone.
        let is_sunday = |clock: i64| Day(clock.div_euclid(DAY) as i32).civil().weekday() == Weekday::Sunday;
        let array = if role.holds == Holds::Instant {
            column.require_zone(rows, &moments, |_| true)?;
            self.folder.instants(moments.instants(market, None)?)
        } else {
            let days = moments.days(market);
            if kind == Kind::Prices {
                require_daily(column, rows, |at| symbols.value(at), &days)?;
            }
            column.require_zone(rows, &moments, |clock| time_matters || kind == Kind::Prices && is_sunday(clock))?;
            Arc::new(Date32Array::from(days))
        };
        columns.push((role.name.to_owned(), array));

        let (form, has_zoned, has_unzoned) = column.describe(rows, order);
        let times = match (assumed.given.or(assumed.usual), has_unzoned, has_zoned) {
            (Some(zone), true, _) => format!("times in {}", zone.iana_name().unwrap_or("the given offset")),
            (None, true, _) => "times ignored".to_owned(),
            (_, false, true) => "times in the zone that they state".to_owned(),
            _ if role.holds == Holds::Instant => "no times, so known at the end of the day".to_owned(),
            _ => "no times".to_owned(),
        };
        self.facts.push((role.name, format!("{form}, {times}")));
        if kind == Kind::Earnings {
            columns.push(("timing".to_owned(), self.timings(rows, &moments)?));
        }
        Ok(())
    }

    /// Whether each announcement came before the open or after the close, from its words or else its time.
    fn timings(&mut self, rows: &[u32], moments: &Moments) -> Result<ArrayRef> {
        const BEFORE: &str = "beforeopen bmo beforemarketopen beforemarket beforethebell beforetheopen before premarket \
                              timepremarket pre preopen am morning 盘前 vorbörslich";
        const AFTER: &str = "afterclose amc aftermarketclose aftermarket afterthebell aftertheclose after afterhours \
                             timeafterhours postmarket post pm evening 盘后 nachbörslich";
        let (market, cells) = (&self.folder.market, self.holding(Holds::Timing).next().map(Column::cells).transpose()?);
        let mut unread = std::collections::BTreeSet::new();
        let timing = |(&row, moment): (&u32, &Option<Moment>)| {
            let text = cells.as_ref().map_or("", |cells| cells.get(row as usize));
            let word = if text.contains(char::is_numeric) { String::new() } else { squeezed(text) };
            let says = |words: &str| words.split(' ').any(|known| known == word);
            match *moment {
                _ if says(BEFORE) => Some("before_open"),
                _ if says(AFTER) => Some("after_close"),
                Some(Moment::Instant(time)) if time < market.open(market.local_date(time)) => Some("before_open"),
                Some(Moment::Instant(time)) if time >= market.close(market.local_date(time)) => Some("after_close"),
                _ => {
                    unread.extend((!is_missing(text)).then(|| format!("{text:.30}")));
                    None
                }
            }
        };
        let timings: StringArray = rows.iter().zip(&moments.values).map(timing).collect();
        if !unread.is_empty() {
            self.facts.push(("timing", format!("unknown for {}", listed(unread, 5))));
        }
        Ok(Arc::new(timings))
    }

    /// Adds the numbers and texts, then the columns that have no role.
    fn add_values(&mut self, rows: &[u32], columns: &mut Vec<(String, ArrayRef)>) -> Result<()> {
        let (sheet, kind) = (self.sheet, self.import.kind);
        let others = sheet
            .columns
            .iter()
            .enumerate()
            .filter(|(at, column)| !self.assigned.contains(&Some(*at)) && !is_unnamed(&column.name));
        let others: Vec<&Column> = others.map(|(_, column)| column).collect();
        let mut numeric: Vec<&Column> = self.holding(Holds::Number).collect();
        if kind == Kind::Fundamentals {
            numeric.extend(&others);
        }
        let mark = match self.import.decimal {
            None => figures::find_mark(sheet, &numeric, &others, rows)?,
            given => given,
        };
        let described = |mark| if mark == DecimalMark::Point { "decimal point" } else { "decimal comma" };
        self.facts.extend(mark.map(|mark| ("numbers", described(mark).to_owned())));
        let mark = mark.unwrap_or(DecimalMark::Point);
        for (role, column) in self.roles().map(|(role, column)| (role, &sheet.columns[column])) {
            match role.holds {
                Holds::Number => {
                    columns.push((role.name.to_owned(), figures::figures(sheet, role, column, rows, mark)?))
                }
                Holds::Text => columns.push((role.name.to_owned(), figures::texts(column, rows)?)),
                _ => {}
            }
        }
        let first_other = columns.len();
        let mut taken: foldhash::HashSet<String> =
            RESERVED.into_iter().chain(kind.roles().iter().map(|role| role.name)).map(str::to_owned).collect();
        for column in others {
            let plain = plain_name(column.name.trim_matches(['<', '>']));
            let numbered = (2..).map(|number| format!("{plain}_{number}"));
            let name = std::iter::once(plain.clone()).chain(numbered).find(|name| taken.insert(name.clone()));
            columns.extend(name.zip(Some(figures::carried(sheet, column, rows, mark)?)));
        }
        if columns.len() > first_other {
            let names = columns[first_other..].iter().map(|(name, _)| name);
            self.facts.push(("also kept", format!("{}: {}", counted(names.len(), "column"), listed(names, 12))));
        }
        Ok(())
    }
}
