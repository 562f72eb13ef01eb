//! When a market opens and closes, and how far its prices may move in a day.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits::Band;
use super::presets::{Hours, PRESETS, Preset};
use crate::error::{Error, Result, nearest, suggest};

const EPOCH: Date = date(1970, 1, 1);
/// About 2,700 years. Dates farther from 1970 are clamped, which keeps the calendar's arithmetic from failing.
const FARTHEST_DAY: i32 = 1_000_000;
const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
const CUSTOM_EXAMPLE: &str = r#"{ time_zone = "America/New_York", open = "09:30", close = "16:00" }"#;

/// A market's time zone, hours and price limits. Trading days come from the data, so every date has hours.
///
/// Dates are local days since 1970 and instants are microseconds since 1970 in UTC. It is read from a market
/// identifier code such as `"XNYS"` or from a table of `time_zone`, `open` and `close`.
#[derive(Clone, Debug)]
pub struct Market {
    zone: TimeZone,
    schedule: Schedule,
}

#[derive(Clone, Debug)]
enum Schedule {
    Preset(&'static Preset),
    Custom(Hours),
}

/// A market without a preset, as it is written.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Custom {
    time_zone: String,
    open: String,
    close: String,
}

impl Market {
    /// The preset's code, or the time zone of a market without one.
    pub fn name(&self) -> &str {
        match self.schedule {
            Schedule::Preset(preset) => preset.code,
            Schedule::Custom(_) => self.zone.iana_name().unwrap_or("UTC"),
        }
    }

    /// The instant at which the opening price of `date` is set.
    pub fn open(&self, date: i32) -> i64 {
        self.instant(date, self.hours(date).open)
    }

    /// The instant at which `date` closes, early closes included. Never after [`Self::end_of_day`].
    pub fn close(&self, date: i32) -> i64 {
        self.instant(date, self.hours(date).close).min(self.end_of_day(date))
    }

    /// The last microsecond of the local day `date`.
    pub fn end_of_day(&self, date: i32) -> i64 {
        self.instant(date.saturating_add(1), Time::midnight()) - 1
    }

    /// The local day on which `instant` falls.
    pub fn local_date(&self, instant: i64) -> i32 {
        let farthest = i64::from(FARTHEST_DAY) * MICROSECONDS_PER_DAY;
        let instant = instant.clamp(-farthest, farthest);
        // Whole seconds, rounded down: offsets change on the second.
        let second = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(instant.div_euclid(1_000_000));
        let offset = i64::from(self.zone.to_offset(second).seconds()) * 1_000_000;
        (instant + offset).div_euclid(MICROSECONDS_PER_DAY) as i32
    }

    /// The lowest and highest price at which `symbol` may trade on `date`, rounded as the exchange rounds them.
    /// `None` if no limit is known, or `previous_close` is not a positive number.
    pub fn price_limits(&self, symbol: &str, date: i32, previous_close: f64) -> Option<(f64, f64)> {
        self.band(symbol, date, previous_close).map(|band| band.rounded())
    }

    /// Whether `price` has reached the upper limit, allowing for rounding. False where there is no limit.
    pub fn at_upper_limit(&self, symbol: &str, date: i32, previous_close: f64, price: f64) -> bool {
        self.band(symbol, date, previous_close).is_some_and(|band| band.at_upper(price))
    }

    /// Whether `price` has reached the lower limit, allowing for rounding. False where there is no limit.
    pub fn at_lower_limit(&self, symbol: &str, date: i32, previous_close: f64, price: f64) -> bool {
        self.band(symbol, date, previous_close).is_some_and(|band| band.at_lower(price))
    }

    /// Whether `price` is farther outside the limits than rounding explains, which often means a fault in the data.
    pub fn beyond_limit(&self, symbol: &str, date: i32, previous_close: f64, price: f64) -> bool {
        self.band(symbol, date, previous_close).is_some_and(|band| band.excludes(price))
    }

    pub(super) fn get_time_zone(&self) -> &TimeZone {
        &self.zone
    }

    fn band(&self, symbol: &str, date: i32, previous_close: f64) -> Option<Band> {
        let Schedule::Preset(Preset { limits: Some(limits), .. }) = self.schedule else { return None };
        (previous_close > 0.0 && previous_close.is_finite()).then(|| limits(symbol, civil(date), previous_close))?
    }

    fn hours(&self, date: i32) -> Hours {
        match self.schedule {
            Schedule::Preset(preset) => (preset.hours)(civil(date)),
            Schedule::Custom(hours) => hours,
        }
    }

    /// A time that the clocks skip moves forward by the gap, and one that they repeat is taken the first time.
    fn instant(&self, date: i32, time: Time) -> i64 {
        let instant = self.zone.to_timestamp(civil(date).to_datetime(time));
        instant.expect("clamped dates are within the calendar").as_microsecond()
    }

    fn custom(custom: &Custom) -> Result<Self> {
        let hours = Hours { open: parse_time("open", &custom.open)?, close: parse_time("close", &custom.close)? };
        if hours.open >= hours.close {
            let message = format!("the market opens at {}, not before its close at {}", custom.open, custom.close);
            return Err(Error::input(message).hint("choose a time zone in which a session lies within one day"));
        }
        Ok(Self { zone: find_zone(&custom.time_zone)?, schedule: Schedule::Custom(hours) })
    }
}

fn civil(date: i32) -> Date {
    EPOCH + SignedDuration::from_hours(24 * i64::from(date.clamp(-FARTHEST_DAY, FARTHEST_DAY)))
}

fn find_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let hint = match nearest(name, known.iter().map(String::as_str)) {
            Some(zone) => format!("did you mean `{zone}`?"),
            None => "use an IANA name such as `America/New_York`".to_owned(),
        };
        Error::input(format!("unknown time zone `{name}`")).hint(hint)
    })
}

/// Reads `HH:MM`; `24:00` is the end of the day.
fn parse_time(field: &str, text: &str) -> Result<Time> {
    let parsed = if text == "24:00" { Ok(Time::MAX) } else { Time::strptime("%H:%M", text) };
    parsed.map_err(|_| Error::input(format!("the market's `{field}` is `{text}`, not a time such as \"09:30\"")))
}

fn format_time(time: Time) -> String {
    if time == Time::MAX { "24:00".to_owned() } else { time.strftime("%H:%M").to_string() }
}

impl FromStr for Market {
    type Err = Error;

    /// The preset with this code, in any case. Fails if there is none.
    fn from_str(code: &str) -> Result<Self> {
        let Some(preset) = PRESETS.iter().find(|preset| preset.code.eq_ignore_ascii_case(code)) else {
            let presets = suggest(code, PRESETS.iter().map(|preset| preset.code), "the presets are");
            let hint = format!("{presets}; any other market is a table such as {CUSTOM_EXAMPLE}");
            return Err(Error::input(format!("unknown market `{code}`")).hint(hint));
        };
        Ok(Self { zone: find_zone(preset.time_zone)?, schedule: Schedule::Preset(preset) })
    }
}

impl PartialEq for Market {
    fn eq(&self, other: &Self) -> bool {
        match (&self.schedule, &other.schedule) {
            (Schedule::Preset(this), Schedule::Preset(that)) => this.code == that.code,
            (Schedule::Custom(this), Schedule::Custom(that)) => this == that && self.name() == other.name(),
            _ => false,
        }
    }
}

impl Serialize for Market {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.schedule {
            Schedule::Preset(preset) => serializer.serialize_str(preset.code),
            Schedule::Custom(Hours { open, close }) => {
                let time_zone = self.name().to_owned();
                Custom { time_zone, open: format_time(open), close: format_time(close) }.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Market {
    // By hand, since an untagged enum would hide what is wrong with either form.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct CodeOrTable;

        impl<'de> Visitor<'de> for CodeOrTable {
            type Value = Market;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a market code such as \"XNYS\" or a table such as {CUSTOM_EXAMPLE}")
            }

            fn visit_str<E: de::Error>(self, code: &str) -> Result<Market, E> {
                code.parse().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Market, A::Error> {
                let custom = Custom::deserialize(de::value::MapAccessDeserializer::new(table))?;
                Market::custom(&custom).map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(CodeOrTable)
    }
}
