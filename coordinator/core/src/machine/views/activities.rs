//! What a child is doing right now, for someone who wants to know why it is not done.

use crate::machine::state::child::{NextAttempt, Phase};
use crate::machine::{Activity, ApprovalNo, ApprovalState, Child, State};
use muster_base::Moment;

/// Says what each of a task's children is doing or waiting for.
#[derive(Clone, Copy)]
pub struct ChildActivities<'a> {
    pub(super) state: &'a State,
}

impl ChildActivities<'_> {
    /// `None` once the child has ended, and its work is no longer watched.
    pub fn of_child(self, child: &Child) -> Option<Activity> {
        let phase = child.attempts.last().map(|attempt| attempt.phase);
        if child.ending().is_some() {
            let is_stopping = matches!(phase, Some(Phase::Stopping { .. }));
            return is_stopping.then_some(Activity::Stopping);
        }
        if let Some(wait) = self.wait_of(child) {
            return Some(wait);
        }
        Some(match phase {
            Some(Phase::Deferred { .. }) => Activity::Retrying,
            Some(Phase::Sending) => Activity::Sending,
            Some(Phase::Seeking { .. }) => Activity::InDoubt,
            Some(Phase::Running) => Activity::Running,
            Some(Phase::Asking) => Activity::Asking,
            // No attempt is under way or scheduled, which leaves only a recheck to wait for.
            _ => Activity::Rechecking,
        })
    }

    /// What keeps the child from sending its next message, if anything does.
    fn wait_of(self, child: &Child) -> Option<Activity> {
        let state = self.state;
        if self.pending_approval(child).is_some() {
            return Some(Activity::AwaitingApproval);
        }
        if state.questions().is_escalated(child.last_attempt()) {
            return Some(Activity::Escalated);
        }
        let hold = state.queues().reason_for_wait(child.current_attempt());
        let is_paused = child.is_queued() && state.pause.is_some();
        if hold.is_some() || is_paused {
            return Some(Activity::Held);
        }
        if child.is_queued() {
            return Some(Activity::Queued);
        }
        matches!(child.next, Some(NextAttempt::At(_))).then_some(Activity::Retrying)
    }

    /// The first of the child's approvals that nobody has decided on.
    pub fn pending_approval(self, child: &Child) -> Option<ApprovalNo> {
        let approvals = &child.approval_progress.as_ref()?.approvals;
        approvals
            .iter()
            .copied()
            .find(|number| self.state.approval(*number).state == ApprovalState::Pending)
    }

    /// When the child goes on by itself, if nothing happens before.
    pub fn next_timer(self, child: &Child) -> Option<Moment> {
        if let Some(number) = self.pending_approval(child) {
            return Some(self.state.approval(number).expires);
        }
        child.timer().or_else(|| child.attempts.last()?.timer())
    }
}
