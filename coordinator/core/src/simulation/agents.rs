//! Simulated A2A agents: what one does with a message, a poll and a cancel.
//!
//! There is no wire format here. Each action ends in the [`Observation`]s that the real connector
//! would report for it.

use super::calls::{Awaiting, CallNo, MessageNo, SentMessage};
use super::director::{Behavior, Director, GroundTruth, WorkEnd};
use super::speech::Speech;
use super::world::{Occurrence, World};
use crate::machine::{AgentQuestion, Answer, AttemptId, Observation, Obstacle, RemoteOutcome};
use crate::plan::test_file::{InjectedFault, OnCancel};
use a2a_types::{Artifact, Message, Part, TaskId, TaskState, TaskStatus};
use muster_base::{CalleeKind, Moment};
use std::time::Duration;

/// How long a connector waits before it asks again, if the agent was unreachable or did not know
/// the task.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long after its agent threw a connector reports that a task has still not begun.
const ABANDONMENT_DELAY: Duration = Duration::from_secs(2);
/// A remote task's id is this, followed by its [`WorkNo`].
const TASK_ID_PREFIX: &str = "remote-";

/// Work that has begun: an agent's A2A task, or one call of a model or a tool.
pub(super) struct RemoteWork {
    pub attempt: AttemptId,
    /// The message that began it, and then the replies to its questions.
    pub messages: Vec<Message>,
    /// `None` while the agent is at work.
    pub end: Option<WorkEnd>,
    #[cfg_attr(not(test), expect(dead_code, reason = "the simulator's rules read it"))]
    pub began: Moment,
    /// When it last came to an end or a question. Until then, this is when it began.
    pub updated: Moment,
    pub on_cancel: OnCancel,
    /// What the agent says to each of the messages. It is empty unless the task's plan streams.
    pub speeches: Vec<Speech>,
}

/// An index into [`World::remote_work`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct WorkNo(pub usize);

/// Something that is due at an agent, with the call that hears of it.
pub(super) enum AgentAction {
    Receive(CallNo, MessageNo),
    Cancel(CallNo, WorkNo),
    Poll(CallNo, WorkNo),
    /// The agent answers a send with the id of its task.
    RevealId(CallNo, WorkNo),
    /// The connector reads a task again whose agent threw.
    CheckIfAbandoned(CallNo, WorkNo),
    /// The search has lasted long enough to conclude that there is no task.
    GiveUpSearch(CallNo),
    /// The agent sends the next chunk of its speech.
    SendChunk(WorkNo),
    EndWork(WorkNo, WorkEnd),
}

impl WorkNo {
    pub(super) fn task_id(self) -> TaskId {
        format!("{TASK_ID_PREFIX}{}", self.0).into()
    }

    pub(super) fn from_task_id(id: &TaskId) -> Self {
        let digits = id.as_str().trim_start_matches(TASK_ID_PREFIX);
        Self(digits.parse().expect("the world gave this id"))
    }
}

impl<'a> GroundTruth<'a> {
    pub(super) fn of(attempt: AttemptId, all_work: &'a [RemoteWork], sent: &[SentMessage]) -> Self {
        let is_on_its_way = |sent: &SentMessage| sent.attempt == attempt && sent.is_in_transit;
        match all_work.iter().find(|work| work.attempt == attempt) {
            Some(work) => Self::Began(work),
            None if sent.iter().any(is_on_its_way) => Self::InTransit,
            None => Self::NeverBegan,
        }
    }
}

impl RemoteWork {
    /// Whether the agent is at work on it, or waits for the reply to a question.
    pub(super) fn is_running(&self) -> bool {
        self.end.is_none() || self.is_asking()
    }

    fn is_asking(&self) -> bool {
        matches!(self.end, Some(WorkEnd::Ask(_)))
    }

    pub(super) fn is_forgotten(&self) -> bool {
        self.end == Some(WorkEnd::Forget)
    }

    fn has_received(&self, message: &Message) -> bool {
        self.messages
            .iter()
            .any(|earlier| earlier.message_id == message.message_id)
    }

    /// What a connector reports if it reads the task now.
    fn status(&self, number: WorkNo) -> Observation {
        let finish = match self.end.clone() {
            None => return Observation::Working,
            Some(WorkEnd::Forget) => return Observation::Missing,
            Some(WorkEnd::Ask(text)) => return Observation::Asked(self.question(text).into()),
            Some(WorkEnd::Answer(part)) => RemoteOutcome::Completed(Box::new(Answer {
                artifacts: vec![Artifact::named("result", vec![part])],
                ..Answer::default()
            })),
            Some(WorkEnd::Fail(why) | WorkEnd::CutShort(why)) => RemoteOutcome::Failed(why),
            Some(WorkEnd::Finish(outcome)) => outcome,
            Some(WorkEnd::Canceled) => RemoteOutcome::Canceled,
        };
        Observation::Finished(Some(number.task_id()), finish)
    }

    fn question(&self, text: String) -> AgentQuestion {
        let message = Message {
            message_id: format!("question-{}", self.messages.len()).into(),
            parts: vec![Part::text(text)],
            ..Message::default()
        };
        AgentQuestion {
            status: TaskStatus {
                state: TaskState::InputRequired,
                message: Some(message),
                timestamp: Some(self.updated.timestamp()),
            },
            context: None,
            artifacts: Vec::new(),
            stamps: Vec::new(),
        }
    }
}

/// What the connector reports if the fault keeps the work from beginning.
pub(super) fn failure_to_begin(fault: InjectedFault) -> Option<Observation> {
    match fault {
        InjectedFault::Unreachable => Some(Observation::NotStarted {
            detail: "cannot connect".into(),
            obstacle: Obstacle::Unreachable,
        }),
        InjectedFault::Refuse => Some(Observation::Refused("the agent refused the request".into())),
        InjectedFault::Throw => Some(Observation::Threw("the agent had an internal error".into())),
        InjectedFault::LoseRequest => Some(lost_connection()),
        InjectedFault::LoseReply | InjectedFault::Hang | InjectedFault::Forget => None,
    }
}

/// A lost request and a lost reply look the same to the connector.
pub(super) fn lost_connection() -> Observation {
    Observation::InDoubt("the connection closed with no reply".into())
}

impl<D: Director> World<'_, D> {
    pub(super) fn schedule_at_agent(&mut self, delay: Duration, action: AgentAction) {
        self.schedule(delay, Occurrence::Agent(action));
    }

    pub(super) fn run_agent_action(&mut self, action: AgentAction) -> Result<(), String> {
        match action {
            AgentAction::Receive(call, message) => self.receive(call, message)?,
            AgentAction::Poll(call, _) if !self.calls[call.0].is_open => {}
            // The connector keeps trying these until the agent is back.
            AgentAction::Poll(call, _)
            | AgentAction::Cancel(call, _)
            | AgentAction::GiveUpSearch(call)
                if let Some(until) = self.outages.unreachable_until(&self.calls[call.0]) =>
            {
                self.schedule_at_agent(until.since(self.now) + POLL_INTERVAL, action);
            }
            AgentAction::Poll(call, work) => self.report_status(call, work),
            AgentAction::Cancel(call, work) => self.cancel_work(call, work),
            AgentAction::GiveUpSearch(call) => {
                if self.calls[call.0].awaiting == Awaiting::SearchResult {
                    self.report(call, Observation::NotFound);
                }
            }
            AgentAction::RevealId(call, work) => {
                if self.calls[call.0].awaiting == Awaiting::FirstReply(work) {
                    self.report(call, Observation::Acknowledged(work.task_id()));
                    self.report_status(call, work);
                }
            }
            AgentAction::CheckIfAbandoned(call, work) => self.report_if_abandoned(call, work),
            AgentAction::SendChunk(work) => self.send_chunk(work),
            AgentAction::EndWork(work, end) => {
                if self.remote_work[work.0].is_running() {
                    self.end_work(work, end);
                }
            }
        }
        Ok(())
    }

    /// A message comes off the network.
    fn receive(&mut self, call: CallNo, number: MessageNo) -> Result<(), String> {
        self.sent[number.0].is_in_transit = false;
        if self.outages.blocks_sends_to(&self.calls[call.0]) {
            self.turn_away_in_outage(call, number);
            return Ok(());
        }
        match self.calls[call.0].kind {
            CalleeKind::Agent => self.receive_at_agent(call, number),
            CalleeKind::Model | CalleeKind::Tools => self.receive_at_provider(call, number),
        }
    }

    /// The message is an attempt's first, or the reply to a question.
    fn receive_at_agent(&mut self, call: CallNo, number: MessageNo) -> Result<(), String> {
        let sent = &self.sent[number.0];
        let replies_to = sent.message.task_id.as_ref().map(WorkNo::from_task_id);
        let brings_context = replies_to.is_none() && sent.message.context_id.is_some();
        if brings_context && self.director.refuses_contexts(&sent.agent) {
            let why = "the agent knows no such context".into();
            self.report(call, Observation::ContextRefused(why));
            return Ok(());
        }
        if let Some(work) = self.find_duplicate(sent) {
            let taken = match replies_to {
                Some(_) => Observation::ReplyTaken,
                None => Observation::Acknowledged(work.task_id()),
            };
            self.report(call, taken);
            self.report_status(call, work);
            return Ok(());
        }
        if replies_to.is_some_and(|work| !self.remote_work[work.0].is_asking()) {
            let why = "the task has no open question".into();
            self.report(call, Observation::Refused(why));
            return Ok(());
        }

        let behavior = self
            .director
            .behavior(&sent.agent, &sent.step_path, &sent.message)?;
        if let Some(failure) = behavior.fault.and_then(failure_to_begin) {
            self.report_after(behavior.duration, call, failure);
            return Ok(());
        }

        let message = sent.message.clone();
        let work = match replies_to {
            Some(work) => self.resume_work(call, work, message, &behavior),
            None => self.begin_task(call, message, &behavior),
        };
        self.notify_other_calls(call, work);
        self.schedule_work(work, behavior);
        Ok(())
    }

    /// The work that has had this very message already, if its agent dedupes.
    fn find_duplicate(&self, sent: &SentMessage) -> Option<WorkNo> {
        if !self.director.capabilities(&sent.agent).dedupes {
            return None;
        }
        let has_it = |work: &RemoteWork| work.has_received(&sent.message);
        self.remote_work.iter().position(has_it).map(WorkNo)
    }

    pub(super) fn add_work(
        &mut self,
        call: CallNo,
        message: Message,
        behavior: &Behavior,
    ) -> WorkNo {
        let work = WorkNo(self.remote_work.len());
        self.remote_work.push(RemoteWork {
            attempt: self.calls[call.0].attempt,
            messages: vec![message],
            end: None,
            began: self.now,
            updated: self.now,
            on_cancel: behavior.on_cancel,
            speeches: Vec::new(),
        });
        work
    }

    /// The agent makes a task for an attempt's first message.
    fn begin_task(&mut self, call: CallNo, message: Message, behavior: &Behavior) -> WorkNo {
        let work = self.add_work(call, message, behavior);
        if behavior.fault == Some(InjectedFault::LoseReply) {
            self.report(call, lost_connection());
        } else if behavior.abandons_task {
            // The connector finds the task behind the error, and follows it.
            self.report(call, Observation::Acknowledged(work.task_id()));
            self.calls[call.0].awaiting = Awaiting::StatusChange(work);
            self.schedule_at_agent(ABANDONMENT_DELAY, AgentAction::CheckIfAbandoned(call, work));
        } else {
            self.calls[call.0].awaiting = Awaiting::FirstReply(work);
            self.schedule_at_agent(behavior.id_delay, AgentAction::RevealId(call, work));
        }
        work
    }

    /// The connector reads the task only once for this, so an outage at that time hides it.
    fn report_if_abandoned(&mut self, call: CallNo, number: WorkNo) {
        let work = &self.remote_work[number.0];
        let is_still_submitted = work.end.is_none() && work.messages.len() == 1;
        if is_still_submitted
            && self
                .outages
                .unreachable_until(&self.calls[call.0])
                .is_none()
        {
            let error = "the agent had an internal error".into();
            self.report(call, Observation::NotBegunAfterError(error));
        }
    }

    /// The agent takes the reply to its question, and goes back to work.
    fn resume_work(
        &mut self,
        call: CallNo,
        number: WorkNo,
        reply: Message,
        behavior: &Behavior,
    ) -> WorkNo {
        let work = &mut self.remote_work[number.0];
        work.messages.push(reply);
        work.end = None;
        work.on_cancel = behavior.on_cancel;
        if behavior.fault == Some(InjectedFault::LoseReply) {
            self.report(call, lost_connection());
        } else {
            self.report(call, Observation::ReplyTaken);
            self.calls[call.0].awaiting = Awaiting::StatusChange(number);
        }
        number
    }

    /// The message of `sender` has set the agent to work. Calls that search for that work, or that
    /// follow it, see so.
    fn notify_other_calls(&mut self, sender: CallNo, work: WorkNo) {
        for call in self.calls_of(self.calls[sender.0].attempt) {
            match self.calls[call.0].awaiting {
                Awaiting::SearchResult => self.report_if_listed(call, work),
                Awaiting::StatusChange(_) if call != sender => self.report_status(call, work),
                _ => {}
            }
        }
    }

    /// Schedules what the agent says, and then the end of its work.
    pub(super) fn schedule_work(&mut self, work: WorkNo, behavior: Behavior) {
        self.begin_speech(work, behavior.speech);
        let end = match behavior.end {
            Some(end) => end,
            None if behavior.fault == Some(InjectedFault::Forget) => WorkEnd::Forget,
            None => return,
        };
        self.schedule_at_agent(behavior.duration, AgentAction::EndWork(work, end));
    }

    fn cancel_work(&mut self, call: CallNo, number: WorkNo) {
        let work = &self.remote_work[number.0];
        if work.is_running() {
            match work.on_cancel {
                OnCancel::Stop => self.end_work(number, WorkEnd::Canceled),
                OnCancel::Refuse => {
                    let why = "the agent refuses to cancel".into();
                    self.report(call, Observation::CancelRefused(why));
                }
                OnCancel::Ignore => self.report(call, Observation::CancelTaken),
            }
        }
        self.report_status(call, number);
    }

    /// Ends the work, and reports that on each call that waits for it.
    pub(super) fn end_work(&mut self, number: WorkNo, end: WorkEnd) {
        let work = &mut self.remote_work[number.0];
        work.end = Some(end.clone());
        work.updated = self.now;
        // Only a finished task's status has its id. Any other needs an acknowledgement before it.
        let status_has_id = !work.is_running() && !work.is_forgotten();
        let attempt = work.attempt;

        for call in self.calls_of(attempt) {
            let is_at_agent = self.calls[call.0].kind == CalleeKind::Agent;
            match self.calls[call.0].awaiting {
                Awaiting::FirstReply(awaited) if awaited == number && !is_at_agent => {
                    self.report_provider_reply(call, end.clone());
                }
                Awaiting::FirstReply(awaited) if awaited == number => {
                    if !status_has_id {
                        self.report(call, Observation::Acknowledged(number.task_id()));
                    }
                    self.report_status(call, number);
                }
                Awaiting::StatusChange(awaited) if awaited == number => {
                    self.report_status(call, number);
                }
                Awaiting::SearchResult => self.report_if_listed(call, number),
                _ => {}
            }
        }
    }

    /// Ends a search with this work as its result, if the agent lists it.
    pub(super) fn report_if_listed(&mut self, call: CallNo, number: WorkNo) {
        let work = &self.remote_work[number.0];
        let names_tasks_early = self.director.names_tasks_early(&self.calls[call.0].agent);
        let is_listed = (work.end.is_some() || names_tasks_early) && !work.is_forgotten();
        if !is_listed {
            return;
        }
        let found = if work.is_running() {
            Observation::Acknowledged(number.task_id())
        } else {
            work.status(number)
        };
        self.calls[call.0].awaiting = Awaiting::Nothing;
        self.report(call, found);
    }

    /// Reports how the work stands, and has the call follow it from here on.
    fn report_status(&mut self, call: CallNo, work: WorkNo) {
        self.relay(call, work);
        let status = self.remote_work[work.0].status(work);
        // The machine does not believe an early "not found", so it needs to hear that again.
        if matches!(status, Observation::Missing) {
            self.schedule_at_agent(POLL_INTERVAL, AgentAction::Poll(call, work));
        }
        if self.director.duplicates_report() {
            self.report(call, status.clone());
        }
        self.calls[call.0].awaiting = Awaiting::StatusChange(work);
        self.report(call, status);
    }
}
