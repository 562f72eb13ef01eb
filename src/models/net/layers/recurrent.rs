//! The GRU and the LSTM, as PyTorch defines them. Both give their state at every step.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_STACKED, MAX_UNITS, check_dropout, check_size, size};
use crate::error::{Error, Result};
use crate::models::net::ops::Cell;
use crate::models::net::{Builder, Value};
use crate::registry::Named;

/// A gated recurrent unit.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Gru(Stack);

/// A long short-term memory. A second input makes it contextual: that topic enters every gate of every layer, as if it
/// were joined to each step's input.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lstm(Stack);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stack {
    units: usize,
    #[serde(default = "size::<1>")]
    layers: usize,
    /// Between stacked layers.
    #[serde(default)]
    dropout: f64,
    /// Also reads from the last step to the first, which doubles the columns.
    #[serde(default)]
    bidirectional: bool,
}

impl Stack {
    fn validate(&self) -> Result<()> {
        check_size("units", self.units, MAX_UNITS)?;
        check_size("layers", self.layers, MAX_STACKED)?;
        if self.layers == 1 && self.dropout > 0.0 {
            return Err(Error::script("`dropout` acts between stacked layers, and there is only one")
                .hint("set `layers` to 2 or more, or add `.dropout(rate)` after it"));
        }
        check_dropout("dropout", self.dropout)
    }

    fn build(&self, cell: Cell, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let (input, topic) = (&inputs[0], inputs.get(1));
        if let Some(topic) = topic.filter(|topic| topic.shape().len() != 1) {
            return Err(Error::script(format!("the topic must be one vector, but has shape {:?}", topic.shape()))
                .hint("as in input(\"stock\").embedding(16).mean()"));
        }
        (1..=self.layers).try_fold(input.clone(), |x, layer| {
            let x = if layer > 1 { net.dropout(&x, self.dropout)? } else { x };
            let forwards = net.recurrent(&format!("layer_{layer}."), &x, topic, cell, self.units, false)?;
            if !self.bidirectional {
                return Ok(forwards);
            }
            let prefix = format!("layer_{layer}.reverse.");
            let backwards = if input.text().is_some() {
                // Reading starts at the last word, and not in the padding after it.
                let reversed = net.reverse(&Value { words: input.words.clone(), ..x })?;
                let states = net.recurrent(&prefix, &reversed, topic, cell, self.units, false)?;
                net.reverse(&Value { words: input.words.clone(), ..states })?
            } else {
                net.recurrent(&prefix, &x, topic, cell, self.units, true)?
            };
            net.concat(&[&forwards, &backwards])
        })
    }
}

impl Named for Gru {
    const NAME: &'static str = "gru";
    const DOC: &'static str = r#"
        (units, layers = 1, dropout = 0, bidirectional = false)
        A GRU's state at each step: `[steps, units]`, twice as wide if bidirectional. `dropout` acts between layers.
        > samples.fit(input("window").gru(8).last().dense(1))"#;
}

impl Layer for Gru {
    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        self.0.build(Cell::Gru, net, inputs)
    }
}

impl Named for Lstm {
    const NAME: &'static str = "lstm";
    const DOC: &'static str = r#"
        (context = (), units, layers = 1, dropout = 0, bidirectional = false)
        An LSTM, with the options of `gru`. `context` is a network that gives one vector, which joins each step's
        input; leave it out for a plain LSTM.
        > samples.fit(input("window").lstm(8, #{ bidirectional: true }).last().dense(1))"#;
}

impl Layer for Lstm {
    fn inputs(&self) -> RangeInclusive<usize> {
        1..=2
    }

    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        self.0.build(Cell::Lstm, net, inputs)
    }
}
