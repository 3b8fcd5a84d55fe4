//! What the runtime must be doing for each of a task's attempts.
//!
//! After each commit, the runtime compares each attempt's [`Duty`] with the one that it had before,
//! and [`Duties::effect`] says which call to start, if any. A new owner does the same with no
//! earlier duties, which is all that recovery takes. Only a committed state may be acted on.

use crate::machine::state::child::Phase;
use crate::machine::{AttemptId, Outgoing, Recipient, SearchKey, State};
use crate::plan::Program;
use a2a_types::TaskId;

/// What must be going on for an attempt right now.
#[derive(Clone, Debug, PartialEq)]
pub enum Duty {
    /// Send its message, and follow the work to its end. The number counts the attempt's
    /// transmissions from 0, so that a resend is a different duty from the send before it.
    Send(usize),
    /// Search for its remote task and also keep its send open, in the hope of an id to cancel.
    Listen,
    /// Search for its remote task.
    Seek,
    /// Follow this remote task to its end.
    Follow(TaskId),
    /// Ask this remote task to stop, and follow it to its end.
    Stop(TaskId),
}

/// A call to start in order to meet a duty. It goes on until the work has been seen to end.
pub enum Effect {
    Send(Box<Outgoing>),
    /// `None` if the attempt went out with no context id, so that there is nothing to search by.
    Seek(Option<SearchKey>),
    Follow(TaskId),
    Stop(TaskId),
}

/// Reads the duties of a task's attempts from its state.
#[derive(Clone, Copy)]
pub struct Duties<'a> {
    pub(super) state: &'a State,
}

impl Duties<'_> {
    /// `None` if the attempt has not started, waits to be sent, or has closed.
    pub fn of_attempt(self, id: AttemptId) -> Option<Duty> {
        let attempt = self.state.attempt(id)?;
        match attempt.phase {
            Phase::Deferred { .. } | Phase::Queued | Phase::Closed(_) => return None,
            Phase::Sending => return Some(Duty::Send(attempt.resends)),
            Phase::Seeking { .. } | Phase::Running | Phase::Asking | Phase::Stopping { .. } => {}
        }
        let is_cancel_unanswered =
            matches!(attempt.phase, Phase::Stopping { answered, .. } if !answered);
        let must_cancel = is_cancel_unanswered || attempt.must_cancel_abandoned();
        Some(match attempt.remote.clone() {
            None if attempt.is_send_open => Duty::Listen,
            None => Duty::Seek,
            Some(remote) if must_cancel => Duty::Stop(remote),
            Some(remote) => Duty::Follow(remote),
        })
    }

    /// The attempts that would be in doubt if the task's owner stopped now.
    pub fn open_sends(self) -> impl Iterator<Item = AttemptId> {
        self.state
            .open_attempts()
            .filter(move |id| matches!(self.of_attempt(*id), Some(Duty::Send(_) | Duty::Listen)))
    }

    /// The call to start for the attempt, whose duty was `before` until now. `None` if it has no
    /// duty, or if the call that is under way meets the new duty too.
    ///
    /// The new call replaces those under way, except that [`Duty::Listen`] keeps the send open.
    pub fn effect(
        self,
        program: &Program,
        id: AttemptId,
        before: Option<&Duty>,
        recipient: Option<Recipient<'_>>,
    ) -> Option<Effect> {
        let duty = self.of_attempt(id)?;
        if before == Some(&duty) {
            return None;
        }
        let messages = self.state.messages();
        match duty {
            Duty::Send(_) => {
                let outgoing = messages.outgoing(program, id, recipient)?;
                Some(Effect::Send(Box::new(outgoing)))
            }
            Duty::Listen | Duty::Seek => Some(Effect::Seek(messages.search_key(program, id))),
            Duty::Follow(_) if self.is_followed_already(id, before) => None,
            Duty::Follow(remote) => Some(Effect::Follow(remote)),
            Duty::Stop(remote) => Some(Effect::Stop(remote)),
        }
    }

    /// A send or a stop goes on to follow its task, unless it was the send of a reply that failed.
    fn is_followed_already(self, id: AttemptId, before: Option<&Duty>) -> bool {
        let is_in_doubt = self
            .state
            .attempt(id)
            .is_some_and(|attempt| matches!(attempt.phase, Phase::Seeking { .. }));
        let is_asked_again = self.state.questions().repeat_reason(id).is_some();
        matches!(before, Some(Duty::Send(_) | Duty::Stop(_))) && !is_in_doubt && !is_asked_again
    }
}
