//! A canary is a new version of an agent or a plan that gets a share of new tasks.
//!
//! A name has one canary at most. It ends when it is promoted or rolled back, or its name is
//! removed.

use super::{OtherVersion, Share};
use crate::registry::{Catalogue, Pace, Pin, RegisteredAgent, StoredPlan};
use muster_base::{AgentName, Moment, PinId, PlanName};
use muster_core::plan::{Plan, Program};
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

impl RegisteredAgent {
    /// The agent with its canary in place of its present version. `None` if it has no canary.
    pub fn as_canary(&self) -> Option<Self> {
        let canary = self.canary.as_ref()?;
        Some(Self {
            pace: canary.pace.clone(),
            ..self.as_other_version(canary.pin_id)?
        })
    }
}

impl Catalogue {
    /// The versions of a plan that a new task may run: the present one, and then any canary. One
    /// that cannot be read is left out.
    pub fn versions_of_plan(&self, name: &PlanName) -> Vec<Arc<Plan>> {
        let canary = self.plan_canaries.get(name).map(|canary| &canary.plan);
        let stored = self.plans.get(name).into_iter().chain(canary);
        stored.filter_map(|stored| stored.plan().ok()).collect()
    }

    /// Set if the agent has a canary, and the program has a problem with it that it does not have
    /// with the present version.
    pub fn why_canary_does_not_fit(&self, program: &Program, name: &AgentName) -> Option<String> {
        let agent = self.agents.get(name)?;
        let canary = self.snapshots_by_pin.get(&agent.canary.as_ref()?.pin_id)?;
        let present = self.snapshots_by_pin.get(&agent.pin_id)?;
        program.pin_incompatibility(name, present, canary)
    }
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

    /// The canary's pin keeps its id and the pace that it ran at, so its tasks notice nothing.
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
        let pace = canary.pace.or(&agent.pace);
        self.make_present(name.clone(), pin, pace, false, leaves_running, at);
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
