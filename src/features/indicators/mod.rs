//! The technical indicators of Python's `ta` 0.11, under its names and at its settings, without its look-ahead.

mod momentum;
mod shared;
mod trend;
mod volatility;
mod volume;

use std::sync::LazyLock;

/// The longest warm-up: from this row on (counting from 0) no column is NaN.
pub const WARM_UP: usize = 77;

/// One column from each of `ta`'s 43 indicator classes.
#[rustfmt::skip]
pub const ETI: [&str; 43] = [
    "volume_adi", "volume_obv", "volume_cmf", "volume_fi", "volume_em", "volume_vpt", "volume_nvi", "volume_mfi",
    "volume_vwap", "volatility_atr", "volatility_bbp", "volatility_kcp", "volatility_dcp", "volatility_ui",
    "trend_aroon_ind", "trend_macd", "trend_ema_fast", "trend_sma_fast", "trend_wma", "trend_trix",
    "trend_mass_index", "trend_ichimoku_a", "trend_kst", "trend_dpo", "trend_cci", "trend_adx",
    "trend_vortex_ind_diff", "trend_psar", "trend_stc", "momentum_rsi", "momentum_tsi", "momentum_uo",
    "momentum_stoch", "momentum_kama", "momentum_roc", "momentum_ao", "momentum_wr", "momentum_stoch_rsi",
    "momentum_ppo", "momentum_pvo", "others_dr", "others_dlr", "others_cr",
];

/// One symbol's daily bars, oldest first: equally long, and with no missing value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bars<'a> {
    /// The first price of each day. No indicator of `ta` reads it.
    pub open: &'a [f64],
    /// The highest price.
    pub high: &'a [f64],
    /// The lowest price.
    pub low: &'a [f64],
    /// The last price.
    pub close: &'a [f64],
    /// The shares traded.
    pub volume: &'a [f64],
}

/// The name of each column that [`compute`] returns.
pub fn names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| Columns::of(&Bars::default()).names);
    &NAMES
}

/// Every indicator, in the order of [`names`]. A row depends only on the bars up to it.
///
/// A column is NaN during its own fixed warm-up and finite afterwards: where it is undefined it carries its last
/// value, or has a neutral one if it has not been defined yet.
///
/// # Panics
/// If the fields of `bars` differ in length.
pub fn compute(bars: &Bars) -> Vec<Vec<f64>> {
    let same_length = [bars.open, bars.high, bars.low, bars.volume].iter().all(|field| field.len() == bars.close.len());
    assert!(same_length, "the fields of `Bars` differ in length");
    Columns::of(bars).values
}

/// The finished columns, to which each family of indicators adds its own.
struct Columns<'a> {
    close: &'a [f64],
    names: Vec<&'static str>,
    values: Vec<Vec<f64>>,
}

impl<'a> Columns<'a> {
    fn of(bars: &Bars<'a>) -> Self {
        let mut columns = Self { close: bars.close, names: Vec::new(), values: Vec::new() };
        volume::add(bars, &mut columns);
        volatility::add(bars, &mut columns);
        trend::add(bars, &mut columns);
        momentum::add(bars, &mut columns);
        columns
    }

    /// Adds a column whose neutral value is 0.
    fn add(&mut self, name: &'static str, warm_up: usize, values: Vec<f64>) {
        self.add_around(0.0, name, warm_up, values);
    }

    /// Adds a column with the given neutral value.
    fn add_around(&mut self, neutral: f64, name: &'static str, warm_up: usize, values: Vec<f64>) {
        self.finish(name, warm_up, values, |_| neutral);
    }

    /// Adds a price level, whose neutral value is the day's close.
    fn add_price(&mut self, name: &'static str, warm_up: usize, values: Vec<f64>) {
        let close = self.close;
        self.finish(name, warm_up, values, |row| close[row]);
    }

    fn finish(&mut self, name: &'static str, warm_up: usize, mut values: Vec<f64>, neutral: impl Fn(usize) -> f64) {
        let mut last = None;
        for (row, value) in values.iter_mut().enumerate() {
            if row < warm_up {
                *value = f64::NAN;
            } else if value.is_finite() {
                last = Some(*value);
            } else {
                *value = last.unwrap_or_else(|| neutral(row));
            }
        }
        self.names.push(name);
        self.values.push(values);
    }
}
