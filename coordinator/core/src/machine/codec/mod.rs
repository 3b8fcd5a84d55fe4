//! Turns events into stored text, and back.
//!
//! A record holds the events of one decision, in two texts. Its *body* is a JSON list of the events
//! without their payloads. Its *payload* is a JSON object of those payloads, keyed by the number of
//! the event in its task, from 1. A value that an earlier payload has is replaced by a pointer to
//! it, as `dedup.rs` describes. A result is left out if the answer beside it holds it.
//!
//! So one codec must see all of a task's records, in order and from the first. It may read some of
//! them and then write the rest.

mod dedup;
#[cfg(test)]
mod tests;

use super::{Event, EventKind, payload};
use dedup::{EarlierValues, may_have_markers};
use muster_base::{Moment, printable_json};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

// Buffers are given this much room beforehand.
const USUAL_EVENT_BYTES: usize = 96;
const USUAL_PAYLOAD_BYTES: usize = 512;

/// The events of one record, as JSON.
pub struct EncodedEvents {
    pub body: String,
    /// `None` if no event has one.
    pub payload: Option<String>,
}

/// Writes or reads one task's events, in order.
#[derive(Default)]
pub struct EventCodec {
    /// How many events have been written or read.
    event_count: u32,
    earlier: EarlierValues,
}

impl EventCodec {
    /// There must be at least one event.
    pub fn write(&mut self, events: &[Event]) -> EncodedEvents {
        let mut body = Vec::with_capacity(events.len() * USUAL_EVENT_BYTES);
        let mut payloads = Vec::new();
        for Event { kind: event, .. } in events {
            body.push(if body.is_empty() { b'[' } else { b',' });
            append_json(&mut body, event);
            if let Some(payload) = event.payload() {
                payloads.reserve(USUAL_PAYLOAD_BYTES);
                payloads.push(if payloads.is_empty() { b'{' } else { b',' });
                append_key(&mut payloads, self.event_count + 1);
                match without_repeated_result(event) {
                    Some(shorter) => self.append_payload(&mut payloads, event, &shorter),
                    None => self.append_payload(&mut payloads, event, &payload),
                }
            }
            self.remember(event);
        }
        let has_payloads = !payloads.is_empty();
        EncodedEvents {
            body: finish_json(body, "]"),
            payload: has_payloads.then(|| finish_json(payloads, "}")),
        }
    }

    /// The events of the next record, which all get the time `at`.
    pub fn read(
        &mut self,
        at: Moment,
        body: &str,
        payload: Option<&str>,
    ) -> serde_json::Result<Vec<Event>> {
        let payloads: BTreeMap<u32, &RawValue> = match payload {
            Some(json) => serde_json::from_str(json)?,
            None => BTreeMap::new(),
        };
        let kinds: Vec<EventKind> = serde_json::from_str(body)?;
        let mut events = Vec::with_capacity(kinds.len());
        for mut kind in kinds {
            if let Some(stored) = payloads.get(&(self.event_count + 1)) {
                self.read_payload(&mut kind, stored)?;
                restore_result(&mut kind)?;
            }
            if let EventKind::StepStarted { payload, .. } = &mut kind
                && let Some(items) = &mut payload.items
                && let Some(request) = self.earlier.task_request()
            {
                items.shrink(request);
            }
            self.remember(&kind);
            events.push(Event { at, kind });
        }
        Ok(events)
    }

    fn remember(&mut self, event: &EventKind) {
        self.event_count += 1;
        self.earlier.add(self.event_count, event);
    }

    fn append_payload(&mut self, json: &mut Vec<u8>, event: &EventKind, payload: &impl Serialize) {
        // What comes from a caller or an agent is seldom a repeat, so it is not searched for any.
        let is_from_outside = matches!(
            event,
            EventKind::TaskCreated { .. }
                | EventKind::AttemptEnded { .. }
                | EventKind::Acknowledged { .. }
        );
        if is_from_outside {
            let start = json.len();
            append_json(json, payload);
            if str::from_utf8(&json[start..]).is_ok_and(|written| !may_have_markers(written)) {
                return;
            }
            // Something in it looks like a pointer, and has to be escaped.
            json.truncate(start);
        }
        let (outline, large_field) = match split_off_large_field(event) {
            Some((outline, field)) => (outline, Some(field)),
            None => (json!(payload), None),
        };
        let fields = outline.as_object().expect("a payload is an object");
        let fields: Vec<_> = fields
            .iter()
            .map(|(key, value)| match large_field {
                Some((large_key, large_value)) if large_key == key => (large_key, large_value),
                _ => (key.as_str(), value),
            })
            .collect();
        self.earlier.append_payload(json, event, &fields);
    }

    fn read_payload(&self, event: &mut EventKind, stored: &RawValue) -> serde_json::Result<()> {
        if !may_have_markers(stored.get()) {
            return event.read_payload(stored);
        }
        let mut value: Value = serde_json::from_str(stored.get())?;
        self.earlier
            .expand_pointers(&mut value)
            .ok_or_else(|| serde::de::Error::custom("a pointer leads nowhere"))?;
        event.read_payload(value)
    }
}

/// The payload of an accepted attempt without its result, if the kept answer's text holds that.
fn without_repeated_result(event: &EventKind) -> Option<payload::AttemptEnded> {
    let EventKind::AttemptEnded { payload, .. } = event else {
        return None;
    };
    let is_repeated = payload.kept.as_ref()?.holds_result();
    is_repeated.then(|| payload::AttemptEnded {
        result: None,
        ..payload.clone()
    })
}

/// The reverse of [`without_repeated_result`].
fn restore_result(event: &mut EventKind) -> serde_json::Result<()> {
    if let EventKind::AttemptEnded { payload, .. } = event
        && let Some(kept) = payload.kept.as_ref().filter(|kept| kept.holds_result())
    {
        let result = kept
            .read_result()
            .ok_or_else(|| serde::de::Error::custom("a result is not where its answer says"))?;
        payload.result = payload::result(result);
    }
    Ok(())
}

/// A step's items and a task's result can be most of a batch's memory, so they are written from
/// where they are. This gives the payload with null in that field, and the field's key and value.
fn split_off_large_field(event: &EventKind) -> Option<(Value, (&'static str, &Value))> {
    match event {
        EventKind::StepStarted { payload, .. } => {
            let items = payload.items.as_ref()?.as_value();
            Some((json!({"items": null}), ("items", items)))
        }
        EventKind::TaskEnded { payload, .. } => {
            let result = payload.result.as_deref()?;
            let outline = payload::TaskEnded {
                result: Some(Arc::new(Value::Null)),
                ..payload.clone()
            };
            Some((json!(outline), ("result", result)))
        }
        _ => None,
    }
}

fn append_json(json: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(json, value).expect("an event is plain JSON");
}

/// Appends a key such as `"14":`.
fn append_key(json: &mut Vec<u8>, event_number: u32) {
    json.push(b'"');
    append_json(json, &event_number);
    json.extend_from_slice(b"\":");
}

fn finish_json(json: Vec<u8>, closing_bracket: &str) -> String {
    printable_json(String::from_utf8(json).expect("JSON is UTF-8") + closing_bracket)
}
