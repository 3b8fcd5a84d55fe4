//! The coordinator's HTTP face: itself and each plan as A2A agents, the operator API, the console and the health routes.

mod agent;
mod api;
mod cards;
mod console;
mod cookies;
mod failed_auth;
mod guard;
mod intake;
mod mcp;
mod openapi;
mod outbox;
mod pushes;
mod routes;
mod session;
mod snapshots;
mod subscription;
mod task;
mod updates;
mod wire;

pub use api::NewTask;
pub use outbox::deliver;
pub use session::Invitation;
pub use wire::ErrorBody;

use crate::service::Service;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use routes::{Route, Routes};
use std::sync::{Arc, OnceLock};
use url::Url;

/// How the coordinator presents itself.
#[derive(Default)]
pub struct Settings {
    pub public_url: Option<Url>,
    /// Names that callers may use, besides the public URL's and this machine's own.
    pub allow_host: Vec<String>,
    /// It listens on more than loopback, so callers may come by any of its IP addresses.
    pub is_exposed: bool,
    /// Anonymous callers may reuse a `messageId`.
    pub no_dedupe: bool,
    pub serves_v03: bool,
    pub has_tls: bool,
    pub webhooks: a2a_server::Webhooks,
    pub invitation: std::sync::Mutex<Option<Invitation>>,
}

struct Front {
    service: Arc<Service>,
    settings: Settings,
    /// What requests are checked against.
    offer: agent_card::AgentCard,
    routes: OnceLock<Vec<Route>>,
    failed_auth: failed_auth::FailedAuth,
    cards: cards::Cards,
    snapshots: snapshots::Snapshots,
    feeds: subscription::Feeds,
}

pub fn router(service: Arc<Service>, settings: Settings) -> Router {
    let mut offer = settings.offer(None, "localhost");
    offer.capabilities.extensions.push(agent_card::Extension {
        uri: agent_card::SCHEMAS_URI.into(),
        ..Default::default()
    });
    let snapshots = snapshots::Snapshots::new(service.task_states());
    let front = Arc::new(Front {
        service,
        settings,
        offer,
        routes: OnceLock::new(),
        failed_auth: Default::default(),
        cards: Default::default(),
        snapshots,
        feeds: Default::default(),
    });
    let nothing = async || {
        (
            StatusCode::NOT_FOUND,
            "Nothing is here. The card is at /.well-known/agent-card.json.\n",
        )
    };
    let guard = axum::middleware::from_fn_with_state(Arc::clone(&front), guard::refuse_foreigners);
    let watch = axum::middleware::from_fn_with_state(Arc::clone(&front), failed_auth::watch);
    let Routes { router, list } = Routes::default()
        .get("/.well-known/agent-card.json", cards::serve)
        .get(
            "/.well-known/jwks.json",
            async |State(front): State<Arc<Front>>| {
                front.service.identity().public_keys().map(axum::Json)
            },
        )
        .agent("/a2a", &front, agent::coordinator)
        .post(a2a_server::GRPC_ROUTE, agent::coordinator)
        .get("/plans/{name}/.well-known/agent-card.json", cards::serve)
        .agent("/plans/{name}/a2a", &front, agent::plan)
        .post("/mcp", mcp::answer)
        .post("/push/{task}/{child}/{attempt}", pushes::take)
        .nest("/api/v1", api::routes(&front))
        .merge(api::metrics(&front))
        .merge(console::routes())
        .wrap(|router| router.fallback(nothing).layer((guard, watch)))
        .get("/healthz", async || "ok\n")
        .get("/readyz", readiness);
    front.routes.get_or_init(|| list);
    router.with_state(front)
}

/// The operator API alone, for commands on this machine.
pub fn local_router(service: Arc<Service>) -> Router {
    router(service, Settings::default())
        .layer(axum::middleware::from_fn(guard::refuse_all_but_the_api))
}

async fn readiness(State(front): State<Arc<Front>>) -> (StatusCode, String) {
    match front.service.monitoring().check_ready().await {
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}
