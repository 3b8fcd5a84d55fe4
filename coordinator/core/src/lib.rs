//! The pure core of Muster: plans, and the state machine that runs them.
//!
//! Nothing here reads a clock, a file or a random number. Time comes in as an argument, so the same inputs always
//! give the same events. `clippy.toml` lists the calls that are barred.

#![allow(missing_docs, reason = "only Muster's own crates use this one")]

pub mod drafts;
pub mod frameworks;
pub mod input;
mod json_types;
pub mod machine;
pub mod plan;
pub mod replay;
pub mod schedule;
pub mod simulation;
