//! Removes later splits and dividends from levels that a vendor adjusted backward from the file's last day.

use std::ops::Range;

use arrow::datatypes::Schema;

/// Columns that give, on the day of a split, the new shares for each old one. Other days have 0, 1 or nothing.
const SPLIT_RATIOS: [&str; 5] = ["stock_splits", "splits", "split_ratio", "split_factor", "split_coefficient"];
/// Cumulative adjustment factors, which are re-anchored at 1,
const FACTORS: [&str; 7] =
    ["adj_factor", "adjfactor", "adjust_factor", "adjustment_factor", "adjusted_factor", "cfacpr", "cfacshr"];
/// and adjusted levels, which are re-anchored at the column that follows each.
const LEVELS: [(&str, &str); 4] =
    [("adj_open", "open"), ("adj_high", "high"), ("adj_low", "low"), ("adj_volume", "volume")];

fn is_numeric(schema: &Schema, name: &str) -> bool {
    schema.field_with_name(name).is_ok_and(|field| field.data_type().is_numeric())
}

/// The file's column of split ratios, if it has one.
pub(super) fn find_split_column(schema: &Schema) -> Option<&'static str> {
    SPLIT_RATIOS.into_iter().find(|name| is_numeric(schema, name))
}

/// The file's other adjusted columns, each with the unadjusted one that it starts at, if any.
pub(super) fn find_adjusted_columns(schema: &Schema) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    let columns = FACTORS.map(|name| (name, None)).into_iter().chain(LEVELS.map(|(name, base)| (name, Some(base))));
    columns.filter(|(name, _)| is_numeric(schema, name))
}

/// The rows of each stock, given that `symbols` are sorted.
pub(super) fn find_stock_ranges(symbols: &[&str]) -> Vec<Range<usize>> {
    let lengths = symbols.chunk_by(|left, right| left == right).map(<[&str]>::len);
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
}

/// Whether `ratios` are cumulative factors, which keep their value from one day to the next.
pub(super) fn is_cumulative(stocks: &[Range<usize>], ratios: &[f64]) -> bool {
    let is_repeated = |pair: &[f64]| is_split_ratio(pair[0]) && pair[0] == pair[1];
    stocks.iter().any(|stock| ratios[stock.clone()].windows(2).any(is_repeated))
}

fn is_split_ratio(ratio: f64) -> bool {
    ratio > 0.0 && ratio != 1.0
}

/// For each row, the product of the later split ratios that its `close` is already divided by.
///
/// A stock's closes count as adjusted if they do not jump by those `ratios`.
pub(super) fn compute_later_splits(stocks: &[Range<usize>], close: &[f64], ratios: &[f64]) -> Vec<f64> {
    let mut products = vec![1.0; close.len()];
    let is_split = |row: &usize| is_split_ratio(ratios[*row]);
    for stock in stocks {
        let sum_squared_logs = |get_value: &dyn Fn(usize) -> f64| -> f64 {
            stock.clone().skip(1).filter(is_split).map(|row| get_value(row).ln().powi(2)).sum()
        };
        if 4.0 * sum_squared_logs(&|row| close[row] / close[row - 1]) < sum_squared_logs(&|row| ratios[row]) {
            for row in stock.clone().skip(1).rev() {
                products[row - 1] = products[row] * if is_split(&row) { ratios[row] } else { 1.0 };
            }
        }
    }
    products
}

/// Scales each stock's `values` so that the first of them equals `base` there, or 1.
pub(super) fn reanchor(stocks: &[Range<usize>], values: &mut [f64], base: Option<&[f64]>) {
    for stock in stocks {
        let anchors = stock.clone().map(|row| (values[row], base.map_or(1.0, |base| base[row])));
        if let Some((first, anchor)) = anchors.into_iter().find(|(value, anchor)| *value > 0.0 && *anchor > 0.0) {
            values[stock.clone()].iter_mut().for_each(|value| *value = *value / first * anchor);
        }
    }
}
