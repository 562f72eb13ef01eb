//! A few tables with their explanations, such as a day's picks, for a terminal or as a page.

use serde_json::json;

use super::page::{self, Section};
use super::table_text;
use crate::error::Result;
use crate::table::Grid;

/// What to show. All of it is text, whatever it holds.
pub(crate) struct Notice<'a> {
    pub title: String,
    pub subtitle: &'a str,
    pub simulated: bool,
    /// For the page; a terminal gets them on standard error.
    pub warnings: &'a [String],
    /// Each a heading, paragraphs and a table.
    pub sections: Vec<(&'a str, &'a [String], Grid)>,
}

impl Notice<'_> {
    pub fn text(&self) -> String {
        let lines =
            |lines: &[String]| Vec::from_iter(lines.iter().map(|line| line.replace(char::is_control, " "))).join("\n");
        let simulated = if self.simulated { " (simulated data)" } else { "" };
        let mut parts =
            vec![lines(&[format!("{}{simulated}", self.title), self.subtitle.to_owned()]).trim().to_owned()];
        for (_, paragraphs, grid) in &self.sections {
            parts.push(lines(paragraphs));
            parts.extend((!grid.rows.is_empty()).then(|| table_text(grid)));
        }
        parts.join("\n\n") + "\n"
    }

    pub fn page(&self) -> Result<String> {
        let section = |(heading, paragraphs, grid): &(&str, &[String], Grid)| {
            Section::new(heading, paragraphs.to_vec(), Vec::new(), std::slice::from_ref(grid))
        };
        let (Self { title, subtitle, simulated, warnings, .. }, sections) = (self, self.sections.iter().map(section));
        let sections: Vec<Section> = sections.collect();
        let part = json!({ "title": title, "subtitle": subtitle, "simulated": simulated, "warnings": warnings, "sections": sections });
        page::fill(vec![part], None)
    }
}
