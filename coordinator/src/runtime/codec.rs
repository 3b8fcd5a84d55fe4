//! Between the machine's events and the ledger's records.

use super::RuntimeError;
use crate::base::{TaskId, to_json};
use crate::ledger::{Draft, Head, Record};
use crate::machine::Event;

pub(super) fn encode(event: &Event) -> Draft {
    Draft { at: event.at, body: to_json(&event.fact), payload: (!event.note.is_empty()).then(|| to_json(&event.note)) }
}

/// Reads the event that follows `head`. An altered one is neither acted on nor shown as if it were true.
pub(super) fn decode(task: TaskId, head: &mut Head, record: &Record) -> Result<Event, RuntimeError> {
    let seq = head.length + 1;
    head.follow(task.into(), record).map_err(|why| RuntimeError::Damaged(task, seq, why.into()))?;
    let read = || {
        let note = record.payload.as_ref().map(|payload| serde_json::from_str(&payload.content)).transpose()?;
        Ok(Event { at: record.at, fact: serde_json::from_str(&record.body)?, note: note.unwrap_or_default() })
    };
    read().map_err(|error: serde_json::Error| RuntimeError::Damaged(task, seq, format!("it cannot be read ({error})")))
}
