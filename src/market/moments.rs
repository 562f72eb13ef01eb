//! Reads columns of dates and times, in whichever type a program saved them.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Market;
use crate::error::{Error, Result};
use crate::table::column::{self, DAY, Day};

/// The years 1800 to 2299. Anything else is a unit mistaken for another.
pub(crate) const PLAUSIBLE_DAYS: std::ops::Range<i64> = -62_091..120_530;

/// 9999-12-31, which databases write for "no end".
const OPEN_ENDED: i64 = 2_932_896;
const MINUTE: i64 = 60_000_000;

/// A value of a date or time column.
#[derive(Clone, Copy)]
pub(crate) enum Moment {
    Day(i32),
    Instant(i64),
    /// A wall-clock time in an unstated zone, in microseconds.
    Clock(i64),
}

impl Moment {
    /// What it stands for, given the `clock` of its own zone. Programs save dates as midnights, in the market's zone or
    /// their own. Read as times, those would be known a day early; a true midnight read as a date is only known late.
    pub fn settled(self, clock: i64, market: &Market) -> Self {
        let starts_a_day = |time: i64| time % MINUTE == 0 && market.local_date(time) != market.local_date(time - 1);
        match self {
            Self::Instant(time) if starts_a_day(time) => Self::Day(market.local_date(time)),
            _ if clock.rem_euclid(DAY) == 0 => Self::Day(clock.div_euclid(DAY) as i32),
            _ => self,
        }
    }
}

/// A column of dates or times.
pub(crate) struct Moments {
    pub name: String,
    pub values: Vec<Option<Moment>>,
}

impl Moments {
    pub fn read(table: &RecordBatch, name: &str, market: &Market) -> Result<Self> {
        let within = |error: Error| error.within(format_args!("column `{name}`"));
        let values = decode(column::array(table, name)?).map_err(within)?;
        let read = |(row, value): (usize, Option<(Moment, i64)>)| {
            let Some((moment, clock)) = value else { return Ok(None) };
            let day = clock.div_euclid(DAY);
            if day == OPEN_ENDED {
                return Ok(None);
            }
            if !PLAUSIBLE_DAYS.contains(&day) {
                return Err(within(Error::input(format!("row {} is not between the years 1800 and 2299", row + 1))));
            }
            Ok(Some(moment.settled(clock, market)))
        };
        Ok(Self { name: name.to_owned(), values: values.into_iter().enumerate().map(read).collect::<Result<_>>()? })
    }

    /// The local date of each row.
    pub fn days(&self, market: &Market) -> Vec<Option<i32>> {
        let day = |moment| match moment {
            Moment::Day(day) => day,
            Moment::Instant(instant) => market.local_date(instant),
            Moment::Clock(clock) => clock.div_euclid(DAY) as i32,
        };
        self.values.iter().map(|moment| moment.map(day)).collect()
    }

    /// When each row was known: a date at the end of its local day. Fails on times with no zone unless `zone` is given.
    pub fn instants(&self, market: &Market, zone: Option<&TimeZone>) -> Result<Vec<Option<i64>>> {
        let mut ends = foldhash::HashMap::default();
        let mut instant = |moment| match (moment, zone) {
            (Moment::Day(day), _) => Ok(*ends.entry(day).or_insert_with(|| market.end_of_day(day))),
            (Moment::Instant(instant), _) => Ok(instant),
            (Moment::Clock(clock), Some(zone)) => in_zone(clock, zone),
            (Moment::Clock(_), None) => {
                Err(Error::input(format!("the times in column `{}` have no time zone", self.name))
                    .hint("say which they are in: time_zone = \"UTC\" or \"America/New_York\" in dataset.toml"))
            }
        };
        self.values.iter().map(|moment| moment.map(&mut instant).transpose()).collect()
    }
}

const CLOCK_EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// The instant at which the clocks of `zone` showed `clock`.
pub(crate) fn in_zone(clock: i64, zone: &TimeZone) -> Result<i64> {
    // Of the two readings of an hour that the clocks repeat, the later cannot look ahead.
    let time = zone.to_ambiguous_timestamp(CLOCK_EPOCH + SignedDuration::from_micros(clock)).later();
    time.map(Timestamp::as_microsecond).map_err(|cause| Error::input(cause.to_string()))
}

/// Each value, and what the clock of its own zone showed.
fn decode(array: &ArrayRef) -> Result<Vec<Option<(Moment, i64)>>> {
    Ok(match array.data_type() {
        _ if array.null_count() == array.len() => vec![None; array.len()],
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().iter();
            days.map(|day| day.map(|day| (Moment::Day(day), i64::from(day).saturating_mul(DAY)))).collect()
        }
        // Such as 20240131.
        DataType::Int64 => decode(&cast(array, &DataType::Utf8)?)?,
        DataType::Timestamp(_, zone) => {
            let micros =
                cast(&cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?, &DataType::Int64)?;
            let micros = micros.as_primitive::<Int64Type>();
            match zone {
                Some(zone) => {
                    let zone = time_zone(zone)?;
                    micros.iter().map(|time| time.map(|time| zoned(time, |instant| zone.to_offset(instant)))).collect()
                }
                None => micros.iter().map(|clock| clock.map(|clock| (Moment::Clock(clock), clock))).collect(),
            }
        }
        DataType::Utf8 => {
            let texts = array.as_string::<i32>().iter().map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
            texts.map(|text| text.map(parse).transpose()).collect::<Result<Vec<_>>>()?
        }
        other => return Err(Error::input(format!("its type is {other}, not a date or a time"))),
    })
}

/// An instant, and what the clock of its own zone showed.
fn zoned(time: i64, offset: impl Fn(Timestamp) -> jiff::tz::Offset) -> (Moment, i64) {
    let seconds = Timestamp::from_microsecond(time).map_or(0, |instant| offset(instant).seconds());
    (Moment::Instant(time), time.saturating_add(i64::from(seconds) * 1_000_000))
}

/// An ISO 8601 date or time, and what the clock showed.
fn parse(text: &str) -> Result<(Moment, i64)> {
    let unreadable =
        |_| Error::input(format!("`{text:.40}` is not a date or time like 2024-01-31 or 2024-01-31T09:30:00Z"));
    let pieces = jiff::fmt::temporal::Pieces::parse(text).map_err(unreadable)?;
    let Some(time) = pieces.time() else {
        let day = Day::from(pieces.date()).0;
        return Ok((Moment::Day(day), i64::from(day) * DAY));
    };
    let clock = pieces.date().to_datetime(time).duration_since(CLOCK_EPOCH).as_micros() as i64;
    let instant = |offset: jiff::tz::Offset| Moment::Instant(clock - i64::from(offset.seconds()) * 1_000_000);
    Ok((pieces.to_numeric_offset().map_or(Moment::Clock(clock), instant), clock))
}

/// A zone by its IANA name or its offset, such as `+07:00`.
pub(crate) fn time_zone(name: &str) -> Result<TimeZone> {
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name);
    zone.map_err(|_| Error::input(format!("unknown time zone `{name}`")).hint("use a name such as America/New_York"))
}
