//! Finds steps by their paths, as reports write them: `review.score` is the step `score` in the
//! group or the stored plan `review`. The steps that a goal's model proposes have none here.

use crate::plan::{Body, Call, Plan, Program, Step, Work};
use muster_base::PlanName;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Gives the stored versions of a plan that new tasks may run: the present one, and any canary.
pub type PlanVersions<'a> = &'a dyn Fn(&PlanName) -> Result<Vec<Arc<Plan>>, String>;

/// Plans that each run the next one twice have more paths than could ever be listed.
const MAX_LISTED_STEPS: usize = 10_000;

/// The key that shows that a call changes something, if it has one.
pub(super) fn guard_of(call: &Call) -> Option<&'static str> {
    if call.approval.is_some() {
        Some("approval")
    } else {
        call.undo.as_ref().map(|_| "compensate")
    }
}

/// The guard that the step at `path` has in any of the `roots`, with any of the `versions` of the
/// plans that those run.
pub(super) fn guard_in_any_version(
    roots: &[Arc<Plan>],
    versions: PlanVersions<'_>,
    path: &str,
) -> Result<Option<&'static str>, String> {
    let mut pending: Vec<_> = roots.iter().map(|root| (Arc::clone(root), path)).collect();
    let mut seen = BTreeSet::new();
    while let Some((plan, path)) = pending.pop() {
        let Some((step, rest)) = through_groups(&plan.body, path) else {
            continue;
        };
        if let Some(key) = step.call().and_then(guard_of) {
            return Ok(Some(key));
        }
        if let (Work::Plan(name, ..), Some(rest)) = (&step.work, rest)
            && seen.insert((name.clone(), rest))
        {
            pending.extend(versions(name)?.into_iter().map(|inner| (inner, rest)));
        }
    }
    Ok(None)
}

pub(super) fn step_at<'a>(program: &'a Program, path: &str) -> Option<&'a Step> {
    let mut found = through_groups(&program.root.body, path)?;
    while let (step, Some(rest)) = found {
        found = through_groups(inner_steps(program, step)?, rest)?;
    }
    Some(found.0)
}

/// Follows the path as far as one plan goes. Gives the step there, and what is left of the path.
fn through_groups<'a, 'p>(body: &'a Body, path: &'p str) -> Option<(&'a Step, Option<&'p str>)> {
    let (name, rest) = match path.split_once('.') {
        Some((name, rest)) => (name, Some(rest)),
        None => (path, None),
    };
    let step = without_repeat(body.steps.iter().find(|step| step.name.as_str() == name)?);
    match (&step.work, rest) {
        (Work::Group(inner, _), Some(rest)) => through_groups(inner, rest),
        _ => Some((step, rest)),
    }
}

/// Each call, with its path, the outermost first.
pub(super) fn call_steps(program: &Program) -> Vec<(String, &Call)> {
    let with_path = |outer: &str, step| {
        let step = without_repeat(step);
        (format!("{outer}{}", step.name), step)
    };
    let top = program.root.body.steps.iter();
    let mut steps: Vec<_> = top.map(|step| with_path("", step)).collect();
    let mut next = 0;
    while next < steps.len() && steps.len() < MAX_LISTED_STEPS {
        let (path, step) = &steps[next];
        if let Some(body) = inner_steps(program, step) {
            let outer = format!("{path}.");
            steps.extend(body.steps.iter().map(|inner| with_path(&outer, inner)));
        }
        next += 1;
    }
    let steps = steps.into_iter();
    steps
        .filter_map(|(path, step)| Some((path, step.call()?)))
        .collect()
}

/// A step with `repeat` compiles to two, of which the inner one does the work.
fn without_repeat(step: &Step) -> &Step {
    match &step.work {
        Work::Repeat(round, _) => &round.steps[0],
        _ => step,
    }
}

fn inner_steps<'a>(program: &'a Program, step: &'a Step) -> Option<&'a Body> {
    match &step.work {
        Work::Group(body, _) => Some(body),
        Work::Plan(name, ..) => Some(&program.plan(name).body),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn plan(name: &str, steps: Value) -> Arc<Plan> {
        let document = json!({"name": name, "steps": steps});
        Arc::new(Plan::compile(document.into()).unwrap())
    }

    #[test]
    fn a_guard_in_the_canary_of_a_nested_plan_is_found() {
        let call = json!({"agent": "a", "expect": "any"});
        let guarded = json!({"agent": "a", "expect": "any", "approval": {"role": "boss"}});
        let present = plan("q", json!({"pay": call, "look": call}));
        let canary = plan("q", json!({"pay": guarded, "look": call}));
        let versions = |_: &PlanName| -> Result<Vec<Arc<Plan>>, String> {
            Ok(vec![Arc::clone(&present), Arc::clone(&canary)])
        };
        let group = json!({"steps": {"inner": {"plan": "q"}}});
        let roots = [plan("p", json!({"outer": group}))];
        let guard_at = |path: &str| guard_in_any_version(&roots, &versions, path).unwrap();
        assert_eq!(guard_at("outer.inner.pay"), Some("approval"));
        assert_eq!(guard_at("outer.inner.look"), None);
    }
}
