//! `ablate doc`: the reference.

use ablate::{Host, Result};
use clap::Args;

use super::Ending;
use super::screen::Screen;

#[derive(Args)]
pub struct DocArguments {
    /// A function, such as windows or models::tegru, or a topic [default: list them all]
    name: Option<String>,
    /// Print the whole reference as Markdown
    #[arg(long, conflicts_with = "name")]
    markdown: bool,
}

pub fn doc(DocArguments { name, markdown }: &DocArguments, screen: &Screen) -> Result<Ending> {
    // Nothing is stored, so a folder that exists will do, and no store appears in the user's.

    let reference = Host::new(".")?.reference()?;
    screen.print(&match name {
        Some(name) => reference.describe(name)?,
        None if *markdown => reference.markdown(),
        None => format!("{}\n\n`ablate doc NAME` explains a function, or lists a topic.", reference.index()),
    });
    Ok(Ending::Done)
}
