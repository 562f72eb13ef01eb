//! Stops a run from outside.
//!
//! Long loops lie behind traits and functions that know nothing of runs, so each thread of a run carries its token, and
//! the loops call [`check`]. A thread that starts another hands it [`Cancellation::current`].

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};

/// How often a waiting thread looks at its token.
pub(crate) const POLL: Duration = Duration::from_millis(20);

thread_local!(static CURRENT: RefCell<Option<Cancellation>> = const { RefCell::new(None) });

/// A switch that stops the runs of each [`Host`](crate::Host) that was given it. Clones are the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// One that has not been thrown.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes running and later work fail with [`ErrorKind::Cancelled`]. It returns at once, and cannot be undone.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Cancellation::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails with [`ErrorKind::Cancelled`] once it is cancelled.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// The token of the calling thread's run.
    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// Does `work` with this as the calling thread's token.
    pub(crate) fn govern<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancellation>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was cancelled").hint("finished work is in the store, for the next run")
}

/// Whether the calling thread's run is cancelled. A loop that ends early for this has to be followed by [`check`].
pub(crate) fn is_requested() -> bool {
    CURRENT.with_borrow(|token| token.as_ref().is_some_and(Cancellation::is_cancelled))
}

/// Fails if the calling thread's run is cancelled.
pub(crate) fn check() -> Result<()> {
    if is_requested() { Err(cancelled()) } else { Ok(()) }
}

/// Sleeps, and fails as soon as the run is cancelled.
pub(crate) fn sleep(pause: Duration) -> Result<()> {
    let started = Instant::now();
    while let Some(left) = pause.checked_sub(started.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    Ok(())
}

/// Does `work`, which blocks. If the run is cancelled meanwhile, another thread calls `interrupt` to end it.
pub(crate) fn interruptible<T>(work: impl FnOnce() -> T, interrupt: impl FnOnce() + Send) -> Result<T> {
    check()?;
    let Some(token) = CURRENT.with_borrow(Clone::clone) else { return Ok(work()) };
    let outcome = std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                if token.is_cancelled() {
                    return interrupt();
                }
            }
        });
        work()
    });
    check().map(|()| outcome)
}
