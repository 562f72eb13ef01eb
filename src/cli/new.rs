//! `ablate new`: a first script.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use ablate::{Error, Result};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};

use super::Ending;
use super::screen::Screen;

/// Each named script of each folder, with its text.
macro_rules! bundled {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($(($name, include_str!(concat!("../../", $folder, "/", $name, ".rhai"))),)*)*]
    };
}

const TEMPLATES: &[(&str, &str)] = bundled! {
    "experiments": "cstock" "earnings" "han" "polarity" "tegru";
    "scripts": "active_learning" "backtest" "cross_section" "custom_model" "export_tables" "factor_baselines"
        "judge_scores" "own_feature" "positive_control" "quickstart" "sample_files" "starter" "two_stages" "walk_forward";
};

#[derive(Args)]
pub struct NewArguments {
    /// The script to write; .rhai is added if it is missing
    name: PathBuf,
    /// What to copy
    #[arg(long, value_name = "EXPERIMENT", default_value = "starter", value_parser = templates())]
    from: String,
}

/// The templates' names, each explained by the first line of its script.
fn templates() -> PossibleValuesParser {
    let choice = |&(name, text): &(&'static str, &'static str)| {
        PossibleValue::new(name).help(text.lines().next().unwrap_or_default().trim_start_matches("//! "))
    };
    PossibleValuesParser::new(TEMPLATES.iter().map(choice))
}

pub fn new(NewArguments { name, from }: &NewArguments, screen: &Screen) -> Result<Ending> {
    let (_, text) = TEMPLATES.iter().find(|(name, _)| name == from).expect("clap admits only these names");
    let path = script_path(name)?;
    std::fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(|cause| Error::unwritable(&path, cause))?;
    let mut file = File::create_new(&path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => {
            Error::input(format!("{} is there already", path.display())).hint("choose another name")
        }
        _ => Error::unwritable(&path, cause),
    })?;
    if let Err(cause) = file.write_all(text.as_bytes()) {
        // Half a script would stand in the way of the next try.
        let _ = std::fs::remove_file(&path);
        return Err(Error::unwritable(&path, cause));
    }
    screen.print(&format!(
        "Wrote {}. Run it on a simulated market, or add --data DIR:\n\n    ablate run {}",
        path.display(),
        shell_word(&path.to_string_lossy())
    ));
    Ok(Ending::Done)
}

fn script_path(name: &Path) -> Result<PathBuf> {
    if name.file_name().is_none() || name.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(
            Error::script(format!("{} is no name for a script", name.display())).hint("try: ablate new my_study")
        );
    }
    let has_extension = name.extension().is_some_and(|extension| extension == "rhai");
    Ok(if has_extension { name.to_owned() } else { name.with_added_extension("rhai") })
}

/// `path` as it has to be typed.
fn shell_word(path: &str) -> String {
    let path = if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
