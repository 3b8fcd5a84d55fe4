//! Roughly how much memory a task takes. Parsed JSON takes many times the room of its text.

use super::child::Attempt;
use crate::machine::redrive::Earlier;
use crate::machine::{Child, Request, State};
use a2a_types::{Content, Part};
use serde_json::Value;

const VALUE: usize = size_of::<Value>();
/// What a map takes for each key, beyond the key's text and its value.
const KEY: usize = 80;

/// What a JSON text will take once it is parsed. It does not parse it.
pub fn footprint_of_text(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut is_escaped) = (json.len(), false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => bytes += VALUE,
            b':' if !in_string => bytes += KEY,
            _ => {}
        }
    }
    bytes
}

fn of_value(value: &Value) -> usize {
    VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(of_value).sum(),
            Value::Object(fields) => of_fields(fields),
            _ => 0,
        }
}

fn of_fields(fields: &serde_json::Map<String, Value>) -> usize {
    fields
        .iter()
        .map(|(key, field)| KEY + key.len() + of_value(field))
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
    let inherited = request
        .inheritance
        .iter()
        .flat_map(|inheritance| &inheritance.work);
    // Expressions see a copy of the message.
    2 * message
        + request
            .found_input()
            .into_iter()
            .chain(&request.history)
            .map(of_value)
            .sum::<usize>()
        + inherited
            .map(|work| size_of::<Earlier>() + work.result().map_or(0, of_value))
            .sum::<usize>()
}

impl State {
    pub fn footprint(&self) -> usize {
        let children = self.children.len() * (size_of::<Child>() + size_of::<Attempt>());
        self.held_bytes + self.kept_bytes + self.outgoing_bytes + children
    }

    /// What the messages take that no agent has taken yet.
    pub fn outgoing_bytes(&self) -> usize {
        self.outgoing_bytes
    }

    /// Whether folding its events again would lose nothing that deciding has noted.
    pub fn can_be_unloaded(&self) -> bool {
        self.look.is_none() && self.pending.agenda.is_empty() && !self.pending.must_review
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_text_tells_what_its_value_will_take() {
        let record = json!({"name": "a, b: \"[c]\"", "scores": [1, 2.5]});
        for value in [
            json!(vec![7; 1000]),
            json!(vec![record; 1000]),
            json!(",:[{".repeat(1000)),
        ] {
            let ratio =
                footprint_of_text(value.to_string().as_bytes()) as f64 / of_value(&value) as f64;
            assert!((0.95..1.1).contains(&ratio), "{ratio}");
        }
    }
}
