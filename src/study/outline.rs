//! A study before its training: which trials the store has, and shares of the rest for separate processes.

use std::fmt;
use std::str::FromStr;

use super::trial::Trial;
use super::{Arm, Study, workers};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Key;
use crate::table::Evaluator;

/// A checked study and the state of its trials.
#[derive(Clone)]
pub struct Outline {
    /// Its design.
    pub study: Study,
    /// Its arms.
    pub arms: Vec<Arm>,
    /// For each arm, how many of its trials the store has and how many it lacks.
    pub counts: Vec<[usize; 2]>,
    /// How many distinct trials it has. Arms with the same plan share theirs.
    pub trials: usize,
    /// The positions among those of the ones that the store lacks.
    pub missing: Vec<usize>,
}

/// One of several shares of a study's trials, written `2/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl Shard {
    /// Share `number`, from 1, of `count`. Fails if there is no such share.
    pub fn new(number: usize, count: usize) -> Result<Self> {
        match (1..=count).contains(&number) {
            true => Ok(Self { number, count }),
            false => Err(Error::script(format!("there is no shard {number} of {count}")).hint("shards count from 1")),
        }
    }

    /// The share of `count` that has the trial at `position`. Trials are dealt in turn, since neighbours cost alike,
    /// and whatever the store holds, so that processes agree whenever they start.
    pub fn of(position: usize, count: usize) -> Self {
        Self { number: position % count + 1, count }
    }

    /// Which share it is, from 1.
    pub fn number(self) -> usize {
        self.number
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        let (number, count) = numbers.ok_or_else(|| Error::script("expected I/N, such as 2/8"))?;
        Self::new(number, count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl Study {
    /// The trials of an arm, by fold and then seed.
    pub(super) fn trials<'a>(&self, arm: &'a Arm) -> impl Iterator<Item = (Key, Trial<'a>)> + use<'a> {
        let (seeds, fit) = (self.seeds as u64, &arm.fit);
        let trials = (0..fit.samples().split().folds())
            .flat_map(move |fold| (0..seeds).map(move |seed| Trial { fit, seed, fold }));
        trials.map(|trial| (trial.id(), trial))
    }

    fn distinct_trials<'a>(&self, arms: &'a [Arm]) -> Vec<(Key, Trial<'a>)> {
        let mut seen = foldhash::HashSet::default();
        arms.iter().flat_map(|arm| self.trials(arm)).filter(|(id, _)| seen.insert(*id)).collect()
    }

    /// Looks up its trials, and computes nothing. Fails on an error in the design.
    pub fn outline(&self, arms: &[Arm], evaluator: &Evaluator) -> Result<Outline> {
        self.check(arms)?;
        let trials = self.distinct_trials(arms);
        let missing: Vec<usize> = (0..trials.len()).filter(|&at| !trials[at].1.is_stored(evaluator)).collect();
        let lacking: foldhash::HashSet<Key> = missing.iter().map(|&at| trials[at].0).collect();
        let count =
            |arm| [false, true].map(|lacks| self.trials(arm).filter(|(id, _)| lacking.contains(id) == lacks).count());
        let counts = arms.iter().map(count).collect();
        Ok(Outline { study: self.clone(), arms: arms.to_vec(), counts, trials: trials.len(), missing })
    }

    /// Trains into the store what it lacks of one share, and gives the cause of each of those trials that failed.
    /// Fails on an error in the design or the data, or if the store refuses a trial.
    pub fn train_shard(&self, arms: &[Arm], shard: Shard, evaluator: &Evaluator) -> Result<Vec<String>> {
        let (missing, trials) = (self.outline(arms, evaluator)?.missing, self.distinct_trials(arms));
        let own = missing.into_iter().filter(|&at| Shard::of(at, shard.count) == shard).map(|at| trials[at]);
        let title = format!("{} (shard {shard})", self.title);
        let own: Vec<_> = own.collect();
        let harvest = workers::train(&title, &own, Default::default(), evaluator)?;
        let get_failure = |(id, trial): &(Key, Trial<'_>)| {
            harvest.finished.get(id)?.as_ref().err().filter(|_| !trial.is_skipped(evaluator)).cloned()
        };
        let failures = own.iter().filter_map(get_failure).collect();
        harvest.stopped.map_or(Ok(failures), Err)
    }
}

impl Outline {
    /// Whether the study's results take no training: the store has every trial but those that cannot have samples.
    pub fn is_settled(&self, evaluator: &Evaluator) -> bool {
        // With nothing stored, building a fold only to find that it can be trained would slow down every check.
        if self.missing.len() == self.trials {
            return false;
        }
        let trials = self.trials();
        self.missing.iter().all(|&at| trials[at].lacks_samples(evaluator))
    }

    /// Its distinct trials.
    pub(super) fn trials(&self) -> Vec<Trial<'_>> {
        self.study.distinct_trials(&self.arms).into_iter().map(|(_, trial)| trial).collect()
    }

    /// Why a script cannot have its results.
    pub(crate) fn untrained(&self) -> Error {
        Error::new(ErrorKind::Untrained, format!("the script needs the results of \"{}\" here", self.study.title))
    }
}

impl Trial<'_> {
    pub(super) fn is_stored(&self, evaluator: &Evaluator) -> bool {
        evaluator.store.has(workers::SHELF, self.id())
    }

    /// Whether its fold is optional and has no samples.
    pub(super) fn is_skipped(&self, evaluator: &Evaluator) -> bool {
        !self.fit.samples().get_required_folds().contains(&self.fold) && self.lacks_samples(evaluator)
    }

    /// Whether it fails before any training, as with too few rows. The store never has such a trial.
    pub(super) fn lacks_samples(&self, evaluator: &Evaluator) -> bool {
        self.fit.samples().fold(evaluator, self.fold).is_err_and(|error| error.kind() == ErrorKind::Trial)
    }
}
