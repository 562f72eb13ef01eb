//! `--slurm`: which flags are sbatch's, and Ctrl-C.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use ablate::study::Slurm;
use ablate::{Error, Result};

use super::screen::Screen;

/// The exit code of a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;
const OWN_FLAGS: [&str; 8] = ["--device", "--data", "--set", "--out", "--store", "--jobs", "--tasks", "--shard"];

/// The command line with the flags of `run` that follow `--slurm` put before it. sbatch would take `--out` for `--output`.
pub fn own_flags_first(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut own: Vec<OsString> = arguments.into_iter().collect();
    let Some(at) = own.iter().position(|argument| argument == "--slurm") else { return own };
    let (mut rest, mut foreign) = (own.split_off(at).into_iter(), Vec::new());
    while let Some(argument) = rest.next() {
        let text = argument.to_string_lossy().into_owned();
        match OWN_FLAGS.contains(&text.split('=').next().unwrap_or_default()) {
            true => {
                own.extend([Some(argument), if text.contains('=') { None } else { rest.next() }].into_iter().flatten())
            }
            false => foreign.extend((text != "--").then_some(argument)),
        }
    }
    [own, foreign].concat()
}

/// Slurm, whose tasks get `flags` and whose jobs Ctrl-C cancels from now on.
pub fn connect(
    flags: impl Iterator<Item = String>,
    options: &[String],
    tasks: NonZeroUsize,
    screen: &Arc<Screen>,
) -> Result<Arc<Slurm>> {
    let program = std::env::current_exe().map_err(|cause| Error::unreadable(Path::new("ablate"), cause))?;
    let command = [program.display().to_string(), "run".to_owned()].into_iter().chain(flags).collect();
    let slurm = Arc::new(Slurm::new(command, options.to_vec(), tasks)?);
    let (jobs, screen) = (slurm.clone(), screen.clone());
    let interrupted = move || {
        screen.fail(&jobs.cancel().err().unwrap_or_else(|| {
            Error::trial("interrupted: the Slurm jobs are cancelled, and finished trials are kept")
        }));
        std::process::exit(INTERRUPTED)
    };
    ctrlc::set_handler(interrupted).map_err(|cause| Error::script(format!("cannot listen for Ctrl-C: {cause}")))?;
    Ok(slurm)
}
