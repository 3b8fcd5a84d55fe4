//! Between the machine's events and the ledger's records.

use super::RuntimeError;
use muster_base::TaskId;
use muster_core::machine::{Event, EventCodec, EventKind};
use muster_ledger::{ApprovalMark, Head, Record, RecordDraft};

const MAX_EVENTS_A_RECORD: usize = 2000;

/// The events are those of one decision, and so of one moment.
pub(super) fn encode(codec: &mut EventCodec, events: &[Event]) -> Vec<RecordDraft> {
    let draft = |events: &[Event]| {
        let (body, payload) = codec.write(events);
        RecordDraft {
            at: events[0].at,
            body,
            payload,
        }
    };
    events.chunks(MAX_EVENTS_A_RECORD).map(draft).collect()
}

/// A task has a mark for each pending approval, labelled with its role.
pub(super) fn mark(fact: &EventKind) -> Option<ApprovalMark> {
    let label = if let EventKind::ApprovalRequested { role, .. } = fact {
        Some(role.to_string())
    } else {
        None
    };
    Some(ApprovalMark {
        number: fact.approval()?.0 as u32,
        label,
    })
}

/// Reads the record that follows `head`. An altered one is neither acted on nor shown as if it were true.
pub(super) fn decode(
    task: TaskId,
    head: &mut Head,
    codec: &mut EventCodec,
    record: &Record,
) -> Result<Vec<Event>, RuntimeError> {
    let seq = head.length + 1;
    head.advance(task.into(), record)
        .map_err(|why| RuntimeError::Damaged(task, seq, why.into()))?;
    let events = codec.read(
        record.at,
        &record.body,
        record
            .payload
            .as_ref()
            .map(|payload| payload.content.as_str()),
    );
    events.map_err(|error| RuntimeError::Damaged(task, seq, format!("it cannot be read ({error})")))
}
