//! Power curves as text, as a CSV file and as a page.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::chart::{Across, Chart, Series, Stroke};
use super::page::{self, Section};
use super::summary::rounded;
use super::table_text;
use crate::error::Result;
use crate::store::write_atomically;
use crate::study::{PowerCurve, PowerPoint};
use crate::table::{Grid, Value, files};

const BAR_WIDTH: f64 = 20.0;
const LEGEND: &str = "The strength is the planted signal's rank correlation with the outcome. At strength 0 there is \
    no signal to find.";

fn build_answer(curve: &PowerCurve) -> String {
    let describe = |get_share: fn(&PowerPoint) -> f64| match curve.find_weakest_detected(get_share) {
        _ if curve.is_found_without_signal(get_share) => {
            "at no measurable strength (it wins without a signal)".to_owned()
        }
        Some(point) => format!("from a strength of {}", point.strength),
        None => "at none of these strengths".to_owned(),
    };
    format!(
        "With a signal planted in {}, {} has 80% power {} by {}, and {} by information.",
        curve.location,
        curve.comparison,
        describe(|point| point.share_better),
        curve.metric,
        describe(|point| point.share_more)
    )
}

fn build_table(curve: &PowerCurve) -> Grid {
    let mut grid = Grid::new(["strength", "studies", "mean difference", "verdict: better", "information: more"]);
    let draw_bar = |share: f64| {
        let filled = (BAR_WIDTH * share).round() as usize;
        Value::from(format!("{}{} {:.0}%", "█".repeat(filled), "·".repeat(BAR_WIDTH as usize - filled), 100.0 * share))
    };
    for point in &curve.points {
        let cells =
            [point.strength.to_string().into(), point.study_count.into(), rounded(point.mean_difference).into()];
        grid.rows.push(cells.into_iter().chain([point.share_better, point.share_more].map(draw_bar)).collect());
    }
    grid
}

/// Each curve's answer and its table of bars.
pub fn power_text(curves: &[PowerCurve]) -> String {
    let describe = |curve: &PowerCurve| {
        let heading = format!("{}: {}", curve.title, build_answer(curve)).replace(char::is_control, " ");
        format!("{heading}\n\n{}\n\n", table_text(&build_table(curve)))
    };
    curves.iter().map(describe).chain([LEGEND.to_owned()]).collect()
}

/// Writes `power.csv` and `power.html` into `directory`, and gives the page's path. Fails if the disk refuses.
pub fn write_power(curves: &[PowerCurve], directory: &Path) -> Result<PathBuf> {
    let mut grid =
        Grid::new(["study", "comparison", "metric", "strength", "studies", "difference", "share_better", "share_more"]);
    for curve in curves {
        for &PowerPoint { strength, study_count, mean_difference, share_better, share_more } in &curve.points {
            let mut row = Vec::from([curve.title.as_str(), &curve.comparison, curve.metric].map(Value::from));
            row.extend([
                strength.into(),
                study_count.into(),
                mean_difference.into(),
                share_better.into(),
                share_more.into(),
            ]);
            grid.rows.push(row);
        }
    }
    write_atomically(&directory.join("power.csv"), &[&files::to_csv(&grid)?])?;

    let build_section = |curve: &PowerCurve| {
        let build_series = |name: &str, colour, stroke, get_share: fn(&PowerPoint) -> f64| {
            let points = curve.points.iter().map(|point| (point.strength, 100.0 * get_share(point))).collect();
            Series { name: name.to_owned(), colour, stroke, points }
        };
        let series = [
            build_series("verdict: better", 0, Stroke::Line, |point| point.share_better),
            build_series("information: more", 1, Stroke::Line, |point| point.share_more),
            build_series("80% power", 7, Stroke::Dashed, |_| 0.8),
        ];
        let chart = Chart::plot("Studies that find the signal, %".to_owned(), Across::Numbers("strength"), &series);
        let heading = format!("{}: {}", curve.title, curve.comparison);
        Section::new(&heading, vec![build_answer(curve)], vec![chart], &[build_table(curve)])
    };
    let sections: Vec<Section> = curves.iter().map(build_section).collect();
    let page = page::fill(vec![json!({ "title": "Power", "subtitle": LEGEND, "sections": sections })], None)?;
    let path = directory.join("power.html");
    write_atomically(&path, &[page.as_bytes()]).map(|()| path)
}
