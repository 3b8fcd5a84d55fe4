//! What waits for a person: for a reply to an agent's or an `ask` step's question, or for an
//! operator to say whether an attempt's work happened.

use crate::machine::state::child::{Phase, QuestionExchange};
use crate::machine::waiting::StepQuestion;
use crate::machine::{AgentQuestion, AttemptId, State, Wait, WaitNo, Waiter};

/// The wait for a person that callers are shown.
#[derive(Clone, Copy, PartialEq)]
pub struct ShownWait {
    pub waiter: Waiter,
    /// The number of the question or the approval. A wait for a resolution has none.
    pub number: Option<usize>,
}

/// An agent's question that waits for a reply.
pub struct OpenQuestion<'a> {
    pub asked: &'a AgentQuestion,
    /// Counts the attempt's questions from 1.
    pub number: usize,
}

/// Reads what a task is asking of people.
#[derive(Clone, Copy)]
pub struct Questions<'a> {
    pub(super) state: &'a State,
}

impl<'a> Questions<'a> {
    /// The one wait that callers are shown. Approvals are shown last.
    pub fn shown(self) -> Option<ShownWait> {
        if let Some(waiter) = self.state.waits.first() {
            let number = self.open_number(waiter);
            return Some(ShownWait { waiter, number });
        }
        let approval = *self.state.pending.approvals.first()?;
        let child = self.state.child(self.state.approval(approval).child);
        Some(ShownWait {
            waiter: child.next_attempt().into(),
            number: Some(approval.0),
        })
    }

    fn open_exchange(self, id: AttemptId) -> Option<&'a QuestionExchange> {
        let attempt = self.state.attempt(id)?;
        if attempt.phase != Phase::Asking {
            return None;
        }
        attempt.question.as_deref()
    }

    pub fn open(self, id: AttemptId) -> Option<OpenQuestion<'a>> {
        let exchange = self.open_exchange(id)?;
        Some(OpenQuestion {
            asked: &exchange.asked,
            number: exchange.number,
        })
    }

    /// The question of an `ask` step, if it still waits for a reply.
    pub fn open_of_step(self, wait: WaitNo) -> Option<&'a StepQuestion> {
        if !self.state.waits.contains(wait) {
            return None;
        }
        self.state.step_waits().get(wait).question.as_deref()
    }

    /// The number by which a reply names the waiter's open question, if it has one.
    pub fn open_number(self, waiter: Waiter) -> Option<usize> {
        match waiter {
            Waiter::Attempt(id) => Some(self.open(id)?.number),
            Waiter::Step(wait) => Some(self.open_of_step(wait)?.number()),
        }
    }

    /// Why the attempt's open question is being asked again, if it is.
    pub fn repeat_reason(self, id: AttemptId) -> Option<&'a str> {
        self.open_exchange(id)?.repeat_reason.as_deref()
    }

    /// Whether the attempt has ever asked a question. If so, whatever it sends now is a reply.
    pub fn has_asked(self, id: AttemptId) -> bool {
        self.state
            .attempt(id)
            .is_some_and(|attempt| attempt.question.is_some())
    }

    /// What the waiter needs of a person.
    pub(crate) fn kind_of_wait(self, waiter: impl Into<Waiter>) -> Wait {
        let Waiter::Attempt(id) = waiter.into() else {
            return Wait::Input;
        };
        match self.open(id) {
            Some(question) if question.asked.needs_authorization() => Wait::Authorization,
            Some(_) => Wait::Input,
            None => Wait::Resolution,
        }
    }

    /// Whether the attempt waits for an operator to say whether its work happened.
    pub fn is_escalated(self, id: AttemptId) -> bool {
        self.state.waits.contains(id) && self.open(id).is_none()
    }
}
