//! The layers that scripts call. Each is its own options, and its fields are the positional arguments in order.

mod basic;
mod convolution;
mod frequency;
mod recurrent;
mod sequence;
mod text;
mod transformer;

use std::ops::RangeInclusive;

use super::{Builder, Value};
use crate::error::{Error, Result};
use crate::registry::Registry;

/// A kind of layer. Implement it and [`Named`](crate::registry::Named) on a serde struct to add one.
///
/// ```
/// use ablate::models::net::{Builder, Init, Layer, Value, layers};
/// use ablate::{error::Result, registry::Named};
///
/// /// Multiplies each column by a learned factor.
/// #[derive(serde::Serialize, serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Rescale {}
///
/// impl Named for Rescale {
///     const NAME: &'static str = "rescale";
/// }
///
/// impl Layer for Rescale {
///     fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
///         let (_, columns) = inputs[0].sequence()?;
///         let factors = net.parameter("factors", &[columns], Init::Constant(1.0))?;
///         net.compose(&[&inputs[0], &factors], inputs[0].shape(), |x| x[0].broadcast_mul(&x[1]))
///     }
/// }
///
/// layers().register::<Rescale>(|layer| layer);
/// ```
pub trait Layer: Send + Sync {
    /// How many inputs it takes.
    fn inputs(&self) -> RangeInclusive<usize> {
        1..=1
    }

    /// Whether it may be given word ids, which are no quantities.
    fn reads_words(&self) -> bool {
        false
    }

    /// Fails with a script error if an option is out of range.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Declares its parameters and computation to `net`, and returns its output.
    /// Fails with a script error if the shapes of `inputs` do not suit it; the caller adds the layer's name and line.
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value>;
}

/// The built-in layers.
pub fn layers() -> Registry<dyn Layer> {
    let mut registry = Registry::<dyn Layer>::new("layer");
    registry.register::<basic::Add>(|layer| layer);
    registry.register::<text::AttentionPool>(|layer| layer);
    registry.register::<sequence::Centre>(|layer| layer);
    registry.register::<basic::Concat>(|layer| layer);
    registry.register::<convolution::Conv1d>(|layer| layer);
    registry.register::<transformer::Decoder>(|layer| layer);
    registry.register::<basic::Dense>(|layer| layer);
    registry.register::<convolution::Distil>(|layer| layer);
    registry.register::<basic::Dropout>(|layer| layer);
    registry.register::<basic::Elu>(|layer| layer);
    registry.register::<text::Embedding>(|layer| layer);
    registry.register::<transformer::Encoder>(|layer| layer);
    registry.register::<basic::Flatten>(|layer| layer);
    registry.register::<frequency::Fourier>(|layer| layer);
    registry.register::<frequency::FourierAttention>(|layer| layer);
    registry.register::<basic::Gelu>(|layer| layer);
    registry.register::<recurrent::Gru>(|layer| layer);
    registry.register::<sequence::Last>(|layer| layer);
    registry.register::<basic::LayerNorm>(|layer| layer);
    registry.register::<recurrent::Lstm>(|layer| layer);
    registry.register::<convolution::Max>(|layer| layer);
    registry.register::<convolution::MaxPool>(|layer| layer);
    registry.register::<sequence::Mean>(|layer| layer);
    registry.register::<sequence::Positions>(|layer| layer);
    registry.register::<basic::Relu>(|layer| layer);
    registry.register::<frequency::Seasonal>(|layer| layer);
    registry.register::<basic::Sigmoid>(|layer| layer);
    registry.register::<sequence::StartTokens>(|layer| layer);
    registry.register::<basic::Tanh>(|layer| layer);
    registry.register::<frequency::Trend>(|layer| layer);
    registry.register::<text::WeightedSum>(|layer| layer);
    registry
}

/// The layers that would take the padding of a text for words.
pub(super) const BLIND_TO_PADDING: [&str; 9] =
    ["centre", "decoder", "distil", "encoder", "fourier", "fourier_attention", "seasonal", "start_tokens", "trend"];

const MAX_UNITS: usize = 1 << 16;
const MAX_STACKED: usize = 64;

/// Fails unless a size option lies in `1..=most`.
pub(super) fn check_size(option: &str, value: usize, most: usize) -> Result<()> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::script(format!("`{option}` must be from 1 to {most}, got {value}")))
}

fn check_dropout(option: &str, rate: f64) -> Result<()> {
    if (0.0..=0.99).contains(&rate) {
        return Ok(());
    }
    Err(Error::script(format!("`{option}` must be from 0 to 0.99, got {rate}")))
}

/// Fails unless the columns of `x` divide evenly among the heads.
fn check_heads(x: &Value, heads: usize) -> Result<()> {
    if x.width().is_multiple_of(heads) {
        return Ok(());
    }
    Err(Error::script(format!("cannot share an input of shape {:?} among {heads} heads", x.shape()))
        .hint(format!("put a `dense` before it whose units are a multiple of {heads}")))
}

/// Serde takes defaults only from functions.
fn size<const N: usize>() -> usize {
    N
}

fn yes() -> bool {
    true
}
