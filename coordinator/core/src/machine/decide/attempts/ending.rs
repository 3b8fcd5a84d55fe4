//! Gives an attempt its outcome, and decides whether it is safe for another to follow.

use super::retries::{NextTry, RetryInput};
use crate::machine::decide::Decider;
use crate::machine::decide::wording::NOT_RETRIED;
use crate::machine::state::child::Phase;
use crate::machine::{AttemptId, EventKind, Fate, Outcome, payload};
use crate::plan::OnUnknown;
use muster_base::Moment;

/// How an attempt has ended.
pub(crate) struct AttemptEnd {
    pub outcome: Outcome,
    /// What is known of the work at the agent.
    pub fate: Fate,
    pub payload: payload::AttemptEnded,
    /// An outage ended it, so the next attempt does not count against `retry`.
    pub is_excused: bool,
}

impl AttemptEnd {
    /// An end without an answer, which is not excused.
    pub(crate) fn new(outcome: Outcome, fate: Fate, why: impl AsRef<str>) -> Self {
        Self {
            outcome,
            fate,
            payload: payload::AttemptEnded::failed(why),
            is_excused: false,
        }
    }

    /// A failure in which the agent certainly did no work.
    pub(crate) fn never_started(why: impl AsRef<str>) -> Self {
        Self::new(Outcome::Failed, Fate::NeverStarted, why)
    }

    /// Whether the work is certainly not running any more.
    fn is_definite(&self) -> bool {
        matches!(self.fate, Fate::Ended | Fate::NeverStarted)
            && !matches!(self.outcome, Outcome::TimedOut | Outcome::Unknown)
    }
}

impl Decider<'_> {
    /// Ends the attempt. Its child then tries again, waits for an operator, or ends too.
    pub(crate) fn end_attempt(&mut self, id: AttemptId, end: AttemptEnd) {
        self.end_attempt_and_wait(id, end, self.now);
    }

    /// Like [`Self::end_attempt`], but no retry is sent before `not_before`.
    pub(super) fn end_attempt_and_wait(
        &mut self,
        id: AttemptId,
        end: AttemptEnd,
        not_before: Moment,
    ) {
        let has_invented_numbers = self.call_of(id.child).proposes && end.payload.valid;
        let next_try = if has_invented_numbers {
            self.next_try_after_invented_numbers(id)
        } else {
            let ended = RetryInput {
                outcome: end.outcome,
                detail: end.payload.detail.as_deref().unwrap_or_default(),
                is_excused: end.is_excused,
                not_before,
            };
            self.next_try(id, &ended)
        };
        self.record_attempt_end(id, end, next_try);
    }

    /// Ends the attempt and its child, even if the child has tries left.
    pub(crate) fn end_attempt_without_retry(&mut self, id: AttemptId, end: AttemptEnd) {
        self.record_attempt_end(id, end, NextTry::Never { reason: None });
    }

    fn record_attempt_end(&mut self, id: AttemptId, mut end: AttemptEnd, next_try: NextTry) {
        let call = self.call_of(id.child);
        if self.attempt(id).phase == Phase::Asking {
            self.close_unanswered_question(id);
        }

        // `retry` applies only when Muster saw the work end. To repeat work that may still be
        // running, or that may have been done, the step must be `idempotent`.
        let is_safe_to_repeat = end.is_definite() || call.idempotent;
        let (retry_at, why_no_retry) = match next_try {
            NextTry::At(time) if is_safe_to_repeat => (Some(time), None),
            NextTry::At(_) if call.retry.max > 0 => {
                (None, Some("the step is not `idempotent`".to_owned()))
            }
            NextTry::At(_) => (None, None),
            NextTry::Never { reason } => (None, reason),
        };
        if let Some(detail) = &mut end.payload.detail
            && let Some(why) = why_no_retry
        {
            *detail += &format!("{NOT_RETRIED}{why}");
        }

        // A task in a restored ledger always escalates. To fail it would start undoing work that
        // the original coordinator may have carried through to the end.
        let is_restored = self.state.restored.is_some() && self.state.ending.is_none();
        let escalated = retry_at.is_none()
            && end.outcome == Outcome::Unknown
            && (call.on_unknown == OnUnknown::Escalate || is_restored);
        self.emit(EventKind::AttemptEnded {
            attempt: id,
            outcome: end.outcome,
            work: end.fate,
            retry_at,
            escalated,
            excused: end.is_excused && retry_at.is_some(),
            payload: end.payload,
        });
    }
}
