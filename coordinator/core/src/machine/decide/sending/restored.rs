//! Guards the sends of a task whose ledger was restored from a backup.
//!
//! The original coordinator may have gone on for any length of time after the backup was made. So a
//! message that this ledger shows as unsent may have been sent all the same.

use crate::machine::decide::Decider;
use crate::machine::decide::wording::DOUBT_AFTER_RESTORE;
use crate::machine::{AgentCapabilities, AttemptId, EventKind, Fate, Outcome, payload};

impl Decider<'_> {
    /// Whether the original may have sent this message, and sending it again could do harm.
    pub(super) fn may_have_been_sent_before_restore(&self, id: AttemptId) -> bool {
        let Some(known_not_to_have_happened) = &self.state.restored else {
            return false;
        };
        let child = self.state.child(id.child);
        // Even an idempotent undo could take back the work of a task that the original completed.
        let is_harmless = child.undoes.is_none() && self.call_of(id.child).idempotent;
        let cannot_run_twice = self
            .state
            .attempt(id)
            .is_some_and(|attempt| attempt.capabilities.dedupes || attempt.is_after_restore);
        !is_harmless && !cannot_run_twice && !known_not_to_have_happened.contains(&child.work())
    }

    /// Puts the message in doubt, and does not send it.
    pub(super) fn doubt_after_restore(&mut self, id: AttemptId) {
        if self.state.attempt(id).is_some() {
            return self.doubt_without_resend(id, DOUBT_AFTER_RESTORE);
        }
        // Record the attempt that the original may have made, and end it in the same decision.
        self.start_attempt(id, AgentCapabilities::default(), None);
        if self.state.attempt(id).is_none() {
            // It could not be made, and its child has ended.
            return;
        }
        // There is no search, because the original may have given this child's number to another.
        self.emit(EventKind::AttemptEnded {
            attempt: id,
            outcome: Outcome::Unknown,
            work: Fate::InDoubt,
            retry_at: None,
            escalated: self.state.child(id.child).undoes.is_none(),
            excused: false,
            payload: payload::AttemptEnded::failed(DOUBT_AFTER_RESTORE),
        });
    }
}
