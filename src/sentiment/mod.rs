//! Headlines into numbers: labelling by a teacher, active learning, and daily indicators.
//!
//! These stages are fitted outside any trial. That is sound because each row is scored by a model that saw only labels
//! known before the row's period began.

mod classes;
mod classify;
mod daily;
mod embed;
mod frozen;
mod learn;
mod periods;
mod placebo;
mod student;

pub use classes::Question;
pub use classify::{Classify, ClassifyLike};
pub use daily::DailySentiment;
pub use embed::Embed;
pub(crate) use frozen::{Frozen, Stage};
pub use learn::{Learn, Selection};
pub use periods::Every;
pub use placebo::Placebo;

use crate::registry::Registry;
use crate::table::Operation;

/// Adds this module's operations to `operations`.
pub fn register(operations: &mut Registry<dyn Operation>) {
    operations.register::<Classify>(|operation| operation);
    operations.register::<ClassifyLike>(|operation| operation);
    operations.register::<DailySentiment>(|operation| operation);
    operations.register::<Embed>(|operation| operation);
    operations.register::<Learn>(|operation| operation);
    operations.register::<Placebo>(|operation| operation);
}
