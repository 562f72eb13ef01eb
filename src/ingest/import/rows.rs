//! Tells a sheet's data from its titles, totals and footers, and daily bars from others.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::dates::DateColumn;
use super::header::squeezed;
use super::sheet::{Cells, Column, Sheet, is_missing};
use crate::error::{Error, Result};
use crate::ingest::kind::Holds;

/// The rows of a sheet that are still taken as data.
pub(super) struct Rows {
    pub kept: Vec<u32>,
    /// For each reason, how many rows were left out, and the first.
    pub skipped: BTreeMap<String, (usize, usize)>,
}

impl Rows {
    /// Those below the header that have any cell.
    pub fn of(sheet: &Sheet) -> Result<Self> {
        let columns =
            sheet.columns.iter().filter(|column| column.is_text()).map(Column::cells).collect::<Result<Vec<_>>>()?;
        let is_typed = columns.len() < sheet.columns.len();
        let is_filled = |&row: &u32| is_typed || columns.iter().any(|cells| !cells.get(row as usize).is_empty());
        Ok(Self {
            kept: (sheet.start as u32..sheet.lines.len() as u32).filter(is_filled).collect(),
            skipped: BTreeMap::new(),
        })
    }

    pub fn skip(&mut self, reason: &str, mut test: impl FnMut(usize) -> bool) {
        let (before, mut first) = (self.kept.len(), None);
        self.kept.retain(|&row| {
            let is_skipped = test(row as usize);
            first = first.or(is_skipped.then_some(row as usize));
            !is_skipped
        });
        if let Some(first) = first {
            self.skipped.entry(reason.to_owned()).or_insert((0, first)).0 += before - self.kept.len();
        }
    }

    /// Leaves out the rows that have no value in a required column.
    pub fn skip_missing(&mut self, name: &str, holds: Holds, column: &Column) -> Result<()> {
        let reason = format!("no {name}");
        if column.values.data_type().is_numeric() {
            let values = crate::table::column::to_numbers(&column.values)?;
            self.skip(&reason, |row| values[row].is_nan());
        } else {
            // NA and NAN are tickers, and a headline may say anything.
            let (cells, is_word) = (column.cells()?, matches!(holds, Holds::Symbol | Holds::Text));
            self.skip(&reason, |row| if is_word { cells.get(row).is_empty() } else { is_missing(cells.get(row)) });
        }
        Ok(())
    }

    /// Leaves out the rows whose date cell holds a remark. Fails on one that should have held a date.
    pub fn skip_remarks(&mut self, sheet: &Sheet, column: usize, dates: &DateColumn<'_>) -> Result<()> {
        let is_dated = |row: &&u32| dates.spelled[**row as usize].is_some();
        let span = self.kept.iter().find(is_dated).zip(self.kept.iter().rfind(is_dated));
        let span = span.map(|(&first, &last)| first as usize..last as usize);
        let others = sheet.columns.iter().enumerate().filter(|(at, other)| *at != column && other.is_text());
        let others = others.map(|(_, other)| other.cells()).collect::<Result<Vec<Cells>>>()?;
        let is_remark = |row: usize| {
            let text = dates.cells.get(row);
            let is_outside = span.as_ref().is_some_and(|span| !span.contains(&row));
            let is_alone = !sheet.is_named && others.iter().all(|cells| cells.get(row).is_empty());
            let is_header = !squeezed(text).is_empty() && squeezed(text) == squeezed(&sheet.columns[column].name);
            let starts_a_date = text.starts_with(char::is_numeric)
                || text.get(3..6).is_some_and(|part| part.contains(char::is_numeric));
            // As in "250 rows exported".
            let numbers = text.split(|c: char| !c.is_numeric()).filter(|digits| !digits.is_empty()).count();
            let is_count = numbers == 1
                && text.split_once(' ').is_some_and(|(count, rest)| count.parse::<u32>().is_ok() && rest.len() > 3);
            is_header || (is_alone || is_outside && !sheet.is_named) && (is_count || !starts_a_date)
        };
        let is_other = |row: usize| dates.spelled[row].is_none() && !is_missing(dates.cells.get(row));
        if let Some(row) = self.kept.iter().map(|&row| row as usize).find(|&row| is_other(row) && !is_remark(row)) {
            return Err(dates.unreadable(row));
        }
        self.skip("a title, total or footer", is_other);
        Ok(())
    }

    /// Fails if a row of a text file ends before `column`. A cell lost on the way would have moved the others.
    pub fn require_cells(&self, sheet: &Sheet, column: &Column) -> Result<()> {
        let is_short = |&&row: &&u32| column.values.is_null(row as usize);
        let can_be_short = sheet.separator.is_some() && column.values.null_count() > 0;
        can_be_short.then(|| self.kept.iter().find(is_short)).flatten().map_or(Ok(()), |&row| {
            Err(Error::input(format!("{} ends before column `{}`", sheet.place(row as usize), column.name))
                .hint("give each row a cell for each column, even an empty one"))
        })
    }

    /// Fails if a row of a text file has more cells than the header, or the file ends within one.
    pub fn check_shape(&self, sheet: &Sheet) -> Result<()> {
        let Some(separator) = sheet.separator.map(char::from) else { return Ok(()) };
        for column in sheet.columns.iter().rev().take_while(|column| column.name.is_empty()) {
            let cells = column.cells()?;
            if let Some(&row) = self.kept.iter().find(|&&row| !cells.get(row as usize).is_empty()) {
                return Err(Error::input(format!(
                    "{} has more cells than the header has names",
                    sheet.place(row as usize)
                ))
                .hint(format!("a cell that holds {separator:?} must be in quotes, and each column needs a name")));
            }
        }
        match self.kept.last().map(|&row| row as usize) {
            Some(row) if sheet.is_cut_short && row + 1 == sheet.lines.len() => {
                Err(Error::input(format!("the file ends in the middle of {}", sheet.place(row)))
                    .hint("download it again"))
            }
            _ => Ok(()),
        }
    }
}

/// Fails unless the bars of `rows`, with these symbols and days, are daily. Read as daily, the close of a longer bar
/// would be known on its first day, and that of a shorter one is not the day's.
pub(super) fn require_daily<'a>(
    dates: &DateColumn<'_>,
    rows: &[u32],
    symbol: impl Fn(usize) -> &'a str,
    days: &[Option<i32>],
) -> Result<()> {
    let time = |at: usize| dates.spelled[rows[at] as usize].map_or(0, |spelled| spelled.time.micros);
    if (0..rows.len()).any(|at| time(at) != time(0)) {
        let mut seen: HashMap<_, usize> = HashMap::default();
        let mut repeats =
            (0..rows.len()).filter(|&at| time(*seen.entry((symbol(at), days[at])).or_insert(at)) != time(at));
        if let Some(at) = repeats.next() {
            return Err(dates
                .fault(rows[at] as usize, "is a second time on that day, so these are intraday bars")
                .hint("a dataset holds daily bars: export those"));
        }
    }
    // The first rows show most files to be daily. Shuffled ones look sparse until all are seen.
    let mut gap = None;
    for sample in [256, 1 << 16, rows.len()] {
        gap = usual_gap((0..sample.min(rows.len())).filter_map(|at| Some((symbol(at), days[at]?))));
        if sample >= rows.len() || gap.is_some_and(|gap| gap < 6) {
            break;
        }
    }
    let what = match gap {
        None | Some(..6) => return Ok(()),
        Some(6..=8) => "a week apart, so these are weekly bars".to_owned(),
        Some(27..=34) => "a month apart, so these are monthly bars".to_owned(),
        Some(gap) => format!("about {gap} days apart, so these are not daily bars"),
    };
    Err(dates
        .fault(rows[0] as usize, &format!("starts dates {what}"))
        .hint("a dataset holds daily bars: export those, or check --date-order"))
}

/// The median of the days from one bar of a symbol to its next, if there are enough to tell.
fn usual_gap<'a>(bars: impl Iterator<Item = (&'a str, i32)>) -> Option<u32> {
    let mut bars: Vec<_> = bars.collect();
    bars.sort_unstable();
    bars.dedup();
    let steps = bars.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    let mut gaps: Vec<u32> = steps.map(|pair| pair[1].1.abs_diff(pair[0].1)).collect();
    gaps.sort_unstable();
    (gaps.len() >= 5).then(|| gaps[(gaps.len() - 1) / 2])
}
