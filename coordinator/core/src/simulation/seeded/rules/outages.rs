//! The rule that an outage costs time, and never work.
//!
//! No child fails for want of its agent before its deadline, if its work certainly did not start or
//! is `idempotent`.

use super::RuleResult;
use crate::machine::{Child, Event, EventKind, Outcome};
use crate::simulation::outages::OUTAGE_MARKER;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{CallSpec, GeneratedPlan};
use std::time::Duration;

/// How long an undo waits for its agent.
const UNDO_DEADLINE: Duration = Duration::from_secs(24 * 3600);
/// A child with less time left than this cannot be sent again.
const MIN_TIME_TO_RESEND: Duration = Duration::from_millis(250);

pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for end in world.ledger.iter().filter(|event| event.kind.ends_child()) {
        let child = world.state.child(end.kind.child().unwrap());
        let ended = EndedChild {
            world,
            child,
            spec: match child.undoes {
                Some(_) => None,
                None => plan.spec_at(&world.state.paths().of_child(child)),
            },
            end,
        };
        ensure!(
            !ended.is_due_to_outage() || ended.was_allowed_to_fail(),
            "{:?} failed in an outage, with time left",
            child.number
        );
    }
    Ok(())
}

struct EndedChild<'a> {
    world: &'a ChaosWorld<'a>,
    child: &'a Child,
    /// `None` for an undo.
    spec: Option<&'a CallSpec>,
    /// The event that gave the child its outcome.
    end: &'a Event,
}

impl EndedChild<'_> {
    fn is_due_to_outage(&self) -> bool {
        let (EventKind::AttemptEnded { outcome, .. } | EventKind::ChildEnded { outcome, .. }) =
            self.end.kind
        else {
            return false;
        };
        let detail = self.end.kind.detail().unwrap_or_default();
        let was_stopped_from_outside = outcome == Outcome::Canceled
            || detail.contains("deadline passed")
            || detail.contains("around it passed");
        // The children of a recheck are held to this rule themselves.
        let is_due_to_recheck = detail.contains("the recheck of");
        if was_stopped_from_outside || is_due_to_recheck {
            return false;
        }
        match outcome {
            Outcome::Lost => self.had_lost_contact(),
            Outcome::TimedOut if self.is_last_send_hanging() => true,
            _ => detail.contains(OUTAGE_MARKER),
        }
    }

    fn had_lost_contact(&self) -> bool {
        let last_attempt = self.child.last_attempt();
        self.world.events().any(|event| {
            matches!(event, EventKind::ContactLost { .. }) && event.attempt() == Some(last_attempt)
        })
    }

    fn is_last_send_hanging(&self) -> bool {
        let mut sends = self.world.sent.iter();
        let last_send = sends.rfind(|sent| Some(sent.attempt) == self.end.kind.attempt());
        last_send.is_some_and(|sent| sent.hangs_until > Some(self.end.at))
    }

    fn was_allowed_to_fail(&self) -> bool {
        self.may_wait_no_longer()
            || self.is_dispensable()
            || !self.may_be_sent_again()
            || self.had_other_trouble()
    }

    fn may_wait_no_longer(&self) -> bool {
        let max_wait = match self.spec {
            Some(spec) => spec.max_wait_for_agent,
            None => Some(UNDO_DEADLINE),
        };
        let Some(max_wait) = max_wait else {
            return true;
        };
        // A child that never made an attempt has no deadline yet.
        let deadline = self.child.deadline.unwrap_or(self.child.started + max_wait);
        self.end.at + MIN_TIME_TO_RESEND >= deadline
    }

    /// Whether other agents can fill the child's slot without it.
    fn is_dispensable(&self) -> bool {
        let plan_allows = self
            .spec
            .is_some_and(|spec| spec.has_quorum || (spec.has_substitutes && spec.is_idempotent));
        let is_passed_over = EventKind::ChildPassedOver {
            child: self.child.number,
        };
        plan_allows || self.world.events().any(|event| *event == is_passed_over)
    }

    /// Whether the work certainly did not start, or may be repeated even if it did.
    fn may_be_sent_again(&self) -> bool {
        let may_have_begun = self.events_of_final_attempt().any(|event| match event {
            EventKind::SendDoubted { .. } | EventKind::Acknowledged { .. } => true,
            EventKind::AttemptEnded { outcome, .. } => {
                matches!(outcome, Outcome::TimedOut | Outcome::Unknown)
            }
            _ => false,
        });
        let has_asked = self
            .events_of_final_attempt()
            .any(|event| matches!(event, EventKind::QuestionAsked { .. }));
        let is_idempotent = self.spec.is_some_and(|spec| spec.is_idempotent);
        !may_have_begun || (is_idempotent && !has_asked)
    }

    /// Whether other trouble had used up its tries, and the outage only drew out the last search.
    fn had_other_trouble(&self) -> bool {
        let was_searched_for = self.events_of_final_attempt().any(|event| match event {
            EventKind::SendDoubted { seek_until, .. } => seek_until.is_some(),
            _ => false,
        });
        let last_attempt = self.child.attempts.last();
        let doubt = last_attempt.and_then(|attempt| attempt.doubt.as_deref());
        let is_doubt_due_to_outage = doubt.is_some_and(|doubt| doubt.contains(OUTAGE_MARKER));
        was_searched_for && !is_doubt_due_to_outage
    }

    /// The events of the attempt that ended the child. There are none if it ended between attempts.
    fn events_of_final_attempt(&self) -> impl Iterator<Item = &EventKind> {
        let attempt = self.end.kind.attempt();
        self.world
            .events()
            .filter(move |event| attempt.is_some() && event.attempt() == attempt)
    }
}
