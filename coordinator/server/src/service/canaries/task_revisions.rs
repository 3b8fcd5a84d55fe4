//! Which revisions a task ran, for `tasks show`.

use muster_base::{AgentName, PlanName};
use muster_core::machine::State;
use muster_engine::registry::{Catalogue, TaskVersions};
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
        let TaskVersions { plans, pins } = TaskVersions::of(state);
        let plans = plans.into_iter().filter_map(|(name, digest)| {
            let revision = catalogue.plan_revision(&name, digest)?;
            Some((name, revision))
        });
        let agents = pins
            .into_iter()
            .filter_map(|(name, pin)| Some((name, catalogue.agent_revision(pin)?)));
        Self {
            plans: plans.collect(),
            agents: agents.collect(),
        }
    }
}
