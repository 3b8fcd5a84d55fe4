//! A plan together with everything else that a task needs to run it.
//!
//! The stored plans that it runs are looked up when the task starts. The task keeps those versions,
//! even if they are replaced later.

use super::problem::{KeyPath, Problem};
use super::{Contracts, Expect, Plan, Step, Work};
use muster_base::{AgentName, Digest, PinId, PlanName, Role, did_you_mean};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

const MAX_NESTED_PLANS: usize = 32;

/// Looks up stored plans by name.
pub trait PlanLookup {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>>;
    /// The names of all the plans, for a hint about a mistyped one.
    fn names(&self) -> Vec<&str>;
}

impl PlanLookup for BTreeMap<PlanName, Arc<Plan>> {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        self.get(name).cloned()
    }

    fn names(&self) -> Vec<&str> {
        self.keys().map(PlanName::as_str).collect()
    }
}

/// The schemas that each pinned card publishes. A pin whose card has none is left out.
pub type PinContracts = Arc<HashMap<PinId, Arc<Contracts>>>;

/// What plans need to know of each pin.
pub type PinSnapshots = Arc<HashMap<PinId, super::PinSnapshot>>;

/// The roles that an operator has set with `--approval-role`, which must approve every call.
#[derive(Clone, Default)]
pub struct ApprovalRoles {
    /// The role of each agent's present pin, which guards all its versions.
    by_agent: HashMap<AgentName, Role>,
    /// The own role of each pin that began as a canary, and has not been promoted.
    by_canary: HashMap<PinId, Role>,
}

impl ApprovalRoles {
    /// For a pin that has become the agent's present one.
    pub fn set_present(&mut self, agent: &AgentName, pin: PinId, role: Option<Role>) {
        self.by_canary.remove(&pin);
        match role {
            Some(role) => self.by_agent.insert(agent.clone(), role),
            None => self.by_agent.remove(agent),
        };
    }

    pub fn set_canary(&mut self, pin: PinId, role: Role) {
        self.by_canary.insert(pin, role);
    }

    /// The roles that must approve a call to the agent under this pin.
    pub(crate) fn of(&self, agent: &AgentName, pin: PinId) -> [Option<&Role>; 2] {
        [self.by_agent.get(agent), self.by_canary.get(&pin)]
    }
}

/// A root plan, the stored plans that it runs, and what is known of its agents' pins.
pub struct Program {
    pub root: Arc<Plan>,
    pub(super) nested: BTreeMap<PlanName, NestedPlan>,
    /// This and the next two fields are empty after [`Self::link`]. Its caller fills them in.
    pub contracts: PinContracts,
    pub approval_roles: Arc<ApprovalRoles>,
    pub snapshots: PinSnapshots,
    /// A cache of the compiled plans that models have proposed. The key is the address of a plan's
    /// document. The plan keeps that document alive, so the address is never reused.
    proposed: Arc<OnceLock<elsa::sync::FrozenMap<usize, Arc<Plan>>>>,
}

/// A stored plan that the root runs, directly or indirectly.
#[derive(Clone)]
pub(super) struct NestedPlan {
    pub plan: Arc<Plan>,
    /// The `plan` key in the root that leads to it. Its problems are reported there.
    pub entry: KeyPath,
}

impl Program {
    /// Looks up every stored plan that `root` runs, at any depth.
    pub fn link(root: Arc<Plan>, stored: &dyn PlanLookup) -> Result<Self, Problem> {
        let mut program = Self {
            root: Arc::clone(&root),
            nested: BTreeMap::new(),
            contracts: Arc::default(),
            approval_roles: Arc::default(),
            snapshots: Arc::default(),
            proposed: Arc::default(),
        };
        program.link_from(&root, &mut vec![root.name.clone()], None, stored)?;
        Ok(program)
    }

    /// A copy that has none of the proposals which this one has compiled. A program that many tasks
    /// shared would keep all of theirs.
    pub fn for_another_task(&self) -> Self {
        Self {
            root: Arc::clone(&self.root),
            nested: self.nested.clone(),
            contracts: Arc::clone(&self.contracts),
            approval_roles: Arc::clone(&self.approval_roles),
            snapshots: Arc::clone(&self.snapshots),
            proposed: Arc::default(),
        }
    }

    /// Adds the plans that `plan` runs, depth first. `stack` names the plans from the root down to
    /// `plan`. `entry` is the key in the root that leads to `plan`, or `None` for the root itself.
    fn link_from(
        &mut self,
        plan: &Plan,
        stack: &mut Vec<PlanName>,
        entry: Option<&KeyPath>,
        stored: &dyn PlanLookup,
    ) -> Result<(), Problem> {
        for step in plan.body.all_steps() {
            let Work::Plan(name, ..) = &step.work else {
                continue;
            };
            let path = step.path.join("plan");
            let problem = |what: String, help: &str| {
                let problem = Problem::about(&path, what).help(help);
                match entry {
                    Some(entry) => problem.in_nested_plan(plan, entry),
                    None => problem,
                }
            };
            if stack.contains(name) {
                let cycle: Vec<_> = stack
                    .iter()
                    .chain([name])
                    .map(|name| format!("`{name}`"))
                    .collect();
                let what = format!("closes a circle of plans: {}", cycle.join(" runs "));
                return Err(problem(what, "`repeat` makes a loop"));
            }
            if self.nested.contains_key(name) {
                continue;
            }
            if self.nested.len() == MAX_NESTED_PLANS {
                let what = format!("passes the limit of {MAX_NESTED_PLANS} nested plans");
                return Err(problem(what, "write some of them as `steps`"));
            }
            let Some(inner) = stored.plan(name) else {
                let mut help = "`muster plans add FILE` stores it".to_owned();
                if !stored.names().is_empty() {
                    help += &format!("; or else, {}", did_you_mean(name.as_str(), stored.names()));
                }
                let what = format!("runs the plan `{name}`, which is not stored");
                return Err(problem(what, &help));
            };
            let entry = entry.unwrap_or(&path);
            let nested = NestedPlan {
                plan: Arc::clone(&inner),
                entry: entry.clone(),
            };
            self.nested.insert(name.clone(), nested);
            stack.push(name.clone());
            self.link_from(&inner, stack, Some(entry), stored)?;
            stack.pop();
        }
        Ok(())
    }

    /// A copy for one replay. It has no approval roles, and no proposals of other tasks.
    pub(crate) fn for_replay(&self) -> Self {
        Self {
            approval_roles: Arc::default(),
            ..self.for_another_task()
        }
    }

    pub fn contracts(&self, pin: PinId) -> Option<&Contracts> {
        self.contracts.get(&pin).map(Arc::as_ref)
    }

    /// What the pinned agent's answer to the step must be: the step's own `expect`, or if it has
    /// none, the schema on the agent's card.
    pub fn expect<'a>(&'a self, step: &'a Step, pin: PinId) -> &'a Expect {
        if matches!(step.expect, Expect::Published)
            && let Some(call) = step.call()
            && let Some(contracts) = self.contracts(pin)
            && let Some((_media_type, published)) = contracts.output(call.skill.as_deref())
        {
            return published;
        }
        &step.expect
    }

    /// The compiled form of a proposal that the task has accepted. It is compiled on first use.
    /// `earlier` gives the names of the goal's steps that had completed before the proposal.
    pub fn proposal(
        &self,
        document: &Arc<serde_json::Value>,
        earlier: impl FnOnce() -> Vec<muster_base::StepName>,
    ) -> &Plan {
        let cache = self.proposed.get_or_init(Default::default);
        let key = Arc::as_ptr(document).addr();
        cache.get(&key).unwrap_or_else(|| {
            let plan = Plan::compile_with_earlier_steps(Arc::clone(document), earlier())
                .expect("it was compiled before it was recorded");
            cache.insert(key, Arc::new(plan))
        })
    }

    /// Whether some step may relay drafts to the task's caller.
    pub(crate) fn streams(&self) -> bool {
        let steps = self.root.body.all_steps();
        steps.iter().any(|step| step.stream == Some(true))
    }

    pub fn has_goals(&self) -> bool {
        self.plans().any(|plan| plan.uses.goals)
    }

    /// A stored plan that one of this program's steps runs. Panics for any other name.
    pub fn plan(&self, name: &PlanName) -> &Plan {
        &self.nested[name].plan
    }

    /// The root, and then the nested plans.
    pub(super) fn plans(&self) -> impl Iterator<Item = &Plan> {
        let nested = self.nested.values().map(|nested| &*nested.plan);
        std::iter::once(&*self.root).chain(nested)
    }

    /// The steps of all the plans, at any depth, without their undos.
    pub(super) fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.plans().flat_map(|plan| plan.body.all_steps())
    }

    pub fn nested_digests(&self) -> BTreeMap<PlanName, Digest> {
        self.nested
            .iter()
            .map(|(name, nested)| (name.clone(), nested.plan.digest))
            .collect()
    }

    /// Whether some expression may cost far more than the size of its data. A goal counts, since
    /// its model may propose any expression.
    pub fn has_costly_expressions(&self) -> bool {
        self.plans()
            .any(|plan| plan.uses.costly_expressions || plan.uses.goals)
    }

    /// Whether some expression may call `now()`. A goal counts, since its model may propose one.
    pub(crate) fn uses_now(&self) -> bool {
        self.plans().any(|plan| plan.uses.now || plan.uses.goals)
    }

    /// Whether some expression reads the variable `history`.
    pub fn uses_history(&self) -> bool {
        self.plans().any(|plan| plan.uses.history)
    }
}

impl Problem {
    /// Moves a problem of the nested `plan` to `entry`, the key in the root that leads to that
    /// plan.
    pub(super) fn in_nested_plan(self, plan: &Plan, entry: &KeyPath) -> Self {
        let message = format!("in the nested plan `{}`, {}", plan.name, self.message);
        Self {
            severity: self.severity,
            help: self.help,
            ..Self::new(entry, message)
        }
    }
}
