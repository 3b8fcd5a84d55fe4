//! Writes an answer's parts so that nothing in them, or in the result, is stored twice.
//!
//! Every text part is a byte range of one *whole text*. That is the strings of the result, one
//! after another, followed by the stored text. If the result is itself a range of the stored text,
//! the whole text is the stored text alone.

use crate::frameworks::{WRAPPER_KEY, typed_output};
use crate::machine::answer::markdown::MarkdownCode;
use crate::machine::answer::spans::{SpanKind, spans};
use crate::plan::json::{is_identical, is_normalised, normalised};
use a2a_types::{Content, Metadata, Part};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// How many bytes are searched for repeats in one answer, at most. Each text searches all the
/// longer ones, so the work would otherwise grow with the square of their number.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

/// A part, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum KeptPart {
    /// A data part whose value is the result.
    Result,
    /// A data part whose value is the result in a framework's wrapper.
    WrappedResult,
    /// A text part: where it starts and ends in the whole text.
    Text(usize, usize),
    /// The part at this position in a result of `expect: parts`.
    Item(usize),
    /// One of the first three, with the other fields of its part.
    With(Box<DescribedPart>),
    /// Data or a file that the result does not hold.
    Part(Box<Part>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DescribedPart {
    content: KeptPart,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filename: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
}

impl KeptPart {
    /// `None` if it refers to something that is not there.
    pub(super) fn read(&self, whole_text: &str, result: &Value) -> Option<Part> {
        Some(match self {
            Self::Result => Part::data(result.clone()),
            Self::WrappedResult => Part::data(json!({WRAPPER_KEY: result})),
            Self::Text(start, end) => Part::text(whole_text.get(*start..*end)?),
            Self::Item(position) => Part::deserialize(result.get(*position)?).ok()?,
            Self::With(described) => Part {
                content: described.content.read(whole_text, result)?.content,
                metadata: described.metadata.clone(),
                filename: described.filename.clone(),
                media_type: described.media_type.clone(),
            },
            Self::Part(part) => Part::clone(part),
        })
    }
}

/// Where the result starts and ends in the stored text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResultRange {
    /// The result is that text.
    Text(usize, usize),
    /// The result is the value of that JSON, with `3.0` as `3`.
    Json(usize, usize),
}

impl ResultRange {
    pub(super) fn read(self, text: &str) -> Option<Value> {
        match self {
            Self::Text(start, end) => Some(text.get(start..end)?.into()),
            Self::Json(start, end) => serde_json::from_str(text.get(start..end)?)
                .ok()
                .map(normalised),
        }
    }

    pub(super) fn length(self) -> usize {
        let (Self::Text(start, end) | Self::Json(start, end)) = self;
        end - start
    }

    fn moved_by(self, offset: usize) -> Self {
        match self {
            Self::Text(start, end) => Self::Text(start + offset, end + offset),
            Self::Json(start, end) => Self::Json(start + offset, end + offset),
        }
    }

    /// Where the text holds the result, if it does.
    fn find(text: &str, result: &Value) -> Option<Self> {
        if let Value::String(wanted) = result
            && let Some(start) = text.find(wanted.as_str())
        {
            return Some(Self::Text(start, start + wanted.len()));
        }
        let wanted_kind = match result {
            Value::String(_) => SpanKind::Quoted,
            _ => SpanKind::Json,
        };
        let find_in = |section: Range<usize>| {
            spans(&text[section.clone()])
                .filter(|span| span.kind == wanted_kind)
                .map(|span| Self::Json(span.range.start, span.range.end).moved_by(section.start))
                .find(|range| range.read(text).is_some_and(|it| is_identical(&it, result)))
        };
        // A stray bracket or quote hides what follows it, but not past the edge of a code fence.
        find_in(0..text.len()).or_else(|| {
            let fences = MarkdownCode::in_text(text).fences.into_iter();
            let mut edges = vec![0];
            edges.extend(fences.flat_map(|fence| [fence.range.start, fence.range.end]));
            edges.push(text.len());
            edges.windows(2).find_map(|pair| find_in(pair[0]..pair[1]))
        })
    }
}

/// The whole text of an answer that is being stored.
#[derive(Default)]
pub(super) struct SharedText<'a> {
    whole: String,
    /// How much of it is the result's strings.
    result_bytes: usize,
    result_at: Option<ResultRange>,
    /// Where each of the answer's texts starts in it.
    starts: BTreeMap<&'a str, usize>,
}

impl<'a> SharedText<'a> {
    pub(super) fn of(texts: impl Iterator<Item = &'a str>, result: &Value) -> Self {
        let mut shared = Self::default();
        let mut texts: Vec<_> = texts.collect();
        // A text can only be a part of a longer one.
        texts.sort_by_key(|text| Reverse(text.len()));
        let Some(longest) = texts.first() else {
            return shared;
        };

        let is_worth_finding = match result {
            Value::String(text) => !text.is_empty() && text.len() < longest.len(),
            other => other.is_array() || other.is_object(),
        };
        let holder = texts
            .iter()
            .filter(|_| is_worth_finding)
            .find_map(|text| Some((*text, ResultRange::find(text, result)?)))
            .filter(|(text, _)| result != text);
        if holder.is_none() {
            append_strings(&mut shared.whole, result);
            shared.result_bytes = shared.whole.len();
        }

        let mut searched_bytes = 0;
        for text in texts {
            if shared.starts.contains_key(text) {
                continue;
            }
            let found = if shared.whole.starts_with(text) {
                Some(0)
            } else {
                searched_bytes += shared.whole.len();
                let may_search = searched_bytes <= MAX_SEARCHED_BYTES;
                may_search.then(|| shared.whole.find(text)).flatten()
            };
            let start = found.unwrap_or_else(|| {
                shared.whole.push_str(text);
                shared.whole.len() - text.len()
            });
            shared.starts.insert(text, start);
        }
        shared.result_at = holder.map(|(text, range)| range.moved_by(shared.starts[text]));
        shared
    }

    /// The text to store, and where the result is in it.
    pub(super) fn into_stored(self) -> (String, Option<ResultRange>) {
        (self.whole[self.result_bytes..].to_owned(), self.result_at)
    }
}

/// The reverse of [`SharedText::into_stored`].
pub(super) fn whole_text<'a>(
    stored: &'a str,
    result_at: Option<ResultRange>,
    result: &Value,
) -> Cow<'a, str> {
    if result_at.is_some() {
        return stored.into();
    }
    let mut whole = String::new();
    append_strings(&mut whole, result);
    (whole + stored).into()
}

/// Appends every string in the value, in order, but not the keys.
fn append_strings(whole: &mut String, value: &Value) {
    match value {
        Value::String(text) => whole.push_str(text),
        Value::Array(items) => items.iter().for_each(|item| append_strings(whole, item)),
        Value::Object(fields) => fields.values().for_each(|item| append_strings(whole, item)),
        _ => {}
    }
}

/// Turns the parts of one answer into what is stored for them.
pub(super) struct PartWriter<'a> {
    shared: &'a SharedText<'a>,
    result: &'a Value,
    /// The positions of the result's items, once a part has been looked for among them.
    items: Option<HashMap<&'a Value, usize>>,
}

impl<'a> PartWriter<'a> {
    pub(super) fn new(shared: &'a SharedText<'a>, result: &'a Value) -> Self {
        Self {
            shared,
            result,
            items: None,
        }
    }

    pub(super) fn write(&mut self, part: &Part) -> KeptPart {
        let content = match &part.content {
            Content::Text(text) => {
                let start = self.shared.starts[text.as_str()];
                KeptPart::Text(start, start + text.len())
            }
            Content::Data(data) if self.is_result(data) => KeptPart::Result,
            _ if typed_output(part).is_some_and(|inner| self.is_result(inner)) => {
                KeptPart::WrappedResult
            }
            _ => {
                return match self.position_in_result(part) {
                    Some(position) => KeptPart::Item(position),
                    None => KeptPart::Part(Box::new(part.clone())),
                };
            }
        };
        if part.metadata.is_empty() && part.filename.is_none() && part.media_type.is_none() {
            return content;
        }
        KeptPart::With(Box::new(DescribedPart {
            content,
            metadata: part.metadata.clone(),
            filename: part.filename.clone(),
            media_type: part.media_type.clone(),
        }))
    }

    /// Every reading of data turns `3.0` into `3`, so the difference need not be kept.
    fn is_result(&self, data: &Value) -> bool {
        is_identical(data, self.result)
            || !is_normalised(data) && is_identical(&normalised(data.clone()), self.result)
    }

    fn position_in_result(&mut self, part: &Part) -> Option<usize> {
        let items = self.result.as_array()?;
        let written = normalised(json!(part));
        let positions = self
            .items
            .get_or_insert_with(|| items.iter().zip(0..).collect());
        let position = *positions.get(&written)?;
        is_identical(&items[position], &written).then_some(position)
    }
}

/// The length of the value's JSON, which is not made.
pub(super) fn json_length(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("an answer is plain JSON");
    counter.0
}
