//! The tables and functions of the program that embeds ablate.

use rhai::Dynamic;
use serde::Deserialize;

use crate::embed::{Data, Function, Rows, Supplied, Supplier};
use crate::error::{Error, Result};
use crate::market::{Known, Simulation};
use crate::script::call::{Binder, Call};
use crate::script::exchange::{from_data, to_data};
use crate::store::Key;
use crate::table::{Plan, lock};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    #[serde(default)]
    known: Known,
    dated_by: Option<String>,
}

/// Fails if a function's name is taken or cannot be called.
pub(super) fn bind(binder: &mut Binder<'_>) -> Result<()> {
    binder.topic = "Functions of the host";
    binder.function(
        "table",
        r#"
        # Data
        (name, known = "end_of_day", dated_by = ())
        A table that a program which embeds ablate has given with `Host::with_table`. It is dated as `read` dates a
        file.
        > prices.join_known(table("rates"))"#,
        |call| {
            let Table { name, known, dated_by } = call.options()?;
            let rows = call.session.supplies.table(&name)?.clone();
            lock(&call.session.trace).host_tables.insert(name.clone(), rows.contents);
            loaded(Supplier::Table(name), rows, known, dated_by, call)
        },
    );
    for (name, function) in binder.session.supplies.functions.clone() {
        let refuse = |reason| Error::script(format!("the host's function `{name}` {reason}")).hint("rename it");
        if binder.entries.iter().any(|entry| entry.name == name) {
            return Err(refuse("has the name of a built-in one"));
        }
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_word || binder.engine.compile(format!("fn {name}() {{}}")).is_err() {
            return Err(refuse("has no name that a script could call"));
        }
        binder.function(&name, "(...)", move |call| apply(&function, call));
    }
    Ok(())
}

/// Rows from outside, which an audit scrambles as it does a file's.
fn loaded(supplier: Supplier, rows: Rows, known: Known, dated_by: Option<String>, call: &Call<'_>) -> Result<Plan> {
    let stamp = call.session.dataset(&Simulation::default())?.stamp_for(supplier.label(), known, dated_by);
    call.session.loaded(Supplied::new(supplier, Some(stamp), rows).plan(Vec::new(), call.origin.clone())?, false)
}

fn apply(function: &Function, call: &mut Call<'_>) -> Result<Dynamic> {
    let (name, session) = (call.name().to_owned(), call.session);
    let given: Vec<Dynamic> = std::iter::from_fn(|| call.any("an argument").ok()).collect();
    let inputs: Vec<Plan> = given.iter().filter_map(|argument| argument.clone().try_cast()).collect();
    let arguments = given.iter().map(|argument| to_data(argument, call.engine(), &session.evaluator));
    let arguments = arguments.collect::<Result<Vec<_>>>().map_err(|error| error.within(&name))?;
    if arguments.iter().any(Data::nests_table) {
        return Err(Error::script(format!("{name} cannot take a table inside an array or a map"))
            .hint("pass each table as an argument of its own"));
    }
    let supplier = Supplier::call(&name, &arguments);
    let (contents, result) = match function(arguments)? {
        Data::Table(table) => {
            let rows = supplier.rows(&table)?;
            let contents = rows.contents;
            let plan = match inputs.is_empty() {
                true => loaded(supplier, rows, Known::default(), None, call)?,
                // Scrambling this would hide what the function made of its scrambled inputs.
                false => Supplied::new(supplier, None, rows).plan(inputs, call.origin.clone())?,
            };
            (contents, Dynamic::from(plan))
        }
        plain => {
            let value = from_data(&plain).map_err(|error| error.within(&name))?;
            session.note_reading(call.origin.as_ref(), &plain);
            (Key::of_json(&plain), value)
        }
    };
    let mut trace = lock(&session.trace);
    let so_far = trace.host_results.entry(name).or_insert(Key::of(&[]));
    *so_far = Key::of_json(&(*so_far, contents));
    Ok(result)
}
