//! A snapshot of a chain's row, from which reads and appends go on.

use crate::{ChainId, Head, OwnerId};

/// The state of a chain when it was last read or written.
#[derive(Clone, Copy, Debug)]
pub struct ChainPosition {
    pub chain: ChainId,
    pub head: Head,
    /// It rises each time that a process claims the task, which fences the earlier owner.
    pub epoch: u32,
    /// `None` once a task has settled, and for the registry.
    pub owner: Option<OwnerId>,
    /// Whether the chain's payloads are gone. Its last record then says so.
    pub erased: bool,
    pub(crate) row: ChainRow,
}

/// The store's own handle on a chain's row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChainRow {
    /// The row's primary key, by which the other tables refer to the chain.
    pub key: i64,
    /// The task's row in SQLite's `kinds` table; see `sqlite/kinds.rs`. It is `None` for a chain
    /// that is in no list, and always on PostgreSQL.
    pub kind: Option<i64>,
}

/// What a store says of an append that it has committed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Written {
    pub row: ChainRow,
    /// The append was to release the chain. The writer keeps it, because its inbox is not empty.
    pub is_kept: bool,
}

impl ChainRow {
    /// A key before all chains. The first chain is the registry's, whose key is 0.
    pub(crate) const KEY_BEFORE_FIRST: i64 = -1;
}
