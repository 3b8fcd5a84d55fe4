//! Reading, exporting and backing up the ledger.

pub(super) mod backup;
pub mod describe;
pub(super) mod events;
pub(super) mod export;
pub(super) mod trail;
