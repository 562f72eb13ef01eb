//! Tables as Markdown and LaTeX, in which text stays text.

use super::summary::{self, Layout, is_numeric, shown};
use super::{portfolios, verdicts};
use crate::eval::Review;
use crate::study::Results;
use crate::table::Grid;

/// A language for tables in papers and notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    /// GitHub's tables.
    Markdown,
    /// A `tabular` that needs no package.
    Latex,
}

impl Markup {
    /// A grid with its figures rounded as in the report.
    pub fn table(self, grid: &Grid) -> String {
        let numeric = (0..grid.header.len()).map(|at| is_numeric(grid, at));
        let line = |cells: Vec<String>| match self {
            Self::Markdown => format!("| {} |\n", cells.join(" | ")),
            Self::Latex => format!("{} \\\\\n", cells.join(" & ")),
        };
        let header = line(grid.header.iter().map(|name| self.escape(name)).collect());
        let cell = |cell: &crate::table::Value| match (self, cell.number()) {
            (Self::Markdown, Some(_)) => shown(cell),
            (Self::Latex, Some(_)) => shown(cell).replace('-', "$-$"),
            (_, None) => self.escape(&shown(cell)),
        };
        let rows: String = grid.rows.iter().map(|row| line(row.iter().map(cell).collect())).collect();
        match self {
            Self::Markdown => {
                let rule = line(numeric.map(|numeric| if numeric { "---:" } else { "---" }.to_owned()).collect());
                format!("{header}{rule}{rows}")
            }
            Self::Latex => {
                let columns: String = numeric.map(|numeric| if numeric { 'r' } else { 'l' }).collect();
                format!("\\begin{{tabular}}{{{columns}}}\n\\hline\n{header}\\hline\n{rows}\\hline\n\\end{{tabular}}\n")
            }
        }
    }

    /// A study's arms, portfolios and verdicts.
    pub(super) fn study(self, results: &Results) -> String {
        let simulated = if results.is_simulated() { " (simulated data)" } else { "" };
        let mut tables = vec![("Arms", Layout::pooled(results).table())];
        for review in results.reviews.iter().filter(|review| !review.entries.is_empty()) {
            let [main, _] = portfolios::tables(review);
            tables.extend(main.into_iter().map(|grid| (portfolios::heading(review), grid)));
        }
        tables.extend([("Verdicts", verdicts::build_table(results)), ("Failed trials", summary::failures(results))]);
        let caveats = verdicts::build_notes(results).into_iter().map(|caveat| format!("{}\n", self.escape(&caveat)));
        let tables =
            tables.iter().map(|(heading, grid)| (format!("{}: {heading}{simulated}", results.study.title), grid));
        self.captioned(tables).chain(caveats).collect::<Vec<_>>().join("\n")
    }

    /// The figures of a backtest or a factor test of a table.
    pub(super) fn review(self, review: &Review) -> String {
        let ([main, _], simulated) =
            (portfolios::tables(review), if review.is_simulated() { " (simulated data)" } else { "" });
        let tables = main.iter().map(|grid| (format!("{}{simulated}", portfolios::title(review)), grid));
        self.captioned(tables).collect::<Vec<_>>().join("\n")
    }

    fn captioned<'a>(self, tables: impl Iterator<Item = (String, &'a Grid)>) -> impl Iterator<Item = String> {
        tables.filter(|(_, grid)| !grid.rows.is_empty()).map(move |(caption, grid)| {
            let (caption, table) = (self.escape(&caption), self.table(grid));
            match self {
                Self::Markdown => format!("## {caption}\n\n{table}"),
                Self::Latex => {
                    format!("\\begin{{table}}[htbp]\n\\centering\n\\caption{{{caption}}}\n{table}\\end{{table}}\n")
                }
            }
        })
    }

    fn escape(self, text: &str) -> String {
        let escaped = text.chars().map(|letter| match (self, letter) {
            (_, letter) if letter.is_control() => " ".to_owned(),
            // As entities these are inert even where a backslash does not escape them.
            (Self::Markdown, '<') => "&lt;".to_owned(),
            (Self::Markdown, '>') => "&gt;".to_owned(),
            (Self::Markdown, '&') => "&amp;".to_owned(),
            (Self::Markdown, '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '^' | '@' | '{' | '}')
            | (Self::Latex, '&' | '%' | '$' | '#' | '_' | '{' | '}') => format!("\\{letter}"),
            (Self::Latex, '\\') => "\\textbackslash{}".to_owned(),
            (Self::Latex, '^') => "\\textasciicircum{}".to_owned(),
            (Self::Latex, '~') => "\\textasciitilde{}".to_owned(),
            (Self::Latex, '<') => "\\textless{}".to_owned(),
            (Self::Latex, '>') => "\\textgreater{}".to_owned(),
            (Self::Latex, '|') => "\\textbar{}".to_owned(),
            // At the start of a row these would be read as arguments of the line break before it.
            (Self::Latex, '[' | ']' | '*') => format!("{{{letter}}}"),
            (_, letter) => letter.to_string(),
        });
        let escaped: String = escaped.collect();
        // GitHub makes links of bare addresses.
        if self == Self::Markdown { escaped.replace("://", "\\://").replace("www.", "www\\.") } else { escaped }
    }
}
