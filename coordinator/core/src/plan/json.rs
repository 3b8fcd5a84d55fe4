//! Helpers for JSON that comes from users and agents.
//!
//! Muster has one kind of number: `3.0` and `3` are the same value. JSON is normalised as it comes
//! in, so that `==` on values agrees with that.

use a2a_types::unreadable;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// Beyond this a float no longer stands for one particular integer.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// Roughly the bytes that any value takes, without the strings and the values inside it.
const BYTES_PER_VALUE: usize = 64;

/// From this many items, it is worth some work to keep a list in less memory.
pub(crate) const LONG_LIST: usize = 100;

/// A float as JSON, with `3.0` as `3`. `None` for infinity and NaN.
pub fn number(float: f64) -> Option<Value> {
    if float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER {
        Some((float as i64).into())
    } else {
        serde_json::Number::from_f64(float).map(Value::Number)
    }
}

/// Turns every `3.0` into `3`. Protobuf-based agents write all numbers as floats.
pub fn normalise(value: &mut Value) {
    match value {
        Value::Number(n) if n.is_f64() => *value = n.as_f64().and_then(number).unwrap_or_default(),
        Value::Array(items) => {
            for item in items {
                normalise(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                normalise(field);
            }
        }
        _ => {}
    }
}

/// Like [`normalise`], for an owned value.
pub fn normalised(mut value: Value) -> Value {
    normalise(&mut value);
    value
}

/// Whether [`normalise`] would change nothing.
pub(crate) fn is_normalised(value: &Value) -> bool {
    match value {
        Value::Number(n) if n.is_f64() => n.as_f64().and_then(number).as_ref() == Some(value),
        Value::Array(items) => items.iter().all(is_normalised),
        Value::Object(fields) => fields.values().all(is_normalised),
        _ => true,
    }
}

/// Frees the spare room of the maps in each long list. A map grows in steps, so a row of eight
/// columns has room for fourteen.
pub(crate) fn shrink_long_lists(value: &mut Value) {
    match value {
        Value::Array(items) if items.len() >= LONG_LIST => items.iter_mut().for_each(shrink_maps),
        Value::Array(items) => items.iter_mut().for_each(shrink_long_lists),
        Value::Object(fields) => fields.values_mut().for_each(shrink_long_lists),
        _ => {}
    }
}

fn shrink_maps(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(shrink_maps),
        Value::Object(fields) => {
            let roomy = std::mem::replace(fields, Map::with_capacity(fields.len()));
            fields.extend(roomy);
            fields.values_mut().for_each(shrink_maps);
        }
        _ => {}
    }
}

/// Unlike `==`, this compares the order of keys too.
pub(crate) fn is_identical(left: &Value, right: &Value) -> bool {
    let is_identical_pair = |(left, right)| is_identical(left, right);
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(is_identical_pair)
        }
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys()) && left.values().zip(right.values()).all(is_identical_pair)
        }
        _ => left == right,
    }
}

/// Roughly the bytes that a value takes in memory.
pub(crate) fn estimated_bytes(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(estimated_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| key.len() + estimated_bytes(field))
            .sum(),
        _ => 0,
    };
    BYTES_PER_VALUE + contents
}

/// A string as it is, and any other value as JSON.
pub(crate) fn to_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The type of a value as messages name it, such as "a list".
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// For a key whose value may be null. It keeps `key: null` apart from no `key` at all.
pub(crate) fn some_even_if_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Reads JSON that a user has typed. A number that would be rounded is refused.
pub fn parse(text: &str) -> Result<Value, String> {
    match unreadable::first_inexact_number(text.as_bytes()) {
        Some((_, number)) => Err(format!("it has {}", unreadable::describe_number(number))),
        None => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}
