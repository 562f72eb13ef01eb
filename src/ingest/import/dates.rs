//! Gives the date columns of a sheet one reading, or says what is ambiguous about them.

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::sheet::{Cells, Sheet, is_missing};
use super::times::{self, Calendar, DateOrder, Form, Spelled, Time, Zone};
use crate::error::{Error, Result};
use crate::market::Market;
use crate::market::moments::{Moment, Moments, PLAUSIBLE_DAYS, in_zone, time_zone};
use crate::table::column::{DAY, Day};

/// Earnings are scheduled ahead, but a date later than this many days from now is a number mistaken for one.
const HORIZON: i64 = 800;

/// A column of dates or times, as far as each cell can be read by itself.
pub(super) struct DateColumn<'a> {
    sheet: &'a Sheet,
    name: &'a str,
    pub cells: Cells,
    pub spelled: Vec<Option<Spelled>>,
    /// Whether the time of day decides when a row is known. On a bar or a filing it is seldom more than decoration.
    time_matters: bool,
    /// Times from another column, for rows whose date has one too.
    second_times: HashMap<usize, Time>,
    /// The zone that a column gives each row; empty if there is no such column.
    zones: Vec<Option<TimeZone>>,
}

/// The zones for times of which the file does not say enough.
#[derive(Clone, Copy)]
pub(super) struct Assumed<'a> {
    /// The user's, for this import.
    pub given: Option<&'a TimeZone>,
    /// The dataset's, which does not overrule even a vague zone.
    pub usual: Option<&'a TimeZone>,
}

fn last_day() -> i64 {
    jiff::Timestamp::now().as_microsecond() / DAY + HORIZON
}

impl<'a> DateColumn<'a> {
    pub fn read(sheet: &'a Sheet, column: usize, time_matters: bool) -> Result<Self> {
        let (cells, rows) = (sheet.columns[column].cells()?, sheet.start..sheet.lines.len());
        let is_twelve_digits = |text: &&str| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
        let compact = rows
            .clone()
            .map(|row| cells.get(row))
            .filter(is_twelve_digits)
            .all(|text| times::parse(text, true).is_some());
        let mut spelled: Vec<_> = (0..rows.end).map(|row| times::parse(cells.get(row), compact)).collect();
        let name = &sheet.columns[column].name;
        if time_matters {
            let zone = Zone::in_header(name);
            spelled.iter_mut().flatten().for_each(|spelled| spelled.time.zone = spelled.time.zone.or(zone));
        }
        Ok(Self { sheet, name, cells, spelled, time_matters, second_times: HashMap::default(), zones: Vec::new() })
    }

    /// An error about one cell.
    pub fn fault(&self, row: usize, what: &str) -> Error {
        Error::input(format!(
            "{}: `{:.60}` in column `{}` {what}",
            self.sheet.place(row),
            self.cells.get(row),
            self.name
        ))
    }

    pub fn unreadable(&self, row: usize) -> Error {
        self.fault(row, "is not a date").hint("write it as 2024-01-31, or as 2024-01-31T09:30:00Z with its time")
    }

    /// Takes the time of day from another column. With `is_strict`, fails on other text there.
    pub fn add_times(&mut self, column: usize, rows: &[u32], is_strict: bool) -> Result<()> {
        let (cells, name) = (self.sheet.columns[column].cells()?, &self.sheet.columns[column].name);
        let header = if self.time_matters { Zone::in_header(name) } else { Zone::Unstated };
        let of_dates = if self.time_matters { Zone::in_header(self.name) } else { Zone::Unstated };
        for row in rows.iter().map(|&row| row as usize) {
            let text = cells.get(row);
            let Some(spelled) = self.spelled[row].as_mut() else { continue };
            // Among words for the timing, a small number is a code and not an hour of the night.
            let is_code = !is_strict && text.len() <= 2 && text.parse::<u8>().is_ok_and(|number| number < 6);
            let time = times::parse_time(text).filter(|_| !is_code);
            let time = time.map(|time| Time { zone: time.zone.or(header).or(of_dates), ..time });
            if spelled.time.micros != 0 {
                self.second_times.extend(time.filter(|_| self.time_matters).map(|time| (row, time)));
                continue;
            }
            match (time, is_missing(text) || !is_strict) {
                (Some(time), _) => spelled.time = time,
                (None, true) => {}
                (None, false) => {
                    *spelled = times::parse(text, true).ok_or_else(|| {
                        Error::input(format!(
                            "{}: `{text:.60}` in column `{name}` is not a time",
                            self.sheet.place(row)
                        ))
                        .hint("write it as 09:30:00, or leave it empty")
                    })?;
                    spelled.time.zone = spelled.time.zone.or(header);
                }
            }
        }
        Ok(())
    }

    /// Takes each row's zone from another column. One that is not understood is vague.
    pub fn add_zones(&mut self, column: usize) -> Result<()> {
        let (cells, mut known) = (self.sheet.columns[column].cells()?, HashMap::default());
        for (row, spelled) in self.spelled.iter_mut().enumerate() {
            let text = cells.get(row);
            let zone = known.entry(text).or_insert_with(|| match Zone::named(text) {
                Some(zone) => zone.rules(),
                None => time_zone(text).ok(),
            });
            if let Some(spelled) = spelled.as_mut().filter(|_| zone.is_none() && !is_missing(text)) {
                spelled.time.zone = spelled.time.zone.or(Zone::Vague);
            }
            self.zones.push(zone.clone());
        }
        Ok(())
    }

    fn zone_of(&self, row: usize) -> Option<&TimeZone> {
        self.zones.get(row)?.as_ref()
    }

    /// Each of `rows` as the dataset would read it. Of two times for a row the later counts.
    /// With `is_instant`, a date lasts until it has ended both in the market's zone and in the file's.
    pub fn moments(
        &self,
        rows: &[u32],
        order: DateOrder,
        market: &Market,
        assumed: Assumed<'_>,
        is_instant: bool,
    ) -> Result<Moments> {
        let plausible = PLAUSIBLE_DAYS.start..last_day();
        let moment = |&row: &u32| {
            let row = row as usize;
            let Some(Spelled { date, time }) = self.spelled[row] else {
                return if is_missing(self.cells.get(row)) { Ok(None) } else { Err(self.unreadable(row)) };
            };
            let day = date.day(order).ok_or_else(|| {
                self.fault(row, &format!("is not a date with the {}", order_name(order)))
                    .hint("all dates of a file must have one order; --date-order takes dmy, mdy or ymd")
            })?;
            if !plausible.contains(&day.into()) {
                return Err(self.fault(row, &format!("would be {}, which is out of range", Day(day))));
            }
            let zone = self.zone_of(row).or(assumed.given);
            if is_instant
                && time.micros == 0
                && let Some(zone) = time.zone.rules().as_ref().or(zone)
            {
                let end = in_zone((i64::from(day) + 1) * DAY, zone)? - 1;
                if end > market.end_of_day(day) {
                    return Ok(Some(Moment::Instant(end)));
                }
            }
            let placed = |time: Time| -> Result<Moment> {
                let (moment, clock) = time.on(day)?;
                let usual = assumed.usual.filter(|_| time.zone != Zone::Vague);
                Ok(match (moment.settled(clock, market), zone.or(usual)) {
                    (Moment::Clock(clock), Some(zone)) => Moment::Instant(in_zone(clock, zone)?),
                    (moment, _) => moment,
                })
            };
            Ok(Some(match (placed(time)?, self.second_times.get(&row).copied().map(placed).transpose()?) {
                (Moment::Instant(one), Some(Moment::Instant(other))) => Moment::Instant(one.max(other)),
                (Moment::Instant(_), Some(unzoned @ Moment::Clock(_))) => unzoned,
                (moment, _) => moment,
            }))
        };
        Ok(Moments { name: self.name.to_owned(), values: rows.iter().map(moment).collect::<Result<_>>()? })
    }

    /// Fails on the first of `rows` that has a time with no zone and passes `matters`.
    pub fn require_zone(&self, rows: &[u32], moments: &Moments, matters: impl Fn(i64) -> bool) -> Result<()> {
        let is_open = |moment: &Option<Moment>| matches!(moment, Some(Moment::Clock(clock)) if matters(*clock));
        moments.values.iter().position(is_open).map_or(Ok(()), |at| {
            Err(self
                .fault(rows[at] as usize, "has a time but no time zone, or one that could be several")
                .hint("say which zone the file's times are in, as in --time-zone UTC or --time-zone America/New_York"))
        })
    }

    /// How the dates of `rows` are written, and whether any has a time with a zone, and without one.
    pub fn describe(&self, rows: &[u32], order: DateOrder) -> (&'static str, bool, bool) {
        let spelled = || rows.iter().filter_map(|&row| self.spelled[row as usize]);
        let form = match spelled().next().map(|spelled| spelled.date) {
            Some(Calendar::Numbers { .. }) => order_name(order),
            Some(Calendar::Day(_, Form::MonthNamed)) => "months by name",
            Some(Calendar::Day(_, Form::Serial)) => "spreadsheet serial numbers",
            Some(Calendar::Day(_, Form::Epoch)) => "Unix times",
            _ => order_name(DateOrder::YearFirst),
        };
        let any = |is_zoned: bool| {
            let mut times = rows.iter().filter_map(|&row| Some((row as usize, self.spelled[row as usize]?.time)));
            times.any(|(row, time)| {
                time.micros != 0 && (!time.zone.is_open() || self.zone_of(row).is_some()) == is_zoned
            })
        };
        (form, any(true), any(false))
    }
}

fn order_name(order: DateOrder) -> &'static str {
    match order {
        DateOrder::DayFirst => "day first",
        DateOrder::MonthFirst => "month first",
        DateOrder::YearFirst => "year first",
    }
}

/// The one order in which all dates of `columns` exist. Fails if two orders would do and give different days.
pub(super) fn find_order(columns: &[&DateColumn<'_>], rows: &[u32]) -> Result<DateOrder> {
    let open = || {
        let cells = columns.iter().flat_map(|column| rows.iter().map(move |&row| (column, row as usize)));
        let dates = cells.filter_map(|(column, row)| Some((column, row, column.spelled[row]?.date)));
        dates.filter(|(.., date)| matches!(date, Calendar::Numbers { .. }))
    };
    let (mut orders, last) = (vec![DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst], last_day());
    for (.., date) in open() {
        let fits = |order: &DateOrder| date.day(*order).is_some_and(|day| i64::from(day) < last);
        // A date that fits no order is reported when it is read.
        if orders.len() == 1 || !orders.iter().any(fits) {
            return Ok(orders[0]);
        }
        orders.retain(fits);
    }
    // No country writes the month first with dots.
    if orders[0] == DateOrder::DayFirst
        && open().all(|(.., date)| matches!(date, Calendar::Numbers { is_dotted: true, .. }))
    {
        orders.retain(|order| *order != DateOrder::MonthFirst);
    }
    let readings = |date: Calendar| orders.iter().filter_map(move |&order| date.day(order));
    match open().find(|(.., date)| readings(*date).min() != readings(*date).max()) {
        None => Ok(orders[0]),
        Some((column, row, date)) => {
            let days: Vec<String> = readings(date).map(|day| Day(day).to_string()).collect();
            Err(column
                .fault(row, &format!("could be {}, and no other date settles it", days.join(" or ")))
                .hint("give the order with --date-order dmy, mdy or ymd"))
        }
    }
}
