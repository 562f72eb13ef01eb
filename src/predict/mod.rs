//! Forecasts of new data by the models that a run saved. Nothing is trained or fitted.

mod changes;
mod choice;
mod day;
mod forecast;
mod recency;
mod recipe;
mod saved;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use choice::Choice;
use choice::Chosen;
pub use forecast::Forecast;
use saved::Folder;
pub(crate) use saved::save;

use crate::cancel::Cancellation;
use crate::error::{Error, Result};
use crate::market::Dataset;
use crate::models::net::Layer;
use crate::registry::Registry;
use crate::sentiment::Stage;
use crate::store::Key;
use crate::table::column::Day;
use crate::table::{Evaluator, Operation};

/// Plans and networks are walked recursively.
const STACK: usize = 32 << 20;

/// The chosen models of one study, in memory.
///
/// ```
/// use ablate::{Dataset, Host, Inputs, Script};
///
/// let folder = tempfile::tempdir()?;
/// let (host, out) = (Host::new(folder.path().join("store"))?, folder.path().join("out"));
/// let script = Script::from_text("example", r#"
///     study("Volume").seeds(1)
///         .trial(|v| dataset().prices.windows("volume", 5).target(traded_return()).fit(ridge()))
///         .backtest(top_k(2))
///         .run();
/// "#);
/// host.run(&script, Inputs { out: Some(out.clone()), ..Inputs::default() })?;
///
/// let today = Dataset::simulated(&Default::default())?;
/// let forecast = host.predictor(&out, None)?.predict(&today, None)?;
/// assert_eq!(forecast.table.num_rows(), 6);
/// println!("{}", forecast.text()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Predictor {
    folder: Folder,
    chosen: Chosen,
    stages: BTreeMap<Key, Arc<Stage>>,
    settings: BTreeMap<String, String>,
    host: Equipment,
}

/// What a host lends to its forecasts.
pub(crate) struct Equipment {
    pub operations: Registry<dyn Operation>,
    pub layers: Registry<dyn Layer>,
    /// Gives its store, threads and observer to each forecast, and remembers no table itself.
    pub evaluator: Evaluator,
    pub cancellation: Cancellation,
}

impl Predictor {
    pub(crate) fn load(folder: &Path, trial: Option<&str>, host: Equipment) -> Result<Self> {
        let folder = Folder::open(folder)?;
        let chosen = choice::choose(&folder, trial)?;
        let stages = folder.stages(chosen.trials.iter().map(|(_, model)| model))?;
        Ok(Self { folder, chosen, stages, settings: BTreeMap::new(), host })
    }

    /// Gives what the run was given with `--set` and a forecast needs again: the path of a table that the script reads,
    /// the folder of a pretrained model, or the address of a translation service.
    #[must_use]
    pub fn with_setting(mut self, name: &str, value: &str) -> Self {
        self.settings.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The forecast from what `data` knew at the decision of `date`, by default its last trading day.
    ///
    /// A stock that cannot be predicted is named in a warning. Fails if none can, if `date` is no trading day, or if the
    /// data lacks a table or a column that the models read.
    pub fn predict(&self, data: &Dataset, date: Option<Day>) -> Result<Forecast> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK);
            let thread =
                thread.spawn_scoped(scope, || self.host.cancellation.govern(|| day::forecast(self, data, date)));
            let thread = thread.map_err(|cause| Error::input(format!("cannot start a thread: {cause}")))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
