//! The choices that a simulation leaves open: how agents, people, the network and the store behave.

use super::agents::RemoteWork;
use super::drafts::DraftsView;
use super::speech::Speech;
use crate::machine::{
    Admission, AdmissionRequest, AgentCapabilities, ApprovalNo, AttemptId, Event, Input,
    RemoteOutcome, SignalWait, State, WaitNo,
};
use crate::plan::test_file::{InjectedFault, OnCancel, SentSignal};
use a2a_types::{Message, Part};
use muster_base::{AgentName, PinId};
use std::time::Duration;

/// Makes the choices for one simulation. The default methods describe a world in which nothing goes
/// wrong, nothing takes time, and no person ever answers.
///
/// An `agent` here may also be a model or a tool server, if [`Director::capabilities`] says so.
pub(super) trait Director {
    /// What the agent does with a message that has reached it. `step_path` is the child's, as
    /// reports give it. An error ends the simulation.
    fn behavior(
        &mut self,
        agent: &AgentName,
        step_path: &str,
        message: &Message,
    ) -> Result<Behavior, String>;

    /// What a person does about an attempt that has begun to wait for a reply or a resolution.
    /// `None` leaves it waiting.
    fn respond_to_wait(
        &mut self,
        _state: &State,
        _attempt: AttemptId,
        _truth: GroundTruth<'_>,
    ) -> Option<DelayedCommand> {
        None
    }

    /// The replies that an `ask` step gets when it asks for the `question`th time.
    fn respond_to_ask(
        &mut self,
        _state: &State,
        _wait: WaitNo,
        _question: usize,
    ) -> Vec<DelayedCommand> {
        Vec::new()
    }

    /// What approvers do about a request for approval. There may be several decisions, or none.
    fn respond_to_approval(
        &mut self,
        _state: &State,
        _approval: ApprovalNo,
    ) -> Vec<DelayedCommand> {
        Vec::new()
    }

    /// The signals that are sent once this wait has opened. It times out after `time_left`.
    fn respond_to_signal_wait(
        &mut self,
        _wait: &SignalWait,
        _time_left: Option<Duration>,
    ) -> Vec<SentSignal> {
        Vec::new()
    }

    /// The agent's pin when the task begins.
    fn first_pin(&self, _agent: &AgentName) -> PinId {
        PinId(0)
    }

    /// For an agent that goes out of reach under this pin: a later one, at an endpoint that answers.
    fn replacement_for(&mut self, _pin: PinId) -> Option<PinId> {
        None
    }

    fn capabilities(&self, _agent: &AgentName) -> AgentCapabilities {
        AgentCapabilities::default()
    }

    /// Stands in for the registry and the limiter. It is not asked while an outage holds the agent.
    fn admit(&mut self, ask: AdmissionRequest<'_>) -> Admission {
        Admission::Go(self.capabilities(ask.agent))
    }

    /// Called with each answer that an outage gives in place of [`Director::admit`].
    fn after_outage_answers(&mut self, _ask: AdmissionRequest<'_>, _answer: &Admission) {}

    /// Whether the agent can be searched for the task of a send that is in doubt.
    fn lists_tasks(&self, _agent: &AgentName) -> bool {
        true
    }

    /// Whether a search finds a task that the agent is still at work on.
    fn names_tasks_early(&self, _agent: &AgentName) -> bool {
        true
    }

    /// Whether the agent refuses a first message that has a `contextId`.
    fn refuses_contexts(&self, _agent: &AgentName) -> bool {
        false
    }

    /// Whether the model's server refuses a request that has `response_format`.
    fn refuses_response_format(&self, _model: &AgentName) -> bool {
        false
    }

    /// How long the next request or report is on the network.
    fn network_delay(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Whether the next report of a task's status comes twice.
    fn duplicates_report(&mut self) -> bool {
        false
    }

    fn next_commit(&mut self) -> CommitBehavior {
        CommitBehavior::default()
    }

    /// Called with the live state and the stored events after each commit that its owner survives.
    fn after_commit(&mut self, _state: &State, _ledger: &[Event]) {}

    /// Whether the next owner after a crash is the same process, which still has its subscribers.
    fn restarts_on_same_node(&mut self) -> bool {
        true
    }

    /// Called after each thing that happens to a task whose plan streams, unless it has no owner.
    fn watch_drafts(&mut self, _view: DraftsView<'_>) {}
}

/// What an agent does with one message.
#[derive(Default)]
pub(super) struct Behavior {
    pub fault: Option<InjectedFault>,
    /// It takes the place of `fault`.
    pub provider_fault: Option<ProviderFault>,
    /// The agent makes a task and then throws, which leaves that task `SUBMITTED` until its `end`.
    pub abandons_task: bool,
    /// How long the work, or the fault, takes.
    pub duration: Duration,
    /// How long the agent takes to reveal the id of its task.
    pub id_delay: Duration,
    /// `None` if the work never ends by itself.
    pub end: Option<WorkEnd>,
    pub on_cancel: OnCancel,
    /// What it says meanwhile. No chunk may be due later than `duration`.
    pub speech: Speech,
}

/// What keeps the work of a model or a tool from beginning, besides the faults that agents have.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "only the simulator has models and tools")
)]
pub(super) enum ProviderFault {
    /// The server answers 500 to a model's request, or to the listing that comes before a tool's.
    ServerError,
    /// The tool is no longer as it was pinned.
    ToolChanged,
}

/// How an agent's work on a message ends.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum WorkEnd {
    Answer(Part),
    Fail(String),
    /// A model has said this much, and then reached its limit of tokens.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the simulator has models"))]
    CutShort(String),
    /// The agent asks this question. Its task stays open, and a reply sets it to work again.
    Ask(String),
    /// The connector reports exactly this.
    Finish(RemoteOutcome),
    Canceled,
    /// The agent no longer knows the task. The server of a model or a tool drops the connection.
    Forget,
}

/// A person's command, and how long they take to give it.
pub(super) struct DelayedCommand {
    pub delay: Duration,
    pub input: Input,
}

/// What the store does with one commit.
#[derive(Default)]
pub(super) struct CommitBehavior {
    pub duration: Duration,
    /// Set if the owner crashes in place of hearing that the commit succeeded.
    pub crash: Option<Crash>,
}

/// The task's owner dies.
pub(super) struct Crash {
    /// How long it takes until a new owner takes the task over.
    pub downtime: Duration,
    /// Whether a commit that is under way reaches the disk all the same.
    pub is_commit_stored: bool,
}

/// What someone who could see into the agent would know of an attempt.
pub(super) enum GroundTruth<'a> {
    Began(
        #[cfg_attr(
            not(test),
            expect(dead_code, reason = "only the simulator has an operator")
        )]
        &'a RemoteWork,
    ),
    /// A message of the attempt is still on the network, so its work may yet begin.
    InTransit,
    NeverBegan,
}
