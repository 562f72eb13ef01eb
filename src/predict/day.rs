//! Makes one day's forecast: rebuilds each model's samples, predicts, and weighs the picks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::changes::{self, named};
use super::forecast::{TRIAL, WEIGHT};
use super::recency::{self, Dependence, RECENT_DAYS};
use super::recipe::{Ingredients, Recipe, Role};
use super::saved::SavedModel;
use super::{Equipment, Forecast, Predictor};
use crate::error::{Error, Result};
use crate::eval::{SCORE, Strategy, Values};
use crate::market::{Calendar, Cutoff, Dataset, TradingDays, next_weekday};
use crate::models;
use crate::samples::{Samples, Target, Unseen};
use crate::study;
use crate::table::column::{self, DAY, Day, from_dates, from_numbers, from_texts, show_instant};
use crate::table::{DATE, Evaluator, Note, Plan, SYMBOL};

/// Columns of the news that only teach a student, so that new headlines need not have them.
const LABELS: [&str; 2] = ["label", "category"];

/// The data of one forecast.
struct Today<'a> {
    predictor: &'a Predictor,
    data: &'a Dataset,
    evaluator: Evaluator,
    calendar: Calendar,
    date: Day,
}

/// What one model says.
struct Said {
    target: Target,
    unseen: Unseen,
    values: Values,
    /// The last tables of single headlines on the way to its inputs.
    headlines: Vec<Plan>,
    table: Plan,
}

pub(super) fn forecast(predictor: &Predictor, data: &Dataset, asked: Option<Day>) -> Result<Forecast> {
    let Evaluator { store, jobs, observer, device, .. } = &predictor.host.evaluator;
    let evaluator = Evaluator::new(store.clone(), *jobs, observer.clone()).using(*device);
    let calendar = Calendar::of(&evaluator.evaluate(&Plan::of(TradingDays {}, &[&data.table("prices")?])?)?.table)?;
    let (first, last) = (Day(calendar.days[0]), Day(calendar.days[calendar.days.len() - 1]));
    let date = asked.unwrap_or(last);
    if calendar.days.binary_search(&date.0).is_err() {
        return Err(Error::input(format!("{date} is not a trading day of the prices"))
            .hint(format!("they run from {first} to {last}; the date is that of the last bar to go in")));
    }
    let today = Today { predictor, data, evaluator, calendar, date };
    let trials = &predictor.chosen.trials;
    let ask = |(choice, model): &(super::Choice, SavedModel)| {
        device.govern(|| today.ask(model)).map_err(|error| error.within(format_args!("trial {}", choice.trial)))
    };
    let said = trials.iter().map(ask).collect::<Result<Vec<_>>>()?;

    let mut warnings = Vec::from_iter(today.stale_prices().filter(|_| asked.is_none()));
    warnings.extend(today.left_out(&said)?);
    warnings.extend(today.doubts(&said)?);
    let (table, remarks) = today.tabulate(&said)?;
    Ok(Forecast {
        title: predictor.folder.index.title.clone(),
        date,
        table,
        choices: trials.iter().map(|(choice, _)| choice.clone()).collect(),
        reason: predictor.chosen.reason.clone(),
        metric: predictor.chosen.metric.clone(),
        remarks,
        warnings,
        simulated: data.is_simulated() || predictor.folder.index.simulated,
    })
}

impl Today<'_> {
    /// The trading day that is `count` before `date`, or the first.
    fn before(&self, date: Day, count: usize) -> Day {
        Day(self.calendar.days[self.calendar.days.partition_point(|&day| day < date.0).saturating_sub(count)])
    }

    /// Cleaning and scoring years of headlines would take most of the time, so only those that can matter are read.
    fn ask(&self, model: &SavedModel) -> Result<Said> {
        let (mut samples, mut headlines) = self.samples(model, None)?;
        let carries = samples.carries();
        let is_near = |recipe: &Recipe, ends: &[Dependence]| {
            recipe.dependence(carries).pop_last().is_some_and(|(_, last)| ends.contains(&last))
        };
        let is_local = is_near(&model.table, &[Dependence::None, Dependence::OwnDay])
            && model.news.values().all(|news| is_near(news, &[Dependence::Headlines]));
        let (symbols, mut since) = (model.table.symbols(), self.before(self.date, samples.reach().max(RECENT_DAYS)));
        let unseen = loop {
            if is_local {
                (samples, headlines) = self.samples(model, Some(since))?;
            }
            let unseen = samples.unseen(&self.evaluator, &model.fitted, self.date, symbols.as_deref())?;
            // The window of a stock with gaps in its rows reaches further back.
            if !is_local || unseen.earliest >= since {
                break unseen;
            }
            since = unseen.earliest;
        };

        let target = samples.target()?.clone();
        let described = models::restore(&model.model, &model.weights, &self.predictor.host.layers)?;
        let fitted = described.load(&model.weights, &unseen.inputs.shapes(), target.task())?;
        let (numbers, closes): (Vec<u32>, Vec<f64>) = unseen.stocks.iter().map(|one| (one.sample, one.close)).unzip();
        let outputs = if numbers.is_empty() { Vec::new() } else { fitted.predict(&unseen.inputs, &numbers)? };
        let width = target.class_names().len().max(1);
        let output = |at| outputs.iter().skip(at).step_by(width).copied().map(f64::from).collect();
        let outputs: Vec<Vec<f64>> = (0..width).map(output).collect();
        let values = study::values(&target, &model.fitted.target, [closes.clone(), closes], &outputs);
        Ok(Said { target, unseen, values, headlines, table: samples.table().clone() })
    }

    /// The model's samples over the news that days from `since` on can see, by default all of it; and [`Said::headlines`].
    fn samples(&self, model: &SavedModel, since: Option<Day>) -> Result<(Samples, Vec<Plan>)> {
        let Predictor { stages, settings, host: Equipment { operations, .. }, .. } = self.predictor;
        // A day's headlines start at the last day's decision, and are counted and de-duplicated by whole local days.
        let from = since.map_or(i64::MIN, |since| self.calendar.market.end_of_day(self.before(since, 1).0 - 2));
        let until = since.map_or(i64::MAX, |_| self.calendar.instant(self.date.0, Cutoff::NextOpen) + 2 * DAY);
        let is_read = |label: &&str| model.recipes().flat_map(Recipe::steps).any(|(_, step)| step.mentions(label));
        let news =
            || self.data.news_within(from..=until, LABELS.into_iter().filter(is_read).map(String::from).collect());
        let ingredients =
            Ingredients { data: self.data, news: &news, stages, settings, operations, evaluator: &self.evaluator };
        let mut headlines = Vec::new();
        let mut rebuild = |recipe: &Recipe| {
            let (mut plans, kinds) = (recipe.rebuild(&ingredients)?, recipe.dependence(false));
            let single = || recipe.steps().filter(|(at, _)| kinds[at] == Dependence::Headlines);
            let last = single().filter(|(at, _)| single().all(|(_, step)| !step.inputs.contains(at)));
            headlines.extend(last.map(|(at, _)| plans[&at].clone()));
            Ok::<_, Error>(plans.pop_last().expect("a recipe has a step").1)
        };
        let table = rebuild(&model.table)?;
        let news =
            model.news.iter().map(|(name, recipe)| Ok((name.clone(), rebuild(recipe)?))).collect::<Result<_>>()?;
        Ok((Samples::restore(&model.samples, table, &news)?, headlines))
    }

    fn stale_prices(&self) -> Option<String> {
        let next = next_weekday(self.date.0);
        (jiff::Timestamp::now().as_microsecond() > self.calendar.market.close(next)).then(|| {
            format!(
                "the prices are stale: the last bar is of {}, so unless the market has been closed since, this is a \
                 forecast of the past",
                self.date
            )
        })
    }

    /// A warning for each reason why stocks have no forecast. Fails if none has, unless that is for want of an event.
    fn left_out(&self, said: &[Said]) -> Result<Vec<String>> {
        let predicted: BTreeSet<&str> = said.iter().flat_map(|said| &said.unseen.stocks).map(|s| &*s.symbol).collect();
        let mut reasons = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (reason, symbols) in said.iter().flat_map(|said| &said.unseen.left_out) {
            for symbol in symbols.iter().filter(|symbol| !predicted.contains(symbol.as_str())) {
                reasons.entry(reason).or_default().insert(symbol);
            }
        }
        let warning =
            |(reason, symbols): (&str, BTreeSet<&str>)| Some(format!("no forecast for {}: {reason}", named(symbols)?));
        let warnings: Vec<String> = reasons.into_iter().filter_map(warning).collect();
        if predicted.is_empty() && said.iter().all(|said| said.unseen.without_event == 0) {
            return Err(Error::input(format!("no stock can be predicted on {}", self.date)).hint(warnings.join("; ")));
        }
        Ok(warnings)
    }

    /// Warnings of stale news, and of a model that is used where its test says nothing.
    fn doubts(&self, said: &[Said]) -> Result<Vec<String>> {
        let (Predictor { folder, chosen, .. }, mut warnings) = (self.predictor, Vec::new());
        for ((choice, model), said) in chosen.trials.iter().zip(said) {
            for plan in &said.headlines {
                let headlines = self.evaluator.evaluate(plan)?.table;
                let known_at = column::known_at(&headlines)?;
                warnings.extend(recency::silence(&known_at, &self.calendar, self.date, said.unseen.decided_at));
                warnings.extend(changes::without_news(&headlines, &said.unseen));
            }
            if let Some(until) = folder.index.seen_until.get(&choice.trial).filter(|&&until| self.date <= until) {
                warnings
                    .push(format!("the model was trained and chosen on data up to {until}, so it has seen this day"));
            }
            for (reason, symbols) in &said.unseen.doubtful {
                warnings.extend(
                    named(symbols.iter().map(String::as_str)).map(|symbols| format!("for {symbols}, {reason}")),
                );
            }
            warnings.extend(changes::in_files(&said.table, said.unseen.decided_at, &self.evaluator)?);
            warnings.extend(changes::in_prices(
                &folder.index,
                model,
                &self.evaluator.evaluate(&self.data.table("prices")?)?.table,
            )?);
            let prices = model.table.steps().find(|(_, step)| step.role == Role::Table("prices"));
            let market = prices.and_then(|(_, step)| step.options.get("market"));
            if market.is_some_and(|market| *market != serde_json::json!(self.calendar.market)) {
                warnings.push(format!("the model was trained on another market than {}", self.calendar.market.name()));
            }
        }
        if folder.lacks_index() {
            warnings.push(
                "an earlier release wrote this folder, without its strategy: run the script again for picks".into(),
            );
        }
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(warnings)
    }

    /// [`Forecast::table`] and [`Forecast::remarks`].
    fn tabulate(&self, said: &[Said]) -> Result<(RecordBatch, Vec<String>)> {
        let (index, names) = (&self.predictor.folder.index, said[0].target.class_names());
        if said
            .iter()
            .any(|other| !other.target.has_outcomes_of(&said[0].target) || other.target.class_names() != names)
        {
            return Err(Error::input("the best trials predict different things").hint("name one with --trial ID"));
        }
        let scores: Vec<Vec<f64>> =
            said.iter().map(|said| study::scores_of(&said.values, index.score.as_deref())).collect();
        let mut by_symbol = BTreeMap::<&Arc<str>, (usize, usize)>::new();
        for (model, said) in said.iter().enumerate() {
            said.unseen
                .stocks
                .iter()
                .zip(0..)
                .for_each(|(stock, at)| _ = by_symbol.entry(&stock.symbol).or_insert((model, at)));
        }
        let mut rows: Vec<(usize, usize)> = by_symbol.into_values().collect();
        rows.sort_by(|a, b| scores[b.0][b.1].total_cmp(&scores[a.0][a.1]));
        let stocks = || rows.iter().map(|&(model, at)| &said[model].unseen.stocks[at]);
        let scores: Vec<f64> = rows.iter().map(|&(model, at)| scores[model][at]).collect();

        let outputs = rows.iter().map(|&(model, at)| match &said[model].values {
            Values::Prices { predicted, .. } | Values::Returns { predicted, .. } => &predicted[at..=at],
            Values::Classes { probabilities, .. } => &probabilities[at * names.len()..][..names.len()],
        });
        let output = |at: usize| from_numbers(outputs.clone().map(|row| row[at]).collect());
        let likeliest = || from_texts(outputs.clone().map(|row| &names[Values::most_probable(row)]));
        let mut columns: Vec<(String, ArrayRef)> = vec![
            (SYMBOL.to_owned(), from_texts(stocks().map(|stock| &stock.symbol))),
            (DATE.to_owned(), from_dates(vec![self.date.0; rows.len()])),
            ("close".to_owned(), from_numbers(stocks().map(|stock| stock.close).collect())),
            ("predicted".to_owned(), if names.is_empty() { output(0) } else { likeliest() }),
        ];
        columns.extend(names.iter().enumerate().map(|(at, name)| (format!("p_{name}"), output(at))));
        columns.push((SCORE.to_owned(), from_numbers(scores.clone())));

        let mut remarks = vec![format!(
            "It predicts {}, from the data up to {}.",
            said[0].target,
            show_instant(said[0].unseen.decided_at)
        )];
        if rows.is_empty() {
            remarks.push("No stock has an event before the next close, so there is nothing to predict.".to_owned());
        }
        if let Some(strategy) = &index.strategy {
            let (weights, oddity) = strategy.opening_weights(&scores, &stocks().map(|s| s.traded).collect::<Vec<_>>());
            columns.push((WEIGHT.to_owned(), from_numbers(weights)));
            remarks.push(format!("{strategy}. The weights are shares of a portfolio that starts at the next open."));
            if let Strategy::TopkDropout(_) = strategy {
                remarks.push("One that is running swaps only its lowest-scored holdings for better stocks.".to_owned());
            }
            remarks.extend(oddity.map(str::to_owned));
        }
        let trials = &self.predictor.chosen.trials;
        columns.push((TRIAL.to_owned(), from_texts(rows.iter().map(|&(model, _)| &trials[model].0.trial))));
        let notes = Note::distinct(said.iter().flat_map(|said| said.unseen.notes.clone()));
        remarks.extend(notes.iter().filter_map(|note| {
            if let Note::Remark(text) | Note::Assumption(text) = &**note { Some(text.clone()) } else { None }
        }));
        Ok((RecordBatch::try_from_iter(columns)?, remarks))
    }
}
