//! Users' JSON: one kind of number, its size, and finding it in text.

use serde_json::Value;

/// Beyond this a float no longer stands for one particular integer.
const EXACT: f64 = (1u64 << 53) as f64;

/// A float as JSON, with `3.0` as `3`. `None` for infinity and NaN.
pub(crate) fn number(float: f64) -> Option<Value> {
    if float.fract() == 0.0 && float.abs() <= EXACT {
        Some((float as i64).into())
    } else {
        serde_json::Number::from_f64(float).map(Value::Number)
    }
}

/// Turns every `3.0` into `3`. Protobuf-based agents write all numbers as floats.
pub(crate) fn normalise(value: &mut Value) {
    match value {
        Value::Number(n) if n.is_f64() => *value = n.as_f64().and_then(number).unwrap_or_default(),
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(fields) => fields.values_mut().for_each(normalise),
        _ => {}
    }
}

pub(crate) fn normalised(mut value: Value) -> Value {
    normalise(&mut value);
    value
}

/// Roughly the bytes that a value takes in memory.
pub(crate) fn weight(value: &Value) -> usize {
    64 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        _ => 0,
    }
}

pub(crate) fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// The JSON in a text: the whole of it, or else its code fences, or else its outermost objects. Nothing is repaired.
pub(crate) fn find_in_text(text: &str) -> Vec<Value> {
    if a2a_types::has_too_many_values(text.as_bytes()) {
        return Vec::new();
    }
    let parse = |text: &str| serde_json::from_str(text).ok().filter(|value| !a2a_types::is_too_deep(value));
    if let Some(whole) = parse(text.trim_start_matches('\u{feff}')) {
        return vec![normalised(whole)];
    }
    let fences = text.split("```").skip(1).step_by(2);
    let unlabelled = fences.map(|fence| fence.trim_start_matches(|c: char| c.is_ascii_alphabetic()));
    let mut found: Vec<Value> = unlabelled.filter_map(parse).collect();
    if found.is_empty() {
        found = outermost_braces(text).into_iter().filter_map(parse).collect();
    }
    found.into_iter().map(normalised).collect()
}

/// An object that is cut short yields nothing, so that a piece of it cannot pass for the answer.
fn outermost_braces(text: &str) -> Vec<&str> {
    let mut spans = Vec::new();
    let (mut depth, mut start, mut in_string, mut escaped) = (0usize, 0, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' if depth > 0 => in_string = !in_string,
            _ if in_string => {}
            b'{' => {
                start = if depth == 0 { at } else { start };
                depth += 1;
            }
            b'}' if depth > 0 => {
                depth -= 1;
                if depth == 0 {
                    spans.push(&text[start..=at]);
                }
            }
            _ => {}
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn json_is_found_whole_in_fences_or_in_prose() {
        assert_eq!(find_in_text(" [1.0, 2.5] "), [json!([1, 2.5])]);
        assert_eq!(find_in_text("So {\"no\": 0}:\n```json\n{\"a\": 1}\n```\n"), [json!({"a": 1})]);
        assert_eq!(
            find_in_text(r#"A 5" {pipe}: {"a": {"b": "}\""}} and {"c": 2}."#),
            [json!({"a": {"b": "}\""}}), json!({"c": 2})]
        );
    }

    #[test]
    fn nothing_is_taken_from_inside_a_broken_object() {
        assert!(find_in_text(r#"Here: {"outer": {"a": 1}, "cut"#).is_empty());
        assert!(find_in_text(r#"Here: {outer: {"a": 1}}"#).is_empty());
    }
}
