//! Dropout masks as a hash of each number's place, so that the backward pass redraws them and stores nothing.

use pulp::bytemuck::{cast, cast_slice};

use super::simd::{Simd, Vector, Vectors, dispatch};

/// One batch's mask for one operation.
#[derive(Clone, Copy)]
pub(crate) struct Noise {
    /// Chooses the mask.
    pub key: u32,
    /// The share of numbers dropped, below 1.
    pub rate: f32,
}

impl Noise {
    /// Drops some of `values` and scales up the rest. `first` is the place of the first of them in the batch.
    pub(crate) fn apply(self, values: &mut [f32], first: usize) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, noise: Noise, values: &mut [f32], first: usize) {
            for at in simd.starts(values.len()) {
                (simd.load(values, at) * noise.factors(simd, first + at)).store(values, at);
            }
        }
        dispatch!(run(self, values, first));
    }

    /// What the numbers from place `first` on are multiplied by.
    #[inline(always)]
    pub(crate) fn factors<S: Simd>(self, simd: S, first: usize) -> Vector<S> {
        const LANES: [u32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let lanes = cast(simd.load(cast_slice(&LANES), 0).1);
        let mut bits = simd.add_u32s(lanes, simd.splat_u32s(self.key.wrapping_add(first as u32)));
        // MurmurHash3's finaliser, less the last shift, which leaves the high bits as they are.
        for (shift, factor) in [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35)] {
            let shifted = simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(shift));
            bits = simd.mul_u32s(simd.xor_u32s(bits, shifted), simd.splat_u32s(factor));
        }
        let fraction = simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(9));
        let from_one_to_two = Vector(simd, cast(simd.or_u32s(fraction, simd.splat_u32s(1f32.to_bits()))));
        (1.0 + self.rate - from_one_to_two).if_positive(simd.splat(0.0), simd.splat(1.0 / (1.0 - self.rate)))
    }
}
