//! The operator API. The command line and the console do everything through it. With no server
//! running, the command line calls the same router in its own process.
//!
//! Each subject's module lists its routes, and most handlers are one call on the service. A handler
//! takes its input through the types in `extract`, and gives its output through `Json` or those in
//! `response`. `openapi` makes the API's document from those types.
//!
//! Every route needs a token. [`routes`] decides which ones need an operator's.

mod agents;
mod approvals;
mod canaries;
mod candidates;
mod contexts;
mod extract;
mod general;
mod history;
mod keys;
mod ledger;
pub(super) mod openapi;
mod plans;
mod providers;
mod replays;
mod response;
mod schedules;
mod signals;
mod tables;
mod tasks;

pub(super) use extract::JsonBody;
pub use response::ErrorBody;
pub use tasks::CreateTaskRequest;

use super::routes::Routes;
use super::{Front, FrontState, intake, session};
use crate::service::{ErrorCode, Principal, Service, ServiceError};
use axum::extract::Request;
use axum::http::Method;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use extract::Authenticated;
use muster_engine::telemetry;
use std::sync::Arc;

/// The start of every route's path.
pub(super) const PREFIX: &str = "/api/v1";

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const DELETE: Method = Method::DELETE;

/// The API's routes, without [`PREFIX`].
pub(super) fn routes(front: &Arc<Front>) -> Routes {
    let needs_operator = middleware::from_fn(require_operator);
    let needs_token = middleware::from_fn_with_state(Arc::clone(front), require_token);
    let needs_sender = middleware::from_fn_with_state(Arc::clone(front), require_sender);
    routes_for_operators()
        .wrap(|router| router.fallback(not_found).layer(needs_operator))
        .merge(routes_for_any_token())
        .wrap(|router| router.layer(needs_token))
        .merge(signals::send_route().wrap(|router| router.route_layer(needs_sender)))
}

fn routes_for_operators() -> Routes {
    general::routes()
        .merge(keys::routes())
        .merge(history::routes())
        .merge(agents::routes())
        .merge(candidates::routes())
        .merge(providers::routes())
        .merge(plans::routes())
        .merge(canaries::routes())
        .merge(schedules::routes())
        .merge(tasks::routes())
        .merge(replays::routes())
        .merge(tables::routes())
        .merge(contexts::routes())
        .merge(signals::routes())
        .merge(ledger::routes())
}

fn routes_for_any_token() -> Routes {
    general::me_route().merge(approvals::routes())
}

/// The metrics name agents and plans, so they need a token too: an operator's, or one with the role
/// for reading them.
pub(super) fn metrics_route(front: &Arc<Front>) -> Routes {
    let needs_token = middleware::from_fn_with_state(Arc::clone(front), require_token);
    Routes::default()
        .get("/metrics", metrics)
        .wrap(|router| router.route_layer(needs_token))
}

async fn metrics(front: FrontState, who: Authenticated) -> Result<impl IntoResponse, ServiceError> {
    who.check_may_read_metrics()?;
    let text = front.service.monitoring().metrics().await?;
    Ok(([(CONTENT_TYPE, telemetry::CONTENT_TYPE)], text))
}

async fn not_found() -> ServiceError {
    ErrorCode::NotFound.because("the operator API has no such route")
}

/// Authenticates the caller, so that a handler can take [`Authenticated`]. It also reads the body
/// into memory, and keeps browsers from caching the response or guessing its type.
async fn require_token(
    front: FrontState,
    request: Request,
    next: Next,
) -> Result<Response, ServiceError> {
    let service = &front.service;
    let token = session::request_token(&front, request.headers())?;
    let who = service.auth().require_token(token.as_deref()).await?;
    run_as(service, who, request, next).await
}

/// As [`require_token`], but it also admits a key that may only send signals.
async fn require_sender(
    front: FrontState,
    request: Request,
    next: Next,
) -> Result<Response, ServiceError> {
    let service = &front.service;
    let token = session::request_token(&front, request.headers())?;
    let who = service.auth().require_sender(token.as_deref()).await?;
    run_as(service, who, request, next).await
}

async fn run_as(
    service: &Arc<Service>,
    who: Principal,
    request: Request,
    next: Next,
) -> Result<Response, ServiceError> {
    let (mut request, _reservation) = match intake::receive(service, &who.caller, request).await {
        Ok(received) => received,
        Err(refusal) => return Ok(*refusal),
    };
    request.extensions_mut().insert(who);

    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.append(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.append(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// This must run after [`require_token`].
async fn require_operator(
    who: Authenticated,
    request: Request,
    next: Next,
) -> Result<Response, ServiceError> {
    who.check_operator()?;
    Ok(next.run(request).await)
}
