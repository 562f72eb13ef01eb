//! Columns computed from bars and filings.

mod add_indicators;
pub mod indicators;
mod ratios;

pub use add_indicators::Indicators;
pub use ratios::Ratios;
