//! Evaluates an expression against a task, for `muster eval`.

use super::State;
use super::event::FrameNo;
use super::scope::ExpressionScope;
use crate::plan::{Program, Variable, evaluate_standalone};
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
