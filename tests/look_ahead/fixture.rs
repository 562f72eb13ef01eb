//! A market of random walks, and the files that a researcher might make from it.

use ablate::arrow::array::{ArrayRef, RecordBatch};
use ablate::market::Market;
use ablate::random::Random;
use ablate::table::column::{from_dates, from_instants, from_numbers, from_texts};

use crate::pipeline::*;

pub const STOCK_COUNT: usize = 24;
pub const DAY_COUNT: usize = 420;
pub const HOUR: i64 = 3_600_000_000;

/// One stock's series.
pub struct Stock {
    pub index: usize,
    pub open: Vec<f64>,
    pub close: Vec<f64>,
    pub volume: Vec<f64>,
    /// Standard normal, and unrelated to the prices.
    pub noise: Vec<f64>,
}

/// A value of a stock on a day.
pub type Formula = fn(&Stock, usize) -> f64;

impl Stock {
    /// The close `offset` days after `day`; NaN outside the data.
    pub fn get_close(&self, day: usize, offset: isize) -> f64 {
        get_shifted(&self.close, day, offset)
    }

    /// The return between the closes `from` and `to` days after `day`.
    pub fn get_return(&self, day: usize, from: isize, to: isize) -> f64 {
        self.get_close(day, to) / self.get_close(day, from) - 1.0
    }

    /// The return from the close of `day` to the next open.
    pub fn get_gap(&self, day: usize) -> f64 {
        get_shifted(&self.open, day, 1) / self.close[day] - 1.0
    }

    /// The return from the open after `day` to the one after that.
    pub fn get_traded_return(&self, day: usize) -> f64 {
        get_shifted(&self.open, day, 2) / get_shifted(&self.open, day, 1) - 1.0
    }

    /// The mean of `get_value` over the offsets `from..=to`.
    pub fn average(from: isize, to: isize, get_value: impl Fn(isize) -> f64) -> f64 {
        (from..=to).map(get_value).sum::<f64>() / (to - from + 1) as f64
    }
}

pub fn get_shifted(values: &[f64], day: usize, offset: isize) -> f64 {
    day.checked_add_signed(offset).and_then(|day| values.get(day)).copied().unwrap_or(f64::NAN)
}

pub fn get_symbol(index: usize) -> String {
    format!("S{index:02}")
}

/// The instant `hours` after the open of weekday `day`, which is at 09:30.
pub fn get_time(day: usize, hours: f64) -> i64 {
    "XNYS".parse::<Market>().unwrap().open(weekday(day).0) + (hours * HOUR as f64) as i64
}

pub fn generate_stocks() -> Vec<Stock> {
    let mut random = Random::new(7);
    let market: Vec<f64> = (0..DAY_COUNT).map(|_| 0.008 * random.normal()).collect();
    let generate = |index| {
        let mut stock = Stock { index, open: Vec::new(), close: Vec::new(), volume: Vec::new(), noise: Vec::new() };
        let mut price = 20.0 + 10.0 * index as f64;
        for common in &market {
            price *= (0.008 * random.normal()).exp();
            stock.open.push(price);
            price *= (common + 0.012 * random.normal()).exp();
            stock.close.push(price);
            stock.volume.push((1e6 * (0.3 * random.normal()).exp()).round());
            stock.noise.push(random.normal());
        }
        stock
    };
    (0..STOCK_COUNT).map(generate).collect()
}

/// The stocks and days on which `formula` has a value, with that value.
pub fn list_values(stocks: &[Stock], formula: Formula) -> Vec<(usize, usize, f64)> {
    let cells = stocks.iter().flat_map(|stock| (0..DAY_COUNT).map(move |day| (stock.index, day, formula(stock, day))));
    cells.filter(|(.., value)| !value.is_nan()).collect()
}

/// The columns `symbol`, `date` and `x` of those rows.
pub fn build_columns(rows: &[(usize, usize, f64)]) -> [(&'static str, ArrayRef); 3] {
    [
        ("symbol", from_texts(rows.iter().map(|row| get_symbol(row.0)))),
        ("date", from_dates(rows.iter().map(|row| weekday(row.1).0))),
        ("x", from_numbers(rows.iter().map(|row| row.2).collect())),
    ]
}

pub fn build_prices(stocks: &[Stock]) -> RecordBatch {
    let [symbol, date, _] = build_columns(&list_values(stocks, |_, _| 0.0));
    let formulas: [(&str, Formula); 5] = [
        ("open", |s, t| s.open[t]),
        ("high", |s, t| s.open[t].max(s.close[t]) * 1.002),
        ("low", |s, t| s.open[t].min(s.close[t]) * 0.998),
        ("close", |s, t| s.close[t]),
        ("volume", |s, t| s.volume[t]),
    ];
    let numbers = formulas.map(|(name, formula)| (name, build_columns(&list_values(stocks, formula))[2].1.clone()));
    table([symbol, date].into_iter().chain(numbers))
}

/// A headline at 11:00 for each stock and day, labelled by the sign of `formula`; with `is_worded`, also worded by it.
pub fn build_news(stocks: &[Stock], formula: Formula, is_worded: bool) -> RecordBatch {
    let rows = list_values(stocks, formula);
    let get_title = |&(stock, day, value): &(usize, usize, f64)| {
        let verb = if !is_worded {
            "moves"
        } else if value > 0.0 {
            "rallies"
        } else {
            "tumbles"
        };
        format!("stock {verb} on topic{stock}x{} story{stock}x{day}", day / 20)
    };
    table([
        ("symbol", from_texts(rows.iter().map(|row| get_symbol(row.0)))),
        ("published", from_instants(rows.iter().map(|row| get_time(row.1, 1.5)))),
        ("title", from_texts(rows.iter().map(get_title))),
        ("label", from_texts(rows.iter().map(|row| if row.2 > 0.0 { "positive" } else { "negative" }))),
    ])
}
