//! What a study varies and compares.

use super::Fit;
use crate::error::{Error, Origin, Result, suggest};
use crate::eval::{self, Kind, Metric, Tool};
use crate::table::Value;

/// A study beyond this many trials is refused.
pub(super) const MAX_TRIALS: usize = 200_000;
/// The columns of the result files that are not factors.
const RESERVED: [&str; 10] =
    ["trial", "baseline", "seed", "fold", "status", "cause", "date", "known_at", "actual", "predicted"];

/// Something that a study varies.
#[derive(Clone, Debug)]
pub struct Factor {
    /// Its name.
    pub name: String,
    /// The levels that run.
    pub levels: Vec<Value>,
    /// Levels that do not run this time. Comparisons that name one are skipped.
    pub idle: Vec<Value>,
    /// Whether only the level that does best on validation counts, for each arm and fold.
    pub chosen: bool,
}

impl Factor {
    /// Whether `value` is one of its levels, running or not.
    pub fn has_level(&self, value: &Value) -> bool {
        self.levels.contains(value) || self.idle.contains(value)
    }
}

/// A question that a study answers: does `level` of `factor` beat `reference`?
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The factor.
    pub factor: String,
    /// The level in question.
    pub level: Value,
    /// Another level, or the name of a baseline.
    pub reference: Value,
    /// Answer for each level of this other factor, instead of overall.
    pub within: Option<String>,
    /// The metric, if not the study's.
    pub metric: Option<String>,
    /// Whether it is corrected with the other exploratory comparisons, apart from the primary ones.
    pub is_exploratory: bool,
    /// The script line that asked.
    pub origin: Option<Origin>,
}

/// One combination of levels, and what is trained for it.
#[derive(Clone)]
pub struct Arm {
    /// A level for each of the study's factors.
    pub levels: Vec<Value>,
    /// The samples and the model.
    pub fit: Fit,
}

/// The design of a study. Each arm is trained once for each seed and fold.
#[derive(Clone, Debug)]
pub struct Study {
    /// Its title.
    pub title: String,
    /// What it varies.
    pub factors: Vec<Factor>,
    /// The seeds are 0 up to this.
    pub seeds: usize,
    /// The metric for choices and comparisons, if not the target's usual one.
    pub metric: Option<String>,
    /// What the metric `cost` charges, if not its default.
    pub costs: Option<eval::Costs>,
    /// The chance of any false verdict among its primary comparisons, and again among its exploratory ones.
    pub alpha: f64,
    /// Its questions.
    pub comparisons: Vec<Comparison>,
    /// The backtest and the factor test that judge its arms, if any.
    pub tools: Vec<Tool>,
}

impl Study {
    /// A study with three seeds and nothing to vary yet.
    pub fn new(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            factors: Vec::new(),
            seeds: 3,
            metric: None,
            costs: None,
            alpha: 0.05,
            comparisons: Vec::new(),
            tools: Vec::new(),
        }
    }

    /// Adds a factor. Fails if its name is taken, or its levels are none or repeat.
    pub fn vary(&mut self, factor: Factor) -> Result<()> {
        let name = &factor.name;
        let is_metric =
            [Kind::Prices, Kind::Returns, Kind::Classes].into_iter().any(|kind| Metric::named(name, kind).is_ok());
        if name.is_empty() || RESERVED.contains(&name.as_str()) || is_metric || self.position(name).is_ok() {
            return Err(Error::script(format!("a factor cannot be called `{name}`"))
                .hint("the results already have such a column"));
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(repeated) = factor.levels.iter().find(|level| !seen.insert(level.to_string())) {
            return Err(Error::script(format!("factor `{name}` has the level `{repeated}` twice")));
        }
        if factor.levels.is_empty() {
            return Err(Error::script(format!("factor `{name}` has no levels")));
        }
        self.factors.push(factor);
        Ok(())
    }

    /// Fails unless there is at least one.
    pub fn set_seeds(&mut self, count: i64) -> Result<()> {
        let seeds = usize::try_from(count).ok().filter(|&seeds| seeds > 0);
        self.seeds = seeds.ok_or_else(|| Error::script(format!("a study needs at least one seed, not {count}")))?;
        Ok(())
    }

    /// Uses one seed if no model of `arms` depends on it.
    pub fn reduce_default_seeds(&mut self, arms: &[Arm]) {
        if arms.iter().all(|arm| arm.fit.model().is_deterministic()) {
            self.seeds = 1;
        }
    }

    /// Fails unless `alpha` is above 0 and at most a half.
    pub fn set_alpha(&mut self, alpha: f64) -> Result<()> {
        if !(alpha > 0.0 && alpha <= 0.5) {
            return Err(Error::script(format!("alpha must be above 0 and at most 0.5, not {alpha}")));
        }
        self.alpha = alpha;
        Ok(())
    }

    /// The position of a factor. Fails if there is none of that name.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = || self.factors.iter().map(|factor| &factor.name);
        names().position(|known| known == name).ok_or_else(|| Error::unknown("factor", name, names()))
    }

    /// Every combination of levels, the first factor changing slowest. Fails if there are too many.
    pub fn combinations(&self) -> Result<Vec<Vec<Value>>> {
        check_size(self.factors.iter().fold(self.seeds, |count, factor| count.saturating_mul(factor.levels.len())))?;
        let extend = |combinations: Vec<Vec<Value>>, factor: &Factor| {
            let longer = |levels: Vec<Value>| {
                factor.levels.iter().map(move |level| [levels.as_slice(), std::slice::from_ref(level)].concat())
            };
            combinations.into_iter().flat_map(longer).collect()
        };
        Ok(self.factors.iter().fold(vec![Vec::new()], extend))
    }

    /// Checks everything that can be checked before training, and gives the kind of prediction and the main metric.
    pub(super) fn check(&self, arms: &[Arm]) -> Result<(Kind, Metric)> {
        let first = &arms
            .first()
            .ok_or_else(|| Error::script("the study has no trial").hint("its closure returned () each time"))?
            .fit;
        let (kind, classes) = (first.kind(), first.class_names());
        if arms.iter().any(|arm| arm.fit.kind() != kind || arm.fit.class_names() != classes) {
            return Err(Error::script("the arms of a study must predict the same kind of thing")
                .hint("make a study for each target"));
        }
        if self.factors.iter().any(|factor| factor.chosen)
            && arms.iter().any(|arm| !arm.fit.samples().split().validates())
        {
            return Err(
                Error::script("choose needs a split with a validation part").hint("nothing is selected on test data")
            );
        }
        check_size(arms.iter().map(|arm| arm.fit.samples().split().folds().saturating_mul(self.seeds)).sum())?;
        self.check_tools(arms, kind)?;
        let metric = self.metric.as_ref().map_or_else(|| Ok(Metric::all(kind)[0]), |name| Metric::named(name, kind))?;
        for comparison in &self.comparisons {
            let figure = self.figure(comparison, kind, metric.name());
            if !figure.is_some_and(|(tool, _)| self.tools[tool].has_own_outcomes()) {
                self.check_targets(comparison, arms).map_err(|error| error.at(comparison.origin.as_ref()))?;
            }
            self.check_comparison(comparison, kind, metric).map_err(|error| error.at(comparison.origin.as_ref()))?;
        }
        if self.costs.is_some_and(|costs| costs.classes() != classes.len()) {
            return Err(Error::script(format!(
                "costs needs a row for each class, and the target has {}",
                classes.len()
            )));
        }
        if classes.len() != 3
            && self.comparisons.iter().any(|comparison| comparison.reference == eval::PAST_VOLATILITY.into())
        {
            return Err(Error::script("the baseline `past_volatility` needs a target of three classes"));
        }
        Ok((kind, metric.with_costs(self.costs)))
    }

    /// A metric on one outcome says nothing of the same metric on another.
    fn check_targets(&self, comparison: &Comparison, arms: &[Arm]) -> Result<()> {
        let at = self.position(&comparison.factor)?;
        let others = |arm: &Arm| {
            arm.levels
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != at)
                .map(|(_, level)| level.to_string())
                .collect::<Vec<_>>()
        };
        let at_level = |level: &Value| -> Vec<&Arm> { arms.iter().filter(|arm| arm.levels[at] == *level).collect() };
        let references: foldhash::HashMap<_, _> =
            at_level(&comparison.reference).into_iter().map(|arm| (others(arm), &arm.fit.target)).collect();
        if at_level(&comparison.level)
            .into_iter()
            .any(|arm| references.get(&others(arm)).is_some_and(|other| !other.has_outcomes_of(&arm.fit.target)))
        {
            return Err(Error::script("these levels predict different outcomes, so they cannot be compared")
                .hint("compare each with a baseline, such as \"no_change\""));
        }
        Ok(())
    }

    fn check_comparison(&self, comparison: &Comparison, kind: Kind, usual: Metric) -> Result<()> {
        let Comparison { factor: name, level, reference, within, .. } = comparison;
        for name in [name].into_iter().chain(within) {
            if self.factors[self.position(name)?].chosen {
                return Err(Error::script(format!("`{name}` is chosen on validation, so it cannot be compared"))
                    .hint("vary it instead"));
            }
        }
        if level == reference || within.as_ref() == Some(name) {
            return Err(Error::script("a comparison needs two different levels, within another factor if any"));
        }
        let factor = &self.factors[self.position(name)?];
        let levels = || factor.levels.iter().chain(&factor.idle);
        for (value, baselines) in
            [(level, Vec::new()), (reference, self.baselines_for(comparison, kind, usual.name())?)]
        {
            if !levels().any(|known| known == value) && !baselines.contains(&value.to_string().as_str()) {
                let known = levels().map(Value::to_string).chain(baselines.iter().map(|name| (*name).to_owned()));
                return Err(Error::script(format!("factor `{name}` has no level `{value}`")).hint(suggest(
                    &value.to_string(),
                    known,
                    "the choices are",
                )));
            }
        }
        Ok(())
    }
}

fn check_size(trials: usize) -> Result<()> {
    if trials > MAX_TRIALS {
        return Err(Error::script(format!("a study can have at most {MAX_TRIALS} trials"))
            .hint("vary less, or use fewer seeds or folds"));
    }
    Ok(())
}
