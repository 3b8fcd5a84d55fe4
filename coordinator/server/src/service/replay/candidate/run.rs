//! Makes the calls of one replay, at the candidate's pace.
//!
//! A recording stays in memory while it has a call open or still to make, since its state gives
//! the variables of the checks. Another is read only when a call could start. So there are never
//! more recordings than calls at once.

use super::summary::{AgentReplayLine, Tally};
use crate::service::replay::walk::{PastTask, RecordedTask, Walk};
use crate::service::{ErrorCode, ServiceError};
use futures::future::BoxFuture;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::TaskId;
use muster_core::machine::AttemptId;
use muster_core::replay::candidate::{AgentReplay, CallEnd, Comparison};
use muster_engine::registry::Pace;
use muster_engine::runtime::{CandidateClient, Runtime, RuntimeError};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::{JoinError, block_in_place};
use tokio::time::{Instant, sleep_until};

type Lines = UnboundedSender<Result<AgentReplayLine, ServiceError>>;

/// A recorded message.
#[derive(Clone, Copy)]
struct Question {
    task: TaskId,
    attempt: AttemptId,
}

struct OpenTask {
    task: Box<RecordedTask>,
    /// How many of its questions have no comparison yet.
    unanswered: usize,
}

pub(super) struct Run {
    runtime: Arc<Runtime>,
    replay: AgentReplay,
    client: CandidateClient,
    max_open_calls: usize,
    /// The least time between two sends.
    interval: Duration,
    next_send: Instant,
    /// How many more questions may be queued.
    allowance: usize,
    tasks: HashMap<TaskId, OpenTask>,
    queue: VecDeque<Question>,
    open_calls: FuturesUnordered<BoxFuture<'static, (Question, Result<CallEnd, JoinError>)>>,
    tally: Tally,
}

impl Run {
    pub(super) fn new(
        runtime: Arc<Runtime>,
        replay: AgentReplay,
        client: CandidateClient,
        pace: &Pace,
        calls: u32,
    ) -> Self {
        let rate = pace.rate.as_ref();
        Self {
            runtime,
            replay,
            client,
            max_open_calls: pace.max_concurrent.map_or(1, |most| most.get() as usize),
            interval: rate.map_or(Duration::ZERO, |rate| rate.interval),
            next_send: Instant::now(),
            allowance: calls as usize,
            tasks: HashMap::new(),
            queue: VecDeque::new(),
            open_calls: FuturesUnordered::new(),
            tally: Tally::default(),
        }
    }

    /// Runs until the last line has been sent, or until nobody reads the lines.
    pub(super) async fn report_to(mut self, walk: Walk, lines: Lines) {
        let outcome = tokio::select! {
            biased;
            () = lines.closed() => return,
            outcome = self.make_calls(walk, &lines) => outcome,
        };
        let _ = lines.send(outcome.map(|()| AgentReplayLine::Summary(self.tally.into_summary())));
    }

    async fn make_calls(&mut self, walk: Walk, lines: &Lines) -> Result<(), ServiceError> {
        // As a stream, a read that is under way goes on after a call has ended meanwhile.
        let mut past_tasks = stream::try_unfold(walk, |mut walk| async move {
            Ok::<_, ServiceError>(walk.next().await?.map(|task| (task, walk)))
        })
        .boxed();
        while self.allowance > 0 || !self.tasks.is_empty() {
            let has_room = self.open_calls.len() < self.max_open_calls;
            let may_send = has_room && !self.queue.is_empty();
            let may_read = has_room && self.queue.is_empty() && self.allowance > 0;
            tokio::select! {
                Some((question, end)) = self.open_calls.next() => {
                    let comparison = self.compare(question, end)?;
                    let _ = lines.send(Ok(AgentReplayLine::Call(comparison)));
                }
                () = sleep_until(self.next_send), if may_send => self.send_next(),
                task = past_tasks.try_next(), if may_read => match task? {
                    Some(PastTask::Recorded(task)) => self.queue_questions(task),
                    Some(PastTask::PassedOver(..)) => {}
                    None => self.allowance = 0,
                },
            }
        }
        Ok(())
    }

    fn queue_questions(&mut self, task: Box<RecordedTask>) {
        let id = task.recording.id();
        let questions = block_in_place(|| self.replay.questions(&task.recording));
        let attempts = questions.into_iter().flatten().take(self.allowance);
        self.queue = attempts
            .map(|attempt| Question { task: id, attempt })
            .collect();
        let unanswered = self.queue.len();
        self.allowance -= unanswered;
        if unanswered > 0 {
            self.tasks.insert(id, OpenTask { task, unanswered });
        }
    }

    fn send_next(&mut self) {
        let Some(question) = self.queue.pop_front() else {
            return;
        };
        let call = self.replay.call(
            &self.tasks[&question.task].task.recording,
            question.attempt,
            &self.client.candidate,
            TaskId(uuid::Uuid::now_v7()),
            Timestamp::now().into(),
        );
        let end = self.client.start(call);
        self.open_calls
            .push(end.map(move |end| (question, end)).boxed());
        self.next_send = Instant::now() + self.interval;
    }

    fn compare(
        &mut self,
        question: Question,
        end: Result<CallEnd, JoinError>,
    ) -> Result<Comparison, ServiceError> {
        // A drain cancels the calls, which says nothing about the candidate.
        if self.runtime.is_draining() {
            return Err(RuntimeError::Draining.into());
        }
        let end = end.map_err(|error| ErrorCode::Unavailable.because(error))?;
        let open = self.tasks.get_mut(&question.task);
        let open = open.expect("a task is kept until its last answer");
        let recording = &open.task.recording;
        let comparison = block_in_place(|| self.replay.compare(recording, question.attempt, end));
        open.unanswered -= 1;
        if open.unanswered == 0 {
            self.tasks.remove(&question.task);
        }
        self.tally.add(&comparison);
        Ok(comparison)
    }
}
