//! Retrains before each of four test periods. Is it better to learn from all of the past, or only from its end?

let days = dataset().prices.add("change", col("adj_close").change());
let folds = #{ folds: param("folds", 4), test: 0.4, validation: 0.1 };

study("Expanding or rolling training")
    .vary("past", ["all", "recent"])
    .choose("lookback", [2, 10])            // chosen in each fold, on its validation part
    .trial(|v| days
        .windows("change", v.lookback)
        .target(traded_return())
        .split(walk_forward(if v.past == "all" { folds } else { folds + #{ train: 0.25 } }))
        .fit(ridge()))
    .metric("rmse")
    .compare("past", "recent", "all")
    .run();
