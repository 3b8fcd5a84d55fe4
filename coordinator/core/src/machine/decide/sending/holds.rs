//! Handles an agent that takes no work for now, because it is down, paused or drifted.
//!
//! The task records a *hold* on that agent, and the agent's children wait in its queue. A child
//! gives up instead if a substitute can take over, if its slot has a quorum without it, or if its
//! step has `on_unavailable: fail`.
//!
//! A hold is about the version that the task's new attempts go to, and ends if the task moves to
//! another. An attempt that is bound to a version which the task has left causes no hold.
//!
//! Each decision asks for admission only for the head of a queue. Whatever may end the wait of the
//! others must set `must_review`, which has the held queues reviewed in full.

use super::Disposition;
use crate::machine::decide::attempts::AttemptEnd;
use crate::machine::decide::{Admission, AdmissionPurpose, AdmissionRequest, Decider, HoldReason};
use crate::machine::state::child::Attempt;
use crate::machine::{AttemptId, EventKind, WaitCause, payload};
use crate::plan::Combine;
use muster_base::Moment;

/// Whether another agent of a `combine: first` slot could take over now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Substitute {
    Available,
    Unavailable,
}

/// Which of a slot's remaining agents may act as a substitute.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Candidates {
    Untried,
    /// Also those that were passed over earlier, and so are at the end of the slot's list again.
    UntriedOrPassedOver,
}

impl Decider<'_> {
    /// Records the hold on the attempt's agent if it is new, and decides whether the attempt waits.
    pub(super) fn on_agent_held(&mut self, id: AttemptId, reason: HoldReason) -> Disposition {
        let cause = reason.cause;
        let child = self.state.child(id.child);
        let is_new = match self.state.holds.get(&child.agent) {
            // Admission for a reply ignores a pause and drift, so what it says must not replace a
            // hold for either of those.
            Some(hold) => hold.cause != cause && !self.state.questions().has_asked(id),
            None => true,
        };
        if is_new {
            // A pause stops the child's clock, so that wait has no end.
            let until = if cause == WaitCause::Paused {
                None
            } else {
                child.deadline.or(self.time_to_give_up(id, cause))
            };
            self.emit(EventKind::AgentHeld {
                agent: child.agent.clone(),
                cause,
                until,
                payload: payload::AgentHeld {
                    detail: payload::detail(reason.why),
                    outage_error: reason.outage_error.and_then(payload::detail),
                },
            });
            self.state.pending.must_review = true;
        }
        self.reconsider_waiting(id)
    }

    /// Ends any hold on the attempt's agent, which has just been found to take work.
    pub(crate) fn release_hold(&mut self, id: AttemptId) {
        let agent = self.state.child(id.child).agent.clone();
        let Some(hold) = self.state.holds.get(&agent) else {
            return;
        };
        // A breaker lets a single send through as a probe, and stays open. The hold then stays too.
        if hold.cause == WaitCause::Down {
            let admission = self.request_admission(id, AdmissionPurpose::Preview);
            if admission.is_agent_down() {
                return;
            }
        }
        self.emit(EventKind::AgentReleased { agent });
    }

    /// Asks the runtime, whose answer may be newer than the task's record of holds.
    pub(crate) fn is_agent_held_now(&mut self, id: AttemptId) -> bool {
        let admission = (self.admit)(AdmissionRequest {
            confirms_hold: true,
            ..AdmissionRequest::new(self.state, &self.events, id, AdmissionPurpose::Preview)
        });
        matches!(admission, Admission::Held(..))
    }

    /// Decides again, for each message that is queued for a held agent, whether it goes on waiting.
    pub(crate) fn review_held_queues(&mut self) {
        let held_agents: Vec<_> = self.state.holds.keys().cloned().collect();
        for agent in &held_agents {
            for id in self.state.queues().attempts_at(agent) {
                // Ending one child may have ended another.
                if !self.state.queues().contains(id) || self.state.queues().is_suspended(id) {
                    continue;
                }
                if self.reconsider_waiting(id) == Disposition::MustWait {
                    self.enqueue(id);
                }
            }
        }
    }

    /// Puts the attempt in its agent's queue. If it is there already, this at most sets the time at
    /// which it stops waiting.
    pub(super) fn enqueue(&mut self, id: AttemptId) {
        let until = self.new_wait_limit(id);
        if until.is_some() || !self.state.queues().contains(id) {
            self.emit(EventKind::Queued { attempt: id, until });
        }
    }

    /// When the attempt stops waiting for its held agent. `None` if there is no limit to record:
    /// the agent is not what it waits for, or it has a limit already, or its wait has none.
    fn new_wait_limit(&self, id: AttemptId) -> Option<Moment> {
        let hold = self.state.queues().hold_on(id)?;
        if self.state.queues().is_suspended(id) {
            return None;
        }
        match self.state.attempt(id) {
            Some(attempt) if attempt.extended_deadline.is_some() => None,
            Some(_) => self.extended_deadline(id),
            None if self.state.queues().wait_limit(id).is_some()
                && self.state.queues().contains(id) =>
            {
                None
            }
            None => self.time_to_give_up(id, hold.cause),
        }
    }

    /// When a child that has no deadline yet, because it was never sent, stops waiting.
    ///
    /// A wait for an operator is limited only by the task's deadline. An undo outlives that, so its
    /// wait for a drifted agent has a limit of its own.
    fn time_to_give_up(&self, id: AttemptId, cause: WaitCause) -> Option<Moment> {
        let child = self.state.child(id.child);
        let is_limited =
            cause == WaitCause::Down || (cause == WaitCause::Drifted && child.undoes.is_some());
        (is_limited && child.deadline.is_none()).then(|| self.now + self.call_of(id.child).deadline)
    }

    /// If the attempt's agent is held, gives up on the attempt unless it is worth waiting.
    pub(super) fn reconsider_waiting(&mut self, id: AttemptId) -> Disposition {
        let Some(why) = self.state.queues().hold_on(id).map(|hold| hold.why.clone()) else {
            return Disposition::MustWait;
        };
        // A hold stays on record until the head of its queue is next served, so the agent may be
        // back already.
        if !self.is_agent_held_now(id) {
            return Disposition::MustWait;
        }
        let substitute = self.find_substitute(id, Candidates::UntriedOrPassedOver);
        self.give_up_unless_worth_waiting(id, &why, substitute, self.now)
    }

    /// For an attempt whose agent is unavailable, for the reason `why`. Gives up on it if the slot
    /// can do without it, or if its step does not wait. No retry is sent before `not_before`.
    pub(crate) fn give_up_unless_worth_waiting(
        &mut self,
        id: AttemptId,
        why: &str,
        substitute: Substitute,
        not_before: Moment,
    ) -> Disposition {
        let attempt = self.state.attempt(id);
        let is_made = attempt.is_some();
        let may_have_started = attempt.is_some_and(Attempt::may_have_started);
        let has_substitute = substitute == Substitute::Available;
        let step_waits = self.waits_for_agents(id);

        let is_dispensable = !may_have_started && (has_substitute || self.has_quorum(id.child));
        if is_dispensable {
            if has_substitute && step_waits {
                // The slot may come back to this agent if the substitutes are unavailable too.
                self.emit(EventKind::ChildPassedOver { child: id.child });
            }
            if is_made {
                self.end_attempt_without_retry(id, AttemptEnd::never_started(why));
            } else {
                self.fail_child(id.child, why);
            }
            Disposition::Handled
        } else if step_waits {
            Disposition::MustWait
        } else {
            self.fail_unsent(id, why, not_before);
            Disposition::Handled
        }
    }

    /// Asks the runtime whether a later agent in the attempt's slot takes work now.
    pub(crate) fn find_substitute(&mut self, id: AttemptId, candidates: Candidates) -> Substitute {
        if !matches!(self.call_of(id.child).combine, Combine::First { .. }) {
            return Substitute::Unavailable;
        }
        let state = &*self.state;
        let child = state.child(id.child);
        let Some(panel) = state.tree().open_panel(child.run, child.slot) else {
            return Substitute::Unavailable;
        };
        let (tried, remaining) = panel.agents.split_at(panel.children.len());
        for agent in remaining {
            let is_excluded = candidates == Candidates::Untried && tried.contains(agent);
            if *agent == child.agent || is_excluded {
                continue;
            }
            let admission = (self.admit)(AdmissionRequest {
                agent,
                pin: state.pins[agent],
                ..AdmissionRequest::new(state, &self.events, id, AdmissionPurpose::Preview)
            });
            if matches!(admission, Admission::Go(_) | Admission::Repin(_)) {
                return Substitute::Available;
            }
        }
        Substitute::Unavailable
    }
}
