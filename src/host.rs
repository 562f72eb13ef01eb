//! The embedding API.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;

use crate::cancel::Cancellation;
use crate::cores::Cores;
use crate::device::Device;
use crate::embed::{Data, HostFunction, Rows, Supplied, Supplies};
use crate::error::Result;
use crate::eval::Review;
use crate::features::{Indicators, Ratios};
use crate::market::{self, Dataset};
use crate::models::net::{self, Layer, Node};
use crate::predict::{Equipment, Predictor};
use crate::progress::{Event, Observer};
use crate::registry::{Named, Registry};
use crate::screening::{RUN_CELL_BUDGET, Screener, Suspect};
use crate::script::{self, Defaults, Effort, Reference, Script, Session, Settings};
use crate::store::Store;
use crate::study::{Results, Slurm};
use crate::table::{Evaluator, Operation, lock, ops};
use crate::{recipe, sentiment, text};

/// Runs scripts. It owns the operations and layers that they can call, and the store that keeps their work.
///
/// ```
/// use ablate::{Host, Inputs, Script};
///
/// let store = tempfile::tempdir()?;
/// let script = Script::from_text("example", r#"
///     study("Does a longer window help?")
///         .vary("lookback", [1, 5])
///         .trial(|v| dataset().prices.windows("volume", v.lookback).target(next_close())
///             .fit(input("window").flatten().dense(1), #{ epochs: 2 }))
///         .compare("lookback", 5, 1)
///         .run();
/// "#);
/// let run = Host::new(store.path())?.run(&script, Inputs::default())?;
/// assert_eq!(run.studies[0].rows.len(), 2 * 3 * 5); // levels, seeds and folds
/// println!("{}", run.studies[0].verdicts[0].judgement.verdict.label());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Host {
    operations: Registry<dyn Operation>,
    layers: Registry<dyn Layer>,
    store: Store,
    cores: Arc<Cores>,
    device: Device,
    slurm: Option<Arc<Slurm>>,
    observer: Observer,
    pub(crate) supplies: Arc<Supplies>,
    pub(crate) cancellation: Cancellation,
}

/// What one run of a script is given.
#[derive(Clone, Default)]
pub struct Inputs {
    /// What `dataset()` returns; by default a simulated market.
    pub data: Option<Dataset>,
    /// Values for parameters and levels for factors, as `--set` spells them. Paths among them may be read.
    pub settings: BTreeMap<String, String>,
    /// Where the results and the report go; by default nothing is written.
    pub out: Option<PathBuf>,
}

/// What came of a script.
#[derive(Default)]
pub struct Run {
    /// Its studies, in the order in which they ran.
    pub studies: Vec<Arc<Results>>,
    /// Its backtests and factor tests of tables, likewise.
    pub reviews: Vec<Arc<Review>>,
}

impl Run {
    pub(crate) fn of(session: &Session) -> Self {
        Self {
            studies: std::mem::take(&mut lock(&session.studies)),
            reviews: std::mem::take(&mut lock(&session.reviews)),
        }
    }

    /// The inputs and results that may be look-ahead.
    pub fn get_suspects(&self) -> impl Iterator<Item = &Suspect> {
        let screenings = self.studies.iter().map(|results| &results.screening);
        screenings.chain(self.reviews.iter().map(|review| &review.screening)).flat_map(|screening| &screening.suspects)
    }

    /// Whether every trial of every study was trained and stored.
    pub fn is_complete(&self) -> bool {
        self.studies.iter().all(|results| results.is_complete())
    }
}

impl Host {
    /// A host with the built-in operations and layers that uses every core, and keeps its work in the folder `store`.
    /// Fails if that cannot be created.
    pub fn new(store: impl Into<PathBuf>) -> Result<Self> {
        let mut operations = Registry::new("operation");
        ops::register(&mut operations);
        market::register(&mut operations);
        text::register(&mut operations);
        sentiment::register(&mut operations);
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        let host = Self {
            operations,
            layers: net::layers(),
            store: Store::open(store.into())?,
            cores: Arc::new(Cores::new(jobs)),
            device: Device::Cpu,
            slurm: None,
            observer: Observer::default(),
            supplies: Arc::default(),
            cancellation: Cancellation::new(),
        };
        Ok(host.supplying(|_| ()).with_operation::<Indicators>().with_operation::<Ratios>())
    }

    /// Trains on up to `jobs` cores at once, over all runs of this host and its clones. Results do not depend on it.
    #[must_use]
    pub fn with_jobs(self, jobs: usize) -> Self {
        Self { cores: Arc::new(Cores::new(jobs)), ..self }
    }

    /// Has networks and encoders compute on `device`. Fails if this build or this machine lacks it.
    pub fn with_device(self, device: Device) -> Result<Self> {
        device.govern(crate::models::device::open).map(|_| Self { device, ..self })
    }

    /// Sends the trials that the store lacks to Slurm. Scripts have to come from files, which the tasks run again.
    #[must_use]
    pub fn with_slurm(self, slurm: Arc<Slurm>) -> Self {
        Self { slurm: Some(slurm), ..self }
    }

    /// Calls `listen`, from any thread, with what scripts print and with their progress.
    #[must_use]
    pub fn with_observer(self, listen: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(listen), ..self }
    }

    /// Stops its runs, checks, audits and verifications with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) once
    /// `token` is cancelled. A host is cheap to clone, so each run can have a token of its own.
    #[must_use]
    pub fn with_cancellation(self, token: Cancellation) -> Self {
        Self { cancellation: token, ..self }
    }

    /// Lets scripts read `rows` as `table("NAME")`, in place of any table of that name. Its names, types and dates are
    /// taken as a file's are. Fails if it has no column, or two of one name.
    pub fn with_table(self, name: &str, rows: &RecordBatch) -> Result<Self> {
        let rows = Rows::foreign(rows).map_err(|error| error.within(format_args!("table `{name}`")))?;
        Ok(self.supplying(|supplies| _ = supplies.tables.insert(name.to_owned(), rows)))
    }

    /// Lets scripts call `NAME(a, b)`, or `a.NAME(b)`. The closure's arguments and result are anything that converts
    /// from and to [`Data`], and its error is shown at the script's line. A run fails if a built-in function has the name.
    ///
    /// It runs on the script's thread, at each call. A table made from tables has to keep or raise their `known_at`;
    /// any other is dated as a file is.
    ///
    /// ```
    /// use ablate::arrow::array::RecordBatch;
    /// use ablate::{Data, Host, Inputs, Script};
    ///
    /// let store = tempfile::tempdir()?;
    /// let host = Host::new(store.path())?.with_function("first", |table: RecordBatch, rows: i64| {
    ///     Ok(table.slice(0, rows.clamp(0, table.num_rows() as i64) as usize))
    /// });
    /// let script = Script::from_text("example", "dataset().prices.first(3).rows()");
    /// assert_eq!(host.eval(&script, Inputs::default())?.0, Data::Integer(3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_function<Arguments>(self, name: &str, function: impl HostFunction<Arguments>) -> Self {
        self.supplying(|supplies| supplies.add_function(name, function))
    }

    fn supplying(mut self, change: impl FnOnce(&mut Supplies)) -> Self {
        change(Arc::make_mut(&mut self.supplies));
        Supplied::register(&mut self.operations, self.supplies.clone());
        self
    }

    /// Lets scripts call `table.NAME(other tables..., options...)`.
    #[must_use]
    pub fn with_operation<O: Operation + Named>(mut self) -> Self {
        self.operations.register::<O>(|operation| operation);
        self
    }

    /// Lets scripts call `network.NAME(other networks..., options...)`.
    #[must_use]
    pub fn with_layer<L: Layer + Named>(mut self) -> Self {
        self.layers.register::<L>(|layer| layer);
        self
    }

    /// The operations, with which saved plans are rebuilt.
    pub fn operations(&self) -> &Registry<dyn Operation> {
        &self.operations
    }

    /// The documentation of all that its scripts can call. Fails if one of its functions has a bad name.
    pub fn reference(&self) -> Result<Reference> {
        Reference::of(&Arc::new(self.session(&Script::from_text("", ""), Inputs::default(), self.evaluator())))
    }

    /// Something that computes the rows of plans, with this host's store.
    pub fn evaluator(&self) -> Evaluator {
        Evaluator::on(self.cores.clone(), self.store.clone().observed_by(self.observer.clone()), self.observer.clone())
            .using(self.device)
    }

    /// Runs a script to its end. Trials that fail are rows of its results.
    ///
    /// Fails on an error in the script, the settings or the data, or if an output cannot be written. Finished trials stay
    /// in the store either way. [`render`](crate::render) shows an error at its script line.
    pub fn run(&self, script: &Script, inputs: Inputs) -> Result<Run> {
        let session = Arc::new(self.session(script, inputs, self.evaluator()));
        Self::complete(&session).map(|_| Run::of(&session))
    }

    /// Runs a script, and gives the value of its last expression too: a table, say, or a map of tables.
    ///
    /// Fails as [`Host::run`] does, or if that value is of a type that [`Data`] lacks.
    pub fn eval(&self, script: &Script, inputs: Inputs) -> Result<(Data, Run)> {
        let session = Arc::new(Session { gives_value: true, ..self.session(script, inputs, self.evaluator()) });
        Ok((Self::complete(&session)?, Run::of(&session)))
    }

    /// The network that is a script's last expression, such as `import "std/models" as m; m::tegru()`, for training on
    /// [`Examples`](crate::samples::Examples) of one's own. Fails as [`Host::run`] does, or if that is no network.
    pub fn network(&self, script: &Script) -> Result<Node> {
        script::network(&Arc::new(self.session(script, Inputs::default(), self.evaluator())))
    }

    /// Loads the models with which a run's output folder `out` forecasts: the trial whose id starts with `trial`, or else
    /// the best on validation for each stock or set of stocks. Nothing is needed from the store that trained them.
    ///
    /// Fails if there is no such trial, or a file is missing, damaged or of a newer format.
    pub fn predictor(&self, out: impl AsRef<std::path::Path>, trial: Option<&str>) -> Result<Predictor> {
        let Self { operations, layers, cancellation, .. } = self.clone();
        Predictor::load(
            out.as_ref(),
            trial,
            Equipment { operations, layers, evaluator: self.evaluator(), cancellation },
        )
    }

    /// Runs the session's script, and leaves its output folder with that run alone.
    pub(crate) fn complete(session: &Arc<Session>) -> Result<Data> {
        let value = script::run(session)?;
        session.out.iter().try_for_each(|out| out.tidy().and_then(|()| recipe::write_lock(session, out)))?;
        Ok(value)
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// An ordinary run, not yet started.
    pub(crate) fn session(&self, script: &Script, inputs: Inputs, evaluator: Evaluator) -> Session {
        Session {
            script: script.clone(),
            settings: Settings::new(inputs.settings),
            data: inputs.data,
            out: inputs.out.map(crate::report::Output::new),
            operations: self.operations.clone(),
            layers: self.layers.clone(),
            supplies: self.supplies.clone(),
            cancellation: self.cancellation.clone(),
            gives_value: false,
            evaluator,
            effort: Effort::Full,
            defaults: Defaults::Current,
            slurm: self.slurm.clone(),
            scramble: None,
            replay: None,
            screener: Mutex::new(Screener::new(RUN_CELL_BUDGET)),
            sandbox: None,
            files: Mutex::default(),
            studies: Mutex::default(),
            reviews: Mutex::default(),
            trace: Mutex::default(),
        }
    }
}
