//! Arrow tables into a script and out of it, with no file between.
//!
//! `cargo run --example tables`

use ablate::arrow::array::RecordBatch;
use ablate::table::column::{self, Day, from_dates, from_numbers, from_texts};
use ablate::{Dataset, Host, Inputs, Script};

const SCRIPT: &str = r#"
    let days = dataset().prices.join_known(table("rates")).add("carry", col("close").change() - col("rate") / 252);
    #{ days: days.select(["close", "rate", "carry"]), count: days.rows() }
"#;

/// Prints each day's return over the rate that was known by its close.
pub fn main() -> ablate::Result<()> {
    let monday = Day::parse("2024-01-08")?.0;
    let closes = from_numbers(vec![100.0, 101.0, 99.0, 102.0]);
    let keys = [("symbol", from_texts(["ACME"; 4])), ("date", from_dates(monday..monday + 4))];
    let bars = ["open", "high", "low", "close", "volume"].map(|name| (name, closes.clone()));
    let prices = RecordBatch::try_from_iter(keys.into_iter().chain(bars))?;
    let rates = [("date", from_dates([monday - 3, monday + 1])), ("rate", from_numbers(vec![0.05, 0.04]))];

    let store = std::env::temp_dir().join("ablate-examples");
    let host = Host::new(store)?.with_table("rates", &RecordBatch::try_from_iter(rates)?)?;
    let data = Dataset::from_tables("XNYS".parse()?, [("prices", prices)])?;
    let (value, _) =
        host.eval(&Script::from_text("carry", SCRIPT), Inputs { data: Some(data), ..Inputs::default() })?;

    let (days, count): (RecordBatch, i64) = (value.get("days")?, value.get("count")?);
    println!("{count} days: {:.4?}", column::numbers(&days, "carry")?);
    // Tuesday's rate has no time of day, so it counts from Wednesday.
    assert_eq!(column::numbers(&days, "rate")?, [0.05, 0.05, 0.04, 0.04]);
    Ok(())
}
