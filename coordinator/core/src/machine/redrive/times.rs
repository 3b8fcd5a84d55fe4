//! Keeps `now()` from making a redrive repeat work.
//!
//! A redrive knows earlier work by its message, so a message with the present time in it would
//! never match. In a slot's work, `now()` is therefore the time at which the slot began, and a
//! redrive inherits that time for each slot whose work still stands.

use super::RedriveInfo;
use crate::machine::state::tree::Slot;
use crate::machine::{Child, Outcome, Run, SlotId};
use muster_base::Moment;
use std::collections::BTreeMap;

impl RedriveInfo<'_> {
    /// What `now()` gives in the work of the slot, such as its `send` or its `value`.
    pub(crate) fn time_of_work(self, run: &Run, slot: usize) -> Moment {
        self.inherited_time(run, slot)
            .or_else(|| self.start_of(run.slots.get(slot)?))
            .unwrap_or(self.state.decided_at)
    }

    fn inherited_time(self, run: &Run, slot: usize) -> Option<Moment> {
        let times = &self.inheritance()?.times;
        // A recheck is there to get a fresh answer.
        if run.recheck_for.is_some() {
            return None;
        }
        let run = run.number;
        times.get(&self.path_of(SlotId { run, slot })).copied()
    }

    /// `None` for a panel that has no child yet.
    fn start_of(self, slot: &Slot) -> Option<Moment> {
        let state = self.state;
        match slot {
            Slot::Computed(verdict) => Some(verdict.at),
            Slot::Nested(frames) => Some(state.frame(*frames.first()?).opened),
            Slot::Wait(number) => Some(state.step_waits().get(*number).since),
            _ => Some(state.child(*slot.children().first()?).started),
        }
    }

    /// The times that a redrive of this task inherits, by the paths of their slots.
    pub(super) fn times_to_pass_on(self) -> BTreeMap<String, Moment> {
        let state = self.state;
        let inherited = self.inheritance().map(|old| old.times.clone());
        let mut times = inherited.unwrap_or_default();
        for run in state.runs.iter().filter(|run| run.recheck_for.is_none()) {
            for (position, slot) in run.slots.iter().enumerate() {
                let path = state.paths().of_run(run, Some(position)).to_string();
                let mut children = slot.children().iter().map(|child| state.child(*child));
                let stands = match slot {
                    Slot::Nested(_) => true,
                    Slot::Delegated(_) | Slot::Panel(_) => children.any(may_have_work_standing),
                    _ => {
                        let verdict = state.tree().slot_verdict(slot);
                        verdict.is_some_and(|verdict| verdict.outcome == Outcome::Accepted)
                    }
                };
                if stands {
                    times.insert(path, self.time_of_work(run, position));
                } else {
                    times.remove(&path);
                }
            }
        }
        times
    }
}

/// False if the child's work was undone, failed outright, or was never sent by any task.
fn may_have_work_standing(child: &Child) -> bool {
    if child.attempts.is_empty() {
        return child.earlier.is_some();
    }
    let was_undone = child.attempts.iter().any(|attempt| attempt.undo.is_some());
    let verdict = child.verdict.as_ref();
    let has_failed = verdict.is_some_and(|verdict| verdict.outcome == Outcome::Failed);
    let has_result = child.known_result().is_some()
        && child
            .attempts
            .last()
            .is_some_and(|last| last.undo.is_none());
    has_result || !(was_undone || has_failed)
}
