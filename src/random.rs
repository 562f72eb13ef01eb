//! Seeded random streams. The generator is written out so that no library upgrade can change a stored result.

const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

/// A SplitMix64 stream. Streams derive from a seed and names, never from ids or data.
#[derive(Clone, Debug)]
pub struct Random {
    state: u64,
}

impl Random {
    /// The root stream of `seed`.
    pub fn new(seed: u64) -> Self {
        Self { state: seed }.fork("root")
    }

    /// An independent stream named `label`. Leaves this stream where it is.
    #[must_use]
    pub fn fork(&self, label: impl std::fmt::Display) -> Self {
        let digest = blake3::hash(format!("{}/{label}", self.state).as_bytes());
        Self { state: digest.as_bytes()[..8].iter().fold(0, |state, &byte| state << 8 | u64::from(byte)) }
    }

    /// This stream as it would be after `count` calls of [`Random::bits`].
    #[must_use]
    pub fn skip_draws(&self, count: u64) -> Self {
        Self { state: self.state.wrapping_add(count.wrapping_mul(INCREMENT)) }
    }

    /// 64 uniform bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(INCREMENT);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform on [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform on `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// Standard normal, by Box and Muller's transform.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_the_published_splitmix64_sequence() {
        let mut random = Random { state: 1_234_567 };
        assert_eq!([random.bits(), random.bits()], [6_457_827_717_110_365_317, 3_203_168_211_198_807_973]);
    }

    #[test]
    fn normal_draws_have_mean_zero_and_variance_one() {
        let mut random = Random::new(0);
        let draws: Vec<f64> = (0..40_000).map(|_| random.normal()).collect();
        // Four standard errors: 1/200 for the mean, sqrt(2)/200 for the variance.
        assert!((draws.iter().sum::<f64>() / 4e4).abs() < 0.02);
        assert!((draws.iter().map(|x| x * x).sum::<f64>() / 4e4 - 1.0).abs() < 0.03);
    }
}
