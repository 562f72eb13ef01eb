//! The one error type: what went wrong, what to do about it, and which script line asked for it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which party has to act on an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The script, or an option or parameter in it, is wrong.
    Script,
    /// A data file or a pretrained model is missing, damaged or contradictory.
    Input,
    /// One trial cannot be trained, as when it diverges or has too few rows. Other trials go on.
    Trial,
    /// The store or the output folder cannot be written.
    Storage,
    /// A remote service cannot be reached or gave a wrong answer.
    Network,
    /// A check or a shard reached a line that needs results, which only a run can give.
    Untrained,
    /// The host's [`Cancellation`](crate::Cancellation) stopped the run.
    Cancelled,
}

/// A place in a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The script's path, or `std/NAME`.
    pub file: Arc<str>,
    /// The script's whole text, so that the line can be shown.
    pub text: Arc<str>,
    /// The line, from 1.
    pub line: usize,
    /// The character within the line, from 1.
    pub column: usize,
}

/// A failure that names its cause. `Display` gives the message and the hint on one line.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    origins: Vec<Origin>,
}

impl Error {
    /// An error of the given kind. Messages start in lower case and have no full stop.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), hint: None, origins: Vec::new() }))
    }

    /// An [`ErrorKind::Script`] error.
    pub fn script(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Script, message)
    }

    /// An [`ErrorKind::Input`] error.
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// An [`ErrorKind::Trial`] error.
    pub fn trial(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Trial, message)
    }

    /// A file that cannot be read.
    pub fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot read {}: {cause}", path.display()))
    }

    /// A file that cannot be written.
    pub fn unwritable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, format!("cannot write {}: {cause}", path.display()))
    }

    /// A script error for a name that is not among `known`, with the nearest one as the hint.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self::script(format!("unknown {what} `{name}`")).hint(suggest(name, known, "the choices are"))
    }

    /// Fails if `what` was saved at another revision than this release has, and so would not give the same numbers.
    pub(crate) fn unless_same_revision(what: &str, saved: u32, current: u32) -> Result<()> {
        let cure = if saved > current { "upgrade ablate" } else { "run the script again" };
        let message = format!("the model was saved with revision {saved} of `{what}`, and this release has {current}");
        if saved == current { Ok(()) } else { Err(Self::input(message).hint(cure)) }
    }

    /// Says what to do about it.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into()).filter(|hint| !hint.is_empty());
        self
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Points at a script line, unless the error already points at one.
    #[must_use]
    pub fn at(mut self, origin: Option<&Origin>) -> Self {
        if self.0.origins.is_empty() {
            self.0.origins.extend(origin.cloned());
        }
        self
    }

    /// Adds the call that led to the line pointed at.
    #[must_use]
    pub(crate) fn called_from(mut self, origin: Origin) -> Self {
        self.0.origins.push(origin);
        self
    }

    /// Which party has to act.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn advice(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The script line at fault, then the calls that led to it.
    pub fn origins(&self) -> &[Origin] {
        &self.0.origins
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.advice() {
            Some(hint) => write!(f, "{} ({hint})", self.message()),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::input(error.to_string())
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

/// "did you mean `heads`? `lead` heads, ffn": the nearest of `known` to `name`, then the list, cut if long.
pub(crate) fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>, lead: &str) -> String {
    const LISTED: usize = 24;
    let known: Vec<String> = known.into_iter().map(|choice| choice.as_ref().to_owned()).collect();
    let mut parts = Vec::new();
    parts.extend(nearest(name, known.iter().map(String::as_str)).map(|best| format!("did you mean `{best}`?")));
    if !known.is_empty() {
        let rest = if known.len() > LISTED { format!(" and {} more", known.len() - LISTED) } else { String::new() };
        parts.push(format!("{lead} {}{rest}", known[..known.len().min(LISTED)].join(", ")));
    }
    parts.join(" ")
}

/// The one of `known` that `name` most plausibly misspells.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let limit = name.chars().count().div_ceil(3);
    let distances = known.into_iter().map(|choice| (strsim::osa_distance(&name, &choice.to_lowercase()), choice));
    // Of equally near names, the one that starts most alike.
    let shared = |choice: &str| name.chars().zip(choice.chars()).take_while(|(a, b)| a == b).count();
    let near = distances.filter(|(distance, _)| *distance <= limit);
    near.min_by_key(|&(distance, choice)| (distance, std::cmp::Reverse(shared(choice)))).map(|(_, choice)| choice)
}
