//! Gives a redrive another input than the task before it had.
//!
//! Earlier work is known by its message, so a changed row needs no handling of its own: its message
//! matches nothing, and it is sent with a new key. What is left to do here is to keep messages the
//! same where nothing has changed, and to notice where one has changed unseen.

use crate::machine::Request;
use crate::plan::json;
use a2a_types::{Content, Message, Part};
use muster_base::{Digest, to_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{HashMap, VecDeque};

/// The digests of the caller's parts, in a chain whose input has changed. A step with no `send`
/// passes those parts on, and its events do not repeat them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallersParts {
    /// Those of the first task of the chain.
    original: Digest,
    current: Digest,
}

impl CallersParts {
    /// For a redrive of `old` that has this message.
    pub(super) fn after_change(old: &Request, message: &Message) -> Self {
        let digest_of = |message: &Message| Digest::of(to_json(&message.parts).as_bytes());
        let earlier = old.inheritance.as_ref().and_then(|old| old.callers_parts);
        Self {
            original: earlier.map_or_else(|| digest_of(&old.message), |parts| parts.original),
            current: digest_of(message),
        }
    }

    /// `None` if the parts are those of the first task again.
    pub(super) fn if_changed(self) -> Option<Digest> {
        (self.current != self.original).then_some(self.current)
    }
}

/// The old message with `input` as its data part. `None` if that is the input that it had.
pub(super) fn message_with_input(old: &Request, input: Value) -> Option<Message> {
    let old_input = old.input();
    let mut input = json::normalised(input);
    if input == old_input {
        return None;
    }
    let mut old_maps = HashMap::new();
    collect_maps(&old_input, &mut old_maps);
    restore_key_order(&mut input, &mut old_maps);

    let mut message = old.message.clone();
    let mut parts = message.parts.iter_mut();
    match parts.find(|part| part.as_data().is_some()) {
        Some(part) => part.content = Content::Data(input),
        None => message.parts.insert(0, Part::data(input)),
    }
    Some(message)
}

/// Maps by their [`unordered_digest`], in the order in which they occur.
type EqualMaps<'a> = HashMap<Digest, VecDeque<&'a Value>>;

/// A digest of the value that does not depend on the order of its keys.
pub fn unordered_digest(value: &Value) -> Digest {
    let mut sorted = json::normalised(value.clone());
    sorted.sort_all_objects();
    Digest::of(to_json(&sorted).as_bytes())
}

fn collect_maps<'a>(value: &'a Value, maps: &mut EqualMaps<'a>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_maps(item, maps)),
        Value::Object(fields) => {
            let equal_maps = maps.entry(unordered_digest(value)).or_default();
            equal_maps.push_back(value);
            fields.values().for_each(|field| collect_maps(field, maps));
        }
        _ => {}
    }
}

/// Gives each map that the old input had too the order of keys that it had there. Otherwise, moving
/// a column of a table would change every message, and all the work would be done again.
fn restore_key_order(value: &mut Value, old_maps: &mut EqualMaps<'_>) {
    if value.is_object()
        && let Some(equal_maps) = old_maps.get_mut(&unordered_digest(value))
        && let Some(old) = equal_maps.pop_front()
    {
        value.clone_from(old);
        return;
    }
    match value {
        Value::Array(items) => {
            for item in items {
                restore_key_order(item, old_maps);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                restore_key_order(field, old_maps);
            }
        }
        _ => {}
    }
}

/// A list that has fewer items in a new input than in the old one. The new input may then hold
/// only the corrected rows, and must not pass for the whole batch.
#[derive(Debug, PartialEq)]
pub struct ShorterList {
    /// Where the list is, such as `input.rows`.
    pub path: String,
    pub old_length: usize,
    pub new_length: usize,
}

impl ShorterList {
    /// The first such list. Lists within an item are that item's content, and are not compared.
    pub fn find(old: &Value, new: &Value) -> Option<Self> {
        Self::find_at("input", old, new)
    }

    fn find_at(path: &str, old: &Value, new: &Value) -> Option<Self> {
        match old {
            Value::Array(items) => {
                let new_length = new.as_array().map_or(0, Vec::len);
                (new_length < items.len()).then(|| Self {
                    path: path.to_owned(),
                    old_length: items.len(),
                    new_length,
                })
            }
            Value::Object(fields) => fields
                .iter()
                .find_map(|(key, field)| Self::find_at(&format!("{path}.{key}"), field, &new[key])),
            _ => None,
        }
    }
}
