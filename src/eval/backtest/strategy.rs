//! How a day's scores become orders.

use std::cmp::Ordering;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::book::Book;
use crate::error::{Error, Result};

/// A rule that trades at each open on the scores of the day before. Ties in score go by symbol.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Holds K stocks, and each day swaps the worst few for better ones.
    TopkDropout(TopkDropout),
    /// Holds each day's best K.
    TopK(TopK),
    /// Long the best K and short the worst K, each side as large as the portfolio's value.
    LongShort(LongShort),
    /// Gives each stock of the universe an equal share of the money, invested while its score is above a threshold.
    LongFlat(LongFlat),
    /// Buys the first day's universe in equal parts and never sells. Reads no scores.
    BuyAndHold,
    /// Holds each day's universe in equal parts. Reads no scores.
    EqualWeight,
    /// Takes the scores as shares of the portfolio's value; a negative one is a short position.
    TargetWeights,
}

/// The options of [`Strategy::TopkDropout`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopkDropout {
    /// How many stocks to hold.
    pub k: NonZeroUsize,
    /// The most to swap in a day; 1.
    #[serde(default = "one")]
    pub drop: usize,
    /// Whether to start again from the top `k` when the fold changes.
    #[serde(default)]
    pub rebuild: bool,
}

fn one() -> usize {
    1
}

/// The options of [`Strategy::TopK`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopK {
    /// How many stocks to hold.
    pub k: NonZeroUsize,
    /// How the money is divided.
    #[serde(default)]
    pub weight: Weight,
    /// A day with fewer scores than this is spent in cash.
    #[serde(default)]
    pub min_stocks: usize,
}

/// How [`TopK`] divides the money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// In equal parts.
    #[default]
    Equal,
    /// In proportion to the scores. One that is not above zero gets nothing.
    Score,
}

/// The options of [`Strategy::LongShort`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongShort {
    /// How many stocks on each side.
    pub k: NonZeroUsize,
}

/// The options of [`Strategy::LongFlat`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongFlat {
    /// The score to exceed; 0. A stock without a score stays as it is.
    #[serde(default)]
    pub threshold: f64,
}

/// What is known of day T.
pub(super) struct Signals<'a> {
    pub scores: &'a [f64],
    pub listed: &'a [bool],
    pub scored: usize,
    /// Whether these are the first scores of a fold.
    pub is_fold_start: bool,
}

/// What a strategy remembers from day to day.
#[derive(Default)]
pub(super) struct Memory {
    /// How many stocks the portfolio was last built with; 0 if it is to be built anew.
    size: usize,
    /// The purchases of buy-and-hold that have not filled yet.
    waiting: Option<Vec<usize>>,
}

const NO_SCORES: &str = "days without scores: the portfolio was held";
const ALL_EQUAL: &str = "days on which all scores were equal: the portfolio was held";
const FEWER_THAN_K: &str = "days with too few stocks for K: all of them were used";
const SKIPPED: &str = "days with fewer scores than min_stocks: spent in cash";

impl Strategy {
    /// Whether it reads scores.
    pub fn reads_scores(&self) -> bool {
        !matches!(self, Self::BuyAndHold | Self::EqualWeight)
    }

    /// Places the day's orders, and says if the day was unusual. Fails on target weights that need borrowed money.
    pub(super) fn trade(
        &self,
        book: &mut Book<'_>,
        day: &Signals<'_>,
        memory: &mut Memory,
    ) -> Result<Option<&'static str>> {
        let listed = || (0..day.listed.len()).filter(|&stock| day.listed[stock]).collect::<Vec<_>>();
        match self {
            Self::EqualWeight => {
                let tradable: Vec<usize> = listed().into_iter().filter(|&stock| !book.stays_suspended(stock)).collect();
                hold_equally(book, &tradable);
            }
            Self::BuyAndHold if memory.waiting.is_none() && listed().is_empty() => {}
            Self::BuyAndHold => {
                let waiting = memory.waiting.get_or_insert_with(listed);
                spend_cash(book, waiting);
                waiting.retain(|&stock| !book.holds(stock) && day.listed[stock]);
            }
            Self::TopK(top) if day.scored < top.min_stocks => {
                hold_equally(book, &[]);
                return Ok(Some(SKIPPED));
            }
            _ if day.scored == 0 => return Ok(Some(NO_SCORES)),
            Self::TargetWeights => {
                let weights: Vec<f64> =
                    day.scores.iter().map(|&score| if score.is_nan() { 0.0 } else { score }).collect();
                let total: f64 = weights.iter().sum();
                if total > 1.0 + 1e-6 {
                    return Err(Error::script(format!(
                        "the target weights add up to {total}, and no money can be borrowed"
                    ))
                    .hint("divide them by their daily_sum()"));
                }
                book.rebalance(&weights);
            }
            Self::LongFlat(LongFlat { threshold }) => {
                let listed = listed();
                let share = book.value() / listed.len() as f64;
                for stock in 0..day.scores.len() {
                    if book.holds(stock) && (day.scores[stock] <= *threshold || !day.listed[stock]) {
                        book.sell_all(stock);
                    }
                }
                let entering = listed.into_iter().filter(|&stock| day.scores[stock] > *threshold && !book.holds(stock));
                book.buy(&entering.map(|stock| (stock, share)).collect::<Vec<_>>());
            }
            Self::TopK(top) => {
                return Ok(ranking(book, day, top.k.get(), |book, stocks| hold(book, top.positions(day, stocks))));
            }
            Self::LongShort(LongShort { k }) => {
                let needed = k.get().saturating_mul(2);
                if all_equal(day.scores) {
                    return Ok(Some(ALL_EQUAL));
                }
                return Ok(ranking(book, day, needed, |book, stocks| hold(book, long_short(day, stocks, k.get()))));
            }
            Self::TopkDropout(top) => {
                if top.rebuild && day.is_fold_start {
                    memory.size = 0;
                }
                return Ok(ranking(book, day, top.k.get(), |book, stocks| top.trade(book, day, stocks, memory)));
            }
        }
        Ok(None)
    }
}

/// Lets `trade` choose `needed` of the scored stocks, unless the scores give no grounds for a choice.
fn ranking(
    book: &mut Book<'_>,
    day: &Signals<'_>,
    needed: usize,
    trade: impl FnOnce(&mut Book<'_>, Vec<usize>),
) -> Option<&'static str> {
    let mut stocks = Vec::with_capacity(day.scored);
    stocks.extend((0..day.scores.len()).filter(|&stock| !day.scores[stock].is_nan() && !book.stays_suspended(stock)));
    let available = stocks.len();
    if available > needed && all_equal(day.scores) {
        return Some(ALL_EQUAL);
    }
    trade(book, stocks);
    (available < needed).then_some(FEWER_THAN_K)
}

fn all_equal(scores: &[f64]) -> bool {
    let mut scores = scores.iter().filter(|score| !score.is_nan());
    let first = scores.next();
    scores.all(|score| Some(score) == first)
}

impl Signals<'_> {
    /// Higher scores first, and no score last.
    fn order(&self, left: usize, right: usize) -> Ordering {
        let score = |stock: usize| self.scores[stock].max(f64::NEG_INFINITY);
        score(right).partial_cmp(&score(left)).unwrap_or(Ordering::Equal).then(left.cmp(&right))
    }

    /// The best `count` of `stocks`, best first.
    fn best(&self, mut stocks: Vec<usize>, count: usize) -> Vec<usize> {
        if count < stocks.len() {
            stocks.select_nth_unstable_by(count, |&left, &right| self.order(left, right));
            stocks.truncate(count);
        }
        stocks.sort_unstable_by(|&left, &right| self.order(left, right));
        stocks
    }
}

fn hold(book: &mut Book<'_>, positions: impl IntoIterator<Item = (usize, f64)>) {
    let mut weights = vec![0.0; book.shares.len()];
    positions.into_iter().for_each(|(stock, weight)| weights[stock] = weight);
    book.rebalance(&weights);
}

fn hold_equally(book: &mut Book<'_>, stocks: &[usize]) {
    hold(book, stocks.iter().map(|&stock| (stock, 1.0 / stocks.len() as f64)));
}

fn spend_cash(book: &mut Book<'_>, stocks: &[usize]) {
    let each = book.buying_power() / stocks.len() as f64;
    book.buy(&stocks.iter().map(|&stock| (stock, each)).collect::<Vec<_>>());
}

fn long_short(day: &Signals<'_>, mut stocks: Vec<usize>, k: usize) -> Vec<(usize, f64)> {
    let count = k.min(stocks.len() / 2);
    if count > 0 {
        let (.., rest) = stocks.select_nth_unstable_by(count - 1, |&left, &right| day.order(left, right));
        rest.select_nth_unstable_by(count - 1, |&left, &right| day.order(right, left));
    }
    let weights = [1.0, -1.0].into_iter().flat_map(|side| std::iter::repeat_n(side / count as f64, count));
    stocks.into_iter().zip(weights).collect()
}

impl TopK {
    fn positions(&self, day: &Signals<'_>, stocks: Vec<usize>) -> Vec<(usize, f64)> {
        let mut best = day.best(stocks, self.k.get());
        let size = |stock: usize| if self.weight == Weight::Equal { 1.0 } else { day.scores[stock] };
        best.retain(|&stock| size(stock) > 0.0);
        let total: f64 = best.iter().map(|&stock| size(stock)).sum();
        best.into_iter().map(|stock| (stock, size(stock) / total)).collect()
    }
}

impl Strategy {
    /// Each stock's share of a portfolio that starts from cash on these `scores`, and a sentence if it stays there.
    /// A stock that was not `traded` on the day of the scores is taken to be suspended, and is not picked.
    pub fn opening_weights(&self, scores: &[f64], traded: &[bool]) -> (Vec<f64>, Option<&'static str>) {
        let day = Signals { scores, listed: traded, scored: scores.len(), is_fold_start: true };
        let (mut weights, stocks) =
            (vec![0.0; scores.len()], Vec::from_iter((0..scores.len()).filter(|&at| traded[at])));
        let has_no_order = |needed: usize| stocks.len() > needed && all_equal(scores);
        let equal_share = |stock: &usize| (*stock, 1.0 / scores.len() as f64);
        let positions = match self {
            Self::TopK(top) if scores.len() < top.min_stocks => {
                return (weights, Some("There are fewer stocks than min_stocks, so the day is spent in cash."));
            }
            Self::TopK(TopK { k, .. }) | Self::TopkDropout(TopkDropout { k, .. }) if has_no_order(k.get()) => {
                Vec::new()
            }
            Self::LongShort(_) if has_no_order(0) => Vec::new(),
            Self::TopK(top) => top.positions(&day, stocks),
            Self::TopkDropout(top) => TopK { k: top.k, weight: Weight::Equal, min_stocks: 0 }.positions(&day, stocks),
            Self::LongShort(LongShort { k }) => long_short(&day, stocks, k.get()),
            Self::LongFlat(LongFlat { threshold }) => {
                stocks.iter().filter(|&&stock| scores[stock] > *threshold).map(equal_share).collect()
            }
            Self::BuyAndHold | Self::EqualWeight => {
                stocks.iter().map(|&stock| (stock, 1.0 / stocks.len() as f64)).collect()
            }
            Self::TargetWeights => stocks.iter().map(|&stock| (stock, scores[stock])).collect(),
        };
        positions.iter().for_each(|&(stock, weight)| weights[stock] = weight);
        (weights, positions.is_empty().then_some("The scores give no grounds to pick any stock."))
    }
}

impl TopkDropout {
    fn trade(&self, book: &mut Book<'_>, day: &Signals<'_>, mut stocks: Vec<usize>, memory: &mut Memory) {
        let size = self.k.get().min(stocks.len());
        if size > memory.size {
            memory.size = size;
            return hold_equally(book, &day.best(stocks, size));
        }
        stocks.retain(|&stock| !book.holds(stock));
        let mut held: Vec<usize> = (0..day.scores.len()).filter(|&stock| book.holds(stock)).collect();
        held.iter().filter(|&&stock| !day.listed[stock]).for_each(|&stock| book.sell_all(stock));
        let vacancies = |book: &Book<'_>, held: &[usize]| {
            memory.size.saturating_sub(held.iter().filter(|&&stock| book.holds(stock)).count())
        };
        let vacant = vacancies(book, &held);
        let mut candidates = day.best(stocks, vacant.saturating_add(self.drop));

        held.sort_unstable_by(|&left, &right| day.order(right, left));
        let sellable = held.iter().filter(|&&stock| day.listed[stock] && !book.stays_suspended(stock));
        let swaps = sellable.zip(candidates.iter().skip(vacant));
        let outscored = swaps.filter(|&(&old, &new)| day.scores[old].is_nan() || day.scores[new] > day.scores[old]);
        outscored.map(|(&old, _)| old).collect::<Vec<_>>().into_iter().for_each(|stock| book.sell_all(stock));
        // A rebuild that could not sell everything leaves more than `k` holdings; each sale is still replaced.
        let sold = held.iter().filter(|&&stock| !book.holds(stock)).count();
        candidates.truncate(vacancies(book, &held).max(sold));
        spend_cash(book, &candidates);
    }
}

impl std::fmt::Display for Strategy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TopkDropout(TopkDropout { k, drop, .. }) => {
                write!(f, "TopK-Dropout with {k} stocks and {drop} swap(s) a day")
            }
            Self::TopK(TopK { k, weight: Weight::Equal, .. }) => write!(f, "The top {k} in equal parts"),
            Self::TopK(TopK { k, .. }) => write!(f, "The top {k}, weighted by score"),
            Self::LongShort(LongShort { k }) => write!(f, "Long the top {k} and short the bottom {k}"),
            Self::LongFlat(LongFlat { threshold }) => write!(f, "Long above a score of {threshold}, else flat"),
            Self::BuyAndHold => f.write_str("Buy and hold"),
            Self::EqualWeight => f.write_str("Equal weight"),
            Self::TargetWeights => f.write_str("Target weights"),
        }
    }
}
