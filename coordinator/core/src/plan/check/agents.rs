//! Checks a plan against the agents that are pinned.

use crate::plan::problem::{KeyPath, Problem, Severity};
use crate::plan::{Agents, Call, Contracts, Expect, Plan, Program, Step};
use crate::plan::{Goal, Work};
use muster_base::{AgentName, did_you_mean};
use muster_base::{Callee, Kind};
use semver::{Version, VersionReq};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) type Pins = BTreeMap<AgentName, PinSnapshot>;

/// `name`, or `name@^1.2`.
pub struct AgentRef {
    pub name: AgentName,
    range: Option<VersionReq>,
    path: KeyPath,
}

/// What a plan needs to know of a pin.
#[derive(Clone, Default)]
pub struct PinSnapshot {
    /// As the card writes it.
    pub version: String,
    pub semver: Option<Version>,
    pub skills: Vec<String>,
    /// `None` where there is no card to go by, as in a plan's tests.
    pub contracts: Option<Arc<Contracts>>,
    pub disabled: bool,
    pub drifted: bool,
    /// `None` where there is no card to go by.
    pub kind: Option<Kind>,
    /// What each skill does, in its card's words. Under the empty name is what the agent does.
    pub blurbs: Arc<BTreeMap<String, String>>,
}

impl PinSnapshot {
    /// Whether a step that names only a skill may find it.
    fn takes_any_work(&self) -> bool {
        !self.disabled && self.kind.unwrap_or_default() == Kind::Agent
    }
}

impl Goal {
    fn check(&self, step: &Step, pins: &Pins) -> Vec<Problem> {
        let check = |(at, Callee { name, tool }): (usize, &Callee)| {
            let is_server = tool.is_some()
                || pins
                    .get(name)
                    .is_some_and(|pin| pin.kind == Some(Kind::Tools));
            let reference = AgentRef {
                name: name.clone(),
                range: None,
                path: self.path.join("among").join(at),
            };
            reference.check(
                if is_server { Kind::Tools } else { Kind::Agent },
                tool.as_ref(),
                step,
                pins,
            )
        };
        self.among.iter().enumerate().filter_map(check).collect()
    }
}

impl AgentRef {
    pub fn read(written: &Value, path: KeyPath) -> Result<Self, Problem> {
        let text = written
            .as_str()
            .map_or_else(|| written.to_string(), str::to_owned);
        let (name, range) = text
            .split_once('@')
            .map_or((&*text, None), |(name, range)| (name, Some(range)));
        let wrong = |why: String| Problem::new(&path, format!("{}: {why}", path.subject()));
        let range = range.map(|range| {
            range.parse().map_err(|error| {
                wrong(format!(
                    "`{range:.64}` is not a version range such as ^1.2 ({error})"
                ))
            })
        });
        Ok(Self {
            name: name.trim().parse().map_err(wrong)?,
            range: range.transpose()?,
            path,
        })
    }

    fn check(
        &self,
        kind: Kind,
        skill: Option<&String>,
        step: &Step,
        pins: &Pins,
    ) -> Option<Problem> {
        let Self { name, range, path } = self;

        let Some(pin) = pins.get(name) else {
            let how = [
                "agents add NAME URL",
                "models add NAME --base-url URL --model ID",
                "tools add NAME --url URL",
            ][kind as usize];
            let register = format!(
                "`muster {}` registers it",
                how.replace("NAME", name.as_str())
            );
            let nearest = did_you_mean(name.as_str(), pins.keys().map(AgentName::as_str));
            let help = if pins.is_empty() {
                register
            } else {
                format!("{register}; or else, {nearest}")
            };
            return Some(
                Problem::about(
                    path,
                    format!(
                        "calls the {} `{name}`, which is not registered",
                        kind.noun()
                    ),
                )
                .help(help),
            );
        };
        if let Some(other) = pin.kind.filter(|other| *other != kind) {
            let what = format!(
                "calls `{name}` as {}, but it is {}",
                kind.with_article(),
                other.with_article()
            );
            return Some(Problem::about(path, what).help(format!("use the key `{}`", other.key())));
        } else if kind == Kind::Tools && pin.kind.is_none() && pin.skills.is_empty() {
            return None;
        } else if let Some(tool) =
            skill.filter(|tool| kind == Kind::Tools && !pin.skills.contains(tool))
        {
            let what = format!(
                "calls the tool `{tool:.64}`, which is not one of those that are allowed at `{name}`"
            );
            return Some(
                Problem::about(path, what)
                    .help(did_you_mean(tool, pin.skills.iter().map(String::as_str))),
            );
        }
        if let Some(range) = range
            && !pin
                .semver
                .as_ref()
                .is_some_and(|version| range.matches(version))
        {
            let what = format!(
                "needs `{name}` at {range}, but the pinned card's version is `{:.64}`",
                pin.version
            );
            let help = format!(
                "change the range, or pin another card with `muster agents add {name} URL --replace`"
            );
            return Some(Problem::about(path, what).help(help));
        }
        if let Some(skill) = skill.filter(|skill| !pin.skills.contains(skill)) {
            let what = format!(
                "asks for the skill `{skill:.64}`, which the pinned card of `{name}` does not offer"
            );
            return Some(
                Problem::about(&step.path.join("skill"), what)
                    .help(did_you_mean(skill, pin.skills.iter().map(String::as_str))),
            );
        }
        let (trouble, help) = match (pin.disabled, pin.drifted) {
            (true, _) => (
                "is disabled, so its children will fail",
                format!("`muster agents enable {name}` undoes that"),
            ),
            (_, true) => (
                "has drifted, so its children will wait",
                format!("`muster agents diff {name}` shows how"),
            ),
            _ => return None,
        };
        let problem = Problem::about(path, format!("calls `{name}`, which {trouble}"));
        Some(Problem {
            severity: Severity::Warning,
            ..problem.help(help)
        })
    }
}

impl Call {
    pub(crate) fn references(&self) -> &[AgentRef] {
        match &self.agents {
            Agents::Listed(references) | Agents::Chosen(_, references) => references,
            Agents::Offering | Agents::Same => &[],
        }
    }

    /// A step with no `expect` needs a schema from each of its agents.
    fn check_published(&self, step: &Step, pins: &Pins) -> Option<Problem> {
        if !matches!(step.expect, Expect::Published) {
            return None;
        }
        let agents = self.offering(pins).unwrap_or_else(|| {
            self.references()
                .iter()
                .map(|one| one.name.clone())
                .collect()
        });
        let gives_none =
            |contracts: &Arc<Contracts>| contracts.output(self.skill.as_deref()).is_none();
        let silent = agents.iter().find(|name| {
            pins.get(*name)
                .is_some_and(|pin| pin.contracts.as_ref().is_some_and(gives_none))
        })?;
        let what = format!(
            "does not say what to expect from its agent, and nor does the card of `{silent}`"
        );
        let help = "add `expect:` with a JSON Schema, the path of one, `text`, `parts` or `any`";
        Some(Problem::about(&step.path, what).on_key().help(help))
    }

    /// For a step that names only a skill: the agents that offer it, in name order.
    fn offering(&self, pins: &Pins) -> Option<Vec<AgentName>> {
        let skill = self
            .skill
            .as_ref()
            .filter(|_| matches!(self.agents, Agents::Offering))?;
        Some(
            pins.iter()
                .filter(|(_, pin)| pin.takes_any_work() && pin.skills.contains(skill))
                .map(|(name, _)| name.clone())
                .collect(),
        )
    }
}

impl Plan {
    pub fn check_agents(&self, pins: &Pins) -> Vec<Problem> {
        let mut problems = Vec::new();
        for step in self.body.all_steps() {
            if let Work::Goal(_, goal) = &step.work {
                problems.extend(goal.check(step, pins));
            }
        }
        for (step, call) in self
            .body
            .all_steps()
            .into_iter()
            .filter_map(|step| Some((step, step.call()?)))
        {
            problems.extend(
                call.references()
                    .iter()
                    .filter_map(|one| one.check(call.kind, call.skill.as_ref(), step, pins)),
            );
            if let (Some(skill), Some([])) = (&call.skill, call.offering(pins).as_deref()) {
                let offered: BTreeSet<_> = pins
                    .values()
                    .filter(|pin| pin.takes_any_work())
                    .flat_map(|pin| &pin.skills)
                    .map(String::as_str)
                    .collect();
                let what =
                    format!("asks for the skill `{skill:.64}`, which no enabled agent offers");
                problems.push(
                    Problem::about(&step.path.join("skill"), what)
                        .help(did_you_mean(skill, offered)),
                );
            }
            problems.extend(call.check_published(step, pins));
            if let Some((undo, back)) = call
                .undo
                .as_ref()
                .and_then(|undo| Some((undo, undo.call()?)))
            {
                let doers = if matches!(back.agents, Agents::Same) {
                    call
                } else {
                    back
                };
                let found = doers
                    .references()
                    .iter()
                    .filter_map(|one| one.check(back.kind, back.skill.as_ref(), undo, pins));
                let new: Vec<_> = found
                    .filter(|new| problems.iter().all(|old| old.message != new.message))
                    .collect();
                problems.extend(new);
            }
        }
        problems
    }
}

impl Program {
    pub fn check_agents(&self, pins: &Pins) -> Vec<Problem> {
        let nested = self.nested.values().flat_map(|(plan, entry)| {
            plan.check_agents(pins)
                .into_iter()
                .map(|problem| problem.within(plan, entry))
        });
        self.root
            .check_agents(pins)
            .into_iter()
            .chain(nested)
            .collect()
    }

    /// What would be wrong with the agent's `new` pin, that is not with its `old`.
    pub fn misfit(
        &self,
        agent: &AgentName,
        old: &PinSnapshot,
        new: &PinSnapshot,
    ) -> Option<String> {
        // A skill that it has gained brings it no work from a task that has begun.
        let skills = new
            .skills
            .iter()
            .filter(|skill| old.skills.contains(skill))
            .cloned()
            .collect();
        let problems = |pin| {
            self.check_agents(&Pins::from([(agent.clone(), pin)]))
                .into_iter()
                .map(|problem| problem.message)
        };
        let known: Vec<_> = problems(old.clone()).collect();
        problems(PinSnapshot {
            skills,
            ..new.clone()
        })
        .find(|problem| !known.contains(problem))
    }

    /// Every call, at any depth, undos included.
    fn calls(&self) -> impl Iterator<Item = &Call> {
        let direct = self
            .plans()
            .flat_map(|plan| plan.body.all_steps())
            .filter_map(Step::call);
        direct
            .flat_map(|call| [Some(call), call.undo.as_ref().and_then(Step::call)])
            .flatten()
    }

    /// The agents of each skill that a step names with no agent.
    pub fn offers(&self, pins: &Pins) -> BTreeMap<String, Vec<AgentName>> {
        self.calls()
            .filter_map(|call| Some((call.skill.clone()?, call.offering(pins)?)))
            .collect()
    }

    /// Every agent that a task which started now might call.
    pub fn agents(&self, pins: &Pins) -> BTreeSet<AgentName> {
        let referred = self
            .calls()
            .flat_map(Call::references)
            .map(|reference| reference.name.clone());
        let goals = self
            .plans()
            .flat_map(|plan| plan.body.all_steps())
            .flat_map(Step::callees)
            .cloned();
        referred
            .chain(goals)
            .chain(self.offers(pins).into_values().flatten())
            .collect()
    }
}
