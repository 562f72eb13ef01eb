//! Reusable storage that starts on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

const LINE: usize = 16;

/// A slice of numbers that keeps its allocation when it shrinks.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length. The contents are left over from earlier use, or zero.
    pub(crate) fn resize(&mut self, len: usize) -> &mut [f32] {
        if self.start + len > self.storage.len() {
            self.storage = vec![0.0; len + LINE];
            self.start = self.storage.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        }
        self.len = len;
        self
    }

    /// Sets the length and fills the buffer with zeros.
    pub(crate) fn zeroed(&mut self, len: usize) -> &mut [f32] {
        self.resize(len).fill(0.0);
        self
    }

    /// Becomes a copy of `values`.
    pub(crate) fn assign(&mut self, values: &[f32]) {
        self.resize(values.len()).copy_from_slice(values);
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.len]
    }
}
