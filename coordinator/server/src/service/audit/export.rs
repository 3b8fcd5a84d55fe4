//! The ledger's records as JSON Lines, which can be kept elsewhere and verified without the ledger.

use super::paging::{all_chains, records_of};
use crate::service::{AuditOps, ErrorCode, ServiceError};
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::{Digest, Moment, TaskId, json_schemas};
use muster_ledger::{ChainId, ChainPosition, Ledger, Record, SaltedPayload};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use std::future::ready;
use std::sync::Arc;

/// One record as it is stored. `body` and `payload` are exactly the text that was hashed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Entry")]
pub struct ExportedRecord {
    pub task: ChainId,
    pub seq: u32,
    /// How many records its chain had when it was exported.
    #[serde(rename = "of")]
    pub chain_length: u32,
    #[schemars(with = "json_schemas::Time")]
    at: Timestamp,
    body: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    pub hash: Digest,
}

/// Selects the tasks that began at or after `since`, and before `until`.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    #[schemars(with = "Option<json_schemas::Time>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub until: Option<Timestamp>,
}

impl AuditOps<'_> {
    /// The records of one task. With no task, those of the registry, and then those of each task
    /// that began in the period.
    pub async fn export(
        self,
        task: Option<TaskId>,
        period: Period,
    ) -> Result<impl Stream<Item = Result<ExportedRecord, ServiceError>> + use<>, ServiceError>
    {
        let ledger = Arc::clone(&self.runtime.ledger);
        let chains = match task {
            Some(id) => stream::iter([Ok(self.runtime.position(id).await?)]).boxed(),
            None => all_chains(&ledger)
                .try_filter(move |position| ready(period.covers(position.chain)))
                .boxed(),
        };
        let export_chain = move |position: ChainPosition| {
            let ledger = Arc::clone(&ledger);
            let records = records_of(&ledger, position);
            records.and_then(move |record| export_record(Arc::clone(&ledger), position, record))
        };
        Ok(chains.map_ok(export_chain).try_flatten())
    }
}

/// It fails if the task has been erased since `position` was read. The export would then lack the
/// payloads, and also the erasure's record, which explains why they are gone.
async fn export_record(
    ledger: Arc<Ledger>,
    position: ChainPosition,
    record: Record,
) -> Result<ExportedRecord, ServiceError> {
    let has_lost_payload = record.digest.is_some() && record.payload.is_none();
    if has_lost_payload && !position.erased {
        let latest = ledger.position(position.chain).await?;
        if latest.is_some_and(|latest| latest.erased) {
            return Err(ErrorCode::Conflict.because(format!(
                "task {} was erased during the export; export again",
                position.chain
            )));
        }
    }
    Ok(ExportedRecord::of(position, record))
}

impl ExportedRecord {
    fn of(position: ChainPosition, record: Record) -> Self {
        let payload = record.payload.as_ref();
        Self {
            task: position.chain,
            seq: record.seq,
            chain_length: position.head.length,
            at: record.at.timestamp(),
            body: embed_json(&record.body),
            payload: payload.map(|payload| embed_json(&payload.content)),
            salt: payload.map(|payload| hex::encode(&payload.salt)),
            digest: record.digest,
            hash: record.hash,
        }
    }

    /// The record that this line stands for. If the line has been altered, its hash will not match.
    pub fn to_record(&self) -> Record {
        let salt = self.salt.as_ref().and_then(|salt| hex::decode(salt).ok());
        let payload = self.payload.as_ref().map(|content| SaltedPayload {
            salt: salt.unwrap_or_default(),
            content: content.get().into(),
        });
        // Times are hashed in whole milliseconds. A finer one has been altered, and rounding it
        // would hide that.
        let rounded = Moment::from(self.at);
        let at = if rounded.timestamp() == self.at {
            rounded
        } else {
            Moment::default()
        };
        Record {
            seq: self.seq,
            at,
            body: self.body.get().into(),
            digest: self.digest,
            payload,
            hash: self.hash,
        }
    }
}

/// Stored JSON, unchanged. Text that is not one line of JSON is from a damaged row. It is exported
/// as a string, so that the rest of the ledger can still be saved.
fn embed_json(text: &str) -> Box<RawValue> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if !text.contains('\n') => json.to_owned(),
        _ => to_raw_value(text).unwrap_or_default(),
    }
}

impl Period {
    /// Every period covers the registry's chain.
    fn covers(self, chain: ChainId) -> bool {
        let Some(began) = chain.task().and_then(TaskId::created_at) else {
            return true;
        };
        let began = began.timestamp();
        self.since.is_none_or(|since| since <= began)
            && self.until.is_none_or(|until| began < until)
    }
}
