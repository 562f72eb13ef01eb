//! Safetensors files of 32-bit floats.

use std::collections::BTreeMap;

use safetensors::tensor::{Dtype, SafeTensors, TensorView};

use crate::error::{Error, Result};

/// A file of the tensors, each a name, a shape and row-major values. The same tensors give the same bytes.
pub(super) fn save<'a>(
    tensors: impl IntoIterator<Item = (&'a str, Vec<usize>, &'a [f32])>,
    metadata: &BTreeMap<String, String>,
) -> Result<Vec<u8>> {
    let bytes: Vec<(&str, Vec<usize>, Vec<u8>)> = tensors
        .into_iter()
        .map(|(name, shape, values)| (name, shape, values.iter().flat_map(|x| x.to_le_bytes()).collect()))
        .collect();
    save_bytes(Dtype::F32, &bytes, metadata)
}

/// As [`save`], for little-endian values of any `dtype`.
pub(super) fn save_bytes(
    dtype: Dtype,
    bytes: &[(&str, Vec<usize>, Vec<u8>)],
    metadata: &BTreeMap<String, String>,
) -> Result<Vec<u8>> {
    let failure = |cause: &dyn std::fmt::Display| Error::trial(format!("cannot save the weights: {cause}"));
    let views = bytes.iter().map(|(name, shape, bytes)| {
        (*name, TensorView::new(dtype, shape.clone(), bytes).expect("the bytes are of this shape"))
    });
    let metadata = (!metadata.is_empty()).then(|| metadata.clone().into_iter().collect());
    let mut file = safetensors::serialize(views, metadata).map_err(|error| failure(&error))?;
    // The library writes metadata in hash order. Sorted, the header has the same length.
    let (length, rest) = file.split_first_chunk_mut().expect("the file begins with its header's length");
    let header = &mut rest[..u64::from_le_bytes(*length) as usize];
    let mut entries: serde_json::Value = serde_json::from_slice(header).map_err(|error| failure(&error))?;
    entries.sort_all_objects();
    serde_json::to_writer(header, &entries).map_err(|error| failure(&error))?;
    Ok(file)
}

/// Fails if `file` is not a safetensors file.
pub(super) fn open(file: &[u8]) -> Result<SafeTensors<'_>> {
    SafeTensors::deserialize(file).map_err(damaged)
}

/// The values of a tensor. Fails unless it is there, has this shape and is finite.
pub(super) fn read(tensors: &SafeTensors<'_>, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
    let view = tensors.tensor(name).map_err(|_| foreign(format!("`{name}` is missing")))?;
    if (view.dtype(), view.shape()) != (Dtype::F32, shape) {
        return Err(foreign(format!("`{name}` is {} {:?}, not F32 {shape:?}", view.dtype(), view.shape())));
    }
    let values: Vec<f32> = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    match values.iter().all(|value| value.is_finite()) {
        true => Ok(values),
        false => Err(damaged(format!("`{name}` is not finite"))),
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("the saved weights are damaged: {cause}"))
}

pub(super) fn foreign(cause: String) -> Error {
    Error::input(format!("the saved weights belong to another model: {cause}"))
}
