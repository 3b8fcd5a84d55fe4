//! Which work is to be undone once a task has ended: all that completed, unless the task used it.

use crate::machine::event::ChildNo;
use crate::machine::state::child::Attempt;
use crate::machine::state::tree::{Slot, WorkVerdict};
use crate::machine::{AttemptId, Child, Outcome, RunNo, SlotId, State, StepEnd};

/// Says which attempts of a task that has ended need an undo, and which must stand.
#[derive(Clone, Copy)]
pub(crate) struct Undos<'a> {
    pub(super) state: &'a State,
}

impl Undos<'_> {
    /// Whether an undo has yet to be started for the attempt. Its step must have `compensate`, and
    /// all the attempts of its child must have closed.
    pub(crate) fn is_needed_for(self, id: AttemptId) -> bool {
        let child = self.state.child(id.child);
        let attempt = &child.attempts[id.number - 1];
        if !attempt.completed || attempt.undo.is_some() {
            return false;
        }
        // An agent that honours the idempotency key answers a later attempt with the remote task of
        // an earlier one. Then only the later attempt counts.
        let is_same_work = |other: &Attempt| {
            other.completed && other.remote.is_some() && other.remote == attempt.remote
        };
        let later_attempts = &child.attempts[id.number..];
        if later_attempts.iter().any(is_same_work) {
            return false;
        }
        // Only the last attempt can have given the child its result.
        let is_used = later_attempts.is_empty() && self.is_result_used(child);
        !is_used
    }

    /// The attempts in this child's slot whose work must stand, because the task used the results.
    pub(crate) fn used_attempts_in_slot_of(self, number: ChildNo) -> Vec<AttemptId> {
        let child = self.state.child(number);
        let slot = &self.state.run(child.run).slots[child.slot];
        slot.children()
            .iter()
            .map(|sibling| self.state.child(*sibling))
            .filter(|sibling| self.is_result_used(sibling))
            .map(Child::last_attempt)
            .collect()
    }

    /// Whether the child's result filled its slot, and everything around that slot succeeded.
    fn is_result_used(self, child: &Child) -> bool {
        let state = self.state;
        let fills_slot = match &state.run(child.run).slots[child.slot] {
            Slot::Panel(panel) => panel
                .filling
                .as_ref()
                .is_some_and(|filling| filling.children().contains(&child.number)),
            _ => child.is_accepted(),
        };
        let own_slot = SlotId {
            run: child.run,
            slot: child.slot,
        };
        let mut slots_outwards = std::iter::successors(Some(own_slot), |inner| {
            state.tree().parent_slot(state.run(inner.run).frame)
        });
        fills_slot && slots_outwards.all(|SlotId { run, slot }| self.has_succeeded(run, slot))
    }

    /// Whether the slot, its run and that run's frame have all ended well.
    fn has_succeeded(self, run: RunNo, slot: usize) -> bool {
        let is_accepted = |verdict: Option<&WorkVerdict>| {
            verdict.is_some_and(|verdict| verdict.outcome == Outcome::Accepted)
        };
        let run = self.state.run(run);
        run.ended_as() == Some(StepEnd::Completed)
            && is_accepted(self.state.tree().slot_verdict(&run.slots[slot]))
            && is_accepted(self.state.frame(run.frame).verdict.as_ref())
    }
}
