//! Ablation studies of news-and-price stock models as short Rhai scripts: no look-ahead, honest error bars.
//!
//! [`Host`] runs a [`Script`] over a [`Dataset`]. The modules below it are the parts that it is built from.

mod audit;
mod cancel;
mod check;
mod cores;
mod device;
mod embed;
pub mod error;
pub mod eval;
pub mod features;
mod host;
mod http;
pub mod ingest;
pub mod market;
pub mod models;
mod power;
pub mod predict;
pub mod progress;
pub mod random;
pub mod recipe;
pub mod registry;
pub mod report;
pub mod samples;
pub mod screening;
mod script;
pub mod sentiment;
pub mod store;
pub mod study;
mod suite;
pub mod table;
pub mod text;

pub use audit::Audit;
pub use cancel::Cancellation;
pub use check::Check;
pub use device::Device;
pub use embed::{Data, HostFunction};
pub use error::{Error, ErrorKind, Result};
pub use host::{Host, Inputs, Run};
pub use market::Dataset;
pub use predict::{Forecast, Predictor};
pub use progress::Event;
pub use script::{Entry, Reference, Script, render};
pub use suite::Suite;
pub use {arrow, candle_core, candle_nn, rhai};
