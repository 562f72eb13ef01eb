//! A handful of price factors, as column expressions on a dataset's prices. Each is known at the close of its day.

/// The adjusted return over the last `days`.
/// > prices.add("x", factors::past_return(5))
fn past_return(days) { col("adj_close").change(days) }

/// The return over the last `days`, leaving out the latest `skip`, which tend to reverse.
/// > prices.add("x", factors::momentum(60, 5))
fn momentum(days, skip) { col("adj_close").change(days - skip).lag(skip) }

/// The standard deviation of the last `days` daily returns.
/// > prices.add("x", factors::volatility(20))
fn volatility(days) { col("adj_close").change(1).rolling_std(days) }

/// The largest of the last `days` daily returns.
/// > prices.add("x", factors::best_day(20))
fn best_day(days) { col("adj_close").change(1).rolling_max(days) }

/// How far the close is below its highest of the last `days`, as a share.
/// > prices.add("x", factors::below_high(60))
fn below_high(days) { 1 - col("adj_close") / col("adj_close").rolling_max(days) }

/// The money traded in a day.
/// > prices.add("x", factors::traded())
fn traded() { col("volume") * col("close") }

/// The money traded lately, over the usual.
/// > prices.add("x", factors::volume_surge(5, 60))
fn volume_surge(recent, usual) { traded().rolling_mean(recent) / traded().rolling_mean(usual) }

/// Amihud's illiquidity, as a ratio of sums so that a suspended day does not leave it undefined.
/// > prices.add("x", factors::illiquidity(20))
fn illiquidity(days) { col("adj_close").change(1).abs().rolling_sum(days) / traded().rolling_sum(days) }

/// The return from the open to the close.
/// > prices.add("x", factors::intraday())
fn intraday() { col("close") / col("open") - 1 }

/// The usual set by name, for `add`.
/// > prices.add(factors::standard())
fn standard() {
    #{
        return_1: past_return(1),
        return_5: past_return(5),
        momentum_60: momentum(60, 5),
        volatility_20: volatility(20),
        best_day_20: best_day(20),
        below_high_60: below_high(60),
        volume_surge: volume_surge(5, 60),
        illiquidity_20: illiquidity(20),
        intraday: intraday(),
    }
}

/// The usual set as ranks within each day, which takes out the market's own moves and all outliers.
/// > prices.add(factors::ranked())
fn ranked() {
    let factors = standard();
    for name in factors.keys() {
        factors[name] = factors[name].rank();
    }
    factors
}
