//! Google's Agent Development Kit (ADK). It marks its parts in their metadata, and asks its questions as function calls.

use super::is_flag_set;
use a2a_types::{Content, Metadata, Part};
use muster_base::to_json;
use serde_json::{Value, json};

pub(super) const USAGE_KEY: &str = "adk_usage_metadata";
const TYPE_KEY: &str = "adk_type";
const CONFIRMATION: &str = "adk_request_confirmation";

pub(super) fn is_aside(part: &Part) -> bool {
    is_flag_set(&part.metadata, "adk_thought") || part.metadata.contains_key(TYPE_KEY)
}

pub(super) fn is_partial(metadata: &Metadata) -> bool {
    is_flag_set(metadata, "adk_partial")
}

/// The calls in a question that wait for a person.
fn open_calls(question: &[Part]) -> impl Iterator<Item = &Value> {
    let is_open = |part: &&Part| {
        part.metadata
            .get(TYPE_KEY)
            .is_some_and(|kind| kind == "function_call")
            && is_flag_set(&part.metadata, "adk_is_long_running")
    };
    question.iter().filter(is_open).filter_map(Part::as_data)
}

/// Each such call, in words.
pub(crate) fn describe_calls(question: &[Part]) -> impl Iterator<Item = String> {
    let spell = |call: &Value| {
        format!(
            "`{}` with {}",
            call["name"].as_str().unwrap_or_default(),
            to_json(&call["args"])
        )
    };
    open_calls(question).map(move |call| match call["name"] == CONFIRMATION {
        true => {
            format!(
                "May the agent call {}? Reply `yes` to allow it.",
                spell(&call["args"]["originalFunctionCall"])
            )
        }
        false => format!("The agent waits for the result of {}", spell(call)),
    })
}

/// ADK goes on only after a response that quotes the call's id, so a plain reply is made into one.
pub(crate) fn as_responses(question: &[Part], reply: &mut Vec<Part>) {
    if open_calls(question).next().is_none()
        || reply
            .iter()
            .any(|part| part.metadata.contains_key(TYPE_KEY))
    {
        return;
    }
    let text = || {
        reply
            .iter()
            .filter_map(Part::as_text)
            .collect::<Vec<_>>()
            .join("\n")
            .into()
    };
    let said: Value = reply
        .iter()
        .find_map(Part::as_data)
        .cloned()
        .unwrap_or_else(text);
    let is_yes = said == true
        || said
            .as_str()
            .is_some_and(|words| words.trim().eq_ignore_ascii_case("yes"));
    let respond = |call: &Value| {
        let response = match &said {
            Value::Object(_) => said.clone(),
            _ if call["name"] == CONFIRMATION => json!({"confirmed": is_yes}),
            _ => json!({"result": said}),
        };
        let metadata = Metadata::from_iter([(TYPE_KEY.into(), "function_response".into())]);
        Part {
            metadata,
            ..Part::data(json!({"id": call["id"], "name": call["name"], "response": response}))
        }
    };
    reply.retain(|part| matches!(part.content, Content::Raw(_) | Content::Url(_)));
    reply.splice(..0, open_calls(question).map(respond));
}
