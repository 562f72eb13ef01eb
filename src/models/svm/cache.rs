//! The rows of the kernel matrix that were computed last, in a fixed amount of memory.

use super::kernel::zeros;
use crate::models::net::kernels::Buffer;

/// Rows of equal width, of which the oldest makes way.
pub(super) struct Cache {
    values: Buffer,
    width: usize,
    /// The row in each slot.
    owners: Vec<Option<usize>>,
    /// The slot of each row.
    slots: Vec<Option<usize>>,
    oldest: usize,
    /// The slot of the row asked for last, which the next one must leave alone.
    latest: Option<usize>,
}

impl Cache {
    /// Room for `bytes`, but for no more than a square matrix of this `width`, and no less than two of its rows.
    pub fn new(bytes: usize, width: usize) -> Self {
        let values = zeros((bytes / size_of::<f32>()).min(width * width).max(2 * width));
        Self { values, width, owners: Vec::new(), slots: Vec::new(), oldest: 0, latest: None }
    }

    /// Forgets everything, and takes a square matrix of this `width`, which is no more than at first.
    pub fn reset(&mut self, width: usize) {
        (self.owners, self.slots) = (vec![None; width.min(self.values.len() / width)], vec![None; width]);
        (self.width, self.oldest, self.latest) = (width, 0, None);
    }

    /// The slot that holds `row` until two more rows have been asked for. `compute` fills it if need be.
    pub fn fetch(&mut self, row: usize, compute: impl FnOnce(&mut [f32])) -> usize {
        let slot = self.slots[row].unwrap_or_else(|| {
            let slot = (self.oldest + usize::from(self.latest == Some(self.oldest))) % self.owners.len();
            self.oldest = (slot + 1) % self.owners.len();
            if let Some(evicted) = self.owners[slot].replace(row) {
                self.slots[evicted] = None;
            }
            self.slots[row] = Some(slot);
            compute(&mut self.values[slot * self.width..][..self.width]);
            slot
        });
        *self.latest.insert(slot)
    }

    /// The row in a slot.
    pub fn row(&self, slot: usize) -> &[f32] {
        &self.values[slot * self.width..][..self.width]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn the_last_two_rows_are_always_held_and_memory_stays_within_its_bound() {
        for rows_held in [2, 3, 7] {
            let (mut cache, mut random) = (Cache::new(rows_held * 16 * 4, 16), Random::new(0));
            cache.reset(16);
            for _ in 0..500 {
                let rows = [random.below(16), random.below(16)];
                let slots = rows.map(|row| cache.fetch(row, |values| values.fill(row as f32)));
                assert_eq!(slots.map(|slot| cache.row(slot)[15] as usize), rows);
            }
            assert_eq!(cache.values.len(), rows_held * 16);
        }
    }
}
