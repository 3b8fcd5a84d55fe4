//! Makes sure that every step can start.

use crate::plan::Step;
use crate::plan::problem::Problem;
use muster_base::StepName;
use std::collections::BTreeMap;

pub(crate) fn check_for_cycles(steps: &[Step]) -> Result<(), Problem> {
    // Take away each step that waits for none of those left. Whatever remains leads into a cycle.
    let mut left: BTreeMap<&StepName, &Step> =
        steps.iter().map(|step| (&step.name, step)).collect();
    let waits_for = |step: &Step, left: &BTreeMap<&StepName, &Step>| {
        step.after
            .iter()
            .map(|dependency| dependency.step.clone())
            .find(|name| left.contains_key(name))
    };
    loop {
        let free: Vec<_> = left
            .values()
            .filter(|step| waits_for(step, &left).is_none())
            .map(|step| &step.name)
            .collect();
        if free.is_empty() {
            break;
        }
        left.retain(|name, _| !free.contains(name));
    }

    let mut trail: Vec<StepName> = Vec::new();
    let mut next = steps
        .iter()
        .map(|step| step.name.clone())
        .find(|name| left.contains_key(name));
    while let Some(name) = next {
        if let Some(start) = trail.iter().position(|seen| *seen == name) {
            let cycle: Vec<_> = trail[start..]
                .iter()
                .chain([&name])
                .map(|step| format!("`{step}`"))
                .collect();
            let message = format!(
                "the steps form a cycle, so none can start: {}",
                cycle.join(" waits for ")
            );
            let help = "remove one of these references, from `needs` or from an expression";
            return Err(Problem::new(&left[&name].path, message).on_key().help(help));
        }
        next = waits_for(left[&name], &left);
        trail.push(name);
    }
    Ok(())
}
