//! TEGRU: do technical indicators and news sentiment help to forecast the next close?
import "std/models" as models;
import "std/scenarios" as scenarios;

let full = param("scale", "quick", ["quick", "full"]) == "full";
let training = #{
    epochs: param("epochs", if full { 200 } else { 8 }),
    learning_rate: param("learning_rate", if full { 1e-4 } else { 1e-3 }),
};
// By default five folds test on the last 75% of the dates. folds=1 is the source's holdout.
let folds = param("folds", 0);
let split = switch folds { 0 => (), 1 => holdout(0.7, 0.1), _ => walk_forward(folds, 0.75) };

let data = dataset(#{ effect: param("effect", 0.5) });   // --data DIR, or this simulated market
let days = data.prices.indicators().between(param("from"), param("until"));
let symbols = data.prices.symbols();
if !full { symbols.truncate(8); }

// News scenarios run where the data allows, or when --set insists.
let labelling = #{ per_day: if full { () } else { 8 } };
let wanted = param("scenario", ["UNI", "OTI", "ETI", "CAS", "ETS"]);
if param("scenario") == () {
    let problem = scenarios::news_problem(data, days, split, labelling);
    if problem != () {
        print(`Running the price scenarios only: ${problem}.`);
        wanted.truncate(3);
    }
}

study("TEGRU feature scenarios")
    .vary("symbol", symbols)
    .vary("scenario", wanted, #{ optional: ["UNI", "OTI", "ETI", "CAS", "ETS", "placebo"] })
    .vary("model", ["tegru"], #{ optional: ["transformer", "informer", "fedformer"] })
    .vary("target", ["return"], #{ optional: ["level"] })
    .vary("loss", ["mse"], #{ optional: ["directional"] })
    .vary("select", ["entropy"], #{ optional: ["random", "all"] })
    .choose("lookback", if full { [5, 10, 20, 50, 100, 200] } else { [5] })
    .seeds(if full { 5 } else { 3 })
    .trial(|v| {
        let news = if scenarios::reads_news(v.scenario) { scenarios::sentiment(data, labelling + #{ select: v.select }) };
        scenarios::table(v.scenario, days, news).only(v.symbol)
            .windows(scenarios::inputs(v.scenario), v.lookback)
            .target(next_close(v.target))
            .split(split)
            .fit(models::named(v.model), training + #{ loss: v.loss })
    })
    .compare("scenario", "OTI", "UNI")
    .compare("scenario", "ETI", "UNI")
    .compare("scenario", "CAS", "UNI")
    .compare("scenario", "ETS", "ETI")
    .compare("scenario", "CAS", "UNI", #{ within: "symbol" })
    .compare("scenario", "ETS", "ETI", #{ within: "symbol" })
    .compare("scenario", "placebo", "UNI")
    .compare("model", "transformer", "tegru")
    .compare("model", "informer", "tegru")
    .compare("model", "fedformer", "tegru")
    .compare("target", "level", "return")
    .compare("loss", "directional", "mse", #{ metric: "acmape" })
    .compare("select", "entropy", "random")
    .compare("select", "entropy", "all")
    .run();
