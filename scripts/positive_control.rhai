//! A positive control: past volatility tells which third of the returns a stock falls in. A sound study finds that.
import "std/factors" as factors;

let days = dataset(#{ symbols: 20 }).prices.add(#{
    change: col("adj_close").change(),
    volatility: factors::volatility(20),
});

study("Does volatility predict the tercile of the next return?")
    .vary("inputs", ["change", "volatility"])
    .metric("log_loss")
    .trial(|v| days
        .windows(if v.inputs == "change" { ["change"] } else { ["change", "volatility"] }, 1)
        .target(close_return().classes(3))
        .fit(logistic()))
    .compare("inputs", "volatility", "change")
    .run();
