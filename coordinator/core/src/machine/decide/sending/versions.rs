//! Moves a task between the versions of an agent, and sends an undo to the one that did the work.
//!
//! A task has one pin for each agent, and leaves it only if that version drifts or cannot be
//! reached. The version may be back by the time its work is to be undone, and no other may know of
//! that work. So before each undo, the task takes up the pin of the work again. It has ended by
//! then, and sends nothing but undos.

use crate::machine::decide::{Admission, AdmissionPurpose, AdmissionRequest, Decider};
use crate::machine::{AttemptId, EventKind, WaitCause};
use muster_base::PinId;

impl Decider<'_> {
    /// For the answer [`Admission::Repin`].
    pub(super) fn record_new_pin(&mut self, id: AttemptId, pin: PinId) {
        self.repinned.insert(id);
        let agent = self.state.child(id.child).agent.clone();
        self.emit(EventKind::AgentRepinned { agent, pin });
    }

    /// Does nothing unless `id` is yet to be made, and undoes work that its own agent did under
    /// another pin than the task has now.
    pub(super) fn return_undo_to_its_version(&mut self, id: AttemptId) {
        let state = &*self.state;
        let undo = state.child(id.child);
        let Some(work) = undo.undoes else { return };
        let pin_of_work = state.pin_of(work);
        let pin_of_task = state.pin_of(id);
        if pin_of_work == pin_of_task
            || state.child(work.child).agent != undo.agent
            || state.attempt(id).is_some()
            // Otherwise an undo that waits could be moved to and fro for ever.
            || self.repinned.contains(&id)
        {
            return;
        }
        let admission = (self.admit)(AdmissionRequest {
            pin: pin_of_work,
            ..AdmissionRequest::new(state, &self.events, id, AdmissionPurpose::Preview)
        });
        let pin = match admission {
            // A pause holds every version, and says nothing of this one.
            Admission::Held(reason) if reason.cause == WaitCause::Paused => pin_of_task,
            Admission::Go(_) | Admission::Wait | Admission::Held(_) => pin_of_work,
            Admission::Repin(successor) => successor,
            Admission::Barred(_)
            | Admission::Moved(_)
            | Admission::VersionDown(_)
            | Admission::Draining => pin_of_task,
        };
        if pin != pin_of_task {
            let agent = undo.agent.clone();
            self.emit(EventKind::AgentRepinned { agent, pin });
        }
    }
}
