//! Gives the value that a step expects, from the documents that hold the answer.

use super::documents::{AnswerDocument, UNCLEAR_PIECES};
use super::source::AnswerSource;
use super::{AnswerViolation, FoundIn, JsonInText};
use crate::frameworks::{WRAPPER_KEY, typed_output};
use crate::plan::{Expect, Schema, json};
use a2a_types::{Part, unreadable};
use serde_json::Value;

/// This many unclear pieces of fewer than [`MIN_DOCUMENT_CHARS`] show that the agent sent tokens.
const MIN_TOKEN_PIECES: usize = 3;
const MIN_DOCUMENT_CHARS: usize = 4;
const PICK_ONE: &str = "if they are in different artifacts, `artifact: NAME` picks one";

impl AnswerSource<'_> {
    pub(super) fn value(&self, expect: &Expect) -> Result<Value, String> {
        match expect {
            Expect::Text => self
                .text()?
                .ok_or_else(|| "the answer has no text part".to_owned()),
            Expect::Parts => {
                let parts: Vec<_> = self
                    .documents
                    .iter()
                    .map(AnswerDocument::cleaned_parts)
                    .collect::<Result<_, _>>()?;
                serde_json::to_value(parts.concat())
                    .map(json::normalised)
                    .map_err(|error| error.to_string())
            }
            Expect::Any | Expect::Published => {
                match single_distinct(data_values(&self.documents, None), "data parts")? {
                    Some(value) => Ok(value),
                    None => Ok(self.text()?.unwrap_or_default()),
                }
            }
            Expect::Schema(schema) => self.single_valid_value(schema),
        }
    }

    /// The documents' texts, with a line break between them. `None` if there is no text part.
    fn text(&self) -> Result<Option<Value>, String> {
        let is_token = |document: &&AnswerDocument<'_>| {
            let is_short = |text: &str| text.chars().count() < MIN_DOCUMENT_CHARS;
            document.may_continue_previous && document.nonblank_text().is_some_and(is_short)
        };
        let look_like_tokens = self.documents.iter().filter(is_token).count() >= MIN_TOKEN_PIECES;
        let are_artifacts = self.found_in == Some(FoundIn::Artifacts);
        let mut texts = Vec::new();
        for document in &self.documents {
            if let Err(why) = &document.text {
                return Err(why.clone());
            }
            // The specification makes artifacts separate. That is trusted unless they have one
            // name, or are as short as tokens.
            let is_surely_separate =
                are_artifacts && !document.shares_previous_name && !look_like_tokens;
            if document.may_continue_previous && !is_surely_separate {
                return Err(UNCLEAR_PIECES.into());
            }
            if let Some(text) = document.nonblank_text() {
                texts.push(text);
            }
        }
        if !texts.is_empty() {
            return Ok(Some(texts.join("\n").into()));
        }
        // A blank text part is still a text.
        let blank = self.documents.iter().find(|document| {
            let mut texts = document.raw_texts().peekable();
            texts.peek().is_some() && texts.all(|text| text.trim().is_empty())
        });
        Ok(blank.and_then(|document| Some(document.text.as_deref().ok()?.into())))
    }

    /// The one distinct value that passes the schema, among the data parts and the JSON in the
    /// text.
    fn single_valid_value(&self, schema: &Schema) -> Result<Value, String> {
        let is_valid = |value: &Value| schema.check(value).is_ok();
        let (valid_data, invalid_data): (Vec<_>, Vec<_>) =
            data_values(&self.documents, Some(schema)).partition(is_valid);
        if let Some(unreadable) = invalid_data
            .iter()
            .find_map(unreadable::describe_first_mark)
        {
            return Err(format!("the answer holds {unreadable}"));
        }
        // A valid data part is complete and deliberate, whatever the text around it holds. A value
        // from text gets further checks.
        let is_from_text = valid_data.is_empty();
        let in_text = json_in(&self.documents);
        let in_earlier = json_in(&self.earlier);
        if is_from_text && let Some(why) = in_text.error.or(in_earlier.error) {
            return Err(why);
        }

        let invalid_at_end = in_text
            .values
            .iter()
            .rev()
            .take_while(|value| !is_valid(value))
            .count();
        let (valid_text, invalid_text): (Vec<_>, Vec<_>) =
            in_text.values.into_iter().partition(is_valid);
        let valid = valid_data.into_iter().chain(valid_text);
        let Some(result) = single_distinct(valid, "valid results")? else {
            return Err(why_none_is_valid(
                invalid_data.first().or(invalid_text.first()),
                schema,
            ));
        };
        if !is_from_text {
            return Ok(result);
        }

        // The valid value may be a draft, which the agent then corrected with one that is not
        // valid.
        let correction = invalid_text
            .iter()
            .rev()
            .take(invalid_at_end)
            .find(|later| resembles(later, &result));
        if let Some(correction) = correction
            && let Err(violation) = schema.check(correction)
        {
            return Err(format!(
                "the answer's last value fails its schema {violation}"
            ));
        }
        let has_competitor = in_text
            .doubtful
            .iter()
            .chain(&in_earlier.doubtful)
            .filter(|doubtful| resembles(doubtful, &result))
            .chain(&in_earlier.values)
            .any(|other| *other != result && is_valid(other));
        if has_competitor {
            return Err("the answer holds several different valid results".into());
        }
        if result.is_number()
            && self
                .documents
                .iter()
                .any(|document| document.may_continue_number)
        {
            return Err(UNCLEAR_PIECES.into());
        }
        Ok(result)
    }

    /// How the first candidate fails the schema, if they all do.
    pub(super) fn first_violation(&self, schema: &Schema) -> Option<AnswerViolation> {
        let candidates: Vec<_> = data_values(&self.documents, Some(schema))
            .chain(json_in(&self.documents).values)
            .collect();
        if candidates
            .iter()
            .any(|candidate| schema.check(candidate).is_ok())
        {
            return None;
        }
        let value = candidates.into_iter().next()?;
        let violation = schema.check(&value).err()?;
        Some(AnswerViolation {
            value,
            pointer: violation.pointer,
            message: violation.message,
        })
    }
}

fn why_none_is_valid(first_candidate: Option<&Value>, schema: &Schema) -> String {
    match first_candidate.and_then(|value| schema.check(value).err()) {
        Some(violation) => format!("the answer fails its schema {violation}"),
        None => "the answer has no data part, and no well-formed JSON in its text".to_owned(),
    }
}

/// Whether the two could be versions of one answer: two lists, or two objects that have a key in
/// common.
fn resembles(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one.keys().any(|key| other.contains_key(key)),
        _ => one.is_array() && other.is_array(),
    }
}

/// The values of the data parts, taken out of any framework's wrapper. The wrapper stays if the
/// `schema` describes the wrapper itself.
fn data_values<'a>(
    documents: &'a [AnswerDocument<'_>],
    schema: Option<&'a Schema>,
) -> impl Iterator<Item = Value> {
    let value_of = move |part: &'a Part| {
        let wants_wrapper = |inner: &Value| {
            inner.get(WRAPPER_KEY).is_none()
                && schema.is_some_and(|schema| schema.mentions_key(WRAPPER_KEY))
        };
        typed_output(part)
            .filter(|inner| !wants_wrapper(inner))
            .or(part.as_data())
    };
    let parts = documents.iter().flat_map(|document| &document.parts);
    parts
        .filter_map(move |part| value_of(part))
        .cloned()
        .map(json::normalised)
}

/// All the JSON in the documents' texts. Its error is a complete sentence, unlike that of
/// [`JsonInText::find`].
fn json_in(documents: &[AnswerDocument<'_>]) -> JsonInText {
    let mut all = JsonInText::default();
    for document in documents {
        let found = document
            .nonblank_text()
            .map(JsonInText::find)
            .unwrap_or_default();
        all.values.extend(found.values);
        all.doubtful.extend(found.doubtful);
        if all.error.is_none() {
            all.error = match found.error {
                Some(what) => Some(format!("the answer holds {what}")),
                None => document.text.as_ref().err().cloned(),
            };
        }
    }
    all
}

/// The value that all of these are equal to, or `None` if there are none. `what` names them in the
/// error if they differ.
fn single_distinct(
    mut values: impl Iterator<Item = Value>,
    what: &str,
) -> Result<Option<Value>, String> {
    let first = values.next();
    if values.any(|other| Some(&other) != first.as_ref()) {
        return Err(format!(
            "the answer holds several different {what}; {PICK_ONE}"
        ));
    }
    Ok(first)
}
