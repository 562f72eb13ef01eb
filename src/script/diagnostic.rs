//! Turns Rhai's errors into ours, and shows any error at its script line.

use std::collections::BTreeSet;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFiles;
use codespan_reporting::term;
use rhai::{EvalAltResult as Rhai, ParseErrorType};

use super::{Entry, MAX_CALL_DEPTH, MAX_ITEMS, MAX_OPERATIONS, Session};
use crate::error::{Error, Origin, nearest};
use crate::table::lock;

/// `functions` are those that are bound.
pub(super) fn explain(error: Rhai, session: &Session, functions: &[Entry]) -> Error {
    let (mut error, mut file, mut calls) = (error, None::<String>, Vec::new());
    while let Rhai::ErrorInFunctionCall(_, inner_file, inner, position)
    | Rhai::ErrorInModule(inner_file, inner, position) = error
    {
        calls.extend(session.origin(file.as_deref(), position));
        file = Some(inner_file).filter(|name| !name.is_empty()).or(file);
        error = *inner;
    }
    let origin = session.origin(file.as_deref(), error.take_position());
    let explained = describe(error, session, functions).at(origin.as_ref());
    calls.into_iter().rev().fold(explained, reached_from)
}

/// Adds the call that led into the file at fault; calls within one file would only clutter.
pub(crate) fn reached_from(error: Error, call: Origin) -> Error {
    if error.origins().iter().any(|origin| origin.file == call.file) { error } else { error.called_from(call) }
}

fn describe(error: Rhai, session: &Session, functions: &[Entry]) -> Error {
    let plain = |error: &dyn std::fmt::Display| {
        let text = error.to_string();
        let mut letters = text.chars();
        Error::script(letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect::<String>())
    };
    match error {
        Rhai::ErrorRuntime(value, _) => {
            value.clone().try_cast::<Error>().unwrap_or_else(|| Error::script(value.to_string()))
        }
        Rhai::ErrorTerminated(..) => crate::cancel::cancelled(),
        Rhai::ErrorTooManyOperations(_) => Error::script(format!("the script took more than {MAX_OPERATIONS} steps"))
            .hint("is this loop endless? Work on rows belongs in column expressions"),
        Rhai::ErrorStackOverflow(_) => Error::script(format!("calls are nested more than {MAX_CALL_DEPTH} deep"))
            .hint("is this recursion endless?"),
        Rhai::ErrorDataTooLarge(..) => {
            plain(&error).hint(format!("arrays and maps hold up to {MAX_ITEMS} items, and text up to 1 MiB"))
        }
        Rhai::ErrorFunctionNotFound(signature, _) => missing_function(&signature, session, functions),
        Rhai::ErrorPropertyNotFound(name, _) => Error::script(format!("there is no `{name}` here"))
            .hint("a trial's argument has one entry for each factor of its study"),
        Rhai::ErrorDotExpr(message, _) if message.starts_with("Unknown property") => {
            let quoted: Vec<&str> = message.split('\'').skip(1).step_by(2).collect();
            let known =
                functions.iter().filter(|entry| quoted.last().is_some_and(|held| entry.receivers.contains(held)));
            let known: BTreeSet<&String> = known.map(|entry| &entry.name).collect();
            Error::unknown("property", quoted.first().unwrap_or(&""), known)
        }
        Rhai::ErrorDataRace(..) => Error::script("a closure uses the variable that this chain of calls starts from")
            .hint("keep the start of the chain in a variable of its own first"),
        Rhai::ErrorMismatchDataType(wanted, found, _) if wanted == "bool" && found.ends_with("::Expr") => {
            Error::script("a column expression is not true or false by itself")
                .hint("combine conditions with & and |, and branch with when(condition, a, b)")
        }
        Rhai::ErrorParsing(ParseErrorType::VariableUndefined(name), _) => {
            Error::script(format!("unknown variable `{name}`"))
                .hint("a function made with `fn` does not see outer variables, and a column is col(\"name\")")
        }
        Rhai::ErrorParsing(ParseErrorType::ModuleUndefined(name), _) => {
            Error::script(format!("unknown module `{name}`"))
                .hint(format!("import it first: import \"std/{name}\" as {name};"))
        }
        Rhai::ErrorParsing(cause, _) => plain(&cause),
        other => plain(&other),
    }
}

/// `signature` is such as `windos (table, array, i64)` or `models::tegr ()`.
fn missing_function(signature: &str, session: &Session, functions: &[Entry]) -> Error {
    let (path, arguments) = signature.split_once(" (").unwrap_or((signature, ""));
    let name = path.rsplit("::").next().unwrap_or(path);
    let arguments = arguments.trim_end_matches(')').replace("&str | ImmutableString | String", "string");
    let called_on = |entry: &Entry| if entry.receivers.is_empty() { vec!["nothing"] } else { entry.receivers.clone() };
    let mut receivers: Vec<&str> = functions.iter().filter(|entry| entry.name == name).flat_map(called_on).collect();
    receivers.sort_unstable();
    if !receivers.is_empty() && !path.contains("::") {
        return Error::script(format!("`{name}` cannot be called with ({arguments})"))
            .hint(format!("it is called on: {}", receivers.join(", ")));
    }
    let files = lock(&session.files);
    let defined =
        files.values().flat_map(|script| script.text.split("fn ").skip(1)).filter_map(|rest| rest.split('(').next());
    match nearest(
        name,
        BTreeSet::from_iter(functions.iter().map(|entry| entry.name.as_str())).into_iter().chain(defined),
    ) {
        Some(same) if same == name => Error::script(format!("`{path}` cannot be called with ({arguments})"))
            .hint("check the number of arguments, and put the module's name before an imported function"),
        near => Error::script(format!("unknown function `{path}` for ({arguments})"))
            .hint(near.map(|near| format!("did you mean `{near}`?")).unwrap_or_default()),
    }
}

/// The error as a compiler would show it: the message, the script's line and the hint.
pub fn render(error: &Error) -> String {
    let mut files = SimpleFiles::new();
    let mut diagnostic = Diagnostic::error()
        .with_message(error.message())
        .with_notes(error.advice().map(String::from).into_iter().collect());
    for (depth, origin) in error.origins().iter().enumerate() {
        let line_start: usize = origin.text.split_inclusive('\n').take(origin.line - 1).map(str::len).sum();
        let line = origin.text[line_start..].lines().next().unwrap_or_default();
        let start = line.char_indices().nth(origin.column - 1).map_or(line.len(), |(at, _)| at);
        let word =
            line[start..].find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(line.len() - start);
        let (file, span) = (files.add(&origin.file, &origin.text), line_start + start..line_start + start + word);
        diagnostic.labels.push(if depth == 0 {
            Label::primary(file, span)
        } else {
            Label::secondary(file, span).with_message("called from here")
        });
    }
    let rendered = term::emit_into_string(&term::Config::default(), &files, &diagnostic);
    rendered.map_or_else(|_| format!("error: {error}"), |text| text.trim_end().to_owned())
}
