//! Limits on incoming JSON. Parsed JSON can take a hundred times the memory of its text, so the
//! number of values and their depth are limited as well as the size in bytes.

use serde_json::Value;

/// The largest request, reply or stream event that Muster's client and server read. A file grows
/// by a third in JSON, so this holds one of just under 30 MiB.
pub const MAX_BODY_BYTES: usize = 40 << 20;
/// How many JSON values one request, reply or stream event may hold.
pub const MAX_JSON_VALUES: usize = 1_000_000;
/// How deeply the JSON in a part or in metadata may nest. JSON parsers commonly accept 128 levels,
/// so this leaves room for any envelope around it.
pub const MAX_JSON_DEPTH: usize = 64;

/// Whether `value` nests more deeply than [`MAX_JSON_DEPTH`].
pub fn is_too_deep(value: &Value) -> bool {
    is_deeper_than(value, MAX_JSON_DEPTH)
}

/// Whether `value` has more than `levels` levels of arrays and objects. For example, `[1]` has one.
pub(crate) fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let exceeds_the_rest = |inner| is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(exceeds_the_rest),
        Value::Object(fields) => levels == 0 || fields.values().any(exceeds_the_rest),
        _ => false,
    }
}

/// Whether a JSON text holds more than [`MAX_JSON_VALUES`] values. It scans the text without
/// parsing it, so it allocates nothing.
pub fn has_too_many_values(json: &[u8]) -> bool {
    // Every value takes at least one byte.
    if json.len() <= MAX_JSON_VALUES {
        return false;
    }
    let mut in_string = false;
    let mut is_escaped = false;
    let mut value_count = 0;
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            // Every value but the outermost follows a comma or an opening bracket.
            b',' | b'[' | b'{' if !in_string => {
                value_count += 1;
                if value_count > MAX_JSON_VALUES {
                    return true;
                }
            }
            _ => {}
        }
    }
    false
}
