//! Which computed tables an evaluator remembers.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::Computed;
use crate::error::Result;
use crate::store::Key;

/// Beyond this many bytes of remembered tables, some are forgotten. The newest does not count, or a huge one would push
/// out all the others.
const BUDGET: usize = 2 << 30;
/// How much likelier a table is to be asked for again if a caller wanted it than if it was a step on the way.
const WANTED: usize = 16;
/// A table that had to be computed twice stays, whatever its size, until this many others have been since its last use.
const GRACE: usize = 8;

pub(super) type Cell = Arc<OnceLock<Result<Computed>>>;

#[derive(Default)]
pub(super) struct Memory {
    entries: HashMap<Key, Entry>,
    bytes: usize,
    /// How many tables have been computed.
    clock: usize,
}

#[derive(Default)]
struct Entry {
    cell: Cell,
    bytes: usize,
    used_at: usize,
    wanted: bool,
    forgotten_before: bool,
}

impl Memory {
    /// Where the table `id` is or will be. `wanted` says that it is no mere input of another.
    pub fn cell(&mut self, id: Key, wanted: bool) -> Cell {
        let entry = self.entries.entry(id).or_default();
        (entry.used_at, entry.wanted) = (self.clock, entry.wanted || wanted);
        entry.cell.clone()
    }

    /// Counts a table that has been computed, and forgets large and long unused ones.
    pub fn admit(&mut self, id: Key, bytes: usize) {
        self.clock += 1;
        let now = self.clock;
        while self.bytes > BUDGET {
            let held = self.entries.values_mut().filter(|entry| entry.bytes > 0);
            let idle = held.filter(|entry| !entry.forgotten_before || now - entry.used_at > GRACE);
            let burden =
                |entry: &&mut Entry| entry.bytes * (now - entry.used_at) / if entry.wanted { WANTED } else { 1 };
            let Some(entry) = idle.max_by_key(burden) else { break };
            self.bytes -= entry.bytes;
            *entry = Entry { forgotten_before: true, ..Entry::default() };
        }
        let entry = self.entries.entry(id).or_default();
        (entry.bytes, entry.used_at, self.bytes) = (bytes, now, self.bytes + bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for a table of so many MiB, and says whether it had to be computed.
    fn ask(memory: &mut Memory, name: &str, size: usize, wanted: bool) -> bool {
        let id = Key::of(name.as_bytes());
        let is_new = memory.cell(id, wanted).set(Err(crate::Error::input(name))).is_ok();
        if is_new {
            memory.admit(id, size << 20);
        }
        is_new
    }

    #[test]
    fn a_small_wanted_table_outlasts_large_steps() {
        let mut memory = Memory::default();
        ask(&mut memory, "days", 300, true);
        (0..5).for_each(|step| _ = ask(&mut memory, &format!("news {step}"), 2400, false));
        assert!(!ask(&mut memory, "days", 300, true) && ask(&mut memory, "news 0", 2400, false));
    }

    #[test]
    fn a_step_beyond_the_budget_is_not_computed_again_for_each_table_made_from_it() {
        let mut memory = Memory::default();
        let computed = (0..50).filter(|stock| {
            let computed = ask(&mut memory, "indicators", 5000, false);
            ask(&mut memory, &format!("stock {stock}"), 2, true);
            computed
        });
        assert_eq!(computed.count(), 2);
    }
}
