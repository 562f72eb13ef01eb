//! Times whole imports, from CSV files on disk to the dataset's Parquet file, at two sizes.
//! With a folder as its argument it leaves the files there, for benches/peers/csv_to_parquet.py.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ablate::ingest::{Import, Kind};
use ablate::random::Random;
use ablate::table::column::Day;
use serde_json::json;

type Failure = Box<dyn std::error::Error>;

/// The bars of one stock, each as `line` writes its day and its open, high, low, close and volume.
fn history(stock: usize, days: usize, line: impl Fn(Day, [f64; 5]) -> String) -> String {
    let (mut random, mut close) = (Random::new(stock as u64), 100.0);
    let bar = |day: usize| {
        let open = close;
        close *= (0.02 * random.normal()).exp();
        let volume = (1e6 * random.normal().exp()).round();
        let weekday = Day(4 + (day / 5 * 7 + day % 5) as i32 + 7 * 1500);
        line(weekday, [open, open.max(close) * 1.01, open.min(close) * 0.99, close, volume])
    };
    (0..days).map(bar).collect()
}

fn plain(day: Day, [open, high, low, close, volume]: [f64; 5]) -> String {
    format!("{day},{open:.4},{high:.4},{low:.4},{close:.4},{volume}\n")
}

/// Writes `rows` rows of a case into `folder`.
fn write(case: &str, rows: usize, folder: &Path) -> Result<(), Failure> {
    const HEADER: &str = "Date,Open,High,Low,Close,Volume\n";
    let stocks = |line: &dyn Fn(usize, Day, [f64; 5]) -> String| -> String {
        (0..rows / 2_500).map(|stock| history(stock, 2_500, |day, bar| line(stock, day, bar))).collect()
    };
    let text = match case {
        "small files" => {
            let file = |stock| {
                std::fs::write(folder.join(format!("S{stock}.csv")), [HEADER, &history(stock, 250, plain)].concat())
            };
            return Ok((0..rows / 250).try_for_each(file)?);
        }
        "prices" => format!("Symbol,{HEADER}{}", stocks(&|stock, day, bar| format!("S{stock},{}", plain(day, bar)))),
        "decimal commas" => {
            let line = |stock, day: Day, bar| {
                let figures = plain(day, bar)[10..].replace(',', ";").replace('.', ",");
                format!("S{stock};{}{figures}", day.civil().strftime("%d.%m.%Y"))
            };
            format!("Symbol;{}{}", HEADER.replace(',', ";"), stocks(&line))
        }
        _ => {
            let mut text = "symbol,published,title\n".to_owned();
            for row in 0..rows {
                let (time, stock) =
                    (jiff::Timestamp::from_second(1_500_000_000 + 17 * row as i64)?, row * 7_919 % 3_000);
                writeln!(
                    text,
                    "S{stock},{time},\"Shares of company {stock} move, as analysts weigh report number {row}\""
                )?;
            }
            text
        }
    };
    Ok(std::fs::write(folder.join("all.csv"), text)?)
}

fn main() -> Result<(), Failure> {
    let scratch = tempfile::tempdir()?;
    let root = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .map_or(scratch.path().into(), PathBuf::from);
    for case in ["prices", "small files", "decimal commas", "news"] {
        for rows in [500_000, 5_000_000] {
            let (files, data) = (root.join(format!("{case} {rows}")), scratch.path().join("data"));
            std::fs::create_dir_all(&files)?;
            write(case, rows, &files)?;
            let kind = if case == "news" { Kind::News } else { Kind::Prices };
            let import = Import { market: Some("XNYS".parse()?), ..Import::new(kind, [files]) };
            let mut least = f64::INFINITY;
            for _ in 0..3 {
                let start = Instant::now();
                assert_eq!(import.run(&data)?.added, rows);
                least = least.min(start.elapsed().as_secs_f64());
                std::fs::remove_dir_all(&data)?;
            }
            println!(
                "{}",
                json!({ "case": case, "rows": rows, "ms": (least * 1e3).round(), "rows_per_s": (rows as f64 / least).round() })
            );
        }
    }
    Ok(())
}
