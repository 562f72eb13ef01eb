//! The look-ahead audit: runs a script on other futures, and sees whether its past changes.

mod cutoffs;
mod repeats;
mod tables;
mod trials;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Origin, Result};
use crate::market::{Scramble, Stamp};
use crate::progress::{Event, Observer};
use crate::screening::{RUN_CELL_BUDGET, Request, Screener};
use crate::script::{self, Effort, Question, Subject, Trace};
use crate::store::{Key, Store};
use crate::study::{Arm, Results, Status};
use crate::table::column::{self, show_instant};
use crate::table::{Evaluator, Plan, lock};
use crate::{Host, Inputs, Script};

/// What an audit found.
#[derive(Default)]
pub struct Audit {
    /// Each leak, at its script line; [`render`](crate::render) shows one.
    pub leaks: Vec<Error>,
    /// What is no proof of a leak, and what could not be tested.
    pub cautions: Vec<String>,
    /// The instants after which the data was scrambled.
    pub cutoffs: Vec<String>,
    /// How many distinct tables reach a model or a portfolio.
    pub tables: usize,
    /// How many trials had their fitted steps and predictions compared.
    pub trials: usize,
}

/// One execution of the script.
struct Rehearsal {
    trace: Trace,
    studies: Vec<Arc<Results>>,
    evaluator: Evaluator,
    ending: Result<()>,
}

impl Host {
    /// Runs a script with short training, then again with what became known after each of several cutoffs scrambled.
    /// It writes no outputs, and leaves no trials in the store.
    ///
    /// Fails as [`Host::run`] does, and if the script has neither a study nor a backtest or factor test.
    pub fn audit(&self, script: &Script, inputs: Inputs) -> Result<Audit> {
        let audit = self.cancellation.govern(|| self.find_leaks(script, inputs));
        // What was cut short may look like a leak.
        self.cancellation.check().and(audit)
    }

    fn find_leaks(&self, script: &Script, inputs: Inputs) -> Result<Audit> {
        let scratch = tempfile::tempdir().map_err(|cause| Error::unwritable(&std::env::temp_dir(), cause))?;
        let (store, observer) = (self.store().clone().with_scratch(scratch.path()), self.evaluator().observer);
        let rehearse = |scramble, effort| self.rehearse(script, &inputs, &store, scramble, effort);

        let truth = rehearse(Scramble { cutoff: i64::MAX, delist: false, bars: false }, Effort::Short);
        truth.ending.clone()?;
        if truth.trace.questions.is_empty() {
            return Err(Error::script("there is nothing to audit: the script has no study, backtest or factor test"));
        }
        let cutoffs = cutoffs::choose(&truth)?;
        let (mut audit, mut compared) = (Audit::default(), BTreeSet::new());
        let (mut readings, mut failures) = (BTreeSet::new(), Vec::new());
        let progress = observer.progress("Auditing, cutoffs".to_owned());
        for (done, &(scramble, effort)) in cutoffs.iter().enumerate() {
            self.cancellation.check()?;
            progress(done as u64, cutoffs.len() as u64);
            audit.cutoffs.push(show_instant(scramble.cutoff));
            let (other, cutoff) = (rehearse(scramble, effort), scramble.cutoff);
            let (mut leaks, failure) = tables::compare(&truth, &other, cutoff)?;
            // Trials on leaky tables differ too, which would say nothing more.
            if leaks.is_empty() && audit.leaks.is_empty() {
                leaks = trials::compare(&truth, &other, cutoff, &mut compared);
            }
            let steering =
                tables::changed_readings(&truth, &other).filter(|(_, before)| *before < truth.trace.questions.len());
            readings.extend(steering.map(|(place, _)| place).filter(|place| !place.starts_with("std/")));
            match other.ending.err().filter(|error| error.kind() != ErrorKind::Untrained).or(failure) {
                Some(error) if error.kind() == ErrorKind::Storage => return Err(error),
                // Scripts may count on their stocks being there.
                Some(error) if !scramble.delist => {
                    failures.push(error.within(format_args!("with data after {} scrambled", show_instant(cutoff))))
                }
                _ => {}
            }
            leaks.into_iter().for_each(|leak| audit.add(leak));
        }
        progress(1, 1);
        truth.screen(&mut audit)?;
        repeats::find(&truth, &mut audit)?;

        let rows = truth.studies.iter().flat_map(|results| &results.rows);
        let rows = rows.filter(|row| !matches!(row.status, Status::Skipped(_)));
        let untested: BTreeSet<Key> = rows.map(|row| row.id).filter(|id| !compared.contains(id)).collect();
        if !untested.is_empty() && audit.leaks.is_empty() {
            audit.cautions.push(format!(
                "{} trial(s) were not compared, since they fail or their split moves with the data. Their tables were.",
                untested.len()
            ));
        }
        if audit.leaks.is_empty() {
            if failures.len() == cutoffs.iter().filter(|(scramble, _)| !scramble.delist).count() {
                let cause = failures.pop().unwrap_or_else(|| Error::script("no row of its tables has a time"));
                return Err(cause.within("the script cannot be audited"));
            }
            audit
                .cautions
                .extend(failures.iter().map(|error| format!("Not all of the script ran {}.", error.message())));
            audit.cautions.extend(readings.iter().map(|place| {
                format!("{place} takes values from later rows. Nothing after it changed here, but a choice made by them is look-ahead.")
            }));
            audit.cautions.extend(truth.undated_files()?.iter().map(|name| {
                format!("The numbers in {name} have no dates, so they were not scrambled. They must have been known all along.")
            }));
        }
        audit.trials = compared.len();
        audit.tables = truth.tables().len();
        Ok(audit)
    }

    fn rehearse(
        &self,
        script: &Script,
        inputs: &Inputs,
        store: &Store,
        scramble: Scramble,
        effort: Effort,
    ) -> Rehearsal {
        let Evaluator { cores, observer, .. } = self.evaluator();
        let quiet = Observer::new(move |event| {
            if let Event::Warning(_) | Event::Progress { .. } = event {
                observer.tell(event);
            }
        });
        let evaluator = Evaluator::on(cores, store.clone(), quiet.clone());
        let mut session = self.session(script, Inputs { out: None, ..inputs.clone() }, evaluator.observed_by(quiet));
        (session.effort, session.scramble) = (effort, Some(scramble));
        let session = Arc::new(session);
        let ending = script::run(&session).map(drop);
        let (trace, studies) =
            (std::mem::take(&mut *lock(&session.trace)), std::mem::take(&mut *lock(&session.studies)));
        Rehearsal { trace, studies, evaluator, ending }
    }
}

impl Audit {
    /// One leak shows at many cutoffs and in many arms, and is reported once for its line.
    fn add(&mut self, leak: Error) {
        // The kind of leak and its column come before the first comma.
        let subject = |leak: &Error| leak.message().split(',').next().map(String::from);
        let is_same =
            |other: &Error| other.origins().first() == leak.origins().first() && subject(other) == subject(&leak);
        if !self.leaks.iter().any(is_same) {
            self.leaks.push(leak);
        }
    }
}

impl Rehearsal {
    /// Adds a leak for each suspect input, score and forecast that the script does not accept.
    fn screen(&self, audit: &mut Audit) -> Result<()> {
        let (mut screener, mut studies) = (Screener::new(10 * RUN_CELL_BUDGET), self.studies.iter());
        for question in &self.trace.questions {
            let suspects = match &question.subject {
                Subject::Study(_, arms) => {
                    let results = studies.next();
                    results
                        .map_or(Ok(Vec::new()), |results| results.find_suspects(arms, &mut screener, &self.evaluator))?
                }
                Subject::Scores { tool, scores, prices } => {
                    let found =
                        screener.screen_columns(&[Request::from_scores(tool, scores, prices)], &self.evaluator)?;
                    found.into_iter().map(|(suspect, _)| suspect).collect()
                }
            };
            for suspect in suspects.into_iter().filter(|suspect| !suspect.matches(&self.trace.accepted_columns)) {
                audit.add(placed(suspect.error, None, question));
            }
        }
        Ok(())
    }

    /// The files behind its tables that have numbers and no times.
    fn undated_files(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for file in self.tables().into_values().flat_map(Plan::nodes).filter(|node| node.is::<Stamp>()) {
            let has_numbers =
                file.schema().fields().iter().any(|field| field.data_type().is_numeric() && field.name() != "label");
            if has_numbers
                && column::known_at(&self.evaluator.evaluate(file)?.table)?.iter().all(|&time| time == column::ALWAYS)
            {
                names.extend(file.sources().into_keys());
            }
        }
        Ok(names)
    }

    /// The distinct tables that reach a model or a portfolio.
    fn tables(&self) -> BTreeMap<Key, &Plan> {
        let tables = self.trace.questions.iter().flat_map(|question| match &question.subject {
            Subject::Study(_, arms) => arms.iter().flat_map(tables_of).collect(),
            Subject::Scores { scores, prices, .. } => vec![scores, prices],
        });
        tables.map(|plan| (plan.id(), plan)).collect()
    }
}

fn tables_of(arm: &Arm) -> Vec<&Plan> {
    let samples = arm.fit.samples();
    std::iter::once(samples.table()).chain(samples.news_tables().map(|(_, plan)| plan)).collect()
}

/// `leak` at `place`, or else at the question, which is shown too if it is in another file.
fn placed(leak: Error, place: Option<&Origin>, question: &Question) -> Error {
    question.origin.iter().cloned().fold(leak.at(place).at(question.origin.as_ref()), script::reached_from)
}
