//! The views of how models read headlines: attention over days, headlines and words, and the news's coverage.

use serde::Serialize;

use super::chart::{Across, Chart, Series, Stroke};
use super::figures::MAX_ARMS;
use super::summary::{Layout, gather};
use crate::study::Results;
use crate::study::reading::{Example, Reading, Weighted};
use crate::table::expr::Statistic;

/// An example is cut to this many headlines a day and words a headline.
const MAX_HEADLINES: usize = 10;
const MAX_WORDS: usize = 60;
/// And to this many of its latest days.
const MAX_DAYS: usize = 20;

pub(super) const LEGEND: &str = "Each example shows one sample's days, headlines and words. The deepest colour marks \
    the largest weight among its neighbours; a level with a plain mean has none. Examples come from each arm's first \
    trial. A weight shows where the model looked, which need not be what moved the price.";

/// A sample, or one of its days, headlines or words.
#[derive(Default, Serialize)]
pub(super) struct Shaded {
    text: String,
    /// As people read it; empty without attention at this level.
    weight: String,
    /// The weight as a percentage of the largest beside it.
    shade: u32,
    parts: Vec<Shaded>,
}

/// The readings of each arm's trials, by arm and input.
fn by_arm(results: &Results) -> Vec<(String, Vec<&Reading>)> {
    let layout = Layout::pooled(results);
    let trials =
        results.rows.iter().filter_map(|row| Some((layout.levels(row).join(" "), &row.done()?.record.readings)));
    let named = trials.flat_map(|(arm, readings)| {
        readings.iter().map(move |reading| match readings.len() {
            1 => (arm.clone(), reading),
            _ => (format!("{arm} {}", reading.input), reading),
        })
    });
    gather(named).into_iter().take(MAX_ARMS).collect()
}

/// The mean weight by day of the window, and the share of stocks with news by date.
pub(super) fn charts(results: &Results) -> Vec<Chart> {
    let arms = by_arm(results);
    let Some((_, first_arm)) = arms.first() else { return Vec::new() };
    let line = |name: &str, colour, points: Vec<(usize, f64)>, sign: f64| {
        let means = gather(points).into_iter().map(|(x, ys)| (sign * x as f64, Statistic::Mean.of(ys)));
        let mut points: Vec<_> = means.collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name: name.to_owned(), colour, stroke: Stroke::Line, points }
    };
    let weights = arms.iter().enumerate().map(|(colour, (arm, readings))| {
        let by_age = readings.iter().flat_map(|reading| reading.by_day.iter().rev().copied().enumerate());
        line(arm, colour, by_age.collect(), -1.0)
    });
    let mut weights: Vec<Series> = weights.filter(|series| !series.points.is_empty()).collect();
    // A point that is not drawn starts the axis at zero, so that nearly equal weights look so.
    weights.iter_mut().for_each(|series| series.points.push((f64::NAN, 0.0)));
    let days = Across::Numbers("day of the window; 0 is the last");
    let weights = (!weights.is_empty()).then(|| Chart::plot("Mean attention by day".to_owned(), days, &weights));

    let shares =
        first_arm.iter().flat_map(|reading| &reading.coverage).map(|(day, share)| (day.0 as usize, 100.0 * share));
    let title = "Stocks with a headline in the window, %".to_owned();
    weights.into_iter().chain([Chart::plot(title, Across::Dates, &[line("", 0, shares.collect(), 1.0)])]).collect()
}

/// The examples of each arm's first trial.
pub(super) fn examples(results: &Results) -> Vec<Shaded> {
    let arms = by_arm(results);
    arms.iter().flat_map(|(arm, readings)| readings[0].examples.iter().map(move |one| example(arm, one))).collect()
}

fn example(arm: &str, Example { symbol, date, days }: &Example) -> Shaded {
    let word = |word: &String| Shaded { text: word.clone(), ..Shaded::default() };
    let holding = |parts| Shaded { parts, ..Shaded::default() };
    let mut parts = shade(days, days.len(), |headlines| {
        holding(shade(headlines, MAX_HEADLINES, |words| holding(shade(words, MAX_WORDS, word))))
    });
    parts.reverse();
    parts.truncate(MAX_DAYS);
    parts.iter_mut().zip(0..).for_each(|(day, age): (_, i32)| day.text = format!("day {}", -age));
    Shaded { text: format!("{arm}: {symbol} on {date}"), ..holding(parts) }
}

fn shade<T>(items: &[Weighted<T>], most: usize, open: impl Fn(&T) -> Shaded) -> Vec<Shaded> {
    let largest = items.iter().filter_map(|item| item.1).fold(f32::MIN_POSITIVE, f32::max);
    let shaded = items.iter().take(most).map(|Weighted(item, weight)| Shaded {
        weight: weight.map(|weight| format!("{weight:.3}")).unwrap_or_default(),
        shade: weight.map_or(0, |weight| (100.0 * weight / largest).round() as u32),
        ..open(item)
    });
    shaded.collect()
}
