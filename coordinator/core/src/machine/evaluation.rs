//! Evaluates expressions against a task, for `muster eval` and `muster replay`.

use super::decide::run_checks;
use super::event::FrameNo;
use super::scope::ExpressionScope;
use super::{AttemptId, ChildNo, SlotId, State};
use crate::plan::{Budget, Call, Program, Step, Template, Variable, evaluate_standalone};
use muster_base::Moment;
use serde_json::Value;

const VARIABLES: [Variable; 4] = [
    Variable::Input,
    Variable::Message,
    Variable::Task,
    Variable::Now,
];

/// The expression sees what the `output` of the task's plan would see. Its `now()` is the time of
/// the task's last decision.
pub fn evaluate_in_task(text: &str, state: &State, program: &Program) -> Result<Value, String> {
    let steps = program.root.body.steps.iter().map(|step| step.name.clone());
    let steps: Vec<_> = steps.collect();
    let mut variables = VARIABLES.to_vec();
    // Other tasks do not keep the earlier turns, and would wrongly seem to have none.
    if program.uses_history() {
        variables.push(Variable::History);
    }
    let scope = ExpressionScope::of_frame(state, FrameNo::ROOT);
    evaluate_standalone(text, &steps, &variables, &scope)
}

/// The [basis](Template::basis) of the step's checks in this slot at this time, but for `result`.
pub(crate) fn check_basis(state: &State, step: &Step, slot: SlotId, at: Moment) -> Vec<Value> {
    let scope = ExpressionScope::of_slot(state, state.run(slot.run), slot.slot).at(at);
    step.checks
        .iter()
        .map(|check| check.basis(&scope))
        .collect()
}

/// The [basis](Template::basis) of the `if` of the child's `retry`, but for `error` and `attempt`.
pub(crate) fn retry_basis(state: &State, call: &Call, child: ChildNo) -> Option<Value> {
    let child = state.child(child);
    let scope = ExpressionScope::of_slot(state, state.run(child.run), child.slot);
    Some(
        call.retry
            .condition
            .as_ref()?
            .basis(&scope.at(child.started)),
    )
}

/// Evaluates expressions as they would have been when an attempt ended, had it given another result.
#[derive(Clone, Copy)]
pub(crate) struct PastAttempt<'a>(ExpressionScope<'a>);

impl<'a> PastAttempt<'a> {
    pub(crate) fn new(state: &'a State, id: AttemptId) -> Self {
        let child = state.child(id.child);
        let ended = child.attempts[id.number - 1].ended;
        Self(ExpressionScope::of_attempt(state, child, id.number).at(ended))
    }

    /// Runs the checks of `step`, which may be of another plan than the task's.
    pub(crate) fn check(self, step: &Step, result: &Value) -> Result<(), String> {
        run_checks(step, self.0.with_result(result), &Budget::default())
    }

    /// Evaluates an expression as a vote's `by` is.
    pub(crate) fn evaluate(self, by: &Template, result: &Value) -> Result<Value, String> {
        by.evaluate(&self.0.with_result(result).for_work(), &Budget::default())
    }
}
