//! The `ablate` command.

mod cli;

/// Training allocates and frees large buffers at every step, which the system allocator returns to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
