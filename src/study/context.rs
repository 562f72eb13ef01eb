//! What a classifier's results need beside them: the guess that volatility alone would make, the classes that a part
//! lacks, and how prices moved around the events.

use serde::{Deserialize, Serialize};

use crate::eval::Values;
use crate::samples::{Fold, Labels};
use crate::table::Note;
use crate::table::expr::Statistic;

/// How many of a stock's last outcomes make its past volatility.
const MEMORY: usize = 20;

/// For each test sample, whether its stock's earlier outcomes were small: no larger than those of as many training
/// samples as are in the middle class. Empty unless there are three classes.
pub(super) fn calm(fold: &Fold) -> Vec<bool> {
    let (Labels::Classes { ids, count: 3 }, train) = (&fold.examples.labels, &fold.examples.train) else {
        return Vec::new();
    };
    let mut all: Vec<usize> =
        [train, &fold.examples.validation, &fold.test].into_iter().flatten().map(|&sample| sample as usize).collect();
    // Samples are numbered by symbol and then date.
    all.sort_unstable();
    let mut sizes = vec![f64::NAN; fold.outcomes.len()];
    for stock in all.chunk_by(|&a, &b| fold.symbols[a] == fold.symbols[b]) {
        for (at, &sample) in stock.iter().enumerate() {
            let known = stock[..at]
                .iter()
                .rev()
                .map(|&earlier| fold.outcomes[earlier])
                .filter(|outcome| outcome.known_at <= fold.decided_at[sample]);
            sizes[sample] = Statistic::Mean.of(known.take(MEMORY).map(|outcome| outcome.change().abs()));
        }
    }
    let measured = train.iter().map(|&sample| sample as usize).filter(|&sample| !sizes[sample].is_nan());
    let mut sorted: Vec<f64> = measured.clone().map(|sample| sizes[sample]).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let cut = sorted[..measured.filter(|&sample| ids[sample] == 1).count()].last().copied().unwrap_or(0.0);
    fold.test.iter().map(|&sample| sizes[sample as usize]).map(|size| size.is_nan() || size <= cut).collect()
}

/// A remark on each class that a part of fold `number` lacks.
pub(super) fn absent_classes(fold: &Fold, number: usize, names: &[String]) -> Vec<Note> {
    let parts = [("training", &fold.examples.train), ("validation", &fold.examples.validation), ("test", &fold.test)];
    let mut notes = Vec::new();
    for (part, samples) in parts.into_iter().filter(|(_, samples)| !samples.is_empty()) {
        let has = |class: u32| {
            samples.iter().any(|&sample| fold.fitted.target.class(&fold.outcomes[sample as usize]) == class)
        };
        for (_, name) in (0..).zip(names).filter(|(class, _)| !has(*class)) {
            notes.push(Note::Remark(format!(
                "In fold {number}, none of the {} {part} samples is of class {name}.",
                samples.len()
            )));
        }
    }
    notes
}

/// The test events of one predicted class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aftermath {
    /// The predicted class.
    pub class: String,
    /// How many events have a whole path.
    pub events: usize,
    /// The sum over them of the return from the window's last close, for each trading day from as many before as after.
    pub total_returns: Vec<f64>,
}

/// Sums the test samples' `paths` by the class that `outputs` predicts.
pub(super) fn aftermath(paths: &[Option<Vec<f64>>], outputs: &[f32], names: &[String]) -> Vec<Aftermath> {
    let empty = |name: &String| Aftermath { class: name.clone(), events: 0, total_returns: Vec::new() };
    let mut classes: Vec<Aftermath> = names.iter().map(empty).collect();
    for (path, probabilities) in paths.iter().zip(outputs.chunks(names.len())) {
        let (Some(path), class) = (path, &mut classes[Values::most_probable(probabilities)]) else { continue };
        class.events += 1;
        class.total_returns.resize(path.len(), 0.0);
        class.total_returns.iter_mut().zip(path).for_each(|(total, change)| *total += change);
    }
    classes
}
