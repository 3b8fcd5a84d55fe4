//! Warnings about what is legal in a plan, and probably not what was meant.

use crate::plan::Plan;
use crate::plan::problem::{KeyPath, Problem, Severity};
use serde_json::Value;

impl Plan {
    pub(crate) fn lint(&self) -> Vec<Problem> {
        let (root, mut found) = (KeyPath::default(), Vec::new());
        for key in ["output", "text"] {
            stray_braces(&self.document[key], &root.join(key), &mut found);
        }
        for step in self.declared_steps() {
            let (written, path) = (self.written(step), &step.path);
            for key in ["send", "value", "output"] {
                stray_braces(&written[key], &path.join(key), &mut found);
            }
            if step
                .call()
                .is_some_and(|call| call.timeout.is_some_and(|timeout| timeout > call.deadline))
            {
                let message = format!(
                    "{} has a `timeout` longer than its child's `deadline`, which comes first",
                    path.subject()
                );
                found.push(
                    Problem::new(&path.join("timeout"), message)
                        .help("raise the step's `deadline`; the default is 15m"),
                );
            }
        }
        found
            .into_iter()
            .map(|problem| Problem {
                severity: Severity::Warning,
                ..problem
            })
            .collect()
    }
}

/// `{{ input.x }}` and `${ input.x }` are how other tools write an expression.
fn stray_braces(value: &Value, path: &KeyPath, found: &mut Vec<Problem>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| stray_braces(item, &path.join(index), found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| stray_braces(field, &path.join(key), found)),
        Value::String(text) => {
            let others = text.replace("${{", "");
            let mut insides = others.split("{{").skip(1).chain(others.split("${").skip(1));
            if insides.any(|inside| {
                ["input", "item", "steps.", "message."]
                    .iter()
                    .any(|name| inside.trim_start().starts_with(name))
            }) {
                let message = format!(
                    "{} has what looks like an expression, but is plain text",
                    path.subject()
                );
                found.push(
                    Problem::new(path, message).help("an expression is written `${{ input.x }}`"),
                );
            }
        }
        _ => {}
    }
}
