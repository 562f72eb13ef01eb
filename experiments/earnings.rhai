//! Does the sentiment of the month before an earnings announcement tell which way the stock will react?
import "std/earnings" as earnings;

let full = param("scale", "quick", ["quick", "full"]) == "full";
let epochs = param("epochs", 15);
let threshold = param("threshold", 0.03);
let lookback = param("lookback", if full { 30 } else { 5 });
let learning_rate = param("learning_rate", if full { 5e-5 } else { 1e-3 });
// By default five folds test on the last 75% of the dates. folds=1 is the source's holdout.
let folds = param("folds", 0);
let split = switch folds { 0 => (), 1 => holdout(0.7, 0.1), _ => walk_forward(folds, 0.75) };

let data = dataset(#{ symbols: 80, days: 1000, effect: param("effect", 0.5) });   // --data DIR, or this simulated market
let plain = earnings::days(data);
let symbols = param("symbol", []);
if symbols.len() > 0 { plain = plain.only(symbols); }

study("Earnings reactions with and without sentiment")
    .vary("model", ["logistic", "lstm", "transformer"])
    .vary("inputs", ["sentiment", "plain"])
    .seeds(if full { 10 } else { 3 })
    .metric("macro_f1")
    .costs([[0, 1, 3], [1, 0, 1], [3, 1, 0]])       // rows: what happened; columns: what was predicted
    .trial(|v| {
        let days = if v.inputs == "plain" { plain } else { earnings::with_sentiment(plain, data, if !full { 8 }) };
        let samples = days.windows(earnings::inputs(days), lookback, #{ missing: "mean" })
            .target(reaction().classes([-threshold, threshold], ["DOWN", "NEUTRAL", "UP"]))
            .split(split);
        earnings::fitted(samples, v.model, epochs, learning_rate)
    })
    .compare("inputs", "sentiment", "plain")
    .compare("inputs", "sentiment", "plain", #{ within: "model" })
    .compare("inputs", "sentiment", "past_volatility", #{ within: "model" })
    .run();
