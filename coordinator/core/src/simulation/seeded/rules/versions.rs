//! The rule that a task never mixes the versions of an agent while its own stands.

use super::RuleResult;
use crate::machine::{AttemptId, EventKind};
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{GeneratedPlan, callees};
use muster_base::PinId;
use std::collections::HashMap;

/// Work goes under the task's first pin, and an undo under the pin of its work, unless the registry
/// turned the task away from that pin.
pub(super) fn check(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let refusals = &world.director.refused_pins;
    let pins = pins_of_attempts(world);
    for (attempt, pin) in &pins {
        let child = world.state.child(attempt.child);
        let Some(work) = child.undoes else {
            let first = callees::first_pin(&child.agent);
            let has_left_each =
                (first.0..pin.0).all(|left| refusals.for_work.contains(&PinId(left)));
            ensure!(has_left_each, "{attempt:?} left a version that stood");
            continue;
        };
        let is_same_agent = world.state.child(work.child).agent == child.agent;
        ensure!(
            !is_same_agent || pins[&work] == *pin || refusals.for_undos.contains(&pins[&work]),
            "{attempt:?} did not go to the version that did {work:?}"
        );
    }
    Ok(())
}

/// The pin that the task had for each attempt's agent when that attempt started.
pub(super) fn pins_of_attempts(world: &ChaosWorld<'_>) -> HashMap<AttemptId, PinId> {
    let mut latest = HashMap::new();
    let mut pins = HashMap::new();
    for event in world.events() {
        match event {
            EventKind::AgentRepinned { agent, pin } => {
                latest.insert(agent, *pin);
            }
            EventKind::AttemptStarted { attempt, .. } => {
                let agent = &world.state.child(attempt.child).agent;
                let pin = latest.get(agent).copied();
                pins.insert(*attempt, pin.unwrap_or_else(|| callees::first_pin(agent)));
            }
            _ => {}
        }
    }
    pins
}
