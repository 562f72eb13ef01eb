//! Views of slices as matrices. Their constructors check that every element lies inside the slice.

use std::ops::Range;

/// A matrix to read.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// `values` as whole rows of `columns` numbers.
    #[inline]
    pub(crate) fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: row_count(values, columns), columns, row_stride: columns, column_stride: 1 }
    }

    /// Only these rows.
    #[inline]
    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        let values = &self.values[offset(&rows, self.rows, self.row_stride)..];
        Self { values, rows: rows.len(), ..self }
    }

    /// Only these columns.
    #[inline]
    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        self.transposed().rows(columns).transposed()
    }

    /// Rows and columns exchanged; nothing moves.
    #[inline]
    pub(crate) fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self { values, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// Copies into `target`, which has the same shape.
    #[inline]
    pub(crate) fn copy_to(self, target: MatrixMut) {
        assert_eq!((self.rows, self.columns), (target.rows, target.columns), "shapes of a copy");
        if self.column_stride != 1 {
            return self.transposed().transpose_to(target);
        }
        for row in 0..self.rows {
            let source = &self.values[row * self.row_stride..][..self.columns];
            target.values[row * target.row_stride..][..self.columns].copy_from_slice(source);
        }
    }

    /// Copies each row, which is contiguous, to a column of `target`.
    fn transpose_to(self, target: MatrixMut) {
        assert_eq!((self.rows, self.columns, self.column_stride), (target.columns, target.rows, 1));
        let (from, to) = (self.values.as_ptr(), target.values.as_mut_ptr());
        let (rows, columns) = (self.rows / 4 * 4, self.columns / 4 * 4);
        // SAFETY: every element of either matrix lies inside its slice, and the shapes agree.
        unsafe {
            let places =
                |row, column| (from.add(row * self.row_stride + column), to.add(column * target.row_stride + row));
            // Sixteen rows at a time, so that both sides use whole cache lines.
            for band in (0..rows).step_by(16) {
                for column in (0..columns).step_by(4) {
                    for row in (band..rows.min(band + 16)).step_by(4) {
                        let (from, to) = places(row, column);
                        transpose_four(from, self.row_stride, to, target.row_stride);
                    }
                }
            }
            for row in if columns < self.columns { 0 } else { rows }..self.rows {
                for column in if row < rows { columns } else { 0 }..self.columns {
                    let (from, to) = places(row, column);
                    *to = *from;
                }
            }
        }
    }
}

/// # Safety
/// Each pointer is valid for four numbers in each of four rows, which lie its stride apart.
#[inline(always)]
unsafe fn transpose_four(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
    // SAFETY: the caller vouches for the rows, and every x86-64 processor has these instructions.
    unsafe {
        let rows = [0, 1, 2, 3].map(|row| from.add(row * from_stride).cast::<[f32; 4]>().read_unaligned());
        #[cfg(target_arch = "x86_64")]
        let columns: [[f32; 4]; 4] = {
            let [mut a, mut b, mut c, mut d] = pulp::bytemuck::cast::<_, [std::arch::x86_64::__m128; 4]>(rows);
            std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            pulp::bytemuck::cast([a, b, c, d])
        };
        #[cfg(not(target_arch = "x86_64"))]
        let columns = [0, 1, 2, 3].map(|column| rows.map(|row| row[column]));
        for (row, values) in columns.into_iter().enumerate() {
            to.add(row * to_stride).cast::<[f32; 4]>().write_unaligned(values);
        }
    }
}

/// A matrix to write, whose rows are contiguous.
pub(crate) struct MatrixMut<'a> {
    pub(super) values: &'a mut [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
}

impl<'a> MatrixMut<'a> {
    /// `values` as whole rows of `columns` numbers.
    #[inline]
    pub(crate) fn new(values: &'a mut [f32], columns: usize) -> Self {
        Self { rows: row_count(values, columns), values, columns, row_stride: columns }
    }

    /// Only these rows.
    #[inline]
    pub(crate) fn rows(self, rows: Range<usize>) -> Self {
        let values = &mut self.values[offset(&rows, self.rows, self.row_stride)..];
        Self { values, rows: rows.len(), ..self }
    }

    /// Only these columns.
    #[inline]
    pub(crate) fn columns(self, columns: Range<usize>) -> Self {
        let values = &mut self.values[offset(&columns, self.columns, 1)..];
        Self { values, columns: columns.len(), ..self }
    }
}

#[inline]
fn row_count(values: &[f32], columns: usize) -> usize {
    assert!(!values.is_empty() && values.len().is_multiple_of(columns), "a matrix has whole rows, at least one");
    values.len() / columns
}

#[inline]
fn offset(part: &Range<usize>, len: usize, stride: usize) -> usize {
    assert!(part.start < part.end && part.end <= len, "a part of a matrix lies inside it and is not empty");
    part.start * stride
}
