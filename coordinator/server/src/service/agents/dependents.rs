//! What depends on an agent, so that an operator can see what disabling it would break.

use super::find_agent;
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
        let plans = linked_plans(&catalogue)
            .filter(|program| program.agents(&catalogue.snapshots).contains(name))
            .map(|program| program.root.name.clone())
            .collect();
        let pins = catalogue.agent_revisions(name).concat();
        let counts = self.service.reports().version_counts().await?;
        Ok(Dependents {
            open_tasks: counts.on_pins(&pins).open as usize,
            plans,
        })
    }
}
