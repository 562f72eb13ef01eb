//! Gradients that fade over many time steps become denormal, which some processors handle a hundred times slower.

use std::marker::PhantomData;

/// While this lives, the calling thread treats denormal numbers as zero. Dropping it restores the former mode.
pub(crate) struct FlushDenormals {
    former: u32,
    /// The mode belongs to a thread, so the guard must stay on it.
    thread: PhantomData<*const ()>,
}

impl FlushDenormals {
    pub(crate) fn new() -> Self {
        let former = control::read();
        control::write(former | control::FLUSH);
        Self { former, thread: PhantomData }
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        control::write(self.former);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: u32 = 0x8040;

    pub fn read() -> u32 {
        let mut mode = 0u32;
        // SAFETY: writes four bytes to a live `u32`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: u32) {
        // SAFETY: `mode` came from `read`, at most with `FLUSH` added, so no reserved bit is set and no trap unmasked.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

/// Elsewhere, as on 64-bit ARM, denormals cost little or nothing.
#[cfg(not(target_arch = "x86_64"))]
mod control {
    pub const FLUSH: u32 = 0;

    pub fn read() -> u32 {
        0
    }

    pub fn write(_: u32) {}
}
