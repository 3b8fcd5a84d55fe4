//! One task of a host: its state, the log of its updates, and the streams that read that log.
//!
//! The job and a cancel append updates to the log. Each subscriber reads the log at its own pace,
//! so a slow one holds nobody up and misses nothing. An event's id is the length of the log up to
//! and including that event, which is all that a client needs to resume. Once the task has a final
//! state, the log no longer changes.

use super::push::TaskWebhooks;
use crate::{Event, Events};
use a2a_types::{
    Artifact, ContextId, Error, Message, Metadata, Part, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskId, TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

pub(super) struct HostedTask {
    log: watch::Sender<TaskLog>,
    /// Cancelling this drops the job's future.
    pub(super) cancellation: CancellationToken,
    /// Carries the caller's reply to the job. `None` while the job has no open question.
    reply_sender: Mutex<Option<oneshot::Sender<Message>>>,
    webhooks: Mutex<TaskWebhooks>,
}

/// A task's current state, and every update that led to it.
struct TaskLog {
    task: Task,
    updates: Vec<StreamResponse>,
}

impl TaskLog {
    fn has_ended(&self) -> bool {
        self.task.status.state.is_terminal()
    }
}

/// How long a stream goes on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    QuestionOrEnd,
    End,
}

impl HostedTask {
    /// A `SUBMITTED` task for its first message. It gets a new context unless the message names
    /// one.
    pub(super) fn new(mut message: Message) -> Self {
        let id = TaskId::generate();
        let context_id = message
            .context_id
            .take()
            .unwrap_or_else(ContextId::generate);
        message.task_id = Some(id.clone());
        message.context_id = Some(context_id.clone());
        let task = Task {
            id,
            context_id,
            status: TaskStatus {
                state: TaskState::Submitted,
                message: None,
                timestamp: now(),
            },
            history: vec![message],
            ..Task::default()
        };
        Self {
            log: watch::Sender::new(TaskLog {
                task,
                updates: Vec::new(),
            }),
            cancellation: CancellationToken::new(),
            reply_sender: Mutex::default(),
            webhooks: Mutex::default(),
        }
    }

    /// Looks at the task's current state without copying it. Updates wait until `reader` returns.
    pub(super) fn read<T>(&self, reader: impl FnOnce(&Task) -> T) -> T {
        reader(&self.log.borrow().task)
    }

    pub(super) fn id(&self) -> TaskId {
        self.read(|task| task.id.clone())
    }

    pub(super) fn snapshot(&self) -> Task {
        self.read(Task::clone)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.log.borrow().has_ended()
    }

    pub(super) fn webhooks(&self) -> MutexGuard<'_, TaskWebhooks> {
        lock(&self.webhooks)
    }

    /// Sets the state, with `text` as the status message. It does nothing if the task has ended.
    pub(super) fn set_status(&self, state: TaskState, text: Option<&str>) {
        self.publish(|task| {
            let message = text.map(|text| Message {
                task_id: Some(task.id.clone()),
                context_id: Some(task.context_id.clone()),
                ..Message::agent(vec![Part::text(text)])
            });
            StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                task_id: task.id.clone(),
                context_id: task.context_id.clone(),
                status: TaskStatus {
                    state,
                    message,
                    timestamp: now(),
                },
                metadata: Metadata::new(),
            })
        });
    }

    pub(super) fn add_chunk(&self, artifact: Artifact, last_chunk: bool) {
        self.publish(|task| {
            let append = task
                .artifacts
                .iter()
                .any(|existing| existing.artifact_id == artifact.artifact_id);
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: task.id.clone(),
                context_id: task.context_id.clone(),
                append,
                artifact,
                last_chunk,
                metadata: Metadata::new(),
            })
        });
    }

    /// Applies an update, logs it and wakes the subscribers, unless the task has ended.
    fn publish(&self, make_update: impl FnOnce(&Task) -> StreamResponse) {
        self.log.send_if_modified(|log| {
            if log.has_ended() {
                return false;
            }
            let update = make_update(&log.task);
            log.task.apply(update.clone());
            log.updates.push(update);
            true
        });
    }

    /// Puts the task in an interrupted `state`, and waits for [`Self::deliver_reply`].
    pub(super) async fn ask(&self, state: TaskState, question: &str) -> Message {
        let (sender, receiver) = oneshot::channel();
        {
            // The lock is held until the status is set, so that no reply can come in between.
            let mut reply_sender = lock(&self.reply_sender);
            *reply_sender = Some(sender);
            self.set_status(state, Some(question));
        }
        match receiver.await {
            Ok(message) => message,
            // If a job asks two questions at once, only the later one gets a reply.
            Err(_) => std::future::pending().await,
        }
    }

    /// Passes the caller's reply to the job, and returns the events from then on. `None` if the job
    /// is not waiting for a reply.
    pub(super) fn deliver_reply(&self, message: Message) -> Option<Events> {
        let sender = lock(&self.reply_sender).take()?;
        if self.has_ended() {
            return None;
        }
        self.log.send_modify(|log| {
            log.task.history.push(Message {
                context_id: Some(log.task.context_id.clone()),
                ..message.clone()
            });
        });
        self.set_status(TaskState::Working, None);
        let events = self.subscribe(Until::QuestionOrEnd);
        sender.send(message).ok()?;
        Some(events)
    }

    /// Streams a snapshot of the task, and then each later update. The snapshot has the id of the
    /// last update that it includes.
    pub(super) fn subscribe(&self, until: Until) -> Events {
        let log = self.log.borrow();
        let seen = log.updates.len();
        let snapshot = Event {
            id: seen as u64,
            body: StreamResponse::Task(log.task.clone()),
        };
        drop(log);
        let updates = self.updates_after(seen, until);
        stream::iter([Ok(snapshot)]).chain(updates).boxed()
    }

    /// Streams the updates after the event with this id. `None` if that event ended the task.
    pub(super) fn resume(&self, last_event_id: &str) -> Result<Option<Events>, Error> {
        let log = self.log.borrow();
        let seen = match last_event_id.parse::<usize>() {
            Ok(seen) if seen <= log.updates.len() => seen,
            _ => return Err(Event::unknown_id()),
        };
        if log.has_ended() && seen == log.updates.len() {
            return Ok(None);
        }
        drop(log);
        Ok(Some(self.updates_after(seen, Until::End)))
    }

    fn updates_after(&self, seen: usize, until: Until) -> Events {
        let subscriber = Subscriber {
            log: self.log.subscribe(),
            seen,
            until,
            is_finished: false,
        };
        let events = stream::unfold(subscriber, |mut subscriber| async move {
            let event = subscriber.next_event().await?;
            Some((Ok(event), subscriber))
        });
        events.boxed()
    }
}

/// One stream's position in a task's log.
struct Subscriber {
    log: watch::Receiver<TaskLog>,
    /// How many updates the client already has.
    seen: usize,
    until: Until,
    /// Whether the stream has reached the question at which it stops.
    is_finished: bool,
}

impl Subscriber {
    /// Waits for the next update. `None` ends the stream.
    async fn next_event(&mut self) -> Option<Event> {
        if self.is_finished {
            return None;
        }
        let seen = self.seen;
        let is_ready = |log: &TaskLog| log.updates.len() > seen || log.has_ended();
        let log = self.log.wait_for(is_ready).await.ok()?;
        let update = log.updates.get(seen)?.clone();

        let is_question = update
            .status()
            .is_some_and(|status| status.state.is_interrupted());
        self.is_finished = is_question && self.until == Until::QuestionOrEnd;
        self.seen += 1;
        Some(Event {
            id: self.seen as u64,
            body: update,
        })
    }
}

/// The time, cut to the milliseconds that callers see. A caller who filters a list by a task's own
/// timestamp then finds that task.
fn now() -> Option<Timestamp> {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).ok()
}

/// Locks a mutex even if a thread has panicked while it held the lock.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
