//! A new owner's first decisions. Nobody has followed the children meanwhile, so it looks before it times one out.

use super::Decision;
use crate::machine::state::child::{Attempt, Phase};
use crate::machine::{AttemptId, EventKind, Observation};
use std::time::Duration;

/// How long a new owner has, at least, to stop the work that the last one was stopping.
const WATCH_AFTER_CLAIM: Duration = Duration::from_secs(10);
/// An attempt with less time than this might not be polled before it runs out.
const NEARLY_DUE: Duration = Duration::from_secs(2);
const LONGEST_LOOK: Duration = Duration::from_secs(30);

fn may_have_finished(attempt: &Attempt) -> bool {
    matches!(
        attempt.phase,
        Phase::Sending | Phase::Seeking { .. } | Phase::Running
    )
}

impl Decision<'_> {
    pub(super) fn claim(&mut self) {
        let open: Vec<_> = self.state.open_attempts().collect();
        let is_overdue = |id: &AttemptId| {
            let attempt = self.attempt(*id);
            may_have_finished(attempt) && attempt.deadline <= self.now + NEARLY_DUE
        };
        let claimed = EventKind::Claimed {
            epoch: self.state.epoch + 1,
            watch_until: self.now + WATCH_AFTER_CLAIM,
            look_until: open.iter().any(is_overdue).then(|| self.now + LONGEST_LOOK),
        };
        self.emit(claimed);
        self.state.pending.must_review = true;
        for id in open {
            let attempt = self.attempt(id);
            let detail =
                "the coordinator stopped after recording the send, before it had recorded a reply";
            match attempt.phase {
                Phase::Sending => self.doubt_after_crash(id, detail),
                _ if attempt.is_send_open && attempt.remote.is_none() => {
                    self.observe(id, Observation::InDoubt(detail.into()))
                }
                _ => {}
            }
        }
    }

    /// While a look lasts, the task goes as far as the answers take it. So one whose work was all done completes.
    pub(super) fn is_still_looking(&mut self) -> bool {
        let Some(until) = self.state.look.as_ref().map(|look| look.until) else {
            return false;
        };
        self.advance();
        let mut unheard = self.state.look.iter().flat_map(|look| &look.unheard);
        let awaits_news =
            self.now < until && unheard.any(|id| may_have_finished(self.attempt(*id)));
        if awaits_news || self.is_spent() {
            return true;
        }
        self.emit(EventKind::LookEnded);
        self.state.pending.must_review = true;
        false
    }
}
