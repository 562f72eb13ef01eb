//! The backtest engine: scores dated T are traded at the open of T+1, and the portfolio is valued at each close.

mod book;
mod ledger;
mod strategy;

use serde::Deserialize;
pub use strategy::{LongFlat, LongShort, Strategy, TopK, TopkDropout, Weight};

use self::book::Book;
use self::ledger::Ledger;
use self::strategy::{Memory, Signals};
use super::daily::{
    annual_deviation, annual_growth, annual_mean, calmar, max_drawdown, mean, share_of_moves_up, sharpe, total_growth,
};
use super::metrics::SHARE;
use super::{Counts, Daily, Figure, Scores, Trace, Universe};
use crate::error::{Error, Result};
use crate::random::Random;
use crate::table::column::Day;

const MAX_RANDOM: usize = 1_000;
const NET: &str = "return";
const GROSS: &str = "return_before_fees";
const GROWTH: [f64; 2] = [-1.0, f64::INFINITY];

/// The trivial portfolios that a strategy has to beat. Excess returns are over the first, before its fees.
pub(super) const BASELINES: [(&str, Strategy); 2] =
    [("equal_weight", Strategy::EqualWeight), ("buy_and_hold", Strategy::BuyAndHold)];

pub(super) const FIGURES: &[Figure] = &[
    Figure::of_path("total_return", NET, total_growth),
    Figure::summed("annual_return", NET, annual_growth).with_range(GROWTH),
    Figure::summed("annual_excess", "excess", annual_mean),
    Figure::summed("daily_return", NET, mean),
    Figure::cost("volatility", NET, annual_deviation),
    Figure::summed("sharpe", NET, sharpe),
    Figure::of_path("max_drawdown", NET, max_drawdown),
    Figure::of_path("calmar", NET, calmar),
    Figure::summed("winning_days", NET, share_of_moves_up).with_range(SHARE),
    Figure::of_path("total_return_before_fees", GROSS, total_growth),
    Figure::summed("annual_return_before_fees", GROSS, annual_growth).with_range(GROWTH),
    Figure::summed("annual_excess_before_fees", "excess_before_fees", annual_mean),
    Figure::summed("daily_return_before_fees", GROSS, mean),
    Figure::cost("volatility_before_fees", GROSS, annual_deviation),
    Figure::summed("sharpe_before_fees", GROSS, sharpe),
    Figure::of_path("max_drawdown_before_fees", GROSS, max_drawdown),
    Figure::of_path("calmar_before_fees", GROSS, calmar),
    Figure::summed("winning_days_before_fees", GROSS, share_of_moves_up).with_range(SHARE),
    Figure::cost("turnover", "turnover", mean),
    Figure::of_path("beyond_limit", "beyond_limit", |returns, _| returns.iter().sum()),
];

/// The options of a backtest, besides its strategy.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backtest {
    /// The column of scores, or in a study what to take from the predictions.
    pub score: Option<String>,
    /// The fee on each purchase and sale, as a share of its value; 0.0015.
    pub fee: f64,
    /// How far the price moves against each order, as a share of the open; 0.
    pub slippage: f64,
    /// The share of its last close that a stock loses when it vanishes; 0.
    pub delisting_loss: f64,
    /// How many random portfolios make the band; 50.
    pub random: usize,
}

impl Default for Backtest {
    fn default() -> Self {
        Self { score: None, fee: 0.0015, slippage: 0.0, delisting_loss: 0.0, random: 50 }
    }
}

impl Backtest {
    /// Fails if an option is out of range.
    pub fn check(&self) -> Result<()> {
        for (name, value, most) in
            [("fee", self.fee, 0.1), ("slippage", self.slippage, 0.1), ("delisting_loss", self.delisting_loss, 1.0)]
        {
            if !(0.0..=most).contains(&value) {
                return Err(Error::script(format!("{name} must be from 0 to {most}, not {value}"))
                    .hint("it is a share: 0.0015 is 0.15%"));
            }
        }
        match self.random {
            ..=MAX_RANDOM => Ok(()),
            _ => Err(Error::script(format!("there can be at most {MAX_RANDOM} random portfolios"))),
        }
    }

    /// One portfolio with every order and holding. Its excess is over `benchmark`, a return for each day.
    /// Fails on target weights that add up to more than 1.
    pub fn run(&self, strategy: &Strategy, universe: &Universe, scores: &Scores, benchmark: &[f64]) -> Result<Trace> {
        let mut ledger = Ledger::default();
        let (daily, mut counts) = self.simulate(strategy, universe, scores, benchmark, Some(&mut ledger))?;
        ledger.count_unfilled(&mut counts);
        Ok(Trace { daily, tables: ledger.tables(universe)?, counts })
    }

    /// The days of [`Backtest::run`] alone.
    pub(super) fn compute_daily(
        &self,
        strategy: &Strategy,
        universe: &Universe,
        scores: &Scores,
        benchmark: &[f64],
    ) -> Result<Daily> {
        Ok(self.simulate(strategy, universe, scores, benchmark, None)?.0)
    }

    /// The days of each of [`BASELINES`], with the same costs.
    pub(super) fn baselines(&self, universe: &Universe) -> Result<Vec<(&'static str, Daily)>> {
        let none = Scores::none(universe);
        let mut baselines: Vec<(&str, Daily)> = Vec::new();
        for (name, strategy) in BASELINES {
            let benchmark = baselines.first().map_or(&[][..], |(_, daily)| daily.get(GROSS));
            baselines.push((name, self.compute_daily(&strategy, universe, &none, benchmark)?));
        }
        Ok(baselines)
    }

    /// The same strategy on scores that have lost their link to the returns.
    pub(super) fn random_portfolios(
        &self,
        strategy: &Strategy,
        universe: &Universe,
        scores: &Scores,
        benchmark: &[f64],
    ) -> Result<Vec<Daily>> {
        // Long or flat is about timing, and may have a single stock.
        let shuffle =
            if matches!(strategy, Strategy::LongFlat(_)) { Scores::of_other_days } else { Scores::of_other_stocks };
        let mut random = Random::new(0).fork("random portfolios");
        let portfolio = |_| {
            crate::cancel::check()?;
            let scores = shuffle(scores, universe.symbols.len(), &mut random);
            self.compute_daily(strategy, universe, &scores, benchmark)
        };
        (0..if strategy.reads_scores() { self.random } else { 0 }).map(portfolio).collect()
    }

    /// Without a benchmark, the portfolio before fees is its own.
    fn simulate(
        &self,
        strategy: &Strategy,
        universe: &Universe,
        scores: &Scores,
        benchmark: &[f64],
        mut ledger: Option<&mut Ledger>,
    ) -> Result<(Daily, Counts)> {
        let mut book = Book::new(universe, self, ledger.is_some());
        let mut daily = Daily { fold_starts: scores.get_fold_starts(), ..Daily::default() };
        let (mut counts, mut memory) = (scores.counts.clone(), Memory::default());
        let mut before = book.cash;
        for day in 0..universe.decision_days() {
            let today = universe.on(day, &scores.values);
            let scored = today.iter().filter(|score| !score.is_nan()).count();
            let signals = Signals {
                scores: today,
                listed: universe.on(day, &universe.listed),
                scored,
                is_fold_start: scores.retrained[day],
            };
            book.open(day + 1);
            let unusual = strategy.trade(&mut book, &signals, &mut memory);
            unusual.map_err(|error| error.within(Day(universe.days[day])))?.inspect(|what| counts.add(what, 1));
            let closing = book.close();

            let value = book.cash + closing.invested;
            counts.add("days that began with nothing left: their return counts as 0", usize::from(before <= 0.0));
            let share = |amount: f64| if before > 0.0 { amount / before } else { 0.0 };
            let (net, gross) = (share(value - before), share(value + closing.costs - before));
            let benchmark = benchmark.get(day).copied().unwrap_or(gross);
            let figures = [
                ("value", value),
                ("cash", book.cash),
                ("costs", closing.costs),
                (NET, net),
                (GROSS, gross),
                ("benchmark", benchmark),
                ("excess", net - benchmark),
                ("excess_before_fees", gross - benchmark),
                ("turnover", share(closing.traded / 2.0)),
                ("beyond_limit", share(closing.beyond_limit)),
                ("stocks", closing.stocks as f64),
                ("scored", scored as f64),
            ];
            daily.push(universe.days[day + 1], universe.closes[day + 1], figures);
            ledger.iter_mut().for_each(|ledger| ledger.close(day + 1, &mut book, value));
            before = value;
        }
        Ok((daily, counts))
    }
}
