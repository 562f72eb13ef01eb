//! One vector type with operators and elementary functions, and the choice of instruction set.
//!
//! A kernel is an `#[inline(always)]` function whose first argument is `simd: S`. [`dispatch`] compiles it once for
//! each [`Level`]. Whatever it calls with vectors must be inlined too, or that part runs without the instruction set.

use std::any::TypeId;
use std::cell::Cell;
use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) use pulp::Simd;
use pulp::{Scalar128b, bytemuck};

use crate::error::{Error, Result};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    /// Arrays of four numbers, which the compiler turns into whatever vectors the target always has.
    Portable,
    /// Sixteen emulated lanes, to test the AVX-512 tiling on any processor.
    #[cfg(test)]
    Emulated512,
}

thread_local!(static FORCED: Cell<Option<Level>> = const { Cell::new(None) });

/// Runs `work` with the kernels for "avx2" or "portable", on this thread and any that it borrows. For benchmarks.
///
/// Fails if the name is unknown or the processor lacks the instructions.
#[doc(hidden)]
pub fn with_instructions<R>(name: &str, work: impl FnOnce() -> R) -> Result<R> {
    let known = Level::narrower();
    let found = known.iter().find(|(known, _)| *known == name);
    Ok(found.ok_or_else(|| Error::unknown("instruction set", name, known.iter().map(|(name, _)| name)))?.1.during(work))
}

impl Level {
    /// The widest instruction set at hand.
    #[inline]
    pub(crate) fn current() -> Self {
        if let Some(level) = FORCED.get() {
            return level;
        }
        match pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => Self::Avx512(simd),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => Self::Avx2(simd),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(simd) => Self::Neon(simd),
            _ => Self::Portable,
        }
    }

    /// Those that this processor can run in place of its widest, by name.
    fn narrower() -> Vec<(&'static str, Self)> {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V3::try_new() {
            return vec![("avx2", Self::Avx2(simd)), ("portable", Self::Portable)];
        }
        vec![("portable", Self::Portable)]
    }

    /// Runs `work` with this as the thread's current level.
    pub(crate) fn during<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Level>);
        impl Drop for Restore {
            fn drop(&mut self) {
                FORCED.set(self.0);
            }
        }
        let _restore = Restore(FORCED.replace(Some(self)));
        work()
    }

    /// Runs `test` once with each instruction set that this processor can run.
    #[cfg(test)]
    pub(crate) fn each(mut test: impl FnMut(Self)) {
        let narrower = Self::narrower().into_iter().map(|(_, level)| level);
        let mut levels: Vec<_> = [Self::Emulated512, Self::current()].into_iter().chain(narrower).collect();
        levels.dedup_by_key(|level| std::mem::discriminant(level));
        levels.into_iter().for_each(|level| level.during(|| test(level)));
    }
}

/// `dispatch!(kernel(a, b))` calls `kernel(simd, a, b)` compiled for the current [`Level`].
macro_rules! dispatch {
    ($($kernel:ident)::+($($argument:expr),* $(,)?)) => {{
        use $crate::models::net::kernels::simd::{Level, compiled_for};
        match Level::current() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => compiled_for(simd, #[inline(always)] || $($kernel)::+(simd, $($argument),*)),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => compiled_for(simd, #[inline(always)] || $($kernel)::+(simd, $($argument),*)),
            #[cfg(target_arch = "aarch64")]
            Level::Neon(simd) => compiled_for(simd, #[inline(always)] || $($kernel)::+(simd, $($argument),*)),
            Level::Portable => $($kernel)::+(pulp::Scalar128b, $($argument),*),
            #[cfg(test)]
            Level::Emulated512 => $($kernel)::+(pulp::Scalar512b, $($argument),*),
        }
    }};
}
pub(crate) use dispatch;

/// The `FnOnce` bound matters: a closure of another kind is called through a shim that may not be inlined, and then
/// each vector instruction becomes a function call.
#[inline(always)]
pub(crate) fn compiled_for<S: Simd, R>(simd: S, kernel: impl FnOnce() -> R) -> R {
    simd.vectorize(kernel)
}

/// Pulp's arrays fuse multiply-adds by a call for each lane, and their `max` drops NaN.
#[inline(always)]
fn is_portable<S: Simd>() -> bool {
    TypeId::of::<S>() == TypeId::of::<Scalar128b>()
}

/// How many numbers a vector of the current [`Level`] holds.
pub(crate) fn lanes() -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::F32_LANES
    }
    dispatch!(of())
}

/// Makes vectors.
pub(crate) trait Vectors: Simd {
    /// Where each vector of a slice of `len` numbers starts.
    #[inline(always)]
    fn starts(self, len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(Self::F32_LANES)).map(|vector| vector.wrapping_mul(Self::F32_LANES))
    }

    /// `value` in every lane.
    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        Vector(self, self.splat_f32s(value))
    }

    /// The numbers from `values[at]` on; lanes past the end of the slice are zero.
    #[inline(always)]
    fn load(self, values: &[f32], at: usize) -> Vector<Self> {
        match values.get(at..at.wrapping_add(Self::F32_LANES)) {
            // SAFETY: `whole` is as long as a vector, and any bits are a valid vector.
            Some(whole) => Vector(self, unsafe { whole.as_ptr().cast::<Self::f32s>().read_unaligned() }),
            None => Vector(self, self.partial_load_f32s(&values[at..])),
        }
    }
}

impl<S: Simd> Vectors for S {}

/// As many numbers as a register holds.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd>(pub S, pub S::f32s);

macro_rules! operator {
    ($Trait:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $Trait for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
        impl<S: Simd> $Trait<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.0.splat(other))
            }
        }
        impl<S: Simd> $Trait<Vector<S>> for f32 {
            type Output = Vector<S>;
            #[inline(always)]
            fn $method(self, other: Vector<S>) -> Vector<S> {
                other.0.splat(self).$method(other)
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> Neg for Vector<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0, self.0.neg_f32s(self.1))
    }
}

/// Adding this to a number below 2^22 rounds it to a whole number, which then sits in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

impl<S: Simd> Vector<S> {
    /// Writes to `values[at..]`, leaving out lanes past the end of the slice.
    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f32], at: usize) {
        match values.get_mut(at..at.wrapping_add(S::F32_LANES)) {
            // SAFETY: `whole` is as long as a vector.
            Some(whole) => unsafe { whole.as_mut_ptr().cast::<S::f32s>().write_unaligned(self.1) },
            None => self.0.partial_store_f32s(&mut values[at..], self.1),
        }
    }

    /// Adds to `values[at..]`, leaving out lanes past the end of the slice.
    #[inline(always)]
    pub(crate) fn add_to(self, values: &mut [f32], at: usize) {
        (self.0.load(values, at) + self).store(values, at);
    }

    /// `self * factor + term`, fused where the processor can.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, term: Self) -> Self {
        if is_portable::<S>() {
            return self * factor + term;
        }
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    /// The larger of the two; NaN if `self` is, so that divergence stays visible.
    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        if is_portable::<S>() {
            let simd = self.0;
            return Self(simd, simd.select_f32s(simd.greater_than_f32s(other.1, self.1), other.1, self.1));
        }
        Self(self.0, self.0.max_f32s(other.1, self.1))
    }

    /// `then` in the lanes where `self` is above zero, `otherwise` in the rest.
    #[inline(always)]
    pub(crate) fn if_positive(self, then: Self, otherwise: Self) -> Self {
        let simd = self.0;
        let positive = simd.greater_than_f32s(self.1, simd.splat_f32s(0.0));
        // `select_f32s` is not always inlined, and then runs without the instruction set.
        Self(simd, bytemuck::cast(simd.select_u32s(positive, bytemuck::cast(then.1), bytemuck::cast(otherwise.1))))
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub(crate) fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// The polynomial with these coefficients, highest power first.
    #[inline(always)]
    pub(crate) fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut value = self.0.splat(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            value = value.mul_add(self, self.0.splat(coefficient));
        }
        value
    }

    /// 2^x for x up to 127, to 4e-7 relative; exactly zero from -127 down. Callers fold log2(e) into their own factor.
    #[inline(always)]
    pub(crate) fn exp2(self) -> Self {
        // 2^x = 2^n 2^r with n whole and |r| <= 1/2. The first factor is built from its bits.
        let simd = self.0;
        let x = self.max(simd.splat(-127.0));
        let exponent = x + (ROUNDER + 127.0);
        let r = x - (exponent - (ROUNDER + 127.0));
        let power = simd.wrapping_dyn_shl_u32s(bytemuck::cast(exponent.1), simd.splat_u32s(23));
        r.polynomial([0.001_326_308_8, 0.009_671_488, 0.055_507_39, 0.240_222_42, LN_2, 1.0])
            * Self(simd, bytemuck::cast(power))
    }

    /// 1 / (1 + e^-x).
    #[inline(always)]
    pub(crate) fn sigmoid(self) -> Self {
        1.0 / (1.0 + (self.max(self.0.splat(-80.0)) * -LOG2_E).exp2())
    }

    /// To 3e-7 absolute.
    #[inline(always)]
    pub(crate) fn tanh(self) -> Self {
        2.0 / (1.0 + (self.max(self.0.splat(-40.0)) * (-2.0 * LOG2_E)).exp2()) - 1.0
    }

    /// The standard normal distribution function and density, by Abramowitz and Stegun's formula 7.1.26.
    #[inline(always)]
    pub(crate) fn normal(self) -> (Self, Self) {
        let simd = self.0;
        let bell = (self * self * (-0.5 * LOG2_E)).exp2();
        let t = 1.0 / Self(simd, simd.abs_f32s(self.1)).polynomial([0.327_591_1 * FRAC_1_SQRT_2, 1.0]);
        let tail = t.polynomial([1.061_405_4, -1.453_152, 1.421_413_7, -0.284_496_74, 0.254_829_6]) * (t * 0.5) * bell;
        (self.if_positive(1.0 - tail, tail), bell * 0.398_942_3)
    }
}
