//! Verdicts: their statistics, their calibration, and the studies that give them.

mod calibration;
mod power;
#[path = "../support/simulated_studies.rs"]
mod simulated_studies;
mod statistics;
mod studies;
