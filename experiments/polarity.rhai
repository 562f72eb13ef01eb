//! CE-SVM: can the polarity of headlines be learned from price moves, and can it be traded?
import "std/polarity" as polarity;

let full = param("scale", "quick", ["quick", "full"]) == "full";
// --data DIR, or this simulated market, whose news both describes its day and moves the next.
let effect = param("effect", 0.75);
let data = dataset(#{ symbols: 60, days: 750, effect: effect, same_day: min(0.65, 0.99 * sqrt(1.0 - effect * effect)) });

// Labels are moves against all of the dataset's stocks, whichever are chosen here.
let chosen = param("symbol", data.prices.symbols());
// folds=1 is the source's holdout.
let folds = param("folds", 3);
let split = if folds == 1 { holdout(0.7, 0.1) } else { walk_forward(folds, 0.6) };
let samples = polarity::samples(data, chosen, param("mentions", 0)).split(split);

let procedure = #{
    sample: param("sample", if full { 20000 } else if data.simulated { 3000 } else { 5000 }),
    goal: param("goal", 0.65),
    rounds: param("rounds", 10),
    phrase_weight: param("phrase_weight", 2.0),
};
let grid = if full { #{} } else { #{ c: [0.1, 1.0], gamma: [0.03, 0.3] } };
let cnn = polarity::cnn(param("epochs", if full { 20 } else { 4 }));

study("Three classifiers of headlines")
    .vary("classifier", ["svm", "bayes", "cnn"])
    .seeds(if full { 5 } else { 3 })
    .trial(|v| switch v.classifier {
        "svm" => samples.fit(svm("rbf", grid), procedure),
        "bayes" => samples.fit(naive_bayes(), procedure),
        "cnn" => samples.fit(cnn, procedure + #{ terms: 20000 }),
        _ => throw `unknown classifier ${v.classifier}; the choices are svm, bayes and cnn`,
    })
    // Hold a stock while its call is up, and cash otherwise.
    .backtest(long_flat(0.5), #{ fee: param("fee", 0.0015) })
    .compare("classifier", "svm", "majority", #{ metric: "mcc" })
    .compare("classifier", "svm", "majority", #{ exploratory: true })
    .compare("classifier", "svm", "bayes", #{ exploratory: true })
    .compare("classifier", "svm", "cnn", #{ exploratory: true })
    .compare("classifier", "svm", "buy_and_hold", #{ metric: "daily_return", exploratory: true })
    .compare("classifier", "svm", "buy_and_hold", #{ metric: "daily_return_before_fees", exploratory: true })
    .run();

let counts = [100, 200, 400, 800, 1600, 3200];
study("The SVM's kernel and number of terms")
    .vary("kernel", ["rbf", "polynomial", "sigmoid", "linear"])
    .vary("terms", if full { counts } else { [200, 800, 3200] }, #{ optional: counts })
    .seeds(if full { 5 } else { 3 })
    .trial(|v| samples.fit(svm(v.kernel, grid), procedure + #{ terms: v.terms }))
    .compare("kernel", "rbf", "polynomial")
    .compare("kernel", "rbf", "sigmoid")
    .compare("kernel", "rbf", "linear")
    .compare("terms", 800, 200)
    .compare("terms", 800, 3200)
    .run();
