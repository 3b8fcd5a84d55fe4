//! Finds the unreadable values in a JSON text, without parsing it.

use std::ops::Range;

const HIGH_SURROGATES: Range<u16> = 0xd800..0xdc00;
const LOW_SURROGATES: Range<u16> = 0xdc00..0xe000;
/// The length of an escape such as `\ud83d`.
const UNICODE_ESCAPE_BYTES: usize = 6;
/// The length of an escape such as `\n`.
const SHORT_ESCAPE_BYTES: usize = 2;
/// 2^53. From here on, an `f64` cannot hold every integer.
const FIRST_INEXACT: f64 = (1u64 << 53) as f64;
/// The number of digits in [`FIRST_INEXACT`]. No shorter number can be rounded to another integer.
const FIRST_INEXACT_DIGITS: usize = 16;

pub(super) enum Unreadable {
    /// A `\u` escape for this UTF-16 surrogate, without the other half of its pair.
    LoneSurrogate(u16),
    /// `NaN`, an infinity, or a number that a parser would round.
    Number,
}

/// Yields each unreadable value, with its range of bytes in the text.
pub(super) struct Scanner<'a> {
    json: &'a [u8],
    offset: usize,
    in_string: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(json: &'a [u8]) -> Self {
        Self {
            json,
            offset: 0,
            in_string: false,
        }
    }

    /// The byte ranges of the unreadable numbers only.
    pub(super) fn numbers(self) -> impl Iterator<Item = Range<usize>> {
        self.filter_map(|(range, found)| matches!(found, Unreadable::Number).then_some(range))
    }

    /// The UTF-16 code unit of the `\u` escape at the current offset, if there is one.
    fn peek_unicode_escape(&self) -> Option<u16> {
        let escape = self
            .json
            .get(self.offset..self.offset + UNICODE_ESCAPE_BYTES)?;
        let digits = str::from_utf8(escape.strip_prefix(b"\\u")?).ok()?;
        u16::from_str_radix(digits, 16).ok()
    }

    /// Advances past one escape, or past both escapes of a surrogate pair.
    fn consume_escape(&mut self) -> Option<Unreadable> {
        let Some(unit) = self.peek_unicode_escape() else {
            self.offset += SHORT_ESCAPE_BYTES;
            return None;
        };
        self.offset += UNICODE_ESCAPE_BYTES;
        if HIGH_SURROGATES.contains(&unit)
            && let Some(next) = self.peek_unicode_escape()
            && LOW_SURROGATES.contains(&next)
        {
            self.offset += UNICODE_ESCAPE_BYTES;
            return None;
        }
        is_surrogate(unit).then_some(Unreadable::LoneSurrogate(unit))
    }

    /// Advances past a number, or past a word that may be `NaN` or `Infinity`.
    fn consume_number(&mut self) -> Option<Unreadable> {
        let rest = &self.json[self.offset..];
        let length = rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        self.offset += length;
        let token = str::from_utf8(&rest[..length]).ok()?;
        let is_unreadable = matches!(token, "NaN" | "Infinity" | "-Infinity") || is_inexact(token);
        is_unreadable.then_some(Unreadable::Number)
    }
}

impl Iterator for Scanner<'_> {
    type Item = (Range<usize>, Unreadable);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if self.in_string {
                // Skip to the next escape, or to the end of the string.
                let rest = self.json.get(self.offset..)?;
                self.offset += rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            }
            let start = self.offset;
            let found = match self.json.get(start)? {
                b'\\' if self.in_string => self.consume_escape(),
                b'-' | b'0'..=b'9' | b'N' | b'I' => self.consume_number(),
                byte => {
                    if *byte == b'"' {
                        self.in_string = !self.in_string;
                    }
                    self.offset += 1;
                    None
                }
            };
            if let Some(found) = found {
                return Some((start..self.offset, found));
            }
        }
    }
}

pub(super) fn is_surrogate(unit: u16) -> bool {
    HIGH_SURROGATES.contains(&unit) || LOW_SURROGATES.contains(&unit)
}

/// Whether parsing this number would change its integer part, or overflow to infinity.
///
/// A number is not inexact if its writer evidently held it as a float too: it has an exponent, or
/// an `f64` prints it back digit for digit. JavaScript, for example, writes `1e20` out in full.
pub fn is_inexact(number: &str) -> bool {
    let has_exponent = number.contains(['e', 'E']);
    let is_short = !has_exponent && number.len() < FIRST_INEXACT_DIGITS;
    if is_short || number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return false;
    }
    let Ok(float) = number.parse::<f64>() else {
        return false;
    };
    if float.is_infinite() {
        return true;
    }
    let integer_part = number
        .split('.')
        .next()
        .unwrap_or(number)
        .trim_start_matches('+');
    !has_exponent && float.abs() >= FIRST_INEXACT && float.to_string() != integer_part
}

/// The byte offset and the text of the first number in `json` that a parser would change. `NaN` and
/// `Infinity` do not count, since a parser rejects them.
pub fn first_inexact_number(json: &[u8]) -> Option<(usize, &str)> {
    Scanner::new(json).numbers().find_map(|range| {
        let offset = range.start;
        let number = str::from_utf8(&json[range]).ok()?;
        is_written_in_digits(number).then_some((offset, number))
    })
}

/// Says why a number is unreadable, as a phrase that can follow "holds" or "has" in a message.
pub fn describe_number(number: &str) -> String {
    if is_written_in_digits(number) {
        format!("the number {number:.40}, which would be rounded; write it as a string")
    } else {
        format!("`{number:.40}`, which is not JSON")
    }
}

/// False for `NaN`, `Infinity` and `-Infinity`.
fn is_written_in_digits(number: &str) -> bool {
    number.ends_with(|last: char| last.is_ascii_digit())
}
