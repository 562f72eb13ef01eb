//! The tables of classifiers of headlines: three accuracies side by side, the loop, the terms, and the calls by stock.

use std::collections::BTreeMap;

use super::summary::{Layout, gather};
use crate::eval::{Metric, Predictions, Values};
use crate::study::{Results, SameDay, Trained};
use crate::table::expr::Statistic;
use crate::table::{Grid, Value};

pub(super) const HEADING: &str = "Same day, the loop, and what can be traded";
const LISTED_TERMS: usize = 20;

/// By what happened, and then by what was said.
type Confusion = [[usize; 2]; 2];

type Trial<'a> = (&'a SameDay, &'a Trained);

/// The trials that classify headlines, by arm.
pub(super) struct Arms<'a> {
    names: Vec<String>,
    arms: Vec<(Vec<String>, Vec<Trial<'a>>)>,
}

impl<'a> Arms<'a> {
    pub fn of(results: &'a Results) -> Self {
        let layout = Layout::detailed(results);
        let trials = results.rows.iter().filter_map(|row| {
            let trained = row.done()?;
            Some((layout.levels(row), (trained.record.same_day.as_ref()?, trained)))
        });
        Self { arms: gather(trials), names: layout.names() }
    }

    fn grid(&self, columns: &[&str], rows: impl Fn(&[Trial<'_>]) -> Vec<Vec<Value>>) -> Grid {
        let mut grid = Grid::new(self.names.iter().map(String::as_str).chain(columns.iter().copied()));
        for (levels, trials) in &self.arms {
            let levels = || levels.iter().cloned().map(Value::from);
            grid.rows.extend(rows(trials).into_iter().map(|cells| levels().chain(cells).collect::<Vec<_>>()));
        }
        grid
    }

    /// How to read [`Self::accuracies`].
    pub fn legend(&self) -> Vec<String> {
        let trials = || self.arms.iter().flat_map(|(_, trials)| trials);
        let missed = trials().filter(|(found, _)| found.search.missed_goal()).count();
        let mut lines = vec![
            "same day: test headlines against their own day's move, which has mostly happened by then.".to_owned(),
            "loop: the best of the random splits of the training part. It is picked for being high, so it is no test."
                .to_owned(),
            "next day: one call for each stock and day against the target. Only this could be acted on.".to_owned(),
            "Each majority is the accuracy of always saying the class that was commoner in training.".to_owned(),
        ];
        lines.extend((missed > 0).then(|| {
            format!("The loop missed its goal in {missed} of {} trials, which keep their best round.", trials().count())
        }));
        lines
    }

    /// Means over each arm's trials.
    pub fn accuracies(&self) -> Grid {
        let columns = ["same day", "majority", "loop", "majority", "goal", "rounds", "next day", "majority"];
        self.grid(&columns, |trials| {
            let mean = |figure: fn(&SameDay, &Trained) -> f64| {
                Value::from(Statistic::Mean.of(trials.iter().map(|(found, trained)| figure(found, trained))))
            };
            let (goal, count) = (trials[0].0.search.goal, trials.len());
            let outcome = match trials.iter().filter(|(found, _)| found.search.missed_goal()).count() {
                0 => format!("{goal} reached"),
                missed if missed == count => format!("{goal} missed"),
                missed => format!("{goal} missed in {missed} of {count}"),
            };
            vec![vec![
                mean(|found, _| share(&found.confusion, |cells| cells[0][0] + cells[1][1])),
                mean(|found, _| {
                    share(&found.confusion, |cells| cells[usize::from(found.search.mostly_positive)].iter().sum())
                }),
                mean(|found, _| found.search.accuracies[found.search.kept]),
                mean(|found, _| found.search.majority_accuracy),
                outcome.into(),
                mean(|found, _| found.search.accuracies.len() as f64),
                mean(|_, trained| accuracy(&trained.test)),
                mean(|_, trained| accuracy(&trained.baselines()[0].1)),
            ]]
        })
    }

    /// Precision, recall and F1 of each class, over all of an arm's trials.
    pub fn classes(&self) -> Grid {
        self.grid(&["judged", "class", "cases in a trial", "precision", "recall", "f1"], |trials| {
            let (mut headlines, mut calls) = (Confusion::default(), Confusion::default());
            for (found, trained) in trials {
                let counts = found.confusion.as_flattened();
                headlines.as_flattened_mut().iter_mut().zip(counts).for_each(|(total, count)| *total += count);
                calls_of(&trained.test).for_each(|(_, actual, called)| calls[actual][called] += 1);
            }
            let Values::Classes { names, .. } = &trials[0].1.test.values else { return Vec::new() };
            let row = |judged: &str, name: &str, cells: &Confusion, class: usize| {
                let (hits, cases) = (cells[class][class] as f64, cells[class][0] + cells[class][1]);
                let (actual, said) = (cases as f64, (cells[0][class] + cells[1][class]) as f64);
                let rates = [said, actual, said.midpoint(actual)].map(|of| Value::from(hits / of));
                [judged.into(), name.into(), (cases / trials.len()).into()].into_iter().chain(rates).collect()
            };
            vec![
                row("same day", "negative", &headlines, 0),
                row("same day", "positive", &headlines, 1),
                row("next day", &names[0], &calls, 0),
                row("next day", &names[1], &calls, 1),
            ]
        })
    }

    /// Each trial's search.
    pub fn searches(&self) -> Grid {
        self.grid(&["headlines", "chosen by the grid", "accuracy of each round"], |trials| {
            let row = |(found, _): &Trial<'_>| {
                let rounds: Vec<String> = found.search.accuracies.iter().map(|share| format!("{share:.3}")).collect();
                vec![found.search.headlines.into(), found.search.setting.as_str().into(), rounds.join(" ").into()]
            };
            trials.iter().map(row).collect()
        })
    }

    /// Right and wrong calls for each stock, over all of an arm's trials.
    pub fn stocks(&self) -> Grid {
        self.grid(&["stock", "right", "wrong", "accuracy"], |trials| {
            let mut stocks: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
            for (symbol, actual, called) in trials.iter().flat_map(|(_, trained)| calls_of(&trained.test)) {
                stocks.entry(symbol).or_default()[usize::from(actual != called)] += 1;
            }
            let row = |(symbol, [right, wrong]): (&str, [usize; 2])| {
                vec![symbol.into(), right.into(), wrong.into(), (right as f64 / (right + wrong) as f64).into()]
            };
            stocks.into_iter().map(row).collect()
        })
    }

    /// Those of the first trial. Arms with the same headlines and seed differ only in which round they keep.
    pub fn top_terms(&self) -> Grid {
        let mut grid = Grid::new(["top term of the first trial", "leans", "chi-square", "in positive", "in negative"]);
        let ranked = self.arms.iter().take(1).flat_map(|(_, trials)| &trials[0].0.search.top_terms);
        grid.rows.extend(ranked.take(LISTED_TERMS).map(|term| {
            let side = if term.leans_positive { "positive" } else { "negative" };
            vec![
                term.term.as_str().into(),
                side.into(),
                term.chi_square.into(),
                term.positive.into(),
                term.negative.into(),
            ]
        }));
        grid
    }

    pub fn is_empty(&self) -> bool {
        self.arms.is_empty()
    }
}

fn share(cells: &Confusion, part: impl Fn(&Confusion) -> usize) -> f64 {
    part(cells) as f64 / cells.as_flattened().iter().sum::<usize>() as f64
}

fn accuracy(predictions: &Predictions) -> f64 {
    Metric::named("accuracy", predictions.kind()).map_or(f64::NAN, |metric| metric.of(predictions))
}

/// Each call's stock, what happened and what was said.
fn calls_of(test: &Predictions) -> impl Iterator<Item = (&str, usize, usize)> {
    let (actual, probabilities) = match &test.values {
        Values::Classes { actual, probabilities, .. } => (actual.as_slice(), probabilities.as_slice()),
        _ => Default::default(),
    };
    let rows = test.symbols.iter().zip(actual).zip(probabilities.chunks(2));
    rows.map(|((symbol, &actual), classes)| (&**symbol, actual as usize, Values::most_probable(classes)))
}
