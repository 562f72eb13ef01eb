//! Importing, inspecting and collecting, as users do.

mod collecting;
mod inspecting;
mod layouts;
mod merging;
mod misreadings;
mod refusals;
mod safety;
mod tools;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use ablate::arrow::array::RecordBatch;
use ablate::arrow::util::display::array_value_to_string;
use ablate::ingest::{Import, Imported, Kind};
use ablate::table::Source;
use ablate::{Dataset, Host, Result};

use crate::pipeline::{assert_holds, repository};

const BAR: &str = "symbol date open high low close volume";
const HEADER: &str = "Date,Open,High,Low,Close,Volume";

/// A folder for a user's files, with the dataset in `data`.
struct Desk {
    folder: tempfile::TempDir,
    market: &'static str,
}

impl Desk {
    fn new() -> Self {
        Self::on("XNYS")
    }

    fn on(market: &'static str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), market }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    fn try_import(&self, kind: Kind, path: &Path, answer: impl FnOnce(&mut Import)) -> Result<Imported> {
        let mut import = Import { market: Some(self.market.parse().unwrap()), ..Import::new(kind, [path]) };
        answer(&mut import);
        import.run(self.path("data"))
    }

    #[track_caller]
    fn import(&self, kind: Kind, name: &str, contents: impl AsRef<[u8]>) -> Imported {
        self.try_import(kind, &self.write(name, contents), |_| ()).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn refusal(&self, kind: Kind, name: &str, contents: impl AsRef<[u8]>) -> String {
        self.try_import(kind, &self.write(name, contents), |_| ()).expect_err("it should be refused").to_string()
    }

    /// The stored rows of a table, as the cells of `columns` with spaces between; `_` is missing.
    fn stored(&self, table: &str, columns: &str) -> Vec<String> {
        let source = Source::parquet(table, &self.path(&format!("data/{table}.parquet"))).unwrap();
        shown(&(source.load)().unwrap(), columns)
    }

    /// The same for the rows that a script sees.
    fn loaded(&self, table: &str, columns: &str) -> Vec<String> {
        let plan = Dataset::open(self.path("data")).unwrap().table(table).unwrap();
        shown(&Host::new(self.path("store")).unwrap().evaluator().evaluate(&plan).unwrap().table, columns)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ablate"));
        command.current_dir(self.folder.path()).args(arguments.split(' '));
        command
    }

    /// All that the command prints.
    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_eq!(status.code(), Some(code), "{text}");
        text
    }
}

fn shown(table: &RecordBatch, columns: &str) -> Vec<String> {
    let cell = |row: usize, name: &str| match table.column_by_name(name).unwrap_or_else(|| panic!("no column {name}")) {
        array if array.is_null(row) => "_".to_owned(),
        array => array_value_to_string(array, row).unwrap().trim_end_matches(".0").to_owned(),
    };
    (0..table.num_rows())
        .map(|row| columns.split(' ').map(|name| cell(row, name)).collect::<Vec<_>>().join(" "))
        .collect()
}

/// A file of flat bars on the days from 2024-01-08 on, from the `first`th weekday.
fn flat_bars(first: usize, closes: &[f64]) -> String {
    let bar = |(day, close)| format!("{},{close},{close},{close},{close},100\n", crate::pipeline::weekday(day));
    format!("{HEADER}\n{}", (first..).zip(closes).map(bar).collect::<String>())
}
