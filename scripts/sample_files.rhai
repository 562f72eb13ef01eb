//! Writes a simulated market as CSV files under --out, as a vendor might: a file of prices for each stock, and headlines.

let data = simulate(#{ symbols: 12, days: 500, effect: 0.2, seed: param("seed", 1) });

for symbol in data.prices.symbols() {
    data.prices.only(symbol).write(`prices/${symbol}.csv`, ["date", "open", "high", "low", "close", "adj_close", "volume"]);
}
data.news.write("headlines.csv", ["published", "symbol", "title", "label"]);
print("Wrote prices/*.csv and headlines.csv. None of it is real.");
