//! A send that did not start, or that an outage ended. Such trouble costs the child time, and none of its `retry`.

use crate::machine::decide::{Admission, Decision, Purpose};
use crate::machine::payload;
use crate::machine::{AttemptId, EventKind, Fate, Obstacle, Outcome, WaitCause};
use crate::plan::OnUnavailable;
use muster_base::{Moment, spell_duration};

/// How often a message goes again for a cause that may be its own.
const MAX_RESENDS: usize = 4;

impl Decision<'_> {
    pub(in crate::machine::decide) fn waits_for_agents(&self, id: AttemptId) -> bool {
        self.work_of(id.child).1.on_unavailable == OnUnavailable::Wait
    }

    pub(in crate::machine::decide) fn on_not_started(
        &mut self,
        id: AttemptId,
        detail: &str,
        obstacle: Obstacle,
    ) {
        let (cause, not_before) = match obstacle {
            Obstacle::Unreachable => (Some(WaitCause::Down), self.now),
            Obstacle::Busy(time) => (Some(WaitCause::Busy), self.now + time),
            Obstacle::Other(time) => (None, self.now + time),
        };
        if cause.is_some() && self.give_way_after_setback(id, detail, not_before) {
            return;
        }
        let excused = cause.is_some();
        match self.time_to_resend(id, excused, not_before) {
            Some(until) => {
                let limit = self.grace_for(id);
                let deferred = EventKind::SendDeferred {
                    attempt: id,
                    until,
                    bare: false,
                    without_schema: false,
                    excused,
                    cause,
                    limit,
                    payload: payload::Detail::new(detail),
                };
                self.emit(deferred);
            }
            None if excused => self.fail_unsent(id, &self.waited_in_vain(id, detail), not_before),
            None => self.fail_unsent(id, detail, not_before),
        }
    }

    /// When the same message may go out again, if it may.
    pub(in crate::machine::decide) fn time_to_resend(
        &self,
        id: AttemptId,
        is_excused: bool,
        not_before: Moment,
    ) -> Option<Moment> {
        let attempt = self.attempt(id);
        let time = self.resend_time(id, attempt.deferrals).max(not_before);
        let has_resends = is_excused || attempt.counted_deferrals < MAX_RESENDS;
        (has_resends && Some(time) < self.state.child(id.child).deadline).then_some(time)
    }

    /// The child's deadline, if that is later than the attempt's. A `timeout` is for the work, and not for the wait.
    pub(in crate::machine::decide) fn grace_for(&self, id: AttemptId) -> Option<Moment> {
        self.state
            .child(id.child)
            .deadline
            .filter(|deadline| *deadline > self.attempt(id).deadline)
    }

    /// The attempt's current message will not be sent.
    pub(in crate::machine::decide) fn fail_unsent(
        &mut self,
        id: AttemptId,
        why: &str,
        not_before: Moment,
    ) {
        match self.state.attempt(id) {
            None => self.fail_child(id.child, why),
            Some(attempt) if attempt.doubt.is_some() => self.doubt_without_resend(id, why),
            Some(attempt) if attempt.talk.is_some() => self.ask_again(id, why),
            Some(_) => self.end_attempt(
                id,
                Outcome::Failed,
                Fate::NeverStarted,
                payload::AttemptEnded::failed(why),
                not_before,
            ),
        }
    }

    pub(in crate::machine::decide) fn waited_in_vain(&self, id: AttemptId, why: &str) -> String {
        let deadline = spell_duration(self.work_of(id.child).1.deadline);
        format!("its agent was not available within the child's deadline of {deadline}: {why}")
    }

    /// Tells of a send that has reached its time-out unanswered. Says whether the agent has been found to hang.
    pub(in crate::machine::decide) fn report_hang(&mut self, id: AttemptId) -> bool {
        matches!(
            self.ask(id, Purpose::TimedOut(id.child)),
            Admission::Held(WaitCause::Down, _)
        )
    }

    /// The attempt's task cannot be read or looked for. Its `timeout` does not end it while that lasts.
    pub(in crate::machine::decide) fn lose_contact(&mut self, id: AttemptId, why: &str) {
        let has_stand_in = self.work_of(id.child).1.idempotent && self.has_substitute(id, false);
        let deadline = self
            .state
            .child(id.child)
            .deadline
            .filter(|deadline| Some(*deadline) > self.attempt(id).timer());
        let limit = deadline.filter(|_| self.waits_for_agents(id) && !has_stand_in);
        let what = if self.attempt(id).remote.is_some() {
            "read"
        } else {
            "looked for"
        };
        self.emit(EventKind::ContactLost {
            attempt: id,
            limit,
            payload: payload::Detail::new(format!("its task cannot be {what}: {why}")),
        });
    }
}
