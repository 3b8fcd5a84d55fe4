//! The rule on a task's labels.

use super::RuleResult;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::GeneratedPlan;
use crate::simulation::seeded::scenario::{callers_labels, first_task_id};
use crate::simulation::world::recover_state;
use serde_json::json;

/// A task's stored labels are exactly its caller's and its own plan's, and none of a stored plan
/// that it runs. A redrive has the same, even where an expression would now give another value.
/// Only with a new input does the plan set its own again.
pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    // The ids of a task and of its redrive both end in their seed.
    let (_, seed) = world.state.id.0.as_u64_pair();
    let mut expected = callers_labels(seed);
    let root = plan.documents.last().unwrap();
    for (key, _) in root["labels"].as_object().into_iter().flatten() {
        let value = match key.as_str() {
            "plan" => json!("root"),
            "tier" => json!("2"),
            "said" => json!("go!"),
            "first_task" if world.state.redrive().has_new_input() => json!(world.state.id),
            "first_task" => json!(first_task_id(seed)),
            // A null gives no label.
            _ => continue,
        };
        expected.insert(key.clone(), value);
    }
    let expected = json!(expected);
    let stored = json!(
        recover_state(world.state.id, &world.ledger[..1])?
            .request
            .labels
    );
    let live = json!(world.state.request.labels);
    ensure!(
        stored == expected && live == expected,
        "it should have {expected}, but began with {stored} and ended with {live}"
    );
    Ok(())
}
