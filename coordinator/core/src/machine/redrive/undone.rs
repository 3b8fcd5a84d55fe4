//! Finds the signals that a redrive must not reuse, because work that was built on them was undone.
//!
//! Say that an order took a payment, recorded it, failed, and refunded it. The signal still says
//! "paid", but that is no longer true. Muster cannot know what an undo means to its agent, so it
//! assumes that any undo of later work has taken the signal back too.
//!
//! Work is *built on* a slot if it had to wait for that slot. This is the order of undos too:
//!
//! - Its step depends on the slot's step, or on a step around that, directly or through others.
//! - Or it is in a later round of a repeat around the slot.
//!
//! So the items of a group's `for_each` do not affect each other.

use crate::machine::{Child, FrameNo, RunNo, SlotId, State};
use crate::plan::Program;
use std::collections::{BTreeMap, BTreeSet};

/// Where in a settled task the work is that was undone.
#[derive(Default)]
pub(super) struct UndoneWork {
    /// The runs that a run with such work depends on, directly or through others.
    runs_built_on: BTreeSet<RunNo>,
    /// For each slot with such work in its frames: the last of those frames.
    last_frames: BTreeMap<SlotId, FrameNo>,
}

impl UndoneWork {
    pub(super) fn of(state: &State, program: &Program) -> Self {
        let mut undone = Self::default();
        let mut runs = BTreeSet::new();
        for child in state.workers().filter(|child| is_taken_back(state, child)) {
            runs.insert(child.run);
            for frame in state.tree().ancestry(state.run(child.run).frame) {
                if let Some(parent) = state.frame(frame).parent {
                    runs.insert(parent.run);
                    let last = undone.last_frames.entry(parent).or_insert(frame);
                    *last = frame.max(*last);
                }
            }
        }
        // A run starts after all that it depends on, so going backwards visits each run once.
        while let Some(run) = runs.pop_last() {
            let siblings = &state.frame(state.run(run).frame).runs;
            for dependency in &state.steps().step_of(program, run).dependencies {
                let earlier = siblings.get(&dependency.step);
                undone.runs_built_on.extend(earlier);
                runs.extend(earlier);
            }
        }
        undone
    }

    pub(super) fn is_built_on(&self, state: &State, slot: SlotId) -> bool {
        if self.runs_built_on.contains(&slot.run) {
            return true;
        }
        let frame = state.run(slot.run).frame;
        let Some(parent) = state.frame(frame).parent else {
            return false;
        };
        let last_frame = self.last_frames.get(&parent);
        last_frame.is_some_and(|last| *last > frame) || self.is_built_on(state, parent)
    }
}

/// Whether the child had work undone, and its slot has no result that stands. So the undo of an
/// invalid first attempt, or of the loser of a hedge, does not count if the other's work is kept.
fn is_taken_back(state: &State, child: &Child) -> bool {
    let stands = |child: &Child| {
        let last_undo = child.attempts.last().and_then(|attempt| attempt.undo);
        child.is_accepted() && last_undo.is_none()
    };
    let slot = &state.run(child.run).slots[child.slot];
    let mut all_in_slot = slot.children().iter().map(|number| state.child(*number));
    child.attempts.iter().any(|attempt| attempt.undo.is_some()) && !all_in_slot.any(stands)
}
