//! Finds the bracketed and quoted spans of prose. `serde_json` says which of them are JSON.

use serde::de::IgnoredAny;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SpanKind {
    /// A well-formed object or list.
    Json,
    /// The text ends inside an object or a list that is well-formed so far.
    CutShort,
    /// It starts like JSON, becomes malformed, and is never closed. A raw line break in a string
    /// causes that.
    Unclosed,
    /// Anything else in brackets: prose, code, or JSON that is malformed. Nothing is taken from
    /// inside it.
    Bracketed,
    /// A string, or prose in quotes. Nothing is taken from inside it either.
    Quoted,
    /// A `}` or `]` that closes nothing.
    StrayCloser,
}

pub(super) struct TextSpan {
    pub range: Range<usize>,
    pub kind: SpanKind,
}

/// The characters that start or end a span.
const DELIMITERS: [char; 5] = ['{', '[', '"', '}', ']'];

/// The outermost spans, in order. It takes time linear in the length of the text.
pub(super) fn spans(text: &str) -> impl Iterator<Item = TextSpan> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find(DELIMITERS)?;
            let (length, kind) = match text.as_bytes()[start] {
                b'"' => match quote_at(text, start) {
                    Some(quote) => (quote.range.len(), SpanKind::Quoted),
                    None => {
                        at = start + 1;
                        continue;
                    }
                },
                b'}' | b']' => (1, SpanKind::StrayCloser),
                _ => bracketed(&text[start..]),
            };
            at = start + length;
            return Some(TextSpan {
                range: start..at,
                kind,
            });
        }
    })
}

/// The length and the kind of the span that `text` starts with.
fn bracketed(text: &str) -> (usize, SpanKind) {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => return (values.byte_offset(), SpanKind::Json),
        Some(Err(error)) if error.is_eof() => return (text.len(), SpanKind::CutShort),
        _ => {}
    }
    let inside = text.trim_start_matches(|c: char| c == '{' || c == '[' || c.is_whitespace());
    match balanced_length(text) {
        Some(length) => (length, SpanKind::Bracketed),
        // `serde_json` takes a number that is cut short, such as `1.`, for a malformed one.
        None if ends_inside_a_number(text) => (text.len(), SpanKind::CutShort),
        None if inside.starts_with('"') => (text.len(), SpanKind::Unclosed),
        None => (text.len(), SpanKind::Bracketed),
    }
}

fn ends_inside_a_number(text: &str) -> bool {
    text.ends_with(['.', 'e', 'E', '+', '-'])
        && serde_json::from_str::<IgnoredAny>(&format!("{text}0"))
            .is_err_and(|error| error.is_eof())
}

/// The length up to and including the bracket that closes the one that `text` starts with.
fn balanced_length(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut at = 0;
    loop {
        at += text[at..].find(DELIMITERS)?;
        match text.as_bytes()[at] {
            b'"' => at += quote_at(text, at).map_or(0, |quote| quote.range.len() - 1),
            b'{' | b'[' => depth += 1,
            _ if depth == 1 => return Some(at + 1),
            _ => depth -= 1,
        }
        at += 1;
    }
}

/// Text in double quotes, such as a JSON string.
pub(super) struct Quote {
    pub range: Range<usize>,
    /// A quote that is not closed runs to the end of its line.
    pub is_closed: bool,
}

/// Every quote, inside brackets too.
pub(super) fn quotes(text: &str) -> impl Iterator<Item = Quote> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find('"')?;
            let quote = quote_at(text, start);
            at = quote.as_ref().map_or(start + 1, |quote| quote.range.end);
            if quote.is_some() {
                return quote;
            }
        }
    })
}

/// The quote that opens at `start`, if any. A `"` with a letter or digit on its outer side, as in
/// `5" pipe`, neither opens nor closes a quote.
fn quote_at(text: &str, start: usize) -> Option<Quote> {
    if text[..start].ends_with(|before: char| before.is_ascii_alphanumeric() || before == '\\') {
        return None;
    }
    let mut is_escaped = false;
    for (offset, byte) in (start + 1..).zip(text[start + 1..].bytes()) {
        match byte {
            b'\n' => {
                return Some(Quote {
                    range: start..offset,
                    is_closed: false,
                });
            }
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' if text[offset + 1..].starts_with(|after: char| after.is_ascii_alphanumeric()) => {
                return None;
            }
            b'"' => {
                return Some(Quote {
                    range: start..offset + 1,
                    is_closed: true,
                });
            }
            _ => {}
        }
    }
    Some(Quote {
        range: start..text.len(),
        is_closed: false,
    })
}

/// Whether the whole text is one JSON value.
pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A set of ranges in a text, sorted and merged so that a position can be looked up quickly.
pub(super) struct Ranges(Vec<Range<usize>>);

impl FromIterator<Range<usize>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|range| range.start);
        let mut merged: Vec<Range<usize>> = Vec::with_capacity(ranges.len());
        for range in ranges {
            match merged.last_mut() {
                Some(last) if range.start < last.end => last.end = last.end.max(range.end),
                _ => merged.push(range),
            }
        }
        Self(merged)
    }
}

impl Ranges {
    /// Whether a range starts before this position and ends after it.
    pub(super) fn surrounds(&self, position: usize) -> bool {
        let started = self.0.partition_point(|range| range.start < position);
        self.0[..started]
            .last()
            .is_some_and(|range| position < range.end)
    }
}
