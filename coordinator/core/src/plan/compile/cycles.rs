//! Finds steps that wait for each other in a cycle, and so could never start.

use crate::plan::Step;
use crate::plan::problem::Problem;
use muster_base::StepName;
use std::collections::BTreeMap;

type StepsByName<'a> = BTreeMap<&'a StepName, &'a Step>;

pub(super) fn check_for_cycles(steps: &[Step]) -> Result<(), Problem> {
    let blocked = steps_that_never_start(steps);
    // Each blocked step waits for another, so following them must lead round a cycle.
    let mut visited: Vec<&StepName> = Vec::new();
    let mut next = steps.iter().find(|step| blocked.contains_key(&step.name));
    while let Some(step) = next {
        let cycle_start = visited.iter().position(|name| **name == step.name);
        visited.push(&step.name);
        if let Some(start) = cycle_start {
            let cycle: Vec<_> = visited[start..]
                .iter()
                .map(|name| format!("`{name}`"))
                .collect();
            let message = format!(
                "the steps form a cycle, so none can start: {}",
                cycle.join(" waits for ")
            );
            let help = "remove one of these references, from `needs` or from an expression";
            return Err(Problem::new(&step.path, message).on_key().help(help));
        }
        next = first_dependency_among(step, &blocked);
    }
    Ok(())
}

/// Removes each step that waits for none of the remaining ones, until no more can be removed.
fn steps_that_never_start(steps: &[Step]) -> StepsByName<'_> {
    let mut remaining: StepsByName<'_> = steps.iter().map(|step| (&step.name, step)).collect();
    loop {
        let ready: Vec<_> = remaining
            .values()
            .filter(|step| first_dependency_among(step, &remaining).is_none())
            .map(|step| &step.name)
            .collect();
        if ready.is_empty() {
            return remaining;
        }
        remaining.retain(|name, _| !ready.contains(name));
    }
}

fn first_dependency_among<'a>(step: &Step, steps: &StepsByName<'a>) -> Option<&'a Step> {
    step.dependencies
        .iter()
        .find_map(|dependency| steps.get(&dependency.step).copied())
}
