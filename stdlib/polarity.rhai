//! The samples and the text CNN of the polarity study.

/// One sample for each of the `chosen` stocks and each day, with the headlines since the last one, called up or down for
/// the next open to the open after. With `mentions` above 0, a headline has to name its company that often.
/// > polarity::samples(data, prices.symbols(), 0).fit(naive_bayes())
fn samples(data, chosen, mentions) {
    let text = ["title", "body"].filter(|name| data.news.has(name));
    let news = data.news.select(text + ["published"]);
    // A stock without headlines is no error here, as it would be in `only`.
    let covered = news.symbols().filter(|symbol| symbol in chosen);
    if covered.is_empty() { throw `the news has no headline for ${chosen}`; }
    news = news.only(covered).clean_text(text);
    if mentions > 0 { news = news.relevant(data.symbols, mentions); }
    data.prices.only(chosen).between(param("from"), param("until"))
        .fresh_headlines(news.phrases())
        .target(traded_return().classes([0.0]))
}

/// The text CNN as a classifier of each headline's first 30 words.
/// > polarity::samples(data, prices.symbols(), 0).fit(polarity::cnn(5))
fn cnn(epochs) {
    import "std/models" as models;
    let network = models::text_cnn(#{ width: 32, filters: 64 });
    per_headline(network, 30, #{ epochs: epochs, batch: 64, learning_rate: 0.003, patience: 2 })
}
