//! A table's texts by the period in which they became known.

use arrow::array::RecordBatch;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::market::Market;
use crate::table::column::{self, ALWAYS, Day};

/// How often a model is retrained, in the market's own time zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Every {
    /// On the first of each month.
    #[default]
    Month,
    /// Each Monday.
    Week,
    /// Each midnight.
    Day,
}

/// The rows that became known in one period.
pub(super) struct Period<'a> {
    /// Its first day; `None` for rows that were always known.
    pub start: Option<Day>,
    /// Its distinct texts, in the order in which they became known.
    pub texts: Vec<&'a str>,
    /// The rows that hold each of them.
    pub rows: Vec<Vec<u32>>,
}

impl Every {
    pub(super) fn name(self) -> &'static str {
        ["month", "week", "day"][self as usize]
    }

    fn start(self, day: Day) -> Day {
        match self {
            Self::Month => day.civil().first_of_month().into(),
            Self::Week => Day(day.0 - i32::from(day.civil().weekday().to_monday_zero_offset())),
            Self::Day => day,
        }
    }

    /// The periods that have a row with text in the column `name`, oldest first.
    pub(super) fn split<'a>(self, table: &'a RecordBatch, name: &str, market: &Market) -> Result<Vec<Period<'a>>> {
        let known_at = column::known_at(table)?;
        let mut rows: Vec<(u32, &str)> =
            (0..).zip(column::texts(table, name)?).filter_map(|(row, text)| Some((row, text?))).collect();
        rows.sort_by_key(|&(row, _)| known_at[row as usize]);
        let (mut periods, mut positions) = (Vec::<Period<'a>>::new(), HashMap::default());
        for (row, text) in rows {
            let time = known_at[row as usize];
            let start = (time != ALWAYS).then(|| self.start(Day(market.local_date(time))));
            if periods.last().is_none_or(|period| period.start != start) {
                periods.push(Period { start, texts: Vec::new(), rows: Vec::new() });
                positions.clear();
            }
            let period = periods.last_mut().expect("one was just pushed");
            let position = *positions.entry(text).or_insert(period.texts.len());
            if position == period.texts.len() {
                period.texts.push(text);
                period.rows.push(Vec::new());
            }
            period.rows[position].push(row);
        }
        Ok(periods)
    }
}
