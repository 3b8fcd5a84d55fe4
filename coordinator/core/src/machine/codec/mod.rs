//! Events as stored text. A record holds those of one decision: a list of facts, and their notes by event number.
//!
//! A value that the task has stored before is written as `{"=": POINTER}`, where the JSON Pointer leads to it through
//! the notes, as in `/14/result`. A lone key that is really `=`, or `==` and so on, is written with one more.

use super::{Event, EventKind, Request};
use a2a_types::{Content, Part};
use muster_base::{Moment, printable_json};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

const MARK: &str = "{\"=";
/// A smaller value is no longer than a pointer to it.
const LEAST_SHARED: usize = 32;
/// The fields of a result are worth an entry in the index from this size.
const LEAST_FIELD: usize = 256;
/// How deep in a note a repeat is looked for.
const MAX_SEARCH_DEPTH: usize = 5;
const PART_DEPTH: usize = 2;
/// How many parts of a message are looked for whole.
const MAX_HINTS: usize = 16;
/// In bytes. Room for these is taken beforehand.
const USUAL_FACT: usize = 96;
const USUAL_NOTE: usize = 512;

/// Writes or reads one task's events, in order. It keeps only what the task's state keeps too.
#[derive(Default)]
pub struct EventCodec {
    events: u32,
    held: BTreeMap<u32, Held>,
    last_sent: Option<(u32, Arc<[Part]>)>,
    /// Pointers by fingerprint, for what is held up to the event `indexed`. A reader needs none.
    index: HashMap<u64, Box<str>>,
    indexed: u32,
}

enum Held {
    Result(Arc<Value>),
    Items(Arc<[Value]>),
    Request(Arc<Request>),
}

impl EventCodec {
    /// A record's body, and its payload if it has one. There must be an event at least.
    pub fn write(&mut self, events: &[Event]) -> (String, Option<String>) {
        let (mut body, mut payload) = (Vec::with_capacity(events.len() * USUAL_FACT), Vec::new());
        for Event { kind: fact, .. } in events {
            put(if body.is_empty() { "[" } else { "," }, fact, &mut body);
            if let Some(note) = fact.payload() {
                payload.reserve(USUAL_NOTE);
                put(
                    if payload.is_empty() { "{\"" } else { ",\"" },
                    &(self.events + 1),
                    &mut payload,
                );
                self.write_note(fact, &note, &mut payload);
            }
            self.count(fact);
        }
        let close =
            |json, end| printable_json(String::from_utf8(json).expect("JSON is UTF-8") + end);
        (
            close(body, "]"),
            (!payload.is_empty()).then(|| close(payload, "}")),
        )
    }

    pub fn read(
        &mut self,
        at: Moment,
        body: &str,
        payload: Option<&str>,
    ) -> serde_json::Result<Vec<Event>> {
        let notes: BTreeMap<u32, &RawValue> = payload
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default();
        let event = |mut fact: EventKind| {
            match notes.get(&(self.events + 1)) {
                None => {}
                Some(stored) if !stored.get().contains(MARK) => fact.read_payload(*stored)?,
                Some(stored) => {
                    let mut note: Value = serde_json::from_str(stored.get())?;
                    self.restore(&mut note)
                        .ok_or_else(|| serde::de::Error::custom("a pointer leads nowhere"))?;
                    fact.read_payload(note)?;
                }
            }
            self.count(&fact);
            Ok(Event { at, kind: fact })
        };
        serde_json::from_str::<Vec<EventKind>>(body)?
            .into_iter()
            .map(event)
            .collect()
    }

    fn count(&mut self, fact: &EventKind) {
        self.events += 1;
        let held = match fact {
            EventKind::StepStarted { payload, .. } => payload.items.clone().map(Held::Items),
            _ if let Some(request) = fact.request() => Some(Held::Request(Arc::clone(request))),
            _ => fact.result().cloned().map(Held::Result),
        };
        if let Some(held) = held {
            self.held.insert(self.events, held);
        }
        if let Some(parts) = fact.parts() {
            self.last_sent = Some((self.events, Arc::clone(parts)));
        }
    }

    fn write_note(&mut self, fact: &EventKind, note: &impl Serialize, payload: &mut Vec<u8>) {
        // What comes from a caller or an agent is seldom a repeat, so it is not searched.
        if matches!(
            fact,
            EventKind::TaskCreated { .. }
                | EventKind::AttemptEnded { .. }
                | EventKind::Acknowledged { .. }
        ) {
            let start = payload.len();
            put("\":", note, payload);
            if str::from_utf8(&payload[start..]).is_ok_and(|plain| !plain.contains(MARK)) {
                return;
            }
            payload.truncate(start);
        }
        self.update_index();
        let mut value = serde_json::to_value(note).expect("a note is plain JSON");
        let hints: Vec<_> = fact
            .parts()
            .into_iter()
            .flat_map(|parts| parts.iter().take(MAX_HINTS))
            .filter_map(|part| self.hint(part))
            .collect();
        self.share(&mut value, 0, &hints);
        put("\":", &value, payload);
    }

    /// Where a whole part may be already: in the caller's message, or in the last that was sent.
    fn hint(&self, part: &Part) -> Option<String> {
        let position = |parts: &[Part]| parts.iter().position(|other| other == part);
        let asked = if let Some(Held::Request(request)) = self.held.get(&1) {
            position(&request.message.parts)
        } else {
            None
        };
        let sent = || {
            self.last_sent
                .as_ref()
                .and_then(|(event, parts)| Some(format!("/{event}/parts/{}", position(parts)?)))
        };
        asked
            .map(|at| format!("/1/request/message/parts/{at}"))
            .or_else(sent)
    }

    fn update_index(&mut self) {
        let mut add = |value: &Value, least: usize, pointer: std::fmt::Arguments<'_>| {
            if let (print, size) = fingerprint(value)
                && size >= least
            {
                self.index
                    .entry(print)
                    .or_insert_with(|| pointer.to_string().into());
            }
        };
        let mut add_with_fields = |value: &Value, least_field, pointer: std::fmt::Arguments<'_>| {
            add(value, LEAST_SHARED, pointer);
            for (key, field) in value
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !key.contains(['~', '/']))
            {
                add(field, least_field, format_args!("{pointer}/{key}"));
            }
        };
        for (event, held) in self.held.range(self.indexed + 1..) {
            match held {
                Held::Result(result) => {
                    add_with_fields(result, LEAST_FIELD, format_args!("/{event}/result"))
                }
                Held::Items(items) => (items.iter().enumerate()).for_each(|(at, item)| {
                    add_with_fields(item, LEAST_FIELD, format_args!("/{event}/items/{at}"))
                }),
                Held::Request(request) => {
                    for (at, (key, value)) in request
                        .message
                        .parts
                        .iter()
                        .enumerate()
                        .filter_map(|(at, part)| Some((at, content(part)?)))
                    {
                        add_with_fields(
                            &value,
                            LEAST_SHARED,
                            format_args!("/{event}/request/message/parts/{at}/{key}"),
                        );
                    }
                }
            }
        }
        self.indexed = self.events;
    }

    fn find(&self, pointer: &str) -> Option<Cow<'_, Value>> {
        let mut steps = pointer.split('/').skip(1);
        let (event, field) = (steps.next()?.parse().ok()?, steps.next()?);
        if field == "parts" {
            let (_, parts) = self.last_sent.as_ref().filter(|(last, _)| *last == event)?;
            return Some(Cow::Owned(json!(
                parts.get(steps.next()?.parse::<usize>().ok()?)?
            )));
        }
        let whole = match self.held.get(&event)? {
            Held::Result(result) => Cow::Borrowed(&**result),
            Held::Items(items) => Cow::Borrowed(items.get(steps.next()?.parse::<usize>().ok()?)?),
            Held::Request(request) => {
                let part = request
                    .message
                    .parts
                    .get(steps.nth(2)?.parse::<usize>().ok()?)?;
                let Some(wanted) = steps.next() else {
                    return Some(Cow::Owned(json!(part)));
                };
                content(part).filter(|(key, _)| *key == wanted)?.1
            }
        };
        match (whole, steps.next()) {
            (Cow::Borrowed(whole), Some(key)) => whole.get(key).map(Cow::Borrowed),
            (whole, _) => Some(whole),
        }
    }

    fn share(&self, value: &mut Value, depth: usize, hints: &[String]) {
        if (1..=MAX_SEARCH_DEPTH).contains(&depth)
            && let (print, LEAST_SHARED..) = fingerprint(value)
        {
            let hints = hints
                .iter()
                .filter(|_| depth == PART_DEPTH)
                .map(String::as_str);
            let mut pointers = hints.chain(self.index.get(&print).map(|pointer| &**pointer));
            if let Some(pointer) =
                pointers.find(|pointer| self.find(pointer).is_some_and(|old| is_same(&old, value)))
            {
                *value = json!({"=": pointer});
                return;
            }
        }
        inner(value).for_each(|inner| self.share(inner, depth + 1, hints));
        if let Some((key, inner)) = take_marked(value) {
            *value = Value::from_iter([(key + "=", inner)]);
        }
    }

    fn restore(&self, value: &mut Value) -> Option<()> {
        match take_marked(value) {
            Some((key, pointer)) if key == "=" => {
                *value = self.find(pointer.as_str()?)?.into_owned();
                return Some(());
            }
            Some((key, inner)) => *value = Value::from_iter([(&key[1..], inner)]),
            None => {}
        }
        inner(value).try_for_each(|inner| self.restore(inner))
    }
}

fn put(before: &str, value: &impl Serialize, json: &mut Vec<u8>) {
    json.extend_from_slice(before.as_bytes());
    serde_json::to_writer(json, value).expect("an event is plain JSON");
}

fn content(part: &Part) -> Option<(&'static str, Cow<'_, Value>)> {
    match &part.content {
        Content::Data(data) => Some(("data", Cow::Borrowed(data))),
        Content::Text(text) => Some(("text", Cow::Owned(text.as_str().into()))),
        Content::Raw(_) | Content::Url(_) => None,
    }
}

fn inner(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    let (items, fields) = match value {
        Value::Array(items) => (Some(items.iter_mut()), None),
        Value::Object(fields) => (None, Some(fields.values_mut())),
        _ => (None, None),
    };
    items
        .into_iter()
        .flatten()
        .chain(fields.into_iter().flatten())
}

/// Empties an object whose only key is made of `=`, and gives what it held.
fn take_marked(value: &mut Value) -> Option<(String, Value)> {
    let is_mark = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte == b'=');
    let fields = value
        .as_object_mut()
        .filter(|fields| fields.len() == 1 && fields.keys().all(is_mark))?;
    std::mem::take(fields).into_iter().next()
}

/// Unlike `==`, it minds the order of keys, which a reader must get back.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .zip(other)
                    .all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys())
                && one
                    .values()
                    .zip(other.values())
                    .all(|(one, other)| is_same(one, other))
        }
        _ => one == other,
    }
}

/// A quick hash that equal values share, and about the length of their JSON. Of a long string it reads the ends alone.
fn fingerprint(value: &Value) -> (u64, usize) {
    fn feed(value: &Value, hasher: &mut DefaultHasher) -> usize {
        2 + match value {
            Value::String(text) => {
                let (bytes, end) = (text.as_bytes(), text.len().min(24));
                (bytes.len(), &bytes[..end], &bytes[bytes.len() - end..]).hash(hasher);
                bytes.len()
            }
            Value::Array(items) => items.iter().map(|item| feed(item, hasher)).sum(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| key.len() + 3 + feed(field, hasher))
                .sum(),
            other => {
                other.hash(hasher);
                1
            }
        }
    }
    let mut hasher = DefaultHasher::new();
    let size = feed(value, &mut hasher);
    hasher.write_usize(size);
    (hasher.finish(), size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::{AgentCapabilities, AttemptId, ChildNo, Outcome, RunNo, payload};
    use muster_base::to_json;

    fn result(value: Value) -> EventKind {
        EventKind::SlotComputed {
            run: RunNo(0),
            outcome: Outcome::Accepted,
            payload: payload::Verdict::accepted(value),
        }
    }

    fn sending(parts: Vec<Part>) -> EventKind {
        EventKind::AttemptStarted {
            attempt: AttemptId {
                child: ChildNo(0),
                number: 1,
            },
            deadline: Moment(0),
            child_deadline: None,
            manner: AgentCapabilities::default(),
            approvals: Vec::new(),
            payload: payload::AttemptStarted {
                parts: Some(parts.into()),
            },
        }
    }

    /// The stored payload of these events, once they have been seen to read back as they were.
    fn stored(facts: Vec<EventKind>) -> String {
        let events: Vec<_> = facts
            .into_iter()
            .map(|fact| Event {
                at: Moment(0),
                kind: fact,
            })
            .collect();
        let (body, payload) = EventCodec::default().write(&events);
        let read = EventCodec::default()
            .read(Moment(0), &body, payload.as_deref())
            .unwrap();
        let texts = |events: &[Event]| {
            events
                .iter()
                .map(|event| to_json(&event.kind.payload()))
                .collect::<Vec<_>>()
        };
        assert_eq!(texts(&read), texts(&events));
        payload.unwrap()
    }

    #[test]
    fn a_value_is_stored_once() {
        let (item, essay) = (
            json!({"company": "STMicroelectronics", "weight": 30}),
            "word ".repeat(100),
        );
        let sent = || {
            sending(vec![
                Part::text("a prompt ".repeat(9)),
                Part::data(item.clone()),
            ])
        };
        let payload = stored(vec![
            EventKind::StepStarted {
                run: RunNo(0),
                frame: Default::default(),
                step: "s".parse().unwrap(),
                items: Some(2),
                recheck_for: None,
                payload: payload::StepStarted {
                    items: Some([json!(0), item.clone()].into()),
                },
            },
            sent(),
            sent(),
            sent(),
            result(json!({"essay": essay, "n": 1})),
            result(json!({"all": [{"essay": essay, "n": 1}], "best": essay, "of": item})),
        ]);
        assert_eq!(
            ["STMicro", "\"a prompt", &essay].map(|text| payload.matches(text).count()),
            [1, 1, 1],
            "{payload}"
        );
    }

    #[test]
    fn values_that_only_look_like_pointers_or_like_repeats_come_back_as_they_were() {
        let long = |middle| format!("{0}{middle}{0}", "x".repeat(40));
        let values = [
            json!({"a": long(1), "b": long(1)}),
            json!({"b": long(1), "a": long(1)}),
            json!({"a": long(2), "b": long(1)}),
            json!({"=": "/1/result"}),
            json!([{"==": {"=": {"a": long(1), "b": long(1)}}}, {"=": 1, "b": 2}, {"": 3}]),
        ];
        let sent = |value: &Value| sending(vec![Part::data(value.clone())]);
        stored(values.iter().map(sent).collect());
        stored(values.into_iter().map(result).collect());
    }
}
