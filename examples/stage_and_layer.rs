//! A table operation and a network layer of your own, in a study.
//!
//! `cargo run --example stage_and_layer`

use ablate::arrow::array::{ArrayRef, RecordBatch};
use ablate::arrow::datatypes::Schema;
use ablate::models::net::{Builder, Init, Layer, Value};
use ablate::registry::Named;
use ablate::table::column::{self, Type};
use ablate::table::{Context, Operation};
use ablate::{Host, Inputs, Result, Script};
use serde::{Deserialize, Serialize};

/// The struct is the options, so a script says `with_range(100)` or `with_range(#{ scale: 100 })`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WithRange {
    scale: f64,
}

impl Named for WithRange {
    const NAME: &'static str = "with_range";
}

impl Operation for WithRange {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        ["high", "low"].iter().try_for_each(|name| column::require(inputs[0], name, Type::Number))?;
        Ok(column::with_fields(inputs[0], [Type::Number.field("range")]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (high, low) = (column::numbers(&inputs[0], "high")?, column::numbers(&inputs[0], "low")?);
        let range = high.iter().zip(low).map(|(high, low)| self.scale * (high / low).ln()).collect();
        Ok(column::with_arrays(&inputs[0], [("range", column::from_numbers(range))]))
    }
}

/// Multiplies each column by a learned factor.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rescale {}

impl Named for Rescale {
    const NAME: &'static str = "rescale";
}

impl Layer for Rescale {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let factors = net.parameter("factors", &[inputs[0].sequence()?.1], Init::Constant(1.0))?;
        net.compose(&[&inputs[0], &factors], inputs[0].shape(), |x| x[0].broadcast_mul(&x[1]))
    }
}

const SCRIPT: &str = r#"
    let days = dataset(#{ symbols: 2, days: 200 }).prices.with_range(100);
    study("Does rescaling help?")
        .vary("rescaled", [true, false])
        .trial(|v| {
            let steps = if v.rescaled { input("window").rescale() } else { input("window") };
            days.windows(["range", "volume"], 5).target(close_return()).fit(steps.flatten().dense(1), #{ epochs: 2 })
        })
        .compare("rescaled", true, false)
        .run();
"#;

/// Prints the verdict.
pub fn main() -> Result<()> {
    let host = Host::new(std::env::temp_dir().join("ablate-examples"))?;
    let host = host.with_operation::<WithRange>().with_layer::<Rescale>();
    let run = host.run(&Script::from_text("rescaling", SCRIPT), Inputs::default())?;
    assert!(run.is_complete());
    println!("{}", run.studies[0].verdicts[0].judgement.verdict.label());
    Ok(())
}
