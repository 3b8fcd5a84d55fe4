//! How much JSON is read. Parsed JSON can take a hundred times the memory of its text, so bytes are not the only limit.

use serde_json::Value;

/// The largest request, reply or stream event that Muster's client and server read.
pub const MAX_BODY_BYTES: usize = 16 << 20;
/// How many values one request, reply or stream event may hold.
pub const MAX_JSON_VALUES: usize = 1_000_000;
/// How deeply the JSON in a part or in metadata may nest. It leaves room for any envelope within the 128 levels
/// that JSON readers commonly take.
pub const MAX_JSON_DEPTH: usize = 64;

/// Whether `value` nests more deeply than [`MAX_JSON_DEPTH`].
pub fn is_too_deep(value: &Value) -> bool {
    nests_past(value, MAX_JSON_DEPTH)
}

pub(crate) fn nests_past(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_past(item, levels - 1)),
        Value::Object(fields) => {
            levels == 0 || fields.values().any(|field| nests_past(field, levels - 1))
        }
        _ => false,
    }
}

/// Whether a JSON text holds more than [`MAX_JSON_VALUES`] values, found without parsing it.
pub fn has_too_many_values(json: &[u8]) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    // Each value but the first follows a comma or an opening bracket.
    let comes_before_a_value = |byte: &&u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' => return !in_string,
            _ => {}
        }
        false
    };
    json.len() > MAX_JSON_VALUES
        && json
            .iter()
            .filter(comes_before_a_value)
            .nth(MAX_JSON_VALUES)
            .is_some()
}
