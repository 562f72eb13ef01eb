//! Judges scores made elsewhere: --set scores=FILE, a Parquet file with `symbol`, `date` and `score`.
//! Without one, the score is last week's loss.
let data = dataset(#{ symbols: 60 });
let file = param("scores");
let scores = if file == () { data.prices.add("score", -col("adj_close").change(5)) } else { read(file) };

scores.factor_test(data.prices, #{ layers: 5, horizons: [1, 5, 10] });
scores.backtest(data.prices, topk_dropout(param("k", 30)), #{ fee: param("fee", 0.0015) });
