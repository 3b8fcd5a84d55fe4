//! Limits on what the process sends and holds: for each agent, for each caller, and in memory.

pub(super) mod breaker;
pub(super) mod caller_shares;
pub(super) mod capacity;
pub(super) mod limiter;
pub(super) mod memory;
pub(super) mod memory_pool;
pub(super) mod permits;
pub(super) mod probing;
pub(super) mod ramp;
