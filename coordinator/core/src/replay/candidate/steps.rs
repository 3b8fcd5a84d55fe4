//! Finds steps by their paths, as reports write them: `review.score` is the step `score` in the
//! group or the stored plan `review`. The steps that a goal's model proposes have none here.

use crate::plan::{Agents, Body, Call, Plan, Program, Step, Work};
use muster_base::{AgentName, CalleeKind, PlanName};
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

/// A step that names only a skill may go to any agent.
pub(super) fn may_go_to(call: &Call, agent: &AgentName) -> bool {
    let mut named = call.references().iter();
    call.kind == CalleeKind::Agent
        && (matches!(call.agents, Agents::Offering) || named.any(|it| it.name == *agent))
}

/// What the versions of a plan have at one path.
#[derive(Default)]
pub(super) struct StepVersions {
    /// The guard that any of them has there.
    pub guard: Option<&'static str>,
    /// Some version has no call to the agent there.
    is_missing: bool,
    /// The skills that the others ask for. `None` stands for a call that names no skill.
    skills: BTreeSet<Option<String>>,
}

impl StepVersions {
    /// Looks in each of the `roots`, with each of the `versions` of the plans that those run.
    pub(super) fn at(
        roots: &[Arc<Plan>],
        versions: PlanVersions<'_>,
        agent: &AgentName,
        path: &str,
    ) -> Result<Self, String> {
        let mut found = Self::default();
        let mut pending: Vec<_> = roots.iter().map(|root| (Arc::clone(root), path)).collect();
        let mut seen = BTreeSet::new();
        while let Some((plan, path)) = pending.pop() {
            match through_groups(&plan.body, path).map(|(step, rest)| (&step.work, rest)) {
                Some((Work::Plan(name, ..), Some(rest))) => {
                    if seen.insert((name.clone(), rest)) {
                        pending.extend(versions(name)?.into_iter().map(|inner| (inner, rest)));
                    }
                }
                Some((Work::Call(call), _)) => {
                    found.guard = found.guard.or(guard_of(call));
                    found.is_missing |= !may_go_to(call, agent);
                    found.skills.insert(call.skill.clone());
                }
                _ => found.is_missing = true,
            }
        }
        Ok(found)
    }

    /// Whether a recorded call for this skill may be a guarded step's now, under another path.
    ///
    /// An equal skill alone does not show that, since one skill may both read and write. So some
    /// version must also have ceased to make the call at this path.
    pub(super) fn may_have_moved_to(
        &self,
        guarded_skills: &BTreeSet<Option<String>>,
        skill: Option<&str>,
    ) -> bool {
        let has_left = self.is_missing || self.skills.iter().any(|it| it.as_deref() != skill);
        let may_be_same =
            |it: &Option<String>| it.is_none() || skill.is_none() || it.as_deref() == skill;
        has_left && guarded_skills.iter().any(may_be_same)
    }
}

/// The skills for which a guarded step may call the agent: in any of the `roots`, or in any of the
/// `versions` of the plans that those run.
pub(super) fn guarded_skills(
    roots: &[Arc<Plan>],
    versions: PlanVersions<'_>,
    agent: &AgentName,
) -> Result<BTreeSet<Option<String>>, String> {
    let mut skills = BTreeSet::new();
    let mut plans = roots.to_vec();
    let mut seen = BTreeSet::new();
    while let Some(plan) = plans.pop() {
        let mut steps: Vec<_> = plan.body.steps.iter().collect();
        while let Some(step) = steps.pop() {
            match &without_repeat(step).work {
                Work::Call(call) if guard_of(call).is_some() && may_go_to(call, agent) => {
                    skills.insert(call.skill.clone());
                }
                Work::Group(body, _) => steps.extend(body.steps.iter()),
                Work::Plan(name, ..) if seen.insert(name.clone()) => plans.extend(versions(name)?),
                _ => {}
            }
        }
    }
    Ok(skills)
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
        let agent: AgentName = "a".parse().unwrap();
        let guard_at = |path: &str| {
            StepVersions::at(&roots, &versions, &agent, path)
                .unwrap()
                .guard
        };
        assert_eq!(guard_at("outer.inner.pay"), Some("approval"));
        assert_eq!(guard_at("outer.inner.look"), None);
    }

    #[test]
    fn a_call_may_have_moved_only_if_it_left_its_path_and_a_guarded_step_has_its_skill() {
        let call = |skill: &str| json!({"agent": "a", "skill": skill, "expect": "any"});
        let mut guarded = call("write");
        guarded["approval"] = json!({"role": "boss"});
        let old = json!({"save": call("write"), "draft": call("write"), "look": call("read")});
        let new = json!({"store": guarded, "draft": call("write"), "see": call("read")});
        let (old, new) = (plan("q", old), plan("q", new));
        let versions = |_: &PlanName| -> Result<Vec<Arc<Plan>>, String> {
            Ok(vec![Arc::clone(&old), Arc::clone(&new)])
        };
        let roots = [plan("p", json!({"inner": {"plan": "q"}}))];
        let agent: AgentName = "a".parse().unwrap();
        let skills = guarded_skills(&roots, &versions, &agent).unwrap();
        let has_moved = |path: &str, skill: Option<&str>| {
            let step = StepVersions::at(&roots, &versions, &agent, path).unwrap();
            step.may_have_moved_to(&skills, skill)
        };
        assert!(has_moved("inner.save", Some("write")));
        assert!(has_moved("inner.save", None));
        assert!(!has_moved("inner.draft", Some("write")));
        assert!(!has_moved("inner.look", Some("read")));
    }
}
