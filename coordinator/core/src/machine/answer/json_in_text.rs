//! Finds the JSON in a text: the whole of it, or else whatever its code fences and its prose hold. Nothing is repaired.

use super::markdown::{Fence, MarkdownCode};
use super::spans::{SpanKind, is_json, spans};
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
const INTRODUCERS: [&str; 4] = ["is", "are", "was", "were"];
/// These introduce a list too, if it has several items. "None were found [1]" cites.
const FINDING_WORDS: [&str; 5] = ["be", "found", "got", "gives", "returns"];
/// After one of these, it is a citation.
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

#[derive(Debug, Default)]
pub(crate) struct JsonInText {
    /// Each of these may be what the writer meant.
    pub values: Vec<Value>,
    /// These are too doubtful to be taken, such as an object in a program. But another value cannot win against one.
    pub doubtful: Vec<Value>,
    /// Set if some JSON is cut short or malformed. That may be what the writer meant, so nothing else can be trusted.
    /// The words follow "holds".
    pub fault: Option<String>,
    /// Malformed JSON that no value has followed yet. If one does, this was a draft or a template.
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
            found.take(bare);
        } else {
            let mut searched = 0;
            for fence in MarkdownCode::in_text(text).fences {
                // JSON that starts on the fence's own line reads as its language, so such a block is searched as prose.
                let first_line = text[fence.range.clone()].lines().next().unwrap_or_default();
                if first_line.contains(['{', '[']) {
                    continue;
                }
                found.search(&text[searched..fence.range.start]);
                found.search_fence(&fence);
                searched = fence.range.end;
            }
            found.search(&text[searched..]);
        }
        found.fault = found.fault.or(found.malformed.take());
        found
    }

    fn push(&mut self, value: Value) {
        self.malformed = None;
        self.values.push(value);
    }

    /// Notes a bracketed span that is not JSON, if it may be a failed try at the answer.
    fn note_malformed(&mut self, span: &str) {
        if self.malformed.is_some() {
            return;
        }
        let inside =
            span.trim_start_matches(|one: char| one == '{' || one == '[' || one.is_whitespace());
        let is_a_try = match self.values.last() {
            None => inside.starts_with(['"', '\'']),
            // A template, such as `{"n": ...}`, may follow the answer.
            Some(_) if span.contains("...") || span.contains(": <") => false,
            Some(Value::Object(fields)) => {
                span.starts_with('{') && fields.keys().take(20).any(|key| has_key(span, key))
            }
            Some(_) => {
                span.starts_with('[')
                    && inside.starts_with(|first: char| first == '"' || first.is_ascii_digit())
            }
        };
        self.malformed = is_a_try.then(|| parse(span).err()).flatten();
    }

    fn fail(&mut self, why: String) {
        self.fault.get_or_insert(why);
    }

    fn take(&mut self, text: &str) {
        match parse(text) {
            Ok(value) => self.push(value),
            Err(why) => self.fail(why),
        }
    }

    fn search_fence(&mut self, fence: &Fence) {
        let content = fence.content.trim();
        let is_collection = content.starts_with(['{', '[']);
        if is_json(content) && !is_collection && !fence.is_closed {
            self.fail("a code fence that is cut short".into());
        } else if is_collection
            && fence.language == "json"
            && !is_json(content)
            && Self::of_prose(content).values.is_empty()
        {
            self.search(content);
            self.malformed = parse(content).err();
        } else if is_json(content) || DATA_LANGUAGES.contains(&fence.language.as_str()) {
            self.search(content);
        } else {
            self.doubtful.extend(Self::of_prose(content).values);
        }
    }

    fn of_prose(prose: &str) -> Self {
        let mut found = Self::default();
        found.search(prose);
        found
    }

    fn search(&mut self, prose: &str) {
        if is_json(prose) {
            return self.take(prose);
        }
        let mut has_json = false;
        for (range, kind) in spans(prose) {
            let span = &prose[range.clone()];
            match kind {
                SpanKind::Json => {
                    has_json = true;
                    self.weigh(prose, range);
                }
                // A bracket alone, as in a smiley before a fence, matters only if no value follows it.
                SpanKind::CutShort if span.trim_end() == "[" => {
                    self.malformed = Some("a list that is cut short".into())
                }
                SpanKind::CutShort | SpanKind::Unclosed => {
                    self.fail(format!("JSON that is cut short: {}", clip(span, 60)))
                }
                SpanKind::Bracketed => self.note_malformed(span),
                SpanKind::StrayCloser if has_json => {
                    self.fail(format!("a piece of JSON that ends with a stray `{span}`"))
                }
                SpanKind::StrayCloser | SpanKind::Quoted => {}
            }
        }
    }

    /// Prose has brackets of its own that are well-formed JSON: `[1]` cites, `[ ]` is a check box, `a["b"]` is code.
    fn weigh(&mut self, prose: &str, range: Range<usize>) {
        let value = match parse(&prose[range.clone()]) {
            Ok(value) => value,
            Err(why) => return self.fail(why),
        };
        let before = &prose[..range.start];
        let after = &prose[range.end..];
        let is_index =
            before.ends_with(|last: char| last.is_ascii_alphanumeric() || "_)]".contains(last));
        let (may_be_prose, length) = match &value {
            Value::Array(items) => {
                let is_key = is_index && matches!(items[..], [Value::String(_)]);
                (is_key || items.iter().all(Value::is_number), items.len())
            }
            other => (other.as_object().is_some_and(|fields| fields.is_empty()), 0),
        };
        let is_found = length > 1 && follows_any(before, &FINDING_WORDS);
        if !may_be_prose || !is_index && (is_found || is_set_off(before, after)) {
            self.push(value);
        } else if length > 1 && !follows_any(before, &CITING_WORDS) {
            self.doubtful.push(value);
        }
    }
}

/// Whether what stands between these two texts is on a line of its own, or is introduced as a value.
fn is_set_off(before: &str, after: &str) -> bool {
    const DECORATION: [char; 5] = [' ', '\t', '\r', '`', '*'];
    let before = before.trim_end_matches(DECORATION);
    let after = after.trim_start_matches(DECORATION);
    let starts_line = before.is_empty() || before.ends_with('\n');
    let ends_line = after.is_empty() || after.starts_with('\n');
    let is_introduced = before.ends_with([':', '：', '='])
        || before.ends_with("```json")
        || follows_any(before, &INTRODUCERS);
    starts_line && ends_line
        || is_introduced && !after.starts_with('(') && !follows_any(before, &CITING_WORDS)
}

/// Whether the last word `before` a value is one of these.
fn follows_any(before: &str, words: &[&str]) -> bool {
    let last_word = before
        .trim_end_matches([' ', ':', '*', '`'])
        .rsplit(|one: char| !one.is_alphabetic())
        .next();
    words
        .iter()
        .any(|word| last_word.is_some_and(|last| last.eq_ignore_ascii_case(word)))
}

/// Whether the key stands before a colon in this malformed object, in any kind of quotes or in none.
fn has_key(span: &str, key: &str) -> bool {
    span.split(':').any(|before| {
        let rest = before.trim_end_matches([' ', '"', '\'']).strip_suffix(key);
        rest.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
    })
}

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
