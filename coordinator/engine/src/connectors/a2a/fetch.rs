//! Reads a remote task with `GetTask`. Its history is asked for only when the answer may be there.

use a2a_client::{CallError, Client, Delivery};
use a2a_types::{ErrorKind, GetTaskRequest, Message, MessageId, Role, Task, TaskId, TaskState};
use muster_core::machine::answer::{is_status_enough, needs_history, this_turn};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// For reads and cancels only, which are simply made again. A send is never cut short.
pub(crate) const REPEATABLE_TIMEOUT: Duration = Duration::from_secs(20);
/// Some agents give no history, or only its end, unless they are asked for it by number. Others refuse a large number.
const HISTORY_LENGTHS: [Option<u32>; 2] = [None, Some(100_000)];

/// `None` if the agent took too long.
type Fetched<T> = Option<Result<T, CallError>>;

async fn get(
    client: &Client,
    turns: &Semaphore,
    id: &TaskId,
    history_length: Option<u32>,
) -> Fetched<Task> {
    let _turn = turns.acquire().await;
    let request = GetTaskRequest {
        id: id.clone(),
        history_length,
    };
    timeout(REPEATABLE_TIMEOUT, client.get_task(&request))
        .await
        .ok()
}

/// The task as it stands, with all that its answer needs.
pub(crate) async fn read(client: &Client, turns: &Semaphore, id: &TaskId) -> Fetched<Task> {
    match get(client, turns, id, Some(0)).await? {
        Ok(mut task) if lacks_history(&task) => {
            Some(match add_history(client, turns, &mut task).await? {
                Err(error) if !(is_lasting(&error) && is_status_enough(&task)) => Err(error),
                _ => Ok(task),
            })
        }
        other => Some(other),
    }
}

/// The message with this id in the task's history, if the agent shows it. The outer `None` says that a read has failed.
pub(crate) async fn stored_message(
    client: &Client,
    turns: &Semaphore,
    task: &TaskId,
    id: &MessageId,
) -> Option<Option<Message>> {
    for length in HISTORY_LENGTHS {
        let history = match get(client, turns, task, length).await? {
            Ok(task) => task.history,
            Err(error) if length.is_some() && error.delivery() == Delivery::Refused => break,
            Err(_) => return None,
        };
        if let Some(message) = history
            .into_iter()
            .find(|message| message.message_id == *id)
        {
            return Some(Some(message));
        }
    }
    Some(None)
}

/// How a task that has ended came to the connector.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CameIn {
    /// It has all the messages that the agent streamed.
    Stream,
    /// It has no history, since none was asked for.
    Reply,
}

/// Adds what its answer needs to a task that has ended. False if that must be tried again later.
pub(crate) async fn complete(
    client: &Client,
    turns: &Semaphore,
    task: &mut Task,
    came_in: CameIn,
) -> bool {
    if !lacks_history(task) {
        return true;
    }
    let has_spoken = is_status_enough(task) || !this_turn(&task.id, &task.history).is_empty();
    match add_history(client, turns, task).await {
        Some(Ok(())) => true,
        // Polling would let go of what the stream has shown, and the agent may not have stored that.
        _ if has_spoken && came_in == CameIn::Stream => true,
        Some(Err(error)) => has_nothing_more(&error) || (has_spoken && is_lasting(&error)),
        None => false,
    }
}

/// Whether the agent has no `GetTask`, or has forgotten the task. A refusal of credentials says neither.
fn has_nothing_more(error: &CallError) -> bool {
    let is_about_access = matches!(
        error,
        CallError::Status {
            status: 401 | 403,
            ..
        } | CallError::NoCredentials { .. }
    ) || error.kind() == Some(ErrorKind::Unauthenticated);
    error.delivery() == Delivery::Refused && !is_about_access
}

/// Whether the agent answered, so that asking again is unlikely to help.
fn is_lasting(error: &CallError) -> bool {
    matches!(
        error.delivery(),
        Delivery::Refused | Delivery::Threw | Delivery::Unreadable
    ) && !error.is_page()
}

fn lacks_history(task: &Task) -> bool {
    task.status.state == TaskState::Completed && needs_history(task)
}

async fn add_history(client: &Client, turns: &Semaphore, task: &mut Task) -> Fetched<()> {
    for length in HISTORY_LENGTHS {
        let stored = match get(client, turns, &task.id, length).await? {
            Ok(stored) => stored,
            Err(error) if length.is_some() && error.delivery() == Delivery::Refused => break,
            Err(error) => return Some(Err(error)),
        };
        let reaches_the_request = stored
            .history
            .iter()
            .any(|message| message.role == Role::User);
        merge(task, stored);
        if reaches_the_request {
            break;
        }
    }
    Some(Ok(()))
}

/// Takes from the agent's stored task what a stream or a reply left out. An agent need not store all that it streams.
fn merge(task: &mut Task, stored: Task) {
    if this_turn(&task.id, &stored.history).len() >= this_turn(&task.id, &task.history).len() {
        task.history = stored.history;
    }
    if stored.status.state == TaskState::Completed {
        task.status.message = task.status.message.take().or(stored.status.message);
        if stored.artifacts.len() > task.artifacts.len() {
            task.artifacts = stored.artifacts;
        }
    }
}
