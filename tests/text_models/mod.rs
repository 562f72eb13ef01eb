//! The text models, their downloads and their caches.

mod encoder;
mod hub;
mod light;
mod logistic;
pub mod server;
mod translate;

use std::path::{Path, PathBuf};

use ablate::store::Store;
use tempfile::TempDir;

fn reference(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reference").join(name)
}

fn read_reference<T: serde::de::DeserializeOwned>(name: &str) -> T {
    serde_json::from_slice(&std::fs::read(reference(name)).unwrap()).unwrap()
}

/// The largest difference between two lists of one length; NaN if either holds one.
fn largest_gap<T: Copy + Into<f64>>(a: &[T], b: &[T]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(&a, &b)| (a.into() - b.into()).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// The most probable class of each row.
fn winners(probabilities: &[f32], classes: usize) -> Vec<u32> {
    let winner = |row: &[f32]| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as u32;
    probabilities.chunks(classes).map(winner).collect()
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

/// The store lasts as long as the folder.
fn new_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The folder of a tiny random model.
fn tiny(model: &str) -> PathBuf {
    reference("encoders").join(model)
}

fn copy_of(model: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in files_under(&tiny(model)) {
        std::fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    folder
}
