//! Compiles a step's `approval`.

use super::Compiler;
use crate::plan::document::{ApprovalDocument, KnownKeys};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Step, Template, Work};
use muster_base::{Role, StepName, did_you_mean};
use serde_json::Value;
use std::time::Duration;

/// A step's `approval`: who must approve its message, and what they are shown.
pub struct ApprovalRule {
    /// The `if`. When it is false, the message needs no approval.
    pub condition: Option<Template>,
    pub role: Role,
    /// The evidence for the approver.
    pub show: Option<Template>,
    pub expires: Duration,
    /// A step to run again just before the send, to see that the evidence still holds.
    pub recheck: Option<StepName>,
    path: KeyPath,
}

impl ApprovalRule {
    pub(crate) const DEFAULT_EXPIRES: Duration = Duration::from_secs(24 * 3600);
}

impl Compiler<'_> {
    pub(super) fn approval(
        &mut self,
        value: &Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<ApprovalRule> {
        let document: ApprovalDocument = self.read_map(value, path, &KnownKeys::approval())?;
        let recheck = document.recheck.and_then(|name| {
            self.ok_or_report(self.existing_step(&name, &path.join("recheck"), "rechecks"))
        });
        if let Some(step) = &recheck {
            referenced.push(step.clone());
        }
        let show_path = path.join("show");
        let show = document
            .show
            .and_then(|show| self.ok_or_report(self.expand_step_names(show, &show_path)));
        let condition = document.condition.and_then(|condition| {
            self.condition(condition, &path.join("if"), variables, referenced)
        });
        let show = show.and_then(|show| self.template(show, &show_path, variables, referenced));
        let expires = self.duration(document.expires, &path.join("expires"));
        Some(ApprovalRule {
            condition,
            role: self.parse_name(&document.role, &path.join("role"))?,
            show,
            expires: expires.unwrap_or(ApprovalRule::DEFAULT_EXPIRES),
            recheck,
            path: path.clone(),
        })
    }

    /// `verb` says what the approval does with the step, for the message if there is no such step.
    fn existing_step(&self, name: &str, path: &KeyPath, verb: &str) -> Result<StepName, Problem> {
        self.visible_step(name).ok_or_else(|| {
            Problem::about(path, format!("{verb} `{name:.64}`, which does not exist"))
                .help(did_you_mean(name, self.visible_step_names()))
        })
    }

    /// Expands `show: a` or `show: [a, b]` into a map of those steps' results, and leaves any other
    /// value as it is. A single word that names no step is an error, so that a typo is not shown to
    /// the approver as evidence.
    fn expand_step_names(&self, show: Value, path: &KeyPath) -> Result<Value, Problem> {
        let items = match &show {
            Value::Array(items) => items,
            only => std::slice::from_ref(only),
        };
        let is_one_word =
            |text: &&str| !text.contains(char::is_whitespace) && !text.contains("${{");
        let names: Option<Vec<_>> = items
            .iter()
            .map(|item| item.as_str().filter(is_one_word))
            .collect();
        let Some(names) = names else {
            return Ok(show);
        };
        let mut results = serde_json::Map::new();
        for name in names {
            let step = self.existing_step(name, path, "shows")?;
            let result = format!("${{{{ steps.{step}.result }}}}");
            results.insert(step.to_string(), result.into());
        }
        Ok(results.into())
    }
}

/// Checks that each `recheck` among these steps names a step that only reads. Nothing would undo or
/// approve its second run.
pub(super) fn check_rechecks(steps: &[Step]) -> Result<(), Problem> {
    let without_repeat = steps.iter().filter_map(|step| match &step.work {
        Work::Repeat(round, _) => round.steps.first(),
        _ => Some(step),
    });
    for rule in without_repeat.filter_map(|step| step.call()?.approval.as_ref()) {
        let Some(name) = &rule.recheck else { continue };
        if let Some(reason) = why_not_recheckable(steps, name) {
            let what = format!("rechecks `{name}`, which {reason}");
            let help = "name a step beside it that asks an agent, and changes nothing";
            return Err(Problem::about(&rule.path.join("recheck"), what).help(help));
        }
    }
    Ok(())
}

fn why_not_recheckable(steps: &[Step], name: &StepName) -> Option<&'static str> {
    let Some(step) = steps.iter().find(|step| step.name == *name) else {
        return Some("is not in the same list of steps");
    };
    let Some(call) = step.call() else {
        return Some("is not a plain call to an agent");
    };
    let has_side_effects = call.undo.is_some() || call.approval.is_some();
    has_side_effects.then_some("has `compensate` or `approval` itself")
}
