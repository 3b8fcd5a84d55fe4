//! Summaries of a task, of usage, and of the coordinator as a whole.

mod monitoring;
mod outline;
mod overview;
pub(super) mod usage;
