//! A [`Device`] as candle knows it.

use crate::device::Device;
use crate::error::{Error, Result};

/// Candle's device for the calling thread's work; `None` for the fused kernels. Fails if there is no such GPU.
pub(crate) fn open() -> Result<Option<candle_core::Device>> {
    match Device::current() {
        Device::Cpu => Ok(None),
        Device::CandleCpu => Ok(Some(candle_core::Device::Cpu)),
        Device::Cuda(number) => {
            candle_core::Device::new_cuda(number).map(Some).map_err(|cause| match cfg!(feature = "cuda") {
                true => failure(cause),
                false => Error::input("this build has no CUDA")
                    .hint("install it with `--features cuda`, or use --device cpu"),
            })
        }
    }
}

/// Running out of a GPU's memory says nothing of the trial, so it stops the study and is not stored.
pub(super) fn failure(cause: candle_core::Error) -> Error {
    Error::input(format!("device {}: {cause}", Device::current())).hint("if memory ran out, lower --jobs or the batch")
}
