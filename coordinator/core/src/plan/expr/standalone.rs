//! Evaluates one expression that is not part of a plan, for `muster eval` and `replay --by`.

use super::{Budget, Expression, Scope, StepField, Variable, VisibleNames};
use crate::plan::problem::KeyPath;
use crate::plan::{Template, json};
use muster_base::{Moment, StepName};
use serde_json::Value;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};

/// Evaluates a bare expression, or text with `${{ }}` in it, that sees only `input` and `now()`.
pub fn evaluate_on_input(text: &str, input: Value, now: Moment) -> Result<Value, String> {
    let scope = InputScope {
        input: json::normalised(input),
        now,
    };
    evaluate_standalone(text, &[], &[Variable::Input, Variable::Now], &scope)
}

/// Evaluates a bare expression, or text with `${{ }}` in it, with these steps and variables.
pub(crate) fn evaluate_standalone(
    text: &str,
    steps: &[StepName],
    variables: &[Variable],
    scope: &dyn Scope,
) -> Result<Value, String> {
    compile_standalone("eval", text, steps, variables)?.evaluate(scope, &Budget::default())
}

/// Compiles what [`evaluate_standalone`] takes. Messages name `key` as the place of a mistake.
pub(crate) fn compile_standalone(
    key: &str,
    text: &str,
    steps: &[StepName],
    variables: &[Variable],
) -> Result<Template, String> {
    let path = KeyPath::default().join(key);
    let names = VisibleNames {
        steps,
        variables,
        uses: &Cell::default(),
        errors_read: &RefCell::default(),
    };
    // A bare expression comes first, since it may have `${{` in one of its strings.
    let template = match Expression::compile(text.trim(), &path, &names, &mut Vec::new()) {
        Err(_) if text.contains("${{") => {
            Template::compile(&text.into(), &path, &names, &mut Vec::new())
        }
        bare => bare.map(Template::Whole),
    };
    template.map_err(|problem| problem.message_with_help())
}

struct InputScope {
    input: Value,
    now: Moment,
}

impl Scope for InputScope {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        match variable {
            Variable::Now => Cow::Owned(self.now.0.into()),
            _ => Cow::Borrowed(&self.input),
        }
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        Cow::Owned(Value::Null)
    }
}
