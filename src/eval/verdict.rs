//! Intervals, p-values and verdicts for a family of comparisons.

use super::Estimate;

/// How the level compares with the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The whole interval favours the level.
    Better,
    /// The whole interval favours the reference.
    Worse,
    /// The interval holds zero.
    NoDetectableDifference,
    /// There is no interval.
    NotTested,
}

impl Verdict {
    /// The words for it in a report.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::NoDetectableDifference => "no detectable difference",
            Self::NotTested => "not tested",
        }
    }

    /// The words for it as the result of a test of information.
    pub fn information_label(&self) -> &'static str {
        match self {
            Self::Better => "more",
            Self::Worse => "less",
            _ => self.label(),
        }
    }

    /// Whether the interval excludes zero.
    pub fn is_significant(&self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }
}

/// One comparison, corrected for the others of its family.
///
/// The verdict is significant exactly when the interval excludes zero and `p_adjusted` is under alpha. If it is not
/// tested, `low`, `high` and `p_adjusted` are NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// The level's metric on the common samples, averaged over the seeds.
    pub level_value: f64,
    /// The reference's.
    pub reference_value: f64,
    /// The level's minus the reference's.
    pub difference: f64,
    /// The lower end of the difference's confidence interval, at the level at which it was tested.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The two-sided p-value after Holm's correction.
    pub p_adjusted: f64,
    /// The conclusion.
    pub verdict: Verdict,
    /// Why it is not tested, if it is not.
    pub reason: Option<String>,
    /// How many predictions were paired for one seed (the fullest, if trials are missing).
    pub samples: usize,
    /// On how many dates.
    pub dates: usize,
    /// For how many seeds.
    pub seeds: usize,
}

impl Estimate {
    /// Whether it can have an interval, and so counts in its family.
    pub fn is_testable(&self) -> bool {
        self.noise.is_ok()
    }

    /// Its judgement before any test.
    fn to_untested(&self) -> Judgement {
        let &Self { level_value, reference_value, difference, samples, dates, seeds, .. } = self;
        Judgement {
            level_value,
            reference_value,
            difference,
            low: f64::NAN,
            high: f64::NAN,
            p_adjusted: f64::NAN,
            verdict: Verdict::NotTested,
            reason: self.noise.clone().err(),
            samples,
            dates,
            seeds,
        }
    }
}

/// Judges each estimate so that the chance of any false verdict in `family` is at most about `alpha`.
///
/// The correction is Holm's step-down: from the smallest p-value up, each comparison is tested at `alpha` over the
/// number of those that are not yet significant. Unless `alpha` lies strictly between 0 and 1, none is tested.
pub fn judge(family: &[Estimate], alpha: f64) -> Vec<Judgement> {
    let mut judgements: Vec<Judgement> = family.iter().map(Estimate::to_untested).collect();
    let testable = family.iter().enumerate().filter(|_| alpha > 0.0 && alpha < 1.0).filter_map(|(index, estimate)| {
        let noise = estimate.noise.as_ref().ok()?;
        Some((noise.compute_p_value(estimate.difference), index, noise))
    });
    let mut testable: Vec<_> = testable.collect();
    testable.sort_by(|left, right| left.0.total_cmp(&right.0));

    let (mut significant_count, mut p_adjusted) = (0, 0f64);
    for (rank, &(p_value, index, noise)) in testable.iter().enumerate() {
        let (&Estimate { difference, bounds, lower_is_better, .. }, judgement) =
            (&family[index], &mut judgements[index]);
        let margin = noise.compute_margin(alpha / (testable.len() - significant_count) as f64);
        let is_significant = rank == significant_count && difference.abs() > margin;
        significant_count += usize::from(is_significant);
        p_adjusted = p_adjusted.max(p_value * (testable.len() - rank) as f64).min(1.0);
        // Quantiles and tail areas are computed apart, and could disagree in the last digits.
        judgement.p_adjusted = if is_significant { p_adjusted.min(alpha.next_down()) } else { p_adjusted.max(alpha) };
        judgement.verdict = match (is_significant, (difference < 0.0) == lower_is_better) {
            (true, true) => Verdict::Better,
            (true, false) => Verdict::Worse,
            (false, _) => Verdict::NoDetectableDifference,
        };
        (judgement.low, judgement.high) = ((difference - margin).max(bounds[0]), (difference + margin).min(bounds[1]));
    }
    judgements
}
