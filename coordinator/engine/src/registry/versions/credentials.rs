//! Which credentials go with a request to a version of an agent.
//!
//! When a pin becomes the present one, its credentials apply to every version of that agent at its
//! endpoint's origin. So a secret that is changed along with a version does not strand the children
//! of the old one. A version at another origin keeps its own, and so does a later canary.

use crate::registry::{Catalogue, Pin};
use muster_base::{AgentName, PinId};
use std::collections::HashMap;
use url::{Origin, Url};

/// For each agent and origin, the pin there that last became the present one.
pub(in crate::registry) type LatestByOrigin = HashMap<(AgentName, Origin), LatestPin>;

#[derive(Clone, Copy)]
pub(in crate::registry) struct LatestPin {
    id: PinId,
    /// The record that made it the present one. For a promoted canary, that is later than `id`.
    record: u32,
}

impl Catalogue {
    /// The pin whose credentials go with a request to `url`, under the pin `id` of this agent.
    pub fn pin_for_credentials(&self, name: &AgentName, id: PinId, url: &Url) -> PinId {
        let agent = self.agents.get(name);
        let own = agent
            .and_then(|agent| self.latest_pin_of_version(agent, id))
            .unwrap_or(id);
        if agent.is_some_and(|agent| agent.pin_id == own) {
            return own;
        }
        match self.latest_by_origin.get(&(name.clone(), url.origin())) {
            Some(latest) if latest.record > own.0 => latest.id,
            _ => own,
        }
    }

    /// For a pin that the record which is being folded makes the present one.
    pub(in crate::registry) fn spread_credentials(
        &mut self,
        name: &AgentName,
        id: PinId,
        pin: &Pin,
    ) {
        // A program's `file:` URL has no origin.
        let origin = pin.endpoint.origin();
        if origin.is_tuple() {
            let record = self.version();
            self.latest_by_origin
                .insert((name.clone(), origin), LatestPin { id, record });
        }
    }
}
