//! Normalises a headline before it is labelled or scored.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Feeds that pass a title through several systems escape it once in each.
const ESCAPE_DEPTH: usize = 4;

/// Decodes HTML entities, strips tags and dates, lower-cases and collapses white space.
///
/// A date has a month and a day or a year, in English, Indonesian, Chinese or digits. Amounts, lone years and lone
/// month names stay.
///
/// ```
/// let text = "<b>AT&amp;amp;T</b> may rise 5% by March 3, 2021";
/// assert_eq!(ablate::text::clean(text), "at&t may rise 5% by");
/// ```
pub fn clean(text: &str) -> String {
    let text = collapse_spaces(strip_tags(&decode_entities(text)).to_lowercase());
    strip_dates(&text).map_or(text, collapse_spaces)
}

/// Decodes HTML entities, strips tags and collapses white space.
pub(crate) fn without_markup(text: &str) -> String {
    collapse_spaces(strip_tags(&decode_entities(text)).into_owned())
}

fn decode_entities(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for _ in 0..ESCAPE_DEPTH {
        if !text.contains('&') {
            break;
        }
        match html_escape::decode_html_entities(&text) {
            Cow::Owned(decoded) => text = Cow::Owned(decoded),
            Cow::Borrowed(_) => break,
        }
    }
    text
}

fn strip_tags(text: &str) -> Cow<'_, str> {
    // The first attribute must have a value, so that "P/E <industry mean and yield >5%" is no tag.
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"(?is)<!--.*?(?:-->|$)|<(?:script|style)[^<>]*>.*?(?:</(?:script|style)>|$)|<!\[CDATA\[|\]\]>",
            r#"|</?(?<name>[a-z][a-z0-9]*)(?:\s+[a-z:-]+=(?:"[^<"]*"|'[^<']*'|[^<>"'])*)?\s*/?>"#
        ))
    });
    const WITHIN_WORDS: [&str; 9] = ["a", "b", "em", "font", "i", "mark", "span", "strong", "u"];
    if !text.contains('<') {
        return Cow::Borrowed(text);
    }
    TAG.replace_all(text, |tag: &Captures<'_>| {
        let name = tag.name("name").map_or("", |name| name.as_str());
        if WITHIN_WORDS.iter().any(|inline| inline.eq_ignore_ascii_case(name)) { "" } else { " " }
    })
}

fn collapse_spaces(text: String) -> String {
    // Most headlines need nothing, and these scans vectorise.
    let plain = text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte));
    if plain && !text.contains("  ") && text.trim_ascii().len() == text.len() {
        return text;
    }
    let is_gap = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}' | '\u{feff}');
    let mut collapsed = String::with_capacity(text.len());
    for word in text.split(is_gap).filter(|word| !word.is_empty()) {
        if !collapsed.is_empty() {
            collapsed.push(' ');
        }
        collapsed.push_str(word);
    }
    collapsed
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Matches lower-case text with single spaces.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:jan(?:uar[yi])?|feb(?:ruar[yi])?|mar(?:ch|et)?|apr(?:il)?|may|mei|jun[ei]?|jul[yi]?|aug(?:ust)?\
        |agu(?:stus)?|ag[ts]|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cs](?:ember)?)";
    let (year, month, day) = ("(?:19|20)[0-9]{2}", "(?:1[0-2]|0?[1-9])", "(?:3[01]|[12][0-9]|0?[1-9])");
    let days = format!("{day}(?:st|nd|rd|th)?(?:[-–]{day}(?:st|nd|rd|th)?)?");
    let either_order = |gap: &str| format!("(?:{day}{gap}{month}|{month}{gap}{day})");
    let mut spellings = vec![
        format!(r"{days} (?:of )?{name}(?:\.?,? {year})?"),
        format!(r"{name}\.? {days}(?:,? {year}|,{year})?"),
        format!(r"{name}\.?,? {year}"),
        format!("{day}-{name}-(?:{year}|[0-9]{{2}})"),
        format!("{}/[0-9]{{2}}", either_order("/")),
    ];
    for gap in ["/", "-", r"\."] {
        spellings.push(format!("{year}{gap}{month}{gap}{day}|{}{gap}{year}", either_order(gap)));
    }
    let numeral = "[〇零一二三四五六七八九十]";
    let (han_year, han_month) = (format!("(?:{year}|{numeral}{{4}})年"), format!("(?:{month}|{numeral}{{1,2}})月"));
    let han_days = format!("(?:{day}(?:日?[-至]{day})?|{numeral}{{1,3}})[日号]");
    let han = format!("(?:{han_year})?{han_month}{han_days}|{han_year}(?:{month}[-至])?{han_month}份?");
    // "2/4" is a date only in brackets: elsewhere it may be a ratio, or "24/7".
    compile(&format!(r"(?-u:\b)(?:{})(?-u:\b)|{han}|[(（]{}[)）]", spellings.join("|"), either_order("/")))
});

/// The text with a space for each date, or `None` if it has none.
fn strip_dates(text: &str) -> Option<String> {
    if !text.bytes().any(|byte| byte.is_ascii_digit()) && !text.contains('月') {
        return None;
    }
    let (mut kept, mut copied, mut searched) = (String::new(), 0, 0);
    while let Some(date) = DATE.find_at(text, searched) {
        let (mut before, mut after) = (&text[copied..date.start()], &text[date.end()..]);
        if !is_date(before, date.as_str(), after) {
            // A true date may start inside the false one, as in "$5 june 2020".
            searched = text.ceil_char_boundary(date.start() + 1);
            continue;
        }
        if let (Some(outer_before), Some(outer_after)) =
            (before.strip_suffix(['(', '（']), after.strip_prefix([')', '）']))
        {
            (before, after) = (outer_before, outer_after);
        }
        kept.push_str(before);
        kept.push(' ');
        copied = text.len() - after.len();
        searched = copied;
    }
    (copied > 0).then(|| kept + &text[copied..])
}

/// Whether something spelled like a date is one, or a part of an amount or a sentence.
fn is_date(before: &str, date: &str, after: &str) -> bool {
    const CURRENCIES: [&str; 6] = ["rs", "rs.", "rp", "rp.", "usd", "idr"];
    const UNITS: [&str; 22] = [
        "percent", "pct", "per cent", "persen", "bps", "points", "poin", "million", "billion", "trillion", "mln",
        "bln", "mn", "bn", "cr", "crore", "lakh", "ribu", "juta", "miliar", "triliun", "cents",
    ];
    let is_digit = |c: char| c.is_ascii_digit();
    let precedes =
        |word: &&str| before.trim_end().strip_suffix(word).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric));
    let ends_an_amount = date.starts_with(is_digit)
        && (before.ends_with(['$', '€', '£', '¥', '₹'])
            || before.strip_suffix(['.', ',']).is_some_and(|rest| rest.ends_with(is_digit))
            || CURRENCIES.iter().any(precedes));
    let follows = |word: &&str| {
        after.trim_start().strip_prefix(word).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    let starts_an_amount = date.ends_with(is_digit)
        && (after.trim_start().starts_with(['%', '％'])
            || after.strip_prefix(['.', ',']).is_some_and(|rest| rest.starts_with(is_digit))
            || UNITS.iter().any(follows));
    // "iphone 11 may slip", "top 10 march higher"
    let is_verb = [" may", " march", " mar"].iter().any(|verb| date.ends_with(verb))
        && after.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    !(ends_an_amount || starts_an_amount || is_verb)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    fn check(cases: &[(&str, &str)]) {
        for (text, expected) in cases {
            assert_eq!(clean(text), *expected, "{text}");
        }
    }

    #[test]
    fn entities_are_decoded_at_any_usual_depth() {
        check(&[
            ("Boeing&apos;s &quot;MAX&quot;", "boeing's \"max\""),
            ("S&amp;amp;P&#160;500 &amp;#x41;", "s&p 500 a"),
            ("AT&T; R&D &bogus;", "at&t; r&d &bogus;"),
        ]);
    }

    #[test]
    fn tags_go_and_comparisons_stay() {
        check(&[
            ("<p>Up</p><p>Down<br/>again</p>", "up down again"),
            ("<a href=\"x?a>b\" download>Acme</a>'s &lt;b&gt;gain&lt;/b&gt;", "acme's gain"),
            ("a<script>alert(1)</script><!-- b -->c", "a c"),
            ("<![CDATA[Oil slips]]>", "oil slips"),
            ("P/E <industry mean and yield >5%", "p/e <industry mean and yield >5%"),
            ("1+1>2, 3<4", "1+1>2, 3<4"),
        ]);
    }

    #[test]
    fn dates_go_in_each_language() {
        let dates = [
            "September 13, 2018",
            "Nov. 27",
            "May 5th",
            "3rd of March, 2021",
            "12 May 2020",
            "March 2020",
            "Jan 5-7",
            "24 Februari 2025",
            "6-13 November 2020",
            "17 Agustus",
            "Mei 2024",
            "(8/4)",
            "(12/10/2020)",
            "07/08/2019",
            "7/8/19",
            "2021-07-27",
            "2020-5-26",
            "31.12.2020",
            "12-Mar-2020",
            "2021年6月7日",
            "5月24日",
            "2021年2月",
            "二〇二一年三月十五日",
            "2020年1-9月份",
        ];
        for date in dates {
            assert_eq!(clean(&format!("Up {date} again")), "up again", "{date}");
        }
        check(&[("股权登记5月24日公告", "股权登记 公告"), ("Due on 12 May.", "due on ."), ("$5 June 2020", "$5")]);
    }

    #[test]
    fn amounts_and_verbs_are_no_dates() {
        let texts = [
            "shares may march on in may",
            "iphone 11 may slip",
            "top 10 march higher",
            "sales in march 5% lower",
            "laba maret 15,1% naik",
            "rs 10.4 june futures",
            "rs 25 june futures",
            "output in may 20 million tons",
            "open 24/7 in 2020",
            "a 3-for-1 split at 10.5-11.25",
            "连续4日净买入10.77亿元",
            "2018年净利增14.45%",
            "marathon 10 mayors",
            "version 1.2.3",
        ];
        for text in texts {
            assert_eq!(clean(text), text);
        }
    }

    #[test]
    fn a_huge_text_of_near_misses_takes_linear_time() {
        let amounts = "1/1/2020%".repeat(100_000);
        assert!(clean(&amounts) == amounts);
        assert_eq!(clean(&"a<!--<b>".repeat(100_000)), "a");
    }

    #[test]
    fn any_text_comes_out_trimmed_with_single_spaces() {
        let parts = [
            "may", " ", "\n", "5", "2020", "/", "(", ")", "（", "月", "日", "&amp;", "<b>", "<", "İ", "🚀", ".",
            "\u{a0}",
        ];
        let mut random = Random::new(1);
        for _ in 0..5000 {
            let text: String = (0..random.below(14)).map(|_| parts[random.below(parts.len())]).collect();
            let cleaned = clean(&text);
            assert_eq!(cleaned, cleaned.split_whitespace().collect::<Vec<_>>().join(" "), "{text}");
            assert_eq!(cleaned.matches('🚀').count(), text.matches('🚀').count());
        }
    }
}
