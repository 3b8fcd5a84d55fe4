//! Summaries of a task, of usage, and of the coordinator as a whole.

pub(super) mod outline;
pub(super) mod overview;
pub(super) mod usage;
