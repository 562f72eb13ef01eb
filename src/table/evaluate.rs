//! Computes the rows of plans, each distinct node once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::memory::Memory;
use super::plan::Step;
use super::{Note, Operation, Plan, Source, column, files};
use crate::cancel;
use crate::cores::Cores;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::progress::Observer;
use crate::store::{self, Store, TABLES as SHELF};

/// Where the store has what operations learned.
const KEPT: &str = "stages";

/// Raise this when operations give other times or notes, which changes no saved model, so that stored tables are redone.
const STORED_TABLE_REVISION: u32 = 2;

fn get_store_key(plan: &Plan) -> store::Key {
    store::Key::of_json(&(STORED_TABLE_REVISION, plan.id()))
}

/// A table's rows, with the notes of every operation that led to them.
#[derive(Clone)]
pub struct Computed {
    /// The rows.
    pub table: RecordBatch,
    /// Each distinct note, earliest first.
    pub notes: Vec<Arc<Note>>,
}

impl Computed {
    /// The figures that the last measuring stage noted, as a table known when all rows are. Fails if there are none.
    pub fn figures(&self) -> Result<Plan> {
        let grid = self
            .notes
            .iter()
            .rev()
            .find_map(|note| if let Note::Figures { grid, .. } = &**note { Some(grid) } else { None });
        let grid =
            grid.ok_or_else(|| Error::script("no stage of this table measures anything").hint("`learn` does"))?;
        let last = column::known_at(&self.table)?.into_iter().max().unwrap_or(column::ALWAYS);
        Ok(Plan::read(Source::table("figures", &grid.to_table(last)?)?))
    }
}

impl Note {
    /// Each of `notes` once, in order.
    pub(crate) fn distinct(notes: impl IntoIterator<Item = Arc<Self>>) -> Vec<Arc<Self>> {
        let mut distinct = Vec::new();
        for note in notes {
            if !distinct.contains(&note) {
                distinct.push(note);
            }
        }
        distinct
    }
}

/// What an operation may use besides its inputs.
pub struct Context<'a> {
    evaluator: &'a Evaluator,
    plan: &'a Plan,
    notes: Mutex<Vec<Note>>,
}

impl Context<'_> {
    /// The schema that the operation promised.
    pub fn schema(&self) -> &SchemaRef {
        self.plan.schema()
    }

    /// The store, for work that is kept piece by piece.
    pub fn store(&self) -> &Store {
        &self.evaluator.store
    }

    /// How many threads the operation may use. Its output must not depend on that.
    pub fn jobs(&self) -> usize {
        self.evaluator.jobs
    }

    /// Fails if the run has been cancelled. A long operation calls this now and then, on the thread that it was given.
    pub fn check_cancelled(&self) -> Result<()> {
        cancel::check()
    }

    /// Stores what the operation learned, for [`Evaluator::kept`]. Fails if the store cannot be written.
    pub(crate) fn keep(&self, learned: &[u8]) -> Result<()> {
        self.store().put(KEPT, self.plan.id(), learned)
    }

    /// Adds a note to the report.
    pub fn note(&self, note: Note) {
        lock(&self.notes).push(note);
    }

    /// Reports rows that were dropped or changed, if there are any.
    pub fn count(&self, table: &str, reason: &str, rows: usize) {
        if rows > 0 {
            self.note(Note::Count { table: table.to_owned(), reason: reason.to_owned(), rows });
        }
    }

    /// A callback that shows the progress of a long task, given the units done and their total.
    pub fn progress(&self, task: String) -> impl Fn(u64, u64) + Sync + '_ {
        self.evaluator.observer.progress(task)
    }
}

/// Computes plans. Threads may share one: they wait for a table that another is computing.
pub struct Evaluator {
    /// Where costly tables are kept.
    pub store: Store,
    /// How many threads to use.
    pub jobs: usize,
    /// Who hears of progress.
    pub observer: Observer,
    /// Where networks and encoders compute.
    pub(crate) device: Device,
    /// The cores on which trials train.
    pub(crate) cores: Arc<Cores>,
    memory: Arc<Mutex<Memory>>,
}

impl Evaluator {
    /// An evaluator that remembers nothing yet.
    pub fn new(store: Store, jobs: usize, observer: Observer) -> Self {
        Self::on(Arc::new(Cores::new(jobs)), store, observer)
    }

    /// One that shares its cores with others.
    pub(crate) fn on(cores: Arc<Cores>, store: Store, observer: Observer) -> Self {
        Self { store, jobs: cores.count(), observer, device: Device::Cpu, cores, memory: Arc::default() }
    }

    /// The same on another device.
    pub(crate) fn using(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// One that shares everything with this one but its observer.
    pub(crate) fn observed_by(&self, observer: Observer) -> Self {
        Self {
            memory: self.memory.clone(),
            device: self.device,
            ..Self::on(self.cores.clone(), self.store.clone(), observer)
        }
    }

    /// Whether the store has every costly table that `plan` needs.
    pub(crate) fn has_costly_parts(&self, plan: &Plan) -> bool {
        let costly =
            plan.nodes().into_iter().filter(|node| node.operation().is_some_and(|step| step.instance.costly()));
        costly.into_iter().all(|node| self.store.has(SHELF, get_store_key(node)))
    }

    /// The rows of `plan`. An error points at the script line of the operation that failed.
    pub fn evaluate(&self, plan: &Plan) -> Result<Computed> {
        self.recall(plan, true)
    }

    fn recall(&self, plan: &Plan, wanted: bool) -> Result<Computed> {
        let cell = lock(&self.memory).cell(plan.id(), wanted);
        let admit = |computed: &Computed| lock(&self.memory).admit(plan.id(), column::bytes(&computed.table));
        cell.get_or_init(|| self.compute(plan).inspect(admit)).clone().map_err(|error| error.at(plan.origin()))
    }

    /// What the operation that made `plan` learned. If the store has lost that, it learns again.
    /// Fails as [`Self::evaluate`] does, or if the operation keeps nothing.
    pub(crate) fn kept(&self, plan: &Plan) -> Result<Vec<u8>> {
        if let Some(learned) = self.store.get(KEPT, plan.id())? {
            return Ok(learned);
        }
        plan.operation().map(|operation| self.apply(operation.name, &*operation.instance, plan)).transpose()?;
        self.store.get(KEPT, plan.id())?.ok_or_else(|| Error::input("a stage did not keep what it learned"))
    }

    fn compute(&self, plan: &Plan) -> Result<Computed> {
        let operation = match plan.step() {
            Step::Read(source) => {
                return Ok(Computed {
                    table: (source.load)()?,
                    notes: source.notes.iter().cloned().map(Arc::new).collect(),
                });
            }
            Step::Apply(operation) => operation,
        };
        if !operation.instance.costly() {
            return self.apply(operation.name, &*operation.instance, plan);
        }
        // The tasks of a cluster all start at once, and one is enough to compute it.
        let mut claim = None;
        while claim.is_none() && !self.store.has(SHELF, get_store_key(plan)) {
            claim = self.store.claim(plan.id(), false);
            cancel::sleep(if claim.is_none() { 10 * cancel::POLL } else { std::time::Duration::ZERO })?;
        }
        if let Some(computed) = self.store.get(SHELF, get_store_key(plan))?.and_then(|payload| decode(&payload)) {
            return Ok(computed);
        }
        let computed = self.apply(operation.name, &*operation.instance, plan)?;
        let notes = serde_json::json!(computed.notes).to_string();
        self.store.put(
            SHELF,
            get_store_key(plan),
            &store::pack(&[notes.as_bytes(), &files::to_ipc(&computed.table)?]),
        )?;
        Ok(computed)
    }

    fn apply(&self, name: &str, operation: &dyn Operation, plan: &Plan) -> Result<Computed> {
        let inputs = plan.inputs().iter().map(|input| self.recall(input, false)).collect::<Result<Vec<_>>>()?;
        let tables: Vec<RecordBatch> = inputs.iter().map(|input| input.table.clone()).collect();
        cancel::check()?;
        let context = Context { evaluator: self, plan, notes: Mutex::default() };
        let table =
            RecordBatch::try_new(plan.schema().clone(), self.device.govern(|| operation.compute(&tables, &context))?)
                .map_err(|cause| Error::script(format!("{name} did not give the columns that it promised: {cause}")))?;
        let own = std::mem::take(&mut *lock(&context.notes));
        let notes =
            Note::distinct(inputs.into_iter().flat_map(|input| input.notes).chain(own.into_iter().map(Arc::new)));
        Ok(Computed { table, notes })
    }
}

fn decode(payload: &[u8]) -> Option<Computed> {
    let [notes, table] = store::unpack(payload)?;
    Some(Computed { table: files::from_ipc(table)?, notes: serde_json::from_slice(notes).ok()? })
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
