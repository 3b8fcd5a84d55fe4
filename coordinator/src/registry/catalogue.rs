//! The registry at one moment, and the changes that lead from one to the next.

use super::{Pace, Pin};
use crate::base::{AgentName, Digest, Moment, PinId, PlanName, to_json};
use crate::ledger::{ChainId, Draft, Head, Record};
use crate::machine::Manner;
use crate::plan::{Contracts, PinSnapshot, Plan, Program, Shelf};
use a2a_types::ProtocolVersion;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Default)]
pub(crate) struct Catalogue {
    pub agents: BTreeMap<AgentName, Agent>,
    pub plans: BTreeMap<PlanName, Arc<StoredPlan>>,
    /// The agents, as plans are checked against them.
    pub snapshots: BTreeMap<AgentName, PinSnapshot>,
    /// Every pin and plan there has been, since a task keeps those that it started with.
    pins: HashMap<PinId, Arc<Pin>>,
    /// Of the pins that have any.
    contracts: HashMap<PinId, Arc<Contracts>>,
    documents: HashMap<Digest, Arc<StoredPlan>>,
    /// The pins whose agents have refused a `contextId`.
    bare: HashSet<PinId>,
    pub(super) head: Head,
}

#[derive(Clone)]
pub(crate) struct Agent {
    pub id: PinId,
    pub pin: Arc<Pin>,
    pub pinned_at: Moment,
    pub pace: Pace,
    pub disabled: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPlan {
    pub document: Arc<Value>,
    /// The file as it was written, comments and all.
    pub source: String,
    #[serde(skip)]
    pub digest: Digest,
    #[serde(skip)]
    compiled: OnceLock<Result<Arc<Plan>, String>>,
}

impl StoredPlan {
    pub(crate) fn new(plan: &Plan, source: String) -> Self {
        Self { document: Arc::clone(&plan.document), source, digest: plan.digest, compiled: OnceLock::new() }
    }

    pub(crate) fn plan(&self) -> Result<Arc<Plan>, String> {
        self.compiled.get_or_init(|| Plan::compile(Arc::clone(&self.document)).map(Arc::new)).clone()
    }

    pub(crate) fn description(&self) -> Option<&str> {
        self.document["description"].as_str().filter(|text| !text.trim().is_empty())
    }
}

/// A registry event. The skipped fields are its payload.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Change {
    AgentPinned {
        name: AgentName,
        pace: Pace,
        #[serde(skip)]
        pin: Option<Box<Pin>>,
    },
    AgentDisabled {
        name: AgentName,
    },
    AgentEnabled {
        name: AgentName,
    },
    AgentRemoved {
        name: AgentName,
    },
    ContextRefused {
        pin: PinId,
    },
    PlanAdded {
        name: PlanName,
        digest: Digest,
        #[serde(skip)]
        plan: Option<StoredPlan>,
    },
    PlanRemoved {
        name: PlanName,
    },
}

impl Change {
    pub(super) fn draft(&self, at: Moment) -> Draft {
        let payload = match self {
            Self::AgentPinned { pin, .. } => Some(to_json(pin)),
            Self::PlanAdded { plan, .. } => Some(to_json(plan)),
            _ => None,
        };
        Draft { at, body: to_json(self), payload }
    }
}

impl Catalogue {
    pub(super) fn fold(&mut self, record: &Record) -> Result<(), String> {
        self.head.follow(ChainId::REGISTRY, record)?;
        self.apply(record).map_err(|error| format!("it cannot be read ({error})"))
    }

    fn apply(&mut self, record: &Record) -> serde_json::Result<()> {
        let payload = record.payload.as_ref().map_or("", |payload| &payload.content);
        match serde_json::from_str(&record.body)? {
            Change::AgentPinned { name, pace, .. } => {
                let (id, pin) = (PinId(record.seq), Arc::<Pin>::new(serde_json::from_str(payload)?));
                let disabled = self.agents.get(&name).is_some_and(|old| old.disabled);
                self.pins.insert(id, Arc::clone(&pin));
                let snapshot = PinSnapshot { disabled, ..pin.snapshot() };
                self.contracts.extend(snapshot.contracts.clone().filter(|all| !all.is_empty()).map(|all| (id, all)));
                self.snapshots.insert(name.clone(), snapshot);
                self.agents.insert(name, Agent { id, pin, pinned_at: record.at, pace, disabled });
            }
            Change::AgentDisabled { name } => self.set_disabled(name, true),
            Change::AgentEnabled { name } => self.set_disabled(name, false),
            Change::ContextRefused { pin } => drop(self.bare.insert(pin)),
            Change::AgentRemoved { name } => {
                self.agents.remove(&name);
                self.snapshots.remove(&name);
            }
            Change::PlanAdded { name, digest, .. } => {
                let plan = Arc::new(StoredPlan { digest, ..serde_json::from_str(payload)? });
                self.documents.insert(digest, Arc::clone(&plan));
                self.plans.insert(name, plan);
            }
            Change::PlanRemoved { name } => drop(self.plans.remove(&name)),
        }
        Ok(())
    }

    fn set_disabled(&mut self, name: AgentName, disabled: bool) {
        self.snapshots.entry(name.clone()).and_modify(|snapshot| snapshot.disabled = disabled);
        self.agents.entry(name).and_modify(|agent| agent.disabled = disabled);
    }

    pub(crate) fn pin(&self, id: PinId) -> Option<&Arc<Pin>> {
        self.pins.get(&id)
    }

    pub(crate) fn manner(&self, id: PinId) -> Manner {
        let (dedupes, version) = self.pin(id).map(|pin| (pin.dedupes, pin.protocol_version)).unzip();
        Manner {
            bare: self.bare.contains(&id),
            dedupes: dedupes == Some(true),
            v03: version == Some(ProtocolVersion::V0_3),
        }
    }

    /// Binds a program to the schemas that these pins publish.
    pub(crate) fn bind(&self, program: Program, pins: &BTreeMap<AgentName, PinId>) -> Program {
        let of = |(name, pin): (&AgentName, _)| Some((name.clone(), Arc::clone(self.contracts.get(pin)?)));
        program.with_contracts(pins.iter().filter_map(of).collect())
    }

    pub(crate) fn document(&self, digest: Digest) -> Option<&Arc<StoredPlan>> {
        self.documents.get(&digest)
    }

    /// Why a task that holds this pin may make no further attempt on the agent, if it may not.
    pub(crate) fn bar(&self, name: &AgentName, held: PinId) -> Option<String> {
        match self.agents.get(name) {
            None => Some(format!("the agent `{name}` has been removed")),
            Some(agent) if agent.disabled => {
                Some(format!("the agent `{name}` is disabled; `muster agents enable {name}` undoes that"))
            }
            Some(agent) if agent.id != held && !self.pin(held).is_some_and(|pin| pin.means_the_same(&agent.pin)) => {
                Some(format!("the agent `{name}` has been pinned anew since this task began"))
            }
            Some(_) => None,
        }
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
