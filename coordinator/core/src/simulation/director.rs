//! Whatever is up to the world around the machine.

use super::agents::Remote;
use crate::machine::{
    Admission, AgentCapabilities, ApprovalNo, Ask, AttemptId, Event, Input, State,
};
use crate::plan::test_file::{Fault, OnCancel};
use a2a_types::{Message, Part};
use muster_base::AgentName;
use std::time::Duration;

/// What an agent does with one message.
#[derive(Default)]
pub(super) struct Conduct {
    pub fault: Option<Fault>,
    /// How long the work, or the fault, takes.
    pub after: Duration,
    /// How long the agent keeps the task's id to itself.
    pub names_after: Duration,
    pub end: Option<End>,
    pub on_cancel: OnCancel,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum End {
    Answer(Part),
    Fail(String),
    Ask(String),
    Canceled,
    Forget,
}

/// The task's owner dies, for so long. A commit that is under way reaches the disk or not.
pub(super) struct Crash {
    pub outage: Duration,
    pub is_stored: bool,
}

/// What someone who could see into the agent would know of an attempt.
pub(super) enum Truth<'a> {
    Began(
        #[cfg_attr(
            not(test),
            expect(dead_code, reason = "only the simulator has an operator")
        )]
        &'a Remote,
    ),
    OnItsWay,
    NeverBegan,
}

/// The defaults are those of a world in which nothing goes wrong, and nothing takes time.
pub(super) trait Director {
    /// `place` is the child's, as reports give it.
    fn conduct(
        &mut self,
        agent: &AgentName,
        place: &str,
        message: &Message,
    ) -> Result<Conduct, String>;

    /// What a person does about an attempt that has begun to wait for one, and how much later.
    fn attend(&mut self, _: &State, _: AttemptId, _: Truth<'_>) -> Option<(Duration, Input)> {
        None
    }

    /// The same, for an approval that has been asked for. There may be several decisions, or none.
    fn weigh(&mut self, _: ApprovalNo) -> Vec<(Duration, Input)> {
        Vec::new()
    }

    fn manner(&self, _agent: &AgentName) -> AgentCapabilities {
        AgentCapabilities::default()
    }

    fn admit(&mut self, ask: Ask<'_>) -> Admission {
        Admission::Go(self.manner(ask.agent))
    }

    fn can_list(&self, _agent: &AgentName) -> bool {
        true
    }

    /// If not, it lists a task only once that has ended.
    fn names_tasks_early(&self, _agent: &AgentName) -> bool {
        true
    }

    /// How long one message is on the network.
    fn lag(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Whether a report from an agent comes twice.
    fn repeats(&mut self) -> bool {
        false
    }

    /// How long a commit takes, and what comes instead of its success.
    fn commit(&mut self) -> (Duration, Option<Crash>) {
        (Duration::ZERO, None)
    }

    /// Called with the live state after each commit.
    fn inspect(&mut self, _state: &State, _ledger: &[Event]) {}
}
