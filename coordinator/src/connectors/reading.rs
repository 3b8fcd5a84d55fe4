//! What an agent's replies and errors amount to.

use crate::base::to_json;
use crate::machine::{Answer, Asked, Finish, Observation};
use a2a_client::{CallError, Delivery};
use a2a_types::{COORDINATION_URI, Message, Task, TaskState};
use serde_json::Value;

/// The specification gives this refusal no code of its own, so it is known by what it speaks of.
pub(super) fn refuses_context(error: &CallError) -> bool {
    let CallError::Protocol(refusal) = error else { return false };
    let said = format!("{} {}", refusal.message, to_json(&refusal.details)).to_lowercase();
    error.delivery() == Delivery::Refused && said.contains("context")
}

pub(super) fn failed_send(error: &CallError) -> Observation {
    let detail = error.to_string();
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
        Delivery::Refused => Observation::Refused(detail),
        Delivery::Threw => Observation::Threw(detail),
        Delivery::Unreadable => Observation::Unreadable(detail),
        Delivery::InDoubt => Observation::InDoubt(detail),
    }
}

pub(super) fn direct(message: Message) -> Observation {
    Observation::Finished(None, Finish::Completed(Box::new(Answer { artifacts: Vec::new(), message: message.parts })))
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
    let finish = match task.status.state {
        TaskState::Completed => {
            let message = task.status.message.map(|message| message.parts).unwrap_or_default();
            Finish::Completed(Box::new(Answer { artifacts: task.artifacts, message }))
        }
        _ if reported(&task, "unresolved").is_some_and(|list| list.get(0).is_some()) => {
            Finish::InDoubt(format!("the agent's task ended with work of its own unresolved: {}", words(&task)))
        }
        TaskState::Canceled => Finish::Canceled,
        _ => Finish::Failed(words(&task)),
    };
    Observation::Finished(Some(task.id), finish)
}

pub(super) fn question(task: &Task) -> Option<Observation> {
    let context = Some(&task.context_id).filter(|context| !context.as_str().is_empty());
    let asked = || Asked { status: task.status.clone(), context: context.cloned() };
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
