//! FEDformer's parts: series decomposition, and mixing in the frequency domain.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_UNITS, check_heads, check_size, size};
use crate::error::{Error, Result};
use crate::models::net::ops::Spectrum;
use crate::models::net::{Builder, Value};
use crate::registry::Named;

/// The centred moving average within the window.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trend {
    #[serde(default = "size::<25>")]
    size: usize,
}

impl Named for Trend {
    const NAME: &'static str = "trend";
    const DOC: &'static str = r#"
        (size = 25)
        The centred moving average of `size` steps, within the window.
        > samples.fit(input("window").trend(3).last().dense(1))"#;
}

impl Layer for Trend {
    fn validate(&self) -> Result<()> {
        check_size("size", self.size, MAX_UNITS)?;
        if self.size.is_multiple_of(2) {
            return Err(Error::script(format!(
                "`size` must be odd, so that the average is centred, got {}",
                self.size
            )));
        }
        Ok(())
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.moving_average(&inputs[0], self.size / 2)
    }
}

/// What is left without the [`Trend`].
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seasonal(Trend);

impl Named for Seasonal {
    const NAME: &'static str = "seasonal";
    const DOC: &'static str = r#"
        (size = 25)
        What is left when the `trend` is taken out.
        > samples.fit(input("window").seasonal(3).last().dense(1))"#;
}

impl Layer for Seasonal {
    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let trend = self.0.build(net, inputs)?;
        net.add(&inputs[0], &trend, -1.0)
    }
}

/// Takes the place of self-attention: a learned filter on some Fourier modes, between two dense layers.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fourier {
    #[serde(default = "size::<8>")]
    heads: usize,
    /// The most modes kept.
    #[serde(default = "size::<64>")]
    modes: usize,
}

impl Fourier {
    fn spectrum(&self, net: &mut Builder, prefix: &str, x: &Value, width: usize) -> Result<Spectrum> {
        x.sequence()?;
        let projected = net.dense(prefix, x, width, true, None)?;
        check_heads(&projected, self.heads)?;
        net.spectrum(prefix, &projected, self.heads, self.modes)
    }
}

fn output(net: &mut Builder, spectrum: &Spectrum, scale: f64) -> Result<Value> {
    let filtered = net.filter("filter", spectrum, scale)?;
    net.dense("output.", &filtered, filtered.width(), true, None)
}

impl Named for Fourier {
    const NAME: &'static str = "fourier";
    const DOC: &'static str = r#"
        (heads = 8, modes = 64)
        A learned complex filter on a random set of at most `modes` Fourier modes, in place of self-attention.
        > samples.fit(input("window").dense(8).fourier(2).last().dense(1))"#;
}

impl Layer for Fourier {
    fn validate(&self) -> Result<()> {
        check_size("heads", self.heads, MAX_UNITS)?;
        check_size("modes", self.modes, MAX_UNITS)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let spectrum = self.spectrum(net, "query.", &inputs[0], inputs[0].width())?;
        output(net, &spectrum, 1.0)
    }
}

/// Takes the place of cross-attention: the modes of the first input attend to those of the second.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct FourierAttention(Fourier);

impl Named for FourierAttention {
    const NAME: &'static str = "fourier_attention";
    const DOC: &'static str = r#"
        (memory, heads = 8, modes = 64)
        Attention from this network's Fourier modes to those of the network `memory`.
        > let x = input("window").dense(8);
        > samples.fit(x.fourier_attention(x.dense(8), 2).last().dense(1))"#;
}

impl Layer for FourierAttention {
    fn inputs(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let width = inputs[0].width();
        let queries = self.0.spectrum(net, "query.", &inputs[0], width)?;
        let keys = self.0.spectrum(net, "key.", &inputs[1], width)?;
        let mixed = net.attend_in_frequency(queries, &keys)?;
        output(net, &mixed, 1.0 / (width as f64).powi(2))
    }
}
