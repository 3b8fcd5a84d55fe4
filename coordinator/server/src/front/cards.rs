//! The coordinator's own cards, made from the catalogue as it is now.

use super::{Front, Settings, guard};
use crate::service::{Principal, ServiceError};
use a2a_server::PreparedCard;
use a2a_types::{COORDINATION_URI, Metadata, ProtocolVersion};
use agent_card::{AgentCard, Binding, Extension, Interface, Skill};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use muster_base::{Cache, Cached, PlanName, format_duration, new_cache, to_json};
use muster_core::plan::PlanSide;
use muster_engine::registry::StoredPlan;
use serde_json::json;
use std::sync::Arc;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const CACHE_BYTES: u64 = 16 << 20;

/// All that a card depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    catalogue: u32,
    plan: Option<String>,
    host: Option<String>,
    /// For an extended card: whether its reader is an operator, and the reader's grant.
    reader: Option<(bool, String)>,
}

pub(super) struct Built {
    pub card: AgentCard,
    prepared: PreparedCard,
}

impl Cached for Built {
    fn bytes(&self) -> usize {
        self.prepared.bytes()
    }
}

/// Each card is built and signed once for each change.
pub(super) struct Cards {
    built: Cache<Key, Built>,
    /// Strangers can ask for new cards by naming other ports. This keeps them to one thread between them.
    building: tokio::sync::Mutex<()>,
}

impl Default for Cards {
    fn default() -> Self {
        Self {
            built: new_cache(CACHE_BYTES),
            building: Default::default(),
        }
    }
}

pub(super) async fn serve(
    State(front): State<Arc<Front>>,
    plan: Option<Path<String>>,
    request: Request,
) -> Response {
    let host = guard::host(&request).to_owned();
    match front
        .card(plan.as_deref().map(String::as_str), &host, None)
        .await
    {
        Err(failure) => failure.into_response(),
        Ok(Some(built)) => built.prepared.serve(request.headers()),
        Ok(None) => (
            StatusCode::NOT_FOUND,
            "There is no such plan. The card at /.well-known/agent-card.json lists them.\n",
        )
            .into_response(),
    }
}

impl Settings {
    /// What all the cards have in common, which is also what each request is checked against.
    pub(super) fn offer(&self, plan: Option<&str>, host: &str) -> AgentCard {
        let base = match &self.public_url {
            Some(public) => public.as_str().trim_end_matches('/').to_owned(),
            None => format!("{}://{host}", if self.has_tls { "https" } else { "http" }),
        };
        let url = plan.map_or_else(
            || format!("{base}/a2a"),
            |plan| format!("{base}/plans/{plan}/a2a"),
        );
        let description = "A durable coordinator. Each skill is a plan; pick one with `message.metadata.skillId`.";
        let mut card = AgentCard::new("Muster", description, VERSION, &url).on_all_bindings(plan);
        if self
            .public_url
            .as_ref()
            .is_some_and(|public| public.path() != "/")
        {
            // gRPC's paths start at the root, which is then someone else's.
            card.supported_interfaces
                .retain(|interface| interface.protocol_binding != Binding::Grpc);
        }
        let old = || Interface {
            protocol_version: ProtocolVersion::V0_3.to_string(),
            ..Interface::new(Binding::JsonRpc, &url)
        };
        card.supported_interfaces.extend(self.serves_v03.then(old));
        // Files of any type are passed on to children.
        card.default_input_modes.push("*/*".into());
        card.security_schemes.insert(
            "bearer".into(),
            json!({"httpAuthSecurityScheme": {"scheme": "Bearer"}}),
        );
        card.capabilities.push_notifications = true;
        card.capabilities.extended_agent_card = true;
        card.capabilities.extensions.push(Extension {
            uri: COORDINATION_URI.into(),
            description: "Honours a parent's deadline and depth, and reports on each task's children.".into(),
            required: false,
            params: Metadata::from_iter((!self.no_dedupe).then(|| ("dedupes".into(), true.into()))),
        });
        card
    }
}

impl Front {
    /// The coordinator's card, or that of one plan, signed. For a known `reader` it is the extended one, which has only
    /// the plans that the reader may run, and says what stands behind each.
    pub(super) async fn card(
        &self,
        plan: Option<&str>,
        host: &str,
        reader: Option<&Principal>,
    ) -> Result<Option<Arc<Built>>, ServiceError> {
        let key = Key {
            catalogue: self.service.catalogue().current().version(),
            plan: plan.map(str::to_owned),
            host: self.settings.public_url.is_none().then(|| host.to_owned()),
            reader: reader.map(|reader| (reader.is_operator(), to_json(&reader.grant))),
        };
        let vacancy = match self.cards.built.get_value_or_guard_async(&key).await {
            Ok(built) => return Ok(Some(built)),
            Err(vacancy) => vacancy,
        };
        let _turn = self.cards.building.lock().await;
        let build = || {
            let card = self.signed_card(plan, host, reader)?;
            Ok::<_, ServiceError>(card.map(|card| {
                Arc::new(Built {
                    prepared: PreparedCard::new(&card),
                    card,
                })
            }))
        };
        Ok(self
            .service
            .resources()
            .run_blocking(build)
            .await?
            .inspect(|built| _ = vacancy.insert(Arc::clone(built))))
    }

    fn signed_card(
        &self,
        plan: Option<&str>,
        host: &str,
        reader: Option<&Principal>,
    ) -> Result<Option<AgentCard>, ServiceError> {
        let Some(mut card) = self.unsigned_card(plan, host, reader) else {
            return Ok(None);
        };
        if self.service.auth().must_authenticate() {
            // A requirement with no scopes is an empty value, which the SDKs' signatures would not cover.
            card.security_requirements
                .push(json!({"schemes": {"bearer": {"list": ["caller"]}}}));
        }
        let mut documents: Vec<_> = self
            .service
            .auth()
            .issuers()
            .iter()
            .filter_map(|issuer| issuer.discovery_url())
            .collect();
        documents.dedup();
        for (position, url) in documents.iter().enumerate() {
            let name = if position == 0 {
                "oidc".into()
            } else {
                format!("oidc{}", position + 1)
            };
            card.security_requirements
                .push(json!({"schemes": {&name: {"list": ["openid"]}}}));
            card.security_schemes.insert(
                name,
                json!({"openIdConnectSecurityScheme": {"openIdConnectUrl": url}}),
            );
        }
        self.service.identity().sign_card(&mut card)?;
        Ok(Some(card))
    }

    fn unsigned_card(
        &self,
        plan: Option<&str>,
        host: &str,
        reader: Option<&Principal>,
    ) -> Option<AgentCard> {
        let (catalogue, mut card) = (
            self.service.catalogue().current(),
            self.settings.offer(plan, host),
        );
        let may_run = |name: &str| {
            reader.is_none_or(|reader| reader.is_operator() || reader.grant.may_run(name))
        };
        let is_shown = |name: &str| plan.is_none_or(|plan| plan == name) && may_run(name);
        let plans = || {
            catalogue
                .plans
                .iter()
                .filter(|(name, _)| is_shown(name.as_str()))
        };
        plans().for_each(|(name, stored)| add_skill(&mut card, name, stored));
        if plan.is_some() {
            let ((name, stored), skill) = plans().next().zip(card.skills.first())?;
            (card.name, card.description) = (name.to_string(), skill.description.clone());
            // The version changes with the plan, which is what a caller that pins this card wants to notice.
            card.version = format!("{VERSION}+{}", hex::encode(&stored.digest.0[..6]));
        }
        if let Some(reader) = reader {
            if reader.grant.no_dedupe {
                card.capabilities.extensions[0]
                    .params
                    .shift_remove("dedupes");
            }
            let facts = |(name, stored): (&PlanName, &Arc<StoredPlan>)| {
                let program =
                    muster_core::plan::Program::link(stored.plan().ok()?, &*catalogue).ok()?;
                let (deadline, agents) = (
                    format_duration(program.root.deadline),
                    program.agents(&catalogue.snapshots),
                );
                Some((
                    name.to_string(),
                    json!({"digest": stored.digest, "deadline": deadline, "agents": agents}),
                ))
            };
            card.capabilities.extensions[0]
                .params
                .insert("plans".into(), plans().filter_map(facts).collect());
        }
        Some(card)
    }
}

fn add_skill(card: &mut AgentCard, name: &PlanName, stored: &StoredPlan) {
    let (plan, defaults) = (
        stored.plan().ok(),
        [
            card.default_input_modes.clone(),
            card.default_output_modes.clone(),
        ],
    );
    let mut modes = |end: PlanSide, defaults: &[String]| {
        let Some(schema) = plan.as_ref().and_then(|plan| plan.schema_of(end)) else {
            return Vec::new();
        };
        card.publish_schema(&end.media_type(name), schema.clone());
        [&[end.media_type(name)], defaults].concat()
    };
    let skill = Skill {
        id: name.to_string(),
        name: name.to_string(),
        description: stored
            .description()
            .map_or_else(|| format!("Runs the plan `{name}`."), str::to_owned),
        tags: vec!["plan".into()],
        examples: Vec::new(),
        input_modes: modes(PlanSide::Input, &defaults[0]),
        output_modes: modes(PlanSide::Output, &defaults[1]),
    };
    card.skills.push(skill);
}
