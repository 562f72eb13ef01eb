//! What a trial records of a classifier of headlines. Test headlines meet their labels only here, after the fit.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::models::Fitted;
use crate::models::polarity::Search;
use crate::samples::{Fold, Samples};
use crate::table::Evaluator;

/// How a classifier of headlines was found, and how it did on the moves that they were published with.
#[derive(Serialize, Deserialize)]
pub struct SameDay {
    /// The search on the training part.
    pub search: Search,
    /// The test headlines that have a label, by that label and then by the classifier's answer, negative first.
    pub confusion: [[usize; 2]; 2],
}

/// `None` for other models. Fails if the model cannot predict.
pub(super) fn of(samples: &Samples, evaluator: &Evaluator, fold: &Fold, model: &dyn Fitted) -> Result<Option<SameDay>> {
    let Some(model) = model.polarity() else { return Ok(None) };
    let labelled = samples.test_headlines(evaluator, fold)?;
    let headlines: Vec<usize> = labelled.iter().map(|one| one.headline).collect();
    let mut confusion = [[0; 2]; 2];
    for (one, score) in labelled.iter().zip(model.scores(&fold.examples.inputs, &headlines)?) {
        confusion[usize::from(one.positive)][usize::from(score > 0.0)] += 1;
    }
    Ok(Some(SameDay { search: model.search.clone(), confusion }))
}
