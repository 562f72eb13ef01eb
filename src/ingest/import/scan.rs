//! Reads a date and time of any spelling, part by part.

use super::times::{Calendar, Form, Time, Zone, day_of, fraction_micros, micros_of};

/// In English, German, Indonesian, French and Spanish. Any start of three letters or more counts.
const MONTHS: [&str; 12] = [
    "january januar januari janvier enero",
    "february februar februari février febrero",
    "march märz mrz maret mars marzo",
    "april avril abril",
    "may mai mei mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august agustus agt ags août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november nopember novembre noviembre",
    "december dezember desember décembre diciembre",
];
const FILLERS: &str = "t at of de um uhr pukul st nd rd th 年 月 日 년 월 일 monday tuesday wednesday thursday friday saturday \
                       sunday mon tue tues wed thu thur thurs fri sat sun senin selasa rabu kamis jumat sabtu minggu \
                       montag dienstag mittwoch donnerstag freitag samstag sonntag";
/// With minutes east of Greenwich.
const ZONES: [(&str, i32); 14] = [
    ("z utc gmt ut", 0),
    ("est", -300),
    ("edt", -240),
    ("cdt", -300),
    ("mst pdt", -420),
    ("mdt", -360),
    ("pst", -480),
    ("cet mez", 60),
    ("cest mesz", 120),
    ("wib", 420),
    ("hkt sgt wita", 480),
    ("jst kst wit", 540),
    ("aest", 600),
    ("aedt", 660),
];
/// Each of these names several zones, so only the user can say which is meant.
const VAGUE_ZONES: &str = "cst ist bst ct pt mt eastern central mountain pacific";

/// The numbers and words of a date and time.
#[derive(Default)]
pub(super) struct Scan {
    /// Each number of the date, and its digits.
    numbers: [(i64, usize); 3],
    count: usize,
    month: Option<i64>,
    is_dotted: bool,
    clock: Option<(i64, i64, i64, i64)>,
    is_afternoon: Option<bool>,
    zone: Zone,
}

/// Takes the characters that pass `test` off the front of `rest`.
fn take<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !test(c)).unwrap_or(rest.len()));
    taken
}

/// Takes one of `marks` and the digits after it off the front of `rest`, if they are there.
fn digits_after<'a>(rest: &mut &'a str, marks: &[char]) -> Option<&'a str> {
    *rest = rest.strip_prefix(marks).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(take(rest, |c| c.is_ascii_digit()))
}

impl Scan {
    pub fn of(mut rest: &str) -> Option<Self> {
        let mut scan = Self::default();
        // An offset follows the time, and not a number of the date.
        let mut follows_time = false;
        while let Some(next) = rest.chars().next() {
            let is_negative = next == '-';
            if next.is_ascii_digit() {
                follows_time = scan.number(&mut rest)?;
            } else if next.is_alphabetic() {
                let word = take(&mut rest, char::is_alphabetic);
                let is_dotted_half = word.len() == 1 && rest.get(..2).is_some_and(|end| end.eq_ignore_ascii_case(".m"));
                rest = &rest[if is_dotted_half { 2 } else { 0 }..];
                scan.word(word)?;
            } else if follows_time && let Some(digits) = digits_after(&mut rest, &['+', '-']) {
                let number: i32 = digits.parse().ok().filter(|_| digits.len() <= 4)?;
                let minutes = digits_after(&mut rest, &[':']).map_or(Some(0), |minutes| minutes.parse::<u8>().ok())?;
                let minutes =
                    if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 + i32::from(minutes) };
                scan.zone =
                    Zone::Offset(Some(minutes).filter(|minutes| *minutes <= 900)? * if is_negative { -60 } else { 60 });
                follows_time = false;
            } else if matches!(next, '(' | '[') && matches!(scan.zone, Zone::Offset(_)) {
                // The name of the zone whose offset was given.
                break;
            } else if next.is_whitespace() || "-/.,'|()".contains(next) {
                scan.is_dotted |= next == '.' && scan.count == 1;
                rest = &rest[next.len_utf8()..];
            } else {
                return None;
            }
        }
        Some(scan)
    }

    /// Takes a number of the date, or a time. Says whether it was a time.
    fn number(&mut self, rest: &mut &str) -> Option<bool> {
        let digits = take(rest, |c| c.is_ascii_digit());
        let number: i64 = digits.parse().ok().filter(|_| digits.len() <= 8)?;
        let has_date = self.count + usize::from(self.month.is_some()) == 3;
        let marks: &[char] = if has_date { &[':', '.'] } else { &[':'] };
        let small = |digits: &str| digits.parse::<u8>().ok().map(i64::from);
        let clock = if let Some(minute) = digits_after(rest, marks) {
            let second = digits_after(rest, marks).map_or(Some(0), small)?;
            (number, small(minute)?, second, digits_after(rest, &['.', ',']).map_or(0, fraction_micros))
        } else if has_date {
            match digits.len() {
                6 => (number / 10_000, number / 100 % 100, number % 100, 0),
                4 => (number / 100, number % 100, 0, 0),
                _ if rest.trim_start().starts_with(['A', 'P', 'a', 'p']) => (number, 0, 0, 0),
                _ => return None,
            }
        } else if digits.len() == 8 && self.count == 0 {
            (self.numbers, self.count) = ([(number / 10_000, 4), (number / 100 % 100, 2), (number % 100, 2)], 3);
            return Some(false);
        } else {
            *self.numbers.get_mut(self.count)? = (number, digits.len());
            self.count += 1;
            return Some(false);
        };
        self.clock.replace(clock).is_none().then_some(true)
    }

    fn word(&mut self, word: &str) -> Option<()> {
        if word == "T" {
            return Some(());
        }
        let word = word.to_lowercase();
        let is_in = |words: &str| words.split(' ').any(|known| known == word);
        let is_month = |names: &&str| word.len() >= 3 && names.split(' ').any(|name| name.starts_with(&word));
        if let Some((_, minutes)) = ZONES.iter().find(|(names, _)| is_in(names)) {
            if self.zone.is_open() {
                self.zone = Zone::Offset(minutes * 60);
            }
        } else if is_in("am a 上午 오전") || is_in("pm p 下午 오후") {
            self.is_afternoon = Some(!is_in("am a 上午 오전"));
        } else if word == "et" {
            self.zone = Zone::NewYork;
        } else if let Some(month) = MONTHS.iter().position(is_month) {
            self.month.replace(month as i64 + 1).is_none().then_some(())?;
        } else if word.len() == 5 && (word.starts_with("am") || word.starts_with("pm")) {
            // Yahoo's calendar runs them together, as in PMEST.
            self.word(&word[..2]).and_then(|()| self.word(&word[2..]))?;
        } else if is_in(VAGUE_ZONES) {
            if self.zone.is_open() {
                self.zone = Zone::Vague;
            }
        } else if !is_in(FILLERS) {
            return None;
        }
        Some(())
    }

    /// Whether it is a time and nothing else.
    pub fn is_time_alone(&self) -> bool {
        self.count == 0 && self.month.is_none() && self.clock.is_some()
    }

    pub fn date(&self) -> Option<Calendar> {
        let (year, month, day, form) = match (self.month, &self.numbers[..self.count]) {
            (Some(month), &[(year, 4), (day, ..=2)] | &[(day, ..=2), (year, 2 | 4)]) => {
                (year, month, day, Form::MonthNamed)
            }
            (None, &[(year, 4), (month, ..=2), (day, ..=2)]) => (year, month, day, Form::YearFirst),
            (None, &[(first, lead @ ..=2), (second, ..=2), (third, last @ (2 | 4))]) => {
                let parts = [first, second, third].map(|part| part as i16);
                return Some(Calendar::Numbers { parts, may_lead: (lead, last) == (2, 2), is_dotted: self.is_dotted });
            }
            _ => return None,
        };
        Some(Calendar::Day(day_of(year, month, day)?, form))
    }

    pub fn time(&self) -> Option<Time> {
        let Some((hour, minute, second, fraction)) = self.clock else { return Some(Time::default()) };
        let hour = match self.is_afternoon {
            Some(is_afternoon) if hour <= 12 => hour % 12 + 12 * i64::from(is_afternoon),
            _ => hour,
        };
        Some(Time { micros: micros_of(hour, minute, second)? + fraction, zone: self.zone })
    }
}
