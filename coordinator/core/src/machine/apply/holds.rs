//! Folds the events about held agents and paused tasks, and stops and starts the clocks of the children that they hold.

use crate::machine::state::holds::{Hold, Pause};
use crate::machine::{AttemptId, State, WaitCause};
use muster_base::{AgentName, Moment};

impl State {
    pub(super) fn set_hold(
        &mut self,
        agent: &AgentName,
        hold: Option<Hold>,
        at: Moment,
    ) -> Option<()> {
        let is_released = hold.is_none();
        let old = match hold {
            Some(hold) => self.holds.insert(agent.clone(), hold),
            None => self.holds.remove(agent),
        };
        if is_released && old.is_none() {
            return Some(());
        }
        for id in self.queue_at(agent) {
            self.edit_child(id.child, |child| child.gives_up_at = None)?;
            if is_released && self.attempt(id).is_some() {
                self.edit(id, |attempt| attempt.setback = None)?;
            }
            self.set_clock(id, at)?;
        }
        Some(())
    }

    pub(super) fn set_pause(&mut self, pause: Option<Pause>, at: Moment) -> Option<()> {
        self.pause = pause;
        self.touch(at);
        let queued: Vec<_> = self.pending.queues.values().flatten().copied().collect();
        for id in queued {
            self.edit_child(id.child, |child| child.gives_up_at = None)?;
            self.set_clock(id, at)?;
        }
        Some(())
    }

    /// Stops the clock of a queued attempt that a pause holds. Once none does, its child gets the lost time back.
    pub(super) fn set_clock(&mut self, id: AttemptId, at: Moment) -> Option<()> {
        let is_agent_paused = self
            .hold_on(id)
            .is_some_and(|hold| hold.cause == WaitCause::Paused);
        let is_paused = is_agent_paused || (self.pause.is_some() && !self.is_talking(id));
        let stopped_at = self
            .attempt(id)
            .map_or(self.child(id.child).stopped_at, |attempt| {
                attempt.stopped_at
            });
        if is_paused == stopped_at.is_some() {
            return Some(());
        }
        let lost = at.since(stopped_at.unwrap_or(at));
        let deadline = self
            .child(id.child)
            .deadline
            .map(|deadline| deadline + lost);
        self.edit_child(id.child, |child| child.deadline = deadline)?;
        let stopped_at = is_paused.then_some(at);
        match self.attempt(id) {
            Some(_) => self.edit(id, |attempt| {
                (attempt.stopped_at, attempt.grace) = (stopped_at, deadline)
            }),
            None => self.edit_child(id.child, |child| child.stopped_at = stopped_at),
        }
    }
}
