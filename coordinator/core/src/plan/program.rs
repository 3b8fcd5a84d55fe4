//! A plan together with the stored plans that it runs. They are looked up when a task starts, and stay as they were then.

use super::problem::{KeyPath, Problem};
use super::{Contracts, Expect, Plan, Step, Work};
use muster_base::{Digest, PinId, PlanName, did_you_mean};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

const MAX_NESTED_PLANS: usize = 32;

/// Where plans are found by name.
pub trait Shelf {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>>;
    fn names(&self) -> Vec<&str>;
}

impl Shelf for BTreeMap<PlanName, Arc<Plan>> {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        self.get(name).cloned()
    }

    fn names(&self) -> Vec<&str> {
        self.keys().map(PlanName::as_str).collect()
    }
}

/// What pinned cards publish, for those that publish anything.
pub type AllContracts = Arc<HashMap<PinId, Arc<Contracts>>>;

pub type Snapshots = Arc<HashMap<PinId, super::PinSnapshot>>;
/// The role that must approve every call under a pin, for those that have one.
pub type Guards = Arc<HashMap<PinId, muster_base::Role>>;

pub struct Program {
    pub root: Arc<Plan>,
    /// Each with the place in the root that leads to it.
    pub(super) nested: BTreeMap<PlanName, (Arc<Plan>, KeyPath)>,
    pub contracts: AllContracts,
    pub guards: Guards,
    pub snapshots: Snapshots,
    /// The plans that models have proposed, by the address of their documents, which they keep alive.
    proposed: Arc<std::sync::OnceLock<elsa::sync::FrozenMap<usize, Arc<Plan>>>>,
}

impl Program {
    pub fn link(root: Arc<Plan>, shelf: &dyn Shelf) -> Result<Self, Problem> {
        let mut program = Self {
            root: Arc::clone(&root),
            nested: BTreeMap::new(),
            contracts: Arc::default(),
            guards: Arc::default(),
            snapshots: Arc::default(),
            proposed: Arc::default(),
        };
        program.link_from(&root, &mut vec![root.name.clone()], None, shelf)?;
        Ok(program)
    }

    fn link_from(
        &mut self,
        plan: &Plan,
        trail: &mut Vec<PlanName>,
        entry: Option<&KeyPath>,
        shelf: &dyn Shelf,
    ) -> Result<(), Problem> {
        for step in plan.body.all_steps() {
            let Work::Plan(name, ..) = &step.work else {
                continue;
            };
            let path = step.path.join("plan");
            let fault = |what: String, help: String| {
                let problem = Problem::about(&path, what).help(help);
                if let Some(entry) = entry {
                    problem.within(plan, entry)
                } else {
                    problem
                }
            };
            if trail.contains(name) {
                let circle: Vec<_> = trail
                    .iter()
                    .chain([name])
                    .map(|name| format!("`{name}`"))
                    .collect();
                return Err(fault(
                    format!("closes a circle of plans: {}", circle.join(" runs ")),
                    "`repeat` makes a loop".into(),
                ));
            } else if self.nested.contains_key(name) {
                continue;
            } else if self.nested.len() == MAX_NESTED_PLANS {
                let what = format!("passes the limit of {MAX_NESTED_PLANS} nested plans");
                return Err(fault(what, "write some of them as `steps`".into()));
            }
            let inner = shelf.plan(name).ok_or_else(|| {
                let mut help = "`muster plans add FILE` stores it".to_owned();
                if !shelf.names().is_empty() {
                    help += &format!("; or else, {}", did_you_mean(name.as_str(), shelf.names()));
                }
                fault(format!("runs the plan `{name}`, which is not stored"), help)
            })?;
            let entry = entry.unwrap_or(&path);
            self.nested
                .insert(name.clone(), (Arc::clone(&inner), entry.clone()));
            trail.push(name.clone());
            self.link_from(&inner, trail, Some(entry), shelf)?;
            trail.pop();
        }
        Ok(())
    }

    pub fn contracts(&self, pin: PinId) -> Option<&Contracts> {
        self.contracts.get(&pin).map(|contracts| &**contracts)
    }

    /// What the pinned agent's answer to the step is held to.
    pub fn expect<'a>(&'a self, step: &'a Step, pin: PinId) -> &'a Expect {
        let published = || {
            Some(
                self.contracts(pin)?
                    .output(step.call()?.skill.as_deref())?
                    .1,
            )
        };
        matches!(step.expect, Expect::Published)
            .then(published)
            .flatten()
            .unwrap_or(&step.expect)
    }

    /// A proposal that was taken, given the names of the steps that had completed `earlier`.
    pub fn proposal(
        &self,
        document: &Arc<serde_json::Value>,
        earlier: impl FnOnce() -> Vec<muster_base::StepName>,
    ) -> &Plan {
        let compile = || {
            Plan::compile_with_earlier_steps(Arc::clone(document), earlier())
                .expect("it was compiled before it was recorded")
                .into()
        };
        let (all, key) = (
            self.proposed.get_or_init(Default::default),
            Arc::as_ptr(document).addr(),
        );
        all.get(&key).unwrap_or_else(|| all.insert(key, compile()))
    }

    pub fn has_goals(&self) -> bool {
        self.plans().any(|plan| plan.uses.goals)
    }

    /// A plan that one of this program's steps names.
    pub fn plan(&self, name: &PlanName) -> &Plan {
        &self.nested[name].0
    }

    pub(super) fn plans(&self) -> impl Iterator<Item = &Plan> {
        [&*self.root]
            .into_iter()
            .chain(self.nested.values().map(|(plan, _)| &**plan))
    }

    pub(crate) fn nested_digests(&self) -> BTreeMap<PlanName, Digest> {
        self.nested
            .iter()
            .map(|(name, (plan, _))| (name.clone(), plan.digest))
            .collect()
    }

    /// Whether some expression may cost far more than the size of its data.
    pub fn has_loops(&self) -> bool {
        self.plans().any(|plan| plan.uses.loops || plan.uses.goals)
    }

    pub fn uses_history(&self) -> bool {
        self.plans().any(|plan| plan.uses.history)
    }
}

impl Problem {
    /// A nested plan's problem, placed where the root reaches that plan.
    pub(super) fn within(self, plan: &Plan, entry: &KeyPath) -> Self {
        let message = format!("in the nested plan `{}`, {}", plan.name, self.message);
        Self {
            severity: self.severity,
            help: self.help,
            ..Self::new(entry, message)
        }
    }
}
