//! Follows a remote task, by stream and by polling, looks for one, and cancels one.

use super::lanes::{FIRST_POLL, Lane, Rhythm, SLOWEST_POLL};
use super::poller::{Poller, pause_for_a_person};
use super::reading::{direct, finished, is_over, news, question};
use super::{Witness, seek};
use crate::base::to_json;
use crate::machine::{Finish, Observation, Trail};
use a2a_client::{CallError, Client, Delivery, Events};
use a2a_types::{
    CancelTaskRequest, ErrorKind, GetTaskRequest, MAX_BODY_BYTES, SendMessageResponse, StreamResponse, Task, TaskId,
    TaskState,
};
use futures::StreamExt;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// A stream this quiet may be on a replica that will never hear of the task, so the task is read as well.
const SILENCE: Duration = Duration::from_secs(5);
/// For reads and cancels only, which are simply made again. A send is never cut short.
const REPEATABLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a stream that stays open after its final event is read for a repeat of it.
const LINGER: Duration = Duration::from_millis(200);
/// How long after an internal error a task that has still not begun is taken for abandoned.
const ABANDONED: Duration = Duration::from_secs(2);
const MAX_ARTIFACTS: usize = 10_000;

/// An open line to one agent. Each method reports what it sees on the way, and returns what it saw last.
pub(super) struct Line<'a, W> {
    pub client: &'a Client,
    pub lane: &'a Lane,
    /// Which of the lane's queues its calls stand in.
    pub turns: &'a Semaphore,
    pub witness: &'a W,
    /// Set if the message that was sent is a reply to this task's question.
    pub replies_to: Option<TaskId>,
}

/// What is left to do when a send, or its stream, is over.
pub(super) enum Next {
    Report(Vec<Observation>),
    Poll { id: TaskId, is_asking: bool },
}

/// `None` if the agent took too long.
pub(super) async fn read(client: &Client, turns: &Semaphore, id: &TaskId) -> Option<Result<Task, CallError>> {
    let _turn = turns.acquire().await;
    let request = GetTaskRequest { id: id.clone(), history_length: Some(0) };
    Box::pin(timeout(REPEATABLE_TIMEOUT, client.get_task(&request))).await.ok()
}

impl<W: Witness> Line<'_, W> {
    /// What it means that the agent has answered a send with this task.
    fn taken(&self, id: &TaskId) -> Observation {
        if self.replies_to.is_some() { Observation::ReplyTaken } else { Observation::Acknowledged(id.clone()) }
    }

    /// An agent that answers a reply with another task has left the first one waiting, and the reply is not its.
    fn stray(&self, id: &TaskId) -> Option<Observation> {
        let expected = self.replies_to.as_ref().filter(|expected| *expected != id)?;
        Some(Observation::Unreadable(format!(
            "the agent answered a reply to task {expected:.100} with another task, {id:.100}"
        )))
    }

    pub(super) async fn take_reply(&self, reply: SendMessageResponse) -> Next {
        Next::Report(vec![match reply {
            SendMessageResponse::Message(message) => direct(message),
            SendMessageResponse::Task(task) if let Some(stray) = self.stray(&task.id) => stray,
            SendMessageResponse::Task(task) if is_over(&task) => finished(task),
            SendMessageResponse::Task(task) => {
                self.witness.report([self.taken(&task.id)].into_iter().chain(question(&task)).collect()).await;
                return Next::Poll { is_asking: task.status.state.is_interrupted(), id: task.id };
            }
        }])
    }

    /// An error is one from before the stream's first event, and so is the send's.
    pub(super) async fn listen(&self, mut events: Events) -> Result<Next, CallError> {
        Ok(
            match events
                .next()
                .await
                .ok_or_else(|| CallError::Cut("the stream ended before its first event".into()))??
            {
                StreamResponse::Message(message) => Next::Report(vec![direct(message)]),
                first if let Some(stray) = first.task_id().and_then(|id| self.stray(id)) => Next::Report(vec![stray]),
                first => self.listen_from(first, events).await,
            },
        )
    }

    /// Looks until the task is found. It is read at once, so that one which has ended is not taken for one to stop.
    pub(super) async fn seek(&self, trail: Option<Trail>) -> Observation {
        let Some(trail) = trail else {
            return Observation::CannotSeek("the agent takes no context to look for it by".into());
        };
        let mut pause = FIRST_POLL;
        loop {
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
            match self.look_once(&trail).await {
                Err(why) => return Observation::CannotSeek(why),
                Ok(None) => {}
                Ok(Some(id)) => {
                    let ended = self.read(&id).await.and_then(Result::ok).filter(is_over);
                    return ended.map_or(Observation::Acknowledged(id), finished);
                }
            }
        }
    }

    async fn look_once(&self, trail: &Trail) -> Result<Option<TaskId>, String> {
        let _turn = self.turns.acquire().await;
        seek::look_once(self.client, trail).await
    }

    /// The agent may have made a task before it threw.
    pub(super) async fn seek_after_throw(&self, trail: &Trail, thrown: String) -> Observation {
        let Ok(Some(id)) = self.look_once(trail).await else { return Observation::Threw(thrown) };
        self.witness.report(vec![Observation::Acknowledged(id.clone())]).await;
        self.look_after_throw(&id, thrown).await
    }

    pub(super) async fn look_after_reply_threw(&self, id: &TaskId, thrown: String) -> Observation {
        let ended = self.read(id).await.and_then(Result::ok).filter(is_over);
        ended.map_or(Observation::Threw(thrown), finished)
    }

    async fn listen_from(&self, mut event: StreamResponse, mut events: Events) -> Next {
        let id = event.task_id().cloned().unwrap_or_default();
        let mut task = Task { id: id.clone(), ..Task::default() };
        if !is_final(&event) {
            self.witness.report(vec![self.taken(&id)]).await;
        }
        let (mut appended, mut was_asking) = (0, false);
        let last = loop {
            if let StreamResponse::ArtifactUpdate(update) = &event {
                appended = if update.append { appended } else { 0 } + to_json(&update.artifact.parts).len();
            }
            // Some agents relay the events of their own children.
            if event.task_id() == Some(&id) {
                if let StreamResponse::StatusUpdate(update) = &event
                    && task.context_id.as_str().is_empty()
                {
                    task.context_id = update.context_id.clone();
                }
                task.apply(event);
            }
            if appended > MAX_BODY_BYTES || task.artifacts.len() > MAX_ARTIFACTS {
                break Observation::Unreadable(too_large());
            } else if task.status.state.is_terminal() && !is_over(&task) {
                self.witness.report(vec![Observation::Acknowledged(id.clone())]).await;
                return Next::Poll { id, is_asking: was_asking };
            } else if is_over(&task) {
                // The stream of a reply need not repeat the artifacts that came before the question.
                let whole = if self.replies_to.is_some() { self.read(&id).await.and_then(Result::ok) } else { None };
                let whole = whole.filter(|whole| is_over(whole) && whole.artifacts.len() >= task.artifacts.len());
                return Next::Report(final_and_repeats(whole.unwrap_or(task), events).await);
            }
            self.witness.report(news(&task, &mut was_asking)).await;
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
                    break Box::pin(self.look_after_throw(&id, thrown.to_string())).await;
                }
                // A broken stream says nothing about the work, and `GetTask` does.
                Some(Err(_)) | None => return Next::Poll { id, is_asking: was_asking },
            };
        };
        Next::Report(vec![last])
    }

    async fn read(&self, id: &TaskId) -> Option<Result<Task, CallError>> {
        read(self.client, self.turns, id).await
    }

    /// While a stream is open, only good news from `GetTask` counts: another replica may not know the task at all.
    async fn look_past_silence(&self, id: &TaskId, is_asking: bool) -> Observation {
        let began = Instant::now();
        loop {
            sleep(if is_asking { SILENCE.max(pause_for_a_person(began)) } else { SILENCE }).await;
            match self.read(id).await {
                Some(Ok(task)) if is_over(&task) => return finished(task),
                Some(Ok(task)) => self.witness.report(question(&task).into_iter().collect()).await,
                _ => {}
            }
        }
    }

    /// An error in a stream may be the stream's own, so a task that is still there is followed on.
    async fn look_after_throw(&self, id: &TaskId, thrown: String) -> Observation {
        let last = match self.read(id).await {
            Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {
                return Observation::Finished(None, Finish::Failed(thrown));
            }
            Some(Ok(task)) if is_over(&task) => finished(task),
            Some(Ok(task)) if task.status.state == TaskState::Submitted => tokio::select! {
                last = self.poll(id, FIRST_POLL) => last,
                () = Box::pin(self.cancel_if_abandoned(id)) => Observation::Finished(Some(id.clone()), Finish::Canceled),
            },
            _ => self.poll(id, FIRST_POLL).await,
        };
        match last {
            Observation::Finished(remote, Finish::Failed(words)) => {
                Observation::Finished(remote, Finish::Failed(format!("{thrown}; {words}")))
            }
            Observation::Finished(remote, Finish::Canceled) => Observation::Finished(remote, Finish::Failed(thrown)),
            other => other,
        }
    }

    /// Some SDKs leave the task of an agent that has thrown as submitted, for ever. It returns once such a task has
    /// been seen canceled, and otherwise never.
    async fn cancel_if_abandoned(&self, id: &TaskId) {
        sleep(ABANDONED).await;
        let is_abandoned = matches!(self.read(id).await, Some(Ok(task)) if task.status.state == TaskState::Submitted);
        if !is_abandoned || !matches!(self.cancel(id).await, Observation::Finished(_, Finish::Canceled)) {
            std::future::pending().await
        }
    }

    async fn poll(&self, id: &TaskId, first_pause: Duration) -> Observation {
        let mut poller = Poller::new(self, id.clone(), Rhythm::new(self.lane, first_pause), false);
        loop {
            poller.pause().await;
            if let Some(last) = poller.look().await {
                return last;
            }
        }
    }

    pub(super) async fn stop(&self, id: &TaskId) -> Observation {
        let answer = tokio::select! {
            answer = self.cancel(id) => answer,
            // A cancel that hangs must not hide the end of the work.
            last = self.poll(id, SLOWEST_POLL) => return last,
        };
        if matches!(answer, Observation::Finished(..)) {
            return answer;
        }
        self.witness.report(vec![answer]).await;
        self.poll(id, FIRST_POLL).await
    }

    /// Asks until the agent answers.
    async fn cancel(&self, id: &TaskId) -> Observation {
        let (request, mut pause) = (CancelTaskRequest { id: id.clone() }, FIRST_POLL);
        loop {
            let turn = self.turns.acquire().await;
            match Box::pin(timeout(REPEATABLE_TIMEOUT, self.client.cancel_task(&request))).await {
                Ok(Ok(task)) if is_over(&task) => return finished(task),
                Ok(Ok(_)) => return Observation::CancelTaken,
                Ok(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {}
                Ok(Err(error)) => match error.delivery() {
                    Delivery::Refused | Delivery::Threw => return Observation::CancelRefused(error.to_string()),
                    Delivery::Unreadable => return Observation::CancelTaken,
                    Delivery::NotStarted | Delivery::InDoubt => {}
                },
                Err(_) => {}
            }
            drop(turn);
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }
}

fn is_final(event: &StreamResponse) -> bool {
    event.status().is_some_and(|status| status.state.is_terminal())
}

/// Reading to the stream's end also frees its connection for the next call.
async fn final_and_repeats(mut task: Task, events: Events) -> Vec<Observation> {
    if task.status.state == TaskState::Completed && to_json(&task.artifacts).len() > MAX_BODY_BYTES {
        return vec![Observation::Finished(Some(task.id), Finish::Unreadable(too_large()))];
    }
    let mut seen = vec![finished(task.clone())];
    let (mut rest, until) = (events.take(8), Instant::now() + LINGER);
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
    let limit = MAX_BODY_BYTES >> 20;
    format!("the answer is larger than the limit of {limit} MiB or {MAX_ARTIFACTS} artifacts")
}
