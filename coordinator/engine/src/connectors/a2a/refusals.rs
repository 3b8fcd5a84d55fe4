//! Recognises an agent's refusal of a `contextId`, or of a webhook.
//!
//! The specification gives these refusals no error code of their own, so they are recognised by the
//! agent's wording.

use a2a_client::{CallError, Delivery};
use a2a_types::{ContextId, ErrorKind};
use muster_base::to_json;
use serde_json::Value;

// The phrases below are in the form that `letters_and_digits` gives.

/// Together with the word "context", these say that the agent rejects the one that it was sent.
const REJECTIONS: [&str; 14] = [
    "notfound",
    "unknown",
    "nosuch",
    "notexist",
    "notsupported",
    "unsupported",
    "notallowed",
    "notpermitted",
    "notaccept",
    "invalidcontext",
    "unexpected",
    "unrecogni",
    "generated",
    "bytheserver",
];
/// These are too common to count unless they stand next to `contextId`, so they include it.
const FIELD_REJECTIONS: [&str; 5] = [
    "contextidisinvalid",
    "contextidisnot",
    "contextidmust",
    "contextidcannot",
    "badcontextid",
];
/// These show that the error is about another kind of context, such as a model's, or about the
/// message's content. Such an error may quote the `contextId` too.
const OTHER_SUBJECTS: [&str; 9] = [
    "window", "length", "toolong", "toolarge", "token", "limit", "exceed", "policy", "security",
];

/// Whether the agent refuses the message's `contextId`, and not something else that is called a
/// context.
pub(super) fn refuses_context(error: &CallError, context_id: &ContextId) -> bool {
    let Some(refusal) = as_refusal(error) else {
        return false;
    };
    let blames_it = |details| details_blame_context_id(details, context_id);
    text_rejects_context(&refusal.message) || refusal.details.iter().any(blames_it)
}

/// Whether the agent may have refused the message because of its webhook.
pub(super) fn refuses_webhook(error: &CallError) -> bool {
    if error.kind() == Some(ErrorKind::PushNotificationNotSupported) {
        return true;
    }
    let Some(refusal) = as_refusal(error) else {
        return false;
    };
    let text = format!("{} {}", refusal.message, to_json(&refusal.details)).to_lowercase();
    text.contains("push") || text.contains("webhook")
}

/// The agent's A2A error, if that says that the work did not start.
fn as_refusal(error: &CallError) -> Option<&a2a_types::Error> {
    match error {
        CallError::Protocol(refusal) if error.delivery() == Delivery::Refused => Some(refusal),
        _ => None,
    }
}

/// In lower case, so that `context_id`, `contextId` and "Context ID" all become `contextid`.
fn letters_and_digits(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|character| character.to_ascii_lowercase())
        .collect()
}

fn text_rejects_context(text: &str) -> bool {
    let text = letters_and_digits(text);
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let rejects_a_context = text.contains("context") && has_any(&REJECTIONS);
    (rejects_a_context || has_any(&FIELD_REJECTIONS)) && !has_any(&OTHER_SUBJECTS)
}

/// Whether an error's details blame the `contextId` field. They do that in one of these ways:
///
/// - `{"field": "message.contextId"}`, or Pydantic's `{"loc": ["message", "contextId"]}`
/// - `{"contextId": "is not allowed"}`, whereas `{"contextId": ID}` only quotes the request
/// - in a sentence
fn details_blame_context_id(details: &Value, context_id: &ContextId) -> bool {
    let names_the_field = |text: &str| letters_and_digits(text).ends_with("contextid");
    match details {
        Value::String(text) => text_rejects_context(text),
        Value::Array(items) => items
            .iter()
            .any(|item| details_blame_context_id(item, context_id)),
        Value::Object(fields) => fields.iter().any(|(key, value)| match key.as_str() {
            // Pydantic quotes the request here.
            "input" => false,
            "field" | "loc" | "path" => names_the_field(&value.to_string()),
            key if names_the_field(key) => !value.is_null() && *value != context_id.as_str(),
            _ => details_blame_context_id(value, context_id),
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn is_context_refusal(text: &str, details: Value) -> bool {
        let mut refusal = a2a_types::Error::new(ErrorKind::InvalidParams, text);
        refusal.details.push(details);
        refuses_context(&CallError::Protocol(refusal), &"c-1".into())
    }

    #[test]
    fn a_refusal_of_the_context_id_is_distinguished_from_others_that_mention_a_context() {
        for text in [
            "unknown contextId",
            "Context with id c-1 not found",
            "Client-supplied contexts are not supported",
            "context_id must be a thread of this server",
        ] {
            assert!(is_context_refusal(text, Value::Null), "{text}");
        }
        for text in [
            "context window exceeded",
            "Prompt is too long (context_id=c-1)",
            "Message violates the content policy for context c-1",
            "Invalid context: too long for the model",
            "invalid security context",
            "Invalid params: no city (contextId: c-1)",
        ] {
            assert!(!is_context_refusal(text, Value::Null), "{text}");
        }
        for (details, expected) in [
            (
                json!({"fieldViolations": [{"field": "message.context_id", "description": "no"}]}),
                true,
            ),
            (
                json!([{"loc": ["message", "contextId"], "msg": "no"}]),
                true,
            ),
            (json!({"contextId": "not allowed"}), true),
            (json!({"metadata": {"contextId": "c-1"}}), false),
            (
                json!([{"loc": ["parts"], "input": {"text": "Is the context unknown?"}}]),
                false,
            ),
        ] {
            assert_eq!(
                is_context_refusal("Invalid params", details.clone()),
                expected,
                "{details}"
            );
        }
    }
}
