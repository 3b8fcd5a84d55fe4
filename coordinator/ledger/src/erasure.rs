//! The record which says that a chain's payloads are gone. It is the only record whose meaning the
//! ledger knows, because verifying must distinguish an erasure from damage.

use crate::{ChainId, NewRecord, Record};
use muster_base::{Caller, Moment, to_json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// How the body of an erasure's record begins. Checking this saves parsing all other records.
const BODY_PREFIX: &str = "{\"erased_by\"";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub struct Erasure {
    pub erased_by: Caller,
}

impl Erasure {
    pub(crate) fn to_record(&self, at: Moment) -> NewRecord {
        NewRecord {
            at,
            body: to_json(self),
            payload: None,
        }
    }

    /// `None` if `record` is not the record of an erasure.
    pub fn of(record: &Record) -> Option<Self> {
        if !record.body.starts_with(BODY_PREFIX) {
            return None;
        }
        serde_json::from_str(&record.body).ok()
    }
}

/// How many erased tasks are read at a time. A first record's body may be long.
pub(crate) const ERASED_PAGE_ROWS: usize = 100;

/// An erased task. It is in no list, and only its records still say whose it was, and of what plan.
pub struct ErasedTask {
    pub chain: ChainId,
    /// The body of its first record.
    pub first_body: String,
}

impl ChainId {
    /// An id that comes after those of the tasks which began before `time`, and before all others.
    /// A task's id starts with 48 bits of its time.
    pub fn before(time: Moment) -> Self {
        let millis = time.0.clamp(0, (1 << 48) - 1) as u128;
        Self(Uuid::from_u128(millis << 80))
    }
}
