//! Which revisions a task ran, for `tasks show`.

use muster_base::{AgentName, PlanName};
use muster_core::machine::State;
use muster_engine::registry::Catalogue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The revisions of the stored plans and the agents that a task has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskRevisions {
    /// It lacks a plan that was never stored.
    pub plans: BTreeMap<PlanName, usize>,
    /// Each revision that the task has used or is on, in the order in which it came to them.
    pub agents: BTreeMap<AgentName, Vec<usize>>,
}

impl TaskRevisions {
    pub(in crate::service) fn of(state: &State, catalogue: &Catalogue) -> Self {
        let plans = state
            .nested
            .iter()
            .chain([(&state.plan.name, &state.plan.digest)]);
        let plans = plans.filter_map(|(name, digest)| {
            Some((name.clone(), catalogue.plan_revision(name, *digest)?))
        });
        let agents = state.pins.iter().map(|(name, latest)| {
            let pins = state
                .accounts()
                .pins_used(name)
                .into_iter()
                .chain([*latest]);
            let mut revisions = Vec::new();
            for revision in pins.filter_map(|pin| catalogue.agent_revision(pin)) {
                if !revisions.contains(&revision) {
                    revisions.push(revision);
                }
            }
            (name.clone(), revisions)
        });
        Self {
            plans: plans.collect(),
            agents: agents.collect(),
        }
    }
}
