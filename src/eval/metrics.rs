//! Each metric is a tally that adds up over dates, and a function of that tally. A resample then costs a few sums.

use std::convert::identity;

use super::{Kind, Predictions, Values};
use crate::error::{Error, Result, suggest};

/// A figure of merit for predictions of one [`Kind`].
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    name: &'static str,
    lower_is_better: bool,
    tally: fn(Rows) -> Option<Vec<f64>>,
    value: fn(&[f64]) -> f64,
    costs: Option<Costs>,
    /// Its least and greatest possible value.
    range: [f64; 2],
    /// For a mean of daily correlations, what is applied to each date's values first.
    cross_section_transform: Option<fn(Vec<f64>) -> Vec<f64>>,
}

pub(super) const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
pub(super) const NON_NEGATIVE: [f64; 2] = [0.0, f64::INFINITY];
pub(super) const SHARE: [f64; 2] = [0.0, 1.0];
pub(super) const CORRELATION: [f64; 2] = [-1.0, 1.0];

/// What each prediction costs for each outcome, for up to five classes.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    classes: usize,
    /// By outcome, then by prediction.
    cells: [[f64; 5]; 5],
}

impl Costs {
    /// A row for each outcome, with a column for each prediction. Fails unless they make a square of 2 to 5.
    pub fn new(rows: &[Vec<f64>]) -> Result<Self> {
        if !(2..=5).contains(&rows.len()) || rows.iter().any(|row| row.len() != rows.len()) {
            return Err(Error::script("costs needs a square of 2 to 5 rows, one for each class that can happen"));
        }
        let mut cells = [[0.0; 5]; 5];
        cells.iter_mut().zip(rows).for_each(|(cells, row)| cells[..row.len()].copy_from_slice(row));
        Ok(Self { classes: rows.len(), cells })
    }

    /// How many classes it is for.
    pub fn classes(&self) -> usize {
        self.classes
    }
}

const PRICE_METRICS: &[Metric] = &[MAPE, RMSE, MAE, TREND_ACCURACY, TREND_ACCURACY_MOVING, ACMAPE];
const RETURN_METRICS: &[Metric] = &[IC, RANK_IC, RMSE, MAE, TREND_ACCURACY];
const CLASS_METRICS: &[Metric] = &[ACCURACY, MACRO_F1, MCC, MACRO_PRECISION, MACRO_RECALL, LOG_LOSS, COST];

const MAPE: Metric =
    Metric::loss("mape", |rows| rows.total(|row| Some(100.0 * (row.error() / row.actual).abs())), mean);
const RMSE: Metric =
    Metric::loss("rmse", |rows| rows.total(|row| Some(row.error().powi(2))), |tally| mean(tally).sqrt());
const MAE: Metric = Metric::loss("mae", |rows| rows.total(|row| Some(row.error().abs())), mean);
const TREND_ACCURACY: Metric = Metric::score("trend_accuracy", |rows| rows.total(|row| Some(row.hit())), mean);
const TREND_ACCURACY_MOVING: Metric =
    Metric::score("trend_accuracy_moving", |rows| rows.total(|row| (row.actual != row.last).then(|| row.hit())), mean);
const ACMAPE: Metric = Metric::loss(
    "acmape",
    |rows| Some([(TREND_ACCURACY.tally)(rows)?, (MAPE.tally)(rows)?].concat()),
    |tally| 2.0 * (1.0 - mean(&tally[..2])) + mean(&tally[2..]) / 100.0,
);
const IC: Metric = Metric {
    cross_section_transform: Some(identity),
    ..Metric::score("ic", |rows| rows.daily_correlations(identity), mean).with_range(CORRELATION)
};
const RANK_IC: Metric = Metric {
    cross_section_transform: Some(ranks),
    ..Metric::score("rank_ic", |rows| rows.daily_correlations(ranks), mean).with_range(CORRELATION)
};
const ACCURACY: Metric = Metric::score(
    "accuracy",
    |rows| rows.class_counts(),
    |tally| sum_over_classes(tally, |class| class.hits) / sum_over_classes(tally, |class| class.actual),
);
const MACRO_F1: Metric = Metric::score(
    "macro_f1",
    |rows| rows.class_counts(),
    |tally| mean_hit_rate(tally, |class| class.actual.midpoint(class.predicted)),
);
const MACRO_PRECISION: Metric =
    Metric::score("macro_precision", |rows| rows.class_counts(), |tally| mean_hit_rate(tally, |class| class.predicted));
const MACRO_RECALL: Metric =
    Metric::score("macro_recall", |rows| rows.class_counts(), |tally| mean_hit_rate(tally, |class| class.actual));
const MCC: Metric = Metric::score("mcc", |rows| rows.class_counts(), matthews_correlation).with_range(CORRELATION);
const LOG_LOSS: Metric = Metric::loss("log_loss", |rows| rows.surprise(), mean);
const COST: Metric = Metric::loss("cost", |rows| rows.cost(), mean).with_range(UNBOUNDED);

impl Metric {
    /// The metrics of a kind, the default first.
    pub fn all(kind: Kind) -> Vec<Self> {
        match kind {
            Kind::Prices => PRICE_METRICS.to_vec(),
            Kind::Returns => RETURN_METRICS.to_vec(),
            Kind::Classes => CLASS_METRICS.to_vec(),
        }
    }

    /// The metric called `name`. Fails with a script error if this kind has none of that name.
    pub fn named(name: &str, kind: Kind) -> Result<Self> {
        let all = Self::all(kind);
        all.iter().copied().find(|metric| metric.name == name).ok_or_else(|| {
            let kind = format!("{kind:?}").to_lowercase();
            let hint = suggest(name, all.iter().map(Self::name), "the choices are");
            Error::script(format!("no metric `{name}` for predicted {kind}")).hint(hint)
        })
    }

    /// The same, with `cost` charged by `costs` if there are any.
    #[must_use]
    pub fn with_costs(self, costs: Option<Costs>) -> Self {
        Self { costs, ..self }
    }

    /// Its name, in snake case.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it is a loss rather than a score.
    pub fn lower_is_better(&self) -> bool {
        self.lower_is_better
    }

    /// Its value over all rows. NaN where it is undefined, as for no rows, or classes where it needs numbers.
    pub fn of(&self, predictions: &Predictions) -> f64 {
        let rows: Vec<usize> = (0..predictions.dates.len()).collect();
        self.value(&self.tally(predictions, &rows))
    }

    /// The tally of `rows`, which ascend and are not split within a date.
    pub(super) fn tally(&self, predictions: &Predictions, rows: &[usize]) -> Tally {
        Tally((self.tally)(Rows { predictions, rows, costs: self.costs.as_ref() }).unwrap_or_default())
    }

    pub(super) fn value(&self, Tally(sums): &Tally) -> f64 {
        let value = if sums.is_empty() { f64::NAN } else { (self.value)(sums) };
        if value.is_finite() { value } else { f64::NAN }
    }

    /// A metric of sums that come from elsewhere than predictions.
    pub(super) const fn of_sums(name: &'static str, lower_is_better: bool, value: fn(&[f64]) -> f64) -> Self {
        Self {
            name,
            lower_is_better,
            tally: |_| None,
            value,
            costs: None,
            range: UNBOUNDED,
            cross_section_transform: None,
        }
    }

    pub(super) const fn with_range(self, range: [f64; 2]) -> Self {
        Self { range, ..self }
    }

    pub(super) fn range(&self) -> [f64; 2] {
        self.range
    }

    pub(super) fn cross_section_transform(&self) -> Option<fn(Vec<f64>) -> Vec<f64>> {
        self.cross_section_transform
    }

    const fn loss(name: &'static str, tally: fn(Rows) -> Option<Vec<f64>>, value: fn(&[f64]) -> f64) -> Self {
        Self { tally, range: NON_NEGATIVE, ..Self::of_sums(name, true, value) }
    }

    const fn score(name: &'static str, tally: fn(Rows) -> Option<Vec<f64>>, value: fn(&[f64]) -> f64) -> Self {
        Self { tally, range: SHARE, ..Self::of_sums(name, false, value) }
    }
}

impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// The sums from which a metric follows; empty before anything is counted.
#[derive(Clone, Default)]
pub(super) struct Tally(pub Vec<f64>);

impl Tally {
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.0.resize(self.0.len().max(other.0.len()), 0.0);
        self.0.iter_mut().zip(&other.0).for_each(|(sum, other)| *sum += weight * other);
    }
}

/// Some rows of some predictions. Each way to tally them gives `None` for the wrong kind.
#[derive(Clone, Copy)]
struct Rows<'a> {
    predictions: &'a Predictions,
    rows: &'a [usize],
    costs: Option<&'a Costs>,
}

/// One predicted price, or one return with 0 as the last value.
struct Forecast {
    last: f64,
    actual: f64,
    predicted: f64,
}

impl Forecast {
    fn error(&self) -> f64 {
        self.predicted - self.actual
    }

    /// 1 if the direction is right. Only a rise is up, so a flat day is down.
    fn hit(&self) -> f64 {
        f64::from((self.predicted > self.last) == (self.actual > self.last))
    }
}

impl<'a> Rows<'a> {
    fn forecasts(self) -> Option<impl Fn(usize) -> Forecast + 'a> {
        let (last, actual, predicted) = match &self.predictions.values {
            Values::Prices { last, actual, predicted } => (Some(last), actual, predicted),
            Values::Returns { actual, predicted } => (None, actual, predicted),
            Values::Classes { .. } => return None,
        };
        Some(move |row: usize| Forecast {
            last: last.map_or(0.0, |last| last[row]),
            actual: actual[row],
            predicted: predicted[row],
        })
    }

    /// The actual class and the probabilities of each row.
    fn classes(self) -> Option<impl Iterator<Item = (usize, &'a [f64])>> {
        let Values::Classes { names, actual, probabilities } = &self.predictions.values else { return None };
        Some(self.rows.iter().map(|&row| (actual[row] as usize, &probabilities[row * names.len()..][..names.len()])))
    }

    /// The sum and count of `term`, over the rows that have one.
    fn total(self, term: impl Fn(Forecast) -> Option<f64>) -> Option<Vec<f64>> {
        Some(sum_and_count(self.rows.iter().copied().map(self.forecasts()?).filter_map(term)))
    }

    /// The sum and count of each date's correlation between the transformed outcomes and predictions.
    fn daily_correlations(self, transform: fn(Vec<f64>) -> Vec<f64>) -> Option<Vec<f64>> {
        let (forecast, dates) = (self.forecasts()?, &self.predictions.dates);
        let days = self.rows.chunk_by(|&row, &next| dates[row] == dates[next]).filter(|day| day.len() > 1);
        Some(sum_and_count(days.filter_map(|day| {
            let (actual, predicted) =
                day.iter().map(|&row| forecast(row)).map(|row| (row.actual, row.predicted)).unzip();
            correlation(&transform(actual), &transform(predicted))
        })))
    }

    /// The sum and count of the negative log probability of the outcome, clipped as in scikit-learn.
    fn surprise(self) -> Option<Vec<f64>> {
        Some(sum_and_count(
            self.classes()?.map(|(actual, probabilities)| -probabilities[actual].max(f64::EPSILON).ln()),
        ))
    }

    /// The sum and count of the costs. By default confusing the two ends of three or more classes costs 3, and any
    /// other error 1.
    fn cost(self) -> Option<Vec<f64>> {
        Some(sum_and_count(self.classes()?.map(|(actual, probabilities)| {
            let (predicted, classes) = (Values::most_probable(probabilities), probabilities.len());
            match self.costs {
                Some(costs) if costs.classes == classes => costs.cells[actual][predicted],
                Some(_) => f64::NAN,
                None if classes > 2 && actual.abs_diff(predicted) == classes - 1 => 3.0,
                None => f64::from(actual != predicted),
            }
        })))
    }

    /// The fields of [`ClassCounts`] for one class after another.
    fn class_counts(self) -> Option<Vec<f64>> {
        let mut counts = Vec::new();
        for (actual, probabilities) in self.classes()? {
            let predicted = Values::most_probable(probabilities);
            counts.resize(probabilities.len(), [0.0; 3]);
            counts[actual][0] += 1.0;
            counts[predicted][1] += 1.0;
            counts[actual][2] += f64::from(actual == predicted);
        }
        Some(counts.into_flattened())
    }
}

fn sum_and_count(terms: impl Iterator<Item = f64>) -> Vec<f64> {
    terms.fold([0.0; 2], |[sum, count], term| [sum + term, count + 1.0]).to_vec()
}

fn mean(sum_and_count: &[f64]) -> f64 {
    sum_and_count[0] / sum_and_count[1]
}

/// Pearson's correlation; `None` if the outcomes are all equal. Equal predictions give 0 rather than skipping the
/// day, so that which days count does not depend on the model.
pub(super) fn correlation(actual: &[f64], predicted: &[f64]) -> Option<f64> {
    // Measured from the first value, so that equal values have no rounding error.
    let [actual, predicted] = [actual, predicted].map(|values| {
        let centre = values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
        values.iter().map(|value| value - values[0] - centre).collect::<Vec<_>>()
    });
    match [&actual, &predicted].map(|values| dot(values, values).sqrt()) {
        [0.0, _] => None,
        [_, 0.0] => Some(0.0),
        [left, right] => Some(dot(&actual, &predicted) / (left * right)),
    }
}

pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Equal values share their mean rank.
pub(crate) fn ranks(values: Vec<f64>) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&left, &right| values[left].total_cmp(&values[right]));
    let (mut ranks, mut below) = (vec![0.0; values.len()], 0);
    for equals in order.chunk_by(|&left, &right| values[left] == values[right]) {
        equals.iter().for_each(|&row| ranks[row] = below as f64 + (equals.len() + 1) as f64 / 2.0);
        below += equals.len();
    }
    ranks
}

/// A count that is a weighted sum over seeds is zero up to this rounding error.
const ZERO_COUNT: f64 = 1e-6;

/// How often one class happened, was predicted, and both.
struct ClassCounts {
    actual: f64,
    predicted: f64,
    hits: f64,
}

fn sum_over_classes(tally: &[f64], term: impl Fn(&ClassCounts) -> f64) -> f64 {
    tally.as_chunks().0.iter().map(|&[actual, predicted, hits]| term(&ClassCounts { actual, predicted, hits })).sum()
}

/// The mean of hits over `tries`, taken as 0 for no tries, across the classes that happened or were predicted.
fn mean_hit_rate(tally: &[f64], tries: fn(&ClassCounts) -> f64) -> f64 {
    let rates = sum_over_classes(tally, |class| if class.hits > ZERO_COUNT { class.hits / tries(class) } else { 0.0 });
    rates / sum_over_classes(tally, |class| f64::from(class.actual + class.predicted > ZERO_COUNT))
}

/// Gorodkin's form for any number of classes; 0 if only one class happened or was predicted.
fn matthews_correlation(tally: &[f64]) -> f64 {
    let rows = sum_over_classes(tally, |class| class.actual);
    let covariance = sum_over_classes(tally, |class| class.hits * rows - class.actual * class.predicted);
    let actual = sum_over_classes(tally, |class| class.actual * (rows - class.actual));
    let predicted = sum_over_classes(tally, |class| class.predicted * (rows - class.predicted));
    if actual * predicted > 0.0 { covariance / (actual * predicted).sqrt() } else { 0.0 }
}
