//! Checks a plan against the agents that are pinned.

use super::Plan;
use super::problem::{Path, Problem, Severity};
use crate::base::{AgentName, did_you_mean};
use semver::{Version, VersionReq};
use std::collections::BTreeMap;
use std::str::FromStr;

/// `name`, or `name@^1.2`.
pub(crate) struct AgentRef {
    pub name: AgentName,
    range: Option<VersionReq>,
}

impl FromStr for AgentRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("${{") {
            return Err("this release does not support an expression as `agent`; use steps with `if`".into());
        }
        let (name, range) = text.split_once('@').map_or((text, None), |(name, range)| (name, Some(range)));
        let range = range.map(|range| {
            range.parse().map_err(|error| format!("`{range:.64}` is not a version range such as ^1.2 ({error})"))
        });
        Ok(Self { name: name.trim().parse()?, range: range.transpose()? })
    }
}

/// What a plan needs to know of a pin.
#[derive(Clone, Default)]
pub(crate) struct PinSnapshot {
    /// As the card writes it.
    pub version: String,
    pub semver: Option<Version>,
    pub skills: Vec<String>,
    pub disabled: bool,
}

impl Plan {
    pub(crate) fn check_agents(&self, pins: &BTreeMap<AgentName, PinSnapshot>) -> Vec<Problem> {
        let problem = |(step, call): (&super::Step, &super::Call)| {
            let path = Path::of_step(step.name.as_str());
            let AgentRef { name, range } = &call.agent;
            let about = |key: &str, what: String| Problem::new(&path.join(key), format!("{} {what}", path.subject()));
            let Some(pin) = pins.get(name) else {
                let register = format!("`muster agents add {name} URL` registers it");
                let nearest = did_you_mean(name.as_str(), pins.keys().map(AgentName::as_str));
                let help = if pins.is_empty() { register } else { format!("{register}; or else, {nearest}") };
                return Some(about("agent", format!("calls the agent `{name}`, which is not registered")).help(help));
            };
            if let Some(range) = range
                && !pin.semver.as_ref().is_some_and(|version| range.matches(version))
            {
                let what = format!("needs `{name}` at {range}, but the pinned card's version is `{:.64}`", pin.version);
                let help =
                    format!("change the range, or pin another card with `muster agents add {name} URL --replace`");
                return Some(about("agent", what).help(help));
            }
            if let Some(skill) = call.skill.as_ref().filter(|skill| !pin.skills.contains(skill)) {
                let what =
                    format!("asks for the skill `{skill:.64}`, which the pinned card of `{name}` does not offer");
                return Some(about("skill", what).help(did_you_mean(skill, pin.skills.iter().map(String::as_str))));
            }
            pin.disabled.then(|| Problem {
                severity: Severity::Warning,
                ..about("agent", format!("calls `{name}`, which is disabled, so its children will fail"))
                    .help(format!("`muster agents enable {name}` undoes that"))
            })
        };
        self.calls().filter_map(problem).collect()
    }
}
