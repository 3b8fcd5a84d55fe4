//! Estimates the memory that JSON values and messages take, in bytes. Parsed JSON takes many times
//! the room of its text.

use crate::machine::Request;
use crate::machine::redrive::EarlierWork;
use a2a_types::{Content, Part};
use serde_json::Value;

const VALUE_BYTES: usize = size_of::<Value>();
/// What a map takes for each key, beyond the key's text and its value.
const KEY_BYTES: usize = 80;

/// Estimates what a JSON text will take once it is parsed, without parsing it.
pub fn footprint_of_text(json: &[u8]) -> usize {
    let mut bytes = json.len();
    let mut in_string = false;
    let mut is_escaped = false;
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            // Each of these comes before a value.
            b',' | b'[' | b'{' if !in_string => bytes += VALUE_BYTES,
            b':' if !in_string => bytes += KEY_BYTES,
            _ => {}
        }
    }
    bytes
}

fn of_value(value: &Value) -> usize {
    let heap_bytes = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(of_value).sum(),
        Value::Object(fields) => of_fields(fields),
        _ => 0,
    };
    VALUE_BYTES + heap_bytes
}

fn of_fields(fields: &serde_json::Map<String, Value>) -> usize {
    fields
        .iter()
        .map(|(key, field)| KEY_BYTES + key.len() + of_value(field))
        .sum()
}

pub(crate) fn of_parts(parts: &[Part]) -> usize {
    let content = |part: &Part| match &part.content {
        Content::Data(data) => of_value(data),
        Content::Text(text) | Content::Url(text) => text.len(),
        Content::Raw(bytes) => bytes.len(),
    };
    parts
        .iter()
        .map(|part| size_of::<Part>() + content(part) + of_fields(&part.metadata))
        .sum()
}

pub(crate) fn of_request(request: &Request) -> usize {
    let message = of_parts(&request.message.parts) + of_fields(&request.message.metadata);
    let found_input = request.found_input().map_or(0, of_value);
    let history = request.history.as_ref().map_or(0, of_value);
    let earlier_work: usize = request
        .inheritance
        .iter()
        .flat_map(|inheritance| &inheritance.work)
        .map(|work| size_of::<EarlierWork>() + work.result().map_or(0, of_value))
        .sum();
    let earlier_waits: usize = request
        .inheritance
        .iter()
        .map(|inheritance| {
            let signals = inheritance.waits.iter().flat_map(|wait| &wait.signal);
            let bodies: usize = signals.map(|signal| of_value(&signal.body)).sum();
            let replies = inheritance.waits.iter().map(|wait| of_value(&wait.reply));
            bodies
                + replies.sum::<usize>()
                + size_of_val(&inheritance.waits[..])
                + inheritance.times.entry_count() * KEY_BYTES
        })
        .sum();
    let label_bytes = |(key, value): (&str, &str)| KEY_BYTES + key.len() + value.len();
    let labels: usize = request.labels.iter().map(label_bytes).sum();
    // The message counts twice, because expressions see a copy of it.
    2 * message + found_input + history + earlier_work + earlier_waits + labels
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_estimate_from_a_text_is_close_to_that_from_its_value() {
        let record = json!({"name": "a, b: \"[c]\"", "scores": [1, 2.5]});
        for value in [
            json!(vec![7; 1000]),
            json!(vec![record; 1000]),
            json!(",:[{".repeat(1000)),
        ] {
            let from_text = footprint_of_text(value.to_string().as_bytes());
            let ratio = from_text as f64 / of_value(&value) as f64;
            assert!((0.95..1.1).contains(&ratio), "{ratio}");
        }
    }
}
