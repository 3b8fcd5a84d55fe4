//! Checks a result against its step's `expect` and `check`. An error says why it is invalid.

use crate::machine::scope::ExpressionScope;
use crate::plan::{Budget, Combine, Expect, Scope, Step, Variable};
use muster_base::clip;
use serde_json::Value;

/// How much of a failed check's source text its error quotes.
const MAX_QUOTED_CHECK_CHARS: usize = 200;

/// Checks a value that did not come straight from an agent's answer, such as a group's output or a
/// reused result. An answer is checked against `expect` while its result is being extracted.
pub(super) fn check_value(
    step: &Step,
    expect: &Expect,
    view: ExpressionScope<'_>,
    value: &Value,
    budget: &Budget,
) -> Result<(), String> {
    expect.check(value)?;
    run_checks(step, view.with_result(value), budget)
}

/// Runs the step's checks on the `result` in `view`, and makes sure that it can be combined.
///
/// A check that cannot be evaluated fails too, since the result is not what the plan expected.
pub(in crate::machine) fn run_checks(
    step: &Step,
    view: ExpressionScope<'_>,
    budget: &Budget,
) -> Result<(), String> {
    for check in &step.checks {
        let holds = check
            .evaluate_bool(&view, budget)
            .map_err(|why| format!("check: {why}"))?;
        if !holds {
            let source = clip(check.source().unwrap_or("false"), MAX_QUOTED_CHECK_CHARS);
            return Err(format!("the check `{source}` does not hold"));
        }
    }
    match step.call().map(|call| &call.combine) {
        Some(Combine::Vote { by: Some(by) }) => match by.evaluate(&view.for_work(), budget) {
            Ok(_) => Ok(()),
            Err(why) => Err(format!("by: {why}")),
        },
        Some(Combine::Merge) if !view.variable(Variable::Result).is_object() => {
            Err("only an object can be merged".into())
        }
        _ => Ok(()),
    }
}

/// Fails for a result that nests deeper than any JSON that Muster accepts.
pub(super) fn check_depth(result: &Value) -> Result<(), String> {
    if a2a_types::is_too_deep(result) {
        return Err(format!(
            "the result nests more than {} levels deep",
            a2a_types::MAX_JSON_DEPTH
        ));
    }
    Ok(())
}
