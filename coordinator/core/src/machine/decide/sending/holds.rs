//! An agent that takes no work for now. Its children wait in its queue, unless they are not needed or need not wait.
//!
//! Only the head of a queue is asked about at each decision. So the rest are gone through whenever something has changed.

use crate::machine::decide::{Admission, Ask, Decision, Purpose};
use crate::machine::payload;
use crate::machine::{AttemptId, EventKind, Fate, Outcome, WaitCause};
use crate::plan::Combine;
use muster_base::{AgentName, Moment};

impl Decision<'_> {
    /// Says whether the attempt has been dealt with, and so need not wait.
    pub(in crate::machine::decide) fn hold(
        &mut self,
        id: AttemptId,
        cause: WaitCause,
        why: String,
    ) -> bool {
        let agent = self.state.child(id.child).agent.clone();
        let is_news = match self.state.holds.get(&agent) {
            // A reply is told nothing of a pause or of drift, so its answer takes the place of neither.
            Some(hold) => hold.cause != cause && !self.state.is_talking(id),
            None => true,
        };
        if is_news {
            let until = self
                .state
                .child(id.child)
                .deadline
                .or(self.time_to_give_up(id, cause));
            let until = until.filter(|_| cause != WaitCause::Paused);
            self.emit(EventKind::AgentHeld {
                agent: agent.clone(),
                cause,
                until,
                payload: payload::Detail::new(why),
            });
            self.state.pending.must_review = true;
        }
        self.give_way(id)
    }

    /// Ends the hold on the attempt's agent, which has been found to take work.
    pub(in crate::machine::decide) fn end_hold(&mut self, id: AttemptId) {
        let agent = self.state.child(id.child).agent.clone();
        let Some(cause) = self.state.holds.get(&agent).map(|hold| hold.cause) else {
            return;
        };
        // A breaker lets a single send through as a trial, and stays open.
        let is_trial = cause == WaitCause::Down
            && matches!(
                self.ask(id, Purpose::Preview),
                Admission::Held(WaitCause::Down, _)
            );
        if !is_trial {
            self.emit(EventKind::AgentReleased { agent });
        }
    }

    pub(in crate::machine::decide) fn is_held_now(&mut self, id: AttemptId) -> bool {
        matches!(self.ask(id, Purpose::Preview), Admission::Held(..))
    }

    pub(in crate::machine::decide) fn review_holds(&mut self) {
        let agents: Vec<_> = self.state.holds.keys().cloned().collect();
        agents.iter().for_each(|agent| self.review_queue(agent));
    }

    fn review_queue(&mut self, agent: &AgentName) {
        for id in self.state.queue_at(agent) {
            if self.state.is_queued(id) && !self.is_stopped(id) && !self.give_way(id) {
                self.queue(id);
            }
        }
    }

    /// Puts the attempt in its agent's queue. If it is there already, this only gives its wait a bound.
    pub(in crate::machine::decide) fn queue(&mut self, id: AttemptId) {
        let cause = self
            .state
            .hold_on(id)
            .map(|hold| hold.cause)
            .filter(|_| !self.is_stopped(id));
        let until = cause.and_then(|cause| match self.state.attempt(id) {
            Some(attempt) => self.grace_for(id).filter(|_| attempt.grace.is_none()),
            None if self.state.wait_limit(id).is_some() && self.state.is_queued(id) => None,
            None => self.time_to_give_up(id, cause),
        });
        if until.is_some() || !self.state.is_queued(id) {
            self.emit(EventKind::Queued { attempt: id, until });
        }
    }

    /// For a child whose clock has not begun. One that waits for an operator is bounded by its task, unless it is an undo.
    fn time_to_give_up(&self, id: AttemptId, cause: WaitCause) -> Option<Moment> {
        let child = self.state.child(id.child);
        let is_bounded =
            cause == WaitCause::Down || (cause == WaitCause::Drifted && child.undoes.is_some());
        (is_bounded && child.deadline.is_none())
            .then(|| self.now + self.work_of(id.child).1.deadline)
    }

    /// Whether the task itself keeps the attempt's message back.
    pub(in crate::machine::decide) fn is_stopped(&self, id: AttemptId) -> bool {
        self.state.look.is_some() || (self.state.pause.is_some() && !self.state.is_talking(id))
    }

    /// A reply that waits where other messages are held. A child that has begun must be able to finish.
    pub(in crate::machine::decide) fn reply_past_hold(
        &self,
        agent: &AgentName,
    ) -> Option<AttemptId> {
        let is_held = self.state.pause.is_some() || self.state.holds.contains_key(agent);
        is_held.then(|| self.state.queued_reply(agent)).flatten()
    }

    /// Ends the attempt if its agent is held and it should not wait. Says whether it did.
    pub(in crate::machine::decide) fn give_way(&mut self, id: AttemptId) -> bool {
        let Some(why) = self.state.hold_on(id).map(|hold| hold.why.clone()) else {
            return false;
        };
        // A hold is on record until the head of its queue is next served, though the agent may be back.
        if !self.is_held_now(id) {
            return false;
        }
        let has_substitute = self.has_substitute(id, true);
        self.end_unless_it_waits(id, &why, has_substitute, self.now)
    }

    /// The same, for an attempt that its agent has just turned away.
    pub(in crate::machine::decide) fn give_way_after_setback(
        &mut self,
        id: AttemptId,
        why: &str,
        not_before: Moment,
    ) -> bool {
        // Two agents that are both busy would pass the slot back and forth without a pause.
        let has_substitute = self.has_substitute(id, false);
        self.end_unless_it_waits(id, why, has_substitute, not_before)
    }

    pub(in crate::machine::decide) fn end_unless_it_waits(
        &mut self,
        id: AttemptId,
        why: &str,
        has_substitute: bool,
        not_before: Moment,
    ) -> bool {
        let may_have_begun = self
            .state
            .attempt(id)
            .is_some_and(|attempt| attempt.doubt.is_some() || attempt.talk.is_some());
        let waits = self.waits_for_agents(id);
        if !may_have_begun && (has_substitute || self.has_quorum(id.child)) {
            if has_substitute && waits {
                self.emit(EventKind::ChildPassedOver { child: id.child });
            }
            match self.state.attempt(id) {
                Some(_) => self.end_last_attempt(
                    id,
                    Outcome::Failed,
                    Fate::NeverStarted,
                    payload::AttemptEnded::failed(why),
                ),
                None => self.fail_child(id.child, why),
            }
            return true;
        }
        if !waits {
            self.fail_unsent(id, why, not_before);
        }
        !waits
    }

    /// Whether a later agent of the attempt's slot takes work now. With `may_go_back`, one that was passed over counts.
    pub(in crate::machine::decide) fn has_substitute(
        &mut self,
        id: AttemptId,
        may_go_back: bool,
    ) -> bool {
        let (state, child) = (&*self.state, self.state.child(id.child));
        let is_in_turn = matches!(self.work_of(id.child).1.combine, Combine::First { .. });
        let Some(panel) = state
            .open_panel(child.run, child.slot)
            .filter(|_| is_in_turn)
        else {
            return false;
        };
        let (tried, later) = panel.agents.split_at(panel.children.len());
        later
            .iter()
            .filter(|agent| **agent != child.agent && (may_go_back || !tried.contains(agent)))
            .any(|agent| {
                let ask = Ask {
                    state,
                    agent,
                    pin: state.pins[agent],
                    purpose: Purpose::Preview,
                };
                matches!((self.admit)(ask), Admission::Go(_) | Admission::Repin(_))
            })
    }
}
