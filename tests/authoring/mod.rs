//! What a script's author starts from: templates, the cookbook, the reference and the tutorial.

mod reference;
mod templates;
mod tutorial;

use crate::pipeline::*;
use crate::trust::Desk;

/// The name and the text of each script in a folder of the repository.
fn scripts_in(folder: &str) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    let scripts = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rhai"));
    let read = |path: std::path::PathBuf| {
        (path.file_stem().unwrap().to_str().unwrap().to_owned(), std::fs::read_to_string(&path).unwrap())
    };
    scripts.map(read).collect()
}
