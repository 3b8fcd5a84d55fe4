//! Turns events into stored text, and back.
//!
//! A record holds the events of one decision, in two texts. Its *body* is a JSON list of the events
//! without their payloads. Its *payload* is a JSON object of those payloads, keyed by the number of
//! the event in its task, from 1. A value that an earlier payload has is replaced by a pointer to
//! it, as `dedup.rs` describes.
//!
//! So one codec must see all of a task's records, in order and from the first. It may read some of
//! them and then write the rest.

mod dedup;
#[cfg(test)]
mod tests;

use super::{Event, EventKind};
use dedup::{EarlierValues, may_have_markers};
use muster_base::{Moment, printable_json};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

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
                self.append_payload(&mut payloads, event, &payload);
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
        let mut value = serde_json::to_value(payload).expect("a payload is plain JSON");
        self.earlier.replace_repeats(event, &mut value);
        append_json(json, &value);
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
