//! Does news help to forecast tomorrow's close?
import "std/models" as models;
import "std/scenarios" as scenarios;

let data = dataset(#{ symbols: 4, effect: param("effect", 0.5) });   // --data DIR, or this simulated market
let days = data.prices.indicators();
let sentiment = scenarios::sentiment(data);

study("What helps to forecast the next close")
    .vary("scenario", ["UNI", "OTI", "ETI", "CAS", "ETS"], #{ optional: ["placebo"] })
    .seeds(4)
    .trial(|v| scenarios::table(v.scenario, days, sentiment)
        .windows(scenarios::inputs(v.scenario), 5)
        .target(next_close())
        .split(holdout(0.7, 0.1))
        .fit(models::tegru(), #{ epochs: param("epochs", 5), learning_rate: 1e-3 }))
    .compare("scenario", "ETI", "UNI")      // what indicators add to the price alone
    .compare("scenario", "CAS", "UNI")      // what news adds to it
    .compare("scenario", "ETS", "ETI")      // and to the indicators
    .compare("scenario", "placebo", "UNI")  // what news from other dates adds
    .run();
