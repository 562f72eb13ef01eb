//! Every order and holding of a backtest, as tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;

use super::book::{Book, Order, VANISHED};
use crate::error::Result;
use crate::eval::{Counts, Universe};
use crate::table::column::{from_dates, from_instants, from_numbers, from_texts};
use crate::table::{DATE, KNOWN_AT, SYMBOL};

#[derive(Default)]
pub(super) struct Ledger {
    orders: Vec<Order>,
    holdings: Vec<Holding>,
}

/// A position at a close.
struct Holding {
    day: usize,
    stock: usize,
    shares: f64,
    value: f64,
    weight: f64,
}

impl Ledger {
    /// Takes the day's orders and notes the positions of a portfolio worth `total`.
    pub fn close(&mut self, day: usize, book: &mut Book<'_>, total: f64) {
        book.orders.iter_mut().for_each(|orders| self.orders.append(orders));
        self.holdings.extend((0..book.shares.len()).filter(|&stock| book.holds(stock)).map(|stock| {
            let (shares, value) = (book.shares[stock], book.shares[stock] * book.marks[stock]);
            Holding { day, stock, shares, value, weight: value / total }
        }));
    }

    pub fn count_unfilled(&self, counts: &mut Counts) {
        for order in &self.orders {
            match order.reason {
                Some(VANISHED) => counts.add("holdings that vanished, and were settled at their last close", 1),
                Some(reason) if order.filled == 0.0 => counts.add(&format!("orders not filled: {reason}"), 1),
                _ => {}
            }
        }
    }

    /// Rows count as known at the day's close, since only the whole bar shows that a stock was suspended.
    pub fn tables(&self, universe: &Universe) -> Result<Vec<(&'static str, RecordBatch)>> {
        let (symbols, closes) = (from_texts(&universe.symbols), from_instants(universe.closes.iter().copied()));
        let table = |cells: Vec<(usize, usize)>, columns: Vec<(&str, ArrayRef)>| {
            let pick = |values: &ArrayRef, at: fn(&(usize, usize)) -> usize| {
                take(values, &UInt32Array::from_iter_values(cells.iter().map(|cell| at(cell) as u32)), None)
            };
            let keys = [
                (DATE, from_dates(cells.iter().map(|&(day, _)| universe.days[day]))),
                (SYMBOL, pick(&symbols, |&(_, stock)| stock)?),
            ];
            let known_at = (KNOWN_AT, pick(&closes, |&(day, _)| day)?);
            let columns = keys.into_iter().chain(columns).chain([known_at]);
            RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        };
        let of_orders = |value: fn(&Order) -> f64| from_numbers(self.orders.iter().map(value).collect());
        let orders = vec![
            ("side", from_texts(self.orders.iter().map(|order| if order.wanted < 0.0 { "sell" } else { "buy" }))),
            ("wanted", of_orders(|order| order.wanted.abs())),
            ("filled", of_orders(|order| order.filled.abs())),
            ("price", of_orders(|order| order.price)),
            ("cost", of_orders(|order| order.cost)),
            ("reason", Arc::new(self.orders.iter().map(|order| order.reason).collect::<StringArray>())),
        ];
        let of_holdings = |value: fn(&Holding) -> f64| from_numbers(self.holdings.iter().map(value).collect());
        let holdings = vec![
            ("shares", of_holdings(|holding| holding.shares)),
            ("value", of_holdings(|holding| holding.value)),
            ("weight", of_holdings(|holding| holding.weight)),
        ];
        Ok(vec![
            ("orders", table(self.orders.iter().map(|order| (order.day, order.stock)).collect(), orders)?),
            ("holdings", table(self.holdings.iter().map(|holding| (holding.day, holding.stock)).collect(), holdings)?),
        ])
    }
}
