//! Folds the events about held agents and paused tasks. A pause, of the task or of an agent, stops
//! the clocks of the children that it keeps in a queue.

use super::Fold;
use crate::machine::state::holds::{AgentHold, Pause};
use crate::machine::{AttemptId, WaitCause};
use muster_base::{AgentName, Caller};

impl Fold<'_> {
    pub(super) fn hold_agent(&mut self, agent: &AgentName, hold: AgentHold) -> Option<()> {
        self.state.holds.insert(agent.clone(), hold);
        for id in self.state.queues().attempts_at(agent) {
            self.reset_wait(id)?;
        }
        Some(())
    }

    /// Does nothing if the agent is not held.
    pub(super) fn release_agent(&mut self, agent: &AgentName) -> Option<()> {
        if self.state.holds.remove(agent).is_none() {
            return Some(());
        }
        for id in self.state.queues().attempts_at(agent) {
            if self.state.attempt(id).is_some() {
                self.edit_attempt(id, |attempt| attempt.rejection = None)?;
            }
            self.reset_wait(id)?;
        }
        Some(())
    }

    pub(super) fn pause(&mut self, by: Caller) -> Option<()> {
        let since = self.at.timestamp();
        self.set_pause(Some(Pause { by, since }))
    }

    pub(super) fn resume(&mut self) -> Option<()> {
        self.set_pause(None)
    }

    fn set_pause(&mut self, pause: Option<Pause>) -> Option<()> {
        self.state.pause = pause;
        self.mark_updated();
        for id in self.state.queues().all_attempts() {
            self.reset_wait(id)?;
        }
        Some(())
    }

    /// The queued attempt now waits for another reason, so the old limit on its wait is void.
    fn reset_wait(&mut self, id: AttemptId) -> Option<()> {
        self.edit_child(id.child, |child| child.gives_up_at = None)?;
        self.stop_or_restart_child_clock(id)
    }

    /// Stops the clock of a queued attempt that a pause holds back. Once no pause does, the clock
    /// runs again, and the child's deadline moves by the time that was lost.
    pub(super) fn stop_or_restart_child_clock(&mut self, id: AttemptId) -> Option<()> {
        let state = &*self.state;
        let child = state.child(id.child);
        let hold = state.queues().hold_on(id);
        let is_agent_paused = hold.is_some_and(|hold| hold.cause == WaitCause::Paused);
        // A paused task still sends replies.
        let is_task_paused = state.pause.is_some() && !state.questions().has_asked(id);
        let must_be_stopped = is_agent_paused || is_task_paused;

        let stopped_since = match state.attempt(id) {
            Some(attempt) => attempt.clock_stopped_at,
            None => child.clock_stopped_at,
        };
        if must_be_stopped == stopped_since.is_some() {
            return Some(());
        }
        let lost_time = self.at.since(stopped_since.unwrap_or(self.at));
        let deadline = child.deadline.map(|deadline| deadline + lost_time);
        self.edit_child(id.child, |child| child.deadline = deadline)?;

        let stopped_at = must_be_stopped.then_some(self.at);
        if self.state.attempt(id).is_some() {
            self.edit_attempt(id, |attempt| {
                attempt.clock_stopped_at = stopped_at;
                attempt.extended_deadline = deadline;
            })
        } else {
            self.edit_child(id.child, |child| child.clock_stopped_at = stopped_at)
        }
    }
}
