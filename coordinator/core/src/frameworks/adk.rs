//! Google's Agent Development Kit (ADK). It marks its parts in their metadata, and asks its
//! questions as long-running function calls.

use super::is_flag_set;
use a2a_types::{Content, Metadata, Part};
use muster_base::to_json;
use serde_json::{Value, json};

pub(super) const USAGE_KEY: &str = "adk_usage_metadata";
const TYPE_KEY: &str = "adk_type";
/// The function that ADK calls to ask whether it may call another.
const CONFIRMATION_FUNCTION: &str = "adk_request_confirmation";

pub(super) fn is_internal_part(part: &Part) -> bool {
    is_flag_set(&part.metadata, "adk_thought") || part.metadata.contains_key(TYPE_KEY)
}

pub(super) fn is_partial(metadata: &Metadata) -> bool {
    is_flag_set(metadata, "adk_partial")
}

/// The function calls in a question that wait for a person's response.
fn pending_calls(question: &[Part]) -> impl Iterator<Item = &Value> {
    let is_pending = |part: &&Part| {
        let is_call = part
            .metadata
            .get(TYPE_KEY)
            .is_some_and(|kind| kind == "function_call");
        is_call && is_flag_set(&part.metadata, "adk_is_long_running")
    };
    question.iter().filter(is_pending).filter_map(Part::as_data)
}

/// A sentence for each pending call, to show to the person who is asked.
pub(crate) fn describe_calls(question: &[Part]) -> impl Iterator<Item = String> {
    pending_calls(question).map(|call| {
        if call["name"] == CONFIRMATION_FUNCTION {
            let original = name_and_arguments(&call["args"]["originalFunctionCall"]);
            format!("May the agent call {original}? Reply `yes` to allow it.")
        } else {
            format!(
                "The agent waits for the result of {}",
                name_and_arguments(call)
            )
        }
    })
}

fn name_and_arguments(call: &Value) -> String {
    let name = call["name"].as_str().unwrap_or_default();
    format!("`{name}` with {}", to_json(&call["args"]))
}

/// Replaces the text and data of a plain `reply` with a function response for each pending call.
/// ADK continues only after a response that quotes the call's id. Files stay in the reply.
pub(crate) fn convert_reply_to_responses(question: &[Part], reply: &mut Vec<Part>) {
    let is_in_adk_form = reply
        .iter()
        .any(|part| part.metadata.contains_key(TYPE_KEY));
    if is_in_adk_form || pending_calls(question).next().is_none() {
        return;
    }
    let content = reply_content(reply);
    let responses = pending_calls(question).map(|call| function_response(call, &content));
    reply.retain(|part| matches!(part.content, Content::Raw(_) | Content::Url(_)));
    reply.splice(..0, responses);
}

/// The reply's first data part, or else all its text.
fn reply_content(reply: &[Part]) -> Value {
    if let Some(data) = reply.iter().find_map(Part::as_data) {
        return data.clone();
    }
    let texts: Vec<_> = reply.iter().filter_map(Part::as_text).collect();
    texts.join("\n").into()
}

fn function_response(call: &Value, content: &Value) -> Part {
    let response = if content.is_object() {
        content.clone()
    } else if call["name"] == CONFIRMATION_FUNCTION {
        let says_yes = content
            .as_str()
            .is_some_and(|text| text.trim().eq_ignore_ascii_case("yes"));
        json!({"confirmed": *content == true || says_yes})
    } else {
        json!({"result": content})
    };
    Part {
        metadata: Metadata::from_iter([(TYPE_KEY.into(), "function_response".into())]),
        ..Part::data(json!({"id": call["id"], "name": call["name"], "response": response}))
    }
}
