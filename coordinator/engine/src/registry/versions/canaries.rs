//! A canary is a new version of an agent or a plan that gets a share of new tasks.
//!
//! A name has one canary at most. It ends when it is promoted or rolled back, or its name is
//! removed.

use super::{OtherVersion, Share};
use crate::registry::{Catalogue, Pace, Pin, StoredPlan};
use muster_base::{AgentName, Moment, PinId, PlanName};
use std::sync::Arc;

#[derive(Clone)]
pub struct AgentCanary {
    /// Its pin is among the agent's [other versions](crate::registry::RegisteredAgent::others).
    pub pin_id: PinId,
    pub pace: Pace,
    pub share: Share,
    pub since: Moment,
}

#[derive(Clone)]
pub struct PlanCanary {
    /// The number of the record that started it.
    pub record: u32,
    pub plan: Arc<StoredPlan>,
    pub share: Share,
    pub since: Moment,
}

/// These fold the changes to canaries. Each returns `None` if its change does not fit.
impl Catalogue {
    pub(in crate::registry) fn start_agent_canary(
        &mut self,
        name: &AgentName,
        pin: Arc<Pin>,
        pace: Pace,
        share: Share,
        at: Moment,
    ) -> Option<()> {
        let pin_id = self.index_pin(name, &pin);
        if let Some(role) = &pin.options.approval_role {
            Arc::make_mut(&mut self.approval_roles).set_canary(pin_id, role.clone());
        }
        let agent = self.agents.get_mut(name)?;
        let version = OtherVersion {
            pin: Arc::clone(&pin),
            pinned_at: at,
            drift: None,
        };
        agent.others.insert(pin_id, version);
        agent.canary = Some(AgentCanary {
            pin_id,
            pace,
            share,
            since: at,
        });
        agent.make_way_for(&pin);
        Some(())
    }

    /// The canary's pin keeps its id, so the tasks on it notice nothing.
    pub(in crate::registry) fn promote_agent_canary(
        &mut self,
        name: &AgentName,
        leaves_running: bool,
        at: Moment,
    ) -> Option<()> {
        let agent = self.agents.get_mut(name)?;
        let canary = agent.canary.take()?;
        let version = agent.others.remove(&canary.pin_id)?;
        let pin = (canary.pin_id, version.pin);
        self.make_present(name.clone(), pin, canary.pace, false, leaves_running, at);
        self.snapshots.get_mut(name)?.drifted = version.drift.is_some();
        self.agents.get_mut(name)?.drift = version.drift;
        Some(())
    }

    pub(in crate::registry) fn roll_back_agent_canary(
        &mut self,
        name: &AgentName,
        leaves_running: bool,
    ) -> Option<()> {
        let agent = self.agents.get_mut(name)?;
        let canary = agent.canary.take()?;
        if !leaves_running {
            agent.others.remove(&canary.pin_id);
        }
        Some(())
    }

    pub(in crate::registry) fn start_plan_canary(
        &mut self,
        name: PlanName,
        plan: Arc<StoredPlan>,
        share: Share,
        at: Moment,
    ) {
        self.index_plan(&name, &plan);
        let canary = PlanCanary {
            record: self.version(),
            plan,
            share,
            since: at,
        };
        self.plan_canaries.insert(name, canary);
    }
}
