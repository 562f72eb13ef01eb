//! Are factors better as ranks or z-scores among the day's stocks than as they are?
import "std/factors" as factors;

fn scaled(factor, form) {
    switch form { "raw" => factor, "rank" => factor.rank(), "zscore" => factor.zscore() }
}

let prices = dataset(#{ symbols: 40 }).prices;

study("Cross-sectional scaling")
    .vary("form", ["raw", "rank", "zscore"])
    .trial(|v| prices
        .add(#{ week: scaled(factors::past_return(5), v.form), risk: scaled(factors::volatility(20), v.form) })
        .windows(["week", "risk"], 1)
        .target(traded_return())
        .fit(ridge()))
    .metric("rank_ic")
    .compare("form", "rank", "raw")
    .compare("form", "zscore", "raw")
    .run();
