//! Warnings about things that are legal in a plan, but probably not what was meant.

use crate::plan::Plan;
use crate::plan::problem::{KeyPath, Problem};
use serde_json::Value;

/// Text in braces is taken for an attempt at an expression if it starts with one of these.
const EXPRESSION_STARTS: [&str; 4] = ["input", "item", "steps.", "message."];

impl Plan {
    pub(crate) fn lint(&self) -> Vec<Problem> {
        let root = KeyPath::default();
        let mut warnings = Vec::new();
        for key in ["output", "text", "labels"] {
            find_foreign_expressions(&self.document[key], &root.join(key), &mut warnings);
        }
        for step in self.declared_steps() {
            let document = self.step_document(step);
            for key in ["send", "value", "output", "signal", "ask"] {
                find_foreign_expressions(&document[key], &step.path.join(key), &mut warnings);
            }
            if let Some(call) = step.call()
                && call.timeout.is_some_and(|timeout| timeout > call.deadline)
            {
                let what = "has a `timeout` longer than its child's `deadline`, which comes first";
                let help = "raise the step's `deadline`; the default is 15m";
                let problem = Problem::about(&step.path.join("timeout"), what);
                warnings.push(problem.help(help).into_warning());
            }
        }
        warnings
    }
}

/// Warns of each string with `{{ input.x }}` or `${ input.x }` in it. Other tools write expressions
/// so, but to Muster they are plain text.
fn find_foreign_expressions(value: &Value, path: &KeyPath, warnings: &mut Vec<Problem>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_foreign_expressions(item, &path.join(index), warnings);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                find_foreign_expressions(field, &path.join(key), warnings);
            }
        }
        Value::String(text) if has_foreign_expression(text) => {
            let what = "has what looks like an expression, but is plain text";
            let help = "an expression is written `${{ input.x }}`";
            warnings.push(Problem::about(path, what).help(help).into_warning());
        }
        _ => {}
    }
}

fn has_foreign_expression(text: &str) -> bool {
    let text = text.replace("${{", "");
    ["{{", "${"]
        .into_iter()
        .flat_map(|opener| text.split(opener).skip(1))
        .map(str::trim_start)
        .any(|inside| {
            EXPRESSION_STARTS
                .iter()
                .any(|start| inside.starts_with(start))
        })
}
