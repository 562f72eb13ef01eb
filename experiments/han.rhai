//! HAN: does attention over words, headlines or days help to pick stocks from their news?
import "std/han" as han;

let full = param("scale", "quick", ["quick", "full"]) == "full";
// --data DIR, or this simulated market.
let data = dataset(#{ symbols: 60, days: 500, effect: param("effect", 0.8), relevant: 0.2, decay: 0.5 });

// All stocks share one model. The quick scale takes 60 of them, evenly spread.
let symbols = data.prices.symbols();
let listed = symbols.len();
let stocks = param("stocks", if full { listed } else { 60 });
let chosen = param("symbol", symbols.filter(|symbol, at| at * stocks % listed < stocks));
let days = data.prices.only(chosen).between(param("from"), param("until"));

let text = ["title", "body"].filter(|name| data.news.has(name));
let news = data.news.select(text).clean_text(text).segment();
let vectors = if param("vectors") != () { word_vectors(param("vectors")) };
let samples = days
    .headlines(news, vectors, #{ days: 10, per_day: 5, words: 30 })
    .target(traded_return().classes(3))
    .split(walk_forward(param("folds", if full { 5 } else { 3 }), 0.6));

let frozen = param("frozen", false);
let training = #{
    epochs: param("epochs", if full { 100 } else { 5 }),
    steps: param("steps", if full { 200 } else { 100 }),
    batch: 64,
    learning_rate: param("learning_rate", if full { 1e-4 } else { 1e-3 }),
    weight_decay: param("weight_decay", 1e-5),
    patience: param("patience", if full { 10 } else { 4 }),
};
let factor = param("factor", "up", ["up", "up_minus_down"]);
let held = param("k", min(30, max(1, chosen.len() / 6)));

let design = study("HAN and the removal of its attention")
    .vary("arm", if full { han::all_arms() } else { han::arms() }, #{ optional: han::all_arms() })
    .vary("score", ["sigmoid"], #{ optional: ["tanh", "linear"] })
    .seeds(if full { 5 } else { 3 })
    .trial(|v| samples.fit(han::network(v.arm, #{ score: v.score, frozen: frozen }), training))
    .factor_test(#{ score: factor })
    .backtest(topk_dropout(held, #{ rebuild: true }), #{ score: factor, fee: param("fee", 0.0015) })
    .compare("arm", "full", "majority", #{ metric: "ic" });     // do the headlines predict at all?
for arm in han::all_arms().extract(1) {
    design = design.compare("arm", "full", arm, #{ metric: "ic", exploratory: arm != "none" });
}
design
    .compare("arm", "full", "none", #{ metric: "sharpe", exploratory: true })
    .compare("arm", "full", "equal_weight", #{ metric: "sharpe", exploratory: true })
    .compare("score", "tanh", "sigmoid", #{ metric: "ic" })
    .compare("score", "linear", "sigmoid", #{ metric: "ic" })
    .run();
