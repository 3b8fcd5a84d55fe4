//! Walks the tree of a task's frames, runs and slots.

use crate::machine::event::FrameNo;
use crate::machine::state::panel::Panel;
use crate::machine::state::tree::{Slot, WorkVerdict};
use crate::machine::{Child, Outcome, Run, RunNo, SlotId, State};
use crate::plan::json;
use muster_base::Moment;
use serde_json::Value;

/// The largest item that a report quotes, as [`json::weight`] measures it.
const MAX_QUOTED_ITEM_BYTES: usize = 1024;

/// A run's state, as people are shown it.
pub struct StepState {
    /// `working`, `completed`, `failed`, `skipped`, or `stopped` if its frame ended first.
    pub name: &'static str,
    pub ended_at: Option<Moment>,
}

/// One item of a `for_each` list.
#[derive(Clone, Copy)]
pub(crate) struct ListItem<'a> {
    pub value: &'a Value,
    pub index: usize,
}

/// Says how a task's frames, runs and slots are related, and which of them have ended.
#[derive(Clone, Copy)]
pub struct TaskTree<'a> {
    pub(super) state: &'a State,
}

impl<'a> TaskTree<'a> {
    /// The frame, and then each frame around it, out to the task's own.
    pub(crate) fn ancestry(self, frame: FrameNo) -> impl Iterator<Item = FrameNo> {
        std::iter::successors(Some(frame), move |frame| {
            let parent = self.parent_slot(*frame)?;
            Some(self.state.run(parent.run).frame)
        })
    }

    /// The slot that the frame works on. `None` for the task's own frame.
    pub fn parent_slot(self, frame: FrameNo) -> Option<SlotId> {
        self.state.frame(frame).parent
    }

    /// The run that this run's frame is in.
    pub fn parent_run(self, run: &Run) -> Option<RunNo> {
        self.parent_slot(run.frame).map(|parent| parent.run)
    }

    /// The runs of a frame, followed by its rechecks. `None` stands for the task's own frame.
    pub fn runs_of(self, frame: Option<FrameNo>) -> Vec<RunNo> {
        let frame = frame.unwrap_or(FrameNo::ROOT);
        let mut runs: Vec<_> = self.state.frame(frame).runs.values().copied().collect();
        // Finding rechecks takes a scan of all runs, which a task without approvals is spared.
        if !self.state.approvals.is_empty() {
            let is_recheck_here = |run: &&Run| run.recheck_for.is_some() && run.frame == frame;
            let rechecks = self.state.runs.iter().filter(is_recheck_here);
            runs.extend(rechecks.map(|run| run.number));
        }
        runs
    }

    /// Whether the run is part of one round of a repeat or a goal.
    pub fn is_round(self, run: &Run) -> bool {
        self.state.frame(run.frame).round.is_some()
    }

    /// When the run's frame ended, if it has. A run with no end of its own was stopped then.
    fn frame_end_time(self, run: &Run) -> Option<Moment> {
        let verdict = self.state.frame(run.frame).verdict.as_ref()?;
        Some(verdict.at)
    }

    pub fn step_state(self, run: &Run) -> StepState {
        if let Some(end) = run.end {
            return StepState {
                name: end.how.into_str(),
                ended_at: Some(end.at),
            };
        }
        let ended_at = self.frame_end_time(run);
        let name = if ended_at.is_some() {
            "stopped"
        } else {
            "working"
        };
        StepState { name, ended_at }
    }

    /// Whether neither the run nor its frame has ended.
    pub(crate) fn is_open(self, run: RunNo) -> bool {
        let run = self.state.run(run);
        run.end.is_none() && self.frame_end_time(run).is_none()
    }

    /// The slot's panel, if several agents work on the slot and neither it nor its run has ended.
    pub(crate) fn open_panel(self, run: RunNo, slot: usize) -> Option<&'a Panel> {
        match self.state.run(run).slots.get(slot)? {
            Slot::Panel(panel) if panel.verdict.is_none() && self.is_open(run) => Some(panel),
            _ => None,
        }
    }

    /// How the slot ended, if it has.
    pub fn slot_verdict(self, slot: &'a Slot) -> Option<&'a WorkVerdict> {
        match slot {
            Slot::Delegated(child) => self.state.child(*child).verdict.as_ref(),
            Slot::Panel(panel) => panel.verdict.as_ref(),
            Slot::Computed(verdict) => Some(verdict),
            Slot::Wait(wait) => self.state.step_waits().get(*wait).verdict.as_ref(),
            Slot::Nested(frames) => {
                let last = self.state.frame(*frames.last()?);
                if last.has_next_round {
                    return None;
                }
                last.verdict.as_ref()
            }
        }
    }

    /// The run's slots that ended without a result, with their positions.
    pub fn unfilled_slots(self, run: &'a Run) -> impl Iterator<Item = (usize, &'a WorkVerdict)> {
        run.slots
            .iter()
            .enumerate()
            .filter_map(move |(position, slot)| Some((position, self.slot_verdict(slot)?)))
            .filter(|(_, verdict)| verdict.outcome != Outcome::Accepted)
    }

    /// The innermost `for_each` item around the slot.
    pub(crate) fn item_at(self, run: &'a Run, slot: usize) -> Option<ListItem<'a>> {
        match &run.items {
            Some(items) => Some(ListItem {
                value: items.get(slot)?,
                index: slot,
            }),
            None => self.item_around(run.frame),
        }
    }

    /// The same for a frame. A stored or proposed plan sees no item from outside itself.
    pub(crate) fn item_around(self, frame: FrameNo) -> Option<ListItem<'a>> {
        let parent = self.state.frame(frame).visible_parent()?;
        self.item_at(self.state.run(parent.run), parent.slot)
    }

    /// The child's item, if it is small enough for a report to quote as the child's name.
    pub fn small_item_of(self, child: &Child) -> Option<&'a Value> {
        self.small_item_at(self.state.run(child.run), child.slot)
    }

    /// The same for a slot.
    pub(crate) fn small_item_at(self, run: &'a Run, slot: usize) -> Option<&'a Value> {
        let item = self.item_at(run, slot)?.value;
        (json::estimated_bytes(item) <= MAX_QUOTED_ITEM_BYTES).then_some(item)
    }
}
