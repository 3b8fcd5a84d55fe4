//! Plans from those who are not operators: a caller's own, and a model's proposal. Both have the same bounds.

use crate::plan::compile::DEFAULT_DEADLINE;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Agents, Limits, PinSnapshot, Pins, Plan, Severity, Step};
use muster_base::{Callee, Kind, StepName, did_you_mean};
use serde_json::Value;
use std::sync::Arc;

/// The pins that `allowed` names, each server with only the tools that it names.
pub fn narrowed(pins: &Pins, allowed: &[Callee]) -> Pins {
    let narrow = |(name, pin): (&muster_base::AgentName, &PinSnapshot)| {
        let own: Vec<_> = allowed
            .iter()
            .filter(|callee| callee.name == *name)
            .map(|callee| callee.tool.as_ref())
            .collect();
        let mut pin = pin.clone();
        if !own.contains(&None) {
            pin.skills.retain(|tool| own.contains(&Some(tool)));
            // Nothing holds an agent to a skill.
            (!pin.skills.is_empty() && pin.kind.is_none_or(|kind| kind == Kind::Tools))
                .then_some(())?;
        }
        Some((name.clone(), pin))
    };
    pins.iter().filter_map(narrow).collect()
}

impl Plan {
    /// What the document says for one of its steps.
    pub fn written(&self, step: &Step) -> &Value {
        step.path
            .0
            .iter()
            .fold(&*self.document, |value, key| &value[key])
    }

    /// Where the plan asks for more than one from outside may have. `pins` are all that it may call.
    pub(crate) fn check_confinement(&self, pins: &Pins) -> Vec<Problem> {
        let (root, mut problems) = (KeyPath::default(), Vec::new());
        let is_past = |limit: Option<usize>, usual| limit.is_some_and(|limit| limit > usual);
        if is_past(self.limits.children, Limits::CHILDREN)
            || is_past(self.limits.model_calls, Limits::MODEL_CALLS)
        {
            problems.push(
                Problem::new(&root.join("limits"), "this plan may not raise a limit")
                    .help("remove `limits`"),
            );
        }
        if self.deadline > DEFAULT_DEADLINE {
            problems.push(
                Problem::new(&root.join("deadline"), "this plan may not take over 24h")
                    .help("remove `deadline`"),
            );
        }
        for step in self.declared_steps() {
            let (written, call) = (self.written(step), step.call());
            let barred = [
                (
                    "idempotent",
                    written["idempotent"] == true,
                    "only an operator's plan may say that work can be done twice",
                ),
                (
                    "approval",
                    written.get("approval").is_some(),
                    "the approvals that an agent or a tool needs are asked for anyway",
                ),
                ("plan", written.get("plan").is_some(), "write its steps out"),
                (
                    "skill",
                    call.is_some_and(|call| matches!(call.agents, Agents::Offering)),
                    "name the `agent` too",
                ),
            ];
            for (key, _, help) in barred.into_iter().filter(|(_, is_there, _)| *is_there) {
                problems.push(
                    Problem::about(&step.path.join(key), format!("may not use `{key}` so"))
                        .on_key()
                        .help(help),
                );
            }
            for name in step.callees().filter(|name| !pins.contains_key(*name)) {
                let help = did_you_mean(name.as_str(), pins.keys().map(|name| name.as_str()));
                problems.push(
                    Problem::about(
                        &step.path,
                        format!("calls `{name}`, which is not in the catalogue"),
                    )
                    .help(help),
                );
            }
        }
        if problems.is_empty() {
            self.check_agents(pins)
        } else {
            problems
        }
    }

    /// A model's plan, which may name the `earlier` steps of its goal. An error is in words for the model.
    pub fn proposed(
        mut document: Value,
        earlier: Vec<StepName>,
        pins: &Pins,
    ) -> Result<Self, String> {
        let keys = document
            .as_object_mut()
            .ok_or("`plan` must be an object with `steps`")?;
        keys.shift_remove("input");
        keys.shift_insert(0, "name".into(), "proposal".into());
        settle_expectations(&mut document, pins);
        if let Some(name) = earlier
            .iter()
            .find(|name| document["steps"].get(name.as_str()).is_some())
        {
            return Err(format!(
                "step `{name}` has completed already; leave it out, and refer to `steps.{name}.result`"
            ));
        }
        let plan = Self::compile_with_earlier_steps(Arc::new(document), earlier)?;
        // An undo could take back what a later round builds on, and a goal has rounds of its own.
        for (step, key) in plan
            .body
            .all_steps()
            .into_iter()
            .flat_map(|step| [(step, "compensate"), (step, "repeat")])
        {
            if plan.written(step).get(key).is_some() {
                return Err(format!("{} may not use `{key}`", step.path.subject()));
            }
        }
        let errors = plan
            .check_confinement(pins)
            .into_iter()
            .filter(|problem| problem.severity == Severity::Error);
        let errors: Vec<_> = errors.map(|problem| problem.in_words()).collect();
        if errors.is_empty() {
            Ok(plan)
        } else {
            Err(errors.join(". "))
        }
    }
}

/// A model need not say what to expect, and a published schema is a better one than its guess.
fn settle_expectations(holder: &mut Value, pins: &Pins) {
    for step in holder
        .get_mut("steps")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|steps| steps.values_mut())
    {
        settle_expectations(step, pins);
        let Some(called) = step.get("tool").or(step.get("agent")) else {
            continue;
        };
        let callee = called.as_str().and_then(|name| name.parse::<Callee>().ok());
        let publishes = callee.is_some_and(|Callee { name, tool }| {
            let contracts = pins.get(&name).and_then(|pin| pin.contracts.as_ref());
            contracts.is_some_and(|all| {
                all.output(tool.as_deref().or(step["skill"].as_str()))
                    .is_some()
            })
        });
        let Some(keys) = step.as_object_mut() else {
            continue;
        };
        if publishes {
            keys.shift_remove("expect");
        } else {
            keys.entry("expect").or_insert("any".into());
        }
    }
}
