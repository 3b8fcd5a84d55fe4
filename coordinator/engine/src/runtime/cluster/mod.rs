//! Sharing one ledger with other processes: who owns a task, and who may use an agent's limits.

pub(super) mod ownership;
pub(super) mod quota;
pub(super) mod quota_sync;
