//! Reads a remote task with `GetTask`. Its history is asked for only when the answer may be there.

use super::streamed_task::Pruned;
use crate::connectors::REPEATABLE_CALL_TIMEOUT;
use a2a_client::{CallError, Client, Delivery};
use a2a_types::{ErrorKind, GetTaskRequest, Message, MessageId, Role, Task, TaskId, TaskState};
use muster_core::machine::answer::{is_status_enough, needs_history, this_turn};
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// The values of `historyLength` to try, in order, to get a whole history. Some agents give none of
/// it, or only its end, unless they are asked for a number of messages. Others refuse a large one.
const HISTORY_LENGTHS: [Option<u32>; 2] = [None, Some(100_000)];

pub(super) enum ReadError {
    TimedOut,
    Failed(CallError),
}

impl ReadError {
    pub(super) fn is_task_not_found(&self) -> bool {
        matches!(self, Self::Failed(error) if error.kind() == Some(ErrorKind::TaskNotFound))
    }

    fn is_refusal(&self) -> bool {
        matches!(self, Self::Failed(error) if error.delivery() == Delivery::Refused)
    }

    /// Whether the agent itself answered, so that asking again is unlikely to help.
    fn is_permanent(&self) -> bool {
        let Self::Failed(error) = self else {
            return false;
        };
        let was_answered = matches!(
            error.delivery(),
            Delivery::Refused | Delivery::Threw | Delivery::Unreadable
        );
        was_answered && !error.is_page()
    }

    /// Whether the agent has no `GetTask`, or has forgotten the task. A refusal of the credentials
    /// shows neither.
    fn shows_nothing_is_stored(&self) -> bool {
        let Self::Failed(error) = self else {
            return false;
        };
        let is_about_credentials = match error {
            CallError::Status { status, .. } => matches!(status, 401 | 403),
            CallError::NoCredentials { .. } => true,
            _ => error.kind() == Some(ErrorKind::Unauthenticated),
        };
        self.is_refusal() && !is_about_credentials
    }
}

/// How the connector got a task that has ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReceivedVia {
    /// Its history holds all the messages that the agent streamed, except the pruned ones.
    Stream(Pruned),
    /// It has no history, since none was asked for.
    Reply,
}

/// Reads tasks from one agent.
#[derive(Clone, Copy)]
pub(super) struct TaskReader<'a> {
    pub client: &'a Client,
    /// Each request holds one of these.
    permits: &'a Semaphore,
}

impl<'a> TaskReader<'a> {
    pub(super) fn new(client: &'a Client, permits: &'a Semaphore) -> Self {
        Self { client, permits }
    }

    /// The task as it is now, with all that its answer needs.
    pub(super) async fn read(self, id: &TaskId) -> Result<Task, ReadError> {
        let mut task = self.get(id, Some(0)).await?;
        if lacks_history(&task)
            && let Err(error) = self.add_history(&mut task, Pruned::default()).await
        {
            let can_do_without = error.is_permanent() && is_status_enough(&task);
            if !can_do_without {
                return Err(error);
            }
        }
        Ok(task)
    }

    /// The task with as much history as its agent gives by default. `None` if the read fails.
    pub(super) async fn read_with_history(self, id: &TaskId) -> Option<Task> {
        self.get(id, None).await.ok()
    }

    /// The message with this id in the task's history. `None` if the agent does not show it.
    pub(super) async fn find_message(
        self,
        task_id: &TaskId,
        message_id: &MessageId,
    ) -> Result<Option<Message>, ReadError> {
        for length in HISTORY_LENGTHS {
            let history = match self.get(task_id, length).await {
                Ok(task) => task.history,
                Err(error) if length.is_some() && error.is_refusal() => break,
                Err(error) => return Err(error),
            };
            let found = history
                .into_iter()
                .find(|message| message.message_id == *message_id);
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Adds the history to a task that has ended, if its answer may be there.
    ///
    /// Returns true if the task is now as complete as it will get, and false if the caller must
    /// poll it to try again.
    pub(super) async fn fill_in_answer(self, task: &mut Task, received_via: ReceivedVia) -> bool {
        if !lacks_history(task) {
            return true;
        }
        let has_some_answer =
            is_status_enough(task) || !this_turn(&task.id, &task.history).is_empty();
        let pruned = match received_via {
            ReceivedVia::Stream(pruned) => pruned,
            ReceivedVia::Reply => Pruned::default(),
        };
        let Err(error) = self.add_history(task, pruned).await else {
            return true;
        };
        // Polling would discard what the stream has shown, and the agent may not have stored that.
        if has_some_answer && received_via != ReceivedVia::Reply {
            return true;
        }
        error.shows_nothing_is_stored() || (has_some_answer && error.is_permanent())
    }

    async fn add_history(self, task: &mut Task, mut pruned: Pruned) -> Result<(), ReadError> {
        for length in HISTORY_LENGTHS {
            let stored = match self.get(&task.id, length).await {
                Ok(stored) => stored,
                Err(error) if length.is_some() && error.is_refusal() => break,
                Err(error) => return Err(error),
            };
            let reaches_back_to_request = stored
                .history
                .iter()
                .any(|message| message.role == Role::User);
            merge(task, &mut pruned, stored);
            if reaches_back_to_request {
                break;
            }
        }
        Ok(())
    }

    async fn get(self, id: &TaskId, history_length: Option<u32>) -> Result<Task, ReadError> {
        let _permit = self.permits.acquire().await;
        let request = GetTaskRequest {
            id: id.clone(),
            history_length,
        };
        match timeout(REPEATABLE_CALL_TIMEOUT, self.client.get_task(&request)).await {
            Ok(result) => result.map_err(ReadError::Failed),
            Err(_) => Err(ReadError::TimedOut),
        }
    }
}

fn lacks_history(task: &Task) -> bool {
    task.status.state == TaskState::Completed && needs_history(task)
}

/// Takes from the agent's stored task what a stream or a reply left out. Whichever has more wins,
/// since an agent need not store all that it streams. `pruned` is what `task` had besides.
fn merge(task: &mut Task, pruned: &mut Pruned, stored: Task) {
    let messages_seen = this_turn(&task.id, &task.history).len() + pruned.messages;
    if this_turn(&task.id, &stored.history).len() >= messages_seen {
        task.history = stored.history;
        pruned.messages = 0;
    }
    if stored.status.state != TaskState::Completed {
        return;
    }
    if task.status.message.is_none() {
        task.status.message = stored.status.message;
    }
    if stored.artifacts.len() > task.artifacts.len() + pruned.artifacts {
        task.artifacts = stored.artifacts;
        pruned.artifacts = 0;
    }
}
