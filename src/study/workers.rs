//! Gets each trial's results: from the store, or from a pool of threads that train the rest.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::trial::{Trained, Trial};
use crate::cancel::{self, Cancellation};
use crate::error::{Error, ErrorKind, Result};
use crate::progress::Event;
use crate::store::Key;
use crate::table::{Evaluator, column, lock};

pub(super) const SHELF: &str = crate::store::TRIALS;
/// A network's weights, moments and buffers, at a guess.
const MODEL_BYTES: u64 = 128 << 20;
/// Plans and networks are walked recursively.
const STACK: usize = 32 << 20;

/// A trial's results, or why it has none.
pub(super) type Finished = Result<Arc<Trained>, String>;

#[derive(Default)]
pub(super) struct Harvest {
    pub finished: HashMap<Key, Finished>,
    /// How many trials this run trained.
    pub trained: usize,
    /// Entries that the store refused, kept so that their work reaches the outputs.
    pub unstored: HashMap<Key, Vec<u8>>,
    /// What stopped the workers early.
    pub stopped: Option<Error>,
}

/// Fails on an error in the script or the data. Trials that finished before it stay in the store.
pub(super) fn run(title: &str, trials: &[(Key, Trial<'_>)], evaluator: &Evaluator) -> Result<Harvest> {
    let mut harvest = Harvest::default();
    let (mut seen, mut missing) = (foldhash::HashSet::default(), Vec::new());
    for &(id, trial) in trials.iter().filter(|(id, _)| seen.insert(*id)) {
        match stored(id, &trial, evaluator)? {
            Some(finished) => _ = harvest.finished.insert(id, finished),
            None => missing.push((id, trial)),
        }
    }
    // Shared tables come first: an error in the data then costs no training, and a costly stage has every core.
    missing.iter().try_for_each(|(_, trial)| need(trial, evaluator).map(drop))?;
    refuse_without_news(trials, &harvest, evaluator)?;
    train(title, &missing, harvest, evaluator)
}

/// Computes a trial's table, and gives the bytes that it may need: a fold copies the table in order, and again scaled.
fn need(trial: &Trial<'_>, evaluator: &Evaluator) -> Result<u64> {
    Ok(MODEL_BYTES + 3 * column::bytes(&evaluator.evaluate(trial.fit.samples().table())?.table) as u64)
}

/// Adds the `missing` trials to those that were stored. Fails as [`run`] does.
pub(super) fn train(
    title: &str,
    missing: &[(Key, Trial<'_>)],
    harvest: Harvest,
    evaluator: &Evaluator,
) -> Result<Harvest> {
    let stored = harvest.finished.len();
    evaluator.observer.tell(Event::StudyStarted { title, trials: stored + missing.len(), stored });
    let pool = Pool {
        title,
        evaluator,
        total: missing.len(),
        queue: Mutex::new(missing.iter().map(|&(id, trial)| Job { id, trial, waited: false }).collect()),
        harvest: Mutex::new(harvest),
        progress: Mutex::default(),
    };
    let cancellation = Cancellation::current();
    std::thread::scope(|scope| {
        let work = || cancellation.govern(|| pool.work());
        let worker = |_| std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
        // Fewer threads than asked for still finish the queue.
        if (0..evaluator.jobs.min(missing.len())).map_while(|n| worker(n).ok()).count() == 0 {
            pool.work();
        }
    });
    let mut harvest = std::mem::take(&mut *lock(&pool.harvest));
    if let Some(error) = &harvest.stopped {
        pool.tell(pool.total as f64);
        if error.kind() != ErrorKind::Storage {
            return Err(error.clone());
        }
        missing.iter().for_each(|(id, _)| {
            _ = harvest.finished.entry(*id).or_insert_with(|| Err(format!("not run: {}", error.message())))
        });
    }
    Ok(harvest)
}

fn stored(id: Key, trial: &Trial<'_>, evaluator: &Evaluator) -> Result<Option<Finished>> {
    cancel::check()?;
    Ok(evaluator.store.get(SHELF, id)?.and_then(|entry| trial.read(&entry)).map(|read| read.map(Arc::new)))
}

/// One stock without news fails alone, but a study none of whose news arms has any would only mislead.
fn refuse_without_news(trials: &[(Key, Trial<'_>)], harvest: &Harvest, evaluator: &Evaluator) -> Result<()> {
    let mut refusal = None;
    for (id, trial) in
        trials.iter().filter(|(_, trial)| trial.seed == 0 && trial.fold == 0 && trial.fit.samples().reads_news())
    {
        if harvest.finished.contains_key(id) {
            return Ok(());
        }
        match trial.fit.samples().news_gap(evaluator)? {
            Some(gap) => _ = refusal.get_or_insert(gap),
            None => return Ok(()),
        }
    }
    refusal.map_or(Ok(()), |gap| {
        Err(Error::script(gap)
            .within("this study of news is refused")
            .hint("keep the covered dates with between(from, until)"))
    })
}

struct Job<'a> {
    id: Key,
    trial: Trial<'a>,
    /// Whether another process was found training it before.
    waited: bool,
}

struct Pool<'a> {
    title: &'a str,
    evaluator: &'a Evaluator,
    total: usize,
    queue: Mutex<VecDeque<Job<'a>>>,
    harvest: Mutex<Harvest>,
    /// The trials done, and the share done of each running one.
    progress: Mutex<(usize, BTreeMap<Key, f64>)>,
}

impl Pool<'_> {
    fn work(&self) {
        loop {
            let Some(job) = lock(&self.queue).pop_front() else { return };
            let Some(_claim) = self.evaluator.store.claim(job.id, false) else {
                // A blocking wait for the other process could not be cancelled.
                if let Err(error) = cancel::sleep(if job.waited { cancel::POLL } else { Duration::ZERO }) {
                    return self.stop(error);
                }
                lock(&self.queue).push_back(Job { waited: true, ..job });
                continue;
            };
            match self.finish(&job) {
                Ok(finished) => _ = lock(&self.harvest).finished.insert(job.id, finished),
                Err(error) => self.stop(error),
            }
            self.advance(job.id, None);
        }
    }

    fn finish(&self, job: &Job<'_>) -> Result<Finished> {
        if let Some(finished) = stored(job.id, &job.trial, self.evaluator)? {
            return Ok(finished);
        }
        let _core = self.evaluator.cores.take(need(&job.trial, self.evaluator)?)?;
        let train = || job.trial.run(self.evaluator, &|share| self.advance(job.id, Some(share)));
        let entry = match catch_unwind(AssertUnwindSafe(train)) {
            Ok(Ok(entry)) => entry,
            Ok(Err(error)) if error.kind() == ErrorKind::Trial => return Ok(Err(error.to_string())),
            Ok(Err(error)) => return Err(error),
            Err(_) => return Ok(Err("a layer or an operation panicked".to_owned())),
        };
        let finished = job.trial.read(&entry).unwrap_or_else(|| Err("its results cannot be read back".to_owned()));
        lock(&self.harvest).trained += 1;
        if let Err(error) = self.evaluator.store.put(SHELF, job.id, &entry) {
            lock(&self.harvest).unstored.insert(job.id, entry);
            self.stop(error.hint("free some space or choose another store, then run again: finished trials are kept"));
        }
        Ok(finished.map(Arc::new))
    }

    /// Lets running trials finish and starts no more.
    fn stop(&self, error: Error) {
        lock(&self.queue).clear();
        let stopped = &mut lock(&self.harvest).stopped;
        if stopped.is_none() || error.kind() == ErrorKind::Cancelled {
            *stopped = Some(error);
        }
    }

    /// Records the share done of a trial; `None` when it is over.
    fn advance(&self, id: Key, share: Option<f64>) {
        let (done, running) = &mut *lock(&self.progress);
        match share {
            Some(share) => _ = running.insert(id, share.min(0.999)),
            None => {
                running.remove(&id);
                *done += 1;
            }
        }
        self.tell(*done as f64 + running.values().sum::<f64>());
    }

    fn tell(&self, done: f64) {
        self.evaluator.observer.tell(Event::Progress { task: self.title, done, total: self.total as u64 });
    }
}
