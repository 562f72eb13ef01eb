//! Screens a study's inputs and forecasts for look-ahead.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;

use super::{Arm, Results, Row, Status, Verdict, scores_of};
use crate::error::Result;
use crate::eval::Metric;
use crate::screening::{PREDICTED, Request, Screener, Suspect};
use crate::table::column::{from_dates, from_instants, from_numbers, from_texts};
use crate::table::{DATE, Evaluator, KNOWN_AT, SYMBOL};

/// The forecasts of only so many arms are screened, the best first.
const MAX_SCREENED_ARMS: usize = 12;

impl Results {
    /// The suspect inputs of `arms`, then the suspect forecasts of those that have none.
    /// Fails if a table cannot be computed.
    pub(crate) fn find_suspects(
        &self,
        arms: &[Arm],
        screener: &mut Screener,
        evaluator: &Evaluator,
    ) -> Result<Vec<Suspect>> {
        let requests = arms.iter().map(|arm| Request::from_samples(arm.fit.samples())).collect::<Result<Vec<_>>>()?;
        let (mut suspects, mut is_explained) = (Vec::new(), vec![false; arms.len()]);
        for (suspect, reached) in screener.screen_columns(&requests, evaluator)? {
            reached.iter().for_each(|&index| is_explained[index] = true);
            suspects.push(Suspect {
                arms: reached.into_iter().map(|index| arms[index].levels.clone()).collect(),
                ..suspect
            });
        }

        // The arms of all stocks, and the chosen levels of all folds, make one set of forecasts.
        let mut groups: BTreeMap<Vec<String>, (usize, Vec<&Row>)> = BTreeMap::new();
        let is_key = |index: usize| !self.study.factors[index].chosen && self.study.factors[index].name != SYMBOL;
        for (index, rows) in
            self.rows.chunk_by(|a, b| a.levels == b.levels).enumerate().filter(|(index, _)| !is_explained[*index])
        {
            let first_seeds =
                rows.chunks(self.study.seeds).filter_map(|seeds| seeds.iter().find(|row| row.done().is_some()));
            first_seeds
                .for_each(|row| groups.entry(row.levels_where(is_key)).or_insert((index, Vec::new())).1.push(row));
        }
        let mut groups: Vec<_> =
            groups.into_values().map(|(index, rows)| (self.compute_mean_loss(&rows), index, rows)).collect();
        groups.sort_by(|left, right| left.0.total_cmp(&right.0));
        let mut forecast_suspect: Option<Suspect> = None;
        for (_, index, rows) in groups.into_iter().take(MAX_SCREENED_ARMS) {
            let horizon = rows[0].target.overlap() + 1;
            if let Some(suspect) =
                screener.screen_forecasts(&build_forecast_table(&rows)?, &requests[index], horizon, evaluator)?
            {
                forecast_suspect.get_or_insert(suspect).arms.extend(rows.iter().map(|row| row.levels.clone()));
            }
        }
        Ok(suspects.into_iter().chain(forecast_suspect).collect())
    }

    /// The mean of the study's metric over `rows`, negated if higher is better.
    fn compute_mean_loss(&self, rows: &[&Row]) -> f64 {
        let index = Metric::all(self.kind).iter().position(|metric| *metric == self.metric).unwrap_or(0);
        let get_figure =
            |row: &&Row| if let Status::Done { metrics, .. } = &row.status { metrics[index] } else { f64::NAN };
        let mean = rows.iter().map(get_figure).sum::<f64>() / rows.len() as f64;
        if self.metric.lower_is_better() { mean } else { -mean }
    }

    /// The suspects that reach the level or the reference of `verdict`.
    pub fn get_suspects(&self, verdict: &Verdict) -> impl Iterator<Item = &Suspect> {
        let factors = &self.study.factors;
        let factor = self.study.position(&verdict.factor).unwrap_or(0);
        let is_compared = move |levels: &Vec<crate::table::Value>| {
            let mut scopes = factors.iter().zip(levels).map(|(factor, level)| format!("{}={level}", factor.name));
            [&verdict.level, &verdict.reference].contains(&&levels[factor])
                && (verdict.within.is_empty() || scopes.any(|scope| scope == verdict.within))
        };
        self.screening
            .suspects
            .iter()
            .filter(move |suspect| suspect.arms.is_empty() || suspect.arms.iter().any(is_compared))
    }
}

fn build_forecast_table(rows: &[&Row]) -> Result<RecordBatch> {
    let trials = || rows.iter().filter_map(|row| row.done());
    let scores =
        trials().flat_map(|trained| scores_of(&trained.forecasts.values, Some(super::portfolios::UP_MINUS_DOWN)));
    Ok(RecordBatch::try_from_iter([
        (SYMBOL, from_texts(trials().flat_map(|trained| &trained.forecasts.symbols))),
        (DATE, from_dates(trials().flat_map(|trained| &trained.forecasts.dates).copied().collect::<Vec<_>>())),
        (PREDICTED, from_numbers(scores.collect())),
        (KNOWN_AT, from_instants(trials().flat_map(|trained| &trained.decided_at).copied())),
    ])?)
}
