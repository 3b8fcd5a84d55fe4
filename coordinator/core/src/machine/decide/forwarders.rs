//! Forwards to the views of a state, for callers that do not use those yet.

use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::{AttemptId, Run, State};
use crate::plan::{Plan, Program};
use muster_base::StepName;
use serde_json::Value;

impl State {
    pub fn is_resolvable(&self, id: AttemptId) -> bool {
        self.resolutions().is_resolvable(id)
    }

    pub fn needs_attempt_named(&self, child: ChildNo) -> bool {
        self.resolutions().needs_attempt_named(child)
    }

    pub fn needs_child_named(&self, id: AttemptId) -> bool {
        self.resolutions().needs_child_named(id)
    }

    pub fn did_not_happen(&self, id: AttemptId) -> bool {
        self.resolutions().did_not_happen(id)
    }

    pub fn check_result(
        &self,
        program: &Program,
        child: ChildNo,
        result: &Value,
    ) -> Result<(), String> {
        self.resolutions().check_result(program, child, result)
    }

    pub(in crate::machine) fn round_of_proposal(&self, frame: FrameNo) -> Option<FrameNo> {
        self.goals().round_of_proposal(frame)
    }

    pub(in crate::machine) fn done_before(&self, round: FrameNo) -> impl Iterator<Item = &Run> {
        self.goals().runs_completed_before(round)
    }

    pub(in crate::machine) fn names_before(&self, round: FrameNo) -> Vec<StepName> {
        self.goals().steps_completed_before(round)
    }

    pub fn latest_proposal<'p>(&self, program: &'p Program, run: &Run) -> Option<&'p Plan> {
        self.goals().latest_proposal(program, run)
    }
}
