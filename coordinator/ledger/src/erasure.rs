//! The record that says a chain's payloads are gone. It is the one kind whose meaning the ledger knows.

use crate::{Draft, Record};
use muster_base::{Caller, Moment, to_json};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub struct Erasure {
    pub erased_by: Caller,
}

impl Erasure {
    pub(super) fn draft(&self, at: Moment) -> Draft {
        Draft {
            at,
            body: to_json(self),
            payload: None,
        }
    }

    pub fn of(record: &Record) -> Option<Self> {
        record
            .body
            .starts_with("{\"erased_by\"")
            .then(|| serde_json::from_str(&record.body).ok())?
    }
}
