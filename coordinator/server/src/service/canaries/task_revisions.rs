//! Which revisions a task ran, for `tasks show`.

use muster_base::{AgentName, PlanName};
use muster_core::machine::State;
use muster_engine::registry::Catalogue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The revision of each stored plan and each agent that a task has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskRevisions {
    /// It lacks a plan that was never stored.
    pub plans: BTreeMap<PlanName, usize>,
    /// If the task has moved to another version, this has the later one.
    pub agents: BTreeMap<AgentName, usize>,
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
        let pins = state.pins.iter();
        let agents =
            pins.filter_map(|(name, pin)| Some((name.clone(), catalogue.agent_revision(*pin)?)));
        Self {
            plans: plans.collect(),
            agents: agents.collect(),
        }
    }
}
