//! The record which says that a chain's payloads are gone. It is the only record whose meaning the
//! ledger knows, because verifying must distinguish an erasure from damage.

use crate::{NewRecord, Record};
use muster_base::{Caller, Moment, to_json};
use serde::{Deserialize, Serialize};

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
