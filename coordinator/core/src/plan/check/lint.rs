//! Warnings about things that are legal in a plan, but probably not what was meant.

use crate::plan::compile::step::DEFAULT_CONCURRENCY;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Plan, Step, Work};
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
            for key in ["send", "value", "output", "signal", "ask", "fail"] {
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
        let steps = self.body.all_steps().into_iter();
        warnings.extend(steps.filter_map(|step| self.warn_of_queued_waits(step)));
        warnings
    }

    /// Warns if the default `concurrency` may keep items from starting while others only wait.
    fn warn_of_queued_waits(&self, step: &Step) -> Option<Problem> {
        if step.for_each.is_none() || step.concurrency != DEFAULT_CONCURRENCY || !has_wait(step) {
            return None;
        }
        let document = self.step_document(step);
        let items = document["for_each"].as_array();
        let is_short = items.is_some_and(|items| items.len() <= DEFAULT_CONCURRENCY);
        if is_short || document.get("concurrency").is_some() {
            return None;
        }
        let what = format!(
            "runs {DEFAULT_CONCURRENCY} items at a time, and those that wait hold up the rest"
        );
        let help = "give the step a `concurrency`, as large as the list if all should wait at once";
        let problem = Problem::about(&step.path.join("for_each"), what);
        Some(problem.help(help).into_warning())
    }
}

/// Whether the step, or one inside it, has a `sleep`, a `signal`, or a `delay` between rounds.
fn has_wait(step: &Step) -> bool {
    match &step.work {
        Work::Sleep(_) | Work::Signal(_) => true,
        Work::Repeat(_, repeat) if repeat.delay.is_some() => true,
        _ => step
            .body()
            .is_some_and(|body| body.steps.iter().any(has_wait)),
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
