//! Finds a dataset's companies in a text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aho_corasick::AhoCorasick;

use crate::error::{Error, Result};
use crate::ingest::folder::{Folder, distinct_symbols};
use crate::ingest::kind::Kind;
use crate::market::raw;
use crate::store::Key;
use crate::table::SYMBOL;

/// What the press leaves off the end of a company's name.
const LEGAL_FORMS: &str = "inc incorporated corp corporation co company ltd limited plc llc lp l.p sa s.a nv n.v ag se ab asa \
                           oyj spa s.p.a tbk persero bhd holding holdings group class a b c & and the common stock \
                           ordinary share shares depositary ads adr";
const CHINESE_LEGAL_FORMS: [&str; 4] = ["股份有限公司", "有限责任公司", "有限公司", "株式会社"];
/// Tickers that financial news writes in capitals in another sense.
const ACRONYMS: &str = "ALL API ARE BIG CAN CEO CFO CPI ECB EPS ESG ETF FDA FED FOR GDP HAS IMF IPO LOW NEW NOW ONE OUT PMI SEC \
                        THE USA USD LIVE NEWS OPEN";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
enum Form {
    /// In any case, but with a capital first if the name has one: Target is not a target.
    Name,
    /// In its own case.
    Ticker,
    /// Only as `$T`, `(T)` or `NYSE: T`, since by itself it is a word or a number.
    MarkedTicker,
}

pub(super) struct Companies {
    finder: AhoCorasick,
    /// Each pattern of `finder`, with its symbol.
    patterns: Vec<(String, Form, String)>,
}

impl Companies {
    /// Those of the tables `symbols` and `prices`.
    pub fn of(folder: &Folder) -> Result<Self> {
        let named = folder.read(Kind::Symbols)?;
        let mut patterns = BTreeSet::new();
        for symbol in distinct_symbols(folder.read(Kind::Prices)?.as_ref())?.union(&distinct_symbols(named.as_ref())?) {
            let code = symbol.rsplit_once('.').filter(|(code, exchange)| exchange.len() > 1 || code.len() > 3);
            for ticker in [symbol.as_str()].into_iter().chain(code.map(|(code, _)| code)) {
                let is_short = ticker.len() < if ticker.bytes().all(|byte| byte.is_ascii_digit()) { 6 } else { 3 };
                let is_vague = is_short || ACRONYMS.split(' ').any(|word| word == ticker);
                patterns.insert((
                    ticker.to_owned(),
                    if is_vague { Form::MarkedTicker } else { Form::Ticker },
                    symbol.clone(),
                ));
            }
        }
        if let Some(table) = &named {
            let [symbols, names, aliases] = [SYMBOL, "name", "aliases"].map(|name| raw::trimmed(table, name));
            for ((symbol, name), aliases) in symbols?.iter().zip(&names?).zip(&aliases?) {
                let aliases = aliases.into_iter().flat_map(|aliases| aliases.split([';', '|', ',', '，', '；', '、']));
                let aliases = aliases.map(|alias| alias.trim_matches([' ', '[', ']', '"', '\'']));
                let names = name.into_iter().flat_map(|name| [name, short_name(name)]).chain(aliases);
                for (name, symbol) in names
                    .filter(|name| name.chars().count() > 1 && !is_legal_form(name))
                    .zip(symbol.into_iter().cycle())
                {
                    patterns.insert((name.replace('’', "'"), Form::Name, symbol.to_owned()));
                }
            }
        }
        let patterns: Vec<_> = patterns.into_iter().collect();
        let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(patterns.iter().map(|(text, ..)| text));
        Ok(Self { finder: finder.map_err(|cause| Error::input(format!("too many company names: {cause}")))?, patterns })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Changes when the companies or their names do.
    pub fn key(&self) -> Key {
        Key::of_json(&self.patterns)
    }

    /// The symbols that `text` mentions.
    pub fn in_text(&self, text: &str) -> BTreeSet<&str> {
        let text = text.replace('’', "'");
        let is_shouted = !text.contains(char::is_lowercase) && !text.contains(is_unspaced);
        let mut found: BTreeMap<(usize, std::cmp::Reverse<usize>), Vec<&str>> = BTreeMap::new();
        for hit in self.finder.find_overlapping_iter(&text) {
            let ((pattern, form, symbol), written) = (&self.patterns[hit.pattern().as_usize()], &text[hit.range()]);
            let is_acronym = !pattern.contains(char::is_lowercase);
            let fits = match form {
                Form::Name if is_acronym && pattern.len() <= 4 => written == pattern,
                Form::Name => !(pattern.starts_with(char::is_uppercase) && written.starts_with(char::is_lowercase)),
                Form::Ticker if !is_shouted => written == pattern,
                Form::Ticker | Form::MarkedTicker => written == pattern && is_marked(&text, hit.range()),
            };
            if fits && stands_alone(&text, hit.range()) {
                found.entry((hit.start(), std::cmp::Reverse(hit.end()))).or_default().push(symbol);
            }
        }
        // A name within a longer one is no mention: Apple Hospitality is not Apple.
        let mut reached = 0;
        let outermost = found.into_iter().filter(|((_, end), _)| {
            let is_further = end.0 > reached;
            reached = reached.max(end.0);
            is_further
        });
        outermost.flat_map(|(_, symbols)| symbols).collect()
    }
}

fn is_legal_form(word: &str) -> bool {
    LEGAL_FORMS.split(' ').any(|form| form.eq_ignore_ascii_case(word.trim_matches(['.', ',', '(', ')'])))
}

/// `The Walt Disney Company` as `Walt Disney`.
fn short_name(name: &str) -> &str {
    let mut name = ["The ", "PT ", "PT. "].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
    // Exchanges' lists go on to describe the security.
    for start in [" Class ", " American Deposit"] {
        name = name.split_once(start).map_or(name, |(company, _)| company.trim_end_matches([',', ' ', '-']));
    }
    while let Some((rest, _)) = name.rsplit_once(' ').filter(|(_, last)| is_legal_form(last)) {
        name = rest.trim_end_matches([',', ' ', '-']);
    }
    CHINESE_LEGAL_FORMS
        .iter()
        .chain(&[".com"])
        .find_map(|form| name.strip_suffix(form).filter(|rest| rest.len() > 3))
        .unwrap_or(name)
}

/// Whether `c` is of a script that puts no space between a name and what follows it.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}')
}

fn stands_alone(text: &str, range: Range<usize>) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    [range.start, range.end].iter().all(|&at| !(text[..at].ends_with(is_letter) && text[at..].starts_with(is_letter)))
}

fn is_marked(text: &str, range: Range<usize>) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let is_number = text[range].starts_with(|c: char| c.is_ascii_digit());
    let exchange = before.trim_end().strip_suffix(':').and_then(|before| before.rsplit([' ', '(']).next());
    let is_exchange =
        |word: &str| ["NYSE", "NASDAQ", "AMEX", "LSE", "TSX", "ASX", "HKEX", "SEHK", "TSE", "IDX"].contains(&word);
    before.ends_with('$') && !is_number
        || before.ends_with(['(', '（']) && after.starts_with([')', '）'])
        || exchange.is_some_and(|word| is_exchange(&word.to_uppercase()))
}
