//! Prints how often each answer is given in studies whose true answer is known.
//!
//! `cargo run --release --example calibrate_verdicts -- [DATASET] [STUDIES] [FILTER]`. Without a dataset it simulates
//! one. It runs the designs whose name contains the filter.

#[path = "../tests/support/simulated_studies.rs"]
mod simulated_studies;

use ablate::market::Simulation;
use ablate::{Dataset, Host};
use simulated_studies::Input::{Factors, Noise, NoisyCopy, PersistentNoise, PriceLevel, Signal, StaticNoise};
use simulated_studies::{Counts, Design, Market};

const BASE: Design = Design::BASE;
const PERSISTENT: Design =
    Design { level: &[Factors, PersistentNoise], reference: &[Factors, PersistentNoise], ..BASE };
const SAME_SIGNAL: Design = Design { level: &[Factors, Signal(0.05)], reference: &[Factors, Signal(0.05)], ..BASE };
const PER_STOCK: Design = Design { stock_count: 8, is_per_stock: true, metric: "mape", ..PERSISTENT };
const HOLDOUT: (usize, f64) = (1, 0.2);

/// In these, any finding is false.
const EXCHANGEABLE: [(&str, Design); 11] = [
    ("own noise inputs", BASE),
    ("own persistent inputs", Design { metric: "rmse", ..PERSISTENT }),
    ("own persistent inputs, terciles", Design { metric: "accuracy", ..PERSISTENT }),
    ("own static inputs", Design { level: &[StaticNoise], reference: &[StaticNoise], ..BASE }),
    ("own persistent inputs, a model for each stock", PER_STOCK),
    ("own persistent inputs, one stock, terciles", Design { stock_count: 1, metric: "macro_f1", ..PER_STOCK }),
    ("own training noise, 3 seeds", Design { seed_count: 3, ..SAME_SIGNAL }),
    ("own training noise, 3 seeds, holdout", Design { seed_count: 3, split: HOLDOUT, ..SAME_SIGNAL }),
    ("own training noise, 3 seeds, a model for each stock", Design { seed_count: 3, ..PER_STOCK }),
    ("20-day target", Design { horizon: 20, ..PERSISTENT }),
    ("20-day target, holdout", Design { horizon: 20, split: HOLDOUT, ..PERSISTENT }),
];
/// In these, `more` is false. The level may well be worse.
const USELESS: [(&str, Design); 4] = [
    ("the level adds a noise input", Design { reference: &[Factors], ..BASE }),
    ("the level rescales the reference", Design { level_scale: 0.5, ..SAME_SIGNAL }),
    (
        "the level adds a noisy copy of an input",
        Design { level: &[Factors, Signal(0.05), NoisyCopy(0.05)], ..SAME_SIGNAL },
    ),
    (
        "the level reads the price level, a model for each stock",
        Design { level: &[PriceLevel], reference: &[Noise], ..PER_STOCK },
    ),
];
/// In these, `better` and `more` are true.
const USEFUL: [(&str, Design); 2] = [
    (
        "the level adds an input with an IC of 0.02",
        Design { level: &[Factors, Signal(0.02)], reference: &[Factors], ..BASE },
    ),
    (
        "the level adds an input with an IC of 0.04",
        Design { level: &[Factors, Signal(0.04)], reference: &[Factors], ..BASE },
    ),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let simulation = Simulation { effect: 0.0, symbols: 90, days: 1000, headlines: 0.0, ..Simulation::default() };
    let dataset = arguments.next().map_or_else(|| Dataset::simulated(&simulation), Dataset::open)?;
    let study_count: usize = arguments.next().map_or(Ok(1000), |text| text.parse())?;
    let filter = arguments.next().unwrap_or_default();
    let store = tempfile::tempdir()?;
    let market = Market::new(&Host::new(store.path())?.evaluator().evaluate(&dataset.table("prices")?)?.table)?;

    println!(
        "| Percent of {study_count} studies | Metric | `better` | `worse` | `more` | `less` |\n|---|---|---:|---:|---:|---:|"
    );
    for (heading, designs) in
        [("Equal arms", &EXCHANGEABLE[..]), ("No added information", &USELESS), ("Added information", &USEFUL)]
    {
        println!("| **{heading}** | | | | | |");
        for (name, design) in designs.iter().filter(|(name, _)| name.contains(&filter)) {
            let Counts { better, worse, more, less } = design.calibrate(&market, study_count);
            let shares =
                [better, worse, more, less].map(|count| format!("{:.1}", 100.0 * count as f64 / study_count as f64));
            println!("| {name} | `{}` | {} |", design.metric, shares.join(" | "));
        }
    }
    Ok(())
}
