//! What operators are shown of this process's agents and tasks.

use super::{Runtime, locked, now};
use jiff::Timestamp;
use muster_base::{AgentName, json_schemas};
use muster_core::machine::AgentWait;
use schemars::JsonSchema;
use serde::Serialize;

/// An agent, as the node that answers finds it.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Children that wait to be sent.
    pub queued: i32,
    /// Attempts that it may be at work on.
    pub in_flight: i32,
    /// Its breaker is open.
    pub down: bool,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub down_since: Option<Timestamp>,
    /// Why it is down, or is being checked.
    pub failure: Option<String>,
}

impl Runtime {
    pub fn health(&self, agent: &AgentName) -> Health {
        let limiters = self.limiters.lock();
        let Some(limiter) = limiters.get(agent) else {
            return Health::default();
        };
        let load = limiter.load();
        let breaker = limiter.breaker();
        let down_for = breaker.outage().map(|outage| outage.since.elapsed());
        Health {
            queued: load.queued,
            in_flight: load.permits,
            down: down_for.is_some(),
            down_since: down_for.map(|duration| (now() - duration).timestamp()),
            failure: breaker.incident().map(|incident| incident.cause.clone()),
        }
    }

    /// An entry for each pair of a task and an agent that holds it up.
    pub fn agent_waits(&self) -> Vec<AgentWait> {
        let waits_by_task = locked(&self.tasks.agent_waits);
        waits_by_task.values().flatten().cloned().collect()
    }

    pub fn tasks_in_memory(&self) -> usize {
        self.tasks.driver_count()
    }
}
