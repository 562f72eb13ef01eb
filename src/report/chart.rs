//! The geometry of charts. The page's template draws it as SVG, so that all text is escaped in one place.

use serde::Serialize;

use super::summary::rounded;
use crate::table::column::Day;

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 250.0;
const ROW_HEIGHT: f64 = 22.0;
/// Longer series are thinned, to keep the page small.
const MAX_POINTS: usize = 500;

/// How a series is drawn; the name of a CSS class.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stroke {
    Line,
    Dashed,
    Dots,
    /// A grey line for what really happened.
    Reference,
    /// A grey area: its points go out along one edge and back along the other.
    Band,
}

pub(super) struct Series {
    /// Its name in the legend; none if empty.
    pub name: String,
    pub colour: usize,
    pub stroke: Stroke,
    pub points: Vec<(f64, f64)>,
}

/// What the horizontal axis shows.
#[derive(Clone, Copy)]
pub(super) enum Across {
    Dates,
    Numbers(&'static str),
}

/// A row of an interval plot.
pub(super) struct Interval {
    pub label: String,
    pub low: f64,
    pub middle: f64,
    pub high: f64,
    /// The name of a CSS class.
    pub tone: &'static str,
}

#[derive(Default, Serialize)]
pub(super) struct Chart {
    title: String,
    width: f64,
    height: f64,
    paths: Vec<Mark>,
    labels: Vec<Label>,
    legend: Vec<Mark>,
}

#[derive(Serialize)]
struct Mark {
    class: String,
    /// Path data, or a legend's name.
    data: String,
}

#[derive(Serialize)]
struct Label {
    x: f64,
    y: f64,
    anchor: &'static str,
    text: String,
}

/// Maps values to pixels.
struct Axis {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (low, high) =
            values.filter(|v| v.is_finite()).fold((f64::MAX, f64::MIN), |(low, high), v| (low.min(v), high.max(v)));
        let (low, high) = if low > high { (0.0, 0.0) } else { (low, high) };
        let margin = if high - low > 1e-12 * high.abs() { 0.04 * (high - low) } else { high.abs().max(1.0) / 2.0 };
        Self { low: low - margin, high: high + margin, from, to }
    }

    fn place(&self, value: f64) -> f64 {
        (10.0 * (self.from + (value - self.low) / (self.high - self.low) * (self.to - self.from))).round() / 10.0
    }

    /// Round values, at most six.
    fn ticks(&self) -> Vec<(f64, String)> {
        let rough = (self.high - self.low) / 5.5;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= rough).unwrap_or(10.0) * power;
        let values = (0..7)
            .map(|at| ((self.low / step).ceil() + f64::from(at)) * step + 0.0)
            .filter(|&value| value <= self.high);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        values
            .map(|value| {
                (
                    self.place(value),
                    if decimals > 6 || step > 1e6 { rounded(value) } else { format!("{value:.decimals$}") },
                )
            })
            .collect()
    }

    fn date_ticks(&self) -> Vec<(f64, String)> {
        let days = [0.1, 0.37, 0.63, 0.9].map(|share| (self.low + share * (self.high - self.low)).round());
        days.into_iter().map(|day| (self.place(day), Day(day as i32).to_string())).collect()
    }
}

impl Chart {
    /// Lines or dots over two axes.
    pub fn plot(title: String, across: Across, series: &[Series]) -> Self {
        let points = || series.iter().flat_map(|series| &series.points);
        let x = Axis::covering(points().map(|point| point.0), 52.0, WIDTH - 10.0);
        let y = Axis::covering(points().map(|point| point.1), HEIGHT - 36.0, 8.0);
        let mut chart = Self { title, width: WIDTH, height: HEIGHT, ..Self::default() };
        for (at, text) in y.ticks() {
            chart.draw("grid", format!("M{} {at}H{}", x.from, x.to));
            chart.write(x.from - 6.0, at + 4.0, "end", text);
        }
        chart.label_below(&x, y.from, across);
        for series in series {
            let class =
                format!("{} c{}", serde_json::json!(series.stroke).as_str().unwrap_or_default(), series.colour % 8);
            let drawn = series
                .points
                .iter()
                .filter(|(x, y)| (x + y).is_finite())
                .step_by(series.points.len().div_ceil(MAX_POINTS).max(1));
            let dots = series.stroke == Stroke::Dots || series.points.len() == 1;
            let step = |(at, point): (usize, &(f64, f64))| {
                format!(
                    "{}{} {}{}",
                    if dots || at == 0 { "M" } else { "L" },
                    x.place(point.0),
                    y.place(point.1),
                    if dots { "h0" } else { "" }
                )
            };
            chart.draw(&class, drawn.enumerate().map(step).collect());
            chart.legend.extend((!series.name.is_empty()).then(|| Mark { class, data: series.name.clone() }));
        }
        chart
    }

    /// Labelled intervals, one under another, around a line at zero.
    pub fn intervals(title: String, rows: &[Interval]) -> Self {
        let bottom = 8.0 + ROW_HEIGHT * rows.len() as f64;
        let longest = rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0).min(60);
        let (left, width) = (16.0 + 6.6 * longest as f64, 2.0 * WIDTH);
        let x = Axis::covering(rows.iter().flat_map(|row| [row.low, row.middle, row.high, 0.0]), left, width - 10.0);
        let mut chart = Self { title, width, height: bottom + 22.0, ..Self::default() };
        x.ticks().into_iter().for_each(|(at, _)| chart.draw("grid", format!("M{at} 4V{bottom}")));
        chart.draw("reference", format!("M{} 4V{bottom}", x.place(0.0)));
        chart.label_below(&x, bottom, Across::Numbers(""));
        for (at, row) in rows.iter().enumerate() {
            let y = 8.0 + ROW_HEIGHT * (at as f64 + 0.5);
            chart.write(left - 8.0, y + 4.0, "end", row.label.clone());
            if row.low.is_finite() {
                chart
                    .draw(&format!("whisker {}", row.tone), format!("M{} {y}H{}", x.place(row.low), x.place(row.high)));
            }
            if row.middle.is_finite() {
                chart.draw(&format!("estimate {}", row.tone), format!("M{} {y}h0", x.place(row.middle)));
            }
        }
        chart
    }

    fn label_below(&mut self, x: &Axis, bottom: f64, across: Across) {
        let ticks = if let Across::Numbers(name) = across {
            self.write(x.from.midpoint(x.to), bottom + 31.0, "middle", name.to_owned());
            x.ticks()
        } else {
            x.date_ticks()
        };
        ticks.into_iter().for_each(|(at, text)| self.write(at, bottom + 16.0, "middle", text));
    }

    fn draw(&mut self, class: &str, data: String) {
        self.paths.push(Mark { class: class.to_owned(), data });
    }

    fn write(&mut self, x: f64, y: f64, anchor: &'static str, text: String) {
        self.labels.push(Label { x, y, anchor, text });
    }
}
