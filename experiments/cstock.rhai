//! CStock: do a stock's keywords, and its identity as their topic, help to pick tomorrow's ten risers?
import "std/cstock" as cstock;

let full = param("scale", "quick", ["quick", "full"]) == "full";
let data = dataset(#{ symbols: 24, days: 500, effect: param("effect", 0.9), headlines: 1.0 });   // --data DIR, or this simulated market

// All stocks share one model. The quick scale takes 50 of them, evenly spread.
let symbols = data.prices.symbols();
let listed = symbols.len();
let stocks = param("stocks", if full { listed } else { 50 });
let chosen = param("symbol", symbols.filter(|symbol, at| at * stocks % listed < stocks));
let prices = data.prices.only(chosen).between(param("from"), param("until"));

let text = ["title", "body"].filter(|name| data.news.has(name));
let news = data.news.select(text).clean_text(text).segment();
let window = #{ days: param("days", if full { 50 } else { 5 }), per_day: param("keywords", 10) };

let training = #{
    epochs: param("epochs", if full { 100 } else { 4 }),
    steps: param("steps", if full { 400 } else { 300 }),
    batch: 32,
    learning_rate: param("learning_rate", 1e-3),
    patience: param("patience", 10),
};
// folds=1 is the source's split, which tests on the last 100 days.
let folds = param("folds", 3);
let split = if folds == 1 { walk_forward(1, 100, 100) } else { walk_forward(folds, 0.6) };
// Each day's ten likeliest risers, weighted by probability. A day with under 20 stocks is spent in cash.
let picks = top_k(param("k", min(10, chosen.len())), #{ weight: "score", min_stocks: min(20, chosen.len()) });

let design = study("CStock and the removal of its text and its topic")
    .vary("arm", cstock::arms())
    .seeds(if full { 5 } else { 3 })
    .metric("accuracy")
    .trial(|v| cstock::samples(v.arm, prices, news, window)
        .target(traded_return().classes([0.0]))
        .split(split)
        .fit(cstock::network(v.arm), training))
    .backtest(picks, #{ fee: param("fee", 0.0015) })
    .compare("arm", "full", "no_text")
    .compare("arm", "full", "no_topic")
    .compare("arm", "full", "majority");
for metric in ["daily_return_before_fees", "daily_return", "winning_days"] {
    design = design.compare("arm", "full", "equal_weight", #{ metric: metric, exploratory: true });
}
let figures = design.run().backtest.metrics;
let baseline = col("baseline").fill_missing("");
print(figures.filter(col("metric").is_in(["winning_days", "winning_days_before_fees"])
    & (baseline == "" | baseline == "equal_weight" & col("arm") == "full")));
