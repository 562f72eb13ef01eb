//! The Transformer's encoder and decoder, with normalisation after each residual sum.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_STACKED, MAX_UNITS, check_dropout, check_heads, check_size, size};
use crate::error::Result;
use crate::models::net::kernels::rows::Activation;
use crate::models::net::ops::Attention;
use crate::models::net::{Builder, Init, Value};
use crate::registry::Named;

/// Blocks of self-attention and a feed-forward network.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Encoder(Blocks);

/// Blocks of causal self-attention, attention to the second input, and a feed-forward network.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Decoder(Blocks);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Blocks {
    #[serde(default = "size::<4>")]
    heads: usize,
    /// The width of the feed-forward network; four times the input's by default.
    ffn: Option<usize>,
    #[serde(default = "size::<1>")]
    layers: usize,
    #[serde(default)]
    dropout: f64,
    #[serde(default = "relu")]
    activation: Activation,
    /// Makes attention ProbSparse: this many times the logarithm of the number of steps attend.
    sparse: Option<usize>,
}

fn relu() -> Activation {
    Activation::Relu
}

impl Blocks {
    fn validate(&self) -> Result<()> {
        check_size("heads", self.heads, MAX_UNITS)?;
        check_size("ffn", self.ffn.unwrap_or(1), MAX_UNITS)?;
        check_size("layers", self.layers, MAX_STACKED)?;
        check_size("sparse", self.sparse.unwrap_or(1), MAX_UNITS)?;
        check_dropout("dropout", self.dropout)
    }

    /// `x` attends to `source`; the result is added to `x` and normalised.
    fn attend(&self, net: &mut Builder, name: &str, x: &Value, source: &Value, causal: bool) -> Result<Value> {
        let ((queries, width), (keys, _)) = (x.sequence()?, source.sequence()?);
        check_heads(x, self.heads)?;
        let mut project = |part: &str, input: &Value| {
            // PyTorch's Xavier bound for the three weights taken as one matrix.
            let init = Init::Uniform((6.0 / (input.width() + 3 * width) as f64).sqrt());
            projection(net, &format!("{name}.{part}"), input, width, init)
        };
        let parts = [&project("query", x)?, &project("key", source)?, &project("value", source)?];
        let attention = Attention { queries, keys, width, heads: self.heads, causal, dropout: self.dropout as f32 };
        let mixed = match self.sparse {
            Some(factor) => net.sparse_attention(&format!("{name}."), attention, parts, factor)?,
            None => net.apply(attention, &parts, x.shape())?,
        };
        let output = projection(net, &format!("{name}.output"), &mixed, width, Init::for_inputs(width))?;
        self.add_and_normalise(net, name, x, &output)
    }

    fn feed_forward(&self, net: &mut Builder, name: &str, x: &Value) -> Result<Value> {
        let units = self.ffn.unwrap_or(4 * x.width());
        let hidden = net.dense(&format!("{name}.hidden."), x, units, true, Some(self.activation))?;
        let hidden = net.dropout(&hidden, self.dropout)?;
        let output = net.dense(&format!("{name}.output."), &hidden, x.width(), true, None)?;
        self.add_and_normalise(net, name, x, &output)
    }

    fn add_and_normalise(&self, net: &mut Builder, name: &str, x: &Value, change: &Value) -> Result<Value> {
        let change = net.dropout(change, self.dropout)?;
        net.layer_norm(&format!("{name}.norm."), x, Some(&change))
    }
}

fn projection(net: &mut Builder, name: &str, x: &Value, units: usize, init: Init) -> Result<Value> {
    let weight = net.parameter(&format!("{name}.weight"), &[x.width(), units], init)?;
    let bias = net.parameter(&format!("{name}.bias"), &[units], Init::Constant(0.0))?;
    net.linear(x, &weight, Some(&bias), None)
}

impl Named for Encoder {
    const NAME: &'static str = "encoder";
    const DOC: &'static str = r#"
        (heads = 4, ffn = (), layers = 1, dropout = 0, activation = "relu", sparse = ())
        Transformer blocks: self-attention and a feed-forward network, each with a residual sum and then a layer norm.
        - `ffn`: the feed-forward width; by default four times the input's
        - `sparse`: lets only `sparse × ceil(ln steps)` queries attend (ProbSparse)
        > samples.fit(input("window").dense(8).positions().encoder(#{ heads: 2 }).last().dense(1))"#;
}

impl Layer for Encoder {
    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        (1..=self.0.layers).try_fold(inputs[0].clone(), |x, layer| {
            let x = self.0.attend(net, &format!("layer_{layer}.attention"), &x, &x, false)?;
            self.0.feed_forward(net, &format!("layer_{layer}.ffn"), &x)
        })
    }
}

impl Named for Decoder {
    const NAME: &'static str = "decoder";
    const DOC: &'static str = r#"
        (memory, heads = 4, ffn = (), layers = 1, dropout = 0, activation = "relu", sparse = ())
        Transformer blocks of causal self-attention, attention to the network `memory`, and a feed-forward network.
        The options are those of `encoder`.
        > let x = input("window").dense(8);
        > samples.fit(x.start_tokens().decoder(x.encoder()).last().dense(1))"#;
}

impl Layer for Decoder {
    fn inputs(&self) -> RangeInclusive<usize> {
        2..=2
    }

    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        (1..=self.0.layers).try_fold(inputs[0].clone(), |x, layer| {
            let x = self.0.attend(net, &format!("layer_{layer}.attention"), &x, &x, true)?;
            let x = self.0.attend(net, &format!("layer_{layer}.cross"), &x, &inputs[1], false)?;
            self.0.feed_forward(net, &format!("layer_{layer}.ffn"), &x)
        })
    }
}
