//! Chooses the versions that a new task runs.
//!
//! `new_task` first makes a task on the present versions, which may refuse its request. It then
//! calls [`TaskOps::choose_versions`], which moves the task to each canary that it is due for and
//! can run on. So the draw never decides whether a caller is refused. Overload turns away only
//! a task that was drawn, since a context that left its canary would never come back.
//!
//! Plans come first, from the root down, since they decide which agents the task has. Each name is
//! decided once, and the task's first event records the result, so a task never splits.

use crate::service::tasks::new_task::{PlanOrigin, link_with};
use crate::service::{ServiceError, TaskOps};
use muster_base::{Digest, PlanName, TaskId};
use muster_core::machine::TaskVersions;
use muster_core::plan::{Plan, PlanLookup, PlanSide};
use muster_engine::registry::{Canary, Catalogue};
use muster_engine::runtime::TaskSpec;
use muster_ledger::{Ledger, ListFilter};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use uuid::Uuid;

/// How many of a context's latest tasks are looked at, to find the side that it is on.
const MAX_TASKS_CONSULTED: u32 = 200;

impl TaskOps<'_> {
    /// `task` must have been linked with `catalogue`. `redriven` is the task that it redrives.
    pub(in crate::service) async fn choose_versions(
        self,
        task: &mut TaskSpec,
        catalogue: &Catalogue,
        origin: PlanOrigin,
        redriven: Option<TaskVersions>,
    ) -> Result<(), ServiceError> {
        let mut sides = Sides::new(&self.runtime.ledger, catalogue, task, redriven);
        self.route_plans(task, &mut sides, origin).await?;
        self.route_agents(task, &mut sides).await
    }

    async fn route_plans(
        self,
        task: &mut TaskSpec,
        sides: &mut Sides<'_>,
        origin: PlanOrigin,
    ) -> Result<(), ServiceError> {
        let catalogue = sides.catalogue;
        let root_name = task.program.root.name.clone();
        let mut chosen = ChosenPlans {
            catalogue,
            canaries: BTreeMap::new(),
        };
        let mut decided = BTreeSet::new();
        if origin != PlanOrigin::Stored {
            decided.insert(&root_name);
        }
        // A canary may run other stored plans than the present version does, so the names are
        // listed again after each.
        loop {
            let nested = task.program.nested_digests();
            let next = std::iter::once(&root_name)
                .chain(nested.keys())
                .filter(|name| !decided.contains(*name))
                .find_map(|name| catalogue.plan_canaries.get_key_value(name));
            let Some((name, canary)) = next else {
                return Ok(());
            };
            decided.insert(name);
            if sides.is_on(Canary::Plan(name, canary)).await?
                && let Ok(plan) = canary.plan.plan()
            {
                chosen.canaries.insert(name.clone(), Arc::clone(&plan));
                let is_drawn = sides.is_drawn(Canary::Plan(name, canary));
                if self
                    .switch_plan(task, plan, &chosen, is_drawn)
                    .await
                    .is_none()
                {
                    chosen.canaries.remove(name);
                }
            }
        }
    }

    /// Puts `canary`, which is among the `chosen`, in the task. If the task could not start with
    /// it, this changes nothing and returns `None`.
    async fn switch_plan(
        self,
        task: &mut TaskSpec,
        canary: Arc<Plan>,
        chosen: &ChosenPlans<'_>,
        is_drawn: bool,
    ) -> Option<()> {
        let present_root = &task.program.root;
        let is_root = canary.name == present_root.name;
        // What one plan sends to another is known only once the task runs. By then it would be too
        // late to go back to the present version.
        if !is_root && !has_same_input(chosen.catalogue.plan(&canary.name)?.as_ref(), &canary) {
            return None;
        }
        let root = Arc::clone(if is_root { &canary } else { present_root });
        let (program, roster) = link_with(root, chosen, chosen.catalogue).ok()?;
        if is_drawn && !self.runtime.has_room_for(&task.roster, &roster) {
            return None;
        }
        if is_root {
            // The task's own id does not exist yet.
            let id = TaskId(Uuid::now_v7());
            let request = &task.request;
            let switch = || request.for_other_version(present_root, &canary, id, &task.caller);
            task.request = if program.has_costly_expressions() {
                self.runtime.run_blocking(switch).await?
            } else {
                switch()?
            };
        }
        task.program = program;
        task.roster = roster;
        Some(())
    }

    async fn route_agents(
        self,
        task: &mut TaskSpec,
        sides: &mut Sides<'_>,
    ) -> Result<(), ServiceError> {
        let catalogue = sides.catalogue;
        for (name, pin) in &mut task.roster.pins {
            let agent = &catalogue.agents[name];
            let Some(canary) = &agent.canary else {
                continue;
            };
            let named = Canary::Agent(name, canary);
            if sides.is_on(named).await?
                && self
                    .runtime
                    .canary_takes_work(name, agent, sides.is_drawn(named))
                && catalogue
                    .why_canary_does_not_fit(&task.program, name)
                    .is_none()
            {
                *pin = canary.pin_id;
            }
        }
        Ok(())
    }
}

pub(super) fn has_same_input(one: &Plan, other: &Plan) -> bool {
    one.schema_of(PlanSide::Input) == other.schema_of(PlanSide::Input)
}

/// The stored plans, with some canaries in place of their present versions.
pub(super) struct ChosenPlans<'a> {
    pub catalogue: &'a Catalogue,
    pub canaries: BTreeMap<PlanName, Arc<Plan>>,
}

impl PlanLookup for ChosenPlans<'_> {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        let canary = self.canaries.get(name).cloned();
        canary.or_else(|| self.catalogue.plan(name))
    }

    fn names(&self) -> Vec<&str> {
        self.catalogue.names()
    }
}

/// Says which side of each canary one new task is due for. It reads the task's context when it is
/// first asked, so a task that meets no canary costs no read.
struct Sides<'a> {
    ledger: &'a Ledger,
    catalogue: &'a Catalogue,
    seed: Digest,
    /// The task that is redriven, and then those of the context, latest first.
    earlier: Vec<Option<TaskVersions>>,
    /// It selects the context's tasks, until those have been listed.
    context: Option<ListFilter>,
}

impl<'a> Sides<'a> {
    fn new(
        ledger: &'a Ledger,
        catalogue: &'a Catalogue,
        task: &TaskSpec,
        redriven: Option<TaskVersions>,
    ) -> Self {
        let caller = task.caller.as_str();
        let context = task.request.message.context_id.as_ref();
        // Two first tasks of a context may start at once, and neither then finds the other. They
        // have the same seed, and so the same draw.
        let seed = match context {
            Some(context) => Digest::of_fields(&[caller.as_bytes(), context.as_str().as_bytes()]),
            None => Digest::of(Uuid::new_v4().as_bytes()),
        };
        Self {
            ledger,
            catalogue,
            seed,
            earlier: redriven.into_iter().map(Some).collect(),
            context: context.map(|context| ListFilter {
                caller: Some(caller.to_owned()),
                context: Some(context.to_string()),
                skip_total: true,
                ..ListFilter::default()
            }),
        }
    }

    async fn is_on(&mut self, canary: Canary<'_>) -> Result<bool, ServiceError> {
        if let Some(filter) = self.context.take() {
            let page = self.ledger.list(filter, None, MAX_TASKS_CONSULTED).await?;
            for task in page.tasks {
                self.earlier
                    .push(TaskVersions::of_row(task.spent.as_deref()));
            }
        }
        Ok(canary.takes(self.seed, &self.earlier, self.catalogue))
    }

    /// Whether a draw, and no earlier task, gave the answer of [`Self::is_on`]. Call that first.
    fn is_drawn(&self, canary: Canary<'_>) -> bool {
        canary
            .side_of_context(&self.earlier, self.catalogue)
            .is_none()
    }
}
