//! Stores each large value of a task only once.
//!
//! A value that an earlier payload has is written as `{"=": POINTER}`. The JSON Pointer leads to it
//! through the task's payloads, and has one of these forms, where `14` is an event's number:
//!
//! | Pointer                               | Leads to                                        |
//! |---------------------------------------|-------------------------------------------------|
//! | `/14/result`                          | a result                                        |
//! | `/14/items/2`                         | an item of a `for_each`                         |
//! | `/14/request/message/parts/0`         | a part of a request                             |
//! | `/14/request/message/parts/0/data`    | the `data` of such a part, or its `text`        |
//! | `/14/parts/0`                         | a part, in the latest event that has any        |
//!
//! A pointer to a result, an item or data may go on to one of its fields. A real object whose only
//! key is `=`, `==` and so on is escaped: it is written with one more `=` in its key.

use crate::machine::{EventKind, ItemList, Request};
use crate::plan::json::is_identical;
use a2a_types::{Content, Part};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

const POINTER_KEY: &str = "=";
/// A smaller value is no longer than a pointer to it.
const MIN_SHARED_BYTES: usize = 32;
/// A field of a result or an item is worth an entry in the index from this size.
const MIN_INDEXED_FIELD_BYTES: usize = 256;
/// How deep in a payload repeats are searched for. The payload itself is at depth 0.
const MAX_SEARCH_DEPTH: usize = 5;
/// The depth of each part in `{"parts": [...]}`.
const PART_DEPTH: usize = 2;
/// How many parts of a message are compared whole with earlier ones.
const MAX_COMPARED_PARTS: usize = 16;
/// How many bytes at each end of a string go into its fingerprint.
const HASHED_END_BYTES: usize = 24;
/// The number of `task_created`, which has the caller's request.
const FIRST_EVENT: u32 = 1;

/// Whether the JSON may have a pointer or an escaped key in it.
pub(super) fn may_have_markers(json: &str) -> bool {
    json.contains("{\"=")
}

/// The values that pointers can lead to. They are shared with the task's state, and not copied.
#[derive(Default)]
pub(super) struct EarlierValues {
    by_event: BTreeMap<u32, PointerTarget>,
    /// Those of the latest event that has any.
    last_parts: Option<EventParts>,
    /// Only a writer needs this, so it is brought up to date just before each use.
    index: PointerIndex,
}

struct EventParts {
    /// The event's number.
    event: u32,
    parts: Arc<[Part]>,
}

/// What one event has that later ones may point to.
enum PointerTarget {
    Result(Arc<Value>),
    Items(ItemList),
    Request(Arc<Request>),
}

impl EarlierValues {
    /// Keeps what later events may point to in the event of this number.
    pub(super) fn add(&mut self, number: u32, event: &EventKind) {
        let target = match event {
            EventKind::StepStarted { payload, .. } => {
                payload.items.clone().map(PointerTarget::Items)
            }
            _ if let Some(request) = event.request() => {
                Some(PointerTarget::Request(Arc::clone(request)))
            }
            _ => event.result().cloned().map(PointerTarget::Result),
        };
        if let Some(target) = target {
            self.by_event.insert(number, target);
        }
        if let Some(parts) = event.parts() {
            self.last_parts = Some(EventParts {
                event: number,
                parts: Arc::clone(parts),
            });
        }
    }

    /// The task's request, once its first event has been added.
    pub(super) fn task_request(&self) -> Option<&Arc<Request>> {
        match self.by_event.get(&FIRST_EVENT)? {
            PointerTarget::Request(request) => Some(request),
            _ => None,
        }
    }

    /// Appends the event's payload as it is stored: repeats become pointers, and keys are escaped.
    pub(super) fn append_payload(
        &mut self,
        json: &mut Vec<u8>,
        event: &EventKind,
        fields: &[(&str, &Value)],
    ) {
        for (number, target) in self.by_event.range(self.index.last_event + 1..) {
            self.index.add_event(*number, target);
        }
        let parts = event.parts().map_or(&[][..], |parts| parts);
        let part_pointers: Vec<_> = parts
            .iter()
            .take(MAX_COMPARED_PARTS)
            .filter_map(|part| self.pointer_to_part(part))
            .collect();
        let stored = |value| StoredValue {
            value,
            depth: 1,
            part_pointers: &part_pointers,
            earlier: self,
        };
        serde_json::Serializer::new(json)
            .collect_map(fields.iter().map(|(key, value)| (key, stored(value))))
            .expect("a payload is plain JSON");
    }

    /// A pointer to an earlier copy of the value. The `candidates` are tried before the index.
    fn pointer_to_copy_of<'a>(
        &'a self,
        value: &Value,
        candidates: &'a [String],
    ) -> Option<&'a str> {
        let fingerprint = Fingerprint::of(value);
        if fingerprint.json_bytes < MIN_SHARED_BYTES {
            return None;
        }
        let indexed = self.index.by_hash.get(&fingerprint.hash).map(Box::as_ref);
        let mut pointers = candidates.iter().map(String::as_str).chain(indexed);
        pointers.find(|pointer| {
            self.resolve(pointer)
                .is_some_and(|earlier| is_identical(&earlier, value))
        })
    }

    /// A pointer to an equal part in the caller's message, or else in the last that was sent.
    fn pointer_to_part(&self, part: &Part) -> Option<String> {
        let position_in = |parts: &[Part]| parts.iter().position(|other| other == part);
        if let Some(request) = self.task_request()
            && let Some(position) = position_in(&request.message.parts)
        {
            return Some(format!("/{FIRST_EVENT}/request/message/parts/{position}"));
        }
        let EventParts { event, parts } = self.last_parts.as_ref()?;
        Some(format!("/{event}/parts/{}", position_in(parts)?))
    }

    /// The reverse of [`Self::append_payload`]. `None` if a pointer leads nowhere.
    pub(super) fn expand_pointers(&self, value: &mut Value) -> Option<()> {
        if let Some((key, member)) = take_marker_entry(value) {
            if key == POINTER_KEY {
                *value = self.resolve(member.as_str()?)?.into_owned();
                return Some(());
            }
            let unescaped_key = &key[POINTER_KEY.len()..];
            *value = Value::from_iter([(unescaped_key, member)]);
        }
        for member in members_mut(value) {
            self.expand_pointers(member)?;
        }
        Some(())
    }

    /// The value that the pointer leads to.
    fn resolve(&self, pointer: &str) -> Option<Cow<'_, Value>> {
        let mut segments = pointer.split('/').skip(1);
        let event: u32 = segments.next()?.parse().ok()?;
        let payload_field = segments.next()?;
        if payload_field == "parts" {
            let last = self
                .last_parts
                .as_ref()
                .filter(|last| last.event == event)?;
            let part = element_at(&last.parts, segments.next()?)?;
            return Some(Cow::Owned(json!(part)));
        }
        let whole = match self.by_event.get(&event)? {
            PointerTarget::Result(result) => Cow::Borrowed(&**result),
            PointerTarget::Items(items) => Cow::Borrowed(element_at(items, segments.next()?)?),
            PointerTarget::Request(request) => {
                // The position comes after `message/parts`.
                let part = element_at(&request.message.parts, segments.nth(2)?)?;
                let Some(wanted_key) = segments.next() else {
                    return Some(Cow::Owned(json!(part)));
                };
                let (_, content) = content_of(part).filter(|(key, _)| *key == wanted_key)?;
                content
            }
        };
        match (whole, segments.next()) {
            (Cow::Borrowed(whole), Some(field)) => whole.get(field).map(Cow::Borrowed),
            (whole, _) => Some(whole),
        }
    }
}

/// Serializes a value of a payload as it is stored, without making a copy of it.
#[derive(Clone, Copy)]
struct StoredValue<'a> {
    value: &'a Value,
    depth: usize,
    /// Pointers to earlier copies of the parts that the event has.
    part_pointers: &'a [String],
    earlier: &'a EarlierValues,
}

impl Serialize for StoredValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let candidates = match self.depth {
            PART_DEPTH => self.part_pointers,
            _ => &[],
        };
        if self.depth <= MAX_SEARCH_DEPTH
            && let Some(pointer) = self.earlier.pointer_to_copy_of(self.value, candidates)
        {
            return serializer.collect_map([(POINTER_KEY, pointer)]);
        }
        let member = |value| Self {
            value,
            depth: self.depth + 1,
            ..*self
        };
        match self.value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(member)),
            Value::Object(fields) if is_marker(fields) => {
                let escaped = |(key, value)| (format!("{key}{POINTER_KEY}"), member(value));
                serializer.collect_map(fields.iter().map(escaped))
            }
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, member(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// Finds a pointer to an earlier value by the hash of that value. Different values can have the
/// same hash, so whatever it finds must be compared.
#[derive(Default)]
struct PointerIndex {
    by_hash: HashMap<u64, Box<str>>,
    /// The number of the latest event that has been added.
    last_event: u32,
}

impl PointerIndex {
    fn add_event(&mut self, event: u32, target: &PointerTarget) {
        self.last_event = event;
        match target {
            PointerTarget::Result(result) => {
                let pointer = format_args!("/{event}/result");
                self.add_with_fields(result, pointer, MIN_INDEXED_FIELD_BYTES);
            }
            PointerTarget::Items(items) => {
                for (position, item) in items.iter().enumerate() {
                    let pointer = format_args!("/{event}/items/{position}");
                    self.add_with_fields(item, pointer, MIN_INDEXED_FIELD_BYTES);
                }
            }
            PointerTarget::Request(request) => {
                for (position, part) in request.message.parts.iter().enumerate() {
                    let Some((key, content)) = content_of(part) else {
                        continue;
                    };
                    let pointer = format_args!("/{event}/request/message/parts/{position}/{key}");
                    self.add_with_fields(&content, pointer, MIN_SHARED_BYTES);
                }
            }
        }
    }

    fn add_with_fields(
        &mut self,
        value: &Value,
        pointer: fmt::Arguments<'_>,
        min_field_bytes: usize,
    ) {
        self.add(value, pointer, MIN_SHARED_BYTES);
        let Value::Object(fields) = value else { return };
        for (key, field) in fields {
            // A JSON Pointer would have to escape these characters.
            if !key.contains(['~', '/']) {
                self.add(field, format_args!("{pointer}/{key}"), min_field_bytes);
            }
        }
    }

    /// The pointer is made into a string only if it is kept.
    fn add(&mut self, value: &Value, pointer: fmt::Arguments<'_>, min_bytes: usize) {
        let fingerprint = Fingerprint::of(value);
        if fingerprint.json_bytes >= min_bytes {
            self.by_hash
                .entry(fingerprint.hash)
                .or_insert_with(|| pointer.to_string().into());
        }
    }
}

struct Fingerprint {
    /// Equal values have the same. It is quick, since it reads only the ends of a long string.
    hash: u64,
    /// Roughly the length of the value's JSON.
    json_bytes: usize,
}

impl Fingerprint {
    fn of(value: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        let json_bytes = hash_and_measure(value, &mut hasher);
        hasher.write_usize(json_bytes);
        Self {
            hash: hasher.finish(),
            json_bytes,
        }
    }
}

/// Feeds the value to the hasher, and returns roughly the length of its JSON.
fn hash_and_measure(value: &Value, hasher: &mut DefaultHasher) -> usize {
    const VALUE_PUNCTUATION: usize = "[]".len();
    const KEY_PUNCTUATION: usize = "\"\":".len();
    let content_bytes = match value {
        Value::String(text) => {
            let bytes = text.as_bytes();
            let end_length = bytes.len().min(HASHED_END_BYTES);
            let head = &bytes[..end_length];
            let tail = &bytes[bytes.len() - end_length..];
            (bytes.len(), head, tail).hash(hasher);
            bytes.len()
        }
        Value::Array(items) => items
            .iter()
            .map(|item| hash_and_measure(item, hasher))
            .sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| key.len() + KEY_PUNCTUATION + hash_and_measure(field, hasher))
            .sum(),
        scalar => {
            scalar.hash(hasher);
            1
        }
    };
    VALUE_PUNCTUATION + content_bytes
}

/// The element whose position is this segment of a pointer.
fn element_at<'a, T>(list: &'a [T], segment: &str) -> Option<&'a T> {
    list.get(segment.parse::<usize>().ok()?)
}

/// The key under which the part's JSON has its content, and that content. `None` for a file.
fn content_of(part: &Part) -> Option<(&'static str, Cow<'_, Value>)> {
    match &part.content {
        Content::Data(data) => Some(("data", Cow::Borrowed(data))),
        Content::Text(text) => Some(("text", Cow::Owned(text.as_str().into()))),
        Content::Raw(_) | Content::Url(_) => None,
    }
}

/// The items of an array, or the values of an object.
fn members_mut(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    let (items, fields) = match value {
        Value::Array(items) => (Some(items.iter_mut()), None),
        Value::Object(fields) => (None, Some(fields.values_mut())),
        _ => (None, None),
    };
    let items = items.into_iter().flatten();
    items.chain(fields.into_iter().flatten())
}

/// Whether the object's only key is made of `=`.
fn is_marker(fields: &Map<String, Value>) -> bool {
    let is_marker_key = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte == b'=');
    fields.len() == 1 && fields.keys().all(is_marker_key)
}

/// If the value is a [marker](is_marker), takes its key and that key's value out of it.
fn take_marker_entry(value: &mut Value) -> Option<(String, Value)> {
    let fields = value.as_object_mut().filter(|fields| is_marker(fields))?;
    std::mem::take(fields).into_iter().next()
}
