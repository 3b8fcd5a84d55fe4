//! Keeps `now()` from making a redrive repeat work.
//!
//! A redrive knows earlier work by its message, so a message with the present time in it would
//! never match. In a slot's work, `now()` is therefore the time at which the slot began, and a
//! redrive inherits that time for each slot whose work still stands. Like the work, the time
//! stays with its item, wherever in the list that item is now.

use super::RedriveInfo;
use crate::machine::state::tree::Slot;
use crate::machine::{Child, Outcome, Run, SlotId};
use muster_base::{Digest, Moment, to_json};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What `now()` gave in the work of the earlier tasks' slots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EarlierTimes {
    /// By a digest of the step, the items and the rounds. `None` if the work does not stand.
    by_item: BTreeMap<String, Option<Moment>>,
    /// By the slot's path, for an item that has changed in a part that its message leaves out.
    by_path: BTreeMap<String, TimeAtPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TimeAtPath {
    time: Moment,
    /// The digests of the items and rounds that the slot was part of, from the outside in.
    lineage: Vec<Digest>,
}

impl EarlierTimes {
    pub(crate) fn entry_count(&self) -> usize {
        self.by_item.len() + self.by_path.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_item.is_empty()
    }
}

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
        if let Some(time) = times.by_item.get(&self.item_key(run, slot)) {
            return *time;
        }
        let path = self.path_of(SlotId {
            run: run.number,
            slot,
        });
        let earlier = times.by_path.get(&path)?;
        self.may_take_over(run, slot, &earlier.lineage)
            .then_some(earlier.time)
    }

    /// Names a slot in a way that does not change when its item moves in its list.
    fn item_key(self, run: &Run, slot: usize) -> String {
        let step = self.state.paths().of_run(run, None).step;
        let identity = (step, self.lineage(run, slot), self.occurrences(run, slot));
        Digest::of(to_json(&identity).as_bytes()).to_string()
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

    /// The times that a redrive of this task inherits.
    pub(super) fn times_to_pass_on(self) -> EarlierTimes {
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
                let time = stands.then(|| self.time_of_work(run, position));
                times.by_item.insert(self.item_key(run, position), time);
                if let Some(time) = time {
                    let lineage = self.lineage(run, position);
                    times.by_path.insert(path, TimeAtPath { time, lineage });
                } else {
                    times.by_path.remove(&path);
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
