//! Studies: a grid of trials, the workers that train them, and what their predictions say.

mod compare;
mod context;
mod degenerate;
mod design;
mod outline;
mod polarity;
mod portfolio_pairs;
mod portfolios;
mod power;
pub mod reading;
mod results;
mod screening;
mod slurm;
mod tables;
mod trial;
mod workers;

pub use compare::Verdict;
pub use context::Aftermath;
pub use design::{Arm, Comparison, Factor, Study};
pub use outline::{Outline, Shard};
pub use polarity::SameDay;
pub(crate) use portfolios::scores_of;
pub use power::{PowerCurve, PowerOptions, PowerPoint};
pub use results::{Results, Row, Status};
pub use slurm::Slurm;
pub use trial::{Fit, Record, Trained};
pub(crate) use trial::{MODEL_FORMAT, values};
