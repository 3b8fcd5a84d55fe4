//! Finds the JSON in a text: the whole text, or else whatever its code fences and its prose hold.
//! Malformed JSON is never repaired.

use super::markdown::{Fence, MarkdownCode};
use super::spans::{SpanKind, TextSpan, is_json, spans};
use crate::plan::json;
use a2a_types::{MAX_JSON_DEPTH, MAX_JSON_VALUES, unreadable};
use muster_base::clip;
use serde_json::Value;
use std::ops::Range;

/// The languages of fences that hold an answer. Any other fence holds a program.
const DATA_LANGUAGES: [&str; 9] = [
    "",
    "json",
    "jsonc",
    "json5",
    "jsonl",
    "text",
    "txt",
    "plaintext",
    "output",
];
/// After one of these words, `[1, 2]` is a list and not a citation.
const INTRODUCING_WORDS: [&str; 4] = ["is", "are", "was", "were"];
/// These words introduce a list only if it has several items. "None were found [1]" is a citation.
const FINDING_WORDS: [&str; 5] = ["be", "found", "got", "gives", "returns"];
/// After one of these words, `[1, 2]` is a citation.
const CITING_WORDS: [&str; 8] = [
    "in",
    "see",
    "source",
    "sources",
    "ref",
    "refs",
    "reference",
    "references",
];

/// How many keys of the last value are looked for in a malformed object after it.
const MAX_KEYS_COMPARED: usize = 20;

/// The JSON that a text holds.
#[derive(Debug, Default)]
pub(crate) struct JsonInText {
    /// The candidates, in order. Each may be what the writer meant.
    pub values: Vec<Value>,
    /// Values that are too doubtful to be candidates, such as an object in a program. But if one of
    /// them would also fit, a candidate that differs from it is not accepted.
    pub doubtful: Vec<Value>,
    /// Set if some JSON is cut short or malformed. That may be what the writer meant, so no
    /// candidate can be trusted. It completes the sentence "the answer holds …".
    pub error: Option<String>,
    /// The error for malformed JSON that no value has followed yet. If one does follow, the
    /// malformed JSON was a draft or a template. Otherwise it is reported at the end.
    malformed: Option<String>,
}

impl JsonInText {
    pub(crate) fn find(text: &str) -> Self {
        let mut found = Self::default();
        let text = text.trim_start_matches('\u{feff}').trim();
        // The whole text may be in backticks, on one line.
        let bare = if text.contains('\n') || !text.ends_with('`') {
            text
        } else {
            text.trim_matches('`')
        };
        if a2a_types::has_too_many_values(text.as_bytes()) {
            found.fail(format!(
                "more than the limit of {MAX_JSON_VALUES} JSON values"
            ));
        } else if is_json(bare) {
            found.parse_and_push(bare);
        } else {
            found.search_markdown(text);
        }
        found.error = found.error.or(found.malformed.take());
        found
    }

    /// Searches the code fences and the prose between them, in order.
    fn search_markdown(&mut self, text: &str) {
        let mut searched_until = 0;
        for fence in MarkdownCode::in_text(text).fences {
            // JSON that starts on the fence's own line would be read as the name of its language,
            // so such a block is searched as prose.
            let first_line = text[fence.range.clone()].lines().next().unwrap_or_default();
            if first_line.contains(['{', '[']) {
                continue;
            }
            self.search(&text[searched_until..fence.range.start]);
            self.search_fence(&fence);
            searched_until = fence.range.end;
        }
        self.search(&text[searched_until..]);
    }

    fn push(&mut self, value: Value) {
        self.malformed = None;
        self.values.push(value);
    }

    /// Records a bracketed span that is not JSON, if it may be a failed attempt at the answer.
    /// After a value, that means that it resembles the value, and so may be a correction of it.
    fn record_malformed(&mut self, span: &str) {
        if self.malformed.is_some() {
            return;
        }
        let inside = span.trim_start_matches(|c: char| c == '{' || c == '[' || c.is_whitespace());
        let is_an_attempt = match self.values.last() {
            None => inside.starts_with(['"', '\'']),
            // A template, such as `{"n": ...}`, may follow the answer.
            Some(_) if span.contains("...") || span.contains(": <") => false,
            Some(Value::Object(fields)) => {
                span.starts_with('{')
                    && fields
                        .keys()
                        .take(MAX_KEYS_COMPARED)
                        .any(|key| has_key(span, key))
            }
            Some(_) => {
                span.starts_with('[')
                    && inside.starts_with(|first: char| first == '"' || first.is_ascii_digit())
            }
        };
        if is_an_attempt {
            self.malformed = parse(span).err();
        }
    }

    fn fail(&mut self, why: String) {
        self.error.get_or_insert(why);
    }

    fn parse_and_push(&mut self, text: &str) {
        match parse(text) {
            Ok(value) => self.push(value),
            Err(why) => self.fail(why),
        }
    }

    fn search_fence(&mut self, fence: &Fence) {
        let content = fence.content.trim();
        let is_collection = content.starts_with(['{', '[']);
        let is_well_formed = is_json(content);
        let is_broken_json_block = is_collection
            && fence.language == "json"
            && !is_well_formed
            && Self::in_prose(content).values.is_empty();
        if is_well_formed && !is_collection && !fence.is_closed {
            // `12` may be the start of `125`.
            self.fail("a code fence that is cut short".into());
        } else if is_broken_json_block {
            self.search(content);
            self.malformed = parse(content).err();
        } else if is_well_formed || DATA_LANGUAGES.contains(&fence.language.as_str()) {
            self.search(content);
        } else {
            self.doubtful.extend(Self::in_prose(content).values);
        }
    }

    fn in_prose(prose: &str) -> Self {
        let mut found = Self::default();
        found.search(prose);
        found
    }

    fn search(&mut self, prose: &str) {
        if is_json(prose) {
            return self.parse_and_push(prose);
        }
        let mut has_json = false;
        for TextSpan { range, kind } in spans(prose) {
            let span = &prose[range.clone()];
            match kind {
                SpanKind::Json => {
                    has_json = true;
                    self.classify_json_span(prose, range);
                }
                // A bracket alone, as in a smiley before a fence, matters only if no value follows
                // it.
                SpanKind::CutShort if span.trim_end() == "[" => {
                    self.malformed = Some("a list that is cut short".into())
                }
                SpanKind::CutShort | SpanKind::Unclosed => {
                    self.fail(format!("JSON that is cut short: {}", clip(span, 60)))
                }
                SpanKind::Bracketed => self.record_malformed(span),
                SpanKind::StrayCloser if has_json => {
                    self.fail(format!("a piece of JSON that ends with a stray `{span}`"))
                }
                SpanKind::StrayCloser | SpanKind::Quoted => {}
            }
        }
    }

    /// Decides whether well-formed JSON in prose is a candidate, is doubtful, or is only prose.
    /// Prose has brackets of its own: `[1]` is a citation, `[ ]` is a check box, and `a["b"]` is
    /// code.
    fn classify_json_span(&mut self, prose: &str, range: Range<usize>) {
        let value = match parse(&prose[range.clone()]) {
            Ok(value) => value,
            Err(why) => return self.fail(why),
        };
        let before = &prose[..range.start];
        let after = &prose[range.end..];
        // As in `a[0]` or `f(x)["b"]`.
        let is_subscript =
            before.ends_with(|last: char| last.is_ascii_alphanumeric() || "_)]".contains(last));
        let may_be_prose = match &value {
            Value::Array(items) => {
                let is_key = is_subscript && matches!(items[..], [Value::String(_)]);
                is_key || items.iter().all(Value::is_number)
            }
            Value::Object(fields) => fields.is_empty(),
            _ => false,
        };
        let has_several_items = value.as_array().is_some_and(|items| items.len() > 1);
        let is_presented_as_value = || {
            let is_a_finding = has_several_items && ends_with_word(before, &FINDING_WORDS);
            !is_subscript && (is_a_finding || is_set_off(before, after))
        };
        if !may_be_prose || is_presented_as_value() {
            self.push(value);
        } else if has_several_items && !ends_with_word(before, &CITING_WORDS) {
            self.doubtful.push(value);
        }
    }
}

/// Whether the span between these two texts is on a line of its own, or is introduced as a value.
fn is_set_off(before: &str, after: &str) -> bool {
    const DECORATION: [char; 5] = [' ', '\t', '\r', '`', '*'];
    let before = before.trim_end_matches(DECORATION);
    let after = after.trim_start_matches(DECORATION);
    let starts_line = before.is_empty() || before.ends_with('\n');
    let ends_line = after.is_empty() || after.starts_with('\n');
    let is_introduced = before.ends_with([':', '：', '='])
        || before.ends_with("```json")
        || ends_with_word(before, &INTRODUCING_WORDS);
    let is_link_or_citation = after.starts_with('(') || ends_with_word(before, &CITING_WORDS);
    (starts_line && ends_line) || (is_introduced && !is_link_or_citation)
}

/// Whether the last word of `before` is one of these `words`.
fn ends_with_word(before: &str, words: &[&str]) -> bool {
    let last_word = before
        .trim_end_matches([' ', ':', '*', '`'])
        .rsplit(|c: char| !c.is_alphabetic())
        .next();
    words
        .iter()
        .any(|word| last_word.is_some_and(|last| last.eq_ignore_ascii_case(word)))
}

/// Whether the key stands before a colon in this malformed object, in any kind of quotes or in
/// none.
fn has_key(span: &str, key: &str) -> bool {
    span.split(':').any(|before| {
        let rest = before.trim_end_matches([' ', '"', '\'']).strip_suffix(key);
        rest.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
    })
}

/// An error completes the sentence "the answer holds …".
fn parse(text: &str) -> Result<Value, String> {
    let too_deep = || format!("JSON that nests more than {MAX_JSON_DEPTH} levels deep");
    if let Some((_, number)) = unreadable::first_inexact_number(text.as_bytes()) {
        return Err(unreadable::describe_number(number));
    }
    match serde_json::from_str(text) {
        Ok(value) if a2a_types::is_too_deep(&value) => Err(too_deep()),
        Ok(value) => Ok(json::normalised(value)),
        Err(error) => Err(format!(
            "JSON that is not well-formed ({error}): {}",
            clip(text, 60)
        )),
    }
}
