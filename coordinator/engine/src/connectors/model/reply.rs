//! Reads the body of a response that a model's server sent with a success status.

use crate::connectors::token_usage;
use a2a_types::{Metadata, Part, unreadable};
use muster_base::clip;
use muster_core::machine::answer::{AnswerOrigin, without_reasoning};
use muster_core::machine::{Answer, Observation, RemoteOutcome};
use serde_json::Value;

const MAX_MODEL_NAME_CHARS: usize = 200;

pub(super) fn read(body: &[u8]) -> Observation {
    let reply = parse_object(body).unwrap_or_default();
    match reply.get("choices").and_then(|choices| choices.get(0)) {
        Some(choice) => read_choice(choice, &reply),
        None => without_choice(&reply, body),
    }
}

/// `reply` has the model's name and the tokens that it used.
pub(super) fn read_choice(choice: &Value, reply: &Metadata) -> Observation {
    let text = content_text(&choice["message"]["content"]);
    // Local servers may leave a model's reasoning in its answer.
    let text = without_reasoning(&text).unwrap_or_default();
    let why_incomplete = why_incomplete(choice, &text);
    let model_name = reply.get("model").and_then(Value::as_str);
    let answer = Box::new(Answer {
        message: vec![Part::text(text)],
        origin: AnswerOrigin::Reply,
        tokens: token_usage::from_metadata(reply),
        model: model_name.map(|name| clip(name, MAX_MODEL_NAME_CHARS)),
        ..Answer::default()
    });
    let finish = match why_incomplete {
        Some(why) => RemoteOutcome::Incomplete(why, answer),
        None => RemoteOutcome::Completed(answer),
    };
    Observation::Finished(None, finish)
}

/// `None` if the body is not a JSON object, or holds too many values.
pub(super) fn parse_object(body: &[u8]) -> Option<Metadata> {
    let marked = unreadable::mark(body.to_vec());
    if a2a_types::has_too_many_values(&marked) {
        return None;
    }
    serde_json::from_slice(&marked).ok()
}

/// For a reply that is not a chat completion.
pub(super) fn without_choice(reply: &Metadata, body: &[u8]) -> Observation {
    // A gateway that has already sent a success status can report a failure only in the body.
    if let Some(error) = reply.get("error") {
        return Observation::Threw(match error["message"].as_str() {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        });
    }
    let appearance = match unreadable::describe_non_json(body) {
        Some(description) => format!(" ({description})"),
        None => String::new(),
    };
    Observation::Unreadable(format!(
        "the reply is not a chat completion{appearance}; check `--base-url`"
    ))
}

/// A message's content is either a string or a list of blocks.
pub(super) fn content_text(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect(),
        _ => content.as_str().unwrap_or_default().into(),
    }
}

/// Why `text` is not a whole answer, or `None` if it is one.
fn why_incomplete(choice: &Value, text: &str) -> Option<String> {
    if let Some(refusal) = choice["message"]["refusal"].as_str()
        && !refusal.is_empty()
    {
        return Some(format!("the model refused: {refusal}"));
    }
    match choice["finish_reason"].as_str() {
        Some("length" | "model_length") => {
            Some("the model's answer was cut short at its limit of tokens".into())
        }
        Some("content_filter") => Some("the model's answer was stopped by a content filter".into()),
        Some(reason @ ("tool_calls" | "function_call" | "error" | "abort")) => {
            Some(format!("the model stopped with `{reason}`, and no answer"))
        }
        _ if text.trim().is_empty() => Some("the model's answer is empty".into()),
        _ => None,
    }
}
