//! Markets, trading days, datasets and the simulator.

mod adjustments;
mod as_of;
mod bars;
mod calendar;
mod completion;
mod dataset;
mod events;
mod exchange;
mod headlines;
mod limits;
pub(crate) mod moments;
mod presets;
pub(crate) mod raw;
mod scramble;
mod simulator;
mod stamp;

pub use as_of::{ByTradingDay, JoinKnown};
pub use bars::{ADJUSTED_CLOSE, Bars, Membership, bars_behind};
pub(crate) use calendar::next_weekday;
pub use calendar::{Calendar, Cutoff, TradingDays, distinct_days, market_of};
pub(crate) use completion::Completion;
pub use dataset::{Dataset, TABLES};
pub(crate) use events::Upcoming;
pub use events::{CalendarDays, REACTION_DAYS, Reactions};
pub use exchange::Market;
pub use headlines::{Headlines, PUBLISHED, TITLE};
pub(crate) use raw::numbers as numbers_or_missing;
pub(crate) use scramble::Scramble;
pub use simulator::Simulation;
pub use stamp::{Known, Stamp};

use crate::registry::{Named, Registry};
use crate::table::Operation;

/// The operations that give a file its times. Saved plans need them, and scripts must not have them:
/// stamping a table again would undo what it knows of its own look-ahead.
pub const LOADERS: [&str; 4] = [Bars::NAME, Headlines::NAME, Membership::NAME, Stamp::NAME];

/// Adds this module's operations to `operations`.
pub fn register(operations: &mut Registry<dyn Operation>) {
    operations.register::<Bars>(|operation| operation);
    operations.register::<ByTradingDay>(|operation| operation);
    operations.register::<CalendarDays>(|operation| operation);
    operations.register::<Headlines>(|operation| operation);
    operations.register::<JoinKnown>(|operation| operation);
    operations.register::<Membership>(|operation| operation);
    operations.register::<Reactions>(|operation| operation);
    operations.register::<Stamp>(|operation| operation);
    operations.register::<TradingDays>(|operation| operation);
}
