//! The tables and charts of backtests and factor tests.

use super::chart::{Across, Chart, Series, Stroke};
use super::figures::MAX_ARMS;
use super::summary::{gather, rounded};
use crate::eval::{Daily, Entry, FactorTest, RANDOM, Reading, Review, Tool, drawdowns, growth};
use crate::table::column::Day;
use crate::table::expr::Statistic;
use crate::table::{Grid, Value};

const BEFORE_FEES: &str = "_before_fees";
const RETURNS: [&str; 5] = ["total_return", "annual_return", "annual_excess", "sharpe", "max_drawdown"];
const RISKS: [&str; 4] = ["daily_return", "winning_days", "volatility", "calmar"];
/// Turnover is drawn as a mean over this many days.
const SMOOTHING: usize = 10;

/// Such as "Backtest".
pub(super) fn heading(review: &Review) -> &'static str {
    match review.tool {
        Tool::Backtest(..) => "Backtest",
        Tool::FactorTest(_) => "Factor test",
    }
}

/// Such as "Backtest of momentum".
pub(super) fn title(review: &Review) -> String {
    format!("{} of {}", heading(review), review.title)
}

/// What was done, and how to read the figures.
pub(super) fn conventions(review: &Review) -> Vec<String> {
    let dates = || review.entries.iter().flat_map(|entry| &entry.seeds).flat_map(|(_, trace)| &trace.daily.dates);
    let Some((&first, &last)) = dates().min().zip(dates().max()) else { return Vec::new() };
    let period = format!("{} to {}", Day(first), Day(last));
    let percent = |share: f64| (share * 1e8).round() / 1e6;
    let seeds = if review.entries.iter().any(|entry| entry.seeds.len() > 1) { " and seeds" } else { "" };
    let interval =
        format!("± is a {}% interval over dates{seeds}, for that figure alone.", percent(1.0 - review.alpha));
    match &review.tool {
        Tool::Backtest(strategy, costs) => vec![
            format!(
                "{strategy}, {period}. Fills at the next open; fee {}% and slippage {}% a side.",
                percent(costs.fee),
                percent(costs.slippage)
            ),
            "Returns are fractions, close to close, with 252 days a year and no interest. Excess is over equal weight before its fees.".to_owned(),
            format!("{interval} ({RANDOM}) spans nine in ten portfolios on shuffled scores."),
        ],
        Tool::FactorTest(test) => {
            let against = if test.neutralise.is_empty() { String::new() } else { format!(", neutralised against {}", test.neutralise.join(", ")) };
            vec![
                format!("Scores of {period}{against}; returns from the next open to the open {} day(s) later, before fees; {} layers.", test.get_horizons()[0], test.layers),
                format!("{interval} ic_t is Newey and West's t. Without skill, IC and top_minus_bottom are 0."),
            ]
        }
    }
}

/// The factors that tell the entries apart, as one name.
fn name(review: &Review, entry: &Entry) -> String {
    let varies = |&at: &usize| review.entries.iter().any(|other| other.levels[at] != entry.levels[at]);
    let levels: Vec<String> = (0..entry.levels.len()).filter(varies).map(|at| entry.levels[at].to_string()).collect();
    if levels.is_empty() { "scores".to_owned() } else { levels.join(" ") }
}

/// Whether all entries have the same trivial portfolios, which then show once.
fn share_baselines(review: &Review) -> bool {
    review.entries.windows(2).all(|pair| pair[0].baselines == pair[1].baselines)
}

/// The figures as tables of arms: the main ones, and the rest.
pub(super) fn tables(review: &Review) -> [Vec<Grid>; 2] {
    let (shared, mut rows) = (share_baselines(review), Vec::new());
    for (at, entry) in review.entries.iter().enumerate() {
        for (baseline, readings) in review.readings(entry) {
            let label = match baseline {
                None => name(review, entry),
                Some(baseline) if baseline == RANDOM || !shared => format!("{} ({baseline})", name(review, entry)),
                Some(baseline) if at + 1 == review.entries.len() => format!("({baseline})"),
                Some(_) => continue,
            };
            rows.push((label, baseline == Some(RANDOM), readings));
        }
    }
    let grid = |corner: &str, suffix: &str, names: &[&str]| {
        let position = |name: &&str| {
            review.tool.figures().iter().position(|figure| figure.metric().name().strip_suffix(suffix) == Some(name))
        };
        let columns: Vec<usize> = names.iter().filter_map(position).collect();
        let mut grid = Grid::new([corner].iter().chain(names).copied());
        for (label, is_band, readings) in &rows {
            let cells = columns.iter().map(|&at| cell(readings[at], *is_band));
            grid.rows.push([label.clone()].into_iter().chain(cells).map(Value::from).collect());
        }
        grid
    };
    match review.tool {
        Tool::Backtest(..) => [
            vec![
                grid("after fees", "", &[&RETURNS[..], &["turnover"]].concat()),
                grid("before fees", BEFORE_FEES, &RETURNS),
            ],
            vec![
                grid("after fees", "", &[&RISKS[..], &["beyond_limit"]].concat()),
                grid("before fees", BEFORE_FEES, &RISKS),
            ],
        ],
        Tool::FactorTest(ref test) => [
            vec![
                grid("arm", "", &["ic", "ic_t", "icir", "rank_ic", "top_minus_bottom", "coverage"]),
                layers(review, test),
            ],
            vec![grid("arm", "", &["ic_deviation", "ic_above_zero", "rank_ic_t", "rank_icir", "top_turnover"])],
        ],
    }
}

/// Each arm's layers, or the outer ones if they are many.
fn layers(review: &Review, test: &FactorTest) -> Grid {
    let shown = || (1..=test.layers).filter(|layer| *layer <= 3 || layer + 3 > test.layers);
    let mut grid = Grid::new(["over the average".to_owned()].into_iter().chain(shown().map(|n| format!("layer {n}"))));
    for entry in &review.entries {
        let cells = shown().map(|layer| cell(review.layer_excess(entry, layer, test.get_horizons()[0].get()), false));
        grid.rows.push([name(review, entry)].into_iter().chain(cells).map(Value::from).collect());
    }
    grid
}

fn cell(Reading { value, low, high }: Reading, is_band: bool) -> String {
    let margin = (high - low) / 2.0;
    // Two digits of the margin are all that mean anything.
    let decimals = (1.0 - margin.log10().floor()).clamp(0.0, 6.0) as usize;
    match margin > 1e-7 && margin < 1e6 {
        true if is_band => format!("{low:.decimals$} to {high:.decimals$}"),
        true => format!("{value:.decimals$} ± {margin:.decimals$}"),
        false => rounded(if value.abs() < 1e-12 { 0.0 } else { value }),
    }
}

/// What was left out or unusual, as the fewest and the most times in a run, and what came from suspect prices.
pub(super) fn remarks(review: &Review) -> Vec<String> {
    let traces: Vec<_> = review.entries.iter().flat_map(|entry| &entry.seeds).map(|(_, trace)| trace).collect();
    let span = |values: Vec<f64>, show: fn(f64) -> String| {
        let [least, most] = [Statistic::Min, Statistic::Max].map(|end| show(end.of(values.iter().copied())));
        if least == most { most } else { format!("{least} to {most}") }
    };
    let counts = gather(traces.iter().flat_map(|trace| &trace.counts.0).map(|(what, &count)| (what, count as f64)));
    let line = |(what, mut counts): (&String, Vec<f64>)| {
        counts.resize(traces.len(), 0.0);
        format!("{} × {what}", span(counts, |count| count.to_string()))
    };
    let mut lines: Vec<String> = counts.into_iter().map(line).collect();
    let beyond: Vec<f64> = traces.iter().map(|trace| trace.daily.get("beyond_limit").iter().sum()).collect();
    if beyond.iter().any(|&part| part != 0.0) {
        let part = span(beyond, |part| format!("{:+.2}", 100.0 * part));
        lines.push(format!(
            "{part} points of return came from moves beyond the price limit, which are often faults in the data."
        ));
    }
    lines
}

type Curve<'a> = &'a dyn Fn(&Daily) -> Vec<f64>;

/// Each arm's curve, averaged over its seeds, and the baselines' if `with_baselines`.
fn over_time(review: &Review, title: &str, with_baselines: bool, curve: Curve<'_>) -> Chart {
    let dated = |daily: &Daily, values: Vec<f64>| {
        daily.dates.iter().map(|&date| f64::from(date)).zip(values).collect::<Vec<_>>()
    };
    let across =
        |curves: &[Vec<f64>], day: usize| curves.iter().map(|curve| curve[day]).collect::<Vec<_>>().into_iter();
    let mut series = Vec::new();
    if let Some(first) = review.entries.first().filter(|_| with_baselines && share_baselines(review)) {
        if let Some(daily) = first.random.first() {
            let curves: Vec<Vec<f64>> = first.random.iter().map(curve).collect();
            let band: Vec<Reading> = (0..daily.dates.len()).map(|day| Reading::band(across(&curves, day))).collect();
            let mut points = dated(daily, band.iter().map(|day| day.low).collect());
            points.extend(dated(daily, band.iter().map(|day| day.high).collect()).into_iter().rev());
            series.push(Series {
                name: format!("{} ({RANDOM})", name(review, first)),
                colour: 0,
                stroke: Stroke::Band,
                points,
            });
        }
        series.extend(first.baselines.first().map(|(name, daily)| Series {
            name: format!("({name})"),
            colour: 0,
            stroke: Stroke::Reference,
            points: dated(daily, curve(daily)),
        }));
    }
    for (colour, entry) in review.entries.iter().take(MAX_ARMS).enumerate() {
        let curves: Vec<Vec<f64>> = entry.seeds.iter().map(|(_, trace)| curve(&trace.daily)).collect();
        let means = (0..curves[0].len()).map(|day| Statistic::Mean.of(across(&curves, day))).collect();
        let points = dated(&entry.seeds[0].1.daily, means);
        series.push(Series { name: name(review, entry), colour, stroke: Stroke::Line, points });
        if let Some((baseline, daily)) = entry.baselines.first().filter(|_| with_baselines && !share_baselines(review))
        {
            let name = format!("{} ({baseline})", name(review, entry));
            series.push(Series { name, colour, stroke: Stroke::Dashed, points: dated(daily, curve(daily)) });
        }
    }
    Chart::plot(title.to_owned(), Across::Dates, &series)
}

/// The running sum, times `scale`, in which a day without a value adds nothing.
fn cumulative(values: &[f64], scale: f64) -> Vec<f64> {
    let step = |sum: &mut f64, value: &f64| {
        *sum += if value.is_nan() { 0.0 } else { scale * value };
        Some(*sum)
    };
    values.iter().scan(0.0, step).collect()
}

/// In percent, the mean of the last [`SMOOTHING`] days, once the first day's purchases are no longer among them.
fn smoothed(values: &[f64]) -> Vec<f64> {
    let mean = |day: usize| 100.0 * Statistic::Mean.of(values[day + 1 - SMOOTHING..=day].iter().copied());
    (0..values.len()).map(|day| if day < SMOOTHING { f64::NAN } else { mean(day) }).collect()
}

/// Charts of the first [`MAX_ARMS`] arms.
pub(super) fn charts(review: &Review) -> Vec<Chart> {
    let Tool::FactorTest(test) = &review.tool else {
        let drawdown = |daily: &Daily| drawdowns(daily.get("return")).map(|lost| -100.0 * lost).collect();
        let turnover = format!("Turnover, % a day, mean of {SMOOTHING} days");
        return vec![
            over_time(review, "Net value after fees", true, &|daily| growth(daily.get("return")).collect()),
            over_time(review, "Net value before fees", true, &|daily| {
                growth(daily.get("return_before_fees")).collect()
            }),
            over_time(review, "Summed excess after fees, %", true, &|daily| cumulative(daily.get("excess"), 100.0)),
            over_time(review, "Summed excess before fees, %", true, &|daily| {
                cumulative(daily.get("excess_before_fees"), 100.0)
            }),
            over_time(review, "Drawdown after fees, %", true, &drawdown),
            over_time(review, &turnover, false, &|daily| smoothed(daily.get("turnover"))),
        ];
    };
    let by_arm = |title: &str, axis, steps: Vec<usize>, value: &dyn Fn(&Entry, usize) -> f64| {
        let series = review.entries.iter().take(MAX_ARMS).enumerate().map(|(colour, entry)| {
            let points = steps.iter().map(|&step| (step as f64, value(entry, step))).collect();
            Series { name: name(review, entry), colour, stroke: Stroke::Line, points }
        });
        Chart::plot(title.to_owned(), Across::Numbers(axis), &series.collect::<Vec<_>>())
    };
    let mut horizons: Vec<usize> = test.get_horizons().iter().map(|days| days.get()).collect();
    let first = horizons[0];
    horizons.sort_unstable();
    let spread = |daily: &Daily| cumulative(daily.get("top_minus_bottom"), 100.0 / first as f64);
    vec![
        over_time(review, "Cumulative IC", false, &|daily| cumulative(daily.get("ic"), 1.0)),
        over_time(review, "Top layer minus bottom layer, summed, %", false, &spread),
        by_arm(
            "Mean return over the day's average, %",
            "layer, lowest scores first",
            (1..=test.layers).collect(),
            &|entry, layer| 100.0 * review.layer_excess(entry, layer, first).value,
        ),
        by_arm("Rank IC by horizon", "days held", horizons, &|entry, days| {
            review.mean_of(entry, &format!("rank_ic_{days}"), days).value
        }),
        over_time(review, "Coverage: stocks with a score", false, &|daily| daily.get("scored").to_vec()),
        over_time(review, &format!("New stocks in the top layer, %, mean of {SMOOTHING} days"), false, &|daily| {
            smoothed(daily.get("top_turnover"))
        }),
    ]
}
