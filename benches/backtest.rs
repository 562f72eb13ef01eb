//! Times backtests of 300 stocks over 1,000 days, each with all its orders and holdings as tables.

use std::hint::black_box;
use std::time::Instant;

use ablate::eval::{Backtest, Scores, Strategy, Universe};
use ablate::market::Simulation;
use ablate::{Dataset, Host};
use serde_json::{from_value, json};

/// The least of several runs, and what the last one gave.
fn time<T>(step: &str, mut work: impl FnMut() -> ablate::Result<T>) -> ablate::Result<T> {
    let mut least = f64::INFINITY;
    for _ in 0..15 {
        let start = Instant::now();
        black_box(work()?);
        least = least.min(start.elapsed().as_secs_f64());
    }
    println!("{}", json!({ "step": step, "ms": (least * 1e4).round() / 10.0 }));
    work()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = tempfile::tempdir()?;
    let evaluator = Host::new(store.path())?.evaluator();
    let prices =
        Dataset::simulated(&Simulation { symbols: 300, days: 1_001, ..Simulation::default() })?.table("prices")?;
    let table = evaluator.evaluate(&prices)?.table;
    let universe = time("lay out the prices", || Universe::new(&prices, &evaluator, Scores::span(&table)?))?;
    let scores = time("lay out the scores", || Scores::read(&universe, &table, "volume"))?;
    let strategies = [
        Strategy::TopkDropout(from_value(json!({ "k": 30 }))?),
        Strategy::TopK(from_value(json!({ "k": 30 }))?),
        Strategy::LongShort(from_value(json!({ "k": 30 }))?),
        Strategy::EqualWeight,
    ];
    for strategy in strategies {
        time(&strategy.to_string(), || Backtest::default().run(&strategy, &universe, &scores, &[]))?;
    }
    Ok(())
}
