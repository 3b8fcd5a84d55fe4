//! The specification gives some refusals no code of their own, so they are known by what they say.

use a2a_client::{CallError, Delivery};
use a2a_types::{ContextId, ErrorKind};
use muster_base::to_json;
use serde_json::Value;

// These phrases are in lower case with nothing between the words, as `squeezed` writes them.
/// With the word "context", these say that the agent will not have the one that it was sent.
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
/// These say so only of a `contextId` that is named as such.
const FIELD_FAULTS: [&str; 5] = [
    "contextidisinvalid",
    "contextidisnot",
    "contextidmust",
    "contextidcannot",
    "badcontextid",
];
/// These speak of another kind of context, or of the message's content. Such an error may quote the `contextId` too.
const OTHER_SUBJECTS: [&str; 9] = [
    "window", "length", "toolong", "toolarge", "token", "limit", "exceed", "policy", "security",
];

fn refusal(error: &CallError) -> Option<&a2a_types::Error> {
    let CallError::Protocol(refusal) = error else {
        return None;
    };
    (error.delivery() == Delivery::Refused).then_some(refusal)
}

/// The letters and digits of a text, in lower case. So `context_id`, `contextId` and "Context ID" are one word.
fn squeezed(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|one| one.to_ascii_lowercase())
        .collect()
}

/// Whether the agent refuses the message's `contextId`, and not something else that is called a context.
pub(crate) fn refuses_context(error: &CallError, context: &ContextId) -> bool {
    let Some(refusal) = refusal(error) else {
        return false;
    };
    says_so(&refusal.message)
        || refusal
            .details
            .iter()
            .any(|details| blames_the_field(details, context))
}

fn says_so(words: &str) -> bool {
    let words = squeezed(words);
    let says_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    (words.contains("context") && says_any(&REJECTIONS) || says_any(&FIELD_FAULTS))
        && !says_any(&OTHER_SUBJECTS)
}

/// Whether an error's details lay the fault on the field. They do that in one of these ways:
///
/// - `{"field": "message.contextId"}`, or Pydantic's `{"loc": ["message", "contextId"]}`
/// - `{"contextId": "is not allowed"}`, where `{"contextId": ID}` only quotes the request
/// - in words
fn blames_the_field(details: &Value, context: &ContextId) -> bool {
    let names_it = |text: &str| squeezed(text).ends_with("contextid");
    let in_field = |(key, field): (&String, &Value)| match key.as_str() {
        "field" | "loc" | "path" => names_it(&field.to_string()),
        key if names_it(key) => !field.is_null() && *field != context.as_str(),
        _ => blames_the_field(field, context),
    };
    match details {
        Value::String(words) => says_so(words),
        Value::Array(items) => items.iter().any(|item| blames_the_field(item, context)),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "input")
            .any(in_field),
        _ => false,
    }
}

pub(crate) fn refuses_webhook(error: &CallError) -> bool {
    let speaks_of_it = |refusal: &a2a_types::Error| {
        let said = format!("{} {}", refusal.message, to_json(&refusal.details)).to_lowercase();
        said.contains("push") || said.contains("webhook")
    };
    error.kind() == Some(ErrorKind::PushNotificationNotSupported)
        || refusal(error).is_some_and(speaks_of_it)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn is_about_it(words: &str, details: Value) -> bool {
        let mut refusal = a2a_types::Error::new(ErrorKind::InvalidParams, words);
        refusal.details.push(details);
        refuses_context(&CallError::Protocol(refusal), &"c-1".into())
    }

    #[test]
    fn a_refusal_of_the_context_id_is_told_from_others_that_speak_of_a_context() {
        for words in [
            "unknown contextId",
            "Context with id c-1 not found",
            "Client-supplied contexts are not supported",
            "context_id must be a thread of this server",
        ] {
            assert!(is_about_it(words, Value::Null), "{words}");
        }
        for words in [
            "context window exceeded",
            "Prompt is too long (context_id=c-1)",
            "Message violates the content policy for context c-1",
            "Invalid context: too long for the model",
            "invalid security context",
            "Invalid params: no city (contextId: c-1)",
        ] {
            assert!(!is_about_it(words, Value::Null), "{words}");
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
                is_about_it("Invalid params", details.clone()),
                expected,
                "{details}"
            );
        }
    }
}
