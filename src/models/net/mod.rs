//! Neural networks: a graph of layers, checked before training.
//!
//! A [`Node`] graph of [`Layer`]s is built, for given input shapes, into a program of a few kinds of operation. Each
//! operation is written twice: as a plain composition of candle tensors, which is the oracle in tests, and as a fused
//! CPU kernel with a hand-derived backward pass.
//!
//! ```
//! use ablate::models::Model;
//! use ablate::models::net::{Network, Node, Training, layers};
//! use ablate::samples::Task;
//! use serde_json::json;
//!
//! let mut node = Node::input("window", None);
//! for (name, options) in [("gru", json!(50)), ("last", json!(null)), ("dense", json!(1))] {
//!     node = Node::apply(layers().build(name, options)?, vec![node], None)?;
//! }
//! let network = Network::new(node, Training::default())?;
//! network.check(&[("window".to_owned(), vec![20, 5])].into(), Task::Regression)?;
//! # Ok::<(), ablate::error::Error>(())
//! ```

mod builder;
mod engine;
mod fold;
mod graph;
pub(crate) mod kernels;
mod layers;
mod network;
mod ops;
mod program;
#[cfg(test)]
mod tests;
mod train;
mod weights;

pub use builder::{Builder, Init};
pub use graph::Node;
#[doc(hidden)]
pub use kernels::simd::with_instructions;
pub use layers::{Layer, layers};
pub use network::Network;
pub use program::Value;
pub use train::{ClassWeights, Loss, Training};
