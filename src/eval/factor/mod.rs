//! Factor tests: how well each day's scores order the returns that could have been traded on them.

mod neutralise;

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::Deserialize;

use self::neutralise::{Exposure, neutralise};
use super::daily::{deviation, mean, mean_over_deviation, newey_west_t, share_above_zero};
use super::metrics::{CORRELATION, SHARE, correlation, ranks};
use super::symbol_effects::{SymbolEffects, compute_correlation_influence};
use super::{Daily, Figure, Scores, Trace, Universe};
use crate::error::{Error, Result};
use crate::samples::{StockBars, Target};
use crate::table::column::{self, one_or_many};
use crate::table::expr::Statistic;

const DEFAULT_HORIZONS: [NonZeroUsize; 3] =
    [NonZeroUsize::MIN, NonZeroUsize::new(5).unwrap(), NonZeroUsize::new(10).unwrap()];
const MAX_LAYERS: usize = 100;
const MAX_HORIZONS: usize = 20;
const MAX_HORIZON: usize = 1_000;

pub(super) const IC: Figure = Figure::summed("ic", "ic", mean).with_range(CORRELATION);
/// The mean of any series.
pub(super) const MEAN: Figure = Figure::summed("mean", "", mean);
pub(super) const IC_T: Figure = Figure::of_path("ic_t", "ic", newey_west_t);
pub(super) const FIGURES: &[Figure] = &[
    IC,
    Figure::cost("ic_deviation", "ic", deviation),
    Figure::summed("icir", "ic", mean_over_deviation),
    IC_T,
    Figure::summed("ic_above_zero", "ic", share_above_zero).with_range(SHARE),
    Figure::summed("rank_ic", "rank_ic", mean).with_range(CORRELATION),
    Figure::summed("rank_icir", "rank_ic", mean_over_deviation),
    Figure::of_path("rank_ic_t", "rank_ic", newey_west_t),
    Figure::summed("top_minus_bottom", "top_minus_bottom", mean),
    Figure::cost("top_turnover", "top_turnover", mean).with_range(SHARE),
    Figure::summed("coverage", "coverage", mean).with_range(SHARE),
];

/// The options of a factor test.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FactorTest {
    /// The column of scores, or in a study what to take from the predictions.
    pub score: Option<String>,
    /// Into how many layers each day's stocks are cut; 5.
    pub layers: usize,
    /// Holding periods in trading days. The first is that of the layers and the main figures.
    #[serde(deserialize_with = "deserialize_horizons")]
    pub horizons: Option<Vec<NonZeroUsize>>,
    /// Columns to regress out of each day's scores. Text counts as groups.
    #[serde(deserialize_with = "one_or_many")]
    pub neutralise: Vec<String>,
}

impl Default for FactorTest {
    fn default() -> Self {
        Self { score: None, layers: 5, horizons: None, neutralise: Vec::new() }
    }
}

fn deserialize_horizons<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Vec<NonZeroUsize>>, D::Error> {
    one_or_many(input).map(Some)
}

/// For each horizon, the outcomes of the `traded_return` target on the grid of a universe.
pub(super) struct Forward {
    /// NaN where there is none.
    returns: Vec<Vec<f64>>,
    /// Why a cell has no return at the first horizon.
    reasons: Vec<&'static str>,
    /// When each day's returns were all known.
    known_at: Vec<i64>,
}

impl FactorTest {
    /// The horizons that were given, or else 1, 5 and 10.
    pub fn get_horizons(&self) -> &[NonZeroUsize] {
        self.horizons.as_deref().unwrap_or(&DEFAULT_HORIZONS)
    }

    /// Makes `horizon` the first of the default horizons, unless others were given.
    pub(super) fn default_to_horizon(&mut self, horizon: NonZeroUsize) {
        let horizon = horizon.min(NonZeroUsize::MIN.saturating_add(MAX_HORIZON - 1));
        let others = DEFAULT_HORIZONS.into_iter().filter(|&other| other != horizon);
        self.horizons.get_or_insert_with(|| std::iter::once(horizon).chain(others).collect());
    }

    /// Fails if an option is out of range.
    pub fn check(&self) -> Result<()> {
        let (layers, horizons) = (&self.layers, self.get_horizons());
        let unfit = |at: usize| horizons[at].get() > MAX_HORIZON || horizons[..at].contains(&horizons[at]);
        if !(2..=MAX_LAYERS).contains(layers) {
            Err(Error::script(format!("layers must be from 2 to {MAX_LAYERS}, not {layers}")))
        } else if !(1..=MAX_HORIZONS).contains(&horizons.len()) || (0..horizons.len()).any(unfit) {
            Err(Error::script(format!(
                "horizons needs 1 to {MAX_HORIZONS} different numbers of days, up to {MAX_HORIZON}"
            )))
        } else {
            Ok(())
        }
    }

    pub(super) fn forward(&self, universe: &Universe) -> Result<Forward> {
        let (stocks, cells) = (universe.symbols.len(), universe.quotes.len());
        let mut forward = Forward {
            returns: vec![vec![f64::NAN; cells]; self.get_horizons().len()],
            reasons: vec![""; cells],
            known_at: universe.closes[1..].to_vec(),
        };
        for (stock, symbol) in universe.symbols.iter().enumerate() {
            let bars = StockBars::find(&universe.bars, symbol)?;
            for (at, target) in self.get_horizons().iter().copied().map(Target::traded_return).enumerate() {
                for day in (0..universe.decision_days()).filter(|day| universe.listed[day * stocks + stock]) {
                    match target.outcome(&bars, &universe.calendar, universe.days[day]) {
                        Ok(outcome) => {
                            forward.returns[at][day * stocks + stock] = outcome.change();
                            forward.known_at[day] = forward.known_at[day].max(outcome.known_at);
                        }
                        Err(reason) if at == 0 => forward.reasons[day * stocks + stock] = reason,
                        Err(_) => {}
                    }
                }
            }
        }
        Ok(forward)
    }

    /// Columns to neutralise against come from the `table` of the scores if it has them, else from the universe's.
    pub(super) fn run(
        &self,
        universe: &Universe,
        forward: &Forward,
        table: &RecordBatch,
        mut scores: Scores,
    ) -> Result<Trace> {
        if !self.neutralise.is_empty() {
            let exposure = |name: &String| {
                Exposure::read(
                    universe,
                    if column::has(table.schema_ref(), name) { table } else { &universe.table },
                    name,
                )
            };
            let exposures = self.neutralise.iter().map(exposure).collect::<Result<Vec<_>>>()?;
            neutralise(&mut scores, universe.symbols.len(), &exposures);
        }
        let overlap = self.get_horizons()[0].get() - 1;
        let mut daily = Daily { overlap, fold_starts: scores.get_fold_starts(), ..Daily::default() };
        let Scores { values, mut counts, .. } = scores;
        let symbols: Arc<[Arc<str>]> = universe.symbols.iter().map(|symbol| symbol.as_str().into()).collect();
        let mut last_top: Option<Vec<usize>> = None;
        for day in 0..universe.decision_days() {
            let today = universe.on(day, &values);
            let scored: Vec<usize> = (0..today.len()).filter(|&stock| !today[stock].is_nan()).collect();
            for reason in
                scored.iter().map(|&stock| universe.on(day, &forward.reasons)[stock]).filter(|r| !r.is_empty())
            {
                counts.add(&format!("scores left out: {reason}"), 1);
            }
            let sections: Vec<Section> =
                forward.returns.iter().map(|returns| Section::of(&scored, today, universe.on(day, returns))).collect();
            let mut add_effects = |series: String, overlap: usize, section: &Section, contributions: Vec<f64>| {
                let effects = daily.symbol_effects.entry(series);
                let effects = effects.or_insert_with(|| SymbolEffects::new(symbols.clone(), overlap));
                effects.add_date(universe.days[day], section.stocks.iter().copied().zip(contributions));
            };
            let mut correlations = Vec::new();
            for (days, section) in self.get_horizons().iter().zip(&sections) {
                let values = [section.returns.clone(), section.scores.clone()];
                correlations.push([("ic", values.clone()), ("rank_ic", values.map(ranks))].map(|(name, [y, x])| {
                    if let Some(influence) = compute_correlation_influence(&y, &x) {
                        add_effects(format!("{name}_{days}"), days.get() - 1, section, influence);
                    }
                    correlation(&y, &x).unwrap_or(f64::NAN)
                }));
            }
            let (main, [ic, rank_ic]) = (&sections[0], correlations[0]);
            let unusual = match () {
                () if scored.is_empty() => Some("days without scores"),
                () if ic.is_nan() => Some("days without two different returns to correlate: no IC"),
                () if main.scores.first() == main.scores.last() => Some("days on which all scores were equal: IC 0"),
                () if main.stocks.len() < self.layers => Some("days with fewer stocks than layers: no layers"),
                () => None,
            };
            unusual.inspect(|what| counts.add(what, 1));

            let (layers, top) = main.layers(self.layers);
            let mut turnover = f64::NAN;
            if !top.is_empty() {
                let influences: Vec<Vec<f64>> =
                    (0..self.layers).map(|layer| main.compute_layer_influence(layer, self.layers)).collect();
                let spread = influences[self.layers - 1].iter().zip(&influences[0]).map(|(top, bottom)| top - bottom);
                add_effects("top_minus_bottom".to_owned(), overlap, main, spread.collect());
                for (layer, influence) in (1..).zip(influences) {
                    add_effects(format!("layer_{layer}_excess"), overlap, main, influence);
                }
                let new = |last: &Vec<usize>| top.iter().filter(|stock| last.binary_search(stock).is_err()).count();
                turnover = last_top.as_ref().map_or(f64::NAN, |last| new(last) as f64 / top.len() as f64);
                last_top = Some(top);
            }
            let listed = universe.on(day, &universe.listed).iter().filter(|&&listed| listed).count();
            let average = Statistic::Mean.of(main.returns.iter().copied());
            let figures = [
                ("scored", scored.len() as f64),
                ("coverage", scored.len() as f64 / listed as f64),
                ("ic", ic),
                ("rank_ic", rank_ic),
                ("top_minus_bottom", layers[self.layers - 1] - layers[0]),
                ("top_turnover", turnover),
            ];
            let mut figures: Vec<(String, f64)> = figures.map(|(name, value)| (name.to_owned(), value)).into();
            for (layer, value) in (1..).zip(layers) {
                figures.extend([(format!("layer_{layer}"), value), (format!("layer_{layer}_excess"), value - average)]);
            }
            for (days, [ic, rank_ic]) in self.get_horizons().iter().zip(correlations) {
                figures.extend([(format!("ic_{days}"), ic), (format!("rank_ic_{days}"), rank_ic)]);
            }
            daily.push(universe.days[day], forward.known_at[day], figures);
        }
        for name in ["ic", "rank_ic"] {
            let effects = daily.symbol_effects.get(&format!("{name}_{}", overlap + 1)).cloned();
            daily.symbol_effects.extend(effects.map(|effects| (name.to_owned(), effects)));
        }
        Ok(Trace { daily, tables: Vec::new(), counts })
    }
}

/// One day's stocks that have both a score and a return, lowest score first.
struct Section {
    stocks: Vec<usize>,
    scores: Vec<f64>,
    returns: Vec<f64>,
}

impl Section {
    fn of(scored: &[usize], scores: &[f64], returns: &[f64]) -> Self {
        let mut stocks: Vec<usize> = scored.iter().copied().filter(|&stock| !returns[stock].is_nan()).collect();
        stocks.sort_by(|&left, &right| scores[left].total_cmp(&scores[right]));
        let [scores, returns] = [scores, returns].map(|values| stocks.iter().map(|&stock| values[stock]).collect());
        Self { stocks, scores, returns }
    }

    /// The index of the first stock of `layer`, from 0, of `count`.
    fn get_layer_start(&self, layer: usize, count: usize) -> usize {
        if layer == 0 { 0 } else { layer * (self.stocks.len() - 1) / count + 1 }
    }

    /// Each stock's first-order effect on the mean return of `layer` in excess of the mean of all.
    fn compute_layer_influence(&self, layer: usize, count: usize) -> Vec<f64> {
        let (members, size) =
            (self.get_layer_start(layer, count)..self.get_layer_start(layer + 1, count), self.stocks.len());
        let average = Statistic::Mean.of(self.returns.iter().copied());
        let get_weight = |index| f64::from(members.contains(&index)) / members.len().max(1) as f64 - 1.0 / size as f64;
        self.returns.iter().enumerate().map(|(index, value)| get_weight(index) * (value - average)).collect()
    }

    /// Each layer's mean return, and the stocks of the top one in order. The cuts are those of pandas' `qcut`.
    fn layers(&self, count: usize) -> (Vec<f64>, Vec<usize>) {
        let size = self.stocks.len();
        if size < count {
            return (vec![f64::NAN; count], Vec::new());
        }
        // Stocks with equal scores share their mean return, so no layer gains from the order of a tie.
        let mut shared = Vec::with_capacity(size);
        for tie in self.scores.chunk_by(|left, right| left == right) {
            let total: f64 = self.returns[shared.len()..][..tie.len()].iter().sum();
            shared.extend(std::iter::repeat_n(total / tie.len() as f64, tie.len()));
        }
        let edge = |layer: usize| self.get_layer_start(layer, count);
        let means = (0..count).map(|layer| Statistic::Mean.of(shared[edge(layer)..edge(layer + 1)].iter().copied()));
        let mut top = self.stocks[edge(count - 1)..].to_vec();
        top.sort_unstable();
        (means.collect(), top)
    }
}
