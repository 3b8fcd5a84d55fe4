//! The few types that every other module shares.

mod cache;
mod callee;
mod digest;
mod moment;
mod names;
mod resolution;
pub(crate) mod shapes;
mod text;

pub(crate) use cache::{Cache, Cached, cache};
pub(crate) use callee::{Callee, Kind};
pub(crate) use digest::Digest;
pub(crate) use moment::{Moment, parse_duration, parse_period, spell_duration};
pub(crate) use names::{AgentName, Badge, Caller, KeyId, KeyName, PinId, PlanName, Role, StepName, TaskId, spell_uuid};
pub(crate) use resolution::Resolution;
pub(crate) use text::{clip, counted, did_you_mean, nearest, one_or_more, printable, printable_json, to_json};
