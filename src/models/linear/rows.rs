//! The matrices that a linear model can learn from.

use std::cell::RefCell;

/// A matrix, known only by its products. Dense arguments are row-major and `width` wide; a wrong size panics.
pub trait Rows {
    /// How many rows it has.
    fn rows(&self) -> usize;

    /// How many columns it has.
    fn columns(&self) -> usize;

    /// `out = self × dense`.
    fn multiply(&self, dense: &[f64], width: usize, out: &mut [f64]);

    /// `out += selfᵀ × dense`.
    fn add_transposed_product(&self, dense: &[f64], width: usize, out: &mut [f64]);

    /// For each column, the sum over rows of `weight × value²`. It only guides the search, so an estimate will do.
    fn weighted_squares(&self, weights: &[f64]) -> Vec<f64>;
}

/// Rows of (column, value) entries. Entries of one row and column add up.
#[derive(Clone, Debug)]
pub struct SparseRows {
    columns: usize,
    starts: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

/// Calls a method whose loops are unrolled over up to four dense columns, for each group of four.
macro_rules! in_groups {
    ($rows:ident.$method:ident($dense:ident, $width:ident, $out:ident)) => {
        for first in (0..$width).step_by(4) {
            match $width - first {
                1 => $rows.$method::<1>($dense, $width, first, $out),
                2 => $rows.$method::<2>($dense, $width, first, $out),
                3 => $rows.$method::<3>($dense, $width, first, $out),
                _ => $rows.$method::<4>($dense, $width, first, $out),
            }
        }
    };
}

impl SparseRows {
    /// A matrix with no rows yet.
    pub fn new(columns: usize) -> Self {
        Self { columns, starts: vec![0], entries: Vec::new() }
    }

    /// Adds a row. Its columns must be below the matrix's count, or products panic.
    pub fn push(&mut self, entries: impl IntoIterator<Item = (u32, f32)>) {
        self.entries.extend(entries);
        self.starts.push(self.entries.len());
    }

    /// Each row's entries.
    pub fn iter(&self) -> impl Iterator<Item = &[(u32, f32)]> {
        self.starts.windows(2).map(|ends| &self.entries[ends[0]..ends[1]])
    }

    fn gather<const N: usize>(&self, dense: &[f64], width: usize, first: usize, out: &mut [f64]) {
        for (row, out) in self.iter().zip(out.chunks_exact_mut(width)) {
            let mut sums = [0.0; N];
            for &(column, value) in row {
                let dense = &dense[place(column, width, first)..][..N];
                (0..N).for_each(|lane| sums[lane] += f64::from(value) * dense[lane]);
            }
            out[first..][..N].copy_from_slice(&sums);
        }
    }

    fn scatter<const N: usize>(&self, dense: &[f64], width: usize, first: usize, out: &mut [f64]) {
        for (row, dense) in self.iter().zip(dense.chunks_exact(width)) {
            let dense: [f64; N] = std::array::from_fn(|lane| dense[first + lane]);
            for &(column, value) in row {
                let out = &mut out[place(column, width, first)..][..N];
                (0..N).for_each(|lane| out[lane] += f64::from(value) * dense[lane]);
            }
        }
    }
}

fn place(column: u32, width: usize, first: usize) -> usize {
    column as usize * width + first
}

impl Rows for SparseRows {
    fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn multiply(&self, dense: &[f64], width: usize, out: &mut [f64]) {
        assert_eq!((dense.len(), out.len()), (self.columns * width, self.rows() * width));
        in_groups!(self.gather(dense, width, out));
    }

    fn add_transposed_product(&self, dense: &[f64], width: usize, out: &mut [f64]) {
        assert_eq!((out.len(), dense.len()), (self.columns * width, self.rows() * width));
        in_groups!(self.scatter(dense, width, out));
    }

    fn weighted_squares(&self, weights: &[f64]) -> Vec<f64> {
        let mut squares = vec![0.0; self.columns];
        for (row, weight) in self.iter().zip(weights) {
            row.iter().for_each(|&(column, value)| squares[column as usize] += weight * f64::from(value).powi(2));
        }
        squares
    }
}

/// The product of two matrices, never formed. Texts by words, times words by n-grams, has a fifth of the entries of
/// texts by n-grams.
pub struct Product<L, R> {
    left: L,
    right: R,
    between: RefCell<Vec<f64>>,
}

impl<L: Rows, R: Rows> Product<L, R> {
    /// `left × right`. `left` must have a column for each row of `right`.
    pub fn new(left: L, right: R) -> Self {
        Self { left, right, between: RefCell::default() }
    }
}

impl<L: Rows, R: Rows> Rows for Product<L, R> {
    fn rows(&self) -> usize {
        self.left.rows()
    }

    fn columns(&self) -> usize {
        self.right.columns()
    }

    fn multiply(&self, dense: &[f64], width: usize, out: &mut [f64]) {
        let mut between = self.between.borrow_mut();
        between.resize(self.right.rows() * width, 0.0);
        self.right.multiply(dense, width, &mut between);
        self.left.multiply(&between, width, out);
    }

    fn add_transposed_product(&self, dense: &[f64], width: usize, out: &mut [f64]) {
        let mut between = self.between.borrow_mut();
        between.clear();
        between.resize(self.right.rows() * width, 0.0);
        self.left.add_transposed_product(dense, width, &mut between);
        self.right.add_transposed_product(&between, width, out);
    }

    fn weighted_squares(&self, weights: &[f64]) -> Vec<f64> {
        self.right.weighted_squares(&self.left.weighted_squares(weights))
    }
}
