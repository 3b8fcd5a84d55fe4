//! Checks a plan against the pinned agents: that each one is registered, is of the right kind and
//! version, and offers the skill that is asked of it.

use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Agents, Call, Contracts, Expect, Goal, Plan, Program, Step, Work, json};
use muster_base::{AgentName, Callee, CalleeKind, PlanName, did_you_mean};
use semver::{Version, VersionReq};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The agents, models and tool servers that a plan may call.
pub(crate) type Pins = BTreeMap<AgentName, PinSnapshot>;

/// An agent as a plan names it: `name`, or `name@^1.2` to require a version.
pub struct AgentRef {
    pub name: AgentName,
    range: Option<VersionReq>,
    path: KeyPath,
}

/// What a plan needs to know of a pin.
#[derive(Clone, Default)]
pub struct PinSnapshot {
    /// The version as the card writes it.
    pub version: String,
    /// The same version, if it is a semantic version.
    pub semver: Option<Version>,
    /// The ids of an agent's skills, or the names of the tools that are allowed at a server.
    pub skills: Vec<String>,
    /// `None` if there is no card, as in a plan's tests.
    pub contracts: Option<Arc<Contracts>>,
    pub disabled: bool,
    pub drifted: bool,
    /// Only its name is known, as when a folder is checked without its lock file. It may have any
    /// version and any skill.
    pub is_unseen: bool,
    /// `None` if there is no card.
    pub kind: Option<CalleeKind>,
    /// The card's description of each skill, by its id. The agent's own is under the empty string.
    pub descriptions: Arc<BTreeMap<String, String>>,
}

impl PinSnapshot {
    /// Whether a step that names only a skill may choose this pin.
    fn is_enabled_agent(&self) -> bool {
        !self.disabled && self.kind.unwrap_or_default() == CalleeKind::Agent
    }

    fn skill_hint(&self, wrong: &str) -> String {
        did_you_mean(wrong, self.skills.iter().map(String::as_str))
    }
}

impl Goal {
    /// Checks everything in the goal's `among`.
    fn check_agents(&self, step: &Step, pins: &Pins) -> Vec<Problem> {
        let check = |(index, Callee { name, tool }): (usize, &Callee)| {
            let is_server = tool.is_some()
                || pins
                    .get(name)
                    .is_some_and(|pin| pin.kind == Some(CalleeKind::Tools));
            let kind = if is_server {
                CalleeKind::Tools
            } else {
                CalleeKind::Agent
            };
            let reference = AgentRef {
                name: name.clone(),
                range: None,
                path: self.path.join("among").join(index),
            };
            reference.check(kind, tool.as_ref(), step, pins)
        };
        self.among.iter().enumerate().filter_map(check).collect()
    }
}

impl AgentRef {
    pub fn read(value: &Value, path: KeyPath) -> Result<Self, Problem> {
        let text = json::to_text(value);
        let (name, range) = match text.split_once('@') {
            Some((name, range)) => (name, Some(range)),
            None => (text.as_str(), None),
        };
        let invalid = |why: String| Problem::invalid_value(&path, why);
        let parse_range = |range: &str| {
            range.parse().map_err(|error| {
                invalid(format!(
                    "`{range:.64}` is not a version range such as ^1.2 ({error})"
                ))
            })
        };
        Ok(Self {
            name: name.trim().parse().map_err(invalid)?,
            range: range.map(parse_range).transpose()?,
            path,
        })
    }

    /// The first error or warning about calling this name as a `kind`. For a tool server, `skill`
    /// is the name of the tool.
    fn check(
        &self,
        kind: CalleeKind,
        skill: Option<&String>,
        step: &Step,
        pins: &Pins,
    ) -> Option<Problem> {
        let name = &self.name;
        let Some(pin) = pins.get(name) else {
            return Some(self.not_registered(kind, pins));
        };
        if let Some(actual) = pin.kind.filter(|actual| *actual != kind) {
            let what = format!(
                "calls `{name}` as {}, but it is {}",
                kind.with_article(),
                actual.with_article()
            );
            let help = format!("use the key `{}`", actual.step_key());
            return Some(Problem::about(&self.path, what).help(help));
        }
        if pin.is_unseen {
            return None;
        }
        let missing_skill = skill.filter(|skill| !pin.skills.contains(skill));
        if kind == CalleeKind::Tools {
            // Without a card, nothing says which tools the server has.
            if pin.kind.is_none() && pin.skills.is_empty() {
                return None;
            }
            if let Some(tool) = missing_skill {
                let what = format!(
                    "calls the tool `{tool:.64}`, which is not one of those that are allowed at \
                     `{name}`"
                );
                return Some(Problem::about(&self.path, what).help(pin.skill_hint(tool)));
            }
        }
        if let Some(problem) = self.wrong_version(pin) {
            return Some(problem);
        }
        if let Some(skill) = missing_skill {
            let what = format!(
                "asks for the skill `{skill:.64}`, which the pinned card of `{name}` does not offer"
            );
            return Some(
                Problem::about(&step.path.join("skill"), what).help(pin.skill_hint(skill)),
            );
        }
        self.unavailable_warning(pin)
    }

    fn not_registered(&self, kind: CalleeKind, pins: &Pins) -> Problem {
        let name = &self.name;
        let command = match kind {
            CalleeKind::Agent => format!("agents add {name} URL"),
            CalleeKind::Model => format!("models add {name} --base-url URL --model ID"),
            CalleeKind::Tools => format!("tools add {name} --url URL"),
        };
        let mut help = format!("`muster {command}` registers it");
        if !pins.is_empty() {
            let hint = did_you_mean(name.as_str(), pins.keys().map(AgentName::as_str));
            help += &format!("; or else, {hint}");
        }
        let what = format!(
            "calls the {} `{name}`, which is not registered",
            kind.noun()
        );
        Problem::about(&self.path, what).help(help)
    }

    fn wrong_version(&self, pin: &PinSnapshot) -> Option<Problem> {
        let range = self.range.as_ref()?;
        if pin
            .semver
            .as_ref()
            .is_some_and(|version| range.matches(version))
        {
            return None;
        }
        let name = &self.name;
        let what = format!(
            "needs `{name}` at {range}, but the pinned card's version is `{:.64}`",
            pin.version
        );
        let help = format!(
            "change the range, or pin another card with `muster agents add {name} URL --replace`"
        );
        Some(Problem::about(&self.path, what).help(help))
    }

    fn unavailable_warning(&self, pin: &PinSnapshot) -> Option<Problem> {
        let name = &self.name;
        let warning = |state: &str, help: String| {
            Problem::about(&self.path, format!("calls `{name}`, which {state}"))
                .help(help)
                .into_warning()
        };
        if pin.disabled {
            let help = format!("`muster agents enable {name}` undoes that");
            Some(warning("is disabled, so its children will fail", help))
        } else if pin.drifted {
            let help = format!("`muster agents diff {name}` shows how");
            Some(warning("has drifted, so its children will wait", help))
        } else {
            None
        }
    }
}

impl Call {
    /// The agents that the step names, in `agent` or in `among`.
    pub(crate) fn references(&self) -> &[AgentRef] {
        match &self.agents {
            Agents::Listed(references) | Agents::Chosen(_, references) => references,
            Agents::Offering | Agents::Same => &[],
        }
    }

    /// Checks that each of `references` can take this call, which is that of `step`.
    fn check_references(&self, references: &[AgentRef], step: &Step, pins: &Pins) -> Vec<Problem> {
        references
            .iter()
            .filter_map(|reference| reference.check(self.kind, self.skill.as_ref(), step, pins))
            .collect()
    }

    /// A step that names only a skill needs at least one agent that offers it.
    fn check_skill_is_offered(&self, step: &Step, pins: &Pins) -> Option<Problem> {
        let skill = self.skill.as_ref()?;
        let may_offer_it = |pin: &PinSnapshot| pin.is_unseen && pin.is_enabled_agent();
        if !self.agents_offering_skill(pins)?.is_empty() || pins.values().any(may_offer_it) {
            return None;
        }
        let offered: BTreeSet<_> = pins
            .values()
            .filter(|pin| pin.is_enabled_agent())
            .flat_map(|pin| &pin.skills)
            .map(String::as_str)
            .collect();
        let what = format!("asks for the skill `{skill:.64}`, which no enabled agent offers");
        Some(Problem::about(&step.path.join("skill"), what).help(did_you_mean(skill, offered)))
    }

    /// A step with no `expect` needs the card of each of its agents to publish an output schema.
    fn check_schema_is_published(&self, step: &Step, pins: &Pins) -> Option<Problem> {
        if !matches!(step.expect, Expect::Published) {
            return None;
        }
        let agents = self.agents_offering_skill(pins).unwrap_or_else(|| {
            self.references()
                .iter()
                .map(|reference| reference.name.clone())
                .collect()
        });
        let lacks_schema = |name: &&AgentName| {
            let contracts = pins.get(*name).and_then(|pin| pin.contracts.as_ref());
            contracts.is_some_and(|contracts| contracts.output(self.skill.as_deref()).is_none())
        };
        let agent = agents.iter().find(lacks_schema)?;
        let what = format!(
            "does not say what to expect from its agent, and nor does the card of `{agent}`"
        );
        let help = "add `expect:` with a JSON Schema, the path of one, `text`, `parts` or `any`";
        Some(Problem::about(&step.path, what).on_key().help(help))
    }

    /// Checks the agents of this call's `compensate`.
    fn check_undo(&self, pins: &Pins) -> Vec<Problem> {
        let Some(undo_step) = &self.undo else {
            return Vec::new();
        };
        let Some(undo_call) = undo_step.call() else {
            return Vec::new();
        };
        let references = match undo_call.agents {
            Agents::Same => self.references(),
            _ => undo_call.references(),
        };
        undo_call.check_references(references, undo_step, pins)
    }

    /// The agents that offer the step's skill, in name order. `None` if the step names its agents.
    fn agents_offering_skill(&self, pins: &Pins) -> Option<Vec<AgentName>> {
        if !matches!(self.agents, Agents::Offering) {
            return None;
        }
        let skill = self.skill.as_ref()?;
        let offering = pins
            .iter()
            .filter(|(_, pin)| pin.is_enabled_agent() && pin.skills.contains(skill));
        Some(offering.map(|(name, _)| name.clone()).collect())
    }
}

impl Plan {
    /// Each name that this plan calls, and as what. A goal does not say as what.
    pub fn callees(&self) -> Vec<(&AgentName, Option<CalleeKind>)> {
        let with_kind = |step| {
            let kind = Step::call(step).map(|call| call.kind);
            step.callees().map(move |name| (name, kind))
        };
        self.declared_steps().flat_map(with_kind).collect()
    }

    /// The stored plans that this plan's own steps run.
    pub fn stored_plans(&self) -> impl Iterator<Item = &PlanName> {
        self.declared_steps().filter_map(|step| match &step.work {
            Work::Plan(name, ..) => Some(name),
            _ => None,
        })
    }

    /// The errors and warnings about the agents that this plan calls, without those of nested
    /// plans.
    pub fn check_agents(&self, pins: &Pins) -> Vec<Problem> {
        let steps = self.body.all_steps();
        let mut problems = Vec::new();
        for step in &steps {
            if let Work::Goal(_, goal) = &step.work {
                problems.extend(goal.check_agents(step, pins));
            }
        }
        for step in steps {
            let Some(call) = step.call() else { continue };
            problems.extend(call.check_references(call.references(), step, pins));
            problems.extend(call.check_skill_is_offered(step, pins));
            problems.extend(call.check_schema_is_published(step, pins));
            // An undo that goes to the same agent would repeat the problems of the call itself.
            let mut undo_problems = call.check_undo(pins);
            undo_problems.retain(|new| problems.iter().all(|old| old.message != new.message));
            problems.extend(undo_problems);
        }
        problems
    }
}

impl Program {
    /// The errors and warnings about the agents that the root and its nested plans call.
    pub fn check_agents(&self, pins: &Pins) -> Vec<Problem> {
        let mut problems = self.root.check_agents(pins);
        for nested in self.nested.values() {
            for problem in nested.plan.check_agents(pins) {
                problems.push(problem.in_nested_plan(&nested.plan, &nested.entry));
            }
        }
        problems
    }

    /// Why a running task cannot move from the agent's `old` pin to its `new` one: the first
    /// problem that the program has only with the new pin. `None` if it can move.
    pub fn pin_incompatibility(
        &self,
        agent: &AgentName,
        old: &PinSnapshot,
        new: &PinSnapshot,
    ) -> Option<String> {
        // A task chose its agents for each skill when it started, so a skill that the agent has
        // gained since does not matter.
        let mut new = new.clone();
        new.skills.retain(|skill| old.skills.contains(skill));
        let messages_with = |pin| {
            let pins = Pins::from([(agent.clone(), pin)]);
            self.check_agents(&pins)
                .into_iter()
                .map(|problem| problem.message)
        };
        let old_messages: Vec<_> = messages_with(old.clone()).collect();
        messages_with(new).find(|message| !old_messages.contains(message))
    }

    /// Every call, at any depth, undos included.
    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.all_steps()
            .flat_map(|step| std::iter::once(step).chain(step.undo()))
            .filter_map(Step::call)
    }

    /// For each skill that a step names without an agent, the agents that offer it.
    pub fn agents_by_skill(&self, pins: &Pins) -> BTreeMap<String, Vec<AgentName>> {
        self.calls()
            .filter_map(|call| Some((call.skill.clone()?, call.agents_offering_skill(pins)?)))
            .collect()
    }

    /// Every agent that a task which started now might call.
    pub fn agents(&self, pins: &Pins) -> BTreeSet<AgentName> {
        let mut agents: BTreeSet<_> = self.all_steps().flat_map(Step::callees).cloned().collect();
        let undos = self.all_steps().filter_map(Step::undo);
        agents.extend(undos.flat_map(Step::callees).cloned());
        agents.extend(self.agents_by_skill(pins).into_values().flatten());
        agents
    }
}
