//! The baselines that neural models often lose to: ridge and boosted trees on a handful of price factors.
import "std/factors" as factors;

let data = dataset(#{ symbols: 60 });       // --data DIR, or a simulated market in which prices predict nothing
let days = data.prices.add(factors::ranked());

study("Ridge and trees on price factors")
    .vary("model", ["ridge", "trees"])
    .seeds(3)
    .trial(|v| days
        .windows(factors::ranked().keys(), 1)
        .target(traded_return())
        .split(walk_forward(#{ folds: 2, test: 0.3 }))
        .fit(if v.model == "ridge" { ridge() } else { trees() }))
    .factor_test()
    .backtest(topk_dropout(param("k", 30)), #{ fee: param("fee", 0.0015) })
    .compare("model", "trees", "ridge", #{ metric: "rank_ic" })
    .compare("model", "ridge", "equal_weight", #{ metric: "sharpe" })
    .compare("model", "trees", "equal_weight", #{ metric: "sharpe" })
    .run();
