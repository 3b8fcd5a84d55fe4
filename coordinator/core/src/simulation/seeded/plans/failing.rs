//! Adds steps that read `steps.NAME.error`, and `fail` steps, to a generated plan.
//!
//! Each added step watches one step that has `on_failure: continue`. It is named after that step,
//! so the rules can tell from its name what it must do.

use super::GeneratedPlan;
use crate::simulation::seeded::random::Draw;
use fastrand::Rng;
use serde_json::{Value, json};

/// The end of the name of a step whose result is the watched step's `error.outcome`, or null.
pub(in crate::simulation::seeded) const READER: &str = "_error";
/// The end of the name of a step that fails with [`MESSAGE`] if the watched step has failed.
pub(in crate::simulation::seeded) const GUARD: &str = "_fail";
pub(in crate::simulation::seeded) const MESSAGE: &str = "The plan gives up.";

impl GeneratedPlan {
    pub(in crate::simulation::seeded) fn with_failure_steps(mut self, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        for document in &mut self.documents {
            add_failure_steps(document, &mut rng);
        }
        Self {
            calls: self.calls,
            goals: self.goals,
            waits: self.waits,
            max_children: self.max_children,
            ..Self::from_documents(self.documents)
        }
    }
}

/// `body` is a plan or a step.
fn add_failure_steps(body: &mut Value, rng: &mut Rng) {
    let Some(Value::Object(steps)) = body.get_mut("steps") else {
        return;
    };
    let mut added = Vec::new();
    for (name, step) in steps.iter_mut() {
        add_failure_steps(step, rng);
        if step.get("on_failure").is_none() {
            continue;
        }
        let error = format!("steps.{name}.error");
        let outcome = format!("${{{{ {error} == null ? null : {error}.outcome }}}}");
        added.push((format!("{name}{READER}"), json!({"value": outcome})));
        if rng.one_in(2) {
            let guard = json!({"if": format!("${{{{ has({error}) }}}}"), "fail": MESSAGE});
            added.push((format!("{name}{GUARD}"), guard));
        }
    }
    steps.extend(added);
}
