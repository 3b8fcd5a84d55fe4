//! Follows the stream that answers a send, to the end of its task or of its direct messages.

use super::calls::{Next, RemoteTask};
use super::fetch::{CameIn, complete};
use super::observations::{direct, finished, is_over, news, question};
use super::poller::pause_for_a_person;
use crate::connectors::CallContext;
use a2a_client::{CallError, Events};
use a2a_types::{MAX_BODY_BYTES, Message, StreamResponse, Task, TaskId, TaskState};
use futures::StreamExt;
use muster_base::{counted, to_json};
use muster_core::machine::answer::{is_status_enough, is_whole_reply, needs_history};
use muster_core::machine::{Finish, Observation};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// A stream this quiet may be on a replica that will never hear of the task, so the task is read as well.
const SILENCE: Duration = Duration::from_secs(5);
/// How long a stream that stays open after its final event is read for a repeat of it.
const LINGER: Duration = Duration::from_millis(200);
/// Each update looks through the artifacts, so a task with more is polled instead.
const MAX_ARTIFACTS: usize = 10_000;

/// The messages of a stream. They are let go once they pass the limit on an answer's size.
#[derive(Default)]
struct Heard {
    messages: Vec<Message>,
    bytes: usize,
}

impl Heard {
    fn is_too_large(&self) -> bool {
        self.bytes > MAX_BODY_BYTES
    }

    fn push(&mut self, message: Message) {
        if !self.is_too_large() {
            self.bytes += to_json(&message).len();
            self.messages.push(message);
        }
        if self.is_too_large() {
            self.messages = Vec::new();
        }
    }

    /// Keeps the message of an event, unless that is the final status, which the task keeps.
    fn note(&mut self, event: &StreamResponse) {
        let status = event.status().filter(|status| !status.state.is_terminal());
        let Some(message) = status.and_then(|status| status.message.as_ref()) else {
            return;
        };
        let is_repeat =
            matches!(event, StreamResponse::Task(_)) && self.messages.last() == Some(message);
        if !is_repeat {
            self.push(message.clone());
        }
    }
}

impl<W: CallContext> RemoteTask<'_, W> {
    /// An error is one from before the stream's first event, and so is the send's.
    pub(crate) async fn listen(&self, mut events: Events) -> Result<Next, CallError> {
        let mut event = events
            .next()
            .await
            .ok_or_else(|| CallError::Cut("the stream ended before its first event".into()))??;
        let mut heard = Heard::default();
        while let StreamResponse::Message(message) = event {
            heard.push(message);
            event = match after_direct_message(&mut heard, &mut events).await {
                Ok(next) => next,
                Err(last) => return Ok(Next::Report(vec![last])),
            };
        }
        Ok(match event.task_id().and_then(|id| self.stray(id)) {
            Some(stray) => Next::Report(vec![stray]),
            None => self.listen_to_task(event, events, heard).await,
        })
    }

    async fn listen_to_task(
        &self,
        mut event: StreamResponse,
        mut events: Events,
        mut heard: Heard,
    ) -> Next {
        let id = event.task_id().cloned().unwrap_or_default();
        let mut task = Task {
            id: id.clone(),
            ..Task::default()
        };
        if !is_final(&event) {
            if self.replies_to.is_none()
                && event
                    .status()
                    .is_some_and(|status| !status.state.is_interrupted())
            {
                self.witness.note_open_task();
            }
            self.witness.report(vec![self.taken(&id)]).await;
        }
        let mut appended = 0;
        let mut was_asking = false;
        let last = loop {
            let has_status = event.status().is_some();
            if let StreamResponse::ArtifactUpdate(update) = &event {
                appended = if update.append { appended } else { 0 }
                    + to_json(&update.artifact.parts).len();
            }
            // Some agents relay the events of their own children.
            match event {
                StreamResponse::Message(message)
                    if message.task_id.as_ref().is_none_or(|own| *own == id) =>
                {
                    heard.push(message);
                }
                event if event.task_id() == Some(&id) => {
                    if let StreamResponse::StatusUpdate(update) = &event
                        && task.context_id.as_str().is_empty()
                    {
                        task.context_id = update.context_id.clone();
                    }
                    heard.note(&event);
                    task.apply(event);
                }
                _ => {}
            }
            if appended > MAX_BODY_BYTES {
                break Observation::Unreadable(too_large());
            } else if task.artifacts.len() > MAX_ARTIFACTS
                || (task.status.state.is_terminal() && !is_over(&task))
            {
                return self.go_on_polling(id).await;
            } else if is_over(&task) {
                return self.conclude_stream(task, heard, events).await;
            } else if has_status {
                // An artifact that follows a reply is no new question, although the status may still be the old one.
                self.witness.report(news(&task, &mut was_asking)).await;
            }
            let next = tokio::select! {
                next = events.next() => next,
                last = self.look_past_silence(&id, was_asking) => break last,
            };
            event = match next {
                Some(Ok(event)) => event,
                Some(Err(error @ (CallError::TooLarge { .. } | CallError::TooManyValues))) => {
                    break Observation::Unreadable(error.to_string());
                }
                Some(Err(CallError::Protocol(thrown))) => {
                    break self.look_after_throw(&id, thrown.to_string()).await;
                }
                // A broken stream says nothing about the work, and `GetTask` does.
                Some(Err(_)) | None => {
                    return Next::Poll {
                        id,
                        is_asking: was_asking,
                    };
                }
            };
        };
        Next::Report(vec![last])
    }

    /// The stream has shown that the task is over. It need not have shown all of the answer.
    async fn conclude_stream(&self, mut task: Task, heard: Heard, events: Events) -> Next {
        if self.replies_to.is_some()
            && let Some(Ok(stored)) = self.read(&task.id).await
            && is_over(&stored)
            && stored.artifacts.len() >= task.artifacts.len()
        {
            // The stream of a reply need not repeat the artifacts that came before the question.
            task = stored;
        }
        let is_completed = task.status.state == TaskState::Completed;
        let has_lost_messages =
            heard.is_too_large() && !is_status_enough(&task) && needs_history(&task);
        if is_completed && (has_lost_messages || to_json(&task.artifacts).len() > MAX_BODY_BYTES) {
            return Next::Report(vec![Observation::Finished(
                Some(task.id),
                Finish::Unreadable(too_large()),
            )]);
        }
        if !heard.messages.is_empty() {
            task.history = heard.messages;
        }
        if !complete(self.client, self.turns, &mut task, CameIn::Stream).await {
            return self.go_on_polling(task.id).await;
        }
        Next::Report(final_and_repeats(task, events).await)
    }

    /// While a stream is open, only good news from `GetTask` counts: another replica may not know the task at all.
    async fn look_past_silence(&self, id: &TaskId, is_asking: bool) -> Observation {
        let began = Instant::now();
        loop {
            sleep(if is_asking {
                SILENCE.max(pause_for_a_person(began))
            } else {
                SILENCE
            })
            .await;
            match self.read(id).await {
                Some(Ok(task)) if is_over(&task) => return finished(task),
                Some(Ok(task)) => {
                    self.witness
                        .report(question(&task).into_iter().collect())
                        .await
                }
                _ => {}
            }
        }
    }
}

/// The event that follows a direct message, or else what the stream came to.
///
/// A stream should close after one direct message, but some agents send one for each token. So the stream is read to
/// its end, unless its only message is plainly whole and nothing follows it.
async fn after_direct_message(
    heard: &mut Heard,
    events: &mut Events,
) -> Result<StreamResponse, Observation> {
    if heard.is_too_large() {
        return Err(Observation::Unreadable(too_large()));
    }
    let is_whole = matches!(&heard.messages[..], [only] if is_whole_reply(only));
    let next = if is_whole {
        timeout(SILENCE, events.next()).await.ok().flatten()
    } else {
        events.next().await
    };
    match next {
        Some(Ok(event)) => Ok(event),
        Some(Err(CallError::Protocol(thrown))) => Err(Observation::Finished(
            None,
            Finish::Failed(thrown.to_string()),
        )),
        Some(Err(error)) if !is_whole => {
            let count = counted(heard.messages.len(), "message");
            Err(Observation::Unreadable(format!(
                "the answer broke off after {count}: {error}"
            )))
        }
        Some(Err(_)) | None => Err(direct(std::mem::take(&mut heard.messages))),
    }
}

fn is_final(event: &StreamResponse) -> bool {
    event
        .status()
        .is_some_and(|status| status.state.is_terminal())
}

/// Reading to the stream's end also frees its connection for the next call.
async fn final_and_repeats(mut task: Task, events: Events) -> Vec<Observation> {
    let mut seen = vec![finished(task.clone())];
    let mut rest = events.take(8);
    let until = Instant::now() + LINGER;
    while let Ok(Some(Ok(event))) = timeout_at(until, rest.next()).await {
        if event.task_id() == Some(&task.id) {
            let is_repeat = is_final(&event);
            task.apply(event);
            seen.extend(is_repeat.then(|| finished(task.clone())));
        }
    }
    seen
}

fn too_large() -> String {
    format!(
        "the answer is larger than the limit of {} MiB",
        MAX_BODY_BYTES >> 20
    )
}
