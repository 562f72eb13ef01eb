//! Builds one fold: which rows are samples, in which part, and everything fitted to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use serde::{Deserialize, Serialize};

use super::split::{PART_NAMES, Parts};
use super::target::StockBars;
use super::{
    Examples, FittedTarget, FittedWindow, HeadlineInput, Input, Inputs, Lesson, Outcome, Samples, Scene, Target,
};
use crate::error::{Error, Result};
use crate::market::{Calendar, REACTION_DAYS, TradingDays, distinct_days, market_of};
use crate::table::column::{self, Day, FROM_NEWS, show_instant};
use crate::table::{DATE, Evaluator, Note, Plan, SYMBOL, series};
use crate::text::{Corpus, Vocabulary};

/// The fewest samples that each part needs.
const MINIMUM: [usize; 3] = [20, 5, 1];

/// One fold's samples, ready to train on. A sample's number indexes each of the vectors.
pub struct Fold {
    /// What the model may see.
    pub examples: Examples,
    /// The test samples, by date and then symbol, as the other parts are.
    pub test: Vec<u32>,
    /// The same with the test rows that could be predicted but have no outcome, as when the stock did not trade next
    /// day. Their [`Outcome`] is no change, and known [`column::ALWAYS`].
    pub forecast: Vec<u32>,
    /// Each sample's stock.
    pub symbols: Vec<Arc<str>>,
    /// Each sample's day T.
    pub dates: Vec<i32>,
    /// When each sample's prediction is made.
    pub decided_at: Vec<i64>,
    /// What came of each.
    pub outcomes: Vec<Outcome>,
    /// The inputs of headlines, which are among those of `examples` too.
    pub headlines: Vec<Arc<HeadlineInput>>,
    /// What was fitted.
    pub fitted: FittedSteps,
    /// The dates and sizes of the parts.
    pub periods: Vec<Period>,
    /// How many rows did not become samples, by reason.
    pub dropped: BTreeMap<String, usize>,
    /// The notes of the table.
    pub notes: Vec<Arc<Note>>,
}

/// Everything fitted on a fold's training rows besides the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedSteps {
    /// The columns and scales of each input.
    pub windows: Vec<FittedWindow>,
    /// The words of each input that is no window, by its name.
    #[serde(default)]
    pub vocabularies: BTreeMap<String, Vocabulary>,
    /// What else was fitted to such an input, if anything.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub states: BTreeMap<String, serde_json::Value>,
    /// The scale or cuts of the target.
    pub target: FittedTarget,
}

/// The training, validation or test part of a fold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// Which part.
    pub name: String,
    /// Its first date.
    pub from: Day,
    /// Its last date.
    pub until: Day,
    /// How many samples it has.
    pub samples: usize,
}

/// A table ordered by symbol and date.
pub(super) struct Panel {
    pub table: RecordBatch,
    /// The rows of each symbol.
    pub stocks: Vec<Range<usize>>,
    pub dates: Vec<i32>,
    days: Vec<i32>,
    /// Each row's position in `days`.
    positions: Vec<usize>,
}

impl Panel {
    pub fn new(table: &RecordBatch) -> Result<Self> {
        if column::texts(table, SYMBOL)?.null_count() + column::dates(table, DATE)?.null_count() > 0 {
            return Err(Error::script("every row that becomes a sample needs a symbol and a date"));
        }
        let histories = series::histories(table)?;
        let table = column::take_rows(table, &histories.concat())?;
        let ends = histories.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows.len())..*end));
        let stocks: Vec<Range<usize>> = ends.collect();
        let (dates, days) = (column::dates(&table, DATE)?.values().to_vec(), distinct_days(&table)?);
        if let Some(row) =
            stocks.iter().flat_map(|stock| stock.clone().skip(1)).find(|&row| dates[row] == dates[row - 1])
        {
            let symbol = column::texts(&table, SYMBOL)?.value(row);
            return Err(Error::script(format!("the table has several rows for {symbol} on {}", Day(dates[row])))
                .hint("windows need one row for each symbol and date; group it first"));
        }
        let positions = dates.iter().map(|date| days.partition_point(|day| day < date)).collect();
        Ok(Self { table, stocks, dates, days, positions })
    }

    /// Each row's stock.
    pub fn symbols(&self) -> Result<Vec<Arc<str>>> {
        let names = column::texts(&self.table, SYMBOL)?;
        Ok(self
            .stocks
            .iter()
            .flat_map(|rows| std::iter::repeat_n(Arc::from(names.value(rows.start)), rows.len()))
            .collect())
    }

    /// When each row's prediction is made.
    pub fn decisions(&self, calendar: &Calendar, target: &Target) -> Vec<i64> {
        let decisions: Vec<i64> = self.days.iter().map(|&day| calendar.instant(day, target.decision())).collect();
        self.positions.iter().map(|&position| decisions[position]).collect()
    }

    fn describe(&self, part: &Range<usize>) -> String {
        match &self.days[part.clone()] {
            [] => "no dates".to_owned(),
            days => format!("{} to {}", Day(days[0]), Day(days[days.len() - 1])),
        }
    }
}

impl Samples {
    /// Builds fold number `fold`, from 0.
    ///
    /// Fails with a script error if a sample would see a row that was not yet known, and with a trial error if a part has
    /// too few samples or lacks the news that the inputs are made from.
    pub fn fold(&self, evaluator: &Evaluator, fold: usize) -> Result<Fold> {
        self.build(evaluator, fold).map_err(|error| error.at(self.origin.as_ref()))
    }

    /// For a reaction, each test sample's returns over the ten trading days on either side, where the prices have them.
    pub fn paths(&self, evaluator: &Evaluator, fold: &Fold) -> Result<Vec<Option<Vec<f64>>>> {
        let bars = evaluator.evaluate(&self.bars)?.table;
        let path = |&sample: &u32| {
            Ok(StockBars::find(&bars, &fold.symbols[sample as usize])?.path_around(fold.dates[sample as usize], 10))
        };
        if self.target()?.is_reaction() { fold.test.iter().map(path).collect() } else { Ok(Vec::new()) }
    }

    /// Whether an input is made from news.
    pub fn reads_news(&self) -> bool {
        self.news_tables().next().is_some() || self.news_columns().next().is_some()
    }

    /// Why these samples cannot show what news adds, if a part of a required fold has no news.
    pub fn news_gap(&self, evaluator: &Evaluator) -> Result<Option<String>> {
        let panel = Panel::new(&evaluator.evaluate(&self.table)?.table)?;
        let mut gaps =
            self.get_required_folds().map(|fold| self.gap_in(evaluator, &panel, &self.split.parts(&panel.days, fold)));
        gaps.find_map(Result::transpose).transpose()
    }

    fn news_columns(&self) -> impl Iterator<Item = &String> {
        let marked = |name: &&String| {
            self.table.schema().field_with_name(name).is_ok_and(|f| f.metadata().contains_key(FROM_NEWS))
        };
        self.windows.iter().flat_map(|window| window.names()).filter(marked)
    }

    fn gap_in(&self, evaluator: &Evaluator, panel: &Panel, parts: &Parts) -> Result<Option<String>> {
        if !self.reads_news() {
            return Ok(None);
        }
        let mut has_news = vec![false; panel.days.len()];
        for name in self.news_columns() {
            let rows = column::numbers(&panel.table, name)?.into_iter().zip(&panel.positions);
            rows.for_each(|(value, &position)| has_news[position] |= value.abs() > 0.0);
        }
        for (_, news) in self.news_tables() {
            let (corpus, market) = (Corpus::of(news, evaluator)?, market_of(self.bars.schema())?);
            let symbols = column::texts(&panel.table, SYMBOL)?;
            let stocks: Vec<_> = panel.stocks.iter().map(|rows| corpus.stock(symbols.value(rows.start))).collect();
            for (position, &day) in panel.days.iter().enumerate() {
                let (after, until) = (market.end_of_day(day - 1), market.end_of_day(day));
                has_news[position] |= stocks.iter().any(|all| !corpus.between(all.clone(), after, until).is_empty());
            }
        }
        // A stray headline or two in months is as good as none.
        let is_bare =
            |part: &Range<usize>| 20 * has_news[part.clone()].iter().filter(|&&news| news).count() < part.len();
        let Some((name, part)) = PART_NAMES.iter().zip(parts).find(|(_, part)| is_bare(part)) else { return Ok(None) };
        let mut covered: Vec<Range<usize>> = Vec::new();
        for position in (0..has_news.len()).filter(|&position| has_news[position]) {
            match covered.last_mut() {
                Some(span) if position < span.end + 20 => span.end = position + 1,
                _ => covered.push(position..position + 1),
            }
        }
        let spans: Vec<String> =
            covered.iter().filter(|span| span.len() > 5).map(|span| panel.describe(span)).collect();
        let coverage = if spans.is_empty() { "no period".to_owned() } else { spans.join(", ") };
        Ok(Some(format!(
            "the {name} part ({}) has news on under 5% of its days; the news covers {coverage}",
            panel.describe(part)
        )))
    }

    fn build(&self, evaluator: &Evaluator, fold: usize) -> Result<Fold> {
        let (target, computed) = (self.target()?, evaluator.evaluate(&self.table)?);
        let panel = Panel::new(&computed.table)?;
        let (rows, parts) = (panel.dates.len(), self.split.parts(&panel.days, fold));
        if let Some(gap) = self.gap_in(evaluator, &panel, &parts)? {
            return Err(Error::trial(gap));
        }
        let training: Vec<bool> = panel.positions.iter().map(|position| parts[0].contains(position)).collect();
        let windows = self.windows.iter().map(|window| window.load(&panel.table, &panel.stocks, &training));
        let windows = windows.collect::<Result<Vec<_>>>()?;
        let mut whole = vec![true; rows];
        windows.iter().for_each(|window| window.require_whole(&panel.stocks, &mut whole));

        let Selection { mut members, unresolved, symbols, decided_at, outcomes, dropped } =
            self.select(evaluator, &panel, &parts, &whole)?;
        let mut periods = Vec::new();
        for (part, samples) in members.iter_mut().enumerate().filter(|(part, _)| *part != 1 || self.split.validates()) {
            if samples.len() < MINIMUM[part] {
                let (name, dates, count) = (PART_NAMES[part], panel.describe(&parts[part]), samples.len());
                let lost: Vec<String> =
                    dropped.iter().map(|(reason, rows)| format!("{rows} dropped: {reason}")).collect();
                return Err(Error::trial(format!(
                    "too few rows: the {name} part ({dates}) has {count} samples and needs {}",
                    MINIMUM[part]
                ))
                .hint(lost.join("; ")));
            }
            samples.sort_by_key(|&sample| panel.dates[sample as usize]);
            let (from, until) = (Day(panel.days[parts[part].start]), Day(panel.days[parts[part].end - 1]));
            periods.push(Period { name: PART_NAMES[part].to_owned(), from, until, samples: samples.len() });
        }

        let [train, validation, test] = members;
        let mut forecast = [test.as_slice(), &unresolved].concat();
        forecast.sort_unstable_by_key(|&sample| (panel.dates[sample as usize], sample));
        let mut fitted = FittedSteps {
            windows: Vec::new(),
            vocabularies: BTreeMap::new(),
            states: BTreeMap::new(),
            target: target.fit(&outcomes, &train)?,
        };
        let mut inputs = Inputs::default();
        for window in windows {
            crate::cancel::check()?;
            let (steps, input) = window.fit(&train, rows)?;
            inputs.0.insert(steps.name.clone(), Arc::new(input) as Arc<dyn Input>);
            fitted.windows.push(steps);
        }
        let labels = fitted.target.labels(&outcomes, train.iter().chain(&validation).map(|&sample| sample as usize));
        let mut scene = Scene {
            evaluator,
            tables: &[],
            bars: &self.bars,
            calendar: &self.calendar(evaluator)?,
            target,
            symbols: &symbols,
            dates: &panel.dates,
            decided_at: &decided_at,
            wanted: &[train.as_slice(), &validation, &forecast].concat(),
            notes: computed.notes,
        };
        for source in &self.sources {
            let (kind, lesson) =
                (&source.kind.instance, Lesson { train: &train, labels: &labels, outcomes: &outcomes });
            scene.tables = &source.tables;
            kind.fit_into(&mut scene, &lesson, &mut fitted)?;
            inputs.0.insert(source.name().to_owned(), kind.apply_from(&mut scene, &fitted)?);
        }
        let headlines = self.sources.iter().filter_map(|source| inputs.get(source.name())).collect();
        let notes = Note::distinct(scene.notes);
        let examples = Examples { inputs, labels, train, validation };
        Ok(Fold {
            examples,
            test,
            forecast,
            symbols,
            dates: panel.dates,
            decided_at,
            outcomes,
            headlines,
            fitted,
            periods,
            dropped,
            notes,
        })
    }

    pub(super) fn calendar(&self, evaluator: &Evaluator) -> Result<Calendar> {
        Calendar::of(&evaluator.evaluate(&Plan::of(TradingDays {}, &[&self.bars])?)?.table)
    }

    /// Decides for each row whether it is a sample, and of which part.
    fn select(&self, evaluator: &Evaluator, panel: &Panel, parts: &Parts, whole: &[bool]) -> Result<Selection> {
        let (target, bars) = (self.target()?, evaluator.evaluate(&self.bars)?.table);
        let calendar = self.calendar(evaluator)?;
        let next_decisions =
            parts.clone().map(|part| panel.days.get(part.end).map(|&day| calendar.instant(day, target.decision())));
        let (known_at, symbols) = (column::known_at(&panel.table)?, column::texts(&panel.table, SYMBOL)?);
        let events = target.is_reaction().then(|| column::numbers(&panel.table, REACTION_DAYS)).transpose()?;
        let mut selection = Selection {
            symbols: panel.symbols()?,
            decided_at: panel.decisions(&calendar, target),
            outcomes: vec![Outcome::default(); whole.len()],
            ..Selection::default()
        };
        for stock in &panel.stocks {
            crate::cancel::check()?;
            let symbol = symbols.value(stock.start);
            let stock_bars = StockBars::find(&bars, symbol)?;
            for row in stock.clone() {
                // Decisions only get later, so a row that is in time for its own day is in time for every window.
                if known_at[row] > selection.decided_at[row] {
                    return Err(look_ahead(symbol, panel.dates[row], known_at[row], selection.decided_at[row]));
                }
                let Some(part) = parts.iter().position(|part| part.contains(&panel.positions[row])) else { continue };
                let of_event = events.as_ref().map(|days| Target::of_event(days[row]));
                let Some(target) = of_event.as_ref().map_or(Some(target), Option::as_ref) else { continue };
                let next_decision = next_decisions[part].filter(|_| part < 2);
                match target.outcome(&stock_bars, &calendar, panel.dates[row]) {
                    _ if !whole[row] => selection.drop("the window is not whole (warm-up, lookback or missing values)"),
                    Err(reason) => {
                        selection.drop(reason);
                        if let (2, Ok(today)) = (part, stock_bars.member_row(panel.dates[row])) {
                            let close = stock_bars.close[today];
                            selection.outcomes[row] = Outcome { known_at: column::ALWAYS, start: close, end: close };
                            selection.unresolved.push(row as u32);
                        }
                    }
                    Ok(outcome) if next_decision.is_some_and(|decision| outcome.known_at > decision) => {
                        selection.drop("the outcome is known only after the next part's first decision");
                    }
                    Ok(outcome) => {
                        selection.outcomes[row] = outcome;
                        selection.members[part].push(row as u32);
                    }
                }
            }
        }
        Ok(selection)
    }
}

#[derive(Default)]
struct Selection {
    members: [Vec<u32>; 3],
    unresolved: Vec<u32>,
    symbols: Vec<Arc<str>>,
    decided_at: Vec<i64>,
    outcomes: Vec<Outcome>,
    dropped: BTreeMap<String, usize>,
}

impl Selection {
    fn drop(&mut self, reason: &str) {
        *self.dropped.entry(reason.to_owned()).or_default() += 1;
    }
}

pub(super) fn look_ahead(symbol: &str, date: i32, known_at: i64, decided_at: i64) -> Error {
    let (known, decided) = (show_instant(known_at), show_instant(decided_at));
    Error::script(format!(
        "look-ahead: the row of {symbol} for {} is known only at {known}, and its prediction is made at {decided}",
        Day(date)
    ))
    .hint("a join, group or head brought in later data; join_known takes only what was known at the time")
}
