//! Cash and positions, and the rules by which orders fill. Strategies can change a portfolio only through these.

use super::Backtest;
use crate::eval::Universe;
use crate::eval::universe::{Quote, State};

/// An order for less than this share of the starting capital is rounding error.
const DUST: f64 = 1e-13;
const NO_CASH: &str = "not enough cash";
pub(super) const VANISHED: &str = "the stock has no more prices: settled at its last close";

/// An order at an open. Amounts are in units of the starting capital, at the open's price, and negative for a sale.
pub(super) struct Order {
    pub day: usize,
    pub stock: usize,
    pub wanted: f64,
    pub filled: f64,
    /// The adjusted price before slippage; NaN if nothing filled.
    pub price: f64,
    /// Fee and slippage.
    pub cost: f64,
    /// Why it did not fill as wanted.
    pub reason: Option<&'static str>,
}

/// What a day came to, at its close.
#[derive(Default)]
pub(super) struct Closing {
    pub invested: f64,
    pub stocks: usize,
    pub traded: f64,
    pub costs: f64,
    /// The profit on stocks that moved beyond their price limits.
    pub beyond_limit: f64,
}

pub(super) struct Book<'a> {
    universe: &'a Universe,
    rules: &'a Backtest,
    day: usize,
    quotes: &'a [Quote],
    pub cash: f64,
    /// Shares held, on the scale of adjusted prices; negative if short.
    pub shares: Vec<f64>,
    /// Each stock's last close.
    pub marks: Vec<f64>,
    /// Each position's value at the last close, plus today's trades.
    basis: Vec<f64>,
    today: Closing,
    /// Kept only if `Some`.
    pub orders: Option<Vec<Order>>,
}

impl<'a> Book<'a> {
    pub fn new(universe: &'a Universe, rules: &'a Backtest, keep_orders: bool) -> Self {
        let zeros = vec![0.0; universe.symbols.len()];
        Self {
            universe,
            rules,
            day: 0,
            quotes: &[],
            cash: 1.0,
            shares: zeros.clone(),
            marks: zeros.clone(),
            basis: zeros,
            today: Closing::default(),
            orders: keep_orders.then(Vec::new),
        }
    }

    /// Moves to the open of `day`, and settles the stocks that have vanished.
    pub fn open(&mut self, day: usize) {
        (self.day, self.quotes) = (day, self.universe.on(day, &self.universe.quotes));
        for stock in 0..self.shares.len() {
            if self.holds(stock) && self.quotes[stock].state == State::Gone {
                let price = self.marks[stock] * (1.0 - self.rules.delisting_loss);
                let filled = -std::mem::take(&mut self.shares[stock]) * price;
                self.cash -= filled;
                self.record(Order { day, stock, wanted: filled, filled, price, cost: 0.0, reason: Some(VANISHED) });
            }
        }
    }

    pub fn close(&mut self) -> Closing {
        let mut closing = std::mem::take(&mut self.today);
        for (stock, quote) in self.quotes.iter().enumerate() {
            if !quote.close.is_nan() {
                self.marks[stock] = quote.close;
            }
            let value = self.shares[stock] * self.marks[stock];
            if quote.beyond_limit {
                closing.beyond_limit += value - self.basis[stock];
            }
            self.basis[stock] = value;
            closing.invested += value;
            closing.stocks += usize::from(self.holds(stock));
        }
        closing
    }

    pub fn holds(&self, stock: usize) -> bool {
        self.shares[stock] != 0.0
    }

    /// Whether a suspension that was already under way on the day of the scores goes on.
    pub fn stays_suspended(&self, stock: usize) -> bool {
        self.quotes[stock].state == State::Suspended
            && self.universe.on(self.day - 1, &self.universe.quotes)[stock].state == State::Suspended
    }

    /// A position at the open, or at the last close if there is no open.
    fn position(&self, stock: usize) -> f64 {
        let open = self.quotes[stock].open;
        self.shares[stock] * if open.is_nan() { self.marks[stock] } else { open }
    }

    /// Cash and positions at the open; zero after ruin.
    pub fn value(&self) -> f64 {
        (self.cash + (0..self.shares.len()).map(|stock| self.position(stock)).sum::<f64>()).max(0.0)
    }

    /// Trades towards a weight for each stock: sales first, then purchases.
    pub fn rebalance(&mut self, weights: &[f64]) {
        let value = self.value();
        let mut purchases = Vec::new();
        for (stock, &weight) in weights.iter().enumerate() {
            if weight != 0.0 || self.holds(stock) {
                match weight * value - self.position(stock) {
                    amount if amount > DUST => purchases.push((stock, amount)),
                    amount if amount < -DUST || weight == 0.0 => self.trade(stock, amount, 1.0, false),
                    _ => {}
                }
            }
        }
        self.buy(&purchases);
    }

    pub fn sell_all(&mut self, stock: usize) {
        self.trade(stock, -self.position(stock), 1.0, false);
    }

    /// Buys these amounts, all cut by the same share if the cash does not cover them.
    pub fn buy(&mut self, purchases: &[(usize, f64)]) {
        let fillable = purchases.iter().filter(|&&(stock, amount)| self.obstacle(stock, amount).is_none());
        let (wanted, needed) = fillable
            .fold((0.0, 0.0), |(wanted, needed), &(_, amount)| (wanted + amount, needed + amount + self.cost(amount)));
        // Making room for the day's costs is no failure to fill.
        let lacks_cash = self.cash + self.today.costs + DUST < wanted;
        let share = match self.cash {
            cash if cash + DUST >= needed => 1.0,
            cash if cash > DUST => cash / needed,
            _ => 0.0,
        };
        purchases.iter().for_each(|&(stock, amount)| self.trade(stock, amount, share, lacks_cash || share == 0.0));
    }

    /// What all the cash buys after costs.
    pub fn buying_power(&self) -> f64 {
        self.cash.max(0.0) / (1.0 + self.cost(1.0))
    }

    /// Slippage moves the price against the order, and the fee is on the price paid.
    fn cost(&self, amount: f64) -> f64 {
        let slipped = amount.abs() * self.rules.slippage;
        slipped + (amount + slipped).abs() * self.rules.fee
    }

    fn obstacle(&self, stock: usize, amount: f64) -> Option<&'static str> {
        match self.quotes[stock].state {
            State::Suspended => Some("suspended"),
            State::Gone => Some("the stock has no more prices"),
            State::NoOpen => Some("no opening price"),
            State::LockedUp if amount > 0.0 => Some("locked at the upper limit"),
            State::LockedDown if amount < 0.0 => Some("locked at the lower limit"),
            _ => None,
        }
    }

    fn trade(&mut self, stock: usize, wanted: f64, share: f64, lacks_cash: bool) {
        let obstacle = self.obstacle(stock, wanted);
        let reason = obstacle.or(lacks_cash.then_some(NO_CASH));
        let mut order = Order { day: self.day, stock, wanted, filled: 0.0, price: f64::NAN, cost: 0.0, reason };
        if obstacle.is_none() && share > 0.0 {
            (order.filled, order.price) = (wanted * share, self.quotes[stock].open);
            order.cost = self.cost(order.filled);
            // By value, so that closing a position leaves exactly nothing.
            self.shares[stock] = (self.position(stock) + order.filled) / order.price;
            self.basis[stock] += order.filled;
            self.cash -= order.filled + order.cost;
            self.today.traded += order.filled.abs();
            self.today.costs += order.cost;
        }
        self.record(order);
    }

    fn record(&mut self, order: Order) {
        if let Some(orders) = &mut self.orders {
            orders.push(order);
        }
    }
}
