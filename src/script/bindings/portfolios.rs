//! Strategies, backtests and factor tests.

use crate::error::{Error, Result};
use crate::eval::{Strategy, Tool};
use crate::script::answers::{Finished, Judged};
use crate::script::call::{Binder, Call, Held};
use crate::table::Plan;

impl Held for Judged {
    const NAME: &'static str = "finished backtest or factor test";
}

type Reader = fn(&mut Call<'_>) -> Result<Tool>;

/// A way to judge scores.
pub(super) struct Judge {
    pub name: &'static str,
    pub read: Reader,
    /// Its documentation as a method of a table, and of a study.
    on_table: &'static str,
    pub on_study: &'static str,
}

pub(super) const TOOLS: [Judge; 2] = [
    Judge {
        name: "backtest",
        read: |call| Ok(Tool::Backtest(call.take("a strategy such as topk_dropout(30)")?, call.options()?)),
        on_table: r#"
            (prices, strategy, score = "score", fee = 0.0015, slippage = 0, delisting_loss = 0, random = 50)
            Trades on a table of `symbol`, `date` and scores at each next open, within the universe `prices`, and
            shows the figures beside the baselines.
            - `score`: the column; higher is better
            - `fee`, `slippage`: on each purchase and sale, as shares of the money and of the open
            - `delisting_loss`: the share of its last close that a vanished stock loses
            - `random`: how many random portfolios make the band
            > scores.backtest(prices, top_k(2), #{ fee: 0.001 })"#,
        on_study: r#"
            (strategy, score = (), fee = 0.0015, slippage = 0, delisting_loss = 0, random = 50)
            Backtests each arm's predictions too. The score is the predicted return, or for classes `"up"` (the
            default) or `"up_minus_down"`.
            > design.backtest(top_k(2)).compare("lookback", 5, "equal_weight", #{ metric: "sharpe" }).run()"#,
    },
    Judge {
        name: "factor_test",
        read: |call| Ok(Tool::FactorTest(call.options()?)),
        on_table: r#"
            (prices, score = "score", layers = 5, horizons = [1, 5, 10], neutralise = [])
            Measures how a table's scores order the traded returns that follow, within the universe `prices`.
            - `layers`: into how many each day's stocks are cut
            - `horizons`: holding periods in days, of which the first gives the main figures
            - `neutralise`: columns to regress out of each day's scores
            > scores.factor_test(prices, #{ layers: 2 })"#,
        on_study: r#"
            (score = (), layers = 5, horizons = [1, 5, 10], neutralise = [])
            Puts each arm's predictions through a factor test too. `score` is as for a study's `backtest`. By default
            the target's own horizon comes first.
            > design.factor_test(#{ layers: 2 }).compare("lookback", 5, 1, #{ metric: "rank_ic" }).run()"#,
    },
];

const BACKTEST: &str = "backtest(prices, top_k(2))";
const FACTOR_TEST: &str = "factor_test(prices, #{ layers: 2 })";

/// The tables of a result, each with what it holds and a call that gives it.
const TABLES: [(&str, &str, &str); 7] = [
    ("metrics", "Each figure with its interval, beside the baselines.", BACKTEST),
    ("counts", "How much was left out, unfilled or unusual, and why.", BACKTEST),
    ("daily", "A row for each day: a backtest's value, returns and costs, or a factor test's IC and layers.", BACKTEST),
    ("orders", "A backtest's orders, with what was filled, or else the reason.", BACKTEST),
    ("holdings", "A backtest's shares, values and weights at each close.", BACKTEST),
    ("layers", "A factor test's mean return for each layer, with its interval.", FACTOR_TEST),
    ("decay", "A factor test's IC for each horizon, with its interval.", FACTOR_TEST),
];

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Portfolios";
    binder.engine.register_type_with_name::<Strategy>("strategy");
    binder.function(
        "topk_dropout",
        "
        (k, drop = 1, rebuild = false)
        The strategy of holding the top `k` in equal parts, and each day swapping at most the `drop` worst for better
        ones. With `rebuild`, it starts again from the top `k` at each fold.
        > scores.backtest(prices, topk_dropout(2))",
        |call| call.options().map(Strategy::TopkDropout),
    );
    binder.function(
        "top_k",
        r#"
        (k, weight = "equal", min_stocks = 0)
        The strategy of rebalancing to the top `k`: in `"equal"` parts, or by each `"score"` above zero. A day with
        fewer than `min_stocks` scores is spent in cash.
        > scores.backtest(prices, top_k(2, "score"))"#,
        |call| call.options().map(Strategy::TopK),
    );
    binder.function(
        "long_short",
        "
        (k)
        The strategy of being long the top `k` and short the bottom `k`, each side as large as the portfolio's value.
        > scores.backtest(prices, long_short(2))",
        |call| call.options().map(Strategy::LongShort),
    );
    binder.function(
        "long_flat",
        "
        (threshold = 0)
        The strategy of holding each stock while its score is above the threshold.
        > scores.backtest(prices, long_flat(0.01))",
        |call| call.options().map(Strategy::LongFlat),
    );
    binder.function(
        "buy_and_hold",
        "
        The strategy of buying the first day's universe and never selling. It reads no scores.
        > prices.backtest(prices, buy_and_hold())",
        |_| Ok(Strategy::BuyAndHold),
    );
    binder.function(
        "equal_weight",
        "
        The strategy of rebalancing to the whole universe. It reads no scores.
        > prices.backtest(prices, equal_weight())",
        |_| Ok(Strategy::EqualWeight),
    );
    binder.function(
        "target_weights",
        r#"
        The strategy of taking the scores as shares of the portfolio's value. Missing is 0 and negative is short, and
        a day's sum cannot exceed 1.
        > prices.add("score", 0.1).backtest(prices, target_weights())"#,
        |_| Ok(Strategy::TargetWeights),
    );

    for Judge { name, read, on_table, .. } in TOOLS {
        binder.method(name, on_table, move |scores: Plan, call| {
            let prices: Plan = call.take("the prices, such as data.prices")?;
            call.session.judge(read(call)?, scores, prices, call.origin.clone())
        });
        let session = binder.session.clone();
        let arguments = if name == "backtest" { "top_k(2)" } else { "" };
        let doc = format!("What the study's `{name}` found.\n> design.{name}({arguments}).run().{name}.metrics");
        binder.property(name, &doc, move |study: Finished| {
            let results = study.results(&session)?;
            results.reviews.iter().find(|review| review.tool.name() == name).cloned().map(Judged::Done).ok_or_else(
                || Error::script(format!("this study has no {name}")).hint(format!("add .{name}(...) before .run()")),
            )
        });
    }
    for (table, text, call) in TABLES {
        let session = binder.session.clone();
        binder.property(table, &format!("{text}\n> scores.{call}.{table}"), move |judged: Judged| {
            judged.review(&session)?.plan(table)
        });
    }
}
