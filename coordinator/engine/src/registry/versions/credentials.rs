//! Which credentials go with a request to a version of an agent.
//!
//! When a pin becomes the present one, its credentials apply to every version of that agent at its
//! endpoint's origin. So a secret that is changed along with a version does not strand the children
//! of the old one. A version at another origin keeps its own.
//!
//! A canary is still to be promoted, so its pin must name the credentials that it uses. One that
//! shares those of the present version has them replaced in its pin. Any other keeps its own.

use crate::registry::{Catalogue, Pin};
use muster_base::{AgentName, PinId};
use std::collections::HashMap;
use std::sync::Arc;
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
        if agent.is_some_and(|agent| agent.pin_id == own || agent.is_canary(own)) {
            return own;
        }
        let successor_at = |url: &Url| {
            let latest = self.latest_by_origin.get(&(name.clone(), url.origin()))?;
            (latest.record > own.0).then_some(latest.id)
        };
        // The version's card may be at another origin than its endpoint.
        let successor_of_endpoint = || {
            let successor = successor_at(&self.pin(own)?.endpoint)?;
            let credentials = &self.pin(successor)?.credentials;
            credentials.may_be_sent_to(url).then_some(successor)
        };
        successor_at(url)
            .or_else(successor_of_endpoint)
            .unwrap_or(own)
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
            self.replace_credentials_of_canary(name, pin);
        }
    }

    /// Only if the canary is at the origin of `new`, and has the credentials that `new` replaces.
    fn replace_credentials_of_canary(&mut self, name: &AgentName, new: &Pin) {
        if let Some(agent) = self.agents.get_mut(name)
            && let Some(canary) = &agent.canary
            && let Some(version) = agent.others.get_mut(&canary.pin_id)
            && version.pin.endpoint.origin() == new.endpoint.origin()
            && version.pin.credentials == agent.pin.credentials
        {
            Arc::make_mut(&mut version.pin).credentials = new.credentials.clone();
            self.pins.insert(canary.pin_id, Arc::clone(&version.pin));
        }
    }
}
