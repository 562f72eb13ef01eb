//! A review as tables: the files of the output folder, and what a script can build on.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};

use super::{Entry, Reading, Review, Tool, Trace};
use crate::error::{Error, Result};
use crate::eval::factor::{IC, IC_T, MEAN};
use crate::table::column::ALWAYS;
use crate::table::expr::Statistic;
use crate::table::{Grid, Plan, SYMBOL, Source, Value};

impl Tool {
    /// The names of its tables with a row for each seed and day.
    pub fn dated_tables(&self) -> &'static [&'static str] {
        match self {
            Self::Backtest(..) => &["daily", "orders", "holdings"],
            Self::FactorTest(_) => &["daily"],
        }
    }
}

impl Review {
    /// The tables that sum it up, by name: `metrics` and `counts`, and for a factor test `layers` and `decay`.
    pub fn summaries(&self) -> Vec<(&'static str, Grid)> {
        let mut grids = vec![("metrics", self.metrics()), ("counts", self.counts())];
        if let Tool::FactorTest(test) = &self.tool {
            let horizons: Vec<usize> = test.get_horizons().iter().map(|days| days.get()).collect();
            grids.extend([("layers", self.layers(test.layers, horizons[0])), ("decay", self.decay(&horizons))]);
        }
        grids
    }

    /// One of [`Tool::dated_tables`], with each row's arm and seed if it comes from a study.
    /// Fails if there is none of that name.
    pub fn dated_table(&self, name: &str) -> Result<RecordBatch> {
        let unknown = || {
            let names = self.summaries().into_iter().map(|(name, _)| name);
            Error::unknown("table", name, self.tool.dated_tables().iter().copied().chain(names))
                .within(self.tool.name())
        };
        let table = |trace: &Trace| match trace.tables.iter().find(|(known, _)| *known == name) {
            Some((_, table)) => Ok(table.clone()),
            None if name == "daily" => trace.daily.table(),
            None => Err(unknown()),
        };
        let runs: Vec<(&Entry, &(u64, Trace))> =
            self.entries.iter().flat_map(|entry| entry.seeds.iter().map(move |run| (entry, run))).collect();
        let parts = runs.iter().map(|(_, (_, trace))| table(trace)).collect::<Result<Vec<_>>>()?;
        let first = parts.first().ok_or_else(|| Error::trial("no arm has a seed whose trials all finished"))?;
        let whole = concat_batches(first.schema_ref(), &parts)?;

        let repeats = (0..).zip(&parts).flat_map(|(run, part)| std::iter::repeat_n(run, part.num_rows()));
        let positions = UInt32Array::from_iter_values(repeats);
        let repeated = |values: Vec<Value>| take(&Grid::array(values.iter()), &positions, None);
        let mut columns: Vec<(String, ArrayRef)> = Vec::new();
        for (at, factor) in self.factors.iter().enumerate() {
            let name = match whole.column_by_name(factor) {
                Some(_) if factor == SYMBOL => continue,
                Some(_) => format!("{factor}_level"),
                None => factor.clone(),
            };
            columns.push((name, repeated(runs.iter().map(|(entry, _)| entry.levels[at].clone()).collect())?));
        }
        if runs.len() > 1 || !self.factors.is_empty() {
            columns.push(("seed".to_owned(), repeated(runs.iter().map(|(_, run)| (run.0 as usize).into()).collect())?));
        }
        let names = whole.schema_ref().fields().iter().map(|field| field.name().clone());
        Ok(RecordBatch::try_from_iter(columns.into_iter().chain(names.zip(whole.columns().to_vec())))?)
    }

    /// The table `name` for a script. A summary is known when the last day was. Fails if there is none of that name.
    pub fn plan(&self, name: &str) -> Result<Plan> {
        let table = match self.summaries().into_iter().find(|(known, _)| *known == name) {
            Some((_, grid)) => {
                let traces = self.entries.iter().flat_map(|entry| &entry.seeds);
                let last = traces.flat_map(|(_, trace)| &trace.daily.known_at).copied().max().unwrap_or(ALWAYS);
                grid.to_table(last)?
            }
            None => self.dated_table(name)?,
        };
        let mut source = Source::table(name, &table)?;
        source.notes = self.notes.iter().map(|note| (**note).clone()).collect();
        Ok(Plan::read(source))
    }

    /// The mean excess return of an entry's layer, from 1, over the day's stocks.
    pub fn layer_excess(&self, entry: &Entry, layer: usize, horizon: usize) -> Reading {
        self.mean_of(entry, &format!("layer_{layer}_excess"), horizon)
    }

    /// The mean of a series of returns over `horizon` days.
    pub fn mean_of(&self, entry: &Entry, series: &str, horizon: usize) -> Reading {
        Reading::judged(MEAN.estimate_of(series, horizon - 1, &entry.alone()), self.alpha)
    }

    /// Each entry's rows, after its levels.
    fn grid(&self, header: &[&str], rows: impl Fn(&Entry) -> Vec<Vec<Value>>) -> Grid {
        let factor =
            |name: &String| if header.contains(&name.as_str()) { format!("{name}_level") } else { name.clone() };
        let mut grid = Grid::new(self.factors.iter().map(factor).chain(header.iter().map(|name| (*name).to_owned())));
        for entry in &self.entries {
            grid.rows.extend(rows(entry).into_iter().map(|row| [entry.levels.clone(), row].concat()));
        }
        grid
    }

    fn metrics(&self) -> Grid {
        self.grid(&["baseline", "metric", "value", "low", "high"], |entry| {
            let rows = self.readings(entry).into_iter().flat_map(|(baseline, readings)| {
                self.tool.figures().iter().zip(readings).map(move |(figure, reading)| {
                    let names = [baseline.map_or(Value::Missing, Value::from), figure.metric().name().into()];
                    names.into_iter().chain(cells(reading)).collect()
                })
            });
            rows.collect()
        })
    }

    fn counts(&self) -> Grid {
        self.grid(&["seed", "count", "what"], |entry| {
            let rows = entry.seeds.iter().flat_map(|(seed, trace)| {
                trace
                    .counts
                    .0
                    .iter()
                    .map(|(what, &count)| vec![(*seed as usize).into(), count.into(), what.as_str().into()])
            });
            rows.collect()
        })
    }

    fn layers(&self, layers: usize, horizon: usize) -> Grid {
        self.grid(&["layer", "mean_return", "excess", "low", "high"], |entry| {
            let row = |layer: usize| {
                let mean = self.mean_of(entry, &format!("layer_{layer}"), horizon).value;
                [layer.into(), mean.into()].into_iter().chain(cells(self.layer_excess(entry, layer, horizon))).collect()
            };
            (1..=layers).map(row).collect()
        })
    }

    fn decay(&self, horizons: &[usize]) -> Grid {
        let header =
            ["horizon", "ic", "ic_low", "ic_high", "ic_t", "rank_ic", "rank_ic_low", "rank_ic_high", "rank_ic_t"];
        self.grid(&header, |entry| {
            let row = |&days: &usize| {
                let figures = ["ic", "rank_ic"].map(|name| format!("{name}_{days}")).into_iter().flat_map(|series| {
                    let t = entry.seeds.iter().map(|(_, trace)| IC_T.of_series(trace.daily.get(&series), days - 1));
                    cells(Reading::judged(IC.estimate_of(&series, days - 1, &entry.alone()), self.alpha))
                        .into_iter()
                        .chain([Statistic::Mean.of(t).into()])
                });
                [days.into()].into_iter().chain(figures).collect()
            };
            horizons.iter().map(row).collect()
        })
    }
}

fn cells(Reading { value, low, high }: Reading) -> [Value; 3] {
    [value, low, high].map(Value::from)
}
