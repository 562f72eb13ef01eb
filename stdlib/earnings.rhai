//! The inputs and models of the earnings study.
import "std/scenarios" as scenarios;

/// A row for each stock and calendar day, with momentum, the ratios known by then, and its events.
/// > earnings::days(data)
fn days(data) {
    let close = col("adj_close");
    let days = data.prices.add(#{ momentum_5: close.change(5), momentum_10: close.change(10) }).calendar_days();
    if data.has("fundamentals") { days = days.ratios(data.fundamentals); }
    days.join(data.earnings.reactions(data.prices))
}

/// `days` with the mean probabilities of each day's headlines, up to its close. `per_day` is as for `scenarios::headlines`.
/// > earnings::with_sentiment(earnings::days(data), data, ())
fn with_sentiment(days, data, per_day) {
    let scored = scenarios::headlines(data, #{ aspects: false, direct: true, per_day: per_day });
    days.join(scored.by_trading_day(days).group(["symbol", "date"], #{
        p_negative: col("p_negative").mean(), p_neutral: col("p_neutral").mean(), p_positive: col("p_positive").mean(),
    }))
}

/// The names of the inputs that `days` has.
/// > print(earnings::inputs(earnings::days(data)))
fn inputs(days) {
    let names = days.columns();
    names.filter(|name| ["adj_close", "momentum_", "ratio_", "no_filing", "p_"].some(|start| name.starts_with(start)))
}

/// `samples` fitted by the model called `name`: "logistic", "lstm" or "transformer".
/// > let events = earnings::days(data).windows("momentum_*", 30).target(reaction().classes([-0.03, 0.03]));
/// > earnings::fitted(events, "lstm", 15)
fn fitted(samples, name, epochs) {
    fitted(samples, name, epochs, 5e-5)
}

/// The same with another learning rate than 0.00005 for the networks.
fn fitted(samples, name, epochs, learning_rate) {
    let training = #{ epochs: epochs, batch: 8, learning_rate: learning_rate, class_weights: "balanced" };
    switch name {
        "logistic" => samples.fit(logistic(#{ class_weights: "balanced" })),
        "lstm" => samples.fit(input("window").lstm(64, #{ layers: 2, dropout: 0.5 }).last().dense(3), training),
        "transformer" => samples.fit(
            input("window").dense(64).positions("sinusoidal")
                .encoder(#{ heads: 4, ffn: 256, layers: 2, dropout: 0.5 }).mean().dense(3),
            training),
        _ => throw `unknown model ${name}; the choices are logistic, lstm and transformer`,
    }
}
