//! A large market from end to end: every indicator, one epoch of HAN and a backtest. 3,000 stocks have 10 million headlines.
import "std/han" as han;

let data = simulate(#{ symbols: param("stocks", 3000), days: 2520, headlines: 1.323, effect: 0.1 });
let days = data.prices.indicators().select(["momentum_rsi", "volume"]).filter((col("momentum_rsi") > 5) & (col("volume") > 0));
let news = data.news.select("title").clean_text().segment();

study("Scale")
    .seeds(1)
    .trial(|v| days.headlines(news).target(traded_return().classes(3)).split(holdout())
        .fit(han::network("full"), #{ epochs: 1, steps: param("steps", 200), batch: 64 }))
    .backtest(topk_dropout(30))
    .run();
