//! The small types that all of Muster's crates share: ids, names, times, digests and text helpers.
//!
//! Nothing here reads a clock, a file or the network.

#![allow(missing_docs, reason = "only Muster's own crates use this one")]

mod cache;
mod callee;
mod digest;
pub mod json_schemas;
mod moment;
mod names;
mod resolution;
mod text;

pub use cache::{Cache, Cached, cache};
pub use callee::{Callee, Kind};
pub use digest::Digest;
pub use moment::{Moment, parse_duration, parse_period, spell_duration};
pub use names::{
    AgentName, Badge, Caller, KeyId, KeyName, PinId, PlanName, Role, StepName, TaskId, spell_uuid,
};
pub use resolution::Resolution;
pub use text::{
    clip, counted, did_you_mean, nearest, one_or_more, printable, printable_json, to_json,
};
