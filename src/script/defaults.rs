//! What a script gets where it names no split and no seeds. A recipe keeps the defaults that it was run with.

use crate::error::Result;
use crate::samples::{Holdout, Split};
use crate::study::Fit;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Defaults {
    Current,
    /// Those of lockfile format 1: a holdout, three seeds for every model, and one random stream for all symbols.
    LockFormat1,
}

impl Defaults {
    pub fn apply_to_fit(self, mut fit: Fit) -> Result<Fit> {
        if self == Self::Current {
            return Ok(fit);
        }
        if fit.samples().has_default_split() {
            fit = fit.with_samples(fit.samples().clone().with_split(Split::Holdout(Holdout::default()))?)?;
        }
        fit.with_shared_stream()
    }
}
