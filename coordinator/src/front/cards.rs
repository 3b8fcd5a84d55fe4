//! The coordinator's own cards, made from the catalogue as it is now.

use super::{Front, guard};
use crate::base::PlanName;
use crate::registry::StoredPlan;
use a2a_types::{COORDINATION_URI, Metadata};
use agent_card::{AgentCard, Extension, Skill};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header::HOST};
use std::sync::Arc;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) async fn of_coordinator(State(front): State<Arc<Front>>, headers: HeaderMap) -> Json<AgentCard> {
    let description = "A durable coordinator. Each skill is a plan; pick one with `message.metadata.skillId`.";
    let mut card = front.card("Muster", description, VERSION, "", &headers);
    card.skills =
        front.service.runtime.registry.catalogue().plans.iter().map(|(name, plan)| skill(name, plan)).collect();
    Json(card)
}

pub(super) async fn of_plan(
    State(front): State<Arc<Front>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<AgentCard>, (StatusCode, &'static str)> {
    let catalogue = front.service.runtime.registry.catalogue();
    let missing =
        (StatusCode::NOT_FOUND, "There is no such plan. The card at /.well-known/agent-card.json lists them.\n");
    let (name, plan) = catalogue.plans.get_key_value(name.as_str()).ok_or(missing)?;
    let skill = skill(name, plan);
    // The version changes with the plan, which is what a caller that pins this card wants to notice.
    let version = format!("{VERSION}+{}", hex::encode(&plan.digest.0[..6]));
    let mut card = front.card(name.as_str(), &skill.description, &version, &format!("/plans/{name}"), &headers);
    card.skills = vec![skill];
    Ok(Json(card))
}

fn skill(name: &PlanName, plan: &StoredPlan) -> Skill {
    let description = plan.description().map_or_else(|| format!("Runs the plan `{name}`."), str::to_owned);
    Skill { id: name.to_string(), name: name.to_string(), description, tags: vec!["plan".into()], ..Skill::default() }
}

impl Front {
    fn card(&self, name: &str, description: &str, version: &str, path: &str, headers: &HeaderMap) -> AgentCard {
        let base = match &self.settings.public_url {
            Some(public) => public.as_str().trim_end_matches('/').to_owned(),
            None => format!("http://{}", guard::header(headers, HOST).unwrap_or_default()),
        };
        let mut card = AgentCard::new(name, description, version, &format!("{base}{path}/a2a"));
        card.capabilities.extensions.push(Extension {
            uri: COORDINATION_URI.into(),
            description: "Honours a parent's deadline and depth, and reports on each task's children.".into(),
            required: false,
            params: Metadata::from_iter((!self.settings.no_dedupe).then(|| ("dedupes".into(), true.into()))),
        });
        card
    }
}
