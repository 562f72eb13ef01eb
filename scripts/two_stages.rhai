//! Does one model's forecast help another? The second study reads the first one's out-of-sample predictions.

let days = dataset().prices.add(#{ change: col("adj_close").change(), range: col("high") / col("low") - 1 });

let first = study("Stage 1: the week ahead")
    .seeds(1)
    .trial(|v| days.windows("change", 10).target(close_return(5)).split(walk_forward(3, 0.6)).fit(ridge()))
    .run();

// Each prediction is known when it was made, and holds no outcome.
let both = days.join(first.predictions.select("predicted"), #{ keep: "matched" });

study("Stage 2: tomorrow, with and without it")
    .vary("stacked", [true, false])
    .trial(|v| both.windows(if v.stacked { ["range", "predicted"] } else { ["range"] }, 1).target(close_return()).fit(trees()))
    .metric("rmse")
    .compare("stacked", true, false)
    .run();
