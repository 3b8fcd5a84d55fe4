//! The values that expressions read from a step that has ended: `result`, `items` and `votes`.
//!
//! Slots are read in their own order, so the order in which answers arrived leaves no trace. Lists
//! are cached in the run when they are first built, so the run must have ended by then.

use crate::machine::state::tree::{Slot, WorkVerdict};
use crate::machine::{Run, State};
use serde_json::{Value, json};

/// Builds the values of a task's runs from the results of their slots.
#[derive(Clone, Copy)]
pub(crate) struct StepResults<'a> {
    pub(super) state: &'a State,
}

impl<'a> StepResults<'a> {
    /// The result of the run's one slot, or for a `for_each` the list of the accepted results.
    pub(crate) fn result_of(self, run: &'a Run) -> &'a Value {
        if run.items.is_some() {
            let cache = &run.cached_values().results;
            cache.get_or_init(|| self.list_results(run))
        } else {
            self.accepted(run).next().unwrap_or(&Value::Null)
        }
    }

    /// Builds the list of the accepted results anew.
    pub(crate) fn list_results(self, run: &'a Run) -> Value {
        self.accepted(run).cloned().collect()
    }

    fn accepted(self, run: &'a Run) -> impl Iterator<Item = &'a Value> {
        let tree = self.state.tree();
        let slots = run.slots.iter();
        slots.filter_map(move |slot| tree.slot_verdict(slot)?.accepted())
    }

    /// A list with an entry for each slot, filled or not, that says how the slot ended.
    pub(crate) fn items_of(self, run: &'a Run) -> &'a Value {
        let cache = &run.cached_values().items;
        cache.get_or_init(|| self.list_items(run))
    }

    /// Builds the list that [`Self::items_of`] gives anew.
    pub(crate) fn list_items(self, run: &'a Run) -> Value {
        let entry = |(index, slot): (usize, &'a Slot)| {
            let verdict = self.state.tree().slot_verdict(slot);
            let result = verdict.and_then(WorkVerdict::accepted);
            json!({
                "index": index,
                "item": run.items.as_ref().and_then(|items| items.get(index)),
                "ok": result.is_some(),
                "result": result,
                "outcome": verdict.map(|verdict| verdict.outcome),
                "detail": verdict.and_then(|verdict| verdict.detail.as_ref()),
            })
        };
        run.slots.iter().enumerate().map(entry).collect()
    }

    /// The votes in the run's one slot, or for a `for_each` a list of those in each slot.
    pub(crate) fn votes_of(self, run: &'a Run) -> &'a Value {
        run.cached_values().votes.get_or_init(|| {
            let mut votes = run.slots.iter().map(|slot| self.votes_in(slot));
            if run.items.is_some() {
                votes.collect()
            } else {
                votes.next().unwrap_or_default()
            }
        })
    }

    /// For a repeat, the votes are those of its last round. Null if the slot had no vote.
    fn votes_in(self, slot: &Slot) -> Value {
        if let Slot::Panel(panel) = slot {
            return json!(panel.votes);
        }
        let last_frame = slot.frames().last().map(|frame| self.state.frame(*frame));
        let last_round = last_frame.filter(|frame| frame.round.is_some());
        match last_round.and_then(|round| round.runs.values().next()) {
            Some(repeated) => self.votes_of(self.state.run(*repeated)).clone(),
            None => Value::Null,
        }
    }
}
