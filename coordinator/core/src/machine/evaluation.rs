//! Evaluates an expression against a task, for `muster eval`.

use super::State;
use super::event::FrameNo;
use super::scope::ExpressionScope;
use crate::plan::{Plan, Variable, evaluate_standalone};
use serde_json::Value;

const VARIABLES: [Variable; 5] = [
    Variable::Input,
    Variable::Message,
    Variable::Task,
    Variable::History,
    Variable::Now,
];

/// The expression sees what the `output` of the task's `plan` would see. Its `now()` is the time of
/// the task's last decision.
pub fn evaluate_in_task(text: &str, state: &State, plan: &Plan) -> Result<Value, String> {
    let steps = plan.body.steps.iter().map(|step| step.name.clone());
    let steps: Vec<_> = steps.collect();
    let scope = ExpressionScope::of_frame(state, FrameNo::ROOT);
    evaluate_standalone(text, &steps, &VARIABLES, &scope)
}
