//! Canonicalizes a card, which is the step before signing or verifying it.
//!
//! Signers disagree on the canonical form. Section 8.4.1 removes fields that have their default
//! values. The official SDKs also remove unknown fields and all empty values. Each function here
//! does one of those removals, and the `signature` module combines them.

use crate::fields::join_path;
use crate::proto_fields::{CARD, ProtoField};
use serde_json::Value;

/// A card from which some values have been removed.
pub(crate) struct PrunedCard {
    pub(crate) json: Value,
    /// The paths of the removed values, such as `skills[0].tags`.
    pub(crate) removed: Vec<String>,
}

/// Removes nulls and default values, as section 8.4.1 says. Fields that A2A does not define stay.
pub(crate) fn without_defaults(mut card: Value) -> Value {
    retain_fields(&mut card, CARD, "", &mut |definition, value, _| {
        let Some(definition) = definition else {
            return true;
        };
        let is_default = is_empty(value) || *value == false;
        !value.is_null() && (definition.keeps_default || !is_default)
    });
    card
}

/// Removes the fields that A2A does not define, as a round trip through protobuf would.
pub(crate) fn without_unknown_fields(mut card: Value) -> PrunedCard {
    let mut removed = Vec::new();
    retain_fields(&mut card, CARD, "", &mut |definition, _, path| {
        if definition.is_none() {
            removed.push(path.to_owned());
        }
        definition.is_some()
    });
    PrunedCard {
        json: card,
        removed,
    }
}

/// Removes every empty value at any depth, and then whatever that leaves empty, as the SDKs do.
pub(crate) fn without_empty_values(mut card: Value) -> PrunedCard {
    let mut removed = Vec::new();
    prune_empty_values(&mut card, String::new(), &mut removed);
    PrunedCard {
        json: card,
        removed,
    }
}

/// Serializes JSON by the JSON Canonicalization Scheme (RFC 8785).
pub(crate) fn canonical_bytes(json: &Value) -> Vec<u8> {
    serde_json_canonicalizer::to_vec(json).unwrap_or_default()
}

/// Decides whether to keep a field, given its definition (`None` if A2A does not define it), its
/// value and its path.
type FieldFilter<'a> = &'a mut dyn FnMut(Option<&ProtoField>, &Value, &str) -> bool;

/// Removes each field that `keep` rejects from a message, or from a list of messages, at any depth.
/// Nested fields are filtered first, so `keep` sees a value as it is after that.
fn retain_fields(value: &mut Value, definitions: &[ProtoField], path: &str, keep: FieldFilter<'_>) {
    if definitions.is_empty() {
        return;
    }
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                retain_fields(item, definitions, &format!("{path}[{index}]"), keep);
            }
        }
        Value::Object(message) => message.retain(|key, value| {
            let definition = definitions.iter().find(|field| field.name == key);
            let path = join_path(path, key);
            if let Some(definition) = definition {
                retain_nested_fields(value, definition, &path, keep);
            }
            keep(definition, value, &path)
        }),
        _ => {}
    }
}

/// Applies [`retain_fields`] to the messages that one field holds.
fn retain_nested_fields(value: &mut Value, field: &ProtoField, path: &str, keep: FieldFilter<'_>) {
    match value {
        Value::Object(entries) if field.is_map => {
            for (key, entry) in entries {
                retain_fields(entry, field.nested, &join_path(path, key), keep);
            }
        }
        _ => retain_fields(value, field.nested, path, keep),
    }
}

/// Removes the empty values inside `value`. If `value` is then empty itself, its path is added to
/// `removed`, and the caller is to remove it.
fn prune_empty_values(value: &mut Value, path: String, removed: &mut Vec<String>) {
    let removed_before = removed.len();
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune_empty_values(item, format!("{path}[{index}]"), removed);
            }
            items.retain(|item| !is_empty(item));
        }
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut() {
                prune_empty_values(field, join_path(&path, key), removed);
            }
            fields.retain(|_, field| !is_empty(field));
        }
        _ => {}
    }
    if is_empty(value) {
        // This one path replaces the paths of everything that was inside the value.
        removed.truncate(removed_before);
        removed.push(path);
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_canonical_form_matches_the_example_in_the_specification() {
        let card = json!({
            "name": "Example Agent",
            "description": "",
            "capabilities": {"streaming": false, "pushNotifications": false, "extensions": []},
            "skills": [],
        });
        let expected = concat!(
            r#"{"capabilities":{"pushNotifications":false,"streaming":false},"#,
            r#""description":"","name":"Example Agent","skills":[]}"#,
        );
        assert_eq!(
            canonical_bytes(&without_defaults(card)),
            expected.as_bytes()
        );
    }
}
