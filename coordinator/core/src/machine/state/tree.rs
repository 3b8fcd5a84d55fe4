//! The shape of a task's work: frames, their runs, and the runs' slots.

use super::items::ItemList;
use super::panel::Panel;
use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::redrive::claims::ItemDigests;
use crate::machine::{AttemptId, Outcome, Reason, Request, RunNo, StepEnd, WaitNo};
use muster_base::{Moment, StepName};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

/// One execution of a body of steps: the task's plan, a group, a stored plan, or one round of a
/// repeat.
#[derive(Debug, Default)]
pub struct Frame {
    /// The slot that it works on. `None` for the task's own frame.
    pub parent: Option<SlotId>,
    /// Set if it is a round of a repeat or a goal. Rounds are counted from 1.
    pub round: Option<usize>,
    /// Set if it runs a whole plan. That plan's steps see nothing of the frames around it.
    pub request: Option<Arc<Request>>,
    pub deadline: Option<Moment>,
    /// When it began. It is not set for the task's own frame.
    pub opened: Moment,
    /// The run of each step that has begun or been skipped. Rechecks are not here.
    pub runs: BTreeMap<StepName, RunNo>,
    pub verdict: Option<WorkVerdict>,
    /// Why it failed, if it did.
    pub reason: Option<Reason>,
    /// It has ended, and another round follows.
    pub has_next_round: bool,
    /// The wait between this round and the next.
    pub delay: Option<WaitNo>,
    /// How many children have been started in it, at any depth. This and the next three fields are
    /// what a plan's limits apply to.
    pub children: usize,
    pub attempts: usize,
    pub model_calls: u32,
    /// The tokens that models have reported.
    pub tokens: u32,
    /// Once the task has ended: how many children in it, at any depth, have work that is still to
    /// be undone, or may come to have some.
    pub children_to_undo: usize,
    pub values: OnceLock<Box<FrameValues>>,
}

impl Frame {
    /// Its parent slot, unless it runs a whole plan and so can see nothing around it.
    pub(crate) fn visible_parent(&self) -> Option<SlotId> {
        match self.request {
            Some(_) => None,
            None => self.parent,
        }
    }

    pub(crate) fn cached_values(&self) -> &FrameValues {
        self.values.get_or_init(Box::default)
    }
}

/// A frame's variables for expressions, each built when it is first used.
#[derive(Debug, Default)]
pub struct FrameValues {
    /// `None` if the request's data part serves as it is.
    pub input: OnceLock<Option<Value>>,
    pub message: OnceLock<Value>,
    pub rounds: OnceLock<Value>,
}

/// One execution of a step.
#[derive(Debug)]
pub struct Run {
    pub number: RunNo,
    pub step: StepName,
    pub started: Moment,
    /// A run that was stopped with its frame has no end of its own.
    pub end: Option<RunEnd>,
    /// Why it failed or was skipped.
    pub detail: Option<String>,
    /// How it failed, if it did.
    pub failure: Option<Outcome>,
    /// How many slots it has in all, including those that have not begun.
    pub slot_count: usize,
    /// How many slots have ended with a result.
    pub filled: usize,
    /// How many slots have ended without one.
    pub unfilled: usize,
    /// How many of those were stopped, by a cancel or by a failure elsewhere.
    pub stopped: usize,
    /// When a slot last ended. Until one has, it is when the run started.
    pub last_progress: Moment,
    /// The `for_each` list.
    pub items: Option<ItemList>,
    /// It failed, or was skipped because of a failure before it.
    pub blocks_dependants: bool,
    /// Set if it is a recheck: a further run of a step, made for this child's approval. Nothing but
    /// that child sees it.
    pub recheck_for: Option<ChildNo>,
    pub frame: FrameNo,
    /// The slots that have begun, in order.
    pub slots: Vec<Slot>,
    /// Once the task has ended: how many children in it, at any depth, have work that is still to
    /// be undone, or may come to have some.
    pub(crate) children_to_undo: usize,
    /// The attempts of its own children whose undo is yet to start.
    pub(crate) attempts_to_undo: BTreeSet<AttemptId>,
    /// How many of its undos are under way.
    pub(crate) running_undos: usize,
    pub values: OnceLock<Box<RunValues>>,
    /// A cache of the digests of its items, which only a redrive needs.
    pub digests: OnceLock<Box<ItemDigests>>,
}

/// How and when a run ended.
#[derive(Clone, Copy, Debug)]
pub struct RunEnd {
    pub how: StepEnd,
    pub at: Moment,
}

impl Run {
    /// How it ended, if it has an end of its own.
    pub fn ended_as(&self) -> Option<StepEnd> {
        self.end.map(|end| end.how)
    }

    /// How many slots have gone wrong. Those that were stopped have not.
    pub fn failed_slots(&self) -> usize {
        self.unfilled - self.stopped
    }

    pub(crate) fn cached_values(&self) -> &RunValues {
        self.values.get_or_init(Box::default)
    }
}

/// A run's values for expressions, each built when it is first used.
#[derive(Debug, Default)]
pub struct RunValues {
    pub results: OnceLock<Value>,
    pub items: OnceLock<Value>,
    pub votes: OnceLock<Value>,
}

/// Identifies a slot within its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId {
    pub run: RunNo,
    /// The slot's position in the run.
    pub slot: usize,
}

/// Holds one result of a run, and says who works on it.
#[derive(Debug)]
pub enum Slot {
    /// One child works on it.
    Delegated(ChildNo),
    /// Several agents work on it.
    Panel(Box<Panel>),
    /// It needed no agent, and ended at once.
    Computed(WorkVerdict),
    /// It sleeps, or waits for a signal.
    Wait(WaitNo),
    /// A frame works on it. A repeat or a goal has one for each round so far.
    Nested(Vec<FrameNo>),
}

impl Slot {
    pub fn children(&self) -> &[ChildNo] {
        match self {
            Self::Delegated(child) => std::slice::from_ref(child),
            Self::Panel(panel) => &panel.children,
            Self::Computed(_) | Self::Wait(_) | Self::Nested(_) => &[],
        }
    }

    pub(crate) fn frames(&self) -> &[FrameNo] {
        if let Self::Nested(frames) = self {
            frames
        } else {
            &[]
        }
    }
}

/// How and when a child, a slot or a frame ended.
#[derive(Debug)]
pub struct WorkVerdict {
    pub outcome: Outcome,
    pub at: Moment,
    /// If the outcome is accepted, `None` stands for null.
    pub result: Option<Arc<Value>>,
    pub detail: Option<String>,
}

impl WorkVerdict {
    /// The result, if it was accepted.
    pub fn accepted(&self) -> Option<&Value> {
        let result = self.result.as_deref().unwrap_or(&Value::Null);
        (self.outcome == Outcome::Accepted).then_some(result)
    }
}
