//! `ablate inspect`.

use std::path::PathBuf;

use ablate::ingest::Inspection;
use ablate::{Event, Result};
use clap::Args;

use super::{Ending, Screen};

#[derive(Args)]
pub struct InspectArguments {
    /// A dataset folder
    #[arg(value_name = "DIR")]
    data: PathBuf,
}

pub(super) fn inspect(arguments: &InspectArguments, screen: &Screen) -> Result<Ending> {
    let inspection = Inspection::of(&arguments.data)?;
    screen.show(Event::Print(&inspection.to_string()));
    Ok(if inspection.is_usable() { Ending::Done } else { Ending::Incomplete })
}
