//! What a script gets back from a study or a backtest. A check or an audit computes it only if the script looks inside.

use std::sync::{Arc, OnceLock};

use super::trace::{Question, Subject};
use super::{Effort, Session, reached_from};
use crate::error::{Error, ErrorKind, Origin, Result};
use crate::eval::{Review, Tool};
use crate::progress::Event;
use crate::screening::{Request, Screening, Suspect, list_assumptions};
use crate::study::{Arm, Outline, Results, Slurm, Study};
use crate::table::{Plan, column, lock};
use crate::{predict, report};

#[derive(Clone)]
pub(super) enum Finished {
    Trained(Arc<Results>),
    Outlined(Arc<Outlined>),
}

pub(super) struct Outlined {
    outline: Outline,
    /// What the store gave, if it had them.
    results: OnceLock<Option<Result<Arc<Results>>>>,
}

#[derive(Clone)]
pub(super) enum Judged {
    Done(Arc<Review>),
    Deferred(Tool, Plan, Plan),
}

impl Finished {
    /// Fails if they would take training.
    pub fn results(&self, session: &Session) -> Result<Arc<Results>> {
        lock(&session.trace).uses_results = true;
        let Outlined { outline, results } = match self {
            Self::Trained(results) => return Ok(results.clone()),
            Self::Outlined(outlined) => &**outlined,
        };
        let (Outline { study, arms, .. }, evaluator) = (outline, &session.evaluator);
        let stored = || outline.is_settled(evaluator).then(|| study.run(arms, evaluator).map(Arc::new));
        results.get_or_init(stored).clone().unwrap_or_else(|| Err(outline.untrained()))
    }

    /// One of the results' tables. Predictions have columns even before training, so the script can go on.
    pub fn table(&self, name: &str, session: &Session) -> Result<Plan> {
        match (self.results(session), self, name) {
            (Err(_), Self::Outlined(outlined), "predictions" | "outcomes") => Ok(outlined.outline.promised(name)),
            (results, ..) => results?.plan(name),
        }
    }
}

impl Judged {
    pub fn review(self, session: &Session) -> Result<Arc<Review>> {
        match self {
            Self::Done(review) => Ok(review),
            Self::Deferred(tool, scores, prices) => tool.review(&scores, &prices, &session.evaluator).map(Arc::new),
        }
    }
}

impl Session {
    /// Runs a study, shows it and writes its files, or does as much of that as the effort says.
    pub(super) fn run_study(&self, study: &Study, arms: &[Arm], origin: Option<Origin>) -> Result<Finished> {
        // A misspelt name must not cost a whole study, though a later study may yet claim one.
        self.settings.require_all_used(|name| lock(&self.files).values().any(|script| script.declares(name)))?;
        self.record_question(Question {
            origin: origin.clone(),
            subject: Subject::Study(study.clone(), arms.to_vec()),
        })?;
        let results = match self.effort {
            Effort::Full => {
                self.slurm.iter().try_for_each(|slurm| self.send(slurm, study, arms))?;
                let mut results = study.run(arms, &self.evaluator)?;
                let suspects = results.find_suspects(arms, &mut lock(&self.screener), &self.evaluator)?;
                let first_decision =
                    results.rows.iter().filter_map(|row| row.trained()?.decided_at.first().copied()).min();
                let assumptions =
                    list_assumptions(results.notes().into_iter(), arms[0].fit.samples().table(), &self.evaluator)?;
                results.screening =
                    Screening { suspects: self.settle_suspects(suspects, first_decision, origin)?, assumptions };
                results
            }
            Effort::Short => self.rehearse(study, arms)?,
            Effort::Shard(shard) => {
                let causes = study.train_shard(arms, shard, &self.evaluator)?;
                lock(&self.trace).remarks.extend(causes.iter().map(|cause| format!("A trial failed: {cause}.")));
                return self.outline(study, arms);
            }
            Effort::Check => {
                let outlined = self.outline(study, arms)?;
                self.checks_rows().then(|| self.check_arms(arms)).transpose()?;
                return Ok(outlined);
            }
        };
        let (results, observer) = (Arc::new(results), &self.evaluator.observer);
        lock(&self.studies).push(results.clone());
        observer.tell(Event::Print(&report::study_text(&results)));
        results.store_error.iter().for_each(|error| observer.tell(Event::Warning(&error.to_string())));
        self.publish(report::write_study)?;
        let folder = report::study_folder(lock(&self.studies).len());
        self.out.iter().try_for_each(|out| predict::save(&results, arms, &self.evaluator, out, &folder))?;
        Ok(Finished::Trained(results))
    }

    /// Fails, to end the script, once a replay has the question that it was started for.
    fn record_question(&self, question: Question) -> Result<()> {
        let questions = &mut lock(&self.trace).questions;
        questions.push(question);
        match self.replay.as_ref().is_some_and(|replay| questions.len() >= replay.question_count) {
            true => Err(Error::new(ErrorKind::Untrained, "the replay is complete")),
            false => Ok(()),
        }
    }

    /// Whether this is a check of the script as the user would run it.
    fn checks_rows(&self) -> bool {
        self.scramble.is_none() && self.replay.is_none()
    }

    /// `suspects` and any reading that depends on rows known after `test_start`, without those that the script accepts.
    fn settle_suspects(
        &self,
        mut suspects: Vec<Suspect>,
        test_start: Option<i64>,
        question: Option<Origin>,
    ) -> Result<Vec<Suspect>> {
        suspects.extend(test_start.map(|cutoff| self.trace_readings(cutoff)).transpose()?.flatten());
        let accepted = lock(&self.trace).accepted_columns.clone();
        let locate = |suspect: Suspect| Suspect {
            error: question.clone().into_iter().fold(suspect.error, reached_from),
            ..suspect
        };
        Ok(suspects.into_iter().filter(|suspect| !suspect.matches(&accepted)).map(locate).collect())
    }

    fn send(&self, slurm: &Slurm, study: &Study, arms: &[Arm]) -> Result<()> {
        let outline = study.outline(arms, &self.evaluator)?;
        if outline.missing.is_empty() || outline.is_settled(&self.evaluator) {
            return Ok(());
        }
        arms.iter().try_for_each(|arm| self.check_rows(arm.fit.samples().table()))?;
        slurm.train(self.script.name(), &self.settings.given(), &outline, &self.evaluator)
    }

    fn outline(&self, study: &Study, arms: &[Arm]) -> Result<Finished> {
        let outline = study.outline(arms, &self.evaluator)?;
        lock(&self.trace).outlines.push(outline.clone());
        Ok(Finished::Outlined(Arc::new(Outlined { outline, results: OnceLock::new() })))
    }

    fn rehearse(&self, study: &Study, arms: &[Arm]) -> Result<Results> {
        let shortened = |arm: &Arm| Ok(Arm { levels: arm.levels.clone(), fit: arm.fit.shortened()? });
        // One seed shows a leak as well as many, but a script may pick its predictions by seed.
        let names_seeds = lock(&self.files).values().any(|script| script.text.contains("\"seed\""));
        let study = Study { seeds: if names_seeds { study.seeds } else { 1 }, ..study.clone() };
        study.run(&arms.iter().map(shortened).collect::<Result<Vec<_>>>()?, &self.evaluator)
    }

    /// Judges a table of scores, shows the findings and writes their files.
    pub(super) fn judge(&self, tool: Tool, scores: Plan, prices: Plan, origin: Option<Origin>) -> Result<Judged> {
        let subject = Subject::Scores { tool: tool.clone(), scores: scores.clone(), prices: prices.clone() };
        self.record_question(Question { origin: origin.clone(), subject })?;
        if self.effort != Effort::Full {
            tool.check_scores(&scores, &prices)?;
            [&scores, &prices]
                .into_iter()
                .filter(|_| self.checks_rows())
                .try_for_each(|table| self.check_rows(table))?;
            return Ok(Judged::Deferred(tool, scores, prices));
        }
        let mut review = tool.review(&scores, &prices, &self.evaluator)?;
        let request = Request::from_scores(&review.tool, &scores, &prices);
        let suspects = lock(&self.screener).screen_columns(&[request], &self.evaluator)?;
        let suspects = suspects.into_iter().map(|(suspect, _)| suspect).collect();
        let first_known = column::known_at(&self.evaluator.evaluate(&scores)?.table)?
            .into_iter()
            .filter(|&time| time != column::ALWAYS)
            .min();
        let assumptions = list_assumptions(review.notes.iter().map(|note| &**note), &prices, &self.evaluator)?;
        review.screening = Screening { suspects: self.settle_suspects(suspects, first_known, origin)?, assumptions };
        let review = Arc::new(review);
        lock(&self.reviews).push(review.clone());
        self.evaluator.observer.tell(Event::Print(&report::review_text(&review)));
        self.out.iter().try_for_each(|out| report::write_review(&lock(&self.reviews), out))?;
        Ok(Judged::Done(review))
    }
}
