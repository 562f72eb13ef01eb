//! Does trading volume add anything to past returns? A small study to edit: `ablate doc` lists the functions.

let data = dataset();                       // --data DIR, or a simulated market

// Features are column expressions. None can look past its own day.
let days = data.prices.add(#{
    change: col("adj_close").change(),
    surge: col("volume") / col("volume").rolling_mean(20),
});

// The arms that are compared, and the columns that each one reads.
let inputs = #{
    returns: ["change"],
    with_volume: ["change", "surge"],
};

study("Does volume help to forecast tomorrow's return?")
    .vary("inputs", inputs.keys())
    .seeds(3)
    .trial(|v| days
        .windows(inputs[v.inputs], 10)      // each sample sees 10 days
        .target(traded_return())            // from the next open to the one after; five folds test on the last 75% of the dates
        .fit(input("window").gru(16).last().dense(1), #{ epochs: param("epochs", 5), learning_rate: 1e-3 }))
    .metric("rmse")
    .compare("inputs", "with_volume", "returns")
    .compare("inputs", "with_volume", "no_change")
    .run();
