//! Whether a day's forecast needs only recent headlines, and whether those have stopped coming.

use std::collections::BTreeMap;

use super::recipe::{Recipe, Role, Step};
use crate::market::{Calendar, Cutoff};
use crate::table::column::{Day, show_instant};

/// Operations whose rows depend on headlines of their own local day at most. Any other is given all of the news.
const BY_HEADLINE: [&str; 16] = [
    "between",
    "by_trading_day",
    "classify",
    "classify_like",
    "clean_text",
    "deduplicate",
    "embed",
    "learn",
    "only",
    "phrases",
    "relevant",
    "rename",
    "segment",
    "select",
    "translate",
    "without",
];
/// Those of them that treat any table row by row.
const BY_ROW: [&str; 5] = ["between", "only", "rename", "select", "without"];
/// The functions of expressions that read other rows.
const ACROSS_ROWS: [&str; 6] = ["lag", "rolling", "ema", "fill_forward", "rank", "daily"];

/// Over how many trading days the usual pause in the news is judged.
pub(super) const RECENT_DAYS: usize = 30;

/// How a table depends on the news.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dependence {
    /// Not at all.
    None,
    /// It has a row for a headline.
    Headlines,
    /// It has a row for a day with headlines.
    NewsDays,
    /// Its rows do not depend on the news, and their values only on that of their own day.
    OwnDay,
    /// It may reach back any distance.
    Far,
}

impl Recipe {
    /// The dependence of each needed step, by its place. With `carries`, a missing value is filled from earlier days.
    pub(super) fn dependence(&self, carries: bool) -> BTreeMap<usize, Dependence> {
        let mut found = BTreeMap::new();
        for (at, step) in self.steps() {
            let inputs: Vec<Dependence> = step.inputs.iter().map(|input| found[input]).collect();
            found.insert(at, dependence(step, &inputs, carries));
        }
        found
    }
}

fn dependence(step: &Step, inputs: &[Dependence], carries: bool) -> Dependence {
    use Dependence::{Far, Headlines, NewsDays, None, OwnDay};
    let within_row = || !ACROSS_ROWS.iter().any(|function| step.mentions(function));
    let joins_days = step.options["keep"] == "all" && step.options["on"].as_array().is_some_and(Vec::is_empty);
    match (step.name.as_str(), inputs) {
        _ if step.role == Role::Table("news") => Headlines,
        _ if inputs.iter().all(|&input| input == None) => None,
        (name, [Headlines] | [Headlines, None]) if BY_HEADLINE.contains(&name) => Headlines,
        (name, &[input]) if BY_ROW.contains(&name) => input,
        // It may make missing values, which are then filled from any day before.
        ("add", [OwnDay]) if carries => Far,
        ("add", &[input]) | ("filter", &[input @ Headlines]) if within_row() => input,
        ("daily_sentiment", [Headlines, None]) => OwnDay,
        ("group", [Headlines]) if step.groups_by_date() && within_row() && !carries => NewsDays,
        ("join", [None | OwnDay, None | OwnDay | NewsDays]) if joins_days => OwnDay,
        _ => Far,
    }
}

/// A warning if the headlines `known_at` these times pause before the close of `date` for longer than they lately have.
pub(super) fn silence(known_at: &[i64], calendar: &Calendar, date: Day, decided_at: i64) -> Option<String> {
    let days = &calendar.days[..calendar.days.partition_point(|&day| day <= date.0)];
    let days = &days[days.len().saturating_sub(RECENT_DAYS)..];
    let (start, closes) =
        (calendar.market.close(days.first()? - 1), days.iter().map(|&day| calendar.market.close(day)));
    let closes: Vec<i64> = closes.collect();
    let recent = || known_at.iter().copied().filter(|time| (start + 1..=decided_at).contains(time));
    let Some(last) = recent().max() else {
        return Some(format!("the news is stale: the model sees no headline from {} to {date}", Day(days[0])));
    };
    let mut has_news = vec![false; days.len()];
    recent().for_each(|time| has_news[closes.partition_point(|&close| close < time).min(days.len() - 1)] = true);
    let mut pauses = has_news.rsplit(|&news| news).map(<[bool]>::len);
    let (now, usual) = (pauses.next()?, pauses.max()?);
    // A model that decides before the open reads the night's news, which an evening's data lacks.
    let cutoff = if decided_at > calendar.market.close(date.0) { Cutoff::NextOpen } else { Cutoff::Close };
    let mut times: Vec<i64> = recent().collect();
    times.sort_unstable();
    let lag = |&day: &i32| {
        let decision = calendar.instant(day, cutoff);
        times[..times.partition_point(|&time| time <= decision)].last().map(|last| decision - last)
    };
    if now <= usual
        && days[..days.len() - 1]
            .iter()
            .filter_map(lag)
            .max()
            .is_some_and(|usual| decided_at - last > usual + usual / 2)
    {
        let (last, decided_at) = (show_instant(last), show_instant(decided_at));
        return Some(format!(
            "the news is stale: the model reads it up to {decided_at}, and its last headline is of {last}"
        ));
    }
    (now > usual).then(|| {
        format!(
            "the news is stale: the last headline that the model sees is of {}, and {now} trading day(s) up to {date} \
             have none",
            show_instant(last)
        )
    })
}
