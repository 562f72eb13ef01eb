//! Joins two downloads of a price history. A vendor rescales the whole past after each split or dividend, so the older
//! download is brought to the scale of the newer one; otherwise the joint would show a return that never was.

use arrow::array::RecordBatch;

use super::merge::Pair;
use super::{counted, listed};
use crate::error::{Error, Result};
use crate::market::{ADJUSTED_CLOSE, raw};
use crate::table::column::{self, Day};
use crate::table::{DATE, SYMBOL};

const COLUMNS: [&str; 6] = ["open", "high", "low", "close", ADJUSTED_CLOSE, "volume"];
/// A smaller relative change in a price is rounding.
const ROUNDING: f64 = 2e-4;
/// The same for the ratio of `adj_close` to `close`.
const FACTOR_ROUNDING: f64 = 1e-5;

struct Bars([Vec<f64>; 6]);

/// By how much one download's figures must be multiplied to continue the other's.
#[derive(Clone, Copy, PartialEq)]
struct Scale {
    price: f64,
    adjusted: f64,
    volume: f64,
}

const SAME: Scale = Scale { price: 1.0, adjusted: 1.0, volume: 1.0 };

/// `all` with each symbol's older rows on the scale of its newer ones. Rows from `first_new` on are new.
/// Unless `trusting`, fails if the new closes of a symbol are another series altogether.
pub(super) fn join_histories(
    all: &RecordBatch,
    pairs: &[Pair],
    first_new: u32,
    trusting: bool,
    notes: &mut Vec<String>,
) -> Result<RecordBatch> {
    let (symbols, dates) = (column::texts(all, SYMBOL)?, column::dates(all, DATE)?);
    let [open, high, low, close, adjusted, volume] = COLUMNS.map(|name| raw::numbers(all, name));
    let mut bars = Bars([open?, high?, low?, close?, adjusted?, volume?]);
    let (mut rescaled, mut jumps, mut rescaled_rows) = (Vec::new(), Vec::new(), 0);
    let symbol = |pair: &Pair| symbols.value(pair.first as usize);
    for history in pairs.chunk_by(|a, b| symbol(a) == symbol(b)) {
        let last_stored = history.iter().rposition(|pair| pair.first < first_new);
        let last_new = history.iter().rposition(|pair| pair.last >= first_new);
        let Some((last_stored, last_new)) = last_stored.zip(last_new) else { continue };
        let name = symbol(&history[0]);
        // Each day that both have, as its rows in the older and the newer download, from the joint on.
        let shared = history.iter().filter(|pair| pair.is_both()).map(|pair| (pair.first as usize, pair.last as usize));
        let mut shared: Vec<_> = shared.filter(|&(old, new)| bars.close(old) > 0.0 && bars.close(new) > 0.0).collect();
        if !trusting && bars.are_unrelated(&shared) {
            let (old, new) = shared[shared.len() - 1];
            let (day, old, new) = (Day(dates.value(old)), bars.close(old), bars.close(new));
            return Err(Error::input(format!(
                "the new closes of {name} do not move with the stored ones: on {day} it is {new}, but {old} is stored"
            ))
            .hint("if this is another stock, name it with --symbol; to overwrite the stored prices, pass --replace"));
        }
        let stored_is_older = last_new >= last_stored;
        let is_older = |row: &u32| (*row < first_new) == stored_is_older;
        if !stored_is_older {
            shared = shared.into_iter().rev().map(|(stored, new)| (new, stored)).collect();
        }
        let joint = history.windows(2).rfind(|days| is_older(&days[0].first) && !is_older(&days[1].first));
        let scale = match (&shared[..], joint) {
            _ if trusting => SAME,
            ([], Some(&[before, after])) => {
                let (before, after) = (before.first as usize, after.first as usize);
                let change = bars.level(after) / bars.level(before);
                let is_next = dates.value(after) - dates.value(before) < 7;
                jumps.extend((is_next && !(0.7..=1.4).contains(&change)).then_some(name));
                bars.scale_across(before, after)
            }
            ([], _) => SAME,
            _ => bars.scale_on(&shared),
        };
        if scale != SAME {
            let older = history.iter().filter(|pair| !pair.is_both()).map(|pair| pair.first).filter(is_older);
            let rows = older.map(|row| bars.rescale(row as usize, scale)).count();
            if !stored_is_older {
                // The stored download is the later one, so it stands.
                shared.iter().for_each(|&(new, _)| bars.0.iter_mut().for_each(|values| values[new] = f64::NAN));
            }
            if rows > 0 || !stored_is_older {
                let (what, by) =
                    if scale.price == 1.0 { ("adj_close", scale.adjusted) } else { ("prices", scale.price) };
                rescaled.push(format!("{name} ({what} times {by:.4})"));
                rescaled_rows += rows;
            }
        }
        history.iter().filter(|pair| pair.is_both()).for_each(|&pair| bars.keep_adjustment(pair));
    }
    if !rescaled.is_empty() {
        notes.push(format!(
            "the two downloads are adjusted differently, so the later one stands and {} rescaled to continue it \
             (--replace takes the files as they are): {}",
            counted(rescaled_rows, "earlier row"),
            listed(rescaled, 5)
        ));
    }
    if !jumps.is_empty() {
        notes.push(format!(
            "the price jumps where stored and new rows meet, as after a split; import a download that overlaps both: {}",
            listed(jumps, 10)
        ));
    }
    let arrays = COLUMNS.into_iter().zip(bars.0).filter(|(name, _)| column::has(all.schema_ref(), name));
    let arrays = column::with_arrays(all, arrays.map(|(name, values)| (name, column::from_numbers(values))));
    Ok(RecordBatch::try_new(all.schema(), arrays)?)
}

impl Bars {
    fn close(&self, row: usize) -> f64 {
        self.0[3][row]
    }

    /// `adj_close` over `close`; NaN if either is missing.
    fn factor(&self, row: usize) -> f64 {
        Some(self.0[4][row] / self.close(row)).filter(|factor| factor.is_finite() && *factor > 0.0).unwrap_or(f64::NAN)
    }

    fn level(&self, row: usize) -> f64 {
        if self.factor(row).is_nan() { self.close(row) } else { self.0[4][row] }
    }

    /// Whether the daily returns differ by over a point on more than a quarter of many days, or half of a few.
    /// Adjustments move hardly any.
    fn are_unrelated(&self, shared: &[(usize, usize)]) -> bool {
        let ratio = |&(old, new): &(usize, usize)| self.close(new) / self.close(old);
        let differing = shared.windows(2).filter(|days| (ratio(&days[1]) / ratio(&days[0]) - 1.0).abs() > 0.01).count();
        differing > 4.max(shared.len() / 4) || differing >= 2 && differing * 2 > shared.len() - 1
    }

    /// From the days that both downloads have, nearest to the joint first.
    fn scale_on(&self, shared: &[(usize, usize)]) -> Scale {
        let ratio = |column: usize, &(older, newer): &(usize, usize)| self.0[column][newer] / self.0[column][older];
        let (joint, moved) = (&shared[0], ratio(3, &shared[0]));
        // A corrected close moves alone; an adjustment moves the open and the next day with it.
        let witnesses = [Some(ratio(0, joint)), shared.get(1).map(|day| ratio(3, day))].into_iter().flatten();
        let mut witnesses = witnesses.filter(|ratio| ratio.is_finite() && *ratio > 0.0).peekable();
        let is_adjusted = (moved - 1.0).abs() > ROUNDING
            && witnesses.peek().is_some()
            && witnesses.all(|ratio| (ratio / moved).ln().abs() < moved.ln().abs() / 4.0);
        let price = if is_adjusted { moved } else { 1.0 };
        let is_split = (price - 1.0).abs() > 0.05 && (ratio(5, joint) * price - 1.0).abs() < 0.02;
        let factor = self.factor(joint.1) / self.factor(joint.0);
        let factor = if (factor - 1.0).abs() > FACTOR_ROUNDING { factor } else { 1.0 };
        Scale { price, adjusted: price * factor, volume: if is_split { 1.0 / price } else { 1.0 } }
    }

    /// For downloads that share no day. The factor of one download only rises towards 1, so a fall from 1 is the joint's.
    fn scale_across(&self, before: usize, after: usize) -> Scale {
        let falls = (self.factor(before) - 1.0).abs() < FACTOR_ROUNDING && self.factor(after) < 1.0 - FACTOR_ROUNDING;
        // A reverse split lowers the factor too, but leaves the adjusted levels nearer each other than the closes.
        let step = |from: f64, to: f64| (to / from).ln().abs();
        let is_reverse_split =
            step(self.close(before), self.close(after)) > 0.3 + step(self.level(before), self.level(after));
        if falls && !is_reverse_split { Scale { adjusted: self.factor(after), ..SAME } } else { SAME }
    }

    fn rescale(&mut self, row: usize, Scale { price, adjusted, volume }: Scale) {
        self.0
            .iter_mut()
            .zip([price, price, price, price, adjusted, volume])
            .for_each(|(values, by)| values[row] *= by);
    }

    /// A new close without an `adj_close` takes over the stored adjustment, since the stored level belongs to the old close.
    fn keep_adjustment(&mut self, pair: Pair) {
        let (old, new) = (pair.first as usize, pair.last as usize);
        if self.0[4][new].is_nan() && self.close(new) != self.close(old) {
            self.0[4][new] = self.close(new) * self.factor(old);
        }
    }
}
