//! Where networks and encoders compute.
//!
//! A device is hardware, as the model of a processor is: it changes rounding, and no trial's id. Models lie behind
//! traits that know nothing of hosts, so the thread that computes a table or a trial carries it.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

thread_local!(static CURRENT: Cell<Device> = const { Cell::new(Device::Cpu) });

/// Where networks and encoders compute. Everything else uses the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// `cpu`: the fused kernels.
    #[default]
    Cpu,
    /// `cuda` or `cuda:N`: candle's operations on that GPU. It needs the cargo feature `cuda`.
    Cuda(usize),
    /// `candle-cpu`: the same operations on the processor, which is slow and serves to check them.
    CandleCpu,
}

impl Device {
    /// The device of the calling thread's work.
    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    /// Does `work` with this as the calling thread's device.
    pub(crate) fn govern<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Device);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        work()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.strip_prefix("cuda:").and_then(|number| number.parse().ok())) {
            ("cpu", _) => Ok(Self::Cpu),
            ("candle-cpu", _) => Ok(Self::CandleCpu),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(number)) => Ok(Self::Cuda(number)),
            _ => Err(Error::unknown("device", text, ["cpu", "cuda", "cuda:N", "candle-cpu"])),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
            Self::CandleCpu => f.write_str("candle-cpu"),
        }
    }
}
