//! Gives the value that a step expects, from the documents that hold the answer.

use super::documents::{AnswerDocument, UNCLEAR_PIECES};
use super::source::AnswerSource;
use super::{Flaw, FoundIn, JsonInText};
use crate::frameworks::{WRAPPER_KEY, typed_output};
use crate::plan::{Expect, Schema, json};
use a2a_types::{Part, unreadable};
use serde_json::Value;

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
                match only(data(&self.documents, None), "data parts")? {
                    Some(value) => Ok(value),
                    None => Ok(self.text()?.unwrap_or_default()),
                }
            }
            Expect::Schema(schema) => self.only_valid(schema),
        }
    }

    /// The documents' texts, with a line break between them.
    fn text(&self) -> Result<Option<Value>, String> {
        let mut texts = Vec::new();
        let is_scrap = |one: &&AnswerDocument<'_>| {
            one.may_continue_previous
                && one
                    .nonblank_text()
                    .is_some_and(|text| text.chars().count() < 4)
        };
        let look_like_tokens = self.documents.iter().filter(is_scrap).count() >= 3;
        for document in &self.documents {
            document.text.as_ref()?;
            // Artifacts are separate by the specification, unless they have one name or are as short as tokens.
            let is_artifact = self.found_in == Some(FoundIn::Artifacts);
            if document.may_continue_previous
                && (!is_artifact || document.shares_previous_name || look_like_tokens)
            {
                return Err(UNCLEAR_PIECES.into());
            }
            texts.extend(document.nonblank_text());
        }
        let mut parts = self.documents.iter().flat_map(|document| &document.parts);
        Ok(match texts[..] {
            [] => parts.find_map(|part| part.as_text()).map(Value::from),
            _ => Some(texts.join("\n").into()),
        })
    }

    fn only_valid(&self, schema: &Schema) -> Result<Value, String> {
        let is_valid = |value: &Value| schema.check(value).is_ok();
        let in_data: Vec<_> = data(&self.documents, Some(schema)).collect();
        let in_text = json_in(&self.documents);
        let earlier = json_in(&self.earlier);
        let (valid_data, invalid_data): (Vec<_>, Vec<_>) = in_data.into_iter().partition(is_valid);
        // A data part is whole and is meant, whatever the text around it holds.
        let text_fault = in_text
            .fault
            .or(earlier.fault)
            .filter(|_| valid_data.is_empty());
        if let Some(fault) = invalid_data.iter().find_map(unreadable::fault_in) {
            return Err(format!("the answer holds {fault}"));
        } else if let Some(fault) = text_fault {
            return Err(fault);
        }
        let is_from_text = valid_data.is_empty();
        let after_last_valid = in_text
            .values
            .iter()
            .rposition(is_valid)
            .map_or(0, |position| position + 1);
        let later_invalid = in_text.values.len() - after_last_valid;
        let (valid_text, invalid_text): (Vec<_>, Vec<_>) =
            in_text.values.into_iter().partition(is_valid);
        let Some(result) = only(valid_data.into_iter().chain(valid_text), "valid results")? else {
            return Err(
                match invalid_data
                    .iter()
                    .chain(&invalid_text)
                    .find_map(|value| schema.check(value).err())
                {
                    Some(violation) => format!("the answer fails its schema {violation}"),
                    None => "the answer has no data part, and no well-formed JSON in its text"
                        .to_owned(),
                },
            );
        };
        // A valid value may be a draft, which the agent went on to correct with one that is not valid.
        let correction = invalid_text
            .iter()
            .rev()
            .take(later_invalid)
            .find(|later| resembles(later, &result));
        let doubtful = in_text
            .doubtful
            .iter()
            .chain(&earlier.doubtful)
            .filter(|rival| resembles(rival, &result));
        if let Some(violation) = correction
            .filter(|_| is_from_text)
            .and_then(|later| schema.check(later).err())
        {
            return Err(format!(
                "the answer's last value fails its schema {violation}"
            ));
        } else if is_from_text
            && doubtful
                .chain(&earlier.values)
                .any(|rival| *rival != result && is_valid(rival))
        {
            return Err("the answer holds several different valid results".into());
        } else if is_from_text
            && result.is_number()
            && self.documents.iter().any(|one| one.may_continue_number)
        {
            return Err(UNCLEAR_PIECES.into());
        }
        Ok(result)
    }

    /// How the first candidate fails the schema, if they all do.
    pub(super) fn flaw(&self, schema: &Schema) -> Option<Flaw> {
        let candidates: Vec<_> = data(&self.documents, Some(schema))
            .chain(json_in(&self.documents).values)
            .collect();
        let all_fail = candidates
            .iter()
            .all(|candidate| schema.check(candidate).is_err());
        let value = candidates.into_iter().next().filter(|_| all_fail)?;
        schema.check(&value).err().map(|fault| Flaw {
            value,
            pointer: fault.pointer,
            message: fault.message,
        })
    }
}

/// Whether the two could be versions of one answer: two lists, or two objects that have a key in common.
fn resembles(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one.keys().any(|key| other.contains_key(key)),
        _ => one.is_array() && other.is_array(),
    }
}

/// The values of the data parts, out of any framework's wrapper. A `schema` that describes the wrapper gets that.
fn data<'a>(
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

/// All the JSON in the documents' texts. Its `fault` is a whole reason.
fn json_in(documents: &[AnswerDocument<'_>]) -> JsonInText {
    let mut all = JsonInText::default();
    for document in documents {
        let found = document
            .nonblank_text()
            .map(JsonInText::find)
            .unwrap_or_default();
        all.values.extend(found.values);
        all.doubtful.extend(found.doubtful);
        let fault = found.fault.map(|fault| format!("the answer holds {fault}"));
        all.fault = all
            .fault
            .or(fault)
            .or_else(|| document.text.as_ref().err().cloned());
    }
    all
}

/// The one distinct value, if there is any.
fn only(mut values: impl Iterator<Item = Value>, what: &str) -> Result<Option<Value>, String> {
    let first = values.next();
    if values.any(|other| Some(&other) != first.as_ref()) {
        return Err(format!(
            "the answer holds several different {what}; {PICK_ONE}"
        ));
    }
    Ok(first)
}
