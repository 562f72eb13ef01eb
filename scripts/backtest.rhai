//! What do fees leave of a simple rule? Backtests last week's losers, with no model, at three costs.

let prices = dataset(#{ symbols: 40 }).prices;
let scores = prices.add("score", -col("adj_close").change(5));

for fee in param("fee", [0.0, 0.0005, 0.0015]) {
    print(`With a fee of ${fee}`);
    let run = scores.backtest(prices, top_k(param("k", 5)), #{ fee: fee });
    print(`${run.orders.filter(!col("reason").is_missing()).rows()} orders were not filled as wanted.`);
}
