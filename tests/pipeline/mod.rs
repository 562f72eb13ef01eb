//! Scripts run through `Host` and through the command, from tables to the report.

mod command;
mod cstock;
mod datasets;
mod embedding;
mod errors;
mod events;
mod expressions;
mod golden;
mod han;
mod headlines;
pub mod real_data;
mod samples;
mod sentiment;
mod studies;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ablate::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use ablate::table::column::{Day, from_dates, from_instants, from_numbers, from_texts};
use ablate::{Dataset, Event, Host, Inputs, Result, Run, Script};
use serde_json::Value;

/// A network that trains in milliseconds.
pub const TINY: &str = r#"input("window").flatten().dense(1), #{ epochs: 2 }"#;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A host with a store of its own, and what its scripts print.
pub struct Lab {
    pub folder: tempfile::TempDir,
    pub host: Host,
    pub inputs: Inputs,
    printed: Arc<Mutex<Vec<String>>>,
}

impl Lab {
    pub fn new() -> Self {
        let (folder, printed) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let log = printed.clone();
        let host = Host::new(folder.path().join("store")).unwrap().with_observer(move |event| {
            if let Event::Print(text) = event {
                log.lock().unwrap().push(text.to_owned());
            }
        });
        Self { folder, host, inputs: Inputs::default(), printed }
    }

    /// On a New York dataset of these tables.
    pub fn on<'a>(tables: impl IntoIterator<Item = (&'a str, RecordBatch)>) -> Self {
        let mut lab = Self::new();
        lab.inputs.data = Some(Dataset::from_tables("XNYS".parse().unwrap(), tables).unwrap());
        lab
    }

    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.inputs.settings.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Saves a table, and gives its path to the script as the parameter `name`.
    pub fn with_file(self, name: &str, table: &RecordBatch) -> Self {
        let path = self.folder.path().join(format!("{name}.parquet"));
        save(table, &path);
        self.set(name, path.to_str().unwrap())
    }

    pub fn run(&self, script: &str) -> Result<Run> {
        self.host.run(&Script::from_text("test.rhai", script), self.inputs.clone())
    }

    pub fn run_file(&self, path: &str) -> Run {
        let run = self.host.run(&Script::from_file(repository(path)).unwrap(), self.inputs.clone());
        run.unwrap_or_else(|error| panic!("{}", ablate::render(&error)))
    }

    pub fn printed(&self) -> Vec<String> {
        std::mem::take(&mut self.printed.lock().unwrap())
    }

    /// The value of a script's last expression; `data` is the dataset.
    pub fn eval(&self, code: &str) -> Value {
        let script = format!("let data = dataset(); print(#{{ value: {{ {code} }} }}.to_json());");
        self.run(&script).unwrap_or_else(|error| panic!("{}", ablate::render(&error)));
        serde_json::from_str::<Value>(&self.printed().pop().unwrap()).unwrap()["value"].take()
    }

    /// The message and hint of a script that has to fail.
    pub fn refusal(&self, code: &str) -> String {
        self.run(&format!("let data = dataset(); {code}")).err().expect("the script should fail").to_string()
    }
}

pub fn save(table: &RecordBatch, path: &Path) {
    std::fs::write(path, ablate::table::files::to_parquet(table).unwrap()).unwrap();
}

pub fn table<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

/// `table` with `columns` added or replaced.
pub fn with<'a>(original: &'a RecordBatch, columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let new: Vec<_> = columns.into_iter().collect();
    let old = original
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .zip(original.columns().iter().cloned());
    table(old.filter(|(name, _)| new.iter().all(|(replaced, _)| replaced != name)).chain(new.clone()))
}

pub fn numbers(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

/// The empty text is null.
pub fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(values.iter().map(|text| Some(*text).filter(|text| !text.is_empty())).collect::<StringArray>())
}

pub fn dates(values: &[&str]) -> ArrayRef {
    from_dates(values.iter().map(|date| Day::parse(date).unwrap().0))
}

pub fn instants(values: &[&str]) -> ArrayRef {
    from_instants(values.iter().map(|time| time.parse::<jiff::Timestamp>().unwrap().as_microsecond()))
}

/// Weekday number `count` from Monday 2024-01-08, when New York closes at 21:00 UTC.
pub fn weekday(count: usize) -> Day {
    Day(Day::parse("2024-01-08").unwrap().0 + (count / 5 * 7 + count % 5) as i32)
}

/// Bars of (symbol, weekday, close) that open and stay at their close.
pub fn bars(rows: &[(&str, usize, f64)]) -> RecordBatch {
    let closes = from_numbers(rows.iter().map(|row| row.2).collect());
    let keys = [
        ("symbol", from_texts(rows.iter().map(|row| row.0))),
        ("date", from_dates(rows.iter().map(|row| weekday(row.1).0))),
    ];
    let prices = ["open", "high", "low", "close"].map(|name| (name, closes.clone()));
    table(keys.into_iter().chain(prices).chain([("volume", numbers(&vec![100.0; rows.len()]))]))
}

/// A random walk of `days` bars for each symbol.
pub fn walks(symbols: &[&str], days: usize, seed: u64) -> RecordBatch {
    let mut rows = Vec::new();
    for symbol in symbols {
        let (mut random, mut close) = (ablate::random::Random::new(seed).fork(symbol), 100.0);
        for day in 0..days {
            close *= (0.02 * random.normal()).exp();
            rows.push((*symbol, day, close));
        }
    }
    bars(&rows)
}

#[track_caller]
pub fn assert_close(found: &Value, expected: &[Option<f64>], what: &str) {
    let found: Vec<Option<f64>> = serde_json::from_value(found.clone()).unwrap();
    let agree = |(a, b): (&Option<f64>, &Option<f64>)| a.zip(*b).map_or(a == b, |(a, b)| (a - b).abs() < 1e-7);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(agree), "{what}:\n{found:?}\n{expected:?}");
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
