//! Reports on the versions of agents and plans. They read tasks' rows, and no events.
//!
//! | Module | Answers |
//! |---|---|
//! | `counts` | How many tasks could still use a version? |
//! | `in_use` | Which versions does this agent or plan have, and can an old one be shut down? |
//! | `unfit` | Which tasks cannot move to the present version? |
//! | `comparison` | How have its versions done over one period? |
//! | `figures` | What is compared |

pub(in crate::service) mod comparison;
pub(in crate::service) mod counts;
pub(in crate::service) mod figures;
pub(in crate::service) mod in_use;
pub(in crate::service) mod unfit;

use muster_base::{AgentName, Moment, PlanName};
use muster_engine::registry::Catalogue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that has versions. Models and tool servers count as agents.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Versioned {
    Agent(AgentName),
    Plan(PlanName),
}

/// Which tasks a version gets.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VersionRole {
    /// New tasks, apart from a canary's share.
    Present,
    /// A share of new tasks.
    Canary,
    /// No new tasks. It was replaced, or was a canary that has been rolled back.
    Earlier,
}

/// A canary that is running.
struct RunningCanary {
    revision: usize,
    since: Moment,
}

impl Versioned {
    /// All that have a canary now.
    fn with_canaries(catalogue: &Catalogue) -> impl Iterator<Item = Self> {
        let agents = catalogue.agents.iter();
        let agents = agents.filter(|(_, agent)| agent.canary.is_some());
        let plans = catalogue.plan_canaries.keys().cloned().map(Self::Plan);
        agents
            .map(|(name, _)| Self::Agent(name.clone()))
            .chain(plans)
    }

    /// `None` if the name has been removed.
    fn present_revision(&self, catalogue: &Catalogue) -> Option<usize> {
        match self {
            Self::Agent(name) => catalogue.agent_revision(catalogue.agents.get(name)?.pin_id),
            Self::Plan(name) => catalogue.plan_revision(name, catalogue.plans.get(name)?.digest),
        }
    }

    fn canary(&self, catalogue: &Catalogue) -> Option<RunningCanary> {
        Some(match self {
            Self::Agent(name) => {
                let canary = catalogue.agents.get(name)?.canary.as_ref()?;
                RunningCanary {
                    revision: catalogue.agent_revision(canary.pin_id)?,
                    since: canary.since,
                }
            }
            Self::Plan(name) => {
                let canary = catalogue.plan_canaries.get(name)?;
                RunningCanary {
                    revision: catalogue.plan_revision(name, canary.plan.digest)?,
                    since: canary.since,
                }
            }
        })
    }

    fn role_of(&self, revision: usize, catalogue: &Catalogue) -> VersionRole {
        let canary = self.canary(catalogue);
        if self.present_revision(catalogue) == Some(revision) {
            VersionRole::Present
        } else if canary.is_some_and(|canary| canary.revision == revision) {
            VersionRole::Canary
        } else {
            VersionRole::Earlier
        }
    }
}
