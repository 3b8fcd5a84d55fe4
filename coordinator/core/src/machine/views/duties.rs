//! What the runtime owes a task, read from its state.

use crate::machine::state::child::Phase;
use crate::machine::{AttemptId, Outgoing, Recipient, State, Trail};
use crate::plan::Program;
use a2a_types::TaskId;

/// What must be going on for an attempt right now.
#[derive(Clone, Debug, PartialEq)]
pub enum Duty {
    /// Make this transmission for it, counted from 0, and follow it to its end.
    Send(usize),
    /// Look for its task, and leave its send open, in the hope of a remote id to cancel.
    Listen,
    /// Look for its task.
    Seek,
    Follow(TaskId),
    /// Ask it to stop, and follow it to its end.
    Stop(TaskId),
}

/// A call to begin, in order to meet a duty. It goes on until the work has been seen to end.
pub enum Effect {
    Send(Box<Outgoing>),
    /// `None` if the attempt went out with no context to look for it by.
    Seek(Option<Trail>),
    Follow(TaskId),
    Stop(TaskId),
}

impl State {
    pub fn duty(&self, id: AttemptId) -> Option<Duty> {
        let attempt = self.attempt(id)?;
        match (attempt.phase, attempt.remote.clone()) {
            (Phase::Deferred { .. } | Phase::Queued | Phase::Closed(_), _) => None,
            (Phase::Sending, _) => Some(Duty::Send(attempt.resends)),
            (_, None) => Some(if attempt.is_send_open {
                Duty::Listen
            } else {
                Duty::Seek
            }),
            (
                Phase::Stopping {
                    answered: false, ..
                },
                Some(remote),
            ) => Some(Duty::Stop(remote)),
            (_, Some(remote)) if attempt.must_cancel_abandoned() => Some(Duty::Stop(remote)),
            (_, Some(remote)) => Some(Duty::Follow(remote)),
        }
    }

    /// The attempts that would be in doubt if the task's owner left now.
    pub fn open_sends(&self) -> impl Iterator<Item = AttemptId> {
        self.open_attempts()
            .filter(|id| matches!(self.duty(*id), Some(Duty::Send(_) | Duty::Listen)))
    }

    /// The call to begin now that the attempt's duty is no longer `before`, unless the one under way meets it too.
    /// It takes the place of those under way, except for [`Duty::Listen`].
    pub fn errand(
        &self,
        program: &Program,
        id: AttemptId,
        before: Option<&Duty>,
        recipient: Option<Recipient<'_>>,
    ) -> Option<Effect> {
        let is_in_doubt = matches!(self.attempt(id)?.phase, Phase::Seeking { .. });
        match (self.duty(id)?, before) {
            (now, Some(before)) if now == *before => None,
            // A send goes on to follow its task, unless it was a reply that failed. So does a stop.
            (Duty::Follow(_), Some(Duty::Send(_) | Duty::Stop(_)))
                if !is_in_doubt && self.remark(id).is_none() =>
            {
                None
            }
            (Duty::Send(_), _) => self
                .outgoing(program, id, recipient)
                .map(|outgoing| Effect::Send(Box::new(outgoing))),
            (Duty::Listen | Duty::Seek, _) => Some(Effect::Seek(self.trail(program, id))),
            (Duty::Follow(remote), _) => Some(Effect::Follow(remote)),
            (Duty::Stop(remote), _) => Some(Effect::Stop(remote)),
        }
    }
}
