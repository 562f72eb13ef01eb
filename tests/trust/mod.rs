//! The audit, recipes, suites, checks and the upkeep of the store.

mod audit;
mod exports;
mod recipes;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;

use ablate::arrow::array::RecordBatch;
use ablate::market::Simulation;
use ablate::table::column::{self, from_numbers, from_texts};
use ablate::{Dataset, Inputs, Script};

use crate::pipeline::*;

fn experiments() -> Vec<(String, ablate::Result<Script>)> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(repository("experiments")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), Script::from_file(path))).collect()
}

/// The least that every bundled experiment runs on.
fn small() -> Inputs {
    let simulation = Simulation { symbols: 6, days: 640, headlines: 1.0, ..Simulation::default() };
    let settings =
        [("seeds", "1"), ("epochs", "1"), ("steps", "4")].map(|(name, value)| (name.to_owned(), value.to_owned()));
    Inputs { data: Some(Dataset::simulated(&simulation).unwrap()), settings: settings.into(), out: None }
}

/// A folder with a dataset of two stocks, in which commands run.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("data/dataset.toml", "market = \"XNYS\"\n");
        save(&walks(&["A", "B"], 200, 0), &desk.path("data/prices.parquet"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ablate"));
        command.current_dir(self.0.path()).env_remove("ABLATE_STORE").env("HF_HUB_OFFLINE", "1");
        command.args(arguments.split_whitespace());
        command
    }

    /// Everything that a command printed, which has to end with `code`.
    #[track_caller]
    pub fn ablate(&self, arguments: &str, code: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(code) && !text.contains("panicked"), "{:?}\n{text}", output.status);
        text
    }
}

/// Four trials that take milliseconds.
const STUDY: &str = r#"
let found = study("Lookback")
    .vary("lookback", [2, 5])
    .seeds(2)
    .trial(|v| dataset().prices.add("x", col("close").change()).windows("x", v.lookback).target(next_close()).split(holdout())
        .fit(input("window").flatten().dense(1), #{ epochs: 2 }))
    .compare("lookback", 5, 2)
    .run();
"#;

/// A study of the predictions of [`STUDY`].
const SEQUEL: &str = r#"
let guesses = found.predictions.filter((col("lookback") == 2) & (col("seed") == 1)).select("predicted");
study("Sequel").seeds(2)
    .trial(|v| dataset().prices.join(guesses, #{ keep: "matched" }).windows("predicted", 1).target(next_close()).split(holdout()).fit(ridge()))
    .run();
"#;

fn files_in(folder: &Path) -> usize {
    std::fs::read_dir(folder).map_or(0, Iterator::count)
}
