//! Forecasts of new data with what a run saved.

mod choice;
mod command;
mod faults;
mod sentiment;
mod studies;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ablate::arrow::array::{AsArray, BooleanArray, RecordBatch};
use ablate::arrow::compute::{cast, filter_record_batch};
use ablate::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use ablate::market::{Simulation, TABLES};
use ablate::study::Results;
use ablate::table::column::{self, DAY, Day};
use ablate::table::{Grid, Value};
use ablate::{Dataset, Forecast, Host, Predictor, Result};

pub use crate::pipeline::{Lab, assert_holds, save};

/// A researcher's desk: a dataset in `data/`, runs that write to `out/`, and a second host, with an empty store, that
/// forecasts.
pub struct Desk {
    pub lab: Lab,
}

impl Desk {
    /// With the files of a simulated market.
    pub fn simulated(market: Simulation) -> Self {
        let (data, desk) = (Dataset::simulated(&market).unwrap(), Self { lab: Lab::new() });
        std::fs::create_dir(desk.path("data")).unwrap();
        std::fs::write(desk.path("data/dataset.toml"), "market = \"XNYS\"\n").unwrap();
        TABLES.into_iter().for_each(|name| save(&stored(&data, name), &desk.path(&format!("data/{name}.parquet"))));
        let data = desk.path("data");
        desk.on(data)
    }

    /// With three stocks over 200 days, to 2018-10-08.
    pub fn small() -> Self {
        Self::simulated(Simulation { symbols: 3, days: 200, ..Simulation::default() })
    }

    /// With the dataset in another folder.
    pub fn on(mut self, data: PathBuf) -> Self {
        (self.lab.inputs.data, self.lab.inputs.out) = (Some(Dataset::open(data).unwrap()), Some(self.path("out")));
        self
    }

    /// With `--set` values, as in `seeds=1 epochs=2`.
    pub fn set(self, settings: &str) -> Self {
        let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        Self { lab: pairs.fold(self.lab, |lab, (name, value)| lab.set(name, value)) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.folder.path().join(name)
    }

    pub fn data(&self) -> &Dataset {
        self.lab.inputs.data.as_ref().unwrap()
    }

    /// Runs a script in which `data` is the dataset, and gives its first study.
    pub fn run(&self, code: &str) -> std::sync::Arc<Results> {
        let run = self.lab.run(&format!("let data = dataset(); {code}"));
        run.unwrap_or_else(|error| panic!("{}", ablate::render(&error))).studies.remove(0)
    }

    pub fn predictor(&self, trial: Option<&str>) -> Result<Predictor> {
        Host::new(self.path("other store")).unwrap().predictor(self.path("out"), trial)
    }

    /// The forecast for the last day of `data` by the default trials.
    pub fn forecast(&self, data: &Dataset) -> Result<Forecast> {
        self.predictor(None)?.predict(data, None)
    }

    /// A copy of the dataset in which `change` has had each table.
    pub fn changed(&self, conventions: &str, change: impl Fn(&str, RecordBatch) -> RecordBatch) -> Dataset {
        let folder = tempfile::tempdir_in(self.path("")).unwrap().keep();
        std::fs::write(folder.join("dataset.toml"), conventions).unwrap();
        for name in TABLES.into_iter().filter(|name| self.data().has(name)) {
            save(&change(name, stored(self.data(), name)), &folder.join(format!("{name}.parquet")));
        }
        Dataset::open(folder).unwrap()
    }

    /// The dataset as it stood at `instant` of `date`, whose headlines nobody has labelled. Earnings dates are scheduled.
    pub fn as_of(&self, conventions: &str, date: Day, instant: i64) -> Dataset {
        self.changed(conventions, |name, mut table| match name {
            "prices" => until(&table, "date", i64::from(date.0) * DAY),
            "fundamentals" => until(&table, "filed", i64::from(date.0) * DAY),
            "news" => {
                table.schema().index_of("label").into_iter().for_each(|at| _ = table.remove_column(at));
                until(&table, "published", instant)
            }
            _ => table,
        })
    }
}

pub const NEW_YORK: &str = "market = \"XNYS\"";

/// A table as its file has it.
fn stored(data: &Dataset, name: &str) -> RecordBatch {
    (data.table(name).unwrap().sources()[name].load)().unwrap()
}

/// The rows whose date or time in the column `name` is no later than `instant`.
pub fn until(table: &RecordBatch, name: &str, instant: i64) -> RecordBatch {
    let times = cast(table.column_by_name(name).unwrap(), &DataType::Timestamp(TimeUnit::Microsecond, None)).unwrap();
    let times = cast(&times, &DataType::Int64).unwrap();
    let kept = times.as_primitive::<Int64Type>().iter().map(|time| Some(time? <= instant));
    filter_record_batch(table, &kept.collect::<BooleanArray>()).unwrap()
}

type Row = BTreeMap<String, Value>;

pub fn rows(table: &RecordBatch) -> Vec<Row> {
    let Grid { header, rows } = Grid::of(table).unwrap();
    rows.into_iter().map(|row| header.iter().map(|name| name.to_lowercase()).zip(row).collect()).collect()
}

/// The study's own predictions of `date` by the forecast's trials.
fn of_the_run(results: &Results, forecast: &Forecast) -> Vec<Row> {
    let all = (results.plan("predictions").unwrap().sources()["predictions"].load)().unwrap();
    let of_date: BooleanArray =
        column::dates(&all, "date").unwrap().iter().map(|date| Some(date? == forecast.date.0)).collect();
    let mut own = rows(&filter_record_batch(&all, &of_date).unwrap());
    own.retain(|row| forecast.choices.iter().any(|choice| row["trial"] == choice.trial.as_str().into()));
    own
}

/// The forecast has the stocks that the run predicted on its day, with the same figures to 1e-5.
#[track_caller]
pub fn assert_agrees(forecast: &Forecast, results: &Results) {
    let (found, expected) = (rows(&forecast.table), of_the_run(results, forecast));
    assert!(!found.is_empty() && found.len() == expected.len(), "{found:?}\n{expected:?}\n{:?}", forecast.warnings);
    for row in &expected {
        let same = found.iter().find(|other| other["symbol"] == row["symbol"]).unwrap();
        for (name, value) in row.iter().filter(|(name, _)| *name == "predicted" || name.starts_with("p_")) {
            let near = value.number().zip(same[name].number()).is_some_and(|(a, b)| (a - b).abs() < 1e-5);
            assert!(near || *value == same[name], "{name}: {same:?} against {row:?}");
        }
    }
}
