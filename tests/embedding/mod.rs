//! What a program that embeds ablate can give, get and count on.

mod cancellation;
mod process;
mod supplies;

#[path = "../../examples/cancel.rs"]
mod cancel_example;
#[path = "../../examples/functions.rs"]
mod functions_example;
#[path = "../../examples/stage_and_layer.rs"]
mod stage_and_layer_example;
#[path = "../../examples/tables.rs"]
mod tables_example;

use std::path::Path;
use std::process::Command;

use ablate::arrow::array::RecordBatch;
use ablate::table::column::{self, Type, from_numbers};
use ablate::{Data, ErrorKind, Result, Script};

use crate::pipeline::*;

const ALONE: &str = "ABLATE_TEST_ALONE";

/// Whether this process runs only the calling test. If not, runs it in one that does, with `variables` set.
fn is_alone(variables: impl FnOnce() -> Vec<(&'static str, String)>) -> bool {
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let (thread, scratch) = (std::thread::current(), tempfile::tempdir().unwrap());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([thread.name().unwrap(), "--exact"]).env(ALONE, "1").env("TMPDIR", scratch.path());
    let output = command.env_remove("HF_HUB_OFFLINE").envs(variables()).output().unwrap();
    assert_holds(&String::from_utf8_lossy(&output.stdout), "1 passed");
    false
}

/// `table` with the column `x`.
pub fn with_x(table: &RecordBatch, values: Vec<f64>) -> Result<RecordBatch> {
    let schema = column::with_fields(table.schema_ref(), [Type::Number.field("x")]);
    Ok(RecordBatch::try_new(schema.into(), column::with_arrays(table, [("x", from_numbers(values))]))?)
}

fn value(lab: &Lab, script: &str) -> Data {
    let outcome = lab.host.eval(&Script::from_text("test.rhai", script), lab.inputs.clone());
    outcome.unwrap_or_else(|error| panic!("{}", ablate::render(&error))).0
}

/// The names of all files in and below `folder`.
fn files_below(folder: &Path) -> Vec<String> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path.display().to_string()] }).collect()
}

#[test]
fn the_examples_run() {
    if is_alone(Vec::new) {
        tables_example::main().unwrap();
        functions_example::main().unwrap();
        stage_and_layer_example::main().unwrap();
        cancel_example::main().unwrap();
    }
}
