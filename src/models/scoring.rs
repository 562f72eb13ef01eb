//! Scores texts with a pretrained encoder, each distinct text once, and keeps the work in the store as it goes.

use std::sync::OnceLock;

use super::encoder::{Encoder, REVISION};
use super::hub::Pretrained;
use crate::device::Device;
use crate::error::Result;
use crate::store::{Key, Memo, Store};

/// About a second of DistilBERT's work, which is all that a killed run loses.
const CHUNK: usize = 128;

/// [`Encoder::classify`] on up to `jobs` threads, with the same bytes at any number of them.
///
/// Only texts that the store lacks are scored, and `progress` counts those; if there are none, the weights are not
/// loaded. Fails if the model has no classifier or cannot be loaded, or the store cannot be written.
pub fn classify_cached(
    pretrained: &Pretrained,
    texts: &[&str],
    store: &Store,
    jobs: usize,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<f32>> {
    pretrained.labels()?;
    classify_made(pretrained.id(), &|| Encoder::load(pretrained, store), texts, store, jobs, progress)
}

/// [`classify_cached`] for the encoder that `make` gives and `id` identifies, which is made only if a text needs it.
pub(crate) fn classify_made(
    id: Key,
    make: &Maker<'_>,
    texts: &[&str],
    store: &Store,
    jobs: usize,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<f32>> {
    cached(("scores", Encoder::classify), (id, make), texts, store, jobs, progress)
}

/// [`Encoder::embed`], cached as [`classify_cached`] is.
pub fn embed_cached(
    pretrained: &Pretrained,
    texts: &[&str],
    store: &Store,
    jobs: usize,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<f32>> {
    cached(
        ("embeddings", Encoder::embed),
        (pretrained.id(), &|| Encoder::load(pretrained, store)),
        texts,
        store,
        jobs,
        progress,
    )
}

type Method = fn(&Encoder, &[&str]) -> Result<Vec<f32>>;
type Maker<'a> = dyn Fn() -> Result<Encoder> + Sync + 'a;

fn cached(
    (shelf, method): (&str, Method),
    (id, make): (Key, &Maker<'_>),
    texts: &[&str],
    store: &Store,
    jobs: usize,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<f32>> {
    let (encoder, device) = (OnceLock::new(), Device::current());
    let compute = |texts: &[&str]| {
        let values = device.govern(|| method(encoder.get_or_init(make).as_ref().map_err(Clone::clone)?, texts))?;
        let to_bytes = |row: &[f32]| row.iter().flat_map(|value| value.to_le_bytes()).collect();
        Ok(values.chunks(values.len() / texts.len()).map(to_bytes).collect())
    };
    let shelf = format!("{shelf}/{}", Key::of_json(&(id, REVISION)));
    let answers = Memo { store, shelf, chunk: CHUNK, jobs }.answer(texts, &compute, progress)?;
    Ok(answers.iter().flat_map(|row| row.as_chunks().0).map(|&bytes| f32::from_le_bytes(bytes)).collect())
}
