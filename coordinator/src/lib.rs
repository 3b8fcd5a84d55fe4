//! Muster, a durable coordinator for A2A agents. This crate is the `muster` binary; `docs/` is its
//! manual.
//!
//! It holds the command line. The layers beneath are the crates beside `src`, which
//! `docs/architecture.md` describes.

mod cli;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use cli::main;
