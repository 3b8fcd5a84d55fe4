//! Turns an agent's tasks and messages into observations. Nothing here makes a call.

use super::coordinator_report::CoordinatorReport;
use crate::connectors::token_usage;
use a2a_types::{Message, Task, TaskState, TaskStatus, unreadable};
use muster_base::{Moment, to_json};
use muster_core::frameworks::langgraph;
use muster_core::machine::{AgentQuestion, Answer, Observation, RemoteOutcome, TokenCounts};

/// Whether the task's work is over.
///
/// If the agent is another coordinator, its task fails before its own children have stopped. It is
/// not safe to try again until they have, so that task has not ended until it has settled.
pub(super) fn has_ended(task: &Task) -> bool {
    match task.status.state {
        TaskState::Completed => true,
        state => state.is_terminal() && !CoordinatorReport::of(task).is_settling(),
    }
}

/// For a reply with no task: one message, or all those of a stream.
pub(super) fn direct_reply(messages: Vec<Message>) -> Observation {
    let tokens = messages
        .iter()
        .rev()
        .find_map(|message| token_usage::from_metadata(&message.metadata));
    let answer = Answer {
        tokens,
        ..Answer::of_messages(messages)
    };
    Observation::Finished(None, RemoteOutcome::Completed(Box::new(answer)))
}

/// For a task that [`has_ended`].
pub(super) fn final_observation(task: Task) -> Observation {
    let id = task.id.clone();
    let finish = match task.status.state {
        TaskState::Completed => completion(task),
        _ if CoordinatorReport::of(&task).has_unresolved_work() => RemoteOutcome::InDoubt(format!(
            "the agent's task ended with work of its own unresolved: {}",
            status_text(&task)
        )),
        TaskState::Canceled => RemoteOutcome::Canceled,
        _ => RemoteOutcome::Failed(status_text(&task)),
    };
    Observation::Finished(Some(id), finish)
}

fn completion(task: Task) -> RemoteOutcome {
    let tokens = tokens_used(&task);
    let shortfall = shortfall(&task);
    match Answer::of_task(task) {
        Ok(answer) => RemoteOutcome::Completed(Box::new(Answer {
            tokens,
            shortfall,
            ..answer
        })),
        Err(why) => RemoteOutcome::Unreadable(why),
    }
}

/// The first count that is found on the task, on its status message, or on its artifacts from the
/// last to the first.
fn tokens_used(task: &Task) -> Option<TokenCounts> {
    let on_status = task.status.message.iter().map(|message| &message.metadata);
    let on_artifacts = task.artifacts.iter().map(|artifact| &artifact.metadata);
    std::iter::once(&task.metadata)
        .chain(on_status)
        .chain(on_artifacts.rev())
        .find_map(token_usage::from_metadata)
}

/// Set if the agent is a coordinator that has completed only part of what was asked. It says why.
fn shortfall(task: &Task) -> Option<String> {
    let report = CoordinatorReport::of(task);
    if !report.is_partial() {
        return None;
    }
    let unresolved = if report.has_unresolved_work() {
        ", and it has left work unresolved"
    } else {
        ""
    };
    let reason = status_text(task);
    Some(format!("its own result is partial{unresolved}: {reason}"))
}

/// For a task that has not ended: its question, or else that it has gone on after one.
/// `was_asking` says whether it was waiting for a person when it was last seen.
pub(super) fn progress(task: &Task, was_asking: bool) -> Option<Observation> {
    match question(task) {
        None if was_asking => Some(Observation::Working),
        question => question,
    }
}

/// What the task asks, if it is waiting for a person.
pub(super) fn question(task: &Task) -> Option<Observation> {
    if !task.status.state.is_interrupted() {
        return None;
    }
    let message = langgraph::question(&task.artifacts).or_else(|| task.status.message.clone());
    // The ledger keeps only milliseconds, and a question must look the same after it has been read
    // back from there.
    let timestamp = task
        .status
        .timestamp
        .map(|time| Moment::from(time).timestamp());
    let has_context = !task.context_id.as_str().is_empty();
    let asked = AgentQuestion {
        status: TaskStatus {
            state: task.status.state,
            message: message.map(without_unreadable_marks),
            timestamp,
        },
        context: has_context.then(|| task.context_id.clone()),
        artifacts: task.artifacts.clone(),
        stamps: Vec::new(),
    };
    Some(Observation::Asked(asked.into()))
}

/// The marks on unreadable values matter only to an answer. A person should not see them.
fn without_unreadable_marks(message: Message) -> Message {
    let json = serde_json::to_string(&message).unwrap_or_default();
    serde_json::from_str(&unreadable::unmark(&json)).unwrap_or(message)
}

/// What the agent said with the task's status: its text, or else its data.
fn status_text(task: &Task) -> String {
    let message = task.status.message.as_ref();
    let text = message
        .map(Message::text)
        .filter(|text| !text.trim().is_empty());
    text.or_else(|| message?.data().map(to_json))
        .unwrap_or_else(|| format!("{}, with no reason given", task.status.state))
}
