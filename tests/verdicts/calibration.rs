//! A small, seeded version of `examples/calibrate_verdicts.rs`.

use ablate::Dataset;
use ablate::market::Simulation;

use super::simulated_studies::Input::{Factors, Noise, NoisyCopy, PersistentNoise, PriceLevel, Signal, StaticNoise};
use super::simulated_studies::{Counts, Design, Market};
use crate::pipeline::Lab;

const STUDY_COUNT: usize = 150;
/// At a true rate of 5%, more than this many of 150 studies have a probability under 0.2%.
const MAX_FALSE_COUNT: usize = 16;
const SMALL: Design = Design { stock_count: 10, ..Design::BASE };

fn calibrate(design: Design) -> Counts {
    let simulation = Simulation { effect: 0.0, symbols: 60, days: 500, headlines: 0.0, ..Simulation::default() };
    let prices = Dataset::simulated(&simulation).unwrap().table("prices").unwrap();
    design.calibrate(&Market::new(&Lab::new().host.evaluator().evaluate(&prices).unwrap().table).unwrap(), STUDY_COUNT)
}

#[test]
fn exchangeable_arms_rarely_differ() {
    let persistent = Design { level: &[PersistentNoise], reference: &[PersistentNoise], ..SMALL };
    for design in [
        SMALL,
        Design { level: &[Signal(0.1)], reference: &[Signal(0.1)], metric: "rmse", seed_count: 3, ..SMALL },
        Design { level: &[StaticNoise], reference: &[StaticNoise], ..SMALL },
        Design { horizon: 20, ..persistent },
        Design { metric: "accuracy", ..persistent },
        Design { metric: "mape", is_per_stock: true, stock_count: 4, seed_count: 2, ..persistent },
    ] {
        let counts = calibrate(design);
        assert!(
            (counts.better + counts.worse).max(counts.more + counts.less) <= MAX_FALSE_COUNT,
            "{design:?}: {counts:?}"
        );
    }
}

#[test]
fn a_level_without_new_information_rarely_has_more() {
    let shared = Design { level: &[Signal(0.1)], reference: &[Signal(0.1)], ..SMALL };
    for design in [
        Design { level_scale: 0.5, ..shared },
        Design { level: &[Signal(0.1), NoisyCopy(0.1)], ..shared },
        // Centred by the mean of its own test period, a forecast from the price level would seem to predict returns.
        Design { level: &[PriceLevel], reference: &[Noise], metric: "mape", is_per_stock: true, ..SMALL },
    ] {
        let counts = calibrate(design);
        assert!(counts.more <= MAX_FALSE_COUNT / 2, "{design:?}: {counts:?}");
    }
}

#[test]
fn a_useful_input_has_more_information_in_most_studies() {
    // On 3,750 test samples, a correlation of 0.1 is six standard errors.
    for metric in ["ic", "mape", "accuracy"] {
        let counts = calibrate(Design { level: &[Factors, Signal(0.1)], reference: &[Factors], metric, ..SMALL });
        assert!(counts.more > STUDY_COUNT / 2 && counts.more >= counts.better, "{metric}: {counts:?}");
    }
}
