//! An open line to an agent: takes its reply to a send, polls a remote task, looks for one, and cancels one.

use super::fetch::{CameIn, REPEATABLE_TIMEOUT, complete, read};
use super::observations::{direct, finished, is_over, question};
use super::poller::Poller;
use super::search;
use super::search::Listing;
use super::silence::Contact;
use crate::connectors::CallContext;
use crate::connectors::clients::{AgentClient, FIRST_POLL, PollBackoff, SLOWEST_POLL};
use a2a_client::{CallError, Client, Delivery};
use a2a_types::{CancelTaskRequest, ErrorKind, SendMessageResponse, Task, TaskId, TaskState};
use muster_core::machine::{Finish, Observation, SEARCH, Trail};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

/// How long after an internal error a task that has still not begun is taken for abandoned.
const ABANDONED: Duration = Duration::from_secs(2);

/// An open line to one agent. Each method reports what it sees on the way, and returns what it saw last.
pub(crate) struct RemoteTask<'a, W> {
    pub client: &'a Client,
    pub lane: &'a AgentClient,
    /// Which of the lane's queues its calls stand in.
    pub turns: &'a Semaphore,
    pub witness: &'a W,
    /// Set if the message that was sent is a reply to this task's question.
    pub replies_to: Option<TaskId>,
}

/// What is left to do when a send, or its stream, is over.
pub(crate) enum Next {
    Report(Vec<Observation>),
    Poll { id: TaskId, is_asking: bool },
}

impl<W: CallContext> RemoteTask<'_, W> {
    /// What it means that the agent has answered a send with this task.
    pub(crate) fn taken(&self, id: &TaskId) -> Observation {
        if self.replies_to.is_some() {
            Observation::ReplyTaken
        } else {
            Observation::Acknowledged(id.clone())
        }
    }

    /// An agent that answers a reply with another task has left the first one waiting, and the reply is not its.
    pub(crate) fn stray(&self, id: &TaskId) -> Option<Observation> {
        let expected = self
            .replies_to
            .as_ref()
            .filter(|expected| *expected != id)?;
        Some(Observation::Unreadable(format!(
            "the agent answered a reply to task {expected:.100} with another task, {id:.100}"
        )))
    }

    pub(crate) async fn take_reply(&self, reply: SendMessageResponse) -> Next {
        Next::Report(vec![match reply {
            SendMessageResponse::Message(message) => direct(vec![message]),
            SendMessageResponse::Task(task) if let Some(stray) = self.stray(&task.id) => stray,
            SendMessageResponse::Task(mut task) if is_over(&task) => {
                if !complete(self.client, self.turns, &mut task, CameIn::Reply).await {
                    return self.go_on_polling(task.id).await;
                }
                finished(task)
            }
            SendMessageResponse::Task(task) => {
                if self.replies_to.is_none() && !task.status.state.is_interrupted() {
                    self.witness.note_open_task();
                }
                self.witness
                    .report(
                        [self.taken(&task.id)]
                            .into_iter()
                            .chain(question(&task))
                            .collect(),
                    )
                    .await;
                return Next::Poll {
                    is_asking: task.status.state.is_interrupted(),
                    id: task.id,
                };
            }
        }])
    }

    /// For a task whose reply or stream cannot give its end or its answer.
    pub(crate) async fn go_on_polling(&self, id: TaskId) -> Next {
        self.witness.report(vec![self.taken(&id)]).await;
        Next::Poll {
            id,
            is_asking: false,
        }
    }

    /// Looks until the task is found. It is read at once, so that one which has ended is not taken for one to stop.
    pub(crate) async fn seek(&self, trail: Option<Trail>) -> Observation {
        let Some(trail) = trail else {
            return Observation::CannotSeek("the agent takes no context to look for it by".into());
        };
        let (mut pause, mut contact) = (FIRST_POLL, Contact::default());
        // Only the time between two answers counts.
        let (mut searched, mut last_answer) = (Duration::ZERO, None::<Instant>);
        loop {
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
            match self.look_once(&trail).await {
                Listing::Impossible(why) => return Observation::CannotSeek(why),
                Listing::Found(id) => {
                    let ended = self.read(&id).await.and_then(Result::ok).filter(is_over);
                    return ended.map_or(Observation::Acknowledged(id), finished);
                }
                Listing::NoAnswer(why) | Listing::TurnedAway(why) => {
                    last_answer = None;
                    contact.lose(self.witness, why).await;
                }
                Listing::NotListed | Listing::Threw(_)
                    if searched >= SEARCH && self.witness.names_tasks_early() =>
                {
                    return Observation::NotFound;
                }
                Listing::NotListed | Listing::Threw(_) => match last_answer.replace(Instant::now())
                {
                    Some(then) => searched += then.elapsed(),
                    None => {
                        self.witness
                            .report(vec![contact.regain().unwrap_or(Observation::Silent(None))])
                            .await
                    }
                },
            }
        }
    }

    async fn look_once(&self, trail: &Trail) -> Listing {
        let _turn = self.turns.acquire().await;
        search::look_once(self.client, trail).await
    }

    /// The agent may have made a task before it threw.
    pub(crate) async fn seek_after_throw(&self, trail: &Trail, thrown: String) -> Observation {
        let id = match self.look_once(trail).await {
            Listing::Found(id) => id,
            Listing::NoAnswer(why) | Listing::TurnedAway(why) => {
                return Observation::InDoubt(format!("{thrown}; and then {why}"));
            }
            Listing::NotListed | Listing::Threw(_) | Listing::Impossible(_) => {
                return Observation::Threw(thrown);
            }
        };
        self.witness
            .report(vec![Observation::Acknowledged(id.clone())])
            .await;
        self.look_after_throw(&id, thrown).await
    }

    pub(crate) async fn look_after_reply_threw(&self, id: &TaskId, thrown: String) -> Observation {
        let ended = self.read(id).await.and_then(Result::ok).filter(is_over);
        ended.map_or(Observation::Threw(thrown), finished)
    }

    pub(crate) async fn read(&self, id: &TaskId) -> Option<Result<Task, CallError>> {
        read(self.client, self.turns, id).await
    }

    /// An error in a stream may be the stream's own, so a task that is still there is followed on.
    pub(crate) async fn look_after_throw(&self, id: &TaskId, thrown: String) -> Observation {
        let last = match self.read(id).await {
            Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {
                return Observation::Finished(None, Finish::Failed(thrown));
            }
            Some(Ok(task)) if is_over(&task) => finished(task),
            Some(Ok(task)) if task.status.state == TaskState::Submitted => tokio::select! {
                last = self.poll(id, FIRST_POLL) => last,
                never = self.report_if_abandoned(id, &thrown) => match never {},
            },
            _ => self.poll(id, FIRST_POLL).await,
        };
        match last {
            Observation::Finished(remote, Finish::Failed(words)) => {
                Observation::Finished(remote, Finish::Failed(format!("{thrown}; {words}")))
            }
            Observation::Finished(remote, Finish::Canceled) => {
                Observation::Finished(remote, Finish::Failed(thrown))
            }
            other => other,
        }
    }

    /// Tells the machine if the task has still not begun after a while. It never returns, so that
    /// the polls beside it go on until the machine has decided.
    async fn report_if_abandoned(&self, id: &TaskId, thrown: &str) -> std::convert::Infallible {
        sleep(ABANDONED).await;
        if matches!(self.read(id).await, Some(Ok(task)) if task.status.state == TaskState::Submitted)
        {
            self.witness
                .report(vec![Observation::NotBegunAfterError(thrown.to_owned())])
                .await;
        }
        std::future::pending().await
    }

    async fn poll(&self, id: &TaskId, first_pause: Duration) -> Observation {
        let mut poller = Poller::new(
            self,
            id.clone(),
            PollBackoff::new(self.lane, first_pause),
            false,
        );
        loop {
            poller.pause().await;
            if let Some(last) = poller.look().await {
                return last;
            }
        }
    }

    pub(crate) async fn stop(&self, id: &TaskId) -> Observation {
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
            match timeout(REPEATABLE_TIMEOUT, self.client.cancel_task(&request)).await {
                Ok(Ok(mut task)) if is_over(&task) => {
                    drop(turn);
                    let is_whole =
                        complete(self.client, self.turns, &mut task, CameIn::Reply).await;
                    return if is_whole {
                        finished(task)
                    } else {
                        Observation::CancelTaken
                    };
                }
                Ok(Ok(_)) => return Observation::CancelTaken,
                Ok(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {}
                Ok(Err(error)) => match error.delivery() {
                    _ if error.is_page() => {}
                    Delivery::Refused | Delivery::Threw => {
                        return Observation::CancelRefused(error.to_string());
                    }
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
