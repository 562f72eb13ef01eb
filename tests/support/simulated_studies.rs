//! Quick studies on a dataset's returns in which the true answer is known, to calibrate verdicts.
//!
//! Each study draws its stocks and its artificial inputs at random, and fits linear models by least squares.

use std::ops::Range;
use std::sync::Arc;

use ablate::arrow::array::RecordBatch;
use ablate::eval::{Kind, Metric, Pair, Predictions, Values, Verdict, estimate, estimate_information, judge};
use ablate::random::Random;
use ablate::table::{column, series};

const ALPHA: f64 = 0.05;
/// Days of history that the price factors need.
const WARM_UP: usize = 60;
/// The correlation of a persistent input from one day to the next.
const PERSISTENCE: f64 = 0.97;
/// The largest z-score, as in `windows`.
const CLIP: f64 = 5.0;

/// The adjusted closes of the stocks that have a bar on every date.
pub struct Market {
    symbols: Vec<Arc<str>>,
    dates: Vec<i32>,
    closes: Vec<Vec<f64>>,
}

/// One or more columns of an arm.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// Reversal, momentum and volatility.
    Factors,
    /// The logarithm of the close.
    PriceLevel,
    /// Noise of the arm's own, new on each day.
    Noise,
    /// The same, changing slowly.
    PersistentNoise,
    /// The same, constant for each stock.
    StaticNoise,
    /// A column with this correlation with the outcome, the same in both arms.
    Signal(f64),
    /// That signal with as much noise again.
    NoisyCopy(f64),
}

/// The shape of a study.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub level: &'static [Input],
    pub reference: &'static [Input],
    /// Its kind decides between prices, returns and terciles of returns.
    pub metric: &'static str,
    pub stock_count: usize,
    /// Whether each stock has a model of its own.
    pub is_per_stock: bool,
    pub horizon: usize,
    /// The number of folds, and the share of the dates that they test on.
    pub split: (usize, f64),
    /// With more than one, each training gets random errors in its weights and its forecasts.
    pub seed_count: usize,
    /// What the level's forecasts are multiplied by.
    pub level_scale: f64,
}

/// How many studies got each answer.
#[derive(Debug, Default)]
pub struct Counts {
    pub better: usize,
    pub worse: usize,
    pub more: usize,
    pub less: usize,
}

/// A value for each stock and day.
type Column = Vec<Vec<f64>>;

impl Market {
    pub fn new(prices: &RecordBatch) -> ablate::Result<Self> {
        let (names, closes) = (column::texts(prices, "symbol")?, column::numbers(prices, "adj_close")?);
        let dates = ablate::market::distinct_days(prices)?;
        let complete = series::histories(prices)?.into_iter().filter(|rows| rows.len() == dates.len());
        let (symbols, closes) =
            complete.map(|rows| (Arc::from(names.value(rows[0] as usize)), series::pick(&closes, &rows))).unzip();
        Ok(Self { symbols, dates, closes })
    }
}

impl Design {
    /// A pooled model of 30 stocks under the default split, with a useless input of its own in each arm.
    pub const BASE: Self = Self {
        level: &[Input::Factors, Input::Noise],
        reference: &[Input::Factors, Input::Noise],
        metric: "ic",
        stock_count: 30,
        is_per_stock: false,
        horizon: 1,
        split: (5, 0.75),
        seed_count: 1,
        level_scale: 1.0,
    };

    /// Runs `study_count` studies, each from a random stream of its own.
    pub fn calibrate(&self, market: &Market, study_count: usize) -> Counts {
        let mut counts = Counts::default();
        for study in 0..study_count {
            let [metric, information] =
                self.run_study(market, &Random::new(study as u64).fork(format_args!("{self:?}")));
            assert_ne!(metric, Verdict::NotTested, "{self:?}");
            counts.better += usize::from(metric == Verdict::Better);
            counts.worse += usize::from(metric == Verdict::Worse);
            counts.more += usize::from(information == Verdict::Better);
            counts.less += usize::from(information == Verdict::Worse);
        }
        counts
    }

    fn get_metric(&self) -> (Kind, Metric) {
        let mut kinds = [Kind::Returns, Kind::Prices, Kind::Classes].into_iter();
        kinds.find_map(|kind| Some((kind, Metric::named(self.metric, kind).ok()?))).expect("the metric exists")
    }

    fn run_study(&self, market: &Market, random: &Random) -> [Verdict; 2] {
        let mut stocks: Vec<usize> = (0..market.symbols.len()).collect();
        random.fork("stocks").shuffle(&mut stocks);
        stocks.truncate(self.stock_count);
        stocks.sort_unstable();
        let day_count = market.dates.len() - self.horizon;
        let compute_returns = |&stock: &usize| {
            let closes = &market.closes[stock];
            (0..day_count).map(|day| closes[day + self.horizon] / closes[day] - 1.0).collect()
        };
        let study = Study { design: self, market, returns: stocks.iter().map(compute_returns).collect(), stocks };
        let arms = [("level", self.level), ("reference", self.reference)].map(|(name, inputs)| {
            (name, inputs.iter().flat_map(|input| study.build_columns(*input, name, random)).collect::<Vec<_>>())
        });

        let (fold_count, test_share) = self.split;
        let get_edge = |fold: usize| {
            day_count - (test_share * (day_count * (fold_count - fold)) as f64 / fold_count as f64) as usize
        };
        let group_size = if self.is_per_stock { 1 } else { study.stocks.len() };
        let mut trials = Vec::new();
        for (first, fold) in
            (0..study.stocks.len()).step_by(group_size).flat_map(|first| (0..fold_count).map(move |fold| (first, fold)))
        {
            let (stream, test) = (format!("{first}/{fold}"), get_edge(fold)..get_edge(fold + 1));
            let [levels, references] =
                [(&arms[0], self.level_scale), (&arms[1], 1.0)].map(|((name, columns), scale)| {
                    study.predict(
                        columns,
                        first..first + group_size,
                        test.clone(),
                        scale,
                        random.fork(format_args!("{name}/{stream}")),
                    )
                });
            trials
                .extend((0..).zip(levels.into_iter().zip(references)).map(|(seed, arms)| (seed, stream.clone(), arms)));
        }
        let pairs: Vec<Pair> = trials
            .iter()
            .map(|(seed, stream, (level, reference))| Pair { seed: *seed, stream, level, reference })
            .collect();
        let with_shares: Vec<(Pair, &[f64])> = pairs.iter().map(|&pair| (pair, &[1.0 / 3.0; 3][..])).collect();
        let overlap = self.horizon - 1;
        [estimate(&pairs, self.get_metric().1, overlap), estimate_information(&with_shares, overlap)]
            .map(|estimate| judge(&[estimate], ALPHA)[0].verdict)
    }
}

struct Study<'a> {
    design: &'a Design,
    market: &'a Market,
    stocks: Vec<usize>,
    returns: Column,
}

impl Study<'_> {
    fn build_columns(&self, input: Input, arm: &str, random: &Random) -> Vec<Column> {
        let (mut own, day_count) = (random.fork(format_args!("{arm}/{input:?}")), self.returns[0].len());
        let from_closes = |compute: &dyn Fn(&[f64], usize) -> f64| -> Column {
            let closes = self.stocks.iter().map(|&stock| &self.market.closes[stock]);
            closes.map(|closes| (0..day_count).map(|day| compute(closes, day.max(WARM_UP))).collect()).collect()
        };
        let draw_noise = |persistence: f64, random: &mut Random| -> Column {
            let mut draw_series = || {
                let mut value = random.normal();
                let mut step = || {
                    value = persistence * value + (1.0 - persistence * persistence).sqrt() * random.normal();
                    value
                };
                (0..day_count).map(|_| step()).collect()
            };
            self.stocks.iter().map(|_| draw_series()).collect()
        };
        let draw_signal = |correlation: f64| {
            let mut signal = draw_noise(0.0, &mut random.fork("signal"));
            for day in 0..day_count {
                let (mean, deviation) = compute_moments(self.returns.iter().map(|returns| returns[day]));
                for (signal, returns) in signal.iter_mut().zip(&self.returns) {
                    signal[day] +=
                        correlation / (1.0 - correlation * correlation).sqrt() * (returns[day] - mean) / deviation;
                }
            }
            signal
        };
        match input {
            Input::Factors => vec![
                from_closes(&|closes, day| closes[day] / closes[day - 5]),
                from_closes(&|closes, day| closes[day] / closes[day - WARM_UP]),
                from_closes(&|closes, day| {
                    (day - 20..day).map(|past| (closes[past + 1] / closes[past] - 1.0).abs()).sum()
                }),
            ],
            Input::PriceLevel => vec![from_closes(&|closes, day| closes[day].ln())],
            Input::Noise => vec![draw_noise(0.0, &mut own)],
            Input::PersistentNoise => vec![draw_noise(PERSISTENCE, &mut own)],
            Input::StaticNoise => vec![draw_noise(1.0, &mut own)],
            Input::Signal(correlation) => vec![draw_signal(correlation)],
            Input::NoisyCopy(correlation) => {
                let mut copy = draw_signal(correlation);
                copy.iter_mut().flatten().for_each(|value| *value += own.normal());
                vec![copy]
            }
        }
    }

    /// Each seed's predictions for the `test` days of some `stocks`, from a model of all earlier outcomes.
    fn predict(
        &self,
        columns: &[Column],
        stocks: Range<usize>,
        test: Range<usize>,
        scale: f64,
        mut random: Random,
    ) -> Vec<Predictions> {
        let (design, kind) = (self.design, self.design.get_metric().0);
        let list_samples = |days: Range<usize>| -> Vec<(usize, usize)> {
            days.flat_map(|day| stocks.clone().map(move |stock| (stock, day))).collect()
        };
        let (train, test) = (list_samples(WARM_UP..test.start - design.horizon), list_samples(test));
        let gather = |column: &Column, samples: &[(usize, usize)]| -> Vec<f64> {
            samples.iter().map(|&(stock, day)| column[stock][day]).collect()
        };
        let standardize = |column: &Column| {
            let (mean, deviation) = compute_moments(gather(column, &train).into_iter());
            [&train, &test].map(|samples| {
                gather(column, samples)
                    .iter()
                    .map(|value| ((value - mean) / deviation).clamp(-CLIP, CLIP))
                    .collect::<Vec<_>>()
            })
        };
        let (train_columns, test_columns): (Vec<_>, Vec<_>) =
            columns.iter().map(|column| standardize(column).into()).unzip();
        let (train_returns, actual) = (gather(&self.returns, &train), gather(&self.returns, &test));
        let mut sorted = train_returns.clone();
        let cuts = [1, 2].map(|third| match kind {
            Kind::Classes => *sorted.select_nth_unstable_by(third * train.len() / 3, f64::total_cmp).1,
            _ => 0.0,
        });
        let classify = |value: &f64| cuts.partition_point(|cut| cut < value) as u32;
        let targets: Vec<Vec<f64>> = match kind {
            Kind::Classes => (0..3)
                .map(|class| train_returns.iter().map(|value| f64::from(classify(value) == class)).collect())
                .collect(),
            _ => vec![train_returns],
        };
        let models: Vec<_> = targets
            .iter()
            .map(|target| (compute_moments(target.iter().copied()), fit_least_squares(&train_columns, target)))
            .collect();

        let noise = if design.seed_count > 1 { 2.0 / (train.len() as f64).sqrt() } else { 0.0 };
        let mut predict_seed = || {
            let mut forecast = |((mean, deviation), weights): &((f64, f64), Vec<f64>)| -> Vec<f64> {
                let mut draw_error = || if noise > 0.0 { noise * deviation * random.normal() } else { 0.0 };
                let mut values: Vec<f64> = test.iter().map(|_| mean + draw_error()).collect();
                for (column, weight) in test_columns.iter().zip(weights) {
                    let weight = weight + draw_error();
                    values.iter_mut().zip(column).for_each(|(value, input)| *value += weight * input);
                }
                // Models output single precision.
                values.into_iter().map(|value| f64::from((scale * value) as f32)).collect()
            };
            let mut outputs: Vec<Vec<f64>> = models.iter().map(&mut forecast).collect();
            let values = match kind {
                Kind::Returns => Values::Returns { actual: actual.clone(), predicted: outputs.swap_remove(0) },
                Kind::Prices => {
                    let [actual, predicted] =
                        [&actual, &outputs[0]].map(|returns| returns.iter().map(|value| 1.0 + value).collect());
                    Values::Prices { last: vec![1.0; test.len()], actual, predicted }
                }
                Kind::Classes => {
                    let normalize = |row: usize| {
                        let weights = [0, 1, 2].map(|class| (3.0 * outputs[class][row]).exp());
                        weights.map(|weight| weight / weights.iter().sum::<f64>())
                    };
                    let names = ["down", "flat", "up"].map(String::from).into();
                    Values::Classes {
                        names,
                        actual: actual.iter().map(classify).collect(),
                        probabilities: (0..test.len()).flat_map(normalize).collect(),
                    }
                }
            };
            let keys = test
                .iter()
                .map(|&(stock, day)| (self.market.symbols[self.stocks[stock]].clone(), self.market.dates[day]));
            let (symbols, dates) = keys.unzip();
            Predictions { symbols, dates, values }
        };
        (0..design.seed_count).map(|_| predict_seed()).collect()
    }
}

/// The mean and the standard deviation, which is never 0.
fn compute_moments(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt().max(1e-12))
}

/// The weights of standardised `columns` under a ridge penalty of 1, by Gauss and Seidel's iteration.
fn fit_least_squares(columns: &[Vec<f64>], target: &[f64]) -> Vec<f64> {
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    let mean = target.iter().sum::<f64>() / target.len() as f64;
    let gram: Vec<Vec<f64>> =
        columns.iter().map(|row| columns.iter().map(|column| dot(row, column)).collect()).collect();
    let moments: Vec<f64> =
        columns.iter().map(|column| dot(column, target) - mean * column.iter().sum::<f64>()).collect();
    let mut weights = vec![0.0; columns.len()];
    for index in (0..columns.len()).cycle().take(100 * columns.len()) {
        weights[index] += (moments[index] - dot(&gram[index], &weights) - weights[index]) / (gram[index][index] + 1.0);
    }
    weights
}
