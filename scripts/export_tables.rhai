//! Writes features, predictions and a summary under --out, for pandas, a spreadsheet or a paper.

let days = dataset().prices.indicators().select(["adj_close", "momentum_rsi", "volatility_bbw"]);
days.write("features.parquet");

let run = study("RSI and band width")
    .vary("lookback", [1, 5])
    .trial(|v| days.windows(["momentum_rsi", "volatility_bbw"], v.lookback).target(close_return()).fit(ridge()))
    .run();

run.outcomes.filter(col("seed") == 0).select(["lookback", "predicted", "actual"]).write("outcomes.csv");
run.results
    .filter(col("baseline").is_missing())
    .group("lookback", #{ rmse: col("rmse").mean() })
    .write("summary.md", ["lookback", "rmse"])
    .write("summary.tex", ["lookback", "rmse"]);
