//! Over random plans of the table operations: changing rows known after t changes no output row known by t.

use std::collections::BTreeSet;

use ablate::arrow::array::RecordBatch;
use ablate::market::Market;
use ablate::random::Random;
use ablate::table::Grid;
use ablate::table::column::{self, from_dates, from_instants, from_numbers, from_texts};
use ablate::{Dataset, Inputs, Script};

use super::fixture::{HOUR, get_time};
use crate::pipeline::*;

const SYMBOLS: [&str; 3] = ["A", "B", "C"];
const DAY_COUNT: usize = 100;
const PLAN_COUNT: u64 = 400;

/// Tables of `symbol`, `date` and a number `x`.
const SOURCES: [&str; 9] = [
    r#"prices.add("x", col("close").change())"#,
    r#"prices.indicators().add("x", col("momentum_rsi") - 50)"#,
    r#"prices.ratios(data.fundamentals).add("x", col("ratio_net_margin"))"#,
    r#"data.earnings"#,
    r#"data.earnings.reactions(prices).add("x", col("reaction_days"))"#,
    r#"table("quotes")"#,
    r#"news.relevant(data.symbols).segment().phrases().deduplicate().by_trading_day(prices, "next_open")
        .group(["symbol", "date"], #{ x: col("tone").mean() })"#,
    r#"news.learn("label", #{ every: "week" }).daily_sentiment(prices).add("x", col("news_positive_mean") - 0.5)"#,
    r#"news.select("text").classify_like(news.select(["text", "label"])).daily_sentiment(prices, "next_open")
        .add("x", col("news_negative_max") - 0.5)"#,
];
/// Steps that keep those columns. `OTHER` stands for a second such table, whose number is `y`.
const STEPS: [&str; 20] = [
    r#".add("x", col("x").lag(2) + col("x").rolling_mean(3))"#,
    r#".add("x", col("x").ema(3).fill_forward())"#,
    r#".add("x", col("x").rank() - 0.6)"#,
    r#".add("x", col("x") - col("x").daily_mean())"#,
    r#".filter(col("x") > 0 | col("x").is_missing())"#,
    r#".filter(col("x").lag(1).fill_missing(1) > 0)"#,
    r#".filter(col("x").rank() > 0.4)"#,
    r#".filter(col("symbol") != "B").between("2024-01-15")"#,
    r#".only(["A", "C"])"#,
    r#".sort("x", true)"#,
    r#".sort("x").head(150)"#,
    r#".placebo(#{ gap: 2 })"#,
    r#".calendar_days()"#,
    r#".group(["symbol", "date"], #{ x: col("x").sum() })"#,
    r#".join(OTHER).add("x", col("y").fill_missing(col("x"))).without("y")"#,
    r#".join(OTHER).filter(col("y").is_missing()).without("y")"#,
    r#".join(OTHER, #{ keep: "matched" }).without("y")"#,
    r#".join(OTHER.group("date", #{ y: count() })).add("x", col("y").fill_missing(0) - 1.5).without("y")"#,
    r#".join_known(OTHER).add("x", col("y")).without("y")"#,
    r#".join_known(OTHER, #{ at: "next_open", max_age: 5 }).add("x", col("y")).without("y")"#,
];

fn generate_plan(random: &mut Random, step_count: usize) -> String {
    let mut plan = format!(r#"{}.select("x")"#, SOURCES[random.below(SOURCES.len())]);
    for _ in 0..step_count {
        let (step, other_step_count) = (STEPS[random.below(STEPS.len())], random.below(step_count));
        plan += &step.replace("OTHER", &format!(r#"{}.rename("x", "y")"#, generate_plan(random, other_step_count)));
    }
    plan
}

/// A host and a dataset whose values known after `cutoff` depend on `world`. The times of rows are the same in all.
fn build_world(cutoff: i64, world: u64) -> (Lab, Inputs) {
    let market: Market = "XNYS".parse().unwrap();
    let draw = |label: &str, &(symbol, day, known): &(&str, usize, i64)| {
        Random::new(if known > cutoff { world } else { 0 }).fork(format_args!("{label}/{symbol}/{day}")).normal()
    };
    let list_rows = |keep_one_in: usize, get_known: &dyn Fn(usize) -> i64| -> Vec<(&str, usize, i64)> {
        let mut random = Random::new(keep_one_in as u64);
        let cells = SYMBOLS.iter().flat_map(|&symbol| (0..DAY_COUNT).map(move |day| (symbol, day)));
        cells.filter(|_| random.below(keep_one_in) == 0).map(|(symbol, day)| (symbol, day, get_known(day))).collect()
    };
    type Rows<'a> = [(&'a str, usize, i64)];
    let get_symbols = |rows: &Rows| ("symbol", from_texts(rows.iter().map(|row| row.0)));
    let get_dates = |name, rows: &Rows| (name, from_dates(rows.iter().map(|row| weekday(row.1).0)));
    let get_numbers = |name, rows: &Rows| (name, from_numbers(rows.iter().map(|row| draw(name, row)).collect()));

    let closes = list_rows(1, &|day| market.close(weekday(day).0));
    let prices = bars(&closes.iter().map(|row| (row.0, row.1, 100.0 + 3.0 * draw("close", row))).collect::<Vec<_>>());
    let is_early = |day: usize| day.is_multiple_of(3);
    let events =
        list_rows(3, &|day| if is_early(day) { get_time(day, 0.0) } else { market.end_of_day(weekday(day).0) });
    let timing = from_texts(events.iter().map(|row| if is_early(row.1) { "before_open" } else { "after_close" }));
    let earnings =
        table([get_symbols(&events), get_dates("date", &events), get_numbers("x", &events), ("timing", timing)]);
    let filings = list_rows(20, &|day| market.end_of_day(weekday(day).0));
    let revenue = ("revenue", from_numbers(vec![10.0; filings.len()]));
    let [period_end, filed] = ["period_end", "filed"].map(|name| get_dates(name, &filings));
    let fundamentals = table([get_symbols(&filings), period_end, filed, revenue, get_numbers("net_income", &filings)]);
    let timed = list_rows(2, &|day| get_time(day, 0.0) + (day as i64 * 5 % 13) * HOUR);
    let get_times = |name| (name, from_instants(timed.iter().map(|row| row.2)));
    let quotes =
        table([get_symbols(&timed), get_dates("date", &timed), get_numbers("x", &timed), get_times("known_at")]);
    let get_label = |row| if draw("tone", row) > 0.0 { "positive" } else { "negative" };
    let titles = timed.iter().map(|row| format!("company {} is {} on day{}", row.0, get_label(row), row.1));
    let (titles, labels) = (("title", from_texts(titles)), ("label", from_texts(timed.iter().map(get_label))));
    let news = table([get_symbols(&timed), get_times("published"), titles, labels, get_numbers("tone", &timed)]);
    let symbols = table([("symbol", from_texts(SYMBOLS)), ("name", from_texts(["company"; 3]))]);

    let tables = [
        ("prices", prices),
        ("earnings", earnings),
        ("fundamentals", fundamentals),
        ("news", news),
        ("symbols", symbols),
    ];
    let mut lab = Lab::new();
    lab.host = lab.host.with_table("quotes", &quotes).unwrap();
    (lab, Inputs { data: Some(Dataset::from_tables(market.clone(), tables).unwrap()), ..Inputs::default() })
}

/// The rows of `plan` that are known by `cutoff`; `None` if a step leaves no row of a symbol or a date that it names.
fn compute_past((lab, inputs): &(Lab, Inputs), plan: &str, cutoff: i64) -> Option<BTreeSet<String>> {
    let text = format!(
        "let data = dataset(); let prices = data.prices; let news = data.news.clean_text(); #{{ rows: {plan} }}"
    );
    let table: RecordBatch = match lab.host.eval(&Script::from_text("plan", &text), inputs.clone()) {
        Ok((value, _)) => value.get("rows").unwrap(),
        Err(error) if ["unknown symbol", "no row is dated"].iter().any(|part| error.message().contains(part)) => {
            return None;
        }
        Err(error) => panic!("{}", ablate::render(&error)),
    };
    let rows = Grid::of(&table).unwrap().rows.into_iter().zip(column::known_at(&table).unwrap());
    Some(rows.filter(|(_, known)| *known <= cutoff).map(|(row, _)| format!("{row:?}")).collect())
}

#[test]
fn changing_later_rows_changes_no_earlier_row_of_a_random_plan() {
    // A close, and the moment before the next open, over a night and over a weekend.
    let cutoffs = [get_time(82, 6.5), get_time(83, 0.0) - 1, get_time(89, 6.5), get_time(90, 0.0) - 1];
    let worlds = cutoffs.map(|cutoff| [0, 1].map(|world| build_world(cutoff, world)));
    let mut compared_count = 0;
    for seed in 0..PLAN_COUNT {
        let (mut random, index) = (Random::new(seed), seed as usize % cutoffs.len());
        let plan = generate_plan(&mut random, 1 + seed as usize / cutoffs.len() % 3);
        if let [Some(past), Some(other)] =
            worlds[index].each_ref().map(|world| compute_past(world, &plan, cutoffs[index]))
        {
            assert!(past == other, "seed {seed}: {plan}\n{:?}", past.symmetric_difference(&other).collect::<Vec<_>>());
            compared_count += u64::from(!past.is_empty());
        }
    }
    assert!(compared_count > PLAN_COUNT * 3 / 4, "{compared_count}");
}

#[test]
fn the_random_plans_hold_every_operation_that_needs_no_model_or_service() {
    let (text, lab) =
        ([SOURCES.concat(), STEPS.concat(), ".select(.rename(.clean_text(".to_owned()].concat(), Lab::new());
    let is_missing = |name: &&str| !text.contains(&format!(".{name}(")) && !ablate::market::LOADERS.contains(name);
    let missing: Vec<&str> = lab.host.operations().names().filter(is_missing).collect();
    // `trading_days` has no values.
    assert_eq!(missing, ["classify", "embed", "supplied", "trading_days", "translate"]);
}
