//! Follows the stream that answers a send, to the end of its task or of its direct messages.
//!
//! A stream may begin with direct messages, which belong to no task. If it has nothing else, they
//! are the answer. Otherwise its events are folded into a copy of the task, until that has ended.

use super::backoff::pause_while_asking;
use super::calls::AttemptCalls;
use super::draft::relay_event;
use super::fetch::ReceivedVia;
use super::observations::{direct_reply, final_observation, has_ended, progress, question};
use super::send::AfterSend;
use super::streamed_task::{StreamedMessages, StreamedTask};
use crate::connectors::CallContext;
use a2a_client::{CallError, Events};
use a2a_types::{MAX_BODY_BYTES, StreamResponse, Task, TaskId, TaskState};
use futures::StreamExt;
use muster_base::{counted, to_json};
use muster_core::drafts::is_provisional;
use muster_core::machine::answer::{is_status_enough, is_whole_reply, needs_history};
use muster_core::machine::{Observation, RemoteOutcome};
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::{Pin, pin};
use std::time::Duration;
use tokio::time::{Instant, Sleep, sleep, timeout, timeout_at};

/// A stream with no event for this long may be connected to a replica that will never hear of the
/// task, so the task is read as well. It is also the longest wait after a whole direct message.
const QUIET_PERIOD: Duration = Duration::from_secs(5);
/// A stream that stays open after its final event is read for this long, in case that is repeated.
const LINGER: Duration = Duration::from_millis(200);
const MAX_EVENTS_AFTER_FINAL: usize = 8;

impl<C: CallContext> AttemptCalls<'_, C> {
    /// It fails only before the stream's first event, so its error counts as that of the send.
    pub(super) async fn follow_stream(&self, mut events: Events) -> Result<AfterSend, CallError> {
        let Some(first) = events.next().await else {
            let cause = "the stream ended before its first event";
            return Err(CallError::Cut(cause.into()));
        };
        let mut event = first?;
        let mut messages = StreamedMessages::default();
        while let StreamResponse::Message(message) = event {
            if let Some(draft) = self.context.draft() {
                draft.write(|reader| reader.read_direct_message(&message));
            }
            messages.push(message);
            event = match next_after_direct_message(&mut messages, &mut events).await {
                Continue(next) => next,
                Break(last) => return Ok(AfterSend::report(last)),
            };
        }
        if let Some(wrong_task) = event.task_id().and_then(|id| self.wrong_task_error(id)) {
            return Ok(AfterSend::report(wrong_task));
        }
        Ok(self.follow_task_events(event, events, messages).await)
    }

    /// `event` is the first that names the task, and `messages` are those that came before it.
    async fn follow_task_events(
        &self,
        mut event: StreamResponse,
        mut events: Events,
        messages: StreamedMessages,
    ) -> AfterSend {
        let id = event.task_id().cloned().unwrap_or_default();
        if !is_final(&event) {
            self.acknowledge_stream(&id, &event).await;
        }
        let mut streamed = StreamedTask::new(id.clone(), messages, self.wanted_artifact);
        let mut is_asking = false;
        let mut has_sent_drafts = false;
        let mut quiet_timer = pin!(sleep(QUIET_PERIOD));
        loop {
            if let Some(draft) = self.context.draft() {
                relay_event(draft, &id, &event);
            }
            // Another Muster's result may come as only the rest of its draft, so it is read whole.
            if has_sent_drafts && is_final(&event) {
                return match self.read_if_ended(&id).await {
                    Some(last) => AfterSend::report(last),
                    None => self.acknowledge_and_poll(id).await,
                };
            }
            let has_status = event.status().is_some();
            if is_draft(&event) {
                has_sent_drafts = true;
            } else {
                streamed.apply(event);
            }
            if streamed.is_too_large() {
                return AfterSend::report(Observation::Unreadable(too_large_message()));
            }
            if streamed.needs_polling() {
                return self.acknowledge_and_poll(id).await;
            }
            if has_ended(&streamed.task) {
                return self.finish_stream(streamed, events).await;
            }
            // An artifact that follows a person's reply is not a new question, although the task
            // may still have the status that asked the old one.
            if has_status {
                let observation = progress(&streamed.task, is_asking);
                is_asking = streamed.task.status.state.is_interrupted();
                self.context.report(Vec::from_iter(observation)).await;
            }
            let next = tokio::select! {
                biased;
                next = events.next() => next,
                last = self.poll_while_quiet(&id, is_asking, quiet_timer.as_mut()) => {
                    return AfterSend::report(last);
                }
            };
            event = match next {
                Some(Ok(event)) => event,
                Some(Err(error @ (CallError::TooLarge { .. } | CallError::TooManyValues))) => {
                    return AfterSend::report(Observation::Unreadable(error.to_string()));
                }
                Some(Err(CallError::Protocol(thrown))) => {
                    let last = self.follow_after_throw(&id, thrown.to_string()).await;
                    return AfterSend::report(last);
                }
                // A broken stream says nothing about the work, but `GetTask` does.
                Some(Err(_)) | None => return AfterSend::Poll { id, is_asking },
            };
        }
    }

    async fn acknowledge_stream(&self, id: &TaskId, first_event: &StreamResponse) {
        let status = first_event.status();
        let is_working = status.is_some_and(|status| !status.state.is_interrupted());
        if self.replies_to.is_none() && is_working {
            self.context.record_open_task();
        }
        self.context.report(vec![self.acknowledgement(id)]).await;
    }

    /// The stream has shown that the task has ended, but it may not have shown the whole answer.
    async fn finish_stream(&self, streamed: StreamedTask, events: Events) -> AfterSend {
        let pruned = streamed.pruned();
        let StreamedTask {
            mut task, messages, ..
        } = streamed;
        let reader = self.reader();
        // The stream of a person's reply need not repeat the artifacts from before the question.
        if self.replies_to.is_some()
            && let Ok(stored) = reader.read(&task.id).await
            && has_ended(&stored)
            && stored.artifacts.len() >= task.artifacts.len() + pruned.artifacts
        {
            task = stored;
        }
        if task.status.state == TaskState::Completed && is_answer_too_large(&task, &messages) {
            let finish = RemoteOutcome::Unreadable(too_large_message());
            return AfterSend::report(Observation::Finished(Some(task.id), finish));
        }
        if !messages.kept.is_empty() {
            task.history = messages.kept;
        }
        let received_via = ReceivedVia::Stream(pruned);
        if !reader.fill_in_answer(&mut task, received_via).await {
            return self.acknowledge_and_poll(task.id).await;
        }
        AfterSend::Report(drain_after_final_event(task, events).await)
    }

    /// Reads the task while its stream is quiet, and returns if it has ended. A failed read is
    /// ignored, since it may have reached a replica that does not know the task at all.
    ///
    /// This starts anew after every event, so it must be cheap to start. It moves the stream's one
    /// `timer` instead of making another, and keeps the large future of a read out of its own.
    async fn poll_while_quiet(
        &self,
        id: &TaskId,
        is_asking: bool,
        mut timer: Pin<&mut Sleep>,
    ) -> Observation {
        let quiet_since = Instant::now();
        loop {
            let pause = if is_asking {
                QUIET_PERIOD.max(pause_while_asking(quiet_since))
            } else {
                QUIET_PERIOD
            };
            timer.as_mut().reset(Instant::now() + pause);
            timer.as_mut().await;
            match Box::pin(self.reader().read(id)).await {
                Ok(task) if has_ended(&task) => return final_observation(task),
                Ok(task) => self.context.report(Vec::from_iter(question(&task))).await,
                Err(_) => {}
            }
        }
    }
}

/// Continues with the event that follows a direct message, or breaks with the last observation.
///
/// A stream should close after one direct message, but some agents send one for each token. So the
/// stream is read to its end, unless its only message is plainly whole and nothing follows it.
async fn next_after_direct_message(
    messages: &mut StreamedMessages,
    events: &mut Events,
) -> ControlFlow<Observation, StreamResponse> {
    if messages.is_too_large() {
        return Break(Observation::Unreadable(too_large_message()));
    }
    let is_whole = matches!(&messages.kept[..], [only] if is_whole_reply(only));
    let next = if is_whole {
        timeout(QUIET_PERIOD, events.next()).await.ok().flatten()
    } else {
        events.next().await
    };
    let last = match next {
        Some(Ok(event)) => return Continue(event),
        Some(Err(CallError::Protocol(thrown))) => {
            Observation::Finished(None, RemoteOutcome::Failed(thrown.to_string()))
        }
        Some(Err(error)) if !is_whole => {
            let count = counted(messages.count(), "message");
            Observation::Unreadable(format!("the answer broke off after {count}: {error}"))
        }
        Some(Err(_)) | None => direct_reply(std::mem::take(&mut messages.kept)),
    };
    Break(last)
}

/// Returns the task's final observation, and another for each repeat of the final event. Reading to
/// the stream's end also frees its connection for the next call.
async fn drain_after_final_event(mut task: Task, events: Events) -> Vec<Observation> {
    let mut observations = vec![final_observation(task.clone())];
    let mut rest = events.take(MAX_EVENTS_AFTER_FINAL);
    let deadline = Instant::now() + LINGER;
    while let Ok(Some(Ok(event))) = timeout_at(deadline, rest.next()).await {
        if event.task_id() != Some(&task.id) {
            continue;
        }
        let is_repeat = is_final(&event);
        task.apply(event);
        if is_repeat {
            observations.push(final_observation(task.clone()));
        }
    }
    observations
}

/// Whether the event is part of another Muster's draft, which must never count as its answer.
fn is_draft(event: &StreamResponse) -> bool {
    match event {
        StreamResponse::ArtifactUpdate(update) => is_provisional(&update.metadata),
        StreamResponse::StatusUpdate(update) => {
            is_provisional(&update.metadata) && !is_final(event)
        }
        StreamResponse::Task(_) | StreamResponse::Message(_) => false,
    }
}

fn is_final(event: &StreamResponse) -> bool {
    event
        .status()
        .is_some_and(|status| status.state.is_terminal())
}

fn is_answer_too_large(task: &Task, messages: &StreamedMessages) -> bool {
    let was_in_discarded_messages =
        messages.is_too_large() && !is_status_enough(task) && needs_history(task);
    was_in_discarded_messages || to_json(&task.artifacts).len() > MAX_BODY_BYTES
}

fn too_large_message() -> String {
    let limit_mib = MAX_BODY_BYTES >> 20;
    format!("the answer is larger than the limit of {limit_mib} MiB")
}
