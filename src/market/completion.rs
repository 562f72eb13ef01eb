//! When all rows of a date are known to have arrived.
//!
//! That a row is absent is information too. If some rows of a table arrive after the close, then a date without such a
//! row is not complete at the close either, or its being complete would tell what does not happen later.

use arrow::array::Date32Array;
use arrow::datatypes::Schema;
use foldhash::HashMap;

use super::{Market, market_of, next_weekday};
use crate::table::column::ALWAYS;

/// The times at which a table's dates are complete.
pub(crate) struct Completion {
    /// The latest row of each date that has one.
    latest: HashMap<i32, i64>,
    rule: Option<(Market, Deadline)>,
}

/// By when, relative to its date, a row of a table may arrive.
enum Deadline {
    /// This one of [`compute_milestones`].
    Milestone(usize),
    /// After all of those, and no sooner than this long after the close.
    Delay(i64),
    /// All rows arrive together at this time, as after `head`.
    Snapshot(i64),
}

/// The end of the day before, then just before the open, the open, the close, the end of the day, and just before the
/// next weekday's open.
fn compute_milestones(market: &Market, date: i32) -> [i64; 6] {
    let (open, end) = (market.open(date), market.end_of_day(date));
    [market.end_of_day(date - 1), open - 1, open, market.close(date), end, end.max(market.open(next_weekday(date)) - 1)]
}

impl Completion {
    /// For rows with these `dates` and `known_at`, in the market of the first of `schemas` that has one.
    pub fn new(dates: &Date32Array, known_at: &[i64], schemas: &[&Schema]) -> Self {
        let mut latest: HashMap<i32, i64> = HashMap::default();
        for (date, &known) in dates.iter().zip(known_at).filter_map(|(date, known)| Some((date?, known))) {
            latest.entry(date).and_modify(|latest| *latest = known.max(*latest)).or_insert(known);
        }
        let rule = schemas.iter().find_map(|schema| market_of(schema).ok()).map(|market| {
            let (mut milestone, mut is_delayed, mut least_delay) = (0, false, i64::MAX);
            for (&date, &known) in latest.iter().filter(|(_, known)| **known != ALWAYS) {
                let milestones = compute_milestones(&market, date);
                least_delay = least_delay.min(known - market.close(date));
                match milestones.iter().position(|&time| known <= time) {
                    Some(index) => milestone = milestone.max(index),
                    // The next open, after a holiday.
                    None if known + 1 == market.open(market.local_date(known)) => milestone = milestones.len() - 1,
                    None => is_delayed = true,
                }
            }
            let deadline = match latest.values().next() {
                Some(&time) if is_delayed && latest.values().all(|&known| known == time) => Deadline::Snapshot(time),
                _ if is_delayed => Deadline::Delay(least_delay),
                _ => Deadline::Milestone(milestone),
            };
            (market, deadline)
        });
        Self { latest, rule }
    }

    /// When no further row of `date` can arrive.
    pub fn get_time(&self, date: i32) -> i64 {
        let deadline = match &self.rule {
            None | Some((_, Deadline::Milestone(0))) => ALWAYS,
            Some((market, Deadline::Milestone(index))) => compute_milestones(market, date)[*index],
            Some((_, Deadline::Snapshot(time))) => *time,
            Some((market, Deadline::Delay(delay))) => {
                let [.., next_open] = compute_milestones(market, date);
                next_open.max(market.close(date) + delay)
            }
        };
        self.latest.get(&date).map_or(deadline, |&latest| latest.max(deadline))
    }
}
