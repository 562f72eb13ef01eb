//! Does a feature of your own help? Here: the overnight gap, in units of the stock's recent volatility.

fn gap(days) {
    let open = col("open") * col("adj_close") / col("close");       // adjusted, so that a dividend is no gap
    (open / col("adj_close").lag() - 1) / col("adj_close").change().rolling_std(days)
}

let days = dataset().prices.add(#{ change: col("adj_close").change(), gap: gap(param("days", 20)).clip(-3, 3) });

study("The overnight gap")
    .vary("gap", [true, false])
    .trial(|v| days.windows(if v.gap { ["change", "gap"] } else { ["change"] }, 5).target(traded_return()).fit(ridge()))
    .metric("rmse")
    .compare("gap", true, false)
    .run();
