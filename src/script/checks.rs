//! The errors in tables and splits that can be found quickly, without training and without reading the news.

use super::Session;
use crate::error::{ErrorKind, Result};
use crate::market::bars_behind;
use crate::study::Arm;
use crate::table::ops::{Between, Only};
use crate::table::{Plan, lock};

/// Samples are built for this many arms of a study, if their table has no more rows than this.
const MAX_ARMS: usize = 8;
const MAX_ROWS: usize = 20_000;

fn is_quick(plan: &Plan) -> bool {
    plan.sources().keys().all(|name| ["prices", "members"].contains(&name.as_str()))
}

impl Session {
    /// Fails on an unknown symbol, or on dates that the prices lack.
    pub(super) fn check_rows(&self, table: &Plan) -> Result<()> {
        for part in table.nodes().into_iter().filter(|plan| plan.is::<Only>() || plan.is::<Between>()) {
            // Rows that began as prices can have no other symbols.
            let first = std::iter::successors(Some(part), |plan| plan.inputs().first()).last();
            let plan = match (part.operation(), bars_behind(part)) {
                _ if is_quick(part) => part.clone(),
                (Some(step), Some(bars)) if part.is::<Only>() && first.is_some_and(is_quick) => {
                    Plan::apply(step.clone(), vec![bars.clone()], part.origin().cloned())?
                }
                _ => continue,
            };
            self.evaluator.evaluate(&plan)?;
        }
        Ok(())
    }

    /// Fails as [`Self::check_rows`] does or on look-ahead, and notes the arms that will have too few rows.
    pub(super) fn check_arms(&self, arms: &[Arm]) -> Result<()> {
        arms.iter().try_for_each(|arm| self.check_rows(arm.fit.samples().table()))?;
        let quick = |arm: &&Arm| !arm.fit.samples().reads_news() && is_quick(arm.fit.samples().table());
        for arm in arms.iter().filter(quick).take(MAX_ARMS) {
            let samples = arm.fit.samples();
            if self.evaluator.evaluate(samples.table())?.table.num_rows() > MAX_ROWS {
                continue;
            }
            match samples.fold(&self.evaluator, samples.get_required_folds().start) {
                Err(error) if error.kind() == ErrorKind::Trial => {
                    let levels: Vec<String> = arm.levels.iter().map(ToString::to_string).collect();
                    lock(&self.trace).remarks.insert(format!("The arm [{}] will fail: {error}.", levels.join(" ")));
                }
                built => _ = built?,
            }
        }
        Ok(())
    }
}
