//! How things stand in this process, for operators.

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
        let gates = locked(&self.gates);
        let Some(gate) = gates.get(agent) else {
            return Health::default();
        };
        let down_since = gate
            .breaker()
            .outage()
            .map(|(since, _)| (now() - since.elapsed()).timestamp());
        Health {
            queued: gate.load().queued,
            in_flight: gate.load().places,
            down: down_since.is_some(),
            down_since,
            failure: gate.breaker().trouble().map(|(_, cause)| cause.to_owned()),
        }
    }

    /// One for each task and each agent that it waits for.
    pub fn agent_waits(&self) -> Vec<AgentWait> {
        locked(&self.waits).values().flatten().cloned().collect()
    }

    pub fn tasks_in_memory(&self) -> usize {
        locked(&self.live).len()
    }
}
