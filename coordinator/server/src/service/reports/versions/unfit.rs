//! Finds the open tasks that cannot move to an agent's present version, since their plans do not
//! fit it. A task whose plan was never stored is not judged, because its row does not have the plan.

use super::counts::VersionCounts;
use muster_base::{AgentName, Digest, PinId, PlanName};
use muster_core::machine::ShortDigest;
use muster_core::plan::{Plan, Program};
use muster_engine::registry::Catalogue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Open tasks of one plan, whose calls to the agent fail if they have to move.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UnfitTasks {
    pub plan: PlanName,
    pub tasks: u64,
    /// Why the plan does not fit the present version.
    pub why: String,
}

/// The tasks that have one of `pins` for the agent, and cannot move to the pin `present`.
pub(super) fn unfit_tasks(
    catalogue: &Catalogue,
    counts: &VersionCounts,
    name: &AgentName,
    pins: &[PinId],
    present: PinId,
) -> Vec<UnfitTasks> {
    let mut unfit: BTreeMap<(PlanName, String), u64> = BTreeMap::new();
    for (versions, tasks) in &counts.open {
        if let Some(pin) = versions.pins.iter().find(|pin| pins.contains(pin))
            && let Some(program) = link(catalogue, &versions.plans)
            && let Some(why) = catalogue.why_plan_does_not_fit(&program, name, *pin, present)
        {
            *unfit.entry((program.root.name.clone(), why)).or_default() += *tasks;
        }
    }
    let groups = unfit.into_iter();
    groups
        .map(|((plan, why), tasks)| UnfitTasks { plan, tasks, why })
        .collect()
}

/// `digests` are those of a task's own plan, and then of the plans that it runs.
fn link(catalogue: &Catalogue, digests: &[ShortDigest]) -> Option<Program> {
    let (root, nested) = digests.split_first()?;
    let mut plans: BTreeMap<PlanName, Arc<Plan>> = BTreeMap::new();
    for digest in nested {
        let plan = stored_plan(catalogue, *digest)?;
        plans.insert(plan.name.clone(), plan);
    }
    Program::link(stored_plan(catalogue, *root)?, &plans).ok()
}

fn stored_plan(catalogue: &Catalogue, wanted: ShortDigest) -> Option<Arc<Plan>> {
    let mut digests = catalogue.plan_revisions().values().flatten().copied();
    let digest: Digest = digests.find(|digest| ShortDigest::from(*digest) == wanted)?;
    catalogue.plan_by_digest(digest)?.plan().ok()
}
