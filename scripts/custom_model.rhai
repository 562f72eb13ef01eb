//! Does TEGRU need its attention block? A model is a function, so removing a part needs no recompiling.

fn network(attention) {
    let steps = input("window").dense(32);
    if attention { steps = steps.positions("learned").encoder(#{ heads: 4, ffn: 64 }); }
    // A second input: where the stock stands among the others today.
    steps.gru(24).last().concat(input("ranks").flatten()).dense(16, "relu").dense(1)
}

let days = dataset().prices.add(#{
    change: col("adj_close").change(),
    range: col("high") / col("low") - 1,
    momentum: col("adj_close").change(20).rank(),
    turnover: (col("volume") / col("volume").rolling_mean(20)).zscore(),
});

study("Attention removal")
    .vary("attention", [true, false])
    .choose("lookback", [5, 10])
    .trial(|v| days
        .windows(["change", "range"], v.lookback)
        .windows(["momentum", "turnover"], 1, #{ name: "ranks" })
        .target(close_return())
        .split(walk_forward(2))
        .fit(network(v.attention), #{ epochs: param("epochs", 3), learning_rate: 1e-3 }))
    .compare("attention", true, false)
    .compare("attention", true, "no_change", #{ metric: "rmse" })
    .run();
