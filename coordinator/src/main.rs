//! The `muster` binary.

/// A task makes many small allocations on one thread and frees them on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    muster::main()
}
