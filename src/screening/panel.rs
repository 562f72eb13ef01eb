//! Columns and later returns on one grid of stocks by trading days, and the correlations between them.

use arrow::array::{Array, RecordBatch};
use foldhash::HashMap;

use crate::error::Result;
use crate::eval::ranks;
use crate::market::{Calendar, Cutoff};
use crate::samples::StockBars;
use crate::table::column::{self, ALWAYS};
use crate::table::{DATE, SYMBOL};

/// How many trading days ahead a column is tested.
pub(super) const MAX_LEAD: usize = 126;
/// The largest rank correlation with one day's return that an honest column is taken to have. With the return over
/// h days, it is this times the fourth root of h.
const PLAUSIBLE_CORRELATION: f64 = 0.1;
/// No planted effect excuses a higher correlation.
const MAX_PLAUSIBLE_CORRELATION: f64 = 0.97;
/// The t-statistic that a correlation needs, since thousands are tried. Few dates raise it.
const MIN_T_STATISTIC: f64 = 5.5;
const MIN_DATE_COUNT: usize = 20;

/// A value for each stock and day, one stock after another; NaN where there is none.
pub(super) type Cells = Vec<f64>;

/// Some stocks on all of the dataset's trading days, and what followed each day's decision.
pub(super) struct Panel {
    pub symbols: Vec<String>,
    cutoff: Cutoff,
    calendar: Calendar,
    closes: Cells,
    returns: Ranked,
    return_sizes: Ranked,
    volume_changes: Ranked,
}

/// A correlation that is too strong to be honest.
pub(super) struct Finding {
    pub correlation: f64,
    /// What is correlated, such as "its ratio to the close".
    pub form: &'static str,
    /// With what, such as "the next day's return".
    pub outcome: String,
}

/// Standardised ranks, with 0 for missing values: among each day's stocks, and among all cells.
struct Ranked([Vec<f32>; 2]);

impl Ranked {
    fn new(cells: &[f64], day_count: usize) -> Self {
        let standardize = |indices: &mut dyn Iterator<Item = usize>, scores: &mut [f32]| {
            let present: Vec<usize> = indices.filter(|&cell| cells[cell].is_finite()).collect();
            let (ranks, mean) =
                (ranks(present.iter().map(|&cell| cells[cell]).collect()), (present.len() + 1) as f64 / 2.0);
            let deviation = (ranks.iter().map(|rank| (rank - mean).powi(2)).sum::<f64>() / ranks.len() as f64).sqrt();
            if deviation > 0.0 {
                present
                    .into_iter()
                    .zip(ranks)
                    .for_each(|(cell, rank)| scores[cell] = ((rank - mean) / deviation) as f32);
            }
        };
        let [mut by_day, mut pooled] = [(); 2].map(|()| vec![0.0; cells.len()]);
        (0..day_count).for_each(|day| standardize(&mut (day..cells.len()).step_by(day_count), &mut by_day));
        standardize(&mut (0..cells.len()), &mut pooled);
        Self([by_day, pooled])
    }
}

/// Which correlations of a form with a later series to test.
struct Test<'a> {
    series: &'a Ranked,
    name: &'static str,
    lead_count: usize,
    /// Whether the series adds up over days, so that horizons are tested as well as single days.
    is_additive: bool,
    threshold: f64,
}

impl Panel {
    pub fn new(bars: &RecordBatch, symbols: Vec<String>, cutoff: Cutoff) -> Result<Self> {
        let calendar = Calendar::of(bars)?;
        let day_count = calendar.days.len();
        let [mut closes, mut prices, mut volumes] = [(); 3].map(|()| vec![f64::NAN; symbols.len() * day_count]);
        for (index, symbol) in symbols.iter().enumerate() {
            let stock = StockBars::find(bars, symbol)?;
            for (row, date) in stock.dates.iter().enumerate() {
                let cell = index * day_count + calendar.days.partition_point(|day| day < date);
                let price = if cutoff == Cutoff::Close { stock.close[row] } else { stock.open[row] };
                closes[cell] = stock.close[row];
                if stock.traded(row) {
                    (prices[cell], volumes[cell]) = (price * stock.adjusted[row] / stock.close[row], stock.volume[row]);
                }
            }
        }
        // The change of `levels` from `offset` days after each day to the day after that.
        let compute_changes = |levels: &[f64], offset: usize| -> Cells {
            let compute = |cell: usize| match cell % day_count + offset + 1 < day_count {
                true => (levels[cell + offset + 1] / levels[cell + offset]).ln(),
                false => f64::NAN,
            };
            (0..levels.len()).map(compute).collect()
        };
        let returns = compute_changes(&prices, usize::from(cutoff == Cutoff::NextOpen));
        Ok(Self {
            return_sizes: Ranked::new(&returns.iter().map(|value| value.abs()).collect::<Cells>(), day_count),
            returns: Ranked::new(&returns, day_count),
            volume_changes: Ranked::new(&compute_changes(&volumes, 0), day_count),
            symbols,
            cutoff,
            calendar,
            closes,
        })
    }

    pub fn get_cell_count(&self) -> usize {
        self.closes.len()
    }

    /// The cell of each row of `table`: that of the first decision at which it has been dated and known.
    /// A row without a date counts from the first close.
    pub fn locate_rows(&self, table: &RecordBatch) -> Result<Vec<Option<usize>>> {
        let (dates, days) = (column::dates(table, DATE).ok(), &self.calendar.days);
        let decisions = self.calendar.instants(if dates.is_some() { self.cutoff } else { Cutoff::Close });
        let stocks: HashMap<&str, usize> = self.symbols.iter().map(String::as_str).zip(0..).collect();
        let locate = |(row, (symbol, known)): (usize, (Option<&str>, i64))| {
            let stock = stocks.get(symbol?)?;
            let dated = dates
                .filter(|dates| dates.is_valid(row))
                .map(|dates| days.partition_point(|&day| day < dates.value(row)));
            let day = dated.max((known != ALWAYS).then(|| decisions.partition_point(|&decision| decision < known)))?;
            (day < days.len()).then(|| stock * days.len() + day)
        };
        Ok(column::texts(table, SYMBOL)?.iter().zip(column::known_at(table)?).enumerate().map(locate).collect())
    }

    /// The mean of the `values` in each cell, given each one's location.
    pub fn to_cells(&self, locations: &[Option<usize>], values: &[f64]) -> Cells {
        let mut sums = vec![(0.0, 0.0); self.get_cell_count()];
        for (location, value) in locations.iter().zip(values).filter(|(_, value)| !value.is_nan()) {
            if let Some(cell) = *location {
                sums[cell] = (sums[cell].0 + value, sums[cell].1 + 1.0);
            }
        }
        sums.into_iter().map(|(sum, count)| sum / count).collect()
    }

    /// The strongest implausible correlation of a model's forecasts with the returns of the next `horizon` days.
    pub fn test_forecasts(&self, cells: &[f64], horizon: usize, planted_effect: f64) -> Option<Finding> {
        self.run_tests("it", cells, &[self.build_return_test(horizon.min(MAX_LEAD), planted_effect)])
    }

    /// The strongest implausible correlation of any form of a column with anything that happens later.
    /// `planted_effect` is that of a simulated market, and 0 for a real one.
    pub fn test_column(&self, cells: &[f64], planted_effect: f64) -> Option<Finding> {
        let day_count = self.calendar.days.len();
        let build_returns = || self.build_return_test(MAX_LEAD, planted_effect);
        let build_test =
            |series, name, lead_count, threshold| Test { series, name, lead_count, is_additive: false, threshold };
        // Volatility clusters, so a level can follow the size of returns closely. A daily change cannot.
        let build_sizes =
            |lead_count, threshold| build_test(&self.return_sizes, "size of the return", lead_count, threshold);
        let mut findings = vec![self.run_tests("it", cells, &[build_returns(), build_sizes(1, 0.8)])];

        // Tomorrow's price predicts tomorrow's return only beside today's.
        let is_positive = !cells.iter().any(|&value| value <= 0.0);
        if is_positive {
            let ratios: Cells = cells.iter().zip(&self.closes).map(|(value, close)| value / close).collect();
            findings.push(self.run_tests("its ratio to the close", &ratios, &[build_returns()]));
        }
        let compute_change = |cell: usize| match cell % day_count {
            0 => f64::NAN,
            _ if is_positive => cells[cell] / cells[cell - 1],
            _ => cells[cell] - cells[cell - 1],
        };
        let changes: Cells = (0..cells.len()).map(compute_change).collect();
        let tests = [
            build_returns(),
            build_sizes(MAX_LEAD / 2, 0.4),
            build_test(&self.volume_changes, "change in volume", 5, 0.8),
        ];
        findings.push(self.run_tests("its change from the day before", &changes, &tests));
        findings.push(self.test_presence(cells, planted_effect));
        select_strongest(findings.into_iter().flatten())
    }

    /// Tests whether having a value at all predicts returns, between the first and the last day that has one.
    pub fn test_presence(&self, cells: &[f64], planted_effect: f64) -> Option<Finding> {
        let day_count = self.calendar.days.len();
        let days = (0..cells.len()).filter(|&cell| !cells[cell].is_nan()).map(|cell| cell % day_count);
        let span = days.clone().min()?..=days.max()?;
        let indicate = |cell: usize| match span.contains(&(cell % day_count)) && !self.closes[cell].is_nan() {
            true => f64::from(!cells[cell].is_nan()),
            false => f64::NAN,
        };
        let presence: Cells = (0..cells.len()).map(indicate).collect();
        self.run_tests("the presence of a value", &presence, &[self.build_return_test(MAX_LEAD, planted_effect)])
    }

    fn build_return_test(&self, lead_count: usize, planted_effect: f64) -> Test<'_> {
        let threshold = PLAUSIBLE_CORRELATION + 1.1 * planted_effect;
        Test { series: &self.returns, name: "return", lead_count, is_additive: true, threshold }
    }

    fn run_tests(&self, form: &'static str, cells: &[f64], tests: &[Test<'_>]) -> Option<Finding> {
        let mut present = cells.iter().filter(|value| value.is_finite());
        present.next().filter(|first| present.any(|value| value != *first))?;
        let (ranked, mut findings) = (Ranked::new(cells, self.calendar.days.len()), Vec::new());
        for test in tests {
            for (values, series) in ranked.0.iter().zip(&test.series.0) {
                let found = scan_leads(values, series, self.calendar.days.len(), test).into_iter();
                findings.extend(found.map(|(correlation, outcome)| Finding { correlation, form, outcome }));
            }
        }
        select_strongest(findings.into_iter())
    }
}

/// Of correlations that are equal to two decimals, the first.
fn select_strongest(findings: impl DoubleEndedIterator<Item = Finding>) -> Option<Finding> {
    findings.rev().max_by_key(|finding| (100.0 * finding.correlation.abs()).round() as i32)
}

/// Each correlation of `values` with the later `series` that is significant and above the threshold.
///
/// Products are summed by the day of the return, not of the value. These sums are uncorrelated even where horizons
/// overlap or stocks move together, so their plain t-statistic is valid (Hodrick, 1992).
fn scan_leads(values: &[f32], series: &[f32], day_count: usize, test: &Test<'_>) -> Vec<(f64, String)> {
    let mut weights = vec![0.0; day_count];
    for stock in values.chunks(day_count) {
        weights.iter_mut().zip(stock).for_each(|(weight, value)| *weight += f64::from(value * value));
    }
    let (mut products, mut cumulative) = (vec![0.0; day_count], vec![0.0; day_count]);
    let mut later_squares = vec![0.0; day_count];
    let (mut weight, mut correlation_sum, mut found) = (weights.iter().sum::<f64>(), 0.0, Vec::new());
    for lead in 0..test.lead_count.min(day_count / 2) {
        products.fill(0.0);
        later_squares.fill(0.0);
        for (values, series) in values.chunks(day_count).zip(series.chunks(day_count)) {
            let cells = products[lead..].iter_mut().zip(values).zip(&series[lead..]);
            cells.for_each(|((product, value), later)| *product += value * later);
            let cells = later_squares[lead..].iter_mut().zip(values).zip(&series[lead..]);
            cells.for_each(|((square, &value), later)| *square += if value == 0.0 { 0.0 } else { later * later });
        }
        // The last days have nothing this far ahead.
        weight -= weights[day_count - 1 - lead];
        // A sparse column may have its values on the days with the largest moves, as events do.
        let later_weight = f64::from(later_squares.iter().sum::<f32>()).max(weight);
        let correlation = f64::from(products.iter().sum::<f32>()) / (weight * later_weight).sqrt().max(1.0);
        let is_implausible = |correlation: f64, threshold: f64, terms: &[f32]| {
            correlation.abs() > threshold.min(MAX_PLAUSIBLE_CORRELATION) && is_significant(terms)
        };
        if is_implausible(correlation, test.threshold, &products) {
            let day = if lead == 0 { "the next day".to_owned() } else { format!("trading day {} after it", lead + 1) };
            found.push((correlation.clamp(-1.0, 1.0), format!("the {} of {day}", test.name)));
        }
        if test.is_additive {
            cumulative.iter_mut().zip(&products).for_each(|(sum, product)| *sum += product);
            correlation_sum += correlation;
            let horizon = (lead + 1) as f64;
            let threshold = test.threshold + PLAUSIBLE_CORRELATION * (horizon.powf(0.25) - 1.0);
            if lead > 0 && is_implausible(correlation_sum / horizon.sqrt(), threshold, &cumulative) {
                let correlation = (correlation_sum / horizon.sqrt()).clamp(-1.0, 1.0);
                found.push((correlation, format!("the {} of the next {horizon} days", test.name)));
            }
        }
    }
    found
}

fn is_significant(terms: &[f32]) -> bool {
    let terms = terms.iter().filter(|&&term| term != 0.0).map(|&term| f64::from(term));
    let count = terms.clone().count() as f64;
    let mean = terms.clone().sum::<f64>() / count;
    let standard_error = (terms.map(|term| (term - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt();
    count >= MIN_DATE_COUNT as f64 && mean.abs() > (MIN_T_STATISTIC + 100.0 / count) * standard_error
}
