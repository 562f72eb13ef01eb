//! Daily price limits by board and date.

use jiff::civil::{Date, date};

/// Prices kept in single precision are off by up to this share.
const STORAGE_ERROR: f64 = 2e-7;
/// Vendors' prices are often a few ticks off the official ones: within this share of a limit counts as at it.
const NEAR: f64 = 0.001;
/// For the same reason, only a price more than this share outside a limit counts as beyond it.
const FAR: f64 = 0.005;

/// An A share under 1 yuan is delisted, so a cent is at most this share of a real price. A file with lower prices has
/// been rescaled.
const MAX_CENT_SHARE: f64 = 0.01;
/// The rounding that is allowed for where the real price, and so its tick, is unknown: half a cent at 2.5 yuan.
const RESCALED_REACH: f64 = 0.002;

/// One day's limits before rounding.
///
/// Prices are compared with these and not with the rounded limits, since prices adjusted for a later split are no
/// longer multiples of a tick.
pub(super) struct Band {
    lower: f64,
    upper: f64,
    rounding: Rounding,
}

enum Rounding {
    /// Half up, to 0.01.
    NearestCent,
    /// Towards the previous close, to the tick at that price.
    Inwards(fn(f64) -> f64),
}

impl Band {
    /// The limits as the exchange publishes them.
    pub fn rounded(&self) -> (f64, f64) {
        // In binary, a product that should land on a tick or halfway between two can fall just short.
        const NUDGE: f64 = 1e-7;
        let Self { lower, upper, .. } = *self;
        match self.rounding {
            Rounding::NearestCent => [lower, upper].map(|limit| (limit * 100.0 + NUDGE).round() / 100.0).into(),
            Rounding::Inwards(tick) => (
                (lower / tick(lower) - NUDGE).ceil() * tick(lower),
                (upper / tick(upper) + NUDGE).floor() * tick(upper),
            ),
        }
    }

    pub fn at_upper(&self, price: f64) -> bool {
        price >= self.upper - self.reach(self.upper, price)
    }

    pub fn at_lower(&self, price: f64) -> bool {
        price <= self.lower + self.reach(self.lower, price)
    }

    pub fn excludes(&self, price: f64) -> bool {
        let slack = |limit: f64| self.tick(limit).max(limit * FAR);
        price > self.upper + slack(self.upper) || price < self.lower - slack(self.lower)
    }

    /// How far inside `limit` `price` counts as at it.
    fn reach(&self, limit: f64, price: f64) -> f64 {
        let is_in_cents =
            price >= 0.01 / MAX_CENT_SHARE && (price - (price * 100.0).round() / 100.0).abs() <= price * STORAGE_ERROR;
        let rounding = match self.rounding {
            Rounding::NearestCent if !is_in_cents => limit * RESCALED_REACH,
            Rounding::NearestCent => self.tick(limit) / 2.0 + limit * STORAGE_ERROR,
            Rounding::Inwards(_) => self.tick(limit) - limit * STORAGE_ERROR,
        };
        rounding.max(limit * NEAR)
    }

    fn tick(&self, price: f64) -> f64 {
        match self.rounding {
            Rounding::NearestCent => (price * MAX_CENT_SHARE).min(0.01),
            Rounding::Inwards(tick) => tick(price),
        }
    }
}

/// A shares of Shanghai and Shenzhen. The board follows from the six-digit code anywhere in the symbol.
pub(super) fn china(symbol: &str, day: Date, previous_close: f64) -> Option<Band> {
    let code = symbol.split(|character: char| !character.is_ascii_digit()).find(|digits| digits.len() == 6)?;
    let share = match &code[..2] {
        _ if day < date(1996, 12, 16) => return None,
        "68" => 0.2,                             // STAR
        "30" if day >= date(2020, 8, 24) => 0.2, // ChiNext
        "60" | "00" | "30" => 0.1,
        _ => return None,
    };
    let [lower, upper] = [1.0 - share, 1.0 + share].map(|factor| previous_close * factor);
    Some(Band { lower, upper, rounding: Rounding::NearestCent })
}

/// The auto-rejection limits of Indonesia's main and development boards, whose lowest price is 50 rupiah.
pub(super) fn indonesia(_symbol: &str, day: Date, previous_close: f64) -> Option<Band> {
    const LOWEST_PRICE: f64 = 50.0;
    /// The largest fall from each date on; `None` while it equals the largest rise.
    const FALLS: [(Date, Option<f64>); 7] = [
        (date(2015, 8, 25), Some(0.10)),
        (date(2017, 1, 3), None),
        (date(2020, 3, 10), Some(0.10)),
        (date(2020, 3, 13), Some(0.07)),
        (date(2023, 6, 5), Some(0.15)),
        (date(2023, 9, 4), None),
        (date(2025, 4, 8), Some(0.15)),
    ];
    let rise = match previous_close {
        ..LOWEST_PRICE => return None,
        ..=200.0 => 0.35,
        ..=5000.0 => 0.25,
        _ => 0.20,
    };
    let fall = FALLS.iter().rfind(|(from, _)| day >= *from)?.1.unwrap_or(rise);
    let tick = |price| match price {
        ..200.0 => 1.0,
        ..500.0 => 2.0,
        ..2000.0 => 5.0,
        ..5000.0 => 10.0,
        _ => 25.0,
    };
    let (lower, upper) = (LOWEST_PRICE.max(previous_close * (1.0 - fall)), previous_close * (1.0 + rise));
    Some(Band { lower, upper, rounding: Rounding::Inwards(tick) })
}
