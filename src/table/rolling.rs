//! Causal window functions over one series, oldest row first.
//!
//! As in pandas, a window ends at its own row and gives NaN until it is full and while it holds a NaN or an
//! infinity. A window of 0 rows gives NaN everywhere. The time taken does not depend on the window's length.

/// The sum of each window.
pub fn sum(values: &[f64], window: usize) -> Vec<f64> {
    fold(values, window, |value| value, |left, right| left + right, |total| total)
}

/// The mean of each window. That of a flat window is exactly its value.
pub fn mean(values: &[f64], window: usize) -> Vec<f64> {
    let mut means = sum(values, window);
    let mut flat_rows = 0;
    for (row, mean) in means.iter_mut().enumerate() {
        flat_rows = if row > 0 && values[row] == values[row - 1] { flat_rows + 1 } else { 1 };
        *mean = if flat_rows >= window && !mean.is_nan() { values[row] } else { *mean / window as f64 };
    }
    means
}

/// The standard deviation of each window, with `window - ddof` as the divisor; NaN unless that is positive.
/// That of a flat window is exactly 0.
pub fn std(values: &[f64], window: usize, ddof: usize) -> Vec<f64> {
    let divisor = if window > ddof { (window - ddof) as f64 } else { f64::NAN };
    let single = |mean| Moments { count: 1.0, mean, squares: 0.0 };
    fold(values, window, single, Moments::merge, |moments| (moments.squares / divisor).sqrt())
}

/// The least value of each window.
pub fn min(values: &[f64], window: usize) -> Vec<f64> {
    fold(values, window, |value| value, f64::min, |least| least)
}

/// The greatest value of each window.
pub fn max(values: &[f64], window: usize) -> Vec<f64> {
    fold(values, window, |value| value, f64::max, |greatest| greatest)
}

/// The exponential moving average, as pandas' `ewm(alpha, min_periods, adjust=False).mean()`, for `alpha` in (0, 1].
///
/// It starts at the first value and is NaN until `min_periods` values have been seen. A missing row repeats the
/// average, whose weight still decays.
pub fn ema(values: &[f64], alpha: f64, min_periods: usize) -> Vec<f64> {
    let (mut average, mut weight, mut seen) = (f64::NAN, 1.0, 0);
    let step = |&value: &f64| {
        weight *= 1.0 - alpha;
        if value.is_finite() {
            if seen == 0 {
                average = value;
            } else if average != value {
                average = (weight * average + alpha * value) / (weight + alpha);
            }
            weight = 1.0;
            seen += 1;
        }
        if seen >= min_periods { average } else { f64::NAN }
    };
    values.iter().map(step).collect()
}

/// The value `rows` rows earlier; NaN where there is none.
pub fn lag(values: &[f64], rows: usize) -> Vec<f64> {
    let mut lagged = vec![f64::NAN; rows.min(values.len())];
    lagged.extend_from_slice(&values[..values.len() - lagged.len()]);
    lagged
}

#[derive(Clone, Copy)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared deviations from the mean.
    squares: f64,
}

impl Moments {
    /// Chan's pairwise update.
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let (gap, share) = (other.mean - self.mean, other.count / count);
        let squares = self.squares + other.squares + gap * gap * self.count * share;
        Self { count, mean: self.mean + gap * share, squares }
    }
}

/// Reduces each window with the associative `merge`.
///
/// Cut into blocks of the window's length, every window is the tail of one block and the head of the next (van
/// Herk's method). Nothing is ever subtracted, so a huge value leaves no rounding error behind once it has passed.
fn fold<T: Copy>(
    values: &[f64],
    window: usize,
    single: impl Fn(f64) -> T,
    merge: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> f64,
) -> Vec<f64> {
    if window == 0 {
        return vec![f64::NAN; values.len()];
    }
    let mut results = Vec::with_capacity(values.len());
    // The previous block's tails, the longest last.
    let mut tails: Vec<T> = Vec::new();
    let mut finite_rows = 0;
    for block in values.chunks(window) {
        let mut head = None;
        for &value in block {
            let so_far = head.map_or(single(value), |head| merge(head, single(value)));
            head = Some(so_far);
            let whole = tails.pop().map_or(so_far, |tail| merge(tail, so_far));
            finite_rows = if value.is_finite() { finite_rows + 1 } else { 0 };
            results.push(if finite_rows >= window { finish(whole) } else { f64::NAN });
        }
        for &value in block[1..].iter().rev() {
            tails.push(tails.last().map_or(single(value), |&tail| merge(single(value), tail)));
        }
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    const NAN: f64 = f64::NAN;

    #[track_caller]
    fn assert_close(got: &[f64], expected: &[f64]) {
        let close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-12 || (a.is_nan() && b.is_nan());
        assert!(got.len() == expected.len() && got.iter().zip(expected).all(close), "{got:?} is not {expected:?}");
    }

    #[test]
    fn every_window_equals_its_direct_computation() {
        let mut random = Random::new(0);
        for _ in 0..300 {
            let (rows, window) = (random.below(40), random.below(12));
            let mut draw = || [NAN, f64::INFINITY].get(random.below(30)).copied().unwrap_or(random.normal());
            let values: Vec<f64> = (0..rows).map(|_| draw()).collect();
            let direct = |reduce: &dyn Fn(&[f64]) -> f64| -> Vec<f64> {
                let full = |end: usize| end.checked_sub(window).map(|start| &values[start..end]);
                let usable = |rows: &&[f64]| !rows.is_empty() && rows.iter().all(|value| value.is_finite());
                (1..=rows).map(|end| full(end).filter(usable).map_or(NAN, reduce)).collect()
            };
            let average = |rows: &[f64]| rows.iter().sum::<f64>() / window as f64;
            let squares = |rows: &[f64]| rows.iter().map(|value| (value - average(rows)).powi(2)).sum::<f64>();
            assert_close(&sum(&values, window), &direct(&|rows| rows.iter().sum()));
            assert_close(&mean(&values, window), &direct(&average));
            assert_close(&std(&values, window, 1), &direct(&|rows| (squares(rows) / (window - 1) as f64).sqrt()));
            assert_close(&min(&values, window), &direct(&|rows| rows.iter().copied().fold(NAN, f64::min)));
            assert_close(&max(&values, window), &direct(&|rows| rows.iter().copied().fold(NAN, f64::max)));
        }
    }

    #[test]
    fn a_flat_window_is_exact_even_after_a_huge_value() {
        let values = [1e17, 0.1, 0.1, 0.1, 0.1, 0.1];
        assert_eq!(std(&values, 3, 0)[3..], [0.0; 3]);
        assert_eq!(mean(&values, 3)[3..], [0.1; 3]);
    }

    #[test]
    fn ema_decays_across_missing_rows_as_pandas_does() {
        // pd.Series([nan, 1, 2, nan, nan, 5, inf, 3]).ewm(alpha=0.25, adjust=False, min_periods=2).mean()
        let expected = [NAN, NAN, 1.25, 1.25, 1.25, 2.645348837209302, 2.645348837209302, 2.7544722719141324];
        assert_close(&ema(&[NAN, 1.0, 2.0, NAN, NAN, 5.0, f64::INFINITY, 3.0], 0.25, 2), &expected);
    }

    #[test]
    fn a_lag_or_window_longer_than_the_series_is_all_missing() {
        assert_close(&lag(&[1.0, 2.0, 3.0], 1), &[NAN, 1.0, 2.0]);
        assert_close(&lag(&[1.0, 2.0], usize::MAX), &[NAN, NAN]);
        assert_close(&mean(&[1.0, 2.0], usize::MAX), &[NAN, NAN]);
    }
}
