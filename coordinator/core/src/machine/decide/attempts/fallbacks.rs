//! Sends a refused message again, without the optional field that may have caused the refusal.
//!
//! The refusal shows that no work started, so this needs no consent and uses no `retry`.

use crate::machine::decide::Decision;
use crate::machine::{AttemptId, EventKind, Observation, payload};

/// What is left out of an attempt's message from now on.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::machine::decide) enum Omission {
    /// The `contextId`, which some agents do not take from a client.
    Context,
    /// A model's `response_format`, which some servers do not know. The prompt has the schema too.
    Schema,
}

impl Decision<'_> {
    pub(in crate::machine::decide) fn resend_without(
        &mut self,
        id: AttemptId,
        omission: Omission,
        refusal: &str,
    ) {
        self.emit(EventKind::SendDeferred {
            attempt: id,
            until: self.now,
            bare: omission == Omission::Context,
            without_schema: omission == Omission::Schema,
            excused: omission == Omission::Schema,
            cause: None,
            limit: None,
            payload: payload::Detail::new(refusal),
        });
    }

    /// A refusal that speaks of the context may only have quoted the request. So the agent is
    /// known to refuse contexts only once it has taken the same message without one.
    pub(in crate::machine::decide) fn learn_of_refused_contexts(
        &mut self,
        id: AttemptId,
        observation: &Observation,
    ) {
        let attempt = self.attempt(id);
        let is_taken = matches!(
            observation,
            Observation::Acknowledged(_) | Observation::Finished(..)
        );
        let is_first_answer = attempt.is_open() && attempt.remote.is_none();
        if attempt.was_context_refused && is_taken && is_first_answer {
            self.emit(EventKind::AgentRefusesContexts {
                agent: self.state.child(id.child).agent.clone(),
                pin: attempt.pin,
            });
        }
    }
}
