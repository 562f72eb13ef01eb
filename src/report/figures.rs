//! The charts of a study.

use super::chart::{Across, Chart, Interval, Series, Stroke};
use super::summary::{Layout, gather};
use crate::eval::{self, Predictions, Values};
use crate::study::Results;
use crate::table::column::Day;
use crate::table::expr::Statistic;
use crate::table::{Grid, Value};

/// Charts are drawn for this many stocks and arms; the files have all of them.
pub(super) const MAX_STOCKS: usize = 8;
pub(super) const MAX_ARMS: usize = 8;
const MAX_INTERVALS: usize = 120;

/// One interval plot for each metric that was compared.
pub(super) fn comparisons(results: &Results) -> Vec<Chart> {
    let by_metric = gather(results.verdicts.iter().map(|verdict| (verdict.metric.name(), verdict)));
    let chart = |(metric, verdicts): (&str, Vec<&crate::study::Verdict>)| {
        let rows = verdicts.iter().take(MAX_INTERVALS).map(|verdict| {
            let eval::Judgement { low, difference: middle, high, .. } = verdict.judgement;
            let tone = if verdict.judgement.verdict.is_significant() { verdict.label() } else { "unclear" };
            Interval { label: verdict.describe(), low, middle, high, tone }
        });
        let side = if verdicts[0].metric.lower_is_better() { "left" } else { "right" };
        Chart::intervals(format!("Difference in {metric}; {side} of zero is better"), &rows.collect::<Vec<_>>())
    };
    by_metric.into_iter().map(chart).collect()
}

/// The test predictions of each arm's first seed.
fn first_seeds(results: &Results) -> Vec<(String, Vec<&Predictions>)> {
    let layout = Layout::pooled(results);
    let mut arms =
        gather(results.one_seed_each().filter_map(|row| Some((layout.levels(row).join(" "), &row.done()?.test))));
    arms.truncate(MAX_ARMS);
    arms
}

/// For prices, a chart for each stock; then predicted against actual moves for each arm.
pub(super) fn predictions(results: &Results) -> Vec<Chart> {
    let arms = first_seeds(results);
    let (mut prices, mut moves) = (Vec::new(), Vec::new());
    for (colour, (arm, tests)) in arms.iter().enumerate() {
        let mut points = Vec::new();
        for test in tests {
            match &test.values {
                Values::Prices { last, actual, predicted } => {
                    for (row, (symbol, &date)) in test.symbols.iter().zip(&test.dates).enumerate() {
                        prices.push((symbol, (colour, (f64::from(date), actual[row], predicted[row]))));
                        points.push((
                            100.0 * (actual[row] / last[row] - 1.0),
                            100.0 * (predicted[row] / last[row] - 1.0),
                        ));
                    }
                }
                Values::Returns { actual, predicted } => {
                    points.extend(actual.iter().zip(predicted).map(|(a, p)| (100.0 * a, 100.0 * p)))
                }
                Values::Classes { .. } => return Vec::new(),
            }
        }
        let series = Series { name: String::new(), colour, stroke: Stroke::Dots, points };
        moves.push(Chart::plot(format!("{arm}: predicted move, %"), Across::Numbers("actual move, %"), &[series]));
    }
    let stocks = gather(prices).into_iter().take(MAX_STOCKS).map(|(symbol, rows)| {
        let by_arm = gather(rows);
        let actual = by_arm[0].1.iter().map(|&(date, actual, _)| (date, actual)).collect();
        let mut series =
            vec![Series { name: "actual".to_owned(), colour: 0, stroke: Stroke::Reference, points: actual }];
        for (colour, rows) in by_arm {
            let points = rows.into_iter().map(|(date, _, predicted)| (date, predicted)).collect();
            series.push(Series { name: arms[colour].0.clone(), colour, stroke: Stroke::Line, points });
        }
        Chart::plot(format!("{symbol}: next close"), Across::Dates, &series)
    });
    stocks.chain(moves).collect()
}

/// For classes, how often each was predicted for each actual one.
pub(super) fn confusion(results: &Results) -> Grid {
    let mut grid = Grid::default();
    for (arm, tests) in first_seeds(results) {
        let mut counts = foldhash::HashMap::<(usize, usize), usize>::default();
        let mut classes: &[String] = &[];
        for test in tests {
            let Values::Classes { names, actual, probabilities } = &test.values else { return grid };
            classes = names;
            for (&actual, row) in actual.iter().zip(probabilities.chunks(names.len())) {
                *counts.entry((actual as usize, Values::most_probable(row))).or_default() += 1;
            }
        }
        grid.header = ["arm", "actual"]
            .map(String::from)
            .into_iter()
            .chain(classes.iter().map(|name| format!("predicted {name}")))
            .collect();
        for (actual, name) in classes.iter().enumerate() {
            let cells =
                (0..classes.len()).map(|predicted| counts.get(&(actual, predicted)).copied().unwrap_or(0).into());
            grid.rows.push([arm.as_str(), name].map(Value::from).into_iter().chain(cells).collect());
        }
    }
    grid
}

/// For each arm, the mean path of prices around the events of each predicted class.
pub(super) fn aftermath(results: &Results) -> Vec<Chart> {
    let chart = |(levels, rows): (Vec<String>, Vec<&crate::study::Row>)| {
        let classes = rows.iter().filter_map(|row| row.done()).flat_map(|trained| &trained.record.aftermath);
        let curve = |(colour, (class, parts)): (usize, (&String, Vec<&crate::study::Aftermath>))| {
            let events: usize = parts.iter().map(|part| part.events).sum();
            let days = parts.iter().map(|part| part.total_returns.len()).max().unwrap_or(0);
            let mean =
                |day: usize| parts.iter().filter_map(|part| part.total_returns.get(day)).sum::<f64>() / events as f64;
            let points = (0..days).map(|day| (day as f64 - (days / 2) as f64, 100.0 * mean(day))).collect();
            Series { name: format!("{class} ({events})"), colour, stroke: Stroke::Line, points }
        };
        let series: Vec<Series> =
            gather(classes.map(|part| (&part.class, part))).into_iter().enumerate().map(curve).collect();
        (!series.is_empty()).then(|| {
            Chart::plot(format!("{}: mean return, %", levels.join(" ")), Across::Numbers("trading days"), &series)
        })
    };
    Layout::pooled(results).arms().into_iter().take(MAX_ARMS).filter_map(chart).collect()
}

/// Each arm's losses, averaged over its trials for as long as all of them ran.
pub(super) fn losses(results: &Results) -> Vec<Chart> {
    let chart = |(levels, rows): (Vec<String>, Vec<&crate::study::Row>)| {
        let histories: Vec<_> = rows.iter().filter_map(|row| Some(&row.done()?.record.history)).collect();
        let curve = |name: &str, colour, stroke, losses: Vec<&Vec<f32>>| {
            let epochs = losses.iter().map(|losses| losses.len()).min().unwrap_or(0);
            let mean = |epoch: usize| Statistic::Mean.of(losses.iter().map(|losses| f64::from(losses[epoch])));
            Series {
                name: name.to_owned(),
                colour,
                stroke,
                points: (0..epochs).map(|epoch| ((epoch + 1) as f64, mean(epoch))).collect(),
            }
        };
        let series = [
            curve("training", 0, Stroke::Line, histories.iter().map(|history| &history.train_loss).collect()),
            curve("validation", 1, Stroke::Dashed, histories.iter().map(|history| &history.validation_loss).collect()),
        ];
        let kept = Statistic::Mean.of(histories.iter().map(|history| history.best_epoch as f64));
        let title = format!("{}: mean loss; epoch {kept:.0} kept on average", levels.join(" "));
        (!series[0].points.is_empty()).then(|| Chart::plot(title, Across::Numbers("epoch"), &series))
    };
    Layout::pooled(results).arms().into_iter().take(2 * MAX_ARMS).filter_map(chart).collect()
}

/// A stage's figures over time: every column of shares, if the first column holds dates.
pub(super) fn shares_over_time(title: &str, grid: &Grid) -> Option<Chart> {
    let dates = grid
        .rows
        .iter()
        .map(|row| Some(f64::from(Day::parse(&row.first()?.to_string()).ok()?.0)))
        .collect::<Option<Vec<_>>>()?;
    let is_share = |cell: &Value| matches!(cell, Value::Missing | Value::Number(0.0..=1.0));
    let columns = (1..grid.header.len()).filter(|&at| grid.rows.iter().all(|row| is_share(&row[at])));
    let series = columns.enumerate().map(|(colour, at)| {
        let points = dates.iter().zip(&grid.rows).filter_map(|(&date, row)| Some((date, row[at].number()?))).collect();
        Series { name: grid.header[at].clone(), colour, stroke: Stroke::Line, points }
    });
    let series: Vec<Series> = series.filter(|series| series.points.len() > 1).collect();
    (!series.is_empty()).then(|| Chart::plot(title.to_owned(), Across::Dates, &series))
}
