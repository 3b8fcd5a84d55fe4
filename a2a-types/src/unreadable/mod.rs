//! Values that agents write into JSON, and that a JSON reader refuses or silently changes.
//!
//! | Value | Who writes it |
//! |---|---|
//! | Half a character, such as `"\ud83d"` | JavaScript and .NET, when they slice a string between two chunks |
//! | `NaN` and `Infinity` | Python's `json.dumps` |
//! | An integer past 64 bits | Any language with big integers. A reader would round it |
//!
//! One such value must not cost the whole reply, since it may lie outside the answer. So [`mark`] replaces each with a
//! string that starts with a noncharacter, which Unicode reserves for a program's internal use. [`rejoin`] puts the
//! halves of a character together once their chunks have been joined, and [`fault_in`] finds any mark that is left.

use serde_json::Value;
use std::borrow::Cow;
use std::ops::Range;

/// It is followed by the four hex digits of a lone UTF-16 surrogate.
const HALF_MARK: char = '\u{fdd0}';
/// It starts a string that holds a number as it was written.
const NUMBER_MARK: char = '\u{fdd1}';
const HIGH_HALVES: Range<u16> = 0xd800..0xdc00;
const LOW_HALVES: Range<u16> = 0xdc00..0xe000;
/// The length of an escape such as `\ud83d`.
const ESCAPE_BYTES: usize = 6;
/// From here on, a float no longer holds every integer.
const FIRST_INEXACT: f64 = (1u64 << 53) as f64;
/// No number with fewer digits than that one can be rounded to another integer.
const FIRST_INEXACT_DIGITS: usize = 16;

enum Unreadable {
    Half(u16),
    Number,
}

/// Finds the unreadable values of a JSON text, without parsing it.
struct Scanner<'a> {
    json: &'a [u8],
    at: usize,
    in_string: bool,
}

impl<'a> Scanner<'a> {
    fn new(json: &'a [u8]) -> Self {
        Self {
            json,
            at: 0,
            in_string: false,
        }
    }

    /// The UTF-16 unit of the `\u` escape at this position, if there is one.
    fn escape_at(&self, at: usize) -> Option<u16> {
        let digits = self.json.get(at..at + ESCAPE_BYTES)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    }

    fn read_escape(&mut self) -> Option<Unreadable> {
        let Some(unit) = self.escape_at(self.at) else {
            self.at += 2;
            return None;
        };
        self.at += ESCAPE_BYTES;
        if HIGH_HALVES.contains(&unit)
            && self
                .escape_at(self.at)
                .is_some_and(|next| LOW_HALVES.contains(&next))
        {
            self.at += ESCAPE_BYTES;
            return None;
        }
        (HIGH_HALVES.contains(&unit) || LOW_HALVES.contains(&unit))
            .then_some(Unreadable::Half(unit))
    }

    fn read_word(&mut self) -> Option<Unreadable> {
        let rest = &self.json[self.at..];
        let length = rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        self.at += length;
        let word = str::from_utf8(&rest[..length]).ok()?;
        (matches!(word, "NaN" | "Infinity" | "-Infinity") || is_inexact(word))
            .then_some(Unreadable::Number)
    }
}

impl Iterator for Scanner<'_> {
    type Item = (Range<usize>, Unreadable);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if self.in_string {
                self.at += self
                    .json
                    .get(self.at..)?
                    .iter()
                    .position(|byte| matches!(byte, b'"' | b'\\'))?;
            }
            let start = self.at;
            let found = match self.json.get(start)? {
                b'\\' if self.in_string => self.read_escape(),
                b'-' | b'0'..=b'9' | b'N' | b'I' => self.read_word(),
                byte => {
                    self.in_string ^= *byte == b'"';
                    self.at += 1;
                    None
                }
            };
            if let Some(found) = found {
                return Some((start..self.at, found));
            }
        }
    }
}

/// Whether reading this number would change its whole part.
///
/// A number with an exponent is a float to its writer too, and so is one that a float prints back digit for digit, as
/// JavaScript prints `1e20`.
pub fn is_inexact(number: &str) -> bool {
    let has_exponent = number.contains(['e', 'E']);
    let is_short = !has_exponent && number.len() < FIRST_INEXACT_DIGITS;
    if is_short || number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return false;
    }
    let Ok(float) = number.parse::<f64>() else {
        return false;
    };
    let whole = number
        .split('.')
        .next()
        .unwrap_or(number)
        .trim_start_matches('+');
    let changes = || !has_exponent && float.abs() >= FIRST_INEXACT && float.to_string() != whole;
    float.is_infinite() || changes()
}

/// The first number of a JSON text that cannot be read as it was written, and the byte at which it starts.
pub fn first_inexact_number(json: &[u8]) -> Option<(usize, &str)> {
    let mut numbers = Scanner::new(json).filter(|(_, found)| matches!(found, Unreadable::Number));
    numbers.find_map(|(range, _)| {
        let number = str::from_utf8(&json[range.clone()]).ok()?;
        number
            .ends_with(|last: char| last.is_ascii_digit())
            .then_some((range.start, number))
    })
}

/// Why a number cannot be read, in words that follow "holds" or "has".
pub fn describe_number(number: &str) -> String {
    if number.ends_with(|last: char| last.is_ascii_digit()) {
        format!("the number {number:.40}, which would be rounded; write it as a string")
    } else {
        format!("`{number:.40}`, which is not JSON")
    }
}

/// The JSON text with a mark in place of each unreadable value.
pub fn mark(json: Vec<u8>) -> Vec<u8> {
    let mut marked = Vec::new();
    let mut copied = 0;
    for (range, found) in Scanner::new(&json) {
        let replacement = match found {
            Unreadable::Half(unit) => format!("{HALF_MARK}{unit:04x}"),
            Unreadable::Number => format!(
                "\"{NUMBER_MARK}{:.40}\"",
                String::from_utf8_lossy(&json[range.clone()])
            ),
        };
        marked.extend_from_slice(&json[copied..range.start]);
        marked.extend_from_slice(replacement.as_bytes());
        copied = range.end;
    }
    if copied == 0 {
        return json;
    }
    marked.extend_from_slice(&json[copied..]);
    marked
}

/// The marked half that `text` starts with, and the text after it.
fn leading_half(text: &str) -> Option<(u16, &str)> {
    let (digits, rest) = text.strip_prefix(HALF_MARK)?.split_at_checked(4)?;
    let unit = u16::from_str_radix(digits, 16).ok()?;
    (HIGH_HALVES.start..LOW_HALVES.end)
        .contains(&unit)
        .then_some((unit, rest))
}

/// Whether `text` starts with half a character, and so goes on from an earlier chunk.
pub fn starts_with_half(text: &str) -> bool {
    leading_half(text).is_some()
}

/// The text with each pair of marked halves made into the character that it was.
pub fn rejoin(text: &str) -> Cow<'_, str> {
    fn leading_pair(text: &str) -> Option<(char, &str)> {
        let (high, rest) = leading_half(text)?;
        let (low, rest) = leading_half(rest)?;
        Some((char::decode_utf16([high, low]).next()?.ok()?, rest))
    }
    if !text.contains(HALF_MARK) {
        return text.into();
    }
    let mut joined = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find(HALF_MARK) {
        let (character, after) =
            leading_pair(&rest[at..]).unwrap_or((HALF_MARK, &rest[at + HALF_MARK.len_utf8()..]));
        joined.push_str(&rest[..at]);
        joined.push(character);
        rest = after;
    }
    (joined + rest).into()
}

/// The text for a person to read: a number as it was written, and U+FFFD for half a character.
pub fn unmark(text: &str) -> String {
    let rejoined = rejoin(text).replace(NUMBER_MARK, "");
    let mut pieces = rejoined.split(HALF_MARK);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |all, piece| {
        all + "\u{fffd}" + piece.get(4..).unwrap_or_default()
    })
}

/// What the first mark in `value` stands for, in words that follow "holds" or "has".
pub fn fault_in(value: &Value) -> Option<String> {
    fn in_text(text: &str) -> Option<String> {
        let half = || {
            text.match_indices(HALF_MARK)
                .find_map(|(at, _)| leading_half(&text[at..]))
        };
        let number = text.strip_prefix(NUMBER_MARK).map(describe_number);
        number.or_else(|| half().map(|(unit, _)| format!("half of a character (\\u{unit:04x})")))
    }
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().find_map(fault_in),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, field)| in_text(key).or_else(|| fault_in(field))),
        _ => None,
    }
}

/// What a reply that is not JSON looks like, if that can be told.
pub fn appearance(body: &[u8]) -> Option<String> {
    const GZIP: &[u8] = b"\x1f\x8b";
    const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
    let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
    let start = start.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(match start.chars().next() {
        None => EMPTY.into(),
        _ if body.starts_with(GZIP) => "it is compressed with gzip, which was not asked for".into(),
        _ if body.starts_with(ZSTD) => "it is compressed with zstd, which was not asked for".into(),
        Some('{' | '[') => {
            let (range, _) =
                Scanner::new(body).find(|(_, found)| matches!(found, Unreadable::Number))?;
            format!(
                "it holds {}",
                describe_number(str::from_utf8(&body[range]).ok()?)
            )
        }
        Some('<') => format!("{HTML}: {start:.120}"),
        _ if start.contains(|one: char| one == char::REPLACEMENT_CHARACTER || one.is_control()) => {
            "it is binary, and may be compressed".into()
        }
        _ => format!("{TEXT}: {start:.120}"),
    })
}

const HTML: &str = "it looks like an HTML page, perhaps a proxy's";
const TEXT: &str = "it is text that starts with";
const EMPTY: &str = "it is empty";

/// Whether an [`appearance`] is that of a page, such as a proxy gives in the place of an agent.
pub fn is_of_a_page(appearance: &str) -> bool {
    [HTML, TEXT, EMPTY]
        .iter()
        .any(|start| appearance.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Value {
        serde_json::from_slice(&mark(json.into())).unwrap()
    }

    #[test]
    fn what_can_be_read_is_left_as_it_is() {
        let json = r#"["\ud83d\ude00 \\ud83d NaN 25000000000000000001", 18446744073709551615, -9223372036854775808,
            100000000000000000000, 6.02e23, 0.12345678901234567890123, 9007199254740994.0, true]"#;
        assert_eq!(mark(json.into()), json.as_bytes());
        assert_eq!(fault_in(&read(json)), None);
    }

    #[test]
    fn each_unreadable_value_is_marked_and_named() {
        for (json, words) in [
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
            let fault = fault_in(&read(json)).unwrap_or_default();
            assert!(fault.contains(words), "{json}: {fault}");
        }
    }

    #[test]
    fn the_halves_of_a_character_are_joined_again() {
        let chunks = read(r#"["Great trip \ud83d", "\ude00!"]"#);
        let text: String = chunks
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_str)
            .collect();
        assert_eq!(rejoin(&text), "Great trip 😀!");
        assert_eq!(
            unmark(&read(r#"["a\ud83db", NaN]"#).to_string()),
            "[\"a\u{fffd}b\",\"NaN\"]"
        );
    }

    #[test]
    fn a_reply_that_is_not_json_is_described() {
        for (body, words) in [
            (&b"\n<!DOCTYPE html><title>Sign in</title>"[..], "HTML page"),
            (b"\x1f\x8b\x08\x00", "gzip"),
            (b"\x1b\x03\xff", "binary"),
            (b"{\"a\": NaN}", "`NaN`"),
            (b"upstream error", "upstream error"),
            (b"", "empty"),
        ] {
            assert!(appearance(body).unwrap().contains(words), "{words}");
        }
        assert_eq!(appearance(b"{\"a\": 1"), None);
    }
}
