//! What a run tells whoever started it.

use std::sync::Arc;

/// Something that happened during a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Text for the reader: what a script printed, or a finished study's tables.
    Print(&'a str),
    /// A step that is no result, such as the submission of a job.
    Notice(&'a str),
    /// Something was wrong and has been dealt with.
    Warning(&'a str),
    /// A long task has done `done` of `total` units. It is over when they are equal.
    Progress {
        /// What is being done.
        task: &'a str,
        /// Units done, fractions of running trials included.
        done: f64,
        /// Units in all.
        total: u64,
    },
    /// A study is about to train the trials that the store lacks.
    StudyStarted {
        /// The study's title.
        title: &'a str,
        /// How many distinct trials it has.
        trials: usize,
        /// How many of them the store holds.
        stored: usize,
    },
}

/// Receives [`Event`]s, from any thread. The default ignores them.
#[derive(Clone, Default)]
pub struct Observer(Option<Arc<Listener>>);

type Listener = dyn Fn(Event<'_>) + Send + Sync;

impl Observer {
    /// Calls `listen` with each event.
    pub fn new(listen: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listen)))
    }

    /// A callback that reports the progress of a long task, given the units done and their total.
    pub fn progress(&self, task: String) -> impl Fn(u64, u64) + Sync + '_ {
        move |done, total| self.tell(Event::Progress { task: &task, done: done as f64, total })
    }

    /// Delivers an event.
    pub fn tell(&self, event: Event<'_>) {
        if let Some(listen) = &self.0 {
            listen(event);
        }
    }
}
