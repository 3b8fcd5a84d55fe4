//! How the machine finds out whether an agent may be sent a message now.
//!
//! The answer depends on things outside the task: the registry, the agent's limiter and its
//! breaker. So the caller of `decide` passes a callback, which the machine calls before each send.

use super::Decider;
use crate::machine::event::ChildNo;
use crate::machine::{AgentCapabilities, AttemptId, Event, State, WaitCause};
use muster_base::{AgentName, PinId};

/// A message that the machine would like to send.
#[derive(Clone, Copy)]
pub struct AdmissionRequest<'a> {
    pub state: &'a State,
    pub agent: &'a AgentName,
    pub pin: PinId,
    pub purpose: AdmissionPurpose,
    /// The attempt for whose sake the machine asks. `agent` may be a substitute for its agent.
    pub attempt: AttemptId,
    /// This preview asks whether a hold that the task has on record still stands.
    pub confirms_hold: bool,
    /// The events of this decision so far.
    pub decided: &'a [Event],
}

impl<'a> AdmissionRequest<'a> {
    /// A request about the attempt's own agent and pin.
    pub(super) fn new(
        state: &'a State,
        decided: &'a [Event],
        attempt: AttemptId,
        purpose: AdmissionPurpose,
    ) -> Self {
        let agent = &state.child(attempt.child).agent;
        // A preview, like a hold, is about the version that a new attempt would go to.
        let pin = match purpose {
            AdmissionPurpose::Preview => state.pins[agent],
            _ => state.pin_of(attempt),
        };
        Self {
            state,
            agent,
            pin,
            purpose,
            attempt,
            confirms_hold: false,
            decided,
        }
    }
}

/// Why the machine asks for admission.
#[derive(Clone, Copy, PartialEq)]
pub enum AdmissionPurpose {
    /// To learn whether an attempt could be made. No permit is taken.
    Preview,
    /// To send the first message of a new attempt.
    Attempt,
    /// To send an attempt's first message again.
    Resend,
    /// To send a person's reply to the agent's question.
    Reply,
    /// To report that this child's send has timed out with no answer, which the agent's breaker
    /// counts. It is otherwise answered like a preview.
    TimedOut(ChildNo),
    /// To learn whether the work could move to another version, if this one turns out to be down.
    /// The answer is [`Admission::Repin`] if it could. No permit is taken.
    OtherVersion,
}

impl AdmissionPurpose {
    /// Whether a message goes out if the answer is [`Admission::Go`].
    pub fn is_a_send(self) -> bool {
        matches!(self, Self::Attempt | Self::Resend | Self::Reply)
    }

    /// Whether the message belongs to an attempt that exists, and so is bound to that one's pin.
    pub fn continues_an_attempt(self) -> bool {
        matches!(self, Self::Resend | Self::Reply)
    }
}

/// Whether an agent may be sent a message now.
pub enum Admission {
    /// It may. For a send, a permit has been taken.
    Go(AgentCapabilities),
    /// No permit is free. The machine asks again at each decision.
    Wait,
    /// This process is shutting down and sends nothing more, whatever the agent's state.
    Draining,
    /// The call is not allowed, for this reason. That fails the child.
    Barred(String),
    /// Not until the agent is back or an operator has acted.
    Held(HoldReason),
    /// The attempt's pin is of a version that tasks must leave, so only a new attempt can be
    /// sent. The text explains that.
    Moved(String),
    /// The attempt's version is down, for this reason, and the task's new attempts go to another.
    /// So the agent is not held.
    VersionDown(String),
    /// The task must take up this pin, and its plan fits it. The machine records that, and asks again.
    Repin(PinId),
}

impl Admission {
    /// A hold that has no [`HoldReason::outage_error`].
    pub fn held(cause: WaitCause, why: impl Into<String>) -> Self {
        Self::Held(HoldReason {
            cause,
            why: why.into(),
            outage_error: None,
        })
    }

    pub(super) fn is_agent_down(&self) -> bool {
        matches!(self, Self::Held(reason) if reason.cause == WaitCause::Down)
    }
}

/// Why a message is [held](Admission::Held).
pub struct HoldReason {
    pub cause: WaitCause,
    /// The cause, in words for a person.
    pub why: String,
    /// For an agent that is down: the error that its breaker gave. It is recorded, so that the
    /// task's next owner can open its own breaker with it.
    pub outage_error: Option<String>,
}

impl Decider<'_> {
    /// Calls the `admit` callback about the attempt's agent. For a send, that may take a permit.
    pub(super) fn request_admission(
        &mut self,
        id: AttemptId,
        purpose: AdmissionPurpose,
    ) -> Admission {
        (self.admit)(AdmissionRequest::new(self.state, &self.events, id, purpose))
    }
}
