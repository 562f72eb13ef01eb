//! The matrix product, written for the small and oddly strided operands of training.
//!
//! A general library copies both operands on every call, which here costs as much as the arithmetic. This one reads
//! the left operand where it lies and lets callers pack weights once. Each element is one chain of multiply-adds in
//! the order of the shared dimension, so no blocking and no neighbouring row changes its bits.

use std::cell::RefCell;

use super::simd::{Simd, Vector, Vectors, dispatch, lanes};
use super::{Buffer, Matrix, MatrixMut};

/// A panel of the right operand holds at most this many numbers at a time, to stay in the first-level cache.
const PANEL_NUMBERS: usize = 4096;
/// Rows of the left operand taken at a time, to stay in the second-level cache.
const ROW_BLOCK: usize = 96;

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// Nothing: the output is overwritten.
    Zero,
    /// What the output holds.
    Output,
    /// The same numbers in every row, such as a bias.
    Row(&'a [f32]),
    /// A row-major matrix of the output's shape.
    Rows(&'a [f32]),
}

/// A right operand rearranged into the panels that the product reads.
#[derive(Debug, Default)]
pub(crate) struct Packed {
    panels: Buffer,
    rows: usize,
    columns: usize,
    panel_width: usize,
}

impl Packed {
    /// Becomes a copy of `matrix`.
    pub(crate) fn pack(&mut self, matrix: Matrix) {
        dispatch!(pack(self, matrix));
    }

    /// Makes [`Self::or_pack`] pack again.
    pub(crate) fn forget(&mut self) {
        self.rows = 0;
    }

    /// Itself, after becoming a copy of `matrix` if it holds none.
    pub(crate) fn or_pack(&mut self, matrix: Matrix) -> &Self {
        if self.rows == 0 {
            self.pack(matrix);
        }
        self
    }
}

/// Two vectors by six rows fill 16 registers, four by six fill the 32 of AVX-512.
const fn panel_width(lanes: usize) -> usize {
    if lanes == 16 { 4 * lanes } else { 2 * lanes }
}

#[inline(always)]
fn pack<S: Simd>(simd: S, packed: &mut Packed, matrix: Matrix) {
    let (width, Matrix { rows, columns, .. }) = (panel_width(S::F32_LANES), matrix);
    (packed.rows, packed.columns, packed.panel_width) = (rows, columns, width);
    let panels = packed.panels.resize(rows * columns.next_multiple_of(width));
    for (panel, first) in panels.chunks_exact_mut(rows * width).zip((0..).step_by(width)) {
        let part = matrix.columns(first..columns.min(first + width));
        if part.columns < width {
            panel.fill(0.0);
        }
        if part.columns < width || part.column_stride != 1 {
            part.copy_to(MatrixMut::new(panel, width).columns(0..part.columns));
            continue;
        }
        for (row, target) in panel.chunks_exact_mut(width).enumerate() {
            let source = &part.values[row * part.row_stride..][..width];
            for at in simd.starts(width) {
                simd.load(source, at).store(target, at);
            }
        }
    }
}

/// `output = start + left × right`.
pub(crate) fn multiply(output: MatrixMut, left: Matrix, right: Matrix, start: Start) {
    thread_local!(static SPARE: RefCell<Packed> = RefCell::default());
    let lanes = lanes();
    // Lanes past the last column are computed and dropped, so they only have to lie inside the slice.
    let end = (right.rows - 1) * right.row_stride + right.columns.next_multiple_of(lanes);
    let whole_vectors = right.column_stride == 1 && end <= right.values.len();
    // Rows that lie far apart evict each other from the cache, which matters if they are read many times.
    let worth_packing = left.rows >= 48 && right.rows > 32 && right.columns > panel_width(lanes);
    if whole_vectors && !worth_packing {
        let Matrix { values, rows, columns, row_stride, .. } = right;
        let right = Panels { values, rows, columns, row_stride, packed: false };
        return multiply_panels(output, left, right, start, false);
    }
    SPARE.with_borrow_mut(|packed| {
        packed.pack(right);
        multiply_packed(output, left, packed, start, false);
    });
}

/// `output = start + left × right`, with negative results set to zero if `relu`.
pub(crate) fn multiply_packed(output: MatrixMut, left: Matrix, right: &Packed, start: Start, relu: bool) {
    assert_eq!(right.panel_width, panel_width(lanes()), "an operand is packed before use");
    let Packed { ref panels, rows, columns, panel_width } = *right;
    let right = Panels { values: panels, rows, columns, row_stride: panel_width, packed: true };
    multiply_panels(output, left, right, start, relu);
}

#[inline(never)]
fn multiply_panels(output: MatrixMut, left: Matrix, right: Panels, start: Start, relu: bool) {
    dispatch!(product(output, left, right, start, relu));
}

/// The right operand, whose rows can be read in whole vectors.
#[derive(Clone, Copy)]
struct Panels<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    packed: bool,
}

/// Some rows of the output within one panel.
#[derive(Clone, Copy)]
struct Strip {
    output: *mut f32,
    output_stride: usize,
    /// Null for zero.
    start: *const f32,
    start_stride: usize,
    left: *const f32,
    left_strides: (usize, usize),
    right: *const f32,
    right_stride: usize,
    depth: usize,
    columns: usize,
    relu: bool,
}

#[inline(always)]
fn product<S: Simd>(simd: S, output: MatrixMut, left: Matrix, right: Panels, start: Start, relu: bool) {
    let MatrixMut { values, rows, columns, row_stride: output_stride } = output;
    assert_eq!((left.rows, left.columns, right.columns), (rows, right.rows, columns), "shapes of a product");
    let output = values.as_mut_ptr();
    let start = match start {
        Start::Zero => (std::ptr::null(), 0),
        Start::Output => (output.cast_const(), output_stride),
        Start::Row(row) if row.len() == columns => (row.as_ptr(), 0),
        Start::Rows(all) if all.len() == rows * columns => (all.as_ptr(), columns),
        Start::Row(_) | Start::Rows(_) => panic!("the start of a product has the output's shape"),
    };
    let (lanes, width) = (S::F32_LANES, panel_width(S::F32_LANES));
    // Three vectors side by side are faster than two and then one.
    let width = if !right.packed && columns == 3 * lanes { columns } else { width };
    let column_stride = if right.packed { right.rows } else { 1 };
    let deepest = PANEL_NUMBERS / panel_width(lanes);
    let block_depth = if right.rows <= deepest { deepest } else { right.rows.div_ceil(right.rows.div_ceil(deepest)) };
    let mut row = 0;
    while row < rows {
        let height = if rows - row < ROW_BLOCK + ROW_BLOCK / 2 { rows - row } else { ROW_BLOCK };
        let mut done = 0;
        while done < right.rows {
            let depth = block_depth.min(right.rows - done);
            let (start, start_stride) = if done == 0 { start } else { (output.cast_const(), output_stride) };
            let mut column = 0;
            while column < columns {
                let strip = Strip {
                    output: output.wrapping_add(row * output_stride + column),
                    output_stride,
                    start: if start.is_null() { start } else { start.wrapping_add(row * start_stride + column) },
                    start_stride,
                    left: left.values[row * left.row_stride + done * left.column_stride..].as_ptr(),
                    left_strides: (left.row_stride, left.column_stride),
                    right: right.values[column * column_stride + done * right.row_stride..].as_ptr(),
                    right_stride: right.row_stride,
                    depth,
                    columns: width.min(columns - column),
                    relu: relu && done + depth == right.rows,
                };
                // SAFETY: the shapes agree, each view lies inside its slice, and `Panels` has whole vectors.
                unsafe {
                    match strip.columns.div_ceil(lanes) {
                        1 => strip.run::<S, 1>(simd, height),
                        2 => strip.run::<S, 2>(simd, height),
                        4 if lanes == 16 => strip.run::<S, 4>(simd, height),
                        _ => strip.run::<S, 3>(simd, height),
                    }
                }
                column += width;
            }
            done += depth;
        }
        row += height;
    }
}

impl Strip {
    /// # Safety
    /// The pointers are valid for `rows` rows, and `right` for `VECTORS` whole vectors in each of its rows.
    #[inline(always)]
    unsafe fn run<S: Simd, const VECTORS: usize>(mut self, simd: S, mut rows: usize) {
        let six_fit = VECTORS <= 2 || S::F32_LANES == 16;
        // SAFETY: each tile takes no more rows than are left.
        unsafe {
            // A tile of under four rows waits on its own sums, so eight rows go as 4 + 4 and not 6 + 2.
            while six_fit && (rows >= 10 || rows == 6) {
                rows -= self.tile::<S, 6, VECTORS>(simd);
            }
            if six_fit && (rows == 5 || rows == 9) {
                rows -= self.tile::<S, 5, VECTORS>(simd);
            }
            while six_fit && rows >= 4 {
                rows -= self.tile::<S, 4, VECTORS>(simd);
            }
            while rows >= 3 {
                rows -= self.tile::<S, 3, VECTORS>(simd);
            }
            match rows {
                2 => self.tile::<S, 2, VECTORS>(simd),
                1 => self.tile::<S, 1, VECTORS>(simd),
                _ => 0,
            };
        }
    }

    /// Computes `ROWS` rows in registers, moves past them and returns their number.
    ///
    /// # Safety
    /// As for [`Self::run`] with `ROWS` rows.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant index loops are what the compiler unrolls into registers")]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S) -> usize {
        let lanes = S::F32_LANES;
        let last = self.columns - (VECTORS - 1) * lanes;
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        // SAFETY: the caller vouches for the rows; only `last` lanes of the last vector of a row are touched.
        unsafe {
            if !self.start.is_null() {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let from = self.start.add(row * self.start_stride + vector * lanes);
                        let len = if vector + 1 == VECTORS { last } else { lanes };
                        sums[row][vector] = simd.load(std::slice::from_raw_parts(from, len), 0);
                    }
                }
                self.start = self.start.wrapping_add(ROWS * self.start_stride);
            }
            // Where a stride is known to be 1, several terms share one calculation of addresses.
            let done = match self.left_strides {
                _ if ROWS < 4 || VECTORS < 2 => 0,
                (row, 1) => self.add_terms::<S, ROWS, VECTORS, 4>(simd, &mut sums, 0, (row, 1)),
                (1, term) => self.add_terms::<S, ROWS, VECTORS, 2>(simd, &mut sums, 0, (1, term)),
                _ => 0,
            };
            self.add_terms::<S, ROWS, VECTORS, 1>(simd, &mut sums, done, self.left_strides);
            if self.relu {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = sums[row][vector].max(simd.splat(0.0));
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let to = self.output.add(row * self.output_stride + vector * lanes);
                    let len = if vector + 1 == VECTORS { last } else { lanes };
                    sums[row][vector].store(std::slice::from_raw_parts_mut(to, len), 0);
                }
            }
        }
        self.output = self.output.wrapping_add(ROWS * self.output_stride);
        self.left = self.left.wrapping_add(ROWS * self.left_strides.0);
        ROWS
    }

    /// Adds the terms from `first` on in whole groups of `GROUP`, and returns the first that is left.
    ///
    /// # Safety
    /// As for [`Self::tile`], and `strides` are those of the left operand.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant index loops are what the compiler unrolls into registers")]
    unsafe fn add_terms<S: Simd, const ROWS: usize, const VECTORS: usize, const GROUP: usize>(
        &self,
        simd: S,
        sums: &mut [[Vector<S>; VECTORS]; ROWS],
        first: usize,
        strides: (usize, usize),
    ) -> usize {
        let groups = (self.depth - first) / GROUP;
        let mut left = self.left.wrapping_add(first * strides.1);
        let mut right = self.right.wrapping_add(first * self.right_stride);
        for _ in 0..groups {
            for _ in 0..GROUP {
                // SAFETY: the caller vouches for `depth` terms.
                let across = unsafe { right.cast::<[S::f32s; VECTORS]>().read_unaligned() };
                for row in 0..ROWS {
                    // SAFETY: likewise.
                    let factor = simd.splat(unsafe { left.wrapping_add(row.wrapping_mul(strides.0)).read() });
                    for vector in 0..VECTORS {
                        sums[row][vector] = factor.mul_add(Vector(simd, across[vector]), sums[row][vector]);
                    }
                }
                (left, right) = (left.wrapping_add(strides.1), right.wrapping_add(self.right_stride));
            }
        }
        first + groups * GROUP
    }
}
