//! The cores of a host, which all of its runs share.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::cancel;
use crate::error::Result;
use crate::table::lock;

/// How often a worker that holds back looks at the memory and its cancellation again.
const PATIENCE: Duration = Duration::from_millis(100);

/// Admits work while there is a core and memory for it.
pub struct Cores {
    count: usize,
    free_memory: Box<dyn Fn() -> u64 + Send + Sync>,
    busy: Mutex<Busy>,
    freed: Condvar,
}

#[derive(Default)]
struct Busy {
    cores: usize,
    bytes: u64,
    /// How many threads wait for a core.
    waiting: usize,
}

thread_local! {
    /// Where the cores that this thread holds come from, the latest last.
    static HELD: RefCell<Vec<Arc<Cores>>> = const { RefCell::new(Vec::new()) };
}

/// A core for the calling thread, until this is dropped. Meanwhile the thread may [`borrow`] more.
pub struct Core<'a> {
    cores: &'a Cores,
    bytes: u64,
    thread: PhantomData<*const ()>,
}

/// Cores that were idle, until this is dropped.
pub struct Loan {
    lender: Option<Arc<Cores>>,
    count: usize,
}

/// Up to `most` idle cores of the host whose [`Core`] this thread holds. None if it holds none, or if other work waits.
/// Work that comes later waits for the loan to end, so keep it short.
pub fn borrow(most: usize) -> Loan {
    let lender = HELD.with_borrow(|held| held.last().filter(|_| most > 0).cloned());
    let count = lender.as_ref().map_or(0, |cores| {
        let mut busy = lock(&cores.busy);
        let count = if busy.waiting > 0 { 0 } else { most.min(cores.count - busy.cores) };
        busy.cores += count;
        count
    });
    Loan { lender: lender.filter(|_| count > 0), count }
}

impl Loan {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lender.iter().for_each(|cores| cores.free(self.count, 0));
    }
}

impl Cores {
    /// So many cores, and the memory of this machine or container.
    pub fn new(count: usize) -> Self {
        Self::with_memory(count, free_memory)
    }

    fn with_memory(count: usize, free_memory: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self { count: count.max(1), free_memory: Box::new(free_memory), busy: Mutex::default(), freed: Condvar::new() }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Waits for a core for work that may need `bytes`. When nothing else runs, it is admitted whatever its size.
    /// Fails if the run is cancelled first.
    pub fn take(self: &Arc<Self>, bytes: u64) -> Result<Core<'_>> {
        let mut busy = lock(&self.busy);
        // Running work may not have taken its memory yet, so its need counts in full.
        while busy.cores >= self.count || busy.cores > 0 && (self.free_memory)() < busy.bytes + bytes {
            busy.waiting += 1;
            busy = self.freed.wait_timeout(busy, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
            busy.waiting -= 1;
            cancel::check()?;
        }
        *busy = Busy { cores: busy.cores + 1, bytes: busy.bytes + bytes, ..*busy };
        HELD.with_borrow_mut(|held| held.push(self.clone()));
        Ok(Core { cores: self, bytes, thread: PhantomData })
    }

    fn free(&self, cores: usize, bytes: u64) {
        let mut busy = lock(&self.busy);
        *busy = Busy { cores: busy.cores - cores, bytes: busy.bytes - bytes, ..*busy };
        (0..cores).for_each(|_| self.freed.notify_one());
    }
}

impl Drop for Core<'_> {
    fn drop(&mut self) {
        HELD.with_borrow_mut(Vec::pop);
        self.cores.free(1, self.bytes);
    }
}

fn free_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
    system.refresh_memory();
    if system.total_memory() == 0 {
        return u64::MAX;
    }
    // A container's own count of free memory treats its page cache as used.
    let in_container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(in_container.unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// The most of eight pieces of work of 100 bytes that ran at once.
    fn most_at_once(cores: Cores) -> usize {
        let cores = Arc::new(cores);
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let _core = cores.take(100);
                    most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                    std::thread::sleep(Duration::from_millis(10));
                    running.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        most.into_inner()
    }

    #[test]
    fn work_holds_back_when_cores_or_memory_are_short_and_still_finishes() {
        assert!(most_at_once(Cores::with_memory(3, || u64::MAX)) <= 3);
        assert!(most_at_once(Cores::with_memory(8, || 250)) <= 2);
        assert_eq!(most_at_once(Cores::with_memory(8, || 0)), 1);
    }

    #[test]
    fn every_core_can_be_held_at_once() {
        let cores = Arc::new(Cores::with_memory(3, || 300));
        let held = [(); 3].map(|()| cores.take(100));
        assert_eq!(lock(&cores.busy).cores, held.len());
    }

    #[test]
    fn only_a_holder_borrows_and_only_cores_that_are_idle() {
        let cores = Arc::new(Cores::with_memory(4, || u64::MAX));
        assert_eq!(borrow(9).count(), 0);
        let (core, first) = (cores.take(0), borrow(2));
        assert_eq!([first.count(), borrow(9).count()], [2, 1]);
        drop(first);
        assert_eq!(borrow(9).count(), 3);
        drop(core);
        assert_eq!([borrow(9).count(), lock(&cores.busy).cores], [0, 0]);
    }

    #[test]
    fn work_that_waits_comes_before_a_loan() {
        let cores = Arc::new(Cores::with_memory(2, || u64::MAX));
        let (_core, loan, done) = (cores.take(0), borrow(1), std::sync::Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| drop((cores.take(0), done.wait())));
            while lock(&cores.busy).waiting == 0 {
                std::thread::yield_now();
            }
            drop(loan);
            let lent = borrow(1).count();
            done.wait();
            assert_eq!(lent, 0);
        });
    }
}
