//! Rhai bindings and diagnostics. The only user of rhai; it holds no domain logic.

mod answers;
mod bindings;
mod call;
mod checks;
mod defaults;
mod diagnostic;
mod exchange;
mod imports;
mod reach;
mod readings;
mod reference;
mod session;
mod settings;
mod trace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use defaults::Defaults;
pub(crate) use diagnostic::reached_from;
pub use diagnostic::render;
pub(crate) use reach::Sandbox;
pub(crate) use readings::Replay;
pub use reference::{Entry, Reference};
use rhai::{Dynamic, Engine};
pub(crate) use session::{Effort, Session};
pub(crate) use settings::Settings;
pub(crate) use trace::{Question, Subject, Trace};

use crate::embed::Data;
use crate::error::{Error, ErrorKind, Result};
use crate::models::net::Node;
use crate::progress::Event;

/// Scripts only describe work, so one that needs more steps than this is stuck.
const MAX_OPERATIONS: u64 = 10_000_000;
/// Scripts, plans and networks are walked recursively, to depths that are limited to fit this.
const STACK: usize = 64 << 20;
const MAX_CALL_DEPTH: usize = 64;
const MAX_ITEMS: usize = 30_000;
const MAX_TEXT: usize = 1 << 20;

/// A Rhai script.
#[derive(Clone, Debug)]
pub struct Script {
    name: Arc<str>,
    text: Arc<str>,
    /// The folder that it may import from.
    folder: Option<PathBuf>,
}

impl Script {
    /// Reads a script that may import from its own folder. Fails if the file is unreadable, not UTF-8 or over 1 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut text = String::new();
        let read = std::fs::File::open(path).and_then(|file| {
            std::io::Read::read_to_string(&mut std::io::Read::take(file, MAX_TEXT as u64 + 1), &mut text)
        });
        if read.map_err(|cause| Error::unreadable(path, cause))? > MAX_TEXT {
            return Err(Error::unreadable(path, "a script can be at most 1 MiB"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Self { folder: Some(folder.to_owned()), ..Self::from_text(&path.to_string_lossy(), &text) })
    }

    /// A script that may import only `std/*`. `name` stands for it in messages.
    pub fn from_text(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into(), folder: None }
    }

    /// What stands for it in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The path from this script's folder to `script`, which is itself or an import; `None` for `std/*`.
    pub(crate) fn path_of(&self, script: &Self) -> Option<String> {
        let path = Path::new(&*script.name);
        if script.name == self.name {
            return Some(path.file_name().map_or("script.rhai".into(), |name| name.to_string_lossy().into_owned()));
        }
        let within = path.strip_prefix(script.folder.as_ref().and(self.folder.as_ref())?).ok()?;
        Some(within.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/"))
    }

    /// Whether it, or a module that it imports, has a parameter or a factor called `name`.
    pub(crate) fn takes(&self, name: &str) -> bool {
        imports::with_imports(self).iter().any(|script| script.declares(name))
    }

    /// Whether its own text has a parameter or a factor called `name`.
    pub fn declares(&self, name: &str) -> bool {
        let before = self
            .text
            .match_indices(&format!("\"{name}\""))
            .map(|(at, _)| self.text[..at].trim_end())
            .collect::<Vec<_>>();
        let calls = before.iter().filter_map(|text| text.strip_suffix('('));
        calls.map(str::trim_end).any(|text| ["param", "vary", "choose"].iter().any(|function| text.ends_with(function)))
            || (name == "seeds" && self.text.contains("study"))
    }
}

/// Runs the session's script to its end, and gives its value if the session asks for that.
pub(crate) fn run(session: &Arc<Session>) -> Result<Data> {
    run_for(session, |value, engine, session| {
        if session.gives_value { exchange::to_data(&value, engine, &session.evaluator) } else { Ok(Data::Missing) }
    })
}

/// Runs the session's script to its end, and gives the network that it ends in.
pub(crate) fn network(session: &Arc<Session>) -> Result<Node> {
    run_for(session, |value, _, session| {
        value.try_cast().ok_or_else(|| Error::script(format!("{} does not end in a network", session.script.name)))
    })
}

/// Makes something of a script's last value.
type Take<T> = fn(Dynamic, &Engine, &Session) -> Result<T>;

fn run_for<T: Send + 'static>(session: &Arc<Session>, take: Take<T>) -> Result<T> {
    let running = session.clone();
    let thread = std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || running.cancellation.govern(|| interpret(&running, take)));
    let thread = thread.map_err(|cause| Error::script(format!("cannot start the script's thread: {cause}")))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn interpret<T>(session: &Arc<Session>, take: Take<T>) -> Result<T> {
    let mut engine = Engine::new();
    engine
        .set_max_operations(MAX_OPERATIONS)
        .set_max_call_levels(MAX_CALL_DEPTH)
        .set_max_expr_depths(256, 256)
        .set_max_array_size(MAX_ITEMS)
        .set_max_map_size(MAX_ITEMS)
        .set_max_string_size(MAX_TEXT)
        .set_fail_on_invalid_map_property(true)
        .set_strict_variables(true)
        .set_module_resolver(imports::Resolver::new(session.clone()))
        .disable_symbol("eval");
    let (printer, debugger) = (session.evaluator.observer.clone(), session.evaluator.observer.clone());
    engine.on_print(move |text| printer.tell(Event::Print(text)));
    engine.on_debug(move |text, _, _| debugger.tell(Event::Print(text)));
    let cancellation = session.cancellation.clone();
    engine.on_progress(move |_| cancellation.is_cancelled().then_some(Dynamic::UNIT));
    let functions = bindings::register(&mut engine, session)?;

    let outcome = imports::compile(&engine, session, &session.script).and_then(|ast| engine.eval_ast(&ast));
    let outcome: Result<Dynamic> = outcome.map_err(|error| diagnostic::explain(*error, session, &functions));
    // A `catch` may have been the script's last step.
    if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled) {
        session.cancellation.check()?;
    }
    let reported = session.finish();
    let value = outcome.and_then(|value| reported.map(|()| value))?;
    session.require_studies_run()?;
    session.settings.require_all_used(|_| false)?;
    take(value, &engine, session)
}
