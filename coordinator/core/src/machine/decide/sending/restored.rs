//! A task in a restored copy. The original may have gone any way further, so what has not been sent may have been.

use crate::machine::decide::Decision;
use crate::machine::payload;
use crate::machine::{AgentCapabilities, AttemptId, EventKind, Fate, Outcome};

const WHY: &str =
    "the ledger was restored from a backup, and this may have been sent after the copy was made";

impl Decision<'_> {
    /// Puts the message in doubt, unless it is safe to send. Says whether it did.
    pub(in crate::machine::decide) fn doubt_if_restored(&mut self, id: AttemptId) -> bool {
        let Some(vouched) = &self.state.restored else {
            return false;
        };
        let (child, attempt) = (self.state.child(id.child), self.state.attempt(id));
        // Even an idempotent undo could take back the work of a task that the original has completed.
        let is_harmless = child.undoes.is_none() && self.work_of(id.child).1.idempotent;
        let is_known =
            attempt.is_some_and(|attempt| attempt.manner.dedupes || attempt.is_after_restore);
        if is_harmless || is_known || vouched.contains(&child.work()) {
            return false;
        }
        let escalated = child.undoes.is_none();
        if attempt.is_some() {
            self.doubt_without_resend(id, WHY);
        } else if self.start_attempt(id, AgentCapabilities::default(), None) {
            // It is not looked for, since the original may have given this child's number to another.
            let ended = EventKind::AttemptEnded {
                attempt: id,
                outcome: Outcome::Unknown,
                work: Fate::InDoubt,
                retry_at: None,
                escalated,
                excused: false,
                payload: payload::AttemptEnded::failed(WHY),
            };
            self.emit(ended);
        }
        true
    }
}
