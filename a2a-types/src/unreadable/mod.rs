//! Handles values that agents write into JSON, and that a JSON parser rejects or silently changes.
//!
//! | Value | Who writes it |
//! |---|---|
//! | A lone surrogate, such as `"\ud83d"` | JavaScript and .NET, when a chunk ends mid-character |
//! | `NaN` and `Infinity` | Python's `json.dumps` |
//! | An integer past 64 bits, which a parser would round | Any language with big integers |
//!
//! One such value must not make the whole reply fail, since it may be outside the answer. So it is
//! replaced with a *mark*: text that starts with a Unicode noncharacter, a code point that is
//! reserved for a program's internal use. The steps are, in order:
//!
//! 1. Before a reply is parsed, [`mark`] replaces each unreadable value.
//! 2. After an artifact's chunks are concatenated, `rejoin_surrogates` restores each character that
//!    was split between two chunks.
//! 3. Before a value is accepted as a result, `describe_first_mark` reports any mark that is left.
//!    Text that is only shown to people goes through [`unmark`] instead.

mod non_json;
mod scanner;

pub use non_json::{NonJson, describe_non_json};
pub use scanner::{describe_number, first_inexact_number, is_inexact};

use scanner::{Scanner, Unreadable, is_surrogate};
use serde_json::Value;
use std::borrow::Cow;

/// Stands for a lone UTF-16 surrogate, whose code unit follows in hex.
const SURROGATE_MARK: char = '\u{fdd0}';
const SURROGATE_HEX_DIGITS: usize = 4;
/// Starts a string that holds an unreadable number, as it was written.
const NUMBER_MARK: char = '\u{fdd1}';

/// Replaces each unreadable value in a JSON text with a mark. A text with none is not copied.
pub fn mark(json: Vec<u8>) -> Vec<u8> {
    let mut marked = Vec::new();
    let mut copied_up_to = 0;
    for (range, found) in Scanner::new(&json) {
        let replacement = match found {
            Unreadable::LoneSurrogate(unit) => format!("{SURROGATE_MARK}{unit:04x}"),
            Unreadable::Number => {
                let number = String::from_utf8_lossy(&json[range.clone()]);
                format!("\"{NUMBER_MARK}{number:.40}\"")
            }
        };
        marked.extend_from_slice(&json[copied_up_to..range.start]);
        marked.extend_from_slice(replacement.as_bytes());
        copied_up_to = range.end;
    }
    if copied_up_to == 0 {
        return json;
    }
    marked.extend_from_slice(&json[copied_up_to..]);
    marked
}

/// If `text` starts with a marked surrogate, returns its code unit and the text after it.
fn split_surrogate(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text
        .strip_prefix(SURROGATE_MARK)?
        .split_at_checked(SURROGATE_HEX_DIGITS)?;
    let unit = u16::from_str_radix(digits, 16).ok()?;
    is_surrogate(unit).then_some((unit, rest))
}

/// If `text` starts with a marked surrogate pair, returns its character and the text after it.
fn split_surrogate_pair(text: &str) -> Option<(char, &str)> {
    let (high, rest) = split_surrogate(text)?;
    let (low, rest) = split_surrogate(rest)?;
    let character = char::decode_utf16([high, low]).next()?.ok()?;
    Some((character, rest))
}

/// Whether `text` starts with a marked surrogate, which means that it continues an earlier chunk.
pub fn starts_with_surrogate(text: &str) -> bool {
    split_surrogate(text).is_some()
}

/// `text` without the first half of a character at its end, whose second half is yet to come.
pub fn without_half_character(text: &str) -> &str {
    const FIRST_HALVES: std::ops::Range<u16> = 0xd800..0xdc00;
    let mark_bytes = SURROGATE_MARK.len_utf8() + SURROGATE_HEX_DIGITS;
    let start = text.len().saturating_sub(mark_bytes);
    match text.get(start..).and_then(split_surrogate) {
        Some((unit, _)) if FIRST_HALVES.contains(&unit) => &text[..start],
        _ => text,
    }
}

/// Replaces each marked surrogate pair with the character that it encodes. Other marks are kept.
pub fn rejoin_surrogates(text: &str) -> Cow<'_, str> {
    if !text.contains(SURROGATE_MARK) {
        return text.into();
    }
    let mut joined = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(offset) = rest.find(SURROGATE_MARK) {
        let (before_mark, from_mark) = rest.split_at(offset);
        joined.push_str(before_mark);
        if let Some((character, after_pair)) = split_surrogate_pair(from_mark) {
            joined.push(character);
            rest = after_pair;
        } else {
            joined.push(SURROGATE_MARK);
            rest = &from_mark[SURROGATE_MARK.len_utf8()..];
        }
    }
    joined.push_str(rest);
    joined.into()
}

/// Removes the marks from text that a person will read. A number appears as it was written, and a
/// lone surrogate becomes U+FFFD.
pub fn unmark(text: &str) -> String {
    let rejoined = rejoin_surrogates(text).replace(NUMBER_MARK, "");
    let mut pieces = rejoined.split(SURROGATE_MARK);
    let mut unmarked = pieces.next().unwrap_or_default().to_owned();
    for after_mark in pieces {
        unmarked.push(char::REPLACEMENT_CHARACTER);
        unmarked.push_str(after_mark.get(SURROGATE_HEX_DIGITS..).unwrap_or_default());
    }
    unmarked
}

/// Describes the first mark in the strings and keys of `value`, as a phrase that can follow "holds"
/// or "has" in a message. Returns `None` if there is no mark.
pub fn describe_first_mark(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => describe_mark_in_text(text),
        Value::Array(items) => items.iter().find_map(describe_first_mark),
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            describe_mark_in_text(key).or_else(|| describe_first_mark(field))
        }),
        _ => None,
    }
}

fn describe_mark_in_text(text: &str) -> Option<String> {
    if let Some(number) = text.strip_prefix(NUMBER_MARK) {
        return Some(describe_number(number));
    }
    let (unit, _) = text
        .match_indices(SURROGATE_MARK)
        .find_map(|(offset, _)| split_surrogate(&text[offset..]))?;
    Some(format!("half of a character (\\u{unit:04x})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark_and_parse(json: &str) -> Value {
        serde_json::from_slice(&mark(json.into())).unwrap()
    }

    #[test]
    fn readable_values_are_not_marked() {
        let json = r#"["\ud83d\ude00 \\ud83d NaN 25000000000000000001",
            18446744073709551615, -9223372036854775808, 100000000000000000000,
            6.02e23, 0.12345678901234567890123, 9007199254740994.0, true]"#;
        assert_eq!(mark(json.into()), json.as_bytes());
        assert_eq!(describe_first_mark(&mark_and_parse(json)), None);
    }

    #[test]
    fn each_unreadable_value_is_marked_and_described() {
        for (json, expected) in [
            (r#"{"a": ["x\ud83d"]}"#, "half of a character (\\ud83d)"),
            (r#"{"\ude00": 1}"#, "half of a character (\\ude00)"),
            ("[NaN]", "`NaN`"),
            ("[-Infinity]", "`-Infinity`"),
            ("[1e999]", "1e999"),
            (
                "[25000000000000000001]",
                "25000000000000000001, which would be rounded",
            ),
            ("[18446744073709551616]", "18446744073709551616"),
            ("[-9223372036854775809]", "-9223372036854775809"),
            ("[9007199254740993.0]", "9007199254740993.0"),
        ] {
            let description = describe_first_mark(&mark_and_parse(json)).unwrap_or_default();
            assert!(description.contains(expected), "{json}: {description}");
        }
    }

    #[test]
    fn a_surrogate_pair_split_across_chunks_is_rejoined() {
        let chunks = mark_and_parse(r#"["Great trip \ud83d", "\ude00!"]"#);
        let text: String = chunks
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_str)
            .collect();
        assert_eq!(rejoin_surrogates(&text), "Great trip 😀!");
        assert_eq!(
            unmark(&mark_and_parse(r#"["a\ud83db", NaN]"#).to_string()),
            "[\"a\u{fffd}b\",\"NaN\"]"
        );
    }
}
