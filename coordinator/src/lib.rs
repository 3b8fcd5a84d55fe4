//! Muster, a durable coordinator for A2A agents. This crate is the `muster` binary; `docs/` is its manual.
//!
//! A module imports only those that are declared above it. `docs/architecture.md` says what each is for.

mod base;

mod plan;

mod frameworks;

mod machine;

mod rehearsal;

mod telemetry;

mod ledger;

mod registry;

mod connectors;

mod runtime;

mod service;

mod front;

mod cli;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use cli::main;
