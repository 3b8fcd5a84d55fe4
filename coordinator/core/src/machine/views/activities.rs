//! What a child is doing right now, for someone who wants to know why it is not done.

use crate::machine::state::child::{Next, Phase};
use crate::machine::{Activity, ApprovalNo, Child, Standing, State};
use muster_base::Moment;

impl State {
    /// `None` once it has ended, and its work is no longer watched.
    pub fn activity(&self, child: &Child) -> Option<Activity> {
        let phase = child.attempts.last().map(|attempt| attempt.phase);
        Some(match (child.ending(), child.next, phase) {
            (Some(_), _, Some(Phase::Stopping { .. })) => Activity::Stopping,
            (Some(_), ..) => return None,
            _ if self.pending_approval(child).is_some() => Activity::AwaitingApproval,
            _ if self.is_escalated(child.last_attempt()) => Activity::Escalated,
            _ if self.wait_for_agent(child.current_attempt()).is_some() => Activity::Held,
            _ if child.is_queued() && self.pause.is_some() => Activity::Held,
            _ if child.is_queued() => Activity::Queued,
            (_, Some(Next::At(_)), _) | (.., Some(Phase::Deferred { .. })) => Activity::Retrying,
            (.., Some(Phase::Sending)) => Activity::Sending,
            (.., Some(Phase::Seeking { .. })) => Activity::InDoubt,
            (.., Some(Phase::Running)) => Activity::Running,
            (.., Some(Phase::Asking)) => Activity::Asking,
            _ => Activity::Rechecking,
        })
    }

    pub fn pending_approval(&self, child: &Child) -> Option<ApprovalNo> {
        let mut asked = child
            .vetting
            .iter()
            .flat_map(|vetting| &vetting.approvals)
            .copied();
        asked.find(|number| self.approval(*number).standing == Standing::Pending)
    }

    /// When the child goes on by itself, if nothing happens before.
    pub fn next_move(&self, child: &Child) -> Option<Moment> {
        let expiry = self
            .pending_approval(child)
            .map(|number| self.approval(number).expires);
        expiry
            .or(child.timer())
            .or_else(|| child.attempts.last()?.timer())
    }
}
