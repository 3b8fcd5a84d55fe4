//! The host's tasks, and their subscribers.

use super::push::Hooks;
use crate::{Event, Events};
use a2a_types::{
    Artifact, ContextId, Error, ListTasksRequest, ListTasksResponse, Message, Metadata, Part,
    StreamResponse, Task, TaskArtifactUpdateEvent, TaskId, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

const KEPT_TASKS: usize = 10_000;

/// A task, and the updates that made it. Each subscriber reads them at its own pace.
struct Record {
    task: Task,
    updates: Vec<StreamResponse>,
}

pub(super) struct Entry {
    record: watch::Sender<Record>,
    pub(super) canceled: CancellationToken,
    /// Where the reply to the open question goes.
    asker: Mutex<Option<oneshot::Sender<Message>>>,
    hooks: Mutex<Hooks>,
}

/// Where a stream ends, if the task has not ended first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    Question,
    End,
}

/// Times are cut to the precision that callers see, so that a filter on one of them finds its task.
fn now() -> Option<Timestamp> {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).ok()
}

impl Entry {
    pub(super) fn snapshot(&self) -> Task {
        self.record.borrow().task.clone()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.record.borrow().task.status.state.is_terminal()
    }

    /// The first final state stands, so whatever comes after it is dropped.
    fn publish(&self, update: impl FnOnce(&Task) -> StreamResponse) {
        self.record.send_if_modified(|record| {
            let open = !record.task.status.state.is_terminal();
            if open {
                let update = update(&record.task);
                record.task.apply(update.clone());
                record.updates.push(update);
            }
            open
        });
    }

    pub(super) fn set_status(&self, state: TaskState, words: Option<&str>) {
        self.publish(|task| {
            let message = words.map(|words| Message {
                task_id: Some(task.id.clone()),
                context_id: Some(task.context_id.clone()),
                ..Message::agent(vec![Part::text(words)])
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
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: task.id.clone(),
                context_id: task.context_id.clone(),
                append: task
                    .artifacts
                    .iter()
                    .any(|known| known.artifact_id == artifact.artifact_id),
                artifact,
                last_chunk,
                metadata: Metadata::new(),
            })
        });
    }

    pub(super) async fn ask(&self, state: TaskState, words: &str) -> Message {
        let (asker, reply) = oneshot::channel();
        {
            let mut open = self.asker.lock().unwrap_or_else(PoisonError::into_inner);
            *open = Some(asker);
            self.set_status(state, Some(words));
        }
        // A job that asks two things at once hears the reply to the later one.
        match reply.await {
            Ok(message) => message,
            Err(_) => std::future::pending().await,
        }
    }

    /// Hands the message to the job, if it has asked for one, and gives what follows from it.
    pub(super) fn reply(&self, message: Message) -> Option<Events> {
        let asker = self
            .asker
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .filter(|_| !self.has_ended())?;
        self.record.send_modify(|record| {
            record.task.history.push(Message {
                context_id: Some(record.task.context_id.clone()),
                ..message.clone()
            })
        });
        self.set_status(TaskState::Working, None);
        let events = self.subscribe(Until::Question);
        asker.send(message).ok().map(|()| events)
    }

    /// The task as it stands, and then each update. An event's id is the number of updates that it brings the task to.
    pub(super) fn subscribe(&self, until: Until) -> Events {
        let record = self.record.borrow();
        let snapshot = Event {
            id: record.updates.len() as u64,
            body: StreamResponse::Task(record.task.clone()),
        };
        drop(record);
        let updates = self.updates_after(snapshot.id as usize, until);
        stream::iter([Ok(snapshot)]).chain(updates).boxed()
    }

    /// What follows the event with this id. `None` if the task has ended with that event.
    pub(super) fn resume(&self, after: &str) -> Result<Option<Events>, Error> {
        let known = self.record.borrow().updates.len();
        let seen = after
            .parse()
            .ok()
            .filter(|seen| *seen <= known)
            .ok_or_else(Event::unknown_id)?;
        Ok(
            (!self.has_ended() || seen < self.record.borrow().updates.len())
                .then(|| self.updates_after(seen, Until::End)),
        )
    }

    fn updates_after(&self, seen: usize, until: Until) -> Events {
        let updates = stream::unfold(
            Some((self.record.subscribe(), seen)),
            move |place| async move {
                let (mut changes, seen) = place?;
                let ready = |record: &Record| {
                    record.updates.len() > seen || record.task.status.state.is_terminal()
                };
                let body = changes
                    .wait_for(ready)
                    .await
                    .ok()?
                    .updates
                    .get(seen)?
                    .clone();
                let is_last = until == Until::Question
                    && body.status().is_some_and(|now| now.state.is_interrupted());
                Some((
                    Ok(Event {
                        id: seen as u64 + 1,
                        body,
                    }),
                    (!is_last).then_some((changes, seen + 1)),
                ))
            },
        );
        updates.boxed()
    }

    pub(super) fn hooks(&self) -> MutexGuard<'_, Hooks> {
        self.hooks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its place in a list, which is also what a page token holds.
    fn rank(&self) -> String {
        let task = &self.record.borrow().task;
        format!(
            "{:015}.{}",
            task.status.timestamp.unwrap_or_default().as_millisecond(),
            task.id
        )
    }
}

#[derive(Default)]
pub(super) struct Tasks(Mutex<HashMap<TaskId, Arc<Entry>>>);

impl Tasks {
    fn all(&self) -> MutexGuard<'_, HashMap<TaskId, Arc<Entry>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, id: &TaskId) -> Result<Arc<Entry>, Error> {
        self.all()
            .get(id)
            .cloned()
            .ok_or_else(|| Error::task_not_found(id))
    }

    pub(super) fn create(&self, mut message: Message) -> Arc<Entry> {
        let id = message.task_id.insert(TaskId::generate()).clone();
        let task = Task {
            id: id.clone(),
            context_id: message
                .context_id
                .get_or_insert_with(ContextId::generate)
                .clone(),
            status: TaskStatus {
                state: TaskState::Submitted,
                message: None,
                timestamp: now(),
            },
            history: vec![message],
            ..Task::default()
        };
        let record = watch::Sender::new(Record {
            task,
            updates: Vec::new(),
        });
        let entry = Arc::new(Entry {
            record,
            canceled: CancellationToken::new(),
            asker: Mutex::default(),
            hooks: Mutex::default(),
        });
        let mut all = self.all();
        all.insert(id, Arc::clone(&entry));
        // Forgetting in batches keeps the cost for each task constant.
        if all.len().is_multiple_of(2 * KEPT_TASKS) {
            let mut ended: Vec<_> = all
                .iter()
                .filter(|(_, old)| old.has_ended())
                .map(|(id, _)| id.clone())
                .collect();
            ended.sort_unstable();
            for id in ended.iter().rev().skip(KEPT_TASKS) {
                all.remove(id);
            }
        }
        entry
    }

    pub(super) fn list(&self, request: &ListTasksRequest) -> Result<ListTasksResponse, Error> {
        let page_size = request.checked_page_size()?;
        let token = request.page_token.as_ref();
        if token.is_some_and(|token| {
            token
                .split_once('.')
                .is_none_or(|(time, _)| time.parse::<i64>().is_err())
        }) {
            return Err(Error::invalid_field(
                "pageToken",
                "is not a token from this agent",
            ));
        }
        let matches = |entry: &&Arc<Entry>| {
            let task = &entry.record.borrow().task;
            request
                .context_id
                .as_ref()
                .is_none_or(|context| *context == task.context_id)
                && request
                    .status
                    .is_none_or(|state| state == task.status.state)
                && task.status.timestamp >= request.status_timestamp_after
        };
        let mut found: Vec<_> = self
            .all()
            .values()
            .filter(matches)
            .map(|one| (one.rank(), Arc::clone(one)))
            .collect();
        let total_size = u32::try_from(found.len()).unwrap_or(u32::MAX);
        found.retain(|(rank, _)| token.is_none_or(|token| rank < token));
        found.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        let more = found.len() > page_size as usize;
        found.truncate(page_size as usize);
        let next_page_token = found
            .last()
            .filter(|_| more)
            .map(|(rank, _)| rank.clone())
            .unwrap_or_default();
        let tasks = found.iter().map(|(_, entry)| {
            let mut task = entry.snapshot().with_history_length(request.history_length);
            if !request.include_artifacts {
                task.artifacts.clear();
            }
            task
        });
        Ok(ListTasksResponse {
            tasks: tasks.collect(),
            next_page_token,
            page_size,
            total_size,
        })
    }
}
