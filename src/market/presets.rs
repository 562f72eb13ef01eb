//! The hours of known exchanges. An open or a close placed too late lets later news in, so doubts are settled early.

use jiff::civil::{Date, Time, Weekday, date, time};

use super::limits::{self, Band};

/// One day's local hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hours {
    /// When the opening price is set: where an auction precedes trading, when it stops taking orders.
    pub open: Time,
    pub close: Time,
}

#[derive(Debug)]
pub(super) struct Preset {
    pub code: &'static str,
    pub time_zone: &'static str,
    pub hours: fn(Date) -> Hours,
    pub limits: Option<Limits>,
}

/// The band of a symbol on a date, given its previous close.
type Limits = fn(&str, Date, f64) -> Option<Band>;

pub(super) static PRESETS: [Preset; 17] = [
    Preset { code: "XNYS", time_zone: "America/New_York", hours: new_york, limits: None },
    Preset { code: "XNAS", time_zone: "America/New_York", hours: new_york, limits: None },
    Preset { code: "XSHG", time_zone: "Asia/Shanghai", hours: china, limits: Some(limits::china) },
    Preset { code: "XSHE", time_zone: "Asia/Shanghai", hours: china, limits: Some(limits::china) },
    Preset { code: "XIDX", time_zone: "Asia/Jakarta", hours: jakarta, limits: Some(limits::indonesia) },
    Preset { code: "XHKG", time_zone: "Asia/Hong_Kong", hours: hong_kong, limits: None },
    Preset { code: "XTKS", time_zone: "Asia/Tokyo", hours: tokyo, limits: None },
    Preset { code: "XLON", time_zone: "Europe/London", hours: london, limits: None },
    Preset { code: "XETR", time_zone: "Europe/Berlin", hours: frankfurt, limits: None },
    Preset { code: "XPAR", time_zone: "Europe/Paris", hours: paris, limits: None },
    Preset { code: "XNSE", time_zone: "Asia/Kolkata", hours: mumbai, limits: None },
    Preset { code: "XBOM", time_zone: "Asia/Kolkata", hours: mumbai, limits: None },
    Preset { code: "XKRX", time_zone: "Asia/Seoul", hours: seoul, limits: None },
    Preset { code: "XTAI", time_zone: "Asia/Taipei", hours: taipei, limits: None },
    Preset { code: "XASX", time_zone: "Australia/Sydney", hours: sydney, limits: None },
    Preset { code: "XTSE", time_zone: "America/Toronto", hours: toronto, limits: None },
    Preset { code: "UTC", time_zone: "UTC", hours: |_| Hours { open: Time::MIN, close: Time::MAX }, limits: None },
];

/// From clock times written as 930 for 09:30.
fn hours(open: i16, close: i16) -> Hours {
    let [open, close] = [open, close].map(|clock| time((clock / 100) as i8, (clock % 100) as i8, 0, 0));
    Hours { open, close }
}

/// Whether `day` is the given day of December or, if that falls on a weekend, the Friday before.
fn is_last_weekday_by_december(day: Date, last: i8) -> bool {
    let slack = if day.weekday() == Weekday::Friday { 2 } else { 0 };
    day.month() == 12 && (last - slack..=last).contains(&day.day())
}

/// The last weekday before Christmas or before New Year.
fn is_december_half_day(day: Date) -> bool {
    is_last_weekday_by_december(day, 24) || is_last_weekday_by_december(day, 31) || day == date(1999, 12, 30)
}

fn is_december_eve(day: Date) -> bool {
    matches!((day.month(), day.day()), (12, 24 | 31))
}

fn new_york(day: Date) -> Hours {
    let early = match (day.month(), day.day(), day.weekday()) {
        // Until 2013 a Thursday Independence Day shortened the day after it, not the day before.
        (7, 3, Weekday::Wednesday) => day.year() >= 2013,
        (7, 5, Weekday::Friday) => day.year() < 2013,
        (7, 3, _) | (11, 23..=29, Weekday::Friday) | (12, 24, _) => true,
        _ => [date(1997, 12, 26), date(1999, 12, 31), date(2003, 12, 26)].contains(&day),
    };
    // Before October 1974 the close moved between 14:00 and 15:30.
    let regular = if day < date(1974, 10, 1) { 1400 } else { 1600 };
    hours(930, if early { 1300 } else { regular })
}

fn china(_: Date) -> Hours {
    hours(925, 1500)
}

fn jakarta(day: Date) -> Hours {
    let pandemic = (date(2020, 3, 30)..date(2023, 4, 3)).contains(&day);
    hours(855, if pandemic { 1450 } else { 1550 })
}

fn hong_kong(day: Date) -> Hours {
    let open = if day < date(2011, 3, 7) { 945 } else { 920 };
    hours(open, if is_december_eve(day) || may_be_lunar_new_years_eve(day) { 1200 } else { 1600 })
}

/// Exact from 2000 to 2049. In other years, true of every day on which the eve can fall.
fn may_be_lunar_new_years_eve(day: Date) -> bool {
    #[rustfmt::skip]
    const DAY_OF_YEAR: [i16; 50] = [
        35, 23, 42, 31, 21, 39, 28, 48, 37, 25, 44, 33, 22, 40, 30, 49, 38, 27, 46, 35, 24, 42, 31, 21, 40,
        28, 47, 36, 25, 43, 33, 22, 41, 30, 49, 38, 27, 45, 34, 23, 42, 31, 21, 40, 29, 47, 36, 25, 44, 32,
    ];
    match usize::try_from(day.year() - 2000).ok().and_then(|year| DAY_OF_YEAR.get(year)) {
        Some(&eve) => day.day_of_year() == eve,
        None => (20..=50).contains(&day.day_of_year()),
    }
}

fn tokyo(day: Date) -> Hours {
    // The first and the last session of a year used to end at lunch.
    let first = matches!((day.month(), day.day(), day.weekday()), (1, 4, _) | (1, 5 | 6, Weekday::Monday));
    let half = day < date(2009, 12, 30) && (first || is_last_weekday_by_december(day, 30));
    let regular = if day < date(2024, 11, 5) { 1500 } else { 1530 };
    hours(900, if half { 1100 } else { regular })
}

fn london(day: Date) -> Hours {
    hours(800, if is_december_half_day(day) { 1230 } else { 1630 })
}

fn frankfurt(day: Date) -> Hours {
    let regular = if day.year() < 2000 { 1700 } else { 1730 };
    hours(900, if is_last_weekday_by_december(day, 30) { 1400 } else { regular })
}

fn paris(day: Date) -> Hours {
    let regular = if day.year() < 2001 { 1700 } else { 1730 };
    hours(900, if is_december_eve(day) { 1405 } else { regular })
}

fn mumbai(day: Date) -> Hours {
    // The opening auction, which ends at random in its eighth minute, replaced an open at 09:00 or later.
    hours(if day < date(2010, 10, 18) { 900 } else { 907 }, 1530)
}

fn seoul(day: Date) -> Hours {
    hours(900, if day < date(2016, 8, 1) { 1500 } else { 1530 })
}

fn taipei(day: Date) -> Hours {
    hours(900, if day.year() < 2001 { 1200 } else { 1330 })
}

fn sydney(day: Date) -> Hours {
    hours(1000, if is_december_half_day(day) && day.year() != 2022 { 1410 } else { 1600 })
}

fn toronto(day: Date) -> Hours {
    hours(930, if (day.month(), day.day()) == (12, 24) { 1300 } else { 1600 })
}
