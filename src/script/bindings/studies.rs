//! Studies and their results.

use rhai::{FnPtr, Map};
use serde::Deserialize;

use super::portfolios::{Judge, TOOLS};
use crate::error::{Error, Result};
use crate::eval::Costs;
use crate::script::Defaults;
use crate::script::answers::Finished;
use crate::script::call::{Binder, Call, Held, to_dynamic};
use crate::study::{Arm, Comparison, Factor, Fit, Study};
use crate::table::{Value, lock};

/// A study and the closure that makes its arms.
#[derive(Clone)]
struct Draft {
    study: Study,
    trial: Option<FnPtr>,
    has_explicit_seeds: bool,
    /// Its index among the studies that the script has declared.
    number: usize,
}

impl Held for Draft {
    const NAME: &'static str = "study";
}

impl Held for Finished {
    const NAME: &'static str = "finished study";
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Vary {
    /// Levels that run only when `--set` asks for them.
    #[serde(default)]
    optional: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Compare {
    within: Option<String>,
    metric: Option<String>,
    exploratory: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CostRows {
    rows: Vec<Vec<f64>>,
}

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Studies";
    binder.function(
        "study",
        r#"
        (title)
        A study with no factors yet. It needs a `trial`, and starts with `run`.
        > study("Volume").trial(|v| samples.fit(ridge())).run()"#,
        |call| {
            let study = Study::new(&call.text("a title")?);
            let number = call.session.declare_study(&study.title, call.origin.as_ref());
            Ok(Draft { study, trial: None, has_explicit_seeds: false, number })
        },
    );
    let mut setter = |name: &str, doc: &str, set: fn(&mut Draft, &mut Call<'_>) -> Result<()>| {
        binder.method(name, doc, move |mut draft: Draft, call| set(&mut draft, call).map(|()| draft));
    };
    setter(
        "vary",
        r#"
        (name, levels, optional = [])
        Adds a factor, each of whose levels is tried. `--set name=a,b` replaces the levels. The `optional` ones can be
        compared, and run only when set.
        > study("Penalty").vary("alpha", [1, 100]).trial(|v| samples.fit(ridge(v.alpha))).run()"#,
        |draft, call| draft.study.vary(factor(call, false)?),
    );
    setter(
        "choose",
        r#"
        (name, levels, optional = [])
        Adds a setting: for each arm and fold, the level with the best mean validation metric counts.
        > study("Penalty").choose("alpha", [1, 100]).metric("rmse").trial(|v| samples.fit(ridge(v.alpha))).run()"#,
        |draft, call| draft.study.vary(factor(call, true)?),
    );
    setter(
        "seeds",
        "
        (count)
        How many seeds each arm has. The default is 3, or 1 if all models are deterministic, as `ridge` and `logistic`
        are. A seed fixes the initial weights, the order of samples and dropout.
        > design.seeds(5).run()",
        |draft, call| draft.study.set_seeds(call.take("a number of seeds")?).map(|()| draft.has_explicit_seeds = true),
    );
    setter(
        "alpha",
        r#"
        (chance)
        The significance level: the chance of any false verdict in one family of comparisons. The default is 0.05.
        > design.alpha(0.01).compare("lookback", 5, 1).run()"#,
        |draft, call| draft.study.set_alpha(call.take("a chance such as 0.05")?),
    );
    setter(
        "costs",
        r#"
        (rows)
        For classes, what each mistake costs: a row for each actual class, and a column for each predicted one.
        > let classes = prices.windows("volume", 5).target(traded_return().classes(2));
        > study("Costs").costs([[0, 3], [1, 0]]).trial(|v| classes.fit(logistic())).run()"#,
        |draft, call| Costs::new(&call.options::<CostRows>()?.rows).map(|costs| draft.study.costs = Some(costs)),
    );
    setter(
        "metric",
        r#"
        (name)
        The metric of choices and comparisons, such as `"rmse"`, `"mape"`, `"ic"`, `"accuracy"` or `"macro_f1"`.
        > design.metric("rmse").compare("lookback", 5, 1).run()"#,
        |draft, call| call.text("a metric's name").map(|name| draft.study.metric = Some(name)),
    );
    setter(
        "trial",
        r#"
        (closure)
        What is trained for each arm. The closure gets a map of the arm's levels, and ends in `.fit(...)`, or in `()`
        to skip the arm.
        > study("Model").vary("linear", [true, false])
        >     .trial(|v| samples.fit(if v.linear { ridge() } else { trees(5) })).run()"#,
        |draft, call| call.take("a closure such as |v| ...").map(|closure| draft.trial = Some(closure)),
    );
    setter(
        "compare",
        r#"
        (factor, level, reference, within = (), metric = (), exploratory = ())
        Asks for a verdict on `level` against `reference`, which is another level or a baseline such as `"no_change"`.
        It is skipped if a level does not run.
        - `within`: another factor, for each of whose levels it answers
        - `metric`: by default the study's
        - `exploratory`: puts it in a second family, so that it does not weaken the primary comparisons; by default,
          if it has `within`
        > design.compare("lookback", 5, "no_change", #{ metric: "rmse" }).run()"#,
        |draft, call| {
            let (factor, level, reference) = (
                call.text("a factor's name")?,
                call.value("a level")?,
                call.value("a level or baseline to hold it against")?,
            );
            let Compare { within, metric, exploratory } = call.options()?;
            draft.study.comparisons.push(Comparison {
                factor,
                level,
                reference,
                is_exploratory: exploratory.unwrap_or(within.is_some()),
                within,
                metric,
                origin: call.origin.clone(),
            });
            Ok(())
        },
    );
    for Judge { name, read, on_study, .. } in TOOLS {
        binder.method(name, on_study, move |mut draft: Draft, call| draft.study.judge_by(read(call)?).map(|()| draft));
    }
    binder.method(
        "run",
        "
        Trains what the store lacks, prints the findings, writes the outputs, and gives the finished study.
        > design.run().results",
        run,
    );
    for (table, text) in [
        ("results", "The rows of results.csv, known when the last outcome was."),
        ("comparisons", "The rows of comparisons.csv, known when the last outcome was."),
        ("predictions", "The test predictions with each factor, `seed` and `fold`, each known when it was made."),
        ("outcomes", "The test predictions with `actual`, each known when its outcome was."),
    ] {
        let doc = format!("{text}\n> design.compare(\"lookback\", 5, 1).run().{table}");
        let session = binder.session.clone();
        binder.property(table, &doc, move |study: Finished| study.table(table, &session));
    }
}

fn factor(call: &mut Call<'_>, chosen: bool) -> Result<Factor> {
    let (name, usual) = (call.text("a factor's name")?, call.values("an array of levels")?);
    let mut idle = [usual.clone(), call.options::<Vary>()?.optional].concat();
    let levels = call.session.settings.list(&name, &idle)?.unwrap_or(usual);
    idle.retain(|level| !levels.contains(level));
    Ok(Factor { name, levels, idle, chosen })
}

fn run(Draft { mut study, trial, mut has_explicit_seeds, number }: Draft, call: &mut Call<'_>) -> Result<Finished> {
    lock(&call.session.trace).declared_studies[number] = None;
    call.finish()?;
    let trial =
        trial.ok_or_else(|| Error::script("the study has no trial").hint("add .trial(|v| ...) before .run()"))?;
    if let Some(Value::Integer(seeds)) = call.session.settings.value("seeds", &Value::Integer(0))? {
        study.set_seeds(seeds)?;
        has_explicit_seeds = true;
    }
    let mut arms = Vec::new();
    for levels in study.combinations()? {
        let named = study
            .factors
            .iter()
            .zip(&levels)
            .map(|(factor, level)| (factor.name.as_str().into(), to_dynamic(level.clone())));
        let returned = call.invoke(&trial, named.collect::<Map>().into())?;
        let found = call.type_of(&returned);
        match returned.flatten().try_cast_result::<Fit>() {
            Ok(fit) => arms.push(Arm { levels, fit: call.session.defaults.apply_to_fit(fit)? }),
            Err(skipped) if skipped.is_unit() => {}
            Err(_) => {
                return Err(Error::script(format!("the trial's closure gave: {found}"))
                    .hint("end it in .fit(model), or give () to skip an arm"));
            }
        }
    }
    if !has_explicit_seeds && call.session.defaults == Defaults::Current {
        study.reduce_default_seeds(&arms);
    }
    call.session.run_study(&study, &arms, call.origin.clone())
}
