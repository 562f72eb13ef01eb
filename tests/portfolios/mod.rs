//! Backtests, factor tests and the flat models, through scripts as a user writes them.

mod baselines;
mod engine;
mod peers;
mod studies;

use std::sync::Arc;

use ablate::arrow::array::RecordBatch;
use ablate::eval::Review;
use ablate::table::column::{self, from_dates, from_numbers, from_texts};
use ablate::table::{Grid, Value};
use ablate::{Dataset, Host, Inputs, Result, Run, Script};

/// Monday, 2021-03-01.
const MONDAY: i32 = 18_687;
const NONE: f64 = f64::NAN;

/// One stock on one day, with columns for scripts to read.
#[derive(Clone, Debug)]
struct Bar {
    symbol: String,
    date: i32,
    open: f64,
    close: f64,
    adjusted: f64,
    volume: f64,
    score: f64,
    size: f64,
}

/// The date of the weekday that is `day` after [`MONDAY`].
fn date(day: usize) -> i32 {
    MONDAY + (day / 5 * 7 + day % 5) as i32
}

/// A stock's bars from its open, close and score on each day. A close of [`NONE`] is no bar, and an open of it no trade.
fn stock(symbol: &str, days: &[(f64, f64, f64)]) -> Vec<Bar> {
    let bar = |(day, &(open, close, score)): (usize, &(f64, f64, f64))| {
        let volume = f64::from(!open.is_nan());
        Bar { symbol: symbol.to_owned(), date: date(day), open, close, adjusted: close, volume, score, size: 0.0 }
    };
    days.iter().enumerate().map(bar).filter(|bar| !bar.close.is_nan()).collect()
}

fn prices(bars: &[Bar]) -> RecordBatch {
    let numbers = |value: fn(&Bar) -> f64| from_numbers(bars.iter().map(value).collect());
    let sector = |bar: &Bar| format!("sector {}", bar.symbol[1..].parse::<usize>().unwrap_or(0) % 3);
    RecordBatch::try_from_iter([
        ("symbol", from_texts(bars.iter().map(|bar| &bar.symbol))),
        ("date", from_dates(bars.iter().map(|bar| bar.date))),
        ("open", numbers(|bar| bar.open)),
        ("high", numbers(|bar| bar.open.max(bar.close))),
        ("low", numbers(|bar| bar.open.min(bar.close))),
        ("close", numbers(|bar| bar.close)),
        ("adj_close", numbers(|bar| bar.adjusted)),
        ("volume", numbers(|bar| bar.volume)),
        ("score", numbers(|bar| bar.score)),
        ("size", numbers(|bar| bar.size)),
        ("sector", from_texts(bars.iter().map(sector))),
    ])
    .unwrap()
}

/// In Shanghai, where a symbol of six digits has price limits and any other has none.
fn dataset(bars: &[Bar], members: Option<RecordBatch>) -> Dataset {
    let tables = [("prices", prices(bars))].into_iter().chain(members.map(|members| ("members", members)));
    Dataset::from_tables(serde_json::from_value("XSHG".into()).unwrap(), tables).unwrap()
}

fn run_with(inputs: Inputs, script: &str) -> Result<Run> {
    let store = tempfile::tempdir().unwrap();
    Host::new(store.path())?.with_jobs(1).run(&Script::from_text("test", script), inputs)
}

/// Runs a script in which `p` is the prices.
fn run(data: &Dataset, script: &str) -> Result<Run> {
    run_with(Inputs { data: Some(data.clone()), ..Inputs::default() }, &format!("let p = dataset().prices; {script}"))
}

fn review(bars: &[Bar], script: &str) -> Arc<Review> {
    run(&dataset(bars, None), script).unwrap().reviews.remove(0)
}

fn refusal(bars: &[Bar], script: &str) -> String {
    run(&dataset(bars, None), script).err().expect("the script is refused").to_string()
}

fn numbers(review: &Review, table: &str, name: &str) -> Vec<f64> {
    column::numbers(&review.dated_table(table).unwrap(), name).unwrap()
}

fn summary(review: &Review, name: &str) -> Grid {
    review.summaries().into_iter().find(|(known, _)| *known == name).unwrap().1
}

/// The first arm's value of a figure.
fn figure(review: &Review, name: &str) -> f64 {
    let at = review.tool.figures().iter().position(|figure| figure.metric().name() == name).unwrap();
    review.readings(&review.entries[0])[0].1[at].value
}

/// The first run's count of what starts with `what`.
fn count(review: &Review, what: &str) -> usize {
    let counts = &review.entries[0].seeds[0].1.counts.0;
    counts.iter().filter(|(known, _)| known.starts_with(what)).map(|(_, count)| count).sum()
}

/// Each order as "day symbol side reason".
fn orders(review: &Review) -> Vec<String> {
    let table = review.dated_table("orders").unwrap();
    let dates = column::dates(&table, "date").unwrap();
    let cells = ["symbol", "side", "reason"].map(|name| Grid::cells(table.column_by_name(name).unwrap()).unwrap());
    let line = |row: usize| {
        let day = (0..).find(|&day| date(day) == dates.value(row)).unwrap();
        let words = cells.iter().map(|column| &column[row]).map(Value::to_string);
        format!("{day} {}", words.collect::<Vec<_>>().join(" ").trim_end())
    };
    (0..table.num_rows()).map(line).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let same = (found - expected).abs() < 1e-9 || (found.is_nan() && expected.is_nan());
        assert!(same, "{what}[{at}]: {found}, expected {expected}");
    }
}
