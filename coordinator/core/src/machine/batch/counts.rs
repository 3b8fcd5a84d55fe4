//! Counts for each step of a plan, over all the times that it has run.

use super::Batch;
use crate::machine::StepEnd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// The slots of one step. A step in a group has one for each item that has reached it.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StepCounts {
    /// The names of the step and of those around it, joined by dots.
    pub step: String,
    /// The slots that have a result.
    pub done: usize,
    /// The slots that have gone wrong.
    pub failed: usize,
    /// The slots that are under way, have not begun, or were stopped.
    pub left: usize,
    /// How often the step was skipped.
    pub skipped: usize,
    /// The children whose results were taken from the task that this one redrives.
    pub reused: usize,
}

impl Batch<'_> {
    /// The steps come in the order in which each first began.
    pub fn step_counts(self) -> Vec<StepCounts> {
        let state = self.state;
        let mut steps: Vec<StepCounts> = Vec::new();
        let mut positions = HashMap::new();
        for run in state.runs.iter().filter(|run| run.recheck_for.is_none()) {
            let name = state.paths().of_run(run, None).step;
            let position = *positions.entry(name).or_insert_with_key(|name| {
                steps.push(StepCounts {
                    step: name.clone(),
                    ..StepCounts::default()
                });
                steps.len() - 1
            });
            let counts = &mut steps[position];
            let children = run.slots.iter().flat_map(|slot| slot.children());
            counts.reused += children
                .filter(|child| state.child(**child).is_reused())
                .count();
            // A round has the same name as its repeat, whose own run is the one that is counted.
            if state.tree().is_round(run) {
                continue;
            }
            match run.ended_as() {
                Some(StepEnd::Skipped) => counts.skipped += 1,
                // An expression can fail a step before its only slot has begun.
                Some(StepEnd::Failed) if run.items.is_none() => counts.failed += 1,
                _ => {
                    counts.done += run.filled;
                    counts.failed += run.failed_slots();
                    counts.left += run.slot_count - run.filled - run.failed_slots();
                }
            }
        }
        steps
    }
}
