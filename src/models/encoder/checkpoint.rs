//! Reads tensors by name from safetensors and from both of PyTorch's formats. No pickled code is run.

use std::collections::HashMap;
use std::path::Path;

use candle_core::pickle::{Object, PthTensors, Stack, TensorInfo};
use candle_core::safetensors::BufferedSafetensors;
use candle_core::{Context, DType, Device, Tensor};

use super::affine::transpose;
use super::network::Wanted;
use crate::error::{Error, Result};

/// The pickled number that starts a file of PyTorch before 1.6, and many saved since.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

pub(super) enum Checkpoint {
    Safetensors(BufferedSafetensors),
    Zip(PthTensors),
    /// Views by name, and the storages that they look into.
    Legacy(HashMap<String, TensorInfo>, HashMap<String, Tensor>),
}

impl Checkpoint {
    pub fn safetensors(bytes: Vec<u8>) -> Result<Self> {
        BufferedSafetensors::new(bytes).map(Self::Safetensors).map_err(damaged)
    }

    /// `bytes` are the contents of `path`.
    pub fn pickle(bytes: &[u8], path: &Path) -> Result<Self> {
        let open = || match bytes.strip_prefix(LEGACY_MAGIC) {
            Some(rest) => legacy(rest),
            None => PthTensors::new(path, None).map(Self::Zip),
        };
        // candle indexes into what it has unpickled without checking.
        std::panic::catch_unwind(open).map_err(|_| damaged("it holds no tensors"))?.map_err(damaged)
    }

    /// The tensor in single precision, whether or not its name starts with the model's `prefix`.
    pub fn read(&self, prefix: &str, wanted: Wanted<'_>) -> Result<Vec<f32>> {
        let Wanted { name, shape, transposed } = wanted;
        let old_name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta");
        let names = [format!("{prefix}.{name}"), name.into(), format!("{prefix}.{old_name}"), old_name];
        let tensor = names.iter().find_map(|name| self.tensor(name).transpose());
        let tensor = tensor.ok_or_else(|| Error::input(format!("the weights lack `{name}`")))?.map_err(damaged)?;
        if tensor.dims() != shape || !tensor.dtype().is_float() {
            let found = format!("{:?} of {}", tensor.dims(), tensor.dtype().as_str());
            return Err(Error::input(format!("`{name}` is {found}, where config.json implies {shape:?} of floats")));
        }
        let values = floats(&tensor).map_err(damaged)?;
        if !transposed {
            return Ok(values);
        }
        let mut turned = vec![0.0; values.len()];
        transpose(&values, shape[1], &mut turned);
        Ok(turned)
    }

    fn tensor(&self, name: &str) -> candle_core::Result<Option<Tensor>> {
        match self {
            Self::Safetensors(file) => file.get(name).is_ok().then(|| file.load(name, &Device::Cpu)).transpose(),
            Self::Zip(file) => file.get(name),
            Self::Legacy(views, storages) => views.get(name).map(|view| look_into(view, storages)).transpose(),
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    // candle may append a backtrace.
    let cause: String = cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect();
    Error::input(format!("the weights cannot be read: {cause}")).hint("the file may be cut short, or a Git LFS pointer")
}

fn floats(tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
    tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
}

/// After the magic come four pickles (a version, the machine, the tensors, the order of storages), then each storage's
/// length and contents.
fn legacy(mut rest: &[u8]) -> candle_core::Result<Checkpoint> {
    let mut unpickle = || {
        let mut stack = Stack::empty();
        stack.read_loop(&mut rest)?;
        stack.finalize()
    };
    let (_, _, tensors, Object::List(order)) = (unpickle()?, unpickle()?, unpickle()?, unpickle()?) else {
        candle_core::bail!("it lists no storages")
    };
    let mut views = HashMap::new();
    for (name, tensor) in tensors.dict()? {
        views.extend(tensor.into_tensor_info(name, Path::new(""))?.map(|view| (view.name.clone(), view)));
    }
    let mut storages = HashMap::new();
    for key in order {
        let path = format!("/{}", key.unicode()?);
        let view = views.values().find(|view| view.path == path).context("a storage has no tensor")?;
        let size = view.storage_size.saturating_mul(view.dtype.size_in_bytes());
        let contents = rest.get(8..).and_then(|rest| rest.split_at_checked(size));
        let (contents, after) = contents.context("the file ends early")?;
        storages.insert(path, Tensor::from_raw_buffer(contents, view.dtype, &[view.storage_size], &Device::Cpu)?);
        rest = after;
    }
    Ok(Checkpoint::Legacy(views, storages))
}

/// Weights converted from TensorFlow are transposed views.
fn look_into(view: &TensorInfo, storages: &HashMap<String, Tensor>) -> candle_core::Result<Tensor> {
    let (layout, storage) = (&view.layout, storages.get(&view.path).context("a tensor has no storage")?);
    let values = storage.narrow(0, layout.start_offset() / view.dtype.size_in_bytes(), layout.shape().elem_count())?;
    match *layout.dims() {
        _ if layout.is_contiguous() => values.reshape(layout.shape()),
        [rows, columns] if layout.is_fortran_contiguous() => values.reshape((columns, rows))?.t(),
        _ => candle_core::bail!("a tensor is scattered over its storage"),
    }
}
