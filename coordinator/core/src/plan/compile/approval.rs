//! Compiles a step's `approval`.

use super::Compiler;
use crate::plan::document::{ApprovalDocument, KnownKeys};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Step, Template, Work};
use muster_base::{Role, StepName, did_you_mean};
use serde_json::Value;
use std::time::Duration;

pub struct ApprovalRule {
    pub condition: Option<Template>,
    pub role: Role,
    pub show: Option<Template>,
    pub expires: Duration,
    pub recheck: Option<StepName>,
    path: KeyPath,
}

impl ApprovalRule {
    pub(crate) const DEFAULT_EXPIRES: Duration = Duration::from_secs(24 * 3600);
}

impl Compiler<'_> {
    pub(crate) fn approval(
        &mut self,
        value: &Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<ApprovalRule> {
        let document: ApprovalDocument = self.read_map(value, path, &KnownKeys::approval())?;
        let recheck = document.recheck.and_then(|name| {
            let step = self
                .steps
                .iter()
                .find(|step| step.as_str() == name)
                .cloned()
                .ok_or_else(|| {
                    Problem::about(
                        &path.join("recheck"),
                        format!("rechecks `{name:.64}`, which does not exist"),
                    )
                    .help(did_you_mean(&name, self.steps.iter().map(StepName::as_str)))
                });
            self.ok_or_report(step)
        });
        referenced.extend(recheck.clone());
        let show = document
            .show
            .map(|show| self.results_if_names(show, &path.join("show")));
        let show = show.and_then(|show| self.ok_or_report(show));
        Some(ApprovalRule {
            condition: document
                .condition
                .and_then(|test| self.condition(test, &path.join("if"), variables, referenced)),
            show: show
                .and_then(|show| self.template(show, &path.join("show"), variables, referenced)),
            expires: self
                .duration(document.expires, &path.join("expires"))
                .unwrap_or(ApprovalRule::DEFAULT_EXPIRES),
            role: self.ok_or_report(
                document
                    .role
                    .parse()
                    .map_err(|why: String| Problem::new(&path.join("role"), why)),
            )?,
            recheck,
            path: path.clone(),
        })
    }

    /// The name of a step, or a list of them, stands for their results. A mistyped one must not pass for evidence.
    fn results_if_names(&self, show: Value, path: &KeyPath) -> Result<Value, Problem> {
        let entry = |name: &str| {
            let step = self
                .steps
                .iter()
                .find(|step| name == step.as_str())
                .ok_or_else(|| {
                    Problem::about(path, format!("shows `{name:.64}`, which does not exist"))
                        .help(did_you_mean(name, self.steps.iter().map(StepName::as_str)))
                })?;
            Ok((
                step.to_string(),
                Value::from(format!("${{{{ steps.{step}.result }}}}")),
            ))
        };
        let words = show
            .as_array()
            .map_or(std::slice::from_ref(&show), Vec::as_slice)
            .iter()
            .map(Value::as_str);
        let is_a_word = |text: &&str| !text.contains(char::is_whitespace) && !text.contains("${{");
        match words
            .map(|text| text.filter(is_a_word))
            .collect::<Option<Vec<_>>>()
        {
            Some(names) => names.into_iter().map(entry).collect(),
            None => Ok(show),
        }
    }
}

/// A step that is run again must be one that only looks: nothing would undo, or approve, its second run.
pub(crate) fn check_rechecks(steps: &[Step]) -> Result<(), Problem> {
    let inner = steps.iter().filter_map(|step| {
        if let Work::Repeat(body, _) = &step.work {
            body.steps.first()
        } else {
            Some(step)
        }
    });
    for rule in inner.filter_map(|step| step.call()?.approval.as_ref()) {
        let Some(name) = &rule.recheck else { continue };
        let what = match steps.iter().find(|step| step.name == *name).map(Step::call) {
            None => "is not in the same list of steps",
            Some(None) => "is not a plain call to an agent",
            Some(Some(call)) if call.undo.is_some() || call.approval.is_some() => {
                "has `compensate` or `approval` itself"
            }
            Some(Some(_)) => continue,
        };
        let problem = Problem::about(
            &rule.path.join("recheck"),
            format!("rechecks `{name}`, which {what}"),
        );
        return Err(problem.help("name a step beside it that asks an agent, and changes nothing"));
    }
    Ok(())
}
