//! The hybrid attention network over an input of headlines called `news`, and its arms with attention removed.

/// The five arms of the source. A name lists the levels at which a plain mean replaces attention.
/// > print(han::arms())
fn arms() {
    ["full", "no_word", "no_word_news", "no_word_day", "none"]
}

/// All eight combinations.
/// > print(han::all_arms())
fn all_arms() {
    arms() + ["no_news", "no_day", "no_news_day"]
}

/// An arm's network for three classes: `han::network("no_word")`.
fn network(arm) {
    network(arm, #{})
}

/// The same with options: `score` (sigmoid, tanh or linear), `width` and `frozen` for the word vectors, `units` for
/// each direction of the GRU, and `outputs`.
/// > prices.headlines(news.segment()).target(traded_return().classes(3))
/// >     .fit(han::network("no_word", #{ score: "tanh" }))
fn network(arm, options) {
    let known = ["score", "width", "frozen", "units", "outputs"];
    for name in options.keys() {
        if name !in known { throw `unknown option ${name}; the choices are ${known}`; }
    }
    if arm !in all_arms() { throw `unknown arm ${arm}; the choices are ${all_arms()}`; }
    let score = options.get("score") ?? "sigmoid";

    let words = input("news").embedding(#{ width: options.get("width"), frozen: options.get("frozen") ?? false });
    let headlines = pool(words, arm, "word", score);
    let days = pool(headlines, arm, "news", score).gru(options.get("units") ?? 64, #{ bidirectional: true });
    pool(days, arm, "day", score).dense(64, "relu").dense(32, "relu").dense(options.get("outputs") ?? 3)
}

private fn pool(items, arm, level, score) {
    if arm == "none" || level in arm.split("_") { items.mean() } else { items.attention_pool(score) }
}
