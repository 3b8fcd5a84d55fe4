//! Works out which signals a redrive must not keep, from the paths of steps and from what the
//! generator noted of their order.

use crate::machine::{AttemptId, EventKind};
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::GeneratedPlan;

/// Whether a slot that had to wait for the one at `path` had its work undone, and kept no result.
pub(super) fn is_under_undone_work(
    plan: &GeneratedPlan,
    world: &ChaosWorld<'_>,
    path: &str,
) -> bool {
    let state = &world.state;
    let undone: Vec<AttemptId> = world
        .events()
        .filter_map(|event| match event {
            EventKind::UndoStarted { of, .. } => Some(*of),
            _ => None,
        })
        .collect();
    let slots_with_results: Vec<_> = state
        .workers()
        .filter(|child| child.is_accepted() && !undone.contains(&child.last_attempt()))
        .map(|child| state.paths().of_child(child).to_string())
        .collect();
    undone
        .iter()
        .map(|id| state.paths().of_child(state.child(id.child)).to_string())
        .any(|slot| !slots_with_results.contains(&slot) && comes_after(plan, &slot, path))
}

/// One part of a path, such as `s1[2]#3`.
#[derive(PartialEq)]
struct Segment<'a> {
    step: &'a str,
    item: &'a str,
    round: usize,
}

fn segments(path: &str) -> impl Iterator<Item = Segment<'_>> {
    path.split('.').map(|text| {
        let (slot, round) = text.split_once('#').unwrap_or((text, "0"));
        let (step, item) = slot.split_once('[').unwrap_or((slot, ""));
        let round = round.parse().unwrap();
        Segment { step, item, round }
    })
}

/// Whether the slot at the path `later` cannot begin until the one at `earlier` has ended.
fn comes_after(plan: &GeneratedPlan, later: &str, earlier: &str) -> bool {
    let mut pairs = segments(later).zip(segments(earlier));
    let Some((later, earlier)) = pairs.find(|(one, other)| one != other) else {
        return false;
    };
    if later.step == earlier.step {
        return later.item == earlier.item && later.round > earlier.round;
    }
    let dependency_of = |step: &str| plan.waits[step].dependency.as_deref();
    std::iter::successors(dependency_of(later.step), |step| dependency_of(step))
        .any(|step| step == earlier.step)
}
