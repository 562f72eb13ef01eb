//! Checks a script, or trains a share of its trials, without results.

use crate::error::{Error, ErrorKind, Result};
use crate::progress::{Event, Observer};
use crate::script::{self, Effort};
use crate::study::{Outline, Shard};
use crate::table::lock;
use crate::{Host, Inputs, Script};

/// What a script would train.
pub struct Check {
    /// Its studies, in order.
    pub studies: Vec<Outline>,
    /// Where it needed results that take training, if it did. The rest of it was not reached.
    pub stopped: Option<Error>,
    /// Trials that will fail or did, and what was taken on trust since finding out would have been slow.
    pub remarks: Vec<String>,
}

impl Host {
    /// Runs a script without training, backtesting or writing outputs, and gives its trials.
    /// Fails as [`Host::run`] does on an error in the script, its settings, its columns or its networks' shapes.
    pub fn check(&self, script: &Script, inputs: Inputs) -> Result<Check> {
        self.outline(script, inputs, Effort::Check)
    }

    /// Trains into the store one share of each study's trials, and writes no outputs: [`Host::run`] does that once all
    /// shares are done. Fails as [`Host::check`] does, or if the store refuses a trial.
    pub fn run_shard(&self, script: &Script, inputs: Inputs, shard: Shard) -> Result<Check> {
        self.outline(script, inputs, Effort::Shard(shard))
    }

    fn outline(&self, script: &Script, inputs: Inputs, effort: Effort) -> Result<Check> {
        let evaluator = self.evaluator();
        let observer = evaluator.observer.clone();
        // What a script prints may say why it has fewer arms, but a study's tables belong to its run.
        let quiet = Observer::new(move |event| match event {
            Event::StudyStarted { trials, stored, .. } if trials == stored => {}
            event => observer.tell(event),
        });
        let mut session = self.session(script, Inputs { out: None, ..inputs }, evaluator.observed_by(quiet));
        session.effort = effort;
        let session = std::sync::Arc::new(session);
        let stopped = match script::run(&session) {
            Err(error) if error.kind() != ErrorKind::Untrained => return Err(error),
            ending => ending.err(),
        };
        let trace = std::mem::take(&mut *lock(&session.trace));
        Ok(Check { studies: trace.outlines, stopped, remarks: trace.remarks.into_iter().collect() })
    }
}
