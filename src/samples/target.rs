//! Targets: the only things that look forward. They read the dataset's own bars, whatever a script did to its table.

use std::num::NonZeroUsize;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::{Labels, Task};
use crate::error::{Error, Result};
use crate::market::{ADJUSTED_CLOSE, Calendar, Cutoff, Market};
use crate::table::column;
use crate::table::expr::Statistic;
use crate::table::series::pick;
use crate::table::{DATE, MEMBER, SYMBOL};

/// What is predicted for a stock on day T.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    quantity: Quantity,
    classes: Option<Classes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Quantity {
    NextClose(Learn),
    CloseReturn(usize),
    TradedReturn(usize),
    Reaction,
}

/// What a model of the next close learns; either way it reports prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Learn {
    /// The return to the next close.
    #[default]
    Return,
    /// The price itself.
    Level,
}

/// How returns are cut into classes. A return equal to a cut is in the class below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a number of classes or an array of cuts")]
pub enum Classes {
    /// This many classes of equal size in training.
    Quantiles(usize),
    /// Fixed cuts, ascending.
    Cuts(Vec<f64>),
}

const MAX_CLASSES: usize = 20;
const MAX_HORIZON: usize = 10_000;

/// What came of a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// When it was known.
    pub known_at: i64,
    /// The price that the return starts from.
    pub start: f64,
    /// The price that it ends at, restated for any dividend or split in between.
    pub end: f64,
}

impl Outcome {
    /// The adjusted return.
    pub fn change(&self) -> f64 {
        self.end / self.start - 1.0
    }
}

impl Target {
    /// The next trading day's close, decided at the close of T.
    pub fn next_close(learn: Learn) -> Self {
        Self { quantity: Quantity::NextClose(learn), classes: None, names: Vec::new() }
    }

    /// The return from the close of T to the close `days` trading days later, decided at the close of T.
    pub fn close_return(days: NonZeroUsize) -> Self {
        Self { quantity: Quantity::CloseReturn(days.get().min(MAX_HORIZON)), classes: None, names: Vec::new() }
    }

    /// The return from the next open to the open `days` trading days later, decided just before the first of them.
    pub fn traded_return(days: NonZeroUsize) -> Self {
        Self { quantity: Quantity::TradedReturn(days.get().min(MAX_HORIZON)), classes: None, names: Vec::new() }
    }

    /// For rows that have an event, the return from the close of T to the close that has priced it in.
    pub fn reaction() -> Self {
        Self { quantity: Quantity::Reaction, classes: None, names: Vec::new() }
    }

    /// Whether only rows with an event are samples.
    pub fn is_reaction(&self) -> bool {
        matches!(self.quantity, Quantity::Reaction)
    }

    /// The target of a row whose event is priced in `days` later; `None` for a row with no event.
    pub(super) fn of_event(days: f64) -> Option<Self> {
        NonZeroUsize::new(days as usize).map(Self::close_return)
    }

    /// Names the classes, lowest first. Fails unless each gets a name of its own.
    pub fn with_names(self, names: Vec<String>) -> Result<Self> {
        let distinct: std::collections::BTreeSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
        if names.len() != self.class_names().len() || distinct.len() != names.len() {
            return Err(Error::script(format!(
                "the {} classes need as many different names",
                self.class_names().len()
            )));
        }
        Ok(Self { names, ..self })
    }

    /// The class of the return instead. Fails unless there are 2 to 20 classes, with ascending cuts.
    pub fn in_classes(self, classes: Classes) -> Result<Self> {
        let ascending = !matches!(&classes, Classes::Cuts(cuts) if !cuts.is_sorted_by(|a, b| a < b));
        if !ascending || !(2..=MAX_CLASSES).contains(&classes.count()) {
            return Err(Error::script(format!(
                "classes needs 2 to {MAX_CLASSES} classes, or ascending cuts between them"
            )));
        }
        Ok(Self { classes: Some(classes), names: Vec::new(), ..self })
    }

    /// What a model has to output.
    pub fn task(&self) -> Task {
        self.classes.as_ref().map_or(Task::Regression, |classes| Task::Classification(classes.count()))
    }

    /// Whether both predict the same outcomes, however they learn them.
    pub fn has_outcomes_of(&self, other: &Self) -> bool {
        let next_close = |target: &Self| matches!(target.quantity, Quantity::NextClose(_));
        self.classes == other.classes && (self.quantity == other.quantity || next_close(self) && next_close(other))
    }

    /// How many later days' outcomes share some of a day's.
    pub fn overlap(&self) -> usize {
        match self.quantity {
            Quantity::CloseReturn(days) | Quantity::TradedReturn(days) => days - 1,
            Quantity::NextClose(_) | Quantity::Reaction => 0,
        }
    }

    /// Whether predictions are reported as prices.
    pub fn is_price(&self) -> bool {
        self.classes.is_none() && matches!(self.quantity, Quantity::NextClose(_))
    }

    /// The names of the classes, lowest first; none for a number.
    pub fn class_names(&self) -> Vec<String> {
        match self.classes.as_ref().map_or(0, Classes::count) {
            _ if !self.names.is_empty() => self.names.clone(),
            2 => ["down", "up"].map(String::from).into(),
            3 => ["down", "flat", "up"].map(String::from).into(),
            count => (1..=count).map(|class| format!("q{class}")).collect(),
        }
    }

    /// The moment of day T at which the prediction is made.
    pub fn decision(&self) -> Cutoff {
        match self.quantity {
            Quantity::NextClose(_) | Quantity::CloseReturn(_) | Quantity::Reaction => Cutoff::Close,
            Quantity::TradedReturn(_) => Cutoff::NextOpen,
        }
    }

    fn learns_level(&self) -> bool {
        self.classes.is_none() && matches!(self.quantity, Quantity::NextClose(Learn::Level))
    }

    /// The outcome of `stock` on `date`, or why there is none.
    pub(crate) fn outcome(
        &self,
        stock: &StockBars<'_>,
        calendar: &Calendar,
        date: i32,
    ) -> Result<Outcome, &'static str> {
        let today = stock.member_row(date)?;
        let traded = |ahead: usize| {
            let day = calendar.after(date, ahead).ok_or("the outcome is after the last price")?;
            let row = stock.dates.binary_search(&day).ok().filter(|&row| stock.traded(row));
            row.ok_or("the stock did not trade on a day that the outcome needs")
        };
        let (prices, first, last, known_at) = match self.quantity {
            Quantity::NextClose(_) => traded(1).map(|last| (&stock.close, today, last, stock.closed_at[last]))?,
            Quantity::CloseReturn(days) => {
                traded(days).map(|last| (&stock.close, today, last, stock.closed_at[last]))?
            }
            Quantity::Reaction => return Err("the row has no event"),
            Quantity::TradedReturn(days) => {
                let (entry, exit) = (traded(1)?, traded(1 + days)?);
                if (stock.open[entry] + stock.open[exit]).is_nan() {
                    return Err("an open that the outcome needs is missing");
                }
                if stock.locks(&calendar.market, stock.limit_reference(today, entry), entry).contains(&true) {
                    return Err("the stock opened locked at its price limit");
                }
                (&stock.open, entry, exit, calendar.market.open(stock.dates[exit]))
            }
        };
        let (start, end) = (prices[first], prices[last] * stock.restatement(first, last));
        Ok(Outcome { known_at, start, end })
    }

    /// Fits the scale or the class cuts to the training samples. Fails if they are all equal or of one class.
    pub(super) fn fit(&self, outcomes: &[Outcome], train: &[u32]) -> Result<FittedTarget> {
        let level = self.learns_level();
        let mut values: Vec<f64> =
            pick(outcomes, train).iter().map(|o| if level { o.end } else { o.change() }).collect();
        let scale = super::Scale::fit(values.iter().copied());
        let scale = scale
            .ok_or_else(|| Error::trial("the price never moves in the training part, so there is nothing to learn"))?;
        let fitted = match &self.classes {
            None => FittedTarget::Number { scale, level },
            Some(Classes::Cuts(cuts)) => FittedTarget::Classes { cuts: cuts.clone() },
            Some(Classes::Quantiles(count)) => {
                values.sort_unstable_by(f64::total_cmp);
                FittedTarget::Classes {
                    cuts: (1..*count).map(|cut| values[(cut * values.len()).div_ceil(*count) - 1]).collect(),
                }
            }
        };
        let first_class = fitted.class(&outcomes[train[0] as usize]);
        if self.classes.is_some() && train.iter().all(|&sample| fitted.class(&outcomes[sample as usize]) == first_class)
        {
            let (least, greatest) = (Statistic::Min.of(values.iter().copied()), Statistic::Max.of(values));
            return Err(Error::trial(format!(
                "all {} training samples are of class {}",
                train.len(),
                self.class_names()[first_class as usize]
            ))
            .hint(format!("their returns lie from {least:.4} to {greatest:.4}; cuts are fractions, so 3% is 0.03")));
        }
        Ok(fitted)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.classes.is_some() { "the class of " } else { "" })?;
        match self.quantity {
            Quantity::NextClose(_) if self.is_price() => f.write_str("the next close"),
            Quantity::NextClose(_) | Quantity::CloseReturn(1) => f.write_str("the return to the next close"),
            Quantity::CloseReturn(days) => write!(f, "the return to the close {days} trading days later"),
            Quantity::TradedReturn(1) => f.write_str("the return from the next open to the one after"),
            Quantity::TradedReturn(days) => write!(f, "the return over {days} trading days from the next open"),
            Quantity::Reaction => f.write_str("the return until the coming event is priced in"),
        }
    }
}

impl Classes {
    fn count(&self) -> usize {
        match self {
            Self::Quantiles(count) => *count,
            Self::Cuts(cuts) => cuts.len() + 1,
        }
    }
}

/// How outcomes become labels and outputs become predictions, as fitted on one fold's training samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FittedTarget {
    /// A standardised number.
    Number {
        /// Its training mean and deviation.
        scale: super::Scale,
        /// Whether it is the price and not the return.
        level: bool,
    },
    /// A class.
    Classes {
        /// The returns between the classes.
        cuts: Vec<f64>,
    },
}

impl FittedTarget {
    /// The labels of the `visible` samples; the others' stay zero.
    pub(super) fn labels(&self, outcomes: &[Outcome], visible: impl Iterator<Item = usize>) -> Labels {
        match self {
            Self::Number { scale, level } => {
                let (mut values, mut unchanged) = (vec![0.0; outcomes.len()], vec![0.0; outcomes.len()]);
                for sample in visible {
                    let outcome = outcomes[sample];
                    let (value, still) = if *level { (outcome.end, outcome.start) } else { (outcome.change(), 0.0) };
                    (values[sample], unchanged[sample]) = (scale.apply(value) as f32, scale.apply(still) as f32);
                }
                Labels::Values { values, unchanged }
            }
            Self::Classes { cuts } => {
                let mut ids = vec![0; outcomes.len()];
                visible.for_each(|sample| ids[sample] = self.class(&outcomes[sample]));
                Labels::Classes { ids, count: cuts.len() + 1 }
            }
        }
    }

    /// The class of an outcome; 0 for a number.
    pub fn class(&self, outcome: &Outcome) -> u32 {
        match self {
            Self::Number { .. } => 0,
            Self::Classes { cuts } => cuts.partition_point(|&cut| cut < outcome.change()) as u32,
        }
    }

    /// The return from the price `start` that a model's output stands for; NaN for classes.
    pub fn change(&self, output: f64, start: f64) -> f64 {
        match self {
            Self::Number { scale, level: false } => scale.undo(output),
            Self::Number { scale, level: true } => scale.undo(output) / start - 1.0,
            Self::Classes { .. } => f64::NAN,
        }
    }
}

/// One stock's part of the dataset's bars.
pub(crate) struct StockBars<'a> {
    pub symbol: &'a str,
    pub dates: Vec<i32>,
    closed_at: Vec<i64>,
    pub open: Vec<f64>,
    pub close: Vec<f64>,
    pub adjusted: Vec<f64>,
    pub volume: Vec<f64>,
    member: Option<Vec<f64>>,
}

impl<'a> StockBars<'a> {
    /// `bars` are sorted by symbol and date.
    pub fn find(bars: &RecordBatch, symbol: &'a str) -> Result<Self> {
        let symbols = column::texts(bars, SYMBOL)?;
        let rows_where = |before: &dyn Fn(&str) -> bool| {
            let (mut low, mut high) = (0, bars.num_rows());
            while low < high {
                let middle = low.midpoint(high);
                if before(symbols.value(middle)) { low = middle + 1 } else { high = middle }
            }
            low
        };
        let first = rows_where(&|other| other < symbol);
        let bars = bars.slice(first, rows_where(&|other| other <= symbol) - first);
        let numbers = |name| column::numbers(&bars, name);
        Ok(Self {
            symbol,
            dates: column::dates(&bars, DATE)?.values().to_vec(),
            closed_at: column::known_at(&bars)?,
            open: numbers("open")?,
            close: numbers("close")?,
            adjusted: numbers(ADJUSTED_CLOSE)?,
            volume: numbers("volume")?,
            member: column::has(bars.schema_ref(), MEMBER).then(|| numbers(MEMBER)).transpose()?,
        })
    }

    pub fn is_member(&self, row: usize) -> bool {
        self.member.as_ref().is_none_or(|member| member[row] != 0.0)
    }

    /// The row of `date`, or why the stock cannot be predicted that day.
    pub fn member_row(&self, date: i32) -> Result<usize, &'static str> {
        let row = self.dates.binary_search(&date).map_err(|_| "the stock has no bar on that date")?;
        if self.is_member(row) { Ok(row) } else { Err("the stock was not a member of the universe") }
    }

    /// The adjusted return from the close of `date` to each close from `reach` bars before to as many after.
    pub fn path_around(&self, date: i32, reach: usize) -> Option<Vec<f64>> {
        let row = self.dates.binary_search(&date).ok()?;
        let closes = self.adjusted.get(row.checked_sub(reach)?..=row + reach)?;
        Some(closes.iter().map(|close| close / self.adjusted[row] - 1.0).collect())
    }

    pub fn traded(&self, row: usize) -> bool {
        self.volume[row] != 0.0
    }

    /// The exchange sets limits from the last close as restated for that morning's dividend or split.
    pub fn limit_reference(&self, before: usize, row: usize) -> f64 {
        self.close[before] / self.restatement(before, row)
    }

    /// Whether `row` opened at its upper and at its lower limit.
    pub fn locks(&self, market: &Market, reference: f64, row: usize) -> [bool; 2] {
        [Market::at_upper_limit, Market::at_lower_limit]
            .map(|at_limit| at_limit(market, self.symbol, self.dates[row], reference, self.open[row]))
    }

    /// What a price of row `last` is multiplied by to compare with one of row `first`: exactly 1 on ordinary days.
    fn restatement(&self, first: usize, last: usize) -> f64 {
        let ratio = (self.adjusted[last] / self.close[last]) / (self.adjusted[first] / self.close[first]);
        if (ratio - 1.0).abs() < 1e-12 { 1.0 } else { ratio }
    }
}
