//! Closures as functions of scripts, their errors, and the audit of one that peeks.
//!
//! `cargo run --example functions`

use ablate::arrow::array::RecordBatch;
use ablate::table::column::{self, Type, from_numbers};
use ablate::{Error, ErrorKind, Host, Inputs, Result, Script};

/// Adds `score`: the close over the highest close of the whole table, which nobody knew at the time.
fn with_share_of_peak(prices: RecordBatch) -> Result<RecordBatch> {
    let closes = column::numbers(&prices, "close")?;
    let peak = closes.iter().copied().fold(0.0, f64::max);
    let score = from_numbers(closes.iter().map(|close| close / peak).collect());
    let schema = column::with_fields(prices.schema_ref(), [Type::Number.field("score")]);
    Ok(RecordBatch::try_new(schema.into(), column::with_arrays(&prices, [("score", score)]))?)
}

/// Shows an error and a leak, each at its script line.
pub fn main() -> Result<()> {
    let host = Host::new(std::env::temp_dir().join("ablate-examples"))?
        .with_function("with_share_of_peak", with_share_of_peak)
        .with_function("fee_of", |broker: String| match broker.as_str() {
            "cheap" => Ok(0.0005),
            _ => Err(Error::input(format!("there is no contract with `{broker}`")).hint("try \"cheap\"")),
        });

    let error = host.run(&Script::from_text("fees", r#"let fee = fee_of("dear");"#), Inputs::default()).err();
    let error = error.expect("that broker is unknown");
    assert_eq!(error.kind(), ErrorKind::Input);
    println!("{}\n", ablate::render(&error));

    let script = r#"
        let prices = dataset(#{ days: 120 }).prices;
        prices.with_share_of_peak().backtest(prices, top_k(2), #{ fee: fee_of("cheap") });
    "#;
    let audit = host.audit(&Script::from_text("peak", script), Inputs::default())?;
    println!("{}", ablate::render(&audit.leaks[0]));
    Ok(())
}
