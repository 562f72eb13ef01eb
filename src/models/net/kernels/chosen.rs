//! Arithmetic on rows of a matrix that are chosen by number, where they lie. For use inside a kernel.

use super::simd::{Simd, Vectors};

/// Row number `row` of a matrix of this width.
#[inline(always)]
pub(crate) fn row(matrix: &[f32], row: usize, width: usize) -> &[f32] {
    &matrix[row * width..][..width]
}

/// How many rows ahead of the one at hand are asked of memory. A table of word vectors is far larger than the cache.
pub(crate) const AHEAD: usize = 12;

/// Asks memory for `len` numbers that will soon be needed. Any address will do.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch(start: *const f32, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..len.div_ceil(16) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it reads nothing, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(16 * line).cast()) };
    }
}

/// The place and the id of each word that is not padding. Meanwhile asks memory for later words' rows of `table`.
#[inline(always)]
pub(crate) fn words(ids: &[f32], table: *const f32, width: usize) -> impl Iterator<Item = (usize, usize)> {
    ids.iter().enumerate().filter_map(move |(place, &id)| {
        ids.get(place + AHEAD).inspect(|&&later| prefetch(table.wrapping_add(later as usize * width), width));
        (id > 0.0).then_some((place, id as usize))
    })
}

/// A matrix, and the numbers of some of its rows in the order in which they will be read.
#[derive(Clone, Copy)]
pub(crate) struct Chosen<'a> {
    pub matrix: &'a [f32],
    pub width: usize,
    pub rows: &'a [u32],
}

/// Runs `$block::<S, N>(simd, chosen, columns, ...)` over all columns, for the largest counts `N` of vectors that fit.
macro_rules! by_blocks {
    ($block:ident($simd:ident, $chosen:ident, $($argument:expr),*)) => {{
        let (width, lanes, mut at) = ($chosen.width, S::F32_LANES, 0);
        while at + 8 * lanes <= width {
            $block::<S, 8>($simd, $chosen, [at, 8 * lanes], $($argument),*);
            at += 8 * lanes;
        }
        while at + 2 * lanes <= width {
            $block::<S, 2>($simd, $chosen, [at, 2 * lanes], $($argument),*);
            at += 2 * lanes;
        }
        while at < width {
            $block::<S, 1>($simd, $chosen, [at, lanes.min(width - at)], $($argument),*);
            at += lanes;
        }
    }};
}

impl<'a> Chosen<'a> {
    /// The rows from place `first` on.
    #[inline(always)]
    pub(crate) fn skip(self, first: usize) -> Self {
        Self { rows: &self.rows[first..], ..self }
    }

    /// Adds each of the first `weights.len()` rows, times its weight, to `total`.
    #[inline(always)]
    pub(crate) fn add_weighted<S: Simd>(self, simd: S, weights: &[f32], total: &mut [f32]) {
        assert_eq!(total.len(), self.width);
        let chosen = self;
        by_blocks!(add_block(simd, chosen, weights, total));
    }

    /// Adds the product of each of the first `products.len()` rows with `vector` to its entry of `products`.
    #[inline(always)]
    pub(crate) fn add_products<S: Simd>(self, simd: S, vector: &[f32], products: &mut [f32]) {
        assert_eq!(vector.len(), self.width);
        let chosen = self;
        by_blocks!(multiply_block(simd, chosen, vector, products));
    }

    /// `len` columns from `at` on of the row at `place`. Also asks memory for those of a later row.
    #[inline(always)]
    fn part(self, place: usize, [at, len]: [usize; 2]) -> &'a [f32] {
        if let Some(&later) = self.rows.get(place + AHEAD) {
            prefetch(self.matrix.as_ptr().wrapping_add(later as usize * self.width + at), len);
        }
        &self.matrix[self.rows[place] as usize * self.width + at..][..len]
    }
}

/// Keeps `N` vectors of sums in registers while the rows go by.
#[inline(always)]
fn add_block<S: Simd, const N: usize>(
    simd: S,
    chosen: Chosen,
    [at, len]: [usize; 2],
    weights: &[f32],
    total: &mut [f32],
) {
    let mut sums = [simd.splat(0.0); N];
    for (place, &weight) in weights.iter().enumerate() {
        let (part, weight) = (chosen.part(place, [at, len]), simd.splat(weight));
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = simd.load(part, vector * S::F32_LANES).mul_add(weight, *sum);
        }
    }
    for (vector, sum) in sums.into_iter().enumerate() {
        sum.add_to(&mut total[at..][..len], vector * S::F32_LANES);
    }
}

/// Keeps `N` vectors of the other factor in registers while the rows go by.
#[inline(always)]
fn multiply_block<S: Simd, const N: usize>(
    simd: S,
    chosen: Chosen,
    [at, len]: [usize; 2],
    other: &[f32],
    products: &mut [f32],
) {
    let mut factors = [simd.splat(0.0); N];
    for (vector, factor) in factors.iter_mut().enumerate() {
        *factor = simd.load(&other[at..][..len], vector * S::F32_LANES);
    }
    for (place, product) in products.iter_mut().enumerate() {
        let (part, mut sums) = (chosen.part(place, [at, len]), [simd.splat(0.0); 2]);
        for (vector, &factor) in factors.iter().enumerate() {
            sums[vector % 2] = simd.load(part, vector * S::F32_LANES).mul_add(factor, sums[vector % 2]);
        }
        *product += (sums[0] + sums[1]).sum();
    }
}

/// `target += a * x + b * y` for the terms `[(a, x), (b, y)]`.
#[inline(always)]
pub(crate) fn add_two<S: Simd>(simd: S, target: &mut [f32], [(a, x), (b, y)]: [(f32, &[f32]); 2]) {
    let (x, y) = (&x[..target.len()], &y[..target.len()]);
    for at in simd.starts(target.len()) {
        simd.load(x, at).mul_add(simd.splat(a), simd.load(y, at) * b).add_to(target, at);
    }
}
