//! A new owner's first decisions, after a crash or a handover.
//!
//! Nobody followed the children while the task had no owner, so a child whose time has run out may
//! well have finished. If there is such a child, the claim starts a *look*: no timer fires and
//! nothing is sent until each open attempt has been heard from, or [`MAX_LOOK`] has passed.

use super::Decider;
use super::wording::REPLY_LOST_IN_CRASH;
use crate::machine::state::AgendaItem;
use crate::machine::state::child::{Attempt, Phase};
use crate::machine::{AttemptId, EventKind, Observation};
use std::time::Duration;

/// The least time that a new owner has to stop the work that the last owner was stopping.
const WATCH_AFTER_CLAIM: Duration = Duration::from_secs(10);
/// An attempt with less time left than this might not be polled before it times out.
const NEARLY_DUE: Duration = Duration::from_secs(2);
const MAX_LOOK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LookStatus {
    /// No timer may fire yet.
    Ongoing,
    /// The look has ended, or there was none.
    Over,
}

fn may_have_finished(attempt: &Attempt) -> bool {
    matches!(
        attempt.phase,
        Phase::Sending | Phase::Seeking { .. } | Phase::Running
    )
}

impl Decider<'_> {
    /// Records the new owner, and puts in doubt every send that the last owner left open.
    pub(super) fn claim(&mut self) {
        let open: Vec<_> = self.state.open_attempts().collect();
        let needs_look = open.iter().any(|id| self.is_overdue(*id));
        self.emit(EventKind::Claimed {
            epoch: self.state.epoch + 1,
            watch_until: self.now + WATCH_AFTER_CLAIM,
            look_until: needs_look.then(|| self.now + MAX_LOOK),
        });
        self.state.pending.must_review = true;
        self.schedule_overdue_hedges();

        for id in open {
            let attempt = self.attempt(id);
            if attempt.phase == Phase::Sending {
                self.doubt_after_crash(id, REPLY_LOST_IN_CRASH);
            } else if attempt.is_send_open && attempt.remote.is_none() {
                // The attempt is being stopped, and its send was kept open to learn the remote id.
                self.observe(id, Observation::InDoubt(REPLY_LOST_IN_CRASH.into()));
            }
        }
    }

    /// A hedge that is due starts even during a look. A state that has just been folded has its slot
    /// on the agenda already, but that of a replay has not.
    fn schedule_overdue_hedges(&mut self) {
        let pending = &mut self.state.pending;
        let overdue = pending
            .alarms
            .iter()
            .take_while(|(due, _)| *due <= self.now);
        let items = overdue.map(|(_, item)| *item);
        pending
            .agenda
            .extend(items.filter(|item| matches!(item, AgendaItem::Slot(_))));
    }

    fn is_overdue(&self, id: AttemptId) -> bool {
        let attempt = self.attempt(id);
        may_have_finished(attempt) && attempt.deadline <= self.now + NEARLY_DUE
    }

    /// During a look: moves the task as far as the answers so far allow, and ends the look if
    /// nothing more is awaited. So a task whose work is all done completes, however late it is.
    pub(super) fn continue_look(&mut self) -> LookStatus {
        let Some(until) = self.state.takeover_check.as_ref().map(|look| look.until) else {
            return LookStatus::Over;
        };
        self.advance();

        let mut unheard = self
            .state
            .takeover_check
            .iter()
            .flat_map(|look| &look.awaiting_news);
        let awaits_news =
            self.now < until && unheard.any(|id| may_have_finished(self.attempt(*id)));
        if awaits_news || self.is_out_of_effort() {
            return LookStatus::Ongoing;
        }
        self.emit(EventKind::LookEnded);
        self.state.pending.must_review = true;
        LookStatus::Over
    }
}
