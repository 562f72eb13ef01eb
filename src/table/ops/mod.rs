//! The relational operations.

mod columns;
mod group;
mod join;
mod rows;

pub(crate) use columns::refuse_known_at;
pub use columns::{Add, Rename, Select, Without};
pub use group::Group;
pub use join::{Join, Keep};
pub(crate) use join::{attach, attached_schema};
pub(crate) use rows::{Among, keep};
pub use rows::{Between, Filter, Head, Only, Sort};

use super::Operation;
use crate::registry::Registry;

/// Adds them to `operations`.
pub fn register(operations: &mut Registry<dyn Operation>) {
    operations.register::<Add>(|operation| operation);
    operations.register::<Between>(|operation| operation);
    operations.register::<Filter>(|operation| operation);
    operations.register::<Group>(|operation| operation);
    operations.register::<Head>(|operation| operation);
    operations.register::<Join>(|operation| operation);
    operations.register::<Only>(|operation| operation);
    operations.register::<Rename>(|operation| operation);
    operations.register::<Select>(|operation| operation);
    operations.register::<Sort>(|operation| operation);
    operations.register::<Without>(|operation| operation);
}
