//! The registry at one moment, and the fold that builds it from changes.

use super::agent::Drift;
use super::versions::{Histories, LatestByOrigin, Revisions};
use super::{
    CallerKey, IssuedKey, ObservedCard, OtherVersion, Pace, Pin, PlanCanary, RegisteredAgent,
    RegistryChange, RegistryEntry, StoredPlan,
};
use a2a_types::ProtocolVersion;
use muster_base::{
    AgentName, CalleeKind, Digest, KeyId, KeyName, Moment, PinId, PlanName, ScheduleName,
};
use muster_core::machine::AgentCapabilities;
use muster_core::plan::{
    ApprovalRoles, PinContracts, PinSnapshot, PinSnapshots, Plan, PlanLookup, Program,
};
use muster_core::schedule::{Schedule, ScheduleDefinition, ScheduleId};
use muster_ledger::{ChainId, Head, Record};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Catalogue {
    pub agents: BTreeMap<AgentName, RegisteredAgent>,
    pub plans: BTreeMap<PlanName, Arc<StoredPlan>>,
    pub plan_canaries: BTreeMap<PlanName, PlanCanary>,
    /// What has happened to each agent and plan, even one that has been removed.
    pub histories: Histories,
    pub schedules: BTreeMap<ScheduleName, Schedule>,
    /// The same agents, in the form that plans are checked against.
    pub snapshots: BTreeMap<AgentName, PinSnapshot>,
    /// It includes revoked keys, so once there has been a key this is never empty again.
    pub keys: BTreeMap<KeyName, Arc<IssuedKey>>,
    /// When the ledger was last restored from a backup.
    pub restored_at: Option<Moment>,
    key_names_by_token: HashMap<Digest, KeyName>,

    // These have every pin and plan that there has ever been, since a task keeps those that it
    // started with.
    pins: HashMap<PinId, Arc<Pin>>,
    pub(super) snapshots_by_pin: PinSnapshots,
    /// The schemas that each pin publishes.
    contracts: PinContracts,
    plans_by_digest: HashMap<Digest, Arc<StoredPlan>>,
    pub(super) revisions: Revisions,

    pub(super) approval_roles: Arc<ApprovalRoles>,
    pub(super) latest_by_origin: LatestByOrigin,

    /// The pins whose agents have refused a `contextId`.
    pins_refusing_context: HashSet<PinId>,
    /// The pins whose agents have given a task's id before that task had ended.
    pins_naming_tasks_early: HashSet<PinId>,
    /// The last record that has been folded in.
    pub(super) head: Head,
}

impl Catalogue {
    /// Grows with every change.
    pub fn version(&self) -> u32 {
        self.head.length
    }

    /// Any pin that there has ever been.
    pub fn pin(&self, id: PinId) -> Option<&Arc<Pin>> {
        self.pins.get(&id)
    }

    /// Any plan that has ever been stored.
    pub fn plan_by_digest(&self, digest: Digest) -> Option<&Arc<StoredPlan>> {
        self.plans_by_digest.get(&digest)
    }

    /// The key that has this token. It may be revoked, expired or suspended.
    pub fn key_by_token(&self, token: &str) -> Option<(&KeyName, &Arc<IssuedKey>)> {
        let name = self.key_names_by_token.get(&Digest::of(token.as_bytes()))?;
        self.keys.get_key_value(name)
    }

    /// What an attempt under this pin can count on from its agent.
    pub fn capabilities(&self, id: PinId) -> AgentCapabilities {
        let pin = self.pin(id);
        let kind = pin.map(|pin| pin.kind()).unwrap_or_default();
        AgentCapabilities {
            kind,
            refuses_context_id: self.pins_refusing_context.contains(&id)
                || kind != CalleeKind::Agent,
            dedupes: pin.is_some_and(|pin| pin.dedupes),
            v03: pin.is_some_and(|pin| pin.protocol_version == ProtocolVersion::V0_3),
        }
    }

    pub(crate) fn names_tasks_early(&self, id: PinId) -> bool {
        self.pins_naming_tasks_early.contains(&id)
    }

    /// Gives a program what it must know of every pin: the schemas that it publishes, the approval
    /// that it needs, and its snapshot.
    pub fn bind(&self, program: &mut Program) {
        program.contracts = Arc::clone(&self.contracts);
        program.approval_roles = Arc::clone(&self.approval_roles);
        program.snapshots = Arc::clone(&self.snapshots_by_pin);
    }

    /// The catalogue as it would be after these changes. Nothing is recorded.
    pub fn with_changes(&self, changes: impl IntoIterator<Item = RegistryChange>) -> Self {
        let mut preview = self.clone();
        for change in changes {
            preview.head.length += 1;
            preview.apply(change, Moment::default());
        }
        preview
    }

    /// Checks the chain's next record, and applies its change. An error says what is wrong with it.
    pub(super) fn fold(&mut self, record: &Record) -> Result<(), String> {
        self.head.advance(ChainId::REGISTRY, record)?;
        let entry =
            RegistryEntry::read(record).map_err(|error| format!("it cannot be read ({error})"))?;
        self.apply(entry.change.clone(), record.at)
            .ok_or("it does not follow from the records before it")?;
        self.add_to_history(&entry.change, record.at, entry.by);
        Ok(())
    }

    /// `head` must already count the change's record. Returns `None` if the change does not fit, as
    /// when it names an unknown agent or lacks its payload.
    fn apply(&mut self, change: RegistryChange, at: Moment) -> Option<()> {
        match change {
            RegistryChange::AgentPinned {
                name,
                pace,
                keep,
                leaves_running,
                pin,
                ..
            } => {
                let pin = pin?;
                let id = self.index_pin(&name, &pin);
                self.make_present(name, (id, pin), pace, keep, leaves_running, at);
            }
            RegistryChange::AgentCanaryStarted {
                name,
                pace,
                share,
                pin,
                ..
            } => self.start_agent_canary(&name, pin?, pace, share, at)?,
            RegistryChange::AgentCanaryShareSet { name, share } => {
                self.agents.get_mut(&name)?.canary.as_mut()?.share = share;
            }
            RegistryChange::AgentCanaryPromoted {
                name,
                leaves_running,
            } => self.promote_agent_canary(&name, leaves_running, at)?,
            RegistryChange::AgentCanaryRolledBack {
                name,
                leaves_running,
            } => self.roll_back_agent_canary(&name, leaves_running)?,
            RegistryChange::AgentDrifted { name, seen, .. } => {
                self.record_drift(&name, seen?, at)?
            }
            RegistryChange::DriftReviewed { name, .. } => {
                let agent = self.agents.get_mut(&name)?;
                agent.reviewed = Some(Arc::clone(&agent.drift.as_ref()?.seen));
            }
            RegistryChange::DriftEnded { name } => {
                self.agents.get_mut(&name)?.drift = None;
                self.snapshots.get_mut(&name)?.drifted = false;
            }
            RegistryChange::VersionDrifted {
                name, pin, seen, ..
            } => {
                let version = self.agents.get_mut(&name)?.others.get_mut(&pin)?;
                version.record_drift(seen?, at);
            }
            RegistryChange::VersionDriftEnded { name, pin } => {
                self.agents.get_mut(&name)?.others.get_mut(&pin)?.drift = None;
            }
            RegistryChange::RunningTasksMoved { name } => {
                self.agents.get_mut(&name)?.forget_earlier_versions();
            }
            RegistryChange::RolloutEnded { name } => {
                self.agents.get_mut(&name)?.also_approved = None
            }
            RegistryChange::AgentRolledBack {
                name,
                pace,
                leaves_running,
                pin,
                ..
            } => {
                let pin = pin?;
                let id = self.index_pin(&name, &pin);
                self.make_present(name, (id, pin), pace, false, leaves_running, at);
            }
            RegistryChange::AgentDisabled { name } => self.set_disabled(&name, true)?,
            RegistryChange::AgentEnabled { name } => self.set_disabled(&name, false)?,
            RegistryChange::AgentPaused { name } => {
                self.agents.get_mut(&name)?.paused_at = Some(at)
            }
            RegistryChange::AgentResumed { name } => self.agents.get_mut(&name)?.paused_at = None,
            RegistryChange::AgentRemoved { name } => {
                self.agents.remove(&name);
                self.snapshots.remove(&name);
            }
            RegistryChange::NamesTasksEarly { pin } => {
                self.pins_naming_tasks_early.insert(pin);
            }
            RegistryChange::ContextRefused { pin } => {
                self.pins_refusing_context.insert(pin);
            }
            RegistryChange::PlanAdded { name, plan, .. } => {
                let plan = plan?;
                self.index_plan(&name, &plan);
                self.plans.insert(name, plan);
            }
            RegistryChange::PlanCanaryStarted {
                name, share, plan, ..
            } => self.start_plan_canary(name, plan?, share, at),
            RegistryChange::PlanCanaryShareSet { name, share } => {
                self.plan_canaries.get_mut(&name)?.share = share;
            }
            RegistryChange::PlanCanaryPromoted { name } => {
                let canary = self.plan_canaries.remove(&name)?;
                self.plans.insert(name, canary.plan);
            }
            RegistryChange::PlanCanaryRolledBack { name } => {
                self.plan_canaries.remove(&name)?;
            }
            RegistryChange::PlanRolledBack { name, digest } => {
                let plan = Arc::clone(self.plan_by_digest(digest)?);
                self.plans.insert(name, plan);
            }
            RegistryChange::PlanRemoved { name } => {
                self.plan_canaries.remove(&name);
                self.plans.remove(&name);
            }
            RegistryChange::ScheduleSet { name, schedule } => self.set_schedule(name, schedule, at),
            RegistryChange::SchedulePaused { name } => {
                self.schedules.get_mut(&name)?.set_paused(true, at)
            }
            RegistryChange::ScheduleResumed { name } => {
                self.schedules.get_mut(&name)?.set_paused(false, at)
            }
            RegistryChange::ScheduleRemoved { name } => {
                self.schedules.remove(&name);
            }
            RegistryChange::KeyCreated { name, key } => self.issue_key(name, key, at),
            RegistryChange::KeyRevoked { name } => {
                Arc::make_mut(self.keys.get_mut(&name)?).revoked_at = Some(at);
            }
            RegistryChange::Restored { suspends_keys } => {
                self.restored_at = Some(at);
                for schedule in self.schedules.values_mut() {
                    schedule.mark_restored(at);
                }
                if suspends_keys {
                    for issued in self.keys.values_mut() {
                        Arc::make_mut(issued).is_suspended = true;
                    }
                }
            }
        }
        Some(())
    }

    /// Adds an agent, or replaces its pin. With `keep`, the old pin's card stays approved.
    pub(super) fn make_present(
        &mut self,
        name: AgentName,
        (id, pin): (PinId, Arc<Pin>),
        pace: Pace,
        keep: bool,
        leaves_running: bool,
        at: Moment,
    ) {
        let mut snapshot = self.snapshots_by_pin[&id].clone();
        self.spread_credentials(&name, id, &pin);
        let role = pin.options.approval_role.clone();
        Arc::make_mut(&mut self.approval_roles).set_present(&name, id, role);
        let mut agent = RegisteredAgent {
            pin_id: id,
            pin,
            pinned_at: at,
            pace,
            disabled: false,
            paused_at: None,
            also_approved: None,
            drift: None,
            reviewed: None,
            others: BTreeMap::new(),
            canary: None,
        };
        if let Some(mut old) = self.agents.remove(&name) {
            agent.canary = old.canary.take();
            agent.others = std::mem::take(&mut old.others);
            if leaves_running {
                let version = OtherVersion {
                    pin: Arc::clone(&old.pin),
                    pinned_at: old.pinned_at,
                    drift: old.drift.clone(),
                };
                agent.others.insert(old.pin_id, version);
                agent.make_way_for(&Arc::clone(&agent.pin));
            } else {
                agent.forget_earlier_versions();
            }
            carry_over(old, &mut agent, keep);
        }
        snapshot.disabled = agent.disabled;
        snapshot.drifted = agent.drift.is_some();
        self.snapshots.insert(name.clone(), snapshot);
        self.agents.insert(name, agent);
    }

    /// Gives the pin the number of the record that is being folded.
    pub(super) fn index_pin(&mut self, name: &AgentName, pin: &Arc<Pin>) -> PinId {
        let id = PinId(self.head.length);
        let snapshot = pin.snapshot();
        if let Some(contracts) = &snapshot.contracts
            && !contracts.is_empty()
        {
            Arc::make_mut(&mut self.contracts).insert(id, contracts.clone());
        }
        self.pins.insert(id, Arc::clone(pin));
        Arc::make_mut(&mut self.snapshots_by_pin).insert(id, snapshot);
        self.number_pin(name, id, pin);
        id
    }

    pub(super) fn index_plan(&mut self, name: &PlanName, plan: &Arc<StoredPlan>) {
        self.plans_by_digest.insert(plan.digest, Arc::clone(plan));
        self.number_plan(name, plan.digest);
    }

    fn record_drift(
        &mut self,
        name: &AgentName,
        seen: Arc<ObservedCard>,
        at: Moment,
    ) -> Option<()> {
        let agent = self.agents.get_mut(name)?;
        agent.drift = Some(Drift::after(agent.drift.as_ref(), &agent.pin, seen, at));
        self.snapshots.get_mut(name)?.drifted = true;
        Some(())
    }

    fn set_disabled(&mut self, name: &AgentName, disabled: bool) -> Option<()> {
        self.snapshots.get_mut(name)?.disabled = disabled;
        self.agents.get_mut(name)?.disabled = disabled;
        Some(())
    }

    fn set_schedule(&mut self, name: ScheduleName, definition: ScheduleDefinition, at: Moment) {
        if let Some(schedule) = self.schedules.get_mut(&name) {
            schedule.replace(definition, at);
        } else {
            let id = ScheduleId(self.head.length);
            self.schedules
                .insert(name, Schedule::new(id, definition, at));
        }
    }

    /// A key that replaces an unrevoked one takes over its id, so that the old key's tasks go on.
    fn issue_key(&mut self, name: KeyName, key: CallerKey, at: Moment) {
        let old = self.keys.get(&name);
        let id = match old {
            Some(old) if old.revoked_at.is_none() => old.id,
            _ => KeyId(self.head.length),
        };
        if let Some(old) = old {
            self.key_names_by_token.remove(&old.key.digest);
        }
        self.key_names_by_token.insert(key.digest, name.clone());
        let issued = IssuedKey {
            id,
            key,
            created_at: at,
            revoked_at: None,
            is_suspended: false,
        };
        self.keys.insert(name, Arc::new(issued));
    }
}

/// Copies to an agent that has a new pin whatever outlasts the old one.
fn carry_over(old: RegisteredAgent, new: &mut RegisteredAgent, keep_old_card: bool) {
    new.disabled = old.disabled;
    new.paused_at = old.paused_at;
    // The cards on record were pinned under the old flags, which approving one would bring back.
    if !old.pin.has_same_flags(&new.pin) {
        return;
    }
    let digest = &new.pin.digest;
    if old.pin.digest == *digest {
        new.also_approved = old.also_approved;
        return;
    }
    if keep_old_card {
        new.also_approved = Some(old.pin);
    }
    // Approving the card that was reviewed says nothing of a later one that has been seen since.
    let was_reviewed = old.reviewed.is_some_and(|card| card.digest() == digest);
    if was_reviewed
        && let Some(drift) = old.drift
        && drift.seen.digest() != digest
    {
        new.drift = Some(Drift {
            is_compatible: drift.seen.is_compatible_with(&new.pin),
            ..drift
        });
    }
}

impl PlanLookup for Catalogue {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        self.plans.get(name)?.plan().ok()
    }

    fn names(&self) -> Vec<&str> {
        self.plans.keys().map(PlanName::as_str).collect()
    }
}
