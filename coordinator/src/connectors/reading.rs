//! What an agent's replies and errors amount to.

use super::tokens;
use crate::base::{Moment, to_json};
use crate::frameworks::{is_aside, langgraph};
use crate::machine::{Answer, Asked, Finish, Observation};
use a2a_client::{CallError, Delivery};
use a2a_types::{COORDINATION_URI, ContextId, Dialect, ErrorKind, Message, Part, Task, TaskState, TaskStatus};
use serde_json::Value;

/// Ways to say that a context is not known, in lower case and with nothing between the words.
const UNKNOWN_CONTEXT: [&str; 6] =
    ["contextid", "unknowncontext", "invalidcontext", "nosuchcontext", "contextnotfound", "contextdoesnotexist"];
/// Ways to speak of a model's context, which an error may do beside the id of a conversation.
const MODELS_CONTEXT: [&str; 6] =
    ["contextwindow", "contextlength", "contextsize", "contextlimit", "maximumcontext", "tokens"];

/// The specification gives some refusals no code of their own, so they are known by what they speak of.
fn refusal(error: &CallError) -> Option<&a2a_types::Error> {
    let CallError::Protocol(refusal) = error else { return None };
    (error.delivery() == Delivery::Refused).then_some(refusal)
}

/// The letters and digits of a text, in lower case. So `context_id`, `contextId` and "Context ID" are one word.
fn squeezed(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|one| one.to_ascii_lowercase()).collect()
}

/// What an error's details say is wrong. Details may also quote the whole request, which says nothing.
fn complaints(details: &Value) -> String {
    const KEYS: [&str; 8] = ["field", "loc", "path", "description", "msg", "message", "detail", "reason"];
    let of_field = |(key, field): (&String, &Value)| match key.as_str() {
        "input" | "request" | "params" | "metadata" => String::new(),
        key if KEYS.contains(&key) && !field.is_object() => field.to_string(),
        _ if field.is_string() => String::new(),
        _ => complaints(field),
    };
    match details {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(complaints).collect(),
        Value::Object(fields) => fields.iter().map(of_field).collect(),
        _ => String::new(),
    }
}

/// Whether the agent refuses the message's `contextId`, and not something else that is called a context.
pub(super) fn refuses_context(error: &CallError, context: &ContextId) -> bool {
    let Some(refusal) = refusal(error) else { return false };
    let said = squeezed(&(refusal.message.clone() + &refusal.details.iter().map(complaints).collect::<String>()));
    let says_any = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    (says_any(&UNKNOWN_CONTEXT) || said.contains(&squeezed(context.as_str()))) && !says_any(&MODELS_CONTEXT)
}

pub(super) fn refuses_webhook(error: &CallError) -> bool {
    let speaks_of_it = |refusal: &a2a_types::Error| {
        let said = format!("{} {}", refusal.message, to_json(&refusal.details)).to_lowercase();
        said.contains("push") || said.contains("webhook")
    };
    error.kind() == Some(ErrorKind::PushNotificationNotSupported) || refusal(error).is_some_and(speaks_of_it)
}

/// What to add to an error that an endpoint in the other version of A2A would give.
fn mismatch(error: &CallError, dialect: Dialect) -> &'static str {
    let is_telling = match error {
        CallError::Malformed(why) => why.contains("A2A 0.3"),
        _ => matches!(
            error.kind(),
            Some(ErrorKind::MethodNotFound | ErrorKind::VersionNotSupported | ErrorKind::InvalidRequest)
        ),
    };
    match dialect {
        _ if !is_telling => "",
        Dialect::JsonRpcV03 => {
            "; the pin says A2A 0.3, but the endpoint answers as one that speaks only 1.0 does. \
                                Add the agent again without `--protocol`, and with `--replace`"
        }
        _ => {
            "; the card says A2A 1.0, but the endpoint answers as one that speaks 0.3 does. \
              Have the card mended, or add the agent again with `--protocol 0.3 --replace`"
        }
    }
}

pub(super) fn failed_send(error: &CallError, dialect: Dialect) -> Observation {
    let detail = format!("{error}{}", mismatch(error, dialect));
    match error.delivery() {
        Delivery::NotStarted => {
            let busy_for = if let CallError::Busy { retry_after, .. } = error {
                Some(retry_after.unwrap_or_default())
            } else {
                None
            };
            Observation::NotStarted { detail, busy_for }
        }
        Delivery::Refused if matches!(error, CallError::Status { status: 404 | 405, .. }) => {
            Observation::Refused(format!("{detail}; check the endpoint that `muster agents show` gives"))
        }
        Delivery::Refused
            if matches!(error, CallError::Status { status: 401, .. })
                || error.kind() == Some(ErrorKind::Unauthenticated) =>
        {
            Observation::Refused(format!("{detail}; check the credentials that `muster agents show` names"))
        }
        Delivery::Refused => Observation::Refused(detail),
        Delivery::Threw => Observation::Threw(detail),
        Delivery::Unreadable => Observation::Unreadable(detail),
        Delivery::InDoubt => Observation::InDoubt(detail),
    }
}

/// A reply with no task: one message, or those of a stream.
pub(super) fn direct(messages: Vec<Message>) -> Observation {
    let tokens = messages.iter().rev().find_map(|message| tokens::reported(&message.metadata));
    Observation::Finished(None, Finish::Completed(Box::new(Answer { tokens, ..Answer::of_messages(messages) })))
}

/// A field of the task's report, if the agent is a coordinator too.
fn reported<'a>(task: &'a Task, field: &str) -> Option<&'a Value> {
    task.metadata.get(COORDINATION_URI)?.get(field)
}

/// A coordinator's task fails before its children have stopped, and until they have it is not safe to try again.
pub(super) fn is_over(task: &Task) -> bool {
    let is_settling = reported(task, "settled") == Some(&Value::Bool(false));
    task.status.state == TaskState::Completed || task.status.state.is_terminal() && !is_settling
}

pub(super) fn finished(task: Task) -> Observation {
    let id = task.id.clone();
    let finish = match task.status.state {
        TaskState::Completed => {
            let of_status = task.status.message.iter().map(|message| &message.metadata);
            let of_artifacts = task.artifacts.iter().rev().map(|artifact| &artifact.metadata);
            let tokens = [&task.metadata].into_iter().chain(of_status).chain(of_artifacts).find_map(tokens::reported);
            match Answer::of_task(task) {
                Ok(answer) => Finish::Completed(Box::new(Answer { tokens, ..answer })),
                Err(why) => Finish::Unreadable(why),
            }
        }
        _ if reported(&task, "unresolved").is_some_and(|list| list.get(0).is_some()) => {
            Finish::InDoubt(format!("the agent's task ended with work of its own unresolved: {}", words(&task)))
        }
        TaskState::Canceled => Finish::Canceled,
        _ => Finish::Failed(words(&task)),
    };
    Observation::Finished(Some(id), finish)
}

pub(super) fn question(task: &Task) -> Option<Observation> {
    let context = Some(&task.context_id).filter(|context| !context.as_str().is_empty());
    // The ledger keeps milliseconds, and a question must look the same once it has been read back from there.
    let timestamp = task.status.timestamp.map(|time| Moment::from(time).timestamp());
    let asked = || {
        let message = langgraph::question(&task.artifacts).or_else(|| task.status.message.clone());
        let says_something = |part: &Part| part.as_text().is_none_or(|text| !text.trim().is_empty() && !is_aside(part));
        let has_words = message.as_ref().is_some_and(|message| message.parts.iter().any(says_something));
        let artifacts = if has_words { Vec::new() } else { task.artifacts.clone() };
        let status = TaskStatus { state: task.status.state, message, timestamp };
        Asked { status, context: context.cloned(), artifacts }
    };
    task.status.state.is_interrupted().then(|| Observation::Asked(asked().into()))
}

/// What there is to tell of a task that has not ended.
pub(super) fn news(task: &Task, was_asking: &mut bool) -> Vec<Observation> {
    let asked = question(task);
    let has_gone_on = std::mem::replace(was_asking, asked.is_some()) && asked.is_none();
    asked.into_iter().chain(has_gone_on.then_some(Observation::Working)).collect()
}

/// What the agent said with its status.
fn words(task: &Task) -> String {
    let message = task.status.message.as_ref();
    let text = message.map(Message::text).filter(|text| !text.trim().is_empty());
    text.or_else(|| message?.data().map(to_json))
        .unwrap_or_else(|| format!("{}, with no reason given", task.status.state))
}
