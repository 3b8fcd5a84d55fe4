//! What a new card would change: in the agent, and for the stored plans.

use crate::service::plans::new_problems;
use agent_card::{Aspect, Difference};
use muster_base::{AgentName, PlanName, json_schemas};
use muster_core::plan::Program;
use muster_engine::registry::{Agent, Catalogue, Change, Sighting, between_cards, between_pins};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    #[schemars(with = "Vec<json_schemas::Difference>")]
    pub changes: Vec<Difference>,
    /// What would be wrong with each plan that could no longer run.
    pub breaks: Vec<String>,
    /// Plans that name only a skill, and would begin to send it work.
    pub joins: BTreeSet<PlanName>,
    /// Why the card cannot be approved as it is.
    pub obstacle: Option<String>,
}

/// Whether it takes a person who has seen it.
pub(crate) fn is_grave(change: &Difference) -> bool {
    matches!(change.aspect, Aspect::Endpoint | Aspect::Authentication)
}

/// Each plan that would find the agent by a skill alone, with that skill.
fn finders_of(catalogue: &Catalogue, agent: &AgentName) -> BTreeSet<(PlanName, String)> {
    let programs = catalogue
        .plans
        .values()
        .filter_map(|stored| Program::link(stored.plan().ok()?, catalogue).ok());
    let finds = |program: Program| {
        let offers = program
            .offers(&catalogue.snapshots)
            .into_iter()
            .filter(|(_, agents)| agents.contains(agent));
        offers.map(move |(skill, _)| (program.root.name.clone(), skill))
    };
    programs.flat_map(finds).collect()
}

impl Comparison {
    pub fn of(catalogue: &Catalogue, name: &AgentName, agent: &Agent, seen: &Sighting) -> Self {
        match seen {
            Sighting::Unusable { card, why, .. } => Self {
                changes: between_cards(&agent.pin.card, card),
                obstacle: Some(why.clone()),
                ..Self::default()
            },
            Sighting::Usable(pin) => {
                let after =
                    catalogue.with([Change::pinned(name, &Arc::clone(pin), &agent.pace, false)]);
                let joins = (&finders_of(&after, name) - &finders_of(catalogue, name))
                    .into_iter()
                    .map(|(plan, _)| plan)
                    .collect();
                Self {
                    changes: between_pins(&agent.pin, pin),
                    breaks: new_problems(catalogue, &after),
                    joins,
                    obstacle: None,
                }
            }
        }
    }

    /// Whether a policy may let it through.
    pub fn is_compatible(&self) -> bool {
        let is_harmless =
            self.obstacle.is_none() && self.breaks.is_empty() && self.joins.is_empty();
        is_harmless && self.changes.iter().all(|change| change.compatible)
    }

    /// The aspects that have changed.
    pub fn gist(&self) -> String {
        let mut aspects: Vec<_> = self
            .changes
            .iter()
            .map(|change| change.aspect.to_string())
            .collect();
        aspects.dedup();
        self.obstacle
            .clone()
            .filter(|_| aspects.is_empty())
            .unwrap_or_else(|| aspects.join(", "))
    }
}
