//! The registry's history: every change to an agent, a plan or a key, with who made it.

use super::paging::records_of;
use crate::service::{AuditOps, ErrorCode, ServiceError};
use futures::stream::{Stream, StreamExt};
use jiff::Timestamp;
use muster_base::{Caller, json_schemas};
use muster_engine::registry::{self, RegistryChange};
use muster_ledger::Record;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One change to the registry.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RegistryEvent")]
pub struct RegistryEvent {
    pub seq: u32,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub by: Caller,
    pub words: String,
    pub event: RegistryChange,
}

impl AuditOps<'_> {
    /// Oldest first.
    pub(crate) async fn registry_events(
        self,
    ) -> Result<impl Stream<Item = Result<RegistryEvent, ServiceError>> + use<>, ServiceError> {
        let (position, _) = self.runtime.registry.refresh().await?;
        let records = records_of(&self.runtime.ledger, position);
        Ok(records.map(|record| RegistryEvent::of(&record?)))
    }
}

impl RegistryEvent {
    fn of(record: &Record) -> Result<Self, ServiceError> {
        let entry = registry::RegistryEntry::read(record)
            .map_err(|error| ErrorCode::Damaged.because(error))?;
        Ok(Self {
            seq: record.seq,
            at: record.at.timestamp(),
            by: entry.by,
            words: entry.change.describe(),
            event: entry.change,
        })
    }
}
