//! Numbers as vendors and spreadsheets write them.

use std::str::FromStr;

use super::sheet::narrow;
use crate::error::{Error, Result};

/// What separates a number's whole part from its fraction. The other mark groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl FromStr for DecimalMark {
    type Err = Error;

    /// Reads `point` or `comma`. Fails on anything else.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(Error::unknown("decimal mark", name, ["point", "comma"])),
        }
    }
}

const UNITS: &str = "$ € £ ¥ ￥ ₹ ₩ ₽ % US$ HK$ A$ C$ S$ NT$ R$ Rp Rp. Rs Rs. RM kr 元 円 원 股 USD EUR GBP CHF JPY CNY RMB HKD IDR \
                     INR KRW TWD AUD CAD SGD shares";
/// With the power of ten of each.
const MAGNITUDES: [(&str, i32); 15] = [
    ("K", 3),
    ("M", 6),
    ("B", 9),
    ("T", 12),
    ("mn", 6),
    ("bn", 9),
    ("Tsd", 3),
    ("Mio", 6),
    ("Mrd", 9),
    ("rb", 3),
    ("jt", 6),
    ("万", 4),
    ("萬", 4),
    ("亿", 8),
    ("億", 8),
];

/// The power of ten that a unit in a header stands for, as in "Revenue (USD millions)".
pub(super) fn power_of(unit: &str) -> i32 {
    const WORDS: [(i32, &str); 8] = [
        (3, "000 000s k thousand thousands tsd teur tusd tchf ribu ribuan 千"),
        (4, "万"),
        (5, "lakh lakhs 十万"),
        (6, "m mm mn mln million millions mio juta jutaan 百万"),
        (7, "cr crore crores 千万"),
        (8, "亿"),
        (9, "b bn bln billion billions mrd miliar 十亿"),
        (12, "tn trillion trillions triliun 万亿"),
    ];
    if unit.is_empty() {
        return 0;
    }
    let (unit, units) = (unit.to_lowercase().replace("人民币", " "), UNITS.to_lowercase());
    let parts = unit.split(|c: char| !c.is_alphanumeric()).filter(|part| units.split(' ').all(|unit| unit != *part));
    // A currency may be joined to either side, as in USDm and kEUR.
    let is_rest = |rest: Option<&str>| rest.is_some_and(|rest| rest.is_empty() || is_unit(rest));
    let names =
        |word: &str| parts.clone().any(|part| is_rest(part.strip_prefix(word)) || is_rest(part.strip_suffix(word)));
    WORDS.iter().find(|(_, words)| words.split(' ').any(names)).map_or(0, |(power, _)| *power)
}

fn is_unit(text: &str) -> bool {
    UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(text))
}

/// The number that `text` spells with this mark, if it spells one.
#[inline]
pub(super) fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    parse_short(text.as_bytes(), mark).or_else(|| {
        let plain = if mark == DecimalMark::Point || !text.contains(['.', ',']) { text.parse().ok() } else { None };
        plain.or_else(|| parse_decorated(&narrow(text), mark))
    })
}

/// Up to 15 digits and one mark, as nearly all cells are. Both operands are exact, so the quotient is rounded correctly.
#[inline]
fn parse_short(bytes: &[u8], mark: DecimalMark) -> Option<f64> {
    const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if bytes.len() > POWERS.len() || !bytes.last()?.is_ascii_digit() {
        return None;
    }
    let (mark, mut digits, mut places) = (if mark == DecimalMark::Point { b'.' } else { b',' }, 0, 0);
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            _ if byte == mark && places == 0 => places = bytes.len() - 1 - at,
            _ => return None,
        }
    }
    Some(digits as f64 / POWERS[places])
}

fn parse_decorated(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    // Spreadsheets' accounting format writes zero as `$ -`, and the currency outside the brackets.
    if text.strip_suffix('-').is_some_and(|unit| is_unit(unit.trim())) {
        return Some(0.0);
    }
    let is_unit = |text: &str| text.is_empty() || is_unit(text);
    let bracketed = text.split_once('(').filter(|(unit, _)| is_unit(unit.trim()));
    let bracketed = bracketed.and_then(|(_, text)| text.strip_suffix(')'));
    let (text, is_negated) = bracketed.or_else(|| text.strip_suffix('-')).map_or((text, false), |text| (text, true));
    let mut start = text.find(|c: char| c.is_ascii_digit())?;
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    start -= usize::from(text[..start].ends_with(decimal) && !text[..start - 1].ends_with(char::is_alphabetic));
    let (before, body, after) = (&text[..start], &text[start..end], text[end..].trim());

    if !is_unit(before.trim_matches(|c: char| c.is_whitespace() || matches!(c, '-' | '+' | '\''))) {
        return None;
    }
    let magnitude = |&(word, power): &(&str, i32)| {
        let rest = after.get(word.len()..).filter(|_| after[..word.len()].eq_ignore_ascii_case(word))?;
        is_unit(rest.trim_start_matches('.').trim()).then_some(power)
    };
    let power = if is_unit(after) { 0 } else { MAGNITUDES.iter().find_map(magnitude)? };
    let (body, exponent) =
        body.split_once(['e', 'E']).map_or((body, Ok(0)), |(body, power)| (body, power.parse::<i16>()));
    let (whole, fraction) = body.split_once(decimal).unwrap_or((body, ""));

    let mut digits = String::with_capacity(body.len() + 8);
    let mut groups = whole.split([group, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).enumerate().peekable();
    while let Some((position, part)) = groups.next() {
        let fits = match (position, groups.peek()) {
            (0, None) => true,
            (0, Some(_)) => (1..=3).contains(&part.len()) && !part.starts_with('0'),
            // India groups by two above the thousands.
            (_, Some(_)) => (2..=3).contains(&part.len()),
            (_, None) => part.len() == 3,
        };
        digits.push_str(fits.then_some(part)?);
    }
    digits.push('.');
    digits.push_str(fraction);
    let power = power + i32::from(exponent.ok()?);
    if power != 0 {
        // In the text, so that 375.67K is exactly 375670.
        digits.push_str(&format!("e{power}"));
    }
    let value: f64 = digits.parse().ok()?;
    Some(if is_negated || before.contains('-') { -value } else { value })
}

/// What a cell says about the decimal mark.
pub(super) enum Evidence {
    None,
    For(DecimalMark),
    /// Such as 1.234.
    Ambiguous,
}

pub(super) fn evidence(text: &str) -> Evidence {
    if !text.contains(['.', ',', '．', '，']) {
        return Evidence::None;
    }
    match (parse(text, DecimalMark::Point), parse(text, DecimalMark::Comma)) {
        (Some(_), None) => Evidence::For(DecimalMark::Point),
        (None, Some(_)) => Evidence::For(DecimalMark::Comma),
        (point, comma) if point != comma => Evidence::Ambiguous,
        _ => Evidence::None,
    }
}
