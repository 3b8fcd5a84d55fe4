//! Cancels a remote task that its agent has abandoned.
//!
//! When an agent throws, some SDKs answer with an error and leave its task `SUBMITTED` for ever.
//! Waiting for that task would use up the attempt's time. So Muster asks for it to be canceled, and
//! goes on following it. If the task is then seen canceled, the attempt has failed with the agent's
//! error. If it does its work after all, its answer counts.

use crate::machine::decide::Decider;
use crate::machine::state::child::Phase;
use crate::machine::{AttemptId, Cancel, EventKind, RemoteOutcome, payload};

impl Decider<'_> {
    /// `error` is what the agent threw.
    pub(super) fn cancel_abandoned(&mut self, id: AttemptId, error: &str) {
        let attempt = self.attempt(id);
        if attempt.phase == Phase::Running && attempt.abandonment.is_none() {
            self.regain_contact(id);
            self.emit(EventKind::CancelRequested {
                attempt: id,
                payload: payload::Detail::new(error),
            });
        }
    }

    /// Records that the agent has answered the cancel, so that a new owner does not send it again.
    /// `refusal` is `None` if the agent accepted it.
    pub(super) fn on_abandoned_cancel_answered(&mut self, id: AttemptId, refusal: Option<&str>) {
        if !self.attempt(id).must_cancel_abandoned() {
            return;
        }
        self.regain_contact(id);
        let (cancel, payload) = match refusal {
            Some(why) => (Cancel::Refused, payload::Detail::new(why)),
            None => (Cancel::Unconfirmed, payload::Detail::default()),
        };
        self.emit(EventKind::CancelAnswered {
            attempt: id,
            cancel,
            payload,
        });
    }

    /// If an abandoned task ends without an answer, the cause is the error that its agent threw.
    pub(super) fn attribute_to_thrown_error(
        &self,
        id: AttemptId,
        finish: RemoteOutcome,
    ) -> RemoteOutcome {
        let Some(abandonment) = &self.attempt(id).abandonment else {
            return finish;
        };
        match finish {
            RemoteOutcome::Canceled => RemoteOutcome::Failed(abandonment.error.clone()),
            RemoteOutcome::Failed(why) => {
                RemoteOutcome::Failed(format!("{}; {why}", abandonment.error))
            }
            other => other,
        }
    }
}
