//! A saved plan, and how it is rebuilt over new data so that nothing in it learns or ends at an old date.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::market::{Bars, Dataset, Headlines, Membership, Reactions, Stamp, TABLES, Upcoming};
use crate::models::hub::{self, Pretrained};
use crate::registry::{Named, Registry};
use crate::sentiment::{Classify, ClassifyLike, Frozen, Learn, Stage};
use crate::store::Key;
use crate::table::ops::{Among, Between, Group, Only};
use crate::table::{Evaluator, Operation, Plan, SavedNode, Source};
use crate::text::Translate;

/// What [`Plan::to_json`] wrote. Each step comes after its inputs, and the last is the table.
pub(super) struct Recipe(Vec<Step>);

pub(super) struct Step {
    /// The operation, or the name of a source.
    pub name: String,
    pub options: Value,
    pub role: Role,
    /// The earlier steps that it still needs.
    pub inputs: Vec<usize>,
    /// The hash of all that it was made from in the run.
    pub id: Key,
    /// Whether the table needs it.
    pub needed: bool,
}

#[derive(PartialEq)]
pub(super) enum Role {
    /// This table of the dataset. The new dataset cleans it, by its own market and delay.
    Table(&'static str),
    /// A file that the user gave, or the results of an earlier study.
    File,
    /// An operation that learns, whose place a [`Stage`] takes.
    Stage,
    /// Any other operation, of this revision.
    Operation(u32),
}

/// What a recipe is rebuilt over.
pub(super) struct Ingredients<'a> {
    pub data: &'a Dataset,
    /// The dataset's news, or the part that is enough.
    pub news: &'a dyn Fn() -> Result<Plan>,
    pub stages: &'a BTreeMap<Key, Arc<Stage>>,
    pub settings: &'a BTreeMap<String, String>,
    pub operations: &'a Registry<dyn Operation>,
    pub evaluator: &'a Evaluator,
}

impl Step {
    fn new(node: SavedNode, earlier: &[Self]) -> Option<Self> {
        let (name, revision, options, mut inputs) = match node {
            SavedNode::Read { source: name, contents: id } => {
                return Some(Self {
                    name,
                    options: Value::Null,
                    role: Role::File,
                    inputs: Vec::new(),
                    id,
                    needed: false,
                });
            }
            SavedNode::Apply { operation, revision, options, inputs } => (operation, revision, options, inputs),
        };
        let ids = inputs.iter().map(|&at| Some(earlier.get(at)?.id)).collect::<Option<Vec<_>>>()?;
        let stamped = TABLES.into_iter().find(|table| options["name"] == format!("{table}.parquet"));
        let role = match (name.as_str(), stamped) {
            (Bars::NAME | Membership::NAME, _) => Role::Table("prices"),
            (Headlines::NAME, _) => Role::Table("news"),
            (Stamp::NAME, Some(table)) => Role::Table(table),
            (Learn::NAME | ClassifyLike::NAME, _) => Role::Stage,
            _ => Role::Operation(revision),
        };
        match role {
            Role::Table(_) => inputs.clear(),
            Role::Stage => inputs = vec![*inputs.first()?],
            _ => {}
        }
        Some(Self { id: Key::of_json(&(&name, revision, &options, ids)), name, options, role, inputs, needed: false })
    }
}

impl Recipe {
    /// Fails if `saved` is no plan.
    pub fn parse(saved: &Value) -> Result<Self> {
        let damaged = || Error::input("the saved plan is damaged");
        let mut recipe = Self(Vec::new());
        for node in Vec::<SavedNode>::deserialize(saved).map_err(|_| damaged())? {
            recipe.0.push(Step::new(node, &recipe.0).ok_or_else(damaged)?);
        }
        recipe.0.last_mut().ok_or_else(damaged)?.needed = true;
        for at in (0..recipe.0.len()).rev() {
            if recipe.0[at].role == Role::Stage {
                recipe.0[at].inputs = vec![recipe.before_teacher(&recipe.0[at])];
            }
            for input in recipe.0[at].inputs.clone() {
                recipe.0[input].needed |= recipe.0[at].needed;
            }
        }
        Ok(recipe)
    }

    /// The input of a stage, without a teacher whose every column it replaces and a translation made for that alone.
    fn before_teacher(&self, stage: &Step) -> usize {
        let teacher = &self.0[stage.inputs[0]];
        let teaches = [Classify::NAME, ClassifyLike::NAME].contains(&&*teacher.name);
        let Some(&taught) = teacher.inputs.first().filter(|_| teaches && teacher.options["of"] == stage.options["of"])
        else {
            return stage.inputs[0];
        };
        let serves_only_it = |column: &str| self.0.iter().all(|step| step.id == teacher.id || !step.mentions(column));
        let translation = &self.0[taught];
        let is_spare = translation.name == Translate::NAME
            && translation.options["into"].is_null()
            && serves_only_it("translation");
        translation.inputs.first().copied().filter(|_| is_spare).unwrap_or(taught)
    }

    /// The steps that the table needs, with their places.
    pub fn steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.0.iter().enumerate().filter(|(_, step)| step.needed)
    }

    /// The symbols that the table is narrowed to, if it is.
    pub fn symbols(&self) -> Option<Vec<String>> {
        let mut trunk = std::iter::successors(self.0.last(), |step| Some(&self.0[*step.inputs.first()?]));
        Some(Only::deserialize(&trunk.find(|step| step.name == Only::NAME)?.options).ok()?.symbols)
    }

    /// The places of the steps whose rows end in a summary over dates.
    fn summarised(&self) -> BTreeSet<usize> {
        let mut places = BTreeSet::new();
        for (at, step) in self.0.iter().enumerate().rev().filter(|(_, step)| step.needed) {
            if places.contains(&at) || step.name == Group::NAME && !step.groups_by_date() {
                places.extend(&step.inputs);
            }
        }
        places
    }

    /// The plan of each needed step, by its place; the last is the table.
    /// Fails if an ingredient is missing, or an operation is unknown or has changed.
    pub fn rebuild(&self, ingredients: &Ingredients<'_>) -> Result<BTreeMap<usize, Plan>> {
        let (mut plans, summarised) = (BTreeMap::<usize, Plan>::new(), self.summarised());
        for (at, step) in self.steps() {
            let inputs: Vec<&Plan> = step.inputs.iter().map(|input| &plans[input]).collect();
            let plan = match step.role {
                Role::Table("news") => (ingredients.news)()?,
                Role::Table(name) => ingredients.data.table(name)?,
                Role::File => ingredients.file(&step.name)?,
                Role::Stage => Plan::of(Frozen::new(&step.options, ingredients.stages[&step.id].clone())?, &inputs)?,
                // A constant that was made from a fixed period has to stay what it was.
                Role::Operation(_) if step.name == Between::NAME && summarised.contains(&at) => Plan::apply(
                    ingredients.operations.build(&step.name, step.options.clone())?,
                    vec![inputs[0].clone()],
                    None,
                )?,
                Role::Operation(revision) => ingredients.apply(step, revision, &inputs)?,
            };
            plans.insert(at, plan);
        }
        Ok(plans)
    }
}

impl Step {
    pub fn groups_by_date(&self) -> bool {
        self.options["by"].as_array().is_some_and(|keys| keys.contains(&Value::from(crate::table::DATE)))
    }

    /// Whether `column` is among its options.
    pub fn mentions(&self, column: &str) -> bool {
        self.options.to_string().contains(&Value::from(column).to_string())
    }
}

impl Ingredients<'_> {
    fn file(&self, source: &str) -> Result<Plan> {
        let Some(name) = source.strip_prefix("the ").and_then(|rest| rest.strip_suffix(" file")) else {
            return Err(Error::input(format!("the model reads the {source} of an earlier step of its script"))
                .hint("only a run can compute those; run the script on the new data"));
        };
        let path = self.settings.get(name).ok_or_else(|| {
            Error::input(format!("the model reads {source}")).hint(format!("give today's with --set {name}=PATH"))
        })?;
        Ok(Plan::read(Source::parquet(source, Path::new(path))?))
    }

    fn apply(&self, step: &Step, revision: u32, inputs: &[&Plan]) -> Result<Plan> {
        let operation = self.operations.build(&step.name, step.options.clone())?;
        Error::unless_same_revision(&step.name, revision, operation.revision)?;
        // A model's file may be a stranger's, so it alone cannot decide where headlines are sent.
        if let Some(address) = operation.instance.address().filter(|a| !self.settings.values().any(|given| given == a))
        {
            return Err(Error::input(format!("the model would send rows to {address}"))
                .hint(format!("allow that with --set {}={address}", step.name)));
        }
        if let Ok(model) = Pretrained::deserialize(&step.options["model"]) {
            let folders = self.settings.values().map(Path::new).filter(|path| path.is_dir());
            let progress = self.evaluator.observer.progress(format!("Downloading {}, bytes", model.name()));
            hub::restore(&model, folders, &self.evaluator.store, &progress)?;
        }
        let damaged = |_| Error::input("the saved plan is damaged");
        match step.name.as_str() {
            Only::NAME => Plan::of(Among::deserialize(&step.options).map_err(damaged)?, inputs),
            Between::NAME => {
                Plan::of(Between { until: None, ..Between::deserialize(&step.options).map_err(damaged)? }, inputs)
            }
            Reactions::NAME => Plan::of(Upcoming {}, inputs),
            _ => Plan::apply(operation, inputs.iter().copied().cloned().collect(), None),
        }
    }
}
