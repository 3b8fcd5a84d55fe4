//! The `muster` binary.

/// A task makes many small allocations on one thread and frees them on another, which the system
/// allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // How long mimalloc keeps freed pages. With its default of a second, the pages that short-lived
    // calls have freed add an eighth to the peak.
    let purge_delay_ms = 100;
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, purge_delay_ms);
    muster::main()
}
