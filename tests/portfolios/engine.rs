//! The rules of trading, on cases small enough to work by hand, and the books on random faulty markets.

use std::collections::BTreeMap;

use ablate::random::Random;
use ablate::table::files;

use super::*;

/// Stocks that stay at 10, with these scores on each day, and one more day to trade on.
fn flat(scores: &[&[f64]]) -> Vec<Bar> {
    let days = |scores: &[f64]| scores.iter().chain(&[NONE]).map(|&score| (10.0, 10.0, score)).collect::<Vec<_>>();
    scores.iter().zip(["A", "B", "C", "D"]).flat_map(|(scores, symbol)| stock(symbol, &days(scores))).collect()
}

#[test]
fn a_case_worked_by_hand_with_limit_locks_a_missing_bar_and_a_false_price() {
    let a = [(10., 10., 3.), (10., 11., 3.), (11., 11., 1.), (9.9, 9.9, 1.), (10., 10., 1.), (10., 10., NONE)];
    let b = [(20., 20., 2.), (20., 20., 2.), (20., 21., 2.), (21., 21., 2.), (21., 22., NONE)];
    let c = [(5., 5., 1.), (5., 5., 1.), (5., 5., 3.), (5., 5., 3.), (5.5, 5.5, 3.), (5.5, 6.6, NONE)];
    let bars = [stock("600001", &a), stock("600002", &b), stock("600003", &c)].concat();
    let found = review(&bars, "p.backtest(p, topk_dropout(2), #{ fee: 0.01, slippage: 0.002 })");
    let expected = [
        "1 600001 buy",
        "1 600002 buy",
        "3 600001 sell locked at the lower limit",
        "4 600001 sell",
        "4 600003 buy locked at the upper limit",
        "5 600002 sell suspended",
        "5 600003 buy",
    ];
    assert_eq!(orders(&found), expected);

    // A purchase costs the open times 1.002 * 1.01, and a sale brings the open times 0.998 * 0.99.
    let (dear, cheap) = (1.002 * 1.01, 0.998 * 0.99);
    let (a, b) = (0.5 / dear / 10.0, 0.5 / dear / 20.0);
    let cash = a * 10.0 * cheap;
    let each = cash / dear;
    let values = [a * 11. + b * 20., a * 11. + b * 21., a * 9.9 + b * 21., cash + b * 22., b * 22. + each * 1.2];
    assert_close(&numbers(&found, "daily", "value"), &values, "value");
    assert_close(&numbers(&found, "daily", "cash"), &[0.0, 0.0, 0.0, cash, 0.0], "cash");
    assert_close(&numbers(&found, "holdings", "shares"), &[a, b, a, b, a, b, b, b, each / 5.5], "shares");
    assert_close(&numbers(&found, "daily", "return_before_fees")[..1], &[0.05 / dear], "return before fees");
    assert_close(&numbers(&found, "daily", "turnover")[..2], &[0.5 / dear, 0.0], "turnover");
    assert_close(&[figure(&found, "beyond_limit")], &[0.2 * each / values[3]], "beyond the limit");
}

#[test]
fn a_suspended_stock_cannot_be_sold_and_its_fall_is_taken_when_it_resumes() {
    let a = [(10., 10., 2.), (10., 10., 1.), (NONE, 10., 1.), (NONE, NONE, NONE), (7., 7., NONE)];
    let b = [(10., 10., 1.), (10., 10., 2.), (10., 10., 2.), (10., 10., 2.), (10., 10., NONE)];
    let found = review(&[stock("A", &a), stock("B", &b)].concat(), "p.backtest(p, top_k(1), #{ fee: 0 })");
    assert_eq!(orders(&found)[1..3], ["2 A sell suspended", "2 B buy not enough cash"]);
    assert_close(&numbers(&found, "daily", "value"), &[1.0, 1.0, 1.0, 0.7], "value");
    assert_eq!(count(&found, "orders not filled: suspended"), 2);
}

#[test]
fn a_stock_is_bought_only_while_it_is_a_member_and_sold_when_it_leaves() {
    let members = RecordBatch::try_from_iter([
        ("symbol", from_texts(["A", "B", "C"])),
        ("from", from_dates([date(2), date(0), date(0)])),
        ("to", from_dates([date(9), date(0), date(9)])),
    ]);
    let data = dataset(&flat(&[&[3.0; 3], &[2.0; 3], &[1.0; 3]]), Some(members.unwrap()));
    let found = run(&data, "p.backtest(p, topk_dropout(1))").unwrap().reviews.remove(0);
    assert_eq!(orders(&found), ["1 B buy", "2 B sell", "2 C buy", "3 C sell", "3 A buy"]);
    assert_eq!(count(&found, "scores left out: the stock was not in the universe"), 4);
}

#[test]
fn k_above_the_universe_holds_every_stock_even_one_listed_late() {
    let late = stock("C", &[(NONE, NONE, NONE), (10., 10., 0.), (10., 10., NONE)]);
    let bars = [flat(&[&[1.0, 1.0], &[2.0, 2.0]]), late].concat();
    for strategy in ["topk_dropout(30)", "top_k(30)"] {
        let found = review(&bars, &format!("p.backtest(p, {strategy}, #{{ fee: 0 }})"));
        assert_close(&numbers(&found, "holdings", "weight"), &[0.5, 0.5, 1. / 3., 1. / 3., 1. / 3.], strategy);
        assert_eq!(count(&found, "days with too few stocks for K"), 2);
    }
}

#[test]
fn equal_scores_and_a_day_without_scores_hold_the_portfolio_and_keep_their_rows() {
    let bars = flat(&[&[1.0, 5.0, NONE, 3.0], &[2.0, 5.0, NONE, 2.0], &[3.0, 5.0, NONE, 1.0]]);
    for strategy in ["topk_dropout(1)", "top_k(1)", "long_short(1)"] {
        let found = review(&bars, &format!("p.backtest(p, {strategy})"));
        assert!(orders(&found).iter().all(|order| order.starts_with(['1', '4'])), "{strategy}");
        assert_eq!(numbers(&found, "daily", "scored"), [3.0, 3.0, 0.0, 3.0]);
        assert_eq!(
            [count(&found, "days on which all scores were equal"), count(&found, "days without scores")],
            [1, 1]
        );
    }
}

#[test]
fn a_factor_test_gives_equal_scores_no_skill_and_counts_what_cannot_be_traded() {
    let days = |rise: f64, first_open| {
        [(10., 10., rise), (first_open, 10., 1.), (10. + rise, 10., NONE), (10., 10., rise), (10., 10., NONE)]
    };
    let bars = [stock("600001", &days(0.1, 10.)), stock("600002", &days(0.3, 10.)), stock("600003", &days(0.2, 11.))];
    let found = review(&bars.concat(), "p.factor_test(p, #{ layers: 2, horizons: 1 })");
    assert_close(&numbers(&found, "daily", "ic"), &[1.0, 0.0, NONE, NONE], "ic");
    assert_close(&numbers(&found, "daily", "top_minus_bottom"), &[0.02, 0.0, NONE, NONE], "spread");
    assert_close(&numbers(&found, "daily", "coverage"), &[1.0, 1.0, 0.0, 1.0], "coverage");
    assert_eq!(count(&found, "scores left out: the stock opened locked"), 1);
    assert_eq!(count(&found, "scores left out: the outcome is after the last price"), 3);
}

#[test]
fn a_stock_without_a_score_is_dropped_first_but_keeps_its_place_under_long_or_flat() {
    let bars = flat(&[&[3.0, NONE, -1.0], &[2.0, 1.0, 1.0], &[-1.0, -2.0, -2.0], &[NONE; 3]]);
    assert_eq!(orders(&review(&bars, "p.backtest(p, topk_dropout(2))"))[2..4], ["2 A sell", "2 C buy"]);
    let found = review(&bars, "p.backtest(p, long_flat(), #{ fee: 0 })");
    assert_eq!(orders(&found), ["1 A buy", "1 B buy", "3 A sell"]);
    assert_close(&numbers(&found, "daily", "cash"), &[0.5, 0.5, 0.75], "cash");
    assert_eq!(count(&found, "stocks of the universe that never have a score"), 1);
}

#[test]
fn a_day_with_too_few_scores_is_spent_in_cash() {
    let bars = flat(&[&[3.0; 3], &[1.0, NONE, 1.0]]);
    let found = review(&bars, r#"p.backtest(p, top_k(10, #{ weight: "score", min_stocks: 2 }), #{ fee: 0 })"#);
    assert_close(&numbers(&found, "holdings", "weight"), &[0.75, 0.25, 0.75, 0.25], "weight");
    assert_close(&numbers(&found, "daily", "cash"), &[0.0, 1.0, 0.0], "cash");
}

#[test]
fn a_change_of_fold_rebuilds_the_portfolio_only_on_request() {
    let bars = flat(&[&[4.0, 1.0], &[3.0, 2.0], &[2.0, 3.0], &[1.0, 4.0]]);
    let get_orders = |options: &str| {
        let scores = r#"p.add("fold", 1 * (col("date") > "2021-03-01"))"#;
        orders(&review(&bars, &format!("{scores}.backtest(p, topk_dropout(2, #{{ {options} }}), #{{ fee: 0 }})")))
    };
    assert_eq!(get_orders("")[2..], ["2 A sell", "2 D buy"]);
    assert_eq!(get_orders("rebuild: true")[2..], ["2 A sell", "2 B sell", "2 C buy", "2 D buy"]);
}

#[test]
fn scores_from_a_file_trade_at_the_first_open_after_their_date() {
    let folder = tempfile::tempdir().unwrap();
    let (path, saturday) = (folder.path().join("scores.parquet"), date(4) + 1);
    let file = RecordBatch::try_from_iter([
        ("symbol", from_texts(["A", "B", "A", "Z"])),
        ("date", from_dates([date(4), date(4), saturday, saturday])),
        ("factor", from_numbers(vec![1.0, 2.0, 3.0, 4.0])),
    ]);
    std::fs::write(&path, files::to_parquet(&file.unwrap()).unwrap()).unwrap();
    let inputs = Inputs {
        data: Some(dataset(&flat(&[&[NONE; 6], &[NONE; 6]]), None)),
        settings: [("file".to_owned(), path.display().to_string())].into(),
        out: Some(folder.path().to_owned()),
    };
    let script = r#"read(param("file")).backtest(dataset().prices, top_k(1), #{ score: "factor" })"#;
    let found = run_with(inputs, script).unwrap().reviews.remove(0);
    assert_eq!(orders(&found), ["5 A buy"]);
    assert_eq!([count(&found, "scores left out: a later one"), count(&found, "scores left out: the symbol")], [1, 1]);
    assert!(std::fs::read_to_string(folder.path().join("report.html")).unwrap().contains("Net value after fees"));
    assert!(folder.path().join("backtest-1/orders.parquet").exists());
}

#[test]
fn look_ahead_and_bad_input_are_refused_with_their_cause() {
    let bars = flat(&[&[1.0, 2.0, 3.0], &[2.0, 1.0, 1.0]]);
    let later = r#"p.join(p.group("symbol", #{ last: col("close").mean() }))"#;
    let cases = [
        (format!("{later}.backtest(p, top_k(1))"), "look-ahead: the row of A for 2021-03-01"),
        (format!("p.factor_test({later})"), "look-ahead"),
        (
            "p.backtest(p, top_k(1)).holdings.backtest(p, top_k(1), #{ score: \"weigth\" })".into(),
            "did you mean `weight`",
        ),
        ("p.backtest(p, target_weights())".into(), "2021-03-01: the target weights add up to 3"),
        ("p.add(\"symbol\", lit(\"A\")).backtest(p, top_k(1))".into(), "A has several scores on 2021-03-01"),
        ("p.add(\"symbol\", lit(\"Z\")).backtest(p, top_k(1))".into(), "6 scores left out: the symbol is not among"),
        ("p.backtest(p.filter(col(\"close\") < 0), top_k(1))".into(), "has no rows"),
        ("p.filter(col(\"close\") < 0).factor_test(p)".into(), "has no scores"),
        ("p.backtest(p, top_k(0))".into(), "a whole number, 1 or more"),
        ("p.backtest(p, top_k(1), #{ fee: 15 })".into(), "fee must be from 0 to 0.1"),
        ("p.backtest(top_k(1))".into(), "needs the prices"),
        ("p.factor_test(p, #{ horizons: [] })".into(), "horizons needs"),
        ("p.factor_test(p, #{ neutralise: \"secter\" })".into(), "did you mean `sector`"),
        ("p.factor_test(p).orders".into(), "unknown table `orders`"),
    ];
    for (script, cause) in cases {
        let message = refusal(&bars, &script);
        assert!(message.contains(cause), "{script}: {message}");
    }
}

#[test]
fn a_days_ic_is_known_only_at_the_open_that_ends_its_longest_horizon() {
    let bars = flat(&[&[1.0; 4], &[2.0; 4]]);
    let daily = review(&bars, "p.factor_test(p, #{ horizons: [1, 2] })").dated_table("daily").unwrap();
    assert_eq!(column::known_at(&daily).unwrap()[0], dataset(&bars, None).market().open(date(3)));
}

/// Late listings, delistings, suspensions with and without bars, limit locks, splits and missing scores.
fn faulty_market(random: &mut Random) -> Vec<Bar> {
    let mut bars = stock("600000", &[(10.0, 10.0, 0.0); 30]);
    for number in 1..8 {
        let (mut close, mut factor) = (50.0, 1.0);
        for day in random.below(12).saturating_sub(6)..(20 + random.below(20)).min(30) {
            let (luck, split) = (random.uniform(), if random.uniform() < 0.03 { 2.0 } else { 1.0 });
            let gap = if luck < 0.15 { [0.9, 1.1][random.below(2)] } else { 0.98 + 0.04 * random.uniform() };
            let open = close * gap / split;
            (close, factor) = (open * (0.97 + 0.06 * random.uniform()), factor * split);
            let score = if random.uniform() < 0.1 { NONE } else { random.normal().clamp(-1.0, 1.0) / 8.0 };
            let (symbol, volume) = (format!("60000{number}"), f64::from(luck < 0.85));
            let bar =
                Bar { symbol, date: date(day), open, close, adjusted: close * factor, volume, score, size: gap - 1.0 };
            bars.extend((luck < 0.95).then_some(bar));
        }
    }
    bars
}

fn every_strategy(bars: &[Bar]) -> Vec<Arc<Review>> {
    let strategies =
        "topk_dropout(3,2) top_k(3) long_short(2) long_flat() buy_and_hold() equal_weight() target_weights()";
    let call = |strategy| format!("p.backtest(p, {strategy}, #{{ slippage: 0.001, random: 0 }});");
    run(&dataset(bars, None), &strategies.split(' ').map(call).collect::<String>()).unwrap().reviews
}

#[test]
fn orders_at_an_open_do_not_depend_on_that_days_close_or_scores_or_anything_later() {
    for seed in 0..3 {
        let mut random = Random::new(seed);
        let bars = faulty_market(&mut random);
        let mut other = bars.clone();
        for bar in other.iter_mut().filter(|bar| bar.date >= date(12)) {
            let change = 0.95 + 0.1 * random.uniform();
            (bar.close, bar.adjusted, bar.score) = (bar.close * change, bar.adjusted * change, -bar.score);
            bar.open *= if bar.date > date(12) { change } else { 1.0 };
        }
        for (found, altered) in every_strategy(&bars).iter().zip(every_strategy(&other)) {
            let early = column::dates(&found.dated_table("orders").unwrap(), "date")
                .unwrap()
                .values()
                .partition_point(|&day| day <= date(12));
            assert!(early > 0);
            assert_close(
                &numbers(&altered, "orders", "filled")[..early],
                &numbers(found, "orders", "filled")[..early],
                "filled",
            );
        }
    }
}

#[test]
fn cash_plus_holdings_reconciles_with_the_orders_on_every_day() {
    for seed in 0..12 {
        let bars = faulty_market(&mut Random::new(seed));
        for found in every_strategy(&bars) {
            reconcile(&found, &bars);
        }
    }
}

/// Replays the orders against the raw bars.
fn reconcile(found: &Review, bars: &[Bar]) {
    let (orders, daily) = (found.dated_table("orders").unwrap(), &found.entries[0].seeds[0].1.daily);
    let [symbols, sides] = ["symbol", "side"].map(|name| column::texts(&orders, name).unwrap());
    let [filled, price, cost] = ["filled", "price", "cost"].map(|name| numbers(found, "orders", name));
    let (mut cash, mut shares, mut last_value) = (1.0, BTreeMap::<&str, f64>::new(), 1.0);
    let has_shorts = numbers(found, "holdings", "shares").iter().any(|&shares| shares < 0.0);
    let latest = |symbol: &str, date: i32| bars.iter().rfind(|bar| bar.symbol == symbol && bar.date <= date).unwrap();
    let first =
        |symbol: &str| bars.iter().find(|bar| bar.symbol == symbol).map(|bar| bar.adjusted / bar.close).unwrap();
    for (day, &today) in daily.dates.iter().enumerate() {
        for row in (0..orders.num_rows()).filter(|&row| column::dates(&orders, "date").unwrap().value(row) == today) {
            let (symbol, sign) = (symbols.value(row), if sides.value(row) == "buy" { 1.0 } else { -1.0 });
            if filled[row] == 0.0 {
                assert!(orders.column_by_name("reason").unwrap().is_valid(row));
                continue;
            }
            let bar = latest(symbol, today);
            if bar.date == today {
                let is_next_day = bars.iter().any(|other| other.symbol == symbol && other.date == date(day));
                // `size` holds the gap from the last close.
                assert!(bar.volume > 0.0 && !(is_next_day && bar.size * sign > 0.099), "{bar:?}");
                assert_close(&[price[row] * first(symbol)], &[bar.open * bar.adjusted / bar.close], "price");
            } else {
                assert_eq!(latest(symbol, i32::MAX).date, bar.date, "only a vanished stock trades without a bar");
            }
            cash -= sign * filled[row] + cost[row];
            *shares.entry(symbol).or_default() += sign * filled[row] / price[row];
        }
        let held = shares.iter().map(|(symbol, shares)| shares * latest(symbol, today).adjusted / first(symbol));
        let value = cash + held.sum::<f64>();
        let books = ["cash", "value", "return"].map(|name| daily.get(name)[day]);
        assert_close(&books, &[cash, value, value / last_value - 1.0], "cash, value and return");
        // Only a short position that vanishes can force a payment.
        assert!(cash > -1e-12 || has_shorts);
        last_value = value;
    }
    let held: f64 = numbers(found, "holdings", "value").iter().sum();
    assert_close(&[held + daily.get("cash").iter().sum::<f64>()], &[daily.get("value").iter().sum()], "holdings");
}
