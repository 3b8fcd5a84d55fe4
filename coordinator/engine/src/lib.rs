//! Runs tasks. The [`runtime`] feeds each task's state machine and commits its events to the ledger. Then it calls
//! agents through the [`connectors`], as the [`registry`] has them pinned. [`telemetry`] reports what was committed.

#![allow(missing_docs, reason = "only Muster's own crates use this one")]
#![allow(
    rustdoc::private_intra_doc_links,
    reason = "its docs are for contributors"
)]

pub mod connectors;
pub mod registry;
pub mod runtime;
pub mod telemetry;
