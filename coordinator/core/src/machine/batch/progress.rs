//! How far a task has got, counted in items.

use super::Batch;
use crate::machine::state::child::Phase;
use crate::machine::{AgentWait, FrameNo, Run, Stage};
use a2a_types::MessageId;
use jiff::Timestamp;
use muster_base::{Moment, json_schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A task is large if a `for_each` has more items than this.
const MAX_ITEMS_OF_SMALL_TASK: usize = 100;
/// It is also large if it has any `for_each`, and more children than this.
const MAX_CHILDREN_OF_SMALL_TASK: usize = 200;
/// Sends in doubt are looked for among this many open attempts, the oldest.
const MAX_ATTEMPTS_EXAMINED: usize = 1000;

/// How far a task has got, and what holds it up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskProgress {
    pub state: Stage,
    /// The task has ended, and no child is still being stopped or undone.
    pub settled: bool,
    /// The task has so many items that people are shown counts in place of each child.
    pub large: bool,
    /// Each `for_each` that has begun and is in no other, in the order in which they began.
    pub steps: Vec<ItemProgress>,
    /// The agents that children wait for.
    pub waiting_for: Vec<AgentWait>,
    /// How many questions, approvals and resolutions wait for a person.
    pub waiting_for_people: usize,
    /// The id of the oldest question that a reply can answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub first_question: Option<MessageId>,
    /// How many slots sleep, or wait for a signal or their next round.
    pub step_waits: usize,
    /// How many sends are in doubt, while their remote tasks are looked for. Up to 1,000.
    pub in_doubt: usize,
    /// How many undos have begun.
    pub undos: usize,
    pub paused: bool,
    /// The task waits for a person, and has nothing else under way.
    pub parked: bool,
    /// The task has nothing to do until a person acts, a signal comes or a long sleep ends.
    pub dormant: bool,
    #[schemars(with = "json_schemas::Time")]
    pub deadline: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub ended_at: Option<Timestamp>,
}

/// The items of one `for_each`. An item that goes through a group counts once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ItemProgress {
    /// The names of the step and of those around it, joined by dots.
    pub step: String,
    /// `working`, `completed`, `failed`, or `stopped` if what is around it ended first.
    pub state: String,
    pub total: usize,
    /// The items that have a result.
    pub done: usize,
    /// The items that have gone wrong.
    pub failed: usize,
    /// The items that are under way, have not begun, or were stopped.
    pub left: usize,
    #[schemars(with = "json_schemas::Time")]
    pub started_at: Timestamp,
    /// When an item last ended. Until one has, it is when the step started.
    #[schemars(with = "json_schemas::Time")]
    pub last_progress_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub ended_at: Option<Timestamp>,
}

impl<'a> Batch<'a> {
    pub fn progress(self) -> TaskProgress {
        let state = self.state;
        let runs = self.outermost_lists();
        TaskProgress {
            state: state.stage(),
            settled: state.settled,
            large: self.is_large_with(&runs),
            steps: runs.iter().map(|run| self.items_of(run)).collect(),
            waiting_for: state.queues().agent_waits(),
            waiting_for_people: state.waits.count() + state.pending.approvals.len(),
            first_question: state.reports().first_question_id(),
            step_waits: state.wait_table.open.len(),
            in_doubt: self.count_in_doubt(),
            undos: state.children.len() - state.worker_count(),
            paused: state.pause.is_some(),
            parked: state.only_waits_for_a_person(),
            dormant: state.is_dormant(),
            deadline: state.deadline().timestamp(),
            ended_at: state.ending.as_ref().map(|_| state.updated.timestamp()),
        }
    }

    /// Whether the task has so many items that people are shown counts in place of each child.
    pub fn is_large(self) -> bool {
        self.is_large_with(&self.outermost_lists())
    }

    fn is_large_with(self, lists: &[&Run]) -> bool {
        let has_many_children = self.state.worker_count() > MAX_CHILDREN_OF_SMALL_TASK;
        lists
            .iter()
            .any(|run| has_many_children || run.slot_count > MAX_ITEMS_OF_SMALL_TASK)
    }

    /// The runs that have a `for_each`, and are in no other that has. Of a repeat, only the latest
    /// round counts.
    fn outermost_lists(self) -> Vec<&'a Run> {
        let mut lists = Vec::new();
        let mut frames = vec![FrameNo::ROOT];
        while let Some(frame) = frames.pop() {
            for number in self.state.frame(frame).runs.values() {
                let run = self.state.run(*number);
                if run.items.is_some() {
                    lists.push(run);
                } else if let Some(slot) = run.slots.first() {
                    frames.extend(slot.frames().last());
                }
            }
        }
        lists.sort_by_key(|run| run.number);
        lists
    }

    fn count_in_doubt(self) -> usize {
        let oldest = self.state.open_attempts().take(MAX_ATTEMPTS_EXAMINED);
        oldest
            .filter_map(|id| self.state.attempt(id))
            .filter(|attempt| matches!(attempt.phase, Phase::Seeking { .. }))
            .count()
    }

    fn items_of(self, run: &Run) -> ItemProgress {
        let step_state = self.state.tree().step_state(run);
        ItemProgress {
            step: self.state.paths().of_run(run, None).step,
            state: step_state.name.to_owned(),
            total: run.slot_count,
            done: run.filled,
            failed: run.failed_slots(),
            left: run.slot_count - run.filled - run.failed_slots(),
            started_at: run.started.timestamp(),
            last_progress_at: run.last_progress.timestamp(),
            ended_at: step_state.ended_at.map(Moment::timestamp),
        }
    }
}
