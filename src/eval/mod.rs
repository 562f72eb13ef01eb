//! Metrics, trivial baselines, backtests, factor tests, and verdicts on whether one arm of a study beats another.

mod backtest;
mod baselines;
mod daily;
mod detectable;
mod estimate;
mod factor;
mod information;
mod metrics;
mod noise;
mod predictions;
mod review;
mod scores;
mod symbol_effects;
mod universe;
mod verdict;

pub use backtest::{Backtest, LongFlat, LongShort, Strategy, TopK, TopkDropout, Weight};
pub use baselines::{PAST_VOLATILITY, baseline_names, baselines, past_volatility};
pub use daily::{Daily, DailyPair, Figure, drawdowns, growth};
pub use detectable::{PlantedSignal, Sensitivity, compute_metric_sensitivity};
pub use estimate::{Estimate, FEWEST_DATES, Pair, estimate, match_rows};
pub use factor::FactorTest;
pub use information::estimate_information;
pub(crate) use metrics::ranks;
pub use metrics::{Costs, Metric};
pub use noise::MAX_RECOMMENDED_SEEDS;
pub use predictions::{Kind, Predictions, Values};
pub use review::{Entry, PreparedTool, RANDOM, Reading, Review, SCORE, Tool, Trace};
pub use scores::{Counts, FOLD, Scores};
pub use universe::Universe;
pub use verdict::{Judgement, Verdict, judge};
