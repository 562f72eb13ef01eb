//! `ablate pack` and `ablate verify`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use ablate::recipe::{self, Packing, Verifying};
use ablate::report::table_text;
use ablate::{Dataset, Error, Result};
use clap::Args;
use indicatif::HumanBytes;

use super::screen::Screen;
use super::{Ending, setting};

#[derive(Args)]
pub struct PackArguments {
    /// The output folder of a run
    #[arg(value_name = "OUT_DIR")]
    out: PathBuf,
    /// The recipe to write, a zip file
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Add the tables, files and pretrained models that the run read
    #[arg(long)]
    with_data: bool,
    /// The dataset, if it has moved since the run
    #[arg(long, value_name = "DIR", requires = "with_data")]
    data: Option<PathBuf>,
}

#[derive(Args)]
pub struct VerifyArguments {
    /// A recipe, an output folder or a lockfile
    #[arg(value_name = "FILE")]
    recipe: PathBuf,
    /// The dataset [default: the recipe's own]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Say where a file or a model that the recipe lacks is, as in labels=labels.parquet
    #[arg(long = "set", value_name = "NAME=PATH", value_parser = setting)]
    files: Vec<(String, String)>,
    /// Let the recipe download its models and contact its services
    #[arg(long)]
    allow_network: bool,
    /// Keep the recomputed results and report here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Taken so that the flags of `run` can be reused; a recipe is recomputed without any store
    #[arg(long, hide = true)]
    store: Option<PathBuf>,
    /// How many trials to train at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where networks and encoders compute, as for `run`
    #[arg(long, default_value = "cpu")]
    device: ablate::Device,
}

pub fn pack(arguments: &PackArguments, screen: &Screen) -> Result<Ending> {
    let packing = Packing { with_data: arguments.with_data, data: arguments.data.clone() };
    let packed = recipe::pack(&arguments.out, &arguments.to, &packing)?;
    let size = HumanBytes(arguments.to.metadata().map_or(0, |file| file.len()));
    screen.print(&format!("Recipe: {} ({} files, {size})", arguments.to.display(), packed.files.len()));
    if !packed.left_out.is_empty() {
        screen.print(&format!("To verify it, one also needs {}. --with-data adds them.", packed.left_out.join(", ")));
    }
    Ok(Ending::Done)
}

pub fn verify(arguments: &VerifyArguments, screen: &Arc<Screen>) -> Result<Ending> {
    let given = Verifying {
        data: arguments.data.as_ref().map(Dataset::open).transpose()?,
        files: arguments.files.iter().map(|(name, path)| (name.clone(), path.into())).collect(),
        network: arguments.allow_network,
        out: arguments.out.clone(),
    };
    let unused = tempfile::tempdir().map_err(|cause| Error::unwritable(&std::env::temp_dir(), cause))?;
    let found = super::host(unused.path(), arguments.jobs, screen)?
        .with_device(arguments.device)?
        .verify(&arguments.recipe, &given)?;
    found.inputs.iter().for_each(|input| screen.print(&format!("input: {input}")));
    found.results.iter().for_each(|result| screen.print(&format!("result: {result}")));
    if !found.figures.rows.is_empty() {
        screen.print(&format!("\n{}\n", table_text(&found.figures)));
    }
    found.circumstances.iter().for_each(|circumstance| screen.print(&format!("note: {circumstance}")));
    screen.print(&match (found.inputs.is_empty(), found.results.is_empty()) {
        (true, true) => {
            format!("Verified: identical. The same inputs gave the same bytes in all {} result files.", found.files)
        }
        (false, _) if found.figures_agree => {
            "Different: the inputs have changed, but no recorded figure has.".to_owned()
        }
        (false, true) => "Different: the inputs have changed, though the results have not.".to_owned(),
        (false, false) => "Different: the inputs have changed, and so have the results.".to_owned(),
        (true, false) => {
            "Different: the same inputs gave other results. Another processor may round differently.".to_owned()
        }
    });
    Ok(if found.is_identical() { Ending::Done } else { Ending::Incomplete })
}
