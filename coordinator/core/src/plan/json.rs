//! Users' JSON: one kind of number, and its size.

use a2a_types::unreadable;
use serde_json::Value;

/// Beyond this a float no longer stands for one particular integer.
const EXACT: f64 = (1u64 << 53) as f64;

/// A float as JSON, with `3.0` as `3`. `None` for infinity and NaN.
pub fn number(float: f64) -> Option<Value> {
    if float.fract() == 0.0 && float.abs() <= EXACT {
        Some((float as i64).into())
    } else {
        serde_json::Number::from_f64(float).map(Value::Number)
    }
}

/// Turns every `3.0` into `3`. Protobuf-based agents write all numbers as floats.
pub fn normalise(value: &mut Value) {
    match value {
        Value::Number(n) if n.is_f64() => *value = n.as_f64().and_then(number).unwrap_or_default(),
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(fields) => fields.values_mut().for_each(normalise),
        _ => {}
    }
}

pub fn normalised(mut value: Value) -> Value {
    normalise(&mut value);
    value
}

/// Roughly the bytes that a value takes in memory.
pub(crate) fn weight(value: &Value) -> usize {
    64 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| key.len() + weight(field))
            .sum(),
        _ => 0,
    }
}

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

/// Reads JSON that a user has typed. A number that would be rounded is refused.
pub fn parse(text: &str) -> Result<Value, String> {
    match unreadable::first_inexact_number(text.as_bytes()) {
        Some((_, number)) => Err(format!("it has {}", unreadable::describe_number(number))),
        None => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
}
