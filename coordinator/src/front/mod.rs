//! The coordinator's HTTP face: itself and each plan as A2A agents, the operator API, and the health routes.

mod agent;
mod api;
mod cards;
mod guard;
mod outbox;
mod pushes;
mod task;
mod updates;

pub(crate) use api::{ErrorBody, NewTask};
pub(crate) use outbox::deliver;

use crate::service::Service;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use std::sync::Arc;
use url::Url;

/// How the coordinator presents itself.
#[derive(Default)]
pub(crate) struct Settings {
    pub public_url: Option<Url>,
    /// Names that callers may use, besides the public URL's and this machine's own.
    pub allowed_hosts: Vec<String>,
    /// It listens on more than loopback, so callers may come by any of its IP addresses.
    pub is_exposed: bool,
    /// Anonymous callers may reuse a `messageId`.
    pub no_dedupe: bool,
    pub serves_v03: bool,
    pub webhooks: a2a_server::Webhooks,
}

struct Front {
    service: Arc<Service>,
    settings: Settings,
    /// What requests are checked against.
    offer: agent_card::AgentCard,
}

pub(crate) fn router(service: Arc<Service>, settings: Settings) -> Router {
    let mut offer = settings.offer(None, "localhost");
    offer
        .capabilities
        .extensions
        .push(agent_card::Extension { uri: agent_card::SCHEMAS_URI.into(), ..Default::default() });
    let front = Arc::new(Front { service, settings, offer });
    Router::new()
        .route("/.well-known/agent-card.json", get(cards::serve))
        .nest_service("/a2a", any(agent::coordinator).with_state(Arc::clone(&front)))
        .route(a2a_server::GRPC_ROUTE, post(agent::coordinator))
        .route("/plans/{name}/.well-known/agent-card.json", get(cards::serve))
        .nest_service("/plans/{name}/a2a", any(agent::plan).with_state(Arc::clone(&front)))
        .route("/push/{task}/{child}/{attempt}", post(pushes::take))
        .nest("/api/v1", api::router(&front))
        .fallback(async || (StatusCode::NOT_FOUND, "Nothing is here. The card is at /.well-known/agent-card.json.\n"))
        .layer(axum::middleware::from_fn_with_state(Arc::clone(&front), guard::refuse_foreigners))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(front)
}

async fn readiness(State(front): State<Arc<Front>>) -> (StatusCode, String) {
    match front.service.is_ready().await {
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}
