//! What an agent's replies and errors amount to.

use super::coordinator_report::CoordinatorReport;
use crate::connectors::CallContext;
use crate::connectors::token_usage;
use a2a_client::{CallError, Delivery};
use a2a_types::{Dialect, ErrorKind, Message, Task, TaskState, TaskStatus, unreadable};
use muster_base::{Moment, to_json};
use muster_core::frameworks::langgraph;
use muster_core::machine::{Answer, Asked, Finish, Observation, Obstacle};

/// What to add to an error that an endpoint in the other version of A2A would give.
fn mismatch(error: &CallError, dialect: Dialect) -> &'static str {
    let is_telling = match error {
        CallError::ReplyInV03 => true,
        _ => matches!(
            error.kind(),
            Some(
                ErrorKind::MethodNotFound
                    | ErrorKind::VersionNotSupported
                    | ErrorKind::InvalidRequest
            )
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

/// Whether the error shows that the agent itself was not reached.
pub(crate) fn is_away(error: &CallError) -> bool {
    match error {
        CallError::Busy { status, .. } => *status != 429,
        CallError::Cut(_) => true,
        _ => {
            error.delivery() == Delivery::NotStarted || error.is_gateway_error() || error.is_page()
        }
    }
}

/// For a send whose connection was cut. The agent may have gone down, or only have choked on this message.
pub(crate) async fn cut_send(detail: String, witness: &impl CallContext) -> Observation {
    if witness.is_agent_down(&detail).await {
        Observation::Outage(detail)
    } else {
        Observation::InDoubt(detail)
    }
}

/// For a send that got a gateway's error. A time-out may come of this message alone, which is then no outage.
pub(crate) async fn send_through_gateway(
    status: u16,
    detail: String,
    witness: &impl CallContext,
) -> Observation {
    if status != 504 || witness.is_agent_down_or_hung(&detail).await {
        Observation::Outage(detail)
    } else {
        Observation::InDoubt(detail)
    }
}

pub(crate) async fn failed_send(
    error: &CallError,
    dialect: Dialect,
    witness: &impl CallContext,
) -> Observation {
    let detail = format!("{error}{}", mismatch(error, dialect));
    match error.delivery() {
        Delivery::NotStarted => {
            let obstacle = match error {
                CallError::Busy { retry_after, .. } => {
                    Obstacle::Busy(retry_after.unwrap_or_default())
                }
                _ => Obstacle::Unreachable,
            };
            Observation::NotStarted { detail, obstacle }
        }
        Delivery::Refused
            if matches!(
                error,
                CallError::Status {
                    status: 404 | 405,
                    ..
                }
            ) =>
        {
            Observation::Refused(format!(
                "{detail}; check the endpoint that `muster agents show` gives"
            ))
        }
        Delivery::Refused
            if matches!(error, CallError::Status { status: 401, .. })
                || error.kind() == Some(ErrorKind::Unauthenticated) =>
        {
            Observation::Refused(format!(
                "{detail}; check the credentials that `muster agents show` names"
            ))
        }
        Delivery::Refused => Observation::Refused(detail),
        Delivery::Threw => Observation::Threw(detail),
        // At an agent that has never worked, a page more likely means a wrong address.
        Delivery::Unreadable
            if error.is_page()
                && witness.has_agent_worked()
                && witness.is_agent_down(&detail).await =>
        {
            Observation::Outage(detail)
        }
        Delivery::Unreadable => Observation::Unreadable(detail),
        Delivery::InDoubt
            if let CallError::Status {
                status: status @ 502..=504,
                ..
            } = error =>
        {
            send_through_gateway(*status, detail, witness).await
        }
        Delivery::InDoubt if matches!(error, CallError::Cut(_)) => cut_send(detail, witness).await,
        Delivery::InDoubt => Observation::InDoubt(detail),
    }
}

/// A reply with no task: one message, or those of a stream.
pub(crate) fn direct(messages: Vec<Message>) -> Observation {
    let tokens = messages
        .iter()
        .rev()
        .find_map(|message| token_usage::reported(&message.metadata));
    Observation::Finished(
        None,
        Finish::Completed(Box::new(Answer {
            tokens,
            ..Answer::of_messages(messages)
        })),
    )
}

/// A coordinator's task fails before its children have stopped, and until they have it is not safe to try again.
pub(crate) fn is_over(task: &Task) -> bool {
    match task.status.state {
        TaskState::Completed => true,
        state => state.is_terminal() && !CoordinatorReport::of(task).is_settling(),
    }
}

/// Why a coordinator's completed task is not the whole of what was asked, if it is not.
fn shortfall(task: &Task) -> Option<String> {
    let report = CoordinatorReport::of(task);
    let unresolved = if report.has_unresolved_work() {
        ", and it has left work unresolved"
    } else {
        ""
    };
    report
        .is_partial()
        .then(|| format!("its own result is partial{unresolved}: {}", words(task)))
}

pub(crate) fn finished(task: Task) -> Observation {
    let id = task.id.clone();
    let finish = match task.status.state {
        TaskState::Completed => {
            let of_status = task.status.message.iter().map(|message| &message.metadata);
            let of_artifacts = task
                .artifacts
                .iter()
                .rev()
                .map(|artifact| &artifact.metadata);
            let tokens = [&task.metadata]
                .into_iter()
                .chain(of_status)
                .chain(of_artifacts)
                .find_map(token_usage::reported);
            let shortfall = shortfall(&task);
            match Answer::of_task(task) {
                Ok(answer) => Finish::Completed(Box::new(Answer {
                    tokens,
                    shortfall,
                    ..answer
                })),
                Err(why) => Finish::Unreadable(why),
            }
        }
        _ if CoordinatorReport::of(&task).has_unresolved_work() => Finish::InDoubt(format!(
            "the agent's task ended with work of its own unresolved: {}",
            words(&task)
        )),
        TaskState::Canceled => Finish::Canceled,
        _ => Finish::Failed(words(&task)),
    };
    Observation::Finished(Some(id), finish)
}

pub(crate) fn question(task: &Task) -> Option<Observation> {
    let context = Some(&task.context_id).filter(|context| !context.as_str().is_empty());
    // The ledger keeps milliseconds, and a question must look the same once it has been read back from there.
    let timestamp = task
        .status
        .timestamp
        .map(|time| Moment::from(time).timestamp());
    let asked = || {
        let message = langgraph::question(&task.artifacts).or_else(|| task.status.message.clone());
        let status = TaskStatus {
            state: task.status.state,
            message: message.map(for_a_person),
            timestamp,
        };
        Asked {
            status,
            context: context.cloned(),
            artifacts: task.artifacts.clone(),
            stamps: Vec::new(),
        }
    };
    task.status
        .state
        .is_interrupted()
        .then(|| Observation::Asked(asked().into()))
}

/// The message without the marks of unreadable values, which only the reading of an answer needs.
fn for_a_person(message: Message) -> Message {
    let json = serde_json::to_string(&message).unwrap_or_default();
    serde_json::from_str(&unreadable::unmark(&json)).unwrap_or(message)
}

/// What there is to tell of a task that has not ended.
pub(crate) fn news(task: &Task, was_asking: &mut bool) -> Vec<Observation> {
    let asked = question(task);
    let has_gone_on = std::mem::replace(was_asking, asked.is_some()) && asked.is_none();
    asked
        .into_iter()
        .chain(has_gone_on.then_some(Observation::Working))
        .collect()
}

/// What the agent said with its status.
fn words(task: &Task) -> String {
    let message = task.status.message.as_ref();
    let text = message
        .map(Message::text)
        .filter(|text| !text.trim().is_empty());
    text.or_else(|| message?.data().map(to_json))
        .unwrap_or_else(|| format!("{}, with no reason given", task.status.state))
}
