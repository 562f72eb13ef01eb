//! Recipes: the lockfile of a run, one file that carries it to a colleague, and its recomputation.

mod archive;
mod figures;
mod lock;
mod pack;
mod verify;

pub(crate) use lock::write_lock;
pub use pack::{Packed, Packing, pack};
pub use verify::{Verification, Verifying};

/// The name of the lockfile in an output folder and in a recipe.
pub const LOCK: &str = "ablate.lock";
