//! Layers that mark, select or summarise the steps of a sequence `[steps, columns]`.

use serde::{Deserialize, Serialize};

use super::Layer;
use crate::error::Result;
use crate::models::net::ops::Weighting;
use crate::models::net::{Builder, Init, Value};
use crate::registry::Named;

/// Adds a vector to each step that tells its place.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Positions {
    #[serde(default)]
    kind: PositionKind,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PositionKind {
    #[default]
    Learned,
    Sinusoidal,
}

impl Named for Positions {
    const NAME: &'static str = "positions";
    const DOC: &'static str = r#"
        (kind = "learned")
        Adds a vector to each step that tells its place: `"learned"` or `"sinusoidal"`.
        > samples.fit(input("window").dense(8).positions("sinusoidal").last().dense(1))"#;
}

impl Layer for Positions {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let (steps, width) = inputs[0].sequence()?;
        let table = match self.kind {
            PositionKind::Learned => net.parameter("table", &[steps, width], Init::Normal(0.02))?,
            PositionKind::Sinusoidal => net.constant([steps, width], move |step, column| {
                let angle = step as f64 / 10_000f64.powf((column / 2 * 2) as f64 / width as f64);
                if column.is_multiple_of(2) { angle.sin() } else { angle.cos() }
            })?,
        };
        net.add(&inputs[0], &table, 1.0)
    }
}

/// The last step, or the last word of a text.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Last {}

impl Named for Last {
    const NAME: &'static str = "last";
    const DOC: &'static str = r#"
        The last step, or the last word of a text. After a bidirectional layer it has the reverse direction after one
        step only, as `output[:, -1]` has in PyTorch.
        > samples.fit(input("window").last().dense(1))"#;
}

impl Layer for Last {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        Ok(net.last_step(&inputs[0])?.reshaped(&[inputs[0].width()]))
    }
}

/// The mean of the steps, or over the last axis but one of any shape. It leaves padding out.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mean {}

impl Named for Mean {
    const NAME: &'static str = "mean";
    const DOC: &'static str = r#"
        The mean over the steps, or over the last axis but one of any shape. It leaves padding out.
        > samples.fit(input("window").mean().dense(1))"#;
}

impl Layer for Mean {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.weigh(&inputs[0], Weighting::Equal)
    }
}

/// Each step less the mean of the steps.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Centre {}

impl Named for Centre {
    const NAME: &'static str = "centre";
    const DOC: &'static str = r#"
        Each step less the mean of the steps.
        > samples.fit(input("window").centre().last().dense(1))"#;
}

impl Layer for Centre {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let mean = net.mean(&inputs[0])?;
        let repeated = net.gather(&mean, inputs[0].sequence()?.0, |_| Some(0))?;
        net.add(&inputs[0], &repeated, -1.0)
    }
}

/// A generative decoder's input: the later half of the steps, then a step of zeros where the forecast will come out.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartTokens {}

impl Named for StartTokens {
    const NAME: &'static str = "start_tokens";
    const DOC: &'static str = r#"
        A decoder's input: the later half of the steps, then a step of zeros where the forecast will come out.
        > samples.fit(input("window").start_tokens().gru(8).last().dense(1))"#;
}

impl Layer for StartTokens {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let (steps, _) = inputs[0].sequence()?;
        net.gather(&inputs[0], steps.div_ceil(2) + 1, move |step| Some(steps / 2 + step).filter(|&step| step < steps))
    }
}
