//! The registry at one moment.

use super::change::Entry;
use super::{Change, IssuedKey, Pace, Pin, Sighting};
use a2a_types::ProtocolVersion;
use muster_base::{AgentName, Digest, KeyId, KeyName, Moment, PinId, PlanName};
use muster_core::machine::AgentCapabilities;
use muster_core::plan::{AllContracts, Guards, PinSnapshot, Plan, Program, Shelf};
use muster_ledger::{ChainId, Head, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Default)]
pub struct Catalogue {
    pub agents: BTreeMap<AgentName, Agent>,
    pub plans: BTreeMap<PlanName, Arc<StoredPlan>>,
    /// The agents, as plans are checked against them.
    pub snapshots: BTreeMap<AgentName, PinSnapshot>,
    /// Revoked ones too, so once there has been a key there always is one.
    pub keys: BTreeMap<KeyName, Arc<IssuedKey>>,
    /// When the ledger was last restored from a backup.
    pub restored: Option<Moment>,
    by_token: HashMap<Digest, KeyName>,
    /// Every pin and plan there has been, since a task keeps those that it started with.
    pub(super) pins: HashMap<PinId, Arc<Pin>>,
    pub(super) snapshots_by_pin: muster_core::plan::Snapshots,
    contracts: AllContracts,
    guards: Guards,
    documents: HashMap<Digest, Arc<StoredPlan>>,
    /// The pins whose agents have refused a `contextId`.
    bare: HashSet<PinId>,
    /// The pins whose agents have named a task before it had ended.
    early_namers: HashSet<PinId>,
    pub(super) head: Head,
}

#[derive(Clone)]
pub struct Agent {
    pub id: PinId,
    pub pin: Arc<Pin>,
    pub pinned_at: Moment,
    pub pace: Pace,
    pub disabled: bool,
    pub paused_at: Option<Moment>,
    /// An earlier pin whose card is approved too, during a rollout.
    pub also: Option<Arc<Pin>>,
    pub drift: Option<Drift>,
    /// The last card that was shown to someone, since the pin was made.
    pub reviewed: Option<Arc<Sighting>>,
}

#[derive(Clone)]
pub struct Drift {
    pub since: Moment,
    pub seen: Arc<Sighting>,
    /// Another card was seen before this one, so someone who has not looked again may mean that.
    pub has_changed: bool,
    /// The card differs from the pin in nothing that could change what a call does.
    pub is_compatible: bool,
}

impl Agent {
    /// Whether a pin with no extended card has the public one of an approved pin that has.
    pub fn lacks_only_the_extended(&self, new: &Pin) -> bool {
        let is_its = |pin: &Arc<Pin>| {
            pin.options
                .open(&pin.card)
                .is_ok_and(|opened| opened.reading.digest == new.digest)
        };
        self.also
            .iter()
            .chain([&self.pin])
            .filter(|pin| pin.extended_card.is_some())
            .any(is_its)
    }

    pub fn approves(&self, digest: &str) -> bool {
        self.also
            .iter()
            .chain([&self.pin])
            .any(|pin| pin.digest == digest)
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredPlan {
    pub document: Arc<Value>,
    /// The file as it was written, comments and all.
    pub source: String,
    #[serde(skip)]
    pub digest: Digest,
    #[serde(skip)]
    compiled: OnceLock<Result<Arc<Plan>, String>>,
}

impl StoredPlan {
    pub fn new(plan: &Plan, source: String) -> Self {
        Self {
            document: Arc::clone(&plan.document),
            source,
            digest: plan.digest,
            compiled: OnceLock::new(),
        }
    }

    pub(super) fn read(payload: &str, digest: Digest) -> serde_json::Result<Self> {
        Ok(Self {
            digest,
            ..serde_json::from_str(payload)?
        })
    }

    pub fn plan(&self) -> Result<Arc<Plan>, String> {
        self.compiled
            .get_or_init(|| Plan::compile(Arc::clone(&self.document)).map(Arc::new))
            .clone()
    }

    pub fn description(&self) -> Option<&str> {
        self.document["description"]
            .as_str()
            .filter(|text| !text.trim().is_empty())
    }
}

impl Catalogue {
    pub(super) fn fold(&mut self, record: &Record) -> Result<(), String> {
        self.head.advance(ChainId::REGISTRY, record)?;
        let entry = Entry::read(record).map_err(|error| format!("it cannot be read ({error})"))?;
        self.apply(entry.change, record.at)
            .ok_or_else(|| "it does not follow from the records before it".into())
    }

    /// The catalogue as it would be after these changes.
    pub fn with(&self, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut trial = self.clone();
        for change in changes {
            trial.head.length += 1;
            trial.apply(change, Moment::default());
        }
        trial
    }

    /// Grows with every change.
    pub fn version(&self) -> u32 {
        self.head.length
    }

    fn apply(&mut self, change: Change, at: Moment) -> Option<()> {
        match change {
            Change::AgentPinned {
                name,
                pace,
                keep,
                pin,
                ..
            } => self.pin_agent(name, pin?, pace, keep, at),
            Change::AgentDrifted { name, seen, .. } => {
                let (Agent { pin, drift, .. }, seen) = (self.agents.get_mut(&name)?, seen?);
                let since = drift.as_ref().map_or(at, |drift| drift.since);
                let is_compatible = seen.is_compatible_with(pin);
                *drift = Some(Drift {
                    since,
                    seen,
                    has_changed: drift.is_some(),
                    is_compatible,
                });
                self.snapshots.get_mut(&name)?.drifted = true;
            }
            Change::DriftReviewed { name, .. } => {
                let agent = self.agents.get_mut(&name)?;
                agent.reviewed = Some(Arc::clone(&agent.drift.as_ref()?.seen));
            }
            Change::DriftEnded { name } => {
                (
                    self.agents.get_mut(&name)?.drift,
                    self.snapshots.get_mut(&name)?.drifted,
                ) = (None, false)
            }
            Change::RolloutEnded { name } => self.agents.get_mut(&name)?.also = None,
            Change::AgentDisabled { name } => self.set_disabled(&name, true)?,
            Change::AgentEnabled { name } => self.set_disabled(&name, false)?,
            Change::AgentPaused { name } => self.agents.get_mut(&name)?.paused_at = Some(at),
            Change::AgentResumed { name } => self.agents.get_mut(&name)?.paused_at = None,
            Change::NamesTasksEarly { pin } => drop(self.early_namers.insert(pin)),
            Change::Restored { suspends_keys } => {
                self.restored = Some(at);
                self.keys
                    .values_mut()
                    .for_each(|issued| Arc::make_mut(issued).is_suspended |= suspends_keys);
            }
            Change::ContextRefused { pin } => drop(self.bare.insert(pin)),
            Change::AgentRemoved { name } => {
                self.agents.remove(&name);
                self.snapshots.remove(&name);
            }
            Change::PlanAdded { name, digest, plan } => {
                self.documents.insert(digest, plan.clone()?);
                self.plans.insert(name, plan?);
            }
            Change::PlanRemoved { name } => drop(self.plans.remove(&name)),
            Change::KeyCreated { name, key } => {
                let old = self.keys.get(&name);
                let id = old
                    .filter(|old| old.revoked_at.is_none())
                    .map_or(KeyId(self.head.length), |old| old.id);
                old.map(|old| self.by_token.remove(&old.key.digest));
                self.by_token.insert(key.digest, name.clone());
                self.keys.insert(
                    name,
                    IssuedKey {
                        id,
                        key,
                        created_at: at,
                        revoked_at: None,
                        is_suspended: false,
                    }
                    .into(),
                );
            }
            Change::KeyRevoked { name } => {
                Arc::make_mut(self.keys.get_mut(&name)?).revoked_at = Some(at)
            }
        }
        Some(())
    }

    fn pin_agent(&mut self, name: AgentName, pin: Arc<Pin>, pace: Pace, keep: bool, at: Moment) {
        let (id, old) = (PinId(self.head.length), self.agents.remove(&name));
        let (snapshot, disabled) = (pin.snapshot(), old.as_ref().is_some_and(|old| old.disabled));
        let paused_at = old.as_ref().and_then(|old| old.paused_at);
        if let Some(contracts) = snapshot.contracts.clone().filter(|all| !all.is_empty()) {
            Arc::make_mut(&mut self.contracts).insert(id, contracts);
        }
        if let Some(role) = &pin.options.approval_role {
            Arc::make_mut(&mut self.guards).insert(id, role.clone());
        }
        self.pins.insert(id, Arc::clone(&pin));
        Arc::make_mut(&mut self.snapshots_by_pin).insert(id, snapshot.clone());
        // Cards on record were pinned under the old flags, which approving one would bring back.
        let (also, drift) = match old.filter(|old| old.pin.has_flags_of(&pin)) {
            Some(old) if old.pin.digest == pin.digest => (old.also, None),
            // Approving one card says nothing of a later one that has been seen since.
            Some(old)
                if old
                    .reviewed
                    .as_ref()
                    .is_some_and(|seen| seen.digest() == pin.digest) =>
            {
                (
                    keep.then_some(old.pin),
                    old.drift.filter(|drift| drift.seen.digest() != pin.digest),
                )
            }
            old => (old.filter(|_| keep).map(|old| old.pin), None),
        };
        let drift = drift.map(|drift| Drift {
            is_compatible: drift.seen.is_compatible_with(&pin),
            ..drift
        });
        self.snapshots.insert(
            name.clone(),
            PinSnapshot {
                disabled,
                drifted: drift.is_some(),
                ..snapshot
            },
        );
        self.agents.insert(
            name,
            Agent {
                id,
                pin,
                pinned_at: at,
                pace,
                disabled,
                paused_at,
                also,
                drift,
                reviewed: None,
            },
        );
    }

    fn set_disabled(&mut self, name: &AgentName, disabled: bool) -> Option<()> {
        (
            self.snapshots.get_mut(name)?.disabled,
            self.agents.get_mut(name)?.disabled,
        ) = (disabled, disabled);
        Some(())
    }

    pub fn pin(&self, id: PinId) -> Option<&Arc<Pin>> {
        self.pins.get(&id)
    }

    pub fn key_for(&self, token: &str) -> Option<(&KeyName, &Arc<IssuedKey>)> {
        self.keys
            .get_key_value(self.by_token.get(&Digest::of(token.as_bytes()))?)
    }

    pub fn manner(&self, id: PinId) -> AgentCapabilities {
        let (dedupes, version) = self
            .pin(id)
            .map(|pin| (pin.dedupes, pin.protocol_version))
            .unzip();
        let kind = self.pin(id).map(|pin| pin.kind()).unwrap_or_default();
        AgentCapabilities {
            kind,
            bare: self.bare.contains(&id) || kind != muster_base::Kind::Agent,
            dedupes: dedupes == Some(true),
            v03: version == Some(ProtocolVersion::V0_3),
        }
    }

    pub(crate) fn names_tasks_early(&self, id: PinId) -> bool {
        self.early_namers.contains(&id)
    }

    /// Gives a program the schemas that pins publish, and the approvals that they need.
    pub fn bind(&self, program: &mut Program) {
        (program.contracts, program.guards) =
            (Arc::clone(&self.contracts), Arc::clone(&self.guards));
        program.snapshots = Arc::clone(&self.snapshots_by_pin);
    }

    pub fn document(&self, digest: Digest) -> Option<&Arc<StoredPlan>> {
        self.documents.get(&digest)
    }
}

impl Shelf for Catalogue {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        self.plans.get(name)?.plan().ok()
    }

    fn names(&self) -> Vec<&str> {
        self.plans.keys().map(PlanName::as_str).collect()
    }
}
