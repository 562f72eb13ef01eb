//! Layers that take any shape and work on its last axis.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_STACKED, MAX_UNITS, check_dropout, check_size, yes};
use crate::error::{Error, Result};
use crate::models::net::kernels::rows::Activation;
use crate::models::net::program::count;
use crate::models::net::{Builder, Value};
use crate::registry::Named;

/// A fully connected layer.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dense {
    units: usize,
    activation: Option<Activation>,
    #[serde(default = "yes")]
    bias: bool,
}

impl Named for Dense {
    const NAME: &'static str = "dense";
    const DOC: &'static str = r#"
        (units, activation = (), bias = true)
        A fully connected layer: the last size becomes `units`. `activation` is `"relu"`, `"gelu"`, `"elu"`, `"tanh"`
        or `"sigmoid"`.
        > samples.fit(input("window").flatten().dense(16, "relu").dense(1))"#;
}

impl Layer for Dense {
    fn validate(&self) -> Result<()> {
        check_size("units", self.units, MAX_UNITS)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.dense("", &inputs[0], self.units, self.bias, self.activation)
    }
}

macro_rules! activations {
    ($($function:ident $name:literal $text:literal),* $(,)?) => {$(
        /// The [`Activation`] of this name as a layer.
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $function {}

        impl Named for $function {
            const NAME: &'static str = $name;
            const DOC: &'static str =
                concat!($text, "\n> samples.fit(input(\"window\").dense(8).", $name, "().last().dense(1))");
        }

        impl Layer for $function {
            fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
                net.activate(&inputs[0], Activation::$function)
            }
        }
    )*};
}
activations! {
    Relu "relu" "Each number, or 0 if it is negative.",
    Gelu "gelu" "The Gaussian error linear unit of each number.",
    Elu "elu" "Each number x, or exp(x) - 1 if it is negative.",
    Tanh "tanh" "The hyperbolic tangent of each number.",
    Sigmoid "sigmoid" "1 / (1 + exp(-x)) of each number x.",
}

/// In training, zeroes this share of the numbers and scales up the rest.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dropout {
    rate: f64,
}

impl Named for Dropout {
    const NAME: &'static str = "dropout";
    const DOC: &'static str = r#"
        (rate)
        In training, zeroes this share of the numbers and scales up the rest.
        > samples.fit(input("window").flatten().dropout(0.2).dense(1))"#;
}

impl Layer for Dropout {
    fn validate(&self) -> Result<()> {
        check_dropout("rate", self.rate)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.dropout(&inputs[0], self.rate)
    }
}

/// Gives each row mean zero and variance one, then a learned gain and bias.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayerNorm {}

impl Named for LayerNorm {
    const NAME: &'static str = "layer_norm";
    const DOC: &'static str = r#"
        Gives the last axis mean 0 and variance 1, with an epsilon of 1e-6, then a learned gain and bias.
        > samples.fit(input("window").dense(8).layer_norm().last().dense(1))"#;
}

impl Layer for LayerNorm {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.layer_norm("", &inputs[0], None)
    }
}

/// All numbers of a sample as one row.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flatten {}

impl Named for Flatten {
    const NAME: &'static str = "flatten";
    const DOC: &'static str = r#"
        All numbers of a sample as one row.
        > samples.fit(input("window").flatten().dense(1))"#;
}

impl Layer for Flatten {
    fn build(&self, _: &mut Builder, inputs: &[Value]) -> Result<Value> {
        Ok(inputs[0].reshaped(&[count(inputs[0].shape())]))
    }
}

/// The sum of inputs of one shape.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Add {}

impl Named for Add {
    const NAME: &'static str = "add";
    const DOC: &'static str = r#"
        (others...)
        The sum of networks of one shape, as in a residual connection.
        > let x = input("window").dense(8);
        > samples.fit(x.add(x.dense(8, "relu")).last().dense(1))"#;
}

impl Layer for Add {
    fn inputs(&self) -> RangeInclusive<usize> {
        2..=MAX_STACKED
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        inputs[1..].iter().try_fold(inputs[0].clone(), |sum, term| {
            if sum.shape() != term.shape() {
                return Err(Error::script(format!("cannot add shapes {:?} and {:?}", sum.shape(), term.shape())));
            }
            net.add(&sum, term, 1.0)
        })
    }
}

/// Inputs side by side.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Concat {}

impl Named for Concat {
    const NAME: &'static str = "concat";
    const DOC: &'static str = r#"
        (others...)
        Networks side by side: their last sizes are summed.
        > samples.fit(input("window").last().concat(input("window").mean()).dense(1))"#;
}

impl Layer for Concat {
    fn inputs(&self) -> RangeInclusive<usize> {
        2..=MAX_STACKED
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        if let Some(odd) = inputs.iter().find(|input| input.shape_with_width(0) != inputs[0].shape_with_width(0)) {
            return Err(Error::script(format!("cannot join shapes {:?} and {:?}", inputs[0].shape(), odd.shape()))
                .hint("only the last size may differ"));
        }
        net.concat(&inputs.iter().collect::<Vec<_>>())
    }
}
