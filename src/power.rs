//! Measures the power of a script's studies on the user's own data.

use crate::error::{Error, Result};
use crate::study::{PowerCurve, PowerOptions};
use crate::{Host, Inputs, Script};

impl Host {
    /// Plants signals of known strength in the input that each primary comparison tests, and counts how often the
    /// study finds them. It writes no outputs.
    ///
    /// Fails as [`Host::run`] does, if `options` are out of range, or if the script has no comparison.
    pub fn measure_power(&self, script: &Script, inputs: Inputs, options: &PowerOptions) -> Result<Vec<PowerCurve>> {
        options.check()?;
        let (check, evaluator) = (self.check(script, inputs)?, self.evaluator());
        let mut curves = Vec::new();
        for outline in &check.studies {
            let measured = self.cancellation.govern(|| outline.study.measure_power(&outline.arms, options, &evaluator));
            curves.extend(measured.map_err(|error| match error.kind() {
                crate::ErrorKind::Untrained => error.hint("run the script first"),
                _ => error,
            })?);
        }
        if curves.is_empty() {
            return Err(Error::script("there is no power to measure: the script has no comparison")
                .hint("add .compare(factor, level, reference) to its study"));
        }
        Ok(curves)
    }
}
