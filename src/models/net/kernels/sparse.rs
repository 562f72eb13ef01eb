//! Matrix products that skip the zeros of one operand.
//!
//! The terms that remain are added in the dense product's order, so finite results are the same, but for the sign of a
//! zero. Which of the two runs is therefore a matter of speed alone.

use std::cell::RefCell;

use pulp::bytemuck::{cast, cast_slice_mut};

use super::simd::{Simd, Vector, Vectors, dispatch, lanes};
use super::{Buffer, Matrix, MatrixMut, Start};

/// The bits of a mark. So many rows of the dense operand stay in the first-level cache.
const SPAN: usize = 64;
/// How many numbers are looked at to decide whether to look at all.
const PROBES: usize = 48;

/// Where a matrix is not zero.
#[derive(Default)]
pub(crate) struct Nonzeros {
    /// For each span of columns, a mark for each row, and then the same for the transpose. Both sizes are padded to
    /// whole spans.
    marks: [Vec<u64>; 2],
    columns: usize,
    /// `None` if there are too many.
    count: Option<usize>,
}

impl Nonzeros {
    /// `values`, in rows of `columns`, as a sparse matrix, if that speeds up a product with rows of `width` numbers.
    pub(crate) fn find<'a>(&'a mut self, values: &'a [f32], columns: usize, width: usize) -> Option<Sparse<'a>> {
        let (rows, vectors) = (values.len() / columns, width.div_ceil(lanes()));
        // A term takes as long as eight vectors would however few it has, for it waits on the one before.
        let most = 0.65 * vectors.min(8) as f32 / 8.0;
        (self.columns, self.count) = (columns, None);
        if rows < 48 || columns < 48 || vectors < 2 {
            return None;
        }
        // Steps of the golden ratio fall into no pattern of rows or columns.
        let place = |probe: u32| (u64::from(probe.wrapping_mul(0x9e37_79b9)) * values.len() as u64) >> 32;
        let found = (0..PROBES as u32).filter(|&probe| values[place(probe) as usize] != 0.0).count();
        if found as f32 <= (most + 0.15) * PROBES as f32 {
            let count = dispatch!(mark(&mut self.marks, values, columns));
            self.count = Some(count).filter(|&count| count as f32 <= most * values.len() as f32);
        }
        self.of(values)
    }

    /// What [`Self::find`] last gave for `values`, which have not changed since.
    pub(crate) fn of<'a>(&'a self, values: &'a [f32]) -> Option<Sparse<'a>> {
        let [by_row, by_column] = &self.marks;
        self.count.map(|count| Sparse { matrix: Matrix::new(values, self.columns), marks: [by_row, by_column], count })
    }
}

/// Sets the marks and counts them. NaN is not zero.
#[inline(always)]
fn mark<S: Simd>(simd: S, [by_row, by_column]: &mut [Vec<u64>; 2], values: &[f32], columns: usize) -> usize {
    let (height, width) = ((values.len() / columns).next_multiple_of(SPAN), columns.next_multiple_of(SPAN));
    by_row.resize(height * width / SPAN, 0);
    by_column.resize(height * width / SPAN, 0);
    let mut count = 0;
    for (band, rows) in values.chunks(SPAN * columns).enumerate() {
        for first in (0..columns).step_by(SPAN) {
            let mut halves = [[0u32; SPAN]; 2];
            for (half, rows) in halves.iter_mut().zip(rows.chunks(SPAN / 2 * columns)) {
                let half = cast_slice_mut(&mut half[..SPAN.min(columns - first)]);
                // With a whole span, the lengths are constants and the marks stay in registers.
                match half.len() {
                    SPAN => mark_down(simd, &mut half[..SPAN], &rows[first..], columns),
                    _ => mark_down(simd, half, &rows[first..], columns),
                }
            }
            let mut square: [u64; SPAN] =
                std::array::from_fn(|at| u64::from(halves[0][at]) | u64::from(halves[1][at]) << 32);
            count += square.iter().map(|mark| mark.count_ones() as usize).sum::<usize>();
            by_column[band * width + first..][..SPAN].copy_from_slice(&square);
            transpose_bits(&mut square);
            by_row[first / SPAN * height + band * SPAN..][..SPAN].copy_from_slice(&square);
        }
    }
    count
}

/// For each of the first columns of up to 32 rows, sets the bit of each row that is not zero there.
#[inline(always)]
fn mark_down<S: Simd>(simd: S, marks: &mut [f32], rows: &[f32], stride: usize) {
    let mut found = [0.0; SPAN];
    let found = &mut found[..marks.len()];
    for (number, row) in rows.chunks(stride).enumerate() {
        let (row, bit, none) = (&row[..found.len()], simd.splat_u32s(1 << number), simd.splat_u32s(0));
        for at in simd.starts(row.len()) {
            let is_zero = simd.equal_f32s(simd.load(row, at).1, simd.splat_f32s(0.0));
            let bits = simd.or_u32s(cast(simd.load(found, at).1), simd.select_u32s(is_zero, none, bit));
            Vector(simd, cast(bits)).store(found, at);
        }
    }
    marks.copy_from_slice(found);
}

/// Exchanges the two blocks off the diagonal, then does the same within all four, and so on.
#[inline(always)]
fn transpose_bits(square: &mut [u64; SPAN]) {
    #[inline(always)]
    fn exchange<const SIZE: usize>(square: &mut [u64; SPAN]) {
        let low = u64::MAX / ((1 << SIZE) + 1);
        for pair in square.chunks_exact_mut(2 * SIZE) {
            let (upper, lower) = pair.split_at_mut(SIZE);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let differing = ((*upper >> SIZE) ^ *lower) & low;
                (*upper, *lower) = (*upper ^ (differing << SIZE), *lower ^ differing);
            }
        }
    }
    exchange::<32>(square);
    exchange::<16>(square);
    exchange::<8>(square);
    exchange::<4>(square);
    exchange::<2>(square);
    exchange::<1>(square);
}

/// A matrix with its marks.
#[derive(Clone, Copy)]
pub(crate) struct Sparse<'a> {
    matrix: Matrix<'a>,
    marks: [&'a [u64]; 2],
    count: usize,
}

impl Sparse<'_> {
    /// How many numbers are not zero.
    pub(crate) fn count(self) -> usize {
        self.count
    }

    /// Rows and columns exchanged; nothing moves.
    pub(crate) fn transposed(self) -> Self {
        Self { matrix: self.matrix.transposed(), marks: [self.marks[1], self.marks[0]], ..self }
    }

    /// `output = start + self × right`.
    pub(crate) fn multiply(self, output: MatrixMut, right: Matrix, start: Start) {
        thread_local!(static PANEL: RefCell<Buffer> = RefCell::default());
        let shape = (output.rows, right.rows, output.columns);
        assert_eq!((self.matrix.rows, self.matrix.columns, right.columns), shape, "shapes of a product");
        PANEL.with_borrow_mut(|panel| dispatch!(product(output, self, right, start, panel)));
    }

    /// `output = start + left × self`, where the start is zero or the output.
    pub(crate) fn multiply_from_right(self, output: MatrixMut, left: Matrix, start: Start) {
        thread_local!(static TURNED: RefCell<Buffer> = RefCell::default());
        let MatrixMut { rows, columns, row_stride, .. } = output;
        TURNED.with_borrow_mut(|turned| {
            turned.resize(rows * columns);
            if !matches!(start, Start::Zero) {
                assert!(matches!(start, Start::Output), "a bias cannot be transposed");
                let sums = Matrix { values: output.values, rows, columns, row_stride, column_stride: 1 };
                sums.transposed().copy_to(MatrixMut::new(turned, rows));
            }
            self.transposed().multiply(MatrixMut::new(turned, rows), left.transposed(), start);
            Matrix::new(turned, rows).transposed().copy_to(output);
        });
    }
}

#[inline(always)]
fn product<S: Simd>(simd: S, mut output: MatrixMut, left: Sparse, right: Matrix, start: Start, panel: &mut Buffer) {
    let mut first = 0;
    while first < right.columns {
        let vectors = (right.columns - first).div_ceil(S::F32_LANES);
        // Twelve vectors of sums fit in the registers, but with AVX-512 their panel would not fit in the cache.
        first += match vectors {
            ..=4 => strip::<S, 4>(simd, &mut output, left, right, first, start, panel),
            5 | 6 => strip::<S, 6>(simd, &mut output, left, right, first, start, panel),
            9..=12 if S::F32_LANES < 16 => strip::<S, 12>(simd, &mut output, left, right, first, start, panel),
            _ => strip::<S, 8>(simd, &mut output, left, right, first, start, panel),
        };
    }
}

/// Computes up to `VECTORS` vectors of each row from column `first` on, and returns how many columns that was.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant index loops are what the compiler unrolls into registers")]
fn strip<S: Simd, const VECTORS: usize>(
    simd: S,
    output: &mut MatrixMut,
    Sparse { matrix: left, marks: [marks, _], .. }: Sparse,
    right: Matrix,
    first: usize,
    start: Start,
    panel: &mut Buffer,
) -> usize {
    let (lanes, width, height) = (S::F32_LANES, VECTORS * S::F32_LANES, left.rows.next_multiple_of(SPAN));
    let (columns, panel) = (width.min(right.columns - first), panel.resize((SPAN + 1) * width));
    // A strip that is not full goes through a row that is.
    let (panel, padded) = panel.split_at_mut(SPAN * width);
    for done in (0..right.rows).step_by(SPAN) {
        let part = right.rows(done..right.rows.min(done + SPAN)).columns(first..first + columns);
        part.copy_to(MatrixMut::new(panel, width).rows(0..part.rows).columns(0..columns));
        for (row, &mark) in marks[done / SPAN * height..][..left.rows].iter().enumerate() {
            let target = &mut output.values[row * output.row_stride + first..][..columns];
            let mut from = match if done == 0 { start } else { Start::Output } {
                Start::Zero => &[0.0; 12 * 16][..columns],
                Start::Output if mark == 0 => continue,
                Start::Output => target,
                Start::Row(bias) => &bias[first..][..columns],
                Start::Rows(all) => &all[row * right.columns + first..][..columns],
            };
            if columns < width {
                padded[..columns].copy_from_slice(from);
                from = padded;
            }
            let mut sums = [simd.splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                sums[vector] = simd.load(&from[..width], vector * lanes);
            }
            let factors = left.values[row * left.row_stride + done * left.column_stride..].as_ptr();
            let mut mark = mark & (u64::MAX >> (SPAN - part.rows));
            while mark != 0 {
                let term = mark.trailing_zeros() as usize;
                mark &= mark.wrapping_sub(1);
                // SAFETY: the mask above keeps `term` within `part`, so within the panel and this row of `left`.
                let (factor, across) = unsafe {
                    let across = panel.as_ptr().cast::<[S::f32s; VECTORS]>().add(term).read_unaligned();
                    (simd.splat(*factors.add(term.wrapping_mul(left.column_stride))), across)
                };
                for vector in 0..VECTORS {
                    sums[vector] = factor.mul_add(Vector(simd, across[vector]), sums[vector]);
                }
            }
            let to = if columns < width { &mut *padded } else { &mut *target };
            for vector in 0..VECTORS {
                sums[vector].store(&mut to[..width], vector * lanes);
            }
            if columns < width {
                target.copy_from_slice(&padded[..columns]);
            }
        }
    }
    columns
}
