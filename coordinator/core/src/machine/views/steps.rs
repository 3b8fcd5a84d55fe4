//! Finds the part of the plan that a frame, a run or a child carries out. The state holds only the
//! names of steps, so each method takes the task's compiled program.

use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::{RunNo, State};
use crate::plan::{Body, Call, Plan, Program, Step, Work};

/// Maps the nodes of a task's tree to their definitions in its plans.
#[derive(Clone, Copy)]
pub struct PlanSteps<'a> {
    pub(super) state: &'a State,
}

impl PlanSteps<'_> {
    /// The frame's steps, and its plan if the frame runs a whole plan.
    pub(crate) fn body_of(self, program: &Program, frame: FrameNo) -> (&Body, Option<&Plan>) {
        let parent = self.state.frame(frame).parent;
        let parent_work = parent.map(|parent| &self.step_of(program, parent.run).work);
        let plan = match parent_work {
            Some(Work::Group(body, _) | Work::Repeat(body, _) | Work::Goal(body, _)) => {
                return (body, None);
            }
            Some(Work::Proposed) => self
                .proposed_plan(program, frame)
                .expect("a proposal opens with its plan"),
            Some(Work::Plan(name, ..)) => program.plan(name),
            _ => &program.root,
        };
        (&plan.body, Some(plan))
    }

    /// The plan that a model proposed, if the frame runs one. Its document is in the request.
    fn proposed_plan(self, program: &Program, frame: FrameNo) -> Option<&Plan> {
        let document = self.state.frame(frame).request.as_ref()?.plan.as_ref()?;
        let round = self.state.goals().round_of_proposal(frame)?;
        Some(program.proposal(document, || {
            self.state.goals().steps_completed_before(round)
        }))
    }

    pub(crate) fn step_of(self, program: &Program, run: RunNo) -> &Step {
        let run = self.state.run(run);
        let (body, _) = self.body_of(program, run.frame);
        body.step(&run.step)
            .expect("a task keeps the plans that it began with")
    }

    /// The step and the call that a child carries out. For an undo, they are those of its step's
    /// `compensate`.
    pub fn work_of(self, program: &Program, child: ChildNo) -> (&Step, &Call) {
        let child = self.state.child(child);
        let mut step = self.step_of(program, child.run);
        if child.undoes.is_some()
            && let Some(compensation) = step.call().and_then(|call| call.undo.as_ref())
        {
            step = compensation;
        }
        (step, step.call().expect("only a call has children"))
    }
}
