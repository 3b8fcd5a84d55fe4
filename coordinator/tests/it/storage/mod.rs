//! The ledger on disk: evidence, backups, erasure, upgrades and clusters.

pub(crate) mod backups;
mod cluster;
mod damage;
mod databases;
mod erasure;
mod evidence;
pub(crate) mod recorded;
mod upgrades;
