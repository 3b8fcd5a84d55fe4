//! Numbers the versions of each agent and plan. The numbers outlast the removal of a name.

use crate::registry::{Catalogue, Pin, StoredPlan};
use muster_base::{AgentName, Digest, PinId, PlanName};
use std::collections::HashMap;
use std::sync::Arc;

/// In each list, the version at index 0 is revision 1.
#[derive(Clone, Default)]
pub(in crate::registry) struct Revisions {
    /// A version of an agent has several pins if its flags have changed, or it has come back.
    agents: HashMap<AgentName, Vec<Vec<PinId>>>,
    plans: HashMap<PlanName, Vec<Digest>>,
    by_pin: HashMap<PinId, usize>,
}

impl Catalogue {
    /// The revision of the version that this pin is of.
    pub fn agent_revision(&self, pin: PinId) -> Option<usize> {
        self.revisions.by_pin.get(&pin).copied()
    }

    /// The pins of one version of an agent, oldest first. Empty if there is no such revision.
    pub fn pins_of_revision(&self, name: &AgentName, revision: usize) -> &[PinId] {
        let versions = self.revisions.agents.get(name);
        versions
            .and_then(|versions| versions.get(revision.checked_sub(1)?))
            .map_or(&[], Vec::as_slice)
    }

    /// The pins of each version that an agent has had, from revision 1 on.
    pub fn agent_revisions(&self, name: &AgentName) -> &[Vec<PinId>] {
        self.revisions.agents.get(name).map_or(&[], Vec::as_slice)
    }

    /// The digests that each plan has had, from revision 1 on. Removed plans are among these.
    pub fn plan_revisions(&self) -> &HashMap<PlanName, Vec<Digest>> {
        &self.revisions.plans
    }

    /// `None` if the plan of this name has never had this digest.
    pub fn plan_revision(&self, name: &PlanName, digest: Digest) -> Option<usize> {
        let digests = self.revisions.plans.get(name)?;
        Some(digests.iter().position(|known| *known == digest)? + 1)
    }

    pub fn plan_at_revision(&self, name: &PlanName, revision: usize) -> Option<&Arc<StoredPlan>> {
        let digests = self.revisions.plans.get(name)?;
        self.plan_by_digest(*digests.get(revision.checked_sub(1)?)?)
    }

    pub(in crate::registry) fn number_pin(&mut self, name: &AgentName, id: PinId, pin: &Pin) {
        let mut versions = self.revisions.agents.remove(name).unwrap_or_default();
        let is_its_version = |pins: &Vec<PinId>| {
            self.pin(pins[0])
                .is_some_and(|first| first.is_same_version(pin))
        };
        let index = versions.iter().position(is_its_version).unwrap_or_else(|| {
            versions.push(Vec::new());
            versions.len() - 1
        });
        versions[index].push(id);
        self.revisions.agents.insert(name.clone(), versions);
        self.revisions.by_pin.insert(id, index + 1);
    }

    pub(in crate::registry) fn number_plan(&mut self, name: &PlanName, digest: Digest) {
        let digests = self.revisions.plans.entry(name.clone()).or_default();
        if !digests.contains(&digest) {
            digests.push(digest);
        }
    }
}
