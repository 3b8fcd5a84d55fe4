//! The status of a task as a whole.

use super::AgendaItem;
use crate::machine::{FrameNo, Run, Stage, State, TaskEnd, Wait};
use a2a_types::{ContextId, TaskState};
use muster_base::Moment;
use std::time::Duration;

/// A wait that ends within this time is not worth parking a task for.
const SHORT_WAIT: Duration = Duration::from_secs(5);

impl State {
    /// The context that the caller named, or else the task's own id.
    pub fn context_id(&self) -> ContextId {
        match &self.request.message.context_id {
            Some(context) => context.clone(),
            None => self.id.to_string().into(),
        }
    }

    /// The earlier of the plan's deadline and a calling coordinator's. The latter does not count
    /// while the task waits for a person.
    pub fn deadline(&self) -> Moment {
        match self.clock.inherited {
            Some(inherited) if self.clock.paused_at.is_none() => inherited.min(self.clock.own),
            _ => self.clock.own,
        }
    }

    /// The task's state as A2A names it.
    pub fn task_state(&self) -> TaskState {
        if let Some(ending) = &self.ending {
            return match ending.state {
                TaskEnd::Completed => TaskState::Completed,
                TaskEnd::Failed => TaskState::Failed,
                TaskEnd::Canceled => TaskState::Canceled,
            };
        }
        let Some(first_waiting) = self.waits.first() else {
            return if self.pending.approvals.is_empty() {
                TaskState::Working
            } else {
                TaskState::AuthRequired
            };
        };
        match self.questions().kind_of_wait(first_waiting) {
            Wait::Authorization => TaskState::AuthRequired,
            Wait::Input | Wait::Resolution => TaskState::InputRequired,
        }
    }

    /// The task's state as the command line and the operator API name it.
    pub fn stage(&self) -> Stage {
        Stage::of(self.task_state()).unwrap_or(Stage::Working)
    }

    /// Whether any child waits for a person. Other children may be at work all the same.
    pub fn is_waiting(&self) -> bool {
        self.waits.first().is_some() || !self.pending.approvals.is_empty()
    }

    /// Whether the task waits for a person, and is [dormant](Self::is_dormant).
    pub fn only_waits_for_a_person(&self) -> bool {
        self.is_waiting() && self.is_dormant()
    }

    /// Whether the task only waits: for a person, for a signal, or for a sleep to end. It then has
    /// no call under way.
    pub fn is_idle(&self) -> bool {
        let waits = self.is_waiting() || !self.wait_table.open.is_empty();
        waits && self.pending.timers.is_empty() && self.pending.queues.is_empty()
    }

    /// Whether the task is [idle](Self::is_idle), and no sleep or wait for a signal is about to
    /// end. Such a task can be parked.
    pub fn is_dormant(&self) -> bool {
        let soon = self.decided_at + SHORT_WAIT;
        let alarms = self.pending.alarms.iter();
        let mut due_soon = alarms.take_while(|(time, _)| *time <= soon);
        self.is_idle() && !due_soon.any(|(_, item)| matches!(item, AgendaItem::Wait(_)))
    }

    /// Whether the task has ended, and has nothing left to stop or undo.
    pub(crate) fn has_finished(&self) -> bool {
        let has_work_under_way = !self.pending.attempts.is_empty()
            || !self.pending.timers.is_empty()
            || !self.pending.queues.is_empty();
        let has_work_to_undo = self.frame(FrameNo::ROOT).children_to_undo > 0;
        self.ending.is_some() && !has_work_under_way && !has_work_to_undo
    }

    /// Whether the task has ended as completed, even if some of its results are missing.
    pub(crate) fn has_ended_completed(&self) -> bool {
        self.ending
            .as_ref()
            .is_some_and(|ending| ending.state == TaskEnd::Completed)
    }

    /// Whether the task has completed with nothing missing: no failed step, no unfilled slot and no
    /// partial result. Rechecks do not count.
    pub fn is_complete(&self) -> bool {
        let lacks_something =
            |run: &Run| run.recheck_for.is_none() && (run.unfilled > 0 || run.blocks_dependants);
        self.has_ended_completed()
            && self.shortfalls.is_empty()
            && !self.runs.iter().any(lacks_something)
    }

    /// Whether this task, or one that it redrives, was open in a backup that has been restored.
    pub fn is_restored(&self) -> bool {
        self.restored.is_some()
    }

    /// Whether the current decision has parts of the task left to examine.
    pub(crate) fn has_agenda(&self) -> bool {
        !self.pending.agenda.is_empty()
    }

    /// Whether a decision at this time could fire a timer. Any decision may end a new owner's look,
    /// and then fires the timers that the look has held back.
    pub fn may_fire_timers(&self, now: Moment) -> bool {
        self.takeover_check.is_some() || self.next_timer().is_some_and(|time| time <= now)
    }

    /// When the machine next has something to decide, if no input comes before.
    pub fn next_timer(&self) -> Option<Moment> {
        if let Some(takeover_check) = &self.takeover_check {
            return Some(takeover_check.until);
        }
        let first_timer = self.pending.timers.first().map(|(time, _)| *time);
        let first_alarm = self.pending.alarms.first().map(|(time, _)| *time);
        let deadline = self.ending.is_none().then(|| self.deadline());
        [first_timer, first_alarm, deadline]
            .into_iter()
            .flatten()
            .min()
    }
}
