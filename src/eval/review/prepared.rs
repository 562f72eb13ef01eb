//! A tool with its universe, for judging many tables of scores by their daily series alone.

use arrow::array::RecordBatch;

use super::{SCORE, Tool};
use crate::error::Result;
use crate::eval::factor::{FactorTest, Forward};
use crate::eval::{Backtest, Daily, Scores, Strategy, Universe};

/// What [`Tool::prepare`] gives.
pub struct PreparedTool {
    universe: Universe,
    state: State,
}

enum State {
    /// With the baselines, of which the first has the benchmark.
    Backtest(Strategy, Backtest, Vec<(&'static str, Daily)>),
    FactorTest(FactorTest, Forward),
}

impl Tool {
    /// Does the work that all scores over `universe` share. A factor test keeps only its main horizon.
    /// Fails only if the run is cancelled or the prices lack a column.
    pub fn prepare(&self, universe: Universe) -> Result<PreparedTool> {
        let state = match self {
            Self::Backtest(strategy, options) => {
                State::Backtest(strategy.clone(), options.clone(), options.baselines(&universe)?)
            }
            Self::FactorTest(options) => {
                let options = FactorTest { horizons: Some(options.get_horizons()[..1].to_vec()), ..options.clone() };
                let forward = options.forward(&universe)?;
                State::FactorTest(options, forward)
            }
        };
        Ok(PreparedTool { universe, state })
    }
}

impl PreparedTool {
    /// The daily series of the column [`SCORE`] of `table`. Fails as [`Tool::review`] does.
    pub fn compute_daily(&self, table: &RecordBatch) -> Result<Daily> {
        let (universe, scores) = (&self.universe, Scores::read(&self.universe, table, SCORE)?);
        match &self.state {
            State::Backtest(strategy, options, baselines) => {
                options.compute_daily(strategy, universe, &scores, baselines[0].1.get("benchmark"))
            }
            State::FactorTest(options, forward) => Ok(options.run(universe, forward, table, scores)?.daily),
        }
    }

    /// The daily series of the baseline called `name`, if the tool has one.
    pub fn get_baseline(&self, name: &str) -> Option<&Daily> {
        let State::Backtest(.., baselines) = &self.state else { return None };
        baselines.iter().find(|(known, _)| *known == name).map(|(_, daily)| daily)
    }
}
