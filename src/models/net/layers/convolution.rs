//! Convolution and pooling over time.

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_UNITS, check_size, size, yes};
use crate::error::Result;
use crate::models::net::kernels::rows::Activation;
use crate::models::net::ops::window_count;
use crate::models::net::{Builder, Value};
use crate::registry::Named;

/// A dense layer over each window of `size` steps.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conv1d {
    units: usize,
    #[serde(default = "size::<3>")]
    size: usize,
    #[serde(default)]
    padding: Padding,
    activation: Option<Activation>,
    #[serde(default = "yes")]
    bias: bool,
}

/// What lies past the ends. With any but `None` the number of steps stays the same.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Padding {
    #[default]
    Zeros,
    Circular,
    None,
}

/// Each window of `size` steps as one row, after adding `padding` steps, half of them before the start.
fn windows(net: &mut Builder, x: &Value, size: usize, padding: usize, circular: bool) -> Result<Value> {
    let (width, steps) = (x.width(), window_count(x, size, padding)?);
    let rows = net.arrange(x, steps * size, move |row, length| {
        let step = (row / size + row % size) as isize - (padding / 2) as isize;
        let step = if circular { step.rem_euclid(length as isize) } else { step };
        usize::try_from(step).ok().filter(|&step| step < length)
    })?;
    Ok(rows.reshaped(&[steps, size * width]))
}

impl Named for Conv1d {
    const NAME: &'static str = "conv1d";
    const DOC: &'static str = r#"
        (units, size = 3, padding = "zeros", activation = (), bias = true)
        A dense layer over each run of `size` steps. With `padding` `"zeros"` or `"circular"` the steps stay; `"none"`
        loses `size - 1`.
        > samples.fit(input("window").conv1d(8, 3, #{ activation: "relu" }).max().dense(1))"#;
}

impl Layer for Conv1d {
    fn validate(&self) -> Result<()> {
        check_size("units", self.units, MAX_UNITS)?;
        check_size("size", self.size, MAX_UNITS)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let padding = if self.padding == Padding::None { 0 } else { self.size - 1 };
        let windows = windows(net, &inputs[0], self.size, padding, self.padding == Padding::Circular)?;
        let output = net.dense("", &windows, self.units, self.bias, self.activation)?;
        net.in_windows(output, &inputs[0], [self.size - padding, 1])
    }
}

/// `x` with any padding replaced by its last word, which changes no maximum.
fn without_padding(net: &mut Builder, x: &Value) -> Result<Value> {
    match x.text() {
        Some(_) => net.arrange(x, x.sequence()?.0, |step, length| Some(step.min(length - 1))),
        None => Ok(x.clone()),
    }
}

/// Each column's largest value in each whole window of `size` steps.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaxPool {
    size: usize,
    /// `size` by default.
    stride: Option<usize>,
}

impl Named for MaxPool {
    const NAME: &'static str = "max_pool";
    const DOC: &'static str = r#"
        (size, stride = ())
        Each column's largest value in each whole run of `size` steps. Runs start `stride` apart, by default `size`.
        > samples.fit(input("window").max_pool(2).flatten().dense(1))"#;
}

impl Layer for MaxPool {
    fn validate(&self) -> Result<()> {
        check_size("size", self.size, MAX_UNITS)?;
        check_size("stride", self.stride.unwrap_or(1), MAX_UNITS)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let (x, stride) = (without_padding(net, &inputs[0])?, self.stride.unwrap_or(self.size));
        let output = net.max_pool(&x, self.size, stride, 0)?;
        net.in_windows(output, &inputs[0], [self.size, stride])
    }
}

/// Each column's largest value over all steps.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Max {}

impl Named for Max {
    const NAME: &'static str = "max";
    const DOC: &'static str = r#"
        Each column's largest value over the steps.
        > samples.fit(input("window").max().dense(1))"#;
}

impl Layer for Max {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let (steps, width) = inputs[0].sequence()?;
        if let Some(tops) = net.max_of_product(&inputs[0]) {
            return tops;
        }
        let x = without_padding(net, &inputs[0])?;
        Ok(net.max_pool(&x, steps, 1, 0)?.reshaped(&[width]))
    }
}

/// Informer's halving of a sequence between encoder blocks: convolution, batch normalisation, ELU and max pooling.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distil {}

impl Named for Distil {
    const NAME: &'static str = "distil";
    const DOC: &'static str = r#"
        Informer's halving of a sequence: convolution, batch norm, ELU and max pooling, to `floor((steps + 3) / 2)`
        steps.
        > samples.fit(input("window").dense(8).distil().last().dense(1))"#;
}

impl Layer for Distil {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        // Two steps at each end, as in neuralforecast. No bias: the normalisation would take it out again.
        let windows = windows(net, &inputs[0], 3, 4, true)?;
        let mixed = net.dense("", &windows, inputs[0].width(), false, None)?;
        let normal = net.batch_norm("norm.", &mixed)?;
        // ELU never falls, so it can follow the pooling and see half as many steps.
        let pooled = net.max_pool(&normal, 3, 2, 1)?;
        net.activate(&pooled, Activation::Elu)
    }
}
