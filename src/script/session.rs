//! Everything outside a script that it can reach while it runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rhai::Position;

use super::{Defaults, Replay, Sandbox, Script, Settings, Trace};
use crate::cancel::Cancellation;
use crate::embed::Supplies;
use crate::error::{Error, Origin, Result};
use crate::eval::Review;
use crate::market::{Dataset, Scramble, Simulation};
use crate::models::net::Layer;
use crate::progress::{Event, Observer};
use crate::registry::Registry;
use crate::report::{self, Findings, Output, Provenance};
use crate::screening::Screener;
use crate::store::{Key, stays_inside};
use crate::study::{Results, Shard, Slurm};
use crate::table::{Evaluator, Operation, Plan, lock};

/// How much of a script's work is done.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Full,
    /// Trials get a few steps.
    Short,
    /// Trials are only looked up.
    Check,
    /// A share of them is trained.
    Shard(Shard),
}

pub(crate) struct Session {
    pub script: Script,
    pub settings: Settings,
    pub data: Option<Dataset>,
    pub out: Option<Output>,
    pub operations: Registry<dyn Operation>,
    pub layers: Registry<dyn Layer>,
    pub supplies: Arc<Supplies>,
    pub cancellation: Cancellation,
    /// Whether the host wants the value of the script's last expression.
    pub gives_value: bool,
    pub evaluator: Evaluator,
    pub effort: Effort,
    pub defaults: Defaults,
    /// Where missing trials are sent, if not to this machine's cores.
    pub slurm: Option<Arc<Slurm>>,
    /// Set in an audit.
    pub scramble: Option<Scramble>,
    /// Set while a run traces the values that the script read.
    pub replay: Option<Replay>,
    pub screener: Mutex<Screener>,
    /// Set for a recipe.
    pub sandbox: Option<Sandbox>,
    /// The script and its imports so far, by name.
    pub files: Mutex<BTreeMap<Arc<str>, Script>>,
    pub studies: Mutex<Vec<Arc<Results>>>,
    pub reviews: Mutex<Vec<Arc<Review>>>,
    pub trace: Mutex<Trace>,
}

impl Session {
    /// A place in the file called `file`.
    pub(super) fn origin(&self, file: Option<&str>, position: Position) -> Option<Origin> {
        let files = lock(&self.files);
        let script = file.and_then(|file| files.get(file)).unwrap_or(&self.script);
        Some(Origin {
            file: script.name.clone(),
            text: script.text.clone(),
            line: position.line()?,
            column: position.position().unwrap_or(1),
        })
    }

    /// A silent session of the same script and inputs, which trains and writes nothing.
    pub(super) fn to_replay(&self, replay: Replay) -> Self {
        Self {
            script: self.script.clone(),
            settings: Settings::new(self.settings.given().into_iter().collect()),
            data: self.data.clone(),
            out: None,
            operations: self.operations.clone(),
            layers: self.layers.clone(),
            supplies: self.supplies.clone(),
            cancellation: self.cancellation.clone(),
            gives_value: false,
            evaluator: self.evaluator.observed_by(Observer::default()),
            effort: Effort::Check,
            defaults: self.defaults,
            slurm: None,
            scramble: None,
            replay: Some(replay),
            screener: Mutex::new(Screener::new(0)),
            sandbox: self.sandbox.clone(),
            files: Mutex::default(),
            studies: Mutex::default(),
            reviews: Mutex::default(),
            trace: Mutex::new(Trace { models: lock(&self.trace).models.clone(), ..Trace::default() }),
        }
    }

    /// The user's dataset, or else a simulated one.
    pub(super) fn dataset(&self, otherwise: &Simulation) -> Result<Dataset> {
        self.data.clone().map_or_else(|| Dataset::simulated(otherwise), Ok)
    }

    /// Whether `data` has the table `name`, on which a lockfile then depends.
    pub(super) fn has_table(&self, data: &Dataset, name: &str) -> bool {
        if self.data.as_ref().is_some_and(|given| given.is_simulated() == data.is_simulated()) {
            let names = std::iter::once(name).chain((name == "prices").then_some("members"));
            lock(&self.trace).tables.extend(names.filter(|name| data.has(name)).map(String::from));
        }
        data.has(name)
    }

    /// A table as it is loaded, or with another future in an audit.
    pub(super) fn loaded(&self, table: Plan, bars: bool) -> Result<Plan> {
        self.scramble.into_iter().try_fold(table, |table, scramble| Plan::of(Scramble { bars, ..scramble }, &[&table]))
    }

    /// Remembers for an audit that the script took `value` out of a table, where it has no time of becoming known.
    pub(super) fn note_reading(&self, origin: Option<&Origin>, value: &impl std::fmt::Debug) {
        if let Some(origin) = origin.filter(|_| self.scramble.is_some()) {
            let mut trace = lock(&self.trace);
            let first = (Key::of(&[]), trace.questions.len());
            let (hash, _) = trace.readings.entry((origin.file.to_string(), origin.line)).or_insert(first);
            *hash = Key::of(format!("{hash}{value:?}").as_bytes());
        }
    }

    /// Records a study that the script has to run before it ends, and gives its index.
    pub(super) fn declare_study(&self, title: &str, origin: Option<&Origin>) -> usize {
        let error = Error::script(format!("the study \"{title}\" is never run")).hint("end it in .run()").at(origin);
        let studies = &mut lock(&self.trace).declared_studies;
        studies.push(Some(error));
        studies.len() - 1
    }

    /// Fails if a study was declared and never run.
    pub(super) fn require_studies_run(&self) -> Result<()> {
        lock(&self.trace).declared_studies.iter().flatten().next().cloned().map_or(Ok(()), Err)
    }

    /// Saves a file that the script names, unless this is no real run. Fails unless it is inside the output folder.
    pub(super) fn write(&self, name: &str, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        if !stays_inside(name) {
            return Err(Error::script(format!("cannot write `{name}`: a script writes only under the output folder"))
                .hint("give a relative path without `..`"));
        }
        match &self.out {
            Some(out) => out.save_for_script(name, &bytes()?).map(drop),
            None if self.effort == Effort::Full => Err(Error::script("this run has no output folder to write to")),
            None => Ok(()),
        }
    }

    /// Puts the backtests and factor tests of tables into the report: once, since a script may screen many factors.
    pub(super) fn finish(&self) -> Result<()> {
        let has_reviews = !lock(&self.reviews).is_empty();
        if has_reviews { self.publish(report::write_page) } else { Ok(()) }
    }

    pub(super) fn publish(&self, write: fn(&Findings<'_>, &Output) -> Result<PathBuf>) -> Result<()> {
        let Some(out) = &self.out else { return Ok(()) };
        let name = Path::new(&*self.script.name).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let provenance = Provenance { name, text: self.script.text.to_string(), settings: self.settings.given() };
        let findings = Findings { studies: &lock(&self.studies), reviews: &lock(&self.reviews), provenance };
        let report = write(&findings, out).map_err(|error| {
            error.hint("free some space or choose another output folder, then run again: stored trials are kept")
        })?;
        self.evaluator.observer.tell(Event::Print(&format!("Report: {}", report.display())));
        Ok(())
    }
}
