//! Finds the result in a person's reply to an `ask` step.
//!
//! A reply is read as an agent's answer is. But people do not type JSON, so a text that gives no
//! result that way gets a second reading, as a whole: `Lisbon` is a string, `yes` is `true`, and
//! `RED` is the `enum`'s `red`. Nothing is picked out of a sentence, so `not 42` is no number.

use super::{Answer, AnswerOrigin, JsonInText};
use crate::plan::{Expect, Schema};
use a2a_types::{Content, Part, unreadable};
use serde_json::Value;

/// The result that the reply gives, or else why it gives none.
pub(in crate::machine) fn read_reply(parts: &[Part], expect: &Expect) -> Result<Value, String> {
    let text = whole_text(parts);
    if text.as_deref() == Some("") {
        return Err("it is empty".into());
    }
    let value = match (expect, text) {
        // A person has no reasoning to leave out, so their text is taken as it is.
        (Expect::Text | Expect::Any, Some(text)) => text.into(),
        (Expect::Text, None) => match read_as_answer(parts, &Expect::Any) {
            Ok(Value::String(text)) if !text.trim().is_empty() => text.into(),
            _ => read_as_answer(parts, expect)?,
        },
        (Expect::Schema(schema), Some(text)) => match read_as_answer(parts, expect) {
            Ok(value) => value,
            Err(why) => read_typed_text(&text, schema, why)?,
        },
        _ => read_as_answer(parts, expect)?,
    };
    match unreadable::describe_first_mark(&value) {
        Some(unreadable) => Err(format!("it holds {unreadable}")),
        None => Ok(value),
    }
}

/// The reply's text without the space around it, if the reply has nothing but text.
fn whole_text(parts: &[Part]) -> Option<String> {
    let mut texts = Vec::new();
    for part in parts {
        match &part.content {
            Content::Text(text) => texts.push(text.as_str()),
            _ => return None,
        }
    }
    Some(texts.join("\n").trim().to_owned())
}

fn read_as_answer(parts: &[Part], expect: &Expect) -> Result<Value, String> {
    let answer = Answer {
        message: parts.to_vec(),
        origin: AnswerOrigin::Reply,
        ..Answer::default()
    };
    Ok(answer.result(expect, None)?.value)
}

/// The second reading. `why_not_json` says why the first gave no result.
fn read_typed_text(text: &str, schema: &Schema, why_not_json: String) -> Result<Value, String> {
    let as_string = Value::from(text);
    let Err(violation) = schema.check(&as_string) else {
        return Ok(as_string);
    };
    let document = schema.to_json();
    let mut meanings = enum_member(text, &document)
        .into_iter()
        .chain(yes_or_no(text).map(Value::Bool));
    if let Some(value) = meanings.find(|value| schema.check(value).is_ok()) {
        return Ok(value);
    }

    // Give the reason that fits what the person seems to have meant.
    let json = JsonInText::find(text);
    let has_json = !json.values.is_empty() || json.error.is_some();
    if has_json && document["type"] != "string" {
        Err(why_not_json)
    } else {
        Err(violation.message)
    }
}

/// The member of the schema's `enum` that differs from the text only in case, if just one does.
fn enum_member(text: &str, schema: &Value) -> Option<Value> {
    let text = text.to_lowercase();
    let mut members = schema["enum"].as_array()?.iter().filter(|member| {
        member
            .as_str()
            .is_some_and(|member| member.to_lowercase() == text)
    });
    let first = members.next()?;
    members.next().is_none().then(|| first.clone())
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}
