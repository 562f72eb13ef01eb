//! Samples, targets, splits and networks.

use std::num::NonZeroUsize;
use std::sync::Arc;

use rhai::Dynamic;
use serde::Deserialize;

use crate::error::Result;
use crate::models::Model;
use crate::models::net::{ClassWeights, Network, Node};
use crate::models::polarity::Polarity;
use crate::models::ridge::Ridge;
use crate::models::trees::Trees;
use crate::samples::{Classes, Learn, Samples, Split, Target, Vif, input_kinds};
use crate::script::Effort;
use crate::script::call::{Binder, Call, Held};
use crate::sentiment::{self, Classify, ClassifyLike};
use crate::study::Fit;
use crate::table::{Plan, lock};

impl Held for Samples {
    const NAME: &'static str = "samples";
}

impl Held for Target {
    const NAME: &'static str = "target";
}

impl Held for Fit {
    const NAME: &'static str = "trial";
}

impl Held for Node {
    const NAME: &'static str = "network";
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NextClose {
    #[serde(default)]
    learn: Learn,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Horizon {
    days: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InClasses {
    classes: Classes,
    names: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Logistic {
    c: Option<f64>,
    class_weights: Option<ClassWeights>,
}

fn add_input(samples: Samples, kind: &str, call: &mut Call<'_>) -> Result<Samples> {
    let tables = std::iter::from_fn(|| call.optional()).collect();
    // `()` stands for an optional table that is left out, so that a parameter can choose.
    call.optional::<()>();
    samples.with_input(input_kinds().build(kind, call.arguments()?)?, tables)
}

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder
        .engine
        .register_type_with_name::<Split>("split")
        .register_type_with_name::<Arc<dyn Model>>("model")
        .register_type_with_name::<Vif>("vif");

    binder.topic = "Samples";
    binder.function(
        "vif",
        r#"
        (columns, threshold = 5)
        For `windows`: those of the columns that are not collinear in training. The one with the largest variance
        inflation factor goes until all are under the threshold.
        > prices.windows(["volume", vif(["open", "high", "low"])], 5).target(next_close()).fit(ridge())"#,
        |call| call.options::<Vif>(),
    );
    let doc = r#"
        (columns, lookback, name = "window", rebase = [], base = (), missing = "carry", clip = 5)
        Makes a sample of each row, with an input of shape `[lookback, columns]`: that symbol's last rows up to day T,
        z-scored on training. Calling it again with a `name` adds another input.
        - `columns`: names; `"trend_*"` for all that start so; or `vif(...)`
        - `rebase`, `base`: columns to divide by the window's last `base`, by default each by itself. `adj_close`
          always is
        - `missing`: `"carry"` the symbol's last value, take the `"mean"` of training, or `"drop"` the sample
        - `clip`: the largest z-score
        > prices.windows(["open", "close"], 20, #{ rebase: ["open", "close"], base: "close" })
        >     .target(next_close()).fit(ridge())"#;
    binder.method("windows", doc, |table: Plan, call| {
        Samples::new(table, call.origin.clone())?.with_window(call.options()?)
    });
    binder.method("windows", doc, |samples: Samples, call| samples.with_window(call.options()?));
    for (kind, doc) in input_kinds().documented() {
        binder.method(kind, doc, move |table: Plan, call| {
            add_input(Samples::new(table, call.origin.clone())?, kind, call)
        });
        binder.method(kind, doc, move |samples: Samples, call| add_input(samples, kind, call));
    }
    binder.method(
        "news_gap",
        r#"
        Why the news does not cover the training, validation and test parts, or `()` if it does.
        > print(prices.join(news.learn("label").daily_sentiment(prices)).windows("news_*", 1).news_gap())"#,
        |samples: Samples, call| {
            let (session, table) = (call.session, samples.table());
            let scores =
                |node: &&Plan| node.is::<Classify>() || node.is::<ClassifyLike>() || node.is::<sentiment::Learn>();
            let is_slow = table.nodes().iter().any(scores) && !session.evaluator.has_costly_parts(table);
            if session.effort == Effort::Check && session.scramble.is_none() && is_slow {
                let assumption = "The news has not been scored yet, and is assumed to cover every part of the split.";
                lock(&session.trace).remarks.insert(assumption.to_owned());
                return Ok(Dynamic::UNIT);
            }
            Ok(samples.news_gap(&call.session.evaluator)?.map_or(Dynamic::UNIT, Dynamic::from))
        },
    );

    binder.topic = "Targets and splits";
    binder.function(
        "next_close",
        r#"
        (learn = "return")
        The target of the next trading day's close, restated for that day's dividend or split, and decided at the
        close of T. The model learns the `"return"` or the `"level"`, and reports prices.
        > prices.windows("close", 5).target(next_close()).fit(ridge())"#,
        |call| Ok(Target::next_close(call.options::<NextClose>()?.learn)),
    );
    binder.function(
        "close_return",
        r#"
        (days = 1)
        The target of the adjusted return from the close of T over so many trading days, decided at that close.
        > prices.windows("volume", 5).target(close_return(5)).fit(ridge())"#,
        |call| Ok(Target::close_return(call.options::<Horizon>()?.days.unwrap_or(NonZeroUsize::MIN))),
    );
    binder.function(
        "traded_return",
        r#"
        (days = 1)
        The target of the adjusted return from the open of T+1 to the open so many days later, decided just before
        that first open.
        > prices.windows("volume", 5).target(traded_return()).fit(ridge())"#,
        |call| Ok(Target::traded_return(call.options::<Horizon>()?.days.unwrap_or(NonZeroUsize::MIN))),
    );
    binder.method(
        "classes",
        r#"
        (classes, names = ())
        The class of the target's return: a number of classes of equal size in training, or an array of cuts. A return
        equal to a cut is in the lower class. By default two are `down` and `up`, three `down`, `flat` and `up`, and
        more `q1` and on.
        > prices.windows("volume", 5).target(traded_return().classes([-0.01, 0.01])).fit(logistic())"#,
        |target: Target, call| {
            let InClasses { classes, names } = call.options()?;
            names.into_iter().try_fold(target.in_classes(classes)?, Target::with_names)
        },
    );
    binder.function(
        "reaction",
        r#"
        For rows with an event, the target of the return from the close of T until the event is priced in.
        > prices.join(data.earnings.reactions(prices)).windows("volume", 5).target(reaction())"#,
        |_| Ok(Target::reaction()),
    );
    binder.method(
        "target",
        r#"
        (target)
        Sets what is predicted. Targets read the dataset's own bars, whatever the script did to its table.
        > prices.windows("volume", 5).target(close_return()).fit(ridge())"#,
        |samples: Samples, call| samples.with_target(call.take("a target such as next_close()")?),
    );

    binder.function(
        "holdout",
        r#"
        (train = 0.7, validation = 0.1)
        One split by date, whose rest is the test. Each size is a share, a number of days, or the part's last date.
        > samples.split(holdout("2018-05-31", 20)).fit(ridge())"#,
        |call| Ok(Split::Holdout(call.options()?)),
    );
    binder.function(
        "walk_forward",
        "
        (folds = 4, test = 0.2, validation = 0.1, train = ())
        The last `test` of the dates in `folds` equal parts. Each fold validates on the dates before its test, and
        trains on the `train` before those, by default all. Sizes are shares or numbers of days.
        > samples.split(walk_forward(2, 40)).fit(ridge())",
        |call| Ok(Split::WalkForward(call.options()?)),
    );
    binder.method(
        "split",
        "
        (split)
        Sets how the dates are divided. The default is `walk_forward(5, 0.75)`, without the early folds that lack rows
        or news. `()` keeps the default.
        > samples.split(holdout(0.6, 0.2)).fit(ridge())",
        |samples: Samples, call| match call.optional() {
            Some(()) => Ok(samples),
            None => samples.with_split(call.take("holdout(...) or walk_forward(...)")?),
        },
    );

    binder.topic = "Layers";
    binder.function(
        "input",
        r#"
        (name)
        The start of a network: the samples' input of this name. A window has the shape `[steps, columns]`.
        > samples.fit(input("window").flatten().dense(1))"#,
        |call| Ok(Node::input(&call.text("an input's name")?, call.origin.clone())),
    );
    for (name, doc) in binder.session.layers.documented() {
        binder.method(name, doc, move |node: Node, call| {
            let inputs = std::iter::successors(Some(node), |_| call.optional()).collect();
            Node::apply(call.session.layers.build(name, call.arguments()?)?, inputs, call.origin.clone())
        });
    }
    binder.topic = "Models";
    binder.function(
        "ridge",
        r#"
        (alpha = [1, 10, 100, 1e3, 1e4, 1e5, 1e6], class_weights = "equal")
        Ridge regression on the flattened windows, with the penalty that does best on validation. For classes it is a
        logistic regression with C = 1 / `alpha`.
        > samples.fit(ridge(100))"#,
        |call| Ok(Arc::new(call.options::<Ridge>()?) as Arc<dyn Model>),
    );
    binder.function(
        "logistic",
        r#"
        (c = 1, class_weights = "equal")
        Multinomial logistic regression on the flattened windows. `class_weights` can be `"balanced"`; both options
        are scikit-learn's.
        > prices.windows("volume", 5).target(traded_return().classes(3)).fit(logistic(0.1, "balanced"))"#,
        |call| {
            let Logistic { c, class_weights } = call.options()?;
            Ok(Arc::new(Ridge::logistic(c.unwrap_or(1.0), class_weights.unwrap_or(ClassWeights::Equal))?)
                as Arc<dyn Model>)
        },
    );
    binder.function(
        "trees",
        "
        (rounds = 300, depth = 4, learning_rate = 0.05, min_leaf = 50, l2 = 1, rows = 0.8, columns = 0.8,
        patience = 30)
        Gradient-boosted trees on the flattened windows. `rows` and `columns` are the shares that a round samples, and
        `patience` is in rounds without a better validation loss.
        > samples.fit(trees(#{ rounds: 10, depth: 2 }))",
        |call| Ok(Arc::new(call.options::<Trees>()?) as Arc<dyn Model>),
    );
    binder.method(
        "fit",
        r#"
        (model, epochs = 200, batch = 32, learning_rate = 1e-4, patience = 20, plateau_patience = 10,
        plateau_factor = 0.1, weight_decay = 0, clip = (), steps = (), loss = (), class_weights = "equal")
        A trial: these samples and a model. The options are those of a network, which Adam trains. `ridge`, `logistic`
        and `trees` take none, and `svm` lists those of a classifier of headlines.
        - `patience`: stops after so many epochs without a better validation loss
        - `plateau_patience`, `plateau_factor`: cut the rate as PyTorch's `ReduceLROnPlateau` does
        - `clip`: the largest norm of the whole gradient
        - `steps`: in an epoch; by default one pass
        - `loss`: `"mse"` (the default), `"mae"`, `"huber"` or `"directional"`; for classes `"cross_entropy"`
        - `class_weights`: `"equal"` or `"balanced"`
        > samples.fit(input("window").gru(8).last().dense(1), #{ epochs: 10, learning_rate: 1e-3 })"#,
        |samples: Samples, call| {
            if let Some(model) = call.optional() {
                return Fit::new(samples, model);
            }
            if let Some(classifier) = call.optional() {
                return Fit::new(samples, Arc::new(Polarity { classifier, procedure: call.options()? }));
            }
            let output = call.take("a network such as models::tegru(), or ridge() or trees()")?;
            Fit::new(samples, Arc::new(Network::new(output, call.options()?)?))
        },
    );
    binder.method(
        "ensemble",
        r#"
        (size)
        A seed ensemble: each trial trains the model `size` times, up to 100, and forecasts with their mean.
        > samples.fit(trees(5)).ensemble(3)"#,
        |fit: Fit, call| fit.to_ensemble(call.count("a number of members")?),
    );
}
