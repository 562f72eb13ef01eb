//! CStock: a BiLSTM over prices beside a contextual LSTM over keywords, and its arms with a part removed.

/// The whole network, the one whose LSTM over keywords is not told the stock, and the one that reads prices alone.
/// > print(cstock::arms())
fn arms() {
    ["full", "no_topic", "no_text"]
}

/// The samples of an arm: 50 days of prices relative to the last close, and of the keywords in the segmented `news`.
fn samples(arm, prices, news) {
    samples(arm, prices, news, #{})
}

/// The same with the options of `keywords`, whose `days` are those of the prices too.
/// > cstock::samples("full", prices, news.segment(), #{ days: 10 }).target(traded_return().classes(2))
fn samples(arm, prices, news, options) {
    check(arm);
    // Adjusted, so that a split or a dividend within the window is no move.
    let factor = col("adj_close") / col("close");
    let levels = ["adj_open", "adj_high", "adj_low", "adj_close"];
    let samples = prices
        .add(#{
            adj_open: col("open") * factor,
            adj_high: col("high") * factor,
            adj_low: col("low") * factor,
            change: col("adj_close").change(1),
        })
        .windows(levels + ["change"], options.get("days") ?? 50, #{ rebase: levels, base: "adj_close" });
    switch arm {
        "full" => samples.keywords(news, options).stock_id(),
        "no_topic" => samples.keywords(news, options),
        _ => samples,
    }
}

/// An arm's network for two classes: `cstock::network("full")`.
fn network(arm) {
    network(arm, #{})
}

/// The same with other sizes: the LSTMs' `units`, the `width` of a keyword's vector and of the `topic`, the
/// convolution's `filters`, and `outputs`.
/// > cstock::samples("full", prices, news.segment(), #{ days: 10 }).target(traded_return().classes(2))
/// >     .fit(cstock::network("full", #{ units: 16 }))
fn network(arm, sizes) {
    check(arm);
    let s = #{ units: 64, width: 64, topic: 16, filters: 64, outputs: 2 };
    for name in sizes.keys() {
        if name !in s { throw `unknown size "${name}": the choices are ${s.keys()}`; }
    }
    s += sizes;

    let joined = input("window").lstm(s.units, #{ layers: 2, bidirectional: true }).last();
    if arm != "no_text" {
        let days = input("keywords").embedding(s.width).weighted_sum();
        let states = if arm == "full" {
            days.lstm(input("stock").embedding(s.topic).mean(), s.units, #{ layers: 2 })
        } else {
            days.lstm(s.units, #{ layers: 2 })
        };
        joined = joined.concat(states.conv1d(s.filters, 3, #{ activation: "relu" }).max());
    }
    joined.dense(64, "relu").dense(s.outputs)
}

private fn check(arm) {
    if arm !in arms() { throw `unknown arm ${arm}; the choices are ${arms()}`; }
}
