//! Dates and times as vendors and spreadsheets write them.

use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};

use super::scan::Scan;
use super::sheet::narrow;
use crate::error::{Error, Result};
use crate::market::moments::{Moment, in_zone};
use crate::table::column::{DAY, Day};

const SECOND: i64 = 1_000_000;

/// The order of the parts of a date such as 01/02/24.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// Day, month, year.
    DayFirst,
    /// Month, day, year.
    MonthFirst,
    /// Year, month, day.
    YearFirst,
}

impl FromStr for DateOrder {
    type Err = Error;

    /// Reads `dmy`, `mdy` or `ymd`. Fails on anything else.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err(Error::unknown("date order", name, ["dmy", "mdy", "ymd"])),
        }
    }
}

/// A cell's date and time, before the order of day and month is known.
#[derive(Clone, Copy)]
pub(super) struct Spelled {
    pub date: Calendar,
    pub time: Time,
}

#[derive(Clone, Copy)]
pub(super) enum Calendar {
    /// Days since 1970, and the spelling's name.
    Day(i32, Form),
    /// Three numbers in an unknown order. All have two digits if the year `may_lead`.
    Numbers { parts: [i16; 3], may_lead: bool, is_dotted: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    YearFirst,
    MonthNamed,
    Serial,
    Epoch,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Time {
    pub micros: i64,
    pub zone: Zone,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Zone {
    #[default]
    Unstated,
    /// Seconds east of Greenwich.
    Offset(i32),
    /// "ET".
    NewYork,
    /// Stated, but not so that it is certain, as by "CST".
    Vague,
}

static NEW_YORK: LazyLock<TimeZone> = LazyLock::new(|| TimeZone::get("America/New_York").expect("it is bundled"));

impl Zone {
    /// The zone that `text` is, such as `ET` or `UTC+8`.
    pub fn named(text: &str) -> Option<Self> {
        // Such as -300, which may count minutes.
        let is_bare_count = text.len() == 4 && text.parse::<i16>().is_ok();
        let scan = Scan::of(&format!("12:00 {text}")).filter(|scan| scan.is_time_alone() && !is_bare_count)?;
        Some(scan.time()?.zone).filter(|zone| *zone != Self::Unstated)
    }

    /// The zone in a column's name, such as `published_utc`, `createdUtc` or `Time (GMT+8)`.
    pub fn in_header(name: &str) -> Self {
        let name = narrow(name);
        let letters = name.char_indices().zip(std::iter::once(' ').chain(name.chars()));
        let starts = letters.filter(|&((_, letter), before)| {
            letter.is_alphabetic() && (!before.is_alphabetic() || before.is_lowercase() && letter.is_uppercase())
        });
        let mut tails = starts.map(|((at, _), _)| name[at..].trim_end_matches([')', ']']));
        let stated = tails.find_map(|tail| {
            let word = || Self::named(tail.split([' ', '_', ')', ']', ',']).next()?);
            let place = || (tail.contains('/') && TimeZone::get(tail).is_ok()).then_some(Self::Vague);
            Self::named(tail).or_else(word).or_else(place)
        });
        stated.unwrap_or_default()
    }

    /// Whether it leaves the instant unknown.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Unstated | Self::Vague)
    }

    /// This zone, or `other` if that says more.
    pub fn or(self, other: Self) -> Self {
        if self.is_open() && other != Self::Unstated { other } else { self }
    }

    pub fn rules(self) -> Option<TimeZone> {
        match self {
            Self::Unstated | Self::Vague => None,
            Self::Offset(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
            Self::NewYork => Some(NEW_YORK.clone()),
        }
    }
}

impl Calendar {
    pub fn day(self, order: DateOrder) -> Option<i32> {
        match (self, order) {
            (Self::Day(day, _), _) => Some(day),
            (Self::Numbers { parts: [day, month, year], .. }, DateOrder::DayFirst)
            | (Self::Numbers { parts: [month, day, year], .. }, DateOrder::MonthFirst)
            | (Self::Numbers { parts: [year, month, day], may_lead: true, .. }, DateOrder::YearFirst) => {
                day_of(year.into(), month.into(), day.into())
            }
            _ => None,
        }
    }
}

impl Time {
    /// This time on `day`, and what the clock showed.
    pub fn on(self, day: i32) -> Result<(Moment, i64)> {
        let clock = i64::from(day) * DAY + self.micros;
        let moment = match self.zone {
            Zone::Unstated | Zone::Vague => Moment::Clock(clock),
            Zone::Offset(seconds) => Moment::Instant(clock - i64::from(seconds) * SECOND),
            Zone::NewYork => Moment::Instant(in_zone(clock, &NEW_YORK)?),
        };
        Ok((moment, clock))
    }
}

/// Years of two digits are 1950 to 2049.
pub(super) fn day_of(year: i64, month: i64, day: i64) -> Option<i32> {
    let year = year
        + if year < 50 {
            2000
        } else if year < 100 {
            1900
        } else {
            0
        };
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok().map(|date| Day::from(date).0)
}

pub(super) fn micros_of(hour: i64, minute: i64, second: i64) -> Option<i64> {
    let seconds = (hour * 60 + minute) * 60 + second;
    (minute < 60 && second <= 60 && seconds <= 86_400).then_some(seconds * SECOND)
}

/// A date, with or without a time. Twelve digits are milliseconds since 1970, or with `compact` 202401310930.
pub(super) fn parse(text: &str, compact: bool) -> Option<Spelled> {
    if let Some(spelled) = parse_padded(text.as_bytes()) {
        return Some(spelled);
    }
    let text = narrow(text);
    let text = text.trim_start_matches('\'');
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if is_digits(whole.strip_prefix('-').unwrap_or(whole)) && is_digits(fraction) {
        return from_number(whole, fraction, compact);
    }
    let scan = Scan::of(text)?;
    Some(Spelled { date: scan.date()?, time: scan.time()? })
}

/// A short cut for the spellings of most large files: 2024-01-31 or 31.01.2024, then perhaps 09:30:00 and Z or +07:00.
fn parse_padded(bytes: &[u8]) -> Option<Spelled> {
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))
    };
    let (date, rest) = bytes.split_first_chunk::<10>()?;
    let date = match *date {
        [b'1'..=b'9', _, _, _, b'-' | b'/' | b'.', _, _, b'-' | b'/' | b'.', _, _] => {
            Calendar::Day(day_of(number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?)?, Form::YearFirst)
        }
        [_, _, mark @ (b'-' | b'/' | b'.'), _, _, b'-' | b'/' | b'.', _, _, _, _] => {
            let parts = [number(&date[..2])?, number(&date[3..5])?, number(&date[6..])?].map(|part| part as i16);
            Calendar::Numbers { parts, may_lead: false, is_dotted: mark == b'.' }
        }
        _ => return None,
    };
    let zone = match *rest {
        [] => return Some(Spelled { date, time: Time::default() }),
        [b'T' | b' ', _, _, b':', _, _, b':', _, _, ref zone @ ..] => match *zone {
            [] => Zone::Unstated,
            [b'Z'] => Zone::Offset(0),
            [sign @ (b'+' | b'-'), b'0', _, b':', _, _] => {
                let minutes = (number(&zone[1..3])? * 60 + number(&zone[4..])?) as i32;
                Zone::Offset(minutes * if sign == b'-' { -60 } else { 60 })
            }
            _ => return None,
        },
        _ => return None,
    };
    let micros = micros_of(number(&rest[1..3])?, number(&rest[4..6])?, number(&rest[7..9])?)?;
    Some(Spelled { date, time: Time { micros, zone } })
}

/// A time with no date: 09:30, 9:30 PM ET, 4 PM, 16.30, 093000, an hour, or a spreadsheet's fraction of a day.
pub(super) fn parse_time(text: &str) -> Option<Time> {
    let text = narrow(text);
    let micros = match text.split_once(['.', ',']) {
        Some(("0", fraction)) if is_digits(fraction) => Some(part_of_day(fraction)?),
        // Any time within the hour, so its end.
        None if is_digits(&text) && text.len() <= 2 && !matches!(&*text, "0" | "00") => {
            Some(micros_of(text.parse().ok()?, 59, 59)?)
        }
        None if is_digits(&text) && text.len() <= 6 => {
            let number = text.parse::<i64>().ok()? * if text.len() <= 4 { 100 } else { 1 };
            Some(micros_of(number / 10_000, number / 100 % 100, number % 100)?)
        }
        _ => None,
    };
    let scanned = || {
        let (hour, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (dotted, words) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()));
        let with_colons = match (hour.len(), dotted.len()) {
            (1 | 2, 3 | 6) => format!("{hour}{}{words}", dotted.replace('.', ":")),
            (1 | 2, 0) if words.trim_start().starts_with(['A', 'P', 'a', 'p']) => format!("{hour}:00{words}"),
            _ => text.to_string(),
        };
        Scan::of(&with_colons).filter(Scan::is_time_alone)?.time()
    };
    micros.map(|micros| Time { micros, zone: Zone::Unstated }).or_else(scanned)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// To the second, since spreadsheets write few digits.
fn part_of_day(fraction: &str) -> Option<i64> {
    Some((format!("0.{fraction}").parse::<f64>().ok()? * 86_400.0).round() as i64 * SECOND)
}

fn from_number(whole: &str, fraction: &str, compact: bool) -> Option<Spelled> {
    let number: i64 = whole.parse().ok()?;
    let unzoned =
        |day, form, micros| Spelled { date: Calendar::Day(day, form), time: Time { micros, zone: Zone::Unstated } };
    let written = |digits: i64| {
        let (date, time) = (digits / 1_000_000, digits % 1_000_000);
        let day =
            day_of(date / 10_000, date / 100 % 100, date % 100).filter(|_| (18..=22).contains(&(date / 1_000_000)))?;
        Some(unzoned(day, Form::YearFirst, micros_of(time / 10_000, time / 100 % 100, time % 100)?))
    };
    let micros = match whole.trim_start_matches('-').len() {
        // Spreadsheets count days from 1899-12-30.
        5 => return Some(unzoned(number as i32 - 25_569, Form::Serial, part_of_day(fraction)?)),
        8 => return written(number * 1_000_000),
        12 if compact => return written(number * 100),
        14 => return written(number),
        9 | 10 => number * SECOND + fraction_micros(fraction),
        11..=13 => number * 1000,
        15 | 16 => number,
        18 | 19 => number / 1000,
        _ => return None,
    };
    let time = Time { micros: micros.rem_euclid(DAY), zone: Zone::Offset(0) };
    Some(Spelled { date: Calendar::Day(micros.div_euclid(DAY) as i32, Form::Epoch), time })
}

pub(super) fn fraction_micros(digits: &str) -> i64 {
    digits.bytes().chain([b'0'; 6]).take(6).fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'))
}
