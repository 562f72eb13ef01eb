//! Several scripts at once, on one host's cores and store.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::progress::{Event, Observer};
use crate::report::{self, Listing};
use crate::table::lock;
use crate::{Host, Inputs, Run, Script, render};

/// Each running script holds its tables in memory, and a few keep every core busy.
const MAX_AT_ONCE: usize = 4;

/// What came of a suite.
pub struct Suite {
    /// What came of each script, in the order given.
    pub runs: Vec<Result<Run>>,
    /// The index page, if there is an output folder.
    pub index: Option<Result<PathBuf>>,
}

impl Host {
    /// Runs scripts side by side, past any that fails or could not be read. They share this host's workers and the
    /// tables that they have in common, and what they print comes in their order.
    ///
    /// Each script has a name, which is that of its folder within `inputs.out`. A setting that only some of them declare
    /// goes to those. Fails before running any if a name is repeated or is no name for a folder.
    pub fn run_suite(&self, scripts: &[(String, Result<Script>)], inputs: &Inputs) -> Result<Suite> {
        for (at, (name, _)) in scripts.iter().enumerate() {
            if !crate::store::stays_inside(name) || name.contains('/') {
                return Err(Error::script(format!("`{name}` cannot be the name of a folder")));
            }
            if scripts[..at].iter().any(|(other, _)| other == name) {
                return Err(Error::script(format!("two scripts would both write to a folder called {name}"))
                    .hint("rename one, or run them apart"));
            }
        }
        let readable: Vec<&Script> = scripts.iter().filter_map(|(_, script)| script.as_ref().ok()).collect();
        let shared = self.evaluator();
        let order = Arc::new(Order::new(scripts.len(), shared.observer.clone()));
        let run = |at: usize| {
            let (name, script) = &scripts[at];
            let script = match script {
                Ok(script) => script,
                Err(error) => return (Run::default(), Some(error.clone())),
            };
            let out = inputs.out.as_ref().map(|out| out.join(name));
            let (inputs, order) = (Inputs { out, ..inputs.meant_for(script, &readable) }, order.clone());
            let evaluator = shared.observed_by(Observer::new(move |event| order.tell(at, event)));
            let session = Arc::new(self.session(script, inputs, evaluator));
            // What a script found before it failed still belongs in the index.
            let error = Self::complete(&session).err();
            (Run::of(&session), error)
        };
        let (next, runs) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            for at in
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&at| at < scripts.len())
            {
                let outcome = run(at);
                lock(&runs).push((at, outcome));
                order.finish(at);
            }
        };
        std::thread::scope(|scope| {
            (1..shared.jobs.min(MAX_AT_ONCE).min(scripts.len())).for_each(|_| _ = scope.spawn(work));
            work();
        });
        let mut runs = std::mem::take(&mut *lock(&runs));
        runs.sort_by_key(|(at, _)| *at);
        let listings = scripts.iter().zip(&runs).map(|((name, _), (_, (run, error)))| Listing {
            name,
            studies: &run.studies,
            reviews: &run.reviews,
            error: error.as_ref().map(render),
        });
        let listings: Vec<Listing<'_>> = listings.collect();
        let index = inputs.out.as_ref().map(|out| report::write_index(&listings, out));
        let runs = runs.into_iter().map(|(_, (run, error))| error.map_or(Ok(run), Err)).collect();
        Ok(Suite { runs, index })
    }
}

impl Inputs {
    /// These inputs without the settings that only others of the scripts `among` declare.
    pub fn meant_for(&self, script: &Script, among: &[&Script]) -> Self {
        let mut inputs = self.clone();
        inputs.settings.retain(|name, _| script.takes(name) || !among.iter().any(|other| other.takes(name)));
        inputs
    }
}

/// Holds back what a script prints until those before it have ended.
struct Order {
    observer: Observer,
    /// The first script that has not ended, and the state of each.
    state: Mutex<(usize, Vec<Held>)>,
}

#[derive(Clone, Default)]
struct Held {
    ended: bool,
    texts: Vec<String>,
}

impl Order {
    fn new(scripts: usize, observer: Observer) -> Self {
        Self { observer, state: Mutex::new((0, vec![Default::default(); scripts])) }
    }

    fn tell(&self, script: usize, event: Event<'_>) {
        let (first, held) = &mut *lock(&self.state);
        match event {
            Event::Print(text) if script > *first => held[script].texts.push(text.to_owned()),
            event => self.observer.tell(event),
        }
    }

    fn finish(&self, script: usize) {
        let (first, held) = &mut *lock(&self.state);
        held[script].ended = true;
        while held.get(*first).is_some_and(|script| script.ended) {
            *first += 1;
            let texts = held.get_mut(*first).map(|script| std::mem::take(&mut script.texts)).unwrap_or_default();
            texts.iter().for_each(|text| self.observer.tell(Event::Print(text)));
        }
    }
}
