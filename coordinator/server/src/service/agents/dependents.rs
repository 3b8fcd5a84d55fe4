//! What depends on an agent, so that an operator can see what disabling it would break.

use super::find_agent;
use crate::service::error::is_unreadable_task;
use crate::service::plans::linked_plans;
use crate::service::{AgentOps, ServiceError};
use muster_base::{AgentName, PlanName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What would fail if the agent took no more work.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependents {
    /// How many unsettled tasks have a plan that calls it.
    pub open_tasks: usize,
    /// The stored plans that call it.
    pub plans: Vec<PlanName>,
}

impl AgentOps<'_> {
    pub async fn dependents(self, name: &AgentName) -> Result<Dependents, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        find_agent(&catalogue, name)?;
        let mut plans: Vec<_> = linked_plans(&catalogue)
            .filter(|program| program.agents(&catalogue.snapshots).contains(name))
            .map(|program| program.root.name.clone())
            .collect();
        // A plan and its canary come one after the other.
        plans.dedup();
        let open_tasks = self.count_open_tasks_using(name).await?;
        Ok(Dependents { open_tasks, plans })
    }

    async fn count_open_tasks_using(self, agent: &AgentName) -> Result<usize, ServiceError> {
        let unsettled = self.runtime.ledger.unsettled().await?;
        let mut count = 0;
        for id in unsettled.iter().filter_map(|open| open.chain.task()) {
            // A task's first event names all its agents, so no more of it is read.
            match self.service.task_states().follow(id).await {
                Ok(follower) if follower.state.pins.contains_key(agent) => count += 1,
                Ok(_) => {}
                // A damaged task sends nothing anyway.
                Err(error) if is_unreadable_task(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(count)
    }
}
