//! The shape of a task's work: frames, their runs, and the runs' slots.

use super::panel::Panel;
use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::{AttemptId, Outcome, Reason, Request, RunNo, State, StepEnd};
use crate::plan::{Body, Call, Plan, Program, Step, Work};
use muster_base::{Moment, StepName};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

/// One execution of a body of steps: the task's plan, a group, a stored plan, or one round of a repeat.
#[derive(Debug, Default)]
pub struct Frame {
    /// The slot that it works on.
    pub parent: Option<(RunNo, usize)>,
    pub round: Option<usize>,
    /// Set for a plan, whose steps see nothing of what is around it.
    pub request: Option<Arc<Request>>,
    pub deadline: Option<Moment>,
    pub runs: BTreeMap<StepName, RunNo>,
    pub verdict: Option<Verdict>,
    pub reason: Option<Reason>,
    /// Another round follows.
    pub again: bool,
    /// What has been spent in it, at any depth.
    pub children: usize,
    pub attempts: usize,
    pub model_calls: u32,
    /// Those that models have reported.
    pub tokens: u32,
    /// How many children in it have something to undo, or may come to.
    pub debtors: usize,
    pub values: OnceLock<Box<FrameValues>>,
}

/// Values for expressions, each built when first used.
#[derive(Debug, Default)]
pub struct FrameValues {
    pub input: OnceLock<Value>,
    pub message: OnceLock<Value>,
    pub rounds: OnceLock<Value>,
}

/// One execution of a step.
#[derive(Debug)]
pub struct Run {
    pub number: RunNo,
    pub step: StepName,
    pub started: Moment,
    pub end: Option<(StepEnd, Moment)>,
    pub detail: Option<String>,
    /// How many slots there are in all.
    pub size: usize,
    pub filled: usize,
    pub unfilled: usize,
    /// The `for_each` list.
    pub items: Option<Arc<[Value]>>,
    /// It failed, or was skipped because of a failure.
    pub blocks: bool,
    /// Set if it is a step's second run, for this child's approval. Nothing else sees it.
    pub recheck_for: Option<ChildNo>,
    pub frame: FrameNo,
    /// The slots that have begun, in order.
    pub slots: Vec<Slot>,
    /// As for a frame.
    pub(crate) debtors: usize,
    /// Its own attempts whose undo is yet to start, and how many undos are under way.
    pub(crate) owed: BTreeSet<AttemptId>,
    pub(crate) undoing: usize,
    pub values: OnceLock<Box<RunValues>>,
    /// A cache, which only a redrive fills.
    pub digests: std::sync::OnceLock<Box<crate::machine::redrive::claims::ItemDigests>>,
}

#[derive(Debug, Default)]
pub struct RunValues {
    pub results: OnceLock<Value>,
    pub items: OnceLock<Value>,
    pub votes: OnceLock<Value>,
}

#[derive(Debug)]
pub enum Slot {
    Delegated(ChildNo),
    Panel(Box<Panel>),
    Computed(Verdict),
    /// One frame, or one for each round so far.
    Nested(Vec<FrameNo>),
}

impl Slot {
    pub fn children(&self) -> &[ChildNo] {
        match self {
            Self::Delegated(child) => std::slice::from_ref(child),
            Self::Panel(panel) => &panel.children,
            Self::Computed(_) | Self::Nested(_) => &[],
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

#[derive(Debug)]
pub struct Verdict {
    pub outcome: Outcome,
    pub at: Moment,
    pub result: Option<Arc<Value>>,
    pub detail: Option<String>,
}

impl Verdict {
    /// The result, if it was accepted.
    pub fn accepted(&self) -> Option<&Value> {
        (self.outcome == Outcome::Accepted).then(|| self.result.as_deref().unwrap_or(&Value::Null))
    }
}

impl State {
    pub fn frame(&self, frame: FrameNo) -> &Frame {
        &self.frames[frame.0]
    }

    pub fn run(&self, run: RunNo) -> &Run {
        &self.runs[run.0]
    }

    /// The frame, and then each one around it.
    pub(crate) fn ancestry(&self, frame: FrameNo) -> impl Iterator<Item = FrameNo> {
        std::iter::successors(Some(frame), |frame| {
            Some(self.run(self.frame(*frame).parent?.0).frame)
        })
    }

    pub fn slot_of(&self, frame: FrameNo) -> Option<(RunNo, usize)> {
        self.frame(frame).parent
    }

    /// The run whose slot this one's frame works on.
    pub fn parent_of(&self, run: &Run) -> Option<RunNo> {
        self.slot_of(run.frame).map(|(parent, _)| parent)
    }

    /// Whether it is one round of a repeat.
    pub fn is_round(&self, run: &Run) -> bool {
        self.frame(run.frame).round.is_some()
    }

    /// When the run's frame ended, if it has. A run that has no end of its own was stopped then.
    pub(crate) fn frame_end(&self, run: &Run) -> Option<Moment> {
        self.frame(run.frame)
            .verdict
            .as_ref()
            .map(|verdict| verdict.at)
    }

    /// How the run stands, in a word, and when it ended.
    pub fn step_state(&self, run: &Run) -> (&'static str, Option<Moment>) {
        match (run.end, self.frame_end(run)) {
            (Some((end, at)), _) => (end.into_str(), Some(at)),
            (None, None) => ("working", None),
            (None, stopped) => ("stopped", stopped),
        }
    }

    pub(crate) fn is_open(&self, run: RunNo) -> bool {
        self.run(run).end.is_none() && self.frame_end(self.run(run)).is_none()
    }

    /// The slot, if several agents work on it and neither it nor its run has ended.
    pub(crate) fn open_panel(&self, run: RunNo, slot: usize) -> Option<&Panel> {
        match self.run(run).slots.get(slot)? {
            Slot::Panel(panel) if panel.verdict.is_none() && self.is_open(run) => Some(panel),
            _ => None,
        }
    }

    pub fn verdict<'a>(&'a self, slot: &'a Slot) -> Option<&'a Verdict> {
        match slot {
            Slot::Delegated(child) => self.child(*child).verdict.as_ref(),
            Slot::Panel(panel) => panel.verdict.as_ref(),
            Slot::Computed(verdict) => Some(verdict),
            Slot::Nested(frames) => Some(self.frame(*frames.last()?))
                .filter(|last| !last.again)?
                .verdict
                .as_ref(),
        }
    }

    /// The run's slots that ended unfilled, with their positions.
    pub fn gaps<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = (usize, &'a Verdict)> {
        let ended = run
            .slots
            .iter()
            .enumerate()
            .filter_map(|(index, slot)| Some((index, self.verdict(slot)?)));
        ended.filter(|(_, verdict)| verdict.outcome != Outcome::Accepted)
    }

    /// The frame's steps, and its plan if it is one.
    pub(crate) fn body_of<'p>(
        &self,
        program: &'p Program,
        frame: FrameNo,
    ) -> (&'p Body, Option<&'p Plan>) {
        let plan = match self
            .frame(frame)
            .parent
            .map(|(run, _)| &self.step_of(program, run).work)
        {
            Some(Work::Group(body, _) | Work::Repeat(body, _) | Work::Goal(body, _)) => {
                return (body, None);
            }
            Some(Work::Proposed) => {
                let (request, round) = (
                    self.frame(frame).request.as_ref(),
                    self.round_of_proposal(frame),
                );
                let (document, round) = request
                    .and_then(|request| request.plan.as_ref())
                    .zip(round)
                    .expect("a proposal opens with its plan");
                program.proposal(document, || self.names_before(round))
            }
            Some(Work::Plan(name, ..)) => program.plan(name),
            _ => &program.root,
        };
        (&plan.body, Some(plan))
    }

    pub(crate) fn step_of<'p>(&self, program: &'p Program, run: RunNo) -> &'p Step {
        let run = self.run(run);
        self.body_of(program, run.frame)
            .0
            .step(&run.step)
            .expect("a task keeps the plans that it began with")
    }

    /// The step and the call that a child carries out. For an undo, that is its step's `compensate`.
    pub fn work_of<'p>(&self, program: &'p Program, child: ChildNo) -> (&'p Step, &'p Call) {
        let child = self.child(child);
        let step = self.step_of(program, child.run);
        let step = step
            .call()
            .and_then(|call| call.undo.as_ref())
            .filter(|_| child.undoes.is_some())
            .unwrap_or(step);
        (step, step.call().expect("only a call has children"))
    }
}
