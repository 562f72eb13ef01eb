//! How large an input may be.

use super::grouped;
use crate::error::{Error, Result};

/// A bound on some size.
pub(super) struct Limit {
    pub most: u64,
    what: &'static str,
}

pub(super) const FILE_BYTES: Limit = Limit { most: 4 << 30, what: "bytes in a file, once unpacked" };
pub(super) const FILES: Limit = Limit { most: 1_000_000, what: "files in an import" };
pub(super) const FEEDS: Limit = Limit { most: 10_000, what: "feeds" };
pub(super) const ROWS: Limit = Limit { most: 100_000_000, what: "rows in a table" };
pub(super) const COLUMNS: Limit = Limit { most: 20_000, what: "columns in a file" };
pub(super) const CELLS: Limit = Limit { most: 500_000_000, what: "cells in a file" };
/// What Arrow's 32-bit offsets can address.
pub(super) const COLUMN_BYTES: Limit = Limit { most: i32::MAX as u64, what: "bytes of text in a column" };

impl Limit {
    /// What a gzip file or a workbook of `packed` bytes may unpack to. Real tables shrink 5 to 30 times.
    pub fn unpacked(packed: usize) -> Self {
        let most = (200 * packed as u64).clamp(64 << 20, FILE_BYTES.most);
        Self { most, what: "bytes once unpacked, for a file of its size" }
    }

    #[inline]
    pub fn check(&self, size: u64) -> Result<()> {
        if size <= self.most { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    fn exceeded(&self) -> Error {
        Error::input(format!("over the limit of {} {}", grouped(self.most), self.what))
    }
}
