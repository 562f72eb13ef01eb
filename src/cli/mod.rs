//! Arguments and exit codes.

mod collect;
mod doc;
mod import;
mod inspect;
mod new;
mod predict;
mod recipe;
mod run;
mod screen;
mod slurm;
mod store;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use ablate::{Error, ErrorKind, Host, Result};
use clap::{Args, Parser};
use screen::Screen;

/// Ablation studies of news-and-price stock models, as short Rhai scripts.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done; 1 some trials or checks failed, the rest is saved; 2 bad script, input or usage."
)]
enum Command {
    /// Start a script from a short template, or from a bundled experiment or recipe
    New(new::NewArguments),
    /// List the functions of scripts, or explain one
    Doc(doc::DocArguments),
    /// Run scripts, print their results and write a report for each
    Run(run::RunArguments),
    /// Read vendor files into a dataset
    Import(import::ImportArguments),
    /// Show what a dataset covers, and its faults
    Inspect(inspect::InspectArguments),
    /// Add the items of news feeds to a dataset
    Collect(collect::CollectArguments),
    /// Forecast new data with the models that a run saved
    Predict(predict::PredictArguments),
    /// Find errors in scripts and list their trials, without training
    Check(run::ScriptArguments),
    /// Look for look-ahead, by running scripts again with the future scrambled
    Audit(run::ScriptArguments),
    /// Plant signals of known strength in the tested input, and show how often a study finds them
    Power(run::PowerArguments),
    /// Make one file of a run, which a colleague can verify
    Pack(recipe::PackArguments),
    /// Recompute a recipe in a sandbox, and say what differs
    Verify(recipe::VerifyArguments),
    /// Show the size of the store, or prune it
    Store(store::StoreArguments),
}

#[derive(Args)]
struct StoreFolder {
    /// Where finished work is kept, so that it is never repeated
    #[arg(long, global = true, value_name = "DIR", env = "ABLATE_STORE", default_value = ".ablate-store")]
    store: PathBuf,
}

fn setting(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn host(store: &Path, jobs: Option<NonZeroUsize>, screen: &Arc<Screen>) -> Result<Host> {
    let screen = screen.clone();
    let host = Host::new(store)?.with_observer(move |event| screen.show(event));
    Ok(jobs.into_iter().fold(host, |host, jobs| host.with_jobs(jobs.get())))
}

/// In order of severity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Done,
    Incomplete,
    Refused,
}

pub fn main() -> ExitCode {
    let screen = Arc::new(Screen::new());
    let ending = match Command::parse_from(slurm::own_flags_first(std::env::args_os())) {
        Command::New(arguments) => new::new(&arguments, &screen),
        Command::Doc(arguments) => doc::doc(&arguments, &screen),
        Command::Run(arguments) => run::run(&arguments, &screen),
        Command::Import(arguments) => import::import(arguments, &screen),
        Command::Inspect(arguments) => inspect::inspect(&arguments, &screen),
        Command::Collect(arguments) => collect::collect(arguments, &screen),
        Command::Predict(arguments) => predict::predict(&arguments, &screen),
        Command::Check(arguments) => run::check(&arguments, &screen),
        Command::Audit(arguments) => run::audit(&arguments, &screen),
        Command::Power(arguments) => run::measure_power(&arguments, &screen),
        Command::Pack(arguments) => recipe::pack(&arguments, &screen),
        Command::Verify(arguments) => recipe::verify(&arguments, &screen),
        Command::Store(arguments) => store::store(&arguments, &screen),
    };
    ExitCode::from(ending.unwrap_or_else(|error| fail(&error, &screen)) as u8)
}

fn fail(error: &Error, screen: &Screen) -> Ending {
    screen.fail(error);
    if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Trial) { Ending::Incomplete } else { Ending::Refused }
}
