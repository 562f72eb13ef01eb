//! Which stock a row is about.

use std::borrow::Cow;
use std::path::Path;

use super::files::EXTENSIONS;
use super::sheet::narrow;
use crate::market::Market;

/// Words in the names of files and sheets that name no stock.
const GENERIC: &str = "historical history historis historische historicaldata historicalquotes historicalprices data daten \
                       daily day d d1 1d eod ohlc ohlcv bars price prices stock stocks share quote quotes export download \
                       table sheet tabelle book part copy final new old adjusted raw all kurse harga saham news headlines \
                       earnings fundamentals financials berita 历史数据 行情 日线 新闻 工作表";
/// Where a stock trades, as vendors put it beside the ticker.
const PLACES: &str = "us usa nasdaq nyse amex arca nysearca bats otc lse tsx asx hkex sse szse tse idx nse bse krx xetr xetra \
                      xnas xnys xase arcx xlon xhkg xshg xshe xidx dly";

/// A cell's symbol without what keeps a spreadsheet from reading it as a number, as in `'000001` and `="0700"`.
pub(super) fn tidy(cell: &str) -> Cow<'_, str> {
    if cell.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.') && !cell.ends_with(".0") {
        return cell.into();
    }
    let cell = narrow(cell);
    let symbol = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\'' | '"' | '=' | '[' | ']'));
    symbol
        .strip_suffix(".0")
        .filter(|code| code.bytes().all(|byte| byte.is_ascii_digit()))
        .unwrap_or(symbol)
        .to_owned()
        .into()
}

/// A code of digits with the leading zeros that a spreadsheet took, if the market's codes have a fixed length.
pub(super) fn with_zeros(symbol: &str, market: &Market) -> Option<String> {
    let length = match market.name() {
        "XSHG" | "XSHE" | "XKRX" => 6,
        "XHKG" => 4,
        _ => 0,
    };
    (symbol.len() < length && symbol.bytes().all(|byte| byte.is_ascii_digit())).then(|| format!("{symbol:0>length$}"))
}

/// A file's name without its endings.
pub(super) fn stem(path: &Path) -> String {
    let mut name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    while let Some((stem, ending)) = name.rsplit_once('.')
        && EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(ending))
    {
        name.truncate(stem.len());
    }
    name
}

/// Whether `word` is written as tickers are: in capitals and digits, and not as a date.
pub(super) fn is_ticker(word: &str) -> bool {
    word.len() <= 12 && word.chars().all(|c| c.is_ascii_graphic() && !c.is_ascii_lowercase()) && !is_date(word)
}

/// A year, or a date in digits.
pub(super) fn is_date(word: &str) -> bool {
    let is_year = word.len() == 4 && (word.starts_with("19") || word.starts_with("20"));
    word.chars().all(|c| c.is_ascii_digit() || c == '-') && (is_year || word.len() > 6)
}

fn is_generic(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').to_lowercase();
    GENERIC.split(' ').any(|generic| generic == word)
}

fn is_place(word: &str) -> bool {
    PLACES.split(' ').any(|place| place.eq_ignore_ascii_case(word))
}

/// A quarter, half, fiscal year or version, such as `2024Q1`, `FY24` or `v2`.
fn is_edition(word: &str) -> bool {
    let letters = word.trim_matches(|c: char| c.is_ascii_digit() || c == '-');
    letters.len() < word.len() && ["q", "h", "fy", "v"].iter().any(|known| known.eq_ignore_ascii_case(letters))
}

/// Whether a whole name is a ticker, and no word of another meaning.
pub(super) fn is_only_a_ticker(name: &str) -> bool {
    is_ticker(name) && !is_generic(name) && !is_place(name)
}

/// The symbol in the name of a file or sheet, such as `0700.HK`, `BBCA Historical Data (1)` or `AAPL_2020`.
/// There is none if several words could be it.
pub(super) fn in_name(name: &str) -> Option<String> {
    let is_counter = |word: &str| word.len() < 3 && word.chars().all(|c| c.is_ascii_digit() || c == '-');
    let name = name.replace("历史数据", " ");
    let all: Vec<&str> = name.split([' ', '_', ',', '(', ')']).filter(|word| !word.is_empty()).collect();
    // A hyphen joins BRK-B, but parts AAPL-prices and AAPL-2024.
    let parted = |word: &&str| {
        let is_dated = !is_date(word) && word.split('-').skip(1).any(|part| is_date(part) || is_edition(part));
        is_dated && !is_edition(word)
            || word.split('-').any(|part| part.len() > 2 && (is_generic(part) || is_place(part)))
    };
    if let [only] = all[..]
        && is_ticker(only)
        && (only.len() <= 4 || !is_generic(only) && !is_edition(only) && !parted(&only))
    {
        return Some(only.to_owned());
    }
    let words = all.iter().flat_map(|word| word.splitn(if parted(word) { usize::MAX } else { 1 }, '-'));
    let words: Vec<&str> = words.filter(|word| !is_counter(word) && !is_place(word)).collect();
    // ALL and D are tickers too, when they lead in capitals.
    let leads = |word: &str| word == words[0] && word.len() <= 3 && is_ticker(word);
    let mut kept: Vec<&str> =
        words.iter().copied().filter(|word| leads(word) || !is_generic(word) && !is_edition(word)).collect();
    if kept.iter().any(|word| !is_date(word)) {
        kept.retain(|word| !is_date(word));
    } else if words.len() > 1 {
        // A year beside a word such as "prices".
        kept.retain(|word| *word == words[0] && word.len() == 4);
    }
    if kept.iter().any(|word| is_ticker(word)) {
        kept.retain(|word| is_ticker(word));
    }
    kept.retain(|word| word.len() == 4 || !is_date(word));
    kept.dedup();
    (kept.len() == 1).then(|| kept[0].to_owned())
}
